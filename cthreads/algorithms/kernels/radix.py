"""One pass of a stable radix sort: count each tile's digits, scan the counts, and scatter.

Elements move unchanged. Their digits are worked out at each pass, so that -0.0 ties with 0.0, and
every NaN with every other, without losing their bits.
"""

from functools import cache
from typing import Any

import numpy as np

from cthreads.algorithms.kernels.folds import Kernel
from cthreads.gpu import BlockIdx, Gpu, ThreadIdx, atomic, bitcast, local, shared, subgroup

BITS = 8
RADIX = BLOCK = 1 << BITS
"""Each invocation looks after one digit."""
SEGMENT = 8
"""Tiles that one workgroup counts. Only the segments' counts need a scan."""
MAX_SUBGROUPS = BLOCK // 8
WORDS = MAX_SUBGROUPS // 2 * RADIX
"""Two subgroups keep their 16-bit counts of a digit in one word."""
TILE_BYTES = 14 << 10
"""What is left beside those words in 32 KiB of shared memory."""

_UNSIGNED: dict[int, Any] = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}


def items_of(dtype: np.dtype[Any]) -> int:
    """Elements for each invocation of a tile."""
    return TILE_BYTES // max(dtype.itemsize, 4) // BLOCK


def passes_of(dtype: np.dtype[Any]) -> int:
    """A complex number takes two more, which move the NaNs of either part to the end."""
    return dtype.itemsize * 8 // BITS + 2 * (dtype.kind == "c")


def ordered(value: Any) -> Any:
    """An unsigned integer that sorts as NumPy sorts this real number."""
    if isinstance(value, np.bool_):
        return np.uint8(value)
    word = _UNSIGNED[value.dtype.itemsize]
    bits, sign = bitcast(value, word), word(1 << (8 * value.dtype.itemsize - 1))
    if isinstance(value, np.floating):
        magnitude = bits & ~sign  # bits, since a device may compare a denormal equal to zero
        is_nan = magnitude > bitcast(type(value)(np.inf), word)
        return ~word(0) if is_nan else sign - magnitude if bits & sign else sign + magnitude
    return bits ^ sign if isinstance(value, np.signedinteger) else bits


def digit_of(value: Any, step: int) -> int:
    if isinstance(value, np.complexfloating):
        each = value.real.dtype.itemsize * 8 // BITS
        part = value.imag if step < each or step == 2 * each else value.real
        return real_digit(part, step % each) if step < 2 * each else int(part != part)
    return real_digit(value, step)


def real_digit(value: Any, step: int) -> int:
    key = ordered(value)
    return bitcast(np.uint32(key >> type(key)(step * BITS)), int) & (RADIX - 1)


@cache
def counter(items: int) -> Kernel:
    """`within[tile, digit]` counts a segment's earlier tiles; `totals` is digit by segment."""
    tile_size = items * BLOCK

    @Gpu(block=BLOCK, checks=False)
    def count_digits(
        n: int, step: int, keys: np.ndarray, within: np.ndarray, totals: np.ndarray
    ) -> None:
        t, counts = ThreadIdx.x, shared(np.int32, RADIX)
        for tile in range(BlockIdx.x * SEGMENT, min((BlockIdx.x + 1) * SEGMENT, len(within))):
            start = tile * tile_size + t
            own = tuple(keys[min(start + k * BLOCK, n - 1)] for k in range(items))
            within[tile, t] = counts[t]
            for k, key in enumerate(own):
                if start + k * BLOCK < n:
                    atomic.add(counts, digit_of(key, step), 1)
        totals[t * (len(totals) // RADIX) + BlockIdx.x] = counts[t]

    return count_digits


def peers_of(digit: int) -> Any:
    """The mask of the lanes that have the same digit."""
    peers = subgroup.ballot(True)
    for bit in tuple(range(BITS)):
        is_set = digit & (1 << bit) != 0
        mask = subgroup.ballot(is_set)
        peers &= mask if is_set else ~mask
    return peers


def rank_tile(digits: tuple[int, ...], words: np.ndarray, ranks: np.ndarray) -> Any:
    """Give each key its place in the sorted tile. Returns where digit `ThreadIdx.x` starts."""
    t, lane = ThreadIdx.x, subgroup.lane
    row, half = subgroup.index // 2 * RADIX, subgroup.index % 2 * 16
    lower_lanes = (np.uint64(1) << np.uint64(lane)) - np.uint64(1)
    for k, digit in enumerate(digits):
        peers, seen = peers_of(digit), np.int32(0)
        leader = peers.bit_length() - 1
        if lane == leader:
            seen = atomic.add(words, row + digit, peers.bit_count() << half)
        seen = subgroup.shuffle(seen, leader)
        ranks[k] = (seen >> half & 0xFFFF) + (peers & lower_lanes).bit_count()

    pairs, both = subgroup.count // 2, 0
    for pair in range(pairs):
        both += words[pair * RADIX + t]
    first = start = exclusive_sum((both & 0xFFFF) + (both >> 16))
    for pair in range(pairs):
        word = words[pair * RADIX + t]
        middle = start + (word & 0xFFFF)
        words[pair * RADIX + t] = start | middle << 16
        start = middle + (word >> 16)

    for k, digit in enumerate(digits):
        ranks[k] += words[row + digit] >> half & 0xFFFF
    return first


def exclusive_sum(count: int) -> Any:
    """Over the workgroup, in the order of `ThreadIdx.x`."""
    sums, before = shared(np.int32, MAX_SUBGROUPS), subgroup.exclusive_sum(count)
    if subgroup.lane == subgroup.size - 1:
        sums[subgroup.index] = before + count
    for k in range(subgroup.index):
        before += sums[k]
    return before


@cache
def scatterer(items: int, with_indices: bool) -> Kernel:
    """A tile is sorted in shared memory first, so that neighbours write to neighbouring places."""
    tile_size = items * BLOCK

    @Gpu(block=BLOCK, checks=False)
    def scatter(
        n: int,
        step: int,
        within: np.ndarray,
        totals: np.ndarray,
        keys: np.ndarray,
        out: np.ndarray,
        indices: np.ndarray,
        out_indices: np.ndarray,
    ) -> None:
        t, tile = ThreadIdx.x, BlockIdx.x
        start = tile * tile_size + subgroup.index * subgroup.size * items + subgroup.lane
        places = tuple(start + k * subgroup.size for k in range(items))
        own = tuple(keys[min(i, n - 1)] for i in places)
        target = totals[t * (len(totals) // RADIX) + tile // SEGMENT] + within[tile, t]
        # Padding takes the highest digit, and stability then leaves it at the very end.
        digits = tuple(
            digit_of(key, step) if i < n else RADIX - 1 for i, key in zip(places, own, strict=True)
        )
        words, ranks = shared(np.int32, WORDS), local(np.int32, items)
        staged, shifts = shared(keys.dtype, tile_size), shared(np.int32, RADIX)
        shifts[t] = target - rank_tile(digits, words, ranks)
        origins = places
        if with_indices and step > 0:
            origins = tuple(indices[min(i, n - 1)] for i in places)
        for k, key in enumerate(own):
            staged[ranks[k]] = key
            if with_indices:
                words[ranks[k]] = origins[k]
        for offset in tuple(range(0, tile_size, BLOCK)):
            rank = offset + t
            if tile * tile_size + rank < n:
                key = staged[rank]
                place = shifts[digit_of(key, step)] + rank
                out[place] = key
                if with_indices:
                    out_indices[place] = words[rank]

    return scatter
