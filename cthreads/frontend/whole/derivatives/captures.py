"""What a function that is differentiated captures: the variables of the one around it.

A closure is given other values for them as extra defaults. So a pullback, which runs it later, can
keep what they held:

value, pullback = vjp(lambda z: z * w, x)           ->      lambda z, w=w.copy(): z * w
w += 1
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from cthreads.frontend import storage, syntax, variables
from cthreads.frontend.arrays import handles
from cthreads.frontend.context import Context, Scope
from cthreads.frontend.values import Closure, Method, Tup, Value, View, describe, is_struct
from cthreads.frontend.whole.derivatives import shadows
from cthreads.ir import ops
from cthreads.ir.effects import memory_written_by
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import memory_of, ops_in, walk
from cthreads.ir.types import ArrayType


def frozen(cx: Context, value: Value) -> Value:
    """A function or other value that no later assignment changes."""

    def freeze(view: View) -> Value:
        if shadows.is_array_of_numbers(view):
            return shadows.lazy_copy_of(cx, view)
        if view.shape:
            raise cx.error(
                f"vjp() cannot keep a {describe(view)} for its pullback",
                "use an array for each field",
            )
        if is_struct(view):
            return shadows.new_struct(cx, view, storage.load_leaves(cx, view))
        return storage.loaded(cx, view)

    return _with_views(cx, value, freeze)


def call_with_own_arrays(
    cx: Context, function: Value, args: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    """Call a function inside a derivative, with copies of the captured arrays that it may swap.

    In `x = start` before a loop that assigns `x`, a handle stands for `start`, and only the
    derivative's own arrays can have one. Rounds of inference find which arrays need a copy, and
    give up those that may be written, since the write would be lost.
    """
    inference, site = cx.inference, (cx.site, len(cx.derivatives), "captured")
    copies, borrowed = dict[View, Hashable](), dict[View, Hashable]()

    def own(view: View) -> Value:
        key = site, view.storage.key
        if not shadows.is_array_of_numbers(view) or not view.places or key in inference.overwritten:
            return view
        if key not in inference.escaping:
            borrowed[view] = key
            return view
        copies[copy := shadows.copy_of(cx, view)] = key
        return copy

    with_copies = _with_views(cx, function, own, only_certain=True)
    block, earlier = cx.b.block, set(cx.b.block.ops)
    result = cx.call(with_copies if copies else function, *args, **keywords)
    emitted = [op for outer in ops_in(block) if outer not in earlier for op in walk(outer)]
    for view, key in borrowed.items():
        if handles.escapes(cx, view) and _takes_handle(emitted, view):
            inference.note(inference.escaping, key)
    written = {x for op in emitted for x in memory_written_by(op) if isinstance(x.type, ArrayType)}
    uses_handles = any(isinstance(memory_of(array), ops.OpenOp) for array in written)
    for copy, key in copies.items():
        if uses_handles or copy.places[0].memory in written:
            inference.note(inference.overwritten, key)
    return result


def _takes_handle(code: Sequence[KernelOp], array: View) -> bool:
    memory = array.places[0].memory
    handle = array.storage.opened and handles.handle_behind(array)
    return any(
        handle in op.args or (isinstance(op, ops.ViewOp) and op.array is memory) for op in code
    )


def _with_views(
    cx: Context,
    value: Value,
    change: Callable[[View], Value],
    around: tuple[ast.AST, ...] = (),
    *,
    only_certain: bool = False,
) -> Value:
    """A value with a change to each array and struct that it holds or captures.

    `around` has the functions through which it was reached. `only_certain` passes over the
    variables that may have no value here, for which reading is an error.
    """
    inner = partial(_with_views, cx, change=change, around=around, only_certain=only_certain)
    match value:
        case Tup(items):
            return replace(value, items=tuple(map(inner, items)))
        case Method(function, receiver):
            return Method(inner(function), inner(receiver))
        case Closure(node, scope, defaults) if node not in around:
            held = {**_captured(cx, node, scope, only_certain), **defaults}
            kept = {name: inner(each, around=(*around, node)) for name, each in held.items()}
            return replace(value, defaults=kept)
        case View():
            return change(value)
    return value


def _captured(
    cx: Context, function: ast.AST, innermost: Scope, only_certain: bool
) -> dict[str, Value]:
    """The present values of the variables that a function takes from the scopes around it."""
    values = {}
    for name in sorted(_free_names(function)):
        scope: Scope | None = innermost
        while scope is not None and name not in scope.names:
            scope = scope.outer
        if scope is None or scope not in cx.scopes or (binding := scope.env.get(name)) is None:
            continue
        if not only_certain or (binding.if_ran is None and not binding.problem):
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
