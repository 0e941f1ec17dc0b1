"""The one-pass `cumsum`, which a software driver would not choose by itself."""

import numpy as np
import pytest

from cthreads import algorithms
from cthreads.algorithms import scans
from cthreads.algorithms.kernels import lookback
from cthreads.algorithms.kernels.elements import VECTOR
from cthreads.algorithms.kernels.workgroups import MAX_SIZE

from .samples import assert_same, assert_same_bits, sample, summable, whole

pytestmark = pytest.mark.needs(max_bindings=5)

TILE = lookback.ROWS * MAX_SIZE * VECTOR


@pytest.fixture(autouse=True)
def one_pass(monkeypatch):
    monkeypatch.setattr(scans, "starts_workgroups_in_order", lambda: True)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_lengths_around_a_tile_and_a_window(dtype):
    for n in (TILE, TILE + 1, 5 * TILE - 1, (MAX_SIZE + 2) * TILE + 3):
        x = summable(dtype, n)
        assert_same(algorithms.cumsum(x, out=np.zeros_like(x)), np.cumsum(x, dtype=dtype))


@pytest.mark.needs("int64")
def test_sums_of_int64():
    x = summable(np.int32, 5 * TILE - 1)
    assert_same(algorithms.cumsum(x), np.cumsum(x))


@pytest.mark.needs("float64", "int64")
def test_exclusive_sums_of_float64():
    x = whole(np.float64, 3 * TILE + 1)
    assert_same_bits(algorithms.cumsum(x, exclusive=True), np.r_[0, np.cumsum(x)[:-1]])


def test_negative_zero_infinity_and_nan():
    x = np.full(3 * TILE + 3, -0.0, np.float32)
    assert_same_bits(algorithms.cumsum(x), np.cumsum(x))
    x[[100, TILE + 50]] = np.inf, np.nan
    assert_same(algorithms.cumsum(x), np.cumsum(x))


def test_a_total_that_looks_unposted():
    x = np.zeros(3 * TILE, np.int32)
    x[5] = np.uint32(lookback.UNPOSTED).view(np.int32)
    assert_same(algorithms.cumsum(x, out=np.zeros_like(x)), np.cumsum(x, dtype=np.int32))


def test_the_bits_do_not_depend_on_what_was_posted_in_time(monkeypatch):
    x = sample(np.float32, (2 * MAX_SIZE + 3) * TILE)
    patient = algorithms.cumsum(x)
    np.testing.assert_allclose(patient, np.cumsum(x, dtype=float), atol=0.01)
    monkeypatch.setattr(lookback, "POLLS", 0)  # so every workgroup takes the fallback
    assert_same_bits(algorithms.cumsum(x), patient)


@pytest.mark.parametrize("size", [4, 32, 128])
@pytest.mark.parametrize("polls", [0, 2])
def test_in_the_simulator(simulated, monkeypatch, size, polls):
    simulated(size)
    monkeypatch.setattr(lookback, "POLLS", polls)
    x = whole(np.float32, 2 * TILE + 70)
    assert_same(algorithms.cumsum(x), np.cumsum(x))
