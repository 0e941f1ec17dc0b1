"""The left side of an assignment."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from cthreads.abi import Record
from cthreads.frontend import indexing, names, storage, structs, variables
from cthreads.frontend.arrays import assignment, copies, results, selection
from cthreads.frontend.context import Context
from cthreads.frontend.indexing import Key
from cthreads.frontend.numbers import number_type
from cthreads.frontend.values import Items, Tup, Value, View, describe, is_array
from cthreads.ir.kinds import LoopOrder


@dataclass(frozen=True)
class Assignable:
    """An assignment's target with its parts evaluated once, so `+=` can read and then write it."""

    read: Callable[[], Value]
    write: Callable[[Value], None]
    is_copy: bool = False
    """Whether `read` gives a copy of an array's elements, which `+=` has to write back."""
    update: Callable[[Callable[[], Value], selection.Combine], None] | None = None
    """If it cannot be read as a whole, what combines each of its elements with a later operand."""


def keys_of(cx: Context, base: Value, node: ast.expr) -> list[Key]:
    keys: list[Key] = []
    for part in node.elts if isinstance(node, ast.Tuple) else [node]:
        if isinstance(part, ast.Starred):
            keys += indexing.unpack(cx, cx.evaluate(part.value))
        else:
            keys.append(storage.loaded(cx, cx.evaluate(part)))
    first = keys[0] if len(keys) == 1 else None
    is_tuple = isinstance(first, Tup) and not first.is_list and not isinstance(node, ast.Tuple)
    if isinstance(base, View) and isinstance(first, Tup) and is_tuple:
        return list(first.items)
    return keys


def assign(cx: Context, node: ast.expr, value: Value) -> None:
    outer, cx.node = cx.node, node
    if isinstance(node, ast.Tuple | ast.List):
        _unpack(cx, node.elts, value)
    else:
        resolve(cx, node).write(value)
    cx.node = outer


def _unpack(cx: Context, nodes: list[ast.expr], value: Value) -> None:
    stars = [k for k, node in enumerate(nodes) if isinstance(node, ast.Starred)]
    sequence = indexing.iterate(cx, value)
    if indexing.known(sequence.count) is None and not stars:
        count = cx.b.index(sequence.count)
        text = f"expected {len(nodes)} values to unpack, got {{}}"
        cx.check(cx.b("eq", count, len(nodes)), ValueError, text, count)
        sequence = replace(sequence, count=len(nodes))
    items = indexing.unpack(cx, sequence)
    if len(items) < len(nodes) - len(stars) or (len(items) > len(nodes) and not stars):
        raise cx.error(f"expected {len(nodes) - len(stars)} values to unpack, got {len(items)}")
    for k in stars:
        end = k + len(items) - len(nodes) + 1
        items[k:end] = [Tup(tuple(items[k:end]), is_list=True)]
    if any(_may_overwrite_struct(cx, node) for node in nodes):
        # A swap must read both structs before it overwrites either.
        items = [structs.snapshot(cx, item, (cx.site, k)) for k, item in enumerate(items)]
    if cx.inference.owned_arrays:
        items = [copies.before_swap(cx, item, (cx.site, k)) for k, item in enumerate(items)]
    for node, item in zip(nodes, items, strict=True):
        assign(cx, node.value if isinstance(node, ast.Starred) else node, item)


def _may_overwrite_struct(cx: Context, target: ast.expr) -> bool:
    if isinstance(target, ast.Tuple | ast.List):
        return any(_may_overwrite_struct(cx, part) for part in target.elts)
    return not isinstance(target, ast.Name) or (cx.scope.path, target.id) in cx.inference.owned


def resolve(cx: Context, node: ast.expr) -> Assignable:
    if isinstance(node, ast.Name):
        return Assignable(
            lambda: names.look_up(cx, node.id), lambda value: _name(cx, node.id, value)
        )
    assert isinstance(node, ast.Subscript | ast.Attribute)
    base = cx.evaluate(node.value)
    if isinstance(base, Tup) and base.is_list and isinstance(node, ast.Subscript):
        key = cx.evaluate(node.slice)
        read = partial(indexing.subscript, cx, base, [key])
        return Assignable(read, partial(cx.assign_item, node, base, key))
    if not isinstance(base, View):
        raise cx.error(
            f"{describe(base)} cannot be changed in {cx.subject}",
            f"for scratch space use {cx.new_array}; for results, an array argument",
        )
    if isinstance(node, ast.Subscript):
        keys = keys_of(cx, base, node.slice)
        if selection.is_advanced(keys):
            return _selected(cx, base, keys)
        view = indexing.narrow(cx, base, keys)
        return Assignable(lambda: storage.read(cx, view), lambda value: _elements(cx, view, value))
    if node.attr == "shape" and is_array(base):
        read = partial(names.attribute, cx, base, "shape")
        return Assignable(read, partial(cx.assign_shape, node, base))
    record = base.element
    is_one = isinstance(record, Record) and not base.shape
    if not is_one or (field := storage.field_of(cx, base, node.attr)) is None:
        raise cx.error(f"{describe(base)} has no field `{node.attr}` to assign")
    if names.user_method(cx, base, "setattr"):
        cx.warn(
            f"{record} overrides `__setattr__`, but {cx.subject} assigns the field directly; "
            "do that work in a method"
        )

    def write(value: Value) -> None:
        if isinstance(record, Record) and record.cls:
            storage.note_change(cx, base.storage, record)
        structs.write(cx, field, value)

    return Assignable(lambda: storage.read(cx, field), write)


def _selected(cx: Context, base: View, keys: list[Key]) -> Assignable:
    """A subscript that holds an array of integers, or a mask."""
    has_mask = any(map(selection.is_mask, keys))
    return Assignable(
        partial(selection.read, cx, base, keys),
        partial(selection.write, cx, base, keys),
        is_copy=True,
        update=partial(selection.update, cx, base, keys) if has_mask else None,
    )


def _name(cx: Context, name: str, value: Value) -> None:
    if isinstance(value, Items) and not cx.scope.is_hidden:
        raise cx.error("an iterator cannot be kept in a variable", "use it where it is made")
    if isinstance(value, View) and value.storage.label in ("local", "shared") and value.shape:
        storage.name_after(value, name)
    variables.assign(cx, name, value)


def _has_all_axes(view: View, items: Tup) -> bool:
    """Whether nested tuples give each element of a view, so that nothing is broadcast."""

    def has_rank(value: Value, rank: int) -> bool:
        if not rank or not isinstance(value, Tup):
            return not rank and bool(number_type(value))
        return len(value.items) > 1 and all(has_rank(item, rank - 1) for item in value.items)

    return isinstance(view.element, Record) or has_rank(items, len(view.shape))


def _elements(cx: Context, view: View, value: Value) -> None:
    """Store in one element, or in every element of a slice."""
    value = storage.loaded(cx, value)
    if not view.shape:
        structs.write(cx, view, value)
        return
    if isinstance(value, Tup) and not view.in_list and _has_all_axes(view, value):
        length, count = cx.b.index(view.shape[0]), len(value.items)
        text = f"cannot assign {count} values to an axis of length {{}}"
        cx.check(cx.b("eq", length, count), ValueError, text, length)
        for k, item in enumerate(value.items):
            _elements(cx, indexing.row_of(cx, view, k), item)
        return
    if not number_type(value) or view.in_list:
        assignment.assign(cx, view, value)
        return
    with results.loop(cx, 0, view.shape[0], LoopOrder.PARALLEL) as index:
        _elements(cx, indexing.row_of(cx, view, index), value)
