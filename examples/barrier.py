"""The workgroup barrier, in both of its spellings."""

import numpy as np

from cthreads.gpu import BlockDim, GlobalIdx, Gpu, ThreadIdx, device_name, gpu
from cthreads.sync import Barrier, __sync_threads


@Gpu
def after_local_step(n: int, data: list[float]) -> None:
    i: int = GlobalIdx.x
    if i >= n:
        return  # safe: an invocation that has returned still attends barriers
    data[i] = data[i] + 1.0
    __sync_threads()


@Gpu
def reverse_groups(n: int, data: list[float]) -> None:
    """Reverse each workgroup's stretch in place: all read before any writes."""
    i = GlobalIdx.x
    if i >= n:
        return
    first = i - ThreadIdx.x
    last = min(first + BlockDim.x, n) - 1
    opposite = data[last - ThreadIdx.x]
    Barrier.arrive_and_wait()
    data[i] = opposite


def main() -> None:
    n = 1000
    data = [float(i) for i in range(n)]

    gpu(after_local_step, n, data).join()
    gpu(reverse_groups, n, data).join()

    groups = np.split(np.arange(n) + 1.0, range(64, n, 64))
    np.testing.assert_array_equal(data, np.concatenate([group[::-1] for group in groups]))
    print(f"data[:4] = {data[:4]}: matches NumPy on {device_name()}")


if __name__ == "__main__":
    main()
