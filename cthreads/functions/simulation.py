"""`simulate()` for a whole function: its schedule runs with the interpreter in place of a device.

The arguments are copied, and get their writes only if the whole call succeeds.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cthreads.abi import Limit, Step, Target
from cthreads.errors import GpuInvalidArgument, excerpts
from cthreads.gpu.arrays.placement import Placement, binding_size
from cthreads.gpu.arrays.scratch import GpuScratch, storage_of
from cthreads.gpu.entry import gpu
from cthreads.gpu.launch.bind import BoundLaunch, dry_bind
from cthreads.gpu.launch.specialize import Launcher
from cthreads.gpu.schedules import limits
from cthreads.gpu.schedules.arrays import Array, arguments_of, as_kernel_arguments, off_device
from cthreads.gpu.schedules.host_code import EveryRound
from cthreads.gpu.schedules.host_numbers import WrappedInt, WrapUsed
from cthreads.gpu.schedules.library import Forwarder, call_library
from cthreads.gpu.schedules.loaded import FunctionLauncher, LoadedSchedule
from cthreads.gpu.schedules.results import Result, downloaded
from cthreads.gpu.tools.simulation import deliver, interpret, refuse_scratch

_GARBAGE = b"\x5a"
"""Fills a new array, so that reading it before writing it shows."""


def simulate_call(launcher: FunctionLauncher, values: tuple[Any, ...], subgroup_size: int) -> Any:
    """A `prange` inside another parallel loop shows its races only in a second, silent run."""
    refuse_scratch(launcher, values)
    launch = dry_bind(launcher, values, 1)
    schedule = launcher.schedule_for(launch, Target())
    first = _Simulation(launch, schedule, limits.ROUNDS_APART, subgroup_size)
    first.run(values)
    if first.has_rows and any(loop.is_promised for loop in schedule.schedule.loops):
        second = _Simulation(launch, schedule, limits.ROWS_SHARED, subgroup_size)
        second.prints = False
        second.run(values)
    return first.finish()


class _Simulation:
    """A `host_code.Backend` that needs no device."""

    prints = True
    has_rows = False
    """Whether the schedule could have given a workgroup to each round of some loop."""

    def __init__(
        self,
        launch: BoundLaunch,
        schedule: LoadedSchedule,
        defaults: limits.Limits,
        subgroup_size: int,
    ) -> None:
        self._launch, self._schedule, self._memories = launch, schedule, launch.copy_arrays()
        self._limits, self._subgroup_size = limits.in_force(defaults), subgroup_size
        self._written: dict[Placement, None] = {}
        self._result: Result | None = None

    def run(self, values: tuple[Any, ...]) -> None:
        arguments = arguments_of(self._launch, values)
        try:
            self._schedule.watchful_code(self, self._launch.numbers, arguments)
        except WrapUsed as used:
            raise used.number.error from None

    def finish(self) -> Any:
        """Give the arguments their writes, and return the function's value."""
        deliver(self._launch, list(self._written), self._memories)
        return self._result and self._result.value()

    def allocate(self, step: Step, shape: tuple[int, ...]) -> Array:
        _use(shape)
        temporary = off_device(step, shape)
        array, _ = storage_of(temporary.scratch)
        array.saved = memoryview(bytearray(_GARBAGE) * binding_size(array.nbytes))
        return temporary

    def view(self, step: Step, array: Array, numbers: tuple[int, ...]) -> Array:
        _use(numbers)
        return array.view(step, numbers)

    def launch(
        self, step: Step, grid: tuple[int, ...], work: float, arguments: tuple[Any, ...]
    ) -> None:
        if 0 not in grid:
            _use(arguments)
            launcher = self._schedule.launchers[step.details[0]]
            self._interpret(launcher, as_kernel_arguments(arguments), grid)

    def _interpret(self, launcher: Launcher, arguments: tuple[Any, ...], grid: Any) -> None:
        launch = dry_bind(launcher, arguments, grid)
        memories = {each: self._memories.get(each) or each.saved for each in launch.arrays}
        outcome = interpret(launch, {k: v for k, v in memories.items() if v}, self._subgroup_size)
        writes = [k for k, access in enumerate(outcome.accesses) if access.writes]
        self._written |= self._launch.lent_and_written(launch, writes)
        print(outcome.printed if self.prints else "", end="")
        if outcome.fault is not None:
            raise outcome.fault

    def fetch(self, step: Step, array: Array) -> Sequence[Any]:
        numbers: list[Any] = downloaded(array.scratch).tolist()
        return numbers

    def call(self, step: Step, operands: tuple[Any, ...]) -> None:
        _use(operands)
        forwarder, objects = Forwarder(self._interpret), self._schedule.objects
        call_library(step, operands, objects, forwarder, partial(self._stand_in, step))

    def _stand_in(self, step: Step, function: Any) -> Callable[..., object]:
        """The library needs a device, so NumPy computes its products, factors and transforms."""
        name = function.__name__
        numpys = getattr(np.linalg, name, None) or getattr(np.fft, name, None)

        def compute(*, out: GpuScratch, **given: Any) -> None:
            if numpys is None or storage_of(out)[0] in self._memories:
                raise GpuInvalidArgument(
                    f"simulate() cannot run algorithms.{name}(), which needs a device\n"
                    f"{excerpts(step.frames)}"
                )
            arrays = [self._as_ndarray(given.pop(key)) for key in ("a", "b") if key in given]
            self._as_ndarray(out)[...] = numpys(*arrays, **given)

        return gpu if function is gpu else compute

    def _as_ndarray(self, scratch: GpuScratch) -> NDArray[Any]:
        array, strided = storage_of(scratch)
        memory = self._memories.get(array) or array.saved
        return np.ndarray(strided.shape, scratch.dtype, memory, strided.first, strided.strides)

    def result(self, step: Step, operands: tuple[Any, ...]) -> None:
        _use(operands)
        self._result = Result(step, operands, self._schedule.objects, self._launch.cuda_argument)

    def limit(self, step: Step) -> float:
        self.has_rows |= step.details[0] == Limit.WIDE_ROW
        return self._limits[step.details[0]]

    def repetition(self, rounds: int) -> EveryRound:
        return EveryRound(rounds)

    def fail(self, step: Step, values: tuple[Any, ...]) -> None:
        _use(values)
        raise step.details[0].exception_in(self._schedule.name, values)

    def overflow(self, step: Step, operands: tuple[int, ...]) -> None:
        if step.frames in self._schedule.schedule.python_ints:
            WrappedInt(step, operands, self._schedule.name).use()


def _use(operands: Sequence[Any]) -> None:
    for operand in operands:
        if isinstance(operand, WrappedInt):
            operand.use()
