"""`math`, `cmath` and NumPy's scalar functions."""

from __future__ import annotations

import math
from collections.abc import Callable

from cthreads.abi import INT
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import convert, expect_number, inexact
from cthreads.frontend.registry import intrinsic
from cthreads.frontend.values import Const, Num, Value


def _rounding(function: Callable[[float], int], primitive: str) -> Callable[..., Value]:
    """These give an `int`, which stays a float until it is used as an integer."""

    def handler(cx: Context, value: Value, /) -> Value:
        type_ = expect_number(cx, value, f"{function.__name__}()")
        if type_.kind == "c":
            raise cx.error(f"{function.__name__}() needs a real number")
        if isinstance(value, Const) and math.isfinite(value.obj):
            return Const(function(value.obj))
        if type_.kind != "f":
            return value
        rounded = cx.b(primitive, convert(cx, value, type_).value)
        return Num(INT, (cx.b("add", rounded, 0.0),), whole=True)  # an int has no -0.0

    return handler


for _function, _primitive in {
    math.floor: "floor",
    math.ceil: "ceil",
    math.trunc: "trunc",
    round: "rint",
}.items():
    intrinsic(_function)(_rounding(_function, _primitive))


@intrinsic(math.sqrt)
def _sqrt(cx: Context, value: Value, /) -> Value:
    type_ = inexact(expect_number(cx, value, "sqrt()"))
    if isinstance(value, Const) and value.obj >= 0:
        return Const(math.sqrt(value.obj))
    return Num(type_, (cx.b("sqrt", convert(cx, value, type_).value),))
