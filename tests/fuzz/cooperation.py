"""Statements with atomics and subgroup operations, whose results no device's order can change."""

from __future__ import annotations

from . import indices
from .expressions import condition, constant, number
from .fixed import BOOLS, COMPLEXES, FLOATS, INTEGERS, REALS, STRONG, TYPES, WEAK
from .scope import Array, Lines, Scope, Variable, spelled

_COMMUTING = ("add", "add", "min", "max")
_BITWISE = ("and_", "or_", "xor")


def _defined(s: Scope, type_: str, value: str) -> Lines:
    s.variables.append(variable := Variable(s.plan.name("v"), type_, True))
    return [f"{variable.name} = {value}"]


def _summand(s: Scope, type_: str) -> str:
    """Mostly, floats are kept small and short, so that they add up exactly."""
    if type_ in COMPLEXES:
        return f"{spelled(type_)}({_summand(s, 'float')}, {_summand(s, 'float')})"
    if type_ in FLOATS and s.chance(0.75):
        return f"{spelled(type_)}((({indices.affine(s, 1)} & 15) - 7) / 2)"
    return number(s, type_, s.chance(0.4))


def _kind(s: Scope, type_: str, *more: str) -> str:
    return s.rng.choice((*_COMMUTING, *more, *(_BITWISE if type_ in INTEGERS else ())))


def _atomic_type(s: Scope, among: tuple[str, ...] = TYPES) -> str:
    return s.any_type(tuple(t for t in s.plan.machine.atomic_types if t in among))


def _small_argument(s: Scope, type_: str, kind: str) -> Array:
    shape = s.rng.choice(((1,), (3,), (4,), (7,) if type_ in WEAK else (2, 3)))
    samples = f"data({type_!r}, {shape}, {s.rng.randrange(1000)})"
    name = s.plan.parameter("tally", s.plan.array_annotation(type_), samples)
    return Array(name, type_, len(shape), kind)


def shared_tally(s: Scope) -> Lines:
    """A tally is an array whose access is one kind of atomic operation, which commutes."""
    type_ = STRONG.get(chosen := _atomic_type(s), chosen)
    s.arrays.append(array := Array(s.plan.name("s"), type_, access=_kind(s, type_)))
    return [f"{array.name} = shared(np.{type_}, {s.rng.choice((1, 2, 4, 5))})"]


def _tally(s: Scope, among: tuple[str, ...] = TYPES, may_be_shared: bool = True) -> Array:
    may_be_shared = may_be_shared and all(s.loops)
    tallies = [a for a in s.visible_arrays() if a.access in (*_COMMUTING, *_BITWISE)]
    tallies = [a for a in tallies if a.type in among and (may_be_shared or a not in s.arrays)]
    if tallies and s.chance(0.7):
        return s.rng.choice(tallies)
    type_ = _atomic_type(s, among)
    s.plan.arrays.append(array := _small_argument(s, type_, _kind(s, type_)))
    return array


def _element(s: Scope, array: Array) -> str:
    keys = [indices.key(s, array, axis) for axis in range(array.rank)]
    return f"{array.name}, ({', '.join(keys)})"


def atomic(s: Scope) -> Lines:
    def accumulate() -> Lines:
        array = _tally(s)
        return [f"atomic.{array.access}({_element(s, array)}, {_summand(s, array.type)})"]

    def tickets() -> Lines:
        """All do the same to a counter, so only who gets which old value is open.

        That includes which workgroup gets it, so they are not tallied in a shared array.
        """
        tally = _tally(s, INTEGERS, may_be_shared=False)
        kind = _kind(s, tally.type, "exchange", "compare_exchange")
        counter = _small_argument(s, tally.type, kind)
        operands = [constant(s, tally.type) for _ in range(1 + (kind == "compare_exchange"))]
        ticket = f"atomic.{kind}({_element(s, counter)}, {', '.join(operands)})"
        return [f"atomic.{tally.access}({tally.name}, {(0,) * tally.rank}, {ticket})"]

    def on_own_element() -> Lines | None:
        type_ = _atomic_type(s)
        if not s.is_guarded or (array := s.array(type_, "output")) is None:
            return None
        kind = _kind(s, type_, "exchange", "compare_exchange", "compare_exchange", "load", "store")
        own = s.rng.choice(array.own)
        operands = [] if kind == "load" else [number(s, type_, s.chance(0.5))]
        if kind == "compare_exchange":
            operands.insert(0, f"{array.name}[{own}]" if s.chance(0.5) else number(s, type_, 0))
        text = f"atomic.{kind}({', '.join((array.name, f'({own})', *operands))})"
        return [text] if kind == "store" else _defined(s, type_, text)

    def read_tally() -> Lines | None:
        tallies = [a for a in s.arrays if a.access in (*_COMMUTING, *_BITWISE)]
        if not tallies or not all(s.loops):
            return None
        array = s.rng.choice(tallies)
        return _defined(s, array.type, f"{array.name}[{indices.key(s, array)}]")

    return s.pick((4, accumulate), (1, tickets), (4, on_own_element), (2, read_tally))


def subgroup(s: Scope) -> Lines:
    rng = s.rng

    def total() -> Lines:
        type_, kind = s.any_type(TYPES), rng.choice(("sum", "inclusive_sum", "exclusive_sum"))
        value = f"subgroup.{kind}({_summand(s, type_)})"
        return _defined(s, "int" if type_ in BOOLS else type_, value)

    def extremum() -> Lines:
        type_, kind = s.any_type(REALS), rng.choice(("min", "max"))
        return _defined(s, type_, f"subgroup.{kind}({number(s, type_, s.chance(0.4))})")

    def shuffle() -> Lines:
        type_ = s.any_type(TYPES)
        value = number(s, type_, s.chance(0.4))
        if s.chance(0.3):
            return _defined(s, type_, f"subgroup.broadcast({value}, {rng.choice((0, 1, 3, 37))})")
        lanes = (
            "subgroup.lane ^ 1",
            "subgroup.lane - 1",
            "subgroup.lane + 2",
            indices.affine(s, 1),
        )
        return _defined(s, type_, f"subgroup.shuffle({value}, {rng.choice(lanes)})")

    def vote() -> Lines:
        forms = [("bool", "any({})"), ("bool", "all({})"), ("uint32", "ballot_words({})[0]")]
        if "uint64" in s.plan.machine.types and s.plan.machine.lanes <= 64:
            forms.append(("uint64", "ballot({})"))
        type_, form = rng.choice(forms)
        return _defined(s, type_, "subgroup." + form.format(condition(s, 0)))

    return s.pick((3, total), (2, extremum), (3, shuffle), (2, vote))
