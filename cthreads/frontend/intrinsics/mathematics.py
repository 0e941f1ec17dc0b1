"""The functions of floats and complex numbers in `math`, `cmath` and NumPy: one row for each."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cthreads.abi import BOOL, Scalar
from cthreads.frontend import indexing, operators
from cthreads.frontend.context import Context
from cthreads.frontend.intrinsics.operands import bool_type, float_type, folding, real_type
from cthreads.frontend.mathlib import (
    complex_inverses,
    complexes,
    error_functions,
    exponentials,
    floats,
    gammas,
    hyperbolic,
    logarithms,
    native,
    pairs,
    powers,
    remainders,
    rounding,
    trigonometry,
)
from cthreads.frontend.mathlib.native import Native
from cthreads.frontend.numbers import convert
from cthreads.frontend.promotion import complex_of
from cthreads.frontend.values import Const, Num, Tup, Value
from cthreads.ir.primitives import PRIMITIVES

Function = Callable[..., Any]


@dataclass(frozen=True)
class Row:
    python: str
    """Its name in `math` and `cmath`, where they have it."""
    numpy: str
    real: Function
    complex: Function | None = None
    arity: int = 1


# fmt: off
ROWS = (
    Row("sqrt", "sqrt", native.sqrt, complexes.sqrt),
    Row("cbrt", "cbrt", powers.cbrt),
    Row("exp", "exp", exponentials.exp, complexes.exp),
    Row("exp2", "exp2", exponentials.exp2),
    Row("expm1", "expm1", exponentials.expm1),
    Row("", "log", logarithms.log, complexes.log),
    Row("log2", "log2", logarithms.log2, complexes.log2),
    Row("log10", "log10", logarithms.log10, complexes.log10),
    Row("log1p", "log1p", logarithms.log1p),
    Row("", "logaddexp", logarithms.logaddexp, arity=2),
    Row("sin", "sin", trigonometry.sin, complexes.sin),
    Row("cos", "cos", trigonometry.cos, complexes.cos),
    Row("tan", "tan", trigonometry.tan, complexes.tan),
    Row("asin", "arcsin", trigonometry.asin, complex_inverses.asin),
    Row("acos", "arccos", trigonometry.acos, complex_inverses.acos),
    Row("atan", "arctan", trigonometry.atan, complex_inverses.atan),
    Row("atan2", "arctan2", trigonometry.atan2, arity=2),
    Row("degrees", "degrees rad2deg", trigonometry.degrees),
    Row("radians", "radians deg2rad", trigonometry.radians),
    Row("sinh", "sinh", hyperbolic.sinh, complexes.sinh),
    Row("cosh", "cosh", hyperbolic.cosh, complexes.cosh),
    Row("tanh", "tanh", hyperbolic.tanh, complexes.tanh),
    Row("asinh", "arcsinh", hyperbolic.asinh, complex_inverses.asinh),
    Row("acosh", "arccosh", hyperbolic.acosh, complex_inverses.acosh),
    Row("atanh", "arctanh", hyperbolic.atanh, complex_inverses.atanh),
    Row("erf", "", error_functions.erf),
    Row("erfc", "", error_functions.erfc),
    Row("gamma", "", gammas.gamma),
    Row("lgamma", "", gammas.lgamma),
    Row("", "hypot", powers.hypot, arity=2),
    Row("fmod", "", remainders.fmod, arity=2),
    Row("remainder", "", remainders.nearest_remainder, arity=2),
    Row("fma", "", pairs.fused_multiply_add, arity=3),
    Row("fabs", "fabs", Native("abs")),
    Row("copysign", "copysign", floats.copysign, arity=2),
    Row("", "signbit", floats.signbit),
    Row("nextafter", "nextafter", rounding.nextafter, arity=2),
    Row("ulp", "", rounding.ulp),
    Row("", "rint", native.rint),
    Row("isnan", "isnan", native.isnan, complexes.isnan),
    Row("isinf", "isinf", native.isinf, complexes.isinf),
    Row("isfinite", "isfinite", floats.isfinite, complexes.isfinite),
)
# fmt: on
_FOR_TYPE: dict[tuple[Function, str], Function] = {
    (rounding.nextafter, "float16"): rounding.next_half,
    (native.rint, "float64"): floats.rint,
    (native.trunc, "float64"): floats.trunc,
}
"""Where one type needs a function of its own."""


def apply(cx: Context, function: Function, type_: Scalar, *args: Value) -> Num:
    """A primitive or a library function, on operands of `type_`."""
    function = _FOR_TYPE.get((function, type_.dtype), function)
    if not isinstance(function, Native):
        return operators.in_library(cx, function, type_, *args)
    working = Scalar("float32") if type_.dtype == "float16" else type_
    operands = (convert(cx, convert(cx, arg, type_), working).value for arg in args)
    result = cx.b(function.name, *operands)
    if PRIMITIVES[function.name].result == "bool":
        return Num(BOOL, (result,))
    return convert(cx, Num(working, (result,)), type_)


def _register(function: Function, row: Row) -> None:
    @folding(function, arity=row.arity)
    def handler(cx: Context, *args: Value) -> Value:
        type_ = (float_type if row.complex else real_type)(cx, function, *args)
        written = row.complex if row.complex and type_.kind == "c" else row.real
        result = apply(cx, written, type_, *args)
        return Num(bool_type(function), result.parts) if result.type.kind == "b" else result


for _row in ROWS:
    _spellings = [(math, _row.python), (cmath, _row.python), *((np, n) for n in _row.numpy.split())]
    for _module, _name in _spellings:
        if hasattr(_module, _name):
            _register(getattr(_module, _name), _row)


def _register_log(function: Function, one: Function, two: Function) -> None:
    @folding(function)
    def handler(cx: Context, x: Value, base: Value | None = None, /) -> Value:
        args = (x,) if base is None else (x, base)
        return apply(cx, one if base is None else two, float_type(cx, function, *args), *args)


_register_log(math.log, logarithms.log, logarithms.log_base)
_register_log(cmath.log, complexes.log, complexes.log_base)


@folding(math.pow)
def _pow(cx: Context, x: Value, y: Value, /) -> Value:
    return operators.binary(cx, "pow", convert(cx, x, float_type(cx, math.pow, x, y)), y)


@folding(math.hypot)
def _hypot(cx: Context, *sides: Value) -> Value:
    return apply(cx, powers.hypot, float_type(cx, math.hypot, *sides), *sides)


@folding(math.dist)
def _dist(cx: Context, p: Value, q: Value, /) -> Value:
    first, second = indexing.unpack(cx, p), indexing.unpack(cx, q)
    if len(first) != len(second):
        raise cx.error("the two points of dist() must have the same number of dimensions")
    type_ = float_type(cx, math.dist, *first, *second)
    ends = zip(first, second, strict=True)
    sides = (operators.binary(cx, "sub", convert(cx, a, type_), b) for a, b in ends)
    return cx.call(Const(math.hypot), *sides)


@folding(cmath.phase)
def _phase(cx: Context, z: Value, /) -> Value:
    return apply(cx, complexes.phase, float_type(cx, cmath.phase, z), z)


@folding(cmath.polar)
def _polar(cx: Context, z: Value, /) -> Value:
    type_ = float_type(cx, cmath.polar, z)
    return Tup(tuple(apply(cx, part, type_, z) for part in (complexes.absolute, complexes.phase)))


@folding(cmath.rect)
def _rect(cx: Context, r: Value, phi: Value, /) -> Value:
    type_ = float_type(cx, math.hypot, r, phi)
    result = cx.call_library(complexes.rect, convert(cx, r, type_), convert(cx, phi, type_))
    assert isinstance(result, Num)
    return Num(complex_of(type_), result.parts)
