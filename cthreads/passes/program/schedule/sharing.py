"""In a kernel: having a whole workgroup run code that was written for one thread.

All invocations compute its numbers and take its branches alike. They share the rounds of each
parallel loop, only the first of them has any other effect, and barriers keep the steps in order.

    s = for j "parallel" { s + a[j] }          s = merged(for j in range(t, n, size) { s + a[j] })
    x[i] = s                              ->   if t == 0 { x[i] = s };  barrier
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from xdsl.ir import Attribute, Block, SSAValue

from cthreads.ir import ops
from cthreads.ir.analysis.nests import is_parallel, nest_of
from cthreads.ir.builder import Builder, Index
from cthreads.ir.effects import memory_read_by, memory_written_by
from cthreads.ir.kinds import IdKind
from cthreads.ir.primitives import constant_of
from cthreads.ir.rewrite import guard, replace
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import is_inside, is_shared, ops_in, walk
from cthreads.passes.program.schedule.merging import Reductions, from_first_invocation
from cthreads.passes.program.schedule.outlining import KernelBuilder, private_shape
from cthreads.passes.program.schedule.spreading import row_length, spread

MostRuns = Mapping[SSAValue | None, int]
"""For the length of a short row, the most runs that an invocation takes. See `short_rows`."""


class _Access(NamedTuple):
    array: SSAValue
    writes: bool
    is_by_first: bool
    """Whether only the first invocation makes it."""


class _Check(NamedTuple):
    error: Attribute | None
    is_in_step: bool
    """Whether it may fail in some invocations while the others go on."""


_Effect = _Access | _Check


def can_share(op: KernelOp) -> bool:
    """Whether an operation is a loop whose rounds a workgroup's invocations can take in turn."""
    allocations = (inner for inner in walk(op) if isinstance(inner, ops.AllocateOp))
    return is_parallel(op) and None not in map(private_shape, allocations)


def has_steps(op: KernelOp) -> bool:
    """Whether an operation is or holds a *step*: a loop that a workgroup can share."""
    return any(map(can_share, walk(op)))


def share(kernel: KernelBuilder, size: int) -> None:
    """Have one workgroup of `size` run a kernel."""
    use_workspaces(kernel, kernel.b.home, 0, 1)
    _Sharing(kernel, size, {}, orders_faults=True).block(kernel.b.home, set())


def share_rows(
    kernel: KernelBuilder, body: Block, size: int, most_runs: MostRuns, *, do_rows_meet: bool
) -> None:
    """Have a workgroup run each round of a parallel loop. Rows meet if they reuse a workspace."""
    sharing = _Sharing(kernel, size, most_runs, orders_faults=False)  # any row's may be raised
    (sharing.rounds if do_rows_meet else sharing.block)(body, set())


def use_workspaces(kernel: KernelBuilder, block: Block, worker: Index, workers: Index) -> bool:
    """Give each workgroup room for the arrays that it allocates as one. Says if there were any."""
    allocations = list(_unshared_allocations(block))
    for allocation in allocations:
        kernel.use_workspace(allocation, worker, workers)
    return bool(allocations)


def _unshared_allocations(block: Block) -> Iterable[ops.AllocateOp]:
    for op in ops_in(block):
        if isinstance(op, ops.AllocateOp):
            yield op
        elif not can_share(op):
            for inner in op.blocks:
                yield from _unshared_allocations(inner)


class _Sharing:
    """With `orders_faults`, a barrier also parts a step from later checks of another exception."""

    def __init__(
        self, kernel: KernelBuilder, size: int, most_runs: MostRuns, *, orders_faults: bool
    ) -> None:
        self._kernel, self._size, self._most_runs = kernel, size, most_runs
        self._orders_faults = orders_faults
        self._b = Builder(kernel.b.home)
        self._b.constants = kernel.b.constants

    def block(self, block: Block, pending: set[_Effect]) -> set[_Effect]:
        """Share a block. Takes the effects since the last barrier, and gives those at its end."""
        for op in ops_in(block):
            if isinstance(op, ops.IfOp) and (has_steps(op) or _has_raise(op)):
                pending = set().union(*(self.block(arm, pending) for arm in op.blocks))
            elif isinstance(op, ops.AnyLoopOp) and has_steps(op) and not can_share(op):
                pending = self._sequential(op, pending)
            else:
                is_alone = not can_share(op) and any(map(_must_run_once, walk(op)))
                effects = _effects(op, is_by_first=is_alone)
                if self._conflict(pending, effects):
                    self._b.before(op).add(ops.BarrierOp)
                    pending = set()
                pending = pending | effects
                if isinstance(op, ops.ForOp) and can_share(op):
                    self._share_rounds(op)
                elif is_alone:
                    self._leave_to_first(op)
        return pending

    def _sequential(self, loop: ops.AnyLoopOp, before: set[_Effect]) -> set[_Effect]:
        """Share a sequential loop. It needs no barriers if each invocation keeps its elements."""
        if not self._keeps_elements(loop):
            return self.rounds(loop.body.block, before)
        if self._conflict(before, _effects(loop, is_by_first=False)):
            self._b.before(loop).add(ops.BarrierOp)
            before = set()
        return before | self.block(loop.body.block, set())

    def _keeps_elements(self, loop: ops.AnyLoopOp) -> bool:
        """Whether a loop is interchangeable with all of the nest that the workgroup shares."""
        inner = loop.end.prev_op
        if not isinstance(loop, ops.OrderedForOp) or not isinstance(inner, ops.ForOp):
            return False
        depth = loop.depth.data if loop.depth else 0
        return can_share(inner) and len(nest_of(inner, self._kernel.may_overlap)) == depth

    def rounds(self, body: Block, before: set[_Effect]) -> set[_Effect]:
        """Share a loop's body, with a barrier at its end if the next round may need one."""
        everything = {effect for op in ops_in(body) for effect in _effects(op, is_by_first=False)}
        after = self.block(body, before)
        if self._conflict(after, everything):
            self._b.before(ops.terminator(body)).add(ops.BarrierOp)
            after = set()
        return before | after

    def _conflict(self, earlier: set[_Effect], later: set[_Effect]) -> bool:
        return any(self._must_precede(a, b) for a in earlier for b in later)

    def _must_precede(self, a: _Effect, b: _Effect) -> bool:
        if isinstance(a, _Check) and isinstance(b, _Check):
            # Of the faults between two barriers, that of the lowest invocation is raised.
            return self._orders_faults and a.is_in_step and a.error != b.error
        if isinstance(a, _Check) or isinstance(b, _Check):
            return False
        return (
            (a.writes or b.writes)
            and not (a.is_by_first and b.is_by_first)
            and self._kernel.may_overlap(a.array, b.array)
        )

    def _share_rounds(self, loop: ops.ForOp) -> None:
        b, reductions = self._b.before(loop), Reductions(loop)
        nest = nest_of(loop, self._kernel.may_overlap)
        most_runs = self._most_runs.get(row_length(loop))
        worker, workers = b.id(IdKind.LOCAL, 0), b.index(self._size)
        state, _ = spread(b, nest, reductions, worker, workers, most_runs)
        b.location = loop.location
        merged = reductions.across_workgroup(b, state, self._size)
        replace(loop, reductions.finish(b, loop.initial, merged))

    def _leave_to_first(self, op: KernelOp) -> None:
        following = op.next_op
        assert following is not None
        is_first = self._b.before(op)("eq", self._b.id(IdKind.LOCAL, 0), 0)
        results = list(guard(self._b, [op], is_first, following).results)
        uses = [list(result.uses) for result in results]
        shared = from_first_invocation(self._b.before(following), results, is_first)
        for value, its_uses in zip(shared, uses, strict=True):
            for use in its_uses:
                use.operation.operands[use.index] = value


def _has_raise(branch: ops.IfOp) -> bool:
    """What follows relies on a `raise`, so every invocation must come to it."""
    checks = (op for op in walk(branch) if isinstance(op, ops.CheckOp))
    return any(constant_of(check.condition) is False for check in checks)


def _must_run_once(op: KernelOp) -> bool:
    return isinstance(op, ops.PrintOp) or any(not is_shared(a) for a in memory_written_by(op))


def _effects(op: KernelOp, *, is_by_first: bool) -> set[_Effect]:
    errors = {inner.error for inner in walk(op) if isinstance(inner, ops.CheckOp)}
    checks = (_Check(error, has_steps(op)) for error in errors)
    return {*_accesses(op, is_by_first=is_by_first), *checks}


def _accesses(op: KernelOp, *, is_by_first: bool) -> set[_Access]:
    """An operation's accesses to buffers. `place-barriers` sees to those to shared arrays."""
    return {
        _Access(array, writes, is_by_first)
        for inner in walk(op)
        for writes, arrays in ((False, memory_read_by(inner)), (True, memory_written_by(inner)))
        for array in arrays
        if not is_shared(array) and not is_inside(array, op)
    }
