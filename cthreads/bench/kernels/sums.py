"""Four ways to sum an array. Each variant gives a function that launches one whole sum."""

from collections.abc import Callable
from functools import cache
from typing import Any

from cthreads.bench.kernels.tiles import (
    BLOCK,
    METHODS,
    SUBGROUPS,
    TILE,
    Ints,
    Method,
    clear,
    items_of,
    padded,
)
from cthreads.gpu import (
    BlockIdx,
    Gpu,
    GpuArena,
    GpuKernel,
    GridDim,
    ThreadIdx,
    atomic,
    gpu,
    shared,
)

MAX_WORKGROUPS = 2048
"""Of the single pass: enough to fill a device, and few enough for the last to sum quickly."""


def tile_total(x: Ints, method: Method) -> Any:
    return method.total(sum(items_of(x, BlockIdx.x, ThreadIdx.x)))


@cache
def totals_by(method: Method) -> GpuKernel[Ints, Ints]:
    @Gpu(block=BLOCK, checks=False)
    def sum_tiles(x: Ints, totals: Ints) -> None:
        total = tile_total(x, method)
        if ThreadIdx.x == 0:
            totals[BlockIdx.x] = total

    return sum_tiles


@Gpu(block=BLOCK, checks=False)
def sum_atomically(x: Ints, out: Ints) -> None:
    total = tile_total(x, SUBGROUPS)
    if ThreadIdx.x == 0:
        atomic.add(out, 0, total)


@Gpu(block=BLOCK, checks=False)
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
        for k in range(ThreadIdx.x, GridDim.x, BLOCK):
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
        return lambda: gpu(sum_in_one_pass, x, board, finished, out, grid=groups * BLOCK)
    if variant == "atomic":
        return lambda: (gpu(clear, out), gpu(sum_atomically, x, out, grid=tiles * BLOCK))
    kernel = totals_by(METHODS[variant])
    if tiles == 1:
        return lambda: gpu(kernel, x, out, grid=BLOCK)
    totals = arena.scratch(padded(tiles), int)
    sum_totals = reduction(variant, arena, totals, out)
    return lambda: (gpu(kernel, x, totals, grid=tiles * BLOCK), sum_totals())
