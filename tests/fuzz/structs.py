"""Statements on structs and records. Their fields join the scope as variables, such as `r.f1`."""

from __future__ import annotations

from .expressions import call, condition, number
from .fixed import STRONG, TYPES
from .indices import affine
from .scope import Helper, Lines, Scope, StructType, StructValue, Variable


def fields_of(value: StructValue) -> list[Variable]:
    found = []
    for name, type_ in value.type.fields:
        path = f"{value.name}.{name}"
        if isinstance(type_, StructType):
            found += fields_of(StructValue(path, type_, value.is_mutable, value.in_argument))
        else:
            found.append(Variable(path, type_, value.is_mutable, in_argument=value.in_argument))
    return found


def statement(s: Scope) -> Lines | None:
    return s.pick(
        (3, lambda: own_element(s)),
        (2, lambda: _new(s)),
        (1.5, lambda: _read_only(s)),
        (1.5, lambda: _record(s)),
        (2, lambda: _replace(s)),
        (4, lambda: _method_call(s)),
    )


def _named(s: Scope, text: str, type_: StructType, is_mutable: bool, in_argument: bool) -> Lines:
    value = StructValue(s.plan.name("r"), type_, is_mutable, in_argument)
    s.structs.append(value)
    s.variables += fields_of(value)
    return [f"{value.name} = {text}"]


def _constructed(s: Scope, type_: StructType) -> str:
    fields = (
        _constructed(s, t) if isinstance(t, StructType) else number(s, t, s.chance(0.3))
        for _, t in type_.fields
    )
    return f"{type_.name}({', '.join(fields)})"


def _list_of(s: Scope, type_: StructType) -> str:
    samples = f"structs({type_.name}, {s.plan.length()}, {s.rng.randrange(1000)})"
    return s.plan.parameter("items", f"list[{type_.name}]", samples)


def own_element(s: Scope) -> Lines:
    """Either a name for this invocation's element of a list, or the element itself from now on."""
    type_ = s.rng.choice(s.plan.structs)
    element = f"{_list_of(s, type_)}[{s.rng.choice(('i', 'i', 'n - 1 - i'))}]"
    if s.chance(0.6):
        return _named(s, element, type_, True, True)
    s.structs.append(value := StructValue(element, type_, True, True))
    s.variables += fields_of(value)
    field = s.rng.choice(fields_of(value))
    return [f"{field.name} = {number(s, field.type, 1)}"]


def _new(s: Scope) -> Lines:
    type_ = s.rng.choice(s.plan.structs)
    return _named(s, _constructed(s, type_), type_, True, False)


def _read_only(s: Scope) -> Lines:
    type_ = s.rng.choice(s.plan.structs)

    def argument() -> str:
        sample = f"structs({type_.name}, 1, {s.rng.randrange(1000)})[0]"
        return s.plan.parameter("item", type_.name, sample)

    def any_element() -> str:
        return f"{_list_of(s, type_)}[{affine(s, 1)} % n]"

    def either() -> str:
        return f"{any_element()} if {condition(s, 0)} else {_constructed(s, type_)}"

    return _named(s, s.pick((1, argument), (1, any_element), (1, either)), type_, False, False)


def _record(s: Scope) -> Lines:
    """An element of a structured dtype."""
    types = [s.any_type(TYPES) for _ in range(s.rng.randint(1, 3))]
    fields = {f"f{k}": STRONG.get(type_, type_) for k, type_ in enumerate(types)}
    samples = f"records({fields}, {s.plan.length()}, {s.rng.randrange(1000)})"
    rows, name = s.plan.parameter("rows", "np.ndarray", samples), s.plan.name("r")
    row = s.rng.choice((name, f"{rows}[i]"))
    s.variables += [Variable(f"{row}[{k!r}]", t, True, in_argument=True) for k, t in fields.items()]
    field = s.variables[-1]
    return [f"{name} = {rows}[i]", f"{field.name} = {number(s, field.type, 1)}"]


def _replace(s: Scope) -> Lines | None:
    """A new struct for a name, an element or a field. Other names keep the old one."""
    places = []
    for value in (value for value in s.structs if value.is_mutable):
        inner = [(f"{value.name}.{k}", t) for k, t in value.type.fields if not isinstance(t, str)]
        is_rebound_alias = value.in_argument and value.name.isidentifier()
        places += inner if is_rebound_alias else [(value.name, value.type), *inner]
    if not places:
        return None
    place, type_ = s.rng.choice(places)
    return [f"{place} = {_constructed(s, type_)}"]


def _method_call(s: Scope) -> Lines | None:
    if not (values := [v for v in s.structs if v.is_mutable and v.type.method]):
        return None
    value = s.rng.choice(values)
    method = value.type.method
    text = call(s, [Helper(f"{value.name}.{method.name}", method.parameters, method.results)], 1)
    s.variables.append(result := Variable(s.plan.name("v"), method.results[0], True))
    return [f"{result.name} = {text}"]
