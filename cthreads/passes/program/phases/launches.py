"""Builds the host's function for a kernel with grid barriers: its control flow, and its launches.

The phases make all the kernel's checks, so that a fault names its invocation. The host may run on
for a while after one, with launches that do nothing. So it never divides by zero, and its loops end
once no invocation is left.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from xdsl.ir import Block, SSAValue

from cthreads.ir import ops
from cthreads.ir.builder import name_value
from cthreads.ir.kinds import IdKind, LoopOrder
from cthreads.ir.primitives import PrimitiveOp
from cthreads.ir.rewrite import erase
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import is_inside, ops_in
from cthreads.ir.types import BOOL, I32, INDEX, U32
from cthreads.passes.check_uniformity import CheckUniformityPass
from cthreads.passes.clean_up import clean_up
from cthreads.passes.program.base import allocate
from cthreads.passes.program.phases.kernels import Keeping, PhaseBuilder
from cthreads.passes.program.phases.plan import Phase, Plan
from cthreads.passes.program.schedule.host import Cell, Host
from cthreads.passes.program.schedule.outlining import KernelBuilder
from cthreads.passes.program.schedule.short_rows import ShortRows
from cthreads.passes.program.schedule.status import stop_after_faults
from cthreads.passes.promote_locals import promote_locals

ROUNDS_BETWEEN_VOTES = 4096
"""How often a `while` loop waits to learn whether every invocation has returned."""


def split(entry: ops.EntryOp, axes: Sequence[int]) -> None:
    """Replace a kernel with its phases and a function. The grid is flat except along `axes`."""
    plan = Plan(entry)
    CheckUniformityPass().run(entry)
    host = Host(entry, prod(entry.block_size), ShortRows(entry, lambda precondition: False))
    _Launches(host, plan, axes).block(entry.body.block)
    host.b.add(ops.YieldOp)
    stop_after_faults(host, are_all_at_risk=True)
    function = ops.FunctionOp.make((), (), [host.b.home], entry.location)
    function.properties.update(entry.properties)
    assert entry.parent is not None
    entry.parent.insert_ops_before([*(kernel for kernel, _ in host.launches), function], entry)
    erase(entry)
    promote_locals(function)
    clean_up(function)


class _Launches:
    def __init__(self, host: Host, plan: Plan, axes: Sequence[int]) -> None:
        self._host, self._plan, self._control, b = host, plan, plan.control, host.b
        for op in ops_in(plan.entry.body.block):
            if isinstance(op, ops.RequireOp | ops.BufferOp | ops.ParameterOp):
                host.copy(op)
        b.location = plan.entry.location
        self._grid = [b.id(IdKind.GRID, axis) for axis in range(3)]
        self._is_over = b.variable(BOOL, name="is_over")
        """Whether the host knows that no invocation is left."""
        b.set(self._is_over, b("not", b.all([b("ne", extent, 0) for extent in self._grid])))
        invocations = [self._grid[axis] for axis in axes]
        groups = [b("quot", self._grid[axis], plan.entry.block_size[axis]) for axis in axes]
        arrays = {
            (is_shared, type_): allocate(host.b, "kept_shared", type_.dtype, [*groups, count])
            if is_shared
            else allocate(host.b, "kept", type_.dtype, [count, *invocations])
            for (is_shared, type_), count in plan.slot_counts.items()
        }
        self._keeping = Keeping(arrays, axes)

    def block(self, block: Block) -> None:
        """Add the host's part of a block, without its terminator."""
        for part in self._plan.parts.get(block) or ops_in(block)[:-1]:
            if not isinstance(part, Phase):
                self._run(part)
                continue
            if self._plan.has_work(part):
                kernel = PhaseBuilder(self._host, self._plan, self._keeping, part)
                kernel.build()
                kernel.launch(self._plan.entry.block_size, self._grid, "a phase, on the whole grid")
            for op in part.body:
                self._run(op)

    def _run(self, op: KernelOp) -> None:
        """Have the host run as much of an operation as it needs."""
        host, b = self._host, self._host.b
        b.location = op.location
        if op in self._control.exits:
            fails = b("not", host.value(op.args[0])) if op.args else b.constant(True, BOOL)
            b.set(self._is_over, b("or", b.get(self._is_over), fails))
        elif op not in self._control.slice.ops:
            return
        elif isinstance(op, ops.IfOp):
            self._branch(op)
        elif isinstance(op, ops.AnyLoopOp):
            self._loop(op)
        elif isinstance(op, PrimitiveOp) and op.PRIMITIVE.divides:
            dividend, divisor = map(host.value, op.args)
            host.places.on_host[op.result] = b(op.PRIMITIVE.name, dividend, self._nonzero(divisor))
        else:
            for operand in op.args:
                host.value(operand)
            host.copy(op)

    def _nonzero(self, value: SSAValue) -> SSAValue:
        b = self._host.b
        return b("select", b("eq", value, 0), 1, value)

    def _needed(self, op: KernelOp, values: Sequence[SSAValue]) -> list[SSAValue]:
        """Of values that correspond to an operation's results, those that the host computes."""
        pairs = zip(op.results, values, strict=True)
        return [value for result, value in pairs if result in self._control.slice.values]

    def _on_host(self, op: KernelOp, values: Sequence[SSAValue]) -> list[SSAValue]:
        return [self._host.value(value) for value in self._needed(op, values)]

    def _place(self, olds: Sequence[SSAValue], values: Sequence[SSAValue]) -> None:
        for old, value in zip(olds, values, strict=True):
            self._host.places.on_host[old] = value
            name_value(value, old.name_hint or "")

    def _branch(self, op: ops.IfOp) -> None:
        host, blocks = self._host, [Block(), Block()]
        condition, results = host.value(op.condition), self._needed(op, op.results)
        for block, arm in zip(blocks, op.blocks, strict=True):
            with host.inside(block):
                self.block(arm)
                host.b.add(ops.YieldOp, self._on_host(op, ops.terminator(arm).args))
        host.b.location = op.location
        branch = host.b.add(ops.IfOp, [condition], [value.type for value in results], blocks)
        self._place(results, branch.results)

    def _loop(self, loop: ops.AnyLoopOp) -> None:
        host, b, control = self._host, self._host.b, self._control
        bounds: list[SSAValue] = []
        counter = None
        if isinstance(loop, ops.ForOp):
            start, stop, step = host.fetch_bounds(loop)
            bounds = [start, b("select", b.get(self._is_over), start, stop), self._nonzero(step)]
            if control.repeats(loop) and loop.counter.uses:
                (counter,) = host.new_cells([I32])
                self._count(loop, counter, start, is_first=True)
        rounds = b.variable(I32, b.block, "rounds")
        initial = self._on_host(loop, loop.initial)
        types = [value.type for value in initial]
        with host.inside(Block(arg_types=[INDEX, *types] if bounds else types)) as body:
            self._place(self._needed(loop, loop.carried), body.args[len(body.args) - len(types) :])
            if isinstance(loop, ops.ForOp) and counter:
                host.places.cells[loop.counter] = counter
            elif isinstance(loop, ops.ForOp):
                self._place([loop.counter], body.args[:1])
            self.block(loop.body.block)
            b.location = loop.location
            if counter:
                self._count(loop, counter, bounds[2], is_first=False)
            goes_on = host.value(loop.end.condition)
            if not bounds or any(is_inside(op, loop) for op in control.exits):
                goes_on = b("and", goes_on, b("not", b.get(self._is_over)))
            if not bounds:
                goes_on = b("and", goes_on, self._is_any_left(loop, rounds))
            b.add(ops.LoopConditionOp, [goes_on, *self._on_host(loop, loop.end.values)])
        b.location = loop.location
        order = LoopOrder.REPEATED if control.repeats(loop) else LoopOrder.SEQUENTIAL
        copy: KernelOp = (
            b.add(ops.OrderedForOp, [*bounds, *initial], types, [body], order=order)
            if bounds
            else b.add(ops.LoopOp, initial, types, [body])
        )
        self._place(self._needed(loop, loop.results), copy.results)

    def _count(self, loop: KernelOp, cell: Cell, number: SSAValue | int, *, is_first: bool) -> None:
        """Launch one invocation that sets a cell to one of the host's numbers, or adds that."""
        kernel = KernelBuilder(self._host, loop.location)
        value = kernel.number(number)
        kernel.store([cell], [value if is_first else kernel.b("add", kernel.load(cell), value)])
        kernel.launch((1, 1, 1), [1], "one invocation, which counts for a loop")

    def _is_any_left(self, loop: KernelOp, rounds: SSAValue) -> SSAValue:
        """False if a vote, which few rounds take, finds that every invocation has returned.

        A `while` loop might otherwise never end, on numbers that those returns were to exclude.
        """
        host, b, plan = self._host, self._host.b, self._plan
        tests = plan.tests_before(loop)
        is_left = b.variable(BOOL, b.block, "is_left")
        b.set(is_left, True)

        def vote() -> None:
            (cell,) = host.new_cells([I32])
            self._count(loop, cell, 0, is_first=True)
            kernel = PhaseBuilder(host, plan, self._keeping, Phase(len(plan.phases), [loop]))
            kernel.retire_the_returned(tests, is_noted=True)
            kernel.store([cell], [kernel.b.constant(1, U32)])
            kernel.launch(plan.entry.block_size, self._grid, "a vote on whether all have returned")
            b.set(is_left, b("ne", host.fetched(cell)[0], 0))

        if plan.noted_returns or tests:
            b.set(rounds, b("rem", b("add", b.get(rounds), 1), ROUNDS_BETWEEN_VOTES))
            host.choose(b("eq", b.get(rounds), 0), vote, tuple)
        return b.get(is_left)
