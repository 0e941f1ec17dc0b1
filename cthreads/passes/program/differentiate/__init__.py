"""`differentiate`: replaces each request for a derivative with the code that computes it.

Needs SSA form after `parallelize`, whose loops say whether their rounds are independent. Guarantees
that no operation of `ir.ops.derivatives` is left, or refuses what is active and has no derivative.

    begin_derivative(x) "reverse"                    for i "parallel" { s += x[i] * x[i] }
    for i "parallel" { s += x[i] * x[i] }     ->     for i "parallel" { dx[i] = 0 }
    end_derivative(s, 1.0)                           for i "parallel" { dx[i] += 2 * x[i] }

The result is ordinary code. So a derivative of a derivative is this pass again, from the inside
out. With `optimize`, the pass ends by running `lower-updates`, and then again the passes from
`hoist-invariants` to `remove-temporaries`. A function that has no derivative pays for none of it.

| Module | Job |
|---|---|
| `activity` | Finds the values that need shadows, and refuses what has no derivative |
| `races` | `refuse-races`, for the kernels that the function launches |
| `building`, `copying` | Emit the arithmetic of shadows; copy code and rules |
| `forward`, `reverse` | The two modes |
| `needs` | What the backward sweep needs, and what computes that again |
| `saving`, `checkpoints` | Save what is overwritten; run a loop's rounds backwards |
| `pools`, `views`, `measuring` | Turn handles into numbers that a tape can hold |
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.dialects.builtin import StringAttr, UnitAttr

from cthreads.ir import ops
from cthreads.ir.analysis.nests import is_parallel
from cthreads.ir.analysis.reductions import reductions_of
from cthreads.ir.analysis.updates import depends_on_order
from cthreads.ir.builder import Builder
from cthreads.ir.kinds import AtomicKind, LoopOrder, LoopOrderAttr, Mode
from cthreads.ir.rewrite import erase, replace
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, defining_op, is_inside, walk
from cthreads.passes.clean_up import clean_up
from cthreads.passes.hoist_invariants import HoistInvariantsPass
from cthreads.passes.program.base import AssumingProgramPass, allocate_private_arrays
from cthreads.passes.program.differentiate.activity import Derivative, primal_ops
from cthreads.passes.program.differentiate.building import DerivativeBuilder
from cthreads.passes.program.differentiate.forward import ForwardMode
from cthreads.passes.program.differentiate.measuring import measure_pools
from cthreads.passes.program.differentiate.reverse import ReverseMode
from cthreads.passes.program.differentiate.views import make_views_whole
from cthreads.passes.program.expose_reductions import ExposeReductionsPass
from cthreads.passes.program.fuse_loops import FuseLoopsPass
from cthreads.passes.program.lower_updates import LowerUpdatesPass
from cthreads.passes.program.parallelize import ParallelizePass
from cthreads.passes.program.remove_temporaries import RemoveTemporariesPass


@dataclass(frozen=True)
class DifferentiatePass(AssumingProgramPass):
    name = "differentiate"
    optimize: bool = True

    def run(self, function: ops.EntryOp) -> None:
        if not any(isinstance(op, ops.BeginDerivativeOp) for op in walk(function)):
            _remove_detaches(walk(function))
            return
        allocate_private_arrays(function)
        while ends := [op for op in walk(function) if isinstance(op, ops.EndDerivativeOp)]:
            begin = ends[0].begin.owner  # the first to end holds no other
            assert isinstance(begin, ops.BeginDerivativeOp)
            derivative = Derivative(function, begin)
            derivative.check()
            _spell_out_extremes(derivative)
            if derivative.mode is Mode.REVERSE:
                _make_repeatable(derivative)
                make_views_whole(Derivative(function, begin))
                measure_pools(Derivative(function, begin))
            _differentiate(Derivative(function, begin))
            clean_up(function)
            _demote_loops(function)
        _remove_detaches(walk(function))
        if self.optimize:
            options = self.assume, self.denied
            for step in (
                HoistInvariantsPass(),
                LowerUpdatesPass(*options),
                HoistInvariantsPass(),
                ExposeReductionsPass(*options),
                ParallelizePass(*options),
                FuseLoopsPass(*options),
                RemoveTemporariesPass(),
            ):
                step.run(function)


def _remove_detaches(candidates: Iterable[KernelOp]) -> None:
    """Remove each `program.detach` among some operations."""
    for op in candidates:
        if isinstance(op, ops.DetachOp):
            replace(op, op.args)


def _spell_out_extremes(derivative: Derivative) -> None:
    """Make an active atomic `min` or `max` a choice, in loops that run in order."""
    b = Builder(derivative.function.body.block)
    for op in derivative.everything:
        is_extreme = isinstance(op, ops.AtomicOp) and op.kind.data is not AtomicKind.ADD
        if isinstance(op, ops.AtomicOp) and is_extreme and derivative.is_active(op.array):
            place, (new,) = [op.array, *op.indices], op.values
            old = b.before(op).load(*place)
            is_better = b("lt", old, new) if op.kind.data is AtomicKind.MAX else b("lt", new, old)
            chosen = b("select", b("ne", new, new), new, b("select", is_better, new, old))
            b.add(ops.StoreOp, [*place, chosen])
            _run_in_order(filter(is_parallel, ancestors(op)), "its atomic extreme has a derivative")
            erase(op)


def _make_repeatable(derivative: Derivative) -> None:
    """Run a loop in order if it may be replayed, and its atomics could then give other results.

    One of the outermost block that has no adjoint runs only once.
    """
    for outer in derivative.body:
        if is_parallel(outer) and not derivative.has_derivative(outer):
            continue
        for op in filter(depends_on_order, primal_ops(outer)):
            inside = (loop for loop in ancestors(op) if loop is outer or is_inside(loop, outer))
            _run_in_order(filter(is_parallel, inside), "its derivative must repeat its atomics")


def _run_in_order(loops: Iterable[KernelOp], reason: str) -> None:
    for loop in loops:
        loop.properties["order"] = LoopOrderAttr(LoopOrder.SEQUENTIAL)
        loop.properties["reason"] = StringAttr(reason)


def _differentiate(derivative: Derivative) -> None:
    """Emit the new code after the old, hand its values to what follows, and erase the old."""
    b = DerivativeBuilder(derivative.function, derivative.end)
    mode = (ForwardMode if derivative.mode is Mode.FORWARD else ReverseMode)(derivative, b)
    first, last = derivative.end.prev_op, derivative.end
    scope = mode.run()
    while isinstance(asking := last.next_op, ops.ShadowOp | ops.ShadowArrayOp):
        if isinstance(asking, ops.ShadowOp):
            shadow = b.mended(scope.terms.get(asking.value), asking.value)
        else:
            shadow = mode.shadows[scope[asking.value]]
            if asking.escapes:
                defining_op(shadow).properties["escapes"] = UnitAttr()
        replace(asking, [shadow])
    new = []
    while first is not None and (first := first.next_op) is not last:
        new += walk(first)
    for op in (last, *reversed(derivative.body), derivative.begin):
        erase(op)
    for op in derivative.body:
        for result in op.results:
            if result.uses:
                result.replace_all_uses_with(scope[result])
    detached = [*new, *map(defining_op, derivative.inputs)]
    _remove_detaches(op for op in detached if "always" not in op.properties)


def _demote_loops(function: ops.EntryOp) -> None:
    """Run a parallel loop in order if, with its shadows, it carries more than reductions."""
    parallel = (op for op in walk(function) if isinstance(op, ops.ForOp) and is_parallel(op))
    carrying = (loop for loop in parallel if not isinstance(reductions_of(loop), list))
    _run_in_order(carrying, "each round needs a derivative from the last")
