"""Exponentials: `exp(x) = 2**k * exp(r)`, with `x = k * log(2) + r` and a polynomial in r."""

from __future__ import annotations

from cthreads.frontend.mathlib.coefficients import EXP
from cthreads.frontend.mathlib.constants import LN2, pieces
from cthreads.frontend.mathlib.floats import (
    Real,
    Word,
    evaluate,
    format_of,
    from_top_word,
    is_double,
    top_word,
)
from cthreads.frontend.mathlib.native import fma, low_word

LOG_2, LOG2_E = float(LN2), float(1 / LN2)
_LN2_SINGLE, _LN2_DOUBLE = pieces(LN2, 15), pieces(LN2, 32)


def ln2_pieces(like: Real) -> tuple[float, ...]:
    """The first times any exponent is exact."""
    return _LN2_DOUBLE if is_double(like) else _LN2_SINGLE


def _limit(like: Real) -> float:
    """Far past overflow and underflow, but near enough for `_rebuild`."""
    return 1.9 * format_of(like).exp_limit


def _clamp(x: Real, limit: float) -> Real:
    """A NaN stays, as `min` and `max` keep their first operand."""
    return min(max(x, -limit), limit)


def _octaves(x: Real, factor: float) -> tuple[Real, Word]:
    """k as a float, and a word whose low bits are k plus twice the exponent's bias."""
    rounder = format_of(x).rounder + 2 * format_of(x).bias
    total = fma(x, factor, rounder)
    return total - rounder, low_word(total) if is_double(x) else top_word(total)


def _rebuild(value: Real, word: Word) -> Real:
    """`value * 2**k` in two steps, so that it overflows and underflows with no branch."""
    form = format_of(value)
    half = word << (form.shift - 1) & form.field
    return value * from_top_word(value, half) * from_top_word(value, (word << form.shift) - half)


def _reduce(x: Real) -> tuple[Real, Word]:
    x = _clamp(x, _limit(x))
    k, word = _octaves(x, LOG2_E)
    high, low = ln2_pieces(x)
    return fma(k, -low, fma(k, -high, x)), word


def _near_zero(r: Real) -> Real:
    return fma(fma(evaluate(EXP, r), r, 1.0), r, 1.0)


def exp(x: Real) -> Real:
    r, word = _reduce(x)
    return _rebuild(_near_zero(r), word)


def exp2(x: Real) -> Real:
    x = _clamp(x, _limit(x) * LOG2_E)
    k, word = _octaves(x, 1.0)
    return _rebuild(_near_zero((x - k) * LOG_2), word)


def expm1(x: Real) -> Real:
    r, word = _reduce(x)
    small, unit = fma(evaluate(EXP, r), r * r, r), _rebuild(type(x)(1), word)
    result = _rebuild(small + 1, word) if x > 40 else fma(small, unit, unit - 1)
    return x if x == 0 else result


def scaled_exp(factor: Real, x: Real, tail: Real) -> Real:
    """`factor * exp(x + tail)`, rounded once, for a moderate factor and a small tail."""
    tail = tail if abs(x) < _limit(x) else 0.0
    x = _clamp(x, _limit(x))
    k, word = _octaves(x + tail, LOG2_E)
    high, low = ln2_pieces(x)
    exact, rest = fma(k, -high, x), fma(k, -low, tail)
    r = exact + rest
    small = exact + fma(evaluate(EXP, r), r * r, rest)
    return _rebuild(fma(small, factor, factor), word)
