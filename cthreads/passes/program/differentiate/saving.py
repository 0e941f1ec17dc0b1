"""Saving what an operation is about to overwrite, and putting it back.

A *tape* is memory with a row for each time that something is saved. A *section* is a box in an
array that holds all the elements that some stores can reach. Along each axis it is one index, the
indices that a loop's counter gives, or the whole axis:

    for j in range(m) { u[t + 1, 2 * j, k[j]] = ... }        saves        u[t + 1, 0 : 2 * m : 2, :]
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.ir import SSAValue

from cthreads.abi import Scalar
from cthreads.ir import ops
from cthreads.ir.analysis.dependences import accesses_in
from cthreads.ir.builder import Builder, Index
from cthreads.ir.effects import is_speculatable
from cthreads.ir.loops import never_breaks, trip_count
from cthreads.ir.primitives import constant_of, definition
from cthreads.ir.rewrite import ValueMap, recompute
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, defining_op, is_inside
from cthreads.ir.types import (
    F64,
    I32,
    INDEX,
    VariableType,
    element_of,
    is_integer,
    type_of,
)
from cthreads.passes.program.differentiate.activity import arrays_written_by, primal_ops
from cthreads.passes.program.differentiate.building import DerivativeBuilder
from cthreads.passes.program.differentiate.copying import Part, Scope
from cthreads.passes.program.differentiate.needs import Live, Memory, Needs
from cthreads.passes.program.differentiate.pools import Pool, Pools

Copy = Callable[[Sequence[SSAValue], Sequence[SSAValue]], None]
"""Takes an element, as an array and its indices, and its place in a section."""


@dataclass(frozen=True)
class Axis:
    """With no `index`, a whole axis. With a `loop`, the index moves by `stride` in each round."""

    index: SSAValue | None = None
    loop: ops.ForOp | None = None
    stride: int = 1


@dataclass(frozen=True)
class Section:
    """A box in an old array, in the row of a pool that a handle names, or in a pool."""

    memory: SSAValue | Pool
    axes: tuple[Axis, ...] = ()
    """The axes that are not listed are whole."""
    writer: KernelOp | None = None
    """The operation before which its indices can be computed."""
    filler: ops.StoreOp | None = None
    """The store that writes all of it, if one does."""


def sections_written(op: KernelOp, part: Part | None, wanted: Live, needs: Needs) -> list[Section]:
    """Sections that hold all that a part of an operation writes of some arrays."""
    found: dict[tuple[Memory, tuple[Axis, ...]], Section] = {}
    for inner in primal_ops(op):
        arrays = arrays_written_by(inner) if part is None or inner in part.ops else ()
        for memory in (x for array in arrays for x in needs.seen_from_outside([array], op)):
            if not needs.overlaps(memory, wanted):
                continue
            if isinstance(inner, ops.AccessOp) and isinstance(memory, SSAValue):
                axes = tuple(_axis(index, op) for index in inner.indices)
                is_filled = isinstance(inner, ops.StoreOp) and _writes_all(inner, axes, op)
                section = Section(memory, axes, op, cast(ops.StoreOp, inner) if is_filled else None)
            else:
                section = Section(memory)
            found.setdefault((memory, section.axes), section)
    whole = {each.memory: each for each in found.values() if is_whole(each)}

    def is_covered(section: Section) -> bool:
        """By another, of its whole array or of its whole pool."""
        covers = (
            whole.get(section.memory),
            whole.get(needs.pool_of(section.memory) or section.memory),
        )
        return any(other is not None and other is not section for other in covers)

    return [each for each in found.values() if not is_covered(each)]


def is_whole(section: Section) -> bool:
    owner = section.memory.owner if isinstance(section.memory, SSAValue) else None
    lengths = [*owner.args] if isinstance(owner, ops.AllocateOp) else []

    def spans(k: int, axis: Axis) -> bool:
        if axis.loop is None or axis.index is not axis.loop.counter:
            return axis.index is None
        start, stop, step = axis.loop.bounds
        return (constant_of(start), constant_of(step)) == (0, 1) and stop in lengths[k : k + 1]

    return all(spans(k, axis) for k, axis in enumerate(section.axes))


def is_own(section: Section, loop: ops.ForOp) -> bool:
    """Whether one round of a parallel loop may put a section back, as no other can touch it."""
    if isinstance(section.memory, Pool):
        return False
    if is_inside(section.memory, loop):
        return True
    if store := section.filler:  # but several rounds may store one value to the same element
        moves = any(_axis(index, loop).loop is loop for index in store.indices)
        if moves or is_inside(store.values[0], loop):
            return True
    own = [k for k, axis in enumerate(section.axes) if axis.index is loop.counter]
    accesses = [op for op in accesses_in(loop) if op.array is section.memory]
    return any(all(op.indices[k] is loop.counter for op in accesses) for k in own)


def is_known_before(value: SSAValue, op: KernelOp) -> bool:
    if not is_inside(value, op):
        return True
    source = defining_op(value)
    return is_speculatable(source) and all(is_known_before(x, op) for x in source.args)


def _axis(index: SSAValue, op: KernelOp) -> Axis:
    if is_known_before(index, op):
        return Axis(index)
    moving = _counter_in(index, op)
    return Axis(index, *moving) if moving else Axis()


def _counter_in(value: SSAValue, op: KernelOp) -> tuple[ops.ForOp, int] | None:
    """If a value moves by a constant in each round of one loop, that loop and the constant."""
    loop = defining_op(value)
    if isinstance(loop, ops.ForOp) and value is loop.counter:
        step, is_fixed = constant_of(loop.step), all(is_known_before(x, op) for x in loop.bounds)
        return (loop, int(step)) if step and is_fixed else None
    name, operands = definition(value)
    moving = [k for k, operand in enumerate(operands) if not is_known_before(operand, op)]
    if len(moving) != 1 or not all(map(is_integer, operands)):
        return None
    (k,) = moving
    factors = {"add": 1, "sub": -1 if k else 1, "neg": -1, "convert": 1}
    factor = constant_of(operands[1 - k]) if name == "mul" else factors.get(name)
    inner = _counter_in(operands[k], op)
    is_wide = type_of(value).size >= I32.size
    return (inner[0], inner[1] * int(factor)) if inner and factor and is_wide else None


def _writes_all(access: ops.AccessOp, axes: Sequence[Axis], op: KernelOp) -> bool:
    around = [outer for outer in ancestors(access) if outer is op or is_inside(outer, op)]
    loops = [axis.loop for axis in axes if axis.loop]
    return (
        all(axis.index is not None for axis in axes)
        and len(set(loops)) == len(loops)
        and all(isinstance(outer, ops.ForOp) and never_breaks(outer) for outer in around)
        and all(outer in loops or _always_runs(outer) for outer in around)
    )


def _always_runs(loop: KernelOp) -> bool:
    start, stop, step = map(constant_of, loop.args[:3])
    return (
        start is not None and stop is not None and bool(step) and (stop - start) * (step or 0) > 0
    )


class Tape:
    """Has `rows` rows, and is allocated where it is made, as it gets its columns."""

    def __init__(self, b: DerivativeBuilder, rows: Index) -> None:
        self._b, self._rows, self.depth = b, b.index(rows), len(b.open_blocks)
        self._place = b.add(ops.VariableOp, (), [VariableType(INDEX)])
        self._numbers: dict[Scalar, tuple[SSAValue, list[Hashable]]] = {}
        self._types: dict[Hashable, Scalar] = {}

    def allocate(self, dtype: str, shape: Sequence[Index]) -> SSAValue:
        b = Builder(self._b.home).before(self._place)
        lengths, types = (
            [self._rows, *map(b.index, shape)],
            [ops.stored_type(dtype, len(shape) + 1)],
        )
        return b.add(ops.AllocateOp, lengths, types, label="tape", dtype=dtype).result

    def _column(self, key: Hashable) -> tuple[SSAValue, SSAValue]:
        held = I32 if self._types[key].kind == "b" else self._types[key]
        if held not in self._numbers:
            self._numbers[held] = self.allocate(held.dtype, [1]), []
        array, keys = self._numbers[held]
        if key not in keys:
            keys.append(key)
            defining_op(array).operands[1] = self._b.index(len(keys))
        return array, self._b.index(keys.index(key))

    def put(self, key: Hashable, row: SSAValue, value: SSAValue) -> None:
        self._types[key] = type_of(value)
        array, column = self._column(key)
        self._b.add(ops.StoreOp, [array, row, column, self._b.convert(value, element_of(array))])

    def get(self, key: Hashable, row: SSAValue) -> SSAValue:
        array, column = self._column(key)
        return self._b.convert(self._b.load(array, row, column), self._types[key])


class Saver:
    """Saves one section to a tape's rows. It is made before the loop `within`, if there is one."""

    def __init__(
        self,
        b: DerivativeBuilder,
        section: Section,
        scope: Scope,
        pools: Pools,
        within: KernelOp | None = None,
    ) -> None:
        self._b, self._section = b, section
        memory = section.memory
        pool = memory if isinstance(memory, Pool) else pools.of(memory)
        if isinstance(memory, SSAValue) and (memory in scope.slots or not pool):
            self._array, self._has_slot = scope[memory], memory in scope.slots
        else:  # a pool, a handle, or a row that only the loop defines
            assert pool is not None and pool.array is not None
            self._array, self._has_slot = pool.array, pool is not memory
        array = self._array
        self._lengths = b.shape(array)[1:] if self._has_slot else b.shape(array)
        self._axes = [*section.axes, *[Axis()] * (len(self._lengths) - len(section.axes))]
        if within and not section.filler:  # its rounds may outnumber the axis's elements
            varies = (
                a.loop and not all(is_known_before(x, within) for x in a.loop.bounds)
                for a in self._axes
            )
            self._axes = [Axis() if v else a for a, v in zip(self._axes, [*varies], strict=True)]
        self._extents = [
            self._extent(axis, length, scope, within)
            for axis, length in zip(self._axes, self._lengths, strict=True)
            if axis.loop or axis.index is None
        ]
        self.memory: SSAValue | None = None
        """Its part of the tape, once it has been saved, unless it is one element."""
        self._fixed: list[SSAValue | None] | None = None
        """Its numbers, where they are the same for all rows and so need no column."""

    def _extent(
        self, axis: Axis, length: SSAValue, scope: Scope, within: KernelOp | None
    ) -> SSAValue:
        if axis.loop and (not within or all(is_known_before(x, within) for x in axis.loop.bounds)):
            return self._trips(axis.loop, dict(scope.values), within or self._section.writer)
        return length

    def _trips(self, loop: ops.ForOp, values: ValueMap, op: KernelOp | None) -> SSAValue:
        start, stop, step = (self._computed(bound, values, op) for bound in loop.bounds)
        return trip_count(self._b, start, stop, step)

    def _computed(self, value: SSAValue, values: ValueMap, op: KernelOp | None) -> SSAValue:
        """A value from inside an operation, computed before it."""
        return recompute(self._b, value, op, values) if op else values.get(value, value)

    @property
    def is_one_element(self) -> bool:
        return not self._extents

    def size(self) -> SSAValue:
        """In bytes, as a float64."""
        b = self._b
        size = b.constant(element_of(self._array).size, F64)
        for extent in self._extents:
            size = b("mul", size, b.convert(extent, F64))
        return size

    def _numbers(self, scope: Scope) -> list[SSAValue]:
        """The slot if it has one, and for each axis the first index and the count."""
        b, writer, memory = self._b, self._section.writer, self._section.memory
        numbers = [scope.slots.get(memory) or scope[memory]] if self._has_slot else []  # type: ignore[index,arg-type]
        for axis, length in zip(self._axes, self._lengths, strict=True):
            values, count = dict(scope.values), length if axis.index is None else b.index(1)
            if axis.loop:
                count = self._trips(axis.loop, values, writer)
                values[axis.loop.counter] = self._computed(axis.loop.start, values, writer)
            first = b.index(0) if axis.index is None else self._computed(axis.index, values, writer)
            numbers += first, count
        return numbers

    def save(self, tape: Tape, row: SSAValue, scope: Scope) -> None:
        b, numbers = self._b, self._numbers(scope)
        if self._fixed is None:
            inner = b.open_blocks[tape.depth :]
            self._fixed = [None if _block_of(n) in inner else n for n in numbers]
        for k, fixed in enumerate(self._fixed):
            if fixed is None:
                tape.put((self, k), row, numbers[k])
        if self._extents and self.memory is None:
            self.memory = tape.allocate(element_of(self._array).dtype, self._extents)

        def copy(place: Sequence[SSAValue], offsets: Sequence[SSAValue]) -> None:
            if self.memory is None:
                tape.put(self, row, b.load(*place))
            else:
                b.add(ops.StoreOp, [self.memory, row, *offsets, b.load(*place)])

        self._for_each(numbers, copy)

    def restore(self, tape: Tape, row: SSAValue) -> None:
        assert self._fixed is not None
        b = self._b

        def copy(place: Sequence[SSAValue], offsets: Sequence[SSAValue]) -> None:
            value = (
                tape.get(self, row) if self.memory is None else b.load(self.memory, row, *offsets)
            )
            b.add(ops.StoreOp, [*place, value])

        self._for_each([n or tape.get((self, k), row) for k, n in enumerate(self._fixed)], copy)

    def _for_each(self, numbers: Sequence[SSAValue], copy: Copy) -> None:
        """Visit the elements that exist: a store that does not run may have any index."""
        b = self._b
        slot, pairs = (numbers[:1], numbers[1:]) if self._has_slot else ((), numbers)
        firsts, counts = pairs[::2], pairs[1::2]

        def visit(offsets: list[SSAValue]) -> None:
            indices, tests, moving = [], [], iter(zip(offsets, self._extents, strict=True))
            for axis, first, count, length in zip(
                self._axes, firsts, counts, self._lengths, strict=True
            ):
                index = first
                if axis.loop or axis.index is None:
                    offset, extent = next(moving)
                    if axis.loop and count is not extent:
                        tests.append(b("lt", offset, count))
                    index = b("add", first, b("mul", offset, axis.stride))
                if axis.index is not None and not self._is_in_range(axis, length):
                    tests.append(b("below", index, length))
                indices.append(index)
            b.branch(b.all(tests), lambda: copy([self._array, *slot, *indices], offsets))

        b.for_each(self._extents, visit)

    def _is_in_range(self, axis: Axis, length: SSAValue) -> bool:
        if isinstance(self._section.writer, ops.AccessOp):
            return True
        loop = axis.loop
        return bool(
            loop
            and axis.index is loop.counter
            and constant_of(loop.start) == 0
            and loop.stop is length
        )


def _block_of(value: SSAValue) -> object:
    return value.owner.parent if isinstance(value.owner, KernelOp) else value.owner


def total_size(b: DerivativeBuilder, savers: Iterable[Saver], numbers: int) -> SSAValue:
    """The bytes of one row of a tape with these sections, and so many numbers."""
    size = b.constant(F64.size * max(numbers, 1), F64)
    for saver in savers:
        size = b("add", size, saver.size())
    return size
