"""One call of a whole function on a device: what each of its schedule's steps does there."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from operator import itemgetter
from typing import Any

from cthreads.abi import Step
from cthreads.errors import GpuCompileError, GpuInvalidArgument, VulkanOutOfMemory, excerpts
from cthreads.gpu.arrays.device_array import DeviceArray
from cthreads.gpu.arrays.scratch import storage_of
from cthreads.gpu.context import Context
from cthreads.gpu.launch.bind import BoundLaunch, bind
from cthreads.gpu.launch.job import Footprint, GpuJob
from cthreads.gpu.launch.recording import RecordedJob, Recorder, current_recorder, innermost
from cthreads.gpu.schedules import limits
from cthreads.gpu.schedules.arrays import (
    MAX_ELEMENTS,
    Array,
    Temporary,
    arguments_of,
    as_kernel_arguments,
    no_room_for,
)
from cthreads.gpu.schedules.job import CallEnd, FunctionJob, enqueue
from cthreads.gpu.schedules.launches import Launches, Stopped
from cthreads.gpu.schedules.library import Forwarder, call_library
from cthreads.gpu.schedules.loaded import FunctionLauncher, numbers_of, schedule_of
from cthreads.gpu.schedules.repetition import RepeatedRounds
from cthreads.gpu.schedules.replay import Trace, replay
from cthreads.gpu.schedules.results import Result, downloaded
from cthreads.gpu.schedules.workspace import Workspace, borrow_workspace, return_workspace
from cthreads.rt import Work


def start_call(
    launcher: FunctionLauncher, values: tuple[Any, ...], grid: Any, force: bool
) -> GpuJob:
    begun = bind(launcher, values, grid, _replayed_or_new, force, launcher.may_cache)
    return begun.run(launcher) if isinstance(begun, Call) else begun


def _replayed_or_new(
    launch: BoundLaunch, context: Context, values: tuple[Any, ...]
) -> GpuJob | Call:
    """A profile or a graph is given the launches themselves."""
    assert launch.device is not None
    if launch.device.timeline or (innermost.get() and current_recorder()):
        return Call(launch, context, values)
    return replay(launch, context, values) or Call(launch, context, values)


class Call:
    """A `host_code.Backend`. It is made under the context's lock, and runs without it."""

    def __init__(self, launch: BoundLaunch, context: Context, values: Sequence[Any]) -> None:
        assert launch.device is not None
        self._launch, self._context, self._device = launch, context, launch.device
        self._schedule = schedule_of(launch)
        self._launches = Launches(
            launch, context, launch.device, has_call_steps=self._schedule.schedule.has_call_steps
        )
        if self._launches.outer is not None:
            _check_recordable(launch)
        launch.written(self._schedule.schedule.writes)  # which refuses a read-only array
        try:
            launch.upload(context)
        except BaseException:
            launch.free_uploads()
            raise
        # Another thread's call may give the bound launch other values once the lock is free.
        self._numbers, self._arguments = numbers_of(launch), arguments_of(launch, values)
        self._limits = limits.in_force(limits.of_device(self._device.info))
        self._trace = Trace(launch, self._arguments)
        self._workspace: Workspace | None = None
        self._own: dict[DeviceArray, None] = {}
        self._result: Result | None = None
        self._serial_work: dict[int, tuple[Step, float]] = {}
        self._parallel_work = 0.0

    def run(self, launcher: FunctionLauncher) -> GpuJob:
        """Take the steps. The function's own exception is left for the job to raise."""
        if self._launches.outer is not None:
            return self._record(self._launches.outer, launcher)
        try:
            error = self._take_steps()
            if self._serial_work and error is None:
                step, work = max(self._serial_work.values(), key=itemgetter(1))
                self._schedule.warn_if_serial(step, work, self._parallel_work)
        except BaseException as interruption:
            self._end(self._left_by(interruption)).abandon()
            raise
        return self._end(error)

    def _take_steps(self) -> Exception | None:
        try:
            self._schedule.code(self, self._numbers, self._arguments)
        except Stopped as stop:
            self._trace.give_up()
            return stop.error
        return None

    # The steps

    def allocate(self, step: Step, shape: tuple[int, ...]) -> Array:
        if prod(shape) > MAX_ELEMENTS:
            raise Stopped(no_room_for(step, shape))
        workspace = self._arena()
        try:
            array = Temporary(workspace.take(shape, step.details[0]), workspace)
        except (GpuInvalidArgument, VulkanOutOfMemory):
            raise Stopped(no_room_for(step, shape)) from None
        self._own[storage_of(array.scratch)[0]] = None
        self._trace.note_array(step, shape, array)
        return array

    def _arena(self) -> Workspace:
        if self._workspace is None:  # a graph keeps its arrays for itself
            is_recorded = self._launches.outer is not None
            self._workspace = Workspace(None) if is_recorded else borrow_workspace(self._context)
        return self._workspace

    def view(self, step: Step, array: Array, numbers: tuple[int, ...]) -> Array:
        try:
            view = array.view(step, numbers)
        except ValueError as error:
            raise Stopped(error) from None
        self._trace.note_array(step, (array.serial, numbers), view)
        return view

    def launch(
        self, step: Step, grid: tuple[int, ...], work: float, arguments: tuple[Any, ...]
    ) -> None:
        if 0 in grid:
            return
        number, _, why_serial = step.details
        if why_serial:
            self._serial_work[number] = step, self._serial_work.get(number, (step, 0.0))[1] + work
        else:
            self._parallel_work += work
        try:
            launcher = self._schedule.launchers[number]
            started = self._launches.start(launcher, as_kernel_arguments(arguments), grid)
        except GpuCompileError as error:
            raise self._schedule.with_fix(error) from None
        self._trace.note_launch(step, grid, arguments, started)

    def fetch(self, step: Step, array: Array) -> Sequence[Any]:
        if self._launches.outer is not None:
            raise GpuInvalidArgument(
                f"{self._schedule.name} waits for a number from the device here, so a graph "
                f"cannot record it\n{excerpts(step.frames)}"
            )
        self._launches.log = None
        self._trace.give_up()
        numbers: list[Any] = downloaded(array.scratch).tolist()
        self._launches.wait_for_faults()
        if (fault := storage_of(array.scratch)[0].fault) is not None:
            raise Stopped(fault)
        return numbers

    def call(self, step: Step, operands: tuple[Any, ...]) -> None:
        self._trace.give_up()
        launches = self._launches
        forwarder = Forwarder(launches.start, self._arena(), lambda: launches.log or launches.outer)
        if launches.log is None and launches.outer is None:
            forwarder.start_graph = launches.start_graph
        try:
            call_library(step, operands, self._schedule.objects, forwarder)
        except (GpuInvalidArgument, TypeError, ValueError) as error:  # it has refused its arguments
            raise Stopped(error) from None

    def result(self, step: Step, operands: tuple[Any, ...]) -> None:
        self._result = Result(step, operands, self._schedule.objects, self._launch.cuda_argument)
        self._trace.note_result(step, operands)

    def limit(self, step: Step) -> float:
        return self._limits[step.details[0]]

    def repetition(self, rounds: int) -> RepeatedRounds:
        self._trace.note_loop(rounds)
        return RepeatedRounds(self._launches, rounds)

    def fail(self, step: Step, values: tuple[Any, ...]) -> None:
        raise Stopped(step.details[0].exception_in(self._schedule.name, values))

    def overflow(self, step: Step, operands: tuple[int, ...]) -> None:
        pass

    # The end

    def _record(self, graph: Recorder, launcher: FunctionLauncher) -> RecordedJob:
        """Add the call's launches to the user's graph: all of them, or none."""
        count, name = len(graph.steps), self._schedule.name
        try:
            if error := self._take_steps():
                raise error
            if self._result is not None:
                raise GpuInvalidArgument(
                    f"{name} returns a value, so a graph cannot record it: "
                    "have it write to a bound array"
                )
        except BaseException:
            del graph.steps[count:]
            raise
        graph.versions.add((launcher, self._launch.version))
        return RecordedJob(self._schedule.subject)

    def _left_by(self, interruption: BaseException) -> Exception:
        """The fault of the bound arrays that the call had begun to write when it was stopped."""
        self._trace.give_up()
        if isinstance(interruption, Exception):
            return interruption
        name, cause = self._schedule.name, type(interruption).__name__
        error = GpuInvalidArgument(f"{cause} stopped {name} before it had written all its results")
        return error.with_traceback(interruption.__traceback__)  # so that it counts as seen

    def _end(self, error: Exception | None) -> FunctionJob:
        launch, launches, context = self._launch, self._launches, self._context
        written = list(launches.written)
        footprint = Footprint(
            (self._schedule.subject, context, self._device),
            launch.arrays,
            launch.links,
            written,
            bool(launches.can_fault or launches.can_print or error),
        )
        # Without a join, an error can reach the caller only through an array that it invalidates.
        has_news = bool(error or launches.can_print or (launches.can_fault and not written))
        has_news |= self._result is not None or not all(each.is_resident for each in written)
        result, self._result, self._arguments, launches.log = self._result, None, [], None
        with context.lock:
            # Naming the arguments' blocks makes whoever waits for one of them wait for the fault.
            blocks = [array.block for array in launch.arrays if array.block is not None]
            run = CallEnd(Work((), blocks, ()), None, footprint)
            run.earlier, run.own, run.host_error = launches.watched, list(self._own), error
            try:
                enqueue(run)
            finally:
                if self._workspace is not None:
                    return_workspace(context, self._workspace)
            self._trace.keep(context, self._schedule, self._workspace, footprint, has_news)
        return FunctionJob(run, result, has_news)


def _check_recordable(launch: BoundLaunch) -> None:
    for index, placement in enumerate(launch.placements):
        if not placement.is_resident and placement.count and placement.lender is None:
            raise GpuInvalidArgument(
                f"{launch.array_parameter(index).subject} is not resident, so a graph cannot "
                "record it: bind it in a GpuArena"
            )
