"""The cases for `cthreads.algorithms`: their data at each size, and how an answer is judged."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.catalog import CASES, GRAPH
from benchmarks.timing import BATCH_SECONDS, HOT_BATCH_SECONDS, Plan
from benchmarks.workloads import Array, noise

BINS = 256
HOT_SIDE = 8192


@dataclass(frozen=True)
class Problem:
    """One call of the function that the case is named after."""

    inputs: tuple[Array, ...]
    shape: tuple[int, ...]
    dtype: Any
    """With `shape`, that of the result."""
    work: float
    """In the case's unit, a rate is billions of this a second."""
    check: Callable[[Array], None]
    """Raises `AssertionError` if NumPy disagrees with a result."""

    @property
    def batch_seconds(self) -> float:
        """A large product of matrices takes a card to its power limit."""
        is_hot = len(self.shape) == 2 and min(self.shape) >= HOT_SIDE
        return HOT_BATCH_SECONDS if is_hot else BATCH_SECONDS


def _integers(n: int, limit: int, dtype: Any) -> Array:
    return np.random.default_rng(1).integers(0, limit, n, dtype)


def _assert_equal(got: Array, want: Array) -> None:
    np.testing.assert_equal(np.array_equal(got, want), True)


def _sum(n: int) -> Problem:
    x = noise(n, 1)

    def check(total: Array) -> None:
        np.testing.assert_allclose(total, x.sum(dtype=float), rtol=1e-5)

    return Problem((x,), (1,), x.dtype, x.nbytes, check)


def _cumsum(n: int) -> Problem:
    # Whole numbers whose sums stay small are exact in any order, so a lost element shows.
    x = np.diff(_integers(n, 1000, np.int32), prepend=np.int32(0)).astype(np.float32)
    return Problem((x,), x.shape, x.dtype, 2 * x.nbytes, lambda y: _assert_equal(y, x.cumsum()))


def _sort(n: int) -> Problem:
    x = _integers(n, 1 << 32, np.uint32)
    return Problem((x,), x.shape, x.dtype, n, lambda y: _assert_equal(y, np.sort(x)))


def _argsort(n: int) -> Problem:
    x = _integers(n, 1 << 32, np.uint32)

    def check(order: Array) -> None:
        """NumPy's stable argsort would take half a minute, and these facts imply its result."""
        keys = x[order]
        _assert_equal(keys, np.sort(x))
        ties = np.flatnonzero(keys[1:] == keys[:-1])
        np.testing.assert_equal(order.min() == 0 and (order[ties] < order[ties + 1]).all(), True)

    return Problem((x,), x.shape, np.int64, n, check)


def _bincount(n: int) -> Problem:
    x = _integers(n, BINS, np.int32)
    return Problem(
        (x,), (BINS,), np.int64, x.nbytes, lambda y: _assert_equal(y, np.bincount(x, None, BINS))
    )


def _matmul(n: int) -> Problem:
    a, b = (noise(n * n, seed).reshape(n, n) - 0.5 for seed in (1, 2))

    def check(c: Array) -> None:
        """Some rows in full, tightly enough to catch TF32, and every row by its sum."""
        rows = slice(None, None, n // 32 | 1)
        np.testing.assert_allclose(c[rows], a[rows] @ b, rtol=0, atol=3e-6 * n**0.5 + 3e-8 * n)
        np.testing.assert_allclose(c.sum(1, float), a @ b.sum(1, float), rtol=0, atol=2e-6 * n)

    return Problem((a, b), (n, n), a.dtype, 2 * n**3 / 1e3, check)


def _matmul_of_halves(n: int) -> Problem:
    a, b = ((noise(n * n, seed).reshape(n, n) - 0.5).astype(np.float16) for seed in (1, 2))

    def check(c: Array) -> None:
        """As for float32, with room for rounding each result to eleven bits."""
        left, right, rows = a.astype(np.float32), b.astype(np.float32), slice(0, n, n // 32 | 1)
        np.testing.assert_allclose(c[rows], left[rows] @ right, rtol=1e-3, atol=2e-4 * n**0.5)
        sums = c.astype(np.float32).sum(1, float)
        np.testing.assert_allclose(sums, left @ right.sum(1, float), rtol=0, atol=2e-4 * n)

    return Problem((a, b), (n, n), a.dtype, 2 * n**3 / 1e3, check)


_BUILDERS = {
    "sum": _sum,
    "cumsum": _cumsum,
    "sort": _sort,
    "argsort": _argsort,
    "bincount": _bincount,
    "matmul": _matmul,
    "matmul-f16": _matmul_of_halves,
}


def problems(case: str, plan: Plan) -> Iterator[tuple[str, Problem]]:
    """Each size's name and problem. A quick plan has only the first, made small."""
    names = [name for name in CASES[case].units if not name.endswith(GRAPH)]
    for name in names[:1] if plan.quick else names:
        base, _, exponent = name.partition("^")
        size = plan.size(int(base) ** int(exponent or 1), 20_000 if exponent else 70)
        yield name, _BUILDERS[case](size)
