"""NumPy's names, the types of results, calls on constants, and what is refused."""

import cmath
import math

import numpy as np
import pytest
from math_support import assert_like_python, columns, combinations, normal_specials

from benchmarks.accuracy import FLOATS, mapped, on_device
from cthreads.errors import GpuCompileError
from cthreads.frontend.intrinsics.mathematics import ROWS
from cthreads.gpu import simulate


@pytest.mark.parametrize("row", [row for row in ROWS if row.numpy], ids=lambda row: row.numpy)
def test_each_numpy_name_is_the_function_it_says(row):
    functions = [getattr(np, name) for name in row.numpy.split()]
    operands = np.array([[0.3, -0.7, 1.6], [1.1, 0.2, -2.5]], np.float32)[: row.arity]
    got = columns(lambda *xs: [f(*xs) for f in functions], *operands, launch=simulate, count=2)
    with np.errstate(invalid="ignore"):
        expected = [f(*operands) for f in functions]
    np.testing.assert_allclose(got[: len(functions)], expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", FLOATS)
def test_choices_follow_numpys_rules_for_nan(dtype, launch):
    def function(x, y):
        extremes = np.minimum(x, y), np.maximum(x, y), np.fmin(x, y), np.fmax(x, y)
        clipped = np.clip(x, y, 2.0), np.clip(x, None, y), np.clip(x, -1, None)
        logical = np.logical_and(x, y), np.logical_or(x, y), np.logical_xor(x, y), np.logical_not(x)
        return (
            *extremes,
            *clipped,
            *logical,
            np.logical_not(x),
            np.where(x, y, 7),
            np.heaviside(x, y),
        )

    values = normal_specials(dtype)
    values = values[(values != 0) | ~np.signbit(values)]  # which of two zeros is less is open
    assert_like_python(function, *combinations(values, 2), launch=launch)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64])
def test_operators_by_name(dtype, launch):
    def function(x, y):
        ring = np.add(x, y), np.subtract(x, y), np.multiply(x, y), np.negative(x), np.square(x)
        division = np.floor_divide(x, y), np.mod(x, y), np.fmod(x, y), *np.divmod(x, y)
        bits = np.bitwise_and(x, y), np.bitwise_or(x, y), np.bitwise_xor(x, y), np.invert(x)
        shifts = np.left_shift(x, 2), np.right_shift(x, 1), np.power(x, 2), np.positive(x)
        order = np.less(x, y), np.less_equal(x, y), np.greater(x, y), np.greater_equal(x, y)
        choices = np.minimum(x, y), np.fmax(x, y), np.clip(x, 2, 5), np.sign(x), np.lcm(x, y)
        rest = np.equal(x, y), np.not_equal(x, y), np.reciprocal(x), np.absolute(x)
        return *ring, *division, *bits, *shifts, *order, *choices, *rest

    values = np.array([1, 2, 3, 7, -1, -3, -7])
    values = values[values >= np.iinfo(dtype).min].astype(dtype)
    assert_like_python(function, *combinations(values, 2), launch=launch)


@pytest.mark.parametrize(
    ("function", "given", "expected"),
    [
        (np.sin, np.float16, np.float16),
        (np.sin, np.int8, np.float16),
        (np.sin, np.int16, np.float32),
        (np.sin, np.int32, np.float32),  # float64 in NumPy, but no operand has 64 bits
        (np.sin, np.int64, np.float64),
        (np.sin, np.complex64, np.complex64),
        (np.floor, np.float64, np.float64),
        (np.isnan, np.float32, np.bool_),
        (np.angle, np.complex128, np.float64),
        (lambda x: np.maximum(x, 0.5), np.float16, np.float16),
        (lambda x: np.divide(x, 2), np.int64, np.float64),
        (math.sin, np.float16, float),
        (math.sin, np.float32, float),
        (math.sin, np.float64, float),
        (lambda x: np.sin(math.sin(x)), np.float64, np.float64),
        (lambda x: math.pow(int(x), 2), np.int32, float),
        (math.floor, np.float32, int),
        (math.isnan, np.float32, bool),
        (math.factorial, np.uint8, int),
        (cmath.sqrt, np.float64, complex),
    ],
)
def test_result_types(function, given, expected):
    one = np.ones(1, given)
    assert mapped(lambda x: type(function(x)) is expected, one, dtype=bool, launch=simulate).all()


@pytest.mark.needs("float64")
def test_calls_on_constants_keep_full_precision(launch):
    def function(x):
        python = math.sin(1), math.log(10, 3), math.gamma(0.5), math.hypot(1, 2), cmath.exp(1j).imag
        numpy = np.exp(1), np.clip(0.1, 0, 1), math.comb(60, 30) / 7, round(2.675, 2)
        return [x * constant for constant in (*python, *numpy, math.dist((0, 1), (0.1, 3)))]

    assert_like_python(function, np.ones(1), launch=launch)


def test_a_constant_outside_the_domain_is_nan_or_infinite():
    def function(x):
        return math.sqrt(-1), math.log(0), math.exp(1000), math.acos(2), math.pow(-8, 0.5)

    got = columns(function, np.ones(1, np.float32), launch=on_device, count=5)
    np.testing.assert_array_equal(got[:, 0], [np.nan, -np.inf, np.inf, np.nan, np.nan])


def test_distances_in_any_number_of_dimensions(launch):
    def function(x, y, z):
        return math.hypot(x), math.hypot(x, y, z), math.dist((x, y, 0), (z, 1, 2)), math.pow(z, x)

    operands = np.array([(-3, 4, 12), (0.5, 1e30, 2e30), (1e-30, 0, 3e-30)], np.float32).T
    expected = [function(*row) for row in operands.T.tolist()]
    got = columns(function, *operands, launch=launch, count=4)
    np.testing.assert_allclose(got.T, expected, rtol=5e-7)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: math.sin(x + 1j), "sin.. needs real numbers"),
        (lambda x: np.arctan2(x * 1j, x), "arctan2.. needs real numbers"),
        (lambda x: math.floor(x * 1j), "floor.. needs real numbers"),
        (lambda x: math.gcd(x, 2), "gcd.. needs integers"),
        (lambda x: math.sin(x, x), r"sin\(float32, float32\) is not supported"),
        (lambda x: np.exp(x, dtype=float), r"exp\(float32, dtype=...\) is not supported"),
        (lambda x: math.exp((x, x)), "exp.. needs a number, not tuple"),
        (lambda x: math.ldexp(x, x), "the exponent must be an integer"),
        (lambda x: math.dist((x,), (x, x)), "same number of dimensions"),
    ],
)
def test_misuse_is_a_compile_error_on_the_users_line(function, message):
    with pytest.raises(GpuCompileError, match=message) as caught:
        mapped(function, np.ones(1, np.float32), launch=simulate)
    assert "test_spellings.py" in str(caught.value)
