"""Fixed-width numbers for plain Python, written from the language's rules and not from our code.

A type is a name: `bool`, `int`, `float` and `complex` are Python's own, weak as in NEP 50, and the
rest are NumPy's. Integers are computed exactly and then wrapped. Floats are computed by NumPy, and
complex numbers part by part.
"""

from __future__ import annotations

import math
import operator
from contextvars import ContextVar
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache

import numpy as np

STRONG = {"bool": "bool_", "int": "int32", "float": "float32", "complex": "complex64"}
"""For each weak type, NumPy's of the same width."""
WEAK = tuple(STRONG)
BOOLS = ("bool", "bool_")
INTEGERS = ("int", *(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")))
FLOATS = ("float", "float16", "float32", "float64")
PARTS = {"complex": "float", "complex64": "float32", "complex128": "float64"}
COMPLEXES = tuple(PARTS)
REALS = (*BOOLS, *INTEGERS, *FLOATS)
TYPES = (*REALS, *COMPLEXES)
DTYPES = {t: np.dtype(getattr(np, STRONG.get(t, t))) for t in TYPES}
WIDE = ("int64", "uint64", "float64", "complex128")
LIMITS = {t: (int(np.iinfo(DTYPES[t]).min), int(np.iinfo(DTYPES[t]).max)) for t in INTEGERS}


@dataclass
class Rounding:
    """Notices whether a run has met a float result that a device may round differently."""

    is_loose: bool = False
    inexact_products: set[float] = field(default_factory=set)
    """By magnitude. A sum may take such a product unrounded, however it got there."""


rounding: ContextVar[Rounding] = ContextVar("rounding")


class Undecided(BaseException):
    """The language gives this run no one meaning, so there is nothing to compare."""


def _rank(type_: str) -> int:
    return (type_ in INTEGERS) + 2 * (type_ in FLOATS) + 3 * (type_ in COMPLEXES)


@cache
def _numpy_result(a: str, b: str) -> str:
    samples = {"bool": False, "int": 0, "float": 0.0, "complex": 0j}
    result = np.result_type(*(samples.get(t, DTYPES[t]) for t in (a, b))).name
    return "bool_" if result == "bool" else result


@cache
def promote(a: str, b: str) -> str:
    if a in WEAK and b in WEAK:
        return max(a, b, key=_rank)
    if {a, b} == {"int", "bool_"}:
        return "int"  # NumPy's answer is the default integer
    result = _numpy_result(a, b)
    if a not in WIDE and b not in WIDE:
        return {"float64": "float32", "complex128": "complex64"}.get(result, result)
    return result


def wrap(value: int, type_: str) -> int:
    low, high = LIMITS[type_]
    return (value - low) % (high - low + 1) + low


class Number:
    """`is_literal` says that it comes from literals alone, so it may have kept full precision."""

    __slots__ = ("is_literal", "type", "value")

    def __init__(self, type_: str, value, is_literal: bool = False) -> None:
        self.type, self.value, self.is_literal = type_, value, is_literal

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
        if type_ in COMPLEXES:
            return from_parts(type_, self.real, self.imag)
        if self.type in COMPLEXES:
            raise TypeError(f"{self} as {type_}")
        if type_ in FLOATS:
            source = value if self.type in FLOATS else DTYPES[self.type].type(value)
            result = Number(type_, float(DTYPES[type_].type(source)), is_literal)
            if is_literal and result.value != value == value and self.type == "int":
                raise Undecided("a constant may or may not have been rounded")
            return _watch_denormal(result)
        low, high = LIMITS[type_]
        if self.type in FLOATS:
            if not math.isfinite(value) or not low <= int(value) <= high:
                raise ValueError(f"{value} as {type_}")
        elif "int" in (self.type, type_) and not low <= value <= high:
            raise OverflowError(f"{value} as {type_}")
        return Number(type_, wrap(int(value), type_), is_literal)

    @property
    def real(self) -> Number:
        return Number(PARTS.get(self.type, self.type), self.value.real, self.is_literal)

    @property
    def imag(self) -> Number:
        return Number(PARTS.get(self.type, self.type), self.value.imag, self.is_literal)

    def conjugate(self) -> Number:
        return Number(self.type, self.value.conjugate(), self.is_literal)

    def _unary(self, function) -> Number:
        if self.type in FLOATS or self.type in COMPLEXES:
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


def literal(value: complex) -> Number:
    return Number(type(value).__name__, value, True)


def from_parts(type_: str, real: Number, imag: Number) -> Number:
    real, imag = real.to(PARTS[type_]), imag.to(PARTS[type_])
    return Number(type_, complex(real.value, imag.value), real.is_literal and imag.is_literal)


def _integer(type_: str, exact: int, is_literal: bool) -> Number:
    value = wrap(exact, type_)
    if is_literal and value != exact:
        raise Undecided("a constant may or may not have wrapped")
    return Number(type_, value, is_literal)


def _watch_denormal(number: Number) -> Number:
    """A device may flush a denormal float32 or float64. No float16 is as small as those."""
    if 0 < abs(number.value) < 2.0 ** (-1022 if number.type == "float64" else -126):
        rounding.get().is_loose = True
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
    if type_ in COMPLEXES:
        return _on_complex(name, type_, left, right)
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
    if type_ != "float16":  # a multiply and an add of the wider types may fuse
        seen = rounding.get()
        if name == "mul" and math.isfinite(x.value) and math.isfinite(y.value):
            if Fraction(x.value) * Fraction(y.value) != value:
                seen.inexact_products.add(abs(value))
        elif name in ("add", "sub"):
            seen.is_loose |= not seen.inexact_products.isdisjoint((abs(x.value), abs(y.value)))
    return _watch_denormal(result)


def _on_complex(name: str, type_: str, left: Number, right: Number) -> Number:
    """A real operand is first made complex, as in NumPy, which shows in NaN and signed zeros."""
    function = getattr(operator, f"__{name}__")
    x, y = left.to(type_), right.to(type_)
    if name in ("add", "sub"):
        parts = function(x.real, y.real), function(x.imag, y.imag)
    elif name == "mul":
        parts = x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real
    elif name == "truediv" and not y:
        parts = x.real / abs(y.real), x.imag / abs(y.real)
    elif name == "truediv" and not y.imag:
        zero = y.imag / y.real  # Smith's method, which here rounds only once
        parts = (x.real + x.imag * zero) / y.real, (x.imag - x.real * zero) / y.real
    else:
        raise Undecided("only a bound on its error is promised")
    result = from_parts(type_, *parts)
    if result.is_literal:
        folded = complex(function(np.complex128(left.value), np.complex128(right.value)))
        if repr(folded) != repr(result.value):
            raise Undecided("a constant may or may not have been folded")
    return result


def _comparison(name: str, left: Number, right: Number) -> Number:
    """Python's own numbers, and all integers, compare by value. The rest are NumPy's business."""
    if left.type in WEAK and right.type in WEAK:
        return literal(getattr(operator, name)(left.value, right.value))
    type_ = _numpy_result(left.type, right.type)
    if max(_rank(left.type), _rank(right.type)) > _rank("int"):
        left, right = left.to(type_), right.to(type_)
    return Number("bool_", getattr(operator, name)(left.value, right.value))


def _define(names: str, rule) -> None:
    for name in names.split():
        setattr(Number, f"__{name}__", lambda x, y, name=name: rule(name, x, y))


_define("add sub mul truediv floordiv mod pow lshift rshift and or xor", _arithmetic)
_define("eq ne lt le gt ge", _comparison)
