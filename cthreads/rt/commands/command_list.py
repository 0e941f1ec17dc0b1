"""Recorded dispatches, kept so that a repeated launch only writes its scalars and submits.

A recording belongs to one launch at a time: it has its own scalar buffer and logs.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product

from cthreads.abi import (
    FAULT_LOG_BYTES,
    LOG_HEADER_BYTES,
    MAX_RECORD_WORDS,
    PRINT_LOG_BYTES,
    PUSH_CONSTANT_BYTES,
    Extent,
    Program,
    addressed_arrays,
    align_up,
    first_fault,
    printed_text,
    read_log,
)
from cthreads.errors import CThreadsGPUError
from cthreads.rt.memory.allocator import Allocator, Block, Kind
from cthreads.rt.pipelines import Layout, Pipelines
from cthreads.rt.queue import MAX_IN_FLIGHT, Commands, Queue
from cthreads.rt.driver.vk import COMPUTE_BIND_POINT, COMPUTE_STAGE, Handle, Vulkan

Binding = tuple[Block, int, int]
"""A block, an offset into it and a size."""
Key = tuple[int, tuple[Binding, ...], Extent]
"""A program's `id`, its arrays and its grid."""
Report = Callable[[Exception | None, str], None]
"""Takes a finished launch's fault, if any, and what it printed."""

_MAX_IDLE = 2 * MAX_IN_FLIGHT
_EMPTY_HEADER = bytes(LOG_HEADER_BYTES)


@dataclass(eq=False, slots=True)
class Recording:
    owner: Recordings
    key: Key
    program: Program
    commands: Commands
    layout: Layout
    descriptors: Handle
    blocks: list[Block]
    uses: list[Block]
    """Those of the arrays."""
    scalars: memoryview
    fault_log: memoryview | None
    print_log: memoryview | None

    def end(self, report: Report, loss: Exception | None) -> None:
        if loss is None and (self.fault_log or self.print_log):
            report(*outcome(self.program, self.fault_log, self.print_log))
        else:
            report(loss, "")

    def keep(self) -> None:
        """Empty its logs, and offer it to the next such launch."""
        if self.fault_log:
            self.fault_log[:LOG_HEADER_BYTES] = _EMPTY_HEADER
        if self.print_log:
            self.print_log[:LOG_HEADER_BYTES] = _EMPTY_HEADER
        self.owner.keep(self)


def outcome(
    program: Program, fault_log: memoryview | None, print_log: memoryview | None
) -> tuple[Exception | None, str]:
    """The fault and the output of a launch that has ended."""
    name, sites, fault, text = program.name, program.sites, None, ""
    faults = fault_log and _contents(fault_log)
    lines = print_log and _contents(print_log)
    try:
        if faults:
            fault = first_fault(name, sites, read_log(sites, faults))
        if lines:
            text = printed_text(name, sites, lines)
    except (IndexError, ValueError, OverflowError, struct.error) as error:
        fault = fault or CThreadsGPUError(f"cannot read the log of kernel {name}: {error}")
    return fault, text


def _contents(log: memoryview) -> bytes | None:
    """A log that is not empty. Mapped memory is slow to read, so only its used part is copied."""
    header = log[:LOG_HEADER_BYTES].tobytes()
    if header == _EMPTY_HEADER:
        return None
    words = int.from_bytes(header[:4], "little") + MAX_RECORD_WORDS
    return log[: LOG_HEADER_BYTES + 4 * words].tobytes().ljust(len(log), b"\0")


def with_addresses(program: Program, arrays: Sequence[Binding | bytes]) -> list[Binding | bytes]:
    """What each array's binding holds: the array or, if it is too large, its address."""
    held = list(arrays)
    for index in addressed_arrays(program.signature):
        if not isinstance(array := arrays[index], bytes):
            block, offset, _ = array
            held[index] = struct.pack("<Q", block.slab.address + block.offset + offset)
    return held


def pieces(groups: Extent, limit: Extent) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The first workgroup and the count of each dispatch that a grid needs under `limit`."""
    for first in product(*(range(0, n, most) for n, most in zip(groups, limit, strict=True))):
        yield first, tuple(min(limit[axis], groups[axis] - first[axis]) for axis in range(3))


def dispatches(
    program: Program, extent: Extent, limit: Extent
) -> Iterator[tuple[bytes, tuple[int, ...]]]:
    """The push constants and the workgroup counts of each dispatch of a launch."""
    x, y, z = (-(-n // each) for n, each in zip(extent, program.span, strict=True))
    for first, count in pieces((x, y, z), limit):
        yield struct.pack("<6I", *first, *extent), count


class Recordings:
    """The caller holds the device's lock."""

    def __init__(
        self, vk: Vulkan, queue: Queue, allocator: Allocator, pipelines: Pipelines, limit: Extent
    ) -> None:
        self._vk, self._queue, self._allocator = vk, queue, allocator
        self._pipelines, self._limit = pipelines, limit
        self._idle: dict[Key, list[Recording]] = {}
        self._count = 0

    def take(self, key: Key) -> Recording | None:
        if not (idle := self._idle.get(key)):
            return None
        if len(idle) == 1:
            del self._idle[key]
        self._count -= 1
        return idle.pop()

    def keep(self, recording: Recording) -> None:
        self._idle.setdefault(recording.key, []).append(recording)
        self._count += 1
        if self._count > _MAX_IDLE:
            self._discard(next(iter(self._idle)))

    def clear(self) -> None:
        for key in list(self._idle):
            self._discard(key)

    def _discard(self, key: Key) -> None:
        for recording in self._idle.pop(key):
            self._count -= 1
            self._queue.recycle(recording.commands)
            recording.layout.recycle(recording.descriptors)
            for block in recording.blocks:
                self._allocator.free(block)

    def record(self, key: Key, program: Program, scalar_bytes: int) -> Recording:
        _, arrays, extent = key
        pipeline = self._pipelines.get(program)
        sizes = [align_up(max(scalar_bytes, 1), 16)]
        sizes += [FAULT_LOG_BYTES] * program.can_fault + [PRINT_LOG_BYTES] * program.can_print
        with ExitStack() as undo:
            blocks = [self._allocator.lend(Kind.MAPPED, size, undo) for size in sizes]
            own = [(block, 0, size) for block, size in zip(blocks, sizes, strict=True)]
            held = [self._hold(each, blocks, undo) for each in with_addresses(program, arrays)]
            bindings = (own[0], *held, *own[1:])
            descriptors = pipeline.layout.describe(
                [(block.slab.buffer, block.offset + at, size) for block, at, size in bindings]
            )
            undo.callback(pipeline.layout.recycle, descriptors)
            with self._queue.recording() as commands:
                self._vk.lib.vkCmdBindPipeline(commands.buffer, COMPUTE_BIND_POINT, pipeline.handle)
                self._dispatch(commands, pipeline.layout, descriptors, program, extent)
            undo.pop_all()
        scalars, *logs = (block.view for block, _, _ in own if block.view)
        for log in logs:
            log[:LOG_HEADER_BYTES] = _EMPTY_HEADER
        return Recording(
            *(self, key, program, commands, pipeline.layout, descriptors, blocks),
            uses=[block for block, _, _ in arrays],
            scalars=scalars[:scalar_bytes],
            fault_log=logs[0] if program.can_fault else None,
            print_log=logs[-1] if program.can_print else None,
        )

    def _hold(self, item: Binding | bytes, blocks: list[Block], undo: ExitStack) -> Binding:
        if not isinstance(item, bytes):
            return item
        blocks.append(block := self._allocator.lend(Kind.MAPPED, len(item), undo))
        assert block.view is not None
        block.view[: len(item)] = item
        return block, 0, align_up(len(item), 16)

    def _dispatch(
        self,
        commands: Commands,
        layout: Layout,
        descriptors: Handle,
        program: Program,
        extent: Extent,
    ) -> None:
        lib, buffer = self._vk.lib, commands.buffer
        lib.vkCmdBindDescriptorSets(
            buffer, COMPUTE_BIND_POINT, layout.handle, 0, 1, [descriptors], 0, self._vk.null
        )
        for k, (constants, count) in enumerate(dispatches(program, extent, self._limit)):
            if k:
                self._queue.barrier(commands)  # the pieces share the logs
            lib.vkCmdPushConstants(
                buffer, layout.handle, COMPUTE_STAGE, 0, PUSH_CONSTANT_BYTES, constants
            )
            lib.vkCmdDispatch(buffer, *count)
