"""The derivatives of arithmetic: a column of `PRIMITIVES`, and a row for each `MathKind`.

Forward and reverse mode share them. A function that is missing here cannot be differentiated.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from cthreads.ir import ops
from cthreads.ir.formulas import (
    RESULT,
    Formula,
    Partial,
    X,
    Y,
    call,
    operand,
    parts_of,
    sign,
    where,
)
from cthreads.ir.math_kinds import MathKind as K
from cthreads.ir.primitives import PrimitiveOp
from cthreads.ir.syntax import KernelOp

_LOG_2, _LOG_10 = math.log(2), math.log(10)
_DIGAMMA_SHIFT = 10
_DIGAMMA_SERIES = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)
"""`B(2k) / 2k`, from the last term to the first."""


def _digamma(x: Formula) -> Formula:
    """By reflection to z >= 1/2, then by recurrence to where the asymptotic series is exact."""
    z = where(x < 0.5, 1 - x, x)
    inverse = 1 / (z + _DIGAMMA_SHIFT)
    square = inverse * inverse
    series = reduce(lambda s, c: (s + c) * square, _DIGAMMA_SERIES[1:], _DIGAMMA_SERIES[0] * square)
    value = call(K.LOG, z + _DIGAMMA_SHIFT) - 0.5 * inverse - series
    for k in reversed(range(_DIGAMMA_SHIFT)):
        value -= 1 / (z + k)
    return where(x < 0.5, value - math.pi / call(K.TAN, math.pi * (x - call("rint", x))), value)


def _is_zero(x: Formula) -> Formula:
    return call("eq", x, 0)


_BELL = 2 / math.sqrt(math.pi) * call(K.EXP, -(X * X))
_ARC = 1 / call("sqrt", (1 - X) * (1 + X))
_RADIUS = call(K.HYPOT, X, Y)
_REMAINDER = (1, -call("rint", (X - RESULT) / Y))

MATH_PARTIALS: dict[K, Sequence[Partial]] = {
    K.CBRT: [1 / (3 * RESULT * RESULT)],
    K.EXP: [RESULT],
    K.EXP2: [RESULT * _LOG_2],
    K.EXPM1: [call(K.EXP, X)],
    K.LOG: [1 / X],
    K.LOG2: [1 / (X * _LOG_2)],
    K.LOG10: [1 / (X * _LOG_10)],
    K.LOG1P: [1 / (1 + X)],
    K.LOG_BASE: [1 / (X * call(K.LOG, Y)), -RESULT / (Y * call(K.LOG, Y))],
    K.LOGADDEXP: [call(K.EXP, X - RESULT), call(K.EXP, Y - RESULT)],
    K.POW: [
        where(call("and", _is_zero(X), _is_zero(Y)), 0, Y * call(K.POW, X, Y - 1)),
        where(_is_zero(X), 0, RESULT * call(K.LOG, X)),
    ],
    K.POW_HALF: [0.5 * (1 / RESULT)],
    K.POW_MINUS_HALF: [-0.5 * RESULT * RESULT * RESULT],
    K.POW_THREE_HALVES: [1.5 * call("sqrt", X)],
    K.POW_MINUS_THREE_HALVES: [-1.5 * RESULT / X],
    K.SIN: [call(K.COS, X)],
    K.COS: [-call(K.SIN, X)],
    K.TAN: [1 + RESULT * RESULT],
    K.ASIN: [_ARC],
    K.ACOS: [-_ARC],
    K.ATAN: [1 / (1 + X * X)],
    K.ATAN2: [Y / _RADIUS / _RADIUS, -X / _RADIUS / _RADIUS],
    K.DEGREES: [180 / math.pi],
    K.RADIANS: [math.pi / 180],
    K.SINH: [call(K.COSH, X)],
    K.COSH: [call(K.SINH, X)],
    K.TANH: [(1 - RESULT) * (1 + RESULT)],
    K.ASINH: [1 / call(K.HYPOT, X, 1)],
    K.ACOSH: [1 / (call("sqrt", X - 1) * call("sqrt", X + 1))],
    K.ATANH: [1 / ((1 - X) * (1 + X))],
    K.ERF: [_BELL],
    K.ERFC: [-_BELL],
    K.GAMMA: [RESULT * _digamma(X)],
    K.LGAMMA: [_digamma(X)],
    **dict.fromkeys((K.MOD, K.FMOD, K.REMAINDER), _REMAINDER),
    K.FMA: [Y, X, 1],
    K.COPYSIGN: [sign(X) * sign(RESULT), 0],
    **dict.fromkeys((K.NEXTAFTER, K.NEXTAFTER_FLOAT16), (1, 0)),
    K.MODF: [1],
    K.FREXP: [where(_is_zero(X), 1, RESULT / X)],
    K.LDEXP: [call(K.LDEXP, 1, Y), 0],
    **dict.fromkeys((K.FLOOR, K.CEIL, K.TRUNC, K.RINT, K.ULP), (0,)),
    **dict.fromkeys((K.FLOORDIV, K.ROUND, K.NUMPY_ROUND), (0, 0)),
}
"""For real numbers. Those that are primitives, such as `sqrt`, have their derivatives there."""


def math_partials(kind: K, arity: int) -> Sequence[Partial] | None:
    if kind is K.HYPOT:
        return [where(_is_zero(RESULT), 0, operand(k) / RESULT) for k in range(arity)]
    return MATH_PARTIALS.get(kind)


def partials_of(op: KernelOp) -> Sequence[Partial] | None:
    """One for each operand of some arithmetic on floats, or None if it has no derivative."""
    if isinstance(op, PrimitiveOp):
        return op.PRIMITIVE.partials
    if isinstance(op, ops.MathOp) and not op.is_complex:
        return math_partials(op.kind.data, len(op.args))
    return None


def reads_bits(op: KernelOp) -> bool:
    """Whether an operation passes a number on as its bits, which no derivative can follow."""
    return isinstance(op, PrimitiveOp) and op.PRIMITIVE.name in ("bitcast", "low_word", "high_word")


def math_in_partials(kind: K, arity: int) -> set[tuple[K, int]]:
    """The functions that one's derivatives call, each with its number of arguments."""
    parts = (part for partial in math_partials(kind, arity) or () for part in parts_of(partial))
    return {(p.operation, len(p.arguments)) for p in parts if isinstance(p.operation, K)}
