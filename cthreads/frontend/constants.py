"""Python objects from outside the kernel as values, and choosing among values at run time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cthreads import abi
from cthreads.abi import FLOAT, Record, Scalar
from cthreads.frontend import storage
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import constant, convert, number_type
from cthreads.frontend.operators import select
from cthreads.frontend.promotion import promote, strong
from cthreads.frontend.values import Const, Num, Pick, Range, Tup, Value, View, describe
from cthreads.frontend.webs import Held
from cthreads.ir import ops
from cthreads.ir.primitives import constant_of
from cthreads.ir.types import U32
from cthreads.lang.definition import DEFINITION_ATTRIBUTE, Definition
from cthreads.lang.snapshot import attribute_of
from cthreads.lang.types import element_of


def lift(cx: Context, obj: Any) -> Value:
    """The value that a global, a closure value, a default or one of their attributes has."""
    if isinstance(obj, np.ndarray | np.generic):
        element = element_of(obj.dtype)
        if not isinstance(element, Scalar):
            raise cx.error(
                f"a constant of dtype {obj.dtype} is not supported", "pass it as an argument"
            )
        if isinstance(obj, np.generic):
            return constant(cx, obj.item(), element)
        return storage.read(cx, storage.constant_array(cx, obj, element))
    if isinstance(obj, tuple | list | set | frozenset | dict):
        storage.check_constant_size(cx, len(obj))
    if type(obj) in (tuple, list) or (isinstance(obj, tuple) and hasattr(obj, "_fields")):
        cls = type(obj) if hasattr(obj, "_fields") else None
        return Tup(tuple(lift(cx, item) for item in obj), cls, isinstance(obj, list))
    if isinstance(obj, range):
        bounds = (
            convert(cx, Const(bound), abi.INT).value for bound in (obj.start, obj.stop, obj.step)
        )
        return Range(*bounds)
    if isinstance(record := element_of(type(obj)), Record):
        view = storage.allocate(cx, ops.PrivateOp, cx.site, record.name, record)
        _initialise(cx, view, obj)
        view.storage.frozen = "it is a constant, not an argument"
        return view
    if isinstance(definition := attribute_of(obj, DEFINITION_ATTRIBUTE), Definition):
        return Const(definition.function)
    return Const(obj)


def _initialise(cx: Context, view: View, obj: object) -> None:
    if isinstance(view.element, Scalar):
        storage.write_number(cx, view, lift(cx, obj))
        return
    for member in view.element.fields:
        inner = storage.field_of(cx, view, member.name)
        assert inner is not None
        _initialise(cx, inner, getattr(obj, member.name))


def pick(cx: Context, items: Sequence[Value], index: SSAValue) -> Value:
    """`items[index]` for an index that is in range but known only at run time."""
    rows = [item for item in items if isinstance(item, Tup)]
    if len(rows) == len(items) and len({len(row.items) for row in rows}) == 1:
        columns = zip(*(row.items for row in rows), strict=True)
        return Tup(
            tuple(pick(cx, column, index) for column in columns), rows[0].cls, rows[0].is_list
        )
    types = [type_ for item in items if (type_ := number_type(item))]
    if len(types) < len(items):
        odd = next(item for item in items if not number_type(item))
        raise cx.error(
            f"a tuple that holds {describe(odd)} needs an index that is known at compile time",
            "loop over the tuple itself, without break or continue",
        )
    type_ = reduce(promote, types)
    if type_ == FLOAT and all(isinstance(item, Const | Pick) for item in items):
        return Pick(lambda real: _pick_number(cx, items, index, real).value)
    integers = [item.obj for item in items if isinstance(item, Const) and type_ == abi.INT]
    span = min([0, *integers]), max([0, *integers])
    if len(integers) == len(items) and not Held(type_, span=span).fits(type_):
        return Pick(lambda wide: _pick_number(cx, items, index, wide).value, type_, span)
    return _pick_number(cx, items, index, type_)


def _pick_number(cx: Context, items: Sequence[Value], index: SSAValue, type_: Scalar) -> Num:
    b = cx.b
    if all(isinstance(item, Const) for item in items) and type_.kind == "f":
        values = [item.obj for item in items if isinstance(item, Const)]
        return Num(type_, (b.load(storage.table(cx, values, strong(type_)), index),))
    numbers = [convert(cx, item, type_, wraps=True) for item in items]
    columns = [
        [known for part in column if (known := constant_of(part)) is not None]
        for column in zip(*(number.parts for number in numbers), strict=True)
    ]
    if all(len(column) == len(items) for column in columns):
        held = U32 if type_.kind == "b" else strong(type_.part)
        tables = [storage.table(cx, column, held) for column in columns]
        return Num(type_, tuple(b.convert(b.load(t, index), type_.part) for t in tables))
    result = numbers[0]
    for k, number in enumerate(numbers[1:], 1):
        result = select(cx, b("eq", index, k), number, result)
    return result
