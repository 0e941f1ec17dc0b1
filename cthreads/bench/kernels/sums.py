"""Four ways to sum an array. Each variant gives a function that launches one whole sum."""

from collections.abc import Callable
from functools import cache
from typing import Any

from cthreads.bench.kernels.tiles import (
    METHODS,
    SUBGROUPS,
    TILE,
    Body,
    Ints,
    Method,
    clear,
    items_of,
    launcher,
    padded,
)
from cthreads.gpu import BlockDim, BlockIdx, GpuArena, GridDim, ThreadIdx, atomic, gpu, shared

MAX_WORKGROUPS = 2048
"""Of the single pass: enough to fill a device, and few enough for the last to sum quickly."""


def tile_total(x: Ints, method: Method) -> Any:
    return method.total(sum(items_of(x, BlockIdx.x, ThreadIdx.x)))


@cache
def totals_by(method: Method) -> Body:
    def sum_tiles(x: Ints, totals: Ints) -> None:
        total = tile_total(x, method)
        if ThreadIdx.x == 0:
            totals[BlockIdx.x] = total

    return sum_tiles


def sum_atomically(x: Ints, out: Ints) -> None:
    total = tile_total(x, SUBGROUPS)
    if ThreadIdx.x == 0:
        atomic.add(out, 0, total)


def sum_in_one_pass(x: Ints, board: Ints, finished: Ints, out: Ints) -> None:
    """The workgroup that finishes last sums what all have posted, and leaves the board empty."""
    part = 0
    for tile in range(BlockIdx.x, len(x) // TILE, GridDim.x):
        part += sum(items_of(x, tile, ThreadIdx.x))
    total, before = SUBGROUPS.total(part), shared(int, 1)
    if ThreadIdx.x == 0:
        atomic.exchange(board, BlockIdx.x, total + 1)  # so that 0 means not posted
        before[0] = atomic.add(finished, 0, 1)
    if before[0] == GridDim.x - 1:
        part = 0
        for k in range(ThreadIdx.x, GridDim.x, BlockDim.x):
            posted = 0
            while posted == 0:  # it has been sent, so this waits for no workgroup to run
                posted = atomic.exchange(board, k, 0)
            part += posted - 1
        total = SUBGROUPS.total(part)
        if ThreadIdx.x == 0:
            out[0] = total
            atomic.exchange(finished, 0, 0)


def reduction(variant: str, arena: GpuArena, x: Any, out: Any) -> Callable[[], object]:
    tiles = x.size // TILE
    if variant == "single-pass":
        groups = min(tiles, MAX_WORKGROUPS)
        board, finished = arena.scratch(groups, int), arena.scratch(1, int)
        return launcher(sum_in_one_pass, groups, x, board, finished, out)
    if variant == "atomic":
        add_tiles = launcher(sum_atomically, tiles, x, out)
        return lambda: (gpu(clear, out), add_tiles())
    body = totals_by(METHODS[variant])
    if tiles == 1:
        return launcher(body, 1, x, out)
    totals = arena.scratch(padded(tiles), int)
    sum_tiles, sum_totals = launcher(body, tiles, x, totals), reduction(variant, arena, totals, out)
    return lambda: (sum_tiles(), sum_totals())
