"""The error function and its complement."""

from __future__ import annotations

from cthreads.frontend.mathlib import native
from cthreads.frontend.mathlib.coefficients import ERF, ERFC, LOG2_ERFC, LOG_ERFC
from cthreads.frontend.mathlib.exponentials import exp, scaled_exp
from cthreads.frontend.mathlib.floats import Real, copysign, evaluate, is_double, shorten
from cthreads.frontend.mathlib.native import fma

_SATURATION, _UNDERFLOW = 6.0, 28.0
"""Beyond these, a float64 erf is 1 and erfc is 0."""


def _near_zero(x: Real) -> Real:
    return fma(evaluate(ERF, x * x), x, x)


def _tail(x: Real) -> Real:
    """`erfc(x)` from 0.5 on. The quotient and the square are worked out with extra bits."""
    x = min(x, _UNDERFLOW)
    excess = evaluate(ERFC, (x - 3) / (x + 3))
    divisor = shorten(x + 0.5)
    divisor_low, inverse = (x - divisor) + 0.5, 1 / (x + 0.5)
    q = shorten(fma(excess, inverse, inverse))
    quotient = fma(fma(-q, divisor_low, fma(-q, divisor, 1.0) + excess), inverse, q)
    high = shorten(x)
    return scaled_exp(0.5 * quotient, -high * high, (high - x) * (high + x))


def erf(x: Real) -> Real:
    if is_double(x):
        if abs(x) < 1:
            return _near_zero(x)
        return copysign(1 - exp(evaluate(LOG_ERFC, min(abs(x), _SATURATION))), x)
    # Vulkan allows exp2(p) an error of 3 + 2 * abs(p) ULP, which is 2.1 ULP of erf at most.
    # Beyond its interval the polynomial keeps falling, so it needs no clamp.
    small, large = _near_zero(x), copysign(1 - native.exp2(evaluate(LOG2_ERFC, abs(x))), x)
    return large if abs(x) >= 1 else small  # `Exp2` may lose a NaN


def erfc(x: Real) -> Real:
    if abs(x) < 0.5:
        return fma(-evaluate(ERF, x * x), x, 0.5 - x) + 0.5
    tail = _tail(abs(x))
    return 2 - tail if x < 0 else tail
