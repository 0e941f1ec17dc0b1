"""Expressions: one function for each kind of node."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cthreads.frontend import (
    comparisons,
    comprehensions,
    flow,
    indexing,
    names,
    operators,
    targets,
    text,
    variables,
)
from cthreads.frontend.arrays import elementwise, selection
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import number_type, static_integer
from cthreads.frontend.storage import check_constant_size, loaded
from cthreads.frontend.values import (
    NONE,
    Closure,
    Const,
    Keywords,
    SliceKey,
    Text,
    Tup,
    Value,
    View,
    is_array,
)

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.Mod: "mod",
    ast.FloorDiv: "floordiv",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.MatMult: "matmul",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
}


def binary(cx: Context, name: str, left: Value, right: Value) -> Value:
    if number_type(left) is None or number_type(right) is None:
        left, right = loaded(cx, left), loaded(cx, right)
        if method := names.user_method(cx, left, name):
            return cx.call(method, right)
        if method := names.user_method(cx, right, f"r{name}"):
            return cx.call(method, left)
        if is_array(left) or is_array(right):
            return cx.call(Const(operators.python_operator(name)), left, right)
        if name == "add" and isinstance(left, Tup) and isinstance(right, Tup):
            return Tup(left.items + right.items, is_list=left.is_list)
        if name == "mul" and isinstance(left, Tup):
            count = max(static_integer(cx, right, "a tuple's repeat count"), 0)
            check_constant_size(cx, count * len(left.items))
            return Tup(left.items * count, is_list=left.is_list)
        if name == "add" and all(map(_is_text, (left, right))):
            return text.joined([text.shown(cx, left), text.shown(cx, right)])
        if name == "or" and isinstance(left, Const) and isinstance(left.obj, type):
            return Tup((left, right))  # a union, for isinstance
    return operators.binary(cx, name, left, right)


def _is_text(value: Value) -> bool:
    return isinstance(value, Text) or (isinstance(value, Const) and isinstance(value.obj, str))


def _binary(cx: Context, node: ast.BinOp) -> Value:
    return binary(cx, OPERATORS[type(node.op)], cx.evaluate(node.left), cx.evaluate(node.right))


def _unary(cx: Context, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return comparisons.as_bool(comparisons.condition(cx, node).value)
    name, operand = OPERATORS[type(node.op)], loaded(cx, cx.evaluate(node.operand))
    if is_array(operand):
        return elementwise.operator(cx, name, operand)
    method = names.user_method(cx, operand, name)
    return cx.call(method) if method else operators.unary(cx, name, operand)


def _boolean(cx: Context, node: ast.BoolOp, start: int = 0) -> Value:
    """Lower `and` and `or` as choices: `a and b` is `b if a else a`."""
    value = cx.evaluate(node.values[start])
    if start == len(node.values) - 1:
        return value
    test = flow.test_of(cx, comparisons.truth(cx, value))
    test = test if isinstance(node.op, ast.And) else flow.negated(cx, test)
    return flow.choose(cx, test, lambda: _boolean(cx, node, start + 1), lambda: value)


def _conditional(cx: Context, node: ast.IfExp) -> Value:
    test = comparisons.condition(cx, node.test)
    return flow.choose(cx, test, lambda: cx.evaluate(node.body), lambda: cx.evaluate(node.orelse))


def _compare(cx: Context, node: ast.Compare) -> Value:
    links = list(zip(node.ops, node.comparators, strict=True))
    return comparisons.chain(cx, cx.evaluate(node.left), links)


def _named(cx: Context, node: ast.NamedExpr) -> Value:
    if node.target.id not in cx.scope.names:
        raise cx.error("`:=` is not supported in a comprehension", "write the loop out")
    if (cx.scope.path, node.target.id) in cx.inference.owned_arrays:
        raise cx.error("`:=` cannot assign a name that holds several arrays", "use a statement")
    targets.assign(cx, node.target, cx.evaluate(node.value))
    return variables.read(cx, cx.scope, node.target.id)


def _spread(cx: Context, nodes: Sequence[ast.expr]) -> list[Value]:
    values = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            values += indexing.unpack(cx, cx.evaluate(node.value))
        else:
            values.append(cx.evaluate(node))
    return values


def _call(cx: Context, node: ast.Call) -> Value:
    function = cx.evaluate(node.func)
    if node.args and isinstance(first := node.args[0], ast.ListComp):
        args = [comprehensions.as_argument(cx, first, function, node), *_spread(cx, node.args[1:])]
    else:
        args = _spread(cx, node.args)
    keywords: dict[str, Value] = {}
    for keyword in node.keywords:
        value = cx.evaluate(keyword.value)
        if keyword.arg is not None:
            keywords[keyword.arg] = value
        elif isinstance(value, Keywords):
            keywords.update(value.items)
        else:
            raise cx.error("`**` can only pass on a function's own `**kwargs`", "name each keyword")
    return cx.call(function, *args, **keywords)


_ARRAY_BUILDERS: tuple[Any, ...] = tuple(map(type, (np.mgrid, np.ogrid, np.r_, np.c_)))


def _subscript(cx: Context, node: ast.Subscript) -> Value:
    base = cx.evaluate(node.value)
    if method := names.user_method(cx, base, "getitem"):
        return cx.call(method, cx.evaluate(node.slice))
    if isinstance(base, Const) and type(base.obj) is type(np.s_):  # or `np.index_exp`
        key, makes_tuple = cx.evaluate(node.slice), cx.reads.attribute(base.obj, "maketuple")
        return Tup((key,)) if makes_tuple and not isinstance(key, Tup) else key
    if cx.is_whole and isinstance(base, Const) and type(base.obj) in _ARRAY_BUILDERS:
        return cx.call(Const(type(base.obj).__getitem__), base, cx.evaluate(node.slice))
    keys = targets.keys_of(cx, base, node.slice)
    if isinstance(base, View) and selection.is_advanced(keys):
        return selection.read(cx, base, keys)
    found = indexing.subscript(cx, base, keys)
    is_part_of_flat = isinstance(found, View) and found.flattens and found.flattens.is_iterator
    return cx.call(Const(np.copy), found) if is_part_of_flat else found


def _slice(cx: Context, node: ast.Slice) -> Value:
    parts = (node.lower, node.upper, node.step)
    return SliceKey.of(*(cx.evaluate(part) if part else NONE for part in parts))


def closure(cx: Context, node: ast.FunctionDef | ast.Lambda) -> Value:
    spec = node.args
    positional = [*spec.posonlyargs, *spec.args]
    pairs = [*zip(positional[len(positional) - len(spec.defaults) :], spec.defaults, strict=True)]
    pairs += [(a, d) for a, d in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if d]
    return Closure(node, cx.scope, {arg.arg: cx.evaluate(default) for arg, default in pairs})


def _formatted(cx: Context, node: ast.FormattedValue) -> Text:
    value = cx.evaluate(node.value)
    spec = text.shown(cx, cx.evaluate(node.format_spec)) if node.format_spec else Text("")
    if spec.numbers:
        raise cx.error("a format must be known at compile time")
    conversion = "" if node.conversion < 0 else chr(node.conversion)
    return text.shown(cx, value, conversion, spec.template.format())


def _f_string(cx: Context, node: ast.JoinedStr) -> Value:
    whole = text.joined([text.shown(cx, cx.evaluate(part)) for part in node.values])
    return whole if whole.numbers else Const(whole.template.format())


def _misplaced(cx: Context, node: ast.expr) -> Value:
    raise cx.error(f"{type(node).__name__.lower()} syntax is not supported here", "use a tuple")


HANDLERS: dict[type[ast.expr], Callable[[Context, Any], Value]] = {
    ast.Constant: lambda cx, node: Const(node.value),
    ast.Name: lambda cx, node: names.look_up(cx, node.id),
    ast.Attribute: lambda cx, node: names.attribute(cx, cx.evaluate(node.value), node.attr),
    ast.Tuple: lambda cx, node: Tup(tuple(_spread(cx, node.elts))),
    ast.List: lambda cx, node: Tup(tuple(_spread(cx, node.elts)), is_list=True),
    ast.ListComp: comprehensions.list_of,
    ast.GeneratorExp: comprehensions.items_of,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.Compare: _compare,
    ast.NamedExpr: _named,
    ast.Call: _call,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Lambda: closure,
    ast.JoinedStr: _f_string,
    ast.FormattedValue: _formatted,
}


def evaluate(cx: Context, node: ast.expr) -> Value:
    return HANDLERS.get(type(node), _misplaced)(cx, node)
