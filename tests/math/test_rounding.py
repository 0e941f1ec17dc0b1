"""The functions whose results are exact: roundings, parts of floats, and tests of them."""

import math
from fractions import Fraction

import numpy as np
import pytest
from math_support import assert_like_python, combinations, normal_specials

from benchmarks.accuracy import FLOATS, mapped, ulp_errors
from cthreads.frontend.mathlib import pairs

WIDE = [np.float32, np.float64]


def numbers(dtype):
    rng = np.random.default_rng(0)
    sizes = 2 ** rng.uniform(-12, min(np.finfo(dtype).maxexp - 1, 70), 200)
    halves = np.arange(-8, 8) + 0.5
    spread = np.concatenate([sizes, -sizes, halves, halves + 2 ** (np.finfo(dtype).nmant - 1)])
    return np.concatenate([normal_specials(dtype), spread.astype(dtype)])


@pytest.mark.parametrize("dtype", FLOATS)
def test_numpy_roundings_and_parts(dtype, launch):
    def function(x):
        roundings = np.floor(x), np.ceil(x), np.trunc(x), np.rint(x), np.round(x)
        tests = np.isnan(x), np.isinf(x), np.isfinite(x), np.isposinf(x), np.isneginf(x)
        return *roundings, *tests, *np.modf(x), *np.frexp(x), np.fabs(x), np.sign(x), np.signbit(x)

    assert_like_python(function, numbers(dtype), launch=launch)


@pytest.mark.parametrize("dtype", WIDE)
def test_python_roundings_and_parts(dtype, launch):
    def function(x):
        roundings = math.floor(x), math.ceil(x), math.trunc(float(np.float32(x))), round(x)
        return *roundings, *math.modf(x), *math.frexp(x), math.fabs(x), math.isfinite(x)

    def finite(x):
        return x[np.abs(x) < 1e9]

    assert_like_python(function, finite(numbers(dtype)), launch=launch)


@pytest.mark.parametrize("dtype", FLOATS)
def test_signs_and_neighbours(dtype, launch):
    def function(x, y):
        return np.copysign(x, y), np.isclose(x, y), np.isclose(x, y, rtol=0.25, atol=0.0)

    x, y = combinations(normal_specials(dtype), 2)
    assert_like_python(function, x, y, launch=launch)
    x, y = (np.concatenate([v, np.roll(numbers(dtype), k)]) for k, v in enumerate((x, y)))

    def as_in_c(x, y):  # of two float16 zeros, some versions of NumPy give the first
        return (y if x == y else np.nextafter(x, y),)

    assert_like_python(lambda x, y: (np.nextafter(x, y),), x, y, launch=launch, reference=as_in_c)


@pytest.mark.needs("float64")
def test_isclose_and_ulp_in_math(launch):
    def function(x, y):
        tolerant = math.isclose(x, y, rel_tol=0.4), math.isclose(x, y, abs_tol=1.0)
        return math.isclose(x, y), *tolerant, math.ulp(x), math.nextafter(x, y), math.copysign(x, y)

    assert_like_python(function, *combinations(normal_specials(np.float64), 2), launch=launch)


def test_the_ulp_of_a_float32_is_its_own(launch):
    x = np.array([1, -3, 1e10, 1e-20], np.float32)
    np.testing.assert_array_equal(mapped(math.ulp, x, launch=launch), np.spacing(np.abs(x)))


@pytest.mark.parametrize("dtype", WIDE)
def test_ldexp(dtype, launch):
    shifts = [0, 1, -1, 100, -100, 127, 128, 250, -250, 1023, 2040, -2040, 2**30, -(2**31)]
    x, n = np.array(np.meshgrid(normal_specials(dtype), shifts), dtype).reshape(2, -1)
    assert_like_python(lambda x, n: (np.ldexp(x, int(n)),), x, n, launch=launch)


@pytest.mark.parametrize("dtype", WIDE)
def test_numpy_rounds_to_places_as_numpy_does(dtype, launch):
    x, n = np.array(np.meshgrid(numbers(dtype), range(-3, 7)), dtype).reshape(2, -1)
    assert_like_python(lambda x, n: (np.round(x, int(n)), round(x, 2)), x, n, launch=launch)


def test_python_rounds_the_exact_value_to_places(launch):
    ties = np.arange(-2000, 2000, 5) / 1000
    x = np.concatenate([ties, ties * 1000, normal_specials(np.float32)]).astype(np.float32)
    x, n = np.array(np.meshgrid(x, [-50, -1, 0, 1, 2, 50]), np.float32).reshape(2, -1)
    assert_like_python(lambda x, n: (round(float(x), int(n)),), x, n, launch=launch)


@pytest.mark.parametrize("dtype", WIDE)
def test_fma_keeps_the_whole_product(dtype, launch):
    """Before Python 3.13, which has `math.fma`, only the library's function can be called."""
    x, y, z = np.random.default_rng(0).normal(size=(3, 400)).astype(dtype)
    z[:200] = -(x * y)[:200]
    x[0], y[0], z[0] = np.finfo(dtype).max, 1.5, -np.finfo(dtype).max
    exact = [
        float(Fraction(a) * Fraction(b) + Fraction(c))
        for a, b, c in zip(x.tolist(), y.tolist(), z.tolist())
    ]
    got = mapped(getattr(math, "fma", pairs.fused_multiply_add), x, y, z, launch=launch)
    assert ulp_errors(got, np.array(exact)).max() <= 1
