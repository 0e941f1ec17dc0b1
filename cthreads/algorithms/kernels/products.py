"""Matrix products, tiled in shared memory and again in registers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from cthreads.algorithms.kernels import folds
from cthreads.algorithms.kernels.elements import VECTOR, broadcast, coordinates, put
from cthreads.algorithms.kernels.folds import Kernel
from cthreads.gpu import BlockIdx, Gpu, ThreadIdx, local, shared

SIDE = 16
BLOCK = SIDE * SIDE
PATCH = SIDE * VECTOR
"""The side of a square of results in which each invocation has VECTOR by VECTOR."""
PADDING = 4
"""Spreads the transposing stores over the banks of shared memory, and keeps rows aligned."""


@dataclass(frozen=True)
class Tiling:
    dtype: type
    """What the products are summed in."""
    patches: int
    """Along each side of a workgroup's tile."""
    depth: int
    """Terms of each sum that one round stages."""
    is_exact: bool
    """Whether the matrices are whole tiles, so that no access needs a test."""

    @property
    def size(self) -> int:
        return self.patches * PATCH


@cache
def tiled(tiling: Tiling) -> Kernel:
    dtype, size, depth, is_exact = tiling.dtype, tiling.size, tiling.depth, tiling.is_exact
    own = tiling.patches * VECTOR
    width = min(VECTOR, size * depth // BLOCK)
    loads = size * depth // BLOCK // width
    # A loop over a tuple is unrolled. That takes seconds to compile, so small tiles do without.
    steps = tuple(range(depth)) if tiling.patches > 1 else range(depth)

    def each_staged(columns: int, visit: Callable[[int, int, int], None]) -> None:
        """Visit this invocation's share of a staged block, by register, row and column."""
        for load in tuple(range(loads)):
            row, vector = divmod(load * BLOCK + ThreadIdx.x, columns // width)
            for j in tuple(range(width)):
                visit(load * width + j, row, vector * width + j)

    def fetch(matrix: Any, top: int, left: int, columns: int, registers: np.ndarray) -> None:
        def visit(register: int, row: int, column: int) -> None:
            i, j = top + row, left + column
            is_inside = is_exact or (i < matrix.shape[0] and j < matrix.shape[1])
            registers[register] = dtype(matrix[i, j]) if is_inside else dtype(0)

        each_staged(columns, visit)

    def spread(lane: int, k: int) -> int:
        """Where in the tile an invocation's k-th row or column lies."""
        return k // VECTOR * PATCH + lane * VECTOR + k % VECTOR

    def multiply(a: Any, b: Any, out: Any, top: int, left: int) -> None:
        ty, tx = divmod(ThreadIdx.x, SIDE)
        a_tile, b_tile = shared(dtype, (depth, size + PADDING)), shared(dtype, (depth, size))
        a_next, b_next = local(dtype, loads * width), local(dtype, loads * width)
        sums = local(dtype, (own, own))

        def stage_a(register: int, row: int, column: int) -> None:
            a_tile[column, row] = a_next[register]

        def stage_b(register: int, row: int, column: int) -> None:
            b_tile[row, column] = b_next[register]

        fetch(a, top, 0, depth, a_next)
        fetch(b, 0, left, size, b_next)
        rounds = (a.shape[1] + depth - 1) // depth
        for following in range(1, rounds + 1):
            each_staged(depth, stage_a)
            each_staged(size, stage_b)
            if following < rounds:  # these loads are in flight during the arithmetic
                fetch(a, top, following * depth, depth, a_next)
                fetch(b, following * depth, left, size, b_next)
            for k in steps:
                column = tuple(a_tile[k, spread(ty, i)] for i in range(own))
                row = tuple(b_tile[k, spread(tx, j)] for j in range(own))
                for i, factor in enumerate(column):
                    for j, other in enumerate(row):
                        sums[i, j] += factor * other
        for i in tuple(range(own)):
            for j in tuple(range(own)):
                y, x = top + spread(ty, i), left + spread(tx, j)
                if is_exact or (y < out.shape[0] and x < out.shape[1]):
                    out[y, x] = sums[i, j]

    @Gpu(block=BLOCK, checks=False)
    def matmul_tiles(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
        at = coordinates(out.shape[:-2], BlockIdx.z)
        left, right = broadcast(a, at, a.ndim - 2), broadcast(b, at, b.ndim - 2)
        multiply(left, right, broadcast(out, at, len(at)), BlockIdx.y * size, BlockIdx.x * size)

    return matmul_tiles


@cache
def with_vector(dtype: type) -> Kernel:
    """A product in which one operand is 1-D. A workgroup sums for each element of the result."""

    @Gpu(block=folds.BLOCK, checks=False)
    def matmul_vector(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
        at = coordinates(out.shape, BlockIdx.y)
        left = a if a.ndim == 1 else a[at]
        right = b if b.ndim == 1 else broadcast(b, at[:-1], b.ndim - 2).T[at[-1]]
        total = dtype(0)
        for k in range(ThreadIdx.x, len(left), folds.BLOCK):
            total += dtype(left[k]) * dtype(right[k])
        total = folds.fold_workgroup(total, np.add)
        if ThreadIdx.x == 0:
            put(out, BlockIdx.y, total)

    return matmul_vector
