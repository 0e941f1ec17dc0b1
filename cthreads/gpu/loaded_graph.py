"""A graph on its device, for as long as its arrays stay where they are.

To the rest of the runtime it is one launch that uses all its steps' arrays. Used under the
residency lock.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from cthreads.gpu.launch.job import GpuJob, Launch
from cthreads.gpu.placement import check_structs_apart
from cthreads.gpu.steps import LaunchStep, ScratchStep, Step
from cthreads.rt import Device, Ticket


class LoadedGraph:
    def __init__(self, title: str, steps: Sequence[Step], device: Device) -> None:
        self._title, self._device = title, device
        self._blocks = {mirror: mirror.block for step in steps for mirror in step.mirrors}
        self._mirrors = list(self._blocks)
        places = {(p.mirror, p.view and p.view.layout): p for step in steps for p in step.written}
        self._written = list(places.values())
        self._own = [step.mirrors[0] for step in steps if isinstance(step, ScratchStep)]
        self._reports = any(isinstance(s, LaunchStep) and s.variant.reports for s in steps)
        self._has_structs = any(mirror.members for mirror in self._mirrors)
        kernels = dict.fromkeys(s.variant.program.name for s in steps if isinstance(s, LaunchStep))
        self._name = f"{title} of {', '.join(kernels)}" if kernels else title
        self._replay = device.record([work for step in steps if (work := step.work())])

    def is_current(self) -> bool:
        return self._device.is_usable and all(m.block is b for m, b in self._blocks.items())

    def launch(self, times: int) -> GpuJob:
        """Start at least one pass. Once a fault has been seen, no more are started."""
        self._check_hosts()
        device = self._device
        launch = Launch(f"of {self._title}", device, self._mirrors, self._written, kind="graph")
        before, left, report = device.latest, times, partial(self._report, launch)
        span = device.span("graph", self._name)
        try:
            while left and launch.fault is None:
                ticket, count = device.replay(self._replay, left, report, span)
                left -= count
            self._note_writes(ticket)
        except BaseException:
            if device.latest is not before:  # some passes have started
                self._note_writes(device.latest)
            raise
        return GpuJob(launch, ticket, self._reports)

    def _check_hosts(self) -> None:
        for mirror in self._mirrors:
            if not mirror.has_same_shape():
                mirror.check_host()
        if self._has_structs:
            check_structs_apart(self._mirrors, [place.mirror for place in self._written])

    def _note_writes(self, ticket: Ticket) -> None:
        for place in self._written:
            place.mirror.note_write(place)
            place.mirror.writer = ticket

    def _report(self, launch: Launch, fault: Exception | None, printed: str) -> None:
        """Called for each submission. What follows a fault is only its echo."""
        if launch.fault is None:
            for mirror in self._own:
                mirror.fault = mirror.loss = None
            launch.report(fault, launch.printed + printed)

    def close(self) -> bool:
        self._device.discard(self._replay)
        return True
