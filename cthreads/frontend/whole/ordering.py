"""NumPy's functions that sort, or search what is sorted, in a whole function."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from cthreads.frontend import storage
from cthreads.frontend.arrays import results
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import convert, expect_number, number_type
from cthreads.frontend.promotion import promote, rules, strong
from cthreads.frontend.registry import ARRAY_METHODS
from cthreads.frontend.values import NONE, Const, Indices, Value, View, is_none
from cthreads.frontend.whole import operands
from cthreads.frontend.whole.inlined import (
    checked_axis,
    has_kind,
    is_set,
)
from cthreads.frontend.whole.vocabulary import in_whole_functions, written_in_numpy

_LAST, _LEFT = Const(-1), Const("left")


def _real_array(cx: Context, value: Value, what: str) -> View:
    array = results.as_array(cx, value, what)
    if results.element_type(array).kind == "c":
        raise cx.error(f"{what} of complex numbers is not supported", "use .real or abs()")
    return array


def _sort(
    name: str,
    cx: Context,
    a: Value,
    axis: Value = _LAST,
    kind: Value = NONE,
    *,
    stable: Value = NONE,
) -> Value:
    """`np.sort` or `np.argsort`. The library's is stable, which suits every `kind`."""
    array = _real_array(cx, a, f"{name}()")
    if not is_none(kind):
        operands.choice(cx, kind, "kind", ("quicksort", "mergesort", "heapsort", "stable"))
    if not is_none(axis):
        axis = cx.call(Const(checked_axis), axis, Const(len(array.shape)))
    return cx.call(Const(cx.reads.algorithm(name)), array, axis=axis)


in_whole_functions(np.sort)(partial(_sort, "sort"))
in_whole_functions(np.argsort)(partial(_sort, "argsort"))


@written_in_numpy(np.ndarray.sort)
def sort(a: Any, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    a[...] = np.sort(a, checked_axis(axis, a.ndim), kind)


@in_whole_functions(np.searchsorted)
def _searchsorted(
    cx: Context, a: Value, v: Value, side: Value = _LEFT, sorter: Value = NONE
) -> Value:
    table, v = _real_array(cx, a, "searchsorted()"), storage.loaded(cx, v)
    if len(table.shape) != 1:
        raise cx.error("searchsorted() needs a sorted array with one axis")
    if not is_none(sorter):
        table = results.array_of(cx.call(Const(_in_order), table, sorter))
    is_right = Const(operands.choice(cx, side, "side", ("left", "right")) == "right")

    def place_of(item: Value) -> Value:
        common = promote(strong(expect_number(cx, item)), strong(results.element_type(table)))
        place = cx.call(Const(_bisect), table, convert(cx, item, common), is_right)
        return convert(cx, place, rules().index)

    if (type_ := number_type(v)) and type_.kind != "c":
        return place_of(v)
    items = _real_array(cx, v, "searchsorted()")

    def at(indices: Indices) -> Value:
        return place_of(results.element_at(cx, items, indices))

    return results.computed(
        cx, items.shape, at, aligned=[items], others=[table], element=rules().index, has_loop=True
    )


def _in_order(table: Any, sorter: Any) -> Any:
    if len(sorter) != len(table):
        raise ValueError("the sorter of searchsorted() must be as long as the array")
    return table[sorter]


def _bisect(table: Any, item: Any, is_right: bool) -> Any:
    low, high = np.int32(0), np.int32(len(table))
    while low < high:
        middle = low + ((high - low) >> 1)
        entry = table[middle]
        if (not _precedes(item, entry)) if is_right else _precedes(entry, item):
            low = middle + 1
        else:
            high = middle
    return low


def _precedes(x: Any, y: Any) -> Any:
    """The order of sorting, in which NaNs come last."""
    return (x < y) | ((y != y) & (x == x))


@written_in_numpy(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges = np.asarray(bins)
    rises = not (edges[1:] < edges[:-1]).any()
    if not rises and (edges[1:] > edges[:-1]).any():
        raise ValueError("bins must be monotonically increasing or decreasing")
    rising = np.where(rises, edges, edges[::-1])
    places = np.searchsorted(rising, x, "left" if is_set(right) else "right")
    return np.where(rises, places, len(edges) - places)


def _partitioned(order: Any, a: Any, kth: Any, axis: Any = -1, kind: str = "introselect") -> Any:
    """`np.partition` or `np.argpartition`. Sorted order is one of those that they may give."""
    found, ranks = order(a, axis), np.atleast_1d(kth)
    length = found.shape[0 if axis is None else checked_axis(axis, found.ndim)]
    if not has_kind(ranks, np.integer):
        raise TypeError("a partition's index must be an integer")
    if found.size and ((ranks < -length) | (ranks >= length)).any():
        raise ValueError(f"kth is out of bounds for an axis of {length}")
    return found


written_in_numpy(np.partition)(partial(_partitioned, np.sort))
written_in_numpy(np.argpartition)(partial(_partitioned, np.argsort))


@written_in_numpy(np.lexsort)
def lexsort(keys: Any, axis: int = -1) -> Any:
    """Sort by each key in turn. The sort is stable, so the last key matters most."""
    order = np.argsort(keys[0], axis)
    for key in keys[1:]:
        if np.shape(key) != order.shape:
            raise ValueError("all keys need to be the same shape")
        among = np.argsort(np.take_along_axis(np.asarray(key), order, axis), axis)
        order[...] = np.take_along_axis(order, among, axis)
    return order


ARRAY_METHODS.update(sort=np.ndarray.sort, argsort=np.argsort, searchsorted=np.searchsorted)
ARRAY_METHODS["argpartition"] = np.argpartition
