"""Finding operations. These walks use no recursion and read xDSL's links directly, as
the passes walk a kernel some forty times.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, count
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from cthreads.abi import Expr
from cthreads.ir import ops
from cthreads.ir.effects import memory_touched_by
from cthreads.ir.ops import BufferOp, EntryOp, MemoryOp
from cthreads.ir.syntax import KernelOp, Result


def ops_in(block: Block) -> list[KernelOp]:
    """The block's operations, in a list that stays valid while the block changes."""
    found: list[Any] = []
    op = block._first_op
    while op is not None:
        found.append(op)
        op = op._next_op
    return found


def walk(root: Operation) -> list[KernelOp]:
    """`root` and all that it holds, in program order."""
    found: list[Any] = [root]
    resume: list[Any] = [region._first_block._first_op for region in root.regions[::-1]]  # type: ignore[union-attr]
    while resume:
        op = resume.pop()
        while op is not None:
            found.append(op)
            if op.regions:
                resume.append(op._next_op)
                resume += [region._first_block._first_op for region in op.regions[::-1]]
                break
            op = op._next_op
    return found


def functions_of(module: ModuleOp) -> list[KernelOp]:
    """The kernels and the functions that they call."""
    return ops_in(module.body.block)


def entries_of(module: ModuleOp) -> list[EntryOp]:
    """The kernels, and any whole functions."""
    return [op for op in functions_of(module) if isinstance(op, EntryOp)]


def symbols_of(module: ModuleOp) -> list[str]:
    return [op.sym_name.data for op in functions_of(module) if isinstance(op, EntryOp | ops.FuncOp)]


def unused_symbol(hint: str, taken: Collection[str]) -> str:
    """A name for a new function. It only identifies it, and the hint is for people."""
    candidates = chain([hint], (f"{hint}.{k}" for k in count(1)))
    return next(name for name in candidates if name not in taken)


def ancestors(op: Operation) -> Iterator[KernelOp]:
    """The operations around `op`, from the nearest out to its function."""
    while (block := op.parent) is not None and (region := block.parent) is not None:
        if not isinstance(region.parent, KernelOp):
            return
        op = region.parent
        yield op


def defining_op(value: SSAValue) -> KernelOp:
    """The operation that gives a result, or that owns the block of an argument."""
    op = value.op if type(value) is Result else value.owner.parent_op()
    return op  # type: ignore[return-value]


def is_inside(item: SSAValue | Operation, outer: Operation) -> bool:
    """Whether a value or an operation is defined within the regions of `outer`."""
    if type(item) is BlockArgument and defining_op(item) is outer:
        return True
    op = item if isinstance(item, KernelOp) else defining_op(cast(SSAValue, item))
    return cast(KernelOp, outer) in ancestors(op)


def reachable(
    starts: Iterable[SSAValue], neighbours: Callable[[SSAValue], Iterable[SSAValue]]
) -> set[SSAValue]:
    """Some values, their neighbours, the neighbours of those, and so on."""
    found, pending = set[SSAValue](), list(starts)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += neighbours(value)
    return found


def memory_of(array: SSAValue) -> MemoryOp:
    return cast(MemoryOp, defining_op(array))


def is_shared(array: SSAValue) -> bool:
    return isinstance(memory_of(array), ops.SharedOp)


def alias_class(array: SSAValue) -> object:
    """A key that is equal for two arrays if they may overlap.

    In a whole function, all that handles can reach have one. `analysis.aliasing` tells them apart.
    """
    memory = memory_of(array)
    if "escapes" in memory.properties or isinstance(memory, ops.OpenOp):
        return ops.OpenOp
    return memory.group.data if isinstance(memory, BufferOp) else memory


def is_scheduled(function: Operation) -> bool:
    """Whether a whole function has been split into the host's part and kernels."""
    return any(isinstance(op, ops.LaunchOp) for op in walk(function))


def is_cooperative(function: Operation) -> bool:
    """Whether the invocations of a workgroup wait for each other, or will have to."""
    kinds = ops.BarrierOp, ops.GridBarrierOp, ops.SharedOp, ops.MatrixOp
    return any(isinstance(op, kinds) for op in walk(function))


def grid_barriers_in(root: Operation) -> list[KernelOp]:
    return [op for op in walk(root) if isinstance(op, ops.GridBarrierOp)]


def label_of(array: SSAValue) -> str:
    """What messages call an array."""
    memory = memory_of(array)
    return memory.label.data if isinstance(memory, ops.LabelledOp) else "a matrix"


def accesses_to(kind: type[MemoryOp], candidates: Iterable[Operation]) -> list[ops.AccessOp]:
    """Those operations that index an array of one kind."""
    return [
        op for op in candidates if isinstance(op, ops.AccessOp) and isinstance(op.array.owner, kind)
    ]


def shared_array_of(op: Operation) -> SSAValue | None:
    """The shared array that an operation reads or writes, if any."""
    return next(filter(is_shared, memory_touched_by(op)), None)


def vector_widths(array: SSAValue) -> set[int]:
    """The widths of all the loads, stores and atomics on an array."""
    users = (use.operation for use in array.uses)
    return {
        op.width
        for op in users
        if isinstance(op, ops.AccessOp) and not isinstance(op, ops.MatrixOp)
    }


def required_by(entry: EntryOp) -> list[Expr]:
    """A kernel's launch preconditions."""
    return [op.condition.data for op in ops_in(entry.body.block) if isinstance(op, ops.RequireOp)]
