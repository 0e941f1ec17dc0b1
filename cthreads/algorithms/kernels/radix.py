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
from cthreads.algorithms.kernels.workgroups import Workgroup
from cthreads.gpu import (
    BlockIdx,
    GlobalIdx,
    Gpu,
    ThreadIdx,
    atomic,
    bitcast,
    local,
    shared,
    subgroup,
)
from cthreads.sync import __sync_threads

BITS = 8
RADIX = 1 << BITS
SEGMENT = 8
"""Tiles that one workgroup counts. Only the segments' counts need a scan."""
KEY_BYTES = 64
"""Of the keys that an invocation holds."""
FEW_KEY_BYTES, FEW_INDEXED_KEY_BYTES = 32, 24
"""The same on a device with few registers, without and with indices: more would spill."""

_UNSIGNED: dict[int, Any] = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}


@dataclass(frozen=True)
class Tiling:
    dtype: np.dtype[Any]
    group: Workgroup
    with_indices: bool
    items: int
    """Keys for each invocation."""
    tallies: int
    """Tables of each digit's count in shared memory. Subgroups that share one take turns."""

    @property
    def size(self) -> int:
        return self.items * self.group.size

    @property
    def pairs(self) -> int:
        """Tallies have 16 bits a count, and two lie in the halves of the same words."""
        return (self.tallies + 1) // 2

    @property
    def words(self) -> int:
        """They hold the tallies, and later the indices."""
        return max(self.pairs * RADIX, self.size * self.with_indices)

    @property
    def shared_bytes(self) -> int:
        staged = self.size * max(self.dtype.itemsize, 4)
        return staged + 4 * (self.words + RADIX + self.group.subgroups)


@cache
def tiling_for(
    dtype: np.dtype[Any],
    group: Workgroup,
    with_indices: bool,
    shared_bytes: int,
    has_few_registers: bool,
) -> Tiling:
    """The largest that fits in shared memory, of which the tallies may take a quarter."""
    tallies = group.subgroups
    while 2 * RADIX * tallies > shared_bytes // 4:
        tallies //= 2
    few = FEW_INDEXED_KEY_BYTES if with_indices else FEW_KEY_BYTES
    most = (few if has_few_registers else KEY_BYTES) // max(dtype.itemsize, 4)
    choices = (Tiling(dtype, group, with_indices, items, tallies) for items in range(most, 0, -1))
    return next(each for each in choices if each.shared_bytes <= shared_bytes)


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


def clamped(index: int, length: int) -> int:
    """An index that is in `range(length)`, in a form that shows it. It takes one instruction."""
    return bitcast(min(bitcast(index, np.uint32), np.uint32(length - 1)), int)


def own_digits(block: int, rank: int) -> tuple[int, ...]:
    """The digits that one invocation of a workgroup looks after.

    The remainder changes none. It shows the compiler that tables of digits do not overlap, so
    that it puts no barriers between them.
    """
    return tuple((rank * (RADIX // block) + k) % RADIX for k in range(RADIX // block))


@cache
def counter(block: int, items: int) -> Kernel:
    """`within[tile, digit]` counts a segment's earlier tiles; `totals` is digit by segment."""
    tile_size, width = items * block, gcd(items, VECTOR)
    offsets = tuple(row + j for row in range(0, tile_size, block * width) for j in range(width))

    @Gpu(block=block)
    def count_digits(step: int, keys: np.ndarray, within: np.ndarray, totals: np.ndarray) -> None:
        n, t, counts = len(keys), ThreadIdx.x, shared(np.int32, RADIX)

        def note_counts(tile: int) -> None:
            for digit in own_digits(block, t):
                within[tile, digit] = counts[digit]

        for tile in range(BlockIdx.x * SEGMENT, min((BlockIdx.x + 1) * SEGMENT, len(within))):
            start = tile * tile_size
            if start + tile_size <= n:
                own = tuple(keys[start + t * width + offset] for offset in offsets)
                note_counts(tile)
                for key in own:
                    atomic.add(counts, digit_of(key, step), 1)
            else:
                note_counts(tile)
                for i in range(start + t, n, block):
                    atomic.add(counts, digit_of(keys[i], step), 1)
        for digit in own_digits(block, t):
            totals[digit * (len(totals) // RADIX) + BlockIdx.x] = counts[digit]

    return count_digits


def peers_of(group: Workgroup, digit: int) -> tuple[Any, ...]:
    """The mask of the lanes that have the same digit, in as many words as it needs."""
    if group.lanes == 1:
        return (np.uint32(1),)
    count = (group.lanes + 31) // 32
    peers: tuple[Any, ...] = subgroup.ballot_words(True)[:count]
    for bit in tuple(range(BITS)):
        is_set = digit & (1 << bit) != 0
        masks = subgroup.ballot_words(is_set)
        peers = tuple(word & (masks[k] if is_set else ~masks[k]) for k, word in enumerate(peers))
    return peers


def count_in(group: Workgroup, words: np.ndarray, row: int, shift: int, digit: int) -> Any:
    """Add each lane's digit to a tally. Gives how many equal digits came before this lane's."""
    lane, leader, count, lower = group.lane(), 0, 0, 0
    for k, word in enumerate(peers_of(group, digit)):
        if k == 0 or word != 0:
            leader = 32 * k + (word | 1).bit_length() - 1
        lower_lanes = (np.uint32(1) << np.uint32(max(lane - 32 * k, 0))) - np.uint32(1)
        count, lower = count + word.bit_count(), lower + (word & lower_lanes).bit_count()
    seen = np.int32(0)
    if lane == leader:
        seen = atomic.add(words, row + digit, count << shift)
    return (group.shuffle(seen, leader) >> shift & 0xFFFF) + lower


def rank_tile(
    tiling: Tiling, digits: tuple[int, ...], words: np.ndarray, ranks: np.ndarray
) -> tuple[Any, ...]:
    """Give each key its place in the sorted tile. Returns where each of `own_digits` starts."""
    group, turns = tiling.group, tiling.group.subgroups // tiling.tallies
    tally, own_turn = divmod(group.subgroup(), turns)
    row, shift = tally // 2 * RADIX, tally % 2 * 16
    for turn in range(turns):
        if turns == 1 or turn == own_turn:
            for k, digit in enumerate(digits):
                ranks[k] = count_in(group, words, row, shift, digit)
        if turns > 1:
            __sync_threads()

    own = own_digits(group.size, group.rank())
    columns = tuple(tuple(words[p * RADIX + digit] for p in range(tiling.pairs)) for digit in own)
    totals = tuple((sum(column) & 0xFFFF) + (sum(column) >> 16) for column in columns)
    before = exclusive_sum(group, sum(totals))
    starts = tuple(before + sum(totals[:k]) for k in range(len(own)))
    for digit, column, first in zip(own, columns, starts, strict=True):
        start = first
        for pair, word in enumerate(column):
            middle = start + (word & 0xFFFF)
            words[pair * RADIX + digit] = start | middle << 16
            start = middle + (word >> 16)

    for k, digit in enumerate(digits):
        ranks[k] += words[row + digit] >> shift & 0xFFFF
    return starts


def exclusive_sum(group: Workgroup, count: int) -> Any:
    """Over the workgroup, in the order of `group.rank`."""
    sums = shared(np.int32, group.subgroups)
    before = subgroup.exclusive_sum(count) if group.lanes > 1 else 0
    if group.lane() == group.lanes - 1:
        sums[group.subgroup()] = before + count
    for k in range(group.subgroup()):
        before += sums[k]
    return before


@cache
def scatterer(tiling: Tiling) -> Kernel:
    """A tile is sorted in shared memory first, so that neighbours write to neighbouring places."""
    items, group, with_indices = tiling.items, tiling.group, tiling.with_indices
    tile_size, word_count, padding = tiling.size, tiling.words, greatest(tiling.dtype)

    @Gpu(block=group.size)
    def scatter(
        step: int,
        within: np.ndarray,
        totals: np.ndarray,
        keys: np.ndarray,
        out: np.ndarray,
        indices: np.ndarray,
        out_indices: np.ndarray,
    ) -> None:
        n, tile, lanes = len(keys), BlockIdx.x, group.lanes
        start = tile * tile_size + group.subgroup() * lanes * items + group.lane()
        places = tuple(start + k * lanes for k in range(items))
        if (tile + 1) * tile_size <= n:
            own = tuple(keys[i] for i in places)
        else:
            own = tuple(keys[i] if i < n else padding for i in places)
        watched = own_digits(group.size, group.rank())
        targets = tuple(
            totals[digit * (len(totals) // RADIX) + tile // SEGMENT] + within[tile, digit]
            for digit in watched
        )
        digits = tuple(digit_of(key, step) for key in own)
        words, ranks = shared(np.int32, word_count), local(np.int32, items)
        staged, shifts = shared(keys.dtype, tile_size), shared(np.int32, RADIX)
        starts = rank_tile(tiling, digits, words, ranks)
        for k, digit in enumerate(watched):
            shifts[digit] = targets[k] - starts[k]
        origins = places
        if with_indices and step > 0:
            origins = tuple(indices[min(i, len(indices) - 1)] for i in places)
        for k, key in enumerate(own):
            rank = clamped(ranks[k], tile_size)
            staged[rank] = key
            if with_indices:
                words[rank] = origins[k]
        for offset in tuple(range(0, tile_size, group.size)):
            rank = offset + ThreadIdx.x
            key = staged[rank]
            place = shifts[digit_of(key, step)] + rank
            if 0 <= place < len(out):  # the padding sorts last, so its places are past the end
                out[place] = key
                if with_indices:
                    out_indices[place] = words[rank]

    return scatter


@Gpu
def number_lines(n: int, length: int, inner: int, order: np.ndarray, out: np.ndarray) -> None:
    """The line of each flat index. A line's `length` elements lie `inner` apart."""
    if GlobalIdx.x < n:
        position, offset = divmod(int(order[GlobalIdx.x]), max(inner, 1))
        out[GlobalIdx.x] = position // max(length, 1) * inner + offset


@cache
def line_gatherer(gives_places: bool) -> Kernel:
    """`by_value[by_line]` lists flat indices line by line, each line in rising order."""

    @Gpu
    def gather_lines(
        n: int,
        length: int,
        inner: int,
        by_value: np.ndarray,
        by_line: np.ndarray,
        x: np.ndarray,
        out: np.ndarray,
    ) -> None:
        def at(array: np.ndarray, index: Any) -> Any:
            return array[max(min(int(index), len(array) - 1), 0)]

        if GlobalIdx.x < n:
            position, offset = divmod(GlobalIdx.x, max(inner, 1))
            outer, rank = divmod(position, max(length, 1))
            source = at(by_value, at(by_line, (outer * inner + offset) * length + rank))
            place = source // max(inner, 1) % max(length, 1)
            out.flat[GlobalIdx.x] = place if gives_places else at(x, source)

    return gather_lines
