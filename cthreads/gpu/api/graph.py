"""`GpuGraph`: launches that are recorded once and replayed as one."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from types import TracebackType
from typing import Any, Self

from cthreads.errors import GpuArgumentTypeError, GpuInvalidArgument, GpuUseAfterDestroy
from cthreads.gpu.context import Context
from cthreads.gpu.launch.devices import current_context
from cthreads.gpu.launch.job import GpuJob
from cthreads.gpu.launch.loaded_graph import LoadedGraph, move_steps
from cthreads.gpu.launch.recording import (
    LaunchStep,
    RecordedJob,
    Recorder,
    Step,
    current_recorder,
    innermost,
)


class GpuGraph:
    """Records this thread's launches over resident arrays, without running them.

        with GpuGraph() as graph:
            gpu(step, dt, a, b)
            gpu(step, dt, b, a)
        graph.launch(times=500).join()

    Scalars and grids are frozen as they are recorded. Arrays are read when the graph runs.
    """

    _loaded: LoadedGraph | None = None

    def __init__(self) -> None:
        self._recorder: Recorder | None = None
        self._refusal = "has recorded nothing: launch kernels in `with GpuGraph() as graph:`"
        self._steps: Sequence[Step] = ()
        self._title = ""
        self._context: Context | None = None

    def __enter__(self) -> Self:
        if self._recorder is not None:
            raise GpuInvalidArgument("a GpuGraph records only once: make a new one")
        self._recorder = Recorder()
        self._refusal = "is still recording: launch it after its `with` block"
        try:
            innermost.set(self._recorder)
        except BaseException:  # Ctrl-C, after which no `__exit__` would come
            self._recorder.stop()
            raise
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        assert self._recorder is not None
        self._recorder.thread = None  # first, so that Ctrl-C cannot leave it recording
        steps = self._recorder.stop()
        if kind is not None:
            self._refusal = f"is incomplete, since {kind.__name__} ended its block: record another"
            return
        count = sum(isinstance(step, LaunchStep) for step in steps)
        self._title = "1 launch" if count == 1 else f"{count} launches"
        self._steps, self._context, self._refusal = steps, self._recorder.context, ""

    def launch(self, times: int = 1) -> GpuJob:
        """Run the recorded launches `times` times over, in order with all other launches.

        While another graph is recording, they are added to that graph instead.
        """
        times = _checked_times(times)
        if self._refusal:
            raise GpuInvalidArgument(f"this GpuGraph {self._refusal}")
        context = self._context or current_context()
        loaded = self._loaded
        if loaded is None or loaded.device is not context.device:
            self._load_programs(context)
        with context.lock:
            device = context.enter()
            if (recorder := current_recorder()) is not None:
                if self._steps:
                    recorder.add(move_steps(self._steps, context, device), context, times)
                return RecordedJob(f"a graph of {self._title}")
            loaded = self._loaded
            if loaded is None or not loaded.is_cached or loaded.device is not device:
                self._steps = move_steps(self._steps, context, device)
                self._loaded = loaded = LoadedGraph(self._title, self._steps, context, device)
                context.cache.add(loaded)
            if not times:
                loaded.runner.encode()
                return LoadedGraph("0 launches", (), context, device).launch(1)
            return loaded.launch(times)

    def _load_programs(self, context: Context) -> None:
        """A restarted device must compile them again, which is not done under the lock."""
        with context.lock:
            device = context.enter()
        launches = [step for step in set(self._steps) if isinstance(step, LaunchStep)]
        with suppress(GpuUseAfterDestroy):  # another thread has shut it down again
            for each in {s.variant.executable for s in launches if s.launch.device is not device}:
                device.load(each.program)

    def __del__(self) -> None:
        if self._loaded is not None and self._context is not None and not sys.is_finalizing():
            self._context.run_or_defer(partial(self._context.cache.discard, self._loaded))

    def __reduce__(self) -> str:
        raise GpuArgumentTypeError("a GpuGraph cannot be copied or pickled: record another")

    def __repr__(self) -> str:
        return f"<GpuGraph of {self._title}>" if self._title else "<GpuGraph, not recorded>"


def is_recording() -> bool:
    """Whether this thread's launches are being recorded, so that it cannot wait for results."""
    return current_recorder() is not None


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
