"""Changes to an object that are lowered as giving its name a new object.

    a.shape = shape       ->    a = a.reshape(shape)
    lengths[k] = n        ->    lengths = [*lengths[:k], n, *lengths[k + 1 :]]

Each pair means the same if no other name holds the very object. The function's syntax must show
that: each earlier assignment gives the name a new object, and no earlier use passes that object on.
"""

from __future__ import annotations

import ast

import numpy as np

from cthreads.frontend import names, syntax, variables
from cthreads.frontend.arrays import results
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import static_integer
from cthreads.frontend.values import Tup, Value
from cthreads.frontend.whole import reshaping

_NEW_ARRAYS = (
    *(np.array, np.copy, np.empty, np.zeros, np.ones, np.full, np.arange, np.linspace, np.eye),
    *(np.empty_like, np.zeros_like, np.ones_like, np.full_like, np.concatenate, np.tile, np.repeat),
)
"""Functions that make a new array, and keep none of their positional arguments."""
_OPERATIONS = ast.BinOp | ast.UnaryOp | ast.Compare


def assign_shape(cx: Context, target: ast.Attribute, array: Value, shape: Value) -> None:
    owner = target.value
    if not isinstance(owner, ast.Name) or not _is_only_name(cx, owner):
        raise cx.error(
            "a shape can be assigned only outside branches and loops, to a new array with one name",
            "write a = a.reshape(...)",
        )
    old = results.as_array(cx, array, "a shape")
    new = reshaping.reshaped(cx, old, reshaping.new_shape(cx, old, shape), must_be_view=True)
    variables.assign(cx, owner.id, new)


def assign_item(cx: Context, target: ast.Subscript, old: Tup, key: Value, item: Value) -> None:
    """Change a short list, such as a shape or a subscript. Its items are separate values."""
    owner = target.value
    if not isinstance(owner, ast.Name) or not _is_only_name(cx, owner):
        raise cx.error(
            "this list can be changed only outside branches and loops, and if it has one name",
            "use np.array() of it, or build the list with a comprehension",
        )
    items, index = list(old.items), static_integer(cx, key, "the index of an item to change")
    if not -len(items) <= index < len(items):
        raise cx.error(f"index {index} is out of range for a list of {len(items)} items")
    items[index] = item
    cx.tables["item of a list", target] = True
    variables.assign(cx, owner.id, Tup(tuple(items), is_list=True))


def _is_only_name(cx: Context, name: ast.Name) -> bool:
    function = cx.scope.node
    if not isinstance(function, ast.FunctionDef) or name.id in syntax.parameters_of(function):
        return False
    body = function.body
    count = next(k for k, statement in enumerate(body, 1) if name in ast.walk(statement))
    if not isinstance(body[count - 1], ast.Assign | ast.AugAssign) or name.id not in cx.scope.names:
        return False
    nodes = [node for statement in body[:count] for node in ast.walk(statement)]
    harmless = {id(mention) for node in nodes for mention in _harmless_in(cx, node)}
    return all(id(n) in harmless for n in nodes if isinstance(n, ast.Name) and n.id == name.id)


def _harmless_in(cx: Context, node: ast.AST) -> list[ast.AST]:
    """The children of a node that, if they name an array or a list, give it no second name."""
    match node:
        case ast.Assign([ast.Name() as target], value) if _is_new(cx, value):
            return [target]
        case ast.Assign([ast.Tuple(targets)], ast.Subscript(maker) | ast.Call(maker)):
            return [*targets] if _is_one_of(cx, maker, np.mgrid, np.ogrid, np.meshgrid) else []
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            return [each for each, value in zip(targets, values, strict=True) if _is_new(cx, value)]
        case ast.Assign([ast.Subscript() as target], value):  # an array copies, and a list keeps
            return [] if ("item of a list", target) in cx.tables else [value]
        case ast.Attribute(value, "shape" | "size" | "ndim" | "dtype" | "T" | "copy" | "flatten"):
            return [value]
        case ast.Call(function, arguments) if _is_one_of(
            cx, function, len, list, tuple, *_NEW_ARRAYS
        ):
            return [*arguments]
    has_operands = isinstance(node, _OPERATIONS | ast.Subscript | ast.AugAssign)
    return list(ast.iter_child_nodes(node)) if has_operands else []


def _is_new(cx: Context, value: ast.expr) -> bool:
    match value:
        case ast.Call(ast.Attribute(_, "copy" | "flatten" | "reshape")):
            return True
        case ast.Call(function):
            return _is_one_of(cx, function, list, *_NEW_ARRAYS)
    return isinstance(value, _OPERATIONS | ast.List | ast.ListComp)


def _is_one_of(cx: Context, node: ast.expr, *objects: object) -> bool:
    if any(isinstance(part, ast.Name) and part.id in cx.scope.names for part in ast.walk(node)):
        return False
    found = names.annotation(cx, node)
    return any(found is each for each in objects)
