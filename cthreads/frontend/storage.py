"""Making the memory behind views, and reading and writing one element of it.

A part of a view's origin or step is *absent* if it is Python's own 0, and not an IR value. An
absent part needs no arithmetic, and no variable to hold it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from math import prod
from typing import Any

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue

from cthreads import abi
from cthreads.abi import Element, EnumRecord, Record, Scalar, TupleRecord
from cthreads.frontend import enums
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import convert, number_type
from cthreads.frontend.promotion import strong
from cthreads.frontend.values import (
    Index,
    Indices,
    Num,
    Place,
    Storage,
    Tup,
    Value,
    View,
    is_zero_dimensional,
)
from cthreads.ir import ops
from cthreads.ir.builder import name_value, rounded
from cthreads.ir.kinds import Access
from cthreads.ir.primitives import constant_of
from cthreads.ir.rewrite import erase, move_before
from cthreads.ir.traversal import memory_of, ops_in
from cthreads.ir.types import (
    INDEX,
    U32,
    Number,
    Shape,
    VariableType,
    array_type,
    element_of,
    shape_of,
)
from cthreads.lang.reads import MAX_CONSTANT_ITEMS

SHARING_FIX = "make a new struct from the fields, instead of changing this one"


def _declare(
    cx: Context, op: type[ops.MemoryOp], held: Scalar, shape: Shape, **properties: Any
) -> SSAValue:
    memory = cx.b.at_top(op, array_type(held, shape), **properties)
    name_value(memory, properties["label"])
    return memory


@contextmanager
def declaring_here(cx: Context) -> Iterator[None]:
    """Declare the private arrays of a block's code before it, and not at the function's top."""
    first, marker = cx.b.home.first_op, cx.b.add(ops.VariableOp, (), [VariableType(INDEX)])
    try:
        yield
    finally:
        new = takewhile(lambda op: op is not first, ops_in(cx.b.home))
        move_before([op for op in new if isinstance(op, ops.PrivateOp)], marker)
        erase(marker)


def dense_strides(cx: Context, shape: Sequence[Index]) -> tuple[Index, ...]:
    strides: list[Index] = [1] * len(shape)
    for axis in reversed(range(len(shape) - 1)):
        strides[axis] = cx.b.times(strides[axis + 1], shape[axis + 1])
    return tuple(strides)


def is_absent(part: Index) -> bool:
    """Whether a part of an origin or a step is absent."""
    return isinstance(part, int) and part == 0


def _zero(cx: Context, storage: Storage) -> Index:
    """A zero for an origin or a step of a view of this storage.

    It is absent, unless one name must hold views that differ in which parts are absent.
    """
    return cx.b.index(0) if storage.key in cx.inference.general_views else 0


def whole_view(
    cx: Context, storage: Storage, element: Element, places: Sequence[Place], shape: Indices
) -> View:
    storage.shape, storage.itemsize = shape, element.size
    axes, zero = range(len(shape)), _zero(cx, storage)
    steps = tuple(tuple(1 if other == axis else zero for other in axes) for axis in axes)
    return View(storage, element, tuple(places), (zero,) * len(shape), shape, steps)


def scaled(cx: Context, step: Indices, factor: Index) -> Indices:
    """Multiply a step by a factor. Its absent parts stay absent."""
    return tuple(0 if is_absent(part) else cx.b("mul", part, factor) for part in step)


def moved(cx: Context, origin: Indices, step: Indices, count: Index) -> Indices:
    """The indices `count` steps from `origin`. No part that the step moves is left absent."""
    b, count = cx.b, cx.b.index(count)
    return tuple(b.plus(at, b.times(count, part)) for at, part in zip(origin, step, strict=True))


def argument_places(cx: Context, name: str, position: int, array: abi.Array) -> list[Place]:
    """Where the leaves of an argument's elements lie. A bool takes a byte, as in NumPy."""
    memories: dict[Scalar, SSAValue] = {}
    places = []
    for _, leaf, offset in abi.leaves(array.element):
        held = Scalar("uint8") if leaf.kind == "b" else strong(leaf)
        shape = ops.BufferOp.shape_for(array, held)
        if held not in memories:
            memories[held] = _declare(
                cx,
                ops.BufferOp,
                held,
                shape,
                label=name,
                access=Access.NONE,
                parameter=position,
                group=array.group,
            )
        has_leaf_axis = len(shape) > array.rank
        places.append(Place(memories[held], offset // held.size if has_leaf_axis else None))
    return places


def _own_view(
    cx: Context,
    storage: Storage,
    element: Element,
    shape: tuple[int, ...],
    declare: Callable[[Scalar, tuple[int, ...]], SSAValue],
) -> View:
    """Declare memory that is not an argument, and return a view of all of it.

    There is one array for each type of leaf, and `declare` is given its type and shape.
    """
    held = [U32 if leaf.kind == "b" else strong(leaf) for _, leaf, _ in abi.leaves(element)]
    if shape and isinstance(element, Scalar) and element.kind != "c":
        places = [Place(declare(held[0], shape), None)]
    else:
        memories = {t: declare(t, (*shape, count)) for t, count in Counter(held).items()}
        places = [Place(memories[t], held[:k].count(t)) for k, t in enumerate(held)]
    storage.loop_depth = len(cx.open_loops)
    return whole_view(cx, storage, element, places, shape)


def allocate(
    cx: Context,
    op: type[ops.SharedOp | ops.PrivateOp],
    key: Hashable,
    label: str,
    element: Element,
    shape: tuple[int, ...] = (),
) -> View:
    """A shared or private array, or a struct, with undefined contents."""

    def declare(held: Scalar, lengths: tuple[int, ...]) -> SSAValue:
        size = max(prod(shape), 1) * prod(lengths[len(shape) :])
        return _declare(cx, op, held, lengths, label=label, size=size)

    return _own_view(cx, Storage(key, label), element, shape, declare)


def table(cx: Context, numbers: Sequence[Number], held: Scalar, shape: Shape = ()) -> SSAValue:
    """A constant array, which has one axis unless a shape is given."""
    values = tuple(rounded(number, held) for number in numbers) or (rounded(0, held),)
    shape = shape or (len(numbers),)
    key = "table", repr(values), held, shape
    if key not in cx.tables:
        cx.tables[key] = _declare(cx, ops.TableOp, held, shape, label="table", values=values)
    memory: SSAValue = cx.tables[key]
    return memory


def check_constant_size(cx: Context, size: int) -> None:
    if size > MAX_CONSTANT_ITEMS:
        raise cx.error(
            f"a constant with {size} items is past the limit of {MAX_CONSTANT_ITEMS}",
            "pass it as an argument",
        )


def constant_array(cx: Context, array: Any, element: Element) -> View:
    """The contents of a NumPy array that the kernel names as a global or closure value."""
    columns = _leaf_columns(array.ravel())
    types = [U32 if leaf.kind == "b" else strong(leaf) for _, leaf, _ in abi.leaves(element)]

    def declare(held: Scalar, shape: tuple[int, ...]) -> SSAValue:
        chosen = (column for column, type_ in zip(columns, types, strict=True) if type_ == held)
        return table(cx, [leaf for row in zip(*chosen, strict=True) for leaf in row], held, shape)

    storage = Storage(("constant", id(array)), "array", "it is a constant, not an argument")
    return _own_view(cx, storage, element, array.shape, declare)


def _leaf_columns(array: Any) -> list[list[Number]]:
    """For each leaf of a NumPy array's rows, its value in every row."""
    if array.ndim > 1:  # a subarray field
        parts = [array[:, k] for k in range(array.shape[1])]
    elif array.dtype.names:
        parts = [array[name] for name in array.dtype.names]
    elif array.dtype.kind == "c":
        parts = [array.real, array.imag]
    else:
        return [array.tolist()]
    return [column for part in parts for column in _leaf_columns(part)]


def unravel(cx: Context, index: Index, shape: Indices) -> Indices:
    """The indices of the element that has this position in C order."""
    indices: list[Index] = []
    for length in shape[:0:-1]:
        if isinstance(index, int) and isinstance(length, int):
            index, rest = divmod(index, max(length, 1))
            indices.append(rest)
        else:
            divisor = cx.b("max", length, 1)
            indices.append(cx.b("rem", index, divisor))
            index = cx.b("quot", index, divisor)
    return (index, *indices[::-1])


def _origin(cx: Context, view: View) -> Indices:
    """The indices that a view's first element has in its storage."""
    if view.flattens is None:
        return view.origin
    array = view.flattens.array
    origin = array.origin
    for step, index in zip(array.steps, unravel(cx, view.origin[0], array.shape), strict=True):
        origin = moved(cx, origin, step, index)
    return _origin(cx, replace(array, origin=origin))


def indices_of(cx: Context, view: View, place: Place) -> list[SSAValue]:
    """Where one leaf of a view's first element lies in its memory."""
    indices = list(_origin(cx, view) if view.flattens else view.origin)
    if place.position is not None:
        indices.append(cx.b.plus(indices.pop() if view.in_subarray else 0, place.position))
    return [cx.b.index(index) for index in indices]


def load_leaves(cx: Context, view: View) -> list[SSAValue]:
    view.storage.is_read = True
    return [_load(cx, place.memory, indices_of(cx, view, place)) for place in view.places]


def _load(cx: Context, memory: SSAValue, indices: Sequence[SSAValue]) -> SSAValue:
    """Load one number. An entry of a table at constant indices is a constant."""
    if isinstance(memory.owner, ops.TableOp):
        shape, position = shape_of(memory), 0
        for index, length in zip(map(constant_of, indices), shape, strict=True):
            if not isinstance(index, int) or length is None or not 0 <= index < length:
                return cx.b.load(memory, *indices)
            position = position * length + index
        return cx.b.constant(memory.owner.values.data[position], element_of(memory))
    return cx.b.load(memory, *indices)


def note_write(cx: Context, view: View) -> None:
    if view.is_read_only and view.storage.is_growing:
        raise cx.error("an item of a list that grows is read-only here", "change its .copy()")
    if view.is_read_only:
        raise cx.error("this view is read-only in NumPy", "index the array itself")
    if view.storage.frozen or view.is_copy:
        why = view.storage.frozen or "a slice of a list is a copy"
        raise cx.error(
            f"this cannot be written: {why}", f"write to an array argument or {cx.new_array}"
        )
    if view.storage.formula:
        cx.inference.store(view.storage.formula)
    view.storage.is_written = True
    if view.storage.array_owners and view.in_subarray:
        for record in sorted(view.storage.array_owners, key=str):
            note_change(cx, view.storage, record)


def note_change(cx: Context, place: Storage, record: Record) -> None:
    """Note that a struct's field is being written. Refuse if Python may share the struct."""
    if record in place.aliased:
        raise cx.error(
            f"this {record} may be shared with another name or list, which would miss the change",
            SHARING_FIX,
            it_is_shared_here=place.aliased[record],
        )
    if loops := cx.open_loops[place.loop_depth :]:
        place.changed_in[record] = loops[0]


def store_leaves(cx: Context, view: View, leaves: Sequence[SSAValue]) -> None:
    note_write(cx, view)
    if view.storage.formula:
        return  # this round is stale
    for place, leaf in zip(view.places, leaves, strict=True):
        value = cx.b.convert(leaf, element_of(place.memory))
        cx.b.add(ops.StoreOp, (place.memory, *indices_of(cx, view, place), value))


def read(cx: Context, view: View) -> Value:
    """What indexing gives: a number, an enum or a tuple is loaded, and the rest stay views."""
    if isinstance(view.element, EnumRecord) and not view.shape:
        (code,) = load_leaves(cx, view)
        enums.check_code(cx, view.element, code)
        return enums.member(cx, view.element, code)
    if isinstance(view.element, TupleRecord) and not view.shape:
        items = tuple(read(cx, field) for field in fields_in(cx, view))
        return Tup(items, view.element.cls if view.element.name else None)
    if view.shape or isinstance(view.element, Record):
        return view
    if formula := view.storage.formula:
        item = formula.at(_origin(cx, view))
        return item if view.element.weak else convert(cx, item, view.element)
    part = view.element.part
    return Num(view.element, tuple(cx.b.convert(leaf, part) for leaf in load_leaves(cx, view)))


def loaded(cx: Context, operand: Value) -> Value:
    """An operand that is only read. An array with no axes then counts as its number."""
    return (
        read(cx, operand) if isinstance(operand, View) and is_zero_dimensional(operand) else operand
    )


def as_element(cx: Context, view: View, value: Value) -> Num:
    """Convert a number for storing in a view. A float for a list of ints is refused.

    A Python list would keep the float, and not truncate it as a NumPy array does.
    """
    element, source = view.element, number_type(value)
    assert isinstance(element, Scalar)
    if element.weak and source and element.kind in "bi" and source.kind in "fc":
        raise cx.error(
            f"cannot store {source} in {view.storage.label}, which holds {element}",
            "use // to divide, or convert with int(...)",
        )
    if source and source.kind in "fc" and source.part.size == 8:
        cx.inference.meet_double(view)
    return convert(cx, value, element, wraps=True)


def write_number(cx: Context, view: View, value: Value) -> None:
    store_leaves(cx, view, as_element(cx, view, value).parts)


def field_of(cx: Context, view: View, name: str) -> View | None:
    """One field of every record of a view."""
    assert isinstance(view.element, Record)
    start = 0
    for member in view.element.fields:
        count = len(list(abi.leaves(member.type)))
        if member.name == name:
            if member.shape and view.element.cls:
                view.storage.array_owners.add(view.element)
            inner = replace(view, element=member.type, places=view.places[start : start + count])
            return _subarray(cx, inner, member.shape) if member.shape else inner
        start += count * prod(member.shape)
    return None


def fields_in(cx: Context, view: View) -> list[View]:
    assert isinstance(view.element, Record)
    found = (field_of(cx, view, member.name) for member in view.element.fields)
    return [field for field in found if field]


def _subarray(cx: Context, first: View, shape: tuple[int, ...]) -> View:
    """Given the view of a subarray field's first item, that of all its items."""
    if isinstance(first.element, Record):
        raise cx.error(
            "a subarray of records is not supported", "make its fields subarrays instead"
        )
    place, count, zero = first.places[0], len(first.places), _zero(cx, first.storage)
    assert place.position is not None
    outer = [(*step, zero) for step in first.steps]
    across = (zero,) * len(first.origin)
    inner = [(*across, cx.b.times(stride, count)) for stride in dense_strides(cx, shape)]
    return replace(
        first,
        places=tuple(Place(place.memory, k) for k in range(count)),
        origin=(*first.origin, cx.b.index(place.position)),
        shape=(*first.shape, *shape),
        steps=(*outer, *inner),
    )


def name_after(view: View, name: str) -> None:
    """Let messages and printed IR call a new array by the first name that it is given."""
    view.storage.label = name
    for place in view.places:
        memory_of(place.memory).properties["label"] = StringAttr(name)
        place.memory.name_hint = None
        name_value(place.memory, name)
