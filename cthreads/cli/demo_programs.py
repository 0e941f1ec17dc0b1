"""What `cthreads demo` runs. Each program returns the device's answer and NumPy's."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cthreads import jit
from cthreads.gpu import GlobalIdx, Gpu, GpuArena, gpu
from cthreads.sync import __sync_threads

Answers = tuple[list[float], ArrayLike]


@jit(precision=32)  # so that the demo also runs on a device without 64-bit types
def relax(u: NDArray[np.float32], steps: int) -> None:
    for _ in range(steps):
        u[1:-1] = (u[:-2] + u[2:]) / 2


@Gpu
def saxpy(n: int, a: float, x: list[float], y: list[float]) -> None:
    i: int = GlobalIdx.x
    if i >= n:
        return
    y[i] = a * x[i] + y[i]


@Gpu
def damp(n: int, factor: float, y: list[float]) -> None:
    i: int = GlobalIdx.x
    if i >= n:
        return
    y[i] = y[i] * factor


@Gpu
def after_local_step(n: int, data: list[float]) -> None:
    i: int = GlobalIdx.x
    if i >= n:
        return
    data[i] = data[i] + 1.0
    __sync_threads()


def _function() -> Answers:
    u = np.array([0, 4, 8, 4, 0], np.float32)
    expected = u.copy()
    relax(u, 2)
    relax.py_func(expected, 2)
    return u.tolist(), expected


def _one_launch() -> Answers:
    x, y = [1.0, 2.0, 3.0, 4.0], [10.0, 20.0, 30.0, 40.0]
    expected = 2.0 * np.array(x) + np.array(y)
    gpu(saxpy, len(x), 2.0, x, y).join()
    return y, expected


def _resident_loop() -> Answers:
    y = [1.0] * 100_000
    with GpuArena() as arena:
        arena.bind(y=y)
        for _ in range(50):
            gpu(damp, len(y), 0.99, y).join(download=False)
        arena.sync("y")
    return y, np.full(len(y), 0.99) ** 50


def _barrier() -> Answers:
    data = [float(i) for i in range(1000)]
    gpu(after_local_step, len(data), data).join()
    return data, np.arange(1000) + 1.0


PROGRAMS = {
    "@jit function": _function,
    "saxpy": _one_launch,
    "resident loop": _resident_loop,
    "barrier": _barrier,
}
