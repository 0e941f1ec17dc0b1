"""A launch in flight, and joining it."""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from cthreads.errors import GpuInvalidArgument, GpuWarning, VulkanDeviceLost
from cthreads.gpu import plans
from cthreads.gpu.mirror import Mirror, Place
from cthreads.gpu.residency import lock, residents
from cthreads.rt import Device, Ticket, within

_LONGEST_POLL_SECONDS = 0.002
_MAX_BYTES_IN_LOOP = 256 << 10
"""An `await` brings back more than this on another thread."""


@dataclass(eq=False, slots=True)
class Launch:
    """What the device's queue keeps of a job. It is apart so that a dropped job can be noticed."""

    kernel: str
    device: Device
    mirrors: list[Mirror]
    written: list[Place]
    fault: Exception | None = None
    printed: str = ""
    spare: tuple[object, plans.Plan] | None = None
    """If set, its mirrors keep their blocks until it ends, to be parked under this key."""
    kind: str = "kernel"
    """The word that messages put before `kernel`."""

    def report(self, fault: Exception | None, printed: str) -> None:
        """Launches report in order, so a fault passes down a chain of dependent ones."""
        for mirror in self.mirrors:
            if mirror.fault is not None:
                fault = mirror.pass_on_fault()
                break
        self.fault, self.printed = fault, printed
        if fault is not None:
            for place in self.written:
                place.mirror.spoil(fault)


class GpuJob:
    """A started launch. `join()` or `await` ends it."""

    __slots__ = ("__weakref__", "_joined", "_launch", "_reports", "_ticket")

    def __init__(self, launch: Launch, ticket: Ticket, reports: bool) -> None:
        self._launch, self._ticket, self._reports = launch, ticket, reports
        self._joined = False

    def start(self) -> Self:
        """Does nothing: `gpu()` has started the job."""
        return self

    def done(self) -> bool:
        """Whether the kernel has ended. It does not block."""
        return self.wait(0)

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for the kernel, and say whether it has ended. Nothing is brought back or raised."""
        return self._launch.device.wait(self._ticket, timeout)

    def join(self, download: bool = True, timeout: float | None = None) -> None:
        """Wait for the kernel, show what it printed, and raise its fault if it had one.

        Unless `download` is false, bring back every argument that is newer on the device. After a
        fault no host object changes, and a second join only raises it again. After a timeout,
        Ctrl-C or a lack of memory, the job can be joined again.
        """
        launch = self._launch
        if not self._joined:
            if timeout is None:
                launch.device.wait(self._last_needed() if download else self._ticket)
                with lock:
                    self._end(download)
            elif not self._join_within(timeout, download):
                state = "waits behind other work" if self.done() else "is still running"
                raise TimeoutError(f"{launch.kind} {launch.kernel} {state}")
        if launch.fault is not None:
            residents.stop_daemon()
            raise launch.fault.with_traceback(None)

    def _join_within(self, timeout: float, download: bool) -> bool:
        deadline, device = time.monotonic() + timeout, self._launch.device

        def end() -> None:
            # Other threads may have launched since. Holding the lock, we wait for the last time.
            if not download or device.wait(self._last_needed(), deadline - time.monotonic()):
                self._end(download)

        if device.wait(self._last_needed() if download else self._ticket, timeout):
            within(deadline - time.monotonic(), lock, end)
        return self._joined

    def result(self) -> None:
        """Join. A kernel has no value: its results are in its arguments."""
        self.join()

    def __await__(self) -> Generator[Any, None, None]:
        """Join without blocking the event loop. If the task is cancelled, the job lives on."""
        import asyncio

        launch, pause, last = self._launch, 0.0, self._last_needed()
        while not launch.device.wait(last, 0):
            yield from asyncio.sleep(pause).__await__()
            pause = min(2 * pause + 2e-5, _LONGEST_POLL_SECONDS)
        if sum(mirror.nbytes for mirror in launch.mirrors if mirror.newer) <= _MAX_BYTES_IN_LOOP:
            self._join_within(0, True)
        if not self._joined:
            ending = asyncio.get_running_loop().run_in_executor(None, self._end_on_thread)
            try:
                yield from asyncio.shield(ending).__await__()
            except asyncio.CancelledError:  # the host must not change after the task has ended
                yield from asyncio.wait([ending]).__await__()
                raise
        self.join()

    def _end_on_thread(self) -> None:
        with lock:
            self._end(True)

    def _last_needed(self) -> Ticket:
        """What a download follows: this launch, those that write its arguments, or all."""
        last, device = self._ticket, self._launch.device
        if (latest := device.latest) is last:
            return last
        for mirror in self._launch.mirrors:
            mirror = mirror.current()
            writer, block = mirror.writer, mirror.block
            if writer and block and mirror.newer and mirror.device is device:
                if device.must_queue(block, mirror.nbytes):
                    return latest
                last = max(last, writer, block.last_use or last, key=lambda ticket: ticket.serial)
        return last

    def _end(self, download: bool) -> None:
        """If this is stopped halfway, it can be done again."""
        if self._joined:
            return
        launch, lost = self._launch, []
        if residents.chores:
            residents.do_chores()
        if download and launch.fault is None:
            try:
                launch.fault = _download(launch)
            except VulkanDeviceLost as loss:
                launch.fault = loss
        for mirror in launch.mirrors:
            if mirror.successor is not None:
                mirror = mirror.current()
            mirror.jobs.discard(launch)
            if mirror.listed and not mirror.bound and not mirror.jobs:
                if mirror.newer and mirror.fault is None and launch.fault is None:
                    lost.append(mirror.subject)
                residents.drop(mirror)
        spare, launch.spare, launch.mirrors, launch.written = launch.spare, None, [], []
        if spare:
            plans.park(*spare)
        self._joined = True
        if launch.printed:
            print(launch.printed, end="")
        if lost:
            warnings.warn(
                f"join(download=False) dropped what was written to {' and '.join(lost)}: "
                "bind an array in a GpuArena to keep it on the device",
                GpuWarning,
                stacklevel=3,
            )

    def __del__(self) -> None:
        if getattr(self, "_joined", True) or sys.is_finalizing():
            return
        launch = self._launch
        unbound = [mirror for mirror in launch.mirrors if not mirror.bound]
        if unbound or self._reports:
            residents.chores.append(partial(bury, launch, self._ticket))
        if not unbound:
            return
        mirrors = dict.fromkeys(place.mirror.current() for place in launch.written)
        if waiting := [m.subject for m in mirrors if m.newer and not m.bound]:
            warnings.warn(never_joined(waiting), GpuWarning, stacklevel=2)

    def __repr__(self) -> str:
        state = "joined" if self._joined else "not joined"
        return f"<GpuJob of {self._launch.kind} {self._launch.kernel}, {state}>"


def never_joined(subjects: list[str]) -> str:
    return (
        f"a job was never joined, so the host lacks what was written to {' and '.join(subjects)}: "
        "join it, or bind the array in a GpuArena"
    )


def failed_unjoined(fault: Exception) -> str:
    return f"a job that was never joined failed with {type(fault).__name__}: {fault}"


def _download(launch: Launch) -> Exception | None:
    """Bring back all that is newer, or nothing and the reason."""
    newer: dict[Mirror, None] = {}
    for mirror in launch.mirrors:
        if mirror.successor is not None:
            mirror = mirror.current()
        if mirror.loss is not None and _writes(launch, mirror):
            return mirror.loss
        if mirror.newer:
            newer[mirror] = None
        elif not mirror.listed:  # only read here, but a later launch may have written it
            for other in mirror.aliases():
                if other.newer:
                    newer[other] = None
    for mirror in newer:
        if mirror.writer is not None and not mirror.writer.done:
            mirror.wait()
        if mirror.fault is None:
            try:
                mirror.check_host()
            except GpuInvalidArgument as error:
                return error
        elif _writes(launch, mirror):
            return mirror.fault  # a later launch has destroyed this one's result
    for mirror in newer:
        if mirror.fault is None:
            mirror.write_back()
            if not mirror.bound:
                residents.unlist(mirror)
                if not launch.spare or mirror not in launch.mirrors:
                    mirror.unload()
    return None


def _writes(launch: Launch, mirror: Mirror) -> bool:
    return any(place.mirror.current() is mirror for place in launch.written)


def bury(launch: Launch, ticket: Ticket) -> bool:
    """Do for a dropped job what can be done without its join, once it has ended."""
    if not ticket.done:
        return False
    for mirror in map(Mirror.current, launch.mirrors):
        mirror.jobs.discard(launch)
        if mirror.listed and not mirror.bound and not mirror.jobs:
            residents.orphan(mirror)
    spare, launch.spare = launch.spare, None
    if spare:
        plans.park(*spare)
    if launch.printed:
        print(launch.printed, end="")
    fault = launch.fault
    is_carried = fault is not None and any(m.will_raise(fault) for m in launch.mirrors)
    if fault is not None and fault.__traceback__ is None and not is_carried:
        warnings.warn(failed_unjoined(fault), GpuWarning, stacklevel=4)
    return True
