"""Additions that each round makes to several neighbouring elements, as gathers.

A *target* is an array, with a loop or a fixed index for each axis. Each of its elements collects
the terms of the rounds that would have added to it. If those are cheap, and come from memory that
the nest leaves alone, it computes them itself, in the same nest made wider. Otherwise the nest
stores them in temporaries, and a second one collects them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from math import isfinite
from statistics import median_low

from xdsl.ir import SSAValue

from cthreads.ir import ops
from cthreads.ir.analysis.slicing import Slice
from cthreads.ir.builder import Builder
from cthreads.ir.effects import has_side_effect
from cthreads.ir.loops import trip_count
from cthreads.ir.primitives import constant_of, definition
from cthreads.ir.rewrite import erase
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ops_in, walk
from cthreads.ir.types import element_of, is_number, type_of
from cthreads.passes.program.base import add_to, lengths_of, parallel_loops
from cthreads.passes.program.lower_updates.nests import Loops, Nest, SliceCopy

MAX_RECOMPUTED = 96
"""How many operations on floats the terms of one nest may take in all, to be computed again."""


@dataclass(frozen=True)
class _Target:
    array: SSAValue
    axes: tuple[ops.ForOp | SSAValue, ...]

    @property
    def loops(self) -> Loops:
        """In the order of the axes."""
        return tuple(axis for axis in self.axes if isinstance(axis, ops.ForOp))

    def add(
        self, b: Builder, at: Sequence[SSAValue], total: SSAValue, *, may_be_outside: bool
    ) -> None:
        """Add to the element with these indices along the loops' axes."""
        moving = iter(at)
        indices = [axis if isinstance(axis, SSAValue) else next(moving) for axis in self.axes]
        pairs = zip(indices, lengths_of(b, self.array), strict=False) if may_be_outside else ()
        exists = b.all([b("below", *pair) for pair in pairs])
        b.branch(exists, partial(add_to, b, [self.array, *indices], total))


@dataclass(frozen=True)
class _Term:
    """An addition to a target. Along each loop's axis, its index is the counter plus an offset."""

    op: ops.AtomicOp
    bases: tuple[tuple[SSAValue, ...], ...]
    shifts: tuple[int, ...]
    """The constant part of each offset. `bases` has the other terms of each."""


_Stencils = dict[_Target, list[_Term]]


def gather_stencils(nest: Nest) -> None:
    found: _Stencils = defaultdict(list)
    for op in nest.additions():
        if pair := _as_term(nest, op):
            found[pair[0]].append(pair[1])
    stencils = {
        target: terms
        for target, terms in found.items()
        if len({(term.bases, term.shifts) for term in terms}) > 1
    }
    if stencils and _can_recompute(nest, stencils):
        _widen(nest, stencils)
        return
    temporaries: dict[Hashable, SSAValue] = {}
    for target, terms in stencils.items():
        _collect_later(nest, target, terms, temporaries)


def _as_term(nest: Nest, op: ops.AtomicOp) -> tuple[_Target, _Term] | None:
    """An addition that each counter moves along an axis, if it can wait for the nest's end."""
    path = nest.loops_around(op)
    is_tight = all(inner.parent_op() is outer for outer, inner in pairwise(path))
    if not is_tight or not all(
        nest.is_fixed(each) and constant_of(each.step) == 1 for each in path
    ):
        return None
    if nest.holds(op.array) or any(nest.order[x] > nest.order[op] for x in nest.rivals_of(op)):
        return None
    axes, bases, shifts = list[ops.ForOp | SSAValue](), [], []
    for index in op.indices:
        parts = _summands(nest, index)
        moving = [part for part in parts if nest.holds(part)]
        if not moving:
            axes.append(index)
        elif loop := next((each for each in path if [each.counter] == moving), None):
            axes.append(loop)
            bases.append(tuple(x for x in parts if x not in moving and constant_of(x) is None))
            shifts.append(int(sum(constant_of(part) or 0 for part in parts)))
    target = _Target(op.array, tuple(axes))
    if len(axes) != len(op.indices) or not len({*target.loops}) == len(shifts) == len(path):
        return None
    return target, _Term(op, tuple(bases), tuple(shifts))


def _summands(nest: Nest, index: SSAValue) -> list[SSAValue]:
    name, operands = definition(index)
    if name != "add" or not nest.holds(index):
        return [index]
    return [part for operand in operands for part in _summands(nest, operand)]


def _offset(b: Builder, start: SSAValue, bases: Sequence[SSAValue], shift: int) -> SSAValue:
    return b("add", reduce(partial(b, "add"), bases, start), shift)


# Computing the terms again


def _can_recompute(nest: Nest, stencils: _Stencils) -> bool:
    """The nest must also do nothing but in its innermost loop, whose rounds will be shifted."""
    everything, terms = walk(nest.loop), [term for each in stencils.values() for term in each]
    path, cost = nest.loops_around(terms[0].op), 0
    if {op for op in everything if isinstance(op, ops.AnyLoopOp)} != {*path}:
        return False
    has_unknown_shifts = any(len({t.bases for t in each}) > 1 for each in stencils.values())
    if has_unknown_shifts or any(loop.results for loop in path):
        return False
    if any(has_side_effect(op) and nest.loops_around(op) != path for op in everything):
        return False
    for term in terms:
        if nest.rivals_of(term.op) or (needed := nest.slice_for([term.op])) is None:
            return False
        own = needed.ops.intersection(nest.order)
        has_call = any(isinstance(op, ops.CallOp) for op in own)
        if has_call or any(map(nest.writes_near, nest.loads_in(needed))):
            return False
        cost += sum(is_number(x.type) and type_of(x).kind == "f" for op in own for x in op.results)
    return cost <= MAX_RECOMPUTED


def _widen(nest: Nest, stencils: _Stencils) -> None:
    """Have each round do its own work, and collect for the elements at each target's centre."""
    b, terms = nest.b.before(nest.loop), [term for each in stencils.values() for term in each]
    path = nest.loops_around(terms[0].op)
    centres = {
        target: [median_low(column) for column in zip(*(term.shifts for term in each), strict=True)]
        for target, each in stencils.items()
    }
    distances = {  # from a round to the one whose term it collects
        term: {
            loop: centre - shift
            for loop, centre, shift in zip(target.loops, centres[target], term.shifts, strict=True)
        }
        for target, each in stencils.items()
        for term in each
    }
    least, most = (
        {loop: pick(0, *(d[loop] for d in distances.values())) for loop in path}
        for pick in (min, max)
    )
    collected = {term.op for term in terms}
    rest = Slice(op for op in walk(nest.loop) if has_side_effect(op) and op not in collected)
    are_conditional = any(term.op.parent is not path[-1].body.block for term in terms)

    def exists(counters: dict[SSAValue, SSAValue]) -> SSAValue:
        tests = (
            b("and", b("le", x.start, counters[x.counter]), b("lt", counters[x.counter], x.stop))
            for x in path
        )
        return b.all([*tests])

    def run(at: Sequence[SSAValue], *, is_inner: bool) -> None:
        def shifted(by: dict[ops.ForOp, int]) -> dict[SSAValue, SSAValue]:
            return {
                loop.counter: b("add", k, by.get(loop, 0)) for loop, k in zip(path, at, strict=True)
            }

        def copy(
            needed: Slice | None,
            counters: dict[SSAValue, SSAValue],
            totals: dict[KernelOp, SSAValue],
        ) -> None:
            assert needed is not None
            emit = partial(SliceCopy(b, needed, counters, totals).op, nest.loop)
            b.branch(b.all([] if is_inner else [exists(counters)]), emit)

        here, totals, places = shifted({}), {}, {}
        for target, each in stencils.items():
            parts = zip(target.loops, each[0].bases, centres[target], strict=True)
            places[target] = [_offset(b, here[loop.counter], bases, k) for loop, bases, k in parts]
            totals[target] = b.variable(element_of(target.array), b.block, "total")
            for term in each:
                copy(nest.slice_for([term.op]), shifted(distances[term]), {term.op: totals[target]})
        copy(rest, here, {})
        for target, total in totals.items():
            target.add(
                b, places[target], b.get(total), may_be_outside=are_conditional or not is_inner
            )

    def run_round(at: Sequence[SSAValue]) -> None:
        """Away from the edges, all the neighbouring rounds exist, and need no tests."""
        corners = (
            {x.counter: b("add", k, by[x]) for x, k in zip(path, at, strict=True)}
            for by in (least, most)
        )
        b.branch(
            b.all([*map(exists, corners)]),
            partial(run, at, is_inner=True),
            partial(run, at, is_inner=False),
        )

    bounds = [(b("sub", x.start, most[x]), b("sub", x.stop, least[x]), 1) for x in path]
    parallel_loops(b, bounds, run_round)
    erase(nest.loop)


# Storing the terms


def _collect_later(
    nest: Nest, target: _Target, terms: Sequence[_Term], temporaries: dict[Hashable, SSAValue]
) -> None:
    b, loops, after = nest.b, target.loops, nest.loop.next_op
    assert after is not None
    b.before(nest.loop).location = location = terms[0].op.location
    trips = [trip_count(b, *loop.bounds) for loop in loops]
    firsts = [
        [
            _offset(b, loop.start, bases, k)
            for loop, bases, k in zip(loops, t.bases, t.shifts, strict=True)
        ]
        for t in terms
    ]
    bounds = [
        (reduce(partial(b, "min"), column), b("add", reduce(partial(b, "max"), column), count), 1)
        for column, count in zip(zip(*firsts, strict=True), trips, strict=True)
    ]
    stored = [_set_aside(nest, term.op, loops, trips, temporaries) for term in terms]
    b.before(after).location = location

    def collect(at: Sequence[SSAValue]) -> None:
        parts, zero = [], b.zero(element_of(target.array))
        for (temporary, factor), first in zip(stored, firsts, strict=True):
            source = [b("sub", *pair) for pair in zip(at, first, strict=True)]
            is_there = b.all([b("below", *pair) for pair in zip(source, trips, strict=True)])
            found = b.branch(is_there, partial(_loaded, b, temporary, source), lambda: [zero])
            parts.append(b("mul", found.results[0], factor))
        target.add(b, at, reduce(partial(b, "add"), parts), may_be_outside=True)

    parallel_loops(b, bounds, collect)


def _loaded(b: Builder, array: SSAValue, indices: Sequence[SSAValue]) -> list[SSAValue]:
    return [b.load(array, *indices)]


def _set_aside(
    nest: Nest,
    op: ops.AtomicOp,
    loops: Loops,
    trips: Sequence[SSAValue],
    temporaries: dict[Hashable, SSAValue],
) -> tuple[SSAValue, float]:
    """Store an addition's operand in a temporary instead. Its constant factor is left out."""
    b, (value, factor) = nest.b, _without_factor(op.values[0])
    if (key := (value, op.parent, *loops)) not in temporaries:
        dtype = type_of(value).dtype
        b.before(nest.loop).location, types = op.location, [ops.stored_type(dtype, len(loops))]
        temporaries[key] = b.add(ops.AllocateOp, trips, types, label="terms", dtype=dtype).result
        body = nest.loops_around(op)[-1].body.block
        stores: dict[KernelOp, SSAValue] = {op: value}
        if op.parent is not body:  # the round may not come to it
            stores[ops_in(body)[0]] = b.zero(type_of(value))
        for anchor, stored in stores.items():
            indices = [b.before(anchor)("sub", loop.counter, loop.start) for loop in loops]
            b.add(ops.StoreOp, [temporaries[key], *indices, stored])
    erase(op)
    return temporaries[key], factor


def _without_factor(value: SSAValue) -> tuple[SSAValue, float]:
    name, operands = definition(value)
    factor = -1 if name == "neg" else constant_of(operands[1]) if name == "mul" else None
    if factor is None or not isfinite(factor):
        return value, 1
    inner, rest = _without_factor(operands[0])
    return inner, factor * rest
