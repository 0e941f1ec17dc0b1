"""Running a loop's rounds backwards, when each round's adjoint needs what that round began with.

Going forwards, a round *records* on a tape the carried values that are needed, and the needed
arrays that it overwrites. A tape for all rounds may not fit, so they are cut into *segments*, and
only the last is recorded at first. A *checkpoint* (C) holds all that is needed to run again from a
segment's start. Going backwards, each earlier segment is run again from there, recorded (R), and
then reversed (<):

    forwards         C...  C...  C...  RRRR
    backwards                          <<<<
                                 RRRR
                                 <<<<        and so on

For n rounds this takes memory in proportion to the square root of n, and one more forward run.
Where even that is too much, only every second or third segment has a checkpoint.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence

from xdsl.ir import Block, SSAValue

from cthreads.abi import Limit
from cthreads.ir import ops
from cthreads.ir.analysis.nests import is_parallel
from cthreads.ir.loops import trip_count
from cthreads.ir.primitives import constant_of
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, is_inside, ops_in, walk
from cthreads.ir.types import BOOL, F64, I32, ir_type
from cthreads.passes.program.differentiate.activity import is_array, rule_of
from cthreads.passes.program.differentiate.copying import Copier, Part, Scope, kept_results
from cthreads.passes.program.differentiate.needs import LoopPlan, Needs
from cthreads.passes.program.differentiate.saving import (
    Saver,
    Section,
    Tape,
    is_known_before,
    is_whole,
    sections_written,
    total_size,
)

FIXED_ROWS = 32
"""The rows of a tape, and its checkpoints, where the host cannot know what a kernel needs."""
MAX_SPACING = 3
"""Past so many segments for each checkpoint, running rounds again would take too long."""
SHARE_OF_AN_INVOCATION = 2.0**-18
"""Of `Limit.TAPE_BYTES`, inside a parallel loop."""

State = Sequence[SSAValue]
MakeSaver = Callable[[Section, Scope, KernelOp], Saver]


def enter_round(copier: Copier, loop: ops.AnyLoopOp, scope: Scope, round_: SSAValue) -> Scope:
    """The scope of a loop's body in a round, which is counted from zero."""
    inner, b = scope.nested(), copier.b
    if isinstance(loop, ops.ForOp):
        inner.values[loop.counter] = b("add", b("mul", round_, scope[loop.step]), scope[loop.start])
    return inner


class TapedLoop:
    """One copy of a loop that has `trips` rounds. It is made where the loop runs forwards."""

    def __init__(
        self,
        copier: Copier,
        needs: Needs,
        loop: ops.AnyLoopOp,
        scope: Scope,
        trips: SSAValue,
        make_saver: MakeSaver,
    ) -> None:
        self._copier, self._b, self._needs, self._loop = copier, copier.b, needs, loop
        self._plan: LoopPlan = needs.plan(loop)
        self._scope, self._trips = scope.nested(), trips
        self._sites = {
            op: [make_saver(section, scope, loop) for section in sections]
            for op, sections in self._sections_in(loop.body.block, set())
        }
        """For the operations of a round, what is saved before each."""
        self._copies = {x: make_saver(Section(x), scope, loop) for x in self._plan.copied}
        self._state = [make_saver(section, scope, loop) for section in self._sections_of_state()]
        self._rows, self._spacing = self._sizes()
        b = self._b
        self._segments = b.index(1) if self._rows is trips else trip_count(b, 0, trips, self._rows)
        self._last = b("sub", self._segments, 1)
        self._tape = Tape(b, self._rows)
        is_fixed = constant_of(self._rows) == FIXED_ROWS
        count = FIXED_ROWS if is_fixed else trip_count(b, 0, self._last, self._spacing)
        self._checkpoints = Tape(b, count)

    # What is saved, and how often

    def _sections_in(
        self, block: Block, saved: set[Hashable]
    ) -> Iterator[tuple[KernelOp, list[Section]]]:
        """`saved` names what the round has certainly saved before the block."""
        plan = self._plan
        for op in ops_in(block):
            if op not in plan.advance.ops or rule_of(op):
                continue
            if isinstance(op, ops.IfOp):
                for arm in op.blocks:
                    yield from self._sections_in(arm, set(saved))
                continue
            sections = sections_written(op, plan.advance, plan.undone, self._needs)
            sections = [s for s in sections if saved.isdisjoint((s.memory, (s.memory, s.axes)))]
            saved.update(s.memory if is_whole(s) else (s.memory, s.axes) for s in sections)
            if sections:
                yield op, sections

    def _sections_of_state(self) -> list[Section]:
        """What a checkpoint holds. Of a pool, that is the rows that a round can reach."""
        loop, advance, needs = self._loop, self._plan.advance, self._needs
        written = needs.written_by(loop, advance)
        changing = frozenset(array for array in advance.live if needs.overlaps(array, written))
        pooled = {*map(needs.pool_of, changing)} - {None}
        used = (value for op in walk(loop)[1:] if op in advance.ops for value in op.args)
        outer = (value for value in (*used, *loop.end.values) if not is_inside(value, loop))
        reached = dict.fromkeys(v for v in (*loop.carried, *outer) if v in advance.values)
        rows = [Section(value) for value in reached if needs.pool_of(value) in pooled]
        plain = frozenset(x for x in changing if not needs.pool_of(x))
        return rows + sections_written(loop, advance, plain, needs)

    def _sizes(self) -> tuple[SSAValue, SSAValue]:
        """The rounds of a segment, and the segments for each checkpoint."""
        b, loop, trips = self._b, self._loop, self._trips
        savers = [*self._copies.values(), *(s for site in self._sites.values() for s in site)]
        around = [outer for outer in ancestors(loop) if isinstance(outer, ops.AnyLoopOp)]
        in_kernel, has_arrays = (
            any(map(is_parallel, around)),
            not all(s.is_one_element for s in savers),
        )
        varies = bool(around) and (
            self._plan.count is not None
            or not all(is_known_before(x, around[-1]) for x in loop.args[:3])
        )
        if varies and (in_kernel or not has_arrays):
            spacing = trip_count(b, 0, trips, FIXED_ROWS * FIXED_ROWS)
            return b.index(FIXED_ROWS), b("max", spacing, 1)
        count = constant_of(trips)
        if not has_arrays and (not in_kernel or (count is not None and count <= FIXED_ROWS)):
            return trips, b.index(1)

        def at_least(x: SSAValue, least: SSAValue | float) -> SSAValue:
            return b("select", b("lt", x, least), least, x)

        def at_most(x: SSAValue, most: SSAValue | float) -> SSAValue:
            return b("select", b("lt", most, x), most, x)

        limit = b.add(ops.LimitOp, (), [ir_type(F64)], limit=Limit.TAPE_BYTES).result
        room = at_least(b("mul", limit, SHARE_OF_AN_INVOCATION) if in_kernel else limit, 1.0)
        n = b.convert(trips, F64)
        row = total_size(b, savers, len(self._plan.taped))
        checkpoint = total_size(b, self._state, len(loop.carried))
        # With k rows and a spacing of m, it takes k * row + n * checkpoint / (k * m) bytes. So the
        # most rows that fit are a root of a quadratic, and if it has none, its vertex is the best.
        square, product = (
            b("mul", room, room),
            b("mul", b("mul", n, row), b("mul", checkpoint, 4.0)),
        )
        spacing = at_least(b("ceil", b("div", product, square)), 1.0)
        spacing = at_most(spacing, 1.0 if in_kernel else MAX_SPACING)
        product = b("div", product, spacing)
        root = b("add", room, b("sqrt", at_least(b("sub", square, product), 0.0)))
        rows = b("floor", b("div", at_least(root, b("sqrt", product)), b("mul", row, 2.0)))
        rows = b("select", b("le", b("mul", n, row), room), n, at_most(rows, n))
        return b.convert(at_least(rows, 1.0), I32), b.convert(spacing, I32)

    # Forwards

    def run_forwards(self, scope: Scope, part: Part | None) -> None:
        """Run a part of the loop, which includes what the tape needs, and define its results."""
        loop, kept = self._loop, kept_results(self._loop, part)
        initial = [scope[loop.initial[k]] for k in kept]
        results = self._run(self._b.index(0), self._last, initial, part, takes_checkpoints=True)
        scope.values.update(zip((loop.results[k] for k in kept), results, strict=True))

    def _run(
        self,
        first: SSAValue,
        last: SSAValue,
        state: State,
        part: Part | None,
        *,
        takes_checkpoints: bool,
    ) -> State:
        """Run the segments from `first` to `last`, and record the last."""
        b = self._b
        carried = [self._loop.carried[k] for k in kept_results(self._loop, part)]

        def run_segment(segment: SSAValue, state: State) -> State:
            is_recorded = b.constant(True, BOOL) if segment is last else b("eq", segment, last)
            if takes_checkpoints and segment is not last:
                is_due = b("eq", b("rem", segment, self._spacing), 0)
                scope = self._scope.nested()
                scope.values.update(zip(carried, state, strict=True))
                b.branch(
                    b.all([b("not", is_recorded), is_due]), lambda: self._checkpoint(segment, scope)
                )
            start, count = self._rounds_of(segment)

            def run_round(row: SSAValue, state: State) -> State:
                scope = enter_round(self._copier, self._loop, self._scope, b("add", row, start))
                scope.values.update(zip(carried, state, strict=True))
                self._record(row, scope, part, is_recorded)
                return [scope[self._loop.end.values[k]] for k in kept_results(self._loop, part)]

            return b.loop((0, count, 1), state, run_round)

        b.location = self._loop.location
        if self._rows is self._trips:
            return run_segment(last, state)
        return b.loop((first, b("add", last, 1), 1), state, run_segment)

    def _rounds_of(self, segment: SSAValue) -> tuple[SSAValue, SSAValue]:
        """A segment's first round, and their number. The last is full, as it runs only once."""
        b = self._b
        if self._rows is self._trips:
            return b.index(0), self._trips
        stop = b("sub", self._trips, b("mul", b("sub", self._last, segment), self._rows))
        start = b("max", b("sub", stop, self._rows), 0)
        return start, b("sub", stop, start)

    def _record(
        self, row: SSAValue, scope: Scope, part: Part | None, is_recorded: SSAValue
    ) -> None:
        """Run one round. A site in a branch also notes whether the round came to it."""
        b, tape, body = self._b, self._tape, self._loop.body.block
        for value in self._plan.taped:
            tape.put(value, row, scope[value])
        for op in self._sites:
            if op.parent is not body:
                tape.put(op, row, b.constant(False, BOOL))

        def copy() -> None:
            for saver in self._copies.values():
                saver.save(tape, row, scope)

        b.branch(is_recorded, copy)

        def save_before(op: KernelOp, scope: Scope) -> None:
            def save() -> None:
                if op.parent is not body:
                    tape.put(op, row, b.constant(True, BOOL))
                for saver in self._sites[op]:
                    saver.save(tape, row, scope)

            if op in self._sites:
                b.location = op.location
                b.branch(is_recorded, save)

        self._copier.block(body, scope, part, save_before)

    def _checkpoint(self, segment: SSAValue, scope: Scope) -> None:
        row = self._b("quot", segment, self._spacing)
        for k in kept_results(self._loop, self._plan.advance):
            self._checkpoints.put(k, row, scope[self._loop.carried[k]])
        for saver in self._state:
            saver.save(self._checkpoints, row, scope)

    # Backwards

    def run_backwards(self, state: State, adjoint: Callable[[Scope, State], State]) -> State:
        """Give `adjoint` each round's scope, from the last, with memory as that round found it."""
        b = self._b

        def reverse_segment(segment: SSAValue, state: State) -> State:
            if segment is not self._last:
                b.branch(b("ne", segment, self._last), lambda: self._record_again(segment))
            start, count = self._rounds_of(segment)

            def reverse_round(row: SSAValue, state: State) -> State:
                scope = enter_round(self._copier, self._loop, self._scope, b("add", row, start))
                scope.values.update(
                    (value, self._tape.get(value, row)) for value in self._plan.taped
                )
                for op in reversed(self._sites):
                    self._undo(op, row)
                for value, saver in self._copies.items():
                    assert saver.memory is not None
                    if is_array(value):
                        scope.read_from(value, saver.memory, row)
                    else:
                        scope.copies[value] = saver.memory, row
                return adjoint(scope, state)

            b.location = self._loop.location
            return b.loop((b("sub", count, 1), -1, -1), state, reverse_round)

        if self._rows is self._trips:
            return reverse_segment(self._last, state)
        return b.loop((self._last, -1, -1), state, reverse_segment)

    def _record_again(self, segment: SSAValue) -> None:
        b, advance = self._b, self._plan.advance
        row = b("quot", segment, self._spacing)
        state = [self._checkpoints.get(k, row) for k in kept_results(self._loop, advance)]
        for saver in self._state:
            saver.restore(self._checkpoints, row)
        self._run(b("mul", row, self._spacing), segment, state, advance, takes_checkpoints=False)

    def _undo(self, op: KernelOp, row: SSAValue) -> None:
        b = self._b
        b.location = op.location

        def restore() -> None:
            for saver in self._sites[op]:
                saver.restore(self._tape, row)

        is_certain = op.parent is self._loop.body.block
        b.branch(b.constant(True, BOOL) if is_certain else self._tape.get(op, row), restore)
