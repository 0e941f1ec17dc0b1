"""Atomic and subgroup operations."""

from __future__ import annotations

from cthreads import abi
from cthreads.codegen.function import Function, Ids
from cthreads.codegen.inputs import Inputs
from cthreads.codegen.memory import Memory
from cthreads.codegen.spec import Capability, Scope, Semantics
from cthreads.ir import ops
from cthreads.ir.collectives import ATOMICS, VOTES, instruction_for
from cthreads.ir.traversal import memory_of
from cthreads.ir.types import BOOL, U32, U64, element_of, type_of, unsigned

_ALL_MEMORY = Semantics.UniformMemory | Semantics.WorkgroupMemory
_ORDERS = {"load": Semantics.Acquire | _ALL_MEMORY, "store": Semantics.Release | _ALL_MEMORY}
_REDUCE, _INCLUSIVE_SCAN = 0, 1
_CAPABILITIES = {
    "any": Capability.GroupNonUniformVote,
    "all": Capability.GroupNonUniformVote,
    "ballot": Capability.GroupNonUniformBallot,
    "shuffle": Capability.GroupNonUniformShuffle,
}


def is_native_float_add(op: ops.AtomicOp, target: abi.Target) -> bool:
    scalar, is_buffer = element_of(op.args[0]), isinstance(memory_of(op.args[0]), ops.BufferOp)
    is_float_add = op.kind.data == "add" and scalar.kind == "f"
    return is_float_add and is_buffer and scalar.size * 8 in target.adds_floats_atomically


def needs_loop(op: ops.AtomicOp, target: abi.Target) -> bool:
    name = instruction_for(ATOMICS[op.kind.data].spirv, element_of(op.args[0]).kind)
    return name == "*" and not is_native_float_add(op, target)


def emit_atomic(
    f: Function, memory: Memory, target: abi.Target, op: ops.AtomicOp, index: int, values: Ids
) -> Ids:
    w, kind, scalar = f.w, op.kind.data, element_of(op.args[0])
    is_buffer = isinstance(memory_of(op.args[0]), ops.BufferOp)
    scope = w.constant(Scope.Device if is_buffer else Scope.Workgroup)
    # Such a driver drops subgroups that pass more fences than others, so the CPU's order must do.
    orders = {} if target.suspends_at_fences else _ORDERS
    order = w.semantics(orders.get(kind, Semantics.Relaxed))
    if is_native_float_add(op, target):
        w.need(
            Capability.AtomicFloat64AddEXT if scalar.size == 8 else Capability.AtomicFloat32AddEXT
        )
        return [f.op("AtomicFAddEXT", scalar, memory.place(f, op, index), scope, order, *values)]
    bits = unsigned(scalar)
    if bits.size == 8:
        w.need(Capability.Int64Atomics)
        w.need_feature("shaderBufferInt64Atomics" if is_buffer else "shaderSharedInt64Atomics")
    how = memory.place(f, op, index, as_bits=True), scope, order
    words = [f.bitcast(value, scalar, bits) for value in values]
    name = instruction_for(ATOMICS[kind].spirv, scalar.kind)

    def attempt(now: Ids) -> tuple[int, Ids]:
        old = f.bitcast(now[0], bits, scalar)
        if kind == "add":
            new = f.op("FAdd", scalar, old, values[0])
        else:
            pair = (values[0], old) if kind == "min" else (old, values[0])
            is_better, is_nan = f.op("FOrdLessThan", BOOL, *pair), f.op("IsNan", BOOL, values[0])
            new = f.op("Select", scalar, f.op("LogicalOr", BOOL, is_better, is_nan), values[0], old)
        seen = f.op(
            "AtomicCompareExchange", bits, *how, order, f.bitcast(new, scalar, bits), now[0]
        )
        return f.op("INotEqual", BOOL, seen, now[0]), [seen]

    if name == "Store":
        f.do("AtomicStore", *how, *words)
        return ()
    if name == "*":
        (result,) = f.loop([w.type(bits)], [f.op("AtomicLoad", bits, *how)], None, attempt)
    elif name == "CompareExchange":
        result = f.op("AtomicCompareExchange", bits, *how, order, *reversed(words))
    else:
        result = f.op(f"Atomic{name}", bits, *how, *words)
    return [f.bitcast(result, bits, scalar)]


def emit_subgroup(f: Function, inputs: Inputs, op: ops.SubgroupOp, operands: Ids) -> int:
    w, kind, scalar = f.w, op.kind.data, type_of(op.args[0])
    row, scope = VOTES[kind], w.constant(Scope.Subgroup)
    name = f"GroupNonUniform{instruction_for(row.spirv, scalar.kind)}"
    w.need(_CAPABILITIES.get(kind, Capability.GroupNonUniformArithmetic))
    if scalar.kind in "iu" and scalar.size == 8:
        w.need_feature("shaderSubgroupExtendedTypes")
    if kind == "ballot":
        words = f.op(name, w.type(U32, 4), scope, *operands)
        return f.op("Bitcast", U64, f.op("VectorShuffle", w.type(U32, 2), words, words, 0, 1))
    if row.operation == _REDUCE and scalar.kind in "iu":
        # NVIDIA's driver (580) can guard its instruction for these with the opposite predicate, and
        # so gives a stale register. A scan does not use it, and ends with the same value.
        w.need(Capability.GroupNonUniformShuffle)
        scanned = f.op(name, scalar, scope, _INCLUSIVE_SCAN, *operands)
        return f.op("GroupNonUniformShuffle", scalar, scope, scanned, _last_active_lane(f))
    if kind != "shuffle":
        return f.op(
            name, scalar, scope, *([] if row.operation is None else [row.operation]), *operands
        )
    # SPIR-V leaves the value undefined if the lane is out of range or inactive.
    last = f.op("ISub", U32, inputs.id(f, "subgroup_size", 0), w.constant(1))
    lane = f.op("BitwiseAnd", U32, operands[1], last)
    theirs = f.op(name, scalar, scope, operands[0], lane)
    if op.is_full:
        return theirs
    is_active = f.op("GroupNonUniformBallotBitExtract", BOOL, scope, _active_lanes(f), lane)
    return f.op("Select", scalar, is_active, theirs, operands[0])


def _active_lanes(f: Function) -> int:
    w = f.w
    w.need(Capability.GroupNonUniformBallot)
    scope, true = w.constant(Scope.Subgroup), w.constant(True, BOOL)
    return f.op("GroupNonUniformBallot", w.type(U32, 4), scope, true)


def _last_active_lane(f: Function) -> int:
    """A subgroup has at most 64 lanes."""
    active = _active_lanes(f)
    low, high = (f.op("CompositeExtract", U32, active, word) for word in (0, 1))
    is_high = f.op("INotEqual", BOOL, high, f.w.constant(0))
    upper = f.op("IAdd", U32, f.op("GLSL.FindUMsb", U32, high), f.w.constant(32))
    return f.op("Select", U32, is_high, upper, f.op("GLSL.FindUMsb", U32, low))
