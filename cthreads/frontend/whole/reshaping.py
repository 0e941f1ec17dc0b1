"""`reshape` and `ravel` in a whole function, which give a view or a copy as NumPy's do.

Which of the two NumPy gives depends on the array's strides. Where those follow from the call, they
decide here too. Elsewhere the result is a formula that reads the array. That is right as either,
for as long as neither array is changed, and a program that changes one too soon is refused.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from cthreads.frontend import storage
from cthreads.frontend.arrays import handles, rearranging, results, shapes, sharing
from cthreads.frontend.context import Context
from cthreads.frontend.intrinsics.standard import fitted_shape
from cthreads.frontend.lengths import call_length, fixed_length
from cthreads.frontend.numbers import as_index
from cthreads.frontend.values import NONE, Const, Index, Indices, Tup, Value, View, is_none
from cthreads.frontend.whole import operands
from cthreads.frontend.whole.vocabulary import in_whole_functions

_C = Const("C")


@in_whole_functions(np.reshape)
def reshape(
    cx: Context, a: Value, /, shape: Value, order: Value = _C, *, copy: Value = NONE
) -> View:
    array = operands.array(cx, a, "reshape()")
    lengths = new_shape(cx, array, shape)
    if is_none(copy):
        return _in_order(cx, array, lengths, order, reshaped)
    if not operands.flag(cx, copy, "copy"):
        raise cx.error("reshape() does not take copy=False", "leave it out")
    return _in_order(cx, array, lengths, order, _copied)


@in_whole_functions(np.ndarray.reshape)
def _reshape_method(
    cx: Context, a: Value, first: Value, /, *rest: Value, order: Value = _C, copy: Value = NONE
) -> Value:
    return reshape(cx, a, Tup((first, *rest)) if rest else first, order, copy=copy)


@in_whole_functions(np.ravel)
def _ravel(cx: Context, a: Value, order: Value = _C) -> Value:
    array = operands.array(cx, a, "ravel()")
    return _in_order(cx, array, (_size(cx, array.shape),), order, _contiguous)


@in_whole_functions(np.ndarray.flatten)
def _flatten(cx: Context, a: Value, /, order: Value = _C) -> Value:
    array = operands.array(cx, a, "flatten()")
    return _in_order(cx, array, (_size(cx, array.shape),), order, _copied)


@in_whole_functions(np.ascontiguousarray)
def _ascontiguousarray(cx: Context, a: Value, dtype: Value = NONE) -> Value:
    array = operands.array(cx, a, "np.ascontiguousarray()")
    converted = results.array_of(cx.call(Const(np.asarray), array, dtype))
    return (_contiguous if converted is array else _copied)(cx, converted, array.shape)


def _in_order(
    cx: Context,
    array: View,
    shape: Indices,
    order: Value,
    in_c_order: Callable[[Context, View, Indices], View],
) -> View:
    """Fortran's order is C's, with the axes of the array and of the result reversed."""
    if operands.choice(cx, order, "order", ("C", "F")) == "C":
        return in_c_order(cx, array, shape)
    return _reversed(in_c_order(cx, _reversed(array), shape[::-1]))


def _reversed(array: View) -> View:
    return shapes.with_axes(array, range(len(array.shape))[::-1])


def _size(cx: Context, shape: Indices) -> Index:
    return call_length(cx, shapes.size_of(cx, shape))


def new_shape(cx: Context, array: View, shape: Value) -> Indices:
    """A shape for the elements of an array, checked, and with any length of -1 worked out."""
    given = [call_length(cx, as_index(cx, n, "a length")) for n in operands.several(shape)]
    lengths = [cx.b.index(0) if shapes.is_same(n, 0) else n for n in given]
    fitted = fitted_shape(cx, cx.b.index(shapes.size_of(cx, array.shape)), lengths)
    # If the other lengths are the array's own, a product needs no division, and the call knows it.
    left, others = list(array.shape), [n for n in given if n not in (-1, 1)]
    if -1 in given and all(others.count(n) <= left.count(n) for n in others):
        for length in others:
            left.remove(length)
        fitted[given.index(-1)] = shapes.size_of(cx, tuple(left))
    return tuple(call_length(cx, length) for length in fitted)


def reshaped(cx: Context, array: View, shape: Indices, *, must_be_view: bool = False) -> View:
    """What `reshape` gives, for a shape that is known to fit."""
    view = _with_one_axis_split(cx, array, shape)
    return view or _contiguous(cx, array, shape, may_have_gaps=True, must_be_view=must_be_view)


def reshaped_to_read(cx: Context, array: View, shape: Indices) -> View:
    """The same, for a result that is read at once, so that a copy will do in place of a view."""
    if view := _with_one_axis_split(cx, array, shape):
        return view
    return (_flat_view if _has_gaps(cx, array) is False else _copied)(cx, array, shape)


def _with_one_axis_split(cx: Context, array: View, shape: Indices) -> View | None:
    """The view, if no axes merge and at most one is split. Axes of length 1 come and go freely."""
    old = [k for k, length in enumerate(array.shape) if not shapes.is_same(length, 1)]
    new = [k for k, length in enumerate(shape) if not shapes.is_same(length, 1)]
    steps: list[Indices] = [(0,) * len(array.origin)] * len(shape)
    for end in 0, -1:
        while old and new and _are_equal(cx, array.shape[old[end]], shape[new[end]]):
            steps[new.pop(end)] = array.steps[old.pop(end)]
    if len(old) > 1 or any(shapes.is_same(length, 0) for length in shape):
        return None
    strides = storage.dense_strides(cx, [shape[k] for k in new])
    for axis, stride in zip(new if old else (), strides, strict=False):
        steps[axis] = storage.scaled(cx, array.steps[old[0]], stride)
    return replace(array, shape=shape, steps=tuple(steps))


def _are_equal(cx: Context, x: Index, y: Index) -> bool:
    """Whether two lengths are equal in this call, as one of an argument and a literal may be."""
    return bool(fixed_length(cx, shapes.as_int(cx.b("select", shapes.equal(cx, x, y), 1, 0))))


def _contiguous(
    cx: Context,
    array: View,
    shape: Indices,
    *,
    may_have_gaps: bool = False,
    must_be_view: bool = False,
) -> View:
    """The elements in a new shape: a view if they are contiguous, and otherwise a copy.

    `may_have_gaps` says that NumPy also gives a view of other arrays, if any strides describe it.
    """
    has_gaps = _has_gaps(cx, array)
    if has_gaps is False:
        return _flat_view(cx, array, shape)
    if has_gaps and not must_be_view and (not may_have_gaps or _has_gaps(cx, array, shape)):
        return _copied(cx, array, shape)
    if not must_be_view:
        return _view_or_copy(cx, array, shape)
    if has_gaps is None:
        # Only the host knows the strides. It refuses this handle unless they are contiguous.
        flat = _flat_view(cx, results.in_memory(cx, array), shape)
        return handles.reopened(cx, flat, "local", has_fixed_shape=True)
    raise cx.error("only a contiguous array can be given this shape", "write a = a.reshape(...)")


def _has_gaps(cx: Context, array: View, shape: Indices | None = None) -> bool | None:
    """Whether some axis does not continue where the next one ends. None if the call cannot tell.

    With a new shape, only gaps count that fall inside one of its axes, so that NumPy must copy.
    """
    if array.element.size != array.storage.itemsize:  # real or imaginary parts, or a field
        return True if shape is None else None
    if rearranging.is_contiguous(array):
        return False
    if array.storage.is_strided or (array.flattens and array.flattens.is_iterator):
        return None
    b = cx.b
    units = (1,) if array.flattens else storage.dense_strides(cx, array.storage.shape)
    if len(units) != len(array.origin):
        return None
    allowed = () if shape is None else storage.dense_strides(cx, shape)
    found, expected, size = b.index(0), b.index(1), b.index(1)
    for length, step in zip(array.shape[::-1], array.steps[::-1], strict=True):
        stride = reduce(b.plus, map(b.times, step, units))
        gap = b("select", b("eq", stride, expected), 0, 1)
        for boundary in allowed:
            gap = b("select", b("eq", size, boundary), 0, gap)
        is_single = b("eq", length, 1)
        found = b("max", found, b("select", is_single, 0, gap))
        expected = b("select", is_single, expected, b("mul", stride, length))
        size = b("mul", size, length)
    answer = fixed_length(cx, shapes.as_int(b("min", found, size)))
    return None if answer is None else bool(answer)


def _flat_view(cx: Context, array: View, shape: Indices) -> View:
    """A view of a contiguous array in another shape."""
    if shapes.are_same(array.shape, shape):
        return array
    flat = array if array.flattens else rearranging.as_vector(cx, array, is_iterator=False)
    return replace(flat, shape=shape, steps=tuple((n,) for n in storage.dense_strides(cx, shape)))


def _copied(cx: Context, array: View, shape: Indices) -> View:
    strides = storage.dense_strides(cx, shape)

    def source(indices: Indices) -> Indices:
        if shapes.are_same(array.shape, shape):
            return indices
        position = reduce(cx.b.plus, map(cx.b.times, indices, strides))
        return storage.unravel(cx, position, array.shape)

    return rearranging.gathered(cx, array, shape, source)


def _view_or_copy(cx: Context, array: View, shape: Indices) -> View:
    """A copy, where NumPy may have a view. The programs that could tell are refused."""
    # With lengths that are not Python's integers it is lazy, and is stored if either array changes.
    result = _copied(cx, array, tuple(map(cx.b.index, shape)))
    result.storage.is_strided = True
    if not result.storage.formula:
        original = results.in_memory(cx, array) if array.storage.formula else array
        memories = frozenset(map(sharing.memory_under, (original, result)))
        sharing.record(cx, sharing.Frozen(memories, *rearranging.VIEW_OR_COPY))
    return replace(result, shape=shape)
