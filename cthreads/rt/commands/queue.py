"""The one queue of a device: submitting to it, and waiting for what was submitted.

A fence covers all earlier submissions too, so tickets end in order. Ctrl-C can come after any
call, so each step here can either be done again, or is marked as done before it is taken.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from threading import RLock, get_ident
from typing import Generic, TypeVar

from cthreads.errors import CThreadsGPUError
from cthreads.rt.driver.adapters import Adapter
from cthreads.rt.driver.vk import DEVICE_LOST, NOT_READY, SUCCESS, TIMEOUT, Handle, Vulkan
from cthreads.rt.locks import run_within
from cthreads.rt.memory.ticket import Fence, Ticket

_POLLS = range(200)
"""Before the clock is first read."""
_POLL_SECONDS = 0.025
"""On a virtual machine even the shortest sleep can take 0.25 ms, which is 1% of this."""
_LONGEST_SLEEP = 0.05
"""In seconds, and so the longest that Ctrl-C goes unseen."""
_LATENESS = 1 / 512
"""A sleep is this share of the wait so far."""

T = TypeVar("T", bound=Ticket)


class Queue(Generic[T]):
    """Callers hold `lock`, except for `wait`, which lets others run while it sleeps.

    `on_end` is told of each ticket that has ended, and of the device's loss if that ended it.
    After Ctrl-C it may be told twice. `on_loss` gives the error for a lost device.
    """

    def __init__(
        self,
        vk: Vulkan,
        device: Handle,
        adapter: Adapter,
        lock: RLock,
        on_end: Callable[[T, Exception | None], None],
        on_loss: Callable[[], CThreadsGPUError],
    ) -> None:
        self._vk, self._device, self._lock = vk, device, lock
        self._on_end, self._on_loss = on_end, on_loss
        out = vk.ffi.new("VkQueue *")
        vk.lib.vkGetDeviceQueue(device, adapter.queue_family, 0, out)
        self._handle = out[0]
        self._may_poll = not adapter.info.software  # which needs the core that polling would take
        self._fences: list[Fence] = []
        self._reset_fences: list[Fence] = []
        self._signalled_fences: deque[Fence] = deque()
        self.pending: deque[T] = deque()
        """Tickets that are still to be submitted, oldest first."""
        self.in_flight: deque[T] = deque()
        self.refusal: CThreadsGPUError | None = None
        """Why the device may no longer be touched."""
        self.is_lost = False

    def submit(self, info: Handle) -> None:
        """Submit the oldest pending ticket. If that fails, it stays pending."""
        lib, ticket = self._vk.lib, self.pending[0]
        fence = self._reset_fences.pop() if self._reset_fences else self._new_fence()
        result = SUCCESS
        try:
            result = lib.vkQueueSubmit(self._handle, 1, info, fence.handle)
        finally:  # Ctrl-C is seen only after a call, so the one call here comes last
            if not result:
                ticket.fence = fence
                del self.pending[0]
                self.in_flight.append(ticket)
        if result:
            self._reset_fences.append(fence)
            if result == DEVICE_LOST:
                self._lose()
            raise self.refusal or self._vk.error("vkQueueSubmit", result)
        # The device is busy now, so this housekeeping is free.
        signalled = self._signalled_fences
        if signalled and not signalled[0].waiters:
            fence = signalled.popleft()
            has_failed = lib.vkResetFences(self._device, 1, fence.array)
            (signalled if has_failed else self._reset_fences).append(fence)

    def poll(self) -> int:
        """End the submissions that have finished, and say how many are still in flight."""
        in_flight = self.in_flight
        while in_flight:
            fence = in_flight[0].fence
            assert fence is not None
            if self._vk.lib.vkGetFenceStatus(self._device, fence.handle) != SUCCESS:
                break  # an error is left for a wait to find
            self._retire(in_flight[0])
        return len(in_flight)

    def wait(self, ticket: Ticket, timeout: float | None = None) -> bool:
        """Whether a submitted ticket ended within `timeout` seconds. A lost device ends all."""
        fence, me = ticket.fence, get_ident()
        assert fence is not None
        try:
            fence.waiters.add(me)  # first, since those who would reset or destroy it look last
            refusal = self.refusal
            if ticket.done:
                return True
            if refusal and not self.is_lost:
                raise refusal.with_traceback(None)
            result = DEVICE_LOST if self.is_lost else self._watch(fence, timeout)
        finally:
            fence.waiters.discard(me)
        if result == SUCCESS and timeout is None:
            with self._lock:
                self._retire(ticket)
        elif result == SUCCESS and timeout is not None:
            run_within(timeout, self._lock, partial(self._retire, ticket))
        elif result == DEVICE_LOST:
            self._lose()
        elif result < 0:
            raise self._vk.error("vkWaitForFences", result)
        return ticket.done

    def _watch(self, fence: Fence, timeout: float | None) -> int:
        status: Callable[..., int] = self._vk.lib.vkGetFenceStatus
        device, handle = self._device, fence.handle
        if timeout is not None and timeout <= 0:
            return status(device, handle)
        for _ in _POLLS if self._may_poll else ():
            if (result := status(device, handle)) != NOT_READY:
                return result
        start = time.monotonic()
        while True:
            waited = time.monotonic() - start
            left = _LONGEST_SLEEP if timeout is None else max(0.0, timeout - waited)
            result = self._sleep(fence, min(left, _LONGEST_SLEEP), waited)
            if result not in (TIMEOUT, NOT_READY) or not left:
                return result

    def _sleep(self, fence: Fence, most: float, waited: float) -> int:
        """Sleep for at most `most` seconds, and give the fence's status.

        A GPU's own wait wakes the thread on the core that takes the GPU's interrupts. It then
        stays there, and every later launch pays for an interrupt. So we sleep by the clock.
        """
        lib = self._vk.lib
        if not self._may_poll:
            return int(lib.vkWaitForFences(self._device, 1, fence.array, 1, int(most * 1e9)))
        if waited > _POLL_SECONDS:
            time.sleep(min(most, waited * _LATENESS))
        return int(lib.vkGetFenceStatus(self._device, fence.handle))

    def _retire(self, last: Ticket) -> None:
        """End every ticket up to this one. Only a loss ends those that are pending."""
        loss = self.refusal if self.is_lost else None
        while not last.done:
            tickets = self.in_flight or self.pending
            ticket = tickets[0]
            self._on_end(ticket, loss)
            while ticket.cleanups:
                cleanup = ticket.cleanups.pop()
                if loss is None:
                    cleanup()
            ticket.done = True
            del tickets[0]
            if ticket.fence is not None:
                self._signalled_fences.append(ticket.fence)

    def _lose(self) -> None:
        with self._lock:
            if self.refusal is None:
                self._vk.lib.vkDeviceWaitIdle(self._device)  # it returns, and nothing is in use
                self.refusal, self.is_lost = self._on_loss(), True
            self.end_lost()

    def end_lost(self) -> None:
        """End all tickets of a device that has been lost."""
        if tickets := self.pending or self.in_flight:
            self._retire(tickets[-1])

    def drain(self) -> None:
        """Wait for everything that has been submitted."""
        if self.in_flight:
            self.wait(self.in_flight[-1])

    @property
    def is_watched(self) -> bool:
        """Whether any thread is inside `wait`."""
        return any(fence.waiters for fence in self._fences)

    def close(self) -> None:
        for fence in self._fences:
            self._vk.destroy("Fence", self._device, fence.handle)

    def _new_fence(self) -> Fence:
        handle = self._vk.create("Fence", self._device)
        self._fences.append(Fence(handle, self._vk.ffi.new("VkFence[]", [handle])))
        return self._fences[-1]
