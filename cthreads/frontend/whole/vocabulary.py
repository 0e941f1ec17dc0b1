"""The calls that a whole function lowers in its own way, or refuses."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import BuiltinMethodType
from typing import Any, cast

import numpy as np

from cthreads.abi import Scalar
from cthreads.frontend import operators
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import as_index, dtype_or_double, expect_number
from cthreads.frontend.promotion import rules
from cthreads.frontend.registry import INTRINSICS, Handler, Written
from cthreads.frontend.values import (
    NONE,
    Const,
    Index,
    Items,
    Num,
    Range,
    Tup,
    Value,
    integer,
    is_none,
)
from cthreads.frontend.whole import lists
from cthreads.ir import ops
from cthreads.ir.types import I32
from cthreads.lang.ranges import prange
from cthreads.lang.source import home_of
from cthreads.lang.summaries import name_of

HANDLERS: dict[int, Callable[..., Value]] = {}
"""By the `id` of the callable, as `registry.INTRINSICS` is."""
UFUNC_METHODS: dict[str, Callable[..., Value]] = {}
"""By name. Each handler is given the ufunc before the method's own arguments."""


def in_whole_functions(*callables: object) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(map(id, callables), handler))
        return handler

    return register


def written_in_numpy(*callables: object) -> Callable[[Written], Written]:
    """Register a plain Python function, to be inlined in place of these."""

    def register(function: Written) -> Written:
        for each in callables:
            HANDLERS[id(each)] = partial(_inline, function, getattr(each, "__name__", ""))
        return function

    return register


def _inline(function: Any, name: str, cx: Context, /, *args: Value, **keywords: Value) -> Value:
    try:
        inspect.signature(function).bind(*args, **keywords)
    except TypeError as error:
        fix = "docs/vocabulary.md lists the options that are not supported"
        raise cx.error(f"{name}() in {cx.subject}: {error}", fix) from None
    return cx.call(Const(function), *args, **keywords)


def _ufunc_method(method: Any, cx: Context, /, *args: Value, **keywords: Value) -> Value:
    ufunc = Const(cx.reads.attribute(method, "__self__"))
    return UFUNC_METHODS[method.__name__](cx, ufunc, *args, **keywords)


def handler_of(callable_: object) -> Callable[..., Value] | None:
    if isinstance(callable_, BuiltinMethodType) and isinstance(callable_.__self__, np.ufunc):
        return partial(_ufunc_method, callable_) if callable_.__name__ in UFUNC_METHODS else None
    is_numbas = home_of(callable_).partition(".")[0] == "numba" and name_of(callable_) == "prange"
    return HANDLERS.get(id(prange if is_numbas else callable_))


@in_whole_functions(prange)
def parallel_range(cx: Context, *bounds: Value) -> Value:
    span = cx.call(Const(range), *bounds)
    return replace(span, is_parallel=True) if isinstance(span, Range) else span


@in_whole_functions(range)
def _range(cx: Context, first: Value, /, *rest: Value) -> Value:
    """A range with a bound that is known to be past 32 bits is counted from zero."""
    if len(rest) > 2:
        raise cx.error("range() takes at most three arguments")
    if not rest or not rules().is_numpys or not any(map(_is_long, (first, *rest))):
        return INTRINSICS[id(range)](cx, first, *rest)
    start, stop, step = (cx.call(Const(int), bound) for bound in (first, *rest, Const(1))[:3])
    count = as_index(cx, cx.call(Const(_rounds), start, stop, step), "the length of a range")

    def item(index: Index) -> Value:
        return operators.binary(cx, "add", start, operators.binary(cx, "mul", integer(index), step))

    return Items(count, item)


def _is_long(bound: Value) -> bool:
    """Whether it is a constant or an argument that does not fit 32 bits."""
    if isinstance(bound, Const):
        return type(bound.obj) is int and not I32.limits[0] <= bound.obj <= I32.limits[1]
    is_argument = isinstance(bound, Num) and isinstance(bound.value.owner, ops.ParameterOp)
    return is_argument and cast(Num, bound).type == Scalar("int64", weak=True)


def _rounds(start: int, stop: int, step: int) -> int:
    if step == 0:
        raise ValueError("the step of range() must not be zero")
    return max(-((start - stop) // step), 0)


in_whole_functions(min)(partial(lists.extreme, min))
in_whole_functions(max)(partial(lists.extreme, max))


@in_whole_functions(np.arange)
def _arange(
    cx: Context, /, start: Value = NONE, stop: Value = NONE, step: Value = NONE, dtype: Value = NONE
) -> Value:
    if is_none(stop):
        start, stop = NONE, start
    bounds = (
        (stop,)
        if is_none(start) and is_none(step)
        else (Const(0) if is_none(start) else start, stop, Const(1) if is_none(step) else step)
    )
    if all(expect_number(cx, bound, "np.arange()").kind in "biu" for bound in bounds):
        return INTRINSICS[id(np.arange)](cx, *bounds, dtype=dtype)
    start, stop, step = (Const(0), stop, Const(1)) if len(bounds) == 1 else bounds
    is_integer = not is_none(dtype) and dtype_or_double(cx, dtype).kind in "iu"
    values = cx.call(Const(_evenly_spaced), Tup((start, stop, step)), Const(is_integer))
    return values if is_none(dtype) else cx.call(Const(np.array), values, dtype)


def _evenly_spaced(bounds: Any, is_integer: bool) -> Any:
    """`np.arange` of floats. NumPy takes its step from the first two elements, in their dtype."""
    start, stop, step = float(bounds[0]), float(bounds[1]), float(bounds[2])
    if step == 0:
        raise ZeroDivisionError("the step of np.arange() must not be zero")
    count = max(math.ceil((stop - start) / step), 0)
    if is_integer:
        return int(start) + np.arange(count) * (int(start + step) - int(start))
    return start + np.arange(count) * ((start + step) - start)
