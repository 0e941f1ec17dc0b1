"""Describing a value to the host: a template of `abi.templates`, and the operands that fill it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard, cast

from xdsl.ir import SSAValue

from cthreads.abi import Record, Scalar
from cthreads.frontend import storage
from cthreads.frontend.arrays import handles, results
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import materialize, number_type
from cthreads.frontend.values import (
    Closure,
    Const,
    Tup,
    Value,
    View,
    describe,
    is_array,
    is_struct,
    is_zero_dimensional,
)


class Template:
    """Gathers the operands and the arrays of the values that it is given."""

    def __init__(self, cx: Context, verb: str) -> None:
        self._cx, self._verb = cx, verb
        self.operands: list[SSAValue] = []
        self.arrays: list[View] = []

    def text_of(self, value: Value) -> str:
        return json.dumps(self.of(value))

    def text_of_call(
        self, function: object, args: Sequence[Value], keywords: Mapping[str, Value]
    ) -> str:
        """A list of the function, its positional arguments and its keywords."""
        parts = [self.of(Const(function)), self.of(Tup(tuple(args)))]
        named = ([key, self.of(value)] for key, value in keywords.items())
        return json.dumps(["list", *parts, ["dict", *named]])

    def of(self, value: Value) -> list[Any]:
        cx = self._cx
        if isinstance(value, Const) and type(value.obj) in (type(None), bool, int, float, str):
            return ["constant", value.obj]
        if number_type(value):
            number = materialize(cx, value)
            self.operands += number.parts
            return ["number", number.type.dtype, number.type.weak]
        if isinstance(value, Const):
            return ["object", cx.reads.number_of(value.obj)]
        if isinstance(value, Tup):
            items = [self.of(item) for item in value.items]
            cls = value.cls and cx.reads.number_of(value.cls)
            return ["list", *items] if value.is_list else ["tuple", cls, *items]
        if is_array(value) or (isinstance(value, View) and _is_argument(value)):
            self.arrays.append(array := results.in_memory(cx, value))
            self.operands.append(handles.handle_of(cx, array))
            return ["array"]
        if isinstance(value, View) and is_struct(value) and self._verb == "returned":
            record = value.element
            assert isinstance(record, Record)
            fields = zip(record.fields, storage.fields_in(cx, value), strict=True)
            named = ([field.name, self.of(storage.read(cx, view))] for field, view in fields)
            return ["struct", cx.reads.number_of(record.cls), *named]
        if self._verb == "returned" and _is_list_of_numbers(value):
            self.operands.append(handles.handle_of(cx, value))
            return ["numbers", cast(Scalar, value.element).weak]
        fix = "use numbers, arrays and tuples of them"
        if isinstance(value, View) and value.shape:
            fix = "use np.array() of it"
        elif isinstance(value, Closure):
            fix = "define it outside the @jit function"
        raise cx.error(f"this {describe(value)} cannot be {self._verb}", fix)


def _is_list_of_numbers(value: Value) -> TypeGuard[View]:
    is_list = isinstance(value, View) and value.in_list and len(value.shape) == 1
    return is_list and isinstance(cast(View, value).element, Scalar)


def _is_argument(view: View) -> bool:
    """Whether it is an array or a list that the caller has passed, or a part of one."""
    is_sequence = bool(view.shape) or is_zero_dimensional(view)
    return is_sequence and view.storage.group is not None
