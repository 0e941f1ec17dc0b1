"""Constant collections: their length, and `in`."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import SSAValue

from cthreads.frontend.constants import lift
from cthreads.frontend.context import Context
from cthreads.frontend.values import Const, Tup, Value, describe

Equal = Callable[[Context, Value, Value], SSAValue]


def length(cx: Context, collection: Const) -> Value:
    if not isinstance(collection.obj, str | dict | set | frozenset):
        raise cx.error(f"{describe(collection)} is not a sequence")
    return Const(len(collection.obj))


def contains(cx: Context, wanted: Value, items: Value, equal: Equal) -> SSAValue:
    if isinstance(items, Const) and isinstance(items.obj, set | frozenset | dict):
        items = lift(cx, sorted(items.obj, key=repr))
    if not isinstance(items, Tup):
        raise cx.error(f"`in` needs a tuple, a range or an array, not {describe(items)}")
    return cx.b("not", cx.b.all([cx.b("not", equal(cx, wanted, item)) for item in items.items]))
