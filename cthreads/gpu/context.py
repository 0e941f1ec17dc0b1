"""A context is what the runtime holds for one device: its lock, and its cache of launches.

The lock guards the cache and the arrays on that device. It is not held while a kernel compiles,
nor while a join waits for its kernel. A download holds it, and so does a launch that waits for
room in the queue. A context outlives its device, which `shutdown()` closes.
"""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from cthreads.errors import VulkanOutOfMemory
from cthreads.mutex import RLock
from cthreads.rt import Block, Device, is_held_here, is_inside_a_device, run_within

MAX_CACHED = 2048

Cleanup = Callable[[], object]
"""Work that a finaliser leaves. It returns `False` if it cannot be done yet."""


class Cached:
    """Something worked out for launches. It holds until one of its arrays moves or is freed."""

    key: Hashable = None
    arrays: Sequence[Hashable] = ()
    is_cached = False

    def close(self) -> None:
        """Free what it holds, as it leaves the cache."""

    def give_up_memory(self) -> bool:
        """Free the device memory that it keeps only for speed, and say if there was any."""
        return False


class LaunchCache:
    """Past `MAX_CACHED` keys the oldest entry goes. One with no key is kept only to be closed."""

    def __init__(self) -> None:
        self.by_key: OrderedDict[Hashable, Any] = OrderedDict()
        self._by_array: dict[Hashable, set[Cached]] = {}

    def add(self, entry: Cached) -> None:
        for array in entry.arrays:
            self._by_array.setdefault(array, set()).add(entry)
        entry.is_cached = True
        if entry.key is not None:
            if (replaced := self.by_key.get(entry.key)) is not None:
                self.discard(replaced)
            self.by_key[entry.key] = entry
            if len(self.by_key) > MAX_CACHED:
                self.discard(next(iter(self.by_key.values())))

    def discard(self, entry: Cached) -> None:
        if self.by_key.get(entry.key) is entry:
            del self.by_key[entry.key]
        entry.is_cached = False
        for array in entry.arrays:
            if (entries := self._by_array.get(array)) is not None:
                entries.discard(entry)
        entry.close()

    def evict(self, array: Hashable) -> None:
        """Discard the entries that use an array."""
        if array in self._by_array:
            for entry in list(self._by_array[array]):
                self.discard(entry)
            self._by_array.pop(array, None)

    def clear(self) -> None:
        while self.by_key:
            self.discard(next(iter(self.by_key.values())))


class Context:
    def __init__(self, open_device: Callable[[], Device]) -> None:
        self._open_device = open_device
        self.device: Device | None = None
        self.lock, self.cache = RLock(), LaunchCache()
        self.deferred_cleanups: deque[Cleanup] = deque()

    def enter(self) -> Device:
        """Begin a call that holds the lock: open the device if need be, and run the cleanups."""
        if self.device is None:
            self.device = self._open_device()
        self.clean_up()
        return self.device

    def allocate(self, allocator: Callable[..., Block], *arguments: object) -> Block:
        """Call one of the device's allocators, and again if the cache can make room for it."""
        try:
            return allocator(*arguments)
        except VulkanOutOfMemory:
            freed = [entry.give_up_memory() for entry in list(self.cache.by_key.values())]
            if not any(freed):
                raise
        return allocator(*arguments)

    def run_or_defer(self, cleanup: Cleanup) -> None:
        """For a finaliser, which may run anywhere: clean up now if that is safe, or else later."""
        is_busy = is_held_here(self.lock) or is_inside_a_device()
        if is_busy or not run_within(0, self.lock, cleanup):
            self.deferred_cleanups.appendleft(cleanup)

    def clean_up(self) -> None:
        while self.deferred_cleanups:
            cleanup = self.deferred_cleanups.popleft()
            if cleanup() is False:
                self.deferred_cleanups.appendleft(cleanup)
                return


def _no_device() -> Device:
    raise AssertionError("an array that has never been on a device was asked for one")


HOST = Context(_no_device)
"""The context of an array until it first reaches a device."""
