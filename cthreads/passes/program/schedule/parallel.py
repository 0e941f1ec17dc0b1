"""The schedules of a parallel loop outside all kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from cthreads.abi import Limit
from cthreads.ir import ops
from cthreads.ir.analysis.nests import Nest, contiguous_uses, nest_of, steps_in
from cthreads.ir.kinds import IdKind
from cthreads.ir.loops import never_breaks, trip_count
from cthreads.ir.primitives import constant_of
from cthreads.ir.rewrite import clone_body, erase
from cthreads.ir.traversal import walk
from cthreads.ir.types import F64, I32
from cthreads.passes.program.schedule.columns import Columns, reduces_columns
from cthreads.passes.program.schedule.costs import ROW_WORKGROUP, Costs, whole_device
from cthreads.passes.program.schedule.host import Cell, Host
from cthreads.passes.program.schedule.merging import Reductions, State
from cthreads.passes.program.schedule.outlining import KernelBuilder, private_shape
from cthreads.passes.program.schedule.privatizing import Privatization
from cthreads.passes.program.schedule.sharing import (
    can_share,
    has_steps,
    share,
    share_rows,
    use_workspaces,
)
from cthreads.passes.program.schedule.spreading import (
    GRID_BLOCK,
    Round,
    alignment_shift,
    axes_of,
    counted_loop,
    enter_round,
    product,
    spread,
    unravelled,
)

REDUCING_WORKGROUP = 256
SHARE_OF_A_LAUNCH = 1 / 8
"""An invocation of a reduction takes rounds for at least this much of a launch's cost."""
NARROW_AXIS = 32
"""If the last axis is shorter, a grid counts all rounds along x, so that no lanes are idle."""
BUSY_SHARE = 1 / 16
"""A grid of this much of `Limit.FULL_GRID` is worth more than sharing its rounds' steps."""
COLUMN_WAVES = 2.0
"""The workers on all columns together make at most so many full grids."""
ROW_WAVES = 4
"""With a workspace or a partial result for each row, a launch has at most so many full grids."""
WORKSPACE_BYTES = float(1 << 28)
_MOST = float(I32.limits[1])


def checked_trips(host: Host, loop: ops.ForOp) -> SSAValue:
    """The number of a loop's rounds, on the host."""
    b, (start, stop, step) = host.b, host.fetch_bounds(loop)
    trips = trip_count(b, start, stop, step)
    if constant_of(step) != 1 or constant_of(start) is None or (constant_of(start) or 0) < 0:
        text = f"this loop has more than {I32.limits[1]} rounds"
        b.add(ops.CheckOp, [b("le", 0, trips)], template=text, error="OverflowError")
    return trips


class ParallelLoop:
    """Schedules one loop, and the nest that it begins. Its results go to `cells`."""

    def __init__(self, host: Host, loop: ops.ForOp, cells: Sequence[Cell]) -> None:
        self._host, self._b, self._cells = host, host.b, cells
        self._loop, self._nest = loop, nest_of(loop, host.aliasing.may_overlap)
        self._trips = [checked_trips(host, each) for each in self._nest]
        self._costs = Costs(host)
        self._rounds = self._costs.rounds(self._nest)
        self._row_size = min(ROW_WORKGROUP, host.max_workgroup)

    def schedule(self, on_host: Callable[[], None]) -> None:
        """`on_host` schedules the loop as one of the host's, round by round."""
        host, b, nest, costs = self._host, self._b, self._nest, self._costs
        if len(nest) > 2:
            rows = b("div", self._rounds, self._at_least_one(self._trips[axes_of(nest)[-1]]))
            text = f"these loops have more than {I32.limits[1]} rows"
            b.add(ops.CheckOp, [b("le", rows, _MOST)], template=text, error="OverflowError")
        steps = [step for step in steps_in(nest[-1].body.block) if has_steps(step)]
        if not steps:
            self._by_invocations()
            return
        launching = costs.of_nest_round(nest, whole_device(host.limit(Limit.LAUNCH_COST)))
        from_host = b("mul", self._rounds, launching)
        if reduces_columns(nest):
            self._by_columns_if_long(from_host, lambda: self._with_steps(steps, from_host, on_host))
        else:
            self._with_steps(steps, from_host, on_host)

    def _by_columns_if_long(self, from_host: SSAValue, otherwise: Callable[[], None]) -> None:
        """Share each column among workers, if that fills the device and beats `from_host`.

        With more workers than the square root of a column's length, merging would take the longest.
        """
        host, b, costs = self._host, self._b, self._costs
        length, full = costs.widest_step(self._nest), host.limit(Limit.FULL_GRID)
        room = b("div", b("mul", full, COLUMN_WAVES), self._at_least_one(self._rounds))
        workers = b("floor", costs.least([room, b("sqrt", self._at_least_one(length))]))
        turns = b("div", length, self._at_least_one(workers))
        suits = [
            b("le", 2.0, workers),
            b("le", full, b("mul", self._rounds, length)),
            b("le", b("add", turns, workers), from_host),
        ]

        def by_columns() -> None:
            Columns(host, self._nest, self._trips, b.convert(workers, I32)).launch_all()

        host.choose(b.all(suits), by_columns, otherwise)

    def _with_steps(
        self, steps: Sequence[ops.ForOp], from_host: SSAValue, on_host: Callable[[], None]
    ) -> None:
        host, b, nest, costs = self._host, self._b, self._nest, Costs(self._host)
        are_few = b("lt", from_host, costs.by_rows(nest))
        suits_rows = b("le", host.limit(Limit.WIDE_ROW), costs.widest_step(nest))
        if sum(contiguous_uses(nest[axes_of(nest)[-1]], step) for step in steps) >= 0:
            # Neighbouring invocations would read neighbouring elements, if there are enough.
            enough = b("mul", host.limit(Limit.FULL_GRID), BUSY_SHARE)
            suits_rows = b("and", suits_rows, b("lt", self._rounds, enough))
        host.choose(
            suits_rows, lambda: host.choose(are_few, on_host, self._by_rows), self._by_invocations
        )

    def _at_least_one(self, number: SSAValue) -> SSAValue:
        return self._costs.greatest([self._b.convert(number, F64), self._b.constant(1.0, F64)])

    def _by_invocations(self) -> None:
        if copies := Privatization(self._host, self._nest):
            is_worthwhile = copies.is_worthwhile(self._rounds)
            self._host.choose(is_worthwhile, lambda: self._strided(copies), self._without_copies)
        else:
            self._without_copies()

    def _without_copies(self) -> None:
        allocations = [op for op in walk(self._loop) if isinstance(op, ops.AllocateOp)]
        if not self._cells and never_breaks(self._loop) and all(map(private_shape, allocations)):
            on_grid(self._host, self._nest, self._trips, self._rounds, "a grid", self._copy_round)
        elif self._cells and can_share(self._loop):
            b, size = self._b, min(REDUCING_WORKGROUP, self._host.max_workgroup)
            one_launch = b("mul", self._host.limit(Limit.LAUNCH_COST), float(size))
            is_small = b("le", self._rounds, one_launch)
            self._host.choose(is_small, lambda: self._in_one_workgroup(size), self._strided)
        else:
            self._strided()

    def _copy_round(self, kernel: KernelBuilder, round_: Round) -> None:
        enter_round(kernel.b, self._nest, round_, kernel.values)
        clone_body(kernel.b, self._nest[-1].body.block, kernel.values)

    def _in_one_workgroup(self, size: int) -> None:
        kernel = KernelBuilder(self._host, self._loop.location)
        kernel.store(self._cells, kernel.add(self._loop).results)
        share(kernel, size)
        kernel.launch((size, 1, 1), [size], "one workgroup, for a short reduction", self._rounds)

    def _workers(
        self, kernel: KernelBuilder, wanted: SSAValue, most: SSAValue, unit: int
    ) -> SSAValue:
        """How many workgroups to launch, each with room for `unit` workers' allocations."""
        b = self._b
        needed = self._at_least_one(b("mul", kernel.workspace_bytes(), float(unit)))
        for bound in (most, b("div", b.constant(WORKSPACE_BYTES, F64), needed)):
            wanted = b("select", b("lt", bound, wanted), bound, wanted)
        return self._host.rounded_if_varying(b.convert(self._at_least_one(b("ceil", wanted)), I32))

    def _strided(self, copies: Privatization | None = None) -> None:
        """A bounded number of invocations, each of which takes several rounds."""
        host, size = self._host, min(REDUCING_WORKGROUP, self._host.max_workgroup)
        kernel = KernelBuilder(host, self._loop.location)
        loop = kernel.add(self._loop)
        assert isinstance(loop, ops.ForOp)
        least = self._b("mul", host.limit(Limit.LAUNCH_COST), SHARE_OF_A_LAUNCH)
        merges = self._cells or copies
        each = self._b("mul", self._at_least_one(least), float(size)) if merges else float(size)
        most = self._b("div", host.limit(Limit.FULL_GRID), float(size))
        groups = self._workers(kernel, self._b("div", self._rounds, each), most, size)
        invocations = self._b("mul", groups, size)
        b, reductions = kernel.b, Reductions(loop)
        worker = b.before(loop).id(IdKind.GLOBAL, 0)
        kernel.use_workspace_unless_private(worker, invocations)
        nest, reason = nest_of(loop, kernel.may_overlap), "a grid whose invocations take turns"
        if copies:
            copies.apply(kernel, loop, size)
            reason += ", and add in shared memory"
        state, _ = spread(b, nest, reductions, worker, b.id(IdKind.GRID, 0))
        state = reductions.across_workgroup(b, state, size)
        self._finish(kernel, loop, state, size, groups, reason)

    def _by_rows(self) -> None:
        host, size, most_runs = self._host, self._row_size, dict[SSAValue | None, int]()
        kernel = KernelBuilder(host, self._loop.location)
        loop = kernel.add(self._loop)
        assert isinstance(loop, ops.ForOp)
        reason = "a workgroup for each row"
        if short := host.short_rows.tile_for(self._nest[-1], host.max_workgroup):
            length, (size, runs) = short
            most_runs[kernel.values[length]] = runs
            reason += ", which stays in registers"
        most = self._b("div", host.limit(Limit.FULL_GRID), size / ROW_WAVES)
        is_bounded = bool(self._cells) or any(isinstance(op, ops.AllocateOp) for op in walk(loop))
        cap = most if is_bounded else self._b.constant((1 << 30) // size, F64)
        groups = self._workers(kernel, self._rounds, cap, 1)
        b, nest, reductions = kernel.b, nest_of(loop, kernel.may_overlap), Reductions(loop)
        worker = b.before(loop).id(IdKind.GROUP, 0)
        has_workspace = use_workspaces(kernel, nest[-1].body.block, worker, groups)
        state, body = spread(b, nest, reductions, worker, kernel.number(groups))
        share_rows(kernel, body, size, most_runs, do_rows_meet=has_workspace)
        self._finish(kernel, loop, state, size, groups, reason)

    def _finish(
        self,
        kernel: KernelBuilder,
        loop: ops.ForOp,
        state: State,
        size: int,
        groups: SSAValue,
        reason: str,
    ) -> None:
        """Launch a kernel whose workgroups each have a state, and then one that merges those."""
        host, b, reductions = self._host, kernel.b, Reductions(self._loop)
        partials = host.new_cells(reductions.types, groups) if self._cells else []
        if partials:
            is_first = b("eq", b.id(IdKind.LOCAL, 0), 0)
            b.branch(is_first, lambda: kernel.store(partials, state, b.id(IdKind.GROUP, 0)))
        erase(loop)
        kernel.launch((size, 1, 1), [self._b("mul", groups, size)], reason, self._rounds)
        if not partials:
            return
        merging = KernelBuilder(host, self._loop.location)
        size = min(REDUCING_WORKGROUP, host.max_workgroup)
        b, initial = merging.b, [merging.value(value) for value in self._loop.initial]

        def take(group: SSAValue, state: State) -> tuple[None, State]:
            return None, reductions.merged(b, state, [merging.load(c, group) for c in partials])

        t = b.id(IdKind.LOCAL, 0)
        state = counted_loop(
            b, (t, merging.number(groups), size), reductions.start(b, initial), take
        )
        results = reductions.finish(b, initial, reductions.across_workgroup(b, state, size))
        b.branch(b("eq", t, 0), lambda: merging.store(self._cells, results))
        merging.launch((size, 1, 1), [size], "one workgroup, which merges partial results")


def on_grid(
    host: Host,
    nest: Nest,
    trips: Sequence[SSAValue],
    work: SSAValue,
    reason: str,
    copy_round: Callable[[KernelBuilder, Round], None],
    outer: ops.ForOp | None = None,
) -> None:
    """Launch an invocation for each round of a nest, which stands in `outer` if that is given."""
    b, axes = host.b, axes_of(nest)

    def launch(groups_of_axes: Sequence[Sequence[int]]) -> None:
        kernel = KernelBuilder(host, nest[0].location)
        kernel.capture(outer or nest[0])
        extents = [product(b, [trips[depth] for depth in group]) for group in groups_of_axes]
        inner, lengths = kernel.b, [kernel.number(each) for each in trips]
        is_along_x = groups_of_axes[0] == axes[-1:]
        shift = alignment_shift(nest[axes[-1]], nest[-1]) if is_along_x else 0
        ids = [inner.id(IdKind.GLOBAL, axis) for axis in range(len(extents))]
        tests = [inner("le", shift, ids[0])] if shift else []
        ids[0] = inner("sub", ids[0], shift)
        tests += [inner("lt", i, kernel.number(n)) for i, n in zip(ids, extents, strict=True)]

        def run() -> None:
            pairs = zip(ids, groups_of_axes, strict=True)
            parts = [unravelled(inner, number, group, lengths) for number, group in pairs]
            copy_round(kernel, {depth: k for part in parts for depth, k in part.items()})

        inner.branch(inner.all(tests), run)
        extents[0] = b("add", extents[0], shift)
        kernel.launch(GRID_BLOCK, [*map(host.rounded_if_varying, extents)], reason, work)

    if len(nest) == 1:
        launch([axes])
        return
    rounds = Costs(host).rounds(nest)
    is_narrow = b(
        "and", b("lt", trips[axes[-1]], NARROW_AXIS), b("lt", rounds, _MOST - GRID_BLOCK[0])
    )
    along_each = [group for group in (axes[-1:], axes[-2:-1], axes[:-2]) if group]
    host.choose(is_narrow, lambda: launch([axes]), lambda: launch(along_each))
