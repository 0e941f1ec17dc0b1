"""Builds IR that looks inside a float32 or a float64. It uses no 64-bit integer."""

from __future__ import annotations

from xdsl.ir import SSAValue

from cthreads.abi import Scalar
from cthreads.ir.builder import Builder
from cthreads.ir.types import F32, F64, U32, type_of

_SIGN = 0x80000000


def top_word(b: Builder, x: SSAValue) -> SSAValue:
    """The sign, the exponent and the first bits of the fraction."""
    return b("high_word" if type_of(x) == F64 else "bitcast", x, to=U32)


def from_top_word(b: Builder, word: SSAValue, scalar: Scalar) -> SSAValue:
    if scalar == F32:
        return b("bitcast", word, to=F32)
    return b("from_words", b.zero(U32), word, to=F64)


def copysign(b: Builder, x: SSAValue, y: SSAValue) -> SSAValue:
    """The float64 x with the sign of y."""
    word = b("or", b("and", top_word(b, x), _SIGN - 1), b("and", top_word(b, y), _SIGN))
    return b("from_words", b("low_word", x, to=U32), word, to=F64)


def reciprocal_of_limit(b: Builder, x: SSAValue) -> SSAValue:
    """`1 / x` for an x that is zero or infinite, with its sign."""
    infinity = top_word(b, b.constant(float("inf"), type_of(x)))
    size = b("select", b("eq", x, 0.0), infinity, 0)
    return from_top_word(b, b("or", b("and", top_word(b, x), _SIGN), size), type_of(x))
