"""Complex functions. Errors are counted in ULP of the result's absolute value."""

import cmath
import math

import numpy as np
import pytest
from math_support import assert_like_python, columns, combinations

from benchmarks.accuracy import mapped

COMPLEX = [np.complex64, np.complex128]
BOUND = 8
NAMES = ["sqrt", "exp", "log", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
INVERSES = ["asin", "acos", "atan", "asinh", "acosh", "atanh"]


def from_parts(real, imag, dtype):
    z = np.zeros(len(real), dtype)
    z.real, z.imag = real, imag
    return z


def plane(dtype, seed=0):
    """Points of every size, near the unit circle, and on both sides of the axes."""
    rng, top = np.random.default_rng(seed), np.finfo(dtype).maxexp
    spans = [(-6, 3), (-12, 12), (30 - top, top - 1), (top - 3, top - 1)]
    parts = [rng.choice([-1, 1], (2, 200)) * 2 ** rng.uniform(*span, (2, 200)) for span in spans]
    circle = np.exp(1j * rng.uniform(-4, 4, 200)) * (1 + 2 ** rng.uniform(-20, -1, 200))
    axes = combinations(np.array([0.0, -0.0, 0.5, -0.5, 1, -1, 3, -3, 1.0001]), 2)
    edge = [rng.uniform(-1, 1, 50) + top * math.log(2), rng.uniform(-4, 4, 50)]
    return from_parts(*np.concatenate([*parts, [circle.real, circle.imag], axes, edge], 1), dtype)


def assert_close(got, exact, *operands, bound=BOUND):
    info = np.finfo(got.dtype)
    fits = np.maximum(np.abs(exact.real), np.abs(exact.imag)) < info.max
    size = np.maximum(np.abs(exact), info.tiny / info.eps)
    errors = np.where(fits, np.abs(got - exact) / (size * info.eps) / bound, 0)
    at = errors.argmax()
    assert fits.sum() > len(got) / 3
    assert errors[at] <= 1, ([x[at] for x in operands], got[at], exact[at], errors[at])


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("dtype", COMPLEX)
@pytest.mark.parametrize("name", NAMES + INVERSES)
def test_functions_over_the_plane(name, dtype, launch):
    z = plane(dtype)
    reference = getattr(np, name if name in NAMES else f"arc{name[1:]}")
    got = mapped(getattr(cmath, name), z, launch=launch)
    assert_close(got, reference(z.astype(np.clongdouble)), z)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_division_and_polar_form_do_not_overflow(dtype, launch):
    def function(z, w):
        return z / w, abs(z), cmath.phase(z), cmath.rect(z.real, w.imag), np.sign(z), np.log2(z)

    z, w = plane(dtype), plane(dtype, 1)
    got = columns(function, z, w, launch=launch, count=6)
    x, y = z.astype(np.clongdouble), w.astype(np.clongdouble)
    exact = x / y, abs(x), np.angle(x), x.real * np.exp(1j * y.imag), np.sign(x), np.log2(x)
    for pair in zip(got, exact, strict=True):
        assert_close(*pair, z, w)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_powers(dtype, launch):
    z = plane(dtype)[:200]
    w = np.concatenate([plane(dtype, 1)[:100], np.arange(-25, 25) / 2, np.arange(-25, 25) / 7])
    z, w = z, w.astype(dtype)
    exponent = w * np.log(z.astype(np.clongdouble))
    got = mapped(lambda z, w: z**w, z, w, launch=launch)
    assert_close(got, np.exp(exponent), z, w, bound=BOUND * (1 + abs(w) + abs(exponent)))


def test_exact_powers_and_zero_divisors(launch):
    z, w = np.array([(0, 0), (0, 2), (0, 0.5), (1j, 7), (1 + 1j, 8), (2j, -3)], np.complex64).T
    assert_like_python(lambda z, w: (z**w, w / z), z, w, launch=launch)


def test_infinities_and_nan(launch):
    def function(z):
        tests = cmath.isnan(z), cmath.isinf(z), cmath.isfinite(z), np.isnan(z), cmath.isclose(z, 0)
        return *tests, *cmath.polar(z)[:1], np.real(z), np.imag(z)

    values = np.array([0.0, -0.0, np.inf, -np.inf, np.nan])
    z = from_parts(*combinations(values, 2), np.complex64)
    assert_like_python(function, z, dtype=np.float32, launch=launch)
    z = z[~np.isnan(z)]
    got = columns(lambda z: (np.sqrt(z), np.log(z)), z, launch=launch, count=2)
    for part in (np.real, np.imag):
        np.testing.assert_allclose(part(got), part([np.sqrt(z), np.log(z)]), rtol=1e-6)


SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.0, np.inf, -np.inf, np.nan]


def assert_parts(got, expected, signed, *operands):
    """Each part is NaN, infinite or close as expected, and where `signed`, has the same sign."""
    for part in (np.real, np.imag):
        is_right = np.isclose(part(got), part(expected), rtol=1e-4, atol=1e-6, equal_nan=True)
        if signed is not None:
            is_clear = part(signed) == 1
            is_right &= ~is_clear | (np.signbit(part(got)) == np.signbit(part(expected)))
            is_right |= ~is_clear & (abs(part(got)) == abs(part(expected)))
        wrong = [([x[k] for x in operands], got[k], expected[k]) for k in np.flatnonzero(~is_right)]
        assert not wrong


def where_signs_are_defined(name, z, expected):
    """1 in each part on whose sign NumPy and `cmath` agree. C leaves some signs open."""

    def python(value):
        try:
            return getattr(cmath, name)(value)
        except (ValueError, OverflowError):
            return complex(math.nan, math.nan)

    other = np.array([python(value) for value in z.tolist()])
    flags = [
        (np.signbit(p(other)) == np.signbit(p(expected))) & ~np.isnan(p(other))
        for p in (np.real, np.imag)
    ]
    return flags[0] + 1j * flags[1]


@pytest.mark.parametrize("dtype", COMPLEX)
@pytest.mark.parametrize("name", NAMES + INVERSES)
def test_special_values(name, dtype, launch):
    z = from_parts(*combinations(np.array([*SPECIAL, 30.0, -1000.0, 1e30]), 2), dtype)
    expected = getattr(np, name if name in NAMES else f"arc{name[1:]}")(z)
    got = mapped(getattr(cmath, name), z, launch=launch)
    assert_parts(got, expected, where_signs_are_defined(name, z, expected), z)


def test_special_values_in_arithmetic(launch):
    def signed(z, w):
        x = w.real
        return z * w, z / w, z * x, x * z, z / x, x / z, z + x, x - z, np.reciprocal(z), np.sign(z)

    def unsigned(z, w):
        return z**w, z**w.real, z**2, z**-1, z**0.5, np.log2(z), abs(z), np.angle(z)

    parts = combinations(np.array(SPECIAL), 4)
    z, w = from_parts(*parts[:2], np.complex64), from_parts(*parts[2:], np.complex64)
    for function in (signed, unsigned):
        expected = np.array([function(*pair) for pair in zip(z, w)], np.complex64).T
        got = columns(function, z, w, launch=launch, count=len(expected))
        for row, wanted in zip(got, expected, strict=True):
            signs = ~np.isnan(wanted.real) + 1j * ~np.isnan(wanted.imag)
            assert_parts(row, wanted, signs if function is signed else None, z, w)


def test_special_values_in_polar_form(launch):
    r, angle = combinations(np.array(SPECIAL, np.float32), 2)
    is_defined = ~np.isinf(angle) | (r == 0) | np.isnan(r)
    r, angle = r[is_defined], angle[is_defined]
    (got,) = columns(
        lambda r, a: (cmath.rect(r, a),), r, angle, dtype=np.complex64, launch=launch, count=1
    )
    assert_parts(got, np.array(list(map(cmath.rect, r, angle))), None, r, angle)


def test_cmath_takes_real_numbers(launch):
    x = np.array([-4, 9, -0.25], np.float32)
    got = columns(
        lambda x: (cmath.sqrt(x), cmath.log(x, 2), np.angle(x, deg=True)),
        x, dtype=np.complex64, launch=launch, count=3,
    )  # fmt: skip
    expected = [(cmath.sqrt(v), cmath.log(v, 2), np.angle(v, deg=True)) for v in x.tolist()]
    np.testing.assert_allclose(got.T, expected, rtol=1e-6)
