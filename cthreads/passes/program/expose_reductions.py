"""`expose-reductions`: rewrites two common spellings of a reduction as values that a loop carries.

Needs SSA form after `hoist-invariants`. A sum or an extreme that is kept in one element of an array
is found apart, and the element is updated once, after the loop. And a flag is updated without first
asking whether it is set:

    for j { y[i] += a[i, j] }        ->     t = for j { t + a[i, j] };  if it ran { y[i] += t }
    found = found or a[j] > 0        ->     found = found | (a[j] > 0)
"""

from __future__ import annotations

from dataclasses import dataclass

from cthreads.ir import ops
from cthreads.ir.analysis.dependences import Dependences, accesses_in
from cthreads.ir.analysis.updates import Update, updates_in
from cthreads.ir.builder import Builder
from cthreads.ir.effects import is_speculatable
from cthreads.ir.kinds import AtomicKind
from cthreads.ir.loops import never_breaks, trip_count
from cthreads.ir.primitives import definition
from cthreads.ir.rewrite import erase, move_before, replace, require
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import is_inside, ops_in, walk
from cthreads.ir.types import BOOL, element_of, type_of
from cthreads.passes.clean_up import clean_up
from cthreads.passes.program.base import AssumingProgramPass, lengths_of
from cthreads.passes.promote_locals import promote_locals

_OF_KNOWN_SHAPE = ops.BufferOp, ops.AllocateOp
_FOLDED = AtomicKind.ADD, AtomicKind.MIN, AtomicKind.MAX


@dataclass(frozen=True)
class ExposeReductionsPass(AssumingProgramPass):
    name = "expose-reductions"

    def run(self, function: ops.EntryOp) -> None:
        b, dependences = Builder(function.body.block), Dependences(function, self.allows)
        for op in reversed(walk(function)):
            if isinstance(op, ops.IfOp) and _is_short_circuit(op):
                _evaluate_both_arms(b, op)
            elif isinstance(op, ops.ForOp) and never_breaks(op):
                for update in _totals_in(op, dependences):
                    _fold_apart(b, op, update)
        require(function, dependences.preconditions)
        promote_locals(function)
        clean_up(function)


def _is_short_circuit(branch: ops.IfOp) -> bool:
    """Whether a branch is `flag or ...` or `flag and ...`, for a flag that a loop carries."""
    name, operands = definition(branch.condition)
    flag, loop = operands[0] if name == "not" else branch.condition, branch.parent_op()
    inner = [op for block in branch.blocks for op in ops_in(block)[:-1]]
    return (
        isinstance(loop, ops.ForOp)
        and flag in loop.carried
        and [type_of(result) for result in branch.results] == [BOOL]
        and all(is_speculatable(op) or isinstance(op, ops.LoadOp) for op in inner)
    )


def _evaluate_both_arms(b: Builder, branch: ops.IfOp) -> None:
    """Replace a short circuit with a select.

    Its loads stay in range: a flag tells `bounds` nothing, so no removed check relied on it.
    """
    for block in branch.blocks:
        move_before(ops_in(block)[:-1], branch)
    name, operands = definition(branch.condition)
    flag = operands[0] if name == "not" else branch.condition
    arms = [ops.terminator(block).args[0] for block in branch.blocks]
    if_set, if_clear = arms[::-1] if name == "not" else arms
    b.before(branch)
    if_set = b.constant(True, BOOL) if if_set is flag else if_set
    if_clear = b.constant(False, BOOL) if if_clear is flag else if_clear
    replace(branch, [b("select", flag, if_set, if_clear)])


def _totals_in(loop: ops.ForOp, dependences: Dependences) -> list[Update]:
    """The sums and extremes in fixed elements, which the loop touches in no other way."""
    if any(isinstance(op, ops.LibraryCallOp) for op in walk(loop)):
        return []
    totals = [
        update
        for update in updates_in(loop, dependences.aliasing)
        if update.kind in _FOLDED
        and update.is_exact
        and element_of(update.store.array).size >= 4
        and not any(is_inside(v, loop) for v in (update.store.array, *update.store.indices))
        and (isinstance(update.store.array.owner, _OF_KNOWN_SHAPE) or not _has_checks(loop))
    ]
    accesses = accesses_in(loop) if totals else []

    def is_undisturbed(total: Update) -> bool:
        alike = (u for u in totals if (u.kind, u.store.array) == (total.kind, total.store.array))
        commuting = {op for update in alike for op in (update.load, update.store)}
        others = (access for access in accesses if access not in commuting)
        return all(dependences.never_meet(total.store, other, loop) for other in others)

    return [total for total in totals if is_undisturbed(total)]


def _has_checks(loop: ops.ForOp) -> bool:
    return any(isinstance(op, ops.CheckOp) for op in walk(loop))


def _fold_apart(b: Builder, loop: ops.ForOp, update: Update) -> None:
    """Fold an update's operands in a variable, and update the element if there were any."""
    store, scalar = update.store, element_of(update.store.array)
    place = store.array, *store.indices
    b.before(loop)
    total, has_run = b.variable(scalar, loop.parent, "total"), b.variable(BOOL, loop.parent)
    b.set(total, update.neutral())
    always_runs = store.parent is loop.body.block
    b.set(has_run, b("ne", trip_count(b, *loop.bounds), 0) if always_runs else False)
    b.before(store)
    b.set(total, update.applied(b, b.get(total), update.operand_at(b)))
    if not always_runs:
        b.set(has_run, True)
    erase(store)
    assert isinstance(loop.next_op, KernelOp)
    b.before(loop.next_op).location = store.location
    conditions = [b.get(has_run)]
    if _has_checks(loop):  # a fault in its kernel does not keep the next from running
        pairs = zip(place[1:], lengths_of(b, place[0]), strict=False)
        conditions += [b("below", index, length) for index, length in pairs]

    def update_once() -> None:
        b.add(ops.StoreOp, (*place, update.applied(b, b.load(*place), b.get(total))))

    b.branch(b.all(conditions), update_once)
    update.erase_rest()
