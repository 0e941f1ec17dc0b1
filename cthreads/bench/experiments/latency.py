"""How long it takes to give the device next to nothing, and hear that it is done."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cthreads.bench.cases import Case, Command, Metric, Timing, Trial
from cthreads.bench.options import Option, repetition

if TYPE_CHECKING:
    from cthreads.bench.workbench import Workbench
    from cthreads.gpu import DeviceInfo


@dataclass(frozen=True)
class Latency(Case):
    kind: str
    iters: int
    warmup: int

    BENCH, ON_HOST = "latency", True
    HEADLINE = Metric("wall_avg_us", "µs", higher_is_better=False)
    SINGLE = SUMMARISED = ("wall_avg_us", "gpu_avg_us")

    @property
    def uses_device(self) -> bool:
        return self.kind == "kernel"

    def check(self, device: DeviceInfo) -> None:
        """Every device can."""

    def trial(self, bench: Workbench) -> Trial:
        from cthreads.bench.kernels.memory import increment
        from cthreads.gpu import GpuGraph, gpu

        counter = bench.output(1)
        expected = int(counter[0])
        with GpuGraph() as nothing:
            pass

        def launch_kernel(number: int) -> None:
            nonlocal expected
            gpu(increment, counter).join(download=False)
            expected += 1

        step = launch_kernel if self.uses_device else lambda _: nothing.launch().join()
        return Trial(step, lambda: (counter, expected))

    def rates(self, timing: Timing) -> dict[str, float]:
        clocks = {"wall_avg_us": timing.wall, "gpu_avg_us": timing.device}
        return {name: seconds / self.iters * 1e6 for name, seconds in clocks.items() if seconds}


KIND = Option("kind", "kernel", "a kernel of one invocation, or no commands", ("kernel", "empty"))
COMMANDS = (
    Command(
        "latency",
        "Launch and wait, with next to no work.",
        Latency,
        (KIND, *repetition(2000, 200, "launches")),
        always_summarises=True,
    ),
)
