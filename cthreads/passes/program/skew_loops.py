"""`skew-loops`: runs two nested sequential loops as a *wavefront*, one diagonal after another.

Needs IR after `interchange-loops`. In a table of edit distances or a Gauss-Seidel sweep, a cell
needs its neighbours to the left and above, so neither loop is parallel. But the cells of one
diagonal do not need each other:

    for i "sequential" {                     for t "sequential" {
      for j "sequential" { cell(i, j) }  ->    for i "parallel" { if in range { cell(i, t - i) } }
    }                                        }

Call the outer loop's rounds *rows*, and the inner loop's counter, with the sign of its step, the
*column*. A cell runs at *time* `skew * row + column`. What stands before and after the inner loop,
its *head* and *tail*, takes one more column at each end. This is legal if no access meets one of
a later row whose time is not later.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.ir import Block, SSAValue

from cthreads.abi import Expr
from cthreads.ir import ops
from cthreads.ir.analysis.dependences import Dependences, accesses_in
from cthreads.ir.analysis.forms import Forms
from cthreads.ir.analysis.nests import ops_before
from cthreads.ir.analysis.polynomial import Poly
from cthreads.ir.analysis.prover import both, either, granted
from cthreads.ir.builder import Builder
from cthreads.ir.effects import is_speculatable, memory_written_by
from cthreads.ir.kinds import LoopOrder
from cthreads.ir.loops import never_breaks, trip_count
from cthreads.ir.primitives import constant_of
from cthreads.ir.rewrite import ValueMap, clone, clone_body, erase, require
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, defining_op, is_inside, ops_in, reachable, walk
from cthreads.ir.types import BOOL, INDEX
from cthreads.passes.clean_up import clean_up
from cthreads.passes.program.base import AssumingProgramPass, parallel_loops
from cthreads.passes.program.parallelize import acting_in_order

SKEWS = (1, 2)
"""Those that are tried, in order. A cell that needs its upper right neighbour takes 2."""
LARGEST_COUNTER = 1 << 28
"""The most that either loop's bounds may be in magnitude, so that a time fits 32 bits."""
WAVEFRONT = "it and the loop inside run as a wavefront, each diagonal of which is parallel"


@dataclass(frozen=True)
class SkewLoopsPass(AssumingProgramPass):
    """With fewer than `least_rounds` in either loop, a diagonal is not worth a barrier."""

    name = "skew-loops"
    least_rounds: int = 16

    def run(self, function: ops.EntryOp) -> None:
        dependences, pending = Dependences(function, self.allows), [function.body.block]
        found: list[tuple[_Table, int]] = []
        while pending:
            for op in ops_in(pending.pop()):
                table = _table_at(op, dependences)
                if table and (skew := self._skew_for(table, dependences)):
                    found.append((table, skew))
                else:
                    pending += op.blocks
        require(function, dependences.preconditions)
        for table, skew in found:
            _make_wavefront(Builder(function.body.block), table, skew)
        if found:
            clean_up(function)

    def _skew_for(self, table: _Table, dependences: Dependences) -> int | None:
        if (conditions := self._conditions_on_bounds(table, dependences)) is None:
            return None
        for skew in SKEWS:
            if dependences.follow_time(table.outer, partial(table.time_of, skew)):
                dependences.preconditions += conditions
                return skew
        return None

    def _conditions_on_bounds(self, table: _Table, dependences: Dependences) -> list[Expr] | None:
        """The preconditions under which the bounds are linear, small, and far enough apart."""
        outer, inner, forms = table.outer, table.inner, dependences.forms
        row = forms(outer.counter).top
        if row is None or not all(_is_linear(forms(v), outer, forms) for v in inner.bounds[:2]):
            return None
        rows = (forms(outer.stop) - forms(outer.start)) * _direction(outer)
        width = (forms(inner.stop) - forms(inner.start)) * _direction(inner)
        growth, first_width = width.split(row) or (Poly.of(0), width)
        widths = first_width, first_width + growth * (rows - 1)
        bounds = [*outer.bounds[:2], *inner.bounds[:2]]
        room = [forms(bound) * sign + LARGEST_COUNTER for bound in bounds for sign in (1, -1)]
        prover = dependences.prover_at(inner)
        needs = both(
            lambda: prover.prove(rows - self.least_rounds),
            lambda: either(prover.prove(each - self.least_rounds) for each in widths),
            lambda: prover.all([width, *room], forms, bounds),
        )
        return granted(needs, self.allows)


@dataclass(frozen=True)
class _Table:
    """Two nested loops. Every cell repeats the `setup`, which the rest of the body may use."""

    outer: ops.ForOp
    inner: ops.ForOp
    setup: Sequence[KernelOp]
    head: Sequence[KernelOp]
    tail: Sequence[KernelOp]

    def time_of(self, skew: int, forms: Forms, access: KernelOp) -> Poly:
        direction = _direction(self.inner)
        if is_inside(access, self.inner):
            column = forms(self.inner.counter) * direction
        elif any(op in self.tail for op in (access, *ancestors(access))):
            column = forms(self.inner.stop) * direction
        else:
            column = forms(self.inner.start) * direction - 1
        return forms(self.outer.counter) * (_direction(self.outer) * skew) + column


def _direction(loop: ops.ForOp) -> int:
    return int(constant_of(loop.step) or 0)


def _is_plain_sequential(op: KernelOp) -> bool:
    if ops.order_of(op) is not LoopOrder.SEQUENTIAL or not isinstance(op, ops.ForOp):
        return False
    return not op.results and never_breaks(op) and _direction(op) in (1, -1)


def _table_at(outer: KernelOp, dependences: Dependences) -> _Table | None:
    """The table that a loop begins, if it has the form of one. Dependences are not looked at."""
    if not isinstance(outer, ops.ForOp) or not _is_plain_sequential(outer):
        return None
    body = ops_in(outer.body.block)[:-1]
    inner = next(filter(_is_plain_sequential, body), None)
    errors = {op.error for op in walk(outer) if isinstance(op, ops.CheckOp)}
    if not isinstance(inner, ops.ForOp) or acting_in_order(outer) or len(errors) > 1:
        return None  # with two classes of exception, a wavefront might raise the later one
    written = {op.array for op in accesses_in(outer) if memory_written_by(op)}
    setup: list[KernelOp] = []
    head: list[KernelOp] = []
    for op in ops_before(inner):
        is_unchanging = isinstance(op, ops.LoadOp) and not any(
            dependences.aliasing.may_overlap(op.array, array) for array in written
        )
        is_repeatable = is_unchanging or is_speculatable(op) or isinstance(op, ops.CheckOp)
        uses_head = any(defining_op(operand) in head for operand in op.args)
        (setup if is_repeatable and not uses_head else head).append(op)
    in_head = {op for each in head for op in walk(each)}
    users = {use.operation for op in head for result in op.results for use in result.uses}
    # Later cells would run on without the outcome of the head's checks.
    if not users <= in_head or any(isinstance(op, ops.CheckOp) for op in in_head):
        return None
    if not all(map(is_speculatable, _ops_for_bounds(outer, inner))):
        return None
    return _Table(outer, inner, setup, head, body[body.index(inner) + 1 :])


def _ops_for_bounds(outer: ops.ForOp, inner: ops.ForOp) -> list[KernelOp]:
    """The operations of the outer loop that compute the inner one's bounds, in order."""

    def operands(value: SSAValue) -> Sequence[SSAValue]:
        is_computed = is_inside(value, outer) and value is not outer.counter
        return defining_op(value).args if is_computed else ()

    sources = {defining_op(value) for value in reachable(inner.bounds, operands)}
    return [op for op in ops_before(inner) if op in sources]


def _is_linear(form: Poly, loop: ops.ForOp, forms: Forms) -> bool:
    """Whether a form changes by the same amount in each round of a loop."""
    round_ = forms(loop.counter).top
    assert round_ is not None
    parts = form.split(round_)
    if parts is None or parts[0].constant is None:
        return False
    atoms = (atom for monomial in parts[1].terms for atom in monomial)
    return not any(atom.value and is_inside(atom.value, loop) for atom in atoms)


def _make_wavefront(b: Builder, table: _Table, skew: int) -> None:
    """Replace a table with a loop over times, around a parallel one over a *window* of its rows.

    The window has a fixed height, and slides down so that it holds every row with a cell then.
    """
    outer, inner = table.outer, table.inner
    b.before(outer)
    rows = trip_count(b, *outer.bounds)
    last_row = b("sub", rows, 1)
    (first_start, first_end), (last_start, last_end) = (
        _end_columns(b, table, row) for row in (b.index(0), last_row)
    )
    leftmost, rightmost = b("min", first_start, last_start), b("max", first_end, last_end)
    window = b("min", rows, b("add", b("quot", b("sub", rightmost, leftmost), skew), 1))
    delay = b("mul", last_row, skew)
    first_time = b("min", first_start, b("add", last_start, delay))
    last_time = b("max", first_end, b("add", last_end, delay))
    with b.inside(Block(arg_types=[INDEX])) as diagonal:
        (time,) = diagonal.args
        past_right = b("max", b("sub", time, rightmost), 0)
        top = b("min", b("quot", b("add", past_right, skew - 1), skew), b("sub", rows, window))

        def cell(counters: Sequence[SSAValue]) -> None:
            row = b("add", top, counters[0])
            _copy_cell(b, table, row, b("sub", time, b("mul", row, skew)))

        b.location = inner.location
        parallel_loops(b, [(0, window, 1)], cell)
        b.location = outer.location
        b.add(ops.LoopConditionOp, [b.constant(True, BOOL)])
    times = first_time, b("add", last_time, 1), b.index(1)
    b.add(ops.OrderedForOp, times, (), [diagonal], order=LoopOrder.SEQUENTIAL, reason=WAVEFRONT)
    erase(outer)


def _enter_row(b: Builder, table: _Table, row: SSAValue, setup: Sequence[KernelOp]) -> ValueMap:
    outer = table.outer
    copies = {outer.counter: b("add", outer.start, b("mul", row, outer.step))}
    for op in setup:
        clone(b, op, copies)
    return copies


def _columns_in(b: Builder, inner: ops.ForOp, copies: ValueMap) -> tuple[SSAValue, SSAValue]:
    """The columns of a row's head and tail."""
    start, stop = (b("mul", copies.get(bound, bound), inner.step) for bound in inner.bounds[:2])
    return b("sub", start, 1), stop


def _end_columns(b: Builder, table: _Table, row: SSAValue) -> tuple[SSAValue, SSAValue]:
    copies = _enter_row(b, table, row, _ops_for_bounds(table.outer, table.inner))
    return _columns_in(b, table.inner, copies)


def _copy_cell(b: Builder, table: _Table, row: SSAValue, column: SSAValue) -> None:
    inner, copies = table.inner, _enter_row(b, table, row, table.setup)
    of_head, of_tail = _columns_in(b, inner, copies)

    def copy_all(part: Sequence[KernelOp]) -> None:
        for op in part:
            clone(b, op, copies)

    def copy_body() -> None:
        copies[inner.counter] = b("mul", column, inner.step)
        clone_body(b, inner.body.block, copies)

    b.branch(b("eq", column, of_head), partial(copy_all, table.head))
    b.branch(b("and", b("lt", of_head, column), b("lt", column, of_tail)), copy_body)
    b.branch(b("eq", column, of_tail), partial(copy_all, table.tail))
