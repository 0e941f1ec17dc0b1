"""The circular functions and their inverses."""

from __future__ import annotations

from math import inf, pi

from cthreads.frontend.mathlib.angles import reduce
from cthreads.frontend.mathlib.coefficients import ASIN, ATAN, COS, SIN, TAN
from cthreads.frontend.mathlib.constants import PI, pieces
from cthreads.frontend.mathlib.floats import (
    Real,
    Word,
    copysign,
    evaluate,
    format_of,
    is_double,
    odd_series,
    signbit,
)
from cthreads.frontend.mathlib.native import fma, sqrt

_SINGLE_RIGHT_ANGLE, _DOUBLE_RIGHT_ANGLE = pieces(PI / 2, 24), pieces(PI / 2, 53)
_ASIN_LIMIT = 0.5625


def _sine(r: Real, k: Word) -> Real:
    """`sin(k * pi / 2 + r)`. Working out both polynomials costs no more than choosing terms."""
    z = r * r
    sine, cosine = odd_series(SIN, r), fma(fma(evaluate(COS, z), z, -0.5), z, 1.0)
    value = cosine if k & 1 else sine
    return -value if k & 2 else value


def sin(x: Real) -> Real:
    value = _sine(*reduce(x))
    return x if x == 0 else value


def cos(x: Real) -> Real:
    r, k = reduce(x)
    return _sine(r, k + 1)


def tan(x: Real) -> Real:
    r, k = reduce(x)
    value = odd_series(TAN, r)
    return x if x == 0 else -1 / value if k & 1 else value


def _from_right_angles(count: float, angle: Real) -> Real:
    """`count * pi / 2 - angle`."""
    high, low = _DOUBLE_RIGHT_ANGLE if is_double(angle) else _SINGLE_RIGHT_ANGLE
    return count * high + (count * low - angle)


def _small_asin(x: Real) -> Real:
    """`asin(x)` for small x, and `acos(abs(x)) / 2` otherwise."""
    return odd_series(ASIN, x if abs(x) < _ASIN_LIMIT else sqrt(fma(abs(x), -0.5, 0.5)))


def asin(x: Real) -> Real:
    angle = _small_asin(x)
    return copysign(angle if abs(x) < _ASIN_LIMIT else _from_right_angles(1.0, 2 * angle), x)


def acos(x: Real) -> Real:
    angle = _small_asin(x)
    if abs(x) < _ASIN_LIMIT:
        return _from_right_angles(1.0, angle)
    return 2 * angle if x > 0 else _from_right_angles(2.0, 2 * angle)


def atan(x: Real) -> Real:
    is_steep = abs(x) > 1
    angle = odd_series(ATAN, 1 / abs(x) if is_steep else abs(x))
    return copysign(_from_right_angles(1.0, angle) if is_steep else angle, x)


def atan2(y: Real, x: Real) -> Real:
    is_steep = abs(y) > abs(x)
    small, large = (abs(x), abs(y)) if is_steep else (abs(y), abs(x))
    if large > format_of(x).huge:  # Vulkan's division is undefined for the largest divisors
        small, large = small * 0.25, large * 0.25
    slope = 1.0 if small == inf == large else small if small == 0 == large else small / large
    angle = odd_series(ATAN, slope)
    if is_steep:
        angle = _from_right_angles(1.0, -angle if signbit(x) else angle)
    elif signbit(x):
        angle = _from_right_angles(2.0, angle)
    return copysign(angle, y)


def degrees(x: Real) -> Real:
    return x * (180 / pi)


def radians(x: Real) -> Real:
    return x * (pi / 180)
