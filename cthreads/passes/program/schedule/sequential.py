"""The schedules by which the device runs a sequential loop.

Drivers reset a device whose kernel runs for seconds, and Ctrl-C cannot stop one. So the loop runs
in *pieces*, each a launch of so many rounds, and the host waits for one before it starts the next.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import Block, SSAValue

from cthreads.abi import Limit
from cthreads.ir import ops
from cthreads.ir.analysis.nests import Nest, nest_of, only_loop_in, ops_before, steps_in
from cthreads.ir.builder import Builder
from cthreads.ir.kinds import LoopOrder
from cthreads.ir.rewrite import clone, clone_body
from cthreads.ir.traversal import ops_in, walk
from cthreads.ir.types import BOOL, F64, I32, INDEX
from cthreads.passes.program.parallelize import WHILE_REASON
from cthreads.passes.program.schedule.costs import (
    ONE_INVOCATION,
    REPLAY_GAIN,
    Costs,
    whole_device,
    workgroup_of,
)
from cthreads.passes.program.schedule.host import Cell, Host
from cthreads.passes.program.schedule.merging import State
from cthreads.passes.program.schedule.outlining import KernelBuilder, private_shape
from cthreads.passes.program.schedule.parallel import checked_trips, on_grid
from cthreads.passes.program.schedule.sharing import has_steps, share
from cthreads.passes.program.schedule.spreading import Round, counted_loop, enter_round

FIRST_PIECE = 512
"""A `while` on one invocation first runs so many rounds, by which the host learns if it is long."""


class SequentialLoop:
    """Schedules one loop. Its results go to `cells`."""

    def __init__(self, host: Host, loop: ops.AnyLoopOp, cells: Sequence[Cell]) -> None:
        self._host, self._b, self._loop, self._cells = host, host.b, loop, cells
        self._trips = checked_trips(host, loop) if isinstance(loop, ops.ForOp) else None
        self._costs = Costs(host)
        self._size = host.max_workgroup if any(map(has_steps, ops_in(loop.body.block))) else 1

    def schedule(self, on_host: Callable[[], None]) -> None:
        """`on_host` schedules the loop as one of the host's, round by round."""
        host, b, loop = self._host, self._b, self._loop
        is_private = all(private_shape(op) for op in walk(loop) if isinstance(op, ops.AllocateOp))
        if ops.order_of(loop) is LoopOrder.INTERCHANGEABLE and is_private:
            self._interchanged(on_host)
            return
        cost = self._costs.of_round(
            loop, workgroup_of(self._size) if self._size > 1 else ONE_INVOCATION
        )
        if not any(isinstance(op, ops.AnyLoopOp) for op in walk(loop)[1:]):
            self._in_one_workgroup(cost)
            return
        suits_device = b("le", cost, host.limit(Limit.PIECE_COST))
        if self._size > 1:
            suits_device = b("and", suits_device, b("le", cost, self._round_from_host()))
        host.choose(suits_device, lambda: self._in_one_workgroup(cost), on_host)

    def _round_from_host(self) -> SSAValue:
        """The cost of a round if the host launches its steps."""
        launch = self._host.limit(Limit.LAUNCH_COST)
        if self._host.staging.can_repeat(self._loop):
            launch = self._b("div", launch, REPLAY_GAIN)
        return self._costs.of_round(self._loop, whole_device(launch))

    def _in_pieces(
        self, cost: SSAValue, launch: Callable[[SSAValue, SSAValue], Cell | None]
    ) -> None:
        """`launch` takes a piece's first round and its end, and gives a cell that says to go on.

        A `while` has no counter, so there `first` is the length of the piece before.
        """
        host, b, trips = self._host, self._b, self._trips
        one = b.constant(1.0, F64)
        rounds = self._costs.greatest([b("div", host.limit(Limit.PIECE_COST), cost), one])
        length = b.convert(rounds, I32)
        with host.inside(Block(arg_types=[INDEX])) as body:
            first = body.args[0]
            if trips is not None:
                length = b("min", length, b("sub", trips, first))
            elif self._size == 1:
                length = b("select", b("eq", first, 0), b("min", length, FIRST_PIECE), length)
            end = b("add", first, length)
            flag = launch(first, end)
            b.location = self._loop.location

            def goes_on() -> list[SSAValue]:
                return [
                    b.convert(host.fetched(flag)[flag.index], BOOL)
                    if flag
                    else b.constant(True, BOOL)
                ]

            has_more = b.constant(True, BOOL) if trips is None else b("lt", end, trips)
            (again,) = b.branch(has_more, goes_on, lambda: [b.constant(False, BOOL)]).results
            b.add(ops.LoopConditionOp, [again, length if trips is None else end])
        b.add(ops.LoopOp, [b.index(0)], [INDEX], [body])

    def _in_one_workgroup(self, cost: SSAValue) -> None:
        host, loop, size = self._host, self._loop, self._size
        if self._cells:
            host.launch_pending(loop.initial, self._cells)
        (flag,) = host.new_cells([BOOL])

        def launch(first: SSAValue, end: SSAValue) -> Cell:
            kernel = KernelBuilder(host, loop.location)
            kernel.capture(loop, only_for_body=True)
            b, bounds = kernel.b, (kernel.number(first), kernel.number(end), 1)
            numbering = [*map(kernel.value, loop.bounds)] if isinstance(loop, ops.ForOp) else []

            def run(round_: SSAValue, state: State) -> tuple[SSAValue, State]:
                counter = [_counter(b, numbering, round_)] if numbering else []
                kernel.values.update(zip(loop.body.block.args, (*counter, *state[1:]), strict=True))
                after = clone_body(b, loop.body.block, kernel.values)
                return after[0], after

            start = [b.constant(True, BOOL), *map(kernel.load, self._cells)]
            kernel.store([flag, *self._cells], counted_loop(b, bounds, start, run))
            kernel.note_allocations(loop)
            work = self._b("mul", self._b.convert(self._b("sub", end, first), F64), cost)
            if size > 1:
                share(kernel, size)
                kernel.launch((size, 1, 1), [size], "one workgroup, which runs the loop", work)
            else:
                kernel.use_workspace_unless_private(0, 1)
                why = loop.reason.data if isinstance(loop, ops.OrderedForOp) and loop.reason else ""
                serial = why or (WHILE_REASON if self._trips is None else "")
                if self._trips is None:  # only the piece before is known to have run in full
                    work = self._b("mul", self._b.convert(first, F64), cost)
                kernel.launch((1, 1, 1), [1], "one invocation, which runs the loop", work, serial)
            return flag

        self._in_pieces(cost, launch)

    def _interchanged(self, on_host: Callable[[], None]) -> None:
        """If the nest holds further parallel loops, the host's launches may use those better."""
        host, loop, may_overlap = self._host, self._loop, self._host.aliasing.may_overlap
        assert isinstance(loop, ops.OrderedForOp) and loop.depth is not None
        inner = only_loop_in(loop, loop, may_overlap)
        assert inner is not None
        nest = nest_of(inner, may_overlap)[: loop.depth.data]
        if not steps_in(nest[-1].body.block):
            self._in_each_invocation(loop, nest)
            return
        alone = self._costs.of_nest_round([loop, *nest], ONE_INVOCATION)
        is_quicker = self._b("le", alone, self._round_from_host())
        host.choose(is_quicker, lambda: self._in_each_invocation(loop, nest), on_host)

    def _in_each_invocation(self, loop: ops.ForOp, nest: Nest) -> None:
        """A grid for the parallel nest, and the sequential loop inside it."""
        host = self._host
        trips, rounds = [checked_trips(host, each) for each in nest], self._costs.rounds(nest)
        turns = self._b("div", rounds, host.limit(Limit.FULL_GRID))
        turns = self._costs.greatest([turns, self._b.constant(1.0, F64)])
        cost = self._b("mul", turns, self._costs.of_nest_round([loop, *nest], ONE_INVOCATION))

        def launch(first: SSAValue, end: SSAValue) -> None:
            def copy_round(kernel: KernelBuilder, round_: Round) -> None:
                b, copies = kernel.b, kernel.values

                def run(step: SSAValue, state: State) -> tuple[None, State]:
                    copies[loop.counter] = _counter(b, [copies[v] for v in loop.bounds], step)
                    for op in ops_before(nest[0]):
                        clone(b, op, copies)
                    enter_round(b, nest, round_, copies)
                    clone_body(b, nest[-1].body.block, copies)
                    return None, state

                counted_loop(b, (kernel.number(first), kernel.number(end), 1), [], run)

            reason = "a grid, each invocation of which runs the sequential loop"
            on_grid(host, nest, trips, rounds, reason, copy_round, loop)

        self._in_pieces(cost, launch)


def together_if_short(
    host: Host, loops: Sequence[ops.ForOp], one_by_one: Callable[[], None]
) -> None:
    """Run consecutive parallel loops in one workgroup, if that costs less than their launches."""
    b, size, costs = host.b, host.max_workgroup, Costs(host)
    b.location, cost = loops[0].location, b.zero(F64)
    for loop in loops:
        checked_trips(host, loop)
        cost = b("add", cost, costs.of_loop(loop, workgroup_of(size)))

    def together() -> None:
        kernel = KernelBuilder(host, loops[0].location)
        for loop in loops:
            kernel.add(loop)
        share(kernel, size)
        kernel.launch((size, 1, 1), [size], "one workgroup, for several short loops", cost)

    launches = b("mul", host.limit(Limit.LAUNCH_COST), (len(loops) - 1) / REPLAY_GAIN)
    host.choose(b("le", cost, launches), together, one_by_one)


def _counter(b: Builder, bounds: Sequence[SSAValue], round_: SSAValue) -> SSAValue:
    start, _, step = bounds
    return b("add", b("mul", round_, step), start)
