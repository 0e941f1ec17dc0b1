"""What the passes on whole functions share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from cthreads.ir import ops
from cthreads.ir.builder import Builder, Index, name_value
from cthreads.ir.kinds import AtomicKind, LoopOrder
from cthreads.ir.rewrite import replace
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import entries_of, memory_of, walk
from cthreads.ir.types import BOOL, INDEX, element_of, shape_of
from cthreads.passes.base import AssumingPass, KernelPass


@dataclass(frozen=True)
class ProgramPass(KernelPass):
    """Works on each whole function, and leaves kernels alone."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in entries_of(op):
            if isinstance(function, ops.FunctionOp):
                self.run(function)

    @abstractmethod
    def run(self, function: ops.EntryOp) -> None: ...


@dataclass(frozen=True)
class AssumingProgramPass(ProgramPass, AssumingPass):
    """Works on each whole function, and may add preconditions."""


def lengths_of(b: Builder, array: SSAValue) -> list[SSAValue]:
    """The shape of an argument or of an allocation."""
    memory = memory_of(array)
    if isinstance(memory, ops.BufferOp):
        axes = range(shape_of(array).count(None))
        return [b.add(ops.DimOp, [array], [INDEX], axis=axis).result for axis in axes]
    assert isinstance(memory, ops.AllocateOp)
    return list(memory.args)


def allocate_private_arrays(function: ops.EntryOp) -> None:
    """Turn private arrays, such as a struct's, into allocations, which outlast a kernel."""
    b = Builder(function.body.block)
    for op in walk(function):
        if isinstance(op, ops.PrivateOp):
            shape, dtype = shape_of(op.result), element_of(op.result).dtype
            b.constants = {}  # so that they are made anew, before it
            lengths, types = [b.index(n or 0) for n in shape], [ops.stored_type(dtype, len(shape))]
            array = b.before(op).add(
                ops.AllocateOp, lengths, types, label=op.label.data, dtype=dtype
            )
            replace(op, array.results)


def allocate(b: Builder, label: str, dtype: str, lengths: Sequence[Index]) -> SSAValue:
    operands, type_ = [*map(b.index, lengths)], ops.stored_type(dtype, len(lengths))
    array = b.add(ops.AllocateOp, operands, [type_], label=label, dtype=dtype).result
    name_value(array, label)
    return array


def is_addition(op: KernelOp) -> bool:
    """Whether it is an atomic addition whose old value is unused."""
    is_add = isinstance(op, ops.AtomicOp) and op.kind.data is AtomicKind.ADD
    return is_add and not op.results[0].uses


def add_to(b: Builder, place: Sequence[SSAValue], value: SSAValue) -> None:
    """Add atomically to the element of an array and its indices."""
    b.add(ops.AtomicOp, [*place, value], [value.type], kind=AtomicKind.ADD)


def parallel_loops(
    b: Builder, bounds: Sequence[Sequence[Index]], body: Callable[[list[SSAValue]], object]
) -> None:
    """A nest with these bounds for its loops. `body` takes their counters."""
    if not bounds:
        body([])
        return
    location = b.location
    with b.inside(Block(arg_types=[INDEX])) as block:
        parallel_loops(b, bounds[1:], lambda inner: body([block.args[0], *inner]))
        b.location = location
        b.add(ops.LoopConditionOp, [b.constant(True, BOOL)])
    b.add(ops.OrderedForOp, [*map(b.index, bounds[0])], (), [block], order=LoopOrder.PARALLEL)
