"""NumPy's medians, quantiles and percentiles, in a whole function. All of them sort."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from cthreads.frontend.whole.inlined import (
    along,
    as_lines,
    checked_axes,
    delivered,
    has_kind,
    is_sequence,
    is_set,
    one_of,
    with_kept_axes,
)
from cthreads.frontend.whole.vocabulary import written_in_numpy

_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
"""Hyndman and Fan's alpha and beta."""
_ROUNDINGS = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}
_METHODS = ("linear", "midpoint", "inverted_cdf", *_ROUNDINGS, *_PLOTTING_POSITIONS)


@written_in_numpy(np.median)
def median(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    axes = checked_axes(axis, np.ndim(a))
    ordered = np.sort(as_lines(np.asarray(a), axes))
    n = ordered.shape[-1]
    middle, greatest = ordered[..., (n - 1) // 2 : n // 2 + 1].mean(-1), ordered[..., -1:].mean(-1)
    found = np.where(greatest != greatest, greatest, middle)
    return delivered(with_kept_axes(found, axes, keepdims), out)


@written_in_numpy(np.nanmedian)
def nanmedian(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    axes = checked_axes(axis, np.ndim(a))
    ordered = np.sort(as_lines(np.asarray(a), axes))
    n, places = (ordered == ordered).sum(-1, keepdims=True), np.arange(ordered.shape[-1])
    found = ordered.mean(-1, where=((n - 1) // 2 <= places) & (places <= n // 2) & (n > 0))
    return delivered(with_kept_axes(found, axes, keepdims), out)


def _quantile(
    whole: int,
    skips_nans: bool,
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    """`q` is in parts of `whole`. Its axes come first in the result."""
    fractions, axes = np.atleast_1d(q).flatten() / whole, checked_axes(axis, np.ndim(a))
    if not ((fractions >= 0) & (fractions <= 1)).all():
        raise ValueError(f"`q` must be in the range [0, {whole}]")
    ordered = np.sort(as_lines(np.asarray(a), axes))
    if skips_nans and has_kind(ordered, np.inexact) and not is_sequence(q):
        ordered = _with_nan_at_end(ordered)
    elif ordered.shape[-1] == 0:
        raise IndexError("there are no elements to take a quantile of")
    if skips_nans:
        counts = (ordered == ordered).sum(-1, keepdims=True)
    else:
        counts = np.full((1,) * ordered.ndim, ordered.shape[-1])
    is_weak = isinstance(q, (int, float)) and not isinstance(q, np.generic)
    found = _between(ordered, counts, fractions, one_of(method, "method", _METHODS), is_weak)
    if has_kind(ordered, np.inexact) and not skips_nans:
        found = np.where(np.isnan(ordered[..., -1:]), np.nan, found)
    if not is_sequence(q):
        return delivered(with_kept_axes(found[along(found.ndim - 1, 0)], axes, keepdims), out)
    spread = np.expand_dims(found, axes) if is_set(keepdims) else found
    return delivered(
        np.moveaxis(spread, -1, 0).reshape(np.shape(q) + spread.shape[:-1], copy=True), out
    )


def _with_nan_at_end(ordered: Any) -> Any:
    """Lines of which an empty one has the quantiles of one that holds only NaNs."""
    return np.concatenate((ordered, np.full((*ordered.shape[:-1], 1), np.nan, ordered.dtype)), -1)


def _between(ordered: Any, counts: Any, fractions: Any, method: str, is_weak: bool) -> Any:
    """The values at fractions of the way through the first `counts` items of each sorted line."""

    def item(places: Any) -> Any:
        inside = np.maximum(np.minimum(places.astype(counts.dtype), counts - 1), 0)
        return np.take_along_axis(ordered, inside, -1)

    places = (counts - 1).astype(fractions.dtype) * fractions
    if method in _ROUNDINGS:
        return item(_ROUNDINGS[method](places))
    if method == "inverted_cdf":
        return item(np.ceil(counts * fractions - 1))
    if method == "midpoint":
        places = (np.floor(places) + np.ceil(places)) / 2
    elif method != "linear":
        alpha, beta = _PLOTTING_POSITIONS[method]
        places = counts * fractions + (alpha + fractions * (1 - alpha - beta)) - 1
    below, above, weight = item(np.floor(places)), item(np.floor(places) + 1), places % 1
    if is_weak and has_kind(ordered, np.inexact):  # a Python number does not widen the result
        weight = weight.astype(ordered.dtype)
    rise = above - below
    return np.where(weight < 0.5, below + rise * weight, above - rise * (1 - weight))


written_in_numpy(np.quantile)(partial(_quantile, 1, False))
written_in_numpy(np.percentile)(partial(_quantile, 100, False))
written_in_numpy(np.nanquantile)(partial(_quantile, 1, True))
written_in_numpy(np.nanpercentile)(partial(_quantile, 100, True))
