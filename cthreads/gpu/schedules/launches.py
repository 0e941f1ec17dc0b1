"""The launches of one call: starting them, watching for faults, and repeating a loop's.

They see the call's arguments as arrays of the device alone, and nobody joins them. The call's
own job comes after them, and answers for all.

After a fault, a status word on the device stops the schedule's own kernels. Those that a `call`
step launches neither set nor test it. They make their own checks, but a `while` could run for ever
on what a faulted kernel left. So in a schedule with such steps, the host waits before that launch.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from cthreads.errors import GpuInvalidArgument
from cthreads.gpu.arrays.placement import Placement
from cthreads.gpu.context import Context
from cthreads.gpu.launch.bind import BoundLaunch, bind
from cthreads.gpu.launch.job import Footprint, Run
from cthreads.gpu.launch.loaded_graph import LoadedGraph
from cthreads.gpu.launch.recording import LaunchStep, Recorder, Step, current_recorder
from cthreads.gpu.launch.specialize import Launcher
from cthreads.gpu.schedules.job import enqueue
from cthreads.lang.source import home_of
from cthreads.rt import Device, Executable, Work

MAX_LOGGED_STEPS = 4096
LAUNCHES_IN_A_PASS = 128
"""A loop's graph holds up to so many launches, since each pass costs the device extra."""
MIN_PASSES = 8
"""Encoding a pass costs the host as much as running it a few times costs the device."""
PORTION_SECONDS = 0.25
"""The device is given two such portions of a loop at most, so that Ctrl-C soon ends it."""
_RUNS_BETWEEN_LOOKS = 256

Started = tuple[LaunchStep, Work]


class Stopped(Exception):
    """Ends the host's steps. The call's job will raise a launch's fault, or else `error`."""

    def __init__(self, error: Exception | None = None) -> None:
        self.error = error


class _LoopGraph(LoadedGraph):
    """Some rounds of a loop, kept for later calls that make the same launches."""

    scalars: Sequence[bytes] = ()


def _may_hang_after_a_fault(launcher: Launcher, executable: Executable) -> bool:
    """The loops of `cthreads.algorithms` end whatever their input holds."""
    if not executable.program.has_while_on_memory:
        return False
    return not home_of(launcher.definition.function).startswith("cthreads.algorithms.")


class Launches:
    """`call` is the function's own bound launch, whose arguments are on the device."""

    def __init__(
        self, call: BoundLaunch, context: Context, device: Device, *, has_call_steps: bool
    ) -> None:
        self._call, self._context, self._device = call, context, device
        self._has_call_steps = has_call_steps
        self.outer = current_recorder()
        """The user's graph, if one is recording. It then gets the launches, and none runs."""
        self.log: Recorder | None = None
        """While a loop's first rounds run: their launches, which may be repeated."""
        self.written: dict[Placement, None] = {}
        """Among the call's arguments."""
        self.watched: list[Run] = []
        """Those that may have a fault or output, in order."""
        self.can_fault = self.can_print = False

    def start(self, launcher: Launcher, arguments: tuple[Any, ...], grid: Any) -> Started | None:
        """Launch a kernel, or record it in the user's graph."""
        if self.outer is not None:
            self.outer.launch(launcher, arguments, grid, False)
            return None
        may_cache = list not in map(type, arguments)  # a pooled launch needs a join of its own
        started = bind(launcher, arguments, grid, partial(self._run, launcher), False, may_cache)
        self._look_for_faults_if_due()
        return started

    def _look_for_faults_if_due(self) -> None:
        """So that a long loop ends soon after a fault, and its finished runs are let go."""
        if len(self.watched) % _RUNS_BETWEEN_LOOKS == _RUNS_BETWEEN_LOOKS - 1:
            self.stop_if_faulted()

    def _run(
        self, launcher: Launcher, launch: BoundLaunch, context: Context, arguments: tuple[Any, ...]
    ) -> Started:
        variant = launch.variant
        assert variant is not None
        if self._has_call_steps and _may_hang_after_a_fault(launcher, variant.executable):
            self.log = None  # a graph could not wait
            self.wait_for_faults()
        if launch.ready is None:
            self._check_arguments(launch, variant.writes)
        work, footprint = launch.ready or launch.load(context)
        self._note_writes(footprint)
        run = Run(work, launch.layout.pack(*launch.numbers), footprint)
        if footprint.reports:
            self.can_fault |= variant.executable.can_fault
            self.can_print |= variant.executable.can_print
        enqueue(run, launcher.name)
        if footprint.reports:
            self.watched.append(run)
        frozen = variant, launch.extent, tuple(launch.numbers)
        step = LaunchStep(launcher, arguments, launch, *frozen, {})
        if self.log is not None and (footprint.unbound or variant.executable.can_print):
            self.log = None
        self._add_to_log([step], 1)
        return step, work

    def start_graph(self, graph: LoadedGraph) -> None:
        """Start a library's launches as the graph that they were in an earlier call."""
        self._note_writes(graph.footprint)
        self.can_fault |= any(each.can_fault for each in graph.executables)
        self.can_print |= any(each.can_print for each in graph.executables)
        run = graph.start(1)
        if graph.footprint.reports:
            self.watched.append(run)
        self._look_for_faults_if_due()

    def _note_writes(self, footprint: Footprint) -> None:
        for placement in footprint.written:
            if placement.lender is not None:
                self.written[placement.lender] = None

    def _check_arguments(self, launch: BoundLaunch, writes: Sequence[int]) -> None:
        """Raise in the function's terms if a launch cannot use or write the call's arguments."""
        self._call.lent_and_written(launch, writes)
        lent = [each.array for each in launch.placements if each.lender is not None]
        if launch.device is not self._device or any(array.block is None for array in lent):
            raise GpuInvalidArgument(
                f"another thread took the arguments of {self._call.version.name} off the device "
                "while it ran"
            )

    def wait_for_faults(self) -> None:
        """Wait for the launches that may fault, and raise `Stopped` if one has."""
        if self.watched:
            self._device.wait(self.watched[-1].ticket)
            self.stop_if_faulted()

    def stop_if_faulted(self) -> None:
        """Raise `Stopped` if a launch has ended with a fault. Forget those with nothing to say."""
        # Another thread may end runs meanwhile, so only those before the first unended one count.
        ended = list(takewhile(lambda run: run.ticket.done, self.watched))
        if any(run.fault is not None for run in ended):
            raise Stopped
        self.watched[: len(ended)] = [run for run in ended if run.printed]

    # Repeating

    def begin_log(self) -> bool:
        """Start a log, and say if there was none. A profile and a graph get each launch itself."""
        if self.log is not None or self.outer is not None or self._device.timeline:
            return False
        self.log = Recorder()
        return True

    def _add_to_log(self, steps: Sequence[Step], times: int) -> None:
        if self.log is not None and len(self.log.steps) + len(steps) * times > MAX_LOGGED_STEPS:
            self.log = None
        if self.log is not None:
            self.log.add(steps, self._context, times)

    def repeat(self, first: int, times: int) -> bool:
        """Run the log's steps from `first` on so many more times, unless their arrays have gone."""
        assert self.log is not None
        used, logged = self.log.used, self.log.steps[first:]
        steps = [step for step in logged if isinstance(step, LaunchStep) or step.array in used]
        with self._context.lock:
            if not all(step.has_stayed() for step in steps if isinstance(step, LaunchStep)):
                return False
            most = min(times // MIN_PASSES, LAUNCHES_IN_A_PASS // max(len(steps), 1))
            rounds = 1 << max(most.bit_length() - 1, 0)
            for in_a_pass, passes in (rounds, times // rounds), (1, times % rounds):
                if passes and any(isinstance(step, LaunchStep) for step in steps):
                    self._run_passes(steps, in_a_pass, passes)
        self._add_to_log(steps, times)
        return True

    def _run_passes(self, steps: Sequence[Step], rounds: int, passes: int) -> None:
        cache, launches = self._context.cache, [s for s in steps if isinstance(s, LaunchStep)]
        key: Hashable = (rounds, *[(each.launch, each.variant, each.extent) for each in launches])
        scalars = [each.launch.layout.pack(*each.numbers) for each in launches]
        graph = cache.by_key.get(key)
        if graph is None or graph.scalars != scalars:
            title = self._call.version.name
            graph = _LoopGraph(title, [*steps] * rounds, self._context, self._device)
            graph.key, graph.scalars = key, scalars
            cache.add(graph)
        try:
            self._start_in_portions(graph, passes)
        finally:
            if len(launches) < len(steps):  # a library's scratch arrays are new in each call
                cache.discard(graph)

    def _start_in_portions(self, graph: LoadedGraph, passes: int) -> None:
        queued: deque[Run] = deque()
        while passes:
            if len(queued) == 2:
                self._device.wait(queued.popleft().ticket)
                self.stop_if_faulted()
            count = min(passes, max(1, int(PORTION_SECONDS / graph.runner.work.seconds)))
            queued.append(graph.start(count))
            self.watched.append(queued[-1])
            passes -= count
