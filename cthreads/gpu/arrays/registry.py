"""Which host objects have a mirror that later launches must use.

A bound mirror is listed until its arena lets go of it. An unbound one is listed while it holds
writes that the host lacks. An unbound array that kernels only read is never listed, so each
launch captures it afresh.

`lock` guards this state and every mirror. Waiting for a kernel is done without it.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Callable
from threading import current_thread
from typing import Any

from cthreads.errors import CThreadsGPUError, VulkanOutOfMemory
from cthreads.gpu.mirror import Mirror
from cthreads.mutex import RLock
from cthreads.rt import is_held_here, is_inside_a_device, within

MAX_ORPHANS = 64
MAX_ORPHAN_BYTES = 256 << 20

lock = RLock()


class Residents:
    def __init__(self) -> None:
        self.by_id: dict[int, Mirror] = {}
        """Mirrors by the identity of their host object: lists, structs and bound arrays."""
        self.with_structs: set[Mirror] = set()
        self.all: dict[Mirror, None] = {}
        self._by_address: list[tuple[int, int, Mirror]] = []
        self._widest = 0
        self._orphans: dict[Mirror, None] = {}
        self.plans: dict[object, Any] = {}
        self.spares: dict[object, Any] = {}
        self.repeats: dict[object, Any] = {}
        """The tables of `plans` and `repeats`, here since a change of residency ends them."""
        self.chores: deque[Callable[[], bool]] = deque()
        """Left by finalisers, which may run anywhere. Each says whether it could be done yet."""
        self.is_exiting = False

    def add(self, mirror: Mirror) -> None:
        if mirror.span is None or mirror.bound:
            self.by_id[id(mirror.host)] = mirror
        if mirror.members:
            self.with_structs.add(mirror)
        if mirror.span is not None and self._position(mirror) is None:
            low, high = mirror.span
            self._widest = max(self._widest, high - low)
            insort(self._by_address, (low, id(mirror), mirror))
        self.all[mirror] = None
        mirror.listed = True

    def _position(self, mirror: Mirror) -> int | None:
        assert mirror.span is not None
        entries = self._by_address
        at = bisect_left(entries, (mirror.span[0], id(mirror)))
        return at if at < len(entries) and entries[at][2] is mirror else None

    def drop(self, mirror: Mirror) -> None:
        """Forget a mirror and free its memory, with whatever writes it holds."""
        self.unlist(mirror)
        mirror.unload()

    def unlist(self, mirror: Mirror) -> None:
        """If Ctrl-C stops this, it can be done again."""
        if mirror.listed:
            self.all.pop(mirror, None)
            if self.by_id.get(id(mirror.host)) is mirror:
                del self.by_id[id(mirror.host)]
            self.with_structs.discard(mirror)
            self._orphans.pop(mirror, None)
            if mirror.span is not None and (at := self._position(mirror)) is not None:
                del self._by_address[at]
                if not self._by_address:
                    self._widest = 0
        if mirror.bound:
            for key in [key for key, plan in self.plans.items() if mirror in plan.call.mirrors]:
                del self.plans[key]
            for key in [key for key, repeat in self.repeats.items() if mirror in repeat.mirrors]:
                self.repeats.pop(key).close()
        mirror.listed = mirror.bound = mirror.newer = False
        mirror.places = None

    def forget_launches(self) -> None:
        self.plans.clear()
        self.spares.clear()
        self.forget_repeats()

    def forget_repeats(self) -> None:
        while self.repeats:
            self.repeats.popitem()[1].close()

    def near(self, low: int, high: int) -> list[Mirror]:
        """The array mirrors whose range of addresses may meet this one."""
        entries = self._by_address
        if not entries:
            return []
        start, stop = bisect_left(entries, (low - self._widest,)), bisect_left(entries, (high,))
        return [mirror for _, _, mirror in entries[start:stop]]

    def orphan(self, mirror: Mirror) -> None:
        """Keep writes whose jobs were never joined, since later launches must see them.

        So that memory stays bounded, the oldest go to their host objects instead.
        """
        orphans = self._orphans
        orphans[mirror] = None
        while len(orphans) > MAX_ORPHANS or (
            len(orphans) > 1 and sum(orphan.nbytes for orphan in orphans) > MAX_ORPHAN_BYTES
        ):
            oldest = next(iter(orphans))
            if not oldest.jobs and not oldest.bound:
                try:
                    oldest.check_host()
                    if oldest.fault is None:
                        oldest.write_back()
                except VulkanOutOfMemory:
                    return  # it can wait for the next
                except CThreadsGPUError:
                    pass  # its job's end has been warned of
                self.drop(oldest)
            orphans.pop(oldest, None)

    def soon(self, chore: Callable[[], bool]) -> None:
        """For a finaliser: do a chore now if nothing is under way, and else at the next call."""
        if is_held_here(lock) or is_inside_a_device() or not within(0, lock, chore):
            self.chores.appendleft(chore)

    def stop_daemon(self) -> None:
        """A daemon thread that is still at work when Python exits ends without a word."""
        if self.is_exiting and current_thread().daemon:
            raise SystemExit

    def do_chores(self) -> None:
        while self.chores:
            chore = self.chores.popleft()
            if not chore():
                self.chores.appendleft(chore)
                return


residents = Residents()
