"""Arrays as SPIR-V variables, and accesses to them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from xdsl.ir import SSAValue

from cthreads.abi import Scalar
from cthreads.codegen.function import Function, Ids
from cthreads.codegen.spec import Capability, Decoration, Storage
from cthreads.codegen.writer import Writer
from cthreads.ir import ops
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import memory_of, width_of
from cthreads.ir.types import U32, element_of, unsigned

_NARROW = {1: Capability.StorageBuffer8BitAccess, 2: Capability.StorageBuffer16BitAccess}
_STORAGE = {
    ops.BufferOp: Storage.StorageBuffer,
    ops.SharedOp: Storage.Workgroup,
    ops.PrivateOp: Storage.Function,
    ops.TableOp: Storage.Private,
}


class Memory:
    """A buffer gets one variable for each type that it is accessed with.

    A shared array can have only one, so floats that atomics work on are kept there as bits.
    """

    def __init__(self, w: Writer, kernel: Sequence[KernelOp]) -> None:
        self._w = w
        self._variables: dict[tuple[SSAValue, Scalar, int], int] = {}
        self._views: dict[int, set[object]] = defaultdict(set)
        self._written: set[int] = set()
        self._in_bits: set[SSAValue] = set()
        self._orders_buffers = any(map(_orders_buffers, kernel))
        self.shared_bytes = 0
        for op in kernel:
            if not isinstance(op, ops.LoadOp | ops.StoreOp | ops.AtomicOp):
                continue
            array, memory = op.args[0], memory_of(op.args[0])
            may_use_bits = isinstance(op, ops.AtomicOp) and element_of(array).kind == "f"
            if isinstance(memory, ops.BufferOp):
                views = self._views[memory.group.data]
                views.update([(array, width_of(op)), *[(array, "bits")] * may_use_bits])
                self._written.update([memory.group.data] * op.HAS_EFFECT)
            elif may_use_bits:
                self._in_bits.add(array)

    def load(self, f: Function, op: ops.LoadOp, index: int) -> list[int]:
        scalar, held, count = element_of(op.args[0]), self._held(op.args[0]), width_of(op)
        value = f.op("Load", self._w.type(held, count), self.place(f, op, index))
        if count == 1:
            return [f.bitcast(value, held, scalar)]
        return [f.op("CompositeExtract", scalar, value, k) for k in range(count)]

    def store(self, f: Function, op: ops.StoreOp, index: int, values: Ids) -> None:
        scalar = element_of(op.args[0])
        if len(values) == 1:
            value = f.bitcast(values[0], scalar, self._held(op.args[0]))
        else:
            value = f.op("CompositeConstruct", self._w.type(scalar, len(values)), *values)
        f.do("Store", self.place(f, op, index), value)

    def clear(self, f: Function, array: SSAValue) -> None:
        zeros = self._w.declare("ConstantNull", type_=self._array_type(array))
        f.do("Store", self._variable(f, array, self._held(array), 1), zeros)

    def place(self, f: Function, op: KernelOp, index: int, *, as_bits: bool = False) -> int:
        """A pointer to what an access touches."""
        w, array, count = self._w, op.args[0], width_of(op)
        storage, held = _STORAGE[type(memory_of(array))], self._held(array, as_bits)
        if count > 1:
            index = f.op("ShiftRightLogical", U32, index, w.constant(count // 2))
        path = (w.constant(0), index) if storage == Storage.StorageBuffer else (index,)
        return f.element(storage, w.type(held, count), self._variable(f, array, held, count), *path)

    def _held(self, array: SSAValue, as_bits: bool = False) -> Scalar:
        scalar = element_of(array)
        is_bits = scalar.kind == "f" and (as_bits or array in self._in_bits)
        return unsigned(scalar) if is_bits else scalar

    def _array_type(self, array: SSAValue) -> int:
        memory = memory_of(array)
        assert isinstance(memory, ops.TableOp | ops.SharedOp | ops.PrivateOp)
        size = len(memory.values.data) if isinstance(memory, ops.TableOp) else memory.size.data
        return self._w.declare("TypeArray", self._w.type(self._held(array)), self._w.constant(size))

    def _variable(self, f: Function, array: SSAValue, held: Scalar, count: int) -> int:
        if (array, held, count) not in self._variables:
            self._variables[array, held, count] = self._declare(f, array, held, count)
        return self._variables[array, held, count]

    def _declare(self, f: Function, array: SSAValue, scalar: Scalar, count: int) -> int:
        w, memory = self._w, memory_of(array)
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
        if group not in self._written:
            return [Decoration.NonWritable, Decoration.Restrict]
        # Drivers assume that distinct variables do not overlap, unless they are told.
        qualifiers = [Decoration.Aliased if len(self._views[group]) > 1 else Decoration.Restrict]
        # Without `Coherent`, a barrier makes no write to a buffer visible to other invocations.
        return qualifiers + [Decoration.Coherent] * self._orders_buffers


def _orders_buffers(op: KernelOp) -> bool:
    if isinstance(op, ops.AtomicOp):
        return op.kind.data in ("load", "store")
    return isinstance(op, ops.BarrierOp) and not op.reason
