"""In a kernel: giving the rounds of a parallel nest to the invocations, or to the workgroups.

A nest's loops are *axes*. The last is the one along which neighbouring rounds touch neighbouring
elements.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import takewhile

from xdsl.ir import Block, SSAValue

from cthreads.ir import ops
from cthreads.ir.analysis.nests import Nest, contiguous_uses, ops_before
from cthreads.ir.builder import Builder, Index
from cthreads.ir.effects import is_speculatable, memory_written_by
from cthreads.ir.loops import never_breaks, trip_count
from cthreads.ir.primitives import constant_of, definition
from cthreads.ir.rewrite import ValueMap, clone
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ops_in, walk
from cthreads.ir.types import BOOL, INDEX
from cthreads.passes.program.schedule.merging import Reductions, State

GRID_BLOCK = (64, 1, 1)
"""`widen` regroups a grid's invocations as suits their accesses."""
RUN = 4
"""How many neighbouring rounds a worker takes together, so that their accesses can merge."""
MAX_RUN_BODY = 64
ALIGNMENT = 32
"""In elements: a subgroup's stores should start where a line of the cache does."""

Round = dict[int, SSAValue]
"""For each loop of a nest, by its depth, the number of the round."""


def axes_of(nest: Nest) -> list[int]:
    """The depths of a nest's loops, in the order of its axes."""
    depths = range(len(nest))
    last = max(reversed(depths), key=lambda depth: contiguous_uses(nest[depth], nest[-1]))
    return [*(depth for depth in depths if depth != last), last]


def product(b: Builder, numbers: Sequence[SSAValue]) -> SSAValue:
    return reduce(lambda x, y: b("mul", x, y), numbers, b.index(1))


def ravelled(b: Builder, indices: Sequence[Index], shape: Sequence[Index]) -> Index:
    """The position of an element in C order."""
    position: Index = 0
    for index, length in zip(indices, shape, strict=True):
        position = b.plus(b.times(position, length), index)
    return position


def unravelled(
    b: Builder, number: SSAValue, axes: Sequence[int], trips: Sequence[SSAValue]
) -> Round:
    """The round that has this number when some axes are counted as one."""
    found: Round = {}
    for depth in axes[:0:-1]:
        found[depth], number = b("rem", number, trips[depth]), b("quot", number, trips[depth])
    return found | dict.fromkeys(axes[:1], number)


def enter_round(b: Builder, nest: Nest, round_: Round, copies: ValueMap) -> None:
    """Give the counters their values, and copy what stands between the loops."""
    for depth, loop in enumerate(nest):
        start, _, step = (copies.get(bound, bound) for bound in loop.bounds)
        copies[loop.counter] = b("add", b("mul", round_[depth], step), start)
        if loop is not nest[-1]:
            for op in ops_before(nest[depth + 1]):
                clone(b, op, copies)


def counted_loop(
    b: Builder,
    bounds: Sequence[SSAValue | int],
    state: Sequence[SSAValue],
    body: Callable[[SSAValue, State], tuple[SSAValue | None, Sequence[SSAValue]]],
) -> State:
    """A `for`. `body` gives whether to go on, if that is in doubt, and the next state."""
    types, location = [value.type for value in state], b.location
    with b.inside(Block(arg_types=[INDEX, *types])) as block:
        goes_on, after = body(block.args[0], list(block.args[1:]))
        b.location = location
        b.add(ops.LoopConditionOp, [goes_on or b.constant(True, BOOL), *after])
    return list(b.add(ops.ForOp, [*map(b.index, bounds), *state], types, [block]).results)


def row_length(step: ops.ForOp) -> SSAValue | None:
    """The `n` of a loop over `range(n)` that can be swept in runs."""
    return step.stop if constant_of(step.start) == 0 and _suits_runs(step, step) else None


def spread(
    b: Builder,
    nest: Nest,
    reductions: Reductions,
    worker: SSAValue,
    workers: SSAValue,
    most_runs: int | None = None,
) -> tuple[State, Block]:
    """Emit one worker's share of a nest's rounds. Gives its state, and the block of a round.

    `most_runs` says that the nest is one loop, of at least one run and at most so many a worker.
    """
    sweeper = _Sweeper(b, nest, reductions, worker, workers)
    state = reductions.start(b, nest[0].initial)
    columns = sweeper.trips[sweeper.axes[-1]]
    rest = b.index(0)
    if most_runs:
        runs = b("quot", columns, RUN)
        state, rest = sweeper.unrolled(runs, most_runs, state), b("mul", runs, RUN)
    elif _suits_runs(nest[-1], nest[sweeper.axes[-1]]):
        # With a worker for every round, runs would only idle some, and hide a race from `simulate`.
        rows = product(b, [sweeper.trips[depth] for depth in sweeper.axes[:-1]])
        are_enough = b("le", columns, b("quot", workers, b("max", rows, 1)))
        runs = b("select", are_enough, 0, b("quot", columns, RUN))
        state, rest = sweeper.sweep(b.index(0), runs, RUN, state), b("mul", runs, RUN)
    return sweeper.sweep(rest, b("sub", columns, rest), 1, state), sweeper.body


def _suits_runs(innermost: ops.ForOp, last_axis: ops.ForOp) -> bool:
    """Whether a worker should take neighbouring rounds together: they are short, and stream."""
    body = walk(innermost)[1:]
    is_short = len(body) <= MAX_RUN_BODY and not any(isinstance(o, ops.AnyLoopOp) for o in body)
    allocates = any(isinstance(op, ops.AllocateOp) for op in body)
    streams = constant_of(last_axis.step) == 1 and contiguous_uses(last_axis, innermost) > 0
    return is_short and streams and never_breaks(innermost) and not allocates


class _Sweeper:
    """The workers stand in as many whole rows as they fill, and move down and along from there."""

    body: Block

    def __init__(
        self, b: Builder, nest: Nest, reductions: Reductions, worker: SSAValue, workers: SSAValue
    ) -> None:
        self._b, self._nest, self._reductions = b, nest, reductions
        self._worker, self._workers = worker, workers
        self.trips, self.axes = [trip_count(b, *loop.bounds) for loop in nest], axes_of(nest)

    def sweep(self, first: SSAValue, runs: SSAValue, length: int, state: State) -> State:
        """Take `runs` runs of `length` columns from `first` on, in every row."""
        b, (*down, along) = self._b, self.axes

        def run_at(run: SSAValue, row: Round, state: State) -> tuple[SSAValue, State]:
            column = b("add", b("mul", run, length), first)
            return self._run([{along: b("add", column, k), **row} for k in range(length)], state)

        if not down:
            bounds = self._worker, runs, self._workers
            return counted_loop(b, bounds, state, lambda run, state: run_at(run, {}, state))
        rows = product(b, [self.trips[depth] for depth in down])
        width = b("min", b("max", runs, 1), self._workers)
        height, top = b("quot", self._workers, width), b("quot", self._worker, width)
        first_row = b("select", b("lt", top, height), top, rows)

        def down_column(run: SSAValue, state: State) -> tuple[None, State]:
            def in_row(row: SSAValue, state: State) -> tuple[SSAValue, State]:
                return run_at(run, unravelled(b, row, down, self.trips), state)

            return None, counted_loop(b, (first_row, rows, height), state, in_row)

        return counted_loop(b, (b("rem", self._worker, width), runs, width), state, down_column)

    def unrolled(self, runs: SSAValue, most_runs: int, state: State) -> State:
        """Take a single loop's runs with no loop. A worker that has none left repeats the last.

        It discards the outcome. Without a branch, later code can reuse the values of a run.
        """
        b, has_effects = self._b, any(map(_is_unrepeatable, walk(self._nest[0])))
        for turn in range(most_runs):
            run = b("add", self._worker, b("mul", self._workers, turn))
            is_own, column = b("lt", run, runs), b("mul", b("min", run, b("sub", runs, 1)), RUN)

            def take(column: SSAValue = column, state: State = state) -> State:
                return self._run([{0: b("add", column, k)} for k in range(RUN)], state)[1]

            if has_effects:
                state = list(b.branch(is_own, take, partial(list, state)).results)
            else:
                state = [b("select", is_own, *pair) for pair in zip(take(), state, strict=True)]
        return state

    def _run(self, rounds: Sequence[Round], state: State) -> tuple[SSAValue, State]:
        """Some rounds. As they are independent, all can make their first loads at the start."""
        b, loop, self.body = self._b, self._nest[-1], self._b.block
        *body, end = ops_in(loop.body.block)
        early = _first_loads(body, loop.carried) if len(rounds) > 1 else []
        all_copies: list[ValueMap] = [{} for _ in rounds]
        for round_, copies in zip(rounds, all_copies, strict=True):
            enter_round(b, self._nest, round_, copies)
            for op in early:
                clone(b, op, copies)
        for round_, copies in zip(rounds, all_copies, strict=True):
            copies.update(zip(loop.carried, state, strict=False))
            for op in body:
                if op not in early:
                    clone(b, op, copies)
            goes_on, *after = (copies.get(value, value) for value in end.args)
            state = [*after, *self._reductions.stamped(b, state, copies, round_[0], self.trips[0])]
        return goes_on, state


def _is_unrepeatable(op: KernelOp) -> bool:
    return isinstance(op, ops.PrintOp) or bool(memory_written_by(op))


def _first_loads(body: Sequence[KernelOp], carried: Sequence[SSAValue]) -> list[KernelOp]:
    """The loads and the arithmetic that a body starts with, as far as they use nothing carried."""
    found, later = [], set(carried)
    for op in takewhile(lambda op: is_speculatable(op) or isinstance(op, ops.LoadOp), body):
        if later.isdisjoint(op.args):
            found.append(op)
        else:
            later.update(op.results)
    return found


def alignment_shift(loop: ops.ForOp, innermost: ops.ForOp) -> int:
    """How many ids to leave idle before a loop's first round, so that its stores are aligned."""
    start, stores = (
        constant_of(loop.start),
        (o for o in walk(innermost) if isinstance(o, ops.StoreOp)),
    )
    if start is None or constant_of(loop.step) != 1:
        return 0
    for index in (index for store in stores for index in store.indices):
        name, operands = definition(index)
        if index is loop.counter:
            return int(start) % ALIGNMENT
        if name == "add" and operands[0] is loop.counter and constant_of(operands[1]) is not None:
            return int(start + (constant_of(operands[1]) or 0)) % ALIGNMENT
    return 0
