"""How every side is timed: on the host's clock, around work that has been waited for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from time import perf_counter

Figures = dict[str, float]
"""What one case measured on one side, by the names in `catalog.CASES`."""

Run = Callable[[int], object]
"""Launches a kernel so many times, then waits for the device."""


@dataclass(frozen=True)
class Plan:
    """How hard to work. A quick plan proves that things run; its times mean little."""

    quick: bool

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    @property
    def warm_up(self) -> float:
        """Seconds of work before timing, because an idle card runs at a fraction of its clock."""
        return 0.0 if self.quick else 1.0


BATCH_SECONDS = 0.02
"""Long enough that the one wait in a batch is a small part of it."""
HOT_BATCH_SECONDS = 0.2
"""At its power limit a card's clock dips for part of a second, which the median must outlast."""


def timed(work: Callable[..., object], *args: object) -> float:
    start = perf_counter()
    work(*args)
    return perf_counter() - start


def median_seconds(work: Callable[[], object], repeats: int, warm_up: float = 0.0) -> float:
    """The median time of a call, after at least one call that is not timed."""
    work()
    _keep_busy(work, warm_up)
    return median(timed(work) for _ in range(repeats))


def latency(launch_and_wait: Callable[[], object], plan: Plan) -> Figures:
    return {"time": 1e6 * median_seconds(launch_and_wait, plan.size(1001, 21), plan.warm_up / 4)}


def graph_latency(replay_and_wait: Callable[[], object], count: int, plan: Plan) -> Figures:
    """The time for each of a graph's `count` launches."""
    return {"time": 1e6 * median_seconds(replay_and_wait, plan.size(101, 5), plan.warm_up) / count}


def seconds_per_launch(
    runs: Sequence[Run], plan: Plan, batch_seconds: float = BATCH_SECONDS
) -> list[float]:
    """The median for each run. They take turns, so that a drifting clock treats them alike."""
    batch = 1
    while not plan.quick and min(timed(runs[0], batch) for _ in range(2)) < BATCH_SECONDS:
        batch *= 2
    batch *= plan.size(round(batch_seconds / BATCH_SECONDS), 1)
    _keep_busy(lambda: [run(batch) for run in runs], plan.warm_up)
    rounds = [[timed(run, batch) / batch for run in runs] for _ in range(plan.size(7, 3))]
    return [median(times) for times in zip(*rounds, strict=True)]


def repeated(launch: Callable[[], object], wait: Callable[[], object]) -> Run:
    def run(times: int) -> None:
        for _ in range(times):
            launch()
        wait()

    return run


def _keep_busy(work: Callable[[], object], seconds: float) -> None:
    end = perf_counter() + seconds
    while perf_counter() < end:
        work()
