"""The one queue of a device, with its command pool and fences.

Every command buffer ends with a full barrier, so submissions take effect in order and the host
sees their writes. A fence covers all earlier submissions too, so they retire in order.

Ctrl-C can come after any call. So a step here either can be done again, or is given up first.
"""

from __future__ import annotations

import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from threading import RLock, get_ident

from cthreads.errors import CThreadsGPUError
from cthreads.rt.driver.adapters import Adapter
from cthreads.rt.locks import within
from cthreads.rt.memory.allocator import Block
from cthreads.rt.driver.vk import DEVICE_LOST, NOT_READY, SUCCESS, TIMEOUT, Handle, Vulkan

MAX_IN_FLIGHT = 256
"""Past this, a submission waits for earlier ones, which bounds the memory they hold."""

_POLLS = range(200)
"""Before the clock is first read."""
_POLL_SECONDS = 0.025
"""On a virtual machine even the shortest nap can take 0.25 ms, which is 1% of this."""
_LONGEST_NAP = 0.05
"""In seconds, and so the longest that Ctrl-C goes unseen."""
_LATENESS = 1 / 512
"""A nap is this share of the wait so far."""

_RESETTABLE, _SIMULTANEOUS_USE = 0x2, 0x4
_COMPUTE, _SHADER_WRITES, _SHADER_ACCESSES = 0x800, 0x40, 0x60
_COMPUTE_AND_TRANSFER, _HOST = 0x1800, 0x4000
_DEVICE_WRITES, _ALL_ACCESSES = 0x1040, 0x7860


@dataclass(eq=False, slots=True)
class Commands:
    """A command buffer, and the `VkSubmitInfo` that submits it."""

    buffer: Handle
    submit_info: Handle


@dataclass(eq=False, slots=True)
class _Fence:
    handle: Handle
    array: Handle
    waiters: set[int] = field(default_factory=set)
    """Threads that watch it without the lock. It is not reset until they have left."""


Ending = Callable[[Exception | None], None]
"""Told that a submission has ended, and of the device's loss if that ended it; maybe twice."""


@dataclass(eq=False, slots=True)
class Ticket:
    """One submission. When it is seen to have ended, `ending` and `actions` run under the lock."""

    serial: int
    """Greater for a later submission."""
    fence: _Fence
    ending: Ending | None
    actions: list[Callable[[], None]]
    """They give back what it used, at most once, the last first."""
    done: bool = False


class Queue:
    """Callers hold `lock`, except for `wait`, which lets others run while it sleeps."""

    def __init__(
        self,
        vk: Vulkan,
        device: Handle,
        adapter: Adapter,
        lock: RLock,
        on_loss: Callable[[], CThreadsGPUError],
    ) -> None:
        self._on_loss = on_loss
        self._vk, self._lib, self._device, self._lock = vk, vk.lib, device, lock
        out = vk.ffi.new("VkQueue *")
        vk.lib.vkGetDeviceQueue(device, adapter.queue_family, 0, out)
        self._handle = out[0]
        self._pool = vk.create(
            "CommandPool", device, flags=_RESETTABLE, queueFamilyIndex=adapter.queue_family
        )
        self._begin = vk.struct("CommandBufferBeginInfo")
        self._barrier = vk.struct(
            "MemoryBarrier", srcAccessMask=_DEVICE_WRITES, dstAccessMask=_ALL_ACCESSES
        )
        self._begin_repeated = vk.struct("CommandBufferBeginInfo", flags=_SIMULTANEOUS_USE)
        self._compute_barrier = vk.struct(
            "MemoryBarrier", srcAccessMask=_SHADER_WRITES, dstAccessMask=_SHADER_ACCESSES
        )
        self._may_poll = not adapter.info.software  # which needs the core that polling would take
        self._spare_commands: list[Commands] = []
        self._fences: list[_Fence] = []
        self._fresh: list[_Fence] = []
        self._spent: deque[_Fence] = deque()
        self._pending: deque[Ticket] = deque()
        self._serials = itertools.count()
        self.latest = Ticket(-1, _Fence(vk.null, vk.null), None, [], done=True)
        self.refusal: CThreadsGPUError | None = None
        """Why the device may no longer be touched."""
        self.is_lost = False

    @contextmanager
    def recording(self, repeated: bool = False, fenced: bool = True) -> Iterator[Commands]:
        """A command buffer to record in this block. It goes back through `recycle`.

        One that is `repeated` may be submitted again while it is in flight. Only one that touches
        no memory can do without being `fenced` by the barrier at its end.
        """
        commands = self._spare_commands.pop() if self._spare_commands else self._new_commands()
        try:
            info = self._begin_repeated if repeated else self._begin
            self._vk.call("vkBeginCommandBuffer", commands.buffer, info)
            yield commands
            if fenced:
                self.barrier(commands)
            self._vk.call("vkEndCommandBuffer", commands.buffer)
        except GeneratorExit:  # the collector's doing, on any thread; the pool will free it
            raise
        except BaseException:  # half recorded, it could not be begun again
            self._lib.vkFreeCommandBuffers(self._device, self._pool, 1, [commands.buffer])
            raise

    def barrier(self, commands: Commands) -> None:
        null, stages = self._vk.null, _COMPUTE_AND_TRANSFER
        self._lib.vkCmdPipelineBarrier(
            commands.buffer, stages, stages | _HOST, 0, 1, self._barrier, 0, null, 0, null
        )

    def compute_barrier(self, commands: Commands) -> None:
        """Enough between two dispatches. It spares the device a flush for the host."""
        null = self._vk.null
        self._lib.vkCmdPipelineBarrier(
            commands.buffer, _COMPUTE, _COMPUTE, 0, 1, self._compute_barrier, 0, null, 0, null
        )

    def zero(self, commands: Commands, block: Block, at: int, size: int) -> None:
        self._lib.vkCmdFillBuffer(commands.buffer, block.slab.buffer, block.offset + at, size, 0)

    def recycle(self, commands: Commands) -> None:
        self._spare_commands.append(commands)

    def chain(self, parts: Sequence[Commands]) -> Commands:
        """Recorded command buffers as one submission. It is not for recording or recycling."""
        if len(parts) == 1:
            return parts[0]
        buffers = [part.buffer for part in parts]
        info = self._vk.struct("SubmitInfo", commandBufferCount=len(parts), pCommandBuffers=buffers)
        return Commands(self._vk.null, info)

    def submit(
        self,
        commands: Commands,
        uses: Iterable[Block],
        release: Callable[[], None],
        ending: Ending | None = None,
    ) -> Ticket:
        """`release` is called when the commands have ended, or now if they cannot be submitted."""
        try:
            fence = self._fresh.pop() if self._fresh else self._new_fence()
        except CThreadsGPUError:
            release()
            raise
        ticket, result = Ticket(next(self._serials), fence, ending, [release]), SUCCESS
        try:
            result = self._lib.vkQueueSubmit(self._handle, 1, commands.submit_info, fence.handle)
            if not result:
                self._track(ticket, uses)
        except BaseException:  # Ctrl-C is seen only after the call
            if not result:
                self._track(ticket, uses)
            raise
        if result:
            self._fresh.append(fence)
            release()
            if result == DEVICE_LOST:
                self._lose()
            raise self.refusal or self._vk.error("vkQueueSubmit", result)
        # The device is busy now, so this housekeeping is free.
        if self._spent and not self._spent[0].waiters:
            spent = self._spent.popleft()
            failed = self._lib.vkResetFences(self._device, 1, spent.array)
            (self._spent if failed else self._fresh).append(spent)
        return ticket

    def _track(self, ticket: Ticket, uses: Iterable[Block]) -> None:
        if self.latest is not ticket:
            self.latest = ticket
            self._pending.append(ticket)
        for block in uses:
            block.last_use = ticket

    def make_room(self) -> None:
        """Wait while too much is in flight. Call it before a submission, without the lock."""
        if len(self._pending) >= MAX_IN_FLIGHT:
            self.wait_for_oldest(MAX_IN_FLIGHT // 4)

    def wait_for_oldest(self, count: int) -> None:
        if oldest := list(self._pending)[:count]:
            self.wait(oldest[-1])

    def wait(self, ticket: Ticket, timeout: float | None = None) -> bool:
        """Whether the submission ended within `timeout` seconds. A lost device ends them all."""
        waiters, me = ticket.fence.waiters, get_ident()
        try:
            waiters.add(me)  # first, since those who would reset or destroy the fence look last
            refusal = self.refusal
            if ticket.done:
                return True
            if refusal and not self.is_lost:
                raise refusal.with_traceback(None)
            result = DEVICE_LOST if self.is_lost else self._watch(ticket.fence, timeout)
        finally:
            waiters.discard(me)
        if result == SUCCESS and timeout is None:
            with self._lock:
                self._retire(ticket)
        elif result == SUCCESS and timeout is not None:
            within(timeout, self._lock, partial(self._retire, ticket))
        elif result == DEVICE_LOST:
            self._lose()
        elif result < 0:
            raise self._vk.error("vkWaitForFences", result)
        return ticket.done

    def _watch(self, fence: _Fence, timeout: float | None) -> int:
        status: Callable[..., int] = self._lib.vkGetFenceStatus
        device, handle = self._device, fence.handle
        if timeout is not None and timeout <= 0:
            return status(device, handle)
        for _ in _POLLS if self._may_poll else ():
            if (result := status(device, handle)) != NOT_READY:
                return result
        start = time.monotonic()
        while True:
            waited = time.monotonic() - start
            left = _LONGEST_NAP if timeout is None else max(0.0, timeout - waited)
            result = self._nap(fence, min(left, _LONGEST_NAP), waited)
            if result not in (TIMEOUT, NOT_READY) or not left:
                return result

    def _nap(self, fence: _Fence, most: float, waited: float) -> int:
        """A GPU's own wait wakes the thread on the core that takes the GPU's interrupts. It then
        stays there, and every later launch pays for an interrupt. So we sleep by the clock.
        """
        if not self._may_poll:
            nanoseconds = int(most * 1e9)
            return int(self._lib.vkWaitForFences(self._device, 1, fence.array, 1, nanoseconds))
        if waited > _POLL_SECONDS:
            time.sleep(min(most, waited * _LATENESS))
        return int(self._lib.vkGetFenceStatus(self._device, fence.handle))

    def _retire(self, last: Ticket) -> None:
        """End every submission up to this one."""
        loss = self.refusal if self.is_lost else None
        while not last.done:
            ticket = self._pending[0]
            if ticket.ending is not None:
                ticket.ending(loss)
                ticket.ending = None
            actions = ticket.actions
            while actions:
                action = actions.pop()
                if loss is None:
                    action()
            ticket.done = True
            del self._pending[0]
            self._spent.append(ticket.fence)

    def _lose(self) -> None:
        with self._lock:
            if self.refusal is None:
                self._lib.vkDeviceWaitIdle(self._device)  # it returns, and then nothing is in use
                self.refusal, self.is_lost = self._on_loss(), True
            self._retire(self.latest)

    def drain(self) -> None:
        """Wait for everything submitted so far."""
        self.wait(self.latest)

    @property
    def watched(self) -> bool:
        """Whether any thread is inside `wait`."""
        return any(fence.waiters for fence in self._fences)

    def close(self) -> None:
        for fence in self._fences:
            self._vk.destroy("Fence", self._device, fence.handle)
        self._vk.destroy("CommandPool", self._device, self._pool)

    def _new_commands(self) -> Commands:
        vk = self._vk
        info = vk.struct("CommandBufferAllocateInfo", commandPool=self._pool, commandBufferCount=1)
        out = vk.ffi.new("VkCommandBuffer[1]")
        vk.call("vkAllocateCommandBuffers", self._device, info, out)
        return Commands(out[0], vk.struct("SubmitInfo", commandBufferCount=1, pCommandBuffers=out))

    def _new_fence(self) -> _Fence:
        handle = self._vk.create("Fence", self._device)
        self._fences.append(_Fence(handle, self._vk.ffi.new("VkFence[]", [handle])))
        return self._fences[-1]
