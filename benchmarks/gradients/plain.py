"""The functions that are differentiated, as a NumPy user would write them."""

from typing import Any

import numpy as np

from cthreads import jit

SOFTENING = 0.01


@jit
def energy(x: Any, mass: Any) -> Any:
    total = np.float32(0)
    for i in range(len(x)):
        for j in range(len(x)):
            r = x[i] - x[j]
            total -= mass[i] * mass[j] / np.sqrt(r @ r + SOFTENING)
    return total


@jit
def wave(speed: Any, start: Any, steps: int) -> Any:
    u, previous = start.copy(), start.copy()
    for _ in range(steps):
        new = np.zeros_like(u)
        middle = u[1:-1, 1:-1]
        laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * middle
        new[1:-1, 1:-1] = 2 * middle - previous[1:-1, 1:-1] + speed[1:-1, 1:-1] ** 2 * laplacian
        previous, u = u, new
    return np.sum(u * u)


@jit
def softmax_loss(logits: Any, labels: Any) -> Any:
    top = logits.max(axis=1, keepdims=True)
    normalizers = np.log(np.exp(logits - top).sum(axis=1)) + top[:, 0]
    return np.mean(normalizers - logits[np.arange(len(logits)), labels])
