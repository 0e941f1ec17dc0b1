"""The kernels that are measured but are not examples."""

from cthreads.gpu import GlobalIdx, Gpu


@Gpu
def smooth(n: int, x: list[float], y: list[float]) -> None:
    i: int = GlobalIdx.x
    if i < 1 or i >= n - 1:
        return
    y[i] = 0.25 * x[i - 1] + 0.5 * x[i] + 0.25 * x[i + 1]


@Gpu
def triad(n: int, a: float, x: list[float], y: list[float], z: list[float]) -> None:
    i: int = GlobalIdx.x
    if i >= n:
        return
    z[i] = a * x[i] + y[i]
