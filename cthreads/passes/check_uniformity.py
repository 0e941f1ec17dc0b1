"""`check-uniformity`: refuses a barrier that only part of a workgroup would reach.

Needs SSA form. Changes nothing. A `retire` does not count as leaving.
"""

from __future__ import annotations

from dataclasses import dataclass

from cthreads.ir import ops
from cthreads.ir.analysis.uniformity import Uniformity
from cthreads.ir.locations import error_at
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import memory_of, walk
from cthreads.passes.base import KernelPass


@dataclass(frozen=True)
class CheckUniformityPass(KernelPass):
    name = "check-uniformity"

    def run(self, entry: ops.EntryOp) -> None:
        check_uniformity(entry)


def is_collective(op: KernelOp) -> bool:
    """Whether the whole workgroup has to run `op` together."""
    if isinstance(op, ops.ClearOp):
        return isinstance(memory_of(op.args[0]), ops.SharedOp)
    return isinstance(op, ops.BarrierOp)


def check_uniformity(entry: ops.EntryOp) -> None:
    everything = walk(entry)
    if not any(map(is_collective, everything)):
        return
    uniformity = Uniformity(entry)
    for op in everything:
        is_judged = is_collective(op) or isinstance(op, ops.HaltOp)
        if is_judged and (outer := uniformity.divergence_around(op)):
            what = {ops.BarrierOp: "barrier", ops.ClearOp: "shared array"}.get(type(op), op.name)
            raise error_at(
                op,
                f"this {what} may be reached by only some invocations of a workgroup",
                f"move the {what} out of the branch or loop, or leave early with `return`",
                this_differs_between_invocations=uniformity.cause(outer),
            )
