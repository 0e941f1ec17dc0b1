"""Index arithmetic, and the guards around it: what the bounds pass reasons about."""

from __future__ import annotations

from .fixed import INTEGERS, LIMITS, WEAK
from .samples import awkward
from .scope import Array, Scope

RELATIONS = ("<", "<=", ">", ">=", "==", "!=")


def _small(s: Scope, type_: str, least: int = -3) -> str:
    if s.chance(0.1):
        return f"({awkward(s.rng, type_, 1) or 1})"
    number = s.rng.choice([k for k in range(max(least, LIMITS[type_][0]), 9) if k])
    return str(number) if number > 0 else f"({number})"


def _leaf(s: Scope, type_: str) -> str:
    if type_ != "int":
        return (s.chance(0.5) and s.variable(type_)) or f"np.{type_}(np.int32({affine(s, 1)}))"

    def length() -> str | None:
        array = s.array(None, "shared", "input", "private", "output")
        return array and array.length(s.rng.randrange(array.rank))

    def loaded() -> str | None:
        array = s.array("int", "input")
        return f"{array.name}[{s.rng.choice(array.own)}]" if array and array.own else None

    ids = ["BlockIdx.x", "BlockDim.x", "GridDim.x"] + ["ThreadIdx.x"] * 2 * (not s.wants_uniform)
    has_own = s.in_kernel and s.is_guarded and not s.wants_uniform
    return s.pick(
        (8, lambda: s.variable("int")),
        (3 * has_own, lambda: "i"),
        (1.5, length),
        (0.5 * has_own, loaded),
        (0.5 * s.in_kernel, lambda: s.rng.choice(ids)),
        (0.1, lambda: _small(s, "int")),
    )


def affine(s: Scope, depth: int = 2, type_: str = "int") -> str:
    """An integer of the sort that indexes arrays."""
    if depth <= 0 or s.chance(0.15):
        return _leaf(s, type_)
    rng = s.rng

    def part() -> str:
        return affine(s, depth - 1 - s.chance(0.4), type_)

    def divisor() -> str:
        if s.chance(0.6):
            return _small(s, type_, 1)
        return part() if s.dares() else rng.choice(("({} | 1)", "max({}, 1)")).format(part())

    def converted() -> str:
        other = rng.choice([t for t in INTEGERS[1:-1] if t in s.plan.machine.types])
        inner = f"np.int32({affine(s, depth - 1, other)})"
        return f"int({inner})" if type_ in WEAK else f"np.{type_}({inner})"

    return s.pick(
        (5, lambda: f"({part()} {rng.choice('+-')} {_small(s, type_)})"),
        (4, lambda: f"({part()} {rng.choice('+-')} {part()})"),
        (2, lambda: f"({part()} * {_small(s, type_)})"),
        (1, lambda: f"({part()} * {part()})"),
        (3, lambda: f"({part()} {rng.choice(('//', '%'))} {divisor()})"),
        (1, lambda: f"({part()} {rng.choice(('<<', '>>'))} {rng.choice((1, 1, 2, 3, 7, 30))})"),
        (1, lambda: f"({part()} & {_small(s, type_) if s.chance(0.7) else part()})"),
        (2, lambda: f"{rng.choice(('min', 'max'))}({part()}, {part()})"),
        (1, lambda: f"{rng.choice(('-', '~', 'abs'))}({part()})"),
        (1, lambda: f"({part()} if {relation(s, depth - 1)} else {part()})"),
        (0.7, converted),
    )


def relation(s: Scope, depth: int = 1) -> str:
    right = affine(s, depth) if s.chance(0.6) else _small(s, "int")
    return f"{affine(s, depth)} {s.rng.choice(RELATIONS)} {right}"


def _any_index(s: Scope) -> str:
    type_ = s.any_type(INTEGERS) if s.chance(0.2) else "int"
    return affine(s, s.rng.choice((0, 1, 1, 2, 2, 3)), type_)


def _reduced(s: Scope, length: str) -> str:
    """An index that is in range if the array has elements, or one that just misses."""
    index, rng = affine(s, s.rng.choice((0, 1, 2))), s.rng
    if s.dares():
        forms = ("{0}", "{0}", "{0} % ({1} + 1)", "min({0}, {1})", "max(min({0}, {1} - 1), ~{1})")
        return rng.choice((*forms, "abs({0}) % {1} + 1", "{0} & 7")).format(index, length)
    forms = ("{0} % {1}", "{0} % {1}", "min(max({0}, 0), {1} - 1)", "{0} % {1} - {1}")
    return rng.choice((*forms, "{0} % -{1}", "{0} & ({1} - 1)", "0", "-1")).format(index, length)


def key(s: Scope, array: Array, axis: int = 0) -> str:
    return _reduced(s, array.length(axis))


def subscript(s: Scope, array: Array) -> tuple[str, str]:
    """An element, and the condition under which to touch it, which may be empty."""
    rng, name = s.rng, array.name
    has_own = array.own and not s.wants_uniform and (s.is_guarded or array.access == "shared")
    if array.access == "output" or (has_own and s.chance(s.plan.own_share)):
        return f"{name}[{rng.choice(array.own)}]", ""
    keys, guards = [], []
    for axis in range(array.rank):
        length = array.length(axis)
        if s.chance(0.55):
            keys.append(key(s, array, axis))
            guards += [f"{length} > 0"] * (array.may_be_empty and not s.dares())
            continue
        keys.append(_any_index(s))
        forms = ("0 <= {0} < {1}", "-{1} <= {0} < {1}", "not ({0} < 0 or {0} >= {1})")
        if s.dares():
            forms = (
                "0 <= {0} <= {1}",
                "{0} < {1}",
                "{0} >= 0",
                "~{1} <= {0} < {1}",
                "0 <= {0} < 9",
            )
            forms += ("0 <= {0} and {0} + 1 <= {1}", "0 <= {0} != {1}", "abs({0}) < {1}")
        guards.append(rng.choice(forms).format(keys[-1], length))
    return f"{name}[{rng.choice((', ', '][')).join(keys)}]", " and ".join(guards)


def sliced(s: Scope, array: Array) -> str:
    """A view of rank 1 with few elements."""
    rng, base = s.rng, array.name
    if array.rank == 2:
        axis = rng.randrange(2)
        base += rng.choice(("[{}]", "[{}, :]") if axis == 0 else ("[:, {}]",)).format(
            key(s, array, axis)
        )
    start, stop = (affine(s, 1) if s.chance(0.7) else "" for _ in range(2))
    step = rng.choice(("", "", "2", "-1", "-3", affine(s, 0) if s.dares() else "1"))
    return f"{base}[{start}:{stop}:{step}][{rng.choice((':3', ':4', '-3:', '1:4'))}]"
