"""The host's estimates of how long a loop takes, by which it chooses between schedules.

A *cost* counts the rounds of loops that one invocation runs, one after another. It is computed on
the host, at each call, as a float64.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.ir import Block, SSAValue

from cthreads.abi import Limit
from cthreads.ir import ops
from cthreads.ir.analysis.nests import Nest, contiguous_uses, is_parallel, nest_of, steps_in
from cthreads.ir.builder import Operand
from cthreads.ir.effects import is_speculatable
from cthreads.ir.kinds import LoopOrder
from cthreads.ir.loops import trip_count
from cthreads.ir.primitives import PrimitiveOp
from cthreads.ir.rewrite import ValueMap
from cthreads.ir.traversal import defining_op, ops_in, walk
from cthreads.ir.types import F64, type_of
from cthreads.passes.program.schedule.host import Host
from cthreads.passes.program.schedule.sharing import can_share
from cthreads.passes.program.schedule.spreading import axes_of
from cthreads.passes.program.schedule.staging import host_can_compute

UNKNOWN_TRIPS = 16.0
"""What a loop is taken to run whose bounds come from the device."""
BARRIER_COST = 2.0
SCATTERED_COST = 4.0
"""A workgroup takes so much longer if its invocations' elements are not neighbours."""
ROW_WORKGROUP = 128
REPLAY_GAIN = 4.0
"""How much less a launch costs when it is replayed."""


@dataclass(frozen=True)
class Machine:
    """What runs the parallel loops: so many invocations, each loop at some extra cost."""

    invocations: float
    overhead: Operand = 0.0
    is_device: bool = False


ONE_INVOCATION = Machine(1.0)


def workgroup_of(size: int) -> Machine:
    return Machine(float(size), BARRIER_COST)


def whole_device(launch_cost: SSAValue) -> Machine:
    return Machine(2.0**40, launch_cost, is_device=True)


class Costs:
    """Emits estimates on the host. `counters` has a guess for those of the loops around."""

    def __init__(self, host: Host, counters: ValueMap | None = None) -> None:
        self._host, self._b = host, host.b
        self._guesses = dict(counters or host.places.guesses)

    def of_round(self, loop: ops.AnyLoopOp, machine: Machine) -> SSAValue:
        """The cost of a loop's first or last round, whichever is more."""
        costs = [each._of_block(loop.body.block, machine) for each in self._at_ends(loop)]
        return self._b("add", self.greatest(costs), 1.0)

    def of_nest_round(self, nest: Nest, machine: Machine) -> SSAValue:
        return self.greatest([each.of_round(nest[-1], machine) for each in self._within(nest[:-1])])

    def by_rows(self, nest: Nest) -> SSAValue:
        """The cost of a parallel nest if each round has a workgroup."""
        b, size = self._b, min(ROW_WORKGROUP, self._host.max_workgroup)
        invocations = b("mul", self.rounds(nest), float(size))
        turns = b("ceil", b("div", invocations, self._host.limit(Limit.FULL_GRID)))
        return b("mul", turns, self.of_nest_round(nest, workgroup_of(size)))

    def rounds(self, nest: Sequence[ops.AnyLoopOp]) -> SSAValue:
        total = self._b.constant(1.0, F64)
        for loop in nest:
            bounds = (
                [self._guess(v) for v in loop.bounds] if isinstance(loop, ops.ForOp) else [None]
            )
            known = [bound for bound in bounds if bound is not None]
            is_known = len(known) == len(bounds)
            trips = self._b.convert(trip_count(self._b, *known), F64) if is_known else UNKNOWN_TRIPS
            total = self._b("mul", total, trips)
        return total

    def widest_step(self, nest: Nest) -> SSAValue:
        """The most rounds of any parallel loop that one round of a nest holds."""
        may_overlap = self._host.aliasing.may_overlap
        steps = [nest_of(step, may_overlap) for step in steps_in(nest[-1].body.block)]
        return self.greatest([each.rounds(step) for each in self._within(nest) for step in steps])

    def greatest(self, numbers: Sequence[SSAValue]) -> SSAValue:
        best, *others = numbers
        for other in others:
            best = self._b("select", self._b("lt", best, other), other, best)
        return best

    def least(self, numbers: Sequence[SSAValue]) -> SSAValue:
        return self._b("neg", self.greatest([self._b("neg", each) for each in numbers]))

    def _of_block(self, block: Block, machine: Machine) -> SSAValue:
        b, total = self._b, self._b.zero(F64)
        for op in ops_in(block):
            if isinstance(op, ops.AnyLoopOp):
                total = b("add", total, self.of_loop(op, machine))
            elif isinstance(op, ops.IfOp) and any(isinstance(o, ops.AnyLoopOp) for o in walk(op)):
                total = b(
                    "add", total, self.greatest([self._of_block(a, machine) for a in op.blocks])
                )
        return total

    def of_loop(self, loop: ops.AnyLoopOp, machine: Machine) -> SSAValue:
        b = self._b
        if machine is ONE_INVOCATION or not isinstance(loop, ops.ForOp):
            return b("mul", self.rounds([loop]), self.of_round(loop, machine))
        if ops.order_of(loop) is LoopOrder.INTERCHANGEABLE:  # its rounds cost no overhead
            each = self.of_round(loop, replace(machine, overhead=0.0))
            return b("add", b("mul", self.rounds([loop]), each), machine.overhead)
        if not (is_parallel(loop) if machine.is_device else can_share(loop)):
            return b("mul", self.rounds([loop]), self.of_round(loop, machine))
        nest = nest_of(loop, self._host.aliasing.may_overlap)
        at_once = machine.invocations
        if contiguous_uses(nest[axes_of(nest)[-1]], loop) < 0:
            at_once = max(at_once / SCATTERED_COST, 1.0)
        turns = b("ceil", b("div", self.rounds(nest), at_once))
        cost = b("mul", turns, self.of_nest_round(nest, ONE_INVOCATION))
        if machine.is_device and steps_in(nest[-1].body.block):
            cost = self.least([cost, self.by_rows(nest)])
        cost = b("add", cost, machine.overhead)
        return b("add", cost, machine.overhead) if loop.results else cost

    def _within(self, nest: Nest) -> list[Costs]:
        found = [self]
        for loop in nest:
            found = [inner for each in found for inner in each._at_ends(loop)]
        return found

    def _at_ends(self, loop: ops.AnyLoopOp) -> list[Costs]:
        """Estimators for the first and the last round, if inner loops depend on the counter."""
        if not isinstance(loop, ops.ForOp):
            return [self]
        inner = {v for op in walk(loop)[1:] if isinstance(op, ops.ForOp) for v in op.bounds}
        ends = [self._guess(bound) for bound in loop.bounds[:2]]
        if inner.isdisjoint(self._host.staging.dependents([loop.counter])):
            return [self]
        known = [end for end in ends if end is not None]
        return [Costs(self._host, {**self._guesses, loop.counter: end}) for end in known] or [self]

    def _guess(self, old: SSAValue) -> SSAValue | None:
        """A value on the host, or failing that an estimate of it. Neither takes a wait."""
        op = defining_op(old)
        if self._host.has(old):
            return self._host.value(old)
        if old in self._guesses:
            return self._guesses[old]
        if not isinstance(op, PrimitiveOp) or not is_speculatable(op) or not host_can_compute(op):
            return None
        operands = [guess for operand in op.args if (guess := self._guess(operand)) is not None]
        if len(operands) < len(op.args):
            return None
        self._guesses[old] = self._b(op.PRIMITIVE.name, *operands, to=type_of(old))
        return self._guesses[old]
