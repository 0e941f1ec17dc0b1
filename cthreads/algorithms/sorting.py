"""Sorting by least significant digit first, between the result and one spare array."""

from math import prod
from typing import Any

import numpy as np

from cthreads.algorithms.axes import checked_axis
from cthreads.algorithms.call import Call
from cthreads.algorithms.device import has_few_registers, index_dtype, shared_bytes, workgroup
from cthreads.algorithms.kernels import radix
from cthreads.algorithms.kernels.prefixes import Operation
from cthreads.algorithms.operands import Array, as_intp, dtype_of, flattened, operand, tiles
from cthreads.algorithms.scans import scan_into
from cthreads.gpu import arena_of, replayed

_ADD = Operation(np.add, np.int32)


@replayed
def sort(x: Array, *, axis: int | None = -1, out: Array = None) -> Any:
    """The elements in rising order along an axis, NaNs last. It is stable; `out` may be `x`."""
    x = operand(x, "sort()'s x")
    dtype, (axis, shape) = dtype_of(x), _axis_and_shape("sort", x, axis)
    if out is not None and dtype_of(operand(out, "sort()'s out")) != dtype:
        raise TypeError(f"sort()'s out must have the dtype of x, {dtype}")
    with Call("sort", out, shape, dtype, x) as call:
        if x.size and len(shape) > 1:
            _sort_lines(call, x, axis, gives_places=False)
        elif x.size:
            _sort_all(call, x if x.ndim == 1 else call.contiguous(x).reshape(-1))
    return call.result


@replayed
def argsort(x: Array, *, axis: int | None = -1, out: Array = None) -> Any:
    """The indices that sort an array along an axis. Equal elements keep their order."""
    x = operand(x, "argsort()'s x")
    axis, shape = _axis_and_shape("argsort", x, axis)
    with Call("argsort", out, shape, index_dtype(), x) as call:
        if x.size and len(shape) > 1:
            _sort_lines(call, x, axis, gives_places=True)
        elif x.size:
            keys = x if x.ndim == 1 else call.contiguous(x).reshape(-1)
            _find_order(call, call.apart(call.resident(keys)), call.target)
    return as_intp(call.result) if out is None else out


def _axis_and_shape(name: str, x: Array, axis: int | None) -> tuple[int, tuple[int, ...]]:
    """Of the result. With an `axis` of None, it is flat."""
    return (0, (x.size,)) if axis is None else (checked_axis(name, axis, x.ndim), x.shape)


def _sort_all(call: Call, x: Array) -> None:
    if radix.passes_of(dtype_of(x)) == 1:
        _Passes(call, x).run(0, call.apart(call.resident(x)), call.target)
        return
    # The count is even, so the first pass has read all of x before the target is written.
    passes, spare = _Passes(call, x), call.scratch(x.size, dtype_of(x))
    if arena_of(x) is None:
        call.copy(x, x := call.target)
    for step in range(0, passes.count, 2):
        passes.run(step, call.target if step else x, spare)
        passes.run(step + 1, spare, call.target)


def _find_order(call: Call, keys: Array, out: Array, digits: int | None = None) -> None:
    """Write the indices that sort the keys, by so many of their lowest digits or by all."""
    passes = _Passes(call, keys, with_indices=True)
    spare_keys = [call.scratch(keys.size, dtype_of(keys)) for _ in range(2)]
    spare_indices = [call.scratch(keys.size, np.int32) for _ in range(2)]
    count = digits or passes.count
    for step in range(count):
        to = out if step == count - 1 else spare_indices[step % 2]
        passes.run(step, keys, spare_keys[step % 2], (spare_indices[1 - step % 2], to))
        keys = spare_keys[step % 2]


def _sort_lines(call: Call, x: Array, axis: int, *, gives_places: bool) -> None:
    """Order all elements by value, and then by line. The second sort keeps the first's order."""
    n, length, inner = x.size, x.shape[axis], prod(x.shape[axis + 1 :])
    values = call.apart(call.resident(call.contiguous(x))).reshape(-1)
    by_value, numbers, by_line = (call.scratch(n, np.int32) for _ in range(3))
    _find_order(call, values, by_value)
    call.launch(radix.number_lines, n, length, inner, by_value, numbers)
    _find_order(call, numbers, by_line, tiles((n // length).bit_length(), radix.BITS))
    kernel, out = radix.line_gatherer(gives_places), flattened(call.target)
    call.launch(kernel, n, length, inner, by_value, by_line, values, out)


class _Passes:
    """The tables that all passes over one array share."""

    def __init__(self, call: Call, x: Array, *, with_indices: bool = False) -> None:
        dtype, group = dtype_of(x), workgroup()
        tiling = radix.tiling_for(dtype, group, with_indices, shared_bytes(), has_few_registers())
        self._kernels = radix.counter(group.size, tiling.items), radix.scatterer(tiling)
        self._block = group.size
        self.count = radix.passes_of(dtype)
        self._call, self._tiles = call, tiles(x.size, tiling.size)
        self._segments = tiles(self._tiles, radix.SEGMENT)
        # Beside a small tile of keys, 32-bit counts would add over a tenth to the memory.
        counts = np.uint16 if tiling.size * dtype.itemsize < 12 << 10 else np.int32
        self._within = call.scratch((self._tiles, radix.RADIX), counts)
        self._totals = call.scratch(self._segments * radix.RADIX, np.int32)

    def run(self, step: int, keys: Array, out: Array, indices: tuple[Array, ...] = ()) -> None:
        call, tables = self._call, (self._within, self._totals)
        counter, scatterer = self._kernels
        call.launch(counter, step, keys, *tables, grid=(self._segments * self._block,))
        scan_into(call, _ADD, self._totals, self._totals, np.int32(0), True)
        moved = (keys, out, *(indices or tables))  # without indices, these two are never touched
        call.launch(scatterer, step, *tables, *moved, grid=(self._tiles * self._block,))
