"""Scans, and reductions that keep their operands' order. The operation need only be associative.

A tile is cut into one run for each subgroup, a run into rows, and a row into one vector for each
lane. No identity is needed: the last tile is padded with copies of its first element, which come
after every result that is kept.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from cthreads.algorithms.kernels.elements import VECTOR, put
from cthreads.algorithms.kernels.folds import Combine, Kernel
from cthreads.algorithms.kernels.workgroups import Workgroup
from cthreads.gpu import BlockIdx, Gpu, ThreadIdx, local, shared

ROWS = 4
FEW_ROW_BYTES = 16
"""On a device with few registers, an element of each row takes so many in all: more would spill."""
MAX_KERNELS = 128
"""Users' functions may be made afresh for every call, so kernels are not kept for ever."""


@dataclass(frozen=True)
class Operation:
    combine: Combine
    dtype: type
    """What it works in."""
    term: Callable[[Any], Any] | None = None
    """Applied to each element first, in place of the conversion to `dtype`."""
    rows: int = ROWS
    """In a tile."""


def tile_size(group: Workgroup, rows: int) -> int:
    return group.size * rows * VECTOR


def scan_subgroup(group: Workgroup, value: Any, combine: Combine) -> Any:
    for distance in (1, 2, 4, 8, 16, 32, 64):
        if distance < group.lanes:
            earlier = group.shuffle(value, group.lane() - distance)
            if group.lane() >= distance:
                value = type(value)(combine(earlier, value))
    return value


def position(group: Workgroup, tile: int, rows: int, row: int, j: int) -> int:
    vector = (group.subgroup() * rows + row) * group.lanes + group.lane()
    return (tile * rows * group.size + vector) * VECTOR + j


def load_tile(group: Workgroup, n: int, term: Callable[[int], Any], values: np.ndarray) -> None:
    rows = len(values)
    if (BlockIdx.x + 1) * tile_size(group, rows) <= n:
        for row in range(rows):
            for j in range(VECTOR):
                values[row, j] = term(position(group, BlockIdx.x, rows, row, j))
    else:
        # An element is read only by the invocation that may overwrite it in a scan in place.
        padding = shared(values.dtype, 1)
        if group.rank() == 0:
            padding[0] = term(position(group, BlockIdx.x, rows, 0, 0))
        first = padding[0]
        for row in range(rows):
            for j in range(VECTOR):
                i = position(group, BlockIdx.x, rows, row, j)
                values[row, j] = term(i) if i < n else first


def store_tile(
    group: Workgroup, n: int, store: Callable[[int, Any], None], values: np.ndarray
) -> None:
    rows = len(values)
    if (BlockIdx.x + 1) * tile_size(group, rows) <= n:
        for row in range(rows):
            for j in range(VECTOR):
                store(position(group, BlockIdx.x, rows, row, j), values[row, j])
    else:
        for row in range(rows):
            for j in range(VECTOR):
                if (i := position(group, BlockIdx.x, rows, row, j)) < n:
                    store(i, values[row, j])


def scan_tile(
    group: Workgroup,
    values: np.ndarray,
    combine: Combine,
    get_carry: Callable[[], Any],
    has_carry: bool,
    exclusive: bool,
) -> None:
    """Scan the workgroup's values in place, going on from a carry. An exclusive scan needs one.

    The carry is asked for as late as possible, since other workgroups may be working on it.
    """
    lane, rows = group.lane(), tuple(range(len(values)))

    def join(earlier: Any, later: Any, has_earlier: bool = True) -> Any:
        return type(later)(combine(earlier, later)) if has_earlier else later

    before, run = local(values.dtype, len(rows)), values[0, 0]
    for row in rows:
        for j in range(1, VECTOR):
            values[row, j] = join(values[row, j - 1], values[row, j])
        through = join(run, scan_subgroup(group, values[row, VECTOR - 1], combine), row > 0)
        previous = group.shuffle(through, lane - 1)
        before[row] = previous if lane > 0 else run
        run = group.shuffle(through, group.lanes - 1)

    runs = shared(values.dtype, group.subgroups)
    if lane == 0:
        runs[group.subgroup()] = run
    carry = get_carry()
    for k in range(group.subgroup()):
        carry, has_carry = join(carry, runs[k], has_carry), True

    for row in rows:
        is_inside = row > 0 or lane > 0
        prefix = join(carry, before[row], has_carry) if is_inside else carry
        for j in tuple(range(VECTOR - 1, -1, -1)):
            if not exclusive:
                values[row, j] = join(prefix, values[row, j], is_inside or has_carry)
            else:
                values[row, j] = join(prefix, values[row, j - 1]) if j > 0 else prefix


@lru_cache(MAX_KERNELS)
def totals(group: Workgroup, operation: Operation) -> Kernel:
    """Each tile's reduction. `initial` goes before the first."""
    combine, dtype, rows = operation.combine, operation.dtype, operation.rows
    term = operation.term or dtype

    @Gpu(block=group.size)
    def reduce_tiles(
        has_initial: bool, initial: np.generic, x: np.ndarray, out: np.ndarray
    ) -> None:
        n, values = x.size, local(dtype, (rows, VECTOR))
        load_tile(group, n, lambda i: term(x.flat[i]), values)
        scan_tile(group, values, combine, lambda: initial, has_initial and BlockIdx.x == 0, False)
        last = min((BlockIdx.x + 1) * tile_size(group, rows), n) - 1
        total, is_mine = initial, False
        for row in range(rows):
            for j in range(VECTOR):
                if position(group, BlockIdx.x, rows, row, j) == last:
                    total, is_mine = values[row, j], True
        if is_mine:
            out.flat[BlockIdx.x] = total

    return reduce_tiles


@lru_cache(MAX_KERNELS)
def scans(group: Workgroup, operation: Operation, exclusive: bool) -> Kernel:
    """Each tile's scan. `carries[k]` is the reduction of `initial` and the tiles up to k."""
    combine, dtype, rows = operation.combine, operation.dtype, operation.rows

    @Gpu(block=group.size)
    def scan_tiles(
        has_initial: bool, initial: np.generic, x: np.ndarray, carries: np.ndarray, out: np.ndarray
    ) -> None:
        values = local(dtype, (rows, VECTOR))
        load_tile(group, x.size, lambda i: dtype(x.flat[i]), values)
        carry = carries[BlockIdx.x - 1] if BlockIdx.x > 0 else initial
        scan_tile(group, values, combine, lambda: carry, has_initial or BlockIdx.x > 0, exclusive)
        store_tile(group, out.size, lambda i, value: put(out, i, value), values)

    return scan_tiles


def is_set(flag: Any) -> Any:
    return np.int32(flag != 0)


@cache
def compactor(group: Workgroup) -> Kernel:
    @Gpu(block=group.size)
    def compact(condition: np.ndarray, x: np.ndarray, carries: np.ndarray, out: np.ndarray) -> None:
        """Move each chosen element to the count of those before it."""
        n, counts = len(condition), local(np.int32, (ROWS, VECTOR))
        load_tile(group, n, lambda i: is_set(condition[i]), counts)
        carry = carries[BlockIdx.x - 1] if BlockIdx.x > 0 else np.int32(0)
        scan_tile(group, counts, np.add, lambda: carry, True, True)

        def move(i: int, place: Any) -> None:
            if condition[i] != 0 and i < x.size and 0 <= place < len(out):
                out[place] = x.flat[i]

        store_tile(group, n, move, counts)
        if BlockIdx.x == 0 and ThreadIdx.x == 0 and (count := carries[len(carries) - 1]) > len(out):
            raise ValueError(f"compress() chose {count} elements, but out holds {len(out)}")
        start = BlockIdx.x * tile_size(group, ROWS)
        for i in range(
            max(start, x.size) + ThreadIdx.x, min(start + tile_size(group, ROWS), n), group.size
        ):
            if condition[i] != 0:
                raise IndexError(f"compress() chose element {i} of an array of {x.size}")

    return compact
