"""One pass of a stable radix sort: count each tile's digits, scan the counts, and scatter.

Elements move unchanged. Their digits are worked out at each pass, so that -0.0 ties with 0.0, and
every NaN with every other, without losing their bits.
"""

from dataclasses import dataclass
from functools import cache
from math import gcd
from typing import Any

import numpy as np

from cthreads.algorithms.kernels.elements import VECTOR
from cthreads.algorithms.kernels.folds import Kernel
from cthreads.gpu import BlockIdx, Gpu, ThreadIdx, atomic, bitcast, local, shared, subgroup

BITS = 8
RADIX = BLOCK = 1 << BITS
"""Each invocation looks after one digit."""
SEGMENT = 8
"""Tiles that one workgroup counts. Only the segments' counts need a scan."""
MAX_SUBGROUPS = BLOCK // 8
TILE_BYTES = 16 << 10

_UNSIGNED: dict[int, Any] = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}


@dataclass(frozen=True)
class Tiling:
    dtype: np.dtype[Any]
    lanes: int
    with_indices: bool
    items: int
    """Keys for each invocation."""

    @property
    def size(self) -> int:
        return self.items * BLOCK

    @property
    def words(self) -> int:
        """Each holds a digit's counts for two subgroups, and later an index."""
        return max(BLOCK // self.lanes // 2 * RADIX, self.size * self.with_indices)

    @property
    def shared_bytes(self) -> int:
        return self.size * max(self.dtype.itemsize, 4) + 4 * (self.words + RADIX + MAX_SUBGROUPS)


@cache
def tiling_for(dtype: np.dtype[Any], lanes: int, with_indices: bool, shared_bytes: int) -> Tiling:
    """The largest that fits. If none does, the launch reports the need and the limit."""
    most = TILE_BYTES // max(dtype.itemsize, 4) // BLOCK
    choices = [Tiling(dtype, lanes, with_indices, items) for items in range(most, 0, -1)]
    return next((each for each in choices if each.shared_bytes <= shared_bytes), choices[-1])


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
    shift = step * BITS & (8 * key.dtype.itemsize - 1)  # a shift known to be short needs no test
    return bitcast(np.uint32(key >> type(key)(shift)), int) & (RADIX - 1)


def greatest(dtype: np.dtype[Any]) -> Any:
    """It sorts last, so a stable pass leaves a tile's padding at the very end."""
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).max)
    return dtype.type({"b": True, "f": np.nan, "c": complex(np.nan, np.nan)}[dtype.kind])


@cache
def counter(items: int) -> Kernel:
    """`within[tile, digit]` counts a segment's earlier tiles; `totals` is digit by segment."""
    tile_size, width = items * BLOCK, gcd(items, VECTOR)
    offsets = tuple(row + j for row in range(0, tile_size, BLOCK * width) for j in range(width))

    @Gpu(block=BLOCK, checks=False)
    def count_digits(
        n: int, step: int, keys: np.ndarray, within: np.ndarray, totals: np.ndarray
    ) -> None:
        t, counts = ThreadIdx.x, shared(np.int32, RADIX)
        for tile in range(BlockIdx.x * SEGMENT, min((BlockIdx.x + 1) * SEGMENT, len(within))):
            start = tile * tile_size
            if start + tile_size <= n:
                own = tuple(keys[start + t * width + offset] for offset in offsets)
                within[tile, t] = counts[t]
                for key in own:
                    atomic.add(counts, digit_of(key, step), 1)
            else:
                within[tile, t] = counts[t]
                for i in range(start + t, n, BLOCK):
                    atomic.add(counts, digit_of(keys[i], step), 1)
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
        leader = (peers | np.uint64(1)).bit_length() - 1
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
def scatterer(tiling: Tiling) -> Kernel:
    """A tile is sorted in shared memory first, so that neighbours write to neighbouring places."""
    items, lanes, with_indices = tiling.items, tiling.lanes, tiling.with_indices
    tile_size, word_count, padding = tiling.size, tiling.words, greatest(tiling.dtype)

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
        start = tile * tile_size + subgroup.index * lanes * items + subgroup.lane
        places, left = tuple(start + k * lanes for k in range(items)), n - tile * tile_size
        if left >= tile_size:
            own = tuple(keys[i] for i in places)
        else:
            own = tuple(keys[i] if i < n else padding for i in places)
        target = totals[t * (len(totals) // RADIX) + tile // SEGMENT] + within[tile, t]
        digits = tuple(digit_of(key, step) for key in own)
        words, ranks = shared(np.int32, word_count), local(np.int32, items)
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
            key = staged[rank]
            place = shifts[digit_of(key, step)] + rank
            if rank < left:
                out[place] = key
                if with_indices:
                    out_indices[place] = words[rank]

    return scatter
