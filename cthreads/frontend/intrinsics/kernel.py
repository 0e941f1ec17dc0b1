"""cthreads' own functions: barriers, `shared`, `local` and `bitcast`."""

from __future__ import annotations

from math import prod

from cthreads.abi import Element, Scalar
from cthreads.frontend.arrays import assignment, pools, results
from cthreads.frontend.context import Context
from cthreads.frontend.lengths import fixed_length
from cthreads.frontend.numbers import materialize, static_integer
from cthreads.frontend.promotion import strong
from cthreads.frontend.registry import intrinsic
from cthreads.frontend.values import NONE, Const, Num, Tup, Value, View, describe
from cthreads.ir import ops
from cthreads.ir.rewrite import detach
from cthreads.ir.traversal import defining_op
from cthreads.ir.types import I32
from cthreads.lang.barrier import Barrier, sync_grid, sync_threads
from cthreads.lang.memory import bitcast, local, shared
from cthreads.lang.types import element_of


@intrinsic(sync_threads, Barrier.arrive_and_wait)
def _barrier(cx: Context) -> Value:
    cx.b.add(ops.BarrierOp)
    return NONE


@intrinsic(sync_grid)
def _grid_barrier(cx: Context) -> Value:
    cx.b.add(ops.GridBarrierOp)
    return NONE


@intrinsic(Barrier)
def _host_barrier(cx: Context, *args: Value, **keywords: Value) -> Value:
    raise cx.error(
        "Barrier(...) makes a barrier for host threads, and cannot be constructed in a kernel",
        "call Barrier.arrive_and_wait() on the class, or __sync_threads()",
    )


def _element(cx: Context, dtype: Value) -> Element:
    if not isinstance(dtype, Const) or (element := element_of(dtype.obj)) is None:
        raise cx.error(
            f"{describe(dtype)} is not an element type", "use float, int or a NumPy type"
        )
    return element


def _extent(cx: Context, length: Value, what: str) -> int:
    """A constant, or a length that the launch gives."""
    is_index = isinstance(length, Num) and length.type.dtype == I32.dtype and not length.whole
    fixed = fixed_length(cx, length.value) if isinstance(length, Num) and is_index else None
    return static_integer(cx, length, what) if fixed is None else fixed


def _array(
    cx: Context, op: type[ops.SharedOp | ops.PrivateOp], label: str, dtype: Value, shape: Value
) -> View:
    if isinstance(shape, Const) and element_of(shape.obj) is not None:
        raise cx.error(f"{label}() takes the dtype first", f"write {label}(dtype, shape)")
    lengths = shape.items if isinstance(shape, Tup) else (shape,)
    extents = tuple(_extent(cx, length, f"the shape of a {label} array") for length in lengths)
    if not extents or min(extents) < 0 or prod(extents) > I32.limits[1] // 16:
        raise cx.error(f"a {label} array cannot have the shape {extents}")
    element = _element(cx, dtype)
    element = strong(element) if isinstance(element, Scalar) else element
    if op is ops.PrivateOp and cx.is_whole and (cx.is_launched or cx.scope.is_hidden):
        return results.temporary(cx, results.new_key(cx), element, extents, "it is local")
    return pools.allocate(cx, op, cx.site, label, element, extents)


@intrinsic(local)
def _local(cx: Context, dtype: Value, shape: Value) -> Value:
    view = _array(cx, ops.PrivateOp, "local", dtype, shape)
    if pools.is_pooled(view) or not isinstance(view.places[0].memory.owner, ops.PrivateOp):
        assignment.store(cx, view, Const(0))  # a pool's other rows keep their contents
        return view
    for memory in dict.fromkeys(place.memory for place in view.places):
        cx.b.add(ops.ClearOp, (memory,))
    return view


@intrinsic(shared)
def _shared(cx: Context, dtype: Value, shape: Value) -> Value:
    view = _array(cx, ops.SharedOp, "shared", dtype, shape)
    for memory in dict.fromkeys(place.memory for place in view.places):
        clear = cx.b.add(ops.ClearOp, (memory,))
        if not cx.open_loops:  # made at most once, so all can zero it, wherever it is declared
            detach(clear)
            cx.b.home.insert_op_after(clear, defining_op(memory))
    return view


@intrinsic(bitcast)
def _bitcast(cx: Context, value: Value, dtype: Value) -> Value:
    number, target = materialize(cx, value), _element(cx, dtype)
    source = number.type
    if (
        not isinstance(target, Scalar)
        or target.size != source.size
        or {source.kind, target.kind} & {"b", "c"}
    ):
        raise cx.error(
            f"cannot read the bits of {source} as {target}", "use real types of one width"
        )
    return Num(target, (cx.b("bitcast", number.value, to=strong(target)),))
