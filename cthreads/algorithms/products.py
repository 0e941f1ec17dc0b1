"""Products of vectors and matrices."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from cthreads.algorithms.call import Call, run_reduction
from cthreads.algorithms.device import (
    has_few_registers,
    has_matrix_units,
    largest_array_bytes,
    shared_bytes,
    workgroup,
)
from cthreads.algorithms.kernels import folds, products
from cthreads.algorithms.kernels.products import Tiling
from cthreads.algorithms.operands import Array, accumulator, dtype_of, operand, tiles
from cthreads.algorithms.reductions import fold
from cthreads.gpu import replayed

MIN_LARGE_TILES = 128
"""With fewer, a big card would have idle cores, so smaller tiles do better."""
MIN_REPACKED = 512
"""From this length of every side, copying ragged or strided operands costs less than it saves."""


def dot(a: Array, b: Array, *, out: Array = None) -> Any:
    """The inner product of two vectors, added as `sum` adds. For matrices it is `matmul`."""
    a, b = operand(a, "dot()'s a"), operand(b, "dot()'s b")
    if a.ndim not in (1, 2) or b.ndim not in (1, 2):
        raise ValueError(f"dot() takes 1-D or 2-D arrays, not shapes {a.shape} and {b.shape}")
    return _product("dot", a, b, out)


def matmul(a: Array, b: Array, *, out: Array = None) -> Any:
    """`a @ b`, for vectors, matrices and stacks of matrices that broadcast."""
    return _product("matmul", operand(a, "matmul()'s a"), operand(b, "matmul()'s b"), out)


def _product(name: str, a: Array, b: Array, out: Array) -> Any:
    if out is None and a.ndim == b.ndim == 1:
        return run_reduction(_multiply, np.promote_types(dtype_of(a), dtype_of(b)), out, a, b, name)
    return _multiply(a, b, name, out)


@replayed
def _multiply(a: Array, b: Array, name: str, out: Array) -> Any:
    result = np.promote_types(dtype_of(a), dtype_of(b))
    with Call(name, out, _shape_of_product(name, a.shape, b.shape), result) as call:
        dtype, target = accumulator(result, call.target), call.target
        block = workgroup().size
        if len(a.shape) == len(b.shape) == 1:
            fold(call, folds.dots(block, dtype), folds.sums(block, dtype), dtype, a, b)
        elif not (a.size and b.size):
            call.fill(target, 0)
        elif 1 in (len(a.shape), len(b.shape)):
            kernel, grid = products.with_vector(block, dtype), (block, target.size)
            call.launch(kernel, call.apart(a), call.apart(b), target, grid=grid)
        else:
            _multiply_tiles(call, dtype, call.apart(a), call.apart(b))
    return call.result


def _shape_of_product(name: str, a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    problem = f"{name}() cannot multiply shapes {a} and {b}"
    if not a or not b:
        raise ValueError(f"{problem}: it takes no scalar")
    if a[-1] != (inner := b[-2:][0]):
        raise ValueError(f"{problem}: the inner lengths {a[-1]} and {inner} differ")
    try:
        stack = np.broadcast_shapes(a[:-2], b[:-2])
    except ValueError:
        raise ValueError(f"{problem}: the stacks do not broadcast") from None
    return (*stack, *a[-2:-1], *b[-2:][1:])


def _multiply_tiles(call: Call, dtype: type, a: Array, b: Array) -> None:
    *stack, rows, columns = call.target.shape
    tiling = _tiling(dtype, a, b, call.target)
    a_tile, b_tile = (tiling.rows, tiling.depth), (tiling.depth, tiling.columns)
    if min(rows, columns, a.shape[-1]) >= MIN_REPACKED:
        a, b = _repacked(call, a, a_tile), _repacked(call, b, b_tile)
    tiling = replace(
        tiling,
        has_whole_operands=_is_whole(a, a_tile) and _is_whole(b, b_tile),
        has_whole_result=_is_whole(call.target, (tiling.rows, tiling.columns)),
    )
    down = tiles(rows, tiling.rows)
    bands, height = tiles(down, products.BAND), min(down, products.BAND)
    grid = (height * tiling.block, tiles(columns, tiling.columns), prod(stack) * bands)
    call.launch(products.tiled(tiling), bands, a, b, call.target, grid=grid)


def _tiling(dtype: type, a: Array, b: Array, out: Array) -> Tiling:
    *stack, rows, columns = out.shape
    large_tiles, itemsize = prod(stack) * (rows // 128) * (columns // 128), np.dtype(dtype).itemsize
    depth = 16 if itemsize <= 8 else 8
    if workgroup().size < 256 or shared_bytes() < 32 << 10:  # near the least that Vulkan allows
        return Tiling(dtype, 64, 32, depth, 128)
    are_halves = dtype is np.float32 and dtype_of(a) == dtype_of(b) == np.float16
    if are_halves and has_matrix_units():
        if has_few_registers():
            return Tiling(np.float16, 32, 64, 32, 256)
        side = 128 if large_tiles >= MIN_LARGE_TILES else 64
        return Tiling(np.float16, side, side, 4096 // side, 128)
    # Wider numbers would overflow the registers with large tiles, and shared memory with deep ones.
    if itemsize <= 4 and large_tiles >= MIN_LARGE_TILES // 4:
        side = 128 if large_tiles >= MIN_LARGE_TILES and not has_few_registers() else 64
        return Tiling(dtype, side, side, 16, 2 * side)
    return Tiling(dtype, 64, 64, depth, 256)


def _is_whole(x: Array, tile: tuple[int, int]) -> bool:
    return not (x.shape[-2] % tile[0] or x.shape[-1] % tile[1])


def _repacked(call: Call, x: Array, tile: tuple[int, int]) -> Array:
    """`x`, or a copy, as whole tiles with contiguous rows."""
    if _is_whole(x, tile) and (not isinstance(x, np.ndarray) or x.flags.c_contiguous):
        return x
    lengths = (tiles(n, each) * each for n, each in zip(x.shape[-2:], tile, strict=True))
    if prod(shape := (*x.shape[:-2], *lengths)) * x.dtype.itemsize > largest_array_bytes():
        return x
    call.launch(products.copy_to_corner, x.size, x, packed := call.zeros(shape, dtype_of(x)))
    return packed
