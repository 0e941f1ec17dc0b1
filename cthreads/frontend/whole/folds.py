"""A ufunc's `reduce`, `accumulate` and `reduceat`, and the reductions that skip or weigh terms."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from cthreads.frontend.arrays import results
from cthreads.frontend.context import Context
from cthreads.frontend.lengths import MAX_SHORT, reaches
from cthreads.frontend.numbers import number_type
from cthreads.frontend.registry import ARRAY_METHODS, INTRINSICS
from cthreads.frontend.values import NONE, Const, Value, is_none
from cthreads.frontend.whole.inlined import (
    along,
    as_lines,
    checked_axes,
    checked_axis,
    delivered,
    dtype_of_total,
    has_kind,
    is_set,
    with_kept_axes,
)
from cthreads.frontend.whole.vocabulary import UFUNC_METHODS, in_whole_functions, written_in_numpy

_FALSE = Const(False)
_REDUCTIONS: dict[Any, Any] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.minimum: np.min,
    np.maximum: np.max,
    np.logical_and: np.all,
    np.logical_or: np.any,
}
"""The ufuncs whose `reduce` the array core has under another name."""
_ASSOCIATIVE = (
    *_REDUCTIONS,
    *(np.fmin, np.fmax, np.logaddexp, np.logical_xor),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor),
)

# The options `where`, `initial` and `out`


def _reduction(
    function: Any,
    cx: Context,
    a: Value,
    axis: Value = NONE,
    dtype: Value = NONE,
    *,
    out: Value = NONE,
    keepdims: Value = _FALSE,
    initial: Value = NONE,
    where: Value = NONE,
) -> Value:
    if not is_none(initial) and function in (np.any, np.all, np.mean):
        raise cx.error(f"{function.__name__}() takes no `initial`")
    if number_type(a) and is_none(axis):
        a, keepdims = cx.call(Const(np.atleast_1d), a), _FALSE
    if is_none(dtype) and not is_none(out) and function in (np.sum, np.prod):
        dtype = cx.call(Const(dtype_of_total), a, out)
    if is_none(where) and is_none(initial):
        result = INTRINSICS[id(function)](cx, a, axis, dtype=dtype, keepdims=keepdims)
    elif function is np.mean:
        result = cx.call(Const(_mean_where), a, axis, dtype, keepdims, where)
    elif function in (np.any, np.all):
        result = cx.call(Const(_quantified_where), Const(function), a, axis, keepdims, where)
    elif function in (np.sum, np.prod):
        ufunc = Const(np.add if function is np.sum else np.multiply)
        result = cx.call(Const(_total_where), ufunc, a, axis, dtype, keepdims, initial, where)
    elif is_none(initial):
        raise cx.error(f"with `where`, {function.__name__}() needs `initial`, as in NumPy")
    else:
        result = cx.call(Const(_extreme_where), Const(function), a, axis, keepdims, initial, where)
    return result if is_none(out) else cx.call(Const(delivered), result, out)


for _function in (*_REDUCTIONS.values(), np.amin, np.amax, np.mean):
    in_whole_functions(_function)(partial(_reduction, _function))


def _kept(a: Any, where: Any, other: Any) -> Any:
    """The elements that `where` chooses, and another number in place of the rest."""
    array = np.asarray(a)
    if where is None:
        return array
    return np.where(np.broadcast_to(where, array.shape), array, array.dtype.type(other))


def _mean_where(a: Any, axis: Any, dtype: Any, keepdims: bool, where: Any) -> Any:
    terms = _kept(a, where, 0)
    count = np.broadcast_to(where, terms.shape).sum(axis, keepdims=keepdims)
    real = terms.dtype if has_kind(terms, np.inexact) else np.dtype(float)
    wide = np.promote_types(real, np.float32)  # a total of float16 would soon overflow
    total = terms.sum(axis, dtype=wide if dtype is None else dtype, keepdims=keepdims)
    return (total / count).astype(real if dtype is None else dtype)


def _quantified_where(function: Any, a: Any, axis: Any, keepdims: bool, where: Any) -> Any:
    return function(_kept(a, where, function is np.all), axis, keepdims=keepdims)


def _total_where(
    ufunc: Any, a: Any, axis: Any, dtype: Any, keepdims: bool, initial: Any, where: Any
) -> Any:
    terms = _kept(a, where, ufunc.identity)
    total = _REDUCTIONS[ufunc](terms, axis, dtype=dtype, keepdims=keepdims)
    return total if initial is None else ufunc(total.dtype.type(initial), total)


def _extreme_where(
    function: Any, a: Any, axis: Any, keepdims: bool, initial: Any, where: Any
) -> Any:
    terms = _kept(a, where, initial)
    axes = checked_axes(axis, terms.ndim)
    extremes = function(_starting_with(initial, as_lines(terms, axes)), -1)
    return with_kept_axes(extremes, axes, keepdims)


def _starting_with(first: Any, lines: Any) -> Any:
    return np.concatenate((np.full((*lines.shape[:-1], 1), first, lines.dtype), lines), -1)


# The methods of ufuncs


def _method(function: Any, cx: Context, ufunc: Const, /, *args: Value, **named: Value) -> Value:
    if (ufunc.obj.nin, ufunc.obj.nout, ufunc.obj.signature) != (2, 1, None):
        raise cx.error(f"{function.__name__}() needs a ufunc of two numbers, with one result")
    return cx.call(Const(function), ufunc, *args, **named)


def reduce(
    ufunc: Any,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Any:
    if ufunc in _REDUCTIONS:
        return _REDUCTIONS[ufunc](
            array, axis, dtype=dtype, out=out, keepdims=keepdims, initial=initial, where=where
        )
    terms = _as_terms(ufunc, array, dtype)
    axes = checked_axes(axis, terms.ndim)
    if len(axes) > 1 and ufunc.identity is None and ufunc not in _ASSOCIATIVE:
        raise ValueError("this reduction is not reorderable, so it takes only one axis")
    if where is not None:
        if ufunc.identity is None:
            raise ValueError("`where` is supported only for a ufunc that has an identity")
        terms = _kept(terms, where, _identity(ufunc, terms))
    lines = as_lines(terms, axes)
    if initial is not None or ufunc.identity is not None:
        lines = _starting_with(_identity(ufunc, terms) if initial is None else initial, lines)
    if lines.shape[-1] == 0:
        raise ValueError("an empty reduction needs `initial`, as this ufunc has no identity")
    last = _running(ufunc, lines, lines.ndim - 1)[along(lines.ndim - 1, -1)]
    return delivered(with_kept_axes(last.copy() if lines.ndim > 1 else last, axes, keepdims), out)


def _identity(ufunc: Any, terms: Any) -> Any:
    return np.full(1, ufunc.identity).astype(terms.dtype)[0]  # a cast, as -1 may be unsigned


def _as_terms(ufunc: Any, array: Any, dtype: Any) -> Any:
    """An array in the dtype in which a ufunc folds it. Only sums and products widen integers."""
    if dtype is not None:
        return np.asarray(array, dtype)
    one = np.ones(1, np.asarray(array).dtype)
    folded = one.sum() if ufunc in (np.add, np.multiply) else ufunc(one, one)
    return np.asarray(array, folded.dtype)


def accumulate(ufunc: Any, array: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Any:
    terms = _as_terms(ufunc, array, dtype)
    chosen = checked_axis(axis, terms.ndim)
    if ufunc is np.add:
        return np.cumsum(array, chosen, dtype, out)
    return delivered(_running(ufunc, terms, chosen), out)


def _running(ufunc: Any, terms: Any, axis: int) -> Any:
    """The running results along an axis."""
    return ufunc.accumulate(terms, axis, terms.dtype)


def _in_order(ufunc: Any, terms: Any, axis: int) -> Any:
    """Fold each line in order, beside all the others."""
    found = np.empty(terms.shape, terms.dtype)
    sources, targets = np.moveaxis(terms, axis, -1), np.moveaxis(found, axis, -1)
    if terms.shape[axis]:
        for line in np.ndindex(sources.shape[:-1] or (1,)):
            at = line[: terms.ndim - 1]
            targets[(*at, 0)] = total = sources[(*at, 0)]
            for k in range(1, terms.shape[axis]):
                targets[(*at, k)] = total = ufunc(total, sources[(*at, k)]).astype(terms.dtype)
    return found


@in_whole_functions(_running)
def _scan_if_long(cx: Context, ufunc: Const, terms: Value, axis: Value) -> Value:
    """One long line is the library's, if the order of the operations does not matter."""
    length, *others = results.array_of(terms).shape
    is_long = not others and reaches(cx, length, MAX_SHORT + 1) is not False
    if is_long and ufunc.obj in _ASSOCIATIVE and not cx.needs_parallel:
        return cx.call(Const(cx.reads.algorithm("scan")), ufunc, terms)
    return cx.call(Const(_in_order), ufunc, terms, axis)


def reduceat(
    ufunc: Any, array: Any, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None
) -> Any:
    terms, starts = _as_terms(ufunc, array, dtype), np.asarray(indices)
    chosen = checked_axis(axis, terms.ndim)
    length = terms.shape[chosen]
    if ((starts < 0) | (starts >= length)).any():
        raise IndexError("an index of reduceat() is out of bounds")
    found = np.take(terms, starts, chosen)
    for at in np.ndindex(found.shape):
        segment, total = at[chosen], found[at]
        stop = int(starts[segment + 1]) if segment + 1 < len(starts) else length
        for k in range(int(starts[segment]) + 1, stop):
            total = ufunc(total, terms[(*at[:chosen], k, *at[chosen + 1 :])]).astype(terms.dtype)
        found[at] = total
    return delivered(found, out)


UFUNC_METHODS.update({f.__name__: partial(_method, f) for f in (reduce, accumulate, reduceat)})


@written_in_numpy(np.cumprod)
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    terms = np.asarray(a).flatten() if axis is None else a
    return np.multiply.accumulate(terms, 0 if axis is None else axis, dtype, out)


ARRAY_METHODS["cumprod"] = np.cumprod

# Weighted means


@written_in_numpy(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    array = np.asarray(a)
    if weights is None:
        mean = array.mean(axis, keepdims=keepdims)
        total = mean.dtype.type(array.size / max(np.size(mean), 1))
    else:
        w = _weights_along(np.asarray(weights), array, axis)
        dtype = np.result_type(array, w, array if has_kind(array, np.inexact) else np.ones(1))
        total = w.sum(axis, dtype=dtype, keepdims=keepdims)
        if np.any(total == 0):
            raise ZeroDivisionError("the weights sum to zero, and so cannot be normalized")
        mean = (array.astype(dtype) * w).sum(axis, keepdims=keepdims) / total
    if not is_set(returned):
        return mean
    return mean, np.full(mean.shape, total) if np.ndim(mean) else total


def _weights_along(weights: Any, array: Any, axis: Any) -> Any:
    """Weights of the array's shape, or of its axes that are averaged, made to broadcast."""
    if weights.ndim == array.ndim:
        if weights.shape != array.shape:
            raise TypeError("weights with the axes of `a` must have its shape")
        return weights
    if axis is None:
        raise TypeError("an axis must be given when the shapes of `a` and `weights` differ")
    axes = checked_axes(axis, array.ndim)
    if weights.shape != tuple(array.shape[k] for k in axes):
        raise ValueError("the weights must have the shape of `a` along the axis")
    return np.moveaxis(weights[(...,) + (None,) * (array.ndim - len(axes))], range(len(axes)), axes)


# Reductions that skip NaNs


def _without_nans(a: Any, other: Any) -> Any:
    array = np.asarray(a)
    return _kept(array, array == array, other) if has_kind(array, np.inexact) else array


@written_in_numpy(np.nansum)
def nansum(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    return np.sum(_without_nans(a, 0), axis, dtype=dtype, out=out, keepdims=keepdims)


@written_in_numpy(np.nanprod)
def nanprod(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    return np.prod(_without_nans(a, 1), axis, dtype=dtype, out=out, keepdims=keepdims)


@written_in_numpy(np.nancumsum)
def nancumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return np.cumsum(_without_nans(a, 0), axis, dtype, out)


@written_in_numpy(np.nancumprod)
def nancumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return np.cumprod(_without_nans(a, 1), axis, dtype, out)


@written_in_numpy(np.nanmean)
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    array = np.asarray(a)
    return np.mean(array, axis, dtype=dtype, out=out, keepdims=keepdims, where=array == array)


@written_in_numpy(np.nanvar)
def nanvar(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: int = 0, keepdims: bool = False
) -> Any:
    array = np.asarray(a, dtype)
    if not has_kind(array, np.inexact):
        return np.var(array, axis, ddof=ddof, keepdims=keepdims)
    deviations, is_number = array - np.nanmean(array, axis, keepdims=True), array == array
    squares = (deviations * deviations.conj()).real.sum(axis, keepdims=keepdims, where=is_number)
    freedom = is_number.sum(axis, keepdims=keepdims) - ddof
    return np.where(freedom > 0, squares / freedom, np.nan).astype(squares.dtype)


@written_in_numpy(np.nanstd)
def nanstd(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: int = 0, keepdims: bool = False
) -> Any:
    return np.sqrt(np.nanvar(a, axis, dtype, ddof=ddof, keepdims=keepdims))


def _extreme_number(function: Any, worst: float, a: Any, axis: Any, keepdims: bool) -> Any:
    array = np.asarray(a)
    found = function(_without_nans(array, worst), axis, keepdims=keepdims)
    if not has_kind(array, np.inexact):
        return found
    return np.where((array == array).any(axis, keepdims=keepdims), found, np.nan)


@written_in_numpy(np.nanmin)
def nanmin(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return delivered(_extreme_number(np.min, np.inf, a, axis, keepdims), out)


@written_in_numpy(np.nanmax)
def nanmax(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return delivered(_extreme_number(np.max, -np.inf, a, axis, keepdims), out)


def _place_of_number(function: Any, worst: float, a: Any, axis: Any, keepdims: bool) -> Any:
    if np.any(np.isnan(np.asarray(a)).all(axis)):
        raise ValueError("All-NaN slice encountered")
    return function(_without_nans(a, worst), axis, keepdims=keepdims)


@written_in_numpy(np.nanargmin)
def nanargmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    return delivered(_place_of_number(np.argmin, np.inf, a, axis, keepdims), out)


@written_in_numpy(np.nanargmax)
def nanargmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    return delivered(_place_of_number(np.argmax, -np.inf, a, axis, keepdims), out)
