"""NumPy's functions that make a new array."""

from __future__ import annotations

from typing import Any

import numpy as np

from cthreads.abi import Scalar
from cthreads.frontend import indexing, storage
from cthreads.frontend.arrays import results, shapes
from cthreads.frontend.context import Context
from cthreads.frontend.lengths import call_length, short_length
from cthreads.frontend.numbers import (
    as_index,
    convert,
    dtype_or_double,
    expect_dtype,
    expect_number,
    number_type,
    static_integer,
)
from cthreads.frontend.promotion import rules, strong
from cthreads.frontend.registry import ARRAY_METHODS, intrinsic, on_arrays
from cthreads.frontend.values import (
    NONE,
    Const,
    Index,
    Indices,
    Num,
    Range,
    Tup,
    Value,
    View,
    integer,
    is_array,
    is_none,
    is_zero_dimensional,
)
from cthreads.ir.types import BOOL

_ZERO, _ONE = Const(0), Const(1)


def _given(cx: Context, dtype: Value) -> Scalar | None:
    return None if is_none(dtype) else Scalar(expect_dtype(cx, dtype).name)


def shape_argument(cx: Context, shape: Value) -> Indices:
    """A `shape` argument, with its short lengths as constants."""
    lengths: list[Index] = []
    for item in shape.items if isinstance(shape, Tup) else (shape,):
        length = as_index(cx, item, "a length")
        short = call_length(cx, length) if cx.is_whole else short_length(cx, length)
        lengths.append(length if short is None else short)
    are_valid = cx.b.all([cx.b("le", 0, length) for length in lengths])
    shapes.require(cx, are_valid, "an array cannot have the shape {}", tuple(lengths))
    return tuple(lengths)


def _converted(cx: Context, array: View, shape: Indices, element: Scalar) -> Value:
    """A new array with the elements of one that fits the shape."""
    spread = shapes.broadcast(cx, array, shape)

    def at(indices: Indices) -> Value:
        item = results.element_at(cx, spread, indices)
        return results.as_item(cx, item, element)

    return results.computed(cx, shape, at, aligned=[array], element=element)


@intrinsic(np.array)
def _array(cx: Context, object: Value, dtype: Value = NONE) -> Value:
    if number_type(object):
        raise cx.error(
            "np.array() of a number would have no axes, which is not supported",
            "use the number itself, or np.asarray() of it",
        )
    element = _given(cx, dtype)
    array = results.as_array(cx, object, "np.array()", element)
    if isinstance(object, Tup):
        return array
    return _converted(cx, array, array.shape, element or results.element_type(array))


@intrinsic(np.asarray)
def _asarray(cx: Context, a: Value, dtype: Value = NONE) -> Value:
    element = _given(cx, dtype)
    if is_array(a) and (element is None or element == strong(results.element_type(a))):
        return a
    if isinstance(a, View) and is_zero_dimensional(a) and element in (None, a.element):
        return a
    if type_ := number_type(a := storage.loaded(cx, a)):  # NumPy's number stands for the array
        return cx.call(Const(np.dtype((element or strong(type_)).dtype).type), a)
    return _array(cx, a, dtype)


@intrinsic(np.copy)
def _copy(cx: Context, a: Value) -> Value:
    return _array(cx, a)


@on_arrays(np.generic.astype)
def _astype(cx: Context, array: Value, dtype: Value, *, copy: Value = _ONE) -> Value:
    return (_array if static_integer(cx, copy, "`copy`") else _asarray)(cx, array, dtype)


@intrinsic(np.full)
def _full(cx: Context, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    return _filled(cx, shape_argument(cx, shape), fill_value, _given(cx, dtype))


def _filled(cx: Context, shape: Indices, value: Value, element: Scalar | None) -> Value:
    if type_ := number_type(value):
        element = element or results.common_element([type_])
        item = results.as_item(cx, value, element)
        return results.computed(cx, shape, lambda _: item, element=element)
    array = results.reusable(cx, results.as_array(cx, value, "np.full()"))
    shapes.require_fit(cx, array.shape, shape)
    return _converted(cx, array, shape, element or results.element_type(array))


@intrinsic(np.ones)
def _ones(cx: Context, shape: Value, dtype: Value = NONE) -> Value:
    return _filled(cx, shape_argument(cx, shape), _ONE, dtype_or_double(cx, dtype))


@intrinsic(np.full_like)
def _full_like(cx: Context, a: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    like = results.as_array(cx, a, "np.full_like()")
    return _filled(cx, like.shape, fill_value, _given(cx, dtype) or results.element_type(like))


@intrinsic(np.zeros_like, np.empty_like)
def _zeros_like(cx: Context, a: Value, dtype: Value = NONE) -> Value:
    return _full_like(cx, a, _ZERO, dtype)


@intrinsic(np.ones_like)
def _ones_like(cx: Context, a: Value, dtype: Value = NONE) -> Value:
    return _full_like(cx, a, _ONE, dtype)


@intrinsic(np.eye)
def _eye(
    cx: Context,
    N: Value,
    M: Value = NONE,
    k: Value = _ZERO,
    dtype: Value = NONE,
) -> Value:
    shape = shape_argument(cx, Tup((N, N if is_none(M) else M)))
    offset, element = as_index(cx, k, "the diagonal"), dtype_or_double(cx, dtype)

    def at(indices: Indices) -> Value:
        is_on = shapes.equal(cx, cx.b.plus(indices[0], offset), indices[1])
        return convert(cx, Num(BOOL, (is_on,)), element)

    return results.computed(cx, shape, at, element=element)


@intrinsic(np.identity)
def _identity(cx: Context, n: Value, dtype: Value = NONE) -> Value:
    return _eye(cx, n, dtype=dtype)


@intrinsic(np.arange)
def _arange(cx: Context, /, *bounds: Value, dtype: Value = NONE) -> Value:
    """Lower `np.arange` of integers, which has the width of `int` unless it is given a dtype."""
    span = bounds[0] if bounds and isinstance(bounds[0], Range) else cx.call(Const(range), *bounds)
    items, element = indexing.iterate(cx, span), _given(cx, dtype) or rules().index
    shape = shape_argument(cx, integer(items.count))

    def at(indices: Indices) -> Value:
        return convert(cx, items.item(indices[0]), element)

    return results.computed(cx, shape, at, element=element)


@intrinsic(np.ndarray.fill)
def _fill(cx: Context, array: Value, value: Value, /) -> Value:
    expect_number(cx, value, "fill()")
    return cx.call(Const(_assign_all), array, value)


def _assign_all(array: Any, value: Any) -> None:
    array[...] = value


ARRAY_METHODS.update(copy=np.copy, astype=np.generic.astype, fill=np.ndarray.fill)
