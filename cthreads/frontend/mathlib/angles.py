"""Reduces an angle to `k * pi / 2 + r`, keeping r's precision however near to zero it is."""

from __future__ import annotations

import math

import numpy as np

from cthreads.frontend.mathlib.constants import PI, pieces, words
from cthreads.frontend.mathlib.floats import (
    Integer,
    Real,
    Word,
    format_of,
    is_double,
    isfinite,
    shorten,
    top_word,
)
from cthreads.frontend.mathlib.native import fma, low_word, mulhi

# Up to the limit, k is so short that its products with all pieces but the last are exact.
_SINGLE_LIMIT, _SINGLE_PIECES = 2**12 * 1.57, pieces(PI / 2, 12, 12, 12)
_DOUBLE_LIMIT, _DOUBLE_PIECES = 2**24 * 1.57, pieces(PI / 2, 29, 29, 29)

_PADDING = 64
_DOUBLE_TURNS = np.array(words(1 / (2 * PI) / 2**_PADDING, 40), np.uint32)
"""The bits of 1 / (2 * pi), after some zeros."""
_SINGLE_TURNS = _DOUBLE_TURNS[:9].copy()
_TAU = pieces(2 * PI, 12)


def reduce(x: Real) -> tuple[Real, Word]:
    """r, and a word that is k modulo 4. This is Cody and Waite's method."""
    total = fma(x, 2 / math.pi, format_of(x).rounder)
    whole, r = total - format_of(x).rounder, x
    k = low_word(total) if is_double(x) else top_word(total)
    for piece in _DOUBLE_PIECES if is_double(x) else _SINGLE_PIECES:
        r = fma(whole, -piece, r)
    if abs(x) > (_DOUBLE_LIMIT if is_double(x) else _SINGLE_LIMIT):
        r, k = _reduce_large(x)
    return r, k


def _reduce_large(x: Real) -> tuple[Real, Word]:
    """Payne and Hanek's method: the fraction of `x / (2 * pi)`, in integers."""
    turns = _turns(x)
    k = (turns[0] + (1 << 29)) >> 30
    top = turns[0] - (k << 30)
    flip = -(top >> 31)
    high, low = _as_floats(x, (top, *turns[1:]), flip)
    r = fma(high, _TAU[0], fma(high, _TAU[1], low * math.tau))
    r = -r if (flip != 0) != (x < 0) else r
    return r if isfinite(x) else math.nan, -k if x < 0 else k


def _turns(x: Real) -> tuple[Word, ...]:
    """The words of the fraction of `abs(x) / (2 * pi)`, highest first."""
    form, word = format_of(x), top_word(abs(x))
    leading = word & ((1 << form.shift) - 1) | 1 << form.shift
    # x is an integer times 2**e, so the table's first e bits give only whole turns.
    start = np.int32(word >> form.shift) + (_PADDING - form.bias - form.digits + 1)
    if is_double(x):
        window = [_bits(_DOUBLE_TURNS, start, k) for k in range(6)]
        lower = _multiply_add(window, low_word(x), [np.uint32(0) for _ in window])
        return (*_multiply_add(window[1:], leading, lower[:-1]), lower[-1])
    window = [_bits(_SINGLE_TURNS, start, k) for k in range(3)]
    return _multiply_add(window, leading, [np.uint32(0) for _ in window])


def _bits(table: Word, start: Integer, k: int) -> Word:
    index, offset = (start >> 5) + k, np.uint32(start) & 31
    return table[index] << offset | table[index + 1] >> (32 - offset)


def _multiply_add(number: Word, factor: Word, addend: Word) -> tuple[Word, ...]:
    """`number * factor + addend`, in as many words as each has, highest first."""
    result: tuple[Word, ...] = ()
    carry = np.uint32(0)
    for word, extra in zip(number[::-1], addend[::-1], strict=True):
        partial = word * factor + carry
        total = partial + extra
        carry = mulhi(word, factor) + np.uint32(partial < carry) + np.uint32(total < extra)
        result = (total, *result)
    return result


def _as_floats(like: Real, fraction: tuple[Word, ...], flip: Word) -> tuple[Real, Real]:
    """A short float and the rest. Half a word converts exactly."""
    terms = [
        type(like)((fraction[k // 2] ^ flip) >> (16 - k % 2 * 16) & 0xFFFF) * 2.0 ** (-16 * k - 16)
        for k in range(2 * len(fraction))
    ]
    high = shorten(sum(terms[1:], terms[0]))
    return high, sum(terms, -high)
