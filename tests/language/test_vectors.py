"""Neighbouring elements that the compiler moves as one vector."""

import numpy as np
import pytest

from cthreads.gpu import Gpu, ThreadIdx


@Gpu(block=1, checks=False)
def ahead(n: int, x: np.ndarray, y: np.ndarray) -> None:
    """Each row is read a round before it is written, the last one after the loop."""
    count, following = 0, tuple(x[k] for k in range(8))
    for row in range(n):
        for k, value in enumerate(following):
            y[8 * row + k] = value + following[7 - k]
        following, count = tuple(x[8 * row + 8 + k] for k in range(8)), count + 1
    for k, value in enumerate(following):
        y[8 * count + k] = value + following[7 - k]


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.float16])
@pytest.mark.parametrize("n", [0, 3])
def test_narrow_elements_go_round_a_loop(run, dtype, n):
    x = np.random.default_rng(n).integers(0, 60, (n + 1, 8)).astype(dtype)
    run(ahead, n, x.reshape(-1), y := np.zeros(x.size, dtype), grid=1)
    np.testing.assert_array_equal(y, (x + x[:, ::-1]).reshape(-1))


@Gpu(block=4, checks=False)
def ends(x: np.ndarray, y: np.ndarray) -> None:
    last = x[-4 * ThreadIdx.x - 4 :]
    y[ThreadIdx.x] = last[0] + 2 * last[1] + 3 * last[2] + 4 * last[3]


@pytest.mark.parametrize("length", [16, 17, 18, 20])
def test_a_slice_may_start_anywhere(run, length):
    x = np.arange(length, dtype=np.int32) ** 2
    run(ends, x, y := np.zeros(4, np.int32), grid=4)
    assert y.tolist() == [x[-4 * t - 4 :][:4] @ [1, 2, 3, 4] for t in range(4)]
