"""What it costs to hand CUDA arrays to a kernel and back, beside their libraries' own kernels.

Run `python -m benchmarks.sharing` on an NVIDIA card. Each figure is the median time of one call,
from arrays that are ready to results that are, so the libraries' own kernels are waited for too.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.scripts import run_cases, show
from benchmarks.timing import Plan, median_seconds
from cthreads import jit
from cthreads.gpu import GlobalIdx, Gpu, gpu

BAR_MS = 1.0
"""For a kernel from one array of 64 MiB to another."""


@Gpu
def double(x: NDArray[np.float32], y: NDArray[np.float32]) -> None:
    if (i := GlobalIdx.x) < len(y):
        y[i] = 2 * x[i]


@jit
def doubled(x: Any) -> Any:
    return 2 * x


def compare(
    name: str,
    plan: Plan,
    to_card: Callable[[NDArray[Any]], Any],
    to_host: Callable[[Any], NDArray[Any]],
    own_kernel: Callable[[Any, Any], object],
) -> None:
    for label, count in ("64 MiB", plan.size(1 << 24, 1 << 12)), ("4 KiB", 1 << 10):
        values = np.random.default_rng(0).random(count, np.float32)
        x, y = to_card(values), to_card(values)

        def kernel(x: Any = x, y: Any = y) -> Any:
            gpu(double, x, y).join()
            return y

        def through_host(x: Any = x, y: Any = y) -> Any:
            gpu(double, to_host(x), on_host := to_host(y)).join()
            return to_card(on_host)

        def own(x: Any = x, y: Any = y) -> Any:
            own_kernel(x, y)
            return y

        def function(x: Any = x) -> Any:
            return doubled(x)

        bar = BAR_MS if label == "64 MiB" else 0
        for title, run, repeats, most in [
            ("a kernel, handed over and back", kernel, 201, bar),
            ("a @jit function with a new result", function, 201, 0),
            ("a kernel, copied through the host", through_host, 5, 0),
            ("the library's own kernel", own, 201, 0),
        ]:
            y[...] = 0
            np.testing.assert_array_equal(to_host(run()), 2 * values)
            seconds = median_seconds(run, plan.size(repeats, 1), plan.warm_up / 8)
            show(f"{name}, {label}: {title}", 1e3 * seconds, "ms", most=most)


def pytorch(plan: Plan) -> None:
    torch = import_module("torch")

    def own_kernel(x: Any, y: Any) -> None:
        torch.mul(x, 2, out=y)
        torch.cuda.current_stream(0).synchronize()

    def to_card(values: NDArray[Any]) -> Any:
        return torch.tensor(values, device="cuda:0")

    compare("PyTorch", plan, to_card, lambda x: x.cpu().numpy(), own_kernel)


def cupy(plan: Plan) -> None:
    module = import_module("cupy")

    def own_kernel(x: Any, y: Any) -> None:
        module.multiply(x, 2, out=y)
        module.cuda.get_current_stream().synchronize()

    compare("CuPy", plan, module.array, module.asnumpy, own_kernel)


if __name__ == "__main__":
    run_cases(__doc__, {"torch": pytorch, "cupy": cupy})
