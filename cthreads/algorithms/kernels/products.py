"""Matrix products. A workgroup makes one tile of the result, from slabs that it stages in turn."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from cthreads.algorithms.kernels.elements import VECTOR, broadcast, coordinates
from cthreads.algorithms.kernels.folds import Kernel
from cthreads.gpu import BlockIdx, GlobalIdx, Gpu, GridDim, ThreadIdx, local, matrix, shared

BAND = 8
"""Rows of tiles that run side by side, so that they find each other's operands in the cache."""


@dataclass(frozen=True)
class Tiling:
    dtype: type
    """What is staged. Float16 goes to the matrix units, and the rest is summed in its own type."""
    rows: int
    columns: int
    depth: int
    """Terms of each sum that one slab holds."""
    block: int
    has_whole_operands: bool = False
    has_whole_result: bool = False
    """Whole tiles are reached with no test, and so by wide accesses."""
    subtracts: bool = False
    """Whether the product is taken from the result's elements, and does not replace them."""
    is_lower: bool = False
    """Whether tiles that lie wholly above the diagonal are left out."""
    is_split: bool = False
    """Whether each matrix of the result's stack gets a part of the terms of one product.

    That product has only one band.
    """
    seats: int = 16
    """Invocations down a tile that is summed in registers."""

    @property
    def run(self) -> int:
        """Neighbours in one access of 16 bytes. More would meet in the banks of shared memory."""
        return min(VECTOR, 16 // np.dtype(self.dtype).itemsize)

    @property
    def width(self) -> int:
        """Neighbours that an invocation stages. A row of a slab is padded by as many."""
        most = 2 * VECTOR if self.dtype is np.float16 else self.run
        return min(most, min(self.rows, self.columns) * self.depth // self.block)


def share(tiling: Tiling, rows: int, columns: int) -> tuple[tuple[int, int], ...]:
    """The places in a slab that this invocation stages."""
    width = tiling.width
    row, run = divmod(ThreadIdx.x, columns // width)
    step, count = tiling.block * width // columns, rows * columns // tiling.block
    return tuple((k // width * step + row, run * width + k % width) for k in range(count))


def fetch(tiling: Tiling, x: Any, top: int, left: int, slab: Any) -> tuple[Any, ...]:
    """This invocation's share of the slab at `x[top, left]`, with zeros beyond the edges."""

    def read(i: int, j: int) -> Any:
        is_inside = tiling.has_whole_operands or (i < x.shape[0] and j < x.shape[1])
        return tiling.dtype(x[i, j]) if is_inside else tiling.dtype(0)

    return tuple(read(top + i, left + j) for i, j in share(tiling, *slab.shape))


def stage(tiling: Tiling, slab: Any, values: tuple[Any, ...]) -> None:
    for (i, j), value in zip(share(tiling, *slab.shape), values, strict=True):
        slab[i, j] = value


def each_slab(
    tiling: Tiling, a: Any, b: Any, corner: Any, slabs: Any, multiply: Callable[[], None]
) -> None:
    """While two slabs are multiplied, the next two are on their way into registers.

    They are asked for as soon as the registers are free, in the round before.
    """
    (top, left), (a_slab, b_slab) = corner, slabs
    inner = min(a.shape[1], b.shape[0])
    last = inner // tiling.depth - 1 if tiling.has_whole_operands else (inner - 1) // tiling.depth
    first, stop = 0, last + 1
    if tiling.is_split:
        each = last // max(GridDim.z, 1) + 1
        first = min(max(BlockIdx.z * each, 0), stop)
        stop = first + min(each, stop - first)

    def fetch_both(number: int) -> tuple[Any, Any]:
        k = max(min(number, last), 0) * tiling.depth  # a branch would hold the loads back
        return fetch(tiling, a, top, k, a_slab), fetch(tiling, b, k, left, b_slab)

    def stage_both(a_share: Any, b_share: Any) -> None:
        stage(tiling, a_slab, a_share)
        stage(tiling, b_slab, b_share)

    stage_both(*fetch_both(first))
    following = fetch_both(first + 1)
    for done in range(first, stop):
        multiply()
        stage_both(*following)
        following = fetch_both(done + 2)


def seat(across: int) -> tuple[int, int]:
    """Each 32 invocations take 4 by 8 seats, in an order that lets pairs share their loads."""
    group, lane = divmod(ThreadIdx.x, 32)
    y, x = divmod(group, across // 8)
    return y * 4 + lane // 16 * 2 + lane % 2, x * 8 + lane % 16 // 2


def spread(place: int, seats: int, length: int, run: int) -> tuple[int, ...]:
    """The rows or columns of a tile that belong to a seat."""
    return tuple((k // run * seats + place) * run + k % run for k in range(length // seats))


def multiply_add(total: Any, a: Any, b: Any) -> Any:
    """In this order, a complex term takes four fused operations and not six."""
    if isinstance(total, np.complexfloating):
        real = total.real + a.real * b.real - a.imag * b.imag
        return type(total)(real, total.imag + a.real * b.imag + a.imag * b.real)
    return total + a * b


def in_registers(tiling: Tiling, a: Any, b: Any, out: Any, top: int, left: int) -> None:
    dtype, depth, across = tiling.dtype, tiling.depth, tiling.block // tiling.seats
    a_slab = shared(dtype, (depth, tiling.rows + tiling.run)).T[: tiling.rows]
    b_slab = shared(dtype, (depth, tiling.columns))
    y, x = seat(across)
    rows = spread(y, tiling.seats, tiling.rows, tiling.run)
    columns = spread(x, across, tiling.columns, tiling.run)
    sums = local(dtype, (len(rows), len(columns)))
    # A loop over a tuple is unrolled. That takes seconds to compile, so small tiles do without.
    terms = tuple(range(depth)) if sums.size > VECTOR * VECTOR else range(depth)

    def multiply() -> None:
        for k in terms:
            factors, others = (
                tuple(a_slab[i, k] for i in rows),
                tuple(b_slab[k, j] for j in columns),
            )
            for i, factor in enumerate(factors):
                # Going to and fro lets each step reuse an operand, which speeds float64 up.
                step = -1 if i % 2 and dtype is np.float64 else 1
                for j, other in tuple(enumerate(others))[::step]:
                    sums[i, j] = multiply_add(sums[i, j], factor, other)

    each_slab(tiling, a, b, (top, left), (a_slab, b_slab), multiply)

    def is_inside(row: int, column: int) -> bool:
        return tiling.has_whole_result or (top + row < len(out) and left + column < out.shape[1])

    def present(row: int, column: int) -> Any:
        return out[top + row, left + column] if is_inside(row, column) else dtype(0)

    if tiling.subtracts:  # all are loaded before any is used, so that the loads overlap
        old = tuple(tuple(present(row, column) for column in columns) for row in rows)
        for i, values in enumerate(old):
            for j, value in enumerate(values):
                sums[i, j] = value - sums[i, j]
    for i, row in enumerate(rows):
        for j, column in enumerate(columns):
            if is_inside(row, column):
                out[top + row, left + column] = sums[i, j]


def in_matrix_units(tiling: Tiling, a: Any, b: Any, out: Any, top: int, left: int) -> None:
    rows, columns, depth = tiling.rows, tiling.columns, tiling.depth
    a_slab = shared(np.float16, (rows, depth + tiling.width))[:, :depth]
    b_slab = shared(np.float16, (depth, columns + tiling.width))[:, :columns]
    total = matrix.zeros((rows, columns))
    slabs = a_slab, b_slab
    each_slab(tiling, a, b, (top, left), slabs, lambda: matrix.multiply_add(total, *slabs))
    matrix.store(out[top:, left:][:rows, :columns], total)


def has_tile(tiling: Tiling, a: Any, b: Any, out: Any, top: int, left: int) -> bool:
    """Whether the result has a tile at `out[top, left]`. The last band may reach past its end.

    What is accessed without tests must hold the whole tile, which proves those accesses safe.
    """
    bottom, right = top + tiling.rows, left + tiling.columns
    inner = min(a.shape[1], b.shape[0])
    if tiling.has_whole_operands:
        has_terms = inner >= tiling.depth and bottom <= a.shape[0] and right <= b.shape[1]
    else:
        has_terms = inner > 0
    if tiling.is_lower:
        has_terms = has_terms and left < bottom
    if tiling.has_whole_result:
        return bool(has_terms and bottom <= out.shape[0] and right <= out.shape[1])
    return bool(has_terms and top < out.shape[0])


@cache
def tiled(tiling: Tiling) -> Kernel:
    """The grid is a band's rows, by the columns of tiles, by the bands of all matrices."""
    multiply = in_matrix_units if tiling.dtype is np.float16 else in_registers

    @Gpu(block=tiling.block)
    def matmul_tiles(bands: int, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
        position, band = divmod(BlockIdx.z, max(bands, 1))
        at = coordinates(out.shape[:-2], position)
        top, left = (band * BAND + BlockIdx.x) * tiling.rows, BlockIdx.y * tiling.columns
        first, second = broadcast(a, at, a.ndim - 2), broadcast(b, at, b.ndim - 2)
        result = broadcast(out, at, len(at))
        if has_tile(tiling, first, second, result, top, left):
            multiply(tiling, first, second, result, top, left)

    return matmul_tiles


@Gpu
def copy_to_corner(n: int, x: np.ndarray, out: np.ndarray) -> None:
    if GlobalIdx.x < n:
        at = coordinates(x.shape, GlobalIdx.x)
        out[at] = x[at]
