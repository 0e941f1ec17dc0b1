"""`refuse-races`: refuses to differentiate a launched kernel whose invocations may race.

Needs SSA form after `bounds`. A kernel that a differentiated function launches has become parallel
loops over its grid, on its author's word. Its adjoint would be wrong if two invocations met in an
element other than to add to it, so here that has to be proved, unless the kernel is inactive.

    for i "parallel" reason="the grid of a kernel" { y[k[i]] = x[i] }        is refused
"""

from __future__ import annotations

from dataclasses import dataclass

from cthreads.ir import ops
from cthreads.ir.analysis.dependences import Dependence, Dependences
from cthreads.ir.effects import memory_written_by
from cthreads.ir.locations import error_at
from cthreads.ir.ops.programs import LAUNCHED
from cthreads.ir.rewrite import require
from cthreads.ir.traversal import label_of, walk
from cthreads.passes.program.base import AssumingProgramPass, allocate_private_arrays
from cthreads.passes.program.differentiate.activity import Derivative
from cthreads.passes.program.parallelize import is_harmless


@dataclass(frozen=True)
class RefuseRacesPass(AssumingProgramPass):
    name = "refuse-races"

    def run(self, function: ops.EntryOp) -> None:
        everything = walk(function)
        grids = [
            op for op in everything if isinstance(op, ops.OrderedForOp) and op.reason == LAUNCHED
        ]
        if not grids:
            return
        allocate_private_arrays(function)  # so that each round is seen to have its own
        dependences = Dependences(function, self.allows)
        for begin in (op for op in everything if isinstance(op, ops.BeginDerivativeOp)):
            derivative = Derivative(function, begin)
            # What varies with an inner derivative is not known until that has been taken.
            is_outer = any(isinstance(op, ops.BeginDerivativeOp) for op in derivative.everything)
            for grid in grids:
                if derivative.holds(grid.counter) and (is_outer or derivative.has_derivative(grid)):
                    _check(derivative, grid, dependences)
        require(function, dependences.preconditions)


def _check(derivative: Derivative, grid: ops.ForOp, dependences: Dependences) -> None:
    for op in walk(grid):
        if isinstance(op, ops.AtomicOp):
            derivative.check_atomic(op)
    for dependence in dependences.within(grid):
        if not is_harmless(grid, dependence):
            raise _race(dependence)


def _race(dependence: Dependence) -> Exception:
    write, other = dependence.write, dependence.other
    verb = "writes" if memory_written_by(other) else "reads"
    notes = {} if other is write else {f"the_other_invocation_{verb}_it_here": other}
    return error_at(
        write,
        f"this kernel cannot be differentiated, since one invocation may write an element of "
        f"`{label_of(write.array)}` that another {verb}",
        "add with atomic.add(), write to another array, or launch it from a helper that has a "
        "derivative by cthreads.autodiff.custom_vjp",
        **notes,
    )
