"""In a kernel: privatizing a small array that a parallel loop adds to, as a histogram does.

Each workgroup adds to a copy in shared memory, and at its end adds the copy to the array. Far fewer
atomics then contend for one element of the device's memory.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

from xdsl.ir import SSAValue

from cthreads.abi import Scalar
from cthreads.ir import ops
from cthreads.ir.builder import Builder
from cthreads.ir.kinds import IdKind
from cthreads.ir.primitives import constant_of
from cthreads.ir.rewrite import erase
from cthreads.ir.traversal import ancestors, is_inside, memory_of, walk
from cthreads.ir.types import F64, I32, array_type, element_of
from cthreads.passes.program.base import add_to, is_addition, lengths_of
from cthreads.passes.program.schedule.host import Host
from cthreads.passes.program.schedule.merging import State
from cthreads.passes.program.schedule.outlining import KernelBuilder, declared_type
from cthreads.passes.program.schedule.spreading import counted_loop, product, ravelled, unravelled

SHARED_WORDS = 2048
"""For all of a kernel's copies: half of the shared memory that every device has."""
ROUNDS_FOR_EACH_ELEMENT = 16
"""With fewer rounds for each element of the array, atomics seldom contend."""


def _additions_by_array(root: ops.ForOp) -> dict[SSAValue, list[ops.AtomicOp]]:
    """The arrays that a loop does nothing to but add atomically."""
    accesses = defaultdict(list)
    for op in walk(root):
        if isinstance(op, ops.AccessOp) and not is_inside(op.array, root):
            accesses[op.array].append(op)
    found = {}
    for array, of_array in accesses.items():
        additions = [op for op in of_array if isinstance(op, ops.AtomicOp) and is_addition(op)]
        if len(additions) == len(of_array):
            found[array] = additions
    return found


def _counts(op: ops.AtomicOp, innermost: ops.ForOp) -> bool:
    """Whether it adds one to an integer, at most once a round."""
    loop = next(outer for outer in ancestors(op) if isinstance(outer, ops.AnyLoopOp))
    return element_of(op.array).kind != "f" and constant_of(op.values[0]) == 1 and loop is innermost


def _held_as(array: SSAValue) -> Scalar:
    """Not all devices have 64-bit atomics in shared memory, so a copy has 32 bits."""
    return element_of(array) if element_of(array).size == 4 else I32


class Privatization:
    """The arrays of a parallel nest that can be privatized. False if there are none."""

    def __init__(self, host: Host, nest: Sequence[ops.ForOp]) -> None:
        self._host = host
        self._additions = {
            array: additions
            for array, additions in _additions_by_array(nest[0]).items()
            if not isinstance(memory_of(array), ops.OpenOp)  # the host does not know its shape
            and len(additions[0].indices) == declared_type(memory_of(array)).rank
            and (element_of(array).size == 4 or all(_counts(op, nest[-1]) for op in additions))
        }
        self._capacity = SHARED_WORDS // max(len(self._additions), 1)
        self._shapes = {array: lengths_of(host.b, host.value(array)) for array in self._additions}

    def __bool__(self) -> bool:
        return bool(self._additions)

    def is_worthwhile(self, rounds: SSAValue) -> SSAValue:
        """On the host: whether the copies fit, save contention, and cannot overflow."""
        b, conditions = self._host.b, []
        for array, shape in self._shapes.items():
            lengths = (b.convert(length, F64) for length in shape)
            size = reduce(lambda x, y: b("mul", x, y), lengths, b.constant(1.0, F64))
            conditions += [
                b("le", size, float(self._capacity)),
                b("le", b("mul", size, float(ROUNDS_FOR_EACH_ELEMENT)), rounds),
                b("le", rounds, I32.limits[1] / len(self._additions[array])),
            ]
        return b.all(conditions)

    def apply(self, kernel: KernelBuilder, loop: ops.ForOp, size: int) -> None:
        """`loop` is the copy of the nest, in a kernel whose workgroups have this size."""
        additions = _additions_by_array(loop)
        for old, old_shape in self._shapes.items():
            array, shape = kernel.value(old), [kernel.number(length) for length in old_shape]
            type_ = array_type(_held_as(array), (self._capacity,))
            copy = kernel.b.at_top(ops.SharedOp, type_, label="own", size=self._capacity)
            b = Builder(kernel.b.home, loop.location)
            _clear(b.before(loop), copy, product(b, shape), size)
            for op in additions[array]:
                _add_to_copy(b.before(op), op, copy, shape)
            _add_copy_to_array(b.before(ops.terminator(kernel.b.home)), copy, array, shape, size)


def _add(b: Builder, array: SSAValue, indices: Sequence[SSAValue], value: SSAValue) -> None:
    add_to(b, [array, *indices], b.convert(value, element_of(array)))


def _clear(b: Builder, copy: SSAValue, length: SSAValue, size: int) -> None:
    def clear_one(k: SSAValue, state: State) -> tuple[None, State]:
        b.store(copy, k, b.zero(element_of(copy)))
        return None, state

    counted_loop(b, (b.id(IdKind.LOCAL, 0), length, size), (), clear_one)


def _add_to_copy(b: Builder, op: ops.AtomicOp, copy: SSAValue, shape: Sequence[SSAValue]) -> None:
    _add(b, copy, [b.index(ravelled(b, op.indices, shape))], op.values[0])
    erase(op)


def _add_copy_to_array(
    b: Builder, copy: SSAValue, array: SSAValue, shape: Sequence[SSAValue], size: int
) -> None:
    def add_one(k: SSAValue, state: State) -> tuple[None, State]:
        total, axes = b.load(copy, k), range(len(shape))
        indices = unravelled(b, k, axes, shape)
        b.branch(b("ne", total, 0), lambda: _add(b, array, [indices[a] for a in axes], total))
        return None, state

    counted_loop(b, (b.id(IdKind.LOCAL, 0), product(b, shape), size), (), add_one)
