"""Python loops of small launches, whose time is the host's: what each side runs, and its checks."""

from collections.abc import Callable
from itertools import count
from statistics import median

import numpy as np
from numpy.typing import NDArray

from benchmarks.timing import Figures, Plan, Run, seconds_per_launch, timed

Floats = NDArray[np.float32]

VIEW_LENGTH = 4
UNKNOWNS = 65_536
DIAGONAL = 2.01
"""Of the matrix, which has -1 on either side of it. Conjugate gradients converge slowly on it."""


def queued(run: Run, launches: int, plan: Plan) -> Figures:
    """The time of each launch, where one turn of `run` queues `launches` of them."""
    return {"time": 1e6 * seconds_per_launch([run], plan)[0] / launches}


def factor(turn: int) -> float:
    """A scalar that differs from the last turn's."""
    return 0.5 + turn % 1000 / 4096


def check_alternating(x: Floats, y: Floats, turns: int) -> None:
    """`y` began as zeros, and each turn did `y += a * x`, then `y *= a`."""
    expected = np.zeros(y.shape)
    for turn in range(turns):
        expected = (expected + factor(turn) * x) * factor(turn)
    np.testing.assert_allclose(y, expected, rtol=1e-5)


def view_count(plan: Plan) -> tuple[int, int]:
    """How many rounds are run, and how many new views each has."""
    return plan.size(24, 3), plan.size(2000, 20)


def on_new_views(run_from: Callable[[int, int], object], plan: Plan) -> Figures:
    """`run_from(first, count)` adds to so many views that it has not seen, and waits."""
    rounds, views = view_count(plan)
    starts = count(0, views)
    times = [timed(run_from, next(starts), views) for _ in range(rounds)]
    return {"time": 1e6 * median(times[rounds // 2 :]) / views}


def right_hand_side() -> Floats:
    return np.random.default_rng(0).random(UNKNOWNS, np.float32)


def steps_of_solve(plan: Plan) -> int:
    return plan.size(100, 10)


def check_solution(x: Floats, steps: int) -> None:
    """Compare with so many steps of conjugate gradients in float64."""
    r = right_hand_side().astype(np.float64)
    expected, p, rr = np.zeros_like(r), r.copy(), r @ r
    for _ in range(steps):
        q = np.convolve(p, [-1, DIAGONAL, -1], "same")
        alpha = rr / (p @ q)
        expected, r, before = expected + alpha * p, r - alpha * q, rr
        rr = r @ r
        p = r + rr / before * p
    np.testing.assert_allclose(x, expected, rtol=0, atol=1e-3 * np.abs(expected).max())


def step_time(solve: Callable[[], float], plan: Plan) -> float:
    """In microseconds. `solve` starts afresh, and gives the seconds that its steps took."""
    times = [solve() for _ in range(plan.size(60, 2))]
    return 1e6 * median(times[len(times) // 2 :]) / steps_of_solve(plan)
