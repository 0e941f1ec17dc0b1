"""Reverse mode: the *adjoint* of each active operation, from the last to the first.

    y = mul(a, b)          da += dy * b; db += dy * a
    y = load x[i]          dx[i] += dy
    store x[i], y          dy += dx[i]; dx[i] = 0

A block's adjoint has two *sweeps*. The forward one replays what is needed, and saves the live
elements that it overwrites. The backward one puts those back as it passes, so the adjoint of an
operation finds memory as the operation did, and leaves it so. Only the outermost block runs whole.

The rounds of a parallel loop never meet, so its adjoint is a parallel loop too, with no tape. Any
other loop runs backwards: see `checkpoints`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf

from xdsl.ir import Block, SSAValue

from cthreads.ir import ops
from cthreads.ir.loops import trip_count
from cthreads.ir.partials import partials_of
from cthreads.ir.primitives import constant_of
from cthreads.ir.syntax import KernelOp, types_of
from cthreads.ir.traversal import ancestors, is_inside, ops_in, walk
from cthreads.ir.types import INDEX, element_of, type_of
from cthreads.passes.program.base import add_to
from cthreads.passes.program.differentiate.activity import Derivative, is_array, primal_ops, rule_of
from cthreads.passes.program.differentiate.building import DerivativeBuilder, Term
from cthreads.passes.program.differentiate.checkpoints import State, TapedLoop, enter_round
from cthreads.passes.program.differentiate.copying import Copier, Part, Scope, kept_results
from cthreads.passes.program.differentiate.needs import Extreme, Live, LoopPlan, Needs
from cthreads.passes.program.differentiate.pools import Pool, Pools
from cthreads.passes.program.differentiate.saving import (
    Saver,
    Section,
    Tape,
    is_own,
    sections_written,
)


@dataclass
class _Step:
    """What the forward sweep leaves the backward one of an operation."""

    op: KernelOp
    has_adjoint: bool
    kept: Live
    """The arrays that the adjoints of earlier operations need."""
    restore: Callable[[], None] = lambda: None
    trips: SSAValue | None = None
    taped: TapedLoop | None = None


@dataclass
class _OpenLoop:
    """A loop with independent rounds whose adjoint is being built."""

    loop: ops.ForOp
    stays_parallel: bool = True


class ReverseMode(Copier):
    pools: Pools

    def __init__(self, derivative: Derivative, b: DerivativeBuilder) -> None:
        super().__init__(derivative, b, Pools(derivative, b))
        self._needs = Needs(derivative, self.pools)
        self._open_loops: list[_OpenLoop] = []

    def run(self) -> Scope:
        """Emit the code and its adjoint. Returns the scope at the end."""
        derivative, scope = self.derivative, Scope()
        steps = self._forward_sweep(derivative.body, scope, None, frozenset())
        for value, seed in derivative.seeds:
            if is_array(value):
                self.shadows[scope[value]] = scope[seed]
            elif derivative.is_active(value):
                self.add_term(scope, value, Term.of(scope[seed]))
        self._backward_sweep(steps, scope)
        self.b.location = derivative.begin.location
        for array in filter(is_array, derivative.inputs):
            self._provide_shadow(array)
        return scope

    def _adjoint_of_block(self, block: Block, scope: Scope, kept: Live) -> None:
        """`scope` has the terms of what the block gives, and is left with those of what it uses."""
        steps = self._forward_sweep(ops_in(block)[:-1], scope, self._needs.sweep(block), kept)
        self._backward_sweep(steps, scope)

    # The forward sweep

    def _forward_sweep(
        self, sequence: Sequence[KernelOp], scope: Scope, part: Part | None, kept: Live
    ) -> list[_Step]:
        steps = []
        for op in sequence:
            if part is None:
                self.pools.allocate(op, scope.values)
            self.b.location = op.location
            step = _Step(op, self.derivative.has_derivative(op), kept)
            needed = self._needs.of_adjoint(op).live if step.has_adjoint else frozenset()
            plan = (
                self._needs.plan(op) if step.has_adjoint and isinstance(op, ops.AnyLoopOp) else None
            )
            if plan and not plan.is_independent:
                assert isinstance(op, ops.AnyLoopOp)
                step.trips = self._trips(op, plan, scope)
            if plan and plan.has_tape:
                assert isinstance(op, ops.AnyLoopOp) and step.trips is not None
                # Its tape undoes the rest, but for the rows of a pool that no round reads.
                others = (x for x in kept if x not in plan.undone or self._needs.pool_of(x))
                step.restore = self._save(op, scope, part, frozenset(others))
                step.taped = TapedLoop(self, self._needs, op, scope, step.trips, self._saver)
                step.taped.run_forwards(scope, part)
            elif part is None or op in part.ops:
                step.restore = self._save(op, scope, part, kept | needed)
                self.op(op, scope, part)
                self._tell_rows_apart(op, scope)
            steps.append(step)
            kept |= needed
        return steps

    def _tell_rows_apart(self, op: KernelOp, scope: Scope) -> None:
        """Keep what alias analysis knows of a pool's row, which its slot does not show."""
        if isinstance(op, ops.DeviceArrayOp) and (pool := self.pools.of(op.result)):
            for other in scope.slots:
                if self.pools.of(other) is pool and not self._needs.overlaps(op.result, [other]):
                    self.b.add(ops.ApartOp, [scope.home(array)[1] for array in (op.result, other)])

    def _save(
        self, op: KernelOp, scope: Scope, part: Part | None, live: Live
    ) -> Callable[[], None]:
        """Save what an operation overwrites of some arrays. Returns what puts it back."""
        sections = sections_written(op, part, live, self._needs) if live else []
        savers = [self._saver(section, scope) for section in sections]
        if not savers:
            return lambda: None
        tape, row = Tape(self.b, 1), self.b.index(0)
        for saver in savers:
            saver.save(tape, row, scope)

        def restore() -> None:
            for saver in savers:
                saver.restore(tape, row)

        return restore

    def _saver(self, section: Section, scope: Scope, within: KernelOp | None = None) -> Saver:
        """Parallel rounds could put back each other's elements, so then they must take turns."""
        for outer in self._open_loops:
            outer.stays_parallel &= is_own(section, outer.loop)
        return Saver(self.b, section, scope, self.pools, within)

    def _trips(self, loop: ops.AnyLoopOp, plan: LoopPlan, scope: Scope) -> SSAValue:
        """The number of a loop's rounds. One that can break is run to count them, and undone."""
        b, count = self.b, plan.count
        if count is None:
            return trip_count(b, *(scope[bound] for bound in loop.args[:3]))
        undo = self._save(loop, scope, count, self._needs.written_by(loop, count))
        kept, fixed = kept_results(loop, count), len(loop.args) - len(loop.results)
        counters = [loop.counter] if isinstance(loop, ops.ForOp) else []
        arguments = [*counters, *(loop.carried[k] for k in kept)]
        with b.inside(Block(arg_types=[*types_of(arguments), INDEX])) as body:
            inner = scope.nested()
            inner.values.update(zip(arguments, body.args, strict=False))
            self.block(loop.body.block, inner, count)
            ends = [
                inner[value] for value in (loop.end.condition, *(loop.end.values[k] for k in kept))
            ]
            self.twin(loop.end, [*ends, b("add", body.args[-1], 1)])
        operands = [
            scope[value] for value in (*loop.args[:fixed], *(loop.initial[k] for k in kept))
        ]
        b.location, kind = loop.location, ops.ForOp if counters else ops.LoopOp
        types = types_of(body.args[len(counters) :])
        trips = b.add(kind, [*operands, b.index(0)], types, [body]).results[-1]
        undo()
        return trips

    # The backward sweep

    def _backward_sweep(self, steps: Sequence[_Step], scope: Scope) -> None:
        for step in reversed(steps):
            self.b.location = step.op.location
            if not step.taped:
                step.restore()
            if self._needs.recycles_a_shadow(step.op):
                row = step.op.results[0]
                self._provide_shadow(scope[row])
                self.b.clear(self.shadows[scope[row]], scope.row(row))
            if step.has_adjoint:
                self._provide_shadows(step.op, scope)
                self._adjoint(step, scope)
            if step.taped:
                self.b.location = step.op.location
                step.restore()

    def _provide_shadows(self, op: KernelOp, scope: Scope) -> None:
        """A shadow is zeroed just before its first use, so that the two loops can be fused."""
        needed = self._needs.of_adjoint(op).values
        arrays = dict.fromkeys(x for inner in walk(op) for x in inner.args if is_array(x))
        for array in filter(self.derivative.is_active, arrays):
            if pool := self.pools.of(array):
                assert pool.array is not None
                self._provide_shadow(pool.array)
            elif array in needed:
                self._provide_shadow(scope.home(array)[0])

    def _provide_shadow(self, array: SSAValue) -> None:
        if array not in self.shadows:
            self.shadows[array] = self.b.allocate_shadow(array)
            self.b.clear(self.shadows[array])

    def _adjoint(self, step: _Step, scope: Scope) -> None:
        op, b = step.op, self.b
        if isinstance(op, ops.IfOp):
            if rule_of(op):
                self.rule(op, scope)
            else:
                self._adjoint_of_branch(op, scope, step.kept)
        elif isinstance(op, ops.AnyLoopOp):
            self._adjoint_of_loop(step, op, scope)
        elif isinstance(op, ops.StoreOp | ops.AtomicOp):
            place = self.shadow_place(op, scope)
            if self.derivative.is_active(op.values[0]):
                self.add_term(scope, op.values[0], Term.of(b.load(*place)))
            if isinstance(op, ops.StoreOp) and not self._initializes(op):
                b.add(ops.StoreOp, [*place, b.zero(element_of(place[0]))])
        elif term := scope.terms.pop(op.results[0], None):
            self._adjoint_of_number(op, term, scope)

    def _adjoint_of_number(self, op: KernelOp, term: Term, scope: Scope) -> None:
        b, is_active, result = self.b, self.derivative.is_active, op.results[0]
        if isinstance(op, ops.LoadOp):
            add_to(b, self.shadow_place(op, scope), b.mended(term, result))
        elif op.name == "kernel.select":
            condition, whole = scope[op.args[0]], b.mended(term, result)
            zero = b.mended(None, result)
            for arm, parts in zip(op.args[1:], [(whole, zero), (zero, whole)], strict=True):
                if is_active(arm):
                    self.add_term(scope, arm, Term.of(b("select", condition, *parts)))
        else:
            for operand, partial in zip(op.args, partials_of(op) or (), strict=False):
                if is_active(operand) and partial != 0:
                    self.add_term(
                        scope, operand, b.chained(term, partial, op, scope.values, operand)
                    )

    def _initializes(self, store: ops.StoreOp) -> bool:
        """Whether no adjoint that follows a store's reads its shadow, so that it may stay."""
        allocation = store.array.owner
        if not isinstance(allocation, ops.AllocateOp) or not self.derivative.holds(store.array):
            return False
        path: list[KernelOp] = [store]
        while path[-1].parent is not allocation.parent:
            path.append(next(ancestors(path[-1])))
        loops = (op for op in path if isinstance(op, ops.AnyLoopOp))
        if not all(self._needs.plan(loop).is_independent for loop in loops):
            return False
        assert allocation.parent is not None
        block = ops_in(allocation.parent)
        so_far = block[block.index(allocation) : block.index(path[-1]) + 1]
        earlier = [op for outer in so_far for op in walk(outer) if store.array in op.args]
        return all(op is store or self._is_blind_to(op, store, path[-1]) for op in earlier)

    def _is_blind_to(self, op: KernelOp, store: ops.StoreOp, outer: KernelOp) -> bool:
        """Whether the adjoint of an operation on a store's array never reads that one's shadow."""
        if not isinstance(op, ops.StoreOp):
            return False
        if not self.derivative.is_active(op.values[0]) and not is_inside(op, outer):
            return True
        pairs = zip(map(constant_of, op.indices), map(constant_of, store.indices), strict=True)
        return any(None not in pair and pair[0] != pair[1] for pair in pairs)

    def _adjoint_of_branch(self, branch: ops.IfOp, scope: Scope, kept: Live) -> None:
        terms = [scope.terms.pop(result, None) for result in branch.results]

        def adjoint_of(block: Block) -> Callable[[Scope], None]:
            def emit(inner: Scope) -> None:
                self._give(inner, dict(enumerate(terms)), ops.terminator(block).args)
                self._adjoint_of_block(block, inner, kept)

            return emit

        self._either(branch, scope[branch.condition], scope, [*map(adjoint_of, branch.blocks)])

    def _give(
        self, scope: Scope, terms: Mapping[int, Term | None], values: Sequence[SSAValue]
    ) -> None:
        """Add terms to the values at their positions."""
        for k, term in terms.items():
            if term and self.derivative.is_active(values[k]):
                self.add_term(scope, values[k], term)

    def _either(
        self,
        op: KernelOp,
        condition: SSAValue,
        scope: Scope,
        arms: Sequence[Callable[[Scope], None]],
    ) -> None:
        """A branch between two adjoints, whose terms for values outside `op` go to `scope`."""
        b, blocks, inner = self.b, [Block(), Block()], [scope.nested(), scope.nested()]
        for block, arm, its_scope in zip(blocks, arms, inner, strict=True):
            with b.inside(block):
                arm(its_scope)
        outer = [*dict.fromkeys(v for each in inner for v in each.terms if not is_inside(v, op))]
        b.location = op.location
        for block, its_scope in zip(blocks, inner, strict=True):
            with b.inside(block):
                given = b.add(
                    ops.YieldOp, [b.mended(its_scope.terms.get(v), v) for v in outer]
                ).args
        results = b.add(ops.IfOp, [condition], types_of(given), blocks).results
        for value, result in zip(outer, results, strict=True):
            self.add_term(scope, value, Term.of(result))

    # Loops

    def _adjoint_of_loop(self, step: _Step, loop: ops.AnyLoopOp, scope: Scope) -> None:
        """The new loop carries a sum for each number from outside, and the changing cotangents."""
        b, plan = self.b, self._needs.plan(loop)
        terms = {k: scope.terms.pop(result, None) for k, result in enumerate(loop.results)}
        sums = {k: terms[k] for k in plan.sums}
        winners = [(extreme, self._winner(loop, extreme, scope)) for extreme in plan.extremes]
        active = self.derivative.active_numbers([*loop.carried, *loop.results])
        changing = [
            k
            for k in terms
            if not plan.is_independent and k not in sums
            if loop.carried[k] in active or loop.results[k] in active
        ]
        used = (value for op in walk(loop)[1:] for value in op.args if not is_inside(value, loop))
        outer = self.derivative.active_numbers(dict.fromkeys(used))

        def adjoint_of_round(inner: Scope, state: State) -> State:
            inner.terms = {
                value: Term.of(total) for value, total in zip(outer, state, strict=False)
            }
            given = {k: Term.of(x) for k, x in zip(changing, state[len(outer) :], strict=True)}
            for extreme, winner in winners:
                assert isinstance(loop, ops.ForOp)
                self._start_afresh(loop, extreme, inner)
                given |= self._only_if(b("eq", inner[loop.counter], winner), extreme, terms)
            self._give(inner, {**sums, **given}, loop.end.values)
            self._adjoint_of_block(loop.body.block, inner, step.kept | plan.undone)
            carried = (*outer, *(loop.carried[k] for k in changing))
            return [b.mended(inner.terms.get(value), value) for value in carried]

        b.location = loop.location
        state: State = [b.mended(scope.terms.pop(value, None), value) for value in outer]
        state = [*state, *(b.mended(terms[k], loop.results[k]) for k in changing)]
        if step.taped:
            state = step.taped.run_backwards(state, adjoint_of_round)
        elif step.trips is not None:
            state = b.loop(
                (b("sub", step.trips, 1), -1, -1),
                state,
                lambda round_, state: adjoint_of_round(
                    enter_round(self, loop, scope, round_), state
                ),
            )
        else:
            assert isinstance(loop, ops.ForOp)
            is_one_round = (
                len(winners) == 1 and not any(sums.values()) and not self._has_other_adjoints(loop)
            )
            only = winners[0][1] if is_one_round else None
            state = self._in_any_order(loop, scope, state, adjoint_of_round, only)
        scope.terms.update((value, Term.of(x)) for value, x in zip(outer, state, strict=False))
        firsts = {k: Term.of(x) for k, x in zip(changing, state[len(outer) :], strict=True)}
        for extreme, winner in winners:
            firsts |= self._only_if(b("eq", winner, scope[loop.args[1]]), extreme, terms)
        self._give(scope, {**sums, **firsts}, loop.initial)

    def _has_other_adjoints(self, loop: ops.ForOp) -> bool:
        """Whether a loop has a derivative apart from that of its results."""
        has_rule = any(map(rule_of, primal_ops(loop)))
        written = (x for x in self._needs.written_by(loop) if not isinstance(x, Pool))
        return has_rule or any(map(self.derivative.is_active, written))

    def _in_any_order(
        self,
        loop: ops.ForOp,
        scope: Scope,
        state: State,
        adjoint_of_round: Callable[[Scope, State], State],
        only: SSAValue | None,
    ) -> State:
        """The adjoints of independent rounds: of all, or of the one with the counter `only`."""
        b = self.b

        def at(counter: SSAValue, state: State) -> State:
            inner = scope.nested()
            inner.values[loop.counter] = counter
            return adjoint_of_round(inner, state)

        if only is not None:
            has_winner = b("ne", only, scope[loop.stop])
            return b.branch(has_winner, lambda: at(only, state), lambda: state).results
        self._open_loops.append(opened := _OpenLoop(loop))
        results = b.loop([scope[x] for x in loop.bounds], state, at, lambda: opened.stays_parallel)
        self._open_loops.pop()
        return results

    # Extremes: only the round that wins has a derivative

    def _start_afresh(self, loop: ops.ForOp, extreme: Extreme, scope: Scope) -> SSAValue:
        """Let a round begin with the worst value, so that it ends with its own. Returns that."""
        key, *others = (loop.carried[k] for k in extreme.members)
        scalar = type_of(key)
        least, greatest = (-inf, inf) if scalar.kind == "f" else scalar.limits
        scope.values[key] = self.b.constant(
            least if extreme.ranking.prefers_larger else greatest, scalar
        )
        scope.values.update((value, self.b.zero(type_of(value))) for value in others)
        return scope[key]

    def _winner(self, loop: ops.AnyLoopOp, extreme: Extreme, scope: Scope) -> SSAValue:
        """The counter of the round that gives the result, or the loop's `stop` if none does.

        It is searched for anew, as a recomputed value may round differently from the result.
        """
        assert isinstance(loop, ops.ForOp)
        b, ranking, key = self.b, extreme.ranking, extreme.members[0]

        def compare(counter: SSAValue, state: State) -> State:
            inner, (best, winner) = scope.nested(), state
            inner.values[loop.counter] = counter
            worst = self._start_afresh(loop, extreme, inner)
            self.block(loop.body.block, inner, extreme.candidate)
            offer = inner[loop.end.values[key]]
            pair = (best, offer) if ranking.prefers_larger else (offer, best)
            wins = (
                b("and", b("le", *pair), b("ne", offer, worst))
                if ranking.ties_replace
                else b("lt", *pair)
            )
            return b("select", wins, offer, best), b("select", wins, counter, winner)

        b.location, start = loop.location, [scope[loop.initial[key]], scope[loop.stop]]
        return b.loop([scope[x] for x in loop.bounds], start, compare, lambda: True)[1]

    def _only_if(
        self, condition: SSAValue, extreme: Extreme, terms: Mapping[int, Term | None]
    ) -> dict[int, Term]:
        b, given = self.b, ((k, terms[k]) for k in extreme.members)
        return {k: Term.of(b("select", condition, b.mended(t, t.value), 0)) for k, t in given if t}
