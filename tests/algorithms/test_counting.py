"""`bincount` and `compress`."""

import numpy as np
import pytest

from cthreads import algorithms
from cthreads.algorithms.kernels import histograms

from .samples import TILE, assert_same, assert_same_bits, sample, storable, whole


def below(limit, n, dtype=np.int32):
    return np.random.default_rng(0).integers(0, limit, n).astype(dtype)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.uint64])
def test_bincount_of_each_kind(dtype, needs):
    needs(dtype)
    x = below(256 if dtype == np.uint8 else 128, TILE + 100, dtype)
    assert_same(algorithms.bincount(x), np.bincount(x.astype(np.intp)))


@pytest.mark.parametrize("bins", [1, 256, histograms.SHARED_BINS, histograms.SHARED_BINS + 1])
def test_bincount_loses_no_count(bins):
    for n in (0, 1, histograms.TILE, 100_000):
        x = below(bins, n)
        assert_same(algorithms.bincount(x, minlength=bins), np.bincount(x, minlength=bins))


def test_bincount_of_nothing():
    assert_same(algorithms.bincount([]), np.zeros(0, np.intp))


@pytest.mark.parametrize("out", [None, np.float32])
@pytest.mark.needs(max_bindings=5)
def test_bincount_with_weights(out, needs):
    needs(out or np.float64)
    x, weights = below(9, 5000), whole(np.float32, 5000)
    got = algorithms.bincount(x, weights=weights, out=out and np.zeros(9, out))
    assert_same(got, np.bincount(x, weights).astype(out))


@pytest.mark.needs("int64")
def test_bincount_refuses_elements_without_a_bin(arena):
    for x in ([3, -2, 1], [-2]):
        with pytest.raises(ValueError, match="no negative element, but found -2"):
            algorithms.bincount(x)
    counts = np.full(4, 7)
    with pytest.raises(ValueError, match="found 4294967296, but out has only 4 bins"):
        algorithms.bincount([1, 1 << 32], out=counts)
    arena.bind(counts=counts)
    algorithms.bincount([1, 4], out=counts)
    with pytest.raises(ValueError, match="found 4, but out has only 4 bins"):
        arena.sync()
    assert counts.tolist() == [7] * 4


def test_bincount_misuse():
    with pytest.raises(TypeError, match="must hold integers"):
        algorithms.bincount([0.5])
    with pytest.raises(ValueError, match="minlength must not be negative"):
        algorithms.bincount([1], minlength=-1)
    with pytest.raises(ValueError, match="1 weights for 2 elements"):
        algorithms.bincount([1, 2], weights=[1.0])
    with pytest.raises(ValueError, match="has 2 bins, but needs 3"):
        algorithms.bincount([1], minlength=3, out=np.zeros(2, int))


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.needs(max_bindings=6)
def test_compress(dtype, needs):
    needs(dtype)
    for n in (0, 1, TILE, 3 * TILE + 5):
        x, some = sample(dtype, n), sample(bool, n, 1)
        for condition in (some, some & False, some | True):
            assert_same_bits(algorithms.compress(condition, x), np.compress(condition, x))


@pytest.mark.needs(max_bindings=6)
def test_compress_takes_conditions_of_any_type_and_length():
    x = whole(np.float32, (2, 3))
    for condition in ([np.nan, -0.0, 2.0], [0.0] * 5 + [1.0, 0.0, 0.0]):
        assert_same(algorithms.compress(storable(condition), x), np.compress(condition, x))
    with pytest.raises(IndexError, match="element 6 of an array of 6"):
        algorithms.compress([False] * 6 + [True], x)


@pytest.mark.needs(max_bindings=6)
def test_compress_into_a_fixed_capacity(arena):
    x, out = np.arange(6, dtype=np.float32), np.full(4, -1, np.float32)
    arena.bind(out=out)
    algorithms.compress(x > 3, x, out=out)
    arena.sync()
    assert out.tolist() == [4, 5, -1, -1]
    algorithms.compress(x > 0, x, out=out)
    with pytest.raises(ValueError, match="chose 5 elements, but out holds 4"):
        arena.sync()
    assert out.tolist() == [4, 5, -1, -1]
