"""Complex functions, from the real ones. The sign of a zero chooses the side of a branch cut.

Infinite and NaN parts give the values of C's Annex G, as they do in NumPy and `cmath`.
"""

from __future__ import annotations

import cmath
import math
from math import atan2, copysign, hypot, inf, nan
from typing import Any, TypeAlias

from cthreads.frontend.mathlib import floats, native
from cthreads.frontend.mathlib.exponentials import LOG_2
from cthreads.frontend.mathlib.floats import Real, format_of
from cthreads.frontend.mathlib.logarithms import LOG10_E
from cthreads.frontend.mathlib.native import fma

Complex: TypeAlias = Any
MAX_MULTIPLIED_POWER = 100
"""Python's own limit for raising to an integer by multiplication."""


def isnan(z: Complex) -> Any:
    return native.isnan(z.real) or native.isnan(z.imag)


def isinf(z: Complex) -> Any:
    return native.isinf(z.real) or native.isinf(z.imag)


def isfinite(z: Complex) -> Any:
    return floats.isfinite(z.real) and floats.isfinite(z.imag)


def absolute(z: Complex) -> Real:
    return hypot(z.real, z.imag)


def phase(z: Complex) -> Real:
    return atan2(z.imag, z.real)


def times_i(z: Complex) -> Complex:
    return complex(-z.imag, z.real)


def over_i(z: Complex) -> Complex:
    return complex(z.imag, -z.real)


def _product(x: Real, y: Real) -> Real:
    """An exact zero y stays zero, even beside an infinity or a NaN."""
    return (y if native.isnan(x) else y * copysign(type(x)(1), x)) if y == 0 else x * y


def largest(z: Complex) -> Real:
    return max(abs(z.real), abs(z.imag))


def divide(z: Complex, w: Complex) -> Complex:
    """Smith's method, as in NumPy, which squares nothing."""
    if max(largest(z), largest(w)) > format_of(z.real).huge:
        z, w = z * 0.125, w * 0.125
    if abs(w.real) < abs(w.imag):
        z, w = over_i(z), over_i(w)
    ratio = native.divide(w.imag, w.real)
    size = fma(w.imag, ratio, w.real)
    real, imag = fma(z.imag, ratio, z.real), fma(-z.real, ratio, z.imag)
    if w == 0:
        size, real, imag = abs(w.real), z.real, z.imag
    return complex(native.divide(real, size), native.divide(imag, size))


def _turned(r: Real, angle: Real) -> Complex:
    return complex(r * math.cos(angle), _product(r, math.sin(angle)))


def rect(r: Real, angle: Real) -> Complex:
    if not floats.isfinite(angle):
        return complex(inf, nan) if native.isinf(r) else 0j if r == 0 else complex(nan, nan)
    return _turned(r, angle)


def sqrt(z: Complex) -> Complex:
    huge, size = format_of(z.real).huge, largest(z)
    step = 1 / 4 if size > huge else 2.0**32 if size < 1 / huge else type(size)(1)
    x, y = z.real * (step * step), z.imag * (step * step)
    root = math.sqrt(0.5 * (abs(x) + hypot(x, y))) / step
    other = 0.0 if root == 0 else abs(z.imag) / (2 * root)
    if native.isinf(y):
        return complex(inf, y)
    return complex(other, copysign(root, y)) if x < 0 else complex(root, copysign(other, y))


def exp(z: Complex) -> Complex:
    if native.isinf(z.real) and not floats.isfinite(z.imag):
        return complex(inf, nan) if z.real > 0 else complex(0, -0.0 if z.imag < 0 else 0.0)
    is_large = z.real > format_of(z.real).exp_limit
    size = math.exp(0.5 * z.real if is_large else z.real)
    w = _turned(size, z.imag)
    return complex(size * w.real, _product(size, w.imag)) if is_large else w


def log(z: Complex) -> Complex:
    large, small = largest(z), min(abs(z.real), abs(z.imag))
    if 0.5 < large < 1.5 and not isnan(z):
        return complex(0.5 * math.log1p(fma(small, small, (large - 1) * (large + 1))), phase(z))
    is_huge = large > format_of(large).huge
    size = math.log(abs(z * 0.5 if is_huge else z))
    return complex(size + LOG_2 if is_huge else size, phase(z))


def log10(z: Complex) -> Complex:
    return cmath.log(z) * LOG10_E


def log2(z: Complex) -> Complex:
    return cmath.log(z) * (1 / LOG_2)


def log_base(z: Complex, base: Complex) -> Complex:
    return cmath.log(z) / cmath.log(base)


def power(z: Complex, w: Complex) -> Complex:
    n = w.real
    if z == 0 and w != 0:
        return 0j if n > 0 else complex(nan, nan)
    if w == 1 or w == 2 or w == 3:  # the loop's first factor, 1 + 0j, would spoil an infinite part
        return z if w == 1 else z * z if w == 2 else z * (z * z)
    if w.imag == 0 and native.floor(n) == n and abs(n) <= MAX_MULTIPLIED_POWER:
        result, square, count = type(z)(1), z, int(abs(n))
        while count:
            result = result * square if count & 1 else result
            square, count = square * square, count >> 1
        return 1 / result if n < 0 else result
    if w.imag == 0 and isfinite(z):
        return cmath.rect(abs(z) ** n, phase(z) * n)
    return cmath.exp(_times_keeping_infinity(w, cmath.log(z)))


def _times_keeping_infinity(z: Complex, w: Complex) -> Complex:
    """C's product, which is infinite where the usual formula makes NaN of an infinite factor."""
    product = z * w
    if native.isnan(product.real) and native.isnan(product.imag) and (isinf(z) or isinf(w)):
        return _direction(z) * _direction(w) * inf
    return product


def _direction(z: Complex) -> Complex:
    """A finite number that points the way z does. A NaN part counts as zero."""
    if isinf(z):
        return complex(_sign_if_infinite(z.real), _sign_if_infinite(z.imag))
    return complex(0 if native.isnan(z.real) else z.real, 0 if native.isnan(z.imag) else z.imag)


def _sign_if_infinite(x: Real) -> Real:
    return copysign(type(x)(native.isinf(x)), x)


def _hyperbolic(x: Real, a: Real, b: Real) -> tuple[Real, Real]:
    """`a * cosh(x)` and `b * sinh(x)`, which may be finite where the functions are not."""
    if abs(x) > format_of(x).exp_limit:
        root = math.exp(0.5 * abs(x))
        even, odd = _product(root, 0.5 * a), _product(root, 0.5 * b)
        return _product(root, even), _product(copysign(root, x), odd)
    return _product(math.cosh(x), a), _product(math.sinh(x), b)


def sinh(z: Complex) -> Complex:
    if not floats.isfinite(z.imag):
        return complex(inf if native.isinf(z.real) else z.real if z.real == 0 else nan, nan)
    imag, real = _hyperbolic(z.real, math.sin(z.imag), math.cos(z.imag))
    return complex(real, imag)


def cosh(z: Complex) -> Complex:
    if not floats.isfinite(z.imag):
        return complex(inf if native.isinf(z.real) else nan, 0.0 if z.real == 0 else nan)
    return complex(*_hyperbolic(z.real, math.cos(z.imag), math.sin(z.imag)))


def tanh(z: Complex) -> Complex:
    if native.isnan(z.real) or not floats.isfinite(z.imag):
        if native.isinf(z.real):
            return complex(math.tanh(z.real), -0.0 if z.imag < 0 else 0.0)
        return complex(z.real if z.real == 0 else nan, z.imag if z.imag == 0 else nan)
    sine, cosine = math.sin(z.imag), math.cos(z.imag)
    if abs(z.real) > 20:
        return complex(math.tanh(z.real), 4 * sine * cosine * math.exp(-2 * abs(z.real)))
    s = math.sinh(z.real)
    return complex(s * math.cosh(z.real), sine * cosine) / fma(s, s, cosine * cosine)


def sin(z: Complex) -> Complex:
    w = over_i(sinh(times_i(z)))
    return complex(nan, inf) if native.isnan(w.real) and native.isinf(w.imag) else w


def cos(z: Complex) -> Complex:
    return cosh(times_i(z))


def tan(z: Complex) -> Complex:
    return over_i(tanh(times_i(z)))
