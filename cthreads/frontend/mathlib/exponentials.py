"""Exponentials: `exp(x) = 2**k * exp(r)`, with `x = k * log(2) + r` and a polynomial in r."""

from __future__ import annotations

import math

from cthreads.frontend.mathlib.coefficients import EXP
from cthreads.frontend.mathlib.constants import LN2, pieces
from cthreads.frontend.mathlib.floats import (
    Integer,
    Real,
    evaluate,
    format_of,
    is_double,
    nearest,
    power_of_two,
    scale,
)
from cthreads.frontend.mathlib.native import fma

LOG_2, LOG2_E = float(LN2), float(1 / LN2)
_LN2_SINGLE, _LN2_DOUBLE = pieces(LN2, 15), pieces(LN2, 32)


def ln2_pieces(like: Real) -> tuple[float, ...]:
    """The first times any exponent is exact."""
    return _LN2_DOUBLE if is_double(like) else _LN2_SINGLE


def _reduce(x: Real) -> tuple[Real, Integer]:
    whole, k = nearest(x, LOG2_E)
    high, low = ln2_pieces(x)
    return fma(whole, -low, fma(whole, -high, x)), k


def _near_zero(r: Real) -> Real:
    return fma(fma(evaluate(EXP, r), r, 1.0), r, 1.0)


def _rebuild(x: Real, value: Real, k: Integer) -> Real:
    """`value * 2**k`, as the result of `exp(x)`. Far out, only x means anything."""
    limit = format_of(x).exp_limit
    result = value * power_of_two(x, k)
    if abs(x) > limit:
        result = scale(value, k)
        if abs(x) > 1.9 * limit:
            result = math.inf if x > 0 else 0.0
    return result


def exp(x: Real) -> Real:
    r, k = _reduce(x)
    return _rebuild(x, _near_zero(r), k)


def exp2(x: Real) -> Real:
    whole, k = nearest(x, 1.0)
    return _rebuild(x * LOG_2, _near_zero((x - whole) * LOG_2), k)


def expm1(x: Real) -> Real:
    r, k = _reduce(x)
    small, unit = fma(evaluate(EXP, r), r * r, r), power_of_two(x, k)
    result = fma(small, unit, unit - 1)
    if abs(x) > 40:
        result = _rebuild(x, small + 1, k) - 1
    return x if x == 0 else result


def scaled_exp(factor: Real, x: Real, tail: Real) -> Real:
    """`factor * exp(x + tail)`, rounded once, for a moderate factor and a small tail."""
    whole, k = nearest(x + tail, LOG2_E)
    high, low = ln2_pieces(x)
    exact, rest = fma(whole, -high, x), fma(whole, -low, tail)
    r = exact + rest
    small = exact + fma(evaluate(EXP, r), r * r, rest)
    return _rebuild(x, fma(small, factor, factor), k)
