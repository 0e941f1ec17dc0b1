"""Recovers how fast waves travel inside a plate from what its edges record, by gradient descent."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cthreads import jit
from cthreads.autodiff import value_and_grad
from cthreads.gpu import device_name

Floats = NDArray[np.float32]
BACKGROUND = 0.5
"""The usual speed, in cells for each step."""


@jit(precision=32)
def record(speed: Any, taps: Any, steps: int) -> Any:
    """What the four edges feel at each step, after each of some taps."""
    u, previous = taps.copy(), taps.copy()
    traces = np.empty((steps, len(taps), 4, len(speed)), speed.dtype)
    for t in range(steps):
        middle = u[:, 1:-1, 1:-1]
        around = u[:, :-2, 1:-1] + u[:, 2:, 1:-1] + u[:, 1:-1, :-2] + u[:, 1:-1, 2:]
        pull = speed[1:-1, 1:-1] ** 2 * (around - 4 * middle)
        previous[:, 1:-1, 1:-1] = 2 * middle - previous[:, 1:-1, 1:-1] + pull
        u, previous = previous, u
        traces[t, :, 0], traces[t, :, 1] = u[:, 1], u[:, -2]
        traces[t, :, 2], traces[t, :, 3] = u[:, :, 1], u[:, :, -2]
    return traces


@jit(precision=32)
def misfit(speed: Any, taps: Any, observed: Any) -> Any:
    return np.sum((record(speed, taps, len(observed)) - observed) ** 2)


def bump(side: int, x: float, y: float, width: float) -> Floats:
    """A Gaussian on a plate that reaches from -1 to 1, and whose edges are held at zero."""
    across = np.linspace(-1, 1, side, dtype=np.float32)[1:-1]
    inside: Floats = np.exp(-((across - x) ** 2 + (across[:, None] - y) ** 2) / width**2)
    return np.pad(inside, 1)


def experiment(side: int) -> tuple[Floats, Floats, Floats]:
    """A plate with a fast and a slow patch, taps near its corners, and their traces."""
    patches = bump(side, -0.3, -0.25, 0.3) - bump(side, 0.35, 0.3, 0.22)
    speed = (BACKGROUND + 0.08 * patches).astype(np.float32)
    corners = [(x, y) for x in (-0.75, 0.75) for y in (-0.75, 0.75)]
    taps = np.stack([bump(side, x, y, 5 / side) for x, y in corners])
    return speed, taps, record(speed, taps, 3 * side)


def recover(taps: Floats, observed: Floats, rounds: int) -> Floats:
    """Descend with momentum from a uniform plate. The first gradient sets the rate."""
    speed = np.full(taps.shape[1:], BACKGROUND, np.float32)
    velocity, rate = np.zeros_like(speed), 0.0
    for _ in range(rounds):
        _, gradient = value_and_grad(misfit)(speed, taps, observed)
        rate = rate or 0.01 / np.abs(gradient).max()
        velocity = 0.8 * velocity - rate * gradient
        speed += velocity
    return speed


def main() -> None:
    truth, taps, observed = experiment(24)
    start = np.full_like(truth, BACKGROUND)

    # Check one slope of the gradient by differences, in plain NumPy and in float64.
    direction, exact = (truth - start).astype(float), taps.astype(float)
    ahead, behind = (
        np.sum((record.py_func(start + step * direction, exact, len(observed)) - observed) ** 2)
        for step in (1e-4, -1e-4)
    )
    _, gradient = value_and_grad(misfit)(start, taps, observed)
    np.testing.assert_allclose(np.vdot(gradient, direction), (ahead - behind) / 2e-4, rtol=1e-3)

    error = np.linalg.norm(recover(taps, observed, 20) - truth) / np.linalg.norm(start - truth)
    assert error < 0.5
    print(f"{error:.0%} of the error is left; the gradient matches NumPy on {device_name()}")


if __name__ == "__main__":
    main()
