"""Fixed-width numbers for plain Python, written from the language's rules and not from our code.

A type is a name: `bool`, `int` and `float` are Python's own, weak as in NEP 50, and the rest are
NumPy's. Integers are computed exactly and then wrapped. Floats are computed by NumPy.
"""

from __future__ import annotations

import math
import operator
from contextvars import ContextVar
from fractions import Fraction
from functools import cache

import numpy as np

WEAK = ("bool", "int", "float")
INTEGERS = ("int", *(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")))
FLOATS = ("float", "float32", "float64")
BOOLS = ("bool", "bool_")
TYPES = (*BOOLS, *INTEGERS, *FLOATS)
DTYPES = {t: np.dtype({"int": "int32", "float": "float32"}.get(t, t)) for t in TYPES}
LIMITS = {t: (int(np.iinfo(DTYPES[t]).min), int(np.iinfo(DTYPES[t]).max)) for t in INTEGERS}

is_loose: ContextVar[bool] = ContextVar("is_loose", default=False)
"""Set once a float result is one that a device may round differently."""


class Undecided(BaseException):
    """The language gives this run no one meaning, so there is nothing to compare."""


def _rank(type_: str) -> int:
    return (type_ in INTEGERS) + 2 * (type_ in FLOATS)


@cache
def promote(a: str, b: str) -> str:
    if a in WEAK and b in WEAK:
        return max(a, b, key=_rank)
    if {a, b} == {"int", "bool_"}:
        return "int"  # NumPy's answer is the default integer
    samples = {"bool": False, "int": 0, "float": 0.0}
    result = np.result_type(*(samples.get(t, DTYPES[t]) for t in (a, b))).name
    if result == "float64" and all(DTYPES[t].itemsize < 8 for t in (a, b)):
        return "float32"
    return "bool_" if result == "bool" else result


def wrap(value: int, type_: str) -> int:
    low, high = LIMITS[type_]
    return (value - low) % (high - low + 1) + low


class Number:
    """`is_literal` says that it comes from literals alone, so it may have kept full precision."""

    __slots__ = ("is_literal", "type", "unrounded", "value")

    def __init__(self, type_: str, value, is_literal: bool = False) -> None:
        self.type, self.value, self.is_literal = type_, value, is_literal
        self.unrounded: Fraction | None = None
        """Of a float product, which a sum may use instead."""

    def __repr__(self) -> str:
        return f"{self.type}({self.value})"

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def to(self, type_: str) -> Number:
        """A NumPy integer wraps into another. Python's ints, and all floats, have to fit."""
        value, is_literal = self.value, self.is_literal and type_ in WEAK
        if type_ in BOOLS:
            return Number(type_, bool(value), type_ == "bool")
        if type_ in FLOATS:
            source = value if self.type in FLOATS else DTYPES[self.type].type(value)
            result = Number(type_, float(DTYPES[type_].type(source)), is_literal)
            if is_literal and result.value != value == value and self.type == "int":
                raise Undecided("a constant may or may not have been rounded")
            result.unrounded = self.unrounded if DTYPES[type_] == DTYPES[self.type] else None
            return _watch_denormal(result)
        low, high = LIMITS[type_]
        if self.type in FLOATS:
            if not math.isfinite(value) or not low <= int(value) <= high:
                raise ValueError(f"{value} as {type_}")
        elif "int" in (self.type, type_) and not low <= value <= high:
            raise OverflowError(f"{value} as {type_}")
        return Number(type_, wrap(int(value), type_), is_literal)

    def _unary(self, function) -> Number:
        if self.type in FLOATS:
            return Number(self.type, function(self.value), self.is_literal)
        if self.type == "bool_":
            return Number("bool_", bool(function(np.bool_(self.value))))
        return _integer(promote(self.type, "int"), function(int(self.value)), self.is_literal)

    def __neg__(self) -> Number:
        return self._unary(operator.neg)

    def __invert__(self) -> Number:
        return self._unary(operator.invert)

    def __abs__(self) -> Number:
        return self._unary(abs)

    def __divmod__(self, other: Number) -> tuple[Number, Number]:
        return self // other, self % other

    def bit_count(self) -> Number:
        return Number("int", int(self.value).bit_count(), self.is_literal)

    def bit_length(self) -> Number:
        return Number("int", int(self.value).bit_length(), self.is_literal)


def literal(value: bool | int | float) -> Number:
    return Number(type(value).__name__, value, True)


def _integer(type_: str, exact: int, is_literal: bool) -> Number:
    value = wrap(exact, type_)
    if is_literal and value != exact:
        raise Undecided("a constant may or may not have wrapped")
    return Number(type_, value, is_literal)


def _watch_denormal(number: Number) -> Number:
    if 0 < abs(number.value) < 2.0 ** (-1022 if number.type == "float64" else -126):
        is_loose.set(True)
    return number


def _arithmetic(name: str, left: Number, right: Number) -> Number:
    type_, function = promote(left.type, right.type), getattr(operator, f"__{name}__")
    if type_ in BOOLS and (type_ == "bool_" or name in ("and", "or", "xor")):
        return Number(type_, bool(function(np.bool_(left.value), right.value)), type_ == "bool")
    if name == "truediv":
        if type_ in ("bool", "int") and not right:
            raise ZeroDivisionError
        type_ = promote(type_, "float")
    if type_ in FLOATS:
        return _on_floats(name, type_, left, right)
    type_ = promote(type_, "int")
    if type_ == "int" and any(wrap(n.value, "int") != n.value for n in (left, right)):
        if name not in ("and", "or") or not (left.is_literal and right.is_literal):
            raise Undecided("a constant may or may not have wrapped")
        return literal(function(left.value, right.value))  # too wide to be anything but constant
    x, y, bits = left.to(type_).value, right.to(type_).value, DTYPES[type_].itemsize * 8
    is_literal = left.is_literal and right.is_literal
    if name in ("lshift", "rshift") and (y > bits or (y < 0 and type_ != "int")):
        y = bits
    if name != "pow":
        return _integer(type_, function(x, y), is_literal)
    if y < 0:
        raise Undecided("it may be a float") if right.is_literal else ValueError("negative power")
    return _integer(type_, x ** min(y, 64) if is_literal else pow(x, y, 1 << bits), is_literal)


def _on_floats(name: str, type_: str, left: Number, right: Number) -> Number:
    function, real = getattr(operator, f"__{name}__"), DTYPES[type_].type
    x, y = left.to(type_), right.to(type_)
    value = float(function(real(x.value), real(y.value)))
    result = Number(type_, value, left.is_literal and right.is_literal)
    if result.is_literal and value == value != function(np.float64(left.value), right.value):
        raise Undecided("a constant may or may not have been rounded")
    if name == "truediv" and abs(math.frexp(y.value)[0]) not in (0, 0.5):
        is_loose.set(is_loose.get() or math.isfinite(y.value))
    elif name == "mul" and math.isfinite(x.value) and math.isfinite(y.value):
        if (product := Fraction(x.value) * Fraction(y.value)) != value:
            result.unrounded = product
    elif name in ("add", "sub") and (x.unrounded or y.unrounded):
        is_loose.set(True)  # multiply-add may fuse
    return _watch_denormal(result)


def _comparison(name: str, left: Number, right: Number) -> Number:
    type_ = promote(left.type, right.type)
    if left.type in FLOATS or right.type in FLOATS:  # integers compare by value
        left, right = left.to(type_), right.to(type_)
    truth = getattr(operator, name)(left.value, right.value)
    return literal(truth) if type_ in WEAK else Number("bool_", truth)


def _define(names: str, rule) -> None:
    for name in names.split():
        setattr(Number, f"__{name}__", lambda x, y, name=name: rule(name, x, y))


_define("add sub mul truediv floordiv mod pow lshift rshift and or xor", _arithmetic)
_define("eq ne lt le gt ge", _comparison)
