"""The end of a call. To the rest of the runtime, a call is one launch on its arguments."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import Any

from cthreads.errors import VulkanDeviceLost
from cthreads.gpu.api.arena import GpuArena
from cthreads.gpu.arrays.device_array import DeviceArray
from cthreads.gpu.launch.job import Footprint, GpuJob, Run
from cthreads.gpu.schedules.results import Result


def enqueue(run: Run, name: str = "") -> None:
    """Give a run to its device, under the context's lock. A profile shows it if it has a name."""
    device = run.device
    try:
        device.enqueue(run, device.span("kernel", name) if device.timeline and name else None)
    finally:
        if run.ticket is not None:
            run.note_started()


class CallEnd(Run):
    """Follows a call's launches and does no work. It gathers their output and their first fault."""

    earlier: Sequence[Run] = ()
    """The launches that can fault or print."""
    own: Sequence[DeviceArray] = ()
    """The call's new arrays, which later calls use again."""
    host_error: Exception | None = None
    """What ended the host's steps, after all those launches."""

    def finish(self) -> None:
        faults = [run.fault for run in self.earlier if run.fault is not None]
        arguments = self.footprint.arrays if self.footprint else ()
        for array in self.own:
            array.fault = array.loss = None
        # An argument that was invalid before the call has a fault that is earlier than any here.
        invalid = (each for each in arguments if each.fault and each.fault not in faults)
        older = next(invalid, None)
        first = older.stored_fault() if older else next(iter(faults), self.host_error)
        self.fault = self.fault or first
        sound = next((k for k, run in enumerate(self.earlier) if run.fault), len(self.earlier))
        self.printed = "".join(run.printed for run in self.earlier[: sound + 1])
        self.pass_on_fault()


class FunctionJob(GpuJob):
    """A started call of a `@jit` function."""

    __slots__ = ("_arena", "_pending", "_value", "has_news")

    def __init__(self, run: Run, pending: Result | None, has_news: bool) -> None:
        self._run, self._pending, self._value = run, pending, None
        self._arena: GpuArena | None = None
        self.has_news = has_news
        """Whether it has a value, output, writes or an error that only a join can deliver."""

    def leave_on_device(self, arena: GpuArena | None) -> None:
        """Have its join download no bound array, and bind what it returns to `arena`, if any."""
        self._arena, run = arena, self._run
        if (old := run.footprint) is not None:
            run.footprint = Footprint(old.origin, old.arrays, old.unbound, old.written, old.reports)

    def abandon(self) -> None:
        """The caller has been interrupted, so its unbound arguments are to stay as they were."""
        run, self._pending = self._run, None
        with run.context.lock:
            for placement in run.footprint.written if run.footprint else ():
                if placement.link is not None and not (link := placement.link.current()).in_arena:
                    link.jobs.discard(run)
                    if not link.jobs:
                        link.release()

    def result(self) -> Any:
        """Join, and give what the function returned."""
        if self._pending is not None and self._pending.like is not None:
            with suppress(VulkanDeviceLost):  # which the join raises
                self._pending.copy_to_cuda()  # before the join, to switch to CUDA only once
        try:
            self.join()
        finally:
            if self._run.footprint is None and self._run.fault is not None:
                self._pending = None  # the traceback must not keep its arrays
        if (pending := self._pending) is not None:
            self._value = pending.value(self._arena, self._run.title)
            self._pending = None
        return self._value

    def __await__(self) -> Generator[Any, None, Any]:
        yield from super().__await__()
        return self.result()
