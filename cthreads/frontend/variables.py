"""Local variables: assigning and reading them, and what is certain of them where paths meet.

A value's *family* is all that is fixed about it at compile time, such as a tuple's length or a
view's storage. Values of one family differ only in their numbers, so a name can hold either of them
in the same IR variables.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from math import isnan
from typing import cast

import numpy as np
from xdsl.ir import SSAValue

from cthreads.abi import INT, Expr, Record, Scalar
from cthreads.frontend import structs, syntax, unbound
from cthreads.frontend.arrays import copies, handles, pools, results, shapes, totals
from cthreads.frontend.context import Binding, Context, Env, Path, Scope
from cthreads.frontend.numbers import (
    convert,
    expect_number,
    may_be_pythons,
    note_deliberate_width,
    number_type,
    too_wide,
)
from cthreads.frontend.promotion import RANKS, rules, strong
from cthreads.frontend.storage import is_absent
from cthreads.frontend.values import (
    Closure,
    Const,
    Formula,
    Index,
    Matrix,
    Member,
    Method,
    Num,
    Pick,
    Range,
    SliceKey,
    Tup,
    Value,
    View,
    describe,
    integer,
    is_array,
    member_of,
)
from cthreads.frontend.webs import WebType
from cthreads.ir.builder import Builder, name_value
from cthreads.ir.types import F32, type_of

Rebuild = Callable[[Iterator[Value]], Value]
NUMBER = "number"
_LEAST_SENTINEL = 1e9


def _take_apart(cx: Context, value: Value) -> tuple[Hashable, list[Value], Rebuild | None]:
    """Split a value into its family, its numbers, and a function that rebuilds it.

    The function takes other numbers in their place. It is None for a value that cannot be rebuilt.
    """
    if number_type(value):
        return NUMBER, [value], next
    if isinstance(value, Tup):
        parts = [_take_apart(cx, item) for item in value.items]
        builders = [build for _, _, build in parts if build]
        return (
            ("tuple", (value.cls, value.is_list), *(family for family, _, _ in parts)),
            [number for _, numbers, _ in parts for number in numbers],
            (lambda fresh: replace(value, items=tuple(build(fresh) for build in builders)))
            if len(builders) == len(parts)
            else None,
        )
    if isinstance(value, View) and value is value.storage.opened:
        return _take_opened_apart(cx, value)
    if isinstance(value, View):
        return (
            _take_result_apart(cx, value) if value.storage.formula else _take_view_apart(cx, value)
        )
    if member := member_of(value):
        cls, place = member

        def chosen(fresh: Iterator[Value]) -> Value:
            (index,) = _indices(cx, fresh, 1)
            return Const(list(cls)[index]) if isinstance(index, int) else Member(cls, index)

        return ("member", cls), [integer(place)], chosen
    if isinstance(value, SliceKey):
        family, numbers, build = _take_apart(cx, Tup(value.parts))
        if build:
            return ("slice", family), numbers, lambda f: SliceKey.of(*cast(Tup, build(f)).items)
    if isinstance(value, Range):
        bounds = map(integer, (value.start, value.stop, value.step))
        family = "prange" if value.is_parallel else "range"
        return (
            family,
            list(bounds),
            lambda fresh: Range(*_indices(cx, fresh, 3), is_parallel=value.is_parallel),
        )
    if isinstance(value, Const):
        return (
            ("constant", value.obj if isinstance(value.obj, str) else id(value.obj)),
            [],
            lambda _: value,
        )
    if isinstance(value, Closure) and not value.defaults:
        return ("closure", value.node, value.scope.path), [], lambda _: value
    if isinstance(value, Matrix):
        return ("matrix", value.key), [], lambda _: value
    return ("passing", type(value).__name__), [], None


def _take_view_apart(cx: Context, view: View) -> tuple[Hashable, list[Value], Rebuild | None]:
    """`_take_apart` for a view.

    Its family holds the parts of its shape, origin and steps that are Python's integers or the
    lengths of an argument's axes. These need no variables, so a local array can still end in
    registers and an axis be found short. A general view's family holds only what is absent.
    """
    rank, vectors = len(view.shape), (view.shape, view.origin, *view.steps)
    if view.flattens:
        return ("view", view.storage.key, view.element, rank, "flat"), [], None
    is_general = view.storage.key in cx.inference.general_views

    def fixed_as(part: Index) -> Expr | None:
        if is_general:
            return 0 if is_absent(part) else None
        return part if isinstance(part, int) else cx.axes.get(part) or cx.call_lengths.get(part)

    fixed = tuple(tuple(map(fixed_as, vector)) for vector in vectors)
    pairs = [list(zip(*both, strict=True)) for both in zip(vectors, fixed, strict=True)]
    layout = view.is_copy, view.is_read_only, fixed, *(place.position for place in view.places)

    def rebuild(fresh: Iterator[Value]) -> Value:
        shape, origin, *steps = (
            tuple(_indices(cx, fresh, 1)[0] if held is None else part for part, held in vector)
            for vector in pairs
        )
        return replace(view, origin=origin, shape=shape, steps=tuple(steps))

    numbers = [integer(part) for vector in pairs for part, held in vector if held is None]
    return ("view", view.storage.key, view.element, rank, layout), numbers, rebuild


def _take_opened_apart(cx: Context, view: View) -> tuple[Hashable, list[Value], Rebuild | None]:
    """`_take_apart` for an array that a handle gives. Its numbers are that and its open lengths."""
    fixed, element = view.storage.fixed_lengths, cast(Scalar, view.element)
    pairs = list(zip(view.shape, fixed, strict=True))

    def rebuild(fresh: Iterator[Value]) -> Value:
        (handle,) = _indices(cx, fresh, 1)
        shape = tuple(_indices(cx, fresh, 1)[0] if held is None else n for n, held in pairs)
        return handles.opened(cx, cx.b.index(handle), element, shape, fixed, view.storage.label)

    numbers = [handles.handle_behind(view), *(n for n, held in pairs if held is None)]
    return ("opened", view.element, fixed), list(map(integer, numbers)), rebuild


def _take_result_apart(cx: Context, result: View) -> tuple[Hashable, list[Value], Rebuild | None]:
    """`_take_apart` for a result of array arithmetic. A small one's numbers are its elements."""
    formula, shape = result.storage.formula, result.shape
    assert formula is not None
    if not formula.items or not results.is_whole(result) or not shapes.is_small(formula.shape):
        return ("lazy", frozenset(formula.origins)), [], None
    element, shape = strong(results.element_type(result)), formula.shape

    def rebuild(fresh: Iterator[Value]) -> Value:
        return results.of_items(cx, element, shape, [next(fresh) for _ in formula.items], set())

    return ("result", element, shape), list(formula.items), rebuild


def _arrays_in(value: Value) -> Iterator[View]:
    if isinstance(value, Tup):
        for item in value.items:
            yield from _arrays_in(item)
    elif isinstance(value, View):
        yield value


def _formulas(value: Value) -> list[Formula]:
    return [array.storage.formula for array in _arrays_in(value) if array.storage.formula]


def _indices(cx: Context, numbers: Iterator[Value], count: int) -> list[Index]:
    taken = [next(numbers) for _ in range(count)]
    return [n.obj if isinstance(n, Const) else cx.b.convert(n.value, INT) for n in taken]  # type: ignore[union-attr]


def assign(cx: Context, name: str, value: Value, scope: Scope | None = None) -> None:
    scope = scope or cx.scope
    holder = scope.path, name
    if holder in cx.inference.owned:
        value = structs.snapshot(cx, value, holder, holder)
    if holder in cx.inference.owned_arrays:
        value = _own_arrays(cx, scope, name, value)
    if cx.inference.owned_arrays:
        value = copies.captured(cx, value, (cx.site, name))
    if cx.inference.total_names:
        totals.mark(cx, scope, name, is_number=False)
    if (flag := unbound.flag_of(cx, scope, name)) is not None:
        cx.b.set(flag, True)
    if name in scope.declared:
        value = _as_declared(cx, name, value, scope.declared[name])
    if name in syntax.assigned_once(scope.node):
        for part in value.parts if isinstance(value, Num) else ():
            name_value(part, name)
        bind(cx, scope, name, value)
        return
    if cx.has_results:
        value = copies.as_items(cx, value)
    family, numbers, rebuild = _take_apart(cx, value)
    scope.slots.setdefault((name, family), (rebuild, describe(value)))
    for k, formula in enumerate(_formulas(value) if cx.has_results else ()):
        _origins(scope, name, family, k).update(formula.origins)
    site = cx.site, name, family
    types = cx.inference.webs.assign(site, tuple(_held(cx, number) for number in numbers))
    for k, (number, held) in enumerate(zip(numbers, types, strict=True)):
        if held.fits(held.type):  # if not, it is fine as long as it stays a constant
            parts = convert(cx, number, held.type).parts
            for variable, part in zip(
                _variables(cx, scope, (name, family, k), held), parts, strict=True
            ):
                cx.b.set(variable, part)
    scope.env[name] = Binding(family, value, sites=frozenset([site]))


def _origins(scope: Scope, name: str, family: Hashable, position: int) -> set[Hashable]:
    """The keys of all the results that have been assigned to a name, at one place in a tuple."""
    keys: set[Hashable] = scope.slots.setdefault(("origins", name, family, position), set())
    return keys


def _own_arrays(cx: Context, scope: Scope, name: str, value: Value) -> Value:
    """Copy the arrays in a value to a name's own memory. Other names keep what it held."""
    inference, holder = cx.inference, (scope.path, name)
    if cx.is_whole:
        return _through_handles(cx, value, holder)
    rivals = inference.rivals.get(holder, [])
    viewed = (key for family in rivals for key in _storages_viewed(family))
    has_results = any(map(_holds_result, rivals)) or any(copies.is_copy(cx, key) for key in viewed)
    if isinstance(value, Tup):
        value = copies.before_swap(cx, value, (holder, "swap"))
    own = copies.owned(cx, value, holder, copies_long=has_results)
    overwritten = {array.storage.key for array in _arrays_in(own) if array.storage.is_owned}
    for other, binding in scope.env.items() if own is not value else ():
        if other != name and overwritten & _storages_viewed(binding.family):
            inference.note(inference.owned_arrays, (scope.path, other))
    return own


def _through_handles(cx: Context, value: Value, holder: tuple[Path, str]) -> Value:
    """`value`, with each array in it reached through a handle, which variables can hold."""
    if isinstance(value, Tup):
        return replace(value, items=tuple(_through_handles(cx, v, holder) for v in value.items))
    if not is_array(value) or not isinstance(value.element, Scalar):
        return value
    if value.is_read_only and value.storage.is_growing:  # a handle would let it be written
        raise cx.error(
            "an item of a list that grows cannot be chosen at run time", "use its .copy()"
        )
    array = results.in_memory(cx, value)
    is_general = holder in cx.inference.general_views
    return handles.reopened(cx, array, holder[1], has_fixed_shape=not is_general)


def expect(cx: Context, name: str, family: Hashable) -> None:
    """Let a name be read as a value of a family, although none has been assigned to it yet."""
    cx.scope.slots.setdefault((name, family), (_rebuilder(cx, name, family), "value"))


def _rebuilder(cx: Context, name: str, family: Hashable) -> Rebuild | None:
    """The function that rebuilds a family's values, if the family alone says how."""
    match family:
        case "number":
            return next
        case ("opened", Scalar() as element, tuple() as fixed) if not any(fixed):

            def opened(fresh: Iterator[Value]) -> Value:
                handle, *shape = _indices(cx, fresh, 1 + len(fixed))
                return handles.opened(cx, cx.b.index(handle), element, tuple(shape), fixed, name)

            return opened
        case ("tuple", (type() | None as cls, bool() as is_list), *parts):
            builders = [build for part in parts if (build := _rebuilder(cx, name, part))]
            if len(builders) == len(parts):
                return lambda fresh: Tup(tuple(build(fresh) for build in builders), cls, is_list)
    return None


def can_expect(cx: Context, name: str, family: Hashable) -> bool:
    """Whether `expect` can rebuild a family. If not, the next round holds its arrays otherwise."""
    if _rebuilder(cx, name, family):
        return True
    if _holds_result(family) or _storages_viewed(family) or _holds_opened(family):
        _give_memory(cx, (cx.scope.path, name))
        cx.inference.note(cx.inference.general_views, (cx.scope.path, name))
    return False


def bind(cx: Context, scope: Scope, name: str, value: Value) -> None:
    """Give a name its only value. That needs no variables, if it dominates the whole scope."""
    scope.env[name] = Binding(_take_apart(cx, value)[0], value)


def _as_declared(cx: Context, name: str, value: Value, declared: Scalar) -> Value:
    given = expect_number(cx, value, f"`{name}`, which is declared {declared},")
    if RANKS[given.kind] > RANKS[declared.kind]:
        raise cx.error(
            f"`{name}` is declared {declared}, but this gives it {given}",
            "use // to divide, convert with int(...), or change the annotation",
        )
    if declared.weak and given.kind in "fc" and given.part.size == 8:
        cx.warn(
            f"`{name}` is declared {declared}, so this loses precision; declare it np.{given.dtype}"
        )
    if declared == F32 and given == F32:
        note_deliberate_width(cx, value)
    is_kept = given == declared and not (isinstance(value, Num) and value.whole)
    if is_kept or (declared.weak and declared.kind == "f" and isinstance(value, Const)):
        return value if is_kept else Const(float(value.obj))  # type: ignore[union-attr]
    return convert(cx, value, declared, wraps=True)


def _held(cx: Context, value: Value) -> WebType:
    if isinstance(value, Num) and value.whole:
        return WebType(type_of(value.value), whole=True)
    type_ = value.type if isinstance(value, Num) else number_type(value) or INT
    span = value.span if isinstance(value, Pick) else (0, 0)
    if isinstance(value, Const) and type_.kind == "i":
        span = min(value.obj, 0), max(value.obj, 0)
    is_only_a_start = rules().is_numpys and isinstance(value, Const) and _suits_any_float(value.obj)
    has_typed_step = isinstance(value, Num) and value.value in cx.absorbing_steps
    return WebType(type_, False, may_be_pythons(value), span, is_only_a_start, has_typed_step)


def _suits_any_float(number: object) -> bool:
    """Whether it is a float that every float type holds, or a huge one that starts a search."""
    if type(number) is not float:
        return False
    is_huge = _LEAST_SENTINEL <= abs(number) <= float(np.finfo(np.float32).max)
    with np.errstate(over="ignore"):
        return is_huge or isnan(number) or float(np.float16(number)) == number


def _variables(
    cx: Context, scope: Scope, key: tuple[str, Hashable, int], held: WebType
) -> list[SSAValue]:
    """The IR variables that hold one number of a name, declared on first use.

    Webs of one name and type can share them, as only the latest assignment is ever read.
    """
    type_ = held.type
    if (key, type_.dtype) not in scope.slots:
        name = key[0] if key[1] == NUMBER else ""
        part_count = 2 if type_.kind == "c" else 1
        scope.slots[key, type_.dtype] = [
            cx.b.variable(type_.part, scope.block, name) for _ in range(part_count)
        ]
    found: list[SSAValue] = scope.slots[key, type_.dtype]
    return found


def forget(b: Builder, scope: Scope, name: str) -> None:
    """Overwrite a name's number, which nothing will read, so that no loop seems to hand it on."""
    for key, parts in scope.slots.items():
        if isinstance(key, tuple) and key[0] == (name, NUMBER, 0):
            for variable in parts:
                b.set(variable, 0)


def read(cx: Context, scope: Scope, name: str) -> Value:
    binding = scope.env.get(name)
    if binding is None:
        cx.read_unassigned(scope, name)
    if cx.inference.total_names and binding.family != NUMBER:
        totals.check_read(cx, scope, name)
    if binding.known is not None:
        return binding.known
    if binding.if_ran is not None:
        unbound.check_read(cx, scope, name, binding.if_ran)
    rebuild, what = scope.slots.get((name, binding.family), (None, ""))
    if binding.problem or rebuild is None:
        make_readable(cx, scope, name, binding)
        subject = f"`{name}`" if name.isidentifier() and name != "return" else "this"
        for_none = "give it a number on every path, such as -1 or math.inf for none"
        for_rest = (
            "only numbers, enums, structs, views of one array, and local, computed or short arrays "
            "of one shape and dtype can be chosen at run time"
        )
        either = f"{for_rest}; {for_none}" if "loop" in binding.problem else for_rest
        if cx.is_whole:
            either = "give it numbers on all paths, or arrays of one dtype and number of axes"
        elif cx.has_results:
            either += "; start a total of arrays with np.zeros_like()"
        raise cx.error(
            f"{subject} {binding.problem or f'holds a {what} that depends on the path taken'}",
            for_none if "None" in binding.problem else either,
        )
    scope.slots["was read", name] = True
    root, types = cx.inference.webs.read(binding.sites)
    numbers = []
    for k, held in enumerate(types):
        if not held.fits(held.type):  # unless a later assignment gives it a wider type
            widest = max(held.span, key=abs)
            cx.inference.deferred_error = cx.inference.deferred_error or too_wide(
                cx, widest, held.type
            )
        parts = tuple(map(cx.b.get, _variables(cx, scope, (name, binding.family, k), held)))
        numbers.append(Num(INT if held.whole else held.type, parts, held.whole, held.is_mixed))
    value: Value = rebuild(iter(numbers))
    if cx.is_whole and not all(handles.is_in_reach(cx, array) for array in _arrays_in(value)):
        _give_memory(cx, (scope.path, name))
    for k, formula in enumerate(_formulas(value) if cx.has_results else ()):
        formula.origins = _origins(scope, name, binding.family, k)
    if scope is cx.scope:  # an outer scope's paths are not being tracked here
        scope.env[name] = replace(binding, known=value, sites=frozenset([root]))
    return value


def make_readable(cx: Context, scope: Scope, name: str, binding: Binding) -> None:
    """If variables cannot hold a name's arrays, have the next round keep them in memory."""
    inference, holder = cx.inference, (scope.path, name)
    if not binding.problem:
        for key in _lazy_results(binding.family):
            inference.note(inference.stored, key)
        if cx.is_whole and _holds_flat_view(binding.family):
            _give_memory(cx, holder)
    elif rivals := inference.rivals.get(holder):
        keys = dict.fromkeys(key for family in rivals for key in _storages_viewed(family))
        if any(map(_holds_result, rivals)) or cx.is_whole or not pools.join(cx, keys):
            _give_memory(cx, holder)


def _holds_flat_view(family: Hashable) -> bool:
    match family:
        case ("tuple", _, *parts):
            return any(map(_holds_flat_view, parts))
        case ("view", *_, "flat"):
            return True
    return False


def _give_memory(cx: Context, holder: Hashable) -> None:
    inference = cx.inference
    if holder not in inference.owned_arrays:
        inference.note(inference.owned_arrays, holder)
        inference.unstable.clear()  # what is still so will be found again


def is_static(value: Value) -> bool:
    """Whether a value involves nothing that is computed at run time."""
    if isinstance(value, Tup):
        return all(map(is_static, value.items))
    if isinstance(value, SliceKey):
        return all(map(is_static, value.parts))
    return is_static(value.receiver) if isinstance(value, Method) else isinstance(value, Const)


def _holds_struct(family: Hashable) -> bool:
    match family:
        case ("view", _, Record() as element, 0, _):
            return bool(element.cls)
        case ("tuple", _, *parts):
            return any(map(_holds_struct, parts))
    return False


def _holds_opened(family: Hashable) -> bool:
    match family:
        case ("tuple", _, *parts):
            return any(map(_holds_opened, parts))
    return isinstance(family, tuple) and family[0] == "opened"


def _storages_viewed(family: Hashable) -> set[Hashable]:
    """The keys of the storages of which a family holds arrays."""
    match family:
        case ("view", key, _, rank, _) if rank:
            return {key}
        case ("tuple", _, *parts):
            return {key for part in parts for key in _storages_viewed(part)}
    return set()


def _lazy_results(family: Hashable) -> set[Hashable]:
    match family:
        case ("lazy", frozenset() as keys):
            return set(keys)
        case ("tuple", _, *parts):
            return {key for part in parts for key in _lazy_results(part)}
    return set()


def _holds_result(family: Hashable) -> bool:
    match family:
        case ("tuple", _, *parts):
            return any(map(_holds_result, parts))
    return isinstance(family, tuple) and family[0] in ("result", "lazy")


def conflict(cx: Context, name: str, families: Sequence[Hashable]) -> Binding:
    """The binding of a name that has different families on different paths."""
    scope = cx.scope
    if all(map(_holds_struct, families)):
        cx.inference.note(cx.inference.owned, (scope.path, name))  # structs can be copied
    if all(map(_holds_opened, families)):
        cx.inference.note(cx.inference.general_views, (scope.path, name))  # their shapes may differ
    elif cx.is_whole and any(map(_holds_opened, families)):
        _give_memory(cx, (scope.path, name))
    common = set.intersection(*map(_storages_viewed, families)) - cx.inference.general_views
    for key in common:
        cx.inference.note(cx.inference.general_views, key)  # its views can be given one family
    if not common and all(_holds_result(family) or _storages_viewed(family) for family in families):
        rivals = cx.inference.rivals.setdefault((scope.path, name), [])
        rivals += [family for family in families if family not in rivals]
        if any(map(_holds_result, families)) and ("was read", name) in scope.slots:
            _give_memory(cx, (scope.path, name))
    kinds = [scope.slots[name, f][1] for f in families if (name, f) in scope.slots]
    listed = " or ".join(
        kinds if len(set(kinds)) > 1 else [f"one {kind} or another" for kind in kinds[:1]]
    )
    return Binding(None, problem=f"is {listed or 'of several kinds'}, depending on the path taken")


def merge(cx: Context, ends: Sequence[Env], before: Env) -> Env:
    """What holds after any of the paths that started with `before` and ended with `ends`."""
    merged = dict(ends[0])
    changed = {name: None for end in ends for name, b in end.items() if b is not before.get(name)}
    for name in changed:
        bindings = [end[name] for end in ends if name in end]
        families = list(dict.fromkeys(binding.family for binding in bindings))
        is_partial = len(bindings) < len(ends) or len({binding.if_ran for binding in bindings}) > 1
        flag = unbound.flag_of(cx, cx.scope, name) if is_partial else None
        if is_partial and flag is None:
            merged.pop(name, None)
        elif problem := next((binding for binding in bindings if binding.problem), None):
            merged[name] = problem
        elif len(families) > 1:
            merged[name] = conflict(cx, name, families)
        else:
            known = bindings[0].known
            is_certain = known and is_static(known) and all(b.known is known for b in bindings)
            sites = cx.inference.webs.representatives(site for b in bindings for site in b.sites)
            merged[name] = replace(bindings[0], known=known if is_certain else None, sites=sites)
        if flag is not None:
            merged[name] = replace(merged[name], known=None, if_ran=flag)
    return merged
