"""`check-read-only`: refuses a write that may reach a view which is read-only in NumPy.

Needs SSA form. The front end refuses those that it sees, but not one through a handle:

    y = np.broadcast_to(x, shape) if c else x + 1
    y += 1
"""

from __future__ import annotations

from dataclasses import dataclass

from cthreads.ir import ops
from cthreads.ir.analysis.aliasing import sources_of
from cthreads.ir.effects import memory_written_by
from cthreads.ir.locations import error_at
from cthreads.ir.traversal import reachable, walk
from cthreads.passes.program.base import ProgramPass


@dataclass(frozen=True)
class CheckReadOnlyPass(ProgramPass):
    name = "check-read-only"

    def run(self, function: ops.EntryOp) -> None:
        everything = walk(function)
        views = [op for op in everything if isinstance(op, ops.ViewOp) and op.read_only]
        for op in everything if views else ():
            if isinstance(op, ops.AccessOp) and memory_written_by(op):
                sources = reachable([op.array], sources_of)
                if view := next((each for each in views if each.result in sources), None):
                    reason = "this may write to a view that is read-only in NumPy"
                    raise error_at(op, reason, "use a .copy() of that view", the_view_is_from=view)
