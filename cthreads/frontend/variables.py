"""Local variables: assigning and reading them, and what is certain of them where paths meet."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from cthreads.abi import INT, Record, Scalar
from cthreads.frontend import structs
from cthreads.frontend.context import Binding, Context, Env, Scope
from cthreads.frontend.numbers import RANKS, convert, expect_number, number_type, promote
from cthreads.frontend.values import (
    Closure,
    Const,
    Index,
    Member,
    Method,
    Num,
    Pick,
    Range,
    Tup,
    Value,
    View,
    describe,
    integer,
    member_of,
)
from cthreads.ir.types import type_of

Rebuild = Callable[[Iterator[Value]], Value]
NUMBER = "number"


@dataclass
class _Slot:
    """The variables of one number of a local."""

    type: Scalar
    whole: bool
    variables: list[SSAValue]


def _take_apart(value: Value) -> tuple[Hashable, list[Value], Rebuild | None]:
    """A value's family, the numbers in it, and how to make its like from others, if one can."""
    if number_type(value):
        return NUMBER, [value], next
    if isinstance(value, Tup):
        parts = [_take_apart(item) for item in value.items]
        builders = [build for _, _, build in parts if build]
        return (
            ("tuple", value.cls, *(family for family, _, _ in parts)),
            [number for _, numbers, _ in parts for number in numbers],
            (lambda fresh: Tup(tuple(build(fresh) for build in builders), value.cls))
            if len(builders) == len(parts)
            else None,
        )
    if isinstance(value, View):
        rank = len(value.shape)
        layout = (value.is_copy, *((place.scale, place.position) for place in value.places))

        def view(fresh: Iterator[Value]) -> Value:
            offset, *rest = _indices(fresh, 1 + 2 * rank)
            return replace(
                value, offset=offset, shape=tuple(rest[:rank]), strides=tuple(rest[rank:])
            )

        indices = map(integer, (value.offset, *value.shape, *value.strides))
        return ("view", value.storage.key, value.element, rank, layout), list(indices), view
    if member := member_of(value):
        cls, place = member

        def chosen(fresh: Iterator[Value]) -> Value:
            (index,) = _indices(fresh, 1)
            return Const(list(cls)[index]) if isinstance(index, int) else Member(cls, index)

        return ("member", cls), [integer(place)], chosen
    if isinstance(value, Range):
        bounds = map(integer, (value.start, value.stop, value.step))
        return "range", list(bounds), lambda fresh: Range(*_indices(fresh, 3))
    if isinstance(value, Const):
        return (
            ("constant", value.obj if isinstance(value.obj, str) else id(value.obj)),
            [],
            lambda _: value,
        )
    if isinstance(value, Closure) and not value.defaults:
        return ("closure", value.node, value.scope.path), [], lambda _: value
    return ("passing", type(value).__name__), [], None


def _indices(numbers: Iterator[Value], count: int) -> list[Index]:
    taken = [next(numbers) for _ in range(count)]
    return [number.obj if isinstance(number, Const) else number.value for number in taken]  # type: ignore[union-attr]


def assign(cx: Context, name: str, value: Value, scope: Scope | None = None) -> None:
    scope = scope or cx.scope
    holder = scope.path, name
    if holder in cx.inference.owned:
        value = structs.snapshot(cx, value, holder, holder)
    if name in scope.declared:
        value = _as_declared(cx, name, value, scope.declared[name])
    family, numbers, rebuild = _take_apart(value)
    scope.slots.setdefault((name, family), (rebuild, len(numbers), describe(value)))
    stored = [_store(cx, scope, (name, family, k), number) for k, number in enumerate(numbers)]
    # A struct stays the very same value, by which `ps[i] = p` is seen to put it back.
    if rebuild is not None and not isinstance(value, View):
        value = rebuild(iter(stored))
    scope.env[name] = Binding(family, value)


def bind(scope: Scope, name: str, value: Value) -> None:
    """Give a name its only value. That needs no variables, if it dominates the whole scope."""
    scope.env[name] = Binding(_take_apart(value)[0], value)


def _as_declared(cx: Context, name: str, value: Value, declared: Scalar) -> Value:
    given = expect_number(cx, value, f"`{name}`, which is declared {declared},")
    if RANKS[given.kind] > RANKS[declared.kind]:
        raise cx.error(
            f"`{name}` is declared {declared}, but this gives it {given}",
            "use // to divide, convert with int(...), or change the annotation",
        )
    if declared.weak and given.kind in "fc" and given.part.size == 8:
        cx.warn(f"`{name}` is declared {declared}, so this loses precision; declare it np.{given}")
    is_kept = given == declared and not (isinstance(value, Num) and value.whole)
    if is_kept or (declared.weak and declared.kind == "f" and isinstance(value, Const)):
        return value if is_kept else Const(float(value.obj))  # type: ignore[union-attr]
    return convert(cx, value, declared, wraps=True)


def _store(cx: Context, scope: Scope, key: tuple[str, Hashable, int], value: Value) -> Value:
    """Set the variables of one number, widening them if need be. Gives what they then hold."""
    whole = isinstance(value, Num) and value.whole
    given = type_of(value.value) if isinstance(value, Num) and whole else expect_number(cx, value)
    type_, is_whole = cx.inference.types.get((scope.path, key), (given, whole))
    if is_whole != whole:
        type_, given, is_whole = INT if is_whole else type_, INT if whole else given, False
    type_ = promote(type_, given)
    cx.inference.types[scope.path, key] = type_, is_whole
    slot = scope.slots.get(key)
    if slot is None or (slot.type, slot.whole) != (type_, is_whole):
        cx.inference.is_stale |= slot is not None
        name = key[0] if key[1] == NUMBER else ""
        variables = [
            cx.b.variable(type_.part, scope.block, name) for _ in range(1 + (type_.kind == "c"))
        ]
        slot = scope.slots[key] = _Slot(type_, is_whole, variables)
    if (
        isinstance(value, Const)
        and type_ == INT
        and not INT.limits[0] <= value.obj <= INT.limits[1]
    ):
        cx.tables["too wide", scope.path, key] = value  # fine, as long as it stays a constant
        return value
    number = convert(cx, value, type_, wraps=True)
    for variable, part in zip(slot.variables, number.parts, strict=True):
        cx.b.set(variable, part)
    if isinstance(value, Const) and type_.weak:
        python = {"b": bool, "i": int, "f": float, "c": complex}[type_.kind]
        return value if given == type_ else Const(python(value.obj), value.computed)
    if isinstance(value, Pick) and type_ == given:
        return value
    return Num(INT, number.parts, whole=True) if is_whole else number


def read(cx: Context, scope: Scope, name: str) -> Value:
    binding = scope.env.get(name)
    if binding is None:
        raise cx.error(
            f"`{name}` may be read before it is assigned",
            f"give `{name}` a value before the branch or loop that sets it",
        )
    if binding.known is not None:
        return binding.known
    if binding.if_ran is not None:
        text = f"`{name}` has no value, because its loop did not run"
        cx.check(cx.b.get(binding.if_ran), UnboundLocalError, text)
    rebuild, count, what = scope.slots.get((name, binding.family), (None, 0, ""))
    if binding.problem or rebuild is None:
        subject = f"`{name}`" if name.isidentifier() and name != "return" else "this"
        raise cx.error(
            f"{subject} {binding.problem or f'holds a {what} that depends on the path taken'}",
            "only numbers, enums, structs and views of one array can be chosen at run time",
        )
    numbers = []
    for k in range(count):
        key = name, binding.family, k
        if wide := cx.tables.get(("too wide", scope.path, key)):
            convert(cx, Const(wide.obj), INT)
        slot = scope.slots[key]
        parts = tuple(cx.b.get(variable) for variable in slot.variables)
        numbers.append(Num(INT if slot.whole else slot.type, parts, slot.whole))
    value: Value = rebuild(iter(numbers))
    if scope is cx.scope:  # an outer scope's paths are not being tracked here
        scope.env[name] = replace(binding, known=value)
    return value


def is_static(value: Value) -> bool:
    """Whether it involves nothing that is computed at run time."""
    if isinstance(value, Tup):
        return all(map(is_static, value.items))
    return is_static(value.receiver) if isinstance(value, Method) else isinstance(value, Const)


def _holds_struct(family: Hashable) -> bool:
    match family:
        case ("view", _, Record() as element, 0, _):
            return bool(element.cls)
        case ("tuple", _, *parts):
            return any(map(_holds_struct, parts))
    return False


def conflict(cx: Context, name: str, families: Sequence[Hashable]) -> Binding:
    """The binding of a name that has different families on different paths."""
    scope = cx.scope
    if all(map(_holds_struct, families)):
        cx.inference.note(cx.inference.owned, (scope.path, name))  # structs can be copied
    kinds = [scope.slots[name, f][2] for f in families if (name, f) in scope.slots]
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
        if len(bindings) < len(ends) or len({binding.if_ran for binding in bindings}) > 1:
            merged.pop(name, None)
        elif problem := next((binding for binding in bindings if binding.problem), None):
            merged[name] = problem
        elif len(families) > 1:
            merged[name] = conflict(cx, name, families)
        else:
            known = bindings[0].known
            is_certain = known and is_static(known) and all(b.known is known for b in bindings)
            merged[name] = replace(bindings[0], known=known if is_certain else None)
    return merged
