"""Building a kernel from some of a function's operations, and launching it.

The operations are copied as they are. What they use from outside becomes a parameter if the host
has it, is loaded if it is in a cell, and is otherwise computed again. Other modules then change the
copies in place, to share their work among the invocations.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from xdsl.dialects.builtin import IntAttr, LocationAttr
from xdsl.ir import Block, SSAValue

from cthreads import abi
from cthreads.ir import ops
from cthreads.ir.builder import Builder, Index, Operand, name_value
from cthreads.ir.effects import memory_read_by, memory_written_by
from cthreads.ir.kinds import Access, AccessAttr
from cthreads.ir.locations import frames_of
from cthreads.ir.parameters import ParametersAttr
from cthreads.ir.primitives import constant_of
from cthreads.ir.rewrite import ValueMap, clone, erase, replace, retyped
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import defining_op, is_inside, memory_of, unused_symbol, walk
from cthreads.ir.types import F64, array_type, element_of, is_number, shape_of, type_of
from cthreads.passes.program.base import allocate
from cthreads.passes.program.schedule.host import Cell, Host

MAX_PRIVATE_ELEMENTS = 256
"""An array of a constant shape up to this size can be an invocation's own."""


def private_shape(allocation: KernelOp) -> tuple[int, ...] | None:
    """The shape of an allocation that can be a private array."""
    lengths = [number for length in allocation.args if (number := constant_of(length)) is not None]
    fits = len(lengths) == len(allocation.args) and prod(lengths) <= MAX_PRIVATE_ELEMENTS
    return tuple(map(int, lengths)) if fits else None


def declared_type(memory: ops.MemoryOp) -> abi.Array:
    if isinstance(memory, ops.BufferOp):
        return abi.Array(memory.declared.element, memory.declared.rank, 0)
    assert isinstance(memory, ops.DeviceArrayOp)
    return abi.Array(abi.Scalar(memory.dtype.data), memory.rank, 0)


class KernelBuilder:
    """Builds one kernel and its launch. `b` adds to the end of its body."""

    def __init__(self, host: Host, location: LocationAttr) -> None:
        self.host, self.location = host, location
        self._end = ops.YieldOp.make(location=location)
        self.b = Builder(Block([self._end])).before(self._end)
        self.values: ValueMap = {}
        """The copies of the old function's values."""
        self._parameters: list[abi.Parameter] = []
        self._arguments: list[SSAValue] = []
        self._passed: ValueMap = {}
        self._origins: dict[SSAValue, SSAValue] = {}
        """For a buffer, the old function's array, if it has one."""
        self._lengths: dict[KernelOp, Sequence[SSAValue]] = {}
        """For each allocation among the copies, its lengths on the host."""

    # Copying

    def add(self, op: KernelOp) -> KernelOp:
        """Append a copy of an operation, which must not be a pure one."""
        self.capture(op)
        clone(self.b, op, self.values)
        copy = self._end.prev_op
        assert isinstance(copy, KernelOp)
        self.note_allocations(op)
        return copy

    def capture(self, op: KernelOp, *, only_for_body: bool = False) -> None:
        """Bring in all that an operation uses from outside itself."""
        for inner in walk(op)[1:] if only_for_body else walk(op):
            for operand in inner.args:
                if not is_inside(operand, op):
                    self.value(operand)

    def note_allocations(self, op: KernelOp) -> None:
        for inner in walk(op):
            if isinstance(inner, ops.AllocateOp):
                lengths = [self.host.places.on_host[length] for length in inner.args]
                self._lengths[defining_op(self.values[inner.result])] = lengths

    def value(self, old: SSAValue) -> SSAValue:
        if old not in self.values:
            op, places = defining_op(old), self.host.places
            if isinstance(op, ops.DeviceArrayOp | ops.BufferOp):
                self.values[old] = self.array(self.host.value(old), declared_type(op))
                self._origins[self.values[old]] = old
            elif old in places.on_host:
                self.values[old] = self.number(places.on_host[old])
            elif old in places.cells:
                self.values[old] = self.load(places.cells[old])
            else:
                for operand in op.args:
                    self.value(operand)
                clone(self.b, op, self.values)
        return self.values[old]

    def may_overlap(self, first: SSAValue, second: SSAValue) -> bool:
        """The function's own answer, for two of the kernel's arrays."""
        if first in self._origins and second in self._origins:
            return self.host.aliasing.may_overlap(self._origins[first], self._origins[second])
        return first is second

    # Parameters

    def number(self, given: SSAValue | int) -> SSAValue:
        """One of the host's numbers."""
        given = self.host.b.index(given)
        if (number := constant_of(given)) is not None:
            return self.b.constant(number, type_of(given))
        if given not in self._passed:
            position = self._declare(given, given.name_hint or "n", type_of(given))
            self._passed[given] = self.b.at_top(ops.ParameterOp, given.type, position=position)
            name_value(self._passed[given], self._parameters[position].name)
        return self._passed[given]

    def array(self, given: SSAValue, declared: abi.Array | None = None) -> SSAValue:
        """One of the host's arrays. The buffers of an array of structs share a parameter."""
        if given not in self._passed:
            memory = memory_of(given)
            assert isinstance(memory, ops.LabelledOp)
            label = memory.label.data
            twins = (k for k, each in enumerate(self._arguments) if _is_same_argument(each, given))
            position = next(twins, None)
            if position is None:
                position = self._declare(given, label, declared or declared_type(memory))
            self._passed[given] = self.b.at_top(
                ops.BufferOp,
                given.type,
                label=label,
                access=Access.NONE,
                parameter=position,
                group=position,
            )
            name_value(self._passed[given], label)
        return self._passed[given]

    def _declare(self, given: SSAValue, hint: str, type_: abi.Scalar | abi.Array) -> int:
        hint = hint if hint.isidentifier() and hint.isascii() else "value"
        taken = {each.name for each in self._parameters} | {"grid", "status"}
        name = hint if hint not in taken else f"{hint}_{len(taken)}"
        while name in taken:
            name += "_"
        self._parameters.append(abi.Parameter(name, type_))
        self._arguments.append(given)
        return len(self._parameters) - 1

    # Cells

    def load(self, cell: Cell, row: Index = 0) -> SSAValue:
        index = self.b.plus(self.b.times(row, cell.width), cell.index)
        return self.b.convert(self.b.load(self.array(cell.array), index), cell.type)

    def store(self, cells: Sequence[Cell], values: Sequence[SSAValue], row: Index = 0) -> None:
        for cell, value in zip(cells, values, strict=True):
            array = self.array(cell.array)
            index = self.b.plus(self.b.times(row, cell.width), cell.index)
            self.b.store(array, index, self.b.convert(value, element_of(array)))

    # Allocations

    def workspace_bytes(self) -> SSAValue:
        """On the host: what one worker needs for the arrays that the copies allocate."""
        b, total = self.host.b, self.host.b.zero(F64)
        for allocation, lengths in self._lengths.items():
            assert isinstance(allocation, ops.AllocateOp)
            size = b.constant(abi.Scalar(allocation.dtype.data).size, F64)
            for length in lengths:
                size = b("mul", size, b.convert(length, F64))
            total = b("add", total, size)
        return total

    def use_workspace(self, allocation: ops.AllocateOp, worker: Index, workers: Index) -> None:
        """Replace an allocation with one row of an array that has a row for each worker."""
        self.host.b.location = allocation.location
        # The check of a length stays in the kernel, which may never reach it.
        shape = [workers, *(self.host.b("max", n, 0) for n in self._lengths[allocation])]
        rows = self.array(
            allocate(self.host.b, allocation.label.data, allocation.dtype.data, shape)
        )
        for user in {use.operation: None for use in allocation.result.uses}:
            user.operands = [rows, self.b.index(worker), *user.operands[1:]]
        erase(allocation)

    def use_workspace_unless_private(self, worker: Index, workers: Index) -> None:
        for allocation in self._lengths:
            if isinstance(allocation, ops.AllocateOp) and private_shape(allocation) is None:
                self.use_workspace(allocation, worker, workers)

    def _make_private(self, allocation: ops.AllocateOp) -> None:
        shape = private_shape(allocation)
        assert shape is not None
        shape += tuple(n for n in shape_of(allocation.result) if n is not None)
        type_ = array_type(element_of(allocation.result), shape)
        label, size = allocation.label.data, max(prod(shape), 1)
        replace(allocation, [self.b.at_top(ops.PrivateOp, type_, label=label, size=size)])

    # Launching

    def launch(
        self,
        block: abi.Extent,
        grid: Sequence[Index],
        reason: str,
        work: Operand = 1.0,
        serial: str | None = None,
    ) -> None:
        """Finish the kernel, and have the host launch it. `grid` counts invocations."""
        host, body = self.host, self.b.home
        frames = frames_of(self.location)
        hint = f"{host.function.sym_name.data}:{frames[-1].line if frames else 0}"
        name = unused_symbol(hint, [entry.sym_name.data for entry, _ in host.launches])
        entry = ops.EntryOp.make((), (), [body], self.location, sym_name=name, block=block)
        entry.properties["parameters"] = ParametersAttr.of(self._parameters)
        entry.unchecked = host.function.unchecked
        for op in walk(entry):
            if isinstance(op, ops.AllocateOp):
                self._make_private(op)
            elif isinstance(op, ops.OrderedForOp):
                plain = retyped(op, op.args, op.result_types, ops.ForOp)
                plain.properties.clear()
                replace(op, plain.results)
        self._declare_accesses(entry)
        host.b.location = self.location
        extents = [host.b.index(extent) for extent in (*grid, 1, 1, 1)[:3]]
        work = work if isinstance(work, SSAValue) else host.b.constant(work, F64)
        operands = *extents, work, *self._arguments
        launch = host.b.add(ops.LaunchOp, operands, callee=name, reason=reason, serial=serial)
        host.launches.append((entry, launch))

    def _declare_accesses(self, entry: ops.EntryOp) -> None:
        """Give each buffer its accesses, and one group to those that may overlap."""
        everything = walk(entry)
        buffers = [op for op in everything if isinstance(op, ops.BufferOp)]
        read, written = (
            {memory_of(array) for op in everything for array in touched(op)}
            for touched in (memory_read_by, memory_written_by)
        )
        for buffer in buffers:
            access = Access.of(reads=buffer in read, writes=buffer in written)
            buffer.properties["access"] = AccessAttr(access)
            for other in buffers:
                if self.may_overlap(buffer.result, other.result):
                    groups = buffer.group, other.group
                    for member in [each for each in buffers if each.group in groups]:
                        member.properties["group"] = IntAttr(min(group.data for group in groups))


def _is_same_argument(first: SSAValue, second: SSAValue) -> bool:
    if is_number(first.type):
        return False
    a, b = memory_of(first), memory_of(second)
    return (
        isinstance(a, ops.BufferOp) and isinstance(b, ops.BufferOp) and a.parameter == b.parameter
    )
