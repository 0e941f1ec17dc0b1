"""`GpuGraph`: launches that are recorded once and replayed as one."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from types import TracebackType
from typing import Any, Self

from cthreads.errors import GpuArgumentTypeError, GpuInvalidArgument
from cthreads.gpu.launch.job import GpuJob
from cthreads.gpu.loaded_graph import LoadedGraph
from cthreads.gpu.launch.devices import current_device, use_device
from cthreads.gpu.recorder import RecordedJob, Recorder, current_recorder
from cthreads.gpu.residency import lock, residents
from cthreads.gpu.steps import LaunchStep, Step
from cthreads.rt import Device


class GpuGraph:
    """Records this thread's launches over resident arrays, without running them.

        with GpuGraph() as graph:
            gpu(step, dt, a, b)
            gpu(step, dt, b, a)
        graph.launch(times=500).join()

    Scalars and grids are frozen as they are recorded. Arrays are read when the graph runs.
    """

    def __init__(self) -> None:
        self._recorder: Recorder | None = None
        self._refusal = "has recorded nothing: launch kernels in `with GpuGraph() as graph:`"
        self._steps: Sequence[Step] = ()
        self._title = ""
        self._device: Device | None = None
        self._loaded: LoadedGraph | None = None

    def __enter__(self) -> Self:
        if self._recorder is not None:
            raise GpuInvalidArgument("a GpuGraph records only once: make a new one")
        self._recorder = Recorder()
        self._refusal = "is still recording: launch it after its `with` block"
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        assert self._recorder is not None
        steps = self._recorder.stop()
        if kind is not None:
            self._refusal = f"is incomplete, since {kind.__name__} ended its block: record another"
            return
        count = sum(isinstance(step, LaunchStep) for step in steps)
        self._title = f"{count} launch{'es' * (count != 1)}"
        self._steps, self._device, self._refusal = steps, self._recorder.device, ""

    def launch(self, times: int = 1) -> GpuJob:
        """Run the recorded launches `times` times over, in order with all other launches.

        While another graph is recording, they are added to that graph instead.
        """
        times = _checked_times(times)
        if self._refusal:
            raise GpuInvalidArgument(f"this GpuGraph {self._refusal}")
        with lock:
            residents.do_chores()
            if (recorder := current_recorder()) is not None:
                if self._steps:
                    device = self._open_device()
                    recorder.add(self._steps_on(device) * times, device)
                return RecordedJob(f"a graph of {self._title}")
            if self._loaded is None or not self._loaded.is_current():
                self._unload()
                device = self._open_device()
                self._steps = self._steps_on(device)
                self._loaded = LoadedGraph(self._title, self._steps, device)
            return self._loaded.launch(times) if times else _idle_job(self._open_device())

    def _open_device(self) -> Device:
        """The device that it was recorded on, started again if it was shut down."""
        if self._device is None:
            return current_device()
        with use_device(self._device.info.index):
            return current_device()

    def _steps_on(self, device: Device) -> list[Step]:
        moved = {step: step.on(device) for step in dict.fromkeys(self._steps)}
        return [moved[step] for step in self._steps]

    def _unload(self) -> None:
        if self._loaded is not None:
            loaded, self._loaded = self._loaded, None
            loaded.close()

    def __del__(self) -> None:
        if self._loaded is not None and not sys.is_finalizing():
            residents.soon(self._loaded.close)

    def __reduce__(self) -> str:
        raise GpuArgumentTypeError("a GpuGraph cannot be copied or pickled: record another")

    def __repr__(self) -> str:
        return f"<GpuGraph of {self._title}>" if self._title else "<GpuGraph, not recorded>"


def _idle_job(device: Device) -> GpuJob:
    empty = LoadedGraph("0 launches", (), device)
    try:
        return empty.launch(1)
    finally:
        empty.close()


def _checked_times(times: Any) -> int:
    try:
        if isinstance(times, bool):
            raise TypeError
        count = operator.index(times)
    except TypeError:
        raise GpuArgumentTypeError(f"times must be an int, not {times!r}") from None
    if count < 0:
        raise GpuInvalidArgument(f"times cannot be negative: {count}")
    return count
