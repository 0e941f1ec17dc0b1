"""Arithmetic and comparison of numbers, with Python's meaning at a fixed width."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from xdsl.ir import SSAValue

from cthreads.abi import BOOL, FLOAT, INT, Scalar
from cthreads.frontend import exact, prelude
from cthreads.frontend.context import Context
from cthreads.frontend.math_calls import apply
from cthreads.frontend.numbers import (
    constant,
    convert,
    expect_number,
    materialize,
    may_be_pythons,
    note_deliberate_width,
    note_integer_call,
    note_precision,
    number_type,
    static_number,
    truth,
)
from cthreads.frontend.promotion import full_width, inexact, promote, rules, widening
from cthreads.frontend.values import Const, Num, Value
from cthreads.ir.math_kinds import MathKind
from cthreads.ir.primitives import constant_of, definition
from cthreads.ir.types import F32, type_of

SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "lshift": "<<",
    "rshift": ">>",
    "and": "&",
    "or": "|",
    "xor": "^",
    "matmul": "@",
    "neg": "-",
    "pos": "+",
    "invert": "~",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}
"""Operators by the names that their special methods have."""

GROWING = ("add", "sub", "mul", "pow", "lshift")
"""The operators whose result can need more bits than their operands have."""
_BITWISE = ("and", "or", "xor")
_RING = ("add", "sub", "mul", *_BITWISE)
_KINDS = {
    **dict.fromkeys((*_BITWISE, "lshift", "rshift", "invert"), "biu"),
    **dict.fromkeys(("floordiv", "mod", "lt", "le", "gt", "ge"), "biuf"),
    "matmul": "",
}
MAX_CONSTANT_BITS = 4096
HALF_POWERS = {
    0.5: MathKind.POW_HALF,
    -0.5: MathKind.POW_MINUS_HALF,
    1.5: MathKind.POW_THREE_HALVES,
    -1.5: MathKind.POW_MINUS_THREE_HALVES,
}
"""Quicker functions for `x ** c`, by the constant c."""
MULTIPLIED_POWERS = {"i": range(65), "u": range(65), "f": range(-2, 5), "c": range(5)}
"""Beyond these, repeated multiplication is too long or, for floats, too inexact."""


def python_operator(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(operator, f"__{name}__")
    return function


def _common_type(cx: Context, name: str, *values: Value) -> Scalar:
    types = [expect_number(cx, value, f"`{SYMBOLS[name]}`") for value in values]
    common = promote(types[0], types[-1])
    if common.kind not in _KINDS.get(name, "biufc"):
        raise cx.error(f"`{SYMBOLS[name]}` is not defined for {' and '.join(map(str, types))}")
    return common


def binary(cx: Context, name: str, left: Value, right: Value) -> Value:
    return note_precision(cx, _note_python_int(cx, _binary(cx, name, left, right)), left, right)


def _note_python_int(cx: Context, result: Value) -> Value:
    """A simulation reports a wrap of Python's ints, and not one of NumPy's."""
    if isinstance(result, Num) and result.type.weak and result.type.dtype == "int64":
        cx.python_ints[cx.location] = None
    return result


def _binary(cx: Context, name: str, left: Value, right: Value) -> Value:
    type_ = _common_type(cx, name, left, right)
    if (folded := _fold(cx, name, left, right)) is not None:
        return Const(folded, computed=True)
    is_narrow = type_.kind in "iu" and type_.size < 4
    if name in GROWING and is_narrow and may_be_pythons(left) and may_be_pythons(right):
        cx.warn(
            f"an operand here is an int on one path and a {type_} on another; {cx.subject} makes "
            f"it a {type_} on both, so this may wrap where Python would not. Convert with int(...)"
        )
    if type_.kind == "b":
        name, type_ = _on_bools(cx, name, type_)
    if name == "pow":
        return _power(cx, left, right, type_)
    if name == "truediv" and type_.kind in "biu":
        if type_.weak:
            _check_divisor(cx, right, "division by zero")
        type_ = inexact(type_)
    if type_.kind == "c":
        return _on_complex(cx, name, left, right, type_)
    x, y = (convert(cx, value, type_, wraps=name in _RING) for value in (left, right))
    if type_.kind == "f" and name in ("floordiv", "mod"):
        return apply(cx, MathKind(name), type_, x, y)
    return Num(type_, (_on_reals(cx, name, type_, x.value, y.value),))


def check_accumulator(cx: Context, name: str, old: Value, new: Value) -> None:
    """Note a step such as `s += a[k]` from Python's own number. Warn if it gives 8 or 16 bits."""
    was_weak = (type_ := number_type(old)) is not None and type_.weak
    if was_weak and isinstance(new, Num) and not new.type.weak and rules().is_numpys:
        cx.absorbing_steps.add(new.value)
    if not may_be_pythons(old) or not isinstance(new, Num) or new.type.size > 2:
        return
    if new.type.kind in "iu" and name in GROWING:
        fate, fix = f"wraps past {new.type.limits[1]}", "int"
    elif new.type.kind == "f" and name in ("add", "sub"):
        fate, fix = "keeps only 3 digits", "float"
    else:
        return
    cx.warn(
        f"this total starts as a Python number, but takes the type {new.type} from its terms, as "
        f"in NumPy, and so {fate}; convert each term with {fix}(...)"
    )
    cx.deliberate.add(new.value)  # so that it is not blamed again where it is widened


def _fold(cx: Context, name: str, left: Value, right: Value) -> Any:
    """Fold an operator on two constants, as Python does or, for floats, as NumPy does.

    Returns None if it cannot, which leaves any error to happen at run time.
    """
    if not isinstance(left, Const) or not isinstance(right, Const):
        return None
    x, y = left.obj, right.obj
    if isinstance(x, int) and isinstance(y, int):
        bits = {"pow": (abs(x).bit_length() - 1) * y, "lshift": y if x else 0}.get(name, 0)
        if max(bits, x.bit_length() + y.bit_length()) > MAX_CONSTANT_BITS:
            raise cx.error(f"this constant would need more than {MAX_CONSTANT_BITS} bits")
    try:
        if isinstance(x, int) and isinstance(y, int):
            return python_operator(name)(x, y)
        wide = np.complex128 if isinstance(x, complex) or isinstance(y, complex) else np.float64
        with np.errstate(all="ignore"):
            return python_operator(name)(wide(x), wide(y)).item()
    except (ArithmeticError, ValueError):
        return None


def _on_bools(cx: Context, name: str, type_: Scalar) -> tuple[str, Scalar]:
    if name in _BITWISE:
        return name, type_
    if type_.weak:
        return name, full_width(INT)
    if name == "sub":
        raise cx.error("NumPy's bools cannot be subtracted", "use int(...) on one of them, or `^`")
    if name in ("add", "mul"):
        return "or" if name == "add" else "and", type_
    return name, Scalar("int8")


def _check_divisor(cx: Context, divisor: Value, text: str) -> None:
    if isinstance(divisor, Const):
        is_nonzero = cx.b.constant(divisor.obj != 0, BOOL)
    else:
        is_nonzero = convert(cx, divisor, BOOL).value
    cx.check(is_nonzero, ZeroDivisionError, text)


def _on_reals(cx: Context, name: str, type_: Scalar, x: SSAValue, y: SSAValue) -> SSAValue:
    b = cx.b
    if name in _RING:
        return b(name, x, y)
    if name == "truediv":
        return _divide(cx, x, y)
    if name in ("floordiv", "mod"):
        primitive = name if type_.kind == "i" else {"floordiv": "quot", "mod": "rem"}[name]
        if rules().is_numpys and not type_.weak:  # NumPy's integers give zero, and only warn
            is_zero = b("eq", y, 0)
            return b("select", is_zero, 0, b(primitive, x, b("select", is_zero, 1, y)))
        _check_divisor(cx, Num(type_, (y,)), "integer division or modulo by zero")
        return b(primitive, x, y)
    if type_.weak:
        cx.check(b("le", 0, y), ValueError, "negative shift count {}", y)
    width = type_.size * 8
    is_short = b("below" if type_.kind == "i" else "lt", y, width)
    if name == "lshift" and (constant_of(y) or 0) >= width:
        cx.warn(
            f"this shift is worked out in {width} bits, and loses all of them"
            + (f"; widen the operand first, as in {widening(type_)}(a) << b" if width < 64 else "")
        )
    if name == "rshift" and type_.kind == "i":
        return b("shr", x, b("select", is_short, y, width - 1))
    return b("select", is_short, b("shl" if name == "lshift" else "shr", x, y), 0)


def _divide(cx: Context, x: SSAValue, y: SSAValue) -> SSAValue:
    """Divide two floats, with correct rounding.

    `fast_math` and the math library, which allows for the error, get the driver's faster division.
    """
    b, type_ = cx.b, type_of(x)
    if type_.size == 8 or not (cx.options.fast_math or cx.is_library):
        return b("div", x, y)
    return b.convert(b("native_div", b.convert(x, F32), b.convert(y, F32)), type_)


def _on_complex(cx: Context, name: str, left: Value, right: Value, type_: Scalar) -> Value:
    b = cx.b
    if name == "mul" and expect_number(cx, left).kind != "c":
        left, right = right, left
    x = convert(cx, left, type_)
    # NumPy makes a real factor complex, which can change the sign of a zero or make a NaN.
    may_scale = cx.is_library or cx.options.fast_math
    if name in ("mul", "truediv") and expect_number(cx, right).kind != "c" and may_scale:
        scale = convert(cx, right, type_.part).value
        return Num(type_, tuple(_on_reals(cx, name, type_.part, p, scale) for p in x.parts))
    y = convert(cx, right, type_)
    if name == "truediv":
        return apply(cx, MathKind.DIV, type_, x, y)
    if name != "mul":
        return Num(type_, tuple(b(name, p, q) for p, q in zip(x.parts, y.parts, strict=True)))
    (p, q), (r, s) = x.parts, y.parts
    # A sum's second product is the one that is fused, so these round as NumPy's loops do.
    real = b("add", b("mul", b("neg", q), s), b("mul", p, r))
    return Num(type_, (real, b("add", b("mul", q, r), b("mul", p, s))))


def _power(cx: Context, base: Value, exponent: Value, type_: Scalar) -> Value:
    known = static_number(exponent)
    if type_ == full_width(INT) and _is_negated(exponent):
        is_defined = cx.b("or", truth(cx, base), cx.b("not", truth(cx, exponent)))
        cx.check(is_defined, ZeroDivisionError, "zero cannot be raised to a negative power")
        type_ = full_width(FLOAT)
    if type_.kind == "f" and static_number(base) == -1 and expect_number(cx, exponent).kind in "iu":
        # The exponent's parity would be lost if it were rounded to a float.
        is_odd = cx.b.convert(cx.b("and", materialize(cx, exponent).value, 1), BOOL)
        sign = Num(INT, (cx.b("select", is_odd, cx.b.constant(-1), 1),))
        return note_deliberate_width(cx, convert(cx, sign, type_))
    x = convert(cx, base, type_)
    if isinstance(known, int | float) and known in MULTIPLIED_POWERS[type_.kind]:
        product = _multiplied(cx, x, abs(int(known)))
        return product if known >= 0 else binary(cx, "truediv", Const(1), product)
    if type_.kind in "iu":
        y = convert(cx, exponent, type_)
        return note_integer_call(cx, "pow", cx.call(Const(prelude.integer_power), x, y), x, y)
    if type_.kind == "f" and isinstance(known, float) and known in HALF_POWERS:
        return apply(cx, HALF_POWERS[known], type_, x)
    return apply(cx, MathKind.POW, type_, x, exponent)


def _is_negated(exponent: Value) -> bool:
    """Whether an `int` to this power counts as a float, as in `2 ** -1` and `2 ** -k`."""
    if isinstance(known := static_number(exponent), int):
        return known < 0
    is_run_time = rules().is_numpys and isinstance(exponent, Num)
    return is_run_time and definition(cast(Num, exponent).value)[0] == "neg"


def _multiplied(cx: Context, x: Num, exponent: int) -> Value:
    if exponent < 2:
        return x if exponent else constant(cx, 1, x.type)
    half = _multiplied(cx, x, exponent // 2)
    square = binary(cx, "mul", half, half)
    return binary(cx, "mul", square, x) if exponent % 2 else square


def unary(cx: Context, name: str, value: Value) -> Value:
    type_ = _common_type(cx, name, value)
    if isinstance(value, Const):
        number = int(value.obj) if type_.kind == "b" else value.obj
        return Const(python_operator(name)(number), value.computed)
    if type_.kind == "b":
        if not type_.weak and name != "invert":
            raise cx.error(f"`{SYMBOLS[name]}` is not defined for NumPy's bools", "use int(...)")
        value = convert(cx, value, INT) if type_.weak else value
    x = materialize(cx, value)
    if name == "pos":
        return x
    _note_python_int(cx, x)
    return Num(x.type, tuple(cx.b("not" if name == "invert" else "neg", p) for p in x.parts))


def compare(cx: Context, name: str, left: Value, right: Value) -> Value:
    type_ = _common_type(cx, name, left, right)
    if isinstance(left, Const) and isinstance(right, Const):
        return Const(python_operator(name)(left.obj, right.obj))
    if name in ("gt", "ge"):
        name, left, right = "lt" if name == "gt" else "le", right, left
    result = Scalar("bool", type_.weak)
    if _compares_by_value(expect_number(cx, left), expect_number(cx, right)):
        return Num(result, (exact.compare(cx, name, left, right),))
    x, y = (convert(cx, value, type_).parts for value in (left, right))
    tests = [cx.b(name, p, q) for p, q in zip(x, y, strict=True)]
    return Num(
        result, (cx.b("and" if name == "eq" else "or", *tests) if len(tests) > 1 else tests[0],)
    )


def _compares_by_value(a: Scalar, b: Scalar) -> bool:
    """Whether Python compares an integer with the other number without first rounding it.

    NumPy rounds an `int` to the type of its own float, and its 64-bit integers to float64.
    """
    integer, other = (a, b) if a.kind in "biu" else (b, a)
    if integer.kind not in "biu" or other.kind in "biu":
        return integer.kind in "biu"
    return other.weak if integer.weak else integer.size < 8


def select(cx: Context, condition: SSAValue, first: Value, second: Value) -> Num:
    type_ = promote(expect_number(cx, first), expect_number(cx, second))
    pairs = zip(convert(cx, first, type_).parts, convert(cx, second, type_).parts, strict=True)
    return Num(type_, tuple(cx.b("select", condition, x, y) for x, y in pairs))
