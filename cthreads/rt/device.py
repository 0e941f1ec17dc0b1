"""An open device: its memory, its programs, and the work that can be made of them."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from threading import get_ident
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
from cthreads.rt.commands.buffers import CommandBuffers
from cthreads.rt.commands.command_list import Resources
from cthreads.rt.commands.passes import PassRunner
from cthreads.rt.commands.stream import Stream
from cthreads.rt.commands.timing import Span, Timeline
from cthreads.rt.commands.work import Binding, Copy, Dispatch, Duration, Fill, Task, Work
from cthreads.rt.driver.adapters import Adapter, feature_chain
from cthreads.rt.driver.cuda import CannotShare, CudaCard
from cthreads.rt.driver.vk import Handle, Vulkan
from cthreads.rt.locks import is_held_here
from cthreads.rt.memory.allocator import Allocator, Block, Kind, can_export
from cthreads.rt.memory.pinned import Pins
from cthreads.rt.memory.ticket import Ticket
from cthreads.rt.pipelines.cache import Executable, Pipelines
from cthreads.rt.pipelines.store import PipelineStore

MAX_MAPPED_BYTES = 64 << 10
"""Arrays up to this size live in mapped memory, so uploading them submits nothing."""
MAX_STAGED_BYTES = 256 << 20
"""Uploads wait while this much of them is queued behind kernels."""
MAX_DURATIONS = 8192

T = TypeVar("T")
OnLoss = Callable[["Device"], CThreadsGPUError]
"""Gives the error for a lost device. It may run on any thread, and must not wait for a lock."""

_locks: set[RLock] = set()


def is_inside_a_device() -> bool:
    """Whether this thread is in the middle of a device's work, as a finaliser may find it."""
    return any(map(is_held_here, list(_locks)))


class Device:
    """Work takes effect in the order in which it is enqueued. `lock` guards all the parts."""

    def __init__(self, vk: Vulkan, adapter: Adapter, cache_folder: Path, on_loss: OnLoss) -> None:
        self.info, self.lock, self._vk = adapter.info, RLock(), vk
        self._handle = handle = _open(vk, adapter)
        with ExitStack() as undo:
            undo.callback(vk.lib.vkDestroyDevice, handle, vk.null)
            self._buffers = CommandBuffers(vk, handle, adapter.queue_family)
            undo.pop_all()
        _locks.add(self.lock)
        self._is_closed, self._adapter = False, adapter
        self._why_no_cuda = ""
        self._allocator = Allocator(vk, handle, adapter)
        self._pins = Pins(vk, handle, self.info, self._allocator)
        store = PipelineStore(cache_folder / "pipelines", adapter.cache_tag)
        self._pipelines = Pipelines(vk, handle, self.lock, store, self.info)
        self._compiling_threads: set[int] = set()
        self._durations: dict[Hashable, Duration] = {}
        resources = Resources(vk, self.info, self._allocator, self._buffers)
        self._stream = stream = Stream(
            resources, handle, adapter, self.lock, partial(on_loss, self)
        )
        self.enqueue, self.wait, self.trim = stream.enqueue, stream.wait, stream.trim
        self.check_usable = stream.check_usable
        self.timeline: Timeline | None = None
        """Set only inside `timed`."""

    @property
    def reserved_bytes(self) -> int:
        """How much memory is held from the driver, in use or pooled."""
        with self.lock:
            return self._allocator.reserved

    @property
    def is_usable(self) -> bool:
        return self._stream.refusal is None

    @property
    def is_lost(self) -> bool:
        return self._stream.is_lost

    @property
    def latest(self) -> Ticket:
        """The ticket of the last task."""
        return self._stream.latest

    def allocate(self, size: int, kind: Kind | None = None) -> Block:
        """At least `size` bytes, rounded up to 16, with undefined contents."""
        if kind is None:
            kind = Kind.MAPPED if size <= MAX_MAPPED_BYTES else Kind.DEVICE
        with self.lock:
            return self._stream.retry_after_trim(self._allocator.allocate, kind, size)

    def allocate_staging(self, size: int) -> Block:
        """Staging memory, once uploads that have not begun hold little enough of it."""
        while self._allocator.owed > MAX_STAGED_BYTES and not self.latest.done:
            self._stream.wait_for_oldest()
        return self.allocate(size, Kind.STAGING)

    def allocate_scratch(self, size: int, kind: Kind | None = None, zeroed: bool = True) -> Block:
        """A block for later work. It takes over one that earlier work is still using, if it can.

        So a loop that allocates, launches and frees without waiting needs only one block.
        """
        size = align_up(max(size, 1), 16)
        with self.lock:
            self.check_usable()
            busy = self._allocator.take_busy(size) if kind in (None, Kind.DEVICE) else None
            block = busy or self.allocate(size, kind)
        try:
            if zeroed and block.view is not None:
                block.view[:size] = bytes(size)
            elif zeroed:
                span = self.span("fill", "scratch arrays", size)
                self.enqueue(Task(self.fill((block, 0, size))), span)
        except BaseException:
            self.free(block)
            raise
        return block

    def free(self, block: Block) -> None:
        """Give a block back. It is reused only after the work that uses it has ended."""
        if self._stream.refusal:
            return
        with self.lock:
            is_borrowed = block in self._pins.borrowed
            if block.last_use is None or block.last_use.done:
                (self._pins.give_back if is_borrowed else self._allocator.free)(block)
            elif is_borrowed:
                block.last_use.cleanups.append(partial(self._pins.give_back, block))
            else:
                self._allocator.free_after(block, block.last_use)

    def map(self, size: int) -> Block:
        """Pinned memory from the driver. Its `view` is valid until `unpin`, even past `close`."""
        with self.lock:
            block = self.allocate(size, Kind.STAGING)
            self._pins.add_mapped(block)
            return block

    def import_memory(self, data: memoryview) -> Block:
        """Pin the host's own memory, which must last until `unpin`."""
        with self.lock:
            return self._stream.retry_after_trim(self._pins.add_imported, data)

    def borrow(self, data: memoryview) -> Block:
        """A block through which kernels use the host's memory in place, until `free`."""
        with self.lock:
            return self._stream.retry_after_trim(self._pins.borrow, data)

    @property
    def cuda(self) -> CudaCard | None:
        """This card as CUDA knows it, once `why_not_shared` has found it."""
        return self._allocator.cuda

    def why_not_shared(self, ordinal: int | None = None) -> str:
        """Why CUDA's card of this ordinal, or any, cannot see `Kind.SHARED`. Empty if it can."""
        with self.lock:
            if self.cuda is None and not self._why_no_cuda:
                try:
                    self._start_sharing()
                except CannotShare as reason:
                    self._why_no_cuda = str(reason)
        if self.cuda is None or ordinal in (None, self.cuda.ordinal):
            return self._why_no_cuda
        return f"it is CUDA's card {self.cuda.ordinal}, not card {ordinal}: see use_device()"

    def _start_sharing(self) -> None:
        """Find the card, and try one block, since drivers that differ may refuse each other's."""
        self.check_usable()
        if not can_export(self._vk, self._adapter):
            raise CannotShare("its driver cannot export memory")
        self._allocator.cuda = card = CudaCard(self._adapter.uuid)
        try:
            self.free(self.allocate(1, Kind.SHARED))
        except CThreadsGPUError as error:
            self._allocator.cuda = None
            card.close()
            if isinstance(error, VulkanOutOfMemory):
                raise
            raise CannotShare(error.detail) from None

    def unpin(self, block: Block) -> None:
        """Give back pinned memory that no transfer is using."""
        if self._is_closed:
            self._pins.ranges.pop(block, None)
            return
        with self.lock:
            self._pins.remove(block)

    def find_pinned(self, data: memoryview) -> tuple[Block, int] | None:
        if not (self._pins.ranges and data):
            return None
        with self.lock:
            return self._pins.find(data)

    def load(self, program: Program) -> Executable:
        """Have the driver compile a program that `check_program` has passed."""
        return self._compile(self._pipelines.load, program)

    def statistics(self, program: Program) -> dict[str, int | float]:
        return self._compile(self._pipelines.statistics, program)

    def _compile(self, action: Callable[[Program], T], program: Program) -> T:
        """Run the driver's compiler with no lock held. `close` waits for it."""
        me = get_ident()
        try:
            self._compiling_threads.add(me)
            return self._stream.retry_after_trim(action, program)
        finally:
            self._compiling_threads.discard(me)

    def dispatch(
        self,
        executable: Executable,
        arrays: tuple[Binding | bytes, ...],
        extent: Extent,
        integers: Sequence[int],
        scalars: bytes | None = None,
    ) -> Work:
        """The work of one launch. Without `scalars`, each task that runs it brings them.

        Launches are taken to last about equally long if their grids have as many binary digits,
        and so have the `integers` among their scalars, which may bound loops.
        """
        x, y, z = extent
        digits = tuple(map(int.bit_length, integers)) if executable.may_loop else ()
        duration = self._duration((executable.pipeline, (x * y * z).bit_length(), digits))
        blocks = [array[0] for array in arrays if not isinstance(array, bytes)]
        return Work((Dispatch(executable, arrays, extent, scalars),), blocks, ((duration, 1),))

    def fill(self, target: Binding) -> Work:
        """The work of zeroing a range."""
        block, _, size = target
        duration = self._duration(("fill", block.view is None, size.bit_length()))
        return Work((Fill(target),), (block,), ((duration, 1),))

    def copy(self, source: Binding, target: Binding) -> Work:
        """The work of copying one range to another of its size."""
        duration = self._duration(("copy", target[2].bit_length()))
        return Work((Copy(source, target),), (source[0], target[0]), ((duration, 1),))

    def _duration(self, kind: Hashable) -> Duration:
        if (duration := self._durations.get(kind)) is None:
            if len(self._durations) >= MAX_DURATIONS:
                self._durations.clear()
            duration = self._durations[kind] = Duration()
        return duration

    def pass_runner(self, works: Sequence[Work]) -> PassRunner:
        return PassRunner(self._stream, works)

    @contextmanager
    def timed(self) -> Iterator[Timeline]:
        """Keep a timeline. Blocks that overlap share it."""
        if not self.info.timestamp_bits:
            raise GPUNotAvailable(f"{self.info} has no timestamps, so it cannot be profiled")
        with self.lock:
            timeline = self.timeline = self.timeline or Timeline()
            timeline.users += 1
        try:
            yield timeline
        finally:
            with self.lock:
                timeline.users -= 1
                if not timeline.users:
                    self.timeline = None

    def span(self, kind: str, name: str, nbytes: int = 0, source: int | None = None) -> Span | None:
        """An entry in the timeline, if there is one, to pass along with a task."""
        timeline = self.timeline
        return timeline.open(kind, name, nbytes, source) if timeline else None

    def abandon(self, reason: CThreadsGPUError) -> None:
        """Never touch the driver again, not even to clean up: raise `reason` instead."""
        self._stream.refuse(reason)
        self._is_closed = True

    def close(self) -> None:
        """Wait for all work, then free all but the mapped memory. `destroy` does the rest."""
        with self.lock:
            if self._is_closed:
                return
            self.wait(self.latest)
            self._is_closed = True
            if self.is_usable:
                self.abandon(GpuUseAfterDestroy(f"use after destroy: {self.info} was shut down"))
        while self._compiling_threads:
            time.sleep(0.001)
        self._stream.close()
        self._buffers.close()
        self._pipelines.close()
        for block in list(self._pins.borrowed):
            self._pins.give_back(block)
        for block in [block for block in self._pins.ranges if block.view is None]:
            self._pins.remove(block)
        self._allocator.close(kept=[block.slab for block in self._pins.ranges])
        if self.cuda is not None:
            self.cuda.close()

    @property
    def has_mapped_memory(self) -> bool:
        return bool(self._pins.ranges)

    def destroy(self) -> None:
        """Free the device after `close`, once no mapped memory is in use."""
        _locks.discard(self.lock)
        self._allocator.close()
        self._vk.lib.vkDestroyDevice(self._handle, self._vk.null)


def _open(vk: Vulkan, adapter: Adapter) -> Handle:
    extensions = list(adapter.extensions)
    features, holders = feature_chain(vk, extensions)
    for name in adapter.info.features & holders.keys():
        setattr(holders[name], name, 1)
    features.features.robustBufferAccess = adapter.needs_robust_access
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
