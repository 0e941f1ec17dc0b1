"""Recording launches as the steps of a graph, in place of running them.

A step keeps its arguments, so that it can find them again after they have moved on the device, as
they do when they are bound again or the device is restarted.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from threading import get_ident
from typing import Any, NoReturn

from cthreads.abi import Extent
from cthreads.errors import GpuInvalidArgument
from cthreads.gpu.arguments.resolve import lent_again
from cthreads.gpu.arrays.device_array import DeviceArray
from cthreads.gpu.arrays.placement import Placement, binding_size
from cthreads.gpu.arrays.scratch import GpuScratch, storage_of
from cthreads.gpu.context import Context
from cthreads.gpu.launch.bind import BoundLaunch, bind
from cthreads.gpu.launch.job import GpuJob
from cthreads.gpu.launch.specialize import Launcher, Variant, Version
from cthreads.rt import Device, Work

MAX_STEPS = 10_000_000

innermost: ContextVar[Recorder | None] = ContextVar("cthreads_recorder", default=None)
"""A task or thread started in the block inherits it, so ask `current_recorder` if it is set."""


@dataclass(frozen=True, eq=False, slots=True)
class LaunchStep:
    launcher: Launcher
    arguments: tuple[Any, ...]
    launch: BoundLaunch
    """Only its arrays count here. Later launches change its values, so the step has a copy."""
    variant: Variant
    extent: Extent
    numbers: tuple[Any, ...]
    constants: dict[int, bytes]
    """By their index, the arrays that are frozen as scalars are: structs, and empty arrays."""

    @property
    def placements(self) -> list[Placement]:
        return [each for k, each in enumerate(self.launch.placements) if k not in self.constants]

    @property
    def arrays(self) -> list[DeviceArray]:
        return [placement.array for placement in self.placements]

    def work(self, device: Device) -> Work:
        layout, bindings = self.launch.layout, self.launch.bindings or ()
        arrays = tuple(self.constants.get(k, binding) for k, binding in enumerate(bindings))
        integers, scalars = layout.integers_of(list(self.numbers)), layout.pack(*self.numbers)
        return device.dispatch(self.variant.executable, arrays, self.extent, integers, scalars)

    @property
    def _resident(self) -> list[int]:
        return [k for k in range(len(self.launch.placements)) if k not in self.constants]

    def has_stayed(self) -> bool:
        """Whether its arrays are where they were."""
        placements, bindings = self.launch.placements, self.launch.bindings or ()
        return all(placements[k].array.block is bindings[k][0] for k in self._resident)

    def moved_to(self, context: Context, device: Device) -> LaunchStep:
        """This step, with its arrays where they are now."""
        old = self.launch
        if self.has_stayed() and old.device is device:
            return self
        arguments = tuple(map(lent_again, self.arguments))
        new = BoundLaunch(old.version, arguments, device)
        for index in self._resident:
            was, now = old.placements[index], new.placements[index]
            used = f"{old.array_parameter(index).subject} was recorded with {was.array.subject}"
            if not now.is_resident or now.array.arena is not was.array.arena:
                raise GpuInvalidArgument(
                    f"{used}, but its arena was released or the name was bound to something "
                    "else: record a new graph"
                )
            if (now.shape, now.strided) != (was.shape, was.strided) or new.layout is not old.layout:
                raise GpuInvalidArgument(
                    f"{used}, but the kernel's arrays were bound again with another shape or "
                    "type: record a new graph"
                )
        executable = device.load(self.variant.executable.program)
        new.variant = variant = self.variant._replace(executable=executable)
        _load(new, context)
        return replace(self, arguments=arguments, launch=new, variant=variant)


@dataclass(frozen=True, eq=False, slots=True)
class ScratchStep:
    """A scratch array made while recording. Each pass starts it afresh, with no fault."""

    scratch: GpuScratch
    is_zeroed: bool

    @property
    def array(self) -> DeviceArray:
        return storage_of(self.scratch)[0]

    def work(self, device: Device) -> Work:
        array = self.array
        assert array.block is not None  # a launch uses it, and has loaded it
        if not self.is_zeroed:
            return Work.joined(())
        return device.fill((array.block, 0, binding_size(array.nbytes)))


Step = LaunchStep | ScratchStep


class Recorder:
    """Takes this thread's launches, while it is `innermost` and until `stop`."""

    arena: Any = None
    """If set, the `GpuArena` in which all scratch counts as resident meanwhile."""
    start_graph: Callable[[Any], object] | None = None
    """If set, it takes a `LoadedGraph` in place of that graph's launches."""

    def __init__(self, allows_transfers: bool = True) -> None:
        self.allows_transfers = allows_transfers
        """Whether arrays that no step uses yet may be bound, pushed or read meanwhile."""
        self.steps: list[Step] = []
        self.made: list[ScratchStep] = []
        """The scratch arrays that were made for it."""
        self.versions: set[tuple[Launcher, Version]] = set()
        """Of the whole functions that have added their launches."""
        self.context: Context | None = None
        self._device_name = ""
        self.used: set[DeviceArray] = set()
        self.thread: int | None = get_ident()
        self.outer = current_recorder()

    def stop(self) -> list[Step]:
        self.thread, steps, used = None, self.steps, self.used
        self.steps, self.made, self.used = [], [], set()
        innermost.set(current_recorder())
        return [step for step in steps if isinstance(step, LaunchStep) or step.array in used]

    def launch(self, launcher: Launcher, args: tuple[Any, ...], grid: Any, force: bool) -> GpuJob:
        def record(launch: BoundLaunch, context: Context, arguments: tuple[Any, ...]) -> None:
            assert launch.variant is not None
            self._check_device(context)
            constants = {
                index: _constant(launch, index)
                for index, placement in enumerate(launch.placements)
                if not placement.is_resident
            }
            _load(launch, context)
            frozen = launch.variant, launch.extent, tuple(launch.numbers), constants
            step = LaunchStep(launcher, arguments, launch, *frozen)
            self.add([] if 0 in launch.extent else [step], context)

        bind(launcher, args, grid, record, force, may_cache=False)
        return RecordedJob(f"kernel {launcher.name}")

    def add_scratch(self, scratch: GpuScratch, is_zeroed: bool) -> None:
        self.steps.append(step := ScratchStep(scratch, is_zeroed))
        self.made.append(step)

    def add(self, steps: Sequence[Step], context: Context, times: int = 1) -> None:
        self._check_device(context)
        if len(self.steps) + len(steps) * times > MAX_STEPS:
            raise GpuInvalidArgument(
                f"a graph can hold at most {MAX_STEPS:,} launches, not "
                f"{len(self.steps) + len(steps) * times:,}: repeat the outer graph with times="
            )
        self.context, self._device_name = context, _name_of(context)
        self.steps += list(steps) * times
        for step in steps if times else ():
            self.used.update(step.arrays if isinstance(step, LaunchStep) else [step.array])

    def _check_device(self, context: Context) -> None:
        if self.context not in (None, context):
            raise GpuInvalidArgument(
                f"this graph is recorded on {self._device_name}, so it cannot take a "
                f"launch on {_name_of(context)}"
            )


def _name_of(context: Context) -> str:
    assert context.device is not None
    return f"device {context.device.info.index} ({context.device.info})"


def _constant(launch: BoundLaunch, index: int) -> bytes:
    """The contents of an argument that is not resident, if a graph can freeze them."""
    placement, parameter = launch.placements[index], launch.array_parameter(index)
    if not placement.count:
        return b""
    assert launch.variant is not None and placement.link is not None
    if parameter.form != "box" or index in launch.variant.writes:
        cure = "to change it, pass it in a list bound" if parameter.form == "box" else "bind it"
        raise GpuInvalidArgument(
            f"{parameter.subject} is not resident, so a graph cannot record it: "
            f"{cure} in a GpuArena"
        )
    placement.array.check_valid()
    return bytes(placement.link.contents())


def _load(launch: BoundLaunch, context: Context) -> None:
    try:
        launch.load(context)
    finally:
        launch.free_uploads()  # the constants, which the command list will hold


def current_recorder() -> Recorder | None:
    recorder = innermost.get()
    while recorder is not None and recorder.thread != get_ident():
        recorder = recorder.outer
    return recorder


def refuse_if_recorded(action: str, arrays: Sequence[DeviceArray]) -> None:
    """A transfer cannot be recorded, and run now it would come before the launches above it."""
    recorder = current_recorder() if innermost.get() else None
    while recorder is not None:
        if not recorder.allows_transfers:
            raise GpuInvalidArgument(f"cannot {action} while a replayed function is recorded")
        for array in arrays:
            if array in recorder.used:
                raise GpuInvalidArgument(
                    f"cannot {action} {array.subject} while a graph that uses it is being "
                    "recorded: its launches have not run, so do this after the block"
                )
        recorder = recorder.outer


class RecordedJob(GpuJob):
    """Stands for a launch that has not run, and that may run many times."""

    __slots__ = ("_title",)

    def __init__(self, title: str) -> None:
        self._title = title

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
