import numpy as np
from numpy.typing import NDArray

from cthreads.gpu import GlobalIdx, Gpu

STAGED = 20_000
"""An int32 array this long passes through staging memory."""


@Gpu
def add(k: int, x: list[int]) -> None:
    if GlobalIdx.x < len(x):
        x[GlobalIdx.x] += k


@Gpu
def add_to(x: NDArray[np.int32], y: NDArray[np.int32]) -> None:
    if GlobalIdx.x < len(x):
        y[GlobalIdx.x] += x[GlobalIdx.x]


@Gpu
def divide(k: int, x: list[int]) -> None:
    if GlobalIdx.x < len(x):
        x[GlobalIdx.x] //= k - x[GlobalIdx.x] // 1000


def ones(count=STAGED):
    return np.ones(count, np.int32)
