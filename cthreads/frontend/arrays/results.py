"""Making a result from a function of its indices, and computing the elements of any array."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from itertools import product
from math import prod

import numpy as np
from xdsl.ir import Block, SSAValue

from cthreads.abi import BOOL, Element, Scalar
from cthreads.frontend import storage
from cthreads.frontend.arrays import handles, shapes, sharing
from cthreads.frontend.constants import pick
from cthreads.frontend.context import Context, Unreachable
from cthreads.frontend.numbers import convert, expect_number, number_type
from cthreads.frontend.promotion import complex_of, promote, rules, strong
from cthreads.frontend.registry import INTRINSICS
from cthreads.frontend.values import (
    NONE,
    Const,
    Formula,
    Index,
    Indices,
    Num,
    Range,
    Read,
    Storage,
    Tup,
    Value,
    View,
    describe,
)
from cthreads.ir import ops
from cthreads.ir.kinds import LoopOrder
from cthreads.ir.limits import MAX_NODES, MAX_PRIVATE_BYTES
from cthreads.ir.traversal import memory_of, ops_in, walk
from cthreads.ir.types import F64, I32, ir_type

ElementAt = Callable[[Indices], Value]

MAX_DEPTH = 4
"""How many lazy results may be read through one another at indices other than their own."""
LABEL = "the result"
_KEPT = "it is changed in place, or is used after a change to an array that it is computed from"


def element_at(cx: Context, array: View, indices: Indices) -> Value:
    return storage.read(cx, shapes.part_at(cx, array, indices))


def indices_in(shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    return product(*map(range, shape))


def elements(cx: Context, array: View) -> list[Value]:
    """All the elements of an array of constant shape, in C order."""
    assert shapes.is_constant(array.shape)
    formula = array.storage.formula
    if formula and formula.items and is_whole(array):
        return list(formula.items)
    return [element_at(cx, array, indices) for indices in indices_in(array.shape)]


@contextmanager
def loop(cx: Context, start: Index, stop: Index, order: LoopOrder | None = None) -> Iterator[Index]:
    """Lower the code in this block as the body of a loop, and give it the counter."""
    b = cx.b
    with b.inside(Block(arg_types=[ir_type(I32)])) as body:
        yield body.args[0]
        b.add(ops.LoopConditionOp, [b.constant(True, BOOL)])
    cx.add_loop((start, stop, 1), body, order)


def for_each(
    cx: Context, shape: Indices, body: Callable[[Indices], object], *, are_independent: bool = True
) -> None:
    """Lower `body` for all the indices of a shape: in loops, but for last axes that are small.

    `are_independent` says that it may run for them in any order.
    """
    if shapes.is_small(shape):
        for indices in indices_in(shape):
            body(indices)
        return
    within = partial(for_each, cx, shape[1:], are_independent=are_independent)
    if shapes.is_same(shape[0], 1):
        within(lambda rest: body((0, *rest)))
        return
    with loop(cx, 0, shape[0], LoopOrder.PARALLEL if are_independent else None) as first:
        within(lambda rest: body((first, *rest)))


def is_whole(array: View) -> bool:
    """Whether a view of a result is all of it, with its axes in their order."""
    formula, axes = array.storage.formula, range(len(array.shape))
    return (
        formula is not None
        and not array.flattens
        and shapes.are_same(array.shape, formula.shape)
        and all(shapes.is_same(part, 0) for part in array.origin)
        and all(shapes.is_same(array.steps[i][j], int(i == j)) for i in axes for j in axes)
    )


def reads_of(array: View) -> list[Read]:
    """The views of memory that computing an array's elements reads."""
    formula = array.storage.formula
    if formula is None:
        return [Read(array, is_aligned=not array.flattens)]
    return list(formula.reads) if is_whole(array) else _unaligned(formula.reads)


def _unaligned(reads: Sequence[Read]) -> list[Read]:
    return [Read(read.view, is_aligned=False) for read in reads]


def new_key(cx: Context) -> Hashable:
    """Names the next array that the current syntax makes, alike in every round of inference."""
    key = next_key(cx)
    cx.tables["arrays made", cx.site] = key[1]
    return key


def next_key(cx: Context) -> tuple[Hashable, int]:
    """What `new_key` will give."""
    return cx.site, cx.tables.get(("arrays made", cx.site), 0) + 1


def of_items(
    cx: Context,
    element: Scalar,
    shape: tuple[int, ...],
    items: Sequence[Value],
    origins: set[Hashable],
) -> View:
    """A small result with these elements."""

    def select(part: Sequence[Value], lengths: tuple[int, ...], indices: Indices) -> Value:
        if not indices:
            return part[0]
        size, index = len(part) // lengths[0], shapes.as_int(indices[0])

        def within(k: int) -> Value:
            return select(part[k * size : (k + 1) * size], lengths[1:], indices[1:])

        if isinstance(index, int):
            return within(index if 0 <= index < lengths[0] else 0)  # if not, a check has failed
        return pick(cx, [within(k) for k in range(lengths[0])], index)

    formula = Formula(lambda indices: select(items, shape, indices), shape, origins, tuple(items))
    return _view_of(cx, formula, element)


def _view_of(cx: Context, formula: Formula, element: Scalar, key: Hashable = None) -> View:
    cx.has_results = True
    place = Storage(key, LABEL, formula=formula)
    return storage.whole_view(cx, place, element, (), formula.shape)


def computed(
    cx: Context,
    shape: Indices,
    at: ElementAt,
    *,
    aligned: Sequence[View] = (),
    others: Sequence[View] = (),
    element: Scalar | None = None,
    has_loop: bool = False,
) -> Value:
    """A new array whose elements `at` gives, or with no axes, its one element.

    `at` reads the arrays in `aligned` only at its own indices, broadcast, and `others` anywhere.
    `has_loop` says that it takes a loop to compute one element.
    """
    key = new_key(cx)
    at = _lowered_here(cx, at, key)
    if not shape:
        return at(())
    if element and key in cx.inference.doubles:
        element = as_double(element)
    if shapes.is_small(shape):
        items = [at(indices) for indices in indices_in(shape)]
        element = element or strong(expect_number(cx, items[0]))
        if not element.weak:
            items = [convert(cx, item, element) for item in items]
        result = of_items(cx, element, shape, items, {key})
    else:
        is_eager = cx.is_whole and (has_loop or _can_raise(cx, at, len(shape)))
        element = element or _type_of_elements(cx, at, len(shape))
        formula = _lazy(
            cx, shape, at if is_eager else _sketched(cx, at, element), key, aligned, others
        )
        formula.has_loop |= has_loop
        result = _view_of(cx, formula, element, key)
        # A whole function has memory to spare, and `fuse-loops` removes what proves needless.
        if formula.depth > MAX_DEPTH or is_eager:
            result = stored(cx, result, "its elements would be computed many times over", key)
    if key in cx.inference.stored and result.storage.formula:
        result = stored(cx, result, _KEPT, key)
    _trace_python_floats(cx, key, element, [*aligned, *others])
    # NumPy lays a result out as its operands are, so that of `m.T * 2` is in Fortran's order.
    result.storage.is_strided = len(shape) > 1 and any(map(may_be_transposed, aligned))
    return result


def as_double(element: Scalar) -> Scalar:
    return complex_of(F64) if element.kind == "c" else F64


def _trace_python_floats(
    cx: Context, key: Hashable, element: Scalar, operands: Sequence[View]
) -> None:
    """Note which arrays of Python's floats would have made this result float64 in NumPy."""
    if element.kind in "fc" and element.part.size == 4:
        sources = {source for array in operands for source in cx.inference.floats_behind(array)}
        cx.inference.python_floats[key] = sources | {key} if element.weak else sources


def may_be_transposed(array: View) -> bool:
    """Whether an array's axes may lie in memory in another order than their own."""
    moved = (
        [k for k, part in enumerate(step) if not storage.is_absent(part)] for step in array.steps
    )
    order = [axes[0] for axes in moved if axes]
    return len(order) > 1 and (array.storage.is_strided or order != sorted(order))


def _lowered_here(cx: Context, at: ElementAt, key: Hashable) -> ElementAt:
    """Make `at` lower its code as part of the current expression, wherever it is called."""
    scopes, node, rounds = list(cx.scopes), cx.node, (*cx.rounds, key)

    def call(indices: Indices) -> Value:
        there = cx.scopes, cx.node, cx.rounds
        cx.scopes, cx.node, cx.rounds = list(scopes), node, rounds  # a call appends to the list
        cx.size += 1
        if cx.size > MAX_NODES:
            raise cx.too_large()
        try:
            return at(indices)
        except Unreachable:
            cx.scopes, cx.node, cx.rounds = scopes, node, rounds
            raise cx.error(
                "this raises an error for every element, as a negative power of integers does",
                "convert the array to floats with .astype()",
            ) from None
        finally:
            cx.scopes, cx.node, cx.rounds = there

    return call


@contextmanager
def discarded(cx: Context) -> Iterator[Block]:
    """Lower code only to look at it, as for its types."""
    count, block = len(cx.widened_floats), Block()
    marker, cx.statement_marker = cx.statement_marker, None
    with cx.b.inside(block):
        yield block
    block.drop_all_references()
    cx.statement_marker = marker
    del cx.widened_floats[count:]


@contextmanager
def _sketching(cx: Context, is_sketching: bool = True) -> Iterator[None]:
    """In `discarded` code, take the elements of lazy operands as unknown numbers.

    They were looked at when they were made, and to lower them again for each operator of a long
    expression would take quadratic time.
    """
    outer, cx.is_sketching = cx.is_sketching, is_sketching
    try:
        yield
    finally:
        cx.is_sketching = outer


def _sketched(cx: Context, at: ElementAt, element: Scalar) -> ElementAt:
    """Wrap `at` so that, while `_sketching`, it gives an unknown number and lowers nothing."""

    def call(indices: Indices) -> Value:
        if not cx.is_sketching or element.weak:
            return at(indices)
        parts = range(2 if element.kind == "c" else 1)
        return Num(element, tuple(_unknown(cx, element.part) for _ in parts))

    return call


def _type_of_elements(cx: Context, at: ElementAt, rank: int) -> Scalar:
    with discarded(cx), _sketching(cx):
        return strong(expect_number(cx, at((0,) * rank)))


def _unknown(cx: Context, scalar: Scalar) -> SSAValue:
    return cx.b.get(cx.b.variable(scalar, cx.b.block))


def unknown_index(cx: Context) -> SSAValue:
    """An index for `discarded` code, of which nothing can be concluded."""
    return _unknown(cx, I32)


def _can_raise(cx: Context, at: ElementAt, rank: int) -> bool:
    """Whether an element has a check. NumPy would raise at once, even if it were never used."""

    def has_check(*, is_sketching: bool) -> bool:
        with discarded(cx) as block, _sketching(cx, is_sketching):
            at(tuple(unknown_index(cx) for _ in range(rank)))
            return any(isinstance(op, ops.CheckOp) for top in ops_in(block) for op in walk(top))

    # What its operands are may rule out a check that the sketch has.
    return has_check(is_sketching=True) and has_check(is_sketching=False)


def _lazy(
    cx: Context,
    shape: Indices,
    at: ElementAt,
    key: Hashable,
    aligned: Sequence[View],
    others: Sequence[View],
) -> Formula:
    def remembered(indices: Indices) -> Value:
        name = formula, *map(shapes.as_int, indices)
        if name not in cx.b.known:
            if memories:
                sharing.record(cx, sharing.Used(formula))
            cx.b.known[name] = at(indices)
        value: Value = cx.b.known[name]
        return value

    formula = Formula(remembered, shape, {key})
    reads = [read for array in aligned for read in reads_of(array)]
    reads += _unaligned([read for array in others for read in reads_of(array)])
    formula.reads = tuple(dict.fromkeys(reads))
    for array in (*aligned, *others):
        if (inner := array.storage.formula) and not inner.items:
            formula.has_loop |= inner.has_loop
            is_in_step = array in aligned and is_whole(array)
            formula.depth = max(formula.depth, inner.depth + (0 if is_in_step else 1))
    memories = frozenset(sharing.memory_under(a) for a in (*aligned, *others) if a.places)
    if memories:
        sharing.record(cx, sharing.Defined(formula, memories))
    return formula


def temporary(cx: Context, key: Hashable, element: Element, shape: Indices, why: str) -> View:
    """A private array with undefined contents. `why` says what makes it necessary."""
    if cx.is_whole:
        return handles.allocate(cx, key, element, shape)
    fix = (
        "write a loop over the elements, as in `for k in range(len(a)): out[k] = ...`, or assign "
        "the result to a row of a workspace argument"
    )
    if (lengths := shapes.fixed_shape(cx, shape)) is None:
        raise cx.error(
            f"this needs a temporary array, because {why}, but its length is known only while "
            "the kernel runs",
            fix,
        )
    if (size := prod(lengths) * element.size) > MAX_PRIVATE_BYTES:
        raise cx.error(
            f"this needs a temporary array of shape {lengths}, because {why}; that takes {size} "
            f"bytes for each invocation, and the limit is {MAX_PRIVATE_BYTES}",
            fix,
        )
    return storage.allocate(cx, ops.PrivateOp, key, "local", element, lengths)


def fill(cx: Context, target: View, source: View) -> None:
    """Copy an array's elements to private memory of its shape, which then holds a new array."""
    if shapes.is_small(target.shape):
        values = elements(cx, replace(source, shape=target.shape))
        sharing.record(cx, sharing.Renewed(sharing.memory_under(target)))
        for indices, value in zip(indices_in(target.shape), values, strict=True):
            storage.write_number(cx, shapes.part_at(cx, target, indices), value)
        return

    def copy(indices: Indices) -> None:
        value = element_at(cx, source, indices)
        storage.write_number(cx, shapes.part_at(cx, target, indices), value)

    sharing.record(cx, sharing.Renewed(sharing.memory_under(target)))
    for_each(cx, target.shape, copy)


def stored(cx: Context, array: View, why: str, key: Hashable = None) -> View:
    """A copy of an array in private memory."""
    target = temporary(cx, key or new_key(cx), array.element, array.shape, why)
    with sharing.filling(cx, target):
        fill(cx, target, array)
    return target


def in_memory(cx: Context, array: View) -> View:
    """An array of a whole function, in memory that all its names share and that it can return."""
    if formula := array.storage.formula:
        cx.inference.store(formula)
    elif not isinstance(memory_of(array.places[0].memory), ops.TableOp | ops.PrivateOp):
        return array
    return stored(cx, shapes.with_short_axes(cx, array), _KEPT)


def loaded(cx: Context, array: View) -> View:
    """A small array's present elements, as an operand that is only read."""
    assert shapes.is_small(array.shape)
    return of_items(cx, element_type(array), array.shape, elements(cx, array), set())


def reusable(cx: Context, array: View) -> View:
    """An array whose elements are cheap to read many times: it is stored if each takes a loop."""
    formula = array.storage.formula
    if formula is None or not formula.has_loop:
        return array
    if shapes.is_small(array.shape):
        return loaded(cx, array)
    return stored(cx, array, "each of its elements takes a loop and is used many times")


def as_array(cx: Context, value: Value, what: str, dtype: Scalar | None = None) -> View:
    """An operand as an array of numbers, with its short lengths as constants.

    A tuple or a list is made an array as `np.array` would make it, of `dtype` if that is given.
    """
    if isinstance(value, View) and value.shape and isinstance(value.element, Scalar):
        return shapes.with_short_axes(cx, value)
    if isinstance(value, Range):
        element = NONE if dtype is None else Const(np.dtype(dtype.dtype))
        return array_of(INTRINSICS[id(np.arange)](cx, value, dtype=element))
    if not isinstance(value, Tup):
        raise cx.error(f"{what} needs an array of numbers, not {describe(value)}")
    if not value.items:
        raise cx.error(f"{what} cannot make an array of an empty {describe(value)} in {cx.subject}")
    if all(map(number_type, value.items)):
        return _of_numbers(cx, value.items, dtype)
    return stacked(cx, [as_array(cx, item, what, dtype) for item in value.items], dtype)


def common_element(types: Sequence[Scalar]) -> Scalar:
    """The element type of an array that is made of these.

    Python's floats stay weak, so that constants keep their precision until they meet a type.
    """
    stays_weak = all(type_.weak for type_ in types) and not rules().is_numpys
    if stays_weak and (top := reduce(promote, types)).kind in "fc":
        return top
    return reduce(promote, map(strong, types))


def _of_numbers(cx: Context, numbers: Sequence[Value], dtype: Scalar | None) -> View:
    element = dtype or common_element([expect_number(cx, number) for number in numbers])
    items = [as_item(cx, number, element) for number in numbers]

    def at(indices: Indices) -> Value:
        index = shapes.as_int(indices[0])
        return items[index] if isinstance(index, int) else pick(cx, items, index)

    return array_of(computed(cx, (len(items),), at, element=element))


def as_item(cx: Context, number: Value, element: Scalar) -> Value:
    """A number as an element of a new array. One that has the type already may stay a constant."""
    if element.weak and isinstance(number, Const) and element.part.size == 4:
        return Const(complex(number.obj) if element.kind == "c" else float(number.obj))
    return convert(cx, number, element, wraps=True)


def stacked(cx: Context, rows: Sequence[View], dtype: Scalar | None = None) -> View:
    """An array with a new first axis, along which these arrays of one shape lie."""
    first = rows[0]
    for row in rows[1:]:
        tests = [shapes.equal(cx, x, y) for x, y in zip(first.shape, row.shape, strict=False)]
        tests.append(cx.b.constant(len(first.shape) == len(row.shape), BOOL))
        text = "the rows of an array must have one shape, not {} and {}"
        shapes.require(cx, cx.b.all(tests), text, first.shape, row.shape)
        if len(first.shape) != len(row.shape):
            raise cx.error("the rows of an array must have one number of dimensions")
    element = dtype or common_element([element_type(row) for row in rows])

    def at(indices: Indices) -> Value:
        index = shapes.as_int(indices[0])
        chosen = [rows[index]] if isinstance(index, int) else rows
        items = [as_item(cx, element_at(cx, row, indices[1:]), element) for row in chosen]
        return items[0] if isinstance(index, int) else pick(cx, items, index)

    return array_of(computed(cx, (len(rows), *first.shape), at, others=rows, element=element))


def element_type(array: View) -> Scalar:
    """The type of an array's numbers. A list of `int` or `bool` becomes an array of NumPy's."""
    assert isinstance(array.element, Scalar)
    return array.element if array.element.kind in "fc" else strong(array.element)


def array_of(value: Value) -> View:
    """What `computed` gives for a shape that has axes."""
    assert isinstance(value, View)
    return value
