"""NumPy's functions that assemble an array from pieces: `r_`, `c_`, `block` and `resize`."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from cthreads.frontend.context import Context
from cthreads.frontend.values import Const, Tup, Value
from cthreads.frontend.whole import operands
from cthreads.frontend.whole.inlined import is_sequence
from cthreads.frontend.whole.vocabulary import in_whole_functions, written_in_numpy


@in_whole_functions(type(np.r_).__getitem__)
def _concatenator(cx: Context, owner: Const, key: Value) -> Value:
    """`np.r_[key]` or `np.c_[key]`."""
    is_several = isinstance(key, Tup) and not key.is_list
    pieces = operands.several(key) if is_several else (key,)
    if any(isinstance(piece, Const) and isinstance(piece.obj, str) for piece in pieces):
        raise cx.error("np.r_ and np.c_ take no string of options here", "use np.concatenate()")
    return cx.call(Const(_joined), Const(cx.reads.attribute(owner.obj, "axis") == 0), Tup(pieces))


def _joined(is_by_rows: bool, pieces: Any) -> Any:
    values = tuple(_spelled_out(piece) for piece in pieces)
    arrays = tuple(np.array(each, np.result_type(*values), ndmin=1) for each in values)
    if is_by_rows:
        return np.concatenate(arrays)
    return np.concatenate(tuple(x[:, None] if x.ndim == 1 else x for x in arrays), -1)


def _spelled_out(piece: Any) -> Any:
    return np.mgrid[piece] if isinstance(piece, slice) else piece


@in_whole_functions(np.block)
def _block(cx: Context, arrays: Value) -> Value:
    def leaves(value: Value, depth: int) -> list[tuple[Value, int]]:
        if not isinstance(value, Tup):
            return [(value, depth)]
        if not value.is_list or not value.items:
            raise cx.error("np.block() needs lists that are not empty, and takes no tuples")
        return [leaf for item in value.items for leaf in leaves(item, depth + 1)]

    found = leaves(arrays, 0)
    if len(depths := {depth for _, depth in found}) > 1:
        raise cx.error("the lists of np.block() must all be nested equally deep")
    (depth,) = depths
    rank = max(depth, *(len(operands.array(cx, leaf, "np.block()").shape) for leaf, _ in found))

    def joined(value: Value, axis: int) -> Value:
        if not isinstance(value, Tup):
            return cx.call(Const(np.array), value, ndmin=Const(rank))
        parts = tuple(joined(item, axis + 1) for item in value.items)
        return cx.call(Const(np.concatenate), Tup(parts), Const(axis))

    return joined(arrays, rank - depth)


@written_in_numpy(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    items, shape = np.atleast_1d(a).flatten(), new_shape if is_sequence(new_shape) else (new_shape,)
    repeated = np.append(items, np.zeros(1, items.dtype))[
        np.arange(prod(shape)) % max(len(items), 1)
    ]
    return repeated.reshape(shape, copy=True)
