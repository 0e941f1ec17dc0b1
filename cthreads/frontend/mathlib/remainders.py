"""Exact remainders of floats, and the floor division that goes with them."""

from __future__ import annotations

from math import inf, nan
from typing import Any, TypeAlias

from cthreads.frontend.mathlib.floats import (
    Real,
    copysign,
    format_of,
    frexp,
    ldexp,
    power_of_two,
    rint,
    shorten,
    signbit,
)
from cthreads.frontend.mathlib.native import divide, floor, fma

Rest: TypeAlias = tuple[Real, Real, Any]
"""`a % b`, `b - a % b` and whether the first is not 0: all three, as a denormal may be flushed."""


def _step(a: Real, b: Real) -> Real:
    """`a % b` for a short quotient. Rounding it to the nearest keeps every difference exact."""
    q, high = rint(a / b), shorten(b)
    r = fma(-q, b - high, fma(-q, high, a))
    return r + b if r < 0 else r


def _long_division(a: Real, b: Real) -> Rest:
    if not (a < inf and b > 0):
        return nan, nan, False
    if a < b:
        return a if a > 0 else 0.0, b - a, a > 0
    (r, high), (divisor, low) = frexp(a), frexp(b)
    bits = format_of(a).short - 3
    for left in range(high - low, -1, -bits):
        r = _step(r * power_of_two(r, min(left, bits)), divisor)
    return ldexp(r, low), ldexp(divisor - r, low), r != 0


def _rest(a: Real, b: Real) -> Rest:
    form, r = format_of(a), _step(a, b)
    rest = r, b - r, r != 0
    if not (a < b * 2.0 ** (form.short - 2) and 1 / form.huge < b < form.huge):
        rest = _long_division(a, b)
    return rest


def fmod(x: Real, y: Real) -> Real:
    return copysign(_rest(abs(x), abs(y))[0], x)


def remainder(x: Real, y: Real) -> Real:
    """Python's `%`, which has the sign of the divisor."""
    r, complement, is_inexact = _rest(abs(x), abs(y))
    return copysign(complement if is_inexact and (x < 0) != (y < 0) else r, y)


def floor_divide(x: Real, y: Real) -> Real:
    """Python's `//`, step for step, so that it rounds as Python does where it is not exact."""
    form = format_of(x)
    if abs(y) < 1 / form.huge and abs(x) < form.huge:  # lest the remainder be denormal
        x, y = x * 2.0**form.digits, y * 2.0**form.digits
    r = fmod(x, y)
    quotient = q = divide(x if y == 0 else x - r, y)
    if r != 0 and (x < 0) != (y < 0):
        q -= 1
    whole = floor(q)
    whole = whole + 1 if q - whole > 0.5 else whole
    return quotient if y == 0 else copysign(whole, -x if signbit(y) else x)


def nearest_remainder(x: Real, y: Real) -> Real:
    """IEEE 754's remainder, whose quotient is the nearest integer, or the even one of two."""
    b = abs(y)
    r = _rest(abs(x), 2 * b)[0]
    if 2 * r > b:
        r -= b
        r = r - b if 2 * r >= b else r
    return copysign(r, x) if r >= 0 else copysign(r, -x)
