"""The functions of integers."""

import math

import numpy as np
import pytest
from math_support import assert_like_python, combinations

from benchmarks.accuracy import mapped
from cthreads.gpu import simulate


def on_python_ints(function):
    return lambda *row: function(*map(int, row))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32])
def test_divisors(dtype, launch):
    def function(a, b):
        return math.gcd(a, b), math.lcm(a, b), math.gcd(a, b, 12), math.lcm(a), np.gcd(a, b)

    values = np.array([0, 1, 2, 12, 18, 35, 1001, 46340, -1, -12, -35])
    values = values[values >= np.iinfo(dtype).min].astype(dtype)
    assert_like_python(function, *combinations(values, 2), launch=launch)


@pytest.mark.parametrize("is_split", [False, True], ids=["whole", "in halves"])
def test_the_high_word_of_a_product(is_split, compile_for):
    compile_for(calls_for_high_products=is_split)
    edges = [0, 1, 0xFFFF, 0x10000, 0x1FFFF, 0x80000000, 0xFFFF0000, 0xFFFFFFFF]
    words = np.append(edges, np.random.default_rng(0).integers(2**32, size=40)).astype(np.uint32)
    a, b = combinations(words, 2)
    got = mapped(lambda x, y: np.uint32(np.uint64(x) * np.uint64(y) >> 32), a, b)
    assert got.tolist() == [x * y >> 32 for x, y in zip(a.tolist(), b.tolist(), strict=True)]


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint32, np.int64, np.uint64])
def test_isqrt_on_both_sides_of_squares(dtype, launch):
    top = np.iinfo(dtype).max
    roots = [*range(1, 12), *(math.isqrt(top) // k for k in (1, 2, 3, 7))]
    n = np.array([top, *(root * root + step for root in roots for step in (-1, 0, 1))], dtype)
    assert_like_python(lambda n: (math.isqrt(n),), n, launch=launch)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("function", [math.comb, math.perm])
def test_counts_are_right_whenever_they_fit(function, dtype, launch):
    pairs = [(n, k) for n in (*range(70), 60000, 2**31 - 1) for k in (*range(36), n, max(n - 1, 0))]
    cheap = [(n, k) for n, k in pairs if k < 70 or function is math.comb]
    n, k = np.array([p for p in cheap if function(*p) <= np.iinfo(dtype).max], dtype).T
    assert_like_python(lambda n, k: (function(n, k),), n, k, launch=launch)


@pytest.mark.needs("int64")
def test_factorials(launch):
    n = np.arange(21)
    assert_like_python(lambda n: (math.factorial(n), math.perm(n)), n, launch=launch)


def test_a_factorial_that_overflows_wraps_soon_and_is_reported_by_simulate():
    n = np.array([13, 2**31 - 1], np.int32)
    assert mapped(math.factorial, n).tolist() == [math.factorial(13) % 2**32, 0]
    with pytest.raises(OverflowError):
        mapped(math.factorial, n[:1], launch=simulate)


@pytest.mark.parametrize(
    "function", [math.isqrt, math.factorial, lambda n: math.comb(5, n), lambda n: math.perm(n, 2)]
)
def test_a_negative_operand_raises(function, launch):
    with pytest.raises(ValueError, match="at least 0, not -3"):
        mapped(function, np.array([4, -3], np.int32), launch=launch)


def test_integers_round_to_even_tens(launch):
    def function(n, digits):
        return round(n, digits), round(n), math.floor(n), math.ceil(n), math.trunc(int(n))

    values = [0, 4, 5, 6, 15, 25, 49, 50, 51, 150, 499, 500, 501, 1234567, 1499999999]
    grid = np.meshgrid([*values, *(-v for v in values)], [2, 0, -1, -2, -3, -9, -10, -40])
    n, digits = np.array(grid, np.int32).reshape(2, -1)
    assert_like_python(function, n, digits, launch=launch, reference=on_python_ints(function))
