"""The inverse circular and hyperbolic functions of complex numbers, by Kahan's formulas."""

from __future__ import annotations

import cmath
import math
from math import atan2, copysign

from cthreads.frontend.mathlib.complexes import Complex, isnan, largest, over_i, times_i
from cthreads.frontend.mathlib.exponentials import LOG_2
from cthreads.frontend.mathlib.floats import Real, format_of


def _is_large(z: Complex) -> Real:
    """Whether 1 is nothing beside z."""
    return largest(z) > 1 / format_of(z.real).epsilon


def _roots(z: Complex) -> tuple[Complex, Complex, Real]:
    """`sqrt(1 - z)`, `sqrt(1 + z)` and the imaginary part of `asin(z)`."""
    a, b = cmath.sqrt(complex(1 - z.real, -z.imag)), cmath.sqrt(complex(1 + z.real, z.imag))
    if _is_large(z):
        return a, b, copysign(math.log(abs(z * 0.5)) + 2 * LOG_2, z.imag)
    return a, b, math.asinh(a.real * b.imag - a.imag * b.real)


def asin(z: Complex) -> Complex:
    a, b, imag = _roots(z)
    real = atan2(z.real, abs(z.imag) if _is_large(z) else a.real * b.real - a.imag * b.imag)
    return complex(z.real if z.real == 0 else real, imag)


def acos(z: Complex) -> Complex:
    a, b, imag = _roots(z)
    if isnan(z):
        return complex(math.pi / 2 if z.real == 0 else math.nan, -imag)
    return complex(atan2(abs(z.imag), z.real) if _is_large(z) else 2 * atan2(a.real, b.real), -imag)


def asinh(z: Complex) -> Complex:
    return over_i(asin(times_i(z)))


def acosh(z: Complex) -> Complex:
    w = acos(z)
    return complex(abs(w.imag), copysign(w.real, z.imag))


def atanh(z: Complex) -> Complex:
    x, y = abs(z.real), z.imag
    if math.isnan(x) and math.isinf(y):
        return complex(0, copysign(type(x)(math.pi / 2), y))
    if math.isnan(y):
        return complex(copysign(type(x)(0), z.real) if x == 0 or math.isinf(x) else y, y)
    if _is_large(z):
        half = abs(z * 0.5)
        real = 0.0 if half == math.inf else 0.25 * (x / half) / half
        return complex(copysign(real, z.real), copysign(type(x)(math.pi / 2), y))
    if x == 1 and abs(y) < format_of(x).epsilon:
        real = 0.5 * (LOG_2 - math.log(abs(y)))
    else:
        real = 0.25 * math.log1p(4 * x / ((1 - x) * (1 - x) + y * y))
    return complex(copysign(real, z.real), 0.5 * atan2(2 * y, (1 - x) * (1 + x) - y * y))


def atan(z: Complex) -> Complex:
    return over_i(atanh(times_i(z)))
