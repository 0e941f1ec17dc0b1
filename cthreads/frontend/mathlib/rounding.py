"""Rounding to decimal places, neighbouring floats, and closeness."""

from __future__ import annotations

from math import inf
from typing import Any

from cthreads.frontend.mathlib.floats import (
    Real,
    copysign,
    format_of,
    frexp,
    is_double,
    isfinite,
    ldexp,
    rint,
    top_word,
    trunc,
    with_top_word,
)
from cthreads.frontend.mathlib.native import divide, from_words, isinf, isnan, low_word
from cthreads.frontend.mathlib.pairs import exact_product
from cthreads.frontend.mathlib.powers import power


def modf(x: Real) -> tuple[Real, Real]:
    return copysign(0.0 if isinf(x) else x - trunc(x), x), trunc(x)


def numpy_round(x: Real, digits: Real) -> Real:
    """NumPy scales, rounds and scales back."""
    unit = power(type(x)(10), abs(digits))
    return divide(rint(x * unit), unit) if digits >= 0 else rint(divide(x, unit)) * unit


def python_round(x: Real, digits: Real) -> Real:
    """Python rounds the exact value, so what scaling has lost decides an apparent tie."""
    unit = power(type(x)(10), abs(digits))
    scaled = x * unit if digits >= 0 else divide(x, unit)
    high, low = exact_product(x if digits >= 0 else scaled, unit)
    lost = low if digits >= 0 else (x - high) - low
    whole = rint(scaled)
    if abs(scaled - whole) == 0.5 and abs(lost) > 0:
        whole = scaled + copysign(type(x)(0.5), lost)
    if not abs(scaled) < 2 / format_of(x).epsilon:
        return x
    return copysign(0.0 if whole == 0 else divide(whole, unit) if digits >= 0 else whole * unit, x)


def nextafter(x: Real, y: Real) -> Real:
    start = copysign(x, y) if x == 0 else x
    outwards = x == 0 or (x < y) == (x > 0)
    top = top_word(start)
    if is_double(x):
        low = low_word(x)
        further = from_words(low + 1, top + 1 if low == 0xFFFFFFFF else top)
        following = further if outwards else from_words(low - 1, top - 1 if low == 0 else top)
    else:
        following = with_top_word(x, top + 1 if outwards else top - 1)
    return x + y if isnan(x) or isnan(y) else y if x == y else following


def next_half(x: Real, y: Real) -> Real:
    """`nextafter` for float16 numbers that are held as float32."""
    step = ldexp(type(x)(1), max(frexp(nextafter(x, y))[1] - 11, -24) if x != 0 else -24)
    following = copysign(type(x)(65504), x) if isinf(x) else x + step if x < y else x - step
    following = copysign(following, x) if following == 0 else following
    return x + y if isnan(x) or isnan(y) else y if x == y else following


def ulp(x: Real) -> Real:
    form = format_of(x)
    exponent = frexp(max(abs(x), form.tiny))[1]
    return ldexp(type(x)(1), exponent - form.digits) if isfinite(x) else abs(x)


def isclose(a: Any, b: Any, relative: Real, absolute: Real) -> Any:
    distance = abs(a - b)
    return a == b or (distance < inf and distance <= max(relative * max(abs(a), abs(b)), absolute))


def numpy_isclose(a: Any, b: Any, relative: Real, absolute: Real) -> Any:
    return a == b or (abs(b) < inf and abs(a - b) <= absolute + relative * abs(b))
