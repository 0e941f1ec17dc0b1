"""Many launches over one list, which an arena keeps on the device between them."""

import numpy as np

from cthreads.gpu import GlobalIdx, Gpu, GpuArena, device_name, gpu


@Gpu
def damp(n: int, factor: float, y: list[float]) -> None:
    i: int = GlobalIdx.x
    if i >= n:
        return
    y[i] = y[i] * factor


def main() -> None:
    y = [1.0] * 100_000
    n = len(y)

    with GpuArena() as arena:
        arena.bind(y=y)
        for _ in range(50):
            gpu(damp, n, 0.99, y).join(download=False)
        arena.sync("y")

    np.testing.assert_allclose(y, np.full(n, 0.99**50), rtol=1e-5)
    print(f"y[0] = {y[0]:.6f} after 50 passes: matches NumPy on {device_name()}")


if __name__ == "__main__":
    main()
