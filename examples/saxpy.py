"""The smallest useful kernel: y = a * x + y, on Python lists."""

import numpy as np

from cthreads.gpu import GlobalIdx, Gpu, device_name, gpu


@Gpu
def saxpy(n: int, a: float, x: list[float], y: list[float]) -> None:
    i: int = GlobalIdx.x
    if i >= n:
        return
    y[i] = a * x[i] + y[i]


def main() -> None:
    x = [1.0, 2.0, 3.0, 4.0]
    y = [10.0, 20.0, 30.0, 40.0]
    expected = 2.0 * np.array(x) + np.array(y)

    gpu(saxpy, len(x), 2.0, x, y).join()

    np.testing.assert_array_equal(y, expected)
    print(f"y = {y}: matches NumPy on {device_name()}")


if __name__ == "__main__":
    main()
