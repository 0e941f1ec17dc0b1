"""The graph that this thread is recording, if any. It takes the launches in place of the device."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Sequence
from contextvars import ContextVar
from threading import get_ident
from typing import Any, NoReturn

from cthreads.errors import GpuInvalidArgument
from cthreads.gpu.launch.job import GpuJob
from cthreads.gpu.mirror import Mirror
from cthreads.gpu.launch.devices import current_device
from cthreads.gpu.residency import lock, residents
from cthreads.gpu.steps import ScratchStep, Step, launch_step
from cthreads.gpu.variants import Launcher
from cthreads.rt import Device

innermost: ContextVar[Recorder | None] = ContextVar("cthreads_recorder", default=None)
"""A task or thread started in the block inherits it, so ask `current_recorder` if it is set."""


class Recorder:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.device: Device | None = None
        self.used: set[Mirror] = set()
        """The arrays of its launches."""
        self.thread: int | None = get_ident()
        self.outer = current_recorder()
        innermost.set(self)

    def stop(self) -> list[Step]:
        steps = [
            s for s in self.steps if not isinstance(s, ScratchStep) or s.mirrors[0] in self.used
        ]
        self.thread, self.steps, self.used = None, [], set()
        innermost.set(current_recorder())
        return steps

    def launch(self, launcher: Launcher, args: tuple[Any, ...], grid: Any, force: bool) -> GpuJob:
        with lock:
            device = current_device()
            residents.do_chores()
            self._check_device(device)
            step = launch_step(launcher, args, grid, force, device)
            self.add([] if 0 in step.extent else [step], device)
        return RecordedJob(f"kernel {launcher.name}")

    def add(self, steps: Sequence[Step], device: Device) -> None:
        self._check_device(device)
        self.device = device
        self.steps += steps
        for step in steps:
            self.used.update(step.mirrors)

    def _check_device(self, device: Device) -> None:
        if self.device is not None and self.device.info.index != device.info.index:
            own, other = self.device.info, device.info
            raise GpuInvalidArgument(
                f"this graph is recorded on device {own.index} ({own}), so it cannot take a "
                f"launch on device {other.index} ({other})"
            )


def current_recorder() -> Recorder | None:
    recorder = innermost.get()
    while recorder is not None and recorder.thread != get_ident():
        recorder = recorder.outer
    return recorder


def refuse_if_recorded(action: str, mirrors: Iterable[Mirror]) -> None:
    """A transfer cannot be recorded, and run now it would come before the launches above it."""
    for mirror in mirrors if innermost.get() else ():
        recorder = current_recorder()
        while recorder is not None:
            if mirror in recorder.used:
                raise GpuInvalidArgument(
                    f"cannot {action} {mirror.subject} while a graph that uses it is being "
                    "recorded: its launches have not run, so do this after the block"
                )
            recorder = recorder.outer


class RecordedJob(GpuJob):
    """Stands for a launch that has not run, and that may run many times."""

    __slots__ = ("_title",)

    def __init__(self, title: str) -> None:
        self._title, self._joined = title, True

    def wait(self, timeout: float | None = None) -> NoReturn:
        raise GpuInvalidArgument(
            f"this launch of {self._title} was recorded in a graph, not run: "
            "join the job that the graph's launch() returns"
        )

    def join(self, download: bool = True, timeout: float | None = None) -> NoReturn:
        self.wait()

    def __await__(self) -> Generator[Any, None, None]:
        self.wait()

    def __repr__(self) -> str:
        return f"<GpuJob of {self._title}, recorded>"
