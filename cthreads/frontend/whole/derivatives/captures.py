"""Keeps what a nested function reads from the one around it, for a pullback that runs it later.

value, pullback = vjp(lambda z: z * w, x)           ->      lambda z, w=w.copy(): z * w
w += 1
"""

from __future__ import annotations

import ast
from dataclasses import replace

from cthreads.frontend import storage, structs, syntax, variables
from cthreads.frontend.context import Context, Scope
from cthreads.frontend.values import Closure, Method, Tup, Value, View
from cthreads.frontend.whole.derivatives import shadows


def frozen(cx: Context, value: Value, around: tuple[ast.AST, ...] = ()) -> Value:
    """A value that no later assignment changes. `around` has the functions that captured it."""
    match value:
        case Tup(items):
            return replace(value, items=tuple(frozen(cx, item, around) for item in items))
        case Method(function, receiver):
            return Method(frozen(cx, function, around), frozen(cx, receiver, around))
        case Closure(node, scope, defaults) if node not in around:
            held = {**_captured(cx, node, scope), **defaults}
            kept = {name: frozen(cx, each, (*around, node)) for name, each in held.items()}
            return replace(value, defaults=kept)
        case View() if shadows.is_array_of_numbers(value):
            return shadows.lazy_copy_of(cx, value)
        case View() if not value.shape:
            if structs.is_struct(value):
                return shadows.new_struct(cx, value, storage.load_leaves(cx, value))
            return storage.loaded(cx, value)
    return value


def _captured(cx: Context, function: ast.AST, innermost: Scope) -> dict[str, Value]:
    """The present values of the variables that a function takes from the scopes around it."""
    values = {}
    for name in sorted(_free_names(function)):
        scope: Scope | None = innermost
        while scope is not None and name not in scope.names:
            scope = scope.outer
        if scope is not None and scope in cx.scopes and name in scope.env:
            values[name] = variables.read(cx, scope, name)
    return values


def _free_names(node: ast.AST) -> set[str]:
    """The names that some syntax reads, without those that it binds for itself."""
    if isinstance(node, ast.Name):
        return {node.id}
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        inside = set[str]().union(*map(_names_at, syntax.body_of(node)))
        return inside - syntax.assigned_in(node) - syntax.parameters_of(node)
    if isinstance(node, ast.GeneratorExp | ast.ListComp):
        inside = set[str]().union(*map(_names_at, ast.iter_child_nodes(node)))
        return inside - syntax.assigned_once(node) | _free_names(node.generators[0].iter)
    return set[str]().union(*map(_names_at, ast.iter_child_nodes(node)))


def _names_at(node: ast.AST) -> set[str]:
    """`_free_names`, with those of a function's defaults, which are read where it is defined."""
    names = _free_names(node)
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        names |= _free_names(node.args)
    return names
