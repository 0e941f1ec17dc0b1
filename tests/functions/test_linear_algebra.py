"""Matrix products, `np.linalg` and `np.fft` inside `@jit`."""

import numpy as np
import pytest

from cthreads import jit, prange
from cthreads.gpu import inspect, simulate
from tests.functions.agreement import agrees, raises_alike

pytestmark = pytest.mark.needs("float64", "int64")
rng = np.random.default_rng(0)
A = rng.standard_normal((40, 40))


def library_calls(function, *args):
    return len(inspect(jit(function), *args).libraries)


def products(a, b):
    c = np.dot(a.T + 1, b)
    a[:] = c @ a
    return a @ b[0]


def test_large_matrices_are_multiplied_by_the_library():
    agrees(products, A.copy(), A)
    assert library_calls(products, A, A) == 2
    assert library_calls(products, A[:9, :9], A[:9, :9]) == 0


def test_a_few_rows_times_a_very_large_matrix_are_the_librarys():
    def layer(x, weights):
        return x @ weights

    for side, count in (1024, 1), (1000, 0):
        assert library_calls(layer, np.ones((8, side)), np.ones((side, side))) == count


def test_products_in_parallel_loops_stay_there():
    def squares(stack):
        for i in prange(len(stack)):
            stack[i] = stack[i] @ stack[i]
        return np.array([(stack[i] @ stack[i]).sum() for i in range(len(stack))])

    def powers(a):
        for _ in range(len(a)):
            a = a @ a
        return a

    assert library_calls(squares, np.ones((2, 128, 128))) == 0
    assert library_calls(powers, A) == 0
    assert library_calls(powers, np.ones((128, 128))) == 1


def systems(a, k):
    lower = np.linalg.cholesky(a @ a.T + np.eye(len(a)))
    return lower, np.linalg.solve(a, k), np.linalg.inv(lower)


def test_linear_systems():
    agrees(systems, A + 9 * np.eye(40), np.arange(40))
    agrees(systems, A + 9 * np.eye(40), np.arange(40), run=simulate)
    assert type(raises_alike(systems, 0 * A, np.arange(40))) is np.linalg.LinAlgError


def transforms(x, n):
    smooth = np.fft.irfft(np.fft.rfft(x, n, 0)[:2], n, axis=0)
    return smooth, np.fft.ifft2(x, norm="ortho"), np.fft.rfftn(x, s=(-1, n), axes=(1, 0))


def test_fourier_transforms():
    agrees(transforms, A[:4, :4], 4)
    agrees(transforms, A[:5, :6], 9, run=simulate)
    raises_alike(transforms, A[:4, :4], 0)
