"""NumPy's functions that choose among cases element by element, or apply a user's function."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cthreads.frontend.constants import lift
from cthreads.frontend.context import Context
from cthreads.frontend.values import NONE, Const, Method, Tup, Value
from cthreads.frontend.whole.inlined import (
    checked_axis,
    delivered,
    has_kind,
    is_sequence,
    is_set,
    refuse,
)
from cthreads.frontend.whole.selecting import in_mode
from cthreads.frontend.whole.vocabulary import in_whole_functions, written_in_numpy


@written_in_numpy(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise ValueError("select() needs as many choices as conditions, and at least one")
    found = np.result_type(default, *choicelist).type(default) if np.isscalar(default) else default
    for condition, choice in zip(tuple(condlist)[::-1], tuple(choicelist)[::-1], strict=True):
        if not has_kind(np.atleast_1d(condition), np.bool_):
            raise TypeError("the conditions of select() must be arrays of bools")
        found = np.where(condition, choice, found)
    return found


@written_in_numpy(np.choose)
def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Any:
    index = in_mode(a, len(choices), mode)
    if np.any((index < 0) | (index >= len(choices))):
        raise ValueError("an index of choose() names no choice")
    found = np.result_type(*choices).type(0)
    for k, choice in enumerate(tuple(choices)):
        found = np.where(index == k, choice, found)
    return delivered(found, out)


@written_in_numpy(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    points = np.asarray(x)
    given = np.asarray(condlist, np.bool_)
    masks = given[None] if given.ndim == points.ndim else given
    if len(funclist) - len(masks) not in (0, 1):
        raise ValueError("piecewise() needs a function for each condition, and at most one more")
    found = np.zeros_like(points)
    for k, piece in enumerate(funclist):
        mask = masks[k].copy() if k < len(masks) else ~masks.any(0)
        found[mask] = piece(points[mask], *args, **kw) if callable(piece) else piece
    return found


@written_in_numpy(np.nan_to_num)
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    array = np.atleast_1d(x)
    found = array.copy() if is_set(copy) else array
    if has_kind(found, np.inexact):
        real, greatest = found.real.dtype.type, np.finfo(found.dtype).max
        high = real(greatest if posinf is None else posinf)
        low = real(-greatest if neginf is None else neginf)
        for part in (found.real, found.imag) if np.iscomplexobj(found) else (found,):
            finite = np.where(np.isinf(part), np.where(part > 0, high, low), part)
            part[...] = np.where(np.isnan(part), real(nan), finite)
    return found if is_sequence(x) else found[0]


@written_in_numpy(np.copyto)
def copyto(dst: Any, src: Any, *, where: Any = None) -> None:
    if not np.can_cast(np.result_type(dst, src), dst.dtype, "same_kind"):
        raise TypeError("copyto() will not cast these values to the array's dtype")
    dst[...] = src if where is None else np.where(where, src, dst)


@written_in_numpy(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    if np.size(mask) != a.size:
        raise ValueError("the mask must be as large as the array")
    if np.size(values):
        new = np.resize(values, a.shape).astype(a.dtype)
        a[...] = np.where(np.reshape(mask, a.shape, copy=True), new, a)


@written_in_numpy(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    if np.ndim(a1) != np.ndim(a2):
        return False
    x, y = np.atleast_1d(a1), np.atleast_1d(a2)
    # The common corner has one shape, so the comparison compiles whatever the shapes are.
    corner = tuple(slice(min(m, n)) for m, n in zip(x.shape, y.shape, strict=True))
    p, q = x[corner], y[corner]
    return x.shape == y.shape and bool(((p == q) | ((p != p) & (q != q) & bool(equal_nan))).all())


@written_in_numpy(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    chosen = checked_axis(axis, np.ndim(arr))
    lines = np.moveaxis(np.asarray(arr), chosen, -1)
    outer = lines.shape[:-1]
    if 0 in outer:
        raise ValueError("apply_along_axis() needs at least one line")
    if not outer:
        return func1d(lines, *args, **kwargs)
    flat = np.array([func1d(lines[at], *args, **kwargs) for at in np.ndindex(outer)])
    found, added = flat.reshape(outer + flat.shape[1:]), flat.ndim - 1
    return np.moveaxis(found, range(len(outer), found.ndim), range(chosen, chosen + added))


@in_whole_functions(np.vectorize)
def _vectorize(cx: Context, pyfunc: Value, otypes: Value = NONE) -> Value:
    return Method(Method(Const(_on_elements), pyfunc), otypes)


def handler_of(callable_: object) -> Callable[..., Value] | None:
    return partial(_call_vectorized, callable_) if isinstance(callable_, np.vectorize) else None


def _call_vectorized(vectorized: object, cx: Context, /, *args: Value) -> Value:
    """Call a `np.vectorize` that was made outside the function."""
    function, codes, signature, excluded = (
        cx.reads.attribute(vectorized, name)
        for name in ("pyfunc", "otypes", "signature", "excluded")
    )
    if signature is not None or cx.reads.items(excluded):
        raise cx.error("np.vectorize takes no `signature` or `excluded` here", "write a loop")
    return cx.call(
        Const(_on_elements),
        lift(cx, function),
        Tup((Const(np.dtype(codes[0])),)) if codes else NONE,
        *args,
    )


def _on_elements(function: Any, otypes: Any, /, *args: Any) -> Any:
    """Call what `np.vectorize` gives."""
    arrays = np.broadcast_arrays(*tuple(np.atleast_1d(arg) for arg in args))
    shape = arrays[0].shape
    flat = np.array([function(*tuple(x[at] for x in arrays)) for at in np.ndindex(shape)])
    if flat.ndim > 1:
        refuse("a vectorized function must return one number", "vectorize one function for each")
    if otypes is None and len(flat) == 0:
        raise ValueError("without `otypes`, a vectorized function needs at least one element")
    found = np.asarray(flat, None if otypes is None else otypes[0]).reshape(shape)
    return found if any(is_sequence(arg) for arg in args) else found[0]
