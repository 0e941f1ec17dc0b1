"""What NumPy's functions share where they are written as plain Python, to be inlined.

Such code needs constants to choose between results of different shapes. Some functions here give
them: their bodies say what they mean, and their handlers find that out while compiling.
"""

from __future__ import annotations

from math import prod
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from cthreads.frontend.arrays import shapes
from cthreads.frontend.context import Context
from cthreads.frontend.lengths import MAX_SHORT, call_length, fixed_length, reaches
from cthreads.frontend.numbers import as_index, static_integer
from cthreads.frontend.values import Const, Tup, Value, is_none
from cthreads.frontend.whole import operands
from cthreads.frontend.whole.vocabulary import in_whole_functions

_SEQUENCES = (list, tuple, range)


def checked_axis(axis: int, ndim: int) -> int:
    """An `axis` argument, counted from the front."""
    return range(ndim)[axis]


@in_whole_functions(checked_axis)
def _checked_axis(cx: Context, axis: Value, ndim: Value) -> Value:
    return Const(shapes.axis_number(cx, axis, static_integer(cx, ndim, "ndim")))


def checked_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """An `axis` argument that may also name several axes, or with None all of them."""
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


@in_whole_functions(checked_axes)
def _checked_axes(cx: Context, axis: Value, ndim: Value) -> Value:
    rank = static_integer(cx, ndim, "ndim")
    return Tup(tuple(map(Const, range(rank) if is_none(axis) else operands.axes(cx, axis, rank))))


def constant(number: int) -> int:
    """An option that is an integer. If it is an argument, the code is compiled for its value."""
    return number


@in_whole_functions(constant)
def _constant(cx: Context, number: Value) -> Value:
    return Const(static_integer(cx, number, "an option"))


def one_of(option: str, name: str, supported: tuple[str, ...]) -> str:
    """An option that is a string. Any other than those supported is refused."""
    return supported[supported.index(option)]


@in_whole_functions(one_of)
def _one_of(cx: Context, option: Value, name: Const, supported: Value) -> Value:
    texts = [each.obj for each in operands.several(supported) if isinstance(each, Const)]
    return Const(operands.choice(cx, option, name.obj, texts))


def refuse(reason: str, fix: str) -> NoReturn:
    """Make the call a compile error, unless constants rule this statement out."""
    raise NotImplementedError(f"{reason}: {fix}")


@in_whole_functions(refuse)
def _refuse(cx: Context, reason: Const, fix: Const) -> Value:
    raise cx.error(reason.obj, fix.obj)


def is_set(option: object) -> bool:
    """An option such as `keepdims`. If it is an argument, the code is compiled for its value."""
    return bool(option)


@in_whole_functions(is_set)
def _is_set(cx: Context, option: Value) -> Value:
    return Const(operands.flag(cx, option, "option"))


def is_one(length: int) -> bool:
    """Whether a length is 1. One that does not follow from the arguments is taken not to be."""
    return length == 1


@in_whole_functions(is_one)
def _is_one(cx: Context, length: Value) -> Value:
    return Const(shapes.is_same(call_length(cx, as_index(cx, length, "a length")), 1))


def is_short(length: int) -> bool:
    """Whether a length is at most `MAX_SHORT`. If the arguments do not say, it is not."""
    return length <= MAX_SHORT


@in_whole_functions(is_short)
def _is_short(cx: Context, length: Value) -> Value:
    return Const(reaches(cx, as_index(cx, length, "a length"), MAX_SHORT + 1) is False)


def is_less(first: int, second: int) -> bool:
    """Compare two integers that follow from the arguments. Any others are refused."""
    return first < second


@in_whole_functions(is_less)
def _is_less(cx: Context, first: Value, second: Value) -> Value:
    x, y = (as_index(cx, each, "an integer") for each in (first, second))
    answer = fixed_length(cx, shapes.as_int(cx.b("select", cx.b("lt", x, y), 1, 0)))
    if answer is None:
        raise cx.error(
            "this call needs lengths and exponents that follow from the arguments",
            "compute them outside the @jit function",
        )
    return Const(bool(answer))


def along(axis: int, key: Any) -> Any:
    """The subscript that applies a key to one axis."""
    return (slice(None),) * axis + (key,)


def is_sequence(value: object) -> bool:
    """Whether a value has axes, unlike a number or an array that holds just one."""
    return value.ndim > 0 if isinstance(value, np.ndarray) else isinstance(value, _SEQUENCES)


def has_kind(array: Any, kind: type) -> bool:
    """Whether an array's elements are of a class such as `np.integer`."""
    return isinstance(array.dtype.type(0), kind)


def as_floats(a: Any) -> Any:
    """An array as it is, unless it has integers or bools, which take the default float type."""
    array = np.asarray(a)
    return array if has_kind(array, np.inexact) else array.astype(float)


def dtype_of_total(a: Any, out: Any) -> Any:
    """The dtype in which NumPy adds or multiplies elements for an `out`."""
    return np.ones(1, np.result_type(a, out)).sum().dtype


def as_lines(array: Any, axes: tuple[int, ...]) -> Any:
    """An array to read, in which some axes have become one, the last."""
    moved, kept = np.moveaxis(array, axes, range(-len(axes), 0)), array.ndim - len(axes)
    if len(axes) == 1:
        return moved
    return moved.reshape((*moved.shape[:kept], prod(moved.shape[kept:])), copy=True)


def with_kept_axes(result: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    """The result of a reduction, with `keepdims` applied."""
    if not is_set(keepdims):
        return result
    return (
        np.expand_dims(result, axes) if is_sequence(result) else np.full((1,) * len(axes), result)
    )


def delivered(result: Any, out: Any) -> Any:
    """What a function with an `out` parameter returns."""
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError("`out` does not have the shape of the result")
    out[...] = result
    return out
