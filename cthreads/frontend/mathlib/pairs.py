"""Twice the precision: a number as the sum of a float and a much smaller one."""

from __future__ import annotations

from typing import TypeAlias

from cthreads.frontend.mathlib.floats import Real, format_of, frexp, isfinite, ldexp
from cthreads.frontend.mathlib.native import fma

Pair: TypeAlias = tuple[Real, Real]


def exact_sum(x: Real, y: Real) -> Pair:
    """Knuth's two-sum."""
    total = x + y
    from_y = total - x
    return total, (x - (total - from_y)) + (y - from_y)


def _halves(x: Real) -> Pair:
    """Veltkamp's splitting."""
    spread = x * (2.0 ** ((format_of(x).digits + 1) // 2) + 1)
    high = spread - (spread - x)
    return high, x - high


def exact_product(x: Real, y: Real) -> Pair:
    """Dekker's product, for numbers well clear of overflow and underflow."""
    (a, b), (c, d) = _halves(x), _halves(y)
    product = x * y
    return product, fma(b, d, fma(b, c, fma(a, d, fma(a, c, -product))))


def add(x: Pair, y: Pair) -> Pair:
    high, low = exact_sum(x[0], y[0])
    return high, low + (x[1] + y[1])


def subtract(x: Pair, y: Pair) -> Pair:
    return add(x, (-y[0], -y[1]))


def multiply(x: Pair, y: Pair) -> Pair:
    high, low = exact_product(x[0], y[0])
    return high, fma(x[0], y[1], fma(x[1], y[0], low))


def fused_multiply_add(x: Real, y: Real, z: Real) -> Real:
    """`x * y + z` with an exact product, on a device that fuses or not."""
    (a, i), (b, j), (c, k) = frexp(x), frexp(y), frexp(z)
    if a * b == 0 or not isfinite(a * b + c):
        return a * b + z
    common = i + j if c == 0 else max(i + j, k)
    high, low = exact_product(ldexp(a, i + j - common), b)
    total, rest = exact_sum(high, ldexp(c, k - common))
    return ldexp(total + (rest + low), common)
