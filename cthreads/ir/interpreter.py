"""Runs a kernel on the host, at any stage of the pipeline.

Many workgroups run at once, in lockstep: a value is a NumPy array with an element for each
invocation, and a mask says which of them are active. Lockstep is the meaning that the language
gives to shared arrays, and it satisfies every barrier.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from cthreads import abi
from cthreads.ir import ops
from cthreads.ir.locations import frames_of
from cthreads.ir.primitives import PrimitiveOp
from cthreads.ir.sites import site_of
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import entries_of, functions_of, is_cooperative, ops_in, walk
from cthreads.ir.types import element_of, type_of

Lanes = NDArray[Any]
Mask = NDArray[np.bool_]

BATCH_INVOCATIONS = 1 << 14
BATCH_PRIVATE_ELEMENTS = 1 << 23
_GARBAGE = 0x5A
"""Fills fresh memory, so that reading it before clearing it shows."""


class UndefinedBehaviour(Exception):
    """The IR did what no device defines. With checks on, that is a fault of the compiler."""


@dataclass(frozen=True)
class Outcome:
    fault: Exception | None
    printed: str


def interpret(
    module: ModuleOp,
    scalars: bytes,
    buffers: Sequence[memoryview],
    extent: abi.Extent,
    *,
    report_overflow: bool = False,
) -> Outcome:
    """Run the module's kernel over a grid of whole blocks, with bindings laid out as in `abi`."""
    (entry,) = entries_of(module)
    launch = _Launch(module, entry, scalars, buffers, extent, report_overflow)
    counts = [-(-size // span) for size, span in zip(extent, entry.span, strict=True)]
    private = sum(op.size.data for op in walk(entry) if isinstance(op, ops.PrivateOp))
    invocations = min(BATCH_INVOCATIONS, BATCH_PRIVATE_ELEMENTS // max(private, 1))
    step = max(1, invocations // prod(entry.workgroup_size))
    with np.errstate(all="ignore"):
        for first in range(0, prod(counts), step):
            groups = np.unravel_index(
                np.arange(first, min(first + step, prod(counts))), counts, "F"
            )
            _Batch(launch, groups).run(entry.body.block)
    return launch.outcome()


class _Launch:
    """What the batches share: the arguments, the earliest fault and the print log."""

    def __init__(
        self,
        module: ModuleOp,
        entry: ops.EntryOp,
        scalars: bytes,
        buffers: Sequence[memoryview],
        extent: abi.Extent,
        report_overflow: bool,
    ) -> None:
        self.entry, self.scalars, self.buffers, self.extent = entry, scalars, buffers, extent
        self.report_overflow = report_overflow
        self.is_cooperative = is_cooperative(entry)
        self.functions = {
            op.sym_name.data: op for op in functions_of(module) if isinstance(op, ops.FuncOp)
        }
        self.fault: tuple[abi.Site, abi.Event] | None = None
        self._print_sites: dict[KernelOp, int] = {}
        self._log = bytearray(abi.PRINT_LOG_BYTES)

    def print(self, op: ops.PrintOp, rows: Sequence[Sequence[Any]]) -> None:
        site = self._print_sites.setdefault(op, len(self._print_sites))
        record = struct.Struct(site_of(op).record_format)
        used, dropped = struct.unpack_from("<2I", self._log)
        for row in rows:
            if used >= abi.log_capacity(len(self._log)):
                dropped = 1
                break
            record.pack_into(self._log, abi.LOG_HEADER_BYTES + 4 * used, site, *row)
            used += record.size // 4
        struct.pack_into("<2I", self._log, 0, used, dropped)

    def outcome(self) -> Outcome:
        name = self.entry.sym_name.data
        sites = [site_of(op) for op in self._print_sites if isinstance(op, ops.PrintOp)]
        fault = self.fault[0].exception(name, self.fault[1]) if self.fault else None
        return Outcome(fault, abi.printed_text(name, sites, memoryview(self._log)))


class _Batch:
    """Some whole workgroups. Each `_op_` method runs one operation and returns its results."""

    def __init__(self, launch: _Launch, groups: Sequence[Lanes]) -> None:
        self.launch = launch
        size = launch.entry.workgroup_size
        self.count = len(groups[0]) * prod(size)
        self.lane = np.arange(self.count)
        self.group, within = np.divmod(self.lane, prod(size))
        local = [axis.astype(np.int32) for axis in np.unravel_index(within, size, "F")]
        group = [axis[self.group].astype(np.int32) for axis in groups]
        self.ids: dict[str, list[Lanes]] = {
            "local": local,
            "group": group,
            "global": [g * np.int32(n) + t for g, n, t in zip(group, size, local, strict=True)],
            "grid": [np.array([n], np.int32) for n in launch.extent],
        }
        self.active: Mask = np.ones(self.count, bool)
        self.running: Mask = self.active
        self.has_faulted: Mask = ~self.active
        self.values: dict[SSAValue, Lanes] = {}
        self.rows: dict[SSAValue, Lanes] = {}
        self.left: dict[type[KernelOp], list[Mask]] = {ops.ReturnOp: [~self.active]}
        self.call_depth = 0
        self._code: dict[Block, list[tuple[Callable[..., Any], KernelOp]]] = {}

    def run(self, block: Block) -> list[Lanes] | None:
        """The operands of the terminator, or None if no invocation reaches it."""
        if block not in self._code:
            self._code[block] = [(self._method(op), op) for op in ops_in(block)]
        values = self.values
        *body, (_, end) = self._code[block]
        for method, op in body:
            active = self.active
            results = method(op, *[values[operand] for operand in op.args])
            if self.active is not active and not self.active.any():
                return None
            if results:
                values.update(zip(op.results, results, strict=True))
        return [values[operand] for operand in end.args]

    def _method(self, op: KernelOp) -> Callable[..., Any]:
        name = "primitive" if isinstance(op, PrimitiveOp) else op.name.removeprefix("kernel.")
        method: Callable[..., Any] = getattr(self, f"_op_{name}")
        return method

    def _full(self, value: Lanes) -> Lanes:
        return value if len(value) == self.count else np.broadcast_to(value, (self.count,))

    def _nothing(self, op: KernelOp, *operands: Lanes) -> None:
        pass

    _op_barrier = _op_require = _op_yield = _op_repeat = _nothing

    # Numbers

    def _op_constant(self, op: ops.ConstantOp) -> list[Lanes]:
        return [np.array([op.value.data], type_of(op.results[0]).dtype)]

    def _op_argument(self, op: ops.ArgumentOp) -> list[Lanes]:
        scalar = type_of(op.results[0])
        stored = np.frombuffer(self.launch.scalars, abi.stored_as(scalar).dtype, 1, op.offset.data)
        return [stored.astype(scalar.dtype)]

    def _op_id(self, op: ops.IdOp) -> list[Lanes]:
        return [self.ids[op.kind.data][op.axis.data]]

    def _op_primitive(self, op: PrimitiveOp, *operands: Lanes) -> list[Lanes]:
        row = op.PRIMITIVE
        if row.result == "given":
            return [row.meaning(*operands, type_of(op.results[0]).dtype)]
        if row.divides and (self.active & (operands[1] == 0)).any():
            raise UndefinedBehaviour(f"{op.name} by zero")
        result = row.meaning(*operands)
        is_watched = self.launch.report_overflow and not self.call_depth
        if is_watched and row.overflows and result.dtype.kind == "i":
            self._report_overflow(op, self.active & row.overflows(*operands, result), operands)
        return [result]

    def _report_overflow(self, op: PrimitiveOp, lanes: Mask, operands: Sequence[Lanes]) -> None:
        if lanes.any():
            scalar, sign = type_of(op.results[0]), _SIGNS[op.PRIMITIVE.name]
            template = f"{sign} overflows {scalar}; on a device it wraps"
            types = (scalar,) * len(operands)
            site = abi.Site("OverflowError", template, types, frames_of(op.location))
            self._fault(site, lanes, operands)
            self._stop(lanes)

    def _op_call(self, op: ops.CallOp, *arguments: Lanes) -> list[Lanes] | None:
        body = self.launch.functions[op.callee.data].body.block
        self.values.update(zip(body.args, arguments, strict=True))
        self.call_depth += 1
        results = self._leavable([ops.ReturnOp], body)[0]
        self.call_depth -= 1
        return results

    # Memory. An array is a matrix, and `rows` gives each invocation its row.

    def _memory(self, op: ops.MemoryOp, matrix: Lanes, rows: Lanes) -> list[Lanes]:
        self.rows[op.results[0]] = rows
        return [matrix]

    def _op_buffer(self, op: ops.BufferOp) -> list[Lanes]:
        memory, element = self.launch.buffers[op.binding.data - 1], element_of(op.results[0])
        flat = np.frombuffer(memory, element.dtype, memory.nbytes // element.size)
        return self._memory(op, flat[None], np.zeros_like(self.lane))

    def _op_table(self, op: ops.TableOp) -> list[Lanes]:
        table = np.array([op.values.data], element_of(op.results[0]).dtype)
        return self._memory(op, table, np.zeros_like(self.lane))

    def _fresh(self, op: ops.SharedOp | ops.PrivateOp, rows: Lanes) -> list[Lanes]:
        shape, dtype = (rows[-1] + 1, op.size.data), element_of(op.results[0]).dtype
        return self._memory(op, np.full(shape, _GARBAGE, dtype), rows)

    def _op_shared(self, op: ops.SharedOp) -> list[Lanes]:
        return self._fresh(op, self.group)

    def _op_private(self, op: ops.PrivateOp) -> list[Lanes]:
        return self._fresh(op, self.lane)

    def _place(self, op: KernelOp, matrix: Lanes, index: Lanes, count: int) -> tuple[Lanes, Lanes]:
        columns = self._full(index)[self.active].astype(np.int64) & 0xFFFFFFFF
        if columns.max() + count > matrix.shape[1] or (count > 1 and (columns % count).any()):
            raise UndefinedBehaviour(f"{op.name} out of range at {frames_of(op.location)}")
        return self.rows[op.args[0]][self.active], columns

    def _op_load(self, op: ops.LoadOp, matrix: Lanes, index: Lanes) -> list[Lanes]:
        rows, columns = self._place(op, matrix, index, len(op.results))
        results = [np.zeros(self.count, matrix.dtype) for _ in op.results]
        for k, result in enumerate(results):
            result[self.active] = matrix[rows, columns + k]
        return results

    def _op_store(self, op: ops.StoreOp, matrix: Lanes, index: Lanes, *values: Lanes) -> None:
        rows, columns = self._place(op, matrix, index, len(values))
        for k, value in enumerate(values):
            matrix[rows, columns + k] = self._full(value)[self.active]

    def _op_clear(self, op: ops.ClearOp, matrix: Lanes) -> None:
        matrix[np.unique(self.rows[op.args[0]][self.active])] = 0

    def _op_variable(self, op: ops.VariableOp) -> list[Lanes]:
        return [np.zeros(self.count, element_of(op.results[0]).dtype)]

    def _op_get(self, op: ops.GetOp, variable: Lanes) -> list[Lanes]:
        return [variable.copy()]

    def _op_set(self, op: ops.SetOp, variable: Lanes, value: Lanes) -> None:
        np.copyto(variable, value, where=self.active)

    # Control flow

    def _op_if(self, op: ops.IfOp, condition: Lanes) -> list[Lanes] | None:
        before, arms = self.active, []
        after = np.zeros_like(before)
        for block, lanes in zip(op.blocks, (condition, ~condition), strict=True):
            self.active = before & lanes & self.running
            if self.active.any() and (values := self.run(block)) is not None:
                arms.append(values)
                after = after | self.active
        self.active = after & self.running
        if len(arms) < 2:
            return arms[0] if arms else None
        return [np.where(condition, first, second) for first, second in zip(*arms, strict=True)]

    def _leavable(
        self, exits: Sequence[type[KernelOp]], block: Block
    ) -> tuple[list[Lanes] | None, list[Mask]]:
        """Run a block, and say which invocations left it by each kind of exit."""
        for kind in exits:
            self.left.setdefault(kind, []).append(np.zeros(self.count, bool))
        values = self.run(block)
        return values, [self.left[kind].pop() for kind in exits]

    def _leave(self, op: ops.ExitOp) -> None:
        self.left[type(op)][-1] |= self.active
        self.active = np.zeros(self.count, bool)

    _op_break = _op_continue = _op_return = _leave

    def _op_scope(self, op: ops.ScopeOp) -> None:
        _, (returned,) = self._leavable([ops.ReturnOp], op.body.block)
        self.active = (self.active | returned) & self.running

    def _op_loop(self, op: ops.AnyLoopOp, *operands: Lanes) -> list[Lanes]:
        body, is_counted = op.body.block, isinstance(op, ops.ForOp)
        carried = list(operands[3 * is_counted :])
        finished = np.zeros(self.count, bool)
        if is_counted:
            counter, stop, step = (operand.astype(np.int64) for operand in operands[:3])
        while True:
            if is_counted:
                goes_on = np.where(step > 0, counter < stop, counter > stop)
                finished, self.active = finished | self.active & ~goes_on, self.active & goes_on
                self.values[body.args[0]] = counter.astype(np.int32)
                counter = counter + step
            if not self.active.any():
                break
            self.values.update(zip(op.carried, carried, strict=True))
            values, (broke, continued) = self._leavable([ops.BreakOp, ops.ContinueOp], body)
            again = self.active
            if values is not None:
                carried = [np.where(again, *pair) for pair in zip(values[1:], carried, strict=True)]
                again = again & values[0]
            finished = finished | broke | self.active & ~again
            self.active = (again | continued) & self.running
        self.active = finished & self.running
        return carried

    _op_for = _op_loop

    def _stop(self, lanes: Mask) -> None:
        self.running = self.running & ~lanes
        self.active = self.active & self.running

    def _op_halt(self, op: KernelOp) -> None:
        self._stop(self.active)

    _op_retire = _op_halt

    # Reports

    def _rows_of(self, lanes: Mask, values: Sequence[Lanes]) -> list[tuple[Any, ...]]:
        columns = (self._full(v)[lanes].tolist() for v in (*self.ids["global"], *values))
        return list(zip(*columns, strict=True))

    def _fault(self, site: abi.Site, lanes: Mask, values: Sequence[Lanes]) -> None:
        """Keep the earliest invocation's first fault."""
        lanes = lanes & ~self.has_faulted
        self.has_faulted = self.has_faulted | lanes
        if lanes.any():
            row = min(self._rows_of(lanes, values), key=lambda row: row[2::-1])
            event = abi.Event(0, row[:3], row[3:])
            if self.launch.fault is None or event.order < self.launch.fault[1].order:
                self.launch.fault = site, event
        if self.launch.is_cooperative:  # whatever its workgroup did next might only be an echo
            self._stop(np.isin(self.group, self.group[lanes]))

    def _op_check(self, op: ops.CheckOp, condition: Lanes, *values: Lanes) -> None:
        if (failing := self.active & ~condition).any():
            if op.error:
                self._fault(site_of(op), failing, values)
            self._stop(failing)

    def _op_fault(self, op: ops.FaultOp, *values: Lanes) -> None:
        self._fault(site_of(op), self.active, values)

    def _op_print(self, op: ops.PrintOp, *values: Lanes) -> None:
        self.launch.print(op, self._rows_of(self.active, values))


_SIGNS = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "floordiv": "{} // {}",
    "shl": "{} << {}",
    "neg": "-({})",
    "abs": "abs({})",
}
