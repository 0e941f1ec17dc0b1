"""NumPy's functions that give a view with other axes, or views of an array's parts."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cthreads.frontend import indexing
from cthreads.frontend.arrays import creation, results, shapes
from cthreads.frontend.context import Context
from cthreads.frontend.lengths import call_length
from cthreads.frontend.numbers import static_integer
from cthreads.frontend.registry import ARRAY_ATTRIBUTES, ARRAY_METHODS
from cthreads.frontend.values import NONE, Const, SliceKey, Tup, Value, integer, is_none
from cthreads.frontend.whole import operands
from cthreads.frontend.whole.vocabulary import in_whole_functions, written_in_numpy

_ZERO, _ONE = Const(0), Const(1)


@in_whole_functions(np.swapaxes)
def _swapaxes(cx: Context, a: Value, axis1: Value, axis2: Value) -> Value:
    array = operands.array(cx, a, "swapaxes()")
    order = list(range(len(array.shape)))
    first, second = (shapes.axis_number(cx, axis, len(order)) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return shapes.with_axes(array, order)


@in_whole_functions(np.moveaxis)
def _moveaxis(cx: Context, a: Value, source: Value, destination: Value) -> Value:
    array = operands.array(cx, a, "np.moveaxis()")
    moved, places = (operands.axes(cx, each, len(array.shape)) for each in (source, destination))
    if len(moved) != len(places):
        raise cx.error("np.moveaxis() needs as many destinations as sources")
    order = [axis for axis in range(len(array.shape)) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return shapes.with_axes(array, order)


@in_whole_functions(np.expand_dims)
def _expand_dims(cx: Context, a: Value, axis: Value) -> Value:
    array = results.as_array(cx, cx.call(Const(np.asarray), a), "np.expand_dims()")
    rank = len(array.shape) + len(operands.several(axis))
    new, old = operands.axes(cx, axis, rank), iter(range(rank))
    return shapes.with_axes(array, [None if k in new else next(old) for k in range(rank)])


@in_whole_functions(np.squeeze)
def _squeeze(cx: Context, a: Value, axis: Value = NONE) -> Value:
    array = operands.array(cx, a, "squeeze()")
    if is_none(axis):
        if not all(isinstance(n, int) or n in cx.call_lengths for n in array.shape):
            raise cx.error("which axes have length 1 is not known beforehand", "give an `axis`")
        dropped = [k for k, length in enumerate(array.shape) if shapes.is_same(length, 1)]
    else:
        dropped = operands.axes(cx, axis, len(array.shape))
        are_single = cx.b.all([shapes.equal(cx, array.shape[k], 1) for k in dropped])
        text = "cannot squeeze out an axis of {} whose length is not 1"
        shapes.require(cx, are_single, text, array.shape)
    if not (kept := [k for k in range(len(array.shape)) if k not in dropped]):
        raise cx.error("an array with no axes is not supported", "index its one element")
    return shapes.with_axes(array, kept)


def _at_least(rank: int, cx: Context, first: Value, /, *more: Value) -> Value:
    arrays = [operands.array(cx, each, f"np.atleast_{rank}d()") for each in (first, *more)]
    views = tuple(shapes.with_rank(array, rank) for array in arrays)
    return Tup(views) if more else views[0]


in_whole_functions(np.atleast_1d)(partial(_at_least, 1))
in_whole_functions(np.atleast_2d)(partial(_at_least, 2))


@written_in_numpy(np.atleast_3d)
def atleast_3d(ary: Any, /) -> Any:
    array = np.atleast_2d(ary)
    return array[:, :, None] if array.ndim == 2 else array


@in_whole_functions(np.broadcast_to)
def _broadcast_to(cx: Context, array: Value, shape: Value) -> Value:
    view = operands.array(cx, array, "np.broadcast_to()")
    lengths = creation.shape_argument(cx, shape)
    if len(lengths) < len(view.shape):
        raise cx.error("np.broadcast_to() needs a shape with at least the array's axes")
    shapes.require_fit(cx, view.shape, lengths)
    return replace(shapes.broadcast(cx, view, lengths), is_read_only=True)


@written_in_numpy(np.flipud)
def flipud(m: Any) -> Any:
    return np.flip(m, 0)


@written_in_numpy(np.fliplr)
def fliplr(m: Any) -> Any:
    return np.flip(m, 1)


@in_whole_functions(np.rot90)
def _rot90(cx: Context, m: Value, k: Value = _ONE, axes: Value = NONE) -> Value:
    array = operands.array(cx, m, "np.rot90()")
    plane = operands.axes(cx, Tup((_ZERO, _ONE)) if is_none(axes) else axes, len(array.shape))
    if len(plane) != 2:
        raise cx.error("np.rot90() needs two axes")
    first, second = map(Const, plane)
    turned: Value = array
    for _ in range(static_integer(cx, k, "the number of turns") % 4):
        turned = _swapaxes(cx, cx.call(Const(np.flip), turned, second), first, second)
    return turned


def _split(
    must_be_even: bool, cx: Context, ary: Value, indices_or_sections: Value, axis: Value = _ZERO
) -> Value:
    array, b = operands.array(cx, ary, "np.split()"), cx.b
    along = shapes.axis_number(cx, axis, len(array.shape))
    if isinstance(indices_or_sections, Tup):
        cuts = list(indices_or_sections.items)
    else:
        if (count := static_integer(cx, indices_or_sections, "the number of sections")) < 1:
            raise cx.error("the number of sections must be positive")
        each, extra = (b(name, array.shape[along], count) for name in ("floordiv", "mod"))
        if must_be_even:
            text = f"an array of shape {{}} does not split into {count} equal sections"
            shapes.require(cx, b("eq", extra, 0), text, array.shape)
        cuts = [integer(b("add", b("mul", each, k), b("min", extra, k))) for k in range(1, count)]
    before = [SliceKey(None, None, None)] * along
    keys = (SliceKey.of(*ends, NONE) for ends in pairwise([NONE, *cuts, NONE]))
    return Tup(tuple(indexing.narrow(cx, array, [*before, key]) for key in keys), is_list=True)


in_whole_functions(np.split)(partial(_split, True))
in_whole_functions(np.array_split)(partial(_split, False))


@written_in_numpy(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(ary, indices_or_sections, min(np.ndim(ary) - 1, 1))


@written_in_numpy(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    if np.ndim(ary) < 2:
        raise ValueError("vsplit() needs an array of two or more axes")
    return np.split(ary, indices_or_sections)


@written_in_numpy(np.matrix_transpose)
def matrix_transpose(x: Any, /) -> Any:
    return np.swapaxes(x, -1, -2)


@in_whole_functions(np.broadcast_arrays)
def _broadcast_arrays(cx: Context, /, *args: Value) -> Value:
    arrays = [operands.array(cx, each, "np.broadcast_arrays()") for each in args]
    shape = shapes.common_shape(cx, [array.shape for array in arrays])
    return Tup(tuple(replace(shapes.broadcast(cx, x, shape), is_read_only=True) for x in arrays))


@in_whole_functions(sliding_window_view)
def _sliding_window_view(cx: Context, x: Value, window_shape: Value, axis: Value = NONE) -> Value:
    """Each window adds an axis with the step of the axis along which it slides."""
    array, b = operands.array(cx, x, "sliding_window_view()"), cx.b
    windows, rank = creation.shape_argument(cx, window_shape), len(array.shape)
    given = map(Const, range(rank)) if is_none(axis) else operands.several(axis)
    if len(chosen := [shapes.axis_number(cx, each, rank) for each in given]) != len(windows):
        raise cx.error(f"sliding_window_view() needs {len(chosen)} lengths, one for each axis")
    shape, text = list(array.shape), "a window of shape {} does not fit an array of shape {}"
    for k, window in zip(chosen, windows, strict=True):
        shapes.require(cx, b("le", window, shape[k]), text, windows, array.shape)
        shape[k] = call_length(cx, b.plus(b("sub", shape[k], window), 1))
    steps = (*array.steps, *(array.steps[k] for k in chosen))
    return replace(array, shape=(*shape, *windows), steps=steps, is_read_only=True)


ARRAY_ATTRIBUTES["mT"] = np.matrix_transpose
ARRAY_METHODS.update(swapaxes=np.swapaxes, squeeze=np.squeeze)
