"""Reductions whose operation commutes. Each workgroup folds one tile into one partial result.

The order of the operations depends on the length alone, so float results are reproducible.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from cthreads.algorithms.kernels.elements import VECTOR
from cthreads.gpu import BlockDim, BlockIdx, Gpu, ThreadIdx, local, shared

LEAVES = 256
"""Partial results that meet in a workgroup's tree. A smaller workgroup makes several each."""
ROWS = 16
"""Terms that meet in one running total. NumPy's pairwise sum also takes 16 in a row."""
TILE = LEAVES * ROWS * VECTOR

Kernel = Callable[..., None]
Combine = Callable[[Any, Any], Any]


def fold_workgroup(leaf: Callable[[int], Any], combine: Combine) -> Any:
    """A tree over `leaf(k)` for k in `range(LEAVES)`. The first invocation gets the result."""
    t, block = ThreadIdx.x, BlockDim.x
    values = tuple(leaf(first + t) for first in range(0, LEAVES, block))
    tree = shared(type(values[0]), LEAVES)
    for k, value in enumerate(values):
        tree[k * block + t] = value
    half = LEAVES // 2
    while half > 0:
        if t < half:
            tree[t] = combine(tree[t], tree[t + half])
        half //= 2
    return tree[0]


def fold_tile(n: int, term: Callable[[int], Any], combine: Combine, neutral: Any) -> Any:
    """The fold of `term(i)` over this workgroup's tile of `range(n)`."""

    def leaf(k: int) -> Any:
        start, totals = BlockIdx.x * TILE + k * VECTOR, local(type(neutral), VECTOR)
        for j in range(VECTOR):
            totals[j] = neutral
        if (BlockIdx.x + 1) * TILE <= n:  # no test stands between the loads, so they overlap
            for offset in tuple(range(0, TILE, LEAVES * VECTOR)):
                for j in range(VECTOR):
                    totals[j] = combine(totals[j], term(start + offset + j))
        else:
            for first in range(start, n, TILE // 4):
                for offset in tuple(range(0, TILE // 4, LEAVES * VECTOR)):
                    for j in range(VECTOR):
                        value = term(min(i := first + offset + j, n - 1))
                        totals[j] = combine(totals[j], value if i < n else neutral)
        return combine(combine(totals[0], totals[1]), combine(totals[2], totals[3]))

    return fold_workgroup(leaf, combine)


@cache
def sums(block: int, dtype: type, term: Callable[[Any], Any] | None = None) -> Kernel:
    """Each tile's sum in `dtype`, of the elements or of a function of them."""
    convert = term or dtype

    @Gpu(block=block)
    def sum_tiles(x: np.ndarray, out: np.ndarray) -> None:
        total = fold_tile(x.size, lambda i: convert(x.flat[i]), np.add, dtype(0))
        if ThreadIdx.x == 0:
            out.flat[BlockIdx.x] = total

    return sum_tiles


@cache
def dots(block: int, dtype: type) -> Kernel:
    @Gpu(block=block)
    def dot_tiles(x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
        n = min(len(x), len(y))
        total = fold_tile(n, lambda i: dtype(x[i]) * dtype(y[i]), np.add, dtype(0))
        if ThreadIdx.x == 0:
            out.flat[BlockIdx.x] = total

    return dot_tiles


def beats(a: Any, b: Any, least: bool) -> Any:
    """Whether `a` is strictly the better extreme. A NaN beats every number, as in NumPy."""
    low, high = (a, b) if least else (b, a)
    if isinstance(a, np.complexfloating):
        is_better = low.real < high.real or (low.real == high.real and low.imag < high.imag)
    else:
        is_better = low < high
    return (is_better or a != a) and b == b


def lesser(a: Any, b: Any) -> Any:
    return b if beats(b, a, True) else a


def greater(a: Any, b: Any) -> Any:
    return b if beats(b, a, False) else a


@cache
def extremes(block: int, better: Combine) -> Kernel:
    @Gpu(block=block)
    def extreme_of_tiles(x: np.ndarray, out: np.ndarray) -> None:
        best = fold_tile(x.size, lambda i: x.flat[i], better, x.flat[BlockIdx.x * TILE])
        if ThreadIdx.x == 0:
            out.flat[BlockIdx.x] = best

    return extreme_of_tiles


@cache
def places_of_extremes(block: int, least: bool, is_first_level: bool) -> Kernel:
    """Each tile's extreme and its first place. Past the first level, `places` maps them back."""

    @Gpu(block=block)
    def place_in_tiles(
        x: np.ndarray, places: np.ndarray, out: np.ndarray, out_places: np.ndarray
    ) -> None:
        def origin(i: int) -> int:
            return i if is_first_level else int(places[i])

        t, start = ThreadIdx.x, BlockIdx.x * TILE
        best, place = x.flat[start], origin(start)
        for i in range(start + t, min(start + TILE, x.size), block):
            if beats(value := x.flat[i], best, least):
                best, place = value, origin(i)
        values, indices = shared(x.dtype, block), shared(int, block)
        values[t], indices[t] = best, place
        half = block // 2
        while half > 0:
            if t < half:
                other, at = values[t + half], indices[t + half]
                if beats(other, best, least) or (at < place and not beats(best, other, least)):
                    best, place = other, at
                    values[t], indices[t] = best, place
            half //= 2
        if t == 0:
            out[BlockIdx.x] = best
            out_places.flat[BlockIdx.x] = place

    return place_in_tiles
