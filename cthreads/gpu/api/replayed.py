"""Calls that only launch kernels on resident arrays, replayed as graphs when they come again.

A replay is one submission, and allocates nothing. What is kept ends as soon as one of its arrays
leaves the device, and so keeps nothing of the caller's alive.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, ParamSpec

from cthreads.gpu.loaded_graph import LoadedGraph
from cthreads.gpu.mirror import Mirror
from cthreads.gpu.launch.devices import current_device
from cthreads.gpu.recorder import Recorder, current_recorder
from cthreads.gpu.residency import lock, residents
from cthreads.gpu.scratch import GpuScratch, mirror_of
from cthreads.gpu.steps import ScratchStep
from cthreads.rt import Device

P = ParamSpec("P")

MAX_KEPT = 256
MAX_KEPT_BYTES = 64 << 20
"""Of the scratch arrays that all kept calls have made."""


@dataclass(eq=False, slots=True)
class Repeat:
    mirrors: Sequence[Mirror]
    """Those of the arguments."""
    graph: LoadedGraph | None = None
    own: list[GpuScratch] = field(default_factory=list)
    is_too_large: bool = False

    @property
    def nbytes(self) -> int:
        return sum(mirror_of(scratch).nbytes for scratch in self.own)

    def record(self, call: Callable[[], object], device: Device) -> None:
        self.close()
        recorder = Recorder()
        try:
            call()
        finally:
            steps = recorder.stop()
        self.own = [step.scratch for step in steps if isinstance(step, ScratchStep)]
        self.graph = LoadedGraph("a repeated call", steps, device)

    def close(self) -> None:
        graph, self.graph, self.own = self.graph, None, []
        if graph is not None:
            graph.close()


def replayed(function: Callable[P, Any]) -> Callable[P, Any]:
    """For a function that, given a resident `out=`, returns it and only launches kernels.

    Its launches must follow from its arrays' shapes and types and from its other arguments.
    A profile is shown the single launches.
    """

    @wraps(function)
    def wrapper(*args: P.args, **options: P.kwargs) -> Any:
        out = options.get("out")
        if out is not None and current_recorder() is None:
            with lock:
                residents.do_chores()
                repeat = _earlier(function, args, options)
                if repeat is not None:
                    _replay(repeat, lambda: function(*args, **options))
                    return out
        return function(*args, **options)

    return wrapper


def _earlier(function: object, args: Sequence[object], options: dict[str, Any]) -> Repeat | None:
    """The entry of a call that has come before and can be replayed. A new one is noted."""
    parts: list[object] = []
    for value in (*args, *options.values()):
        if value is None or type(value) in (bool, int):
            parts.append((type(value), value))
        elif (mirror := _whole(value)) is not None:
            parts.append(mirror)
        else:
            return None
    device, kept = current_device(), residents.repeats
    if device.timeline is not None or isinstance(options["out"], int):  # else it has a mirror
        return None
    key = (function, device, *options, *parts)
    repeat: Repeat | None = kept.pop(key, None)
    kept[key] = repeat or Repeat([part for part in parts if isinstance(part, Mirror)])
    if len(kept) > MAX_KEPT:
        kept.pop(next(iter(kept))).close()
    return None if repeat is None or repeat.is_too_large else repeat


def _whole(value: object) -> Mirror | None:
    """The mirror of scratch, or of a bound array that is still as it was bound."""
    mirror = mirror_of(value) if type(value) is GpuScratch else residents.by_id.get(id(value))
    if mirror is None or not mirror.bound or isinstance(value, list | tuple):
        return None
    return mirror if mirror.has_same_shape() else None


def _replay(repeat: Repeat, call: Callable[[], object]) -> None:
    if is_new := repeat.graph is None or not repeat.graph.is_current():
        repeat.record(call, current_device())
    assert repeat.graph is not None
    repeat.graph.launch(1)
    if is_new:
        _keep_within_limit(repeat)


def _keep_within_limit(newest: Repeat) -> None:
    """Those that make way go back to single launches, or too many would be recorded in turn."""
    kept = [newest] if newest.nbytes > MAX_KEPT_BYTES else list(residents.repeats.values())
    excess = sum(repeat.nbytes for repeat in kept) - MAX_KEPT_BYTES
    for repeat in kept:  # the one used longest ago is first
        if excess > 0 and repeat.own:
            excess -= repeat.nbytes
            repeat.is_too_large = True
            repeat.close()
