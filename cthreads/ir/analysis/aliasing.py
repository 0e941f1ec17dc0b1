"""Alias analysis: which arrays of a whole function may share memory.

It follows handles back through branches and loops. Two that a loop swaps are apart in every round
if they were at first, and a new array is apart from all that existed before it.
"""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import BlockArgument, OpResult, SSAValue

from cthreads.ir import ops
from cthreads.ir.analysis.forms import choice_of
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, defining_op, reachable, walk

_Pair = tuple[SSAValue, SSAValue]


class Aliasing:
    """Says whether two arrays of one function may overlap. Both must be in scope at one point."""

    def __init__(self, function: KernelOp) -> None:
        self._starts = {op: k for k, op in enumerate(walk(function))}
        self._ends = {outer: k for op, k in self._starts.items() for outer in (op, *ancestors(op))}
        self._answers: dict[_Pair, bool] = {}

    def may_overlap(self, first: SSAValue, second: SSAValue) -> bool:
        if (first, second) not in self._answers:
            self._answers[first, second] = self._search(first, second)
        return self._answers[first, second]

    def _search(self, first: SSAValue, second: SSAValue) -> bool:
        """Trace the later of the two back to its sources, until they meet or it has none."""
        pending, seen = [(first, second)], set[_Pair]()
        while pending:
            pair = pending.pop()
            if pair in seen:
                continue
            seen.add(pair)
            earlier, later = sorted(pair, key=self.position)
            if earlier is later or _are_overlapping_arguments(earlier, later):
                return True
            sources = sources_of(later)
            if _are_chosen_together(earlier, later):
                pending += zip(sources_of(earlier), sources, strict=True)
            else:
                pending += ((earlier, source) for source in sources)
        return False

    def position(self, value: SSAValue) -> tuple[int, int]:
        """Orders values by when they are defined. A result comes after all that its op holds."""
        op = defining_op(value)
        start = self._starts[op]
        return (start, 0) if isinstance(value, BlockArgument) else (self._ends[op] + 1, -start - 1)


def _are_overlapping_arguments(first: SSAValue, second: SSAValue) -> bool:
    """Whether two arguments share memory. The buffers of one array of structs never do."""
    a, b = first.owner, second.owner
    if not isinstance(a, ops.BufferOp) or not isinstance(b, ops.BufferOp):
        return False
    return a.group == b.group and a.parameter != b.parameter


def _are_chosen_together(first: SSAValue, second: SSAValue) -> bool:
    """Whether two values come from the same side of one condition, or from one round of a loop."""
    if (choice := choice_of(first)) and (other := choice_of(second)):
        return choice[0] is other[0]
    return type(first) is type(second) and first.owner is second.owner


def sources_of(value: SSAValue) -> list[SSAValue]:
    """The arrays and handles whose memory a value may have. A buffer or an allocation has none."""
    op = defining_op(value)
    if isinstance(op, ops.OpenOp | ops.ViewOp):
        return [op.args[0]]
    if choice := choice_of(value):
        return list(choice[1:])
    if isinstance(op, ops.AnyLoopOp):
        k = value.index if isinstance(value, OpResult) else op.carried.index(value)
        return [op.initial[k], op.end.values[k]]
    return []


def handles_in(function: KernelOp) -> set[SSAValue]:
    """The numbers that stand for views."""
    views = (op.result for op in walk(function) if isinstance(op, ops.ViewOp))
    return reachable(views, _copies)


def _copies(value: SSAValue) -> Iterator[SSAValue]:
    for use in value.uses:
        assert isinstance(use.operation, KernelOp)
        yield from passed_on(use.operation, use.index)


def passed_on(user: KernelOp, index: int) -> list[SSAValue]:
    """The values that may be a copy of an operation's operand."""
    owner = user.parent_op() if isinstance(user, ops.YieldOp | ops.LoopConditionOp) else user
    assert isinstance(owner, KernelOp)
    k = index - (len(user.args) - len(owner.results))
    if isinstance(owner, ops.AnyLoopOp):
        return [owner.carried[k], owner.results[k]] if k >= 0 else []
    if isinstance(user, ops.YieldOp):
        return list(owner.results[index : index + 1])
    return list(user.results) if user.name == "kernel.select" and index else []
