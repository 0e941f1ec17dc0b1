"""NumPy's functions that make indices, and those that delete or insert elements by index."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any

import numpy as np

from cthreads.frontend.whole.inlined import (
    along,
    checked_axis,
    constant,
    has_kind,
    is_one,
    is_sequence,
    one_of,
)
from cthreads.frontend.whole.selecting import in_mode
from cthreads.frontend.whole.vocabulary import written_in_numpy


def _as_indices(given: Any) -> Any:
    indices = np.atleast_1d(given)
    if has_kind(indices, np.inexact):
        raise TypeError("indices must be integers")
    return indices.astype(int) if is_sequence(given) else indices.astype(int)[0]


def _strides(lengths: Any, order: str) -> Any:
    if one_of(order, "order", ("C", "F")) == "C":
        return tuple(prod(lengths[k + 1 :]) for k in range(len(lengths)))
    return tuple(prod(lengths[:k]) for k in range(len(lengths)))


@written_in_numpy(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> Any:
    flat, lengths = _as_indices(indices), shape if is_sequence(shape) else (shape,)
    if np.any((flat < 0) | (flat >= prod(lengths))):
        raise ValueError("an index is out of bounds for an array of this shape")
    return tuple(
        flat // step % n for step, n in zip(_strides(lengths, order), lengths, strict=True)
    )


@written_in_numpy(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    if len(multi_index) != len(dims):
        raise ValueError("there must be one index for each length")
    flat = 0
    for k, step in enumerate(_strides(dims, order)):
        its_mode = mode[k] if isinstance(mode, (tuple, list)) else mode
        index = in_mode(_as_indices(multi_index[k]), dims[k], its_mode)
        if np.any((index < 0) | (index >= dims[k])):
            raise ValueError("an index is out of bounds for an array of this shape")
        flat = flat + index * step
    return flat


@written_in_numpy(np.ix_)
def ix_(*args: Any) -> Any:
    last = len(args) - 1
    return tuple(
        _chosen(each)[(None,) * k + (...,) + (None,) * (last - k)] for k, each in enumerate(args)
    )


def _chosen(given: Any) -> Any:
    vector = np.asarray(given)
    if vector.ndim != 1:
        raise ValueError("a cross index must have one axis")
    return np.flatnonzero(vector) if has_kind(vector, np.bool_) else vector


@written_in_numpy(np.diag_indices)
def diag_indices(n: int, ndim: int = 2) -> Any:
    return (np.arange(n),) * constant(ndim)


@written_in_numpy(np.diag_indices_from)
def diag_indices_from(arr: Any) -> Any:
    if arr.ndim < 2 or arr.shape != (len(arr),) * arr.ndim:
        raise ValueError("the array must have two or more axes, all of one length")
    return np.diag_indices(len(arr), arr.ndim)


@written_in_numpy(np.tril_indices)
def tril_indices(n: int, k: int = 0, m: Any = None) -> Any:
    return np.nonzero(np.tri(n, m, k, np.bool_))


@written_in_numpy(np.triu_indices)
def triu_indices(n: int, k: int = 0, m: Any = None) -> Any:
    return np.nonzero(~np.tri(n, m, k - 1, np.bool_))


def _triangle_of(indices: Any, arr: Any, k: int = 0) -> Any:
    if arr.ndim != 2:
        raise ValueError("the array must have two axes")
    return indices(arr.shape[0], k, arr.shape[1])


written_in_numpy(np.tril_indices_from)(partial(_triangle_of, np.tril_indices))
written_in_numpy(np.triu_indices_from)(partial(_triangle_of, np.triu_indices))


@written_in_numpy(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if a.ndim < 2 or (a.ndim > 2 and a.shape != (len(a),) * a.ndim):
        raise ValueError("the array must have two axes, or more that are all of one length")
    values, width = np.atleast_1d(val).flatten(), a.shape[1]
    if a.ndim == 2 and constant(wrap):
        places = np.arange(0, a.size, width + 1)
        np.put(a, places, values)
    elif len(values):
        for k in range(min(len(a), width)):
            a[(k,) * a.ndim] = values[k % len(values)]


@written_in_numpy(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    array = np.asarray(arr).flatten() if axis is None else np.asarray(arr)
    chosen = checked_axis(0 if axis is None else axis, array.ndim)
    length = array.shape[chosen]
    if isinstance(obj, slice) or is_sequence(obj):
        is_kept = np.ones(length, np.bool_)
        is_kept[obj if isinstance(obj, slice) else np.asarray(obj)] = False
        return np.compress(is_kept, array, chosen)
    if not -length <= obj < length:
        raise IndexError(f"index {obj} is out of bounds for an axis of {length}")
    places = np.arange(length - 1)
    return np.take(array, places + (places >= obj % length), chosen)


@written_in_numpy(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    array = np.asarray(arr).flatten() if axis is None else np.asarray(arr)
    chosen = checked_axis(0 if axis is None else axis, array.ndim)
    length, before, after = array.shape[chosen], array.shape[:chosen], array.shape[chosen + 1 :]
    given = np.arange(length)[obj] if isinstance(obj, slice) else np.atleast_1d(obj)
    if given.ndim > 1 or not has_kind(given, np.integer):
        raise TypeError("insert() needs an integer, a vector of integers or a slice")
    if ((given < -length) | (given > length)).any():
        raise IndexError(f"an index is out of bounds for an axis of {length}")
    places = np.where(given < 0, given.astype(int) + length, given)
    new = np.array(values, array.dtype, ndmin=array.ndim)
    if is_one(len(places)):  # all the values go to one place
        layers = new if isinstance(obj, slice) or is_sequence(obj) else np.moveaxis(new, 0, chosen)
        middle = np.broadcast_to(layers, (*before, layers.shape[chosen], *after))
        sources = np.arange(length + layers.shape[chosen])
        offset = sources - places[0]
        sources = np.where(
            offset < layers.shape[chosen], length + offset, sources - layers.shape[chosen]
        )
        return np.take(
            np.concatenate((array, middle), chosen),
            np.where(offset < 0, offset + places[0], sources),
            chosen,
        )
    targets = places + np.argsort(np.argsort(places))
    found = np.empty((*before, length + len(places), *after), array.dtype)
    is_old = np.ones(length + len(places), np.bool_)
    is_old[targets] = False
    found[along(chosen, targets)] = new
    found[along(chosen, is_old)] = array
    return found
