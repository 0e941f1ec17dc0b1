"""An outermost parallel loop with atomic additions: questions about it, and copying parts of it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import cast

from xdsl.ir import Block, SSAValue

from cthreads.ir import ops
from cthreads.ir.analysis.aliasing import Aliasing
from cthreads.ir.analysis.nests import is_parallel
from cthreads.ir.analysis.slicing import Slice
from cthreads.ir.builder import Builder
from cthreads.ir.effects import memory_written_by
from cthreads.ir.loops import never_breaks
from cthreads.ir.rewrite import ValueMap, clone
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, is_inside, ops_in, walk
from cthreads.passes.program.base import is_addition, parallel_loops

Loops = tuple[ops.ForOp, ...]
"""The outermost first."""


def additions_in(root: KernelOp) -> list[ops.AtomicOp]:
    return [op for op in walk(root) if isinstance(op, ops.AtomicOp) and is_addition(op)]


class Overlap:
    """Alias analysis that also knows what `program.apart` says of rows."""

    def __init__(self, function: ops.EntryOp) -> None:
        self._aliasing = Aliasing(function)
        self._apart = {frozenset(op.args) for op in walk(function) if isinstance(op, ops.ApartOp)}

    def may_meet(self, first: ops.AccessOp, second: ops.AccessOp) -> bool:
        if first.array is not second.array:
            return self._aliasing.may_overlap(first.array, second.array)
        rows = frozenset((*first.indices[:1], *second.indices[:1]))
        return len(rows) < 2 or rows not in self._apart


class Nest:
    """What it says of accesses holds for the loop as it was when this was made."""

    def __init__(self, b: Builder, loop: ops.ForOp, overlap: Overlap) -> None:
        self.b, self.loop = b, loop
        self.order = {op: k for k, op in enumerate(walk(loop))}
        accesses = [op for op in self.order if isinstance(op, ops.AccessOp)]
        self._near = {op: [x for x in accesses if overlap.may_meet(op, x)] for op in accesses}

    def additions(self) -> list[ops.AtomicOp]:
        """Those that are left of its own, to arrays whose lengths are known."""
        own = (op for op in additions_in(self.loop) if op in self.order)
        return [op for op in own if isinstance(op.array.owner, ops.AllocateOp | ops.BufferOp)]

    def holds(self, value: SSAValue) -> bool:
        return is_inside(value, self.loop)

    def rivals_of(self, addition: ops.AtomicOp) -> list[ops.AccessOp]:
        """The accesses that may touch an addition's array, and do not commute with it."""
        return [op for op in self._near[addition] if not is_addition(op)]

    def writes_near(self, load: ops.LoadOp) -> list[ops.AccessOp]:
        return [op for op in self._near[load] if memory_written_by(op)]

    def loops_around(self, op: KernelOp) -> Loops:
        """A `while` is among them, as a loop that is not parallel."""
        around = [o for o in ancestors(op) if o in self.order and isinstance(o, ops.AnyLoopOp)]
        return cast("Loops", tuple(reversed(around)))

    def is_fixed(self, loop: ops.ForOp) -> bool:
        """Whether a loop is parallel, and has the same rounds throughout the nest."""
        return is_parallel(loop) and never_breaks(loop) and not any(map(self.holds, loop.bounds))

    def slice_for(self, additions: Sequence[ops.AtomicOp]) -> Slice | None:
        """What some additions in the same loops need, with the checks on their way.

        None if that has any other loop, or anything that a copy could not do again.
        """
        path = self.loops_around(additions[0])
        checks = (op for op in self.order if isinstance(op, ops.CheckOp))
        needed = Slice([*additions, *(op for op in checks if {*self.loops_around(op)} <= {*path})])
        for op in needed.ops.intersection(self.order):
            if isinstance(op, ops.AnyLoopOp):
                if op not in path or not needed.values.isdisjoint(op.carried):
                    return None
            elif isinstance(op, ops.AllocateOp) or (op not in additions and memory_written_by(op)):
                return None
        return needed

    def loads_in(self, needed: Slice) -> list[ops.LoadOp]:
        return [op for op in self.order if isinstance(op, ops.LoadOp) and op in needed.ops]


class SliceCopy:
    """Copies a slice of a nest. `counters` has values for the loops that run only one round.

    `totals` has a variable for each addition that is to be summed there instead.
    """

    def __init__(
        self, b: Builder, needed: Slice, counters: ValueMap, totals: dict[KernelOp, SSAValue]
    ) -> None:
        self._b, self._needed, self._totals = b, needed, totals
        self._values = dict(counters)

    def op(self, op: KernelOp) -> None:
        b, values = self._b, self._values
        if total := self._totals.get(op):
            b.set(total, b("add", b.get(total), values.get(op.args[-1], op.args[-1])))
        elif isinstance(op, ops.ForOp) and op.counter in values:
            self._block(op.body.block)
        elif isinstance(op, ops.ForOp):
            parallel_loops(b, [op.bounds], partial(self._round, op))
        elif isinstance(op, ops.IfOp):
            kept = [k for k, result in enumerate(op.results) if result in self._needed.values]
            arms = (partial(self._block, block, kept) for block in op.blocks)
            results = b.branch(values.get(op.condition, op.condition), *arms).results
            values.update(zip((op.results[k] for k in kept), results, strict=True))
        else:
            clone(b, op, values)

    def _round(self, loop: ops.ForOp, counters: Sequence[SSAValue]) -> None:
        (self._values[loop.counter],) = counters
        self._block(loop.body.block)

    def _block(self, block: Block, kept: Collection[int] = ()) -> list[SSAValue]:
        *body, end = ops_in(block)
        for op in body:
            if op in self._needed.ops:
                self.op(op)
        return [self._values.get(end.args[k], end.args[k]) for k in kept]
