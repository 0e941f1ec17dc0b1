"""Operators and ufuncs on arrays: the function of numbers, applied to each element."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from cthreads.frontend import operators
from cthreads.frontend.arrays import masks, results, shapes
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import convert, expect_number, number_type, static_number
from cthreads.frontend.promotion import promote, strong
from cthreads.frontend.values import Const, Indices, Range, Tup, Value, View

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def apply(cx: Context, function: Callable[..., Value], what: str, *operands: Value) -> Value:
    """Apply a function of numbers to operands that are broadcast together.

    An operand that is no array, tuple or list is passed to it as it is.
    """
    arrays = {
        k: results.as_array(cx, operand, what)
        for k, operand in enumerate(operands)
        if isinstance(operand, View | Tup | Range)
    }
    if not arrays:
        return function(*operands)
    if masked := masks.applied(cx, function, [arrays.get(k, x) for k, x in enumerate(operands)]):
        return masked
    shape = shapes.common_shape(cx, [array.shape for array in arrays.values()])
    for k, array in arrays.items():
        if len(array.shape) < len(shape) or any(shapes.is_same(n, 1) for n in array.shape):
            arrays[k] = results.reusable(cx, array)
    spread = {k: shapes.broadcast(cx, array, shape) for k, array in arrays.items()}
    types = [*map(results.element_type, arrays.values()), *filter(None, map(number_type, operands))]
    if any(type_.kind in "fc" and type_.part.size == 8 for type_ in types):
        for array in arrays.values():
            cx.inference.meet_double(array)
    meets_double = any(type_.part.size == 8 for type_ in types)

    def operand_at(k: int, indices: Indices) -> Value:
        if k not in spread:
            return operands[k]
        item, element = results.element_at(cx, spread[k], indices), results.element_type(spread[k])
        if element.weak and meets_double:
            element = results.as_double(element)
        return convert(cx, item, strong(element))

    def at(indices: Indices) -> Value:
        return function(*(operand_at(k, indices) for k in range(len(operands))))

    return results.computed(cx, shape, at, aligned=list(arrays.values()))


def operator(cx: Context, name: str, *operands: Value) -> Value:
    """An operator, by the name of its special method, of which an operand is an array."""
    what = f"`{operators.SYMBOLS[name]}`"
    for operand in operands:
        if not isinstance(operand, View | Tup | Range):
            expect_number(cx, operand, what)
    if name == "pow" and cx.is_whole and _is_square_of_bools(*operands):
        return cx.call(Const(np.square), operands[0])
    if len(operands) == 1:
        function: Callable[..., Value] = operators.unary
    elif name in _COMPARISONS:
        function = operators.compare
    else:
        function = binary_of_numbers
    return apply(cx, partial(function, cx, name), what, *operands)


def _is_square_of_bools(base: Value, exponent: Value) -> bool:
    """NumPy computes `a ** 2` as `np.square(a)`, whose dtype differs from a power's for bools."""
    is_two = isinstance(exponent, Const) and type(exponent.obj) is int and exponent.obj == 2
    return is_two and isinstance(base, View) and results.element_type(base).kind == "b"


def binary_of_numbers(cx: Context, name: str, x: Value, y: Value) -> Value:
    """An arithmetic operator on one element of each operand."""
    return (divide_quietly if name in ("floordiv", "mod") else operators.binary)(cx, name, x, y)


def divide_quietly(cx: Context, name: str, x: Value, y: Value) -> Value:
    """`x // y` or `x % y` as NumPy has them for arrays, where an integer over zero gives zero."""
    type_ = promote(expect_number(cx, x), expect_number(cx, y))
    if type_.kind in "fc" or static_number(y):
        return operators.binary(cx, name, x, y)
    divisor = convert(cx, y, type_)
    is_zero = cx.b("eq", divisor.value, 0)
    one = convert(cx, Const(1), type_)
    result = operators.binary(cx, name, x, operators.select(cx, is_zero, one, divisor))
    return operators.select(cx, is_zero, Const(0), result)
