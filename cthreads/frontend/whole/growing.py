"""Lists that grow by `append`, such as the history of a solver's residuals.

The function's syntax is rewritten, so that the list's name holds a buffer and a count:

    losses = []                     losses = started("losses")
    losses.append(loss)       ->    losses = appended("losses", losses, loss, False)
    losses[-1]                      item("losses", losses, -1)

That means the same only if nothing else holds the list, so it is done only for a name that is
used in a few known ways. Type inference finds the buffer's dtype and axes from the appends.
"""

from __future__ import annotations

import ast
import copy
from dataclasses import replace
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from cthreads.abi import Scalar
from cthreads.frontend import storage, syntax
from cthreads.frontend.arrays import results
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import number_type
from cthreads.frontend.promotion import promote
from cthreads.frontend.values import Const, Tup, Value, View, describe, is_array
from cthreads.frontend.whole.vocabulary import in_whole_functions
from cthreads.lang.source import Source

_TAKE_AN_ARRAY = (
    *(np.array, np.asarray, np.stack, np.vstack, np.diff, np.cumsum, np.sum, np.mean, np.median),
    *(np.std, np.var, np.min, np.max, np.argmin, np.argmax),
)
"""Functions that make an array of their first argument, and so cannot tell it from a list."""
_LEAST = Scalar("bool", weak=True)

# The rewriting


@lru_cache(maxsize=256)
def rewritten(source: Source) -> Source:
    """A function's source with its growing lists spelt out. It shares the nodes that stay."""
    appended = map(_list_appended_to, ast.walk(source.node))
    changes: dict[ast.AST, ast.AST] = {}
    for name in dict.fromkeys(filter(None, appended)):
        if name not in syntax.parameters_of(source.node):
            changes |= _changes_for(source.node, name)
    return replace(source, node=_changed(source.node, changes)) if changes else source


def _list_appended_to(node: ast.AST) -> str | None:
    match node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [_], [])):
            return name
    return None


def _changes_for(function: ast.AST, name: str) -> dict[ast.AST, ast.AST]:
    """The nodes that take the place of a list's uses, or none if it has a use of another kind."""

    def call(helper: object, *args: ast.expr) -> ast.expr:
        return ast.Call(ast.Constant(helper), [ast.Constant(name), *args], [])  # type: ignore[arg-type]

    def is_it(node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id == name

    def state() -> ast.expr:
        return ast.Name(name, ast.Load())

    def appending(before: ast.expr, item: ast.expr) -> ast.expr:
        return call(_appended, before, item, ast.Constant(_is_new(item)))

    changes: dict[ast.AST, ast.AST] = {}
    nodes, starts = list(ast.walk(function)), 0
    for node in nodes:
        match node:
            case ast.Assign([target], value):
                for display in _displays_for(name, target, value):
                    changes[display] = reduce(appending, display.elts, call(_started))
                    starts += 1
            case ast.Expr(ast.Call(_, [item])) if _list_appended_to(node) == name:
                target = ast.Name(name, ast.Store())
                changes[node] = ast.Assign([target], appending(state(), item), lineno=node.lineno)
            case ast.Subscript(value, key, ast.Load()) if is_it(value):
                changes[node] = call(_item, state(), key)
            case ast.Call(ast.Name() | ast.Attribute() as callee, [first, *_]) if is_it(first):
                changes[first] = call(_argument, state(), callee)
            case ast.Return(value) if value:
                for part in filter(is_it, value.elts if isinstance(value, ast.Tuple) else [value]):
                    changes[part] = call(_as_list, state())
    inner = (node for node in nodes[1:] if isinstance(node, ast.FunctionDef | ast.Lambda))
    is_captured = any(is_it(node) for closure in inner for node in ast.walk(closure))
    return changes if starts and not is_captured and len(changes) == sum(map(is_it, nodes)) else {}


def _displays_for(name: str, target: ast.expr, value: ast.expr) -> list[ast.List]:
    """The `[...]` that an assignment gives to a name, also as in `xs, ys = [], []`."""
    match target, value:
        case ast.Name(given), ast.List() as display if given == name:
            return [display]
        case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
            pairs = zip(targets, values, strict=True)
            return [display for pair in pairs for display in _displays_for(name, *pair)]
    return []


def _is_new(item: ast.expr) -> bool:
    """Whether an array that this expression gives is sure to have no other holder."""
    is_copy = isinstance(item, ast.Call) and getattr(item.func, "attr", "") in ("copy", "array")
    return is_copy or isinstance(item, ast.BinOp | ast.UnaryOp | ast.Compare)


def _changed(node: Any, changes: dict[ast.AST, ast.AST]) -> Any:
    """A node, or a list of them, with the changes made in copies."""
    if isinstance(node, list):
        items = [_changed(item, changes) for item in node]
        return node if all(new is old for new, old in zip(items, node, strict=True)) else items
    if not isinstance(node, ast.AST):
        return node
    if node in changes:
        node = ast.fix_missing_locations(ast.copy_location(changes[node], node))
    fields = {field: _changed(value, changes) for field, value in ast.iter_fields(node)}
    if any(value is not getattr(node, field) for field, value in fields.items()):
        vars(node := copy.copy(node)).update(fields)
    return node


# The calls that it writes. Each is given the list's name first.


def _as_handler(handler: Any) -> Any:
    return in_whole_functions(handler)(handler)


def _form(cx: Context, name: Const) -> tuple[Scalar, int]:
    """The type of a list's numbers, and the axes of its items, as far as they are known."""
    forms = cx.inference.appended.get((cx.scope.path, name.obj), {}).values()
    types = [type_ for type_, _ in forms] or [_LEAST]
    are_pythons = all(type_.weak for type_ in types)
    element = reduce(promote, types) if are_pythons else results.common_element(types)
    return element, max((rank for _, rank in forms), default=0)


@_as_handler
def _started(cx: Context, name: Const) -> Value:
    element, rank = _form(cx, name)
    shape = Tup((Const(0),) * (rank + 1))
    return Tup((cx.call(Const(np.empty), shape, Const(np.dtype(element.dtype))), Const(0)))


@_as_handler
def _appended(cx: Context, name: Const, state: Tup, item: Value, is_new: Const) -> Value:
    item = storage.loaded(cx, item)
    if type_ := number_type(item):
        form = type_, 0
    elif not is_array(item):
        raise cx.error(
            f"a list that grows can hold numbers or arrays, not a {describe(item)}",
            "append an np.array() of it, or keep a list for each part",
        )
    elif is_new.obj:
        form = results.common_element([results.element_type(item)]), len(item.shape)
    else:
        raise cx.error(
            f"`{name.obj}` would share this array, and so show later changes to it",
            "append its .copy()",
        )
    cx.inference.append((cx.scope.path, name.obj), cx.site, form)
    if form[1] != _form(cx, name)[1]:
        raise cx.error(f"the items of `{name.obj}` must all have one number of axes")
    return cx.call(Const(_with_item), *state.items, item)


def _with_item(buffer: Any, count: int, item: Any) -> Any:
    if count > 0 and buffer.shape[1:] != np.shape(item):
        raise ValueError("in a @jit function, the arrays in a list must have one shape")
    if count == len(buffer):
        room = count + count // 2 + (1 if np.ndim(item) else 256)
        larger = np.empty((room, *np.shape(item)), buffer.dtype)
        if count > 0:
            larger[:count] = buffer
        buffer = larger
    buffer[count] = item
    return buffer, count + 1


def _contents(cx: Context, name: Const, state: Tup) -> View:
    """The items so far. They must not be written, as the next append may move them."""
    filled = results.array_of(cx.call(Const(_first_rows), *state.items))
    filled.storage.is_growing = True
    return replace(filled, element=_form(cx, name)[0], is_read_only=True)


def _first_rows(buffer: Any, count: int) -> Any:
    return buffer[:count]


@_as_handler
def _item(cx: Context, name: Const, state: Tup, key: Value) -> Value:
    if not number_type(key := storage.loaded(cx, key)):
        raise cx.error("a list that grows takes only an integer index", "use np.array() of it")
    return cx.call(Const(_row), _contents(cx, name, state), key)


def _row(array: Any, index: int) -> Any:
    return array[index]


@_as_handler
def _argument(cx: Context, name: Const, state: Tup, callee: Value) -> Value:
    function = callee.obj if isinstance(callee, Const) else None
    if function is len:
        return _contents(cx, name, state)
    if any(function is each for each in (sum, min, max)):
        return _as_list(cx, name, state)  # type: ignore[no-any-return]
    if not any(function is each for each in _TAKE_AN_ARRAY):
        raise cx.error("a list that grows cannot be passed to this", "pass np.array() of it")
    if (cx.scope.path, name.obj) not in cx.inference.appended:
        return cx.call(Const(np.empty), Const(0))
    return cx.call(Const(_as_array), *state.items)


def _as_array(buffer: Any, count: int) -> Any:
    if count == 0 and (buffer.ndim > 1 or buffer.dtype != np.ones(1).dtype):
        raise ValueError("this list is empty, so NumPy would give its array another type")
    return buffer[:count].copy()


@_as_handler
def _as_list(cx: Context, name: Const, state: Tup) -> Value:
    if _form(cx, name)[1]:
        raise cx.error("this list of arrays cannot be used as a whole", "use np.array() of it")
    return cx.call(Const(list), _contents(cx, name, state))
