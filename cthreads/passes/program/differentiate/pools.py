"""Pools: how reverse mode undoes `u, previous = new, u`.

The backward sweep needs each round's handles again, but only the host has handles, and a tape is
on the device. So the arrays of a family become rows of one array, a *pool*, and a handle becomes
the number of a row, its *slot*. Names then share memory exactly as before, and one more pool holds
all their shadows.

    new = allocate(n); new[i] = open(h)[i]        ->        s = a free slot; pool[s, i] = pool[h, i]

Each `allocate` has slots of its own: one more than the loops around it carry handles.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from cthreads.ir import ops
from cthreads.ir.analysis.forms import choice_of
from cthreads.ir.effects import is_speculatable
from cthreads.ir.locations import error_at
from cthreads.ir.primitives import constant_of
from cthreads.ir.rewrite import ValueMap, clone
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, defining_op, label_of
from cthreads.ir.types import shape_of
from cthreads.passes.program.differentiate.activity import Derivative
from cthreads.passes.program.differentiate.building import DerivativeBuilder


@dataclass(eq=False)
class Pool:
    """The rows of one family. In a set of arrays, it stands for any of them."""

    first_slots: dict[ops.AllocateOp, int] = field(default_factory=dict)
    size: int = 0
    array: SSAValue | None = None
    """Its memory, once `Pools.allocate` has made it."""


class Pools:
    def __init__(self, derivative: Derivative, b: DerivativeBuilder) -> None:
        self._derivative, self._b = derivative, b
        family = derivative.family
        views = [op for op in derivative.everything if isinstance(op, ops.ViewOp)]
        self._views = {view for view in views if not _is_only_for_calls(view)}
        self._pools = {family(view.result): Pool() for view in views if view in self._views}
        for op in derivative.everything:
            if op in self._views:
                self._check_view(op)
            elif isinstance(op, ops.AllocateOp) and (pool := self.of(op.result)):
                pool.first_slots[op] = pool.size
                pool.size += len(self.carried_around(op)) + 1

    def of(self, value: SSAValue) -> Pool | None:
        """The pool of an array or a handle."""
        return self._pools.get(self._derivative.family(value))

    def carried_around(self, op: ops.AllocateOp) -> list[SSAValue]:
        """The handles by which earlier results of an allocation may still be reached."""
        loops = (o for o in ancestors(op) if isinstance(o, ops.AnyLoopOp))
        carried = (value for loop in loops for value in loop.carried)
        return [
            v for v in carried if self._derivative.holds(v) and self.of(v) is self.of(op.result)
        ]

    def operands(self, op: KernelOp) -> list[SSAValue]:
        """The old values that an operation's copy is made from."""
        if isinstance(op, ops.AllocateOp) and self.of(op.result):
            return self.carried_around(op)
        return list(op.args[:1] if op in self._views else op.args)

    def _check_view(self, view: KernelOp) -> None:
        assert isinstance(view, ops.ViewOp)
        rank = shape_of(view.array).count(None)
        numbers = [*map(constant_of, (*view.numbers[:rank], *view.numbers[2 * rank :]))]
        identity = [0] * rank + [int(i == j) for i in range(rank) for j in range(rank)]
        is_whole = view.rank.data == rank and not view.flat and not view.dtype
        if not is_whole or numbers != identity or not self._derivative.holds(view.array):
            raise error_at(
                view,
                "in reverse mode, a name that holds different arrays in turn can hold only whole "
                "arrays of the function's own, and this is a view of one",
                "assign a .copy() of it",
            )

    # Emitting

    def allocate(self, before: KernelOp, values: ValueMap) -> None:
        """Make the pools that an operation of the outermost block is the first to use."""
        b = self._b
        for pool in self._pools.values():
            first = next(iter(pool.first_slots))
            if first is before or before in ancestors(first):
                b.location, shape = first.location, []
                for axis in range(first.rank):
                    shape.append(b.index(0))
                    for op in pool.first_slots:
                        for bound in self._upper_bounds(op, op.args[axis], values, set()):
                            shape[-1] = (
                                bound if constant_of(shape[-1]) == 0 else _max(b, shape[-1], bound)
                            )
                pool.array = b.allocate(
                    label_of(first.result), first.dtype.data, [pool.size, *shape]
                )

    def _upper_bounds(
        self, user: KernelOp, length: SSAValue, values: ValueMap, seen: set[SSAValue]
    ) -> list[SSAValue]:
        """Values that can be had before the pool is made, one of which a length equals."""
        if length in seen:
            return []
        seen.add(length)
        if (early := self._early(length, dict(values))) is not None:
            return [early]
        op = defining_op(length)
        if choice := choice_of(length):
            sources = list(choice[1:])
        elif isinstance(op, ops.AnyLoopOp) and length in (both := [*op.results, *op.carried]):
            k = both.index(length) % len(op.results)
            sources = [op.initial[k], op.end.values[k]]
        else:
            raise error_at(
                user,
                "in reverse mode, the arrays that one name holds in turn need shapes that are "
                "known before the first is made",
                "allocate one array of the greatest shape, and assign to slices of it",
            )
        return [each for value in sources for each in self._upper_bounds(user, value, values, seen)]

    def _early(self, value: SSAValue, values: ValueMap) -> SSAValue | None:
        if value not in values and self._derivative.holds(value):
            op = defining_op(value)
            if not is_speculatable(op) or not all(self._early(x, values) for x in op.args):
                return None
            clone(self._b, op, values)
        return values.get(value, value)

    def copy(self, op: KernelOp, values: ValueMap, slots: ValueMap) -> bool:
        """If an operation gives a pool's row or its handle, find the slot, and return True."""
        if op in self._views:
            values[op.results[0]] = slots[op.args[0]]
            return True
        if not isinstance(op, ops.AllocateOp | ops.OpenOp) or not (pool := self.of(op.result)):
            return False
        assert pool.array is not None
        values[op.result] = pool.array
        if isinstance(op, ops.OpenOp):
            slots[op.result] = values.get(op.handle, op.handle)
            return True
        b, first, taken = self._b, pool.first_slots[op], [values[v] for v in self.operands(op)]
        slot = b.index(first + len(taken))
        for candidate in reversed(range(first, first + len(taken))):
            slot = b("select", b.all([b("ne", each, candidate) for each in taken]), candidate, slot)
        slots[op.result] = slot
        return True


def _max(b: DerivativeBuilder, x: SSAValue, y: SSAValue) -> SSAValue:
    return x if x is y else b("max", x, y)


def _is_only_for_calls(view: ops.ViewOp) -> bool:
    return all(isinstance(use.operation, ops.LibraryCallOp) for use in view.result.uses)
