"""Every kernel in the simulator, which checks indices and finds the races that a driver hides."""

import numpy as np
import pytest

from cthreads import algorithms
from cthreads.algorithms import device, factorizations, products, scans
from cthreads.algorithms.kernels import folds, histograms
from cthreads.algorithms.kernels.workgroups import Workgroup
from cthreads.gpu import subgroup

from .samples import TILE, assert_same, sample, whole

LEAST = {"max_workgroup_invocations": 128, "max_shared_bytes": 16 << 10}
DEVICES = {
    "4 lanes": {"subgroup_size": 4},
    "4 lanes and least limits": {"subgroup_size": 4, **LEAST},
    "no subgroups": {"features": frozenset(), **LEAST},
    "16 lanes and few registers": {"subgroup_size": 16, "name": "Intel"},
    "32 lanes": {"subgroup_size": 32},
    "64 lanes": {"subgroup_size": 64},
    "128 lanes": {"subgroup_size": 128},
    "128 lanes and least limits": {"subgroup_size": 128, **LEAST},
}


@pytest.mark.parametrize("name", DEVICES)
def test_what_depends_on_the_subgroup(simulated, name):
    simulated(**DEVICES[name])
    x = whole(np.float32, TILE + 70)
    assert_same(algorithms.cumsum(x), np.cumsum(x))
    assert_same(algorithms.compress(x, x), np.compress(x, x))
    keys = sample(np.uint8, 3700) | 0xC3
    assert_same(algorithms.argsort(keys), np.argsort(keys, kind="stable"))


class Reversed(Workgroup):
    """As on a device that gives the highest `ThreadIdx` to the first subgroup."""

    def subgroup(self):
        return self.subgroups - 1 - subgroup.index


@pytest.mark.needs("subgroupArithmetic", "subgroupBallot", "subgroupShuffle")
def test_subgroups_need_not_follow_thread_indices(monkeypatch):
    monkeypatch.setattr(device, "Workgroup", Reversed)
    monkeypatch.setattr(scans, "starts_workgroups_in_order", lambda: True)
    x = whole(np.float32, 5 * TILE + 70)
    assert_same(algorithms.cumsum(x), np.cumsum(x))
    keys = sample(np.uint32, TILE + 70)
    assert_same(algorithms.sort(keys), np.sort(keys))


def test_a_sum_has_the_same_bits_in_a_smaller_workgroup(simulated):
    x, totals = sample(np.float32, folds.TILE + 70), []
    for limits in ({}, LEAST):
        simulated(**limits)
        totals.append(algorithms.sum(x))
    assert totals[0] == totals[1] == pytest.approx(x.sum(dtype=float), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "dtype"), [("4 lanes and least limits", "f4"), ("16 lanes and few registers", "f2")]
)
def test_matmul_in_small_tiles(simulated, monkeypatch, name, dtype):
    simulated(**DEVICES[name])
    monkeypatch.setattr(products, "has_matrix_units", lambda: True)
    a, b = whole(dtype, (65, 35)), whole(dtype, (35, 67))
    assert_same(algorithms.matmul(a, b), a @ b)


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


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.thorough
def test_along_an_axis(simulated, axis):
    simulated(**LEAST)
    x = whole(np.float32, (20, 17))
    for name in ("argmax", "cumsum"):
        assert_same(getattr(algorithms, name)(x, axis=axis), getattr(np, name)(x, axis=axis))


def test_factorizations(simulated, monkeypatch):
    simulated(**LEAST)
    monkeypatch.setattr(factorizations, "PANEL", 16)
    monkeypatch.setattr(factorizations, "BLOCK", 16)
    a = sample(np.complex64, (18, 18))
    np.testing.assert_allclose(algorithms.inv(a) @ a, np.eye(18), atol=1e-4)
    lower = algorithms.cholesky(square := a @ a.conj().T)
    np.testing.assert_allclose(lower @ lower.conj().T, square, atol=1e-4)


def test_a_fourier_transform_with_few_registers(simulated):
    simulated(**DEVICES["16 lanes and few registers"], **LEAST)
    x = sample(np.complex64, 96)
    np.testing.assert_allclose(algorithms.fft(x), np.fft.fft(x), atol=1e-5)


@pytest.mark.thorough
def test_the_largest_tiles(simulated, monkeypatch):
    simulated(max_shared_bytes=48 << 10)
    monkeypatch.setattr(products, "MIN_LARGE_TILES", 1)
    a, b = whole(np.float64, (128, 48)), whole(np.float64, (48, 128), 1)
    assert_same(algorithms.matmul(a, b), a @ b)
    x = sample(np.complex64, (2, 4096))
    np.testing.assert_allclose(algorithms.fft(x), np.fft.fft(x), atol=1e-4)
