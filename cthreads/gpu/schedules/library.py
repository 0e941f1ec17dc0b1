"""A `call` step: runs `gpu()` or an algorithm as part of a whole function's call.

The callee is ordinary Python, and is given arrays of the device. It sees a graph being recorded,
so it cannot wait. Its launches become the call's own, and so do their faults. A `@replayed` callee
that meets the same arrays again starts them as one graph.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import Any

from cthreads.abi import Step
from cthreads.abi.templates import filled
from cthreads.errors import excerpts
from cthreads.gpu.api.arena import GpuArena
from cthreads.gpu.arrays.scratch import GpuScratch, loan_of, storage_of
from cthreads.gpu.launch.job import GpuJob
from cthreads.gpu.launch.recording import RecordedJob, Recorder, innermost
from cthreads.gpu.launch.specialize import Launcher
from cthreads.gpu.schedules.arrays import Array

Start = Callable[[Launcher, tuple[Any, ...], Any], object]


class Forwarder(Recorder):
    """Hands each launch to `start`.

    An algorithm takes its scratch from `arena`, which a simulation has not. `recorder` gives what
    is recording the call's launches, if anything is.
    """

    def __init__(
        self,
        start: Start,
        arena: GpuArena | None = None,
        recorder: Callable[[], Recorder | None] = lambda: None,
    ) -> None:
        super().__init__(allows_transfers=False)
        self.arena, self._start, self._recorder = arena, start, recorder

    def launch(self, launcher: Launcher, args: tuple[Any, ...], grid: Any, force: bool) -> GpuJob:
        self._start(launcher, args, grid)
        return RecordedJob(f"kernel {launcher.name}")

    def add_scratch(self, scratch: GpuScratch, is_zeroed: bool) -> None:
        if (recorder := self._recorder()) is not None:
            recorder.add_scratch(scratch, is_zeroed)


def call_library(
    step: Step,
    operands: Sequence[Any],
    objects: Sequence[object],
    forwarder: Forwarder,
    stand_in: Callable[[Any], Any] = lambda function: function,
) -> None:
    """A simulation gives what it runs in place of the callee."""
    bases: dict[object, GpuScratch] = {}

    def as_scratch(array: Array) -> GpuScratch:
        """Views of one memory get one `base`, by which an algorithm sees that they overlap."""
        scratch = array.scratch
        storage, strided = storage_of(scratch)
        base = bases.setdefault(storage, own := scratch.base or scratch)
        return scratch if base is own else GpuScratch(storage, strided, base, loan_of(scratch))

    def forwarded() -> None:
        innermost.set(forwarder)
        stand_in(function)(*args, **keywords)

    template = json.loads(step.details[0])
    function, args, keywords = filled(template, iter(operands), objects, lambda n: n, as_scratch)
    try:
        copy_context().run(forwarded)  # in a copy, so that Ctrl-C cannot leave it forwarding
    except Exception as error:
        error.add_note(excerpts(step.frames))
        raise
