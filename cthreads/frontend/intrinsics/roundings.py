"""Rounding, taking floats apart, and comparing them within a tolerance."""

from __future__ import annotations

import cmath
import math
from typing import Any

import numpy as np

from cthreads.abi import INT, Scalar
from cthreads.frontend import operators
from cthreads.frontend.context import Context
from cthreads.frontend.intrinsics.operands import (
    Function,
    bool_type,
    common_type,
    float_type,
    folding,
    is_numpy,
    real_type,
)
from cthreads.frontend.math_calls import apply, math_operation
from cthreads.frontend.mathlib import integers
from cthreads.frontend.numbers import (
    as_index,
    convert,
    materialize,
    note_deliberate_width,
    number_type,
    static_number,
)
from cthreads.frontend.promotion import promote, strong
from cthreads.frontend.values import NONE, Const, Num, Tup, Value, integer, is_none
from cthreads.ir.math_kinds import MathKind
from cthreads.ir.types import F32, I32

_ZERO, _PYTHON_TOLERANCE = Const(0), Const(1e-9)
_NUMPY_RELATIVE, _NUMPY_ABSOLUTE = Const(1e-5), Const(1e-8)


def _whole(cx: Context, function: Function, kind: MathKind, value: Value) -> Value:
    """Lower a rounding to a whole number, such as `floor`.

    NumPy gives a float. Python gives an `int`, which stays a float until used as an integer.
    """
    type_ = real_type(cx, function, value)
    if common_type(cx, function, value).kind != "f":
        return value if is_numpy(function) else operators.binary(cx, "add", value, _ZERO)
    rounded = apply(cx, kind, type_, value)
    if is_numpy(function):
        return rounded
    return Num(INT, (cx.b("add", rounded.value, 0.0),), whole=True)  # an int has no -0.0


def _register_whole(function: Function, kind: MathKind) -> None:
    @folding(function)
    def handler(cx: Context, value: Value, /) -> Value:
        return _whole(cx, function, kind, value)


for _kind in (MathKind.FLOOR, MathKind.CEIL, MathKind.TRUNC):
    _register_whole(getattr(math, _kind), _kind)
    _register_whole(getattr(np, _kind), _kind)


def _to_places(cx: Context, function: Function, value: Value, digits: Value) -> Value:
    real_type(cx, function, value)
    type_, places = common_type(cx, function, value), integer(as_index(cx, digits, "the digits"))
    if type_.kind != "f":
        number = convert(cx, value, INT if type_.kind == "b" else type_)
        return note_deliberate_width(cx, cx.call(Const(integers.round_to), number, places))
    if static_number(places) == 0:
        return apply(cx, MathKind.RINT, type_, value)
    is_python = type_.weak and not is_numpy(function)
    return apply(cx, MathKind.ROUND if is_python else MathKind.NUMPY_ROUND, type_, value, places)


@folding(round)
def _round(cx: Context, number: Value, ndigits: Value = NONE) -> Value:
    if isinstance(ndigits, Const) and ndigits.obj is None:
        return _whole(cx, round, MathKind.RINT, number)
    return _to_places(cx, round, number, ndigits)


@folding(np.round, np.around)
def _numpy_round(cx: Context, a: Value, decimals: Value = _ZERO) -> Value:
    if (type_ := number_type(a)) and type_.kind == "c":
        return cx.call(Const(_round_parts), a, decimals)
    return _to_places(cx, np.round, a, decimals)


def _round_parts(z: Any, decimals: int) -> Any:
    return type(z)(np.round(z.real, decimals), np.round(z.imag, decimals))


def _widened(cx: Context, value: Value, type_: Scalar) -> Num:
    return convert(cx, convert(cx, value, type_), promote(strong(type_), F32))


def _register_parts(function: Function, kind: MathKind) -> None:
    @folding(function)
    def handler(cx: Context, x: Value, /) -> Value:
        type_ = real_type(cx, function, x)
        result = math_operation(cx, kind, _widened(cx, x, type_))
        assert isinstance(result, Tup)
        exponent = I32 if is_numpy(function) else INT
        numbers = (materialize(cx, item) for item in result.items)
        return Tup(
            tuple(convert(cx, n, type_ if n.type.kind == "f" else exponent) for n in numbers)
        )


def _register_ldexp(function: Function) -> None:
    @folding(function)
    def handler(cx: Context, x: Value, i: Value, /) -> Value:
        type_, exponent = real_type(cx, function, x), integer(as_index(cx, i, "the exponent"))
        result = math_operation(cx, MathKind.LDEXP, _widened(cx, x, type_), exponent)
        return convert(cx, result, type_)


for _module in (math, np):
    _register_parts(_module.modf, MathKind.MODF)
    _register_parts(_module.frexp, MathKind.FREXP)
    _register_ldexp(_module.ldexp)


def _close(cx: Context, function: Function, kind: MathKind, *args: Value) -> Value:
    type_ = float_type(cx, function, *args[:2])
    numbers = (_widened(cx, arg, type_ if k < 2 else type_.part) for k, arg in enumerate(args))
    return convert(cx, math_operation(cx, kind, *numbers), bool_type(function))


def _register_isclose(function: Function) -> None:
    @folding(function)
    def handler(
        cx: Context,
        a: Value,
        b: Value,
        *,
        rel_tol: Value = _PYTHON_TOLERANCE,
        abs_tol: Value = _ZERO,
    ) -> Value:
        return _close(cx, function, MathKind.ISCLOSE, a, b, rel_tol, abs_tol)


_register_isclose(math.isclose)
_register_isclose(cmath.isclose)


@folding(np.isclose)
def _numpy_isclose(
    cx: Context,
    a: Value,
    b: Value,
    rtol: Value = _NUMPY_RELATIVE,
    atol: Value = _NUMPY_ABSOLUTE,
    equal_nan: Value = NONE,
) -> Value:
    is_close = _close(cx, np.isclose, MathKind.NUMPY_ISCLOSE, a, b, rtol, atol)
    return is_close if is_none(equal_nan) else cx.call(Const(_or_nans), is_close, a, b, equal_nan)


def _or_nans(is_close: Any, a: Any, b: Any, equal_nan: Any) -> Any:
    return is_close | (np.isnan(a) & np.isnan(b) & bool(equal_nan))
