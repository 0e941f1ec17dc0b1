"""NumPy's functions that find elements, or take and put them by index, in a whole function."""

from __future__ import annotations

from typing import Any

import numpy as np

from cthreads.frontend import indexing, storage
from cthreads.frontend.arrays import assignment, elementwise, masks, results, selection
from cthreads.frontend.arrays.ufuncs import DIVISIONS
from cthreads.frontend.context import Context
from cthreads.frontend.promotion import rules
from cthreads.frontend.registry import ARRAY_METHODS
from cthreads.frontend.values import NONE, Const, Tup, Value, describe, is_array, is_none
from cthreads.frontend.whole.inlined import (
    along,
    checked_axis,
    delivered,
    has_kind,
    is_sequence,
)
from cthreads.frontend.whole.vocabulary import UFUNC_METHODS, in_whole_functions, written_in_numpy

# Finding


@in_whole_functions(np.nonzero)
def _nonzero(cx: Context, a: Value) -> Value:
    mask = elementwise.operator(cx, "ne", results.as_array(cx, a, "nonzero()"), Const(0))
    dtype = Const(np.dtype(rules().index.dtype))
    found = masks.indices_of(cx, results.array_of(mask))
    return Tup(tuple(cx.call(Const(np.array), indices, dtype) for indices in found))


@written_in_numpy(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return np.nonzero(np.asarray(a).flatten())[0]


@written_in_numpy(np.argwhere)
def argwhere(a: Any) -> Any:
    return np.stack(np.nonzero(a), 1)


@written_in_numpy(np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    if np.asarray(condition).ndim != 1:
        raise ValueError("the condition of compress() must have one axis")
    return np.take(a, np.flatnonzero(condition), axis, out)


@written_in_numpy(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return np.take(arr, np.flatnonzero(condition))


# Taking and putting


@written_in_numpy(np.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    array = np.asarray(a).flatten() if axis is None else np.asarray(a)
    chosen = checked_axis(0 if axis is None else axis, array.ndim)
    taken = array[along(chosen, in_mode(indices, array.shape[chosen], mode))]
    return delivered(taken.copy() if isinstance(taken, np.ndarray) else taken, out)


@written_in_numpy(np.put)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    indices, values = (
        np.atleast_1d(in_mode(ind, a.size, mode)).flatten(),
        np.atleast_1d(v).flatten(),
    )
    if len(values):
        a.flat[indices] = values[np.arange(len(indices)) % len(values)]


def in_mode(indices: Any, length: int, mode: str) -> Any:
    """Indices as `take` and `put` read them. Bools count as numbers there."""
    given = (np.asarray(indices) if is_sequence(indices) else indices) + 0
    if mode == "raise":
        return given
    if mode == "wrap":
        return given % np.int32(max(length, 1))
    if mode == "clip":
        return np.minimum(np.maximum(given, 0), np.int32(length - 1))
    raise ValueError("the mode must be 'raise', 'wrap' or 'clip'")


@written_in_numpy(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    array = arr.flatten() if axis is None else arr
    return array[_along_lines(array, indices, 0 if axis is None else axis)]


@written_in_numpy(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if axis is None:
        arr.flat[_along_lines(arr.flatten(), indices, 0)] = values
    else:
        arr[_along_lines(arr, indices, axis)] = values


def _along_lines(array: Any, indices: Any, axis: int) -> Any:
    """The subscript with `indices` for one axis, and each element's own index for the others."""
    if not has_kind(indices, np.integer):
        raise IndexError("`indices` must be an array of integers")
    if indices.ndim != array.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    chosen, last = checked_axis(axis, array.ndim), array.ndim - 1
    return tuple(
        indices if k == chosen else np.arange(n)[(...,) + (None,) * (last - k)]
        for k, n in enumerate(array.shape)
    )


def _at(cx: Context, owner: Const, a: Value, indices: Value, b: Value = NONE, /) -> Value:
    ufunc = owner.obj
    if ufunc.nout != 1 or ufunc.nin != (1 if is_none(b) else 2):
        raise cx.error("at() needs a ufunc with one result, and a value if that has two operands")
    if not is_array(a):
        raise cx.error(f"{ufunc.__name__}.at() needs an array to change, not {describe(a)}")

    def combine(old: Value, item: Value) -> Value:
        if ufunc in DIVISIONS:
            return elementwise.divide_quietly(cx, DIVISIONS[ufunc], old, item)
        return cx.call(Const(ufunc), *(old, item)[: ufunc.nin])

    operand = Const(0) if is_none(b) else storage.loaded(cx, b)
    keys = indices.items if isinstance(indices, Tup) and not indices.is_list else (indices,)
    if selection.is_advanced(keys):
        selection.Selection(cx, a, keys).accumulate(operand, combine)
    elif (part := indexing.narrow(cx, a, keys)).shape:
        assignment.store(cx, part, elementwise.apply(cx, combine, "at()", part, operand))
    else:
        storage.write_number(cx, part, combine(storage.read(cx, part), operand))
    return NONE


UFUNC_METHODS["at"] = _at
ARRAY_METHODS.update(nonzero=np.nonzero, take=np.take, put=np.put)
