"""The schedule of a parallel loop that reduces columns, as `a.sum(axis=0)` and `x @ a` do.

Neighbouring rounds read neighbouring elements, so a workgroup for each round would make scattered
reads, and an invocation for each would leave the device mostly idle. Instead several invocations,
the *workers*, share each column. A launch leaves their partial results, and the next merges those
and goes on.

    for j { s = for i { s + a[i, j] }; y[j] = s }
    ->  for w, j { part[w, j] = for i in range(w, m, workers) { s + a[i, j] } }
        for j { y[j] = for w { s + part[w, j] } }
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from cthreads.ir import ops
from cthreads.ir.analysis.nests import Nest, contiguous_uses, nest_of, ops_before, steps_in
from cthreads.ir.effects import memory_written_by
from cthreads.ir.kinds import IdKind
from cthreads.ir.loops import never_breaks
from cthreads.ir.rewrite import clone, erase
from cthreads.ir.traversal import defining_op, ops_in, walk
from cthreads.ir.types import F64
from cthreads.passes.program.schedule.host import Cell, Host
from cthreads.passes.program.schedule.merging import Reductions, State
from cthreads.passes.program.schedule.outlining import KernelBuilder
from cthreads.passes.program.schedule.spreading import (
    GRID_BLOCK,
    axes_of,
    counted_loop,
    enter_round,
    product,
    spread,
    unravelled,
)


def reduces_columns(nest: Nest) -> bool:
    """Whether a round's steps are all reductions down columns.

    Nothing may be written until the last has ended, since every launch begins the round anew.
    """
    body = nest[-1].body.block
    steps, across = steps_in(body), nest[axes_of(nest)[-1]]
    if not steps or nest[0].results or not all(map(never_breaks, (*nest, *steps))):
        return False
    if any(step.parent is not body or not step.results for step in steps):
        return False
    repeated = [op for outer in (*ops_before(steps[-1]), steps[-1]) for op in walk(outer)]
    return (
        not any(map(memory_written_by, repeated))
        and not any(isinstance(op, ops.AllocateOp) for op in walk(nest[0]))
        and sum(contiguous_uses(across, step) for step in steps) > 0
    )


class Columns:
    """Launches a nest that `reduces_columns`: a kernel for each step, and one for the rest.

    `trips`, the rounds of each of its loops, and `workers`, for each column, are on the host.
    """

    def __init__(
        self, host: Host, nest: Nest, trips: Sequence[SSAValue], workers: SSAValue
    ) -> None:
        self._host, self._nest, self._trips, self._workers = host, nest, trips, workers
        self._columns = product(host.b, trips)
        self._partials: dict[ops.ForOp, list[Cell]] = {}

    def launch_all(self) -> None:
        invocations = self._host.b("mul", self._columns, self._workers)
        for step in steps_in(self._nest[-1].body.block):
            self._partials[step] = self._host.new_cells(Reductions(step).types, invocations)
            self._launch(invocations, step, "a grid with several invocations for each column")
        self._launch(self._columns, None, "a grid, which merges each column's partial results")

    def _launch(self, invocations: SSAValue, last: ops.ForOp | None, reason: str) -> None:
        """A kernel that runs each round up to the step `last`, or else to its end."""
        kernel = KernelBuilder(self._host, self._nest[0].location)
        kernel.capture(self._nest[0])
        b, columns = kernel.b, kernel.number(self._columns)
        invocation, lengths = b.id(IdKind.GLOBAL, 0), [*map(kernel.number, self._trips)]

        def run() -> None:
            column = b("rem", invocation, columns) if last else invocation
            round_ = unravelled(b, column, axes_of(self._nest), lengths)
            enter_round(b, self._nest, round_, kernel.values)
            for op in ops_in(self._nest[-1].body.block)[:-1]:
                if last is not None and op is last:
                    state = self._reduce_share(kernel, last, b("quot", invocation, columns))
                    kernel.store(self._partials[last], state, invocation)
                    return
                if isinstance(op, ops.ForOp) and op in self._partials:
                    self._merge(kernel, op, column)
                else:
                    clone(b, op, kernel.values)

        b.branch(b("lt", invocation, kernel.number(invocations)), run)
        kernel.launch(GRID_BLOCK, [invocations], reason, self._host.b.convert(invocations, F64))

    def _reduce_share(self, kernel: KernelBuilder, step: ops.ForOp, worker: SSAValue) -> State:
        clone(kernel.b, step, kernel.values)
        copy = defining_op(kernel.values[step.results[0]])
        assert isinstance(copy, ops.ForOp)
        nest, workers = nest_of(copy, kernel.may_overlap), kernel.number(self._workers)
        state, _ = spread(kernel.b, nest, Reductions(copy), worker, workers)
        erase(copy)
        return state

    def _merge(self, kernel: KernelBuilder, step: ops.ForOp, column: SSAValue) -> None:
        """Give the step its results, from the partial ones."""
        b, reductions = kernel.b, Reductions(step)
        initial = [kernel.values[value] for value in step.initial]

        def take(worker: SSAValue, state: State) -> tuple[None, State]:
            row = b("add", b("mul", worker, kernel.number(self._columns)), column)
            partial = [kernel.load(cell, row) for cell in self._partials[step]]
            return None, reductions.merged(b, state, partial)

        bounds = 0, kernel.number(self._workers), 1
        state = counted_loop(b, bounds, reductions.start(b, initial), take)
        kernel.values.update(zip(step.results, reductions.finish(b, initial, state), strict=True))
