"""Additions that several rounds make to one element, as sums.

for i { for j { y[i] += a[i, j]; z[j] += a[i, j] } }
->   for j { z[j] += sum(a[i, j] for i) }
     for i { y[i] += sum(a[i, j] for j) }
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from xdsl.ir import SSAValue

from cthreads.ir import ops
from cthreads.ir.builder import Builder
from cthreads.ir.effects import is_speculatable
from cthreads.ir.rewrite import ValueMap, erase, recompute
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import defining_op, is_inside, reachable
from cthreads.ir.types import element_of
from cthreads.passes.program.base import add_to, lengths_of, parallel_loops
from cthreads.passes.program.lower_updates.nests import Loops, Nest, SliceCopy

_Place = tuple[SSAValue, ...]
"""An array and its indices."""


def _place_of(op: ops.AccessOp) -> _Place:
    return op.array, *op.indices


def _add_total(b: Builder, place: Sequence[SSAValue], total: SSAValue) -> None:
    """Indices may be anything if no term was added, or if the kernel that summed has faulted."""
    pairs = zip(place[1:], lengths_of(b, place[0]), strict=False)
    is_due = b.all([b("ne", total, 0), *(b("below", index, length) for index, length in pairs)])
    b.branch(is_due, partial(add_to, b, place, total))


def sum_apart(nest: Nest) -> None:
    """Sum each addition in a variable, through the outermost loop in which its element stays."""
    b, totals = nest.b, dict[tuple[KernelOp, _Place], SSAValue]()
    for op in nest.additions():
        place = _place_of(op)
        for loop in nest.loops_around(op):
            moves = any(is_inside(value, loop) for value in place)
            if moves or any(is_inside(rival, loop) for rival in nest.rivals_of(op)):
                continue
            if (loop, place) not in totals:
                assert loop.next_op is not None
                b.before(loop.next_op).location = op.location
                totals[loop, place] = b.variable(element_of(op.array), loop.parent, "total")
                _add_total(b, place, b.get(totals[loop, place]))
            total = totals[loop, place]
            b.before(op).set(total, b("add", b.get(total), op.values[0]))
            erase(op)
            break


def split_off_columns(nest: Nest) -> None:
    """Move the additions that follow only inner loops to nests that have those loops outside."""
    groups: dict[tuple[Loops, Loops], list[ops.AtomicOp]] = defaultdict(list)
    for op in nest.additions():
        path = nest.loops_around(op)
        if all(map(nest.is_fixed, path)) and (followed := _turned_inside_out(nest, op, path)):
            groups[path, followed].append(op)
    for (_, followed), additions in groups.items():
        bounds = [loop.bounds for loop in followed]
        emit = partial(_sum_column, nest, additions, followed)
        parallel_loops(nest.b.before(nest.loop), bounds, emit)
        for op in additions:
            erase(op)


def _turned_inside_out(nest: Nest, op: ops.AtomicOp, path: Loops) -> Loops:
    """The loops that an addition follows, if a nest with those outside can do it first."""

    def operands(value: SSAValue) -> Sequence[SSAValue]:
        source = defining_op(value)
        return source.args if nest.holds(value) and is_speculatable(source) else ()

    sources = {value for value in reachable(op.indices, operands) if nest.holds(value)}
    followed = tuple(loop for loop in path if loop.counter in sources)
    computed = sources - {loop.counter for loop in followed}
    if followed == path[: len(followed)] or nest.rivals_of(op) or nest.holds(op.array):
        return ()
    if not all(map(is_speculatable, map(defining_op, computed))) or not (
        needed := nest.slice_for([op])
    ):
        return ()
    order, loads = nest.order, nest.loads_in(needed)
    is_stale = any(order[write] < order[load] for load in loads for write in nest.writes_near(load))
    return () if is_stale else followed


def _sum_column(
    nest: Nest, additions: Sequence[ops.AtomicOp], followed: Loops, at: Sequence[SSAValue]
) -> None:
    b, needed = nest.b, nest.slice_for(additions)
    assert needed is not None
    counters: ValueMap = {loop.counter: value for loop, value in zip(followed, at, strict=True)}
    places = dict.fromkeys(map(_place_of, additions))
    totals = {place: b.variable(element_of(place[0]), b.block, "total") for place in places}
    SliceCopy(b, needed, counters, {op: totals[_place_of(op)] for op in additions}).op(nest.loop)
    for place, total in totals.items():
        _add_total(b, [recompute(b, value, nest.loop, counters) for value in place], b.get(total))
