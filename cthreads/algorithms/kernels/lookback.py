"""Running sums that read their input once.

Each workgroup posts its tile's total on a board, and later its prefix: the sum of all tiles before
it. That is the prefix of the tile one window back, plus the totals in between, so the order of the
additions never depends on timing. A window has a tile for each invocation of a workgroup.

Vulkan does not promise that an earlier workgroup is running. What is not posted in time is worked
out again from the input, with the same additions: the decoupled fallback of single-pass scans.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from cthreads.algorithms.kernels.elements import VECTOR, put
from cthreads.algorithms.kernels.folds import Kernel
from cthreads.algorithms.kernels.prefixes import (
    load_tile,
    position,
    scan_subgroup,
    scan_tile,
    store_tile,
)
from cthreads.algorithms.kernels.workgroups import Workgroup
from cthreads.gpu import BlockIdx, Gpu, ThreadIdx, atomic, bitcast, local, shared

ROWS = 8
POLLS = 64
"""Far longer than a running workgroup needs to load its tile."""
UNPOSTED = 0xFFB5C3A7
"""A word is posted XORed with this, so zero means not yet and no flag has to be ordered with it.
A word that equals it looks late, which costs only time."""
TOTALS, PREFIXES = 0, 1


def post(entries: np.ndarray, tile: int, value: Any) -> None:
    bits: Any = bitcast(value, np.uint64 if value.dtype.itemsize == 8 else np.uint32)
    for k in tuple(range(value.dtype.itemsize // 4)):
        atomic.exchange(entries, (k, tile), np.uint32(bits >> 32 * k) ^ UNPOSTED)


def poll(entries: np.ndarray, tile: int, polls: int, dtype: Any) -> tuple[bool, Any]:
    """Whether a tile's entry was posted in time, and its value if so."""
    is_wide = dtype(0).dtype.itemsize == 8
    low = high = np.uint32(0)
    for _ in range(polls):
        low = atomic.load(entries, (0, tile))
        high = atomic.load(entries, (1, tile)) if is_wide else low
        if low != 0 and high != 0:
            break
    if is_wide:
        value = bitcast(np.uint64(high ^ UNPOSTED) << 32 | np.uint64(low ^ UNPOSTED), dtype)
    else:
        value = bitcast(low ^ UNPOSTED, dtype)
    return bool(low != 0 and high != 0), value


def workgroup_sum(group: Workgroup, value: Any) -> Any:
    sums, through = shared(type(value), group.subgroups), scan_subgroup(group, value, np.add)
    if group.lane() == group.lanes - 1:
        sums[group.subgroup()] = through
    total = sums[0]
    for k in range(1, group.subgroups):
        total += sums[k]
    return total


def tile_total(group: Workgroup, rows: int, item: Callable[[int, int], Any], zero: Any) -> Any:
    total = zero
    for row in range(rows):
        for j in range(VECTOR):
            total += item(row, j)
    return workgroup_sum(group, total)


def window_sum(
    group: Workgroup, board: np.ndarray, end: int, recount: Callable[[int], Any], zero: Any
) -> Any:
    """The sum of the totals of the window of tiles before `end`."""
    tile, is_known, total = end - group.size + group.rank(), True, zero
    if tile >= 0:
        is_known, total = poll(board[TOTALS], tile, POLLS, type(zero))
    while True:
        last_unknown = shared(int, 1)  # counted from one, so that zero is none
        if not is_known:
            atomic.max(last_unknown, 0, tile + 1)
        after_late = min(last_unknown[0], end)
        if after_late <= 0:
            break
        late = after_late - 1
        recounted = recount(late)
        if tile == late:
            post(board[TOTALS], late, recounted)
            is_known, total = True, recounted
        elif tile >= 0 and not is_known:
            is_known, total = poll(board[TOTALS], tile, 1, type(zero))
    return workgroup_sum(group, total)


def prefix_of_tile(
    group: Workgroup, board: np.ndarray, recount: Callable[[int], Any], zero: Any
) -> Any:
    """Step back by windows to a posted prefix, normally once, and add the windows from there."""
    first_end, known_prefix = shared(int, 1), shared(type(zero), 1)
    if ThreadIdx.x == 0:
        tile, prefix = BlockIdx.x - group.size, zero
        while tile > 0:
            is_known, posted = poll(board[PREFIXES], tile, POLLS, type(zero))
            if is_known:
                prefix = posted
                break
            tile -= group.size
        first_end[0], known_prefix[0] = tile + group.size, prefix
    prefix = known_prefix[0]
    for end in range(max(first_end[0], 0), BlockIdx.x + 1, group.size):
        prefix += window_sum(group, board, end, recount, zero)
    if ThreadIdx.x == 0:
        post(board[PREFIXES], BlockIdx.x, prefix)
    return prefix


@cache
def running_sums(group: Workgroup, rows: int, dtype: type, exclusive: bool) -> Kernel:
    """`board` is zeroed, and has the shape (2, words of a `dtype`, tiles). `out` is not `x`."""
    zero = dtype(0.0 if exclusive else -0.0)  # only -0.0 leaves the sign of every zero alone

    @Gpu(block=group.size)
    def sum_in_one_pass(x: np.ndarray, board: np.ndarray, out: np.ndarray) -> None:
        def recount(tile: int) -> Any:
            return tile_total(
                group,
                rows,
                lambda row, j: dtype(x.flat[position(group, tile, rows, row, j)]),
                zero,
            )

        values = local(dtype, (rows, VECTOR))
        load_tile(group, x.size, lambda i: dtype(x.flat[i]), values)
        total = tile_total(group, rows, lambda row, j: values[row, j], zero)
        if ThreadIdx.x == 0:
            post(board[TOTALS], BlockIdx.x, total)
        scan_tile(
            group,
            values,
            np.add,
            lambda: prefix_of_tile(group, board, recount, zero),
            True,
            exclusive,
        )
        store_tile(group, out.size, lambda i, value: put(out, i, value), values)

    return sum_in_one_pass
