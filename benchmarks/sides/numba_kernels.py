"""The examples' kernels for both Numba targets.

Every constant is a float32, because a Python float would make Numba compute in float64.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.workloads import Array
from examples import black_scholes, mandelbrot, nbody

ZERO, HALF, TWO, FOUR = map(np.float32, (0, 0.5, 2, 4))
SOFTENING = np.float32(nbody.SOFTENING)
LEFT, TOP = np.float32(mandelbrot.LEFT), np.float32(mandelbrot.TOP)
WIDTH, HEIGHT = np.float32(mandelbrot.WIDTH), np.float32(mandelbrot.HEIGHT)
RATE, VOLATILITY = np.float32(black_scholes.RATE), np.float32(black_scholes.VOLATILITY)
SQRT_HALF = np.float32(black_scholes.SQRT_HALF)

Function = Callable[..., Any]


def kernels(helper: Function, global_x: Function, global_y: Function) -> dict[str, Function]:
    """The kernels by name, not yet compiled. `helper` is the target's decorator for callees."""

    def saxpy(n: int, a: float, x: Array, y: Array) -> None:
        i = global_x()
        if i >= n:
            return
        y[i] = a * x[i] + y[i]

    def nbody(n: int, position: Array, mass: Array, acceleration: Array) -> None:
        i = global_x()
        if i >= n:
            return
        x, y, z = position[i, 0], position[i, 1], position[i, 2]
        ax, ay, az = ZERO, ZERO, ZERO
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

    def mandelbrot(limit: int, counts: Array) -> None:
        col, row = global_x(), global_y()
        h, w = counts.shape
        if col >= w or row >= h:
            return
        cx = LEFT + WIDTH * np.float32(col) / np.float32(w)
        cy = TOP + HEIGHT * np.float32(row) / np.float32(h)
        x, y = ZERO, ZERO
        count = np.uint32(0)  # or Numba would count in 64 bits
        while count < limit and x * x + y * y <= FOUR:
            x, y = x * x - y * y + cx, TWO * x * y + cy
            count = np.uint32(count + 1)
        counts[row, col] = count

    def diffuse(rate: float, old: Array, new: Array) -> None:
        x, y = global_x(), global_y()
        h, w = old.shape
        if 0 < x < w - 1 and 0 < y < h - 1:
            around = old[y - 1, x] + old[y + 1, x] + old[y, x - 1] + old[y, x + 1]
            new[y, x] = old[y, x] + rate * (around - FOUR * old[y, x])

    normal_cdf = helper(lambda x: HALF + HALF * math.erf(x * SQRT_HALF))

    def black_scholes(spot: Array, strike: Array, years: Array, call: Array, put: Array) -> None:
        i = global_x()
        if i >= spot.shape[0]:
            return
        s, k, t = spot[i], strike[i], years[i]
        spread = VOLATILITY * math.sqrt(t)
        d1 = (math.log(s / k) + (RATE + HALF * VOLATILITY * VOLATILITY) * t) / spread
        discounted = k * math.exp(-RATE * t)
        price = s * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
        call[i] = price
        put[i] = price - s + discounted

    return {f.__name__: f for f in (saxpy, nbody, mandelbrot, diffuse, black_scholes)}
