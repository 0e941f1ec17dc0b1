"""NumPy's functions that treat arrays as sets, in a whole function."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from cthreads.frontend.whole.inlined import is_set, is_short
from cthreads.frontend.whole.vocabulary import written_in_numpy


@written_in_numpy(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
) -> Any:
    array = np.asarray(ar)
    if axis is None:
        items = array.flatten()
        order: Any = np.argsort(items) if is_set(return_index) or is_set(return_inverse) else None
    else:
        items = np.moveaxis(array, axis, 0)
        order = np.lexsort(items.reshape(len(items), prod(items.shape[1:]), copy=True).T[::-1])
    ordered = np.sort(items) if order is None else items[order]
    is_first = np.ones(len(items), np.bool_)
    before, after = ordered[:-1], ordered[1:]
    if items.ndim == 1:
        is_first[1:] = (before != after) & ((before == before) | (not equal_nan))
    else:
        is_first[1:] = (before != after).any(tuple(range(1, items.ndim)))
    starts = np.flatnonzero(is_first)
    found: Any = (ordered[starts] if axis is None else np.moveaxis(ordered[starts], 0, axis),)
    if is_set(return_index):
        found += (order[starts],)
    if is_set(return_inverse):
        inverse = np.empty(array.shape if axis is None else len(items), starts.dtype)
        inverse.flat[order] = np.cumsum(is_first) - 1
        found += (inverse,)
    if is_set(return_counts):
        found += (np.diff(starts, append=starts.dtype.type(len(items))),)
    return found[0] if len(found) == 1 else found


@written_in_numpy(np.isin)
def isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Any:
    items, members = np.atleast_1d(element), np.atleast_1d(test_elements).flatten()
    if is_short(len(members)):
        is_member = (items[..., None] == members).any(-1)
    else:
        table = np.sort(members)
        is_member = np.searchsorted(table, items) < np.searchsorted(table, items, "right")
        is_member = is_member & (items == items)
    return (is_member if np.ndim(element) else is_member[0]) != invert


def _distinct(values: Any, assume_unique: bool) -> Any:
    flat = np.atleast_1d(values).flatten()
    return flat if is_set(assume_unique) else np.unique(flat)


@written_in_numpy(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return np.unique(np.concatenate((ar1, ar2), None))


@written_in_numpy(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    both = np.sort(np.concatenate((_distinct(ar1, assume_unique), _distinct(ar2, assume_unique))))
    return np.compress(both[1:] == both[:-1], both)


@written_in_numpy(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    items = _distinct(ar1, assume_unique)
    return np.compress(np.isin(items, ar2, invert=True), items)


@written_in_numpy(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    both = np.sort(np.concatenate((_distinct(ar1, assume_unique), _distinct(ar2, assume_unique))))
    differs = np.pad(both[1:] != both[:-1], 1, constant_values=True)
    return np.compress((differs[1:] & differs[:-1])[: len(both)], both)
