"""`check-disjoint`: refuses a derivative whose written argument may be another one by a handle.

Needs SSA form. Guarantees that no `program.disjoint` is left. A derivative copies each argument
that its function writes, which would part two that are one array:

    a = x if c else y
    grad(f)(a, x)                is refused if `f` writes either
"""

from __future__ import annotations

from dataclasses import dataclass

from cthreads.ir import ops
from cthreads.ir.analysis.aliasing import Aliasing
from cthreads.ir.locations import error_at
from cthreads.ir.rewrite import erase
from cthreads.ir.traversal import walk
from cthreads.passes.program.base import ProgramPass


@dataclass(frozen=True)
class CheckDisjointPass(ProgramPass):
    name = "check-disjoint"

    def run(self, function: ops.EntryOp) -> None:
        claims = [op for op in walk(function) if isinstance(op, ops.DisjointOp)]
        if not claims:
            return
        aliasing = Aliasing(function)
        for op in claims:
            if aliasing.may_overlap(op.first, op.second):
                raise error_at(
                    op,
                    "a function that is differentiated writes an argument that may overlap "
                    "another, depending on which array a name holds at run time",
                    "pass a copy of one of them",
                )
            erase(op)
