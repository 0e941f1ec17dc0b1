"""The bounds that branches put on integers, in IR that still has `return` and `break`.

if i >= n:
    return
out[i] = 1 << i        here, i < n
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from cthreads.ir import ops
from cthreads.ir.primitives import constant_of, definition
from cthreads.ir.traversal import defining_op, ops_in
from cthreads.ir.types import is_integer


@dataclass(frozen=True)
class Guard:
    """`value < limit` or, unless `is_strict`, `value <= limit`."""

    value: SSAValue
    limit: SSAValue
    is_strict: bool


def guards_of(entry: ops.EntryOp) -> dict[Operation, tuple[Guard, ...]]:
    """What is known whenever each operation of a kernel runs."""
    found: dict[Operation, tuple[Guard, ...]] = {}
    pending: list[tuple[Block, tuple[Guard, ...]]] = [(entry.regions[0].block, ())]
    while pending:
        block, known = pending.pop()
        for op in ops_in(block):
            found[op] = known
            if not isinstance(op, ops.IfOp):
                pending += ((region.block, known) for region in op.regions)
                continue
            if_true, if_false = ((*known, *_implied(op.condition, way)) for way in (True, False))
            pending += (op.then.block, if_true), (op.otherwise.block, if_false)
            if _exits(op.then.block):
                known = if_false
            elif _exits(op.otherwise.block):
                known = if_true
    return found


def _exits(block: Block) -> bool:
    return any(isinstance(op, ops.ExitOp) for op in ops_in(block))


def _implied(condition: SSAValue, holds: bool) -> Iterator[Guard]:
    pending = [(condition, holds)]
    while pending:
        condition, holds = pending.pop()
        op, (name, operands) = defining_op(condition), definition(condition)
        if name == "not":
            pending.append((operands[0], not holds))
        elif name == ("and" if holds else "or"):
            pending += ((operand, holds) for operand in operands)
        elif name in ("lt", "le") and is_integer(operands[0]):
            x, y = operands
            yield Guard(x, y, name == "lt") if holds else Guard(y, x, name == "le")
        elif holds and isinstance(op, ops.IfOp) and len(op.results) == 1:
            # `a and b` is a branch on `a` that yields `b`, or else False.
            second, otherwise = (ops_in(region.block)[-1].args[0] for region in op.regions)
            if constant_of(otherwise) == 0:
                pending += (op.condition, True), (second, True)
