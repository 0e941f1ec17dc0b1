"""Logarithms: `log(x) = k * log(2) + log(1 + f)`, with `1 + f` between 0.707 and 1.414."""

from __future__ import annotations

import math

import numpy as np

from cthreads.frontend.mathlib.coefficients import ATANH, LOG
from cthreads.frontend.mathlib.constants import LN2, LN10, pieces
from cthreads.frontend.mathlib.exponentials import LOG2_E, LOG_2, ln2_pieces
from cthreads.frontend.mathlib.floats import (
    Real,
    evaluate,
    format_of,
    is_double,
    shorten,
    top_word,
    with_top_word,
)
from cthreads.frontend.mathlib.native import fma
from cthreads.frontend.mathlib.pairs import Pair
from cthreads.lang.memory import bitcast

LOG10_E = float(1 / LN10)
_LOG10_2 = pieces(LN2 / LN10, 15)


def _reduce_normal(x: Real) -> Pair:
    shift, word = format_of(x).shift, top_word(x)
    root_half = 0x3FE6A09E if is_double(x) else 0x3F3504F3
    octaves = (word - root_half) & (0xFFFFFFFF >> shift << shift)
    k = type(x)(bitcast(octaves, np.int32) >> shift)
    return k, with_top_word(x, word - octaves) - 1


def _reduce(x: Real) -> Pair:
    """k and f. Where the logarithm is not finite, k is the logarithm."""
    form = format_of(x)
    k, f = _reduce_normal(x)
    if top_word(x) - (1 << form.shift) >= (2 * form.bias) << form.shift:  # not normal and positive
        normal = x * 2.0**form.digits
        k, f = _reduce_normal(normal)
        k -= form.digits
        if not 0 < normal < 1:
            k = -math.inf if normal == 0 else x if x > 0 else math.nan
    return k, f


def _near_one(f: Real) -> Real:
    """`log(1 + f)`. A float64 would need 22 terms in f, so it takes `2 * atanh(f / (2 + f))`."""
    if not is_double(f):
        return fma(evaluate(LOG, f) * f, f, f)
    s = f / (2 + f)
    z = s * s
    return fma(s, fma(fma(evaluate(ATANH, z), z, 1 / 3), 2 * z, -f), f)


def log(x: Real) -> Real:
    k, f = _reduce(x)
    return fma(k, LOG_2, _near_one(f))


def log2(x: Real) -> Real:
    k, f = _reduce(x)
    return fma(_near_one(f), LOG2_E, k)


def log10(x: Real) -> Real:
    k, f = _reduce(x)
    result = fma(k, _LOG10_2[0], fma(k, _LOG10_2[1], _near_one(f) * LOG10_E))
    return result if abs(k) < math.inf else k


def log1p(x: Real) -> Real:
    total = 1 + x
    k, f = _reduce(total)
    lost = (x - (total - 1)) / total if 0 < total < format_of(x).huge else 0.0
    return x if total == 1 else fma(k, LOG_2, _near_one(f) + lost)


def log_pair(x: Real) -> Pair:
    """`log(x)` with about 8 more bits, of which the first part is short. For 0 < x < inf.

    With s a short number near `f / (2 + f)`, `log(1 + f) = 2 * atanh(s) + 2 * atanh(t)` for a t
    so small that it is its own atanh. The first two terms of the series in s are exact products.
    """
    k, f = _reduce(x)
    s, f_high = shorten(f / (2 + f)), shorten(f)
    t = fma(-s, f - f_high, fma(-s, f_high, fma(s, -2.0, f))) / fma(-s, f, 2 + f)
    z = s * s
    third = shorten(z * (1 / 3))
    rest = fma(fma(evaluate(ATANH, z), z * z, fma(third, -3.0, z) * (1 / 3)), s, t)
    first, last = ln2_pieces(x)
    cube = s * third
    high = shorten(fma(k, LOG_2, 2 * (s + (cube + rest))))
    low = fma(cube, 2.0, fma(s, 2.0, fma(k, first, -high)))
    return high, fma(k, last, fma(rest, 2.0, low))


def log_base(x: Real, base: Real) -> Real:
    """Exact where the result is an integer, as for `log(1000, 10)`."""
    (top, top_low), (bottom, bottom_low) = log_pair(x), log_pair(base)
    if not (0 < x < math.inf and 0 < base < math.inf and base != 1):
        return math.log(x) / math.log(base)
    whole = bottom + bottom_low
    q = shorten((top + top_low) / whole)
    return q + fma(-q, bottom_low, fma(-q, bottom, top) + top_low) / whole


def logaddexp(x: Real, y: Real) -> Real:
    return x + LOG_2 if x == y else max(x, y) + math.log1p(math.exp(-abs(x - y)))
