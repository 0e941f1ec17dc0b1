"""Makes a short call on resident arrays cheap when it comes again.

A call leaves a *trace*: its allocations, views and launches, in order. A later call on the same
arrays runs the host's code against that trace, with a serial number in place of each array. If it
asks for the same steps, the launches go to the device as one task, with the new scalars. If it
asks for anything else it has *diverged*, nothing has been launched, and it starts again in full.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

from cthreads.abi import Extent, Step
from cthreads.gpu.arguments.scalars import picker
from cthreads.gpu.arrays.scratch import GpuScratch, storage_of
from cthreads.gpu.context import Cached, Context
from cthreads.gpu.launch.bind import BoundLaunch
from cthreads.gpu.launch.job import Footprint, Run
from cthreads.gpu.schedules import limits
from cthreads.gpu.schedules.arrays import Argument, Array, Temporary, arguments_of
from cthreads.gpu.schedules.host_code import EveryRound
from cthreads.gpu.schedules.job import FunctionJob, enqueue
from cthreads.gpu.schedules.launches import Started
from cthreads.gpu.schedules.loaded import LoadedSchedule, numbers_of, schedule_of
from cthreads.gpu.schedules.repetition import MIN_ROUNDS
from cthreads.gpu.schedules.results import Result
from cthreads.gpu.schedules.workspace import Spare, Workspace
from cthreads.rt import Work

MAX_EVENTS = 64
MAX_REPLAYS = 4
"""For one function on the same arrays: its branches, or its result in turn in two places."""


class _Diverged(Exception):
    pass


class _Event(NamedTuple):
    """A step, what decided its outcome, and that outcome."""

    step: Step | None
    given: object
    outcome: Any


_END = _Event(None, None, None)


class _Launch:
    """A traced launch, which can take other scalars as long as they leave it the same variant."""

    def __init__(self, started: Started, operands: Sequence[Any]) -> None:
        step, self.work = started
        launch, layout, self._executable = step.launch, step.launch.layout, step.variant.executable
        assert launch.device is not None
        self._table, self._grid = launch.version.table(layout, launch.device), (*step.extent, 3)
        self._arrays_of = picker([k for k, each in enumerate(operands) if isinstance(each, Array)])
        self.traced, self.pack = step.numbers, layout.pack
        self.numbers_of = layout.number_picker(len(operands))
        """Takes the operands followed by `traced`, and gives a number for each slot."""
        self.all_but_floats = picker([k for k, x in enumerate(operands) if type(x) is not float])
        self.accepted = self.all_but_floats(serials := _serials(operands))
        self._arrays, self._digits = self._arrays_of(serials), self._digits_of(self.traced)

    def accept(self, operands: tuple[Any, ...]) -> None:
        """Take operands that differ from the last in more than their floats, or diverge."""
        numbers = self.numbers_of(operands + self.traced)
        variant = self._table.find(self._table.layout.integers_of(numbers) + self._grid)
        if (
            variant is None
            or variant.executable is not self._executable
            or self._arrays_of(operands) != self._arrays
            or self._digits_of(numbers) != self._digits
        ):
            raise _Diverged
        self.accepted = self.all_but_floats(operands)

    def _digits_of(self, numbers: Sequence[Any]) -> list[int]:
        """What the launch's expected duration holds for."""
        integers = self._table.layout.integers_of(numbers) if self._executable.may_loop else ()
        return [*map(int.bit_length, integers)]


def _serials(operands: Sequence[Any]) -> list[Any]:
    return [each.serial if isinstance(each, Array) else each for each in operands]


class _Returned(NamedTuple):
    """A returned array: an argument by its index, or a spare, or a view of a spare."""

    whole: int | Spare
    view: GpuScratch | None


class Trace:
    """Takes note of a call's steps, until one of them rules out a replay."""

    def __init__(self, launch: BoundLaunch, arguments: Sequence[Argument]) -> None:
        self.launch, self.placements = launch, launch.placements
        self.arguments = [argument.serial for argument in arguments]
        self.events: list[_Event] = []
        self.spares: dict[Spare, None] = {}
        self.returned: dict[int, _Returned] = {}
        """By their positions among the result's operands."""
        self._is_whole = launch.is_cached

    def give_up(self) -> None:
        self._is_whole = False

    def _add(self, step: Step, given: object, outcome: object) -> None:
        self.events.append(_Event(step, given, outcome))
        self._is_whole &= len(self.events) <= MAX_EVENTS

    def note_array(self, step: Step, given: object, array: Array) -> None:
        if self._is_whole:
            self._add(step, given, array.serial)
            if isinstance(array, Temporary):
                self.spares[array.spare] = None

    def note_launch(
        self, step: Step, grid: tuple[int, ...], operands: Sequence[Any], started: Started | None
    ) -> None:
        if started is None or started[0].variant.executable.can_print:
            self.give_up()
        elif self._is_whole:
            self._add(step, grid, _Launch(started, operands))

    def note_loop(self, rounds: int) -> None:
        self._is_whole &= rounds < MIN_ROUNDS

    def note_result(self, step: Step, operands: Sequence[Any]) -> None:
        arrays = {k: each for k, each in enumerate(operands) if isinstance(each, Array)}
        for position, array in arrays.items():
            whole = array.owner or array
            if isinstance(whole, Temporary):
                view = None if array is whole else array.scratch
                self.returned[position] = _Returned(whole.spare, view)
            elif array is whole:
                self.returned[position] = _Returned(self.arguments.index(array.serial), None)
            else:
                self.give_up()
        self._add(step, [array.serial for array in arrays.values()], None)

    def keep(
        self,
        context: Context,
        schedule: LoadedSchedule,
        workspace: Workspace | None,
        footprint: Footprint,
        has_news: bool,
    ) -> None:
        """Cache a replay of the call that has just ended, under the context's lock."""
        if not self._is_whole or not self.launch.is_cached:
            return
        replay = _Replay(self, schedule, workspace, footprint, has_news)
        if {array.block for array in replay.arrays}.issuperset(replay.runner.work.blocks):
            old = context.cache.by_key.get(self.launch)
            earlier = old.replays[: MAX_REPLAYS - 1] if old else ()
            context.cache.add(_Replays(self.launch, [replay, *earlier]))


class _Replay:
    """A `host_code.Backend` that follows a trace. It is used under the context's lock."""

    def __init__(
        self,
        trace: Trace,
        schedule: LoadedSchedule,
        workspace: Workspace | None,
        footprint: Footprint,
        has_news: bool,
    ) -> None:
        self._trace, self._schedule, self._workspace = trace, schedule, workspace
        self._footprint, self._has_news = footprint, has_news
        device, events = footprint.origin[2], trace.events
        works: list[Work] = [e.outcome.work for e in events if isinstance(e.outcome, _Launch)]
        self.runner, self._own_limits = device.pass_runner(works), limits.of_device(device.info)
        self.arrays = [*footprint.arrays, *(storage_of(each.scratch)[0] for each in trace.spares)]
        self._limits = self._own_limits
        self._followed_for: tuple[bytes, Extent, limits.Limits] | None = None
        """The last call that followed the trace to its end, and so gave the next two."""
        self._scalars: list[bytes] = []
        self._result: tuple[Step, tuple[Any, ...]] | None = None
        self._rest: Iterator[_Event] = iter(())

    def start(self, launch: BoundLaunch, values: Sequence[Any]) -> FunctionJob | None:
        """Launch the call, unless it differs from the trace or its arrays are in use."""
        trace, workspace = self._trace, self._workspace
        if launch.placements is not trace.placements or not self.runner.fits_a_batch:
            return None
        if workspace is not None and not workspace.has_idle(trace.spares):
            return None
        self._limits = limits.in_force(self._own_limits)
        call = launch.layout.pack(*launch.numbers), launch.extent, self._limits
        if call != self._followed_for:
            self._followed_for = None
            if not self._follow(launch):
                return None
            self._followed_for = call
        result = self._result and self._claimed(*self._result, launch, values)
        enqueue(run := Run(self.runner.work, b"".join(self._scalars), self._footprint))
        return FunctionJob(run, result, self._has_news)

    def _follow(self, launch: BoundLaunch) -> bool:
        if schedule_of(launch) is not self._schedule:
            return False
        self._rest, self._scalars = iter(self._trace.events), []
        try:
            self._schedule.code(self, numbers_of(launch), self._trace.arguments)
        except _Diverged:
            return False
        return next(self._rest, None) is None

    def _claimed(
        self, step: Step, given: Sequence[Any], launch: BoundLaunch, values: Sequence[Any]
    ) -> Result:
        """The result, with its arrays taken out of the workspace."""
        operands, wholes = list(given), dict[int | Spare, Array]()
        for position, (whole, view) in self._trace.returned.items():
            if isinstance(whole, int):
                wholes[whole] = arguments_of(launch, values)[whole]
            elif whole not in wholes:
                assert self._workspace is not None
                wholes[whole] = Temporary(self._workspace.claim(whole), self._workspace)
            operands[position] = wholes[whole] if view is None else Array(view, wholes[whole], None)
        return Result(step, operands, self._schedule.objects, launch.cuda_argument)

    # The steps

    def allocate(self, step: Step, shape: object) -> int:
        traced, given, serial = next(self._rest, _END)
        if traced is not step or given != shape:
            raise _Diverged
        return int(serial)

    def view(self, step: Step, array: int, numbers: tuple[int, ...]) -> int:
        return self.allocate(step, (array, numbers))

    def launch(
        self, step: Step, grid: tuple[int, ...], work: float, arguments: tuple[Any, ...]
    ) -> None:
        if 0 not in grid:
            traced, given, launch = next(self._rest, _END)
            if traced is not step or given != grid:
                raise _Diverged
            if launch.all_but_floats(arguments) != launch.accepted:
                launch.accept(arguments)
            self._scalars.append(launch.pack(*launch.numbers_of(arguments + launch.traced)))

    def result(self, step: Step, operands: tuple[Any, ...]) -> None:
        traced, serials, _ = next(self._rest, _END)
        if traced is not step or serials != [operands[k] for k in self._trace.returned]:
            raise _Diverged
        self._result = step, operands

    def limit(self, step: Step) -> float:
        return self._limits[step.details[0]]

    def repetition(self, rounds: int) -> EveryRound:
        if rounds >= MIN_ROUNDS:
            raise _Diverged
        return EveryRound(rounds)

    def _diverge(self, *step_and_operands: object) -> NoReturn:
        raise _Diverged

    fetch = call = fail = _diverge

    def overflow(self, step: Step, operands: tuple[int, ...]) -> None:
        pass


class _Replays(Cached):
    """Those of one bound launch, the newest first."""

    def __init__(self, launch: BoundLaunch, replays: Sequence[_Replay]) -> None:
        self.key, self.replays = launch, replays
        self.arrays = list({array for replay in replays for array in replay.arrays})


def replay(launch: BoundLaunch, context: Context, values: Sequence[Any]) -> FunctionJob | None:
    """Start a call from the trace of an earlier one, if any fits. The caller holds the lock."""
    kept: _Replays | None = context.cache.by_key.get(launch)
    if kept is not None:
        for each in kept.replays:
            if (job := each.start(launch, values)) is not None:
                return job
    return None
