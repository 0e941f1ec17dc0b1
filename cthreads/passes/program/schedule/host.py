"""The host's part of a function as it is built, and where each of the old function's values is.

A value is *on the host*, or in a *cell*, or it is *pending*: the result of an operation that has
been set aside for the next kernel of one invocation. Or it is pure, and is computed where needed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, SSAValue

from cthreads.abi import Limit, Scalar, stored_as
from cthreads.ir import ops
from cthreads.ir.analysis.aliasing import Aliasing
from cthreads.ir.builder import Builder, Index, name_value
from cthreads.ir.primitives import definition
from cthreads.ir.rewrite import ValueMap, clone
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import defining_op, reachable, walk
from cthreads.ir.types import F64, I32, INDEX, U32, ir_type, type_of
from cthreads.passes.program.base import allocate
from cthreads.passes.program.schedule.short_rows import ShortRows
from cthreads.passes.program.schedule.staging import Staging, host_can_compute, is_pure


@dataclass(frozen=True)
class Cell:
    """Element `index` of each row of a vector on the device, whose rows have `width` elements."""

    array: SSAValue
    index: int
    width: int
    type: Scalar


@dataclass
class Places:
    """Where the old function's values are, at one point of the new one."""

    on_host: ValueMap = field(default_factory=dict)
    cells: dict[SSAValue, Cell] = field(default_factory=dict)
    varying: tuple[SSAValue, ...] = ()
    """The counters and carried numbers of the host's loops around this point."""
    guesses: ValueMap = field(default_factory=dict)
    """For estimates: a typical value of each counter that the device keeps."""


class Host:
    """Builds the host's part of a function. `b` appends to it."""

    launch_pending: Callable[[Sequence[SSAValue], Sequence[Cell]], None]
    """Launches the pending operations, and puts some values in cells. The scheduler sets it."""

    def __init__(self, function: ops.EntryOp, max_workgroup: int, short_rows: ShortRows) -> None:
        self.function, self.max_workgroup, self.short_rows = function, max_workgroup, short_rows
        self.aliasing = Aliasing(function)
        self.staging = Staging(function, self.aliasing.may_overlap)
        self.b = Builder(Block(), function.location)
        self.places = Places()
        self.pending: list[KernelOp] = []
        self.launches: list[tuple[ops.EntryOp, ops.LaunchOp]] = []

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        """Append to a nested block, and forget afterwards what was found there."""
        outer = self.places
        varying = (*outer.varying, *block.args)
        self.places = Places(dict(outer.on_host), dict(outer.cells), varying, dict(outer.guesses))
        with self.b.inside(block):
            yield block
        self.places = outer

    def choose(
        self, condition: SSAValue, then: Callable[[], object], otherwise: Callable[[], object]
    ) -> None:
        """An `if` of the host's, with no results."""
        blocks, location = [Block(), Block()], self.b.location
        for block, arm in zip(blocks, (then, otherwise), strict=True):
            with self.inside(block):
                arm()
                self.b.add(ops.YieldOp)
            self.b.location = location
        self.b.add(ops.IfOp, [condition], (), blocks)

    def has(self, value: SSAValue) -> bool:
        return value in self.places.on_host

    def is_at_hand(self, value: SSAValue) -> bool:
        """Whether the host has a value, or can compute it without waiting for the device."""
        pending, seen = [value], {value}
        while pending:
            if not self.has(value := pending.pop()):
                op = defining_op(value)
                if value in self.places.cells or not is_pure(op) or not host_can_compute(op):
                    return False
                pending += set(op.args) - seen
                seen.update(op.args)
        return True

    def copy(self, op: KernelOp) -> None:
        """Run an operation whose operands are all on the host."""
        if isinstance(op, ops.ConstantOp):
            self.places.on_host[op.result] = self.b.constant(op.value.data, type_of(op.result))
            return
        clone(self.b, op, self.places.on_host)
        for result in op.results:
            name_value(self.places.on_host[result], result.name_hint or "")

    def value(self, old: SSAValue) -> SSAValue:
        """A value on the host, which waits for the device if it has to."""
        if not self.has(old):
            op, location = defining_op(old), self.b.location
            if old not in self.places.cells and is_pure(op) and host_can_compute(op):
                for operand in op.args:
                    self.value(operand)
                self.copy(op)
            else:
                self._fetch(self.cell(old), location)
            self.b.location = location
        return self.places.on_host[old]

    def _fetch(self, wanted: Cell, location: LocationAttr | None) -> None:
        """Bring the host a cell, and the others of its array with it."""
        self.flush_reports()  # or the host might use a value that a pending check would reject
        self.b.location = location
        numbers = self.fetched(wanted)
        for old, cell in self.places.cells.items():
            if cell.array is wanted.array:
                self.places.on_host.setdefault(old, self.b.convert(numbers[cell.index], cell.type))

    def fetched(self, cell: Cell) -> Sequence[SSAValue]:
        types = [ir_type(stored_as(cell.type))] * cell.width
        return self.b.add(ops.FetchOp, [cell.array], types).results

    def cell(self, old: SSAValue) -> Cell:
        """Where a value is on the device. If it is nowhere yet, a kernel puts it there."""
        self.put_in_cells([old])
        return self.places.cells[old]

    def put_in_cells(self, olds: Sequence[SSAValue]) -> None:
        if missing := [old for old in dict.fromkeys(olds) if old not in self.places.cells]:
            cells = self.new_cells([type_of(old) for old in missing])
            self.launch_pending(missing, cells)
            self.places.cells.update(zip(missing, cells, strict=True))

    def flush(self) -> None:
        """Launch the operations that have been set aside."""
        self.launch_pending((), ())

    def flush_reports(self) -> None:
        """Launch what has been set aside if it may fault or print, so that it does so first."""
        if any(isinstance(inner, ops.ReportOp) for op in self.pending for inner in walk(op)):
            self.flush()

    def new_cells(self, types: Sequence[Scalar], rows: Index = 1) -> list[Cell]:
        """A cell for each type. Those that are stored alike share an array."""
        stored = [stored_as(type_) for type_ in types]
        arrays = {
            held: allocate(self.b, "cells", held.dtype, [self.b.times(rows, stored.count(held))])
            for held in dict.fromkeys(stored)
        }
        return [
            Cell(arrays[held], stored[:k].count(held), stored.count(held), Scalar(type_.dtype))
            for k, (held, type_) in enumerate(zip(stored, types, strict=True))
        ]

    def handle_of(self, cell: Cell) -> SSAValue:
        """A view with no axes, from which the number can be read later."""
        return self.b.add(
            ops.ViewOp, [cell.array, self.b.index(cell.index)], [INDEX], rank=0
        ).result

    def rounded_if_varying(self, extent: SSAValue) -> SSAValue:
        """A grid's extent, rounded up to three binary digits if it changes in a loop of the host's.

        The launches then recur, and so need not be encoded anew in every round.
        """
        b = self.b
        if reachable([extent], _operands).isdisjoint(self.places.varying):
            return extent
        digits = b("top_bit", b.convert(b("max", extent, 4), U32))
        spare = b("sub", b("shl", b.index(1), b("sub", b.convert(digits, I32), 2)), 1)
        rounded = b("and", b("add", extent, spare), b("not", spare))
        return b("select", b("lt", extent, 1 << 30), rounded, extent)

    def limit(self, limit: Limit) -> SSAValue:
        if limit not in self.b.known:
            self.b.known[limit] = self.b.add(ops.LimitOp, (), [ir_type(F64)], limit=limit).result
        value: SSAValue = self.b.known[limit]
        return value

    def fetch_bounds(self, loop: ops.ForOp) -> tuple[SSAValue, SSAValue, SSAValue]:
        start, stop, step = map(self.value, loop.bounds)
        return start, stop, step


def _operands(value: SSAValue) -> Sequence[SSAValue]:
    return definition(value)[1]
