"""Tuples of numbers and arrays, and the shadows of each: see `ir.ops.derivatives`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from xdsl.ir import SSAValue

from cthreads.abi import Scalar
from cthreads.frontend import storage
from cthreads.frontend.arrays import assignment, elementwise, handles, results, shapes, sharing
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import convert, expect_number, materialize, number_type
from cthreads.frontend.promotion import strong
from cthreads.frontend.values import (
    NONE,
    Const,
    Indices,
    Num,
    Place,
    Storage,
    Tup,
    Value,
    View,
    describe,
    is_none,
)
from cthreads.ir import ops
from cthreads.ir.kinds import AtomicKind
from cthreads.ir.types import ir_type, shadow_type, shape_of, type_of


def leaves_of(value: Value) -> Iterator[Value]:
    """What a value holds that is not a tuple."""
    if isinstance(value, Tup):
        for item in value.items:
            yield from leaves_of(item)
    else:
        yield value


def mapped(value: Value, function: Callable[[Value], Value]) -> Value:
    """The same tuples, with a function applied to each leaf."""
    if isinstance(value, Tup):
        return replace(value, items=tuple(mapped(item, function) for item in value.items))
    return function(value)


def matched(cx: Context, value: Value, other: Value, what: str) -> Iterator[Value]:
    """For each leaf of `value`, the part of `other` in the same place. None goes with anything."""
    if not isinstance(value, Tup):
        yield other
    elif is_none(other):
        yield from (NONE for _ in leaves_of(value))
    elif isinstance(other, Tup) and len(other.items) == len(value.items):
        for pair in zip(value.items, other.items, strict=True):
            yield from matched(cx, *pair, what)
    else:
        given = f"one of {len(other.items)}" if isinstance(other, Tup) else describe(other)
        raise cx.error(f"{what} must be a tuple of length {len(value.items)} here, not {given}")


def is_array_of_numbers(value: Value) -> bool:
    return isinstance(value, View) and bool(value.shape) and isinstance(value.element, Scalar)


def kind_of(value: Value) -> str:
    """NumPy's letter for the kind of a number or of an array's numbers, or else nothing."""
    element = value.element if isinstance(value, View) else number_type(value)
    return element.kind if isinstance(element, Scalar) else ""


@contextmanager
def watching(cx: Context, values: Iterable[Value]) -> Iterator[list[View]]:
    """Gives a list, which afterwards has those of some arrays and structs that the block writes.

    A write through any handle may be to any array that escapes.
    """
    views, found = [value for value in values if isinstance(value, View)], list[View]()
    before = {view.storage: view.storage.is_written for view in views}
    for place in before:
        place.is_written = False
    try:
        with sharing.watching_writes(cx) as memories:
            yield found
        for view in views:
            may_be_written = handles.escapes(cx, view) and ops.OpenOp in memories
            if view.places and (view.storage.is_written or may_be_written):
                found.append(view)
    finally:
        for place, was_written in before.items():
            place.is_written |= was_written


def copy_of(cx: Context, array: View) -> View:
    return results.stored(cx, shapes.with_short_axes(cx, array), "it is differentiated")


def lazy_copy_of(cx: Context, array: View) -> Value:
    """A copy that, like any result, takes memory only if it or its array is written later."""
    return elementwise.apply(cx, lambda element: element, "a copy", array)


def new_struct(cx: Context, model: View, leaves: Sequence[SSAValue]) -> View:
    view = storage.allocate(
        cx, ops.PrivateOp, results.new_key(cx), model.storage.label, model.element
    )
    storage.store_leaves(cx, view, leaves)
    return view


def in_plain_memory(cx: Context, array: View) -> View:
    """An array, or else its copy, as a view of memory that has a shadow of the same shape."""
    is_plain = array.places and not array.flattens and array.places[0].position is None
    if is_plain and isinstance(array.places[0].memory.owner, ops.BufferOp | ops.DeviceArrayOp):
        return replace(array)  # not the very view that stands for a handle
    return copy_of(cx, array)


def ir_value(value: Value) -> SSAValue:
    """The number, or the memory under the array."""
    assert isinstance(value, Num | View)
    return value.value if isinstance(value, Num) else value.places[0].memory


def detached(cx: Context, number: Value, *, always: bool = False) -> Num:
    """The same number, as a new value that depends on nothing."""
    number = materialize(cx, number)
    parts = (cx.b.add(ops.DetachOp, [x], [x.type], always=always or None) for x in number.parts)
    return Num(number.type, tuple(op.result for op in parts))


def shadow_of(cx: Context, value: Value) -> Value:
    """The shadow of a real number, or a view of that of an array in plain memory."""
    operand = ir_value(value)
    if isinstance(value, Num):
        held = shadow_type(type_of(operand))
        return Num(held, (cx.b.add(ops.ShadowOp, [operand], [ir_type(held)]).result,))
    assert isinstance(value, View) and isinstance(value.element, Scalar)
    key, element = results.new_key(cx), shadow_type(strong(value.element))
    memory = cx.b.add(
        ops.ShadowArrayOp,
        [operand],
        [ops.stored_type(element.dtype, len(shape_of(operand)))],
        label="shadow",
        dtype=element.dtype,
        escapes=key in cx.inference.escaping or None,
    ).result
    place = Storage(key, "shadow", shape=value.storage.shape, itemsize=element.size)
    return View(place, element, (Place(memory, None),), value.origin, value.shape, value.steps)


def like(cx: Context, shadow: Value, value: Value) -> Value:
    """A shadow in the type of its value, which is narrower for float16."""
    if isinstance(value, Num):
        return convert(cx, shadow, value.type)
    assert (
        isinstance(value, View) and isinstance(shadow, View) and isinstance(value.element, Scalar)
    )
    if shadow.element.size == value.element.size:
        return shadow
    array = handles.allocate(cx, results.new_key(cx), strong(value.element), shadow.shape)
    results.fill(cx, array, shadow)
    return array


def checked(cx: Context, given: Value, value: Value, what: str) -> Value:
    """A number or an array that someone offers as a value's shadow, which must have its shape."""
    if kind_of(given) == "c":
        raise cx.error(f"{what} of {describe(value)} must be real, not {describe(given)}")
    if not isinstance(value, View):
        number = storage.loaded(cx, given)
        expect_number(cx, number, f"{what} of a number")
        return convert(cx, number, shadow_type(type_of(ir_value(value))))
    array = results.as_array(cx, given, f"{what} of an array")
    if len(array.shape) != len(value.shape):
        raise cx.error(f"{what} of a {describe(value)} cannot be a {describe(array)}")
    are_equal = cx.b.all(
        [shapes.equal(cx, *pair) for pair in zip(array.shape, value.shape, strict=True)]
    )
    text = f"{what} has shape {{}}, but its array has shape {{}}"
    shapes.require(cx, are_equal, text, array.shape, value.shape)
    return array


def new_seed(cx: Context, array: View) -> View:
    """Memory for the shadow of all of an array."""
    element = shadow_type(strong(results.element_type(array)))
    return handles.allocate(cx, results.new_key(cx), element, array.shape)


def fill_seed(cx: Context, seed: View, given: Value, what: str) -> None:
    assignment.store(cx, seed, Const(0.0) if is_none(given) else checked(cx, given, seed, what))


def add_to_shadow(cx: Context, value: Value, term: Value) -> None:
    """In a rule. A term is summed over the axes along which its array was broadcast."""
    if isinstance(value, Num):
        cx.b.add(
            ops.AddToShadowOp,
            [value.value, convert(cx, term, shadow_type(type_of(value.value))).value],
        )
        return
    array, shadow = (
        results.as_array(cx, term, "a derivative"),
        results.array_of(shadow_of(cx, value)),
    )
    spread = shapes.broadcast(cx, shapes.with_short_axes(cx, shadow), array.shape)

    def add(indices: Indices) -> None:
        element, (place,) = shapes.part_at(cx, spread, indices), shadow.places
        item = convert(
            cx, results.element_at(cx, array, indices), results.element_type(shadow)
        ).value
        operands = place.memory, *storage.indices_of(cx, element, place), item
        cx.b.add(ops.AtomicOp, operands, [item.type], kind=AtomicKind.ADD)

    results.for_each(cx, array.shape, add)
