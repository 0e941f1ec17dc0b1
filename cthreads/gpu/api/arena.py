"""`GpuArena`: host objects that stay on the device between launches."""

from __future__ import annotations

import math
import sys
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import count
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, Self, overload

from cthreads.errors import GpuArgumentTypeError, GpuInvalidArgument, GpuWarning
from cthreads.gpu.api.host_arrays import mapped_array
from cthreads.gpu.arguments.resolve import resident_array
from cthreads.gpu.arrays.device_array import no_room_on_host
from cthreads.gpu.arrays.host_link import HostLink, State
from cthreads.gpu.arrays.list_link import ListLink
from cthreads.gpu.arrays.scratch import GpuScratch, ScratchArray, ScratchPool, storage_of
from cthreads.gpu.context import Context
from cthreads.gpu.host.cuda_view import CudaView, new_array_like
from cthreads.gpu.host.strides import Strided
from cthreads.gpu.launch.devices import current_context
from cthreads.gpu.launch.job import failed_unjoined
from cthreads.gpu.launch.recording import current_recorder, refuse_if_recorded
from cthreads.rt import DeviceInfo, Kind

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

_KINDS = {"auto": None, "device": Kind.DEVICE, "host": Kind.STAGING, "in_place": Kind.STAGING}

keeping: ContextVar[GpuArena | None] = ContextVar("cthreads_keeping", default=None)
"""The arena whose `keep` block this thread is in."""


class GpuArena:
    """Keeps lists and arrays on the device. A launch finds them by identity, or by their memory.

    A bound object changes only on `sync` or a downloading join, and the device sees the host's
    edits only after `push` or another `bind`.

    `memory` places its arrays in the device's own memory, or in the host's, which kernels reach
    across the bus. By default they are the device's, and the host writes small ones directly.
    With "in_place" there is no second copy: kernels use the memory of each bound array itself.
    """

    def __init__(self, *, memory: Literal["auto", "device", "host", "in_place"] = "auto") -> None:
        self._links: dict[str, HostLink] = {}
        self._scratch = ScratchPool()
        self._kept: weakref.WeakValueDictionary[str, NDArray[Any]] = weakref.WeakValueDictionary()
        """The results that `keep` has bound, as their callers have them."""
        self._kept_count = count(1)
        self._released = False
        if not isinstance(memory, str) or memory not in _KINDS:
            raise GpuInvalidArgument(
                f"memory must be 'auto', 'device', 'host' or 'in_place', not {memory!r}"
            )
        self._kind, self._is_in_place = _KINDS[memory], memory == "in_place"

    def bind(self, /, **arrays: object) -> Self:
        """Upload each object under its name. If one is refused, none is bound."""
        self._bind(arrays, uploads=True)
        return self

    @overload
    def empty(self, name: str, shape: int | Sequence[int], dtype: DTypeLike) -> NDArray[Any]: ...
    @overload
    def empty(
        self, name: str, shape: int | Sequence[int], dtype: DTypeLike, *, like: object
    ) -> Any: ...
    def empty(
        self, name: str, shape: int | Sequence[int], dtype: DTypeLike, *, like: object = None
    ) -> Any:
        """A new array, bound under `name`, that holds anything until kernels write it.

        Nothing is uploaded, so it suits a result. It is NumPy's, unless it is to be `like` a CUDA
        tensor or a CuPy array: then it is of that library, and on that card.
        """
        from cthreads.gpu.host.views import checked_layout

        if not isinstance(name, str):
            raise GpuInvalidArgument(f"an array's name must be a str, not {type(name).__name__}")
        sizes, found, _ = checked_layout(shape, dtype, _subject(name))
        if like is not None and (view := CudaView.of(like, "empty()'s like")):
            array = new_array_like(view, sizes, found)
        elif self._is_in_place:
            array = mapped_array(sizes, found)
        else:
            array = _new_ndarray(sizes, found, _subject(name))
        self._bind({name: array}, uploads=self._is_in_place)
        return array

    @contextmanager
    def keep(self) -> Iterator[Self]:
        """In this block, the arrays that `@jit` functions return are bound here, not downloaded.

        Like those of `empty`, they hold anything on the host until `sync`. Each is freed when it
        and its views have been collected.
        """
        self._check_open()
        token = keeping.set(self)
        try:
            yield self
        finally:
            keeping.reset(token)

    def _bind_result(self, name: str, result: GpuScratch) -> HostLink:
        """Bind a new ndarray to a result's own memory, or to a copy if that is of another kind."""
        from cthreads.gpu.arrays.linking import link_to_bind

        source, _ = storage_of(result)
        with source.context.lock:
            block, kind = source.block, self._kind
            if block is None or not (kind is None or (kind is Kind.DEVICE and block.view is None)):
                data = source.contents()
                host = self.empty(name, result.shape, result.dtype)
                if data is not None:
                    host.reshape(-1).view("u1").data[:] = data
                self.push(name)
                return self._links[name]
            link = link_to_bind(_new_ndarray(result.shape, result.dtype, name), _subject(name))
            link.array.kind, link.array.arena = kind, weakref.ref(self)
            link.transition("bind")
            link.note_write(link.views[0])
            link.array.take_storage_of(source)
            self._links[name] = link
        return link

    def _bind(self, arrays: dict[str, object], uploads: bool) -> None:
        self._check_open()
        refuse_if_recorded("bind", ())
        context = current_context()
        with context.lock:
            context.enter()
            replaced = [self._links[name] for name in arrays if name in self._links]
            made: dict[str, HostLink] = {}
            try:
                for name, value in arrays.items():
                    link = self._link_for(name, value, replaced, list(made.values()))
                    made[name] = link
                    if link.state is State.DETACHED:
                        _load_bound(link, context, uploads)
            except BaseException:
                for link in made.values():
                    if link.state is State.DETACHED:
                        link.array.unload()
                raise
            kept = {id(value) for value in arrays.values()}
            for link in replaced:
                link.array.wait()
            lost = _unsynced(link for link in replaced if id(link.host) not in kept)
            for link in replaced:
                link.release()
            for name, link in made.items():
                link.array.subject, link.array.arena = _subject(name), weakref.ref(self)
                link.transition("bind")
                # Its type is fixed if a conversion could fail on what it holds, or has no copy.
                if not uploads or self._is_in_place:
                    link.transition("launch")
            self._links.update(made)
        _warn_of("replaced", lost, 4)

    def _link_for(
        self, name: str, value: object, replaced: list[HostLink], made: list[HostLink]
    ) -> HostLink:
        """A new link, or that of an unjoined job, whose copy is newer than the host's."""
        link: HostLink
        if isinstance(value, tuple) and any(
            isinstance(m, list) or getattr(m, "ndim", 0) for m in value
        ):
            raise GpuArgumentTypeError(
                f"cannot bind {name!r}, which is a tuple of arrays: bind each of those arrays, "
                "and a launch with the tuple will find them"
            )
        if self._is_in_place:
            from cthreads.gpu.arrays.in_place_link import link_in_place

            link = link_in_place(value, _subject(name))
        elif isinstance(value, list | tuple):
            link = ListLink(value, _subject(name))
        else:
            from cthreads.gpu.arrays.linking import link_to_bind

            link = link_to_bind(value, _subject(name))
        link.array.kind, link.array.arena = self._kind, weakref.ref(self)
        others = [other for other in link.aliases() if other not in replaced]
        for other in (*others, *filter(link.overlaps, made)):
            if other.in_arena or other in made:
                cure = ""
                if other not in made and other not in self._links.values():
                    inside = name if resident_array(value) is other.array else "that array"
                    cure = f" in another arena: arena_of({inside}).release() frees it"
                raise GpuInvalidArgument(
                    f"cannot bind {name!r}: it, or memory that it shares, is already bound "
                    f"as {other.array.subject}{cure}"
                )
        for other in others:
            other.array.wait()
            if other.array.fault is None:
                if len(others) > 1 or not link.is_like(other) or self._kind is not None:
                    raise GpuInvalidArgument(
                        f"cannot bind {name!r}: it overlaps {other.array.subject}; "
                        "join that job first"
                    )
                other.warn_if_edited()
                other.host = value
                return other
            other.release()
        return link

    def scratch(
        self, shape: int | Sequence[int], dtype: DTypeLike, *, zeroed: bool = True
    ) -> GpuScratch:
        """A zeroed array that exists only on the device, to pass to kernels.

        It ends with the arena, or sooner if it is collected: jobs and graphs keep what they need.
        One that is made while a graph is recording is zeroed again at each replay. Unless it is
        `zeroed`, it holds anything until kernels write it.
        """
        from cthreads.gpu.host.views import checked_layout

        self._check_open()
        sizes, found, element = checked_layout(shape, dtype, "a scratch array")
        array, context = ScratchArray(self._scratch, sizes, found, element), current_context()
        array.arena, array.kind = weakref.ref(self), self._kind
        scratch = GpuScratch(array, Strided.dense(0, sizes, element.size), None)
        with context.lock:
            context.enter()
            array.allocate(context, zeroed)
            self._scratch.add(array)
        if recorder := current_recorder():
            recorder.add_scratch(scratch, zeroed)
        return scratch

    def read(self, scratch: GpuScratch) -> NDArray[Any]:
        """Wait for the jobs that use a scratch array, or a view of one, and copy it to the host."""
        self._check_open()
        if type(scratch) is not GpuScratch:
            raise GpuArgumentTypeError(
                f"read() takes a scratch array, not {type(scratch).__name__}: "
                "sync() brings back a bound object"
            )
        array, view = storage_of(scratch)
        if array.pool is not self._scratch:
            raise GpuInvalidArgument(f"cannot read {array.subject}: it is another arena's")
        refuse_if_recorded("read", [array])
        low, high = view.bounds()
        memory = _new_ndarray(high - low, "u1", array.subject)
        result = type(memory)(view.shape, array.dtype, memory, view.first - low, view.strides)
        is_dense = view.is_dense()
        array.wait()  # late, to overlap the above; without the lock, so that others can launch
        with array.context.lock:
            self._check_open()
            array.check_valid()
            if array.block is not None:
                array.download(low, memory.data)
            else:
                memory[:] = 0 if array.saved is None else array.saved[low:high]
            array.context.clean_up()
        return result if is_dense else result.copy()

    def sync(self, *names: object) -> None:
        """Bring back what kernels have written to these objects, given by name or themselves.

        With none it does so for all. It then also waits for the scratch arrays, and raises a fault
        that invalidated one.
        """
        links = self._wait("sync", names)
        _each_locked(links, _check_readable)
        if not names and (fault := self._scratch.unseen_fault()):
            raise fault
        _each_locked(links, _sync)
        for context in {array.context for array in list(self._scratch.arrays)}:
            context.run_or_defer(context.clean_up)

    def pull(self, *names: object) -> None:
        """Download these objects whole, or all, in place of the host's contents."""
        links = self._wait("pull", names)
        _each_locked(links, _check_pullable)
        _each_locked(links, _pull)

    def push(self, *names: object) -> None:
        """Upload the host's contents of these objects, or of all, in place of the device's.

        Without names it also zeroes the scratch arrays that a fault has made invalid.
        """
        links = self._wait("push", names)
        for link in links:
            link.check_host()
        captured = {link: link.capture() for link in links if link.state is not State.UNTYPED}

        def push(link: HostLink) -> None:
            link.array.wait()
            if link.state is State.UNTYPED:
                link.refresh()
            else:
                link.overwrite(captured[link] if link in captured else link.capture())

        _each_locked(links, push)
        if not names:
            self._scratch.reset_invalid()

    def release(self, *, discard: bool = False) -> None:
        """Wait for the jobs that use the arena, then free it. Nothing is downloaded.

        It warns of writes that were never synced and of faults that were never raised, unless it
        is told to `discard` them.
        """
        if not discard:
            self._warn_on("released", self._release(waits=True))
            return
        self._wait_for_jobs()
        for context, _ in self._cleanups():
            with context.lock:
                context.clean_up()  # a dropped job would warn of a fault whose array had gone
        self._release(waits=False)
        self._scratch = ScratchPool()

    def names(self) -> list[str]:
        return list(self._links)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._links

    def __iter__(self) -> Iterator[str]:
        return iter(self.names())

    def __enter__(self) -> Self:
        self._check_open()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        lost = self._release(waits=not isinstance(error, KeyboardInterrupt))
        if error is None:
            self._warn_on("released", lost)

    def __del__(self) -> None:
        if not self._released and not sys.is_finalizing():
            lost = _unsynced(self._links.values())
            for context, free in self._cleanups():
                context.run_or_defer(free)
            self._warn_on("collected with its arena", lost)

    def __repr__(self) -> str:
        return "<GpuArena, released>" if self._released else f"<GpuArena of {self.names()}>"

    def _warn_on(self, event: str, lost: list[str]) -> None:
        fault, self._scratch = self._scratch.unseen_fault(), ScratchPool()
        _warn_of(event, lost, 4)
        if fault is not None:
            warnings.warn(failed_unjoined(fault), GpuWarning, stacklevel=3)

    def _check_open(self) -> None:
        if self._released:
            raise GpuInvalidArgument("this GpuArena was used after release; make a new one")

    def _wait(self, action: str, names: tuple[object, ...]) -> list[HostLink]:
        """The links that are named, once they are idle. No lock is held, so others can launch."""
        self._check_open()
        links = [self._find(name) for name in names] or list(self._links.values())
        arrays = [link.array for link in links]
        refuse_if_recorded(action, arrays if names else [*arrays, *self._scratch.arrays])
        for array in arrays:
            array.wait()
        if not names:
            self._scratch.wait()
        return links

    def _find(self, name: object) -> HostLink:
        """The link of a name or of a bound object."""
        name = next((key for key, kept in list(self._kept.items()) if kept is name), name)
        if isinstance(name, str):
            link, shown = self._links.get(name), repr(name)
        else:
            link = next((each for each in list(self._links.values()) if each.host is name), None)
            shown = f"of type {type(name).__name__}"
        if link is not None:
            return link
        cure = f"the arena has {self.names()}"
        if type(name) is GpuScratch:
            cure = "a scratch array has no host copy, but read() makes one"
        elif not isinstance(name, str) and (array := resident_array(name)):
            is_view = array.arena and array.arena() is self
            relation = "pass the whole of" if is_view else "another arena has it as"
            cure = f"{relation} {array.subject}"
        raise GpuInvalidArgument(f"unknown name {shown}: {cure}")

    def _cleanups(self) -> list[tuple[Context, Callable[[], None]]]:
        """What frees each array, with the context whose lock that needs."""
        links, pool = list(self._links.values()), self._scratch
        return [
            *((link.array.context, link.release) for link in links),
            *((array.context, partial(pool.remove, array)) for array in list(pool.arrays)),
        ]

    def _wait_for_jobs(self) -> None:
        for link in list(self._links.values()):
            link.array.wait()
        self._scratch.wait()

    def _release(self, waits: bool) -> list[str]:
        """Free the arrays, and name those whose writes are lost."""
        if waits:
            self._wait_for_jobs()
        lost = _unsynced(self._links.values())
        for context, free in self._cleanups():
            with context.lock:
                free()
                context.clean_up()
        self._links, self._released = {}, True
        return lost


def arena_of(array: object) -> GpuArena | None:
    """The arena in which a list, an array, a view of one or a scratch array is resident."""
    found = resident_array(array)
    arena: GpuArena | None = found.arena() if found and found.arena else None
    if type(array) is GpuScratch and (recorder := current_recorder()) and recorder.arena:
        arena = recorder.arena  # a whole function is lending its arrays to an algorithm
    return arena


def device_of(array: object) -> DeviceInfo | None:
    """The open device on which a list, an array, a view of one or a scratch array is resident."""
    found = resident_array(array)
    device = found.context.device if found and found.arena else None
    return None if device is None else device.info


def keep_result(arena: GpuArena, result: GpuScratch, title: str) -> NDArray[Any] | None:
    """Bind what a function has returned, until the array that this gives has been collected.

    Gives None if there is nothing to bind, or if the arena has been released since the call.
    """
    from cthreads.gpu.host.views import view_at

    if arena._released or not result.size:
        return None
    name = f"result {next(arena._kept_count)} of {title}"
    link = arena._bind_result(name, result)
    link.is_kept = True
    kept = arena._kept[name] = view_at(link.host, storage_of(result)[1], result.dtype)
    weakref.finalize(kept.base, _free_kept, weakref.ref(arena), name).atexit = False
    return kept


def _free_kept(reference: weakref.ref[GpuArena], name: str) -> None:
    if (arena := reference()) is not None and (link := arena._links.pop(name, None)):
        link.array.context.run_or_defer(link.release)


def _subject(name: str) -> str:
    return f"the bound array {name!r}"


def _new_ndarray(shape: Any, dtype: Any, subject: str) -> NDArray[Any]:
    import numpy as np

    try:
        return np.empty(shape, dtype)
    except MemoryError:
        nbytes = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
        raise no_room_on_host(f"{nbytes:,} bytes", subject) from None


def _load_bound(link: HostLink, context: Context, uploads: bool) -> None:
    array, device = link.array, context.enter()
    array.check_fits(device)
    if isinstance(link, ListLink):  # its first launch gives it a type, and uploads it
        array.move_to(context, None)
        link.refresh()
    elif uploads:
        link.load(context, link.capture())
    else:
        link.allocate(context)


def _each_locked(links: Sequence[HostLink], action: Callable[[HostLink], None]) -> None:
    """An arena's arrays may be on several devices, so each is handled under its own lock."""
    for link in links:
        context = link.array.context
        with context.lock:
            if not link.in_arena and link.is_kept:  # it has been collected meanwhile
                continue
            if not link.in_arena:
                raise GpuInvalidArgument(f"{link.array.subject} was released by another thread")
            action(link)
            context.clean_up()


def _check_readable(link: HostLink) -> None:
    link.array.check_valid()
    link.check_host()


def _sync(link: HostLink) -> None:
    if link.is_dirty:
        link.array.check_valid()  # another thread may have launched since
        link.write_back()


def _check_pullable(link: HostLink) -> None:
    _check_readable(link)
    if reason := link.why_no_pull():
        raise GpuInvalidArgument(f"cannot pull {link.array.subject}: {reason}")


def _pull(link: HostLink) -> None:
    link.array.check_valid()
    link.pull()


def _unsynced(links: Iterable[HostLink]) -> list[str]:
    """The arrays with writes that the user has neither had nor been told are invalid."""
    arrays = [link.array for link in list(links) if link.is_dirty]
    return [array.subject for array in arrays if not (array.fault and array.fault.__traceback__)]


def _warn_of(event: str, lost: list[str], stacklevel: int) -> None:
    if lost:
        text = f"{' and '.join(lost)} was {event} with writes never synced: call sync() first"
        warnings.warn(text, GpuWarning, stacklevel=stacklevel)
