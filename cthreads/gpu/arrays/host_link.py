"""A host link ties a list, a struct or NumPy memory to the device array that holds its copy.

`State` says which of the two copies counts, and `_TRANSITIONS` has every way in which that changes.
Links that later launches must find are in the `registry`. The array's lock guards its link.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_left, insort
from collections.abc import Callable, Sequence
from enum import StrEnum, auto
from functools import wraps
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from cthreads.errors import CThreadsGPUError, VulkanOutOfMemory
from cthreads.gpu.arrays.device_array import DeviceArray, live_arrays, no_room_on_host
from cthreads.gpu.context import Context
from cthreads.lang.subclasses import warn_caller
from cthreads.mutex import RLock

if TYPE_CHECKING:
    from cthreads.gpu.host.codecs import Codec
    from cthreads.gpu.host.views import View

MAX_ORPHANS = 64
MAX_ORPHAN_BYTES = 256 << 20

Method = TypeVar("Method", bound=Callable[..., Any])


class State(StrEnum):
    DETACHED = auto()
    """The host's copy counts, and each launch uploads it afresh. It is not in the registry."""
    UNJOINED = auto()
    """It is not in an arena, and the device has writes that wait for a join."""
    UNTYPED = auto()
    """It is in an arena, and its first launch will fix its element type."""
    SYNCED = auto()
    """It is in an arena, and the host has all that kernels have written."""
    AHEAD = auto()
    """It is in an arena, and the device has writes that wait for a sync or a join."""


Event = Literal["bind", "launch", "write", "sync", "release"]

_TRANSITIONS: dict[Event, dict[State, State]] = {
    "bind": {State.DETACHED: State.UNTYPED, State.UNJOINED: State.AHEAD},
    "launch": {State.UNTYPED: State.SYNCED},
    "write": {
        State.DETACHED: State.UNJOINED,
        State.UNTYPED: State.AHEAD,
        State.SYNCED: State.AHEAD,
    },
    "sync": {State.UNJOINED: State.DETACHED, State.AHEAD: State.SYNCED},
    "release": dict.fromkeys(State, State.DETACHED),
}
"""An event leaves any other state as it is. A "sync" is a copy in either direction."""


def takes_host_memory(method: Method) -> Method:
    """For a link's method that copies or converts its data: say what the host had no room for."""

    @wraps(method)
    def checked(link: HostLink, *arguments: Any) -> Any:
        try:
            return method(link, *arguments)
        except VulkanOutOfMemory:
            raise
        except MemoryError:
            nbytes = link.array.nbytes
            size = f"{nbytes:,} bytes" if nbytes else f"{len(link.host):,} elements"
            raise no_room_on_host(size, link.array.subject) from None

    return cast(Method, checked)


class HostLink(ABC):
    is_kept = False
    """Whether it is a function's result, which ends once the caller has no view of its memory."""

    def __init__(self, host: Any, subject: str) -> None:
        self.host, self.array = host, DeviceArray(subject)
        self.state = State.DETACHED
        self.in_arena = self.is_dirty = False
        """Whether the state is one of an arena's, and whether the host lacks a kernel's writes."""
        self.codec: Codec | None = None
        """For Python objects, once their type is known."""
        self.span: tuple[int, int] | None = None
        """For NumPy memory: the range of host addresses."""
        self.members: frozenset[int] = frozenset()
        """The `id` of each mutable `@Threadable` object inside."""
        self.jobs: set[object] = set()
        """The launches that took it unbound and are still to be joined."""
        self.has_dropped_writer = False
        """While `UNJOINED`: whether it has the writes of a job that can never be joined."""
        self.absorbs: tuple[HostLink, ...] = ()
        """Links to overlapping memory whose writes this one takes over, once it is launched."""
        self._successor: HostLink | None = None
        self._launched_with: object = None
        """While `UNJOINED`: the host's sample as it was uploaded."""

    def transition(self, event: Event) -> None:
        """If Ctrl-C stops this, it can be done again."""
        state = _TRANSITIONS[event].get(self.state, self.state)
        if state is self.state:
            return
        in_arena = state in (State.UNTYPED, State.SYNCED, State.AHEAD)
        is_dirty = state in (State.UNJOINED, State.AHEAD)
        if state is State.DETACHED:
            registry.remove(self)
        elif not self.in_arena:
            registry.add(self, in_arena)
        self.state, self.in_arena, self.is_dirty = state, in_arena, is_dirty
        self._launched_with, self.has_dropped_writer = None, False
        if not is_dirty:
            self.array.writer = None

    @abstractmethod
    def capture(self) -> memoryview:
        """The host's data as device bytes. It may share the host's memory."""

    @abstractmethod
    def sample(self) -> object:
        """Something that changes if the host's data does. A long array gives only some elements."""

    @abstractmethod
    def aliases(self) -> Sequence[HostLink]:
        """The registered links to any of the same host memory."""

    def overlaps(self, other: HostLink) -> bool:
        return self.host is other.host

    def is_like(self, other: HostLink) -> bool:
        """Whether the two stand for exactly the same elements."""
        return self.host is other.host

    def holds_in_place(self, view: View) -> bool:
        """Whether the device has all of a view, with its bytes as far apart as on the host."""
        return False

    def own_view(self, view: View) -> View:
        """The same elements, for the runtime to hold without keeping a kept array alive."""
        return view

    @abstractmethod
    def has_same_shape(self) -> bool:
        """Whether `host` is still laid out as it was, and as writable."""

    def check_host(self) -> None:  # noqa: B027 - only some kinds of link can fail it
        """Raise if `write_back` could not complete."""

    @abstractmethod
    def _decode(self, data: memoryview | None) -> None:
        """Store what kernels may have written in the host object."""

    @abstractmethod
    def refresh(self) -> None:
        """Capture an `UNTYPED` object again, leaving its type open."""

    @abstractmethod
    def why_no_pull(self) -> str:
        """Why `pull` cannot be done, or nothing if it can."""

    def note_write(self, view: View | None) -> None:
        if not self.is_dirty:
            self.transition("write")

    @takes_host_memory
    def write_back(self, data: memoryview | None = None) -> None:
        """Give the host what kernels may have written, from `data` or else from the device."""
        self._launched_with = None
        self._decode(data)
        self.transition("sync")

    def pull(self) -> None:
        """Give the host all of a bound object's contents, written or not."""
        self.write_back()

    def missing(self) -> memoryview | None:
        """What must be uploaded before a launch, if anything."""
        return self.contents() if self.array.block is None else None

    def contents(self) -> memoryview:
        """What a launch would find in it."""
        data = self.array.contents()
        return self.capture() if data is None else data

    def allocate(self, context: Context) -> None:
        """Give it a block that holds anything."""
        array, device = self.array, context.device
        assert device is not None
        array.move_to(context, context.allocate(device.allocate, array.nbytes, array.kind))

    def load(self, context: Context, data: memoryview) -> None:
        self.array.load(context, data, self.source)

    @takes_host_memory
    def overwrite(self, data: memoryview) -> None:
        self.array.overwrite(data, self.source)
        self.transition("sync")

    @property
    def source(self) -> int | None:
        """What tells an unbound object's uploads from others of the same parameter."""
        if self.array.arena:
            return None
        return self.span[0] if self.span else id(self.host)

    def after_launch(self) -> None:
        """For an unbound link: take over from those that it absorbs, and sample the host."""
        for old in self.absorbs:
            self.array.writer = self.array.writer or old.array.writer
            self.jobs |= old.jobs
            self.transition("write")
            self.has_dropped_writer |= old.has_dropped_writer
            old._successor = self
            old.release()
        self.absorbs = ()
        if self.state is State.UNJOINED and self._launched_with is None:
            self._launched_with = self.sample()

    def warn_if_edited(self) -> None:
        """Call before using the device's copy of an `UNJOINED` object in place of the host's."""
        if self._launched_with is not None and self._launched_with != self.sample():
            warn_caller(
                f"{self.array.subject} was changed on the host while a job that writes it was not "
                "joined, so the change is lost: join that job before changing it"
            )
            self._launched_with = None

    def current(self) -> HostLink:
        """The link that has absorbed this one, or else itself."""
        link = self
        while link._successor is not None:
            link = link._successor
        return link

    def release(self) -> None:
        """Free its device array, with whatever writes that holds."""
        self.array.context.cache.evict(self.array)
        self.transition("release")
        self.array.unload()


class Registry:
    """Finds the links of host objects. Its lock is its own, and is the last to be taken."""

    def __init__(self) -> None:
        self.lock = RLock()
        self.links: dict[HostLink, None] = {}
        self.by_id: dict[int, HostLink] = {}
        """By the identity of the host object: for lists, structs and bound arrays."""
        self.with_structs: dict[HostLink, None] = {}
        self._by_address: list[tuple[int, int, HostLink]] = []
        self._widest = 0
        self._orphans: dict[HostLink, None] = {}

    def add(self, link: HostLink, in_arena: bool) -> None:
        with self.lock:
            if link.span is None or in_arena:
                self.by_id[id(link.host)] = link
            if link.members:
                self.with_structs[link] = None
            if link.span is not None and self._position(link) is None:
                low, high = link.span
                self._widest = max(self._widest, high - low)
                insort(self._by_address, (low, id(link), link))
            self.links[link] = live_arrays[link.array] = None

    def remove(self, link: HostLink) -> None:
        with self.lock:
            if self.by_id.get(id(link.host)) is link:
                del self.by_id[id(link.host)]
            if link.span is not None and (at := self._position(link)) is not None:
                del self._by_address[at]
                if not self._by_address:
                    self._widest = 0
            for table in self.links, self.with_structs, self._orphans:
                table.pop(link, None)
            live_arrays.pop(link.array, None)

    def _position(self, link: HostLink) -> int | None:
        assert link.span is not None
        entries = self._by_address
        at = bisect_left(entries, (link.span[0], id(link)))
        return at if at < len(entries) and entries[at][2] is link else None

    def near(self, low: int, high: int) -> list[HostLink]:
        """The links to NumPy memory whose range of addresses may meet this one."""
        entries = self._by_address
        with self.lock:
            start, stop = bisect_left(entries, (low - self._widest,)), bisect_left(entries, (high,))
            return [link for _, _, link in entries[start:stop]]

    def adopt_orphan(self, link: HostLink) -> None:
        """Keep the writes of jobs that were dropped, since later launches must see them.

        So that a device's memory stays bounded, the oldest go to their host objects instead.
        """
        self._orphans[link] = None
        orphans = [each for each in list(self._orphans) if each.array.context is link.array.context]
        while len(orphans) > MAX_ORPHANS or (
            len(orphans) > 1 and sum(each.array.nbytes for each in orphans) > MAX_ORPHAN_BYTES
        ):
            oldest = orphans.pop(0)
            if not oldest.jobs and not oldest.in_arena:
                try:
                    oldest.check_host()
                    if oldest.array.fault is None:
                        oldest.write_back()
                except VulkanOutOfMemory:
                    return  # it can wait for the next orphan
                except CThreadsGPUError:
                    pass  # the user was warned when its job was dropped
                oldest.release()
            self._orphans.pop(oldest, None)


registry = Registry()
