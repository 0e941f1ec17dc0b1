"""`lower-updates`: makes atomic additions in parallel loops cheaper, where their indices allow.

Needs SSA form after `parallelize` and `hoist-invariants`. Every load's adjoint is such an addition.

| Its element | It becomes | Module |
|---|---|---|
| Is the same in all rounds of the inner loops | A sum, which is added after them | `sums` |
| Follows inner counters, but not an outer one | A nest of its own, with that loop inside | `sums` |
| Follows every counter, at one of several offsets | A gather | `stencils` |
| Is touched by no other round | A load, an `add` and a store | |

    for i { y[i] += a[i]; y[i + 1] += a[i] }        ->        for i { y[i] += a[i] + a[i - 1] }
"""

from __future__ import annotations

from dataclasses import dataclass

from cthreads.ir import ops
from cthreads.ir.analysis.dependences import Dependences
from cthreads.ir.analysis.nests import is_parallel
from cthreads.ir.builder import Builder
from cthreads.ir.effects import has_side_effect
from cthreads.ir.rewrite import erase, require
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, walk
from cthreads.passes.clean_up import clean_up
from cthreads.passes.program.base import AssumingProgramPass
from cthreads.passes.program.lower_updates.nests import Nest, Overlap, additions_in
from cthreads.passes.program.lower_updates.stencils import gather_stencils
from cthreads.passes.program.lower_updates.sums import split_off_columns, sum_apart
from cthreads.passes.promote_locals import promote_locals


@dataclass(frozen=True)
class LowerUpdatesPass(AssumingProgramPass):
    name = "lower-updates"

    def run(self, function: ops.EntryOp) -> None:
        overlap, b = Overlap(function), Builder(function.body.block)
        parallel = (op for op in walk(function) if isinstance(op, ops.ForOp) and is_parallel(op))
        for loop in [op for op in parallel if not any(map(is_parallel, ancestors(op)))]:
            if additions_in(loop):
                nest = Nest(b, loop, overlap)
                split_off_columns(nest)
                sum_apart(nest)
                gather_stencils(nest)
        promote_locals(function)
        clean_up(function)
        self._make_plain(function)
        for op in walk(function):
            if isinstance(op, ops.ApartOp):
                erase(op)

    def _make_plain(self, function: ops.EntryOp) -> None:
        """In a parallel loop, an addition can meet only other atomics."""
        dependences, overlap = Dependences(function, self.allows), Overlap(function)
        contended = {
            op
            for loop in walk(function)
            if isinstance(loop, ops.ForOp) and is_parallel(loop) and additions_in(loop)
            for each in dependences.within(loop, among=ops.AtomicOp)
            if overlap.may_meet(each.write, each.other)
            for op in (each.write, each.other)
        }
        require(function, dependences.preconditions)
        b = Builder(function.body.block)
        for op in additions_in(function):
            if op not in contended:
                place = op.array, *op.indices
                old = b.before(_earliest_load(op, overlap)).load(*place)
                b.before(op).add(ops.StoreOp, [*place, b("add", old, op.values[0])])
                erase(op)


def _earliest_load(addition: ops.AtomicOp, overlap: Overlap) -> KernelOp:
    """Where to load its element: before other rows' stores, which a driver would wait for."""
    anchor: KernelOp = addition
    place = {addition.array, *addition.indices}
    while isinstance(op := anchor.prev_op, KernelOp) and any(map(is_parallel, ancestors(op))):
        is_harmless = isinstance(op, ops.StoreOp) and not overlap.may_meet(op, addition)
        if (
            op.regions
            or place.intersection(op.results)
            or (has_side_effect(op) and not is_harmless)
        ):
            break
        anchor = op
    return anchor
