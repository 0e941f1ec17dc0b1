"""The derivatives of the math functions, and of products, scans, sorts and linear algebra."""

import math

import numpy as np
import pytest

from cthreads import algorithms, jit
from cthreads.autodiff import grad, jvp
from cthreads.gpu import simulate
from cthreads.ir.math_kinds import MathKind
from cthreads.ir.partials import math_partials
from tests.autodiff.differences import differentiates, numbers, refusal

on_device = pytest.mark.needs("float64", "int64")


def every_function(x, y):
    small = x / 2
    return (
        *(np.cbrt(x), np.exp(x), np.exp2(x), np.expm1(x), math.sqrt(x), abs(x - y)),
        *(np.log(x), np.log2(x), np.log10(x), np.log1p(x), math.log(x, y), np.logaddexp(x, y)),
        *(x**y, x**0.5, x**-0.5, x**1.5, x**-1.5, x**3, x**-2, (-x) ** 2.0, 2**x),
        *(math.hypot(x, y), math.hypot(x, y, small), math.sin(x), math.cos(x), math.tan(x)),
        *(math.asin(small), math.acos(small), math.atan(x), math.atan2(x, -y)),
        *(math.degrees(small) / 50, math.radians(x), math.sinh(x), math.cosh(x), math.tanh(x)),
        *(math.asinh(x), math.acosh(1 + x), math.atanh(small), math.erf(x), math.erfc(x)),
        *(math.gamma(x), math.gamma(-x), math.lgamma(x * 9), math.lgamma(small - 3)),
        *(5 * x % y, -5 * x % y, math.fmod(-5 * x, y), math.remainder(5 * x, y), 5 * x // y),
        *(math.copysign(x, -y), math.copysign(-x, y), np.nextafter(x, y), math.ldexp(x, 3)),
        *(*math.modf(x * 3), math.frexp(x * 5)[0], np.floor(x) + np.rint(y) + round(x, 1)),
        *(min(x, y), np.maximum(x, y), np.clip(x, 0, y), np.sign(x) * y),
    )


def test_every_real_function_has_its_derivative():
    differentiates(every_function, 0.8125, 1.37, run=simulate)


def test_only_functions_that_give_no_real_float_or_are_primitives_lack_a_row():
    missing = {kind.value for kind in MathKind if math_partials(kind, 2) is None}
    gives_bool = {"signbit", "isnan", "isinf", "isfinite", "isclose", "numpy_isclose"}
    assert missing == gives_bool | {"sqrt", "div", "abs"} | {"phase", "rect"}


def test_the_derivative_of_lgamma_is_exact_to_rounding():
    euler = 0.5772156649015329
    slope = grad(lambda x: math.lgamma(x))
    assert simulate(slope, 1.0) == pytest.approx(-euler, rel=1e-14)
    assert simulate(slope, -0.5) == pytest.approx(2 - euler - 2 * math.log(2), abs=1e-14)


def test_points_that_a_function_treats_apart_keep_their_derivatives():
    def on_a_line(x):
        return np.interp(x, np.arange(3.0), np.arange(3.0) * 2)

    assert simulate(grad(on_a_line), 1.0) == 2
    assert simulate(grad(grad(lambda x: np.sinc(x))), 0.0) == pytest.approx(-(math.pi**2) / 3)


def products(a, b, stack):
    return np.tanh(a @ b) @ a, stack @ a


def sorts_and_scans(x, a, k):
    return (
        np.sort(x) * np.cumsum(x),
        np.sort(a, axis=0) * np.cumsum(a, axis=1)[:, ::-1],
        np.median(x),
        np.cumsum(a),
        np.cumprod(x),
        np.bincount(k, weights=x * x),
    )


def large_systems(a, b):
    shifted = a + 9 * np.eye(len(a))
    return (
        np.linalg.solve(shifted, b),
        np.linalg.solve(shifted, b[:, 0]),
        np.linalg.inv(shifted),
        np.linalg.det(shifted / 9) + np.linalg.slogdet(shifted)[1],
        np.linalg.cholesky(shifted + 9 * np.eye(len(a))),
        np.linalg.cholesky(shifted + 9 * np.eye(len(a)), upper=True),
    )


def small_systems(a, b):
    out = np.empty(len(a))
    for i in range(len(a)):
        m = a[i] + np.eye(3)
        out[i] = np.linalg.solve(m, b[i]) @ np.linalg.inv(m)[0] * np.linalg.det(m)
    return out


def larger_decompositions(a):
    w, v = np.linalg.eigh(a)
    return (v * w**2) @ v.T, np.linalg.pinv(a[:, 1:]), np.linalg.qr(a)[1]


def corner(a):
    """Of a constant shape, so that it is decomposed in registers."""
    return np.array([[a[i, j] for j in range(3)] for i in range(3)])


def determinant(a):
    return np.linalg.det(a[:4, :4])


def eigenvectors(given):
    a = corner(given)
    w, v = np.linalg.eigh(a[:3, :3])
    return (v * np.exp(w)) @ v.T, np.linalg.eigvalsh(a[:2, :2], "U")


def singular_vectors(given):
    a = corner(given)
    u, s, vh = np.linalg.svd(a[:2, :2])
    return (u * np.log(s)) @ vh


def thin_singular_vectors(given):
    a = corner(given)
    u, s, vh = np.linalg.svd(a[:3, :2], full_matrices=False)
    left, _, right = np.linalg.svd(a[:2, :3], full_matrices=False)
    return (u * s**2) @ vh, left @ right, np.linalg.norm(a[:2, :2], 2)


def thorough(*values):
    return pytest.param(*values, marks=pytest.mark.thorough)


@on_device
@pytest.mark.parametrize(
    "function, args",
    [
        thorough(products, (numbers(33, 34) / 30, numbers(34, 33), numbers(2, 32, 33))),
        thorough(sorts_and_scans, (numbers(40), numbers(20, 21), np.arange(40) % 7)),
        thorough(larger_decompositions, (numbers(6, 6),)),
        thorough(large_systems, (numbers(18, 18), numbers(18, 5))),
    ],
)
def test_calls_of_the_library(function, args):
    differentiates(function, *args)


@on_device
def test_a_scan_by_its_rule():
    differentiates(lambda x: np.cumsum(x**2) ** 2, numbers(40), modes="reverse")


@pytest.mark.parametrize(
    "function, args",
    [
        (small_systems, (numbers(5, 3, 3), numbers(5, 3))),
        thorough(singular_vectors, (numbers(5, 5),)),
        thorough(determinant, (numbers(5, 5),)),
        thorough(eigenvectors, (numbers(5, 5),)),
        thorough(thin_singular_vectors, (numbers(5, 5),)),
    ],
)
def test_small_matrices(function, args):
    differentiates(function, *args, run=simulate)


def line_through(x, y):
    """At points around zero, the scaled powers have equal singular values."""
    return np.polyfit(x, y, 1)


def truncated_inverse(a):
    return np.linalg.pinv(a, 0.1)


def fit(a, b):
    solution, residuals, _, values = np.linalg.lstsq(a, b)
    return solution, residuals, values.sum()


def factors_without_signs(a):
    q, r = np.linalg.qr(a)
    return q @ r, q**2, r**2


@pytest.mark.parametrize(
    "function, args, modes",
    [
        (line_through, (np.array([-1.0, 0, 1]), numbers(3)), "reverse"),
        thorough(truncated_inverse, (np.diag([2, 2, 0.1, 0])[:3],), "forward reverse"),
        thorough(fit, (np.eye(4, 3), numbers(4)), "forward reverse"),
        thorough(factors_without_signs, (np.triu(numbers(4, 3)),), "forward reverse"),
        thorough(factors_without_signs, (np.eye(2, 3),), "forward"),
    ],
)
def test_equal_singular_values_and_finished_columns_do_no_harm(function, args, modes):
    differentiates(function, *args, run=simulate, modes=modes)


def test_qr_of_a_triangular_matrix_keeps_its_signs_and_has_a_derivative():
    def upper(a, t):
        return jvp(lambda a: np.linalg.qr(a, "r"), (a,), (t,))

    a, t = np.array([[2.0, 1], [0, -3]]), np.array([[0.0, 0], [1, 0]])
    value, tangent = simulate(jit(upper), a, t)
    np.testing.assert_allclose(value, a)
    np.testing.assert_allclose(tangent, [[0, -1.5], [0, -0.5]], atol=1e-15)  # a turn by t / 2


def test_a_singular_matrix_has_the_derivative_of_its_determinant():
    a = np.diag([2.0, 3.0, 0.0, 5.0, 1.0])
    expected = np.zeros((5, 5))
    expected[2, 2] = 30
    np.testing.assert_allclose(simulate(grad(determinant), a), expected)


def test_vectors_of_equal_values_have_no_derivative_but_the_values_do():
    def of_vectors(a):
        return singular_vectors(a)[0, 1]

    def of_values(a):
        return np.linalg.svdvals(corner(a)[:2, :2]).sum()

    assert np.isnan(simulate(grad(of_vectors), np.eye(5))).any()
    np.testing.assert_allclose(simulate(grad(of_values), np.eye(5))[:2, :2], np.eye(2))


@on_device
@pytest.mark.thorough
def test_the_algorithms_by_name():
    @jit
    def total(x, a):
        sums = algorithms.cumsum(x, exclusive=True)
        return sums @ algorithms.sort(x) + algorithms.matmul(a, x[:4]).sum() + algorithms.max(x)

    def plain(x, a):
        return (np.cumsum(x) - x) @ np.sort(x) + (a @ x[:4]).sum() + x.max()

    x, a, t = numbers(40), numbers(5, 4), numbers(40, seed=3)
    expected = (plain(x + 1e-7 * t, a) - plain(x - 1e-7 * t, a)) / 2e-7
    assert grad(total)(x, a) @ t == pytest.approx(expected, rel=1e-6)
    assert jvp(total, (x, a), (t, None))[1] == pytest.approx(expected, rel=1e-6)


def test_what_has_no_rule_is_refused_on_its_line():
    def spectrum(x):
        return np.fft.rfft(x).real.sum()

    def modulus(x):
        return np.abs(x + 1j).sum()

    reason, line = refusal(spectrum, numbers(8))
    assert (reason, line) == ("rfft() has no derivative", "return np.fft.rfft(x).real.sum()")
    reason, _ = refusal(modulus, numbers(8))
    assert reason == "abs() of complex numbers has no derivative"
