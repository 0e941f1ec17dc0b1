"""An open device: the face of the runtime."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from cthreads.abi import Extent, Program, align_up
from cthreads.errors import (
    CThreadsGPUError,
    GPUNotAvailable,
    GpuUseAfterDestroy,
    VulkanInitFailed,
    VulkanOutOfMemory,
)
from cthreads.mutex import RLock
from cthreads.rt import transfers
from cthreads.rt.driver.adapters import Adapter, feature_chain
from cthreads.rt.locks import is_held_here
from cthreads.rt.memory.allocator import Allocator, Block, Kind
from cthreads.rt.pinned import Pins
from cthreads.rt.pipelines.store import PipelineStore
from cthreads.rt.pipelines import Pipelines
from cthreads.rt.queue import Commands, Ending, Queue, Ticket
from cthreads.rt.recordings import Binding, Key, Recordings, Report
from cthreads.rt.replay import Replay
from cthreads.rt.schedule import Work
from cthreads.rt.commands.timing import Span, Stopwatch, Timeline
from cthreads.rt.driver.vk import Handle, Vulkan

MAX_MAPPED_BYTES = 64 << 10
"""Arrays up to this size live in mapped memory, so uploading them submits nothing."""
MAX_PIPELINES = 512
MAX_STAGED_BYTES = 256 << 20
"""Uploads wait while this much of them is queued behind kernels."""

T = TypeVar("T")
OnLoss = Callable[["Device"], CThreadsGPUError]
"""Gives the error for a lost device. It may run on any thread, and must not wait for a lock."""

_locks: set[RLock] = set()


def is_inside_a_device() -> bool:
    """Whether this thread is in the middle of a device's work, as a finaliser may find it."""
    return any(map(is_held_here, list(_locks)))


class Device:
    """Work takes effect in the order in which it is given. One lock guards all the parts."""

    def __init__(self, vk: Vulkan, adapter: Adapter, cache_folder: Path, on_loss: OnLoss) -> None:
        self.info = adapter.info
        self._vk, self._lock = vk, RLock()
        self._handle = handle = _open(vk, adapter)
        try:
            self._queue = Queue(vk, handle, adapter, self._lock, partial(on_loss, self))
        except BaseException:
            vk.lib.vkDestroyDevice(handle, vk.null)
            raise
        _locks.add(self._lock)
        self._is_closed = False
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

    @property
    def is_lost(self) -> bool:
        return self._queue.is_lost

    @property
    def latest(self) -> Ticket:
        """The last submission."""
        return self._queue.latest

    def allocate(self, size: int, kind: Kind | None = None) -> Block:
        """At least `size` bytes, rounded up to 16, with undefined contents."""
        if kind is None:
            kind = Kind.MAPPED if size <= MAX_MAPPED_BYTES else Kind.DEVICE
        with self._lock:
            return self._persist(self._allocator.allocate, kind, size)

    def stage(self, size: int) -> Block:
        """Staging memory, once uploads that have not begun hold little enough of it."""
        while self._allocator.owed > MAX_STAGED_BYTES and not self.latest.done:
            self._queue.wait_for_oldest(4)
        return self.allocate(size, Kind.STAGING)

    def allocate_scratch(self, size: int, kind: Kind | None = None, zeroed: bool = True) -> Block:
        """A block for later work. It takes over what earlier work is still using, if it can.

        So a loop that allocates, launches and frees without waiting needs only one block.
        """
        queue, size = self._queue, align_up(max(size, 1), 16)
        queue.make_room()
        with self._lock:
            self.check_usable()
            busy = self._allocator.take_busy(size) if kind in (None, Kind.DEVICE) else None
            block = busy or self.allocate(size, kind)
            if not zeroed:
                return block
            if block.view is not None:
                block.view[:size] = bytes(size)
                return block
            try:
                fill = partial(queue.zero, block=block, at=0, size=size)
                self._persist(self._run, fill, [block], self.span("fill", "scratch arrays", size))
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
            return self._persist(self._pins.add_imported, data)

    def unpin(self, block: Block) -> None:
        """No transfer may be using it."""
        if self._is_closed:
            self._pins.ranges.pop(block, None)
            return
        with self._lock:
            self._pins.remove(block)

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

    def must_queue(self, block: Block, size: int) -> bool:
        """Whether a download would have to wait for all the work before it."""
        return not transfers.is_direct(block, size)

    def copy(
        self, source: Block, start: int, target: Block, at: int, size: int, span: Span | None = None
    ) -> Ticket:
        """Copy `size` bytes from `start` in one block to `at` in another."""
        region = [(source.offset + start, target.offset + at, size)]
        buffers = source.slab.buffer, target.slab.buffer

        def record(commands: Commands) -> None:
            self._vk.lib.vkCmdCopyBuffer(commands.buffer, *buffers, 1, region)

        self._queue.make_room()
        with self._lock:
            return self._persist(self._run, record, (source, target), span)

    def _run(
        self, record: Callable[[Commands], None], uses: Iterable[Block], span: Span | None
    ) -> Ticket:
        with self._queue.recording() as commands:
            record(commands)
        return self._send([commands], uses, partial(self._queue.recycle, commands), None, span)

    def load(self, program: Program) -> None:
        """Have the driver compile a program now, not at its first dispatch."""
        with self._lock:
            self._limit_pipelines()
            self._persist(self._pipelines.get, program)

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
        queue, recordings, key = self._queue, self._recordings, (id(program), arrays, extent)
        queue.make_room()
        with self._lock:
            if queue.refusal is None and self.timeline is None and (found := recordings.take(key)):
                found.scalars[:] = scalars
                try:
                    return queue.submit(
                        found.commands, found.uses, found.keep, partial(found.end, report)
                    )
                except VulkanOutOfMemory:
                    pass
            return self._persist(self._dispatch, key, program, scalars, report)

    def _dispatch(self, key: Key, program: Program, scalars: bytes, report: Report) -> Ticket:
        if (recording := self._recordings.take(key)) is None:
            self._limit_pipelines()
            recording = self._recordings.record(key, program, len(scalars))
        recording.scalars[:] = scalars
        ending, span = partial(recording.end, report), self.span("kernel", program.name)
        return self._send([recording.commands], recording.uses, recording.keep, ending, span)

    def record(self, steps: Sequence[Work]) -> Replay:
        """Work to give to `replay`. Its blocks must stay allocated while it may be replayed."""
        parts = (self._vk, self._queue, self._allocator, self._pipelines)
        with self._lock:
            self._limit_pipelines()
            return self._persist(Replay, *parts, self.info.max_workgroup_count, steps)

    def replay(
        self, replay: Replay, times: int, report: Report, span: Span | None = None
    ) -> tuple[Ticket, int]:
        """Start at least one of `times` passes, and say how many. `report` is as in `dispatch`.

        One replay is for one thread at a time.
        """
        count = replay.make_room(times)
        with self._lock:
            send = partial(self._send, span=span)
            return self._persist(replay.submit, count, report, send), count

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
        self,
        parts: Sequence[Commands],
        uses: Iterable[Block],
        release: Callable[[], None],
        ending: Ending | None,
        span: Span | None,
    ) -> Ticket:
        if span is None:
            return self._queue.submit(self._queue.chain(parts), uses, release, ending)
        return self._stopwatch.submit(parts, uses, release, ending, span)

    def _limit_pipelines(self) -> None:
        if len(self._pipelines) >= MAX_PIPELINES and self.is_usable:
            self._queue.drain()
            self.check_usable()
            self._recordings.clear()
            self._pipelines.shrink(MAX_PIPELINES // 2)

    def _persist(self, attempt: Callable[..., T], *arguments: object) -> T:
        """If memory runs out, try again with all that finished work and the pools can give back."""
        if self._queue.refusal:
            self.check_usable()
        try:
            return attempt(*arguments)
        except VulkanOutOfMemory:
            self._trim()
        try:
            return attempt(*arguments)
        except VulkanOutOfMemory as error:
            raise VulkanOutOfMemory(
                f"{error.detail}; cthreads holds {self._allocator.reserved:,} bytes, and "
                f"{self.info} has {self.info.memory:,}"
            ) from None

    def _trim(self) -> None:
        self._queue.drain()
        self.check_usable()
        self._recordings.clear()
        self._allocator.trim()

    def trim(self) -> None:
        """Wait for all work, and give the driver what memory that work and the pools can spare."""
        with self._lock:
            self.check_usable()
            self._trim()

    def check_usable(self) -> None:
        if self._queue.refusal:
            raise self._queue.refusal.with_traceback(None)

    def abandon(self, reason: CThreadsGPUError) -> None:
        """Never touch the driver again, not even to clean up: raise `reason` instead."""
        self._queue.refusal, self._queue.is_lost, self._is_closed = reason, False, True

    def close(self) -> None:
        """Wait for all work, then free all but the mapped memory. `destroy` does the rest."""
        with self._lock:
            if self._is_closed:
                return
            self._queue.drain()
            self._is_closed = True
            if self.is_usable:
                self.abandon(GpuUseAfterDestroy(f"use after destroy: {self.info} was shut down"))
        while self._queue.watched:
            time.sleep(0.001)
        self._recordings.clear()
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
        _locks.discard(self._lock)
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
    except VulkanOutOfMemory as error:
        raise VulkanOutOfMemory(f"{error.detail} while opening {adapter.info}") from None
    except CThreadsGPUError as error:
        raise VulkanInitFailed(f"cannot open {adapter.info}: {error.detail}") from error
