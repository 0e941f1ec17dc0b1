"""`validate`: refuses IR that is ill-typed or past the compiler's limits.

Needs nothing. Guarantees dominance, the type rules of every operation, exits that have
something to leave, and nesting and private arrays within the limits below.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from cthreads.ir import ops
from cthreads.ir.limits import MAX_NESTING, MAX_PRIVATE_BYTES
from cthreads.ir.locations import error_at
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import functions_of, walk
from cthreads.ir.types import element_of
from cthreads.ir.verifier import verify_module


@dataclass(frozen=True)
class ValidatePass(ModulePass):
    name = "validate"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_of(op):
            _check_limits(function)
        verify_module(op)


def _check_limits(function: KernelOp) -> None:
    depths: dict[object, int] = {}
    private = 0
    for op in walk(function):
        if op.regions:
            depths[op] = depths.get(op.parent_op(), -1) + 1
            if depths[op] > MAX_NESTING:
                raise error_at(op, f"control flow nests deeper than the limit of {MAX_NESTING}")
        elif isinstance(op, ops.PrivateOp):
            private += op.size.data * element_of(op.result).size
            if private > MAX_PRIVATE_BYTES:
                raise error_at(
                    op,
                    f"local arrays need {private} bytes for each invocation; "
                    f"the limit is {MAX_PRIVATE_BYTES}",
                    "pass a workspace array with a row for each invocation",
                )
