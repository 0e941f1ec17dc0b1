"""What the backward sweep needs of the function itself, and which code computes that again.

The *adjoint* of a block first *replays* the part of the block that it needs. An array is *live* at
a point if that, or an adjoint, will read what it holds there. So a linear step needs nothing at
all, and an array that is overwritten has to be saved only if it was live.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Block, SSAValue

from cthreads.ir import ops
from cthreads.ir.analysis.aliasing import Aliasing
from cthreads.ir.analysis.dependences import Dependences
from cthreads.ir.analysis.nests import is_parallel
from cthreads.ir.analysis.reductions import Fold, Ranking, reductions_of, sums_in
from cthreads.ir.effects import memory_read_by
from cthreads.ir.formulas import Operand, parts_of
from cthreads.ir.loops import never_breaks
from cthreads.ir.partials import partials_of
from cthreads.ir.primitives import constant_of, definition
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, defining_op, is_inside, ops_in, reachable, walk
from cthreads.ir.types import element_of, is_integer, shape_of
from cthreads.passes.program.differentiate.activity import (
    Derivative,
    arrays_written_by,
    is_array,
    primal_ops,
    rule_of,
)
from cthreads.passes.program.differentiate.building import named_by
from cthreads.passes.program.differentiate.copying import Part
from cthreads.passes.program.differentiate.pools import Pool, Pools

Memory = SSAValue | Pool
Live = frozenset[Memory]


@dataclass
class Replay(Part):
    """A part of some code, with the arrays that are live before it."""

    live: Live = frozenset()


@dataclass(frozen=True)
class Extreme:
    """The positions of a loop's greatest or least value and of those that go with it."""

    members: tuple[int, ...]
    ranking: Ranking
    candidate: Replay
    """Computes what one round offers."""


@dataclass
class LoopPlan:
    """How a loop is reversed. If its rounds are not independent, they run backwards."""

    round: Replay
    sums: Sequence[int]
    """The positions of the sums that it carries, whose cotangents are the same in every round."""
    is_independent: bool = False
    extremes: Sequence[Extreme] = ()
    taped: Sequence[SSAValue] = ()
    """The carried values that a round's adjoint needs."""
    overwritten: Live = frozenset()
    """The arrays that it needs, and that the loop writes."""
    copied: Sequence[SSAValue] = ()
    """Arrays and handles among those, of which the adjoint reads a copy from the round's start."""
    undone: Live = frozenset()
    """The rest of them, in which each round's writes are undone."""
    advance: Replay = field(default_factory=Replay)
    """Computes all of those for the next round."""
    count: Replay | None = None
    """If the loop can break, what decides when."""

    @property
    def has_tape(self) -> bool:
        return bool(self.taped or self.overwritten)


class Needs:
    def __init__(self, derivative: Derivative, pools: Pools) -> None:
        self._derivative, self._pools = derivative, pools
        self._aliasing = Aliasing(derivative.function)
        self._sweeps: dict[Block, Replay] = {}
        self._plans: dict[KernelOp, LoopPlan] = {}
        self._adjoints: dict[KernelOp, Replay] = {}

    # Arrays

    def pool_of(self, memory: Memory) -> Pool | None:
        return memory if isinstance(memory, Pool) else self._pools.of(memory)

    def overlaps(self, array: Memory, others: Iterable[Memory]) -> bool:
        return any(self._may_overlap(array, other) for other in others)

    def _may_overlap(self, first: Memory, second: Memory) -> bool:
        pool, other = self.pool_of(first), self.pool_of(second)
        if pool is None or pool is not other:
            return first is second
        if isinstance(first, Pool) or isinstance(second, Pool) or not _share_a_scope(first, second):
            return True
        return self._aliasing.may_overlap(first, second)

    def seen_from_outside(self, arrays: Iterable[Memory], op: KernelOp) -> Live:
        """Of the arrays that are defined in `op`, only the rows of pools outlive it."""
        found = (
            self._pools.of(x) if isinstance(x, SSAValue) and is_inside(x, op) else x for x in arrays
        )
        return frozenset(x for x in found if x is not None)

    def written_by(self, op: KernelOp, part: Part | None = None) -> Live:
        inner = (each for each in primal_ops(op) if part is None or each in part.ops)
        return self.seen_from_outside((a for each in inner for a in arrays_written_by(each)), op)

    # Adjoints

    def sweep(self, block: Block) -> Replay:
        """What the adjoint of a block replays."""
        if block not in self._sweeps:
            replay = self._sweeps[block] = Replay()
            replay.live = self._visit_block(block, replay, frozenset(), has_adjoints=True)
        return self._sweeps[block]

    def recycles_a_shadow(self, op: KernelOp) -> bool:
        """Whether it allocates a pool's row, whose shadow the row's last user must find zero."""
        if not isinstance(op, ops.AllocateOp) or not self._pools.of(op.result):
            return False
        is_repeated = any(isinstance(outer, ops.AnyLoopOp) for outer in ancestors(op))
        return is_repeated and self._derivative.is_active(op.result)

    def of_adjoint(self, op: KernelOp) -> Replay:
        """The values, and the contents of arrays before an operation, that its adjoint needs."""
        if op not in self._adjoints:
            values, replays = self._for_adjoint(op)
            values += (value for replay in replays for value in replay.values)
            live = self.seen_from_outside((x for replay in replays for x in replay.live), op)
            self._adjoints[op] = Replay(set(), {v for v in values if not is_inside(v, op)}, live)
        return self._adjoints[op]

    def _for_adjoint(self, op: KernelOp) -> tuple[list[SSAValue], list[Replay]]:
        if rule_of(op):
            inner = walk(op)[1:]
            arrays = frozenset(array for each in inner for array in memory_read_by(each))
            values = [x for each in inner for x in _operands_read_by(each)]
            return values, [Replay(live=arrays)]
        if isinstance(op, ops.IfOp):
            return [op.condition], [*map(self.sweep, op.blocks)]
        if isinstance(op, ops.AnyLoopOp):
            plan = self.plan(op)
            replays = [plan.round, *(extreme.candidate for extreme in plan.extremes)]
            starts = [op.initial[extreme.members[0]] for extreme in plan.extremes]
            bounds = op.bounds if isinstance(op, ops.ForOp) else ()
            return [*bounds, *starts], [*replays, plan.advance, plan.count or Replay()]
        if isinstance(op, ops.AccessOp):
            return [op.array, *op.indices], []
        if op.name == "kernel.select":
            return [op.args[0]], []
        pairs = zip(op.args, partials_of(op) or (), strict=False)
        parts = (
            p for x, partial in pairs if self._derivative.is_active(x) for p in parts_of(partial)
        )
        return [named_by(part, op) for part in parts if isinstance(part, Operand)], []

    # Loops

    def plan(self, loop: ops.AnyLoopOp) -> LoopPlan:
        if loop not in self._plans:
            self._plans[loop] = self._as_independent(loop) or self._in_order(loop)
        return self._plans[loop]

    def _as_independent(self, loop: ops.AnyLoopOp) -> LoopPlan | None:
        if not isinstance(loop, ops.ForOp) or not is_parallel(loop) or not never_breaks(loop):
            return None
        reductions, sums, extremes = reductions_of(loop), sums_in(loop), list[Extreme]()
        if not isinstance(reductions, list) or self._stores_one_value_twice(loop):
            return None
        is_active, round_ = self._derivative.is_active, self.sweep(loop.body.block)
        for each in reductions:
            ranking = each.operation if isinstance(each, Fold) else each.ranking
            carried = [loop.carried[k] for k in each.members]
            is_needed = not round_.values.isdisjoint(carried)
            has_shadow = any(map(is_active, (*carried, *(loop.results[k] for k in each.members))))
            if isinstance(ranking, Ranking) and (has_shadow or is_needed):
                # The search for the winner sees only keys that beat the worst one, which 0 in
                # unsigned integers, -inf or NaN does not. What goes with such a key can still vary.
                followers = (loop.end.values[k] for k in each.members[1:])
                if (ranking.ties_replace or ranking.nan_wins) and any(map(is_active, followers)):
                    return None
                candidate = Replay(values={loop.end.values[each.members[0]]})
                candidate.live = self._visit_block(loop.body.block, candidate, frozenset())
                if self.written_by(loop, candidate):
                    return None
                extremes.append(Extreme(each.members, ranking, candidate))
            elif is_needed or (has_shadow and each.members[0] not in sums):
                return None
        return LoopPlan(round_, sums, is_independent=True, extremes=extremes)

    def _stores_one_value_twice(self, loop: ops.ForOp) -> bool:
        """Rounds may do that in parallel, but only one of them may take the element's cotangent."""
        stores = {
            op
            for op in primal_ops(loop)
            if isinstance(op, ops.StoreOp) and self._derivative.is_active(op.array)
            if self._derivative.is_active(op.values[0]) and not is_inside(op.values[0], loop)
        }
        if not stores:
            return False
        dependences = Dependences(self._derivative.function, lambda _: False).within(loop)
        return any(each.write in stores and each.other in stores for each in dependences)

    def _in_order(self, loop: ops.AnyLoopOp) -> LoopPlan:
        round_, written = self.sweep(loop.body.block), self.written_by(loop)
        live = self.seen_from_outside(round_.live, loop)
        plan = LoopPlan(round_, sums_in(loop))
        plan.taped = [value for value in loop.carried if value in round_.values]
        plan.overwritten = frozenset(array for array in live if self.overlaps(array, written))
        if plan.has_tape:
            plan.advance.values.update(plan.taped)
            plan.advance.live = self._visit_loop(loop, plan.advance, plan.overwritten)
            self._choose_copies(loop, plan)
        if not isinstance(loop, ops.ForOp) or not never_breaks(loop):
            # It keeps all its checks, lest it go on for ever where the function would raise.
            plan.count = Replay({op for op in primal_ops(loop) if isinstance(op, ops.CheckOp)})
            plan.count.ops |= {
                o for op in plan.count.ops for o in ancestors(op) if is_inside(o, loop)
            }
            plan.count.live = self._visit_loop(loop, plan.count, frozenset())
        return plan

    def _choose_copies(self, loop: ops.AnyLoopOp, plan: LoopPlan) -> None:
        """An array that a round writes whole is better copied, as it then need not be put back."""
        stores = [op for op in primal_ops(loop) if isinstance(op, ops.StoreOp)]
        whole = {op.array for op in stores if _writes_whole_array(op, loop) and _is_real(op.array)}
        copied, undone = list[SSAValue](), set(plan.overwritten)
        for pool in {self.pool_of(memory) for memory in plan.overwritten}:
            members = {memory for memory in plan.overwritten if self.pool_of(memory) is pool}
            chosen = self._rows_read(loop, plan, pool) if pool else [*whole & members]
            if chosen:
                copied += chosen
                undone -= members if pool else whole
        plan.copied, plan.undone = sorted(copied, key=self._aliasing.position), frozenset(undone)

    def _rows_read(self, loop: ops.AnyLoopOp, plan: LoopPlan, pool: Pool) -> list[SSAValue]:
        """The handles of the rows that a round's adjoint reads, if copies can stand in for them."""
        rows = [memory for memory in plan.round.live if self.pool_of(memory) is pool]
        for op in list(primal_ops(loop))[1:]:
            gives_handle = any(self._pools.of(x) is pool and not is_array(x) for x in op.results)
            if gives_handle and (op in plan.round.ops or op.parent is not loop.body.block):
                return []  # a copy has no handle
        handles: dict[SSAValue, SSAValue] = {}
        for row in rows:
            opened = None if isinstance(row, Pool) else row.owner
            if not isinstance(opened, ops.OpenOp) or opened.handle not in loop.carried:
                return []
            handles[opened.result] = opened.handle
        for array in (a for op in primal_ops(loop) for a in arrays_written_by(op)):
            own = array.owner.handle if isinstance(array.owner, ops.OpenOp) else None
            if any(
                handle is not own and self._may_overlap(array, row)
                for row, handle in handles.items()
            ):
                return []
        return [*dict.fromkeys(handles.values())] if all(map(_is_real, handles)) else []

    # Liveness, from the last operation to the first

    def _visit_block(
        self, block: Block, replay: Replay, live: Live, *, has_adjoints: bool = False
    ) -> Live:
        is_followed = False
        for op in reversed(ops_in(block)[:-1]):
            has_adjoint = has_adjoints and self._derivative.has_derivative(op)
            needs = self.of_adjoint(op) if has_adjoint else Replay()
            replay.values |= needs.values
            if has_adjoints and self.recycles_a_shadow(op):
                replay.values.update(op.results)
            if has_adjoint and isinstance(op, ops.AnyLoopOp) and self.plan(op).has_tape:
                replay.ops.add(op)
                replay.values.update(self.plan(op).taped)
                live |= self.plan(op).overwritten
            if (
                op in replay.ops
                or self._is_wanted(op, replay, live)
                or (is_followed and _guards(op))
            ):
                live = self._visit(op, replay, live)
            is_followed |= has_adjoint or op in replay.ops
            live |= needs.live
        return live

    def _is_wanted(self, op: KernelOp, replay: Replay, live: Live) -> bool:
        if not replay.values.isdisjoint(op.results):
            return True
        return bool(live) and any(self.overlaps(array, live) for array in self.written_by(op))

    def _visit(self, op: KernelOp, replay: Replay, live: Live) -> Live:
        """Add an operation to a replay. Returns what is live before it."""
        replay.ops.add(op)
        if isinstance(op, ops.AnyLoopOp):
            return self._visit_loop(op, replay, live)
        if isinstance(op, ops.IfOp):
            replay.values.add(op.condition)
            before: list[Memory] = []
            for block in op.blocks:
                pairs = zip(op.results, ops.terminator(block).args, strict=True)
                replay.values.update([given for result, given in pairs if result in replay.values])
                replay.ops.update(filter(_raises, ops_in(block)) if _guards(op) else ())
                before += self._visit_block(block, replay, live)
            return self.seen_from_outside(before, op)
        replay.values.update(self._pools.operands(op))
        if isinstance(op, ops.AllocateOp):
            return live - {op.result}
        return live.union(memory_read_by(op))

    def _visit_loop(self, loop: ops.AnyLoopOp, replay: Replay, live: Live) -> Live:
        replay.ops.add(loop)
        replay.values.update((*loop.args[: len(loop.args) - len(loop.results)], loop.end.condition))
        groups = list(zip(loop.results, loop.carried, loop.initial, loop.end.values, strict=True))
        while True:
            progress = len(replay.ops), len(replay.values), len(live)
            for group in groups:
                if not replay.values.isdisjoint(group[:2]):
                    replay.values.update(group)
            live |= self.seen_from_outside(self._visit_block(loop.body.block, replay, live), loop)
            if progress == (len(replay.ops), len(replay.values), len(live)):
                return live


def _is_real(array: SSAValue) -> bool:
    return element_of(array).kind == "f" and set(shape_of(array)) == {None}


def _writes_whole_array(store: ops.StoreOp, loop: KernelOp) -> bool:
    """Whether a store's indices are counters, in a loop, that run along all of each axis."""
    allocation = store.array.owner
    if not isinstance(allocation, ops.AllocateOp):
        return False
    for index, length in zip(store.indices, allocation.args, strict=False):
        inner = defining_op(index)
        if not isinstance(inner, ops.ForOp) or not is_inside(inner, loop):
            return False
        if index is not inner.counter or inner.stop is not length or constant_of(inner.start) != 0:
            return False
    return True


def _operands_read_by(op: KernelOp) -> Sequence[SSAValue]:
    """All the operands of an operation in a rule, but one that only says whose shadow is meant."""
    return op.args[1:] if isinstance(op, ops.ShadowOp | ops.AddToShadowOp) else op.args


def _share_a_scope(first: SSAValue, second: SSAValue) -> bool:
    a, b = defining_op(first), defining_op(second)
    return any(
        x.parent in [each.parent for each in (y, *ancestors(y))] for x, y in ((a, b), (b, a))
    )


def _raises(op: KernelOp) -> bool:
    return isinstance(op, ops.CheckOp) and constant_of(op.condition) is False


def _guards(op: KernelOp) -> bool:
    """Whether it is a check or a `raise` on integers, which may keep later indices in range.

    After a fault the backward sweep can still run, so it has to make such checks again.
    """
    if isinstance(op, ops.IfOp):
        if rule_of(op) or not any(_raises(inner) for block in op.blocks for inner in ops_in(block)):
            return False
    elif not isinstance(op, ops.CheckOp):
        return False

    def logical_operands(value: SSAValue) -> Sequence[SSAValue]:
        name, operands = definition(value)
        return operands if name in ("and", "or", "not") else ()

    tests = [definition(test) for test in reachable([op.args[0]], logical_operands)]
    return any(not name or any(map(is_integer, operands)) for name, operands in tests)
