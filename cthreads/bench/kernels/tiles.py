"""A workgroup's tile of integers, and two ways to add across it: by a tree or by subgroups.

Arrays are padded with zeros to whole tiles, so no kernel tests an index.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cthreads.gpu import GlobalIdx, Gpu, ThreadIdx, shared, subgroup

Ints = NDArray[np.int32]

BLOCK = 256
LEVELS = BLOCK.bit_length() - 1
ITEMS = 8
"""Neighbours that one invocation takes."""
TILE = BLOCK * ITEMS
MAX_SUBGROUPS = BLOCK // 8


def tiles_in(n: int) -> int:
    return -(-n // TILE)


def padded(n: int) -> int:
    return tiles_in(n) * TILE


def items_of(x: Ints, tile: int, rank: int) -> tuple[Any, ...]:
    return tuple(x[tile * TILE + rank * ITEMS + j] for j in range(ITEMS))


class Tree:
    """Pairs of values meet in shared memory, with a barrier at each level."""

    def rank(self) -> int:
        return ThreadIdx.x

    def total(self, value: Any) -> Any:
        t, parts = ThreadIdx.x, shared(np.int32, BLOCK)
        parts[t] = value
        half = BLOCK // 2
        while half > 0:
            if t < half:
                parts[t] += parts[t + half]
            half //= 2
        return parts[0]

    def offset(self, value: Any) -> Any:
        """The sum of the values of lower rank, by Blelloch's sweeps up and down."""
        t, parts = ThreadIdx.x, shared(np.int32, BLOCK)
        parts[t] = value
        for level in range(LEVELS):
            right = ((t + 1) << level + 1) - 1
            if right < BLOCK:
                parts[right] += parts[right - (1 << level)]
        if t == 0:
            parts[BLOCK - 1] = 0
        for level in range(LEVELS - 1, -1, -1):
            right = ((t + 1) << level + 1) - 1
            if right < BLOCK:
                left = right - (1 << level)
                parts[left], parts[right] = parts[right], parts[left] + parts[right]
        return parts[t]


class Subgroups:
    """Each subgroup adds its own values, and one barrier lets it see the others' sums."""

    def rank(self) -> int:
        return subgroup.index * subgroup.size + subgroup.lane

    def total(self, value: Any) -> Any:
        return self._first_sums(value, subgroup.count)

    def offset(self, value: Any) -> Any:
        return subgroup.exclusive_sum(value) + self._first_sums(value, subgroup.index)

    def _first_sums(self, value: Any, count: int) -> Any:
        sums, own = shared(np.int32, MAX_SUBGROUPS), subgroup.sum(value)
        if subgroup.lane == 0:
            sums[subgroup.index] = own
        return subgroup.sum(sum(sums[k] for k in range(subgroup.lane, count, subgroup.size)))


Method = Tree | Subgroups
TREE, SUBGROUPS = Tree(), Subgroups()
METHODS: dict[str, Method] = {"tree": TREE, "subgroup": SUBGROUPS}


@Gpu(block=BLOCK, checks=False)
def clear(counters: Ints) -> None:
    if GlobalIdx.x < len(counters):
        counters[GlobalIdx.x] = 0
