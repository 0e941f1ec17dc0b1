"""cthreads-gpu, whose API we keep. Our own side runs these same cases, word for word."""

import subprocess
import sys
from collections.abc import Callable
from functools import cache
from statistics import median

import numpy as np

from benchmarks import programs
from benchmarks.results import Missing
from benchmarks.timing import Figures, Plan, latency, median_seconds
from cthreads.gpu import GpuArena, available, device_name, gpu


def start() -> str:
    if not available():
        raise Missing("no Vulkan device")
    return device_name()


@cache
def _saxpy() -> Callable[..., None]:
    return programs.load(programs.saxpy_source(), "saxpy")


def _lists(n: int) -> tuple[list[float], list[float], Callable[[], None]]:
    """Two lists, and the check that y = 2 x + y has run on them once."""
    before = np.random.default_rng(0).random((2, n))
    x, y = before.tolist()
    return x, y, lambda: np.testing.assert_allclose(y, 2 * before[0] + before[1], rtol=1e-6)


def measure_launch(plan: Plan) -> Figures:
    saxpy, (x, y, check) = _saxpy(), _lists(4)
    with GpuArena() as arena:
        arena.bind(x=x, y=y)
        gpu(saxpy, 4, 2.0, x, y).join()
        check()
        figures = latency(lambda: gpu(saxpy, 4, 2.0, x, y).join(download=False), plan)
        arena.sync()
    return figures


def measure_launch_lists(plan: Plan) -> Figures:
    saxpy, (x, y, check) = _saxpy(), _lists(4)
    gpu(saxpy, 4, 2.0, x, y).join()
    check()
    return latency(lambda: gpu(saxpy, 4, 2.0, x, y).join(), plan)


def measure_million_lists(plan: Plan) -> Figures:
    n = plan.size(1_000_000, 10_000)
    saxpy, (x, y, check) = _saxpy(), _lists(n)
    gpu(saxpy, n, 2.0, x, y).join()
    check()
    return {"time": 1e3 * median_seconds(lambda: gpu(saxpy, n, 2.0, x, y).join(), plan.size(7, 3))}


def measure_startup(plan: Plan) -> Figures:
    script = programs.write(programs.first_result_source())
    runs = []
    for _ in range(1 + plan.size(3, 1)):
        line = subprocess.check_output([sys.executable, script], text=True).splitlines()[-1]
        seconds, xdsl, *y = map(float, line.split())
        np.testing.assert_array_equal(y, 2 * np.arange(1, 5) + np.arange(10, 50, 10))
        runs.append((seconds, xdsl))
    times, modules = zip(*runs[1:], strict=True)  # the first run fills the cache
    return {"time": 1e3 * median(times), "xdsl": max(modules)}
