"""The options of NumPy's functions that make arrays, beyond those that a kernel has."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from cthreads.frontend.arrays import creation, handles, results, shapes
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import dtype_or_double, number_type, static_integer
from cthreads.frontend.registry import ARRAY_METHODS, INTRINSICS
from cthreads.frontend.values import NONE, Const, Items, Tup, Value, is_none
from cthreads.frontend.whole import operands
from cthreads.frontend.whole.inlined import refuse
from cthreads.frontend.whole.vocabulary import in_whole_functions, written_in_numpy

_ZERO, _ONE, _TRUE, _C = Const(0), Const(1), Const(True), Const("C")
_EMPTY = Tup(())


def _new(cx: Context, shape: Value, fill: Value | None, dtype: Value, order: Value) -> Value:
    """An array in Fortran's order is the transpose of one in C's."""
    if operands.choice(cx, order, "order", ("C", "F")) == "F":
        flipped = Tup(operands.several(shape)[::-1])
        turned = fill if fill is None or number_type(fill) else cx.call(Const(_turned), fill, shape)
        return cx.call(Const(np.transpose), _new(cx, flipped, turned, dtype, _C))
    if fill is not None:
        return INTRINSICS[id(np.full)](cx, shape, fill, dtype)
    if not (lengths := creation.shape_argument(cx, shape)):
        raise cx.error("an array with no axes is not supported", "use a number")
    return handles.allocate(cx, results.new_key(cx), dtype_or_double(cx, dtype), lengths)


def _turned(fill: Any, shape: Any) -> Any:
    return np.broadcast_to(fill, shape).T


def _of_doubles(
    fill: Value | None, cx: Context, shape: Value, dtype: Value = NONE, order: Value = _C
) -> Value:
    return _new(cx, shape, fill, Const(np.dtype(dtype_or_double(cx, dtype).dtype)), order)


@in_whole_functions(np.full)
def _full(
    cx: Context, shape: Value, fill_value: Value, dtype: Value = NONE, order: Value = _C
) -> Value:
    return _new(cx, shape, fill_value, dtype, order)


def _like(
    fill: Value | None, cx: Context, a: Value, dtype: Value = NONE, *, shape: Value = NONE
) -> Value:
    like = results.as_array(cx, a, "a function such as np.zeros_like()")
    element = Const(np.dtype(results.element_type(like).dtype)) if is_none(dtype) else dtype
    if not is_none(shape):
        return _new(cx, shape, fill, element, _C)
    if fill is None:
        return handles.allocate(cx, results.new_key(cx), dtype_or_double(cx, element), like.shape)
    return INTRINSICS[id(np.full_like)](cx, a, fill, dtype)


@in_whole_functions(np.full_like)
def _full_like(
    cx: Context, a: Value, fill_value: Value, dtype: Value = NONE, *, shape: Value = NONE
) -> Value:
    return _like(fill_value, cx, a, dtype, shape=shape)


for _name, _fill in (("zeros", _ZERO), ("ones", _ONE), ("empty", None)):
    in_whole_functions(getattr(np, _name))(partial(_of_doubles, _fill))
    in_whole_functions(getattr(np, f"{_name}_like"))(partial(_like, _fill))
in_whole_functions(np.ndarray)(partial(_of_doubles, None))


@in_whole_functions(np.array)
def _array(
    cx: Context, object: Value, dtype: Value = NONE, *, copy: Value = _TRUE, ndmin: Value = _ZERO
) -> Value:
    if not is_none(copy) and not operands.flag(cx, copy, "copy"):
        raise cx.error("np.array() does not take copy=False", "use np.asarray()")
    if isinstance(object, Tup) and not object.items:
        object = _of_doubles(None, cx, _ZERO)
    rank = static_integer(cx, ndmin, "`ndmin`")
    given = Tup((object,)) if rank and number_type(object) else object
    array = INTRINSICS[id(np.asarray if is_none(copy) else np.array)](cx, given, dtype)
    return shapes.with_rank(results.array_of(array), rank) if rank else array


in_whole_functions(np.asanyarray)(INTRINSICS[id(np.asarray)])


@in_whole_functions(np.copy)
def _copy(cx: Context, a: Value, order: Value = NONE) -> Value:
    if is_none(order):
        return INTRINSICS[id(np.copy)](cx, a)
    shape = cx.call(Const(np.shape), a)
    return cx.call(Const(np.reshape), a, shape, order, copy=_TRUE)


@written_in_numpy(np.fromiter)
def fromiter(iter: Any, dtype: Any) -> Any:
    return np.array([each for each in iter], dtype)  # noqa: C416 (its items may be rows)


@in_whole_functions(list)
def _list(cx: Context, iterable: Value = _EMPTY, /) -> Value:
    if isinstance(iterable, Tup):
        return Tup(iterable.items, is_list=True)
    if isinstance(iterable, Items) and not iterable.has_length:
        stored = cx.long_list(iterable, is_for_array=False)
        return stored or _list(cx, cx.call(Const(tuple), iterable))
    return cx.call(Const(_each_of), iterable)


def _each_of(iterable: Any) -> Any:
    return [each for each in iterable]  # noqa: C416 (this is what `list` calls)


@written_in_numpy(np.ndarray.tolist)
def tolist(a: Any, /) -> Any:
    if a.ndim > 1:
        refuse("tolist() takes only a vector here", "return the array, and convert it afterwards")
    return [each.item() for each in a]


@written_in_numpy(np.ndarray.item)
def item(a: Any, /, *index: Any) -> Any:
    if not index and a.size != 1:
        raise ValueError("item() without an index needs an array of one element")
    return (a[index] if len(index) > 1 else a.flat[index[0] if index else 0]).item()


ARRAY_METHODS.update(item=np.ndarray.item, tolist=np.ndarray.tolist)
