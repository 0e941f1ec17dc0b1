"""Every kernel in the simulator, which checks indices and finds the races that a driver hides."""

import numpy as np
import pytest

from cthreads import algorithms
from cthreads.algorithms import products
from cthreads.algorithms.kernels import folds, histograms, prefixes

from .samples import assert_same, sample, whole


@pytest.mark.parametrize("size", [8, 16, 32, 64])
def test_what_depends_on_the_subgroup(simulated, size):
    simulated(size)
    x = whole(np.float32, prefixes.TILE + 70)
    assert_same(algorithms.cumsum(x), np.cumsum(x))
    assert_same(algorithms.compress(x, x), np.compress(x, x))
    keys = sample(np.uint8, 3700) | 0xC3
    assert_same(algorithms.argsort(keys), np.argsort(keys, kind="stable"))


def test_sort(simulated):
    simulated()
    x = sample(np.float16, 3700)
    assert_same(algorithms.sort(x), np.sort(x))


def test_reductions(simulated):
    simulated()
    x = whole(np.float32, folds.TILE + 70)
    for name in ("sum", "min", "argmax"):
        assert_same(getattr(algorithms, name)(x), getattr(np, name)(x))
    assert_same(algorithms.dot(x, x), x @ x)


@pytest.mark.parametrize("bins", [9, histograms.SHARED_BINS + 1])
def test_bincount(simulated, bins):
    simulated()
    x = (sample(np.uint32, histograms.TILE + 70) % bins).astype(np.int32)
    assert_same(algorithms.bincount(x, out=np.zeros(bins, int)), np.bincount(x, minlength=bins))


@pytest.mark.parametrize(
    "shapes",
    [((128, 32), (32, 128)), ((131, 17), (17, 129)), ((65, 17), (17, 3)), ((2, 300), 300)],
    ids=str,
)
def test_matmul(simulated, monkeypatch, shapes):
    simulated()
    monkeypatch.setattr(products, "MIN_LARGE_TILES", 1)
    a, b = (whole(np.float32, shape) for shape in shapes)
    assert_same(algorithms.matmul(a, b), a @ b)
