"""The hyperbolic functions and their inverses."""

from __future__ import annotations

from math import log1p, nan

from cthreads.frontend.mathlib import native
from cthreads.frontend.mathlib.coefficients import SINH, TANH
from cthreads.frontend.mathlib.exponentials import LOG2_E, LOG_2, exp, scaled_exp
from cthreads.frontend.mathlib.floats import Real, copysign, format_of, is_double, odd_series
from cthreads.frontend.mathlib.native import fma, sqrt


def _half_exp(x: Real) -> Real:
    """It is still finite where `exp` has just overflowed."""
    return scaled_exp(type(x)(0.5), abs(x), type(x)(0))


def sinh(x: Real) -> Real:
    half = _half_exp(x)
    return copysign(odd_series(SINH, x) if abs(x) < 1 else half - 0.25 / half, x)


def cosh(x: Real) -> Real:
    half = _half_exp(x)
    return half + 0.25 / half


def tanh(x: Real) -> Real:
    # Vulkan allows exp2(p) an error of 3 + 2 * abs(p) ULP, which is 2 ULP of tanh at most.
    growth = exp(2 * abs(x)) if is_double(x) else native.exp2(2 * LOG2_E * abs(x))
    small, large = odd_series(TANH, x), 1 - 2 / (growth + 1)
    return copysign(large if abs(x) >= 1 else small, x)  # `Exp2` may lose a NaN


def _is_large(x: Real) -> Real:
    """Whether `x + sqrt(x * x + 1)` is `2 * x`, and `x + 1` is x."""
    return x > 2 / format_of(x).epsilon


def asinh(x: Real) -> Real:
    a = abs(x)
    result = log1p(a if _is_large(a) else fma(a, a / (1 + sqrt(fma(a, a, 1.0))), a))
    return copysign(result + LOG_2 if _is_large(a) else result, x)


def acosh(x: Real) -> Real:
    t = x - 1
    result = log1p(x if _is_large(x) else t + sqrt(fma(t, t, 2 * t)))
    return result + LOG_2 if _is_large(x) else result if x >= 1 else nan


def atanh(x: Real) -> Real:
    a = abs(x)
    ratio = 2 * a / (1 - a)
    return copysign(0.5 * log1p(fma(ratio, a, 2 * a) if a < 0.5 else ratio if a <= 1 else nan), x)
