"""Finds where a lazy result, or a name's own copy of an array, would differ from NumPy's array.

While a kernel is lowered, *events* are attached to marker operations. `check` then follows them,
with the loads and stores, along every path, and removes the markers.

- A lazy result is out of date once memory that it reads is written. If it is used after that, the
  next round of inference stores it.
- A copy and its original are one array in Python. Once either is written, the other is out of
  date, and reading it is refused.
- Where NumPy might have given a view in place of a copy, neither array may be written.
- Past a barrier, other invocations may have written any argument or shared array that the kernel
  writes anywhere.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import UnionType
from typing import NamedTuple

from xdsl.ir import Block, Operation

from cthreads.abi import BOOL
from cthreads.errors import GpuCompileError
from cthreads.frontend.context import Context
from cthreads.frontend.values import Formula, View
from cthreads.ir import ops
from cthreads.ir.effects import VISIBILITY, memory_read_by, memory_written_by, resources_written_by
from cthreads.ir.locations import frames_of
from cthreads.ir.loops import constant_range
from cthreads.ir.rewrite import erase
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import alias_class, ancestors, ops_in, walk
from cthreads.ir.types import ArrayType, variable_type

Memory = Hashable
"""Equal for two arrays if they may overlap."""


@dataclass(frozen=True)
class Defined:
    """A lazy result is defined here, from the contents of these memories."""

    formula: Formula
    memories: frozenset[Memory]


@dataclass(frozen=True)
class Used:
    """An element of a lazy result is computed here."""

    formula: Formula


@dataclass(frozen=True)
class Renewed:
    """From here on, private memory holds another array than it did."""

    memory: Memory


@dataclass(frozen=True)
class Copied:
    """Private memory has just been filled with a copy of an array."""

    memory: Memory
    original: Memory | Formula


@dataclass(frozen=True)
class Frozen:
    """These memories may or may not be one in Python, so writing any of them is refused."""

    memories: frozenset[Memory]
    reason: str
    fix: str


Event = Defined | Used | Renewed | Copied | Frozen


def memory_under(view: View) -> Memory:
    return alias_class(view.places[0].memory)


def written_after(start: Operation) -> set[Memory]:
    """The memories that the operations after one in its block may write."""
    arrays, op = [], start.next_op
    while op is not None:
        arrays += [array for inner in walk(op) for array in memory_written_by(inner)]
        op = op.next_op
    return {alias_class(array) for array in arrays if isinstance(array.type, ArrayType)}


@contextmanager
def watching_writes(cx: Context) -> Iterator[set[Memory]]:
    """Gives a set, which afterwards holds the memories that the block's code may write."""
    start, written = _marker(cx), set[Memory]()
    cx.array_events[start] = []
    yield written
    written |= written_after(start)


def _marker(cx: Context) -> Operation:
    return cx.b.add(ops.VariableOp, (), [variable_type(BOOL)])


def record(cx: Context, event: Event) -> None:
    marker = (isinstance(event, Used) and cx.statement_marker) or _marker(cx)
    cx.array_events.setdefault(marker, []).append(event)


@contextmanager
def read_at_once(cx: Context) -> Iterator[None]:
    """Count every use of a lazy result in this block as made before the block writes anything."""
    outer = cx.statement_marker
    cx.statement_marker = outer or _marker(cx)
    cx.array_events.setdefault(cx.statement_marker, [])
    try:
        yield
    finally:
        cx.statement_marker = outer


@contextmanager
def filling(cx: Context, new: View) -> Iterator[None]:
    """The block gives a new array its first contents, which can put no other out of date."""
    yield
    if cx.is_whole:
        cx.first_stores.update(use.operation for use in new.places[0].memory.uses)


class _Fact(NamedTuple):
    """Writing `source` puts `subject` out of date. With no source, that has happened."""

    subject: Memory | Formula
    source: Memory | None
    copied_at: Operation | None = None
    written_at: Operation | None = None


_Facts = frozenset[_Fact]


def check(cx: Context) -> None:
    """Follow the events of a kernel that has been lowered."""
    events = [event for each in cx.array_events.values() for event in each]
    if not cx.inference.is_stale and any(isinstance(e, Defined | Copied | Frozen) for e in events):
        _Paths(cx).through(cx.b.home, frozenset())
    for marker in cx.array_events:
        if marker.parent is not None:
            erase(marker)


class _Paths:
    """A forward analysis of what may hold. None stands for a point that is not reached."""

    def __init__(self, cx: Context) -> None:
        self._cx = cx
        self._common = _written_in(cx.b.home, ops.BufferOp | ops.SharedOp)
        self._exits: dict[tuple[Operation | None, type], _Facts | None] = defaultdict(lambda: None)

    def through(self, block: Block, before: _Facts) -> _Facts | None:
        facts: _Facts | None = before
        for op in ops_in(block):
            if facts is None:
                break
            facts = self._after(op, facts)
        return facts

    def _after(self, op: KernelOp, facts: _Facts) -> _Facts | None:
        if isinstance(op, ops.ExitOp):
            key = next(filter(op.leaves, ancestors(op)), None), type(op)
            self._exits[key] = _joined(self._exits[key], facts)
            return None
        if isinstance(op, ops.AnyLoopOp):
            return self._after_loop(op, facts)
        if isinstance(op, ops.IfOp) and facts:
            # For shared arrays, the invocations that take the first arm run before the others.
            later = self._after_writes(op, _written_in(op.then.block, ops.SharedOp), facts)
            return _joined(
                self.through(op.then.block, facts), self.through(op.otherwise.block, later)
            )
        if op.regions:
            ends = [self.through(block, facts) for block in op.blocks]
            return _joined(*ends, self._exits[op, ops.ReturnOp])
        for event in self._cx.array_events.get(op, ()):
            facts = self._after_event(op, event, facts)
        if not facts or op in self._cx.first_stores:
            return facts
        if VISIBILITY in resources_written_by(op):
            facts = self._after_writes(op, self._common, facts)
        for array in memory_read_by(op):
            if isinstance(array.type, ArrayType):
                _check_read(op, alias_class(array), facts)
        for array in memory_written_by(op):
            if isinstance(op, ops.ClearOp):
                facts = _without(alias_class(array), facts)
            if isinstance(array.type, ArrayType):
                facts = self._after_write(op, alias_class(array), facts)
        return facts

    def _after_loop(self, loop: ops.AnyLoopOp, before: _Facts) -> _Facts | None:
        head = before
        while True:
            end = _joined(self.through(loop.blocks[0], head), self._exits[loop, ops.ContinueOp])
            if end is None or end <= head:
                break
            head |= end
        finished = None if isinstance(loop, ops.LoopOp) else end if constant_range(loop) else head
        return _joined(finished, self._exits[loop, ops.BreakOp])

    def _after_event(self, op: Operation, event: Event, facts: _Facts) -> _Facts:
        match event:
            case Defined(formula, memories):
                kept = {fact for fact in facts if fact.subject is not formula}
                return frozenset(kept | {_Fact(formula, memory) for memory in memories})
            case Used(formula):
                if _Fact(formula, None) in facts:
                    self._cx.inference.store(formula)
                return facts
            case Frozen(memories):
                return facts | {_Fact(event, memory, op) for memory in memories}
            case Renewed(memory):
                return _without(memory, facts)
            case Copied(memory, original):
                others = {f.subject for f in facts if f.source == original and f.copied_at}
                pairs = [(memory, other) for other in {original, *others}]
                return facts | {_Fact(*way, op) for pair in pairs for way in (pair, pair[::-1])}

    def _after_writes(self, op: Operation, memories: Iterable[Memory], facts: _Facts) -> _Facts:
        for memory in memories:
            facts = self._after_write(op, memory, facts)
        return facts

    def _after_write(self, op: Operation, memory: Memory, facts: _Facts) -> _Facts:
        for subject, _, copied_at, _ in [fact for fact in facts if fact.source == memory]:
            if copied_at is None:
                facts |= {_Fact(subject, None)}
            elif isinstance(subject, Frozen):
                notes = (("it would show in this change", frames_of(op.location)),)
                frames = frames_of(copied_at.location)
                raise GpuCompileError(subject.reason, frames, subject.fix, notes)
            elif isinstance(subject, Formula):
                self._cx.inference.store(subject)  # so that its other names can be followed
            elif isinstance(subject, ops.PrivateOp):
                facts |= {_Fact(subject, None, copied_at, op)}
            else:
                raise _refusal(
                    "this array is a kernel's copy of another, which would miss the change",
                    op,
                    copied_at,
                )
        return facts


def _written_in(block: Block, kinds: type | UnionType) -> set[Memory]:
    """The memories of some kinds that a block may write."""
    arrays = (
        array for op in ops_in(block) for inner in walk(op) for array in memory_written_by(inner)
    )
    return {alias_class(array) for array in arrays if isinstance(array.owner, kinds)}


def _joined(*paths: _Facts | None) -> _Facts | None:
    reached = [facts for facts in paths if facts is not None]
    return frozenset().union(*reached) if reached else None


def _without(memory: Memory, facts: _Facts) -> _Facts:
    """Forget what a memory was a copy of, and what was a copy of it."""
    return frozenset(f for f in facts if not f.copied_at or memory not in (f.subject, f.source))


def _check_read(op: Operation, memory: Memory, facts: _Facts) -> None:
    for subject, _, copied_at, written_at in facts:
        if subject == memory and copied_at and written_at:
            reason = "this array may have been changed through another name, which a kernel misses"
            raise _refusal(reason, op, copied_at, written_at)


def _refusal(
    reason: str, op: Operation, copied_at: Operation, written_at: Operation | None = None
) -> GpuCompileError:
    notes = [("a name that holds several arrays copies it here", frames_of(copied_at.location))]
    if written_at:
        notes.append(("it is changed here", frames_of(written_at.location)))
    fix = "assign a .copy() if the two are meant to differ, or give each array a name of its own"
    return GpuCompileError(reason, frames_of(op.location), fix, tuple(notes))
