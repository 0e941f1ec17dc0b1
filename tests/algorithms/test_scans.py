"""`cumsum`, and `scan` and `reduce` with a user's function."""

import functools
import itertools

import numpy as np
import pytest

from cthreads import algorithms

from .samples import TILE, assert_same, assert_same_bits, sample, summable, whole

pytestmark = pytest.mark.needs(max_bindings=5)

LENGTHS = [0, 1, 5, 257, TILE - 1, TILE, TILE + 1, 3 * TILE + 9]


def compose(f, g):
    """Affine maps modulo 2**16, packed in a word: associative, but not commutative."""
    scale, shift = (f >> 16) * (g >> 16), (f & 0xFFFF) * (g >> 16) + (g & 0xFFFF)
    return (scale & 0xFFFF) << 16 | shift & 0xFFFF


def maps(n):
    return sample(np.uint32, n) | 1 << 16  # an even scale would soon erase all that came before


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint32, np.float16, np.complex128])
def test_cumsum_of_each_kind(dtype, needs):
    x = summable(dtype, 1000)
    needs(np.cumsum(x).dtype)
    assert_same(algorithms.cumsum(x), np.cumsum(x))


def test_cumsum_at_lengths_around_a_tile():
    for n in LENGTHS:
        x = whole(np.float32, n)
        assert_same(algorithms.cumsum(x), np.cumsum(x))
        assert_same(algorithms.cumsum(x, exclusive=True), np.cumsum(x) - x)


def test_cumsum_through_three_levels_in_place(arena):
    x = whole(np.int32, TILE * TILE + 5)
    want = np.cumsum(x, dtype=np.int32)
    arena.bind(x=x)
    algorithms.cumsum(x, out=x)
    arena.sync()
    assert np.array_equal(x, want)


def test_cumsum_keeps_negative_zero_infinity_and_nan():
    x = np.full(2 * TILE + 3, -0.0, np.float32)
    assert_same_bits(algorithms.cumsum(x), np.cumsum(x))
    x[[100, TILE + 50]] = np.inf, np.nan
    assert_same(algorithms.cumsum(x), np.cumsum(x))
    assert_same(algorithms.cumsum(x, exclusive=True)[1:], np.cumsum(x)[:-1])


def test_float_cumsum_is_reproducible_and_more_accurate_than_numpys():
    x = np.random.default_rng(0).random(300_000, np.float32)
    got, exact = algorithms.cumsum(x), np.cumsum(x, dtype=float)
    assert_same_bits(got, algorithms.cumsum(x))
    assert abs(got / exact - 1).max() < abs(np.cumsum(x) / exact - 1).max()


def test_cumsum_flattens():
    x = whole(np.float32, (90, 70))
    assert_same(algorithms.cumsum(x), np.cumsum(x))
    assert_same(algorithms.cumsum(x[:9].T), np.cumsum(x[:9].T))


@pytest.mark.parametrize("initial", [None, 0x00030005])
def test_operands_keep_their_order(initial):
    for n in LENGTHS[initial is None :]:
        x = maps(n)
        want = np.array([*itertools.accumulate(x.tolist(), compose, initial=initial)], np.uint32)
        assert_same(algorithms.scan(compose, x, initial=initial), want[len(want) - n :])
        assert_same(algorithms.reduce(compose, x, initial=initial), want[-1])
        if initial:
            assert_same(algorithms.scan(compose, x, initial=initial, exclusive=True), want[:-1])


def test_ufuncs_lambdas_and_narrow_types():
    x = sample(np.int8, 999)
    assert_same(algorithms.scan(np.maximum, x), np.maximum.accumulate(x))
    assert_same(algorithms.reduce(lambda a, b: a ^ b, x), functools.reduce(np.bitwise_xor, x))


def test_a_fault_in_the_function_is_raised():
    def add_naturals(a, b):
        assert b >= 0, "a negative operand"
        return a + b

    with pytest.raises(AssertionError, match="a negative operand"):
        algorithms.reduce(add_naturals, np.array([1, -5, 3], np.int32))


def test_misuse():
    x = np.arange(3, dtype=np.uint8)
    with pytest.raises(TypeError, match="takes a function first"):
        algorithms.reduce(x, np.add)
    with pytest.raises(ValueError, match="empty array needs initial="):
        algorithms.reduce(np.add, x[:0])
    with pytest.raises(ValueError, match=r"exclusive scan\(\) needs initial="):
        algorithms.scan(np.add, x, exclusive=True)
    for initial in (0.5, "1"):
        with pytest.raises(TypeError, match="initial must be a number that fits uint8"):
            algorithms.scan(np.add, x, initial=initial)
    with pytest.raises(OverflowError, match="256"):
        algorithms.scan(np.add, x, initial=256)
