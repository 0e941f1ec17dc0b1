"""Every real function, over its whole range, against a wider type."""

import math

import numpy as np
import pytest
from math_support import assert_like_python, columns

from benchmarks.accuracy import FLOATS, mapped, measure, measure_fast, on_device, ulp_errors
from benchmarks.accuracy_cases import CASES
from cthreads.gpu import simulate

WIDE = [np.float32, np.float64]
BY_NAME = {case.name: case for case in CASES}


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("name", BY_NAME)
def test_the_error_is_within_its_bound(name, dtype, launch):
    worst = measure(BY_NAME[name], dtype, 200 if launch is simulate else 1000, launch)
    assert worst.error <= BY_NAME[name].bound, worst


@pytest.mark.parametrize("name", ["x / y", "x % y", "x ** y", "sqrt", "exp", "log", "sin", "atan2"])
def test_a_half_is_the_float32_result_rounded(name, launch):
    worst = measure(BY_NAME[name], np.float16, 1000, launch)
    assert worst.error <= min(BY_NAME[name].bound, 0.51), worst


@pytest.mark.parametrize("name", [case.name for case in CASES if case.fast])
def test_fast_math_is_as_close_as_vulkan_demands(name):
    assert measure_fast(BY_NAME[name], 1000) <= 2**12  # sin and cos may be 2**-11 off


@pytest.mark.needs("float64")
def test_fast_math_leaves_float64_alone():
    x = np.linspace(1, 1e9, 100)
    assert ulp_errors(mapped(math.sin, x, fast_math=True), np.sin(np.longdouble(x))).max() <= 4


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_measure_sees_each_kind_of_error(dtype):
    eps = float(np.finfo(dtype).eps)
    got = np.array([1 + 5 * eps, 1, np.nan, 1, 0.0, np.finfo(dtype).max, np.nan], dtype)
    exact = np.array([1, 1, 1, np.nan, -0.0, np.inf, np.nan], np.longdouble)
    with np.errstate(all="ignore"):
        assert ulp_errors(got, exact).tolist() == [5, 0, np.inf, np.inf, np.inf, np.inf, 0]


@pytest.mark.parametrize("dtype", WIDE)
def test_whole_powers_and_their_logarithms_are_exact(dtype, launch):
    exact = [
        (base, n, base**n)
        for base in range(2, 40)
        for n in range(54)
        if base**n <= 2 ** (np.finfo(dtype).nmant + 1)
    ]
    base, n, power = np.array(exact, dtype).T
    got = columns(lambda b, n, p: (b**n, math.log(p, b)), base, n, power, launch=launch, count=2)
    np.testing.assert_array_equal(got, [power, n])


@pytest.mark.parametrize("dtype", WIDE)
def test_other_results_that_a_float_holds_are_exact(dtype, launch):
    def computed(n, two, ten, cube):
        return math.exp2(n), math.log2(two), math.log10(ten), math.cbrt(cube), math.gamma(n + 1)

    def expected(n, two, ten, cube):
        return two, n, n, n, math.factorial(int(n))

    operands = np.array([(n, 2**n, 10**n, n**3) for n in range(11)], dtype).T
    assert_like_python(computed, *operands, launch=launch, reference=expected)


def test_division_by_a_constant_is_floored_exactly():
    x = np.random.default_rng(0).uniform(-1e4, 1e4, 500).astype(np.float32)
    assert_like_python(lambda x: (x // 0.1, x % 0.1, *divmod(x, -2), x % 1), x, launch=on_device)
