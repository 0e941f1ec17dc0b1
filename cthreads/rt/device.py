"""An open device: the face of the runtime."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import RLock
from typing import TypeVar

from cthreads.abi import Extent, Program, align_up
from cthreads.errors import (
    CThreadsGPUError,
    GPUNotAvailable,
    GpuUseAfterDestroy,
    VulkanInitFailed,
    VulkanOutOfMemory,
)
from cthreads.rt import transfers
from cthreads.rt.adapters import Adapter, feature_chain
from cthreads.rt.memory import Allocator, Block, Kind
from cthreads.rt.pinned import Pins
from cthreads.rt.pipeline_store import PipelineStore
from cthreads.rt.pipelines import Pipelines
from cthreads.rt.queue import Commands, Queue, Ticket
from cthreads.rt.recordings import Binding, Recording, Recordings, Report, outcome
from cthreads.rt.replay import Replay
from cthreads.rt.schedule import Work
from cthreads.rt.timeline import Span, Stopwatch, Timeline
from cthreads.rt.vk import Handle, Vulkan

MAX_MAPPED_BYTES = 64 << 10
"""Arrays up to this size live in mapped memory, so uploading them submits nothing."""
MAX_PIPELINES = 512

T = TypeVar("T")


class Device:
    """Work takes effect in the order in which it is given. One lock guards all the parts."""

    def __init__(self, vk: Vulkan, adapter: Adapter, cache_folder: Path) -> None:
        self.info = adapter.info
        self._vk, self._lock = vk, RLock()
        self._handle = handle = _open(vk, adapter)
        self._queue = Queue(vk, handle, adapter, self._lock)
        self._allocator = Allocator(vk, handle, adapter)
        store = PipelineStore(cache_folder / "pipelines", adapter.cache_tag)
        self._pipelines = Pipelines(vk, handle, store, self.info)
        self._recordings = Recordings(
            vk, self._queue, self._allocator, self._pipelines, self.info.max_workgroup_count
        )
        self._pins = Pins(vk, handle, self.info, self._allocator)
        self._stopwatch = Stopwatch(vk, handle, self._queue)
        self.wait = self._queue.wait
        self.timeline: Timeline | None = None
        """Set only inside `timed`."""

    @property
    def reserved_bytes(self) -> int:
        """How much memory is held from the driver, in use or pooled."""
        with self._lock:
            return self._allocator.reserved

    @property
    def is_usable(self) -> bool:
        return self._queue.refusal is None

    def allocate(self, size: int, kind: Kind | None = None) -> Block:
        """At least `size` bytes, rounded up to 16, with undefined contents."""
        if kind is None:
            kind = Kind.MAPPED if size <= MAX_MAPPED_BYTES else Kind.DEVICE
        with self._lock:
            self.check_usable()
            try:
                return self._allocator.allocate(kind, size)
            except VulkanOutOfMemory:
                return self._retry(partial(self._allocator.allocate, kind, size))

    def allocate_zeroed(self, size: int, kind: Kind | None = None) -> Block:
        """Zeros, for all later work. It takes over what earlier work is still using, if it can.

        So a loop that allocates, launches and frees without waiting needs only one block.
        """
        queue, size = self._queue, align_up(max(size, 1), 16)
        queue.make_room()
        with self._lock:
            self.check_usable()
            busy = self._allocator.take_busy(size) if kind in (None, Kind.DEVICE) else None
            block = busy or self.allocate(size, kind)
            if block.view is not None:
                block.view[:size] = bytes(size)
                return block
            try:
                commands = queue.begin()
                queue.zero(commands, block, 0, size)
                queue.end(commands)
                span = self.span("fill", "scratch arrays", size)
                block.last_use = self._send([commands], partial(queue.recycle, commands), span)
            except BaseException:
                self.free(block)
                raise
            return block

    def free(self, block: Block) -> None:
        """Give a block back. It is reused only after the work that uses it has ended."""
        if self._queue.refusal:
            return
        with self._lock:
            if block.last_use is None or block.last_use.done:
                self._allocator.free(block)
            else:
                self._allocator.free_after(block, block.last_use)

    def map(self, size: int) -> Block:
        """Pinned memory from the driver. Its `view` is valid until `unpin`, even past `close`."""
        with self._lock:
            block = self.allocate(size, Kind.STAGING)
            self._pins.add_mapped(block)
            return block

    def import_memory(self, data: memoryview) -> Block:
        """Pin the host's own memory, which must last until `unpin`."""
        with self._lock:
            self.check_usable()
            return self._pins.add_imported(data)

    def unpin(self, block: Block) -> None:
        """No transfer may be using it."""
        with self._lock:
            if self.is_usable:
                self._pins.remove(block)
            else:
                self._pins.ranges.pop(block, None)

    def find_pinned(self, data: memoryview) -> tuple[Block, int] | None:
        if not (self._pins.ranges and data):
            return None
        with self._lock:
            return self._pins.find(data)

    def upload(self, block: Block, data: memoryview, span: Span | None = None) -> None:
        self.check_usable()
        transfers.upload(self, block, data, span)
        if span:
            span.host_seconds = time.perf_counter() - span.began

    def download(
        self, block: Block, offset: int, into: memoryview, span: Span | None = None
    ) -> None:
        self.check_usable()
        transfers.download(self, block, offset, into, span)
        if span:
            span.host_seconds = time.perf_counter() - span.began

    def copy(
        self, source: Block, start: int, target: Block, at: int, size: int, span: Span | None = None
    ) -> Ticket:
        """Copy `size` bytes from `start` in one block to `at` in another."""
        queue = self._queue
        queue.make_room()
        with self._lock:
            self.check_usable()
            commands = queue.begin()
            region = [(source.offset + start, target.offset + at, size)]
            self._vk.lib.vkCmdCopyBuffer(
                commands.buffer, source.slab.buffer, target.slab.buffer, 1, region
            )
            queue.end(commands)
            ticket = self._send([commands], partial(queue.recycle, commands), span)
            source.last_use = target.last_use = ticket
            return ticket

    def load(self, program: Program) -> None:
        """Have the driver compile a program now, not at its first dispatch."""
        with self._lock:
            self.check_usable()
            self._limit_pipelines()
            self._pipelines.get(program)

    def statistics(self, program: Program) -> dict[str, int | float]:
        with self._lock:
            self.load(program)
            return self._pipelines.statistics(program)

    def dispatch(
        self,
        program: Program,
        scalars: bytes,
        arrays: tuple[Binding, ...],
        extent: Extent,
        report: Report,
    ) -> Ticket:
        """Start a program that `check_program` has passed, on a grid of whole blocks.

        `report` is called when the launch is seen to have ended, after those of all earlier
        launches. It may run on any thread, and must not wait for a lock.
        """
        queue, key = self._queue, (id(program), arrays, extent)
        queue.make_room()
        with self._lock:
            if queue.refusal:
                raise queue.refusal
            recording = self._recordings.take(key)
            if recording is None:
                self._limit_pipelines()
                record = partial(self._recordings.record, key, program, len(scalars))
                try:
                    recording = record()
                except VulkanOutOfMemory:
                    recording = self._retry(record)
            recording.scalars[:] = scalars
            finish = partial(self._finish, recording, report)
            if self.timeline is None:
                ticket = queue.submit(recording.commands, finish)
            else:
                ticket = self._send([recording.commands], finish, self.span("kernel", program.name))
            for block, _, _ in arrays:
                block.last_use = ticket
            return ticket

    def record(self, steps: Sequence[Work]) -> Replay:
        """Work to give to `replay`. Its blocks must stay allocated while it may be replayed."""
        parts = (self._vk, self._queue, self._allocator, self._pipelines)
        make = partial(Replay, *parts, self.info.max_workgroup_count, steps)
        with self._lock:
            self.check_usable()
            self._limit_pipelines()
            try:
                return make()
            except VulkanOutOfMemory:
                return self._retry(make)

    def replay(
        self, replay: Replay, times: int, report: Report, span: Span | None = None
    ) -> tuple[Ticket, int]:
        """Start at least one of `times` passes, and say how many. `report` is as in `dispatch`.

        One replay is for one thread at a time.
        """
        count = replay.make_room(times)
        submit = partial(replay.submit, count, report, partial(self._send, span=span))
        with self._lock:
            self.check_usable()
            try:
                return submit(), count
            except VulkanOutOfMemory:
                return self._retry(submit), count

    def discard(self, replay: Replay) -> None:
        if self.is_usable:
            with self._lock:
                replay.close()

    @contextmanager
    def timed(self) -> Iterator[Timeline]:
        """Keep a timeline. Blocks that overlap share it."""
        if not self.info.timestamp_bits:
            raise GPUNotAvailable(f"{self.info} has no timestamps, so it cannot be profiled")
        with self._lock:
            timeline = self.timeline = self.timeline or Timeline(self.info)
            timeline.users += 1
        try:
            yield timeline
        finally:
            with self._lock:
                timeline.users -= 1
                if not timeline.users:
                    self.timeline = None

    def span(self, kind: str, name: str, nbytes: int = 0, source: int | None = None) -> Span | None:
        """An entry in the timeline, if there is one, to pass along with the work."""
        timeline = self.timeline
        return timeline.open(kind, name, nbytes, source) if timeline else None

    def _send(
        self, parts: Sequence[Commands], action: Callable[[], None], span: Span | None
    ) -> Ticket:
        if span is None:
            return self._queue.submit(self._queue.chain(parts), action)
        return self._stopwatch.submit(parts, action, span)

    def _finish(self, recording: Recording, report: Report) -> None:
        if recording.fault_log or recording.print_log:
            report(*outcome(recording.program, recording.fault_log, recording.print_log))
        else:
            report(None, "")
        self._recordings.keep(recording)

    def _limit_pipelines(self) -> None:
        if len(self._pipelines) >= MAX_PIPELINES:
            self._queue.drain()
            self._recordings.clear()
            self._pipelines.shrink(MAX_PIPELINES // 2)

    def _retry(self, attempt: Callable[[], T]) -> T:
        self._trim()
        return attempt()

    def _trim(self) -> None:
        self._queue.drain()
        self._recordings.clear()
        self._allocator.trim()

    def trim(self) -> None:
        """Wait for all work, and give the driver what memory that work and the pools can spare."""
        with self._lock:
            self.check_usable()
            self._trim()

    def check_usable(self) -> None:
        if self._queue.refusal:
            raise self._queue.refusal

    def abandon(self, reason: CThreadsGPUError) -> None:
        """Never touch the driver again, not even to clean up: raise `reason` instead."""
        self._queue.refusal = reason

    def close(self) -> None:
        """Wait for all work, then free all but the mapped memory. `destroy` does the rest."""
        with self._lock:
            if self._queue.refusal:
                return
            with suppress(CThreadsGPUError):  # a lost device can still be destroyed
                self._queue.drain()
            self.abandon(GpuUseAfterDestroy(f"use after destroy: {self.info} was shut down"))
        while self._queue.watched:
            time.sleep(0.001)
        self._queue.close()
        self._pipelines.close()
        self._stopwatch.close()
        for block in [block for block in self._pins.ranges if block.view is None]:
            self._pins.remove(block)
        self._allocator.close(kept=[block.slab for block in self._pins.ranges])

    @property
    def has_mapped_memory(self) -> bool:
        return bool(self._pins.ranges)

    def destroy(self) -> None:
        """After `close`, once no mapped memory is in use."""
        self._allocator.close()
        self._vk.lib.vkDestroyDevice(self._handle, self._vk.null)


def _open(vk: Vulkan, adapter: Adapter) -> Handle:
    extensions = list(adapter.extensions)
    features, holders = feature_chain(vk, extensions)
    for name in adapter.info.features & holders.keys():
        setattr(holders[name], name, 1)
    queue = vk.struct(
        "DeviceQueueCreateInfo",
        queueFamilyIndex=adapter.queue_family,
        queueCount=1,
        pQueuePriorities=[1.0],
    )
    try:
        return vk.create(
            "Device",
            adapter.handle,
            pNext=features,
            queueCreateInfoCount=1,
            pQueueCreateInfos=queue,
            enabledExtensionCount=len(extensions),
            ppEnabledExtensionNames=extensions,
        )
    except CThreadsGPUError as error:
        raise VulkanInitFailed(f"cannot open {adapter.info}: {error.detail}") from error
