"""Proves inequalities between forms, naming what the host would have to promise.

To show `p >= 0`, the prover eliminates the fastest-changing atom of `p` with a fact that bounds
it, or by the cases that define it. What is left when only launch values remain is a need:

    i < n  |-  x.shape[0] - 1 - i >= 0   needs   x.shape[0] - n >= 0

A value that may have wrapped is not its form. What a guard says of it is then kept on an opaque
atom, which serves questions about that same value.

It is sound and incomplete, and each question has a fixed budget.

A *need* is a polynomial of launch values that must be >= 0. A *clause* is a set of needs of which
one must hold, and becomes one launch precondition.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias, TypeVar

from xdsl.ir import Block, BlockArgument, SSAValue

from cthreads.abi import Expr
from cthreads.ir import ops
from cthreads.ir.analysis.forms import AtomCase, Forms, Known, choice_of
from cthreads.ir.analysis.polynomial import HOST, Atom, Poly
from cthreads.ir.preconditions import normal_form
from cthreads.ir.primitives import constant_of, definition
from cthreads.ir.types import BOOL, is_integer, type_of

T = TypeVar("T")

Needs: TypeAlias = "frozenset[frozenset[Poly]] | None"
"""What a proof rests on: in every set, some polynomial is >= 0. None means there is no proof."""
PROVED: frozenset[frozenset[Poly]] = frozenset()

BUDGET = 160
MAX_DEPTH = 14
MAX_FACTS = 8
"""How many of the latest facts on an atom are tried."""
MAX_CLAUSES = 24
MAX_JOINT_VALUES = 3
"""Of a loop's carried integers, for their invariants to be tried together."""
SMALL_RANGE = 1 << 16
HUGE = 1 << 22
"""A need with a constant term this large only rules out overflow, so few launches fail it."""


def precondition_of(clause: frozenset[Poly]) -> Expr:
    """How the host tests that one of these polynomials is >= 0."""
    options = [poly.expression() for poly in clause]
    return normal_form(("max", *options) if len(options) > 1 else options[0])


def granted(needs: Needs, allows: Callable[[Expr], bool]) -> list[Expr] | None:
    """A proof's preconditions, or None if there is no proof or one of them is not allowed."""
    if needs is None:
        return None
    conditions = sorted(map(precondition_of, needs), key=repr)
    return conditions if all(map(allows, conditions)) else None


def both(*parts: Callable[[], Needs]) -> Needs:
    """The needs of a conjunction: all that its parts need, or None if one has no proof."""
    total = PROVED
    for part in parts:
        if (needs := part()) is None:
            return None
        if needs:
            total |= needs
    if len(total) > MAX_CLAUSES:
        total = _simplified(total)
    return total if len(total) <= MAX_CLAUSES else None


def _rules_out_overflow(need: Poly) -> bool:
    return need.offset >= HUGE


def either(options: Iterable[Needs]) -> Needs:
    """The needs of a disjunction: the proof of any option will do.

    The search stops at a proof that needs nothing, or only that nothing overflows.
    """
    best: Needs = None
    for needs in options:
        if needs is not None and all(any(map(_rules_out_overflow, c)) for c in needs):
            return needs
        if best is None:
            best = needs
        elif needs is not None and len(best) * len(needs) <= MAX_CLAUSES:
            best = _simplified(frozenset(_weakest(a | b) for a in best for b in needs))
    return best


def _weakest(clause: frozenset[Poly]) -> frozenset[Poly]:
    """Leave out the options that imply another: `n >= 8 or n >= 4` is `n >= 4`."""
    return frozenset(
        {poly.varying: poly for poly in sorted(clause, key=lambda p: p.offset)}.values()
    )


def _simplified(clauses: frozenset[frozenset[Poly]]) -> frozenset[frozenset[Poly]]:
    """Leave out the clauses that another implies: `n >= 8 and n >= 4` is `n >= 8`."""
    offsets = {clause: {poly.varying: poly.offset for poly in clause} for clause in clauses}

    def implies(strong: dict[Poly, int], weak: dict[Poly, int]) -> bool:
        return all(part in weak and offset <= weak[part] for part, offset in strong.items())

    return frozenset(
        clause
        for clause, own in offsets.items()
        if not any(other != own and implies(other, own) for other in offsets.values())
    )


@dataclass(frozen=True)
class _Fact:
    """That `poly >= 0`. `needs` works out what that rests on, once a proof uses it."""

    poly: Poly
    needs: Callable[[], Needs]


@dataclass(frozen=True)
class _Invariant:
    """That a carried value stays at or above `base`, or with a `sign` of -1, at or below it."""

    first: SSAValue
    now: SSAValue
    then: SSAValue
    """The value before the loop, in a round, and for the next round."""
    base: Poly
    sign: int

    def claim(self, forms: Forms, value: SSAValue) -> Poly:
        return (forms(value) - self.base) * self.sign


@dataclass(frozen=True, eq=False)
class _Memo:
    """The answers found since a fact was taken. `earlier` has those from before it."""

    atom: Atom | None = None
    """What the fact bounds."""
    earlier: _Memo | None = None
    answers: dict[tuple[Poly, bool], Needs] = field(default_factory=dict)
    failures: dict[tuple[Poly, bool], int] = field(default_factory=dict)
    """For the varying part of a polynomial, the greatest offset with which it had no proof."""

    def before_faster_facts(self, atom: Atom) -> _Memo:
        """Step back over the latest facts while they are on atoms that rank above this one.

        Elimination goes down the ranks, so those facts do not help a question about it.
        """
        memo = self
        for _ in range(MAX_FACTS):
            if not (memo.earlier and memo.atom and memo.atom.rank > atom.rank):
                break
            memo = memo.earlier
        return memo


class Prover:
    """Proves inequalities from the facts that hold at one point of a kernel.

    With `may_need` off, its proofs ask nothing of the host.
    """

    def __init__(self, *, may_need: bool) -> None:
        self._may_need = self._needs_allowed = may_need
        self._facts: dict[Atom, list[_Fact]] = {}
        self._unequal: list[_Fact] = []
        self._trail: list[list[_Fact]] = []
        self._memo = _Memo()
        self._budget = self._depth = 0

    # Facts

    @contextmanager
    def scope(self) -> Iterator[None]:
        size, memo = len(self._trail), self._memo
        try:
            yield
        finally:
            while len(self._trail) > size:
                self._trail.pop().pop()
            self._memo = memo

    def _push(self, facts: list[_Fact], poly: Poly, needs: Needs) -> None:
        if needs is not None:
            facts.append(_Fact(poly, lambda: needs))
            self._trail.append(facts)
            self._memo = _Memo(poly.top, self._memo)

    def suppose(self, poly: Poly, needs: Needs = PROVED) -> None:
        """Take `poly >= 0` as a fact until the scope ends."""
        if atom := poly.top:
            earlier = self._facts.setdefault(atom, [])
            others = earlier[-MAX_FACTS:] if isinstance(atom.value, BlockArgument) else []
            self._push(earlier, poly.tightened(), needs)
            for other in others:
                # For a carried value: `t < half` and `half <= 128` also bound `t`.
                rest = poly + other.poly
                if rest.top and rest.top.rank < atom.rank and rest.interval()[0] < 0:
                    self.suppose(rest, both(lambda: needs, other.needs))
            parts = poly.split(atom) if atom.low == 0 and atom.rank[0] != HOST else None
            if parts and parts[0].interval()[1] < 0:
                self.suppose(parts[1], needs)  # 0 <= i < n also says that n is positive

    def assume(self, forms: Forms, condition: SSAValue, truth: bool = True) -> None:
        """Take all that follows from a condition having this truth."""
        old_facts, old_unequal = len(self._trail), len(self._unequal)
        stack = [(condition, truth)]
        seen: set[tuple[SSAValue, bool]] = set()
        while stack and len(seen) < 32:
            if (item := stack.pop()) not in seen:
                seen.add(item)
                stack += reversed(self._assume(forms, *item))
        # x != y sharpens x >= y. Trying again without a new bound would make `elif` chains slow.
        bounded = {f[-1].poly.top for f in self._trail[old_facts:] if f is not self._unequal}
        for k, fact in list(enumerate(self._unequal))[-MAX_FACTS:]:
            if k >= old_unequal or fact.poly.top in bounded:
                for side in (fact.poly, -fact.poly):
                    needs = both(lambda: self.unconditionally(side), fact.needs)  # noqa: B023
                    if needs is not None and self.unconditionally(side - 1) is None:
                        self.suppose(side - 1, needs)

    def _assume(self, forms: Forms, value: SSAValue, truth: bool) -> list[tuple[SSAValue, bool]]:
        name, operands = definition(value)
        if name == "not" or name == ("and" if truth else "or"):
            return [(operand, truth != (name == "not")) for operand in operands]
        if choice := choice_of(value):
            condition, first, second = choice
            # Python's `a and b` is select(a, b, a), and its `a or b` is select(not a, b, a).
            if _truth_given(second, condition, False) == (not truth):
                return [(condition, True), (first, truth)]
            if _truth_given(first, condition, True) == (not truth):
                return [(condition, False), (second, truth)]
        elif operands and is_integer(operands[0]):
            (x, y), needs = self.compared(forms, operands)
            if name in ("eq", "ne") and (name == "ne") == truth:
                self._push(self._unequal, x - y, needs)
            elif name != "below" or (truth and self.unconditionally(y) == PROVED):
                for poly in _inequalities(name, x, y, truth):
                    self.suppose(poly, needs)
        return []

    def enter(self, forms: Forms, block: Block) -> None:
        """Take what holds on entering a block: its condition, or its loop's invariants."""
        op = block.parent_op()
        if isinstance(op, ops.IfOp):
            self.assume(forms, op.condition, block is op.then.block)
        elif isinstance(op, ops.AnyLoopOp):
            self._induce(forms, op)

    def _induce(self, forms: Forms, loop: ops.AnyLoopOp) -> None:
        """Try by induction whether each carried value stays non-negative, falls or rises."""
        guesses = [
            _Invariant(first, now, then, base, sign)
            for first, now, then in zip(loop.initial, loop.carried, loop.end.values, strict=True)
            if is_integer(now)
            for base, sign in dict.fromkeys(
                [(Poly.of(0), 1), (forms(first), -1), (forms(first), 1)]
            )
        ]
        failed = [guess for guess in guesses if not self._establish(forms, loop, [guess])]
        # Some hold only together, as the two ends of a binary search do.
        if 1 < len({guess.now for guess in failed}) <= MAX_JOINT_VALUES:
            # With needs, "the loop never runs" would make every guess true.
            self._needing(False, self._establish, forms, loop, failed)

    def _establish(self, forms: Forms, loop: ops.AnyLoopOp, guesses: list[_Invariant]) -> bool:
        """Take as facts the most guesses that hold at first and preserve each other, if any do."""

        def holds(guess: _Invariant, value: SSAValue) -> Needs:
            claim = guess.claim(forms, value)
            return both(lambda: self.prove(claim), lambda: self.exact(forms, [value]))

        at_first = {guess: holds(guess, guess.first) for guess in guesses}
        guesses = [guess for guess in guesses if at_first[guess] is not None]
        while guesses:
            with self.scope():
                for guess in guesses:
                    self.suppose(guess.claim(forms, guess.now))
                self.assume(forms, loop.end.condition)
                steps = {guess: holds(guess, guess.then) for guess in guesses}
            if None not in steps.values():
                parts = [
                    part or PROVED for guess in guesses for part in (at_first[guess], steps[guess])
                ]
                for guess in guesses:
                    self.suppose(guess.claim(forms, guess.now), PROVED.union(*parts))
                return True
            guesses = [guess for guess in guesses if steps[guess] is not None]
        return False

    # Questions

    def holds(self, forms: Forms, value: SSAValue, truth: bool = True, depth: int = 0) -> Needs:
        """Prove that a condition has this truth, and return what the proof needs."""
        if (known := constant_of(value)) is not None:
            return PROVED if known == truth else None
        name, operands = definition(value)
        if not operands or depth > 6:
            return None
        if name == "not":
            return self.holds(forms, operands[0], not truth, depth + 1)
        if name in ("and", "or") and type_of(value) == BOOL:
            parts = [partial(self.holds, forms, v, truth, depth + 1) for v in operands]
            return both(*parts) if (name == "and") == truth else either(part() for part in parts)
        if not is_integer(operands[0]) or (name == "below" and not truth):
            return None
        if name == "below":
            return self._is_below(forms, *operands)
        (x, y), exact = self.compared(forms, operands)
        if name in ("eq", "ne") and (name == "ne") == truth:
            gaps = x - y - 1, y - x - 1
            return both(lambda: either(map(self.prove, gaps)), lambda: exact)
        return both(lambda: self._prove_all(_inequalities(name, x, y, truth)), lambda: exact)

    def _is_below(self, forms: Forms, index: SSAValue, length: SSAValue) -> Needs:
        """Prove that `0 <= index < length`. A wrapped index may start at `-length`."""
        (size,), exact = self.compared(forms, [length])
        name, operands = definition(index)
        starts = [Poly.of(0)]
        if name == "wrap" and operands[1] is length:
            index, starts = operands[0], [Poly.of(0), -size]

        def is_inside(x: Poly) -> Needs:
            return both(
                lambda: self.prove(size - 1 - x),
                lambda: either(self.prove(x - start) for start in starts),
                lambda: exact,
            )

        # A form that is in range has not wrapped, so it need not be shown to be exact.
        if (opaque := forms.opaque(index)).top and self._facts.get(opaque.top):
            return either(map(is_inside, (opaque, forms(index))))
        return is_inside(forms(index))

    def compared(self, forms: Forms, values: Sequence[SSAValue]) -> tuple[list[Poly], Needs]:
        """Polynomials that equal the values, and what that rests on.

        Each is the value's form or, if that may have wrapped, an atom that stands for the result.
        """
        polys, needs = [], PROVED
        for value in values:
            exact = self.exact(forms, [value])
            polys.append(forms.opaque(value) if exact is None else forms(value))
            needs |= exact or PROVED
        return polys, needs

    def _prove_all(self, polys: Iterable[Poly]) -> Needs:
        return both(*(partial(self.prove, poly) for poly in polys))

    def all(self, polys: Iterable[Poly], forms: Forms, exact: Sequence[SSAValue]) -> Needs:
        return both(lambda: self._prove_all(polys), lambda: self.exact(forms, exact))

    def exact(self, forms: Forms, values: Iterable[SSAValue]) -> Needs:
        """Prove that values equal their forms, with nothing wrapped."""
        polys = []
        for value in values:
            form, (least, greatest) = forms(value), type_of(value).limits
            low, high = form.interval()
            if low < least:
                polys.append(form - least)
            if high > greatest:
                polys.append(-form + greatest)
        if not polys:
            return PROVED
        return self._needing(self._needs_allowed, self._prove_all, polys)

    def unconditionally(self, poly: Poly) -> Needs:
        """Like `prove`, but the host is asked for no more than that nothing wraps."""
        return self._needing(False, self.prove, poly)

    def _needing(self, may_need: bool, proof: Callable[..., T], *arguments: object) -> T:
        """Run a proof that may, or may not, ask something of the host."""
        before, self._may_need = self._may_need, may_need
        try:
            return proof(*arguments)
        finally:
            self._may_need = before

    def prove(self, poly: Poly) -> Needs:
        """Prove that `poly >= 0`. Returns what the proof needs, or None if none was found."""
        low, high = poly.interval()
        if low >= 0 or high < 0:
            return PROVED if low >= 0 else None
        key = poly, self._may_need
        memo = self._memo.answers
        if key in memo:
            return memo[key]
        # Only failures are shared with wider scopes, since that can lose a proof but not forge one.
        assert poly.top is not None
        wider, family = self._memo.before_faster_facts(poly.top), (poly.varying, self._may_need)
        if wider.answers.get(key) == PROVED:
            return PROVED
        if family in wider.failures and poly.offset <= wider.failures[family]:
            return None
        if self._depth == 0:
            self._budget = BUDGET
        if self._budget <= 0 or self._depth >= MAX_DEPTH:
            return None
        memo[key] = None  # a proof may not rest on itself
        self._budget -= 1
        self._depth += 1
        needs = self._eliminate(poly.tightened())
        self._depth -= 1
        if needs is None and self._depth and self._budget <= 0:
            del memo[key]  # it might succeed with a fresh budget
        else:
            memo[key] = needs
            if needs is None and not self._depth:
                wider.failures[family] = poly.offset
        return needs

    def _eliminate(self, poly: Poly) -> Needs:
        atom = poly.top
        assert atom is not None
        if atom.rank[0] != HOST:
            return either(self._options(poly, atom))
        needs = self._needing(False, either, self._options(poly, atom))
        return frozenset({frozenset({poly})}) if needs is None and self._may_need else needs

    def _options(self, poly: Poly, atom: Atom) -> Iterator[Needs]:
        if (parts := poly.split(atom)) is None:
            return
        factor, rest = parts
        for fact in reversed(self._facts.get(atom, [])[-MAX_FACTS:]):
            yield self._through(poly, factor, atom, fact)
        # A small range often decides it, before definitions such as that of `%` use up the budget.
        is_small = atom.high - atom.low <= SMALL_RANGE
        if is_small:
            yield from self._by_range(factor, rest, atom)
        yield from self._by_definition(poly, factor, rest, atom)
        if not is_small:
            yield from self._by_range(factor, rest, atom)

    def _by_definition(self, poly: Poly, factor: Poly, rest: Poly, atom: Atom) -> Iterator[Needs]:
        for forms, known in atom.facts() if atom.facts else ():
            fact = _Fact(known.poly, partial(self._provisos, forms, known))
            yield self._through(poly, factor, atom, fact)
        if atom.cases:
            cases = [lambda c=c: self._in_case(factor, rest, atom, *c) for c in atom.cases()]
            yield both(*cases)

    def _by_range(self, factor: Poly, rest: Poly, atom: Atom) -> Iterator[Needs]:
        def at(end: int, sign: int) -> Needs:
            return both(
                lambda: self._has_sign(factor * sign), lambda: self.prove(factor * end + rest)
            )

        for end, sign in ((atom.low, 1), (atom.high, -1)):
            if factor.constant is not None and factor.offset * sign < 0:
                continue
            # A need that speaks of the far end of a type would never be met.
            yield self._needing(self._may_need and abs(end) <= SMALL_RANGE, at, end, sign)

    def _provisos(self, forms: Forms, known: Known) -> Needs:
        return self._needing(self._needs_allowed, self.all, known.given, forms, known.exact)

    def _has_sign(self, factor: Poly) -> Needs:
        """Like `prove`, but it never asks the host for a negative stride or size."""
        if (number := factor.constant) is not None:
            return PROVED if number >= 0 else None
        if all(coefficient < 0 for monomial, coefficient in factor.terms.items() if monomial):
            return self.unconditionally(factor)
        return self.prove(factor)

    def _through(self, poly: Poly, factor: Poly, atom: Atom, fact: _Fact) -> Needs:
        """Cancel the atom of `poly` against that of a fact."""
        if (parts := fact.poly.split(atom)) is None or not parts[0].terms:
            return None
        if parts[0] == factor:
            return both(lambda: self.prove(poly - fact.poly), fact.needs)
        sign = 1 if next(iter(parts[0].terms.values())) > 0 else -1
        a, c = parts[0] * sign, factor * sign
        # With a >= 1 and c >= 0: a * poly >= a * poly - c * fact > -a, so poly >= 0.
        return both(
            lambda: self._has_sign(c),
            lambda: self._has_sign(a - 1),
            lambda: self.prove(poly * a - fact.poly * c + a - 1),
            fact.needs,
        )

    def _in_case(self, factor: Poly, rest: Poly, atom: Atom, forms: Forms, case: AtomCase) -> Needs:
        if case.condition is not None:
            never = self._needing(False, self.holds, forms, case.condition, not case.truth)
        elif case.given is not None:
            if (exact := self.exact(forms, case.exact)) is None:
                return None
            never = both(lambda: exact, lambda: self.unconditionally(-case.given - 1))  # type: ignore[operator]
        else:
            never = None
        if never is not None:
            return never
        with self.scope():
            if case.condition is not None:
                self.assume(forms, case.condition, case.truth)
            elif case.given is not None:
                self.suppose(case.given, exact)
            assert atom.value is not None
            low, high = type_of(atom.value).limits
            fits = [case.poly - low, -case.poly + high]
            return both(
                lambda: self.prove(factor * case.poly + rest),
                lambda: self._provisos(forms, Known(case.poly, case.exact, fits)),
            )


def _truth_given(value: SSAValue, condition: SSAValue, truth: bool) -> object:
    """What a value must be where a condition has this truth, or None if that is not evident."""
    if value is condition:
        return truth
    if _negates(value, condition) or _negates(condition, value):
        return not truth
    return constant_of(value)


def _negates(value: SSAValue, other: SSAValue) -> bool:
    (name, operands), (other_name, other_operands) = definition(value), definition(other)
    match name, other_name:
        case "not", _:
            return operands[0] is other
        case "ne", "eq":
            return list(operands) == list(other_operands)
        case "le", "lt":  # with a NaN, both would be false
            return is_integer(operands[0]) and list(operands) == list(reversed(other_operands))
    return False


def _inequalities(name: str, x: Poly, y: Poly, truth: bool) -> list[Poly]:
    """The polynomials that are >= 0 when a comparison, other than an inequation, has this truth."""
    match name:
        case "lt":
            return [y - x - 1 if truth else x - y]
        case "le":
            return [y - x if truth else x - y - 1]
        case "below":
            return [x, y - x - 1]
    return [x - y, y - x]
