"""The arrays of a whole function: allocating them, and names that hold different ones in turn.

A kernel must copy an array to let a name hold it on one path and another on the next. In a whole
function such a name holds a *handle*, a number by which the host knows a view, and each read of
the name *opens* that as an array. Nothing is copied, so arrays are shared exactly as in Python.

    a, b = b, a        ->        set %a, view(%b's array);  set %b, view(%a's array)
    a[i]                         load open(get %a)[i]

An array of which a handle is opened *escapes*. The front end takes all those for one memory.
"""

from __future__ import annotations

from collections.abc import Hashable

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue

from cthreads.abi import Element, Scalar
from cthreads.frontend import storage
from cthreads.frontend.arrays import shapes
from cthreads.frontend.context import Context
from cthreads.frontend.promotion import strong
from cthreads.frontend.values import Index, Indices, Place, Storage, View, describe
from cthreads.ir import ops
from cthreads.ir.builder import name_value
from cthreads.ir.traversal import memory_of
from cthreads.ir.types import INDEX, element_of


def _whole_view(cx: Context, place: Storage, memory: SSAValue, of: Scalar, shape: Indices) -> View:
    name_value(memory, place.label)
    places = [Place(memory, k) for k in (0, 1)] if of.kind == "c" else [Place(memory, None)]
    return storage.whole_view(cx, place, of, places, shape)


def allocate(cx: Context, key: Hashable, element: Element, shape: Indices) -> View:
    """A new array with undefined contents."""
    if not isinstance(element, Scalar):
        raise cx.error(f"cannot make a new array of {element}", "pass it as an argument")
    memory = cx.b.add(
        ops.AllocateOp,
        [cx.b.index(length) for length in shape],
        [ops.stored_type(element.dtype, len(shape))],
        label="local",
        dtype=element.dtype,
        escapes=key in cx.inference.escaping or None,
    ).result
    return _whole_view(cx, Storage(key, "local"), memory, strong(element), shape)


def mark_escaping_arguments(cx: Context, arguments: list[View]) -> None:
    for view in arguments:
        if _memory_key(view) in cx.inference.escaping:
            for place in view.places:
                memory_of(place.memory).properties["escapes"] = UnitAttr()


def escapes(cx: Context, array: View) -> bool:
    return array.storage.opened is not None or _memory_key(array) in cx.inference.escaping


def _memory_key(array: View) -> Hashable:
    """Names an array's memory in `Inference.escaping`. Arguments that overlap have one."""
    group = array.storage.group
    return array.storage.key if group is None else ("arguments", group)


def handle_of(cx: Context, array: View) -> SSAValue:
    """The handle of a view of an argument, or of an array that was allocated or opened."""
    if array is array.storage.opened:
        return handle_behind(array)
    if array.is_copy or array.in_subarray or (array.flattens and array.flattens.is_iterator):
        raise cx.error(
            f"this {describe(array)} cannot be returned or chosen at run time",
            "use np.array() of it",
        )
    place = array.places[0]
    memory = place.memory
    if array.flattens:
        whole = array.flattens.array
        memory = _open(cx, handle_of(cx, whole), _scalar_in(cx, whole), len(whole.shape), "flat")
    whole_size = array.flattens.array.element.size if array.flattens else array.storage.itemsize
    is_part = array.element.size < whole_size
    numbers = (*array.origin, *array.shape, *(part for step in array.steps for part in step))
    return cx.b.add(
        ops.ViewOp,
        [memory, *map(cx.b.index, numbers)],
        [INDEX],
        rank=len(array.shape),
        flat=bool(array.flattens) or None,
        read_only=array.is_read_only or None,
        dtype=_scalar_in(cx, array).dtype if is_part else None,
        byte=(place.position or 0) * element_of(memory).size if is_part else None,
    ).result


def _scalar_in(cx: Context, array: View) -> Scalar:
    if not isinstance(array.element, Scalar):
        raise cx.error(f"this {describe(array)} cannot be returned or chosen at run time")
    return array.element


def handle_behind(opened: View) -> SSAValue:
    return memory_of(opened.places[0].memory).args[0]


def _open(cx: Context, handle: SSAValue, element: Scalar, rank: int, label: str) -> SSAValue:
    type_ = ops.stored_type(element.dtype, rank)
    return cx.b.add(ops.OpenOp, [handle], [type_], label=label, dtype=element.dtype).result


def reopened(cx: Context, array: View, label: str, *, has_fixed_shape: bool) -> View:
    """The same array, reached through its handle.

    With `has_fixed_shape`, a length that follows from the function's arguments needs no variable.
    """
    if array.storage.opened is None:
        cx.inference.note(cx.inference.escaping, _memory_key(array))
    shape = shapes.with_short_axes(cx, array).shape

    def name_of(length: Index) -> Hashable:
        return length if isinstance(length, int) else cx.call_lengths.get(length)

    fixed = tuple(name_of(length) if has_fixed_shape else None for length in shape)
    return opened(cx, handle_of(cx, array), _scalar_in(cx, array), shape, fixed, label)


def opened(
    cx: Context,
    handle: SSAValue,
    element: Scalar,
    shape: Indices,
    fixed: tuple[Hashable, ...],
    label: str,
) -> View:
    """The array that a handle stands for."""
    count = cx.tables.get(("opened", cx.site), 0)
    cx.tables["opened", cx.site] = count + 1
    # On another path the handle may be that of a slice, so nothing is known of its strides.
    place = Storage(("opened", cx.site, count), label, is_strided=True, fixed_lengths=fixed)
    memory = _open(cx, handle, element, len(shape), label)
    place.opened = _whole_view(cx, place, memory, element, shape)
    return place.opened


def is_in_reach(cx: Context, array: View) -> bool:
    """Whether an array's memory is defined at this point, and not inside a branch or a loop."""
    return not array.places or memory_of(array.places[0].memory).parent in cx.b.open_blocks
