"""What numeric Python commonly borrows from `operator`, `typing` and NumPy's array functions."""

from __future__ import annotations

import operator
import typing
from collections.abc import Callable
from enum import Enum, IntFlag
from typing import Any

import numpy as np

from cthreads.abi import Scalar
from cthreads.frontend import comparisons, indexing, operators, prelude
from cthreads.frontend.constants import lift
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import constant, expect_number, settle
from cthreads.frontend.promotion import RANKS
from cthreads.frontend.registry import ARRAY_METHODS, intrinsic, method
from cthreads.frontend.values import Const, Items, Member, Value, View, describe
from cthreads.lang.memory import local
from cthreads.lang.types import element_of

DOUBLE = Const(np.float64)


def _operator(name: str) -> Callable[..., Value]:
    if name in ("neg", "pos", "invert"):
        return lambda cx, x, /: operators.unary(cx, name, x)
    apply = operators.compare if name in ("eq", "ne", "lt", "le", "gt", "ge") else operators.binary
    return lambda cx, x, y, /: apply(cx, name, x, y)


for _name in operators.SYMBOLS:
    intrinsic(getattr(operator, f"__{_name}__"))(_operator(_name))


@intrinsic(typing.cast)
def _cast(cx: Context, type_: Value, value: Value, /) -> Value:
    return value


@intrinsic(map)
def _map(cx: Context, function: Value, iterable: Value, /) -> Value:
    items = indexing.iterate(cx, iterable)
    return Items(items.count, lambda k: cx.call(function, items.item(k)), items.unrolls)


def _limits(function: Any) -> Callable[..., Value]:
    def handler(cx: Context, dtype: Value, /) -> Value:
        try:
            return Const(function(getattr(dtype, "obj", ())))
        except (TypeError, ValueError):
            raise cx.error(f"np.{function.__name__}() cannot take {describe(dtype)}") from None

    return handler


intrinsic(np.iinfo)(_limits(np.iinfo))
intrinsic(np.finfo)(_limits(np.finfo))


def _numpys(cx: Context, dtype: Value) -> Value:
    """To NumPy, `int` and `float` name its 64-bit types."""
    is_type = isinstance(dtype, Const) and isinstance(element_of(dtype.obj), Scalar)
    if not isinstance(dtype, Const) or not is_type:
        raise cx.error(f"{describe(dtype)} is not a number type")
    return Const(np.dtype(dtype.obj).type)


@intrinsic(np.zeros, np.empty)
def _zeros(cx: Context, shape: Value, dtype: Value = DOUBLE) -> Value:
    return cx.call(Const(local), _numpys(cx, dtype), shape)


@method(np.generic.astype)
def _astype(cx: Context, value: Value, dtype: Value, /) -> Value:
    return cx.call(_numpys(cx, dtype), value)


@method(np.generic.item)
def _item(cx: Context, value: Value, /) -> Value:
    """A number of 64 bits stays as wide, since Python's own would hold it."""
    type_ = expect_number(cx, value)
    if type_.part.size == 8 or type_.dtype == "uint32":
        return value
    return cx.call(Const((bool, int, float, complex)[RANKS[type_.kind]]), value)


def _elements(cx: Context, array: Value, name: str) -> Scalar:
    if not isinstance(array, View) or not isinstance(array.element, Scalar):
        raise cx.error(f"{name}() needs an array of numbers, not {describe(array)}")
    return array.element


def _array_sum(cx: Context, array: Value, /) -> Value:
    """NumPy adds integers in 64 bits, and halves in 32."""
    element = _elements(cx, array, "sum")
    wide = {"b": "int64", "i": "int64", "u": "uint64"}.get(element.kind)
    zero = constant(cx, 0, Scalar(wide or ("float32" if element.size == 2 else element.dtype)))
    total = cx.call(Const(prelude.fold), array, Const(operator.add), zero)
    return cx.call(Const(np.float16), total) if element.dtype == "float16" else total


def _array_extreme(pick: np.ufunc) -> Callable[..., Value]:
    def handler(cx: Context, array: Value, /) -> Value:
        _elements(cx, array, pick.__name__[:3])
        return cx.call(Const(prelude.array_extreme), array, Const(pick), Const(pick.__name__[:3]))

    return handler


for _function, _handler in {
    np.sum: _array_sum,
    np.min: _array_extreme(np.minimum),
    np.max: _array_extreme(np.maximum),
}.items():
    ARRAY_METHODS[_function.__name__] = _function
    intrinsic(_function)(_handler)


@intrinsic(np.dot)
def _dot(cx: Context, x: Value, y: Value, /) -> Value:
    if not all(isinstance(v, View) and len(v.shape) == 1 for v in (x, y)):
        raise cx.error("np.dot() needs two 1-D arrays in a kernel")
    return cx.call(Const(prelude.dot), x, y)


def member_by_value(cls: type[Enum], cx: Context, value: Value, /) -> Value:
    """`cls(value)`. A member that is a number as well stays that number."""
    b, place = cx.b, cx.b.constant(-1)
    for k, member in enumerate(cls):
        place = b("select", comparisons.equal(cx, value, lift(cx, member.value)), k, place)
    if not issubclass(cls, IntFlag):  # which takes any combination
        text = f"{{}} is not a valid {cls.__name__}"
        cx.check(b("below", place, len(cls)), ValueError, text, settle(cx, value).value)
    return cx.call(Const(int), value) if issubclass(cls, int) else Member(cls, place)
