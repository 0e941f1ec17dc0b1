"""Reading the arguments of NumPy's functions: arrays, flags, options and axes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cthreads.frontend import indexing
from cthreads.frontend.arrays import results, shapes
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import number_type, static_integer
from cthreads.frontend.values import Const, Range, Tup, Value, View, describe


def array(cx: Context, value: Value, what: str) -> View:
    """An operand as `np.atleast_1d` would give it, so that a list is copied."""
    view = results.as_array(cx, Tup((value,)) if number_type(value) else value, what)
    return results.array_of(cx.call(Const(np.array), view)) if view.in_list else view


def several(value: Value) -> tuple[Value, ...]:
    """The items of an argument that may be one value or a sequence of them."""
    return value.items if isinstance(value, Tup) else (value,)


def flag(cx: Context, value: Value, name: str) -> bool:
    return bool(static_integer(cx, value, f"`{name}`"))


def choice(cx: Context, value: Value, name: str, supported: Sequence[str]) -> str:
    """An argument that is one of a few strings."""
    text = value.obj if isinstance(value, Const) and isinstance(value.obj, str) else None
    if text is None or text not in supported:
        shown = describe(value) if text is None else repr(text)
        listed = ", ".join(map(repr, supported))
        raise cx.error(f"{name}={shown} is not supported in {cx.subject}", f"use one of {listed}")
    return text


def axes(cx: Context, value: Value, rank: int) -> list[int]:
    """One axis or several different ones, counted from the front."""
    given = indexing.unpack(cx, value) if isinstance(value, Range) else several(value)
    numbers = [shapes.axis_number(cx, axis, rank) for axis in given]
    if len(set(numbers)) < len(numbers):
        raise cx.error(f"an axis is repeated in {tuple(numbers)}")
    return numbers
