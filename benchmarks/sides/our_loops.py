"""The cases of `benchmarks.loops`, on resident arrays."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks import loops
from benchmarks.loops import DIAGONAL, VIEW_LENGTH, Floats
from benchmarks.timing import Figures, Plan, latency, timed
from cthreads import algorithms
from cthreads.algorithms import dot, vectorize
from cthreads.gpu import GlobalIdx, Gpu, GpuArena, gpu
from examples.resident_loop import damp
from examples.saxpy import saxpy


def measure_queued(plan: Plan) -> Figures:
    x, y = np.arange(1, 5, dtype=np.float32), np.zeros(4, np.float32)

    def run(turns: int) -> None:
        for turn in range(turns):
            a = loops.factor(turn)
            gpu(saxpy, 4, a, x, y)
            job = gpu(damp, 4, a, y)
        job.join(download=False)

    with GpuArena().bind(x=x, y=y) as arena:
        run(100)
        arena.sync()
        loops.check_alternating(x, y, 100)
        figures = loops.queued(run, 2, plan)
        arena.sync()
    return figures


def measure_new_view(plan: Plan) -> Figures:
    rounds, views = loops.view_count(plan)
    x, y = np.ones(VIEW_LENGTH, np.float32), np.zeros((rounds * views, VIEW_LENGTH), np.float32)

    def run_from(first: int, count: int) -> None:
        for row in range(first, first + count):
            job = gpu(saxpy, VIEW_LENGTH, 2.0, x, y[row])
        job.join(download=False)

    with GpuArena().bind(x=x, y=y) as arena:
        figures = loops.on_new_views(run_from, plan)
        arena.sync()
    np.testing.assert_array_equal(y, 2)
    return figures


def measure_small_sum(plan: Plan) -> Figures:
    x = np.arange(1, 5, dtype=np.float32)
    with GpuArena().bind(x=x):
        figures = latency(lambda: float(algorithms.sum(x)), plan)
        np.testing.assert_equal(algorithms.sum(x), x.sum())
    return figures


@Gpu
def _multiply(p: Floats, q: Floats) -> None:
    i = GlobalIdx.x
    if i < len(q):
        left = p[i - 1] if i > 0 else 0.0
        right = p[i + 1] if i + 1 < len(q) else 0.0
        q[i] = DIAGONAL * p[i] - left - right


@vectorize
def _add_scaled(x: Any, top: Any, bottom: Any, y: Any) -> Any:
    return x + top / bottom * y


@vectorize
def _subtract_scaled(x: Any, top: Any, bottom: Any, y: Any) -> Any:
    return x - top / bottom * y


@vectorize
def _same(x: Any) -> Any:
    return x


def _steps_on_device(arena: GpuArena, steps: int, arrays: Sequence[Any]) -> None:
    """The scalars stay on the device, so nothing waits."""
    x, r, p, q, pq, rr, new_rr = arrays
    dot(r, r, out=rr)
    for _ in range(steps):
        gpu(_multiply, p, q)
        dot(p, q, out=pq)
        _add_scaled(x, rr, pq, p, out=x)
        _subtract_scaled(r, rr, pq, q, out=r)
        dot(r, r, out=new_rr)
        _add_scaled(r, new_rr, rr, p, out=p)
        _same(new_rr, out=rr)
    arena.read(rr)


def _steps_with_numbers(arena: GpuArena, steps: int, arrays: Sequence[Any]) -> None:
    """Each `dot` waits, and gives Python a number."""
    x, r, p, q, *_ = arrays
    rr = dot(r, r)
    for _ in range(steps):
        gpu(_multiply, p, q)
        pq = dot(p, q)
        _add_scaled(x, rr, pq, p, out=x)
        _subtract_scaled(r, rr, pq, q, out=r)
        rr, before = dot(r, r), rr
        _add_scaled(r, rr, before, p, out=p)
    dot(p, p)


def measure_cg_step(plan: Plan) -> Figures:
    steps, b = loops.steps_of_solve(plan), loops.right_hand_side()
    x, r, p = (np.zeros_like(b) for _ in range(3))

    def solve(take_steps: Callable[..., None]) -> float:
        x[:], r[:], p[:] = 0, b, b
        arena.push()
        seconds = timed(take_steps, arena, steps, [x, r, p, *workspace])
        arena.sync()
        return seconds

    figures = {}
    with GpuArena().bind(x=x, r=r, p=p) as arena:
        workspace = [arena.scratch(length, np.float32) for length in (len(b), 1, 1, 1)]
        for name, take_steps in ("time", _steps_on_device), ("with numbers", _steps_with_numbers):
            figures[name] = loops.step_time(partial(solve, take_steps), plan)
            loops.check_solution(x, steps)
    return figures
