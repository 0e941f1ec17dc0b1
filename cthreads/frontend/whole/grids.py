"""NumPy's functions that make evenly spaced numbers, grids of coordinates, and triangles."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from cthreads.abi import Scalar
from cthreads.frontend.arrays import creation, elementwise, results, shapes
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import convert, dtype_or_double, expect_number, number_type
from cthreads.frontend.promotion import inexact, promote, rules, strong
from cthreads.frontend.values import NONE, Const, SliceKey, Tup, Value, View, integer, is_none
from cthreads.frontend.whole import operands
from cthreads.frontend.whole.vocabulary import in_whole_functions, written_in_numpy

_ZERO, _FIFTY, _TRUE, _FALSE, _XY = Const(0), Const(50), Const(True), Const(False), Const("xy")


def _type_of(cx: Context, value: Value) -> Scalar:
    return results.element_type(value) if isinstance(value, View) else expect_number(cx, value)


def _array_type(type_: Scalar) -> Scalar:
    """The type of an array that is made of such numbers."""
    if not type_.weak or type_.kind == "b":
        return strong(type_)
    return rules().index if type_.kind == "i" else rules().default(type_.kind)


def _as_dtype(type_: Scalar) -> Value:
    return Const(np.dtype(type_.dtype))


@in_whole_functions(np.linspace)
def _linspace(
    cx: Context,
    start: Value,
    stop: Value,
    num: Value = _FIFTY,
    endpoint: Value = _TRUE,
    retstep: Value = _FALSE,
    dtype: Value = NONE,
    axis: Value = _ZERO,
) -> Value:
    what = "np.linspace()"
    ends = [end if number_type(end) else operands.array(cx, end, what) for end in (start, stop)]
    element = _array_type(inexact(promote(*(_type_of(cx, end) for end in ends))))
    wanted = element if is_none(dtype) else dtype_or_double(cx, dtype)
    (count,) = creation.shape_argument(cx, Tup((num,)))
    has_end = operands.flag(cx, endpoint, "endpoint")
    intervals = convert(cx, integer(cx.b.plus(count, -has_end)), element.part)
    last = integer(cx.b.plus(count, -1)) if has_end else Const(-1)

    def point(index: Value, *bounds: Value) -> Value:
        first, final = (convert(cx, bound, element) for bound in bounds)
        steps = convert(cx, index, element.part)
        value = cx.call(Const(_point), index, last, steps, intervals, first, final)
        return convert(
            cx, cx.call(Const(np.floor), value) if wanted.kind in "iu" else value, wanted
        )

    def step(*bounds: Value) -> Value:
        return cx.call(Const(_step), intervals, *(convert(cx, end, element) for end in bounds))

    rank = max((len(end.shape) for end in ends if isinstance(end, View)), default=0)
    counter = results.array_of(cx.call(Const(np.arange), integer(count), dtype=Const(np.int32)))
    points = elementwise.apply(cx, point, what, _along(counter, 0, rank + 1), *ends)
    points = cx.call(Const(np.moveaxis), points, _ZERO, axis)
    if operands.flag(cx, retstep, "retstep"):
        return Tup((points, elementwise.apply(cx, step, what, *ends)))
    return points


def _point(index: Any, last: Any, steps: Any, intervals: Any, start: Any, stop: Any) -> Any:
    """One element of `np.linspace`. As in NumPy, a step that underflows is not used."""
    span, divisor = stop - start, np.maximum(intervals, 1)
    step = span / divisor
    value = (steps * step if step != 0 else steps / divisor * span) + start
    return stop if (index == last) & (index > 0) else value


def _step(intervals: Any, start: Any, stop: Any) -> Any:
    return (stop - start) / (intervals if intervals > 0 else intervals * math.nan)


@written_in_numpy(np.logspace)
def logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None
) -> Any:
    return np.asarray(np.power(float(base), np.linspace(start, stop, num, endpoint)), dtype)


@written_in_numpy(np.geomspace)
def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None
) -> Any:
    first, last = float(start), float(stop)
    if first == 0 or last == 0:
        raise ValueError("a geometric sequence cannot include zero")
    sign, places = math.copysign(1, first), np.arange(num)
    powers = sign * np.logspace(np.log10(sign * first), np.log10(sign * last), num, endpoint)
    exact = np.where(places == 0, first, np.where((places == num - 1) & endpoint, last, powers))
    return np.asarray(exact, dtype)


def _along(vector: View, axis: int, rank: int) -> View:
    """A vector as an array whose other axes have length 1."""
    return shapes.with_axes(vector, [0 if k == axis else None for k in range(rank)])


def _open_grid(vectors: Sequence[Value]) -> list[View]:
    return [_along(results.array_of(each), k, len(vectors)) for k, each in enumerate(vectors)]


def _dense_grid(cx: Context, vectors: Sequence[Value]) -> list[View]:
    shape = tuple(results.array_of(vector).shape[0] for vector in vectors)
    return [shapes.broadcast(cx, part, shape) for part in _open_grid(vectors)]


@in_whole_functions(np.meshgrid)
def _meshgrid(
    cx: Context, /, *xi: Value, copy: Value = _TRUE, sparse: Value = _FALSE, indexing: Value = _XY
) -> Value:
    if not operands.flag(cx, copy, "copy"):
        raise cx.error("np.meshgrid() does not take copy=False", "leave it out: it costs no memory")
    order = list(range(len(xi)))
    if operands.choice(cx, indexing, "indexing", ("xy", "ij")) == "xy":
        order[:2] = order[:2][::-1]
    arrays = (operands.array(cx, xi[k], "np.meshgrid()") for k in order)
    vectors = [cx.call(Const(np.ndarray.flatten), array) for array in arrays]
    grid = _open_grid(vectors) if operands.flag(cx, sparse, "sparse") else _dense_grid(cx, vectors)
    return Tup(tuple(cx.call(Const(np.copy), grid[k]) for k in order))


@in_whole_functions(np.indices)
def _indices(cx: Context, dimensions: Value, dtype: Value = NONE, sparse: Value = _FALSE) -> Value:
    if not isinstance(dimensions, Tup) or not dimensions.items:
        raise cx.error("np.indices() needs a tuple of lengths")
    lengths = creation.shape_argument(cx, dimensions)
    vectors = [cx.call(Const(np.arange), integer(length), dtype=dtype) for length in lengths]
    if operands.flag(cx, sparse, "sparse"):
        return Tup(tuple(_open_grid(vectors)))
    return results.stacked(cx, _dense_grid(cx, vectors))


@in_whole_functions(np.fromfunction)
def _fromfunction(
    cx: Context, function: Value, shape: Value, *, dtype: Value = NONE, **keywords: Value
) -> Value:
    grid = results.array_of(_indices(cx, shape, _as_dtype(dtype_or_double(cx, dtype))))
    parts = (shapes.part_at(cx, grid, (k,)) for k in range(len(grid.shape) - 1))
    return cx.call(function, *parts, **keywords)


@in_whole_functions(type(np.mgrid).__getitem__)
def _grid(cx: Context, grid: Const, key: Value) -> Value:
    """`np.mgrid[key]` or `np.ogrid[key]`."""
    slices = [part for part in operands.several(key) if isinstance(part, SliceKey) and part.stop]
    if not slices or len(slices) < len(operands.several(key)):
        raise cx.error("a grid needs a slice with a stop for each axis")
    bounds = [(part.start or _ZERO, part.stop or NONE, part.step or Const(1)) for part in slices]
    types = [expect_number(cx, bound, "a grid") for each in bounds for bound in each]
    element = _as_dtype(_array_type(reduce(promote, (type_.part for type_ in types))))
    vectors = []
    for start, stop, step in bounds:
        if expect_number(cx, step).kind == "c":
            count = cx.call(Const(int), cx.call(Const(abs), step))
            vector = _linspace(cx, start, stop, count)
        else:
            if isinstance(key, Tup) and not cx.reads.attribute(grid.obj, "sparse"):
                cx.call(Const(_check_extent), start, stop, step)
            vector = cx.call(Const(np.arange), start, stop, step)
        vectors.append(cx.call(Const(np.asarray), vector, element))
    if not isinstance(key, Tup):
        return vectors[0]
    if cx.reads.attribute(grid.obj, "sparse"):
        return Tup(tuple(_open_grid(vectors)))
    return results.stacked(cx, _dense_grid(cx, vectors))


def _check_extent(start: Any, stop: Any, step: Any) -> None:
    """Where `np.arange` is empty, a dense grid of several axes is an error."""
    if (stop - start + step <= 0) if step > 0 else (stop - start + step >= 0):
        raise ValueError("negative dimensions are not allowed")


@written_in_numpy(np.tri)
def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Any:
    columns = N if M is None else M
    return (np.arange(columns) - np.arange(N)[:, None] <= k).astype(dtype)


@written_in_numpy(np.tril)
def tril(m: Any, k: int = 0) -> Any:
    array = np.asarray(m)
    is_kept = np.tri(*array.shape[-2:], k=k, dtype=np.bool_)  # type: ignore[call-overload]
    return np.where(is_kept, array, np.zeros(1, array.dtype))


@written_in_numpy(np.triu)
def triu(m: Any, k: int = 0) -> Any:
    array = np.asarray(m)
    is_dropped = np.tri(*array.shape[-2:], k=k - 1, dtype=np.bool_)  # type: ignore[call-overload]
    return np.where(is_dropped, np.zeros(1, array.dtype), array)


@written_in_numpy(np.diagflat)
def diagflat(v: Any, k: int = 0) -> Any:
    return np.diag(np.asarray(v).flatten(), k)
