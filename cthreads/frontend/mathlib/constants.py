"""Constants to more than float64's precision, worked out in integers."""

from __future__ import annotations

from fractions import Fraction
from math import frexp

_BITS = 1400


def _arctangent(n: int, sign: int) -> Fraction:
    """atan(1 / n) by its series, or with a sign of +1, atanh(1 / n)."""
    terms = range(_BITS // (n * n).bit_length() * 2)
    total = sum(sign**k * ((1 << _BITS) // n ** (2 * k + 1) // (2 * k + 1)) for k in terms)
    return Fraction(total, 1 << _BITS)


PI = 16 * _arctangent(5, -1) - 4 * _arctangent(239, -1)
LN2 = 4 * _arctangent(7, 1) + 2 * _arctangent(17, 1)
LN10 = 3 * LN2 + 2 * _arctangent(9, 1)
HALF_LOG_TAU = Fraction("0.91893853320467274178032973640561763986")


def pieces(number: Fraction, *widths: int) -> tuple[float, ...]:
    """Floats of so many significant bits each, and one for the rest, that add up to a number."""
    if not widths:
        return (float(number),)
    unit = Fraction(2) ** (frexp(number)[1] - widths[0])
    first = round(number / unit) * unit
    return float(first), *pieces(number - first, *widths[1:])


def words(number: Fraction, count: int) -> tuple[int, ...]:
    """The first 32-bit words after the binary point."""
    return tuple(int(number * (1 << 32 * k)) & 0xFFFFFFFF for k in range(1, count + 1))
