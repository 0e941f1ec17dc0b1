"""Integer values as polynomials, and what is known of the atoms in them.

A value's *form* is the polynomial that computes it: that of `a[i * n + j]`'s index is `i*n + j`. A
value equals its form modulo the width of its type, whatever wraps on the way. It is *exact* if the
two are equal outright, which a proof needs only where the value is compared, divided or widened.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from math import prod

from xdsl.ir import BlockArgument, SSAValue

from cthreads.abi import GRID_NAMES
from cthreads.ir import ops
from cthreads.ir.analysis.polynomial import HOST, INVOCATION, LAUNCH, LOOP, Atom, Poly
from cthreads.ir.kinds import SUBGROUP_IDS, WORKGROUP_WIDE_IDS, IdKind
from cthreads.ir.preconditions import can_be_written
from cthreads.ir.primitives import constant_of, definition
from cthreads.ir.syntax import Result
from cthreads.ir.traversal import defining_op, walk
from cthreads.ir.types import I32, is_integer, type_of

INT_MAX = I32.limits[1]
MAX_TERMS = 12
MAX_DEGREE = 5


@dataclass(frozen=True)
class Known:
    """A fact: `poly >= 0`, provided that the `exact` values are exact and each `given` >= 0."""

    poly: Poly
    exact: Sequence[SSAValue] = ()
    given: Sequence[Poly] = ()


@dataclass(frozen=True)
class AtomCase:
    """One case of an atom that is defined by cases, such as a `select` or a `min`.

    The atom equals `poly` when `condition` has this `truth`, or when `given` >= 0.
    """

    poly: Poly
    exact: Sequence[SSAValue]
    condition: SSAValue | None = None
    truth: bool = True
    given: Poly | None = None


def choice_of(value: SSAValue) -> tuple[SSAValue, SSAValue, SSAValue] | None:
    """The condition and the two alternatives of a `select` or of an `if`'s result."""
    if isinstance(value, Result) and isinstance(value.op, ops.IfOp):
        first, second = (ops.terminator(block).args[value.index] for block in value.op.blocks)
        return value.op.condition, first, second
    name, operands = definition(value)
    return (operands[0], operands[1], operands[2]) if name == "select" else None


class Forms:
    """The forms of one invocation's values. `twin` gives those of a second invocation."""

    def __init__(self, entry: ops.EntryOp, first: Forms | None = None) -> None:
        self.entry = entry
        self._first = first
        self._is_common: Callable[[SSAValue], bool] = lambda value: False
        self._forms: dict[SSAValue, Poly] = {}
        self._atoms: dict[Hashable, Poly] = {}
        self._serial: Iterator[int] = first._serial if first else count()
        self._split_axes: set[int] = first._split_axes if first else set()
        for op in () if first else walk(entry):
            if isinstance(op, ops.IdOp) and op.kind.data in (IdKind.LOCAL, IdKind.GROUP):
                self._split_axes.add(op.axis.data)
            elif isinstance(op, ops.SharedOp):
                self._split_axes.update(range(3))

    def twin(self, is_common: Callable[[SSAValue], bool]) -> Forms:
        """The forms of another invocation of the workgroup, which shares the common values."""
        other = Forms(self.entry, self)
        other._is_common = is_common
        return other

    def __call__(self, value: SSAValue) -> Poly:
        if self._first and self._is_common(value):
            return self._first(value)
        stack = [value]  # chains of arithmetic are as long as the kernel, so no recursion
        while stack:
            if stack[-1] not in self._forms:
                if missing := [v for v in self._inputs(stack[-1]) if v not in self._forms]:
                    stack += missing
                    continue
                self._forms[stack[-1]] = self._build(stack[-1])
            stack.pop()
        return self._forms[value]

    def opaque(self, value: SSAValue) -> Poly:
        """An atom that equals a value even where its form has wrapped, and has no other facts."""
        if self._first and self._is_common(value):
            return self._first.opaque(value)
        if (key := ("opaque", value)) not in self._atoms:
            self._atoms[key] = Poly.of(self._unknown(value, max(self(value).level, LAUNCH)))
        return self._atoms[key]

    def _inputs(self, value: SSAValue) -> list[SSAValue]:
        if self._first and self._is_common(value):
            return []
        choice = choice_of(value)
        operands = choice[1:] if choice else defining_op(value).args
        return [operand for operand in operands if is_integer(operand)]

    def _atom(self, level: int, low: int, high: int, **members: object) -> Poly:
        return Poly.of(Atom((level, next(self._serial)), low, high, **members))  # type: ignore[arg-type]

    def _unknown(
        self, value: SSAValue, level: int = LAUNCH, low: int | None = None, high: int | None = None
    ) -> Atom:
        """A fresh atom that ranks above all that `value` was computed from."""
        least, greatest = type_of(value).limits
        level = max([level, *(self(operand).level for operand in self._inputs(value))])
        low, high = least if low is None else low, greatest if high is None else high
        return Atom((level, next(self._serial)), max(low, least), min(high, greatest), value=value)

    def _range(self, value: SSAValue) -> tuple[int, int]:
        """Bounds on a value that hold whether or not its form fits."""
        (least, greatest), (low, high) = type_of(value).limits, self(value).interval()
        return (low, high) if least <= low and high <= greatest else (least, greatest)

    def id(self, kind: IdKind, axis: int) -> Poly:
        if self._first and kind in WORKGROUP_WIDE_IDS:
            return self._first.id(kind, axis)
        if (kind, axis) not in self._atoms:
            self._atoms[kind, axis] = form = self._new_id(kind, axis)
            if (atom := form.top) and not atom.label and not atom.name:
                atom.label = lambda _: kind if kind in SUBGROUP_IDS else f"{kind}.{'xyz'[axis]}"
        return self._atoms[kind, axis]

    def _new_id(self, kind: IdKind, axis: int) -> Poly:
        size = self.entry.workgroup_size[axis]
        if kind == IdKind.GRID:
            return self._atom(HOST, 1, INT_MAX, name=GRID_NAMES[axis])
        if kind in SUBGROUP_IDS:
            return self._subgroup_id(kind)
        if kind == IdKind.LOCAL:
            self.id(IdKind.GROUP, axis)
            return self._atom(INVOCATION, 0, size - 1) if size > 1 else Poly.of(0)
        if kind == IdKind.GLOBAL and axis in self._split_axes:
            return self.id(IdKind.GROUP, axis) * size + self.id(IdKind.LOCAL, axis)
        scale = size if kind == IdKind.GROUP else 1
        if self.entry.workgroup:  # regrouped, so the last workgroup may reach past the grid
            return self._atom(INVOCATION, 0, INT_MAX // scale)
        grid = self.id(IdKind.GRID, axis)
        form: Poly = self._atom(
            INVOCATION,
            0,
            INT_MAX // scale - 1,
            facts=lambda: [(self, Known(grid - (form + 1) * scale))],
        )
        return form

    def _subgroup_id(self, kind: IdKind) -> Poly:
        invocations = prod(self.entry.workgroup_size)
        smallest, largest = self.entry.subgroup_sizes
        most = -(-invocations // smallest)
        if kind == IdKind.SUBGROUP_SIZE:
            return self._atom(LAUNCH, smallest, largest)
        if kind == IdKind.SUBGROUP_COUNT:
            return self._atom(LAUNCH, 1, most)
        limit = self.id(
            IdKind.SUBGROUP_SIZE if kind == IdKind.SUBGROUP_LANE else IdKind.SUBGROUP_COUNT, 0
        )
        atom = Atom((INVOCATION, next(self._serial)), 0, limit.interval()[1] - 1)
        return self._with_facts(atom, lambda place: [Known(limit - 1 - place)])

    def _build(self, value: SSAValue) -> Poly:
        if self._first and self._is_common(value):
            return self._first(value)
        op = defining_op(value)
        if isinstance(op, ops.ConstantOp):
            return Poly.of(int(op.value.data))
        if isinstance(op, ops.IdOp):
            return self.id(op.kind.data, op.axis.data)
        if isinstance(op, ops.ArgumentOp) and can_be_written(name := op.place.name):
            low, high = type_of(value).limits
            atom = self._atom(HOST, 0 if op.is_length else low, high, name=name)
            return self._atoms.setdefault(name, atom)
        if isinstance(value, BlockArgument):
            if isinstance(op, ops.ForOp) and value.index == 0:
                return self._counter(value, op)
            return Poly.of(self._unknown(value, LOOP))
        if choice := choice_of(value):
            condition, *arms = choice
            cases = [AtomCase(self(v), [v], condition, k == 0) for k, v in enumerate(arms)]
            return self._either(value, cases, arms, INVOCATION)
        form = self._of_primitive(value)
        if (
            form is None
            or len(form.terms) > MAX_TERMS
            or any(map(_is_unwieldy, form.terms.items()))
        ):
            return Poly.of(self._unknown(value, LOOP if op.regions else LAUNCH))
        return form

    def _of_primitive(self, value: SSAValue) -> Poly | None:
        name, operands = definition(value)
        if not operands or not all(map(is_integer, operands)):
            return None
        x, y = self(operands[0]), self(operands[-1])
        shift = y.constant if y.constant in range(type_of(value).size * 8) else None
        match name:
            case "add":
                return x + y
            case "sub":
                return x - y
            case "mul":
                return x * y
            case "neg":
                return -x
            case "not":
                return -x - 1
            case "shl" if shift is not None:
                return x * (1 << shift)
            case "shr" if shift is not None:
                return self._quotient(value, operands[:1], x, Poly.of(1 << shift))
            case "floordiv" | "quot":
                return self._quotient(value, operands, x, y)
            case "mod" | "rem":
                return self._remainder(value, operands, x, y)
            case "and":
                return self._masked(value, operands)
            case "convert" | "bitcast":
                narrows = type_of(value).size <= type_of(operands[0]).size
                if narrows or self._range(operands[0]) == x.interval():
                    return x
                return self._either(value, [AtomCase(x, operands)], operands)
            case "min" | "max":
                return self._extremum(value, operands, 1 if name == "max" else -1)
            case "wrap" if self._range(operands[0])[0] >= 0:
                return x
            case "wrap" | "abs":
                negative = x + y if name == "wrap" else -x
                cases = [
                    AtomCase(x, operands[:1], given=x),
                    AtomCase(negative, operands, given=-x - 1),
                ]
                return self._either(value, cases, ())
        return None

    def _either(
        self, value: SSAValue, cases: list[AtomCase], arms: Sequence[SSAValue], level: int = LAUNCH
    ) -> Poly:
        ranges = [self._range(arm) for arm in arms] or [type_of(value).limits]
        low, high = min(r[0] for r in ranges), max(r[1] for r in ranges)
        least, greatest = type_of(value).limits
        atom = self._unknown(
            value, level, *((low, high) if least <= low <= high <= greatest else ())
        )
        atom.cases = lambda: [(self, case) for case in cases]
        return Poly.of(atom)

    def _with_facts(self, atom: Atom, facts: Callable[[Poly], list[Known]]) -> Poly:
        form = Poly.of(atom)
        known = [(self, fact) for fact in facts(form)]
        atom.facts = lambda: known
        return form

    def _extremum(self, value: SSAValue, operands: Sequence[SSAValue], sign: int) -> Poly:
        pick = max if sign > 0 else min
        low, high = map(pick, *map(self._range, operands))
        atom = self._unknown(value, LAUNCH, low, high)
        # A clamp's limit comes first, lest the budget go on the value that it clamps.
        operands = sorted(operands, key=lambda v: self(v).level)
        x, y = map(self, operands)
        cases = [AtomCase(a, operands, given=(a - b) * sign) for a, b in ((x, y), (y, x))]
        atom.cases = lambda: [(self, case) for case in cases]
        return self._with_facts(
            atom, lambda m: [Known((m - self(v)) * sign, [v]) for v in operands]
        )

    def _masked(self, value: SSAValue, operands: Sequence[SSAValue]) -> Poly:
        highs = [high for low, high in map(self._range, operands) if low >= 0]
        atom = self._unknown(value, LAUNCH, *((0, min(highs)) if highs else ()))
        sides = [(self(operand), [operand]) for operand in operands]
        return self._with_facts(
            atom, lambda m: [Known(p, exact, [x]) for x, exact in sides for p in (x - m, m)]
        )

    def _quotient(self, value: SSAValue, exact: Sequence[SSAValue], x: Poly, y: Poly) -> Poly:
        key = "//", x, y, type_of(value), _is_unsigned_division(value)
        if key not in self._atoms:
            low, high = self._range(exact[0])
            divisor = y.constant or 0
            fits = 0 < divisor <= type_of(value).limits[1]
            is_plain = fits and (low >= 0 or not _is_unsigned_division(value))
            bounds = (low // divisor, high // divisor) if is_plain else ()
            given = [y - 1, x] if _is_unsigned_division(value) else [y - 1]
            self._atoms[key] = self._with_facts(
                self._unknown(value, LAUNCH, *bounds),
                lambda q: [
                    *(Known(p, exact, given) for p in (x - q * y, q * y + y - 1 - x)),
                    *(Known(p, exact, [y - 1, x]) for p in (q, x - q)),
                ],
            )
        return self._atoms[key]

    def _remainder(self, value: SSAValue, exact: Sequence[SSAValue], x: Poly, y: Poly) -> Poly:
        rest = x - self._quotient(value, exact, x, y) * y
        low, high = self._range(exact[1])
        atom = self._unknown(value, LAUNCH, *((0, high - 1) if low > 0 else ()))
        return self._with_facts(
            atom,
            lambda r: [
                *(Known(p, exact[1:], [y - 1]) for p in (r, y - 1 - r)),
                *(Known(p, exact, [y - 1, x]) for p in (rest - r, r - rest)),
            ],
        )

    def _counter(self, value: SSAValue, loop: ops.ForOp) -> Poly:
        exact = loop.bounds
        start, stop, step = map(self, exact)
        if (stride := step.constant) is None or constant_of(exact[2]) is None:
            return self._with_facts(
                self._unknown(value, LOOP),
                lambda i: [
                    *(Known(p, exact, [step - 1]) for p in (i - start, stop - 1 - i)),
                    *(Known(p, exact, [-step - 1]) for p in (start - i, i - stop - 1)),
                ],
            )
        # Counting trips shows the counter's alignment, and the last value that it takes.
        sign = 1 if stride > 0 else -1
        (first, last), (least, greatest) = self._range(exact[0]), self._range(exact[1])
        most = (greatest - 1 - first if sign > 0 else last - least - 1) // abs(stride)
        atom = Atom((LOOP, next(self._serial)), 0, max(most, 0))
        atom.label = lambda name_of: f"round({name_of(value)})"
        trips = self._with_facts(
            atom, lambda k: [Known(((stop - start - k * stride) * sign - 1).tightened(), exact)]
        )
        return start + trips * stride


def _is_unsigned_division(value: SSAValue) -> bool:
    return definition(value)[0] in ("quot", "rem")


def _is_unwieldy(term: tuple[tuple[Atom, ...], int]) -> bool:
    return len(term[0]) > MAX_DEGREE or abs(term[1]) >> 64 != 0
