"""Running totals, and reductions and scans with a user's function.

In general a scan reduces each tile, scans those totals, and then scans each tile from its
predecessors' total. That reads the input twice, so running sums take one pass where they can.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from cthreads.algorithms.axes import checked_axis, scan_axis
from cthreads.algorithms.call import Call
from cthreads.algorithms.device import has_few_registers, starts_workgroups_in_order, workgroup
from cthreads.algorithms.kernels import lookback, prefixes
from cthreads.algorithms.kernels.folds import Combine
from cthreads.algorithms.kernels.prefixes import Operation, tile_size
from cthreads.algorithms.operands import (
    Array,
    accumulator,
    dtype_of,
    flattened,
    operand,
    sum_dtype,
    tiles,
)
from cthreads.gpu import replayed


@replayed
def cumsum(x: Array, *, axis: int | None = None, out: Array = None, exclusive: bool = False) -> Any:
    """The running sums along an axis, or else of all elements in C order.

    If `exclusive`, each leaves out its own element.
    """
    x = operand(x, "cumsum()'s x")
    if axis is not None:
        axis = checked_axis("cumsum", axis, max(x.ndim, 1))
        if x.ndim > 1:
            return _sum_along(x, axis, out, bool(exclusive))
    with Call("cumsum", out, (x.size,), sum_dtype(x), x) as call:
        operation = _operation(np.add, accumulator(sum_dtype(x), call.target))
        is_real = not issubclass(operation.dtype, np.complexfloating)
        is_long = x.size > tile_size(workgroup(), operation.rows)
        if is_long and is_real and not call.overlaps(x) and starts_workgroups_in_order():
            _sum_in_one_pass(call, operation.dtype, flattened(x), bool(exclusive))
        else:
            initial = operation.dtype(0) if exclusive else None
            _scan_input(call, operation, x, initial, bool(exclusive))
    return call.result


def _sum_along(x: Array, axis: int, out: Array, exclusive: bool) -> Any:
    with Call("cumsum", out, x.shape, sum_dtype(x), x) as call:
        if x.size:
            dtype = accumulator(sum_dtype(x), call.target)
            scan_axis(call, dtype, call.apart(x), axis, call.target, exclusive)
    return call.result


def scan(
    function: Combine,
    x: Array,
    *,
    initial: Any = None,
    exclusive: bool = False,
    out: Array = None,
) -> Any:
    """The running reductions by an associative function, in C order and in the dtype of `x`.

    `initial` goes before the elements. An `exclusive` scan needs it, and starts with it.
    """
    x, operation, initial = _accept("scan", function, x, initial)
    if exclusive and initial is None:
        raise ValueError("an exclusive scan() needs initial=, which is its first result")
    with Call("scan", out, (x.size,), dtype_of(x), x) as call:
        _scan_input(call, operation, x, initial, bool(exclusive))
    return call.result


def reduce(function: Combine, x: Array, *, initial: Any = None, out: Array = None) -> Any:
    """All elements combined by an associative function, in C order and in the dtype of `x`.

    `initial` goes before the elements, and is the result if there are none.
    """
    x, operation, initial = _accept("reduce", function, x, initial)
    x = flattened(x)
    if not x.size and initial is None:
        raise ValueError("reduce() of an empty array needs initial=")
    with Call("reduce", out, (), dtype_of(x)) as call:
        while x.size > tile_size(workgroup(), operation.rows):
            x, initial = _totals(call, operation, x, initial), None
        if x.size:
            _totals(call, operation, x, initial, call.target)
        else:
            call.fill(call.target, initial)
    return call.result


def scan_into(
    call: Call, operation: Operation, x: Array, out: Array, initial: Any, exclusive: bool
) -> None:
    """`out` may be `x` itself."""
    group = workgroup()
    count = tiles(x.size, tile_size(group, operation.rows))
    carries = (
        carries_of(call, operation, x, initial) if count > 1 else call.scratch(1, operation.dtype)
    )
    kernel = prefixes.scans(group, operation, exclusive)
    call.launch(kernel, *_seed(operation, initial), x, carries, out, grid=(count * group.size,))


def carries_of(call: Call, operation: Operation, x: Array, initial: Any) -> Array:
    """For each tile, the reduction of all up to its end."""
    totals = _totals(call, operation, x, initial)
    if totals.size > 1:
        scan_into(call, replace(operation, term=None), totals, totals, None, False)
    return totals


def _totals(call: Call, operation: Operation, x: Array, initial: Any, out: Array = None) -> Array:
    group = workgroup()
    count = tiles(x.size, tile_size(group, operation.rows))
    out = call.scratch(count, operation.dtype) if out is None else out
    kernel = prefixes.totals(group, operation)
    call.launch(kernel, *_seed(operation, initial), x, out, grid=(count * group.size,))
    return out


def _scan_input(call: Call, operation: Operation, x: Array, initial: Any, exclusive: bool) -> None:
    if x.size:
        if x is not call.target:
            is_long = x.size > tile_size(workgroup(), operation.rows)
            x = call.apart(call.resident(x) if is_long else x)
        scan_into(call, operation, flattened(x), call.target, initial, exclusive)


def _sum_in_one_pass(call: Call, dtype: type, x: Array, exclusive: bool) -> None:
    group, itemsize = workgroup(), np.dtype(dtype).itemsize
    rows = _rows(dtype, lookback.ROWS)
    count = tiles(x.size, tile_size(group, rows))
    board = call.zeros((2, itemsize // 4, count), np.uint32)
    kernel = lookback.running_sums(group, rows, dtype, exclusive)
    call.launch(kernel, x, board, call.target, grid=(count * group.size,))


def _operation(combine: Combine, dtype: type) -> Operation:
    return Operation(combine, dtype, rows=_rows(dtype, prefixes.ROWS))


def _rows(dtype: type, most: int) -> int:
    """The rows of a tile that the device's registers hold."""
    if not has_few_registers():
        return most
    return min(most, prefixes.FEW_ROW_BYTES // np.dtype(dtype).itemsize)


def _seed(operation: Operation, initial: Any) -> tuple[bool, Any]:
    return (False, operation.dtype(0)) if initial is None else (True, initial)


def _accept(name: str, function: Combine, x: Array, initial: Any) -> tuple[Array, Operation, Any]:
    if not callable(function):
        raise TypeError(f"{name}() takes a function first, not {type(function).__name__}")
    x = operand(x, f"{name}()'s x")
    dtype = dtype_of(x)
    if initial is not None:
        is_number = isinstance(initial, int | float | complex | np.number | np.bool_)
        if not is_number or not np.can_cast(np.result_type(dtype, initial), dtype, "same_kind"):
            raise TypeError(f"{name}()'s initial must be a number that fits {dtype}: {initial!r}")
        initial = dtype.type(initial.item() if isinstance(initial, np.generic) else initial)
    return x, _operation(function, dtype.type), initial
