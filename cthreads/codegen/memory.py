"""Arrays as SPIR-V variables, and accesses to them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from xdsl.ir import SSAValue

from cthreads.codegen.function import Function, Ids
from cthreads.codegen.spec import Capability, Decoration, Storage
from cthreads.codegen.writer import Writer
from cthreads.ir import ops
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import memory_of
from cthreads.ir.types import U32, element_of

_NARROW = {1: Capability.StorageBuffer8BitAccess, 2: Capability.StorageBuffer16BitAccess}
_STORAGE = {
    ops.BufferOp: Storage.StorageBuffer,
    ops.SharedOp: Storage.Workgroup,
    ops.PrivateOp: Storage.Function,
    ops.TableOp: Storage.Private,
}


def width_of(access: KernelOp) -> int:
    return len(access.args) + len(access.results) - 2


class Memory:
    """A buffer gets one variable for each vector width that it is accessed with."""

    def __init__(self, w: Writer, kernel: Sequence[KernelOp]) -> None:
        self._w = w
        self._variables: dict[tuple[SSAValue, int], int] = {}
        self._views: dict[int, set[tuple[SSAValue, int]]] = defaultdict(set)
        self._uses: dict[int, set[type[KernelOp]]] = defaultdict(set)
        self._orders_buffers = any(isinstance(o, ops.BarrierOp) and not o.reason for o in kernel)
        self.shared_bytes = 0
        for op in kernel:
            is_access = isinstance(op, ops.LoadOp | ops.StoreOp)
            if is_access and isinstance(buffer := memory_of(op.args[0]), ops.BufferOp):
                self._views[buffer.group.data].add((op.args[0], width_of(op)))
                self._uses[buffer.group.data].add(type(op))

    def load(self, f: Function, op: ops.LoadOp, index: int) -> list[int]:
        scalar, count = element_of(op.args[0]), width_of(op)
        value = f.op("Load", self._w.type(scalar, count), self._place(f, op, index))
        if count == 1:
            return [value]
        return [f.op("CompositeExtract", scalar, value, k) for k in range(count)]

    def store(self, f: Function, op: ops.StoreOp, index: int, values: Ids) -> None:
        type_ = self._w.type(element_of(op.args[0]), len(values))
        value = f.op("CompositeConstruct", type_, *values) if values[1:] else values[0]
        f.do("Store", self._place(f, op, index), value)

    def clear(self, f: Function, array: SSAValue) -> None:
        zeros = self._w.declare("ConstantNull", type_=self._array_type(array))
        f.do("Store", self._variable(f, array, 1), zeros)

    def _place(self, f: Function, op: KernelOp, index: int) -> int:
        w, array, count = self._w, op.args[0], width_of(op)
        storage = _STORAGE[type(memory_of(array))]
        if count > 1:
            index = f.op("ShiftRightLogical", U32, index, w.constant(count // 2))
        path = (w.constant(0), index) if storage == Storage.StorageBuffer else (index,)
        type_ = w.type(element_of(array), count)
        return f.element(storage, type_, self._variable(f, array, count), *path)

    def _array_type(self, array: SSAValue) -> int:
        memory = memory_of(array)
        assert isinstance(memory, ops.TableOp | ops.SharedOp | ops.PrivateOp)
        size = len(memory.values.data) if isinstance(memory, ops.TableOp) else memory.size.data
        return self._w.declare("TypeArray", self._w.type(element_of(array)), self._w.constant(size))

    def _variable(self, f: Function, array: SSAValue, count: int) -> int:
        if (array, count) not in self._variables:
            self._variables[array, count] = self._declare(f, array, count)
        return self._variables[array, count]

    def _declare(self, f: Function, array: SSAValue, count: int) -> int:
        w, memory, scalar = self._w, memory_of(array), element_of(array)
        label = memory.label.data
        if isinstance(memory, ops.BufferOp):
            if scalar.size in _NARROW:
                w.need(_NARROW[scalar.size])
            block = w.block([(w.runtime_array(scalar, count), 0)])
            return w.buffer(label, memory.binding.data, block, *self._qualifiers(memory.group.data))
        type_ = self._array_type(array)
        if isinstance(memory, ops.TableOp):
            items = (w.constant(value, scalar) for value in memory.values.data)
            table = w.declare("ConstantComposite", *items, type_=type_)
            return w.variable(label, Storage.Private, type_, table)
        if isinstance(memory, ops.SharedOp):
            self.shared_bytes += memory.size.data * scalar.size
            return w.variable(label, Storage.Workgroup, type_)
        return w.name(f.variable(type_), label)

    def _qualifiers(self, group: int) -> list[Decoration]:
        if ops.StoreOp not in self._uses[group]:
            return [Decoration.NonWritable, Decoration.Restrict]
        # Drivers assume that distinct variables do not overlap, unless they are told.
        qualifiers = [Decoration.Aliased if len(self._views[group]) > 1 else Decoration.Restrict]
        # Without `Coherent`, a barrier makes no write to a buffer visible to other invocations.
        return qualifiers + [Decoration.Coherent] * self._orders_buffers
