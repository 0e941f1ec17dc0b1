"""Which of a function's operations the host must run, and which of its numbers it can compute."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.ir import SSAValue

from cthreads.abi import HOST_PRIMITIVES
from cthreads.ir import ops
from cthreads.ir.analysis.aliasing import handles_in, passed_on
from cthreads.ir.analysis.nests import MayOverlap, is_parallel, nest_of
from cthreads.ir.effects import has_side_effect, memory_read_by
from cthreads.ir.loops import constant_range
from cthreads.ir.primitives import PrimitiveOp
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, is_inside, walk
from cthreads.ir.types import is_number

_HOSTS_OWN = (ops.ViewOp, ops.OpenOp, ops.LibraryCallOp, ops.ResultOp)
MAX_HOST_ROUNDS = 64
"""The host runs a loop of arithmetic up to this long, such as that of an integer's power."""


def host_can_compute(op: KernelOp) -> bool:
    """Whether the host can work out an operation's results from its operands."""
    if isinstance(op, PrimitiveOp):
        return op.operand_type.kind in HOST_PRIMITIVES.get(op.PRIMITIVE.name, "")
    is_given = isinstance(op, ops.ConstantOp | ops.ArgumentOp | ops.BufferOp | ops.LimitOp)
    return is_given or isinstance(op, ops.ViewOp | ops.OpenOp)


def is_pure(op: KernelOp) -> bool:
    """Whether an operation can be run again wherever its results are needed."""
    is_memory = isinstance(op, ops.AllocateOp | ops.PrivateOp)
    return not (op.regions or is_memory or has_side_effect(op) or memory_read_by(op))


class Staging:
    """Divides one function, before it is scheduled, between the host and the device."""

    def __init__(self, function: KernelOp, may_overlap: MayOverlap) -> None:
        self.handles, self._may_overlap = handles_in(function), may_overlap
        everything = walk(function)
        self._host_only = {op for op in everything if op.regions and self._needs_host(op)}
        sources = [
            result
            for op in everything
            if not host_can_compute(op) and not self._may_give_host_values(op)
            for result in op.results
            if is_number(result.type)
        ]
        self._on_device = self.dependents(sources)

    def _needs_host(self, outer: KernelOp) -> bool:
        for op in walk(outer):
            is_sized_inside = isinstance(op, ops.AllocateOp) and any(
                is_inside(length, outer) for length in op.args
            )
            if (
                isinstance(op, _HOSTS_OWN)
                or is_sized_inside
                or self.handles.intersection(op.results)
            ):
                return True
        return False

    def is_host_only(self, op: KernelOp) -> bool:
        """Whether no kernel could run a branch or a loop."""
        return op in self._host_only

    def is_host_branch(self, op: KernelOp) -> bool:
        """Whether an `if` outside all kernels is the host's to decide, even if it has to wait."""
        has_work = any(isinstance(inner, ops.AnyLoopOp | ops.AllocateOp) for inner in walk(op))
        return isinstance(op, ops.IfOp) and (has_work or self.is_host_only(op))

    def _may_give_host_values(self, op: KernelOp) -> bool:
        return self.is_host_branch(op) or self.is_host_only(op) or is_arithmetic(op)

    def dependents(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        """These numbers and all that are computed from them.

        A loop's bounds and the condition of a host's branch do not count, as the host fetches them.
        """
        found: set[SSAValue] = set()
        pending = list(values)
        while pending:
            value = pending.pop()
            if value in found or value in self.handles or not is_number(value.type):
                continue
            found.add(value)
            for use in value.uses:
                user = use.operation
                assert isinstance(user, KernelOp)
                pending += passed_on(user, use.index)
                if not isinstance(user, ops.AnyLoopOp) and not self.is_host_branch(user):
                    pending += user.results
        return found

    def is_on_host(self, value: SSAValue) -> bool:
        """Whether the host has a value without waiting, if it runs the loops around it."""
        return value not in self._on_device

    def can_repeat(self, loop: ops.AnyLoopOp) -> bool:
        """Whether a loop's launches would all be alike if its counter were kept on the device."""
        if not isinstance(loop, ops.ForOp) or is_inside(loop.end.condition, loop):
            return False
        changing = self.dependents(loop.body.block.args)
        changing |= {value for value in self._on_device if is_inside(value, loop)}
        for op in walk(loop)[1:]:
            if any(is_parallel(outer) and is_inside(outer, loop) for outer in ancestors(op)):
                continue
            if isinstance(op, ops.LoopOp | ops.ResultOp) or changing.intersection(
                self._needed_by_host(op)
            ):
                return False
        return True

    def _needed_by_host(self, op: KernelOp) -> Iterable[SSAValue]:
        """The values that the host must have to schedule an operation."""
        if isinstance(op, ops.ForOp):
            nest = nest_of(op, self._may_overlap) if is_parallel(op) else [op]
            return [bound for loop in nest for bound in loop.bounds]
        if isinstance(op, ops.IfOp):
            return op.args if self.is_host_branch(op) else ()
        gives_handle = self.handles.intersection(op.results)
        return op.args if gives_handle or isinstance(op, (ops.AllocateOp, *_HOSTS_OWN)) else ()


def is_arithmetic(op: KernelOp) -> bool:
    """Whether it is an `if` or a short loop, of arithmetic and checks that the host can do."""
    rounds = constant_range(op) if isinstance(op, ops.ForOp) else None
    if not isinstance(op, ops.IfOp) and (rounds is None or len(rounds) > MAX_HOST_ROUNDS):
        return False
    structure = ops.IfOp | ops.YieldOp | ops.LoopConditionOp | ops.CheckOp
    return all(isinstance(inner, structure) or host_can_compute(inner) for inner in walk(op)[1:])
