"""The Mandelbrot set: a 2-D grid, and a loop whose length differs from pixel to pixel."""

import numpy as np
from numpy.typing import NDArray

from cthreads.gpu import GlobalIdx, Gpu, device_name, gpu

LEFT, TOP, WIDTH, HEIGHT = -2.0, -1.25, 2.5, 2.5


@Gpu(block=(16, 16))
def mandelbrot(limit: int, counts: NDArray[np.int32]) -> None:
    col, row = GlobalIdx.x, GlobalIdx.y
    h, w = counts.shape
    if col >= w or row >= h:
        return
    cx = LEFT + WIDTH * col / w
    cy = TOP + HEIGHT * row / h
    x, y = 0.0, 0.0
    count = 0
    while count < limit and x * x + y * y <= 4.0:
        x, y = x * x - y * y + cx, 2.0 * x * y + cy
        count += 1
    counts[row, col] = count


def check(limit: int, counts: NDArray[np.int32], step: int = 1) -> None:
    """Compare every `step`th row and column with NumPy in float64."""
    h, w = counts.shape
    rows, cols = np.arange(0, h, step)[:, None], np.arange(0, w, step)
    c = LEFT + WIDTH * cols / w + 1j * (TOP + HEIGHT * rows / h)
    z, expected = np.zeros_like(c), np.zeros(c.shape, np.int32)
    for _ in range(limit):
        inside = np.abs(z) <= 2
        z[inside] = z[inside] ** 2 + c[inside]
        expected += inside
    # The iteration is chaotic on the set's edge, where one rounding changes the count.
    np.testing.assert_array_less(np.mean(counts[::step, ::step] != expected), 0.01)


def main() -> None:
    h, w, limit = 300, 450, 100
    counts = np.zeros((h, w), np.int32)

    gpu(mandelbrot, limit, counts, grid=(w, h)).join()

    check(limit, counts)
    for row in counts[::10, ::6]:
        print("".join("#" if count == limit else " .:-=+*"[min(count // 3, 6)] for count in row))
    print(f"{w} by {h} pixels: matches NumPy on {device_name()}")


if __name__ == "__main__":
    main()
