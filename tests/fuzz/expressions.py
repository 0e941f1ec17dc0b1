"""Expressions of a given type. Both arms of a choice have one type, as Python's run needs."""

from __future__ import annotations

import math

from . import indices
from .fixed import (
    BOOLS,
    COMPLEXES,
    DTYPES,
    FLOATS,
    INTEGERS,
    LIMITS,
    PARTS,
    REALS,
    TYPES,
    WEAK,
    WIDE,
    promote,
)
from .samples import awkward
from .scope import Array, Helper, Scope, spelled

RING = ("+", "-", "*", "+", "-", "*", "&", "|", "^")
READABLE = ("input", "private", "shared", "output")


def bare(s: Scope, type_: str) -> str:
    """A Python literal that fits the type."""
    if type_ in COMPLEXES:
        return f"({awkward(s.rng, 'float', 0)} + {abs(awkward(s.rng, 'float', 0))}j)"
    value = s.plan.sample(type_) if type_ in FLOATS[1:] else awkward(s.rng, type_)
    return f"({value})" if math.isfinite(value) else "1e999" if value > 0 else "(-0.0)"


def constant(s: Scope, type_: str) -> str:
    return bare(s, type_) if type_ in WEAK else f"np.{type_}({bare(s, type_)})"


def _load(s: Scope, type_: str) -> str | None:
    if (array := s.array(type_, *READABLE)) is None:
        return None
    element, guard = indices.subscript(s, array)
    return f"({element} if {guard} else {constant(s, type_)})" if guard else element


def number(s: Scope, type_: str, depth: int) -> str:
    is_streaming = s.plan.streams
    if depth <= 0:
        return s.pick(
            (5, lambda: s.variable(type_)),
            (8 if is_streaming else 4, lambda: _load(s, type_)),
            (0.5, lambda: _converted(s, type_, 0) if s.chance(0.8) else None),
            (0.4, lambda: constant(s, type_)),
        )

    def same() -> str:
        return number(s, type_, depth - 1)

    def chosen() -> str:
        return f"({', '.join(constant(s, type_) for _ in range(3))})[{indices.affine(s, 1)} % 3]"

    kinds = ((BOOLS, _bool), (INTEGERS, _integer), (FLOATS, _float), (COMPLEXES, _complex))
    specific = next(function for types, function in kinds if type_ in types)
    return s.pick(
        (10, lambda: specific(s, type_, depth - 1)),
        (
            {"rounding": 14, "streaming": 0}.get(s.plan.family, 0.5),
            lambda: _chain(s, type_, depth - 1),
        ),
        (2, lambda: number(s, type_, 0)),
        (2, lambda: _converted(s, type_, depth - 1)),
        (1.5, lambda: f"({same()} if {condition(s, depth - 1)} else {same()})"),
        (0.4, lambda: f"({same()} {s.rng.choice(('and', 'or'))} {same()})"),
        (4, lambda: call(s, [h for h in s.plan.helpers if h.results == (type_,)], depth - 1)),
        (0.3 * (type_ in (*INTEGERS, *FLOATS) and not is_streaming), lambda: _reduction(s, type_)),
        (0.2 * (type_ in INTEGERS), chosen),
    )


def _converted(s: Scope, type_: str, depth: int) -> str:
    source = s.any_type(TYPES)
    return _cast(s, number(s, source, depth), source, type_)


def _chain(s: Scope, type_: str, depth: int) -> str:
    source = type_ if s.chance(0.5) else s.any_type(TYPES)
    return _through_others(s, number(s, source, depth), source, type_)


def _through_others(s: Scope, value: str, source: str, target: str) -> str:
    """A chain of conversions, mostly by way of floats."""
    for _ in range(s.rng.choice((1, 1, 2, 3))):
        among = FLOATS if s.chance(0.7) else REALS
        step = s.rng.choice([t for t in among if t in s.plan.machine.types and t != source])
        value, source = _cast(s, value, source, step), step
    return _cast(s, value, source, target)


def _cast(s: Scope, value: str, source: str, target: str) -> str:
    if source in COMPLEXES and target in (*INTEGERS, *FLOATS):
        value, source = f"{value}.{s.rng.choice(('real', 'imag'))}", PARTS[source]
    if target in INTEGERS and source in FLOATS:
        rounding = s.rng.choice(("math.floor({})", "math.ceil({})", "round({})", "{}", "{}"))
        value = value if s.dares() else _clamped(s, value, source, target)
        value = rounding.format(value) if target == "int" else value
    elif target in INTEGERS and "int" in (source, target) and source != target and not s.dares():
        value = f"np.int32({value})"
    elif target == "complex" and source in WIDE:  # or it would keep its 64 bits
        value = f"np.complex64({value})"
    return f"{spelled(target)}({value})"


def _clamped(s: Scope, value: str, source: str, target: str) -> str:
    """A float that fits an integer type. This also turns a NaN into a number."""
    least, greatest = LIMITS[target]
    reach = min(greatest + 1, 2**16) if source == "float16" else greatest + 1
    high = 0.75 * reach if s.chance(0.6) else 99.5
    low = -high if least else -0.75
    return f"min({spelled(source)}({high}), max({spelled(source)}({low}), {value}))"


def partner(s: Scope, type_: str, depth: int) -> str:
    """An operand that gives this type when it meets it."""
    if type_ not in BOOLS and s.chance(0.3):
        is_inexact = type_ in FLOATS[1:] and s.chance(0.1)
        return "0.1" if is_inexact else bare(s, type_)
    others = tuple(t for t in s.plan.types if promote(type_, t) == type_)
    other = s.rng.choice(others) if others and s.chance(0.4) else type_
    value = number(s, other, depth)
    may_not_fit = other == "int" and type_ in INTEGERS and type_ not in ("int", "int32", "int64")
    return f"({value} & 127)" if may_not_fit and not s.dares() else value


def operands(s: Scope, type_: str, depth: int) -> tuple[str, str]:
    types = [t for t in s.plan.types if t != type_ and t != "int"]
    mixed = [(a, b) for a in types for b in types if promote(a, b) == type_]
    if mixed and s.chance(0.4):
        a, b = s.rng.choice(mixed)
        return number(s, a, depth), number(s, b, depth)
    pair = number(s, type_, depth), partner(s, type_, depth)
    return pair[::-1] if s.chance(0.3) else pair


def _applied(symbol: str, pair: tuple[str, str]) -> str:
    return f"({pair[0]} {symbol} {pair[1]})"


def _integer(s: Scope, type_: str, depth: int) -> str:
    rng, bits = s.rng, DTYPES[type_].itemsize * 8

    def same() -> str:
        return number(s, type_, depth)

    def ring() -> str:
        return _applied(rng.choice(RING), operands(s, type_, depth))

    def division() -> str:
        nonzero = f"{spelled(type_)}({awkward(rng, type_) or 3})"
        if s.chance(0.9 if s.plan.streams else 0.35):
            x, y = same(), f"({awkward(rng, type_) or 3})"
        else:
            x, y = operands(s, type_, depth)
            if not s.dares():
                x, y = (x, f"({y} | 1)") if s.chance(0.7) else (x, f"({same()} or {nonzero})")
        forms = ("({} // {})", "({} % {})") * 3 + ("divmod({}, {})[0]", "divmod({}, {})[1]")
        return rng.choice(forms).format(x, y)

    def shift() -> str:
        count = rng.choice((0, 1, 3, bits - 1, bits, bits + 1)) if s.chance(0.4) else same()
        if isinstance(count, str) and (s.chance(0.4) or (type_ == "int" and not s.dares())):
            count = f"({count} & {rng.choice((7, bits - 1, 127))})"
        return f"({same()} {rng.choice(('<<', '>>'))} {count})"

    def power() -> str:
        exponent = rng.choice((0, 1, 2, 3, 5)) if s.chance(0.6) else f"({same()} & 7)"
        if s.in_kernel and s.dares():
            exponent = s.plan.scalar(type_).name
        return f"({same()} ** {exponent})"

    def bits_of() -> str:
        value = number(s, s.any_type(INTEGERS), depth)
        return f"({value}).{rng.choice(('bit_count', 'bit_length'))}()"

    is_weak = type_ == "int"
    return s.pick(
        (8, ring),
        (4, division),
        (2, shift),
        (0.5, power),
        (1.5, lambda: f"{rng.choice(('min', 'max'))}({', '.join(operands(s, type_, depth))})"),
        (1.5, lambda: f"({rng.choice(('-', '~', 'abs'))}({same()}))"),
        (4 * is_weak, lambda: indices.affine(s)),
        (0.6 * is_weak, bits_of),
        (0.3 * is_weak, lambda: f"(bool({condition(s, depth)}) - (not {same()}))"),
    )


def _float(s: Scope, type_: str, depth: int) -> str:
    rng = s.rng

    def same() -> str:
        return number(s, type_, depth)

    def quotient() -> str | None:
        whole = s.any_type(INTEGERS)
        if promote(whole, "float") != type_:
            return None
        divisor = number(s, whole, depth) if s.dares() else f"({number(s, whole, depth)} | 1)"
        return f"({number(s, whole, depth)} / {rng.choice((divisor, divisor, '4', '3', '49'))})"

    def residual() -> str:
        """What a trip through other types loses."""
        value = number(s, type_, 0)
        return f"({value} - {_through_others(s, value, type_, type_)})"

    def part() -> str | None:
        owners = [t for t in s.plan.types if PARTS.get(t) == type_]
        return f"{number(s, owners[0], depth)}.{rng.choice(('real', 'imag'))}" if owners else None

    # A device may fuse a rounded product into a sum, and then there is no one right result.
    rounds = s.plan.family == "rounding"
    symbols = "+-+-+-*" if rounds and type_ != "float16" else "+-*"
    return s.pick(
        (10, lambda: _applied(rng.choice(symbols), operands(s, type_, depth))),
        (10 if rounds else 1, lambda: _applied("/", operands(s, type_, depth))),
        (8 if rounds else 0.3, residual),
        (6, part),
        (1, lambda: f"({same()} / {rng.choice(('2', '0.5', '-4.0', '0.0', '-0.0'))})"),
        (3 if rounds else 0.5, quotient),
        (0.3, lambda: f"({same()} {rng.choice(('//', '%'))} {same()})"),
        (1.5, lambda: f"{rng.choice(('min', 'max'))}({same()}, {same()})"),
        (1.5, lambda: f"({rng.choice(('-', 'abs'))}({same()}))"),
    )


def _complex(s: Scope, type_: str, depth: int) -> str:
    rng, part = s.rng, PARTS[type_]

    def same() -> str:
        return number(s, type_, depth)

    return s.pick(
        (10, lambda: _applied(rng.choice("+-**"), operands(s, type_, depth))),
        (1, lambda: f"({same()} / {rng.choice(('2', '-0.5', '3', number(s, part, 0)))})"),
        (2, lambda: f"{spelled(type_)}({number(s, part, depth)}, {number(s, part, 0)})"),
        (1, lambda: f"({number(s, part, depth)} * 1j)"),
        (3, lambda: f"{same()}.conjugate()"),
        (1, lambda: f"(-{same()})"),
    )


def _bool(s: Scope, type_: str, depth: int) -> str:
    return s.pick(
        (2, lambda: f"{spelled(type_)}({condition(s, depth)})"),
        (1, lambda: f"({number(s, type_, depth)} {s.rng.choice('&|^')} {number(s, 'bool', 0)})"),
        (0.5 * (type_ == "bool_"), lambda: f"(~{number(s, type_, depth)})"),
    )


def _reduction(s: Scope, type_: str) -> str | None:
    if (array := s.array(type_, "input", "private")) is None or array.may_be_empty:
        return None
    if s.chance(0.6) or s.dares():
        return f"{s.rng.choice(('min', 'max')) if s.dares() else 'sum'}({indices.sliced(s, array)})"
    return f"{s.rng.choice(('min', 'max'))}({array.name}[:3])" if array.rank == 1 else None


def call(s: Scope, helpers: list[Helper], depth: int) -> str | None:
    if not helpers or s.wants_uniform:
        return None
    helper, arguments = s.rng.choice(helpers), []
    for parameter in helper.parameters:
        if isinstance(parameter, Array):
            array = s.array(parameter.type, *dict.fromkeys((parameter.access, "private")))
            if array is None or array.rank > 1 or array.may_be_empty:
                return None
            arguments.append(array.name)
        else:
            arguments.append(number(s, parameter.type, min(depth, 1)))
    return f"{helper.name}({', '.join(arguments)})"


def condition(s: Scope, depth: int) -> str:
    rng = s.rng

    def operand() -> str:
        return number(s, s.any_type(), depth - s.chance(0.5))

    def comparison(count: int) -> str:
        last = operand() if s.chance(0.6) else str(rng.randint(-2, 9))
        links = [f"{operand()} {rng.choice(indices.RELATIONS)} " for _ in range(count)]
        return f"({''.join(links)}{last})"

    def joined() -> str:
        parts = [condition(s, depth - 1) for _ in range(rng.choice((2, 2, 3)))]
        return f"({rng.choice((' and ', ' or ')).join(parts)})"

    def on_complex() -> str | None:
        if (type_ := s.any_type(COMPLEXES)) not in COMPLEXES:
            return None
        value, other = number(s, type_, depth), number(s, s.any_type(TYPES), 0)
        return rng.choice((value, f"({value} == {other})", f"({other} != {value})"))

    def member() -> str:
        return f"({number(s, s.any_type(INTEGERS), 0)} {rng.choice(('in', 'not in'))} (0, 2, 7))"

    return s.pick(
        (4, lambda: comparison(1)),
        (12 if s.plan.family == "indexing" else 3, lambda: f"({indices.relation(s)})"),
        (0.8, lambda: comparison(2)),
        (3 * (depth > 0), joined),
        (0.8 * (depth > 0), lambda: f"(not {condition(s, depth - 1)})"),
        (0.8, operand),
        (2, on_complex),
        (0.3, member),
    )
