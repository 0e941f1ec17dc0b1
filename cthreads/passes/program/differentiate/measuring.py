"""Finds the shape of a pool that cannot be told in advance, by running the function once before.

A pool is made before its first array, and must be as large as the largest. Where a length is
computed on the way, as for a list that grows, a copy of the derivative's code finds its greatest
value. The code writes only its own arrays and its inputs, so that run takes copies of the inputs.

                                                     for ... { most = max(most, n) }
    begin_derivative                        ->       begin_derivative
    for ... { allocate(n) }                          for ... { check(n <= most); allocate(most) }

A handle's lengths travel apart from its array, so nothing sees that the array has become longer.
"""

from __future__ import annotations

from xdsl.ir import SSAValue

from cthreads.ir import ops
from cthreads.ir.rewrite import clone
from cthreads.ir.syntax import KernelOp
from cthreads.ir.types import type_of
from cthreads.passes.program.differentiate.activity import Derivative
from cthreads.passes.program.differentiate.building import DerivativeBuilder
from cthreads.passes.program.differentiate.copying import Copier, Hook, Part, Scope
from cthreads.passes.program.differentiate.pools import Pools
from cthreads.passes.promote_locals import promote_locals

_NOT_REPEATABLE = (
    "this array is longer than when the derivative measured it, since the rounding of a sum has "
    "changed the function's path: allocate the greatest shape, and assign to slices of it"
)

Greatest = dict[KernelOp, dict[int, SSAValue]]
"""For an allocation and some of its axes, the variable that holds the greatest length so far."""


def measure_pools(derivative: Derivative) -> None:
    """Give each allocation in a pool lengths that have a bound before the pool is made."""
    b = DerivativeBuilder(derivative.function, derivative.begin)
    unbounded = Pools(derivative, b).unbounded_axes()
    if not unbounded:
        return
    b.before(derivative.begin)
    greatest: Greatest = {}
    for op, axis in unbounded:
        variable = b.variable(type_of(op.args[axis]), derivative.begin.parent)
        b.set(variable, 0)
        greatest.setdefault(op, {})[axis] = variable
    copier, scope = _Measurer(derivative, b, greatest), Scope()
    for array in derivative.inputs:
        if isinstance(array.owner, ops.AllocateOp):  # an input that is written always is
            _copy_array(b, array.owner, scope)
    for outer in derivative.body:
        copier.op(outer, scope, None)
    bounds = [b.get(greatest[op][axis]) for op, axis in unbounded]
    for (op, axis), bound in zip(unbounded, bounds, strict=True):
        fits = b.before(op)("le", op.args[axis], bound)
        b.add(ops.CheckOp, [fits], template=_NOT_REPEATABLE, error="ValueError")
        op.operands[axis] = bound
    promote_locals(derivative.function)


def _copy_array(b: DerivativeBuilder, allocation: ops.AllocateOp, scope: Scope) -> None:
    clone(b, allocation, scope.values)
    old, new = allocation.result, scope[allocation.result]
    b.for_each(b.shape(old), lambda at: b.add(ops.StoreOp, [new, *at, b.load(old, *at)]))


class _Measurer(Copier):
    """Copies code without its prints, and notes the lengths of some allocations."""

    def __init__(self, derivative: Derivative, b: DerivativeBuilder, greatest: Greatest) -> None:
        super().__init__(derivative, b, None)
        self._greatest = greatest

    def op(self, op: KernelOp, scope: Scope, part: Part | None, before: Hook | None = None) -> None:
        if isinstance(op, ops.PrintOp):
            return
        super().op(op, scope, part, before)
        for axis, variable in self._greatest.get(op, {}).items():
            self.b.set(variable, self.b("max", self.b.get(variable), scope[op.args[axis]]))
