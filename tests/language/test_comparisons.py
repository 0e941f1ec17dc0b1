"""Integers compare with floats as they do in Python and NumPy: mostly by value, unrounded."""

import itertools
import math

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads.gpu import GlobalIdx, Gpu

NEAR = [0, 3, 2048, 2**24, 2**25, 2**31 - 128, 2**31, 2**32, 2**53, 2**63, 2**64]
INTEGERS = sorted({sign * n + step for n in NEAR for sign in (1, -1) for step in (-1, 0, 1)})
FLOATS = [*(sign * float(n) for n in NEAR for sign in (1, -1)), -0.0, 2.5, -2.5, 1e30]
FLOATS += [math.inf, -math.inf, math.nan]


def answers(x, y):
    """The six comparisons, each way round, as bits."""
    bits = 0
    for a, b in ((x, y), (y, x)):
        for holds in (a == b, a != b, a < b, a <= b, a > b, a >= b):
            bits = 2 * bits + int(holds)
    return bits


def pairs(integer, real):
    info = np.iinfo(integer)
    fitting = [n for n in INTEGERS if info.min <= n <= info.max]
    left, right = zip(*itertools.product(fitting, FLOATS))
    with np.errstate(over="ignore"):
        return np.array(left, integer), np.array(right, real)


def check(run, function, x, y):
    first, second = x.dtype.type, y.dtype.type

    @Gpu
    def kernel(x: NDArray[first], y: NDArray[second], out: NDArray[np.int32]) -> None:
        i = GlobalIdx.x
        if i < len(x):
            for k, value in enumerate(function(x[i], y[i])):
                out[i, k] = value

    with np.errstate(all="ignore"):
        expected = np.array([function(a, b) for a, b in zip(x, y)], np.int32)
    out = np.zeros_like(expected)
    run(kernel, x, y, out, grid=len(x))
    wrong = [(x[i], y[i], k) for i, k in np.argwhere(out != expected)]
    assert not wrong


def test_32_bit_numbers(run):
    def function(n, v):
        python = answers(int(n), float(v))
        mixed = answers(n, float(v)), answers(int(n), v)
        complexes = int(n) == complex(v, 0), n != np.complex64(v), n == complex(v, 1)
        return python, *mixed, answers(n, v), *complexes, int(n) in (float(v), 0.5), np.less(n, v)

    check(run, function, *pairs(np.int32, np.float32))


@pytest.mark.parametrize(
    ("integer", "real"),
    [
        (np.uint32, np.float32),
        (np.int16, np.float16),
        (np.int32, np.float16),
        pytest.param(np.int32, np.float64, marks=pytest.mark.needs("float64")),
        pytest.param(np.int64, np.float64, marks=pytest.mark.needs("float64", "int64")),
        pytest.param(np.uint64, np.float32, marks=pytest.mark.needs("float64", "int64")),
    ],
)
def test_numpys_types(run, integer, real):
    check(run, lambda n, v: (answers(n, v),), *pairs(integer, real))


def test_constants(run):
    reals = (2.0**24, 2.0**24 + 1, 2.5, -2.5, 2.0**31, -(2.0**31) - 0.5, math.inf, math.nan)
    integers = (2**24 + 1, -(2**24) - 1, 2**31 - 1, 2**64 + 1, 10**40, -(10**400))

    def function(n, v):
        with_reals = [answers(int(n), real) for real in reals]
        with_integers = [answers(float(v), integer) for integer in integers]
        return *with_reals, *with_integers, answers(n, 2.0**24), n == 3 + 0j, n != 3 + 1j

    check(run, function, *pairs(np.int32, np.float32))


@pytest.mark.parametrize(
    ("integer", "real"),
    [
        (np.int32, np.float32),
        pytest.param(np.int64, np.float64, marks=pytest.mark.needs("float64", "int64")),
    ],
)
def test_rounded_floats_are_integers(run, integer, real):
    def function(n, v):
        whole = math.floor(v)
        return answers(n, whole), answers(whole, 2**53 + 1), answers(whole, 2.0**24 + 0.5)

    x, y = pairs(integer, real)
    check(run, function, x[np.isfinite(y)], y[np.isfinite(y)])
