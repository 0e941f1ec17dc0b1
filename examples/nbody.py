"""Gravity between all pairs of n bodies: a long inner loop, bound by arithmetic."""

import math

import numpy as np
from numpy.typing import NDArray

from cthreads.gpu import GlobalIdx, Gpu, device_name, gpu

Floats = NDArray[np.float32]

SOFTENING = 0.01
"""Added to each squared distance, so that close pairs stay finite."""


@Gpu
def nbody(n: int, position: Floats, mass: Floats, acceleration: Floats) -> None:
    i = GlobalIdx.x
    if i >= n:
        return
    x, y, z = position[i, 0], position[i, 1], position[i, 2]
    ax, ay, az = 0.0, 0.0, 0.0
    for j in range(n):
        dx, dy, dz = position[j, 0] - x, position[j, 1] - y, position[j, 2] - z
        r2 = dx * dx + dy * dy + dz * dz + SOFTENING
        pull = mass[j] / (r2 * math.sqrt(r2))
        ax += pull * dx
        ay += pull * dy
        az += pull * dz
    acceleration[i, 0] = ax
    acceleration[i, 1] = ay
    acceleration[i, 2] = az


def cluster(n: int) -> tuple[Floats, Floats]:
    """The positions and masses of a random cloud whose total mass is about 1."""
    rng = np.random.default_rng(0)
    return rng.standard_normal((n, 3), np.float32), rng.random(n, np.float32) * np.float32(2 / n)


def check(position: Floats, mass: Floats, acceleration: Floats, step: int = 1) -> None:
    """Compare every `step`th body with NumPy in float64."""
    for i in range(0, len(mass), step):
        d = position.astype(np.float64) - position[i]
        pull = mass / (np.einsum("jk,jk->j", d, d) + SOFTENING) ** 1.5
        np.testing.assert_allclose(acceleration[i], pull @ d, rtol=1e-3, atol=1e-5)


def main() -> None:
    n = 2000
    position, mass = cluster(n)
    acceleration = np.zeros_like(position)

    gpu(nbody, n, position, mass, acceleration).join()

    check(position, mass, acceleration)
    print(f"accelerations of {n} bodies: matches NumPy on {device_name()}")


if __name__ == "__main__":
    main()
