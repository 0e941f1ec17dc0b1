"""Recognises the values that a loop carries as reductions, which need not run in order.

- A *fold* is only ever combined with terms by one operation that commutes: a sum, a product, a
  count under a condition, `or`, `and`, `xor`, or an extreme.
- A *selection* is a group of values that a round keeps or replaces together: an extreme with its
  index, what the last matching round assigned, or what the first one did before `break`.

A selection is recognised by what it does and not by its spelling. Its conditions are evaluated for
each way in which a candidate can compare with the best so far, NaN included.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import nan
from typing import TypeVar

from xdsl.ir import SSAValue

from cthreads.ir import ops
from cthreads.ir.analysis.aliasing import passed_on
from cthreads.ir.analysis.forms import choice_of
from cthreads.ir.effects import has_side_effect
from cthreads.ir.loops import never_breaks
from cthreads.ir.primitives import PrimitiveOp, constant_of, definition
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import defining_op, is_inside, walk
from cthreads.ir.types import BOOL, type_of

T = TypeVar("T")
MAX_CONDITIONS = 6
"""How many independent conditions may decide a selection. All their outcomes are tried."""
_FOLDS = ("add", "mul", "and", "or", "xor", "min", "max")


@dataclass(frozen=True)
class Ranking:
    """When a candidate replaces the best so far."""

    prefers_larger: bool
    ties_replace: bool
    nan_wins: bool
    """If not, a NaN neither replaces nor is replaced."""
    nan_replaces_nan: bool = False


@dataclass(frozen=True)
class Fold:
    """`members` has the position of one carried value. An extreme of floats has a ranking."""

    members: tuple[int]
    operation: str | Ranking


@dataclass(frozen=True)
class Selection:
    """A `ranking` compares the first member. Without one, the last round to assign wins.

    If the loop can break, the first round that does so wins, or else the last.
    """

    members: tuple[int, ...]
    ranking: Ranking | None = None


Reduction = Fold | Selection


def reductions_of(loop: ops.ForOp) -> list[Reduction] | SSAValue:
    """What the loop's carried values are, or else the first of them that is no reduction."""
    positions = range(len(loop.results))
    if not never_breaks(loop):
        return _search(loop)
    found: list[Reduction] = [fold for k in positions if (fold := _fold(loop, k))]
    taken = {member for fold in found for member in fold.members}
    groups = [group for k in positions if k not in taken and (group := _selection(loop, k))]
    # By itself, the index of an extreme looks like what the last matching round assigned.
    for group in sorted(groups, key=lambda group: -len(group.members)):
        if taken.isdisjoint(group.members):
            taken.update(group.members)
            first, *others = group.members
            found.append(Fold((first,), group.ranking) if group.ranking and not others else group)
    return next((loop.carried[k] for k in positions if k not in taken), found)


def sums_in(loop: ops.AnyLoopOp) -> list[int]:
    """The positions of the carried values that are only added to, even if the loop can break."""
    return [k for k in range(len(loop.results)) if _fold(loop, k) == Fold((k,), "add")]


def _fold(loop: ops.AnyLoopOp, position: int) -> Fold | None:
    """Follow a carried value forward. Every use must hand a running total on towards the end."""
    chain: set[SSAValue] = set()
    pending, operations = [loop.carried[position]], set[str]()
    while pending:
        if (value := pending.pop()) in chain:
            continue
        chain.add(value)
        for use in value.uses:
            user = use.operation
            assert isinstance(user, KernelOp)
            name = user.PRIMITIVE.name if isinstance(user, PrimitiveOp) else ""
            if user is loop.end:
                if use.index != position + 1:
                    return None
            elif name in _FOLDS or (name == "sub" and use.index == 0):
                operations.add("add" if name == "sub" else name)
                pending += user.results
            elif copies := passed_on(user, use.index):
                pending += copies
            else:
                return None
    chain_ends = all(_has_one_total(value, chain) for value in chain - {loop.carried[position]})
    if len(operations) != 1 or loop.end.values[position] not in chain or not chain_ends:
        return None
    return Fold((position,), operations.pop())


def _has_one_total(value: SSAValue, chain: set[SSAValue]) -> bool:
    """Whether a value holds the running total exactly once, whichever path was taken."""
    op = defining_op(value)
    if choice := choice_of(value):
        return chain.issuperset(choice[1:])
    if isinstance(op, ops.AnyLoopOp):
        k = (op.results if value in op.results else op.carried).index(value)
        return op.initial[k] in chain and op.end.values[k] in chain
    return sum(operand in chain for operand in op.args) == 1


def _dependents(loop: ops.ForOp, values: Iterable[SSAValue]) -> set[SSAValue] | None:
    """All that is computed from some values, or None if they decide any side effect."""
    found: set[SSAValue] = set()
    pending = list(values)
    while pending:
        if (value := pending.pop()) in found:
            continue
        found.add(value)
        for use in value.uses:
            user = use.operation
            assert isinstance(user, KernelOp)
            if isinstance(user, ops.YieldOp):
                pending += passed_on(user, use.index)
            elif isinstance(user, PrimitiveOp | ops.IfOp) and not _has_effects(user):
                pending += user.results
            elif user is not loop.end:
                return None
    return found


def _has_effects(op: KernelOp) -> bool:
    return any(map(has_side_effect, walk(op)))


def _selection(loop: ops.ForOp, position: int) -> Selection | None:
    """The selection whose first member a carried value is, if there is one."""
    if inner := _inner_selection(loop, position):
        return inner
    decided = _dependents(loop, [loop.carried[position]])
    if decided is None:
        return None
    others = [k for k, value in enumerate(loop.end.values) if k != position and value in decided]
    members = (position, *others)
    dependent = _dependents(loop, (loop.carried[k] for k in members))
    if dependent is None or any(
        value in dependent for k, value in enumerate(loop.end.values) if k not in members
    ):
        return None
    try:
        return _Cases(loop, members, dependent).selection()
    except _Unrecognised:
        return None


def _inner_selection(loop: ops.ForOp, position: int) -> Selection | None:
    """A selection that the loop only hands to one inside it, and takes back."""
    inner = loop.end.values[position].owner
    if not isinstance(inner, ops.ForOp) or not never_breaks(inner):
        return None
    outer_of = {
        j: k
        for k, (now, then) in enumerate(zip(loop.carried, loop.end.values, strict=True))
        for j, result in enumerate(inner.results)
        if then is result and inner.initial[j] is now and now.has_one_use() and then.has_one_use()
    }
    first = next((j for j, k in outer_of.items() if k == position), None)
    group = None if first is None else _selection(inner, first)
    if not group or not group.ranking or not outer_of.keys() >= set(group.members):
        return None
    ranking = group.ranking
    # The outer loop can tell that a round has assigned only by a better value.
    if len(group.members) > 1 and (ranking.ties_replace or ranking.nan_replaces_nan):
        return None
    return replace(group, members=tuple(outer_of[j] for j in group.members))


def _search(loop: ops.ForOp) -> list[Reduction] | SSAValue:
    """Recognise a loop that only looks for the first round in which something holds.

    For any other loop that can break, this gives the condition by which it does.
    """
    members = tuple(range(len(loop.results)))
    dependent = _dependents(loop, loop.carried)
    is_harmless = not _has_effects(loop)  # so rounds that Python never reaches can run
    try:
        if is_harmless and dependent is not None and _Cases(loop, members, dependent).is_search():
            return [Selection(members)]
    except _Unrecognised:
        pass
    return loop.end.condition


class _Unrecognised(Exception):
    """The carried values take part in something other than a choice."""


_LESS, _EQUAL, _GREATER = (0.0, 1.0), (1.0, 1.0), (1.0, 0.0)
_NEW_NAN, _OLD_NAN, _BOTH_NAN = (nan, 1.0), (1.0, nan), (nan, nan)
_ORDERS = (_LESS, _EQUAL, _GREATER, _NEW_NAN, _OLD_NAN, _BOTH_NAN)
"""An example of each way in which a candidate can compare with the best so far."""
_COMPARISONS: dict[str, Callable[..., bool]] = {
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "ne": operator.ne,
    "isnan": lambda x: x != x,
}
_LOGIC: dict[str, Callable[..., bool]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.not_,
}


class _Undecided(Exception):
    """The evaluation needs to be told the truth of one more condition."""

    def __init__(self, condition: SSAValue) -> None:
        self.condition = condition


class _Cases:
    """Evaluates which of a group's values a round replaces, in every case that can arise."""

    def __init__(self, loop: ops.ForOp, members: Sequence[int], dependent: set[SSAValue]) -> None:
        self._loop, self._members, self._dependent = loop, members, dependent
        self._examples: dict[SSAValue, float] = {}
        self._truths: Mapping[SSAValue, bool] = {}

    def selection(self) -> Selection | None:
        loop, first = self._loop, self._members[0]
        best, next_best = loop.carried[first], loop.end.values[first]
        if not self._is_compared(best):
            is_alone = len(self._members) == 1 and self._all_cases(lambda: self._replaces(first))
            return Selection((first,)) if is_alone and _is_decided_at_top(loop, first) else None
        candidates = set(self._leaves(next_best)) - {best}
        if len(candidates) != 1:
            return None
        (candidate,) = candidates
        orders = _ORDERS if type_of(best).kind == "f" else _ORDERS[:3]

        def table() -> tuple[bool, ...]:
            return tuple(self._in_order(candidate, best, order) for order in orders)

        tables = self._all_cases(table) - {(False,) * len(orders)}
        ranking = _ranking(*tables.pop()) if len(tables) == 1 else None
        if (
            ranking
            and len(self._members) > 1
            and (ranking.ties_replace or ranking.nan_replaces_nan)
        ):
            ranking = ranking if _is_decided_at_top(loop, self._members[1]) else None
        return Selection(tuple(self._members), ranking) if ranking else None

    def is_search(self) -> bool:
        """Whether all that the loop gives is decided by the round in which it ends."""
        end = self._loop.end
        kept = [k for k in self._members if end.values[k] in self._dependent]

        def is_unchanged() -> bool:
            goes_on = self._truth(end.condition)
            return not any(self._replaces(k) and goes_on for k in kept)

        return self._all_cases(is_unchanged) == {True}

    def _is_compared(self, best: SSAValue) -> bool:
        users = (use.operation for use in best.uses)
        names = {user.PRIMITIVE.name for user in users if isinstance(user, PrimitiveOp)}
        return not names.isdisjoint((*_COMPARISONS, "min", "max"))

    def _all_cases(self, evaluate: Callable[[], T]) -> set[T]:
        """What `evaluate` gives for every outcome of the conditions that it turns out to need."""
        conditions: list[SSAValue] = []
        while len(conditions) <= MAX_CONDITIONS:
            try:
                outcomes = set()
                for truths in product((False, True), repeat=len(conditions)):
                    self._truths = dict(zip(conditions, truths, strict=True))
                    outcomes.add(evaluate())
                return outcomes
            except _Undecided as missing:
                conditions.append(missing.condition)
        raise _Unrecognised

    def _in_order(self, candidate: SSAValue, best: SSAValue, order: tuple[float, float]) -> bool:
        """Whether the group is replaced. The best value itself may go either way in a tie."""
        self._examples = dict(zip((candidate, best), order, strict=True))
        own, *others = map(self._replaces, self._members)
        answers = set(others) if others and order in (_EQUAL, _BOTH_NAN) else {own, *others}
        if len(answers) > 1:
            raise _Unrecognised
        return answers.pop()

    def _leaves(self, value: SSAValue) -> list[SSAValue]:
        """The values among which a dependent one is chosen."""
        name, operands = definition(value)
        choice = choice_of(value)
        options = choice[1:] if choice else operands if name in ("min", "max") else ()
        if value not in self._dependent or not options:
            return [value]
        return [leaf for option in options for leaf in self._leaves(option)]

    def _replaces(self, position: int) -> bool:
        carried, chosen = (
            self._loop.carried[position],
            self._chosen(self._loop.end.values[position]),
        )
        if chosen is not carried and chosen in self._dependent:
            raise _Unrecognised
        return chosen is not carried

    def _chosen(self, value: SSAValue) -> SSAValue:
        name, operands = definition(value)
        if value not in self._dependent:
            return value
        if choice := choice_of(value):
            return self._chosen(choice[1] if self._truth(choice[0]) else choice[2])
        if name in ("min", "max") and all(operand in self._examples for operand in operands):
            return (min if name == "min" else max)(operands, key=self._examples.__getitem__)
        if name in ("and", "or") and type_of(value) == BOOL:  # a choice with a constant
            kept, other = sorted(operands, key=lambda operand: operand not in self._dependent)
            return other if self._truth(other) == (name == "or") else self._chosen(kept)
        return value

    def _truth(self, value: SSAValue) -> bool:
        name, operands = definition(value)
        if (known := constant_of(value)) is not None:
            return bool(known)
        if name in _COMPARISONS and all(operand in self._examples for operand in operands):
            return _COMPARISONS[name](*(self._examples[operand] for operand in operands))
        if is_inside(value, self._loop):
            if name in _LOGIC:
                return _LOGIC[name](*map(self._truth, operands))
            if choice := choice_of(value):
                return self._truth(choice[1] if self._truth(choice[0]) else choice[2])
        if value in self._dependent:
            raise _Unrecognised
        if value not in self._truths:
            raise _Undecided(value)
        return self._truths[value]


def _ranking(less: bool, equal: bool, greater: bool, *with_nan: bool) -> Ranking | None:
    """The ranking, if any, from whether a candidate is taken in each case of `_ORDERS`."""
    new_nan, old_nan, both_nan = with_nan or (False, False, False)
    if less == greater or old_nan or (both_nan and not new_nan):
        return None
    return Ranking(greater, equal, new_nan, both_nan)


def _is_decided_at_top(loop: ops.ForOp, position: int) -> bool:
    """Whether the end of a loop's body can tell if a carried value was replaced in this round."""
    return all(
        condition.owner is loop.body.block
        or defining_op(condition).parent is loop.body.block
        or not is_inside(condition, loop)
        for condition, _, _ in choices_behind(loop, position).values()
    )


def choices_behind(
    loop: ops.ForOp, position: int
) -> dict[SSAValue, tuple[SSAValue, SSAValue, SSAValue]]:
    """The choices through which a carried value may pass on to the next round unchanged."""
    found: dict[SSAValue, tuple[SSAValue, SSAValue, SSAValue]] = {}
    carried = loop.carried[position]
    computed = (_dependents(loop, [carried]) or {carried}) - {carried}

    def may_keep(value: SSAValue) -> bool:
        if is_inside(value, loop) and (choice := choice_of(value)):
            if value not in found and may_keep(choice[1]) | may_keep(choice[2]):
                found[value] = choice
            return value in found
        if value in computed:
            raise _Unrecognised
        return value is carried

    may_keep(loop.end.values[position])
    return found
