"""Running recorded steps. To the rest of the runtime they are one launch that uses all arrays."""

from __future__ import annotations

from collections.abc import Sequence

from cthreads.gpu.arguments.resolve import check_structs_apart
from cthreads.gpu.arrays.device_array import DeviceArray
from cthreads.gpu.context import Cached, Context
from cthreads.gpu.launch.job import Footprint, GpuJob, Run
from cthreads.gpu.launch.recording import LaunchStep, ScratchStep, Step
from cthreads.rt import Device, Task, Work


def move_steps(steps: Sequence[Step], context: Context, device: Device) -> list[Step]:
    """The steps, with their arrays where they are now. The caller holds the lock."""
    launches = [step for step in dict.fromkeys(steps) if isinstance(step, LaunchStep)]
    moved: dict[Step, Step] = {step: step.moved_to(context, device) for step in launches}
    return [moved.get(step, step) for step in steps]


class LoadedGraph(Cached):
    """A graph on its device, while it `is_cached`. Its callers hold the context's lock."""

    def __init__(self, title: str, steps: Sequence[Step], context: Context, device: Device) -> None:
        works = {step: step.work(device) for step in dict.fromkeys(steps)}
        launches = [step for step in works if isinstance(step, LaunchStep)]
        owners = {each.array: each.link for step in launches for each in step.placements}
        written = {
            (each.array, each.view and each.view.layout): each
            for step in launches
            for each in step.launch.written(step.variant.writes)
        }
        executables = [step.variant.executable for step in launches]
        self.arrays = list(owners)
        self.footprint = Footprint(
            (f"graph of {title}", context, device),
            list(owners),
            [link for link in owners.values() if link],
            list(written.values()),
            any(each.can_fault or each.can_print for each in executables),
        )
        self.executables = set(executables)
        self._own = [step.array for step in works if isinstance(step, ScratchStep)]
        self._has_structs = any(link.members for link in self.footprint.links)
        kernels = dict.fromkeys(each.program.name for each in executables)
        self._name = f"{title} of {', '.join(kernels)}" if kernels else title
        self.device, self.runner = device, device.pass_runner([works[step] for step in steps])

    def launch(self, times: int) -> GpuJob:
        return GpuJob(self.start(times))

    def start(self, times: int) -> Run:
        """Start at least one pass. Once a fault has been seen, no more are started."""
        footprint, device = self.footprint, self.device
        for link in footprint.links:
            if not link.has_same_shape():
                link.check_host()
        if self._has_structs:
            check_structs_apart(footprint.links, [each.link for each in footprint.written])
        run = _GraphRun(self.runner.work, footprint, self._own)
        span = device.span("graph", self._name) if device.timeline else None
        try:
            if times == 1 and self.runner.fits_a_batch:
                device.enqueue(run, span)
            else:
                while times and run.fault is None:
                    times -= self.runner.start(times, run.new_piece, span)
                    run.starts += 1
            run.note_started()
        except BaseException:
            run.note_started()
            raise
        return run

    def close(self) -> None:
        self.runner.close()


class _GraphRun(Run):
    """The device gets one short pass whole, and the rest in pieces: some passes, or part of one."""

    starts = 0
    _last_piece: _Piece | None = None
    _faulty_start = -1

    def __init__(self, work: Work, footprint: Footprint, own: Sequence[DeviceArray]) -> None:
        super().__init__(work, None, footprint)
        self._own = own

    def new_piece(self, work: Work) -> Task:
        self._take_ticket()
        self._last_piece = _Piece(work, self)
        return self._last_piece

    def _take_ticket(self) -> None:
        if self._last_piece is not None:
            self.ticket, self._last_piece = self._last_piece.ticket or self.ticket, None

    def note_started(self) -> None:
        self._take_ticket()
        if self.ticket is not None:
            super().note_started()

    def finish_piece(self, piece: _Piece) -> None:
        """Faults and output after the pass that first failed follow from it, and are dropped."""
        if self.fault is None or piece.start == self._faulty_start:
            self.printed, piece.printed = self.printed + piece.printed, ""
        if self.fault is None:
            self._forget_earlier_faults()
            self.fault, self._faulty_start = piece.fault, piece.start
        super().finish()

    def finish(self) -> None:
        self._forget_earlier_faults()
        super().finish()

    def _forget_earlier_faults(self) -> None:
        """The scratch arrays that the graph makes are new at each pass."""
        for array in self._own:
            array.fault = array.loss = None


class _Piece(Task):
    def __init__(self, work: Work, run: _GraphRun) -> None:
        self.work, self.scalars, self._run, self.start = work, None, run, run.starts

    def finish(self) -> None:
        self._run.finish_piece(self)
