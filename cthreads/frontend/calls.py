"""Calls. A user's function is inlined, so it is typed afresh for the arguments of each call."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from functools import _lru_cache_wrapper, partial
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import numpy as np
from xdsl.ir import Block

from cthreads.abi import Record, Scalar
from cthreads.frontend import flow, names, storage, structs, syntax, unbound, variables
from cthreads.frontend.arrays.ufuncs import has_array
from cthreads.frontend.constants import lift
from cthreads.frontend.context import Context, Scope, Unreachable
from cthreads.frontend.intrinsics import INTRINSICS, construct_number
from cthreads.frontend.intrinsics.standard import member_by_value
from cthreads.frontend.mathlib.native import Native
from cthreads.frontend.numbers import convert, expect_number
from cthreads.frontend.promotion import full_record, full_width, promote, strong
from cthreads.frontend.registry import ON_ARRAYS
from cthreads.frontend.values import (
    NONE,
    Closure,
    Const,
    Keywords,
    Method,
    Num,
    Tup,
    Value,
    describe,
)
from cthreads.ir import ops
from cthreads.ir.primitives import PRIMITIVES
from cthreads.ir.rewrite import detach
from cthreads.ir.traversal import ops_in
from cthreads.lang.source import FunctionNode, home_of, is_library
from cthreads.lang.subclasses import is_written
from cthreads.lang.summaries import FRONT_END, fields_of
from cthreads.lang.types import element_of

RESULT = "return"
"""The variable for a function's result, under a name that no local can have."""

MAX_REENTRIES = 16
"""How often one function may be in the chain of calls, each time with other functions to call."""

_RANDOM_FIX = (
    "draw from cthreads.algorithms.random, as in random.uniform(seed, GlobalIdx.x), "
    "or pass an array of random numbers"
)
_UFUNC_METHOD_FIX = (
    "for np.add.at(a, indices, v), loop over the indices with `a[k] += v`, or with "
    "atomic.add(a, k, v) if other invocations add to `a` too; for reduce, use a method like .sum()"
)
_DECORATORS_HOMES = ("cthreads.functions.", "numba.")
"""Of the `jit` decorators, whose results keep the original function as `py_func`."""
_P = inspect.Parameter


def call(
    cx: Context, function: Value, args: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    if isinstance(function, Method):
        return call(cx, function.function, [function.receiver, *args], keywords)
    if isinstance(function, Closure):
        outer, node = function.scope, function.node
        name = node.name if isinstance(node, ast.FunctionDef) else "<lambda>"
        bound = _bind(cx, name, node, function.defaults, args, keywords)
        return inline(cx, _new_scope(cx, outer.function, node, name, bound, outer), bound)
    if method := names.user_method(cx, function, "call"):
        return call(cx, method, args, keywords)
    obj = function.obj if isinstance(function, Const) else None
    if id(obj) in INTRINSICS or (isinstance(obj, type) and isinstance(element_of(obj), Scalar)):
        sees_arrays = obj in (
            isinstance,
            type,
            np.asarray,
        )  # even those without axes
        args = args if sees_arrays else [storage.loaded(cx, arg) for arg in args]
    handler = cx.own_handler(obj) or INTRINSICS.get(id(obj))
    if handler and id(obj) in ON_ARRAYS and has_array(obj, [*args, *keywords.values()]):
        handler = ON_ARRAYS[id(obj)]
    if handler:
        return _intrinsic(cx, describe(function), handler, args, keywords)
    if isinstance(obj, Native):
        return _primitive(cx, obj, args)
    if isinstance(obj, type) and isinstance(element := element_of(obj), Scalar):
        if issubclass(obj, np.generic) and len(args) == 1 and has_array(np.add, args):
            return call(cx, Const(np.asarray), [args[0], function], keywords)
        return _intrinsic(cx, obj.__name__, construct_number(full_width(element)), args, keywords)
    if isinstance(obj, type) and isinstance(record := element_of(obj), Record):
        return _construct_struct(cx, full_record(record), args, keywords)
    if isinstance(obj, type) and fields_of(obj) is not None:
        constructor = cx.reads.attribute(obj, "__new__")
        if is_written(constructor):
            cx.warn(
                f"{obj.__name__} overrides `__new__`, but {cx.subject} only stores the arguments "
                "as its fields; do that work in a function"
            )
        return Tup(tuple(_bind_signature(cx, obj, constructor, args, keywords).values()), obj)
    if isinstance(obj, type) and issubclass(obj, Enum):
        return _intrinsic(cx, obj.__name__, partial(member_by_value, obj), args, keywords)
    if isinstance(obj, FunctionType) and not is_library(home := home_of(obj)) and home != "random":
        return _call_function(cx, obj, args, keywords)
    if (behind := _function_behind(cx, obj)) is not None:
        target, first, named = behind
        fixed = {key: lift(cx, value) for key, value in named.items()}
        given = [*(lift(cx, value) for value in first), *args]
        return call(cx, lift(cx, target), given, {**fixed, **keywords})
    name = describe(function)
    if name == type(obj).__name__ and isinstance(own := cx.reads.attribute(obj, "__name__"), str):
        name = own  # a compiled function, such as Cython's
    full_name = _full_name(cx, obj, name)
    fix = cx.fix_for_call(full_name) or _fix_for_call(cx, obj)
    name = full_name if full_name.startswith("np.") else name
    raise cx.error(f"{name} cannot be called in {cx.subject}", fix)


def _full_name(cx: Context, obj: object, name: str) -> str:
    """The name of a library's function with its module, as in "np.linalg.eig" or "np.add.at"."""
    owner = cx.reads.attribute(obj, "__self__") if isinstance(obj, BuiltinMethodType) else None
    home = cx.reads.attribute(obj, "__module__") if callable(obj) else None
    if isinstance(owner, np.ufunc):
        return f"np.{owner.__name__}.{name}"
    if name.startswith("np.") or not isinstance(home, str) or home == "builtins":
        return name
    return f"{home.replace('numpy', 'np')}.{name}"


def _function_behind(
    cx: Context, obj: object
) -> tuple[object, list[object], dict[str, object]] | None:
    """For a callable that is no function: what calling it calls, and the arguments that it adds."""
    reads = cx.reads
    if callable(obj) and (function := reads.kernel_function(obj)):
        return function, [], {}
    is_jitted = home_of(type(obj)).startswith(_DECORATORS_HOMES)
    if is_jitted and isinstance(function := reads.attribute(obj, "py_func"), FunctionType):
        return function, [], {}
    # A class whose `__call__` launches kernels, as `@vectorize`'s does, names a stand-in.
    for name in "_call_in_kernel", "__call__":
        method = reads.member(type(obj), name)
        if isinstance(method, FunctionType) and not is_library(home_of(method)):
            return method, [obj], {}
    if isinstance(obj, partial):
        target, args, named = (reads.attribute(obj, name) for name in ("func", "args", "keywords"))
        return target, reads.items(args), _as_dict(cx, named)
    if isinstance(obj, _lru_cache_wrapper):
        return reads.attribute(obj, "__wrapped__"), [], {}
    if isinstance(obj, MethodType):
        return reads.attribute(obj, "__func__"), [reads.attribute(obj, "__self__")], {}
    return None


def _as_dict(cx: Context, mapping: object) -> dict[str, object]:
    return dict(zip(cx.reads.items(mapping), cx.reads.values(mapping), strict=True))


def _fix_for_call(cx: Context, obj: object) -> str:
    """What to do in place of calling something that a kernel cannot call."""
    if isinstance(obj, type) and not is_library(home_of(obj)):
        return (
            f"make it a @Threadable class or a named tuple, or make the object outside {cx.subject}"
        )
    if isinstance(obj, BuiltinMethodType):
        obj = cx.reads.attribute(obj, "__self__")
    if isinstance(obj, np.ufunc):  # one of its methods
        return _UFUNC_METHOD_FIX
    if isinstance(obj, dict):
        return f"use d[key] and `key in d`, or make a tuple of its items outside {cx.subject}"
    home = cx.reads.attribute(obj, "__module__")
    if isinstance(home, str) and f"{home}.".startswith(("random.", "numpy.random.")):
        return _RANDOM_FIX
    return f"call plain Python functions, or the builtins and math that {cx.manual} lists"


def _intrinsic(
    cx: Context,
    name: str,
    handler: Callable[..., Value],
    args: Sequence[Value],
    keywords: Mapping[str, Value],
) -> Value:
    try:
        return handler(cx, *args, **keywords)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:  # not from the call itself
            raise
        listed = ", ".join([*map(describe, args), *(f"{key}=..." for key in keywords)])
        raise cx.error(
            f"{name}({listed}) is not supported in {cx.subject}",
            f"{cx.manual} and docs/api.md list what is",
        ) from None


def _primitive(cx: Context, native: Native, args: Sequence[Value]) -> Value:
    type_ = expect_number(cx, args[0])
    for arg in args:
        type_ = promote(type_, expect_number(cx, arg))
    result = native.to or PRIMITIVES[native.name].result_type(strong(type_))
    operands = (convert(cx, arg, type_).value for arg in args)
    return Num(result, (cx.b(native.name, *operands, to=result),))


def _bind_signature(
    cx: Context,
    cls: type,
    constructor: object,
    args: Sequence[Value],
    keywords: Mapping[str, Value],
) -> dict[str, Value]:
    signature = inspect.Signature(cx.reads.parameters(constructor)[1:])
    try:
        given = signature.bind(*args, **keywords).arguments
    except TypeError as error:
        raise cx.error(f"{cls.__name__}(): {error}") from None
    return {k: given.get(k) or lift(cx, p.default) for k, p in signature.parameters.items()}


def _construct_struct(
    cx: Context, record: Record, args: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    assert record.cls is not None
    given = _bind_signature(cx, record.cls, cx.reads.member(record.cls, "__init__"), args, keywords)
    view = storage.allocate(cx, ops.PrivateOp, cx.site, record.name, record)
    for member in record.fields:
        field, value = storage.field_of(cx, view, member.name), given.get(member.name)
        if value is None or (
            isinstance(value, Const) and cx.reads.format(value.obj, "r") == "<factory>"
        ):
            raise cx.error(
                f"field `{member.name}` of {record} needs an explicit value in {cx.subject}"
            )
        assert field is not None
        structs.write(cx, field, value)
    if finish := names.user_method(cx, view, "post_init"):
        cx.call(finish)
    return view


def _call_function(
    cx: Context, function: FunctionType, args: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    reads, node = cx.reads, cx.syntax_of(function).node
    spec = node.args
    positional = [arg.arg for arg in (*spec.posonlyargs, *spec.args)]
    given = {*positional[: len(args)], *keywords}
    objects: dict[str, object] = {}
    if set(positional) - given and (last := reads.attribute(function, "__defaults__")) is not None:
        objects.update(zip(reversed(positional), reversed(reads.items(last)), strict=False))
    if spec.kwonlyargs and (named := reads.attribute(function, "__kwdefaults__")) is not None:
        objects.update(_as_dict(cx, named))
    defaults = {name: lift(cx, obj) for name, obj in objects.items() if name not in given}
    bound = _bind(cx, function.__name__, node, defaults, args, keywords)
    return inline(cx, _new_scope(cx, function, node, function.__name__, bound), bound)


def _bind(
    cx: Context,
    name: str,
    node: FunctionNode,
    defaults: Mapping[str, Value],
    args: Sequence[Value],
    keywords: Mapping[str, Value],
) -> dict[str, Value]:
    spec = node.args
    groups: list[tuple[Any, Sequence[ast.arg]]] = [
        (_P.POSITIONAL_ONLY, spec.posonlyargs),
        (_P.POSITIONAL_OR_KEYWORD, spec.args),
        (_P.VAR_POSITIONAL, [spec.vararg] if spec.vararg else []),
        (_P.KEYWORD_ONLY, spec.kwonlyargs),
        (_P.VAR_KEYWORD, [spec.kwarg] if spec.kwarg else []),
    ]
    parameters = [_P(arg.arg, kind) for kind, group in groups for arg in group]
    try:
        given = inspect.Signature(parameters).bind_partial(*args, **keywords).arguments
    except TypeError as error:
        raise cx.error(f"{name}(): {error}") from None
    if spec.vararg:
        given[spec.vararg.arg] = Tup(given.get(spec.vararg.arg, ()))
    if spec.kwarg:
        given[spec.kwarg.arg] = Keywords(given.get(spec.kwarg.arg, {}))
    bound = {**defaults, **given}
    if missing := [p.name for p in parameters if p.name not in bound]:
        raise cx.error(f"{name}(): missing a required argument: {missing[0]!r}")
    return bound


def _new_scope(
    cx: Context,
    function: FunctionType,
    node: FunctionNode,
    name: str,
    arguments: Mapping[str, Value],
    outer: Scope | None = None,
) -> Scope:
    is_ours = home_of(function).startswith(FRONT_END)
    chain = [scope for scope in cx.scopes if not scope.is_hidden]
    # A function may pass through itself with another closure or other functions as arguments.
    identity = node, function, outer, _functions_among(arguments)
    again = [k for k, scope in enumerate(chain) if scope.identity == identity]
    # Recursion can make a new closure at each level.
    copies = [k for k, scope in enumerate(chain) if scope.node is node]
    if not again and len(copies) >= MAX_REENTRIES:
        again = copies[-1:]
    if again and not is_ours:
        cycle = " -> ".join(scope.name for scope in chain[again[0] :])
        raise cx.error(
            f"recursion is not supported in {cx.subject}: {cycle} -> {name}", "rewrite it as a loop"
        )
    bound = syntax.assigned_in(node) | syntax.parameters_of(node) | frozenset(arguments)
    place = function, cx.syntax_of(function), node, name, (*cx.site, node), cx.location
    return Scope(*place, cx.b.block, bound, outer, is_ours, identity)


def _functions_among(arguments: Mapping[str, Value]) -> list[object]:
    """Identities of the callables among a call's arguments, for detecting recursion."""

    def identify(value: Value) -> Iterator[object]:
        if isinstance(value, Closure):
            yield value.node, value.scope
        elif isinstance(value, Const) and callable(value.obj):
            yield id(value.obj)
        elif isinstance(value, Method):
            yield from identify(value.function)
            yield id(value.receiver.obj) if isinstance(value.receiver, Const) else None
        elif isinstance(value, Tup | Keywords):
            for item in value.items if isinstance(value, Tup) else value.items.values():
                yield from identify(item)

    return [each for value in arguments.values() for each in identify(value)]


def inline(cx: Context, scope: Scope, arguments: Mapping[str, Value]) -> Value:
    """Lower a function's body in place, and give its result."""
    with flow.deeper(cx):
        enter(cx, scope, arguments)
        if isinstance(scope.node, ast.Lambda):
            return cx.evaluate(scope.node.body)
        assert isinstance(scope.node, ast.FunctionDef)
        *body, last = scope.node.body
        if not syntax.returns_early(scope.node):
            if not isinstance(last, ast.Return):
                cx.execute([*body, last])
                return NONE
            cx.execute(body)
            return cx.evaluate(last.value) if last.value else NONE
        before, block = scope.env, Block()

        def run() -> None:
            cx.execute([*body, last])
            cx.node = last
            leave(cx, NONE)

        flow.run_in(cx, block, before, run)
        if isinstance(block.last_op, ops.ReturnOp) and len(scope.returns) == 1:
            # Constants chose the one way out, so what is known of the result is not lost.
            for op in ops_in(block)[:-1]:
                detach(op)
                cx.b.insert(op)
            cx.node, scope.env = scope.node, scope.returns[0]
            return variables.read(cx, scope, RESULT)
        block.add_op(ops.YieldOp.make())
        cx.b.add(ops.ScopeOp, (), (), [block])
        flow.resume(cx, [{RESULT: end[RESULT]} for end in scope.returns], {})
        cx.node = scope.node
        return variables.read(cx, scope, RESULT)


def enter(
    cx: Context, scope: Scope, arguments: Mapping[str, Value], *, is_passed_on: bool = False
) -> None:
    """`is_passed_on` says that the arguments are only read, and the body is not lowered here."""
    cx.scopes.append(scope)
    cx.node, cx.rounds = scope.node, ()
    if (node := syntax.first_unsupported(scope.node)) is not None:
        cx.node = node
        what, fix = syntax.UNSUPPORTED[type(node)]
        raise cx.error(f"{what} is not supported in {cx.subject}", fix.format(cx.new_array))
    unbound.clear_flags(cx, scope)
    reassigned = () if is_passed_on else syntax.assigned_in(scope.node)
    for name, value in arguments.items():
        if (
            name in reassigned
            or (scope.path, name) in cx.inference.owned
            or (scope.path, name) in cx.inference.owned_arrays
        ):
            variables.assign(cx, name, value)
        else:
            variables.bind(cx, scope, name, value)


def leave(cx: Context, value: Value) -> None:
    """Lower a `return` statement."""
    scope = cx.scope
    if scope.caller is not None:
        variables.assign(cx, RESULT, value)
        scope.returns.append(scope.env)
    else:
        cx.give_result(value)
    cx.b.add(ops.ReturnOp)
    raise Unreachable
