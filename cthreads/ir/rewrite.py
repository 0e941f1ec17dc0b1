"""Edits that several passes make to structured IR.

Passes walk a list of operations and call these, because xDSL's pattern rewriter is too slow to run
some forty times a kernel. docs/architecture.md has the measurements.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from cthreads.abi import Expr
from cthreads.ir import ops
from cthreads.ir.builder import Builder, prepend
from cthreads.ir.effects import is_speculatable
from cthreads.ir.primitives import PrimitiveOp
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, defining_op, is_inside, ops_in, required_by
from cthreads.ir.types import type_of

Op = TypeVar("Op", bound=KernelOp)
ValueMap = dict[SSAValue, SSAValue]


def detach(op: Operation) -> None:
    assert op.parent is not None
    op.parent.detach_op(op)


def erase(op: Operation) -> None:
    """Remove an operation whose results are unused, or used only by others about to go."""
    detach(op)
    op.drop_all_references()


def replace(op: Operation, values: Sequence[SSAValue]) -> None:
    for result, value in zip(op.results, values, strict=True):
        name = value.name_hint
        result.replace_all_uses_with(value)
        if isinstance(value.owner, ops.ConstantOp):
            value.name_hint = name  # shared by many, so no variable's name fits
    erase(op)


def move_before(moved: Iterable[Operation], anchor: Operation) -> None:
    assert anchor.parent is not None
    for op in moved:
        detach(op)
        anchor.parent.insert_op_before(op, anchor)


def inline(op: Operation, block: Block) -> None:
    """Replace `op` by the contents of one of its blocks, and its results by what that yields."""
    *body, end = ops_in(block)
    move_before(body, op)
    replace(op, end.args)


def retyped(
    op: Op, operands: Sequence[SSAValue], types: Sequence[Attribute], kind: type[Op] | None = None
) -> Op:
    """A twin just before `op` with other operands and results. It takes over the regions."""
    twin = (kind or type(op)).create(
        operands=operands,
        result_types=types,
        properties=dict(op.properties),
        regions=[op.detach_region(region) for region in tuple(op.regions)],
        location=op.location,
    )
    assert op.parent is not None
    op.parent.insert_op_before(twin, op)
    return twin


def clone(b: Builder, op: KernelOp, values: ValueMap) -> None:
    """Copy `op` to the builder's place, reading and extending `values`. Primitives fold."""
    operands = [values.get(operand, operand) for operand in op.args]
    b.location = op.location
    if isinstance(op, PrimitiveOp):
        result = op.results[0]
        values[result] = b(op.PRIMITIVE.name, *operands, to=type_of(result))
        return
    regions = []
    for block in op.blocks:
        with b.inside(Block(arg_types=block.arg_types)) as copy:
            values.update(zip(block.args, copy.args, strict=True))
            for inner in ops_in(block):
                clone(b, inner, values)
        regions.append(Region(copy))
    twin = type(op).create(
        operands=operands,
        result_types=op.result_types,
        properties=op.properties,
        regions=regions,
        location=op.location,
    )
    values.update(zip(op.results, b.insert(twin).results, strict=True))


def recompute(b: Builder, value: SSAValue, within: KernelOp, values: ValueMap) -> SSAValue:
    """Copy the operations in `within` that a value needs, but for those that `values` has."""
    if value not in values and is_inside(value, within):
        for operand in defining_op(value).args:
            recompute(b, operand, within, values)
        clone(b, defining_op(value), values)
    return values.get(value, value)


def clone_body(b: Builder, block: Block, values: ValueMap) -> list[SSAValue]:
    """Copy a block without its terminator, and return the terminator's operands."""
    *body, end = ops_in(block)
    for op in body:
        clone(b, op, values)
    return [values.get(operand, operand) for operand in end.args]


def guard(b: Builder, run: Sequence[KernelOp], condition: SSAValue, anchor: Operation) -> ops.IfOp:
    """Move consecutive operations into `if condition`, just before `anchor`.

    Later users get pure values computed again, so that analyses still see through them. They get
    other values as results of the `if`, which are zero where the condition did not hold.
    """
    inside = set(run)
    block = Block()
    declarations = [
        op for op in run if isinstance(op, ops.VariableOp | ops.MemoryOp) and not op.args
    ]
    move_before(declarations, anchor)
    inside.difference_update(declarations)
    run = [op for op in run if op in inside]

    def is_outside(user: Operation) -> bool:
        return user not in inside and inside.isdisjoint(ancestors(user))

    uses = [
        (use, result)
        for op in run
        for result in op.results
        for use in result.uses
        if is_outside(use.operation)
    ]
    needed: set[SSAValue] = {result for _, result in uses}
    for op in reversed(run):
        if is_speculatable(op) and op.results[0] in needed:
            needed.update(operand for operand in op.args if defining_op(operand) in inside)
    yielded = [r for op in run if not is_speculatable(op) for r in op.results if r in needed]

    for op in run:
        detach(op)
        block.add_op(op)
    location = b.location
    b.before(anchor).location = location
    block.add_op(ops.YieldOp.make(yielded))
    otherwise = Block([ops.YieldOp.make([b.zero(type_of(value)) for value in yielded])])
    branch = b.add(ops.IfOp, (condition,), [value.type for value in yielded], (block, otherwise))
    values: ValueMap = dict(zip(yielded, branch.results, strict=True))
    for op in run:
        if is_speculatable(op) and op.results[0] in needed:
            clone(b, op, values)
    for use, result in uses:
        use.operation.operands[use.index] = values[result]
    return branch


def require(entry: ops.EntryOp, conditions: Iterable[Expr]) -> None:
    """Add launch preconditions, which are in normal form, to those that a kernel has."""
    present = set(required_by(entry))
    for condition in reversed(list(dict.fromkeys(conditions))):
        if condition not in present:
            op = ops.RequireOp.make(location=entry.location, condition=condition)
            prepend(entry.body.block, op)
