"""`lower-updates`: makes atomic additions in parallel loops cheaper, where their indices allow.

Needs SSA form after `parallelize` and `hoist-invariants`. Every load's adjoint is such an addition.

| Its element | It becomes |
|---|---|
| Is the same in all rounds of the inner loops | A sum, which is added after them |
| Follows inner counters, but not an outer one | A nest of its own, with that loop inside as a sum |
| Follows every counter, at one of several offsets | A store to a temporary, and a later gather |
| Is touched by no other round | A load, an `add` and a store |

    for i { y[i] += a[i]; y[i + 1] += a[i] }     ->     for i { t[i] = a[i] }
                                                        for i { y[i] += t[i] + t[i - 1] }
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import cast

from xdsl.ir import Block, SSAValue

from cthreads.ir import ops
from cthreads.ir.analysis.aliasing import Aliasing
from cthreads.ir.analysis.dependences import Dependences
from cthreads.ir.analysis.nests import is_parallel
from cthreads.ir.analysis.slicing import Slice
from cthreads.ir.builder import Builder, Index
from cthreads.ir.effects import is_speculatable, memory_written_by
from cthreads.ir.kinds import AtomicKind, LoopOrder
from cthreads.ir.loops import never_breaks, trip_count
from cthreads.ir.primitives import constant_of, definition
from cthreads.ir.rewrite import ValueMap, clone, erase, require
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, defining_op, is_inside, ops_in, reachable, walk
from cthreads.ir.types import BOOL, INDEX, element_of, type_of
from cthreads.passes.clean_up import clean_up
from cthreads.passes.program.base import AssumingProgramPass, lengths_of
from cthreads.passes.promote_locals import promote_locals

_Loops = tuple[ops.ForOp, ...]
"""The outermost first."""


@dataclass(frozen=True)
class LowerUpdatesPass(AssumingProgramPass):
    name = "lower-updates"

    def run(self, function: ops.EntryOp) -> None:
        aliasing, b = Aliasing(function), Builder(function.body.block)
        for op in walk(function):
            is_outermost = is_parallel(op) and not any(map(is_parallel, ancestors(op)))
            if isinstance(op, ops.ForOp) and is_outermost and _additions_in(op):
                _Nest(b, op, aliasing).lower()
        promote_locals(function)
        clean_up(function)
        self._make_plain(function)

    def _make_plain(self, function: ops.EntryOp) -> None:
        """In a parallel loop, an addition can meet only other atomics."""
        dependences, b = Dependences(function, self.allows), Builder(function.body.block)
        contended = {
            op
            for loop in walk(function)
            if isinstance(loop, ops.ForOp) and is_parallel(loop) and _additions_in(loop)
            for each in dependences.within(loop, among=ops.AtomicOp)
            for op in (each.write, each.other)
        }
        require(function, dependences.preconditions)
        for op in _additions_in(function):
            if op not in contended:
                place = op.array, *op.indices
                b.before(op).add(ops.StoreOp, [*place, b("add", b.load(*place), op.values[0])])
                erase(op)


def _additions_in(root: KernelOp) -> list[ops.AtomicOp]:
    return [op for op in walk(root) if isinstance(op, ops.AtomicOp) and _is_addition(op)]


def _is_addition(op: KernelOp) -> bool:
    is_add = isinstance(op, ops.AtomicOp) and op.kind.data is AtomicKind.ADD
    return is_add and not op.results[0].uses


def _parallel_loop(b: Builder, bounds: Sequence[Index], body: Callable[[SSAValue], object]) -> None:
    location = b.location
    with b.inside(Block(arg_types=[INDEX])) as block:
        body(block.args[0])
        b.location = location
        b.add(ops.LoopConditionOp, [b.constant(True, BOOL)])
    b.add(ops.OrderedForOp, [*map(b.index, bounds)], (), [block], order=LoopOrder.PARALLEL)


def _add_total(b: Builder, place: Sequence[SSAValue], total: SSAValue) -> None:
    """Indices may be anything if no term was added, or if the kernel that summed has faulted."""
    pairs = zip(place[1:], lengths_of(b, place[0]), strict=False)
    is_due = b.all([b("ne", total, 0), *(b("below", index, length) for index, length in pairs)])
    b.branch(is_due, partial(_add, b, place, total))


def _add(b: Builder, place: Sequence[SSAValue], value: SSAValue) -> None:
    b.add(ops.AtomicOp, [*place, value], [value.type], kind=AtomicKind.ADD)


class _Nest:
    """Lowers the additions in one outermost parallel loop."""

    def __init__(self, b: Builder, loop: ops.ForOp, aliasing: Aliasing) -> None:
        self._b, self._loop = b, loop
        self._order = {op: k for k, op in enumerate(walk(loop))}
        accesses = [op for op in self._order if isinstance(op, ops.AccessOp)]
        arrays = {op.array for op in accesses}
        self._near = {
            array: [op for op in accesses if aliasing.may_overlap(array, op.array)]
            for array in arrays
        }
        """For each array, the accesses that may touch it."""

    def lower(self) -> None:
        columns: dict[tuple[_Loops, _Loops], list[ops.AtomicOp]] = defaultdict(list)
        rows: dict[Hashable, list[_Shifted]] = defaultdict(list)
        sums = []
        for op in _additions_in(self._loop):
            if not isinstance(op.array.owner, ops.AllocateOp | ops.BufferOp):
                continue
            path = self._loops_around(op)
            if followed := self._turned_inside_out(op, path):
                columns[path, followed].append(op)
            elif outermost := next((each for each in path if self._can_sum_in(op, each)), None):
                sums.append((op, outermost))
            elif shifted := self._as_shifted(op, path):
                rows[shifted.row].append(shifted)
        for (path, followed), additions in columns.items():
            self._split_off(additions, path, followed)
        totals: dict[Hashable, SSAValue] = {}
        for op, outermost in sums:
            self._sum_apart(op, outermost, totals)
        temporaries: dict[Hashable, SSAValue] = {}
        for row in rows.values():
            if len({each.offsets for each in row}) > 1:
                self._gather(row, temporaries)

    def _loops_around(self, op: KernelOp) -> _Loops:
        """A `while` counts as a loop that is not parallel."""
        around = [o for o in ancestors(op) if o in self._order and isinstance(o, ops.AnyLoopOp)]
        return cast("_Loops", tuple(reversed(around)))

    def _others(self, op: ops.AccessOp) -> list[ops.AccessOp]:
        """The accesses to an addition's array that do not commute with it."""
        return [each for each in self._near[op.array] if not _is_addition(each)]

    def _is_fixed(self, loop: ops.ForOp) -> bool:
        """Whether it is parallel, and its rounds are the same throughout the nest."""
        is_plain = is_parallel(loop) and never_breaks(loop)
        return is_plain and not any(is_inside(bound, self._loop) for bound in loop.bounds)

    # Sums

    def _can_sum_in(self, op: ops.AtomicOp, loop: KernelOp) -> bool:
        stays = not any(is_inside(value, loop) for value in (op.array, *op.indices))
        return stays and not any(is_inside(other, loop) for other in self._others(op))

    def _sum_apart(
        self, op: ops.AtomicOp, loop: KernelOp, totals: dict[Hashable, SSAValue]
    ) -> None:
        b, place = self._b, (op.array, *op.indices)
        if (loop, place) not in totals:
            b.before(loop).location = op.location
            total = totals[loop, place] = b.variable(element_of(op.array), loop.parent, "total")
            assert loop.next_op is not None
            b.before(loop.next_op).location = op.location
            _add_total(b, place, b.get(total))
        total = totals[loop, place]
        b.before(op).set(total, b("add", b.get(total), op.values[0]))
        erase(op)

    # Columns

    def _turned_inside_out(self, op: ops.AtomicOp, path: _Loops) -> _Loops:
        """The loops that an addition follows, if a nest with those outside can do it first."""
        sources = reachable(op.indices, self._computed_from)
        followed = (
            tuple(loop for loop in path if loop.body.block.args[0] in sources)
            if all(map(self._is_fixed, path))
            else ()
        )
        if followed == path[: len(followed)] or self._others(op) or is_inside(op.array, self._loop):
            return ()
        counters = [loop.counter for loop in followed]
        if not all(
            x in counters or is_speculatable(defining_op(x))
            for x in sources
            if is_inside(x, self._loop)
        ):
            return ()
        needed = self._slice([op], path)
        for each in needed.ops.intersection(self._order):
            if isinstance(each, ops.AnyLoopOp):
                if each not in path or not needed.values.isdisjoint(each.carried):
                    return ()
            elif isinstance(each, ops.AllocateOp) or (each is not op and memory_written_by(each)):
                return ()
            elif isinstance(each, ops.LoadOp):
                writes = filter(memory_written_by, self._near[each.array])
                if any(self._order[write] < self._order[each] for write in writes):
                    return ()
        return followed

    def _computed_from(self, value: SSAValue) -> Sequence[SSAValue]:
        op = defining_op(value)
        return op.args if is_inside(value, self._loop) and is_speculatable(op) else ()

    def _slice(self, additions: Sequence[KernelOp], path: _Loops) -> Slice:
        """What some additions need, with the checks that may keep their indices in range."""
        checks = [op for op in self._order if isinstance(op, ops.CheckOp)]
        on_the_way = [op for op in checks if set(self._loops_around(op)) <= set(path)]
        return Slice([*additions, *on_the_way])

    def _split_off(self, additions: Sequence[ops.AtomicOp], path: _Loops, followed: _Loops) -> None:
        b, needed, values = self._b.before(self._loop), self._slice(additions, path), ValueMap()
        totals: dict[tuple[SSAValue, ...], SSAValue] = {}

        def copy(op: KernelOp) -> None:
            if isinstance(op, ops.AtomicOp):
                total = totals[op.array, *op.indices]
                b.set(total, b("add", b.get(total), values.get(op.values[0], op.values[0])))
            elif op in followed:
                copy_block(op.blocks[0])
            elif isinstance(op, ops.ForOp):
                _parallel_loop(
                    b, op.bounds, partial(with_counter, op, partial(copy_block, op.body.block))
                )
            elif isinstance(op, ops.IfOp):
                kept = [k for k, result in enumerate(op.results) if result in needed.values]
                arms = (partial(copy_block, block, kept) for block in op.blocks)
                results = b.branch(values.get(op.condition, op.condition), *arms).results
                values.update(zip((op.results[k] for k in kept), results, strict=True))
            else:
                clone(b, op, values)

        def copy_block(block: Block, kept: Sequence[int] = ()) -> list[SSAValue]:
            *body, end = ops_in(block)
            for op in filter(needed.ops.__contains__, body):
                copy(op)
            return [values.get(end.args[k], end.args[k]) for k in kept]

        def with_counter(loop: ops.ForOp, body: Callable[[], object], counter: SSAValue) -> None:
            values[loop.counter] = counter
            body()

        def index(value: SSAValue) -> SSAValue:
            op = defining_op(value)
            if is_inside(value, self._loop) and not op.regions:
                clone(b, op, own := {operand: index(operand) for operand in op.args})
                return own[value]
            return values.get(value, value)

        def sum_column() -> None:
            for op in additions:
                totals.setdefault(
                    (op.array, *op.indices), b.variable(element_of(op.array), b.block, "total")
                )
            copy(self._loop)
            for place, total in totals.items():
                _add_total(b, [*map(index, place)], b.get(total))

        emit: Callable[[], object] = sum_column
        for loop in reversed(followed):
            emit = partial(_parallel_loop, b, loop.bounds, partial(with_counter, loop, emit))
        emit()
        for op in additions:
            erase(op)

    # Stencils

    def _as_shifted(self, op: ops.AtomicOp, path: _Loops) -> _Shifted | None:
        """An addition that each counter moves along an axis, if it can wait for the nest's end."""
        is_tight = all(inner.parent_op() is outer for outer, inner in pairwise(path))
        if not is_tight or not all(
            self._is_fixed(loop) and constant_of(loop.step) == 1 for loop in path
        ):
            return None
        if is_inside(op.array, self._loop) or any(
            self._order[x] > self._order[op] for x in self._others(op)
        ):
            return None
        axes: list[ops.ForOp | SSAValue] = []
        offsets: list[tuple[SSAValue, ...]] = []
        for index in op.indices:
            moving, offset = self._as_sum(index)
            if not moving:
                axes.append(index)
            elif loop := next((each for each in path if [each.counter] == moving), None):
                axes.append(loop)
                offsets.append(tuple(offset))
        loops = [axis for axis in axes if isinstance(axis, ops.ForOp)]
        is_one_to_one = len(axes) == len(op.indices) and len(loops) == len(set(loops)) == len(path)
        return _Shifted(op, (op.array, *axes), tuple(offsets)) if is_one_to_one else None

    def _as_sum(self, index: SSAValue) -> tuple[list[SSAValue], list[SSAValue]]:
        """The terms of an index that vary in the nest, and those that do not."""
        if not is_inside(index, self._loop):
            return [], [index]
        name, operands = definition(index)
        if name != "add":
            return [index], []
        first, second = map(self._as_sum, operands)
        return first[0] + second[0], first[1] + second[1]

    def _gather(self, row: Sequence[_Shifted], temporaries: dict[Hashable, SSAValue]) -> None:
        b, (array, *axes) = self._b, row[0].row
        loops = [axis for axis in axes if isinstance(axis, ops.ForOp)]
        assert isinstance(array, SSAValue) and self._loop.next_op is not None
        b.before(self._loop).location = location = row[0].op.location
        trips = [trip_count(b, *loop.bounds) for loop in loops]
        lengths = [n for n, axis in zip(lengths_of(b, array), axes, strict=False) if axis in loops]
        firsts = [
            [
                reduce(partial(b, "add"), offset, loop.start)
                for loop, offset in zip(loops, each.offsets, strict=True)
            ]
            for each in row
        ]
        terms = [self._set_aside(each.op, loops, trips, temporaries) for each in row]
        b.before(self._loop.next_op).location = location

        def visit(at: list[SSAValue]) -> None:
            if (k := len(at)) < len(loops):
                least, most = (
                    reduce(partial(b, name), (first[k] for first in firsts))
                    for name in ("min", "max")
                )
                bounds = b("max", least, 0), b("min", b("add", most, trips[k]), lengths[k]), 1
                _parallel_loop(b, bounds, lambda counter: visit([*at, counter]))
                return
            parts = []
            for (temporary, factor), first in zip(terms, firsts, strict=True):
                source = [b("sub", *pair) for pair in zip(at, first, strict=True)]
                is_there = b.all([b("below", *pair) for pair in zip(source, trips, strict=True)])
                zero = b.zero(element_of(array))
                (part,) = b.branch(
                    is_there, partial(_loaded, b, temporary, source), partial(list, [zero])
                ).results
                parts.append(b("mul", part, factor))
            counters = iter(at)
            place = [
                array,
                *(axis if isinstance(axis, SSAValue) else next(counters) for axis in axes),
            ]
            fixed = zip(axes, lengths_of(b, array), strict=False)
            exists = b.all([b("below", x, n) for x, n in fixed if isinstance(x, SSAValue)])
            b.branch(exists, partial(_add, b, place, reduce(partial(b, "add"), parts)))

        visit([])

    def _set_aside(
        self,
        op: ops.AtomicOp,
        loops: Sequence[ops.ForOp],
        trips: Sequence[SSAValue],
        temporaries: dict[Hashable, SSAValue],
    ) -> tuple[SSAValue, float]:
        """Store an addition's operand in a temporary instead. Its constant factor is left out."""
        b, (value, factor) = self._b, _without_factor(op.values[0])
        if (key := (value, op.parent, *loops)) not in temporaries:
            dtype = type_of(value).dtype
            types = [ops.stored_type(dtype, len(loops))]
            b.before(self._loop).location = op.location
            array = temporaries[key] = b.add(
                ops.AllocateOp, trips, types, label="terms", dtype=dtype
            ).result
            body = self._loops_around(op)[-1].body.block
            stores = (
                [(op, value)]
                if op.parent is body
                else [(ops_in(body)[0], b.zero(type_of(value))), (op, value)]
            )
            for anchor, stored in stores:
                indices = [b.before(anchor)("sub", loop.counter, loop.start) for loop in loops]
                b.add(ops.StoreOp, [array, *indices, stored])
        erase(op)
        return temporaries[key], factor


@dataclass(frozen=True)
class _Shifted:
    """An addition to a `row`: an array, and for each axis a loop or a fixed index."""

    op: ops.AtomicOp
    row: tuple[ops.ForOp | SSAValue, ...]
    offsets: tuple[tuple[SSAValue, ...], ...]
    """For each loop, the terms that are added to its counter."""


def _loaded(b: Builder, array: SSAValue, indices: Sequence[SSAValue]) -> list[SSAValue]:
    return [b.load(array, *indices)]


def _without_factor(value: SSAValue) -> tuple[SSAValue, float]:
    name, operands = definition(value)
    factor = -1 if name == "neg" else constant_of(operands[1]) if name == "mul" else None
    if factor is None or not abs(factor) < float("inf"):
        return value, 1
    inner, rest = _without_factor(operands[0])
    return inner, factor * rest
