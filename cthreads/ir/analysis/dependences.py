"""Dependence analysis: whether two rounds of a whole function's loop can touch one element.

Two accesses have a *dependence* if one writes, and in different rounds they can have the same
indices. The prover rules that out by showing that they differ along some axis. Its proof may rest
on preconditions: `a[i + k] = a[i]` has no dependence in a call where `k >= n`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from xdsl.ir import BlockArgument, SSAValue

from cthreads.abi import Expr
from cthreads.ir import ops
from cthreads.ir.analysis.aliasing import Aliasing
from cthreads.ir.analysis.forms import Forms
from cthreads.ir.analysis.polynomial import Poly
from cthreads.ir.analysis.prover import PROVED, Needs, Prover, both, either, precondition_of
from cthreads.ir.effects import memory_written_by
from cthreads.ir.preconditions import Allows
from cthreads.ir.primitives import constant_of, definition
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, defining_op, is_inside, walk

_INDEX_RANGE = 1 << 32
"""An index equals its form modulo this."""
_Cases = Sequence[Sequence[Poly]]
"""In each case, some polynomials are not negative."""


@dataclass(frozen=True)
class Dependence:
    """A write, and an access that may touch the same element in another round."""

    write: ops.AccessOp
    other: ops.AccessOp


def accesses_in(loop: KernelOp) -> list[ops.AccessOp]:
    """A loop's accesses, except those to arrays that each round allocates for itself."""
    accesses = (op for op in walk(loop) if isinstance(op, ops.AccessOp))
    return [op for op in accesses if not _is_allocated_in(loop, op.array)]


def _is_allocated_in(loop: KernelOp, array: SSAValue) -> bool:
    return isinstance(array.owner, ops.AllocateOp) and is_inside(array, loop)


class Dependences:
    """Finds the dependences in the loops of one function.

    It caches what it learns of values and blocks, so a pass may rewrite the function meanwhile only
    in ways that keep each index and bound that remains.

    `preconditions` gathers what the answers rest on.
    """

    def __init__(self, function: ops.EntryOp, allows: Allows) -> None:
        self.forms, self._allows = Forms(function), allows
        self.aliasing = Aliasing(function)
        self.preconditions: list[Expr] = []
        self._rounds: dict[Hashable, tuple[Forms, Prover]] = {}

    def within(
        self, loop: ops.ForOp, around: ops.ForOp | None = None, among: type = ops.AccessOp
    ) -> Iterator[Dependence]:
        """The dependences between different rounds of a loop.

        With `around`, an outer loop, the two accesses may also be in different rounds of that.
        Only the accesses of the class `among` count.
        """
        accesses = [op for op in accesses_in(around or loop) if isinstance(op, among)]
        for k, first in enumerate(accesses):
            for second in accesses[k:]:
                if self._may_meet(first, loop, second, loop, around or loop):
                    is_write = bool(memory_written_by(first))
                    yield Dependence(first, second) if is_write else Dependence(second, first)

    def are_apart(self, first: ops.ForOp, second: ops.ForOp) -> bool:
        """Whether two loops with the same bounds meet only where their counters are equal."""
        return not any(
            self._may_meet(a, first, b, second, second)
            for a in accesses_in(first)
            for b in accesses_in(second)
        )

    def never_meet(self, first: ops.AccessOp, second: ops.AccessOp, loop: ops.ForOp) -> bool:
        """Whether two accesses have no dependence in any two rounds of a loop, or in one."""
        return not self._may_meet_if(first, second, loop, lambda mine, theirs: [[]])

    def follow_time(self, loop: ops.ForOp, time_of: Callable[[Forms, KernelOp], Poly]) -> bool:
        """Whether of two dependent accesses, that in the later round always has the later time."""
        direction = 1 if (constant_of(loop.step) or 0) > 0 else -1

        def may_swap(first: ops.AccessOp, second: ops.AccessOp) -> bool:
            def cases(mine: Forms, theirs: Forms) -> _Cases:
                is_later = (-mine(loop.counter) + theirs(loop.counter)) * direction - 1
                return [[is_later, time_of(mine, first) - time_of(theirs, second)]]

            return self._may_meet_if(first, second, loop, cases)

        count, accesses = len(self.preconditions), accesses_in(loop)
        if any(may_swap(first, second) for first in accesses for second in accesses):
            del self.preconditions[count:]
            return False
        return True

    def prover_at(self, op: KernelOp) -> Prover:
        """A prover that knows what holds where an operation stands."""
        prover = Prover(may_need=True)
        _enter_blocks_around(prover, self.forms, op)
        return prover

    def _may_meet(
        self,
        first: ops.AccessOp,
        first_loop: ops.ForOp,
        second: ops.AccessOp,
        second_loop: ops.ForOp,
        varying: KernelOp,
    ) -> bool:
        """Whether two accesses have a dependence when their loops' counters differ."""

        def cases(mine: Forms, theirs: Forms) -> _Cases:
            gap = mine(first_loop.counter) - theirs(second_loop.counter)
            return [[gap - 1]] if first is second else [[gap - 1], [-gap - 1]]

        return self._may_meet_if(first, second, varying, cases)

    def _may_meet_if(
        self,
        first: ops.AccessOp,
        second: ops.AccessOp,
        varying: KernelOp,
        cases: Callable[[Forms, Forms], _Cases],
    ) -> bool:
        """Whether two accesses have a dependence in any of some cases.

        What is defined in `varying` may have other values at the second than at the first, so
        `cases` is given the forms of each.
        """
        if not (memory_written_by(first) or memory_written_by(second)):
            return False
        if first.array is not second.array:
            return self.aliasing.may_overlap(first.array, second.array)
        mine, (theirs, prover) = self.forms, self._rounds_at(first, second, varying)
        all_cases, pairs = cases(mine, theirs), zip(first.indices, second.indices, strict=True)
        distances = [mine(i) - theirs(j) for i, j in pairs]
        conditions: list[Expr] = []
        for facts in all_cases:
            with prover.scope():
                if not _can_suppose(prover, facts):
                    continue
                found = self._first_allowed(lambda d=d: _is_nonzero(prover, d) for d in distances)
            if found is None:
                return True
            conditions += found
        self.preconditions += conditions
        return False

    def _rounds_at(
        self, first: KernelOp, second: KernelOp, varying: KernelOp
    ) -> tuple[Forms, Prover]:
        """The forms of a round that is at `second`, and what holds if another is at `first`."""
        key = first.parent, second.parent, varying
        if key not in self._rounds:
            theirs = self.forms.twin(cache(lambda value: not is_inside(value, varying)))
            prover = self.prover_at(first)
            _enter_blocks_around(prover, theirs, second)
            self._rounds[key] = theirs, prover
        return self._rounds[key]

    def _first_allowed(self, proofs: Iterator[Callable[[], Needs]]) -> list[Expr] | None:
        """The preconditions of the first proof that is allowed. One that needs none goes first."""
        found: list[list[Expr]] = []
        for proof in proofs:
            if (needs := proof()) is not None:
                if not needs:
                    return []
                found.append(sorted(map(precondition_of, needs), key=repr))
        return next((each for each in found if all(map(self._allows, each))), None)

    def is_certain(self, loop: ops.ForOp, dependence: Dependence) -> bool:
        """Whether two accesses always run, and meet a constant number of rounds apart."""
        write, other = dependence.write, dependence.other
        counter = self.forms(loop.counter).top
        if write.array is not other.array or counter is None:
            return False
        for op in (write, other):
            if any(isinstance(o, ops.IfOp) and is_inside(o, loop) for o in ancestors(op)):
                return False
        distances = set[int]()
        for pair in zip(write.indices, other.indices, strict=True):
            forms = [self.forms(_unwrapped(index)) for index in pair]
            first, second = (form.split(counter) for form in forms)
            if first is None or second is None or not all(_is_regular(f, loop) for f in forms):
                return False
            stride, offset = first[0].constant, (first[1] - second[1]).constant
            if stride is None or offset is None or first[0] != second[0]:
                return False
            if offset % stride if stride else offset:
                return False
            if stride:
                distances.add(offset // stride)
        return len(distances) <= 1 and 0 not in distances


def _enter_blocks_around(prover: Prover, forms: Forms, op: KernelOp) -> None:
    for inner in reversed([op, *ancestors(op)][:-1]):
        assert inner.parent is not None
        prover.enter(forms, inner.parent)


def _can_suppose(prover: Prover, facts: Sequence[Poly]) -> bool:
    """Suppose each fact in turn, unless those before it rule it out."""
    for k, fact in enumerate(facts):
        if k and prover.unconditionally(-fact - 1) == PROVED:
            return False
        prover.suppose(fact)
    return True


def _unwrapped(index: SSAValue) -> SSAValue:
    """An index as the program wrote it, before a negative one is counted from the end."""
    name, operands = definition(index)
    return _unwrapped(operands[0]) if name in ("wrap", "convert") else index


def _is_regular(form: Poly, loop: ops.ForOp) -> bool:
    """Whether all in a form that changes with the loop's rounds is a counter."""
    values = (atom.value for monomial in form.terms for atom in monomial if atom.value)
    return all(not is_inside(value, loop) or _is_counter(value) for value in values)


def _is_counter(value: SSAValue) -> bool:
    is_first = isinstance(value, BlockArgument) and value.index == 0
    return is_first and isinstance(defining_op(value), ops.ForOp)


def _is_nonzero(prover: Prover, distance: Poly) -> Needs:
    """Prove that two indices differ, from the difference of their forms."""
    if not distance.terms:
        return None
    return both(
        lambda: either(proof() for proof in _ways_to_differ(prover, distance)),
        lambda: prover.prove(-distance + _INDEX_RANGE - 1),
        lambda: prover.prove(distance + _INDEX_RANGE - 1),
    )


def _ways_to_differ(prover: Prover, distance: Poly) -> Sequence[Callable[[], Needs]]:
    """Proofs that a distance is nonzero: by its remainder modulo a coefficient, or its sign."""

    def by_sign(side: Poly) -> Callable[[], Needs]:
        return lambda: prover.prove(side - 1)

    def by_remainder(side: Poly, modulus: int) -> Callable[[], Needs]:
        return lambda: both(by_sign(side), lambda: prover.prove(-side + modulus - 1))

    ways = []
    for modulus in sorted({abs(c) for monomial, c in distance.terms.items() if monomial} - {1}):
        rest = Poly({m: c if m else c % modulus for m, c in distance.terms.items() if c % modulus})
        ways += [by_remainder(rest, modulus), by_remainder(-rest + modulus, modulus)]
        ways.append(by_remainder(rest - modulus, modulus))
    return [*ways, by_sign(distance), by_sign(-distance)]
