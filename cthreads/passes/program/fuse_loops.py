"""`fuse-loops`: joins neighbouring parallel loops that work on the same elements.

Needs IR after `parallelize`. Two loops with the same bounds become one if they share an array, and
meet in it only where their counters are equal. So a chain of statements passes over memory once,
and a row is reduced and then rescaled while it is at hand.

    for i { t[i] = a[i] * 2 }        ->        for i { t[i] = a[i] * 2; b[i] += t[i] }
    for i { b[i] += t[i] }

A grid is better than rows, so loop nests are joined either at every level or not at all. The
exception is a loop with a reduction in each round, which has to run by rows anyway.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Block

from cthreads.ir import ops
from cthreads.ir.analysis.dependences import Dependences, accesses_in
from cthreads.ir.analysis.nests import contiguous_uses, is_parallel, steps_in
from cthreads.ir.effects import is_speculatable
from cthreads.ir.loops import never_breaks
from cthreads.ir.rewrite import move_before, replace, require, retyped
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, ops_in, walk
from cthreads.passes.clean_up import clean_up
from cthreads.passes.program.base import AssumingProgramPass


@dataclass(frozen=True)
class FuseLoopsPass(AssumingProgramPass):
    name = "fuse-loops"

    def run(self, function: ops.EntryOp) -> None:
        self._fuse_in(function, function.body.block)
        clean_up(function)

    def _fuse_in(self, function: ops.EntryOp, block: Block) -> None:
        first: ops.ForOp | None = None
        for op in ops_in(block):
            if isinstance(op, ops.ForOp) and is_parallel(op) and never_breaks(op):
                if first and self._can_fuse(function, first, op):
                    first = _fused(first, op)
                    self._fuse_in(function, first.body.block)  # so that it is a nest for the next
                else:
                    first = op
            elif first and not _can_pass(op, first):
                first = None
        for op in ops_in(block):
            for inner in op.blocks:
                self._fuse_in(function, inner)

    def _can_fuse(self, function: ops.EntryOp, first: ops.ForOp, second: ops.ForOp) -> bool:
        arrays = [{access.array for access in accesses_in(loop)} for loop in (first, second)]
        if first.bounds != second.bounds or arrays[0].isdisjoint(arrays[1]):
            return False
        if _reduce_different_axes(first, second):
            return False
        users = (use.operation for result in first.results for use in result.uses)
        if any(user is second or second in ancestors(user) for user in users):
            return False
        if _can_fault(first) and _can_fault(second):  # the first's fault must be the one raised
            return False
        dependences = Dependences(function, self.allows)
        if not _are_apart_throughout(dependences, first, second):
            return False
        require(function, dependences.preconditions)
        return True


def _reduce_different_axes(first: ops.ForOp, second: ops.ForOp) -> bool:
    """Whether one loop reduces rows and the other columns, so that no schedule suits both."""
    contiguity = [
        sum(contiguous_uses(loop, step) for step in steps_in(loop.body.block) if step.results)
        for loop in (first, second)
    ]
    return min(contiguity) < 0 < max(contiguity)


def _can_fault(loop: KernelOp) -> bool:
    return any(isinstance(op, ops.CheckOp | ops.LoopOp) for op in walk(loop))


def _can_pass(op: KernelOp, loop: ops.ForOp) -> bool:
    """Whether an operation that follows a loop may run before it instead."""
    if any(operand in loop.results for operand in op.args):
        return False
    if isinstance(op, ops.CheckOp):  # a fault leaves no writes to be seen
        return not _can_fault(loop)
    return is_speculatable(op) or isinstance(op, ops.AllocateOp)


def _are_apart_throughout(dependences: Dependences, first: ops.ForOp, second: ops.ForOp) -> bool:
    """Whether two loops can be joined, and the loops inside them too where that is wanted."""
    if first.bounds != second.bounds or not dependences.are_apart(first, second):
        return False
    inner = [steps_in(loop.body.block) for loop in (first, second)]
    if not any(inner) or _reduces_rows(first) or _reduces_rows(second):
        return True
    if [len(steps) for steps in inner] != [1, 1]:
        return False
    (one,), (other,) = inner
    is_tight = one.next_op is first.end and other.next_op is second.end
    return is_tight and _are_apart_throughout(dependences, one, other)


def _reduces_rows(loop: ops.ForOp) -> bool:
    """Whether a round has a reduction of its own, and not just a part of the loop's."""
    return any(step.results and step.next_op is not loop.end for step in steps_in(loop.body.block))


def _fused(first: ops.ForOp, second: ops.ForOp) -> ops.ForOp:
    """Put the body of `first` at the start of that of `second`, which it precedes."""
    source, target = first.body.block, second.body.block
    first.counter.replace_all_uses_with(second.counter)
    for value in first.carried:
        moved = target.insert_arg(value.type, len(target.args))
        moved.name_hint = value.name_hint
        value.replace_all_uses_with(moved)
    second.end.operands = [*second.end.args, *first.end.values]
    assert target.first_op is not None
    move_before(ops_in(source)[:-1], target.first_op)
    count = len(second.results)
    types = [*second.result_types, *first.result_types]
    fused = retyped(second, [*second.args, *first.initial], types)
    replace(second, fused.results[:count])
    replace(first, fused.results[count:])
    return fused
