"""Pools: how reverse mode undoes `u, previous = new, u`.

The backward sweep needs each round's handles again, but only the host has handles, and a tape is
on the device. So the arrays of a family become rows of one array, a *pool*, and a handle becomes
the number of a row, its *slot*. Names then share memory exactly as before, and one more pool holds
all their shadows.

    new = allocate(n); new[i] = open(h)[i]        ->        s = a free slot; pool[s, i] = pool[h, i]

Each `allocate` has slots of its own: one more than the loops around it carry handles.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import product

from xdsl.ir import SSAValue

from cthreads.ir import ops
from cthreads.ir.analysis.forms import choice_of
from cthreads.ir.effects import is_speculatable
from cthreads.ir.primitives import constant_of, definition
from cthreads.ir.rewrite import ValueMap, clone
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, defining_op, label_of
from cthreads.passes.program.base import allocate
from cthreads.passes.program.differentiate.activity import Derivative
from cthreads.passes.program.differentiate.building import DerivativeBuilder
from cthreads.passes.program.differentiate.views import choosing_views


class _NoBoundError(Exception):
    """A length does not follow from what is known before its pool. `measuring` leaves none such."""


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
        views = choosing_views(derivative)
        self._views, self._pools = set(views), {family(view.result): Pool() for view in views}
        for op in derivative.everything:
            if isinstance(op, ops.AllocateOp) and (pool := self.of(op.result)):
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

    def unbounded_axes(self) -> list[tuple[ops.AllocateOp, int]]:
        """The axes of allocations that `allocate` could not bound. It leaves some unused code."""
        found, body = [], self._derivative.body
        for pool in self._pools.values():
            first = next(iter(pool.first_slots))
            start = next(op for op in (first, *ancestors(first)) if op in body)
            early: ValueMap = {x: x for op in body[: body.index(start)] for x in op.results}
            self._b.before(start)
            for op, axis in product(pool.first_slots, range(first.rank)):
                try:
                    self._bound(op.args[axis], early, ())
                except _NoBoundError:
                    found.append((op, axis))
        return found

    # Emitting

    def allocate(self, before: KernelOp, values: ValueMap) -> None:
        """Make the pools that an operation of the outermost block is the first to use."""
        b = self._b
        for pool in self._pools.values():
            first = next(iter(pool.first_slots))
            if first is before or before in ancestors(first):
                b.location, early, shape = first.location, dict(values), []
                for axis in range(first.rank):
                    bounds = (self._bound(op.args[axis], early, ()) for op in pool.first_slots)
                    shape.append(self._greatest(bounds))
                label, dtype = label_of(first.result), first.dtype.data
                pool.array = allocate(b, label, dtype, [pool.size, *shape])

    def _greatest(self, values: Iterable[SSAValue]) -> SSAValue:
        distinct = dict.fromkeys(value for value in values if constant_of(value) != 0)
        return reduce(partial(self._b, "max"), distinct) if distinct else self._b.index(0)

    def _bound(self, length: SSAValue, values: ValueMap, path: tuple[SSAValue, ...]) -> SSAValue:
        """An upper bound on a length, from values that can be had before the pool is made.

        `path` has the values from which the length has been traced back, as copies of it.
        """
        if (early := self._early(length, values)) is not None:
            return early
        if length in path:
            return self._b.index(0)
        op, (name, operands) = defining_op(length), definition(length)
        if name == "mul" and not path:  # the size of an array that has become a vector
            return self._b("mul", *(self._bound(x, values, ()) for x in operands))
        if choice := choice_of(length):
            sources = list(choice[1:])
        elif isinstance(op, ops.AnyLoopOp) and length in (both := [*op.results, *op.carried]):
            k = both.index(length) % len(op.results)
            sources = [op.initial[k], op.end.values[k]]
        else:
            raise _NoBoundError
        return self._greatest(self._bound(x, values, (*path, length)) for x in sources)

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
