"""Heat spreading over a plate: a five-point stencil, stepped between two resident arrays."""

import numpy as np
from numpy.typing import NDArray

from cthreads.gpu import GlobalIdx, Gpu, GpuArena, device_name, gpu

Floats = NDArray[np.float32]


@Gpu(block=(32, 8))
def diffuse(rate: float, old: Floats, new: Floats) -> None:
    x, y = GlobalIdx.x, GlobalIdx.y
    h, w = old.shape
    if 0 < x < w - 1 and 0 < y < h - 1:
        around = old[y - 1, x] + old[y + 1, x] + old[y, x - 1] + old[y, x + 1]
        new[y, x] = old[y, x] + rate * (around - 4.0 * old[y, x])


def reference(rate: float, old: Floats) -> Floats:
    """One step in NumPy. The edges keep their temperature."""
    new = old.copy()
    around = old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]
    new[1:-1, 1:-1] += rate * (around - 4 * old[1:-1, 1:-1])
    return new


def main() -> None:
    h, w, rate, steps = 200, 300, 0.2, 100
    plate = np.zeros((h, w), np.float32)
    plate[0, :] = plate[80:120, 100:200] = 100.0
    expected, spare = plate.copy(), plate.copy()

    with GpuArena() as arena:
        arena.bind(a=plate, b=spare)
        for _ in range(steps):
            gpu(diffuse, rate, plate, spare, grid=(w, h)).join(download=False)
            plate, spare = spare, plate
        arena.sync()

    for _ in range(steps):
        expected = reference(rate, expected)
    np.testing.assert_allclose(plate, expected, rtol=1e-4, atol=1e-4)
    print(f"mean {plate.mean():.3f} after {steps} steps: matches NumPy on {device_name()}")


if __name__ == "__main__":
    main()
