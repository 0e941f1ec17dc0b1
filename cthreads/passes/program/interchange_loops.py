"""`interchange-loops`: finds the sequential loops that may run inside the parallel ones they hold.

Needs IR after `parallelize`, and finds most after `fuse-loops` and `remove-temporaries`. A loop is
marked interchangeable if its body is one parallel nest, whose rounds keep to their own elements
through all of the loop's rounds. Each invocation can then run the whole loop, with no barrier.

    for i "sequential" { for j "parallel" { m[i, j] += m[i - 1, j] } }
    ->   for i "interchangeable" depth=1 { ... }
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import IntAttr

from cthreads.ir import ops
from cthreads.ir.analysis.dependences import Dependences
from cthreads.ir.analysis.nests import is_parallel, only_loop_in
from cthreads.ir.kinds import LoopOrder, LoopOrderAttr
from cthreads.ir.loops import never_breaks
from cthreads.ir.rewrite import require
from cthreads.ir.traversal import walk
from cthreads.passes.program.base import AssumingProgramPass


@dataclass(frozen=True)
class InterchangeLoopsPass(AssumingProgramPass):
    name = "interchange-loops"

    def run(self, function: ops.EntryOp) -> None:
        dependences = Dependences(function, self.allows)
        for loop in walk(function):
            if isinstance(loop, ops.ForOp) and (depth := _depth_of_interchange(loop, dependences)):
                order = LoopOrderAttr(LoopOrder.INTERCHANGEABLE)
                loop.properties |= {"order": order, "depth": IntAttr(depth)}
        require(function, dependences.preconditions)


def _depth_of_interchange(loop: ops.ForOp, dependences: Dependences) -> int:
    """How many parallel loops in a sequential one may go around it: its whole nest, or none."""
    if ops.order_of(loop) is not LoopOrder.SEQUENTIAL or loop.results or not never_breaks(loop):
        return 0
    nest = [loop]
    while inner := only_loop_in(nest[-1], loop, dependences.aliasing.may_overlap):
        if not is_parallel(inner) or inner.results:
            break
        if next(dependences.within(inner, around=loop), None):
            return 0
        nest.append(inner)
    return len(nest) - 1
