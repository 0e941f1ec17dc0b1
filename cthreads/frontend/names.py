"""What a name or an attribute stands for."""

from __future__ import annotations

import ast
import builtins
import math
from collections import namedtuple
from dataclasses import replace
from difflib import get_close_matches
from enum import Enum
from functools import reduce
from types import FunctionType, MethodType

import numpy as np

from cthreads.abi import BOOL, INT, Record, Scalar
from cthreads.frontend import storage, variables
from cthreads.frontend.constants import SLICE_PARTS, lift, pick
from cthreads.frontend.context import Context, Scope
from cthreads.frontend.numbers import materialize, number_type
from cthreads.frontend.promotion import full_width
from cthreads.frontend.registry import (
    ARRAY_ATTRIBUTES,
    ARRAY_METHODS,
    INTRINSICS,
    METHODS,
    intrinsic,
)
from cthreads.frontend.values import (
    Const,
    Matrix,
    Member,
    Method,
    Num,
    SliceKey,
    Super,
    Tup,
    Value,
    View,
    describe,
    integer,
    is_zero_dimensional,
)
from cthreads.ir.kinds import SUBGROUP_IDS, IdKind
from cthreads.lang import indices
from cthreads.lang.barrier import Barrier, sync_threads
from cthreads.lang.source import MISSING, home_of, is_library
from cthreads.lang.subclasses import is_written
from cthreads.lang.subgroups import subgroup
from cthreads.lang.summaries import fields_of

UNIMPORTED: dict[str, object] = {
    "sqrt": math.sqrt,
    "floor": math.floor,
    "math": math,
    "__sync_threads": sync_threads,
    "Barrier": Barrier,
    **{name: obj for name, obj in vars(indices).items() if isinstance(obj, indices.IndexBuiltin)},
}
"""cthreads-gpu knew these by their spelling, so its kernels need not have imported them."""
_FieldGetter = type(vars(namedtuple("_", "field"))["field"])
"""What a named tuple's class holds for a field, unless a subclass has overridden it."""


def look_up(cx: Context, name: str) -> Value:
    scope: Scope | None = cx.scope
    while scope is not None:
        if name in scope.names:
            known = scope.env[name].known if name in scope.env else None
            if scope not in cx.scopes and not (known and variables.is_static(known)):
                raise cx.error(
                    f"`{name}` belongs to a function that has returned", "pass it as an argument"
                )
            return variables.read(cx, scope, name)
        scope = scope.outer
    function = cx.scope.function
    found = cx.reads.variable(function, name)
    if found is MISSING and (found := UNIMPORTED.get(name, MISSING)) is MISSING:
        usable = (key for key, obj in vars(builtins).items() if id(obj) in INTRINSICS)
        similar = get_close_matches(name, [*cx.scope.names, *function.__globals__, *usable], 1)
        fix = (
            f"did you mean `{similar[0]}`?" if similar else "define or import it before the launch"
        )
        if hasattr(math, name):
            fix = f"write math.{name}, or import it from math"
        raise cx.error(f"name `{name}` is not defined", fix)
    return lift(cx, found)


def annotation(cx: Context, node: ast.expr) -> object:
    """The object that a local's annotation names, if any. Python itself never evaluates it."""
    match node:
        case ast.Name(name):
            found = cx.reads.variable(cx.scope.function, name)
            return cx.reads.item(cx.annotation_scope, name) if found is MISSING else found
        case ast.Attribute(owner, name):
            return cx.reads.attribute(annotation(cx, owner), name)
    return None


_WITHOUT_AXES: dict[str, Value] = {"shape": Tup(()), "ndim": Const(0), "size": Const(1)}
"""The attributes of NumPy's numbers, and of its arrays that have no axes."""


def attribute(cx: Context, owner: Value, name: str) -> Value:
    found: Value | None = None
    if isinstance(owner, Const) and (isinstance(owner.obj, Enum) or not number_type(owner)):
        found = _of_constant(cx, owner.obj, name)
    elif isinstance(owner, Member):
        if name == "value":
            found = pick(cx, member_values(cx, owner.cls), owner.index)
        elif isinstance(cx.reads.member(owner.cls, name), FunctionType | property):
            found = of_class(cx, owner, owner.cls, name)
    elif isinstance(owner, View) and (field := _record_field(cx, owner, name)):
        found = storage.read(cx, field)
    elif isinstance(owner, View) and is_zero_dimensional(owner):
        found = _WITHOUT_AXES.get(name) or attribute(cx, storage.read(cx, owner), name)
    elif isinstance(owner, View) and owner.shape:
        found = None if owner.in_list else _of_array(cx, owner, name)
    elif isinstance(owner, View) and isinstance(owner.element, Record) and owner.element.cls:
        field = storage.field_of(cx, owner, name)
        found = storage.read(cx, field) if field else of_class(cx, owner, owner.element.cls, name)
    elif isinstance(owner, Tup) and owner.cls:
        if name == "_replace":
            return Method(Const(replace_fields), owner)
        fields = fields_of(owner.cls) or ()
        is_field = name in fields and isinstance(cx.reads.member(owner.cls, name), _FieldGetter)
        found = (
            owner.items[fields.index(name)] if is_field else of_class(cx, owner, owner.cls, name)
        )
    elif isinstance(owner, SliceKey):
        found = dict(zip(SLICE_PARTS, owner.parts, strict=True)).get(name)
    elif isinstance(owner, Super):
        found = _inherited(cx, owner, name)
    elif isinstance(owner, Matrix):
        found = Tup(tuple(map(Const, owner.shape))) if name == "shape" else None
    elif type_ := number_type(owner):
        found = _of_number(cx, owner, type_, name)
    if found is None:
        is_list = isinstance(owner, View) and owner.in_list and owner.shape
        fix = (
            f"a list keeps its length in {cx.subject}; index it, and use len()"
            if is_list
            else f"{cx.manual} and docs/api.md list what is there"
        )
        if isinstance(owner, View | Tup):
            fix = cx.fix_for_call(f".{name}") or fix
        raise cx.error(f"{describe(owner)} has no attribute `{name}` in {cx.subject}", fix)
    return found


def _record_field(cx: Context, view: View, name: str) -> View | None:
    """A structured dtype's field as an attribute, as in a `np.recarray`."""
    record = view.element
    if not isinstance(record, Record) or record.cls or all(f.name != name for f in record.fields):
        return None
    if not hasattr(np.recarray if view.shape else np.record, name):
        return storage.field_of(cx, view, name)
    if view.shape:
        return None
    raise cx.error(
        f"`{name}` of a NumPy record is its own attribute, not the field", f'write ["{name}"]'
    )


def member_values(cx: Context, cls: type[Enum]) -> list[Value]:
    return [lift(cx, cx.reads.attribute(member, "value")) for member in cls]


def _of_constant(cx: Context, obj: object, name: str) -> Value | None:
    if isinstance(obj, indices.IndexBuiltin):
        return _index(cx, obj, "xyz".index(name)) if name in ("x", "y", "z") else None
    if obj is subgroup and (kind := f"subgroup_{name}") in SUBGROUP_IDS:
        return integer(cx.b.id(IdKind(kind), 0))
    found = cx.reads.attribute(obj, name)
    if isinstance(found, MethodType):
        function, receiver = (cx.reads.attribute(found, part) for part in ("__func__", "__self__"))
        if isinstance(function, FunctionType):
            return Method(Const(function), Const(receiver))
    return None if found is MISSING else lift(cx, found)


def _index(cx: Context, builtin: indices.IndexBuiltin, axis: int) -> Value:
    size = cx.options.block[axis]
    if builtin is indices.BlockDim:
        return Const(size)
    if builtin is indices.GridDim:
        return integer(cx.b("quot", cx.b.id(IdKind.GRID, axis), size))
    if builtin is indices.ThreadIdx:
        return integer(cx.b.id(IdKind.LOCAL, axis))
    return integer(cx.b.id(IdKind.GLOBAL if builtin is indices.GlobalIdx else IdKind.GROUP, axis))


def _of_array(cx: Context, view: View, name: str) -> Value | None:
    match name:
        case "shape":
            return Tup(tuple(map(integer, view.shape)))
        case "ndim":
            return Const(len(view.shape))
        case "size":
            return integer(reduce(lambda total, length: cx.b("mul", total, length), view.shape))
        case "T":
            return replace(view, shape=view.shape[::-1], steps=view.steps[::-1])
        case "dtype" if isinstance(view.element, Scalar):
            return Const(np.dtype(view.element.dtype))
    if name in ARRAY_ATTRIBUTES:
        return cx.call(Const(ARRAY_ATTRIBUTES[name]), view)
    return Method(Const(ARRAY_METHODS[name]), view) if name in ARRAY_METHODS else None


def _of_number(cx: Context, number: Value, type_: Scalar, name: str) -> Value | None:
    if name in METHODS:
        return Method(Const(METHODS[name]), number)
    if name == "value" and type_ == INT:  # of an IntEnum's member, which is held as its number
        return number
    if name == "dtype" and not type_.weak:
        return Const(np.dtype(type_.dtype))
    if name in _WITHOUT_AXES and not type_.weak:
        return _WITHOUT_AXES[name]
    if name not in ("real", "imag"):
        return None
    if type_ == BOOL:  # Python's is an int
        number, type_ = cx.call(Const(int), number), full_width(INT)
    if isinstance(number, Const):
        return Const(number.obj.real if name == "real" else number.obj.imag)
    parts = materialize(cx, number).parts
    real, imag, *_ = (*parts, cx.b.zero(type_.part))
    return Num(type_.part, (real if name == "real" else imag,))


def of_class(cx: Context, instance: Value, cls: type, name: str) -> Value | None:
    """A method, property or class attribute, as seen through an instance."""
    member = cx.reads.member(cls, name)
    if isinstance(member, property):
        return cx.call(Const(cx.reads.attribute(member, "fget")), instance)
    if isinstance(member, FunctionType):
        return Method(Const(member), instance)
    return _of_constant(cx, cls, name)


@intrinsic(super)
def _super(cx: Context, cls: Value | None = None, receiver: Value | None = None, /) -> Value:
    if cls is None:
        scope = cx.scope
        # Python gives a method that names `super` the closure variable `__class__`.
        owner = cx.reads.variable(scope.function, "__class__")
        is_function = isinstance(scope.node, ast.FunctionDef | ast.Lambda)
        spec = scope.source.node.args
        parameters = [*spec.posonlyargs, *spec.args]
        is_method = isinstance(owner, type) and not is_library(home_of(owner))
        if not is_method or not parameters or (is_function and scope.outer is not None):
            raise cx.error(
                "super() without arguments works only directly in a method",
                "write super(TheClass, self)",
            )
        cls, receiver = Const(owner), look_up(cx, parameters[0].arg)
    if receiver is None or not isinstance(cls, Const) or not isinstance(cls.obj, type):
        raise cx.error("super() takes no arguments, or a class and an object")
    actual = _class_for_super(receiver)
    if actual is None or not cx.reads.is_subclass(actual, cls.obj):
        raise cx.error(f"super() needs an object of {describe(cls)}, not {describe(receiver)}")
    return Super(cls.obj, receiver)


def _class_for_super(receiver: Value) -> type | None:
    """The class whose bases `super()` searches. In a class method, that is the receiver itself."""
    if isinstance(receiver, Const):
        return receiver.obj if isinstance(receiver.obj, type) else type(receiver.obj)
    return class_of_record(receiver)


def _inherited(cx: Context, proxy: Super, name: str) -> Value | None:
    """`super().name`, or None unless it is a method, a property, a field or a plain value."""
    receiver, cls = proxy.receiver, _class_for_super(proxy.receiver)
    assert cls is not None
    member = cx.reads.member(cls, name, after=proxy.after)
    is_instance = not (isinstance(receiver, Const) and receiver.obj is cls)
    if isinstance(member, FunctionType):
        return Method(Const(member), receiver) if is_instance else Const(member)
    if isinstance(member, staticmethod | classmethod):
        function = lift(cx, cx.reads.attribute(member, "__func__"))
        return Method(function, Const(cls)) if isinstance(member, classmethod) else function
    if isinstance(member, property) and is_instance:
        return cx.call(Const(cx.reads.attribute(member, "fget")), receiver)
    if isinstance(member, _FieldGetter) and isinstance(receiver, Tup):
        return receiver.items[(fields_of(cls) or ()).index(name)]
    if member is MISSING or cx.reads.member(type(member), "__get__") is not MISSING:
        return None
    return lift(cx, member)


def user_method(cx: Context, value: Value, name: str) -> Value | None:
    """A method such as `__add__` that the user wrote for a struct or named tuple."""
    cls = class_of_record(value)
    member = cls and cx.reads.member(cls, f"__{name}__")
    return Method(Const(member), value) if is_written(member) else None


def class_of_record(value: Value) -> type | None:
    """The class of a struct, a named tuple or an enum's member that is chosen at run time."""
    if isinstance(value, View):
        return value.element.cls if isinstance(value.element, Record) and not value.shape else None
    return value.cls if isinstance(value, Tup | Member) else None


def replace_fields(cx: Context, record: Value, /, **changes: Value) -> Value:
    """A named tuple's `_replace`."""
    assert isinstance(record, Tup)
    fields = dict(zip(fields_of(record.cls) or (), record.items, strict=True))
    if unknown := sorted(changes.keys() - fields.keys()):
        raise cx.error(f"this named tuple has no field `{unknown[0]}`")
    return replace(record, items=tuple({**fields, **changes}.values()))


intrinsic(replace_fields)(replace_fields)
