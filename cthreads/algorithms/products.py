"""Products of vectors and matrices."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from cthreads.algorithms.axes import fold_axis, fold_lines, teams_for
from cthreads.algorithms.call import Call, run_reduction
from cthreads.algorithms.device import (
    has_few_registers,
    has_matrix_units,
    largest_array_bytes,
    shared_bytes,
    workgroup,
)
from cthreads.algorithms.kernels import folds, products
from cthreads.algorithms.kernels.lines import Products, Teams
from cthreads.algorithms.kernels.products import Tiling
from cthreads.algorithms.operands import (
    Array,
    accumulator,
    dtype_of,
    flattened,
    is_contiguous,
    operand,
    tiles,
)
from cthreads.algorithms.reductions import fold
from cthreads.gpu import replayed

MIN_LARGE_TILES = 128
"""With fewer, a big card would have idle cores, so smaller tiles do better."""
MIN_REPACKED = 512
"""From this length of every side, copying ragged or strided operands costs less than it saves."""
SPLIT_TILES, MIN_PARTS, MIN_PART = 512, 4, 256
"""A product of few tiles is split along its inner axis, into parts that have about so many."""
FLAT_ROWS = 16
"""Up to so many rows, a product is as fast as its second operand can be read."""
MAX_UNTILED = 256
"""A result of so few elements would leave most of a tile empty."""
MIN_UNSHARED = 1 << 17
"""A stack of small matrices with so many results fills a card with one invocation for each."""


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
    with Call(name, out, _shape_of_product(name, a.shape, b.shape), result, a, b) as call:
        dtype, target = accumulator(result, call.target), call.target
        block, rows, columns = workgroup().size, prod(a.shape[-2:-1]), prod(b.shape[-2:][1:])
        if len(a.shape) == len(b.shape) == 1:
            fold(call, folds.dots(block, dtype), folds.sums(block, dtype), dtype, a, b)
        elif not (a.size and b.size):
            call.fill(target, 0)
        elif 1 in (rows, columns) or rows * columns <= MAX_UNTILED:
            teams = teams_for(a, a.ndim - 1) if rows >= columns else teams_for(b, b.ndim - 2)
            if 1 not in (rows, columns) and target.size >= MIN_UNSHARED:
                teams = Teams(block, 1, is_along=True)
            inputs = call.apart(a), call.apart(b)
            fold_lines(call, teams, Products(dtype), np.add, dtype, inputs, a.shape[-1], target)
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


def subtract_product(call: Call, a: Array, b: Array, out: Array, *, is_lower: bool = False) -> None:
    """`out -= a @ b`, for a short inner axis. All three have one dtype, and share no element."""
    if out.size:
        tiling = replace(_small_tiling(dtype_of(out).type), subtracts=True, is_lower=is_lower)
        _launch(call, tiling, a, b, out)


def _multiply_tiles(call: Call, dtype: type, a: Array, b: Array) -> None:
    rows, columns = call.target.shape[-2:]
    tiling = _tiling(dtype, a, b, call.target)
    count = tiles(rows, tiling.rows) * tiles(columns, tiling.columns)
    parts = min(SPLIT_TILES // count, a.shape[-1] // MIN_PART)
    if call.target.ndim == 2 and rows <= products.BAND * tiling.rows and parts >= MIN_PARTS:
        _multiply_in_parts(call, dtype, tiling, a, b, parts)
        return
    a_tile, b_tile = (tiling.rows, tiling.depth), (tiling.depth, tiling.columns)
    if min(rows, columns, a.shape[-1]) >= MIN_REPACKED:
        a, b = _repacked(call, a, a_tile), _repacked(call, b, b_tile)
    tiling = replace(
        tiling,
        has_whole_operands=_is_whole(a, a_tile) and _is_whole(b, b_tile),
        has_whole_result=_is_whole(call.target, (tiling.rows, tiling.columns)),
    )
    _launch(call, tiling, a, b, call.target)


def _multiply_in_parts(
    call: Call, dtype: type, tiling: Tiling, a: Array, b: Array, parts: int
) -> None:
    """Share a long inner axis among workgroups, and then add up their products."""
    partials = call.scratch((parts, *call.target.shape), dtype)
    _launch(call, replace(tiling, is_split=True), a, b, partials)
    fold_axis(call, np.add, dtype, partials, 0, flattened(call.target))


def _launch(call: Call, tiling: Tiling, a: Array, b: Array, out: Array) -> None:
    *stack, rows, columns = out.shape
    down = tiles(rows, tiling.rows)
    bands, height = tiles(down, products.BAND), min(down, products.BAND)
    grid = (height * tiling.block, tiles(columns, tiling.columns), prod(stack) * bands)
    call.launch(products.tiled(tiling), bands, a, b, out, grid=grid)


def _tiling(dtype: type, a: Array, b: Array, out: Array) -> Tiling:
    *stack, rows, columns = out.shape
    large_tiles, itemsize = prod(stack) * (rows // 128) * (columns // 128), np.dtype(dtype).itemsize
    if _is_device_small():
        return _small_tiling(dtype)
    are_halves = dtype is np.float32 and dtype_of(a) == dtype_of(b) == np.float16
    if are_halves and has_matrix_units():
        if has_few_registers():
            return Tiling(np.float16, 32, 64, 32, 256)
        side = 128 if large_tiles >= MIN_LARGE_TILES else 64
        return Tiling(np.float16, side, side, 4096 // side, 128)
    if rows <= FLAT_ROWS and columns >= 128:
        return Tiling(dtype, FLAT_ROWS, 128, 16 if itemsize <= 4 else 8, 128, seats=4)
    if itemsize <= 4 and large_tiles >= MIN_LARGE_TILES // 4:
        side = 128 if large_tiles >= MIN_LARGE_TILES and not has_few_registers() else 64
        return Tiling(dtype, side, side, 16, 2 * side)
    if itemsize >= 8 and large_tiles >= MIN_LARGE_TILES // 4 and not has_few_registers():
        if dtype is np.float64:  # with under 8 by 8 sums each, shared memory cannot keep up
            return Tiling(dtype, 64, 64, 8, 64, seats=8)
        return Tiling(dtype, 64, 64, 8, 128)
    return _small_tiling(dtype)


def _small_tiling(dtype: type) -> Tiling:
    depth = 16 if np.dtype(dtype).itemsize <= 8 else 8
    if _is_device_small():
        return Tiling(dtype, 64, 32, depth, 128)
    return Tiling(dtype, 64, 64, depth, 256)


def _is_device_small() -> bool:
    """Whether its limits are near the least that Vulkan allows."""
    return workgroup().size < 256 or shared_bytes() < 32 << 10


def _is_whole(x: Array, tile: tuple[int, int]) -> bool:
    return not (x.shape[-2] % tile[0] or x.shape[-1] % tile[1])


def _repacked(call: Call, x: Array, tile: tuple[int, int]) -> Array:
    """`x`, or a copy, as whole tiles with contiguous rows."""
    if _is_whole(x, tile) and is_contiguous(x):
        return x
    lengths = (tiles(n, each) * each for n, each in zip(x.shape[-2:], tile, strict=True))
    if prod(shape := (*x.shape[:-2], *lengths)) * x.dtype.itemsize > largest_array_bytes():
        return x
    call.launch(products.copy_to_corner, x.size, x, packed := call.zeros(shape, dtype_of(x)))
    return packed
