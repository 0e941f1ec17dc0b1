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
from contextlib import suppress
from threading import RLock
from typing import Any

from cthreads.errors import CThreadsGPUError
from cthreads.gpu.mirror import Mirror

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
        """The tables of the `plans` module, here since a change of residency ends them."""
        self.chores: deque[Callable[[], bool]] = deque()
        """Left by finalisers, which may run anywhere. Each says whether it could be done yet."""

    def add(self, mirror: Mirror) -> None:
        if mirror.span is None or mirror.bound:
            self.by_id[id(mirror.host)] = mirror
        if mirror.members:
            self.with_structs.add(mirror)
        if mirror.span is not None and not mirror.listed:
            low, high = mirror.span
            insort(self._by_address, (low, id(mirror), mirror))
            self._widest = max(self._widest, high - low)
        self.all[mirror] = None
        mirror.listed = True

    def drop(self, mirror: Mirror) -> None:
        """Forget a mirror and free its memory, with whatever writes it holds."""
        self.unlist(mirror)
        mirror.unload()

    def unlist(self, mirror: Mirror) -> None:
        if mirror.listed:
            del self.all[mirror]
            if self.by_id.get(id(mirror.host)) is mirror:
                del self.by_id[id(mirror.host)]
            self.with_structs.discard(mirror)
            self._orphans.pop(mirror, None)
            if mirror.span is not None:
                del self._by_address[bisect_left(self._by_address, (mirror.span[0], id(mirror)))]
                if not self._by_address:
                    self._widest = 0
        if mirror.bound:
            for key in [key for key, plan in self.plans.items() if mirror in plan.call.mirrors]:
                del self.plans[key]
        mirror.listed = mirror.bound = mirror.newer = False
        mirror.places = None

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
            del orphans[oldest]
            if not oldest.jobs and not oldest.bound:
                with suppress(CThreadsGPUError):  # its job's end has been warned of
                    oldest.check_host()
                    if oldest.fault is None:
                        oldest.write_back()
                self.drop(oldest)

    def do_chores(self) -> None:
        while self.chores:
            chore = self.chores.popleft()
            if not chore():
                self.chores.appendleft(chore)
                return


residents = Residents()
