"""Times the common functions beside CUDA's, in a loop that is bound by arithmetic.

python -m benchmarks.math_speed        (needs an NVIDIA card and CuPy)
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

import cupy
import numpy as np
from numpy.typing import NDArray

from benchmarks.timing import median_seconds
from cthreads.gpu import GlobalIdx, Gpu, GpuArena, device_name, gpu

T = TypeVar("T", np.float32, np.float64)
SIZE, ROUNDS, BLOCK, STEP = 1 << 21, 1024, 256, 2.0**-9

FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "3 / x": lambda x: 3 / x,
    "exp(x)": math.exp,
    "log(x)": math.log,
    "erf(x)": math.erf,
    "sin(x)": math.sin,
    "cos(x)": math.cos,
    "tanh(x)": math.tanh,
    "atan(x)": math.atan,
    "pow(x, x)": lambda x: x**x,
    "rsqrt(x)": lambda x: x**-0.5,
}
"""By their spelling in CUDA."""

_CUDA = """
extern "C" __global__ void sums({real}* data) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    {real} x = data[i], total = 0;
    for (int k = 0; k < {rounds}; k++) {{ total += {call}; x += ({real}){step}; }}
    data[i + {size}] = total;
}}
"""


def _ours(function: Callable[[Any], Any], values: NDArray[Any]) -> float:
    @Gpu(block=BLOCK)
    def sums(data: NDArray[T]) -> None:
        i = GlobalIdx.x
        x, total = data[i], 0.0
        for _ in range(ROUNDS):
            total += function(x)
            x += STEP
        data[i + SIZE] = total

    with GpuArena().bind(values=values) as arena:
        seconds = median_seconds(lambda: gpu(sums, values, grid=SIZE).join(download=False), 9, 0.1)
        arena.sync()
    return seconds


def _cuda(call: str, values: NDArray[Any]) -> float:
    real = "float" if values.dtype == np.float32 else "double"
    source = _CUDA.format(real=real, rounds=ROUNDS, call=call, step=STEP, size=SIZE)
    kernel, data = cupy.RawKernel(source, "sums"), cupy.asarray(values)

    def run() -> None:
        kernel((SIZE // BLOCK,), (BLOCK,), (data,))
        cupy.cuda.runtime.deviceSynchronize()

    seconds = median_seconds(run, 9, 0.1)
    values[:] = data.get()
    return seconds


def main() -> None:
    print(f"{device_name()}: billions of calls a second\n")
    print("| Function | float32 | CUDA | float64 | CUDA |\n|---|--:|--:|--:|--:|")
    for call, function in FUNCTIONS.items():
        seconds = []
        for dtype in (np.float32, np.float64):
            ours: NDArray[Any] = np.random.default_rng(0).uniform(0.1, 1, 2 * SIZE).astype(dtype)
            theirs = ours.copy()
            seconds += [_ours(function, ours), _cuda(call, theirs)]
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-3)
        rates = (f"{SIZE * ROUNDS / time / 1e9:.0f}" for time in seconds)
        print(f"| `{call}` | {' | '.join(rates)} |", flush=True)


if __name__ == "__main__":
    main()
