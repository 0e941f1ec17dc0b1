"""`GpuArena`: host objects that stay on the device between launches."""

from __future__ import annotations

import math
import sys
import warnings
import weakref
from collections.abc import Iterator, Sequence
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, Self

from cthreads.errors import GpuInvalidArgument, GpuWarning, VulkanOutOfMemory
from cthreads.gpu.launch.job import failed_unjoined
from cthreads.gpu.mirror import Mirror
from cthreads.gpu.object_mirror import ObjectMirror
from cthreads.gpu.launch.devices import current_device
from cthreads.gpu.recorder import current_recorder, refuse_if_recorded
from cthreads.gpu.residency import lock, residents
from cthreads.gpu.scratch import GpuScratch, checked_dtype, checked_shape, mirror_of
from cthreads.gpu.steps import ScratchStep
from cthreads.gpu.workspace import Workspace
from cthreads.rt import Device, Kind

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

_KINDS = {"auto": None, "device": Kind.DEVICE, "host": Kind.STAGING}


class GpuArena:
    """Keeps lists and arrays on the device. A launch finds them by identity, or by their memory.

    A bound object changes only on `sync` or a downloading join, and the device sees the host's
    edits only after `push` or another `bind`.

    `memory` places its arrays in the device's own memory, or in the host's, which kernels reach
    across the bus. By default they are the device's, and the host writes small ones directly.
    """

    def __init__(self, *, memory: Literal["auto", "device", "host"] = "auto") -> None:
        self._mirrors: dict[str, Mirror] = {}
        self._workspace = Workspace()
        self._released = False
        if not isinstance(memory, str) or memory not in _KINDS:
            raise GpuInvalidArgument(f"memory must be 'auto', 'device' or 'host', not {memory!r}")
        self._kind = _KINDS[memory]

    def bind(self, /, **arrays: object) -> Self:
        """Upload each object under its name. If one is refused, none is bound."""
        self._bind(arrays, uploads=True)
        return self

    def empty(self, name: str, shape: int | Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
        """A new array, bound under `name`, that holds anything until kernels write it.

        Nothing is uploaded, so it suits a result.
        """
        import numpy as np

        if not isinstance(name, str):
            raise GpuInvalidArgument(f"an array's name must be a str, not {type(name).__name__}")
        subject = _subject(name)
        sizes, (found, _) = checked_shape(shape, subject), checked_dtype(dtype, subject)
        try:
            array = np.empty(sizes, found)
        except MemoryError:
            size = math.prod(sizes) * found.itemsize
            raise VulkanOutOfMemory(
                f"out of memory: the host has no room for the {size:,} bytes of {subject}"
            ) from None
        self._bind({name: array}, uploads=False)
        return array

    def _bind(self, arrays: dict[str, object], uploads: bool) -> None:
        with lock:
            self._check_open()
            device = current_device()
            residents.do_chores()
            replaced = [self._mirrors[name] for name in arrays if name in self._mirrors]
            made: dict[str, Mirror] = {}
            try:
                for name, value in arrays.items():
                    earlier = list(made.values())
                    made[name] = (
                        _mirror_for(name, value, replaced, earlier, device, self._kind)
                        if uploads
                        else _blank_mirror(name, value, device, self._kind)
                    )
            except BaseException:
                for mirror in made.values():
                    if not mirror.listed:
                        mirror.unload()
                raise
            kept = {id(value) for value in arrays.values()}
            lost = _let_go([mirror for mirror in replaced if id(mirror.host) not in kept])
            _let_go(replaced)
            for name, mirror in made.items():
                mirror.subject, mirror.bound, mirror.places = _subject(name), True, {}
                mirror.arena = weakref.ref(self)
                residents.add(mirror)
            self._mirrors.update(made)
        _warn_of("replaced", lost, 4)

    def scratch(
        self, shape: int | Sequence[int], dtype: DTypeLike, *, zeroed: bool = True
    ) -> GpuScratch:
        """A zeroed array that exists only on the device, to pass to kernels.

        It ends with the arena, or sooner if it is collected: jobs and graphs keep what they need.
        One that is made while a graph is recording is zeroed again at each replay. Unless it is
        `zeroed`, it holds anything until kernels write it.
        """
        with lock:
            self._check_open()
            scratch = GpuScratch(self._workspace, shape, dtype)
            device, mirror = current_device(), mirror_of(scratch)
            residents.do_chores()
            mirror.arena, mirror.kind = weakref.ref(self), self._kind
            self._workspace.add(mirror, device, zeroed)
        if recorder := current_recorder():
            recorder.steps.append(ScratchStep(scratch, zeroed))
        return scratch

    def sync(self, *names: str) -> None:
        """Bring back what kernels have written to these objects, or to all.

        Without names it also waits for the scratch arrays, and raises a fault that spoiled one.
        """
        self._wait("sync", names)
        with lock:
            mirrors = self._wait("sync", names)
            for mirror in mirrors:
                _check_readable(mirror)
            if not names and (fault := self._workspace.unseen_fault()):
                raise fault
            for mirror in mirrors:
                if mirror.newer:
                    mirror.write_back()
            residents.do_chores()

    def pull(self, *names: str) -> None:
        """Download these objects whole, or all, in place of the host's contents."""
        self._wait("pull", names)
        with lock:
            mirrors = self._wait("pull", names)
            for mirror in mirrors:
                _check_readable(mirror)
                if reason := mirror.unwritable():
                    raise GpuInvalidArgument(f"cannot pull {mirror.subject}: {reason}")
            for mirror in mirrors:
                mirror.pull()

    def push(self, *names: str) -> None:
        """Upload the host's contents of these objects, or of all, in place of the device's.

        Without names it also zeroes the scratch arrays that a fault has made invalid.
        """
        self._wait("push", names)
        with lock:
            mirrors = self._wait("push", names)
            for mirror in mirrors:
                mirror.check_host()
            for mirror, data in [(m, m.capture() if m.launched else None) for m in mirrors]:
                if data is None:
                    mirror.refresh()
                else:
                    mirror.overwrite(data)
            if not names:
                self._workspace.mend()

    def release(self) -> None:
        """Wait for the jobs that use the arena, then free it. Nothing is downloaded."""
        self._warn_on("released", self._release())

    def names(self) -> list[str]:
        return list(self._mirrors)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._mirrors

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
        lost = self._release()
        if error is None:
            self._warn_on("released", lost)

    def __del__(self) -> None:
        if not self._released and not sys.is_finalizing():
            mirrors = list(self._mirrors.values())
            lost = _unsynced(mirrors)
            residents.soon(partial(_collect, mirrors, self._workspace))
            self._warn_on("collected with its arena", lost)

    def __repr__(self) -> str:
        return "<GpuArena, released>" if self._released else f"<GpuArena of {self.names()}>"

    def _warn_on(self, event: str, lost: list[str]) -> None:
        fault, self._workspace = self._workspace.unseen_fault(), Workspace()
        _warn_of(event, lost, 4)
        if fault is not None:
            warnings.warn(failed_unjoined(fault), GpuWarning, stacklevel=3)

    def _check_open(self) -> None:
        if self._released:
            raise GpuInvalidArgument("this GpuArena was used after release; make a new one")

    def _wait(self, action: str, names: tuple[str, ...]) -> list[Mirror]:
        """The named mirrors, idle. Called first without the lock, so that others can launch."""
        self._check_open()
        mirrors = dict(self._mirrors)
        for name in names:
            if not isinstance(name, str) or name not in mirrors:
                shown = repr(name) if isinstance(name, str) else f"of type {type(name).__name__}"
                raise GpuInvalidArgument(f"unknown name {shown}: the arena has {self.names()}")
        chosen = [mirrors[name] for name in names or mirrors]
        refuse_if_recorded(action, chosen if names else [*chosen, *self._workspace.mirrors])
        for mirror in chosen:
            mirror.wait()
        if not names:
            self._workspace.wait()
        return chosen

    def _release(self) -> list[str]:
        for mirror in list(self._mirrors.values()):
            mirror.wait()
        self._workspace.wait()
        with lock:
            lost = _let_go(list(self._mirrors.values()))
            self._workspace.release()
            self._mirrors, self._released = {}, True
            residents.do_chores()
        return lost


def arena_of(array: object) -> GpuArena | None:
    """The arena in which a list, an array, a view of one or a scratch array is resident."""
    with lock:
        mirror = residents.by_id.get(id(array))
        if isinstance(array, GpuScratch):
            mirror = mirror_of(array)
        elif mirror is None and not isinstance(array, list | tuple):
            from cthreads.gpu.array_placement import bound_around

            mirror = bound_around(array)
        return mirror.arena() if mirror and mirror.bound and mirror.arena else None


def _subject(name: str) -> str:
    return f"the bound array {name!r}"


def _check_readable(mirror: Mirror) -> None:
    if mirror.fault is not None:
        raise mirror.pass_on_fault().with_traceback(None)
    mirror.check_host()


def _mirror_for(
    name: str,
    value: object,
    replaced: list[Mirror],
    made: list[Mirror],
    device: Device,
    kind: Kind | None,
) -> Mirror:
    mirror: Mirror
    if isinstance(value, list | tuple):
        mirror = ObjectMirror(value, _subject(name))
    else:
        from cthreads.gpu.array_placement import mirror_to_bind

        mirror = mirror_to_bind(value, _subject(name))
    mirror.kind = kind
    others = [other for other in mirror.aliases() if other not in replaced]
    for other in (*others, *filter(mirror.overlaps, made)):
        if other.bound or other in made:
            raise GpuInvalidArgument(
                f"cannot bind {name!r}: it, or memory that it shares, is already bound "
                f"as {other.subject}"
            )
    for other in others:
        other.wait()
        if other.fault is None:
            # The host is behind an unjoined job, so that job's copy is the one to keep.
            if len(others) > 1 or not mirror.is_like(other) or kind is not None:
                raise GpuInvalidArgument(
                    f"cannot bind {name!r}: it overlaps {other.subject}; join that job first"
                )
            other.host = value
            return other
        residents.drop(other)
    if isinstance(mirror, ObjectMirror):
        mirror.refresh()
    else:
        mirror.check_fits(device)
        mirror.load(device, mirror.capture())
    return mirror


def _blank_mirror(name: str, array: object, device: Device, kind: Kind | None) -> Mirror:
    """Its type is fixed, as converting what it happens to hold could fail."""
    from cthreads.gpu.array_placement import mirror_to_bind

    mirror = mirror_to_bind(array, _subject(name))
    mirror.kind, mirror.launched = kind, True
    mirror.check_fits(device)
    mirror.device, mirror.block = device, device.allocate(mirror.nbytes, kind)
    return mirror


def _unsynced(mirrors: list[Mirror]) -> list[str]:
    """Those with writes that the user has neither had nor been told are invalid."""
    return [m.subject for m in mirrors if m.newer and not (m.fault and m.fault.__traceback__)]


def _let_go(mirrors: list[Mirror]) -> list[str]:
    """Free mirrors once their jobs have ended, and name those whose writes are lost."""
    for mirror in mirrors:
        mirror.wait()
    lost = _unsynced(mirrors)
    for mirror in mirrors:
        residents.drop(mirror)
    return lost


def _collect(mirrors: list[Mirror], workspace: Workspace) -> bool:
    for mirror in mirrors:
        residents.drop(mirror)
    workspace.release()
    return True


def _warn_of(event: str, lost: list[str], stacklevel: int) -> None:
    if lost:
        text = f"{' and '.join(lost)} was {event} with writes never synced: call sync() first"
        warnings.warn(text, GpuWarning, stacklevel=stacklevel)
