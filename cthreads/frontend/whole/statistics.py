"""NumPy's running sums, differences, histograms and covariances, in a whole function.

Most are plain Python, which is inlined. So they are fused and scheduled as a user's code is.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from cthreads.frontend.arrays import results, shapes
from cthreads.frontend.context import Context
from cthreads.frontend.lengths import MAX_SHORT
from cthreads.frontend.numbers import static_integer
from cthreads.frontend.registry import INTRINSICS
from cthreads.frontend.values import NONE, Const, Value, is_none
from cthreads.frontend.whole.inlined import (
    along,
    constant,
    delivered,
    dtype_of_total,
    has_kind,
    is_one,
    is_sequence,
    is_set,
)
from cthreads.frontend.whole.vocabulary import in_whole_functions, written_in_numpy

_ZERO, _ONE, _LAST = Const(0), Const(1), Const(-1)

# Sums and differences


@in_whole_functions(np.cumsum)
def _cumsum(
    cx: Context, a: Value, axis: Value = NONE, dtype: Value = NONE, out: Value = NONE
) -> Value:
    """A short axis stays with the array core, so that a loop around it can run in parallel."""
    array = results.as_array(cx, a, "cumsum()")
    if is_none(axis):
        length = shapes.size_of(cx, array.shape)
    else:
        length = array.shape[chosen := shapes.axis_number(cx, axis, len(array.shape))]
        axis = Const(chosen)
    if is_none(dtype) and not is_none(out):
        dtype = cx.call(Const(dtype_of_total), array, out)
    if isinstance(length, int) and length <= MAX_SHORT:
        sums = INTRINSICS[id(np.cumsum)](cx, array, axis, dtype)
    else:
        sums = cx.call(Const(_long_cumsum), Const(cx.reads.algorithm("cumsum")), array, axis, dtype)
    return cx.call(Const(delivered), sums, out)


def _long_cumsum(library: Any, a: Any, axis: Any, dtype: Any) -> Any:
    if dtype is None:
        return library(a, axis=axis)
    sums = np.empty(a.size if axis is None else a.shape, dtype)
    if has_kind(sums, np.bool_):
        return library(a != 0, axis=axis) > 0
    is_count = has_kind(a, np.bool_) and has_kind(sums, np.signedinteger)  # which needs no copy
    return library(a if is_count else np.asarray(a, dtype), axis=axis, out=sums)


@in_whole_functions(np.diff)
def _diff(
    cx: Context,
    a: Value,
    n: Value = _ONE,
    axis: Value = _LAST,
    prepend: Value = NONE,
    append: Value = NONE,
) -> Value:
    if (order := static_integer(cx, n, "the order of diff()")) < 0:
        raise cx.error(f"the order of diff() must not be negative, but is {order}")
    if not order:
        return a
    array = results.as_array(cx, a, "diff()")
    chosen, rounds = Const(shapes.axis_number(cx, axis, len(array.shape))), cx.rounds
    result = cx.call(Const(_extended), array, chosen, prepend, append)
    for k in range(order):
        cx.rounds = (*rounds, k)
        result = cx.call(Const(_differences), result, chosen)
    cx.rounds = rounds
    return result


def _extended(a: Any, axis: int, before: Any, after: Any) -> Any:
    if before is None and after is None:
        return a
    return np.concatenate((*_as_layers(before, a, axis), a, *_as_layers(after, a, axis)), axis)


def _as_layers(end: Any, a: Any, axis: int) -> Any:
    """What to join to an array along an axis: nothing, an array, or a layer of one number."""
    if end is None:
        return ()
    if is_sequence(end):
        return (np.asarray(end),)
    return (np.full((*a.shape[:axis], 1, *a.shape[axis + 1 :]), end),)


def _differences(a: Any, axis: int) -> Any:
    later, earlier = a[along(axis, slice(1, None))], a[along(axis, slice(None, -1))]
    return later != earlier if has_kind(a, np.bool_) else later - earlier


@written_in_numpy(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    flat = np.asarray(ary).flatten()
    before, after = (flat[:0] if end is None else end for end in (to_begin, to_end))
    return np.concatenate((before, flat[1:] - flat[:-1], after), None, dtype=flat.dtype)


@written_in_numpy(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    spans = np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)
    return delivered(spans, out)


# Histograms


@in_whole_functions(np.bincount)
def _bincount(cx: Context, x: Value, /, weights: Value = NONE, minlength: Value = _ZERO) -> Value:
    array = results.as_array(cx, x, "bincount()")
    if results.element_type(array).kind not in "biu" or len(array.shape) != 1:
        raise cx.error("bincount() needs a vector of integers", "use np.histogram()")
    library = Const(cx.reads.algorithm("bincount"))
    return cx.call(library, array, weights=weights, minlength=minlength)


@written_in_numpy(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    samples = np.asarray(a)
    if is_sequence(bins):
        edges = np.asarray(bins)
        if (edges[:-1] > edges[1:]).any():
            raise ValueError("`bins` must increase monotonically, when an array")
        return edges
    if not isinstance(bins, (int, np.integer)):
        raise TypeError("`bins` must be an integer or an array; a rule's name is not supported")
    if bins < 1:
        raise ValueError("`bins` must be positive, when an integer")
    low, high = _extremes(samples) if range is None else range
    if low > high:
        raise ValueError("max must be larger than min in range parameter")
    if not (np.isfinite(low) & np.isfinite(high)):
        raise ValueError(f"the range of [{low}, {high}] is not finite")
    margin = (low == high) * type(low + high + 0.5)(0.5)
    first, last = low - margin, high + margin
    steps = np.arange(bins + 1).astype(type(first + last))
    spaced = np.where(steps == bins, last, steps * ((last - first) / int(bins)) + first)
    edges = spaced.astype((np.ones(1, samples.dtype) * (low + high + 0.5)).dtype)
    if (edges[:-1] >= edges[1:]).any():
        raise ValueError(f"too many bins for the data's range: {bins} cannot all have a width")
    return edges


def _extremes(samples: Any) -> Any:
    """The least and the greatest sample as floats, or 0 and 1 if there are none."""
    real = (np.ones(1, samples.dtype) * 0.5).dtype.type
    if samples.size == 0:
        return real(0), real(1)
    return real(samples.min()), real(samples.max())


@written_in_numpy(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    samples, edges = np.asarray(a), np.histogram_bin_edges(a, bins, range)
    if weights is not None and np.asarray(weights).shape != samples.shape:
        raise ValueError("weights should have the same shape as a")
    is_uniform = not is_sequence(bins)
    totals = _totals_in_bins(samples.flatten(), edges, is_uniform, weights)
    if density is not None and is_set(density):
        return totals / np.diff(edges).astype(float) / totals.sum(), edges
    return totals, edges


def _totals_in_bins(samples: Any, edges: Any, is_uniform: bool, weights: Any) -> Any:
    """The counts or the weights. A bin holds its left edge, and the last one its right edge too."""
    terms = np.ones(len(samples), np.int32) if weights is None else np.asarray(weights).flatten()
    totals = np.zeros(len(edges) - 1, np.int32 if weights is None else _accumulator(terms))
    first, last, top = edges[0], edges[-1], len(totals) - 1
    scale = np.divide(len(totals), float(last) - float(first))
    for k in range(len(samples)):
        x = samples[k]
        if (first <= x) & (x <= last) & (top >= 0):
            if is_uniform:
                guess = min(int((float(x) - float(first)) * scale), top)
                place = guess - int(x < edges[guess]) + int((x >= edges[guess + 1]) & (guess < top))
            else:
                place = min(int(np.searchsorted(edges, x, "right")) - 1, top)
            totals[place] += terms[k]
    return totals.astype(int if weights is None else terms.dtype)


def _accumulator(weights: Any) -> Any:
    """The dtype in which to add weights up. NumPy's has 64 bits, too."""
    one = np.ones(1, weights.dtype)
    return (one * np.ones(1) if has_kind(weights, np.inexact) else one.sum()).dtype


@written_in_numpy(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    given = np.asarray(sample)
    columns = (
        given[None] if given.ndim == 1 else given.T if isinstance(sample, np.ndarray) else given
    )
    rank = constant(len(columns))
    each_bins = bins if is_sequence(bins) else (bins,) * rank
    spans = (None,) * rank if range is None else range
    if len(each_bins) != rank or len(spans) != rank:
        raise ValueError("`bins` and `range` need one entry for each dimension of the sample")
    edges = [_edges_of(columns[k], each_bins[k], spans[k]) for k, _ in enumerate((None,) * rank)]
    totals = _totals_in_cells(columns, edges, weights)
    if density is None or not is_set(density):
        return totals, edges
    densities = totals / totals.sum()
    for k, ends in enumerate(edges):
        densities = densities / np.diff(ends)[(...,) + (None,) * (rank - 1 - k)]
    return densities, edges


def _edges_of(samples: Any, bins: Any, span: Any) -> Any:
    """Unlike those of `np.histogram`, edges from a range do not take the samples' dtype."""
    return np.histogram_bin_edges(samples if span is None else np.ones(1), bins, span)


def _totals_in_cells(columns: Any, edges: Any, weights: Any) -> Any:
    terms = np.ones(columns.shape[1]) if weights is None else np.asarray(weights, float)
    if terms.shape != columns.shape[1:]:
        raise ValueError("there must be one weight for each sample")
    totals = np.zeros(tuple(len(ends) - 1 for ends in edges))
    for k in range(len(terms)):
        cell = tuple(_bin_of(columns[axis, k], ends) for axis, ends in enumerate(edges))
        if all(0 <= place < length for place, length in zip(cell, totals.shape, strict=True)):
            totals[cell] += terms[k]
    return totals


def _bin_of(x: Any, edges: Any) -> int:
    return int(np.searchsorted(edges, x, "right")) - 1 - int(x == edges[-1])


@written_in_numpy(np.histogram2d)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    is_for_both = is_sequence(bins) and not is_one(len(bins) - 1)
    each_bins: Any = (bins, bins) if is_for_both else bins
    totals, edges = np.histogramdd((x, y), each_bins, range, density, weights)
    return totals, edges[0], edges[1]


# Covariances


@written_in_numpy(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    x = _variables(m, y, rowvar, dtype)
    lost = int(not bias) if ddof is None else ddof
    if lost != int(lost):
        raise ValueError("ddof must be integer")
    if fweights is None and aweights is None:
        deviations = x - x.mean(1, keepdims=True)
        weighted, freedom = deviations, x.shape[1] - lost
    else:
        counts, trust = _weights(fweights, x.shape[1]), _weights(aweights, x.shape[1])
        if (counts != np.round(counts)).any():
            raise TypeError("fweights must be integer")
        w = counts * trust
        if (total := w.sum()) == 0:
            raise ZeroDivisionError("the weights sum to zero")
        deviations = (x - (x * w).sum(1, keepdims=True) / total).astype(x.dtype)
        weighted, freedom = deviations * w, total - lost * (w * trust).sum() / total
    products = deviations @ weighted.T.conj()
    c = (products * np.true_divide(1.0, max(freedom, 0))).astype(products.dtype)
    return c[0, 0] if is_one(len(c)) else c


def _variables(m: Any, y: Any, rowvar: bool, dtype: Any) -> Any:
    """A matrix with a row for each variable, and a column for each observation."""
    first = _as_rows(m, is_set(rowvar))
    rows = first if y is None else np.concatenate((first, _as_rows(y, is_set(rowvar), True)))
    return np.asarray(rows, (np.ones(1, rows.dtype) * np.ones(1)).dtype if dtype is None else dtype)


def _as_rows(data: Any, rowvar: bool, keeps_one_row: bool = False) -> Any:
    array = np.asarray(data)
    if array.ndim > 2:
        raise ValueError("the data have more than 2 dimensions")
    if array.ndim == 1:
        return array[None, :]
    return array if rowvar or (keeps_one_row and is_one(len(array))) else array.T


def _weights(given: Any, count: int) -> Any:
    if given is None:
        return np.ones(count)
    weights = np.asarray(given, float)
    if weights.ndim > 1 or len(weights) != count:
        raise RuntimeError("there must be one weight for each observation")
    if (weights < 0).any():
        raise ValueError("weights cannot be negative")
    return weights


@written_in_numpy(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    c = np.cov(x, y, rowvar, dtype=dtype)
    if not isinstance(c, np.ndarray):
        return c / c
    deviations = np.sqrt(np.diagonal(c).real)
    r = c / deviations[:, None] / deviations[None, :]
    if has_kind(r, np.complexfloating):
        return np.clip(r.real, -1, 1) + 1j * np.clip(r.imag, -1, 1)
    return np.clip(r, -1, 1)
