"""Writes a scheduled function as an `abi.Schedule`: a step for each of the host's operations."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from cthreads import abi
from cthreads.ir import ops
from cthreads.ir.kinds import IdKind
from cthreads.ir.locations import error_at, frames_of
from cthreads.ir.packing import pack
from cthreads.ir.primitives import PrimitiveOp
from cthreads.ir.sites import site_of
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import entries_of, functions_of, ops_in, walk
from cthreads.ir.types import type_of


def emit_schedule(module: ModuleOp) -> abi.Schedule:
    (function,) = (op for op in entries_of(module) if isinstance(op, ops.FunctionOp))
    assert function.parameters is not None
    writer = _Writer(function)
    steps = writer.steps(function.body.block)
    symbols = {
        op.sym_name.data: op
        for op in functions_of(module)
        if isinstance(op, ops.EntryOp | ops.FuncOp)
    }
    kernels = tuple(_outlined(symbols[name], symbols) for name in writer.kernels)
    return abi.Schedule(function.sym_name.data, steps, kernels)


def _outlined(entry: KernelOp, symbols: dict[str, Any]) -> abi.OutlinedKernel:
    """A kernel as a packed module of its own, with the functions that it calls."""
    assert isinstance(entry, ops.EntryOp) and entry.parameters is not None
    needed: list[KernelOp] = [entry]
    for caller in needed:
        callees = (symbols[op.callee.data] for op in walk(caller) if isinstance(op, ops.CallOp))
        needed += [callee for callee in dict.fromkeys(callees) if callee not in needed]
    signature = entry.parameters.data.signature
    return abi.OutlinedKernel(entry.sym_name.data, signature, entry.block_size, pack(needed[::-1]))


class _Writer:
    def __init__(self, function: ops.FunctionOp) -> None:
        assert function.parameters is not None
        self._parameters = function.parameters.data
        self._slots = abi.scalar_slots(self._parameters.signature)
        self._numbers: dict[SSAValue, int] = {}
        self.kernels: dict[str, int] = {}

    def _numbered(self, values: Iterable[SSAValue]) -> tuple[int, ...]:
        return tuple(self._numbers.setdefault(value, len(self._numbers)) for value in values)

    def steps(self, block: Block) -> tuple[abi.Step, ...]:
        return tuple(self._step(op) for op in ops_in(block) if not isinstance(op, ops.RequireOp))

    def _step(self, op: KernelOp) -> abi.Step:
        kind, details = self._kind_and_details(op)
        blocks = tuple((self._numbered(block.args), self.steps(block)) for block in op.blocks)
        is_located = not isinstance(op, ops.ConstantOp | ops.ArgumentOp | ops.ReleaseOp)
        frames = frames_of(op.location) if is_located else ()
        inputs = () if isinstance(op, ops.ArgumentOp) else self._numbered(op.args)
        return abi.Step(kind, self._numbered(op.results), inputs, details, blocks, frames)

    def _kind_and_details(self, op: KernelOp) -> tuple[str, tuple[Any, ...]]:
        kind = op.name.partition(".")[2]
        match op:
            case PrimitiveOp() if op.operand_type.kind in abi.HOST_PRIMITIVES.get(kind, ""):
                return kind, (op.operand_type.dtype, type_of(op.result).dtype)
            case ops.MathOp() if op.kind.data in abi.HOST_PRIMITIVES and not op.is_complex:
                return op.kind.data.value, (type_of(op.results[0]).dtype,) * 2
            case ops.ConstantOp():
                return kind, (op.value.data, type_of(op.result).dtype)
            case ops.ArgumentOp():
                return "argument", (self._slots.index(op.place), type_of(op.result).dtype)
            case ops.IdOp() if op.kind.data is IdKind.GRID:  # its extents follow the scalars
                return "argument", (len(self._slots) + op.axis.data, "int32")
            case ops.BufferOp() if op.parameter is not None:
                return kind, (self._parameters.bindings[op.parameter.data] - 1,)
            case ops.CheckOp():
                return kind, (site_of(op),)
            case ops.OrderedForOp():
                return kind, (op.order.data.value,)
            case ops.AllocateOp():
                return kind, (op.dtype.data, op.label.data)
            case ops.ViewOp():
                part = op.dtype.data if op.dtype else None, op.byte.data if op.byte else 0
                return kind, (op.rank.data, op.flat is not None, *part)
            case ops.LaunchOp():
                number = self.kernels.setdefault(op.callee.data, len(self.kernels))
                return kind, (number, *(text and text.data for text in (op.reason, op.serial)))
            case ops.LimitOp():
                return kind, (op.limit.data.value,)
            case ops.ResultOp():
                return kind, (op.template.data,)
            case ops.LibraryCallOp():
                return kind, (op.call.data, len(op.numbers))
            case ops.IfOp() | ops.LoopOp() | ops.YieldOp() | ops.LoopConditionOp():
                return kind, ()
            case ops.OpenOp() | ops.FetchOp() | ops.ReleaseOp():
                return kind, ()
        raise error_at(op, f"the host cannot run {op.name}", "run the schedule pass first")
