"""The parts of the matrix operations that are kernel code. They are inlined, without checks."""

from typing import Any

import numpy as np

from cthreads.lang import matrix
from cthreads.lang.indices import BlockDim, ThreadIdx
from cthreads.lang.subgroups import subgroup


def invocation() -> int:
    return ThreadIdx.x + BlockDim.x * (ThreadIdx.y + BlockDim.y * ThreadIdx.z)


def corner(member: int, grid: tuple[int, int], steps: tuple[int, int]) -> tuple[int, int]:
    """Where a member's share starts. Those beyond the grid repeat the work of others."""
    return member // grid[1] % grid[0] * steps[0], member % grid[1] * steps[1]


def holds(array: Any, i: int, j: int) -> Any:
    return i < array.shape[0] and j < array.shape[1]


def stage(array: Any, top: int, left: int, tile: Any, grid: tuple[int, int]) -> None:
    """Fill a shared tile from `array[top:, left:]`, and with zeros beyond its edges."""
    y, x = divmod(invocation(), grid[1])
    if y < grid[0]:
        for row in range(0, tile.shape[0], grid[0]):
            for column in range(0, tile.shape[1], grid[1]):
                i, j = top + row + y, left + column + x
                tile[row + y, column + x] = array[i, j] if holds(array, i, j) else np.float16(0)


def multiply_in_slabs(total: Any, a: Any, b: Any, tiles: Any, grids: Any) -> None:
    for start in range(0, a.shape[1], tiles[0].shape[1]):
        stage(a, 0, start, tiles[0], grids[0])
        stage(b, start, 0, tiles[1], grids[1])
        matrix.multiply_add(total, *tiles)


def multiply_plainly(sums: Any, a: Any, b: Any, grid: tuple[int, int]) -> None:
    y, x = corner(invocation(), grid, (1, 1))
    for k in range(a.shape[1]):
        row = tuple(np.float32(b[k, j * grid[1] + x]) for j in range(sums.shape[1]))
        for i in tuple(range(sums.shape[0])):
            factor = np.float32(a[i * grid[0] + y, k])
            for j, other in enumerate(row):
                sums[i, j] += factor * other


def move_plainly(sums: Any, array: Any, grid: tuple[int, int], is_store: bool) -> None:
    y, x = divmod(invocation(), grid[1])
    if y < grid[0]:
        for i in range(sums.shape[0]):
            for j in range(sums.shape[1]):
                if holds(array, row := i * grid[0] + y, column := j * grid[1] + x):
                    if is_store:
                        array[row, column] = sums[i, j]
                    else:
                        sums[i, j] = array[row, column]


def move_fragment(
    fragments: Any, array: Any, top: int, left: int, lanes: int, users: int, is_store: bool
) -> None:
    """Copy between `array[top:, left:]` and this subgroup's place in a shared stack of tiles."""
    tile = fragments[subgroup.index]
    for first in range(0, tile.size, lanes):
        i, j = divmod(first + subgroup.lane, tile.shape[1])
        is_ours = subgroup.index < users and holds(array, top + i, left + j)
        if not is_store:
            tile[i, j] = np.float32(array[top + i, left + j]) if is_ours else np.float32(0)
        elif is_ours:
            array[top + i, left + j] = tile[i, j]
