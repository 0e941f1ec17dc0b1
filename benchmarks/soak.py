"""A mixed load for a long time, with every result checked: `python -m benchmarks.soak`.

It fails if a result is wrong, or if memory, objects or open files still grow in its second half.
"""

import argparse
import asyncio
import gc
import os
import random
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cthreads import algorithms
from cthreads.gpu import (
    GlobalIdx,
    Gpu,
    GpuArena,
    GpuGraph,
    GpuWarning,
    gpu,
    mapped_array,
    profile,
    shutdown,
    trim_memory,
)

SAMPLES = 10


@Gpu
def add(k: int, x: list[int]) -> None:
    if GlobalIdx.x < len(x):
        x[GlobalIdx.x] += 100 // k


@Gpu
def accumulate(x: NDArray[np.int32], y: NDArray[np.int32]) -> None:
    if GlobalIdx.x < len(x):
        y[GlobalIdx.x] += x[GlobalIdx.x]


def _ones(rng: random.Random) -> NDArray[np.int32]:
    return np.ones(int(2 ** rng.uniform(0, 18)), np.int32)


def lists(rng: random.Random) -> None:
    x = [0] * rng.randrange(1, 3000)
    for job in [gpu(add, 100, x) for _ in range(5)]:
        job.join()
    assert set(x) == {5}


def faults(rng: random.Random) -> None:
    x = _ones(rng)
    try:
        gpu(add, 0, x).join()
    except ZeroDivisionError:
        x += 1
    assert (x == 2).all()


def dropped_jobs(rng: random.Random) -> None:
    x = _ones(rng)
    gpu(accumulate, x, x.copy())
    gpu(add, 1, x)
    gpu(add, 100, x).join()
    assert (x == 102).all()


def graphs(rng: random.Random) -> None:
    x, times = _ones(rng), rng.randrange(1, 20)
    arena = GpuArena().bind(x=x, y=(y := x.copy()))  # left to the collector
    with GpuGraph() as graph:
        gpu(accumulate, x, scratch := arena.scratch(x.shape, int))
        gpu(accumulate, scratch, y)
    with profile():
        graph.launch(times)
    arena.sync()
    assert (y == 1 + times).all()


def tasks(rng: random.Random) -> None:
    async def both() -> None:
        await asyncio.gather(gpu(accumulate, x, y), gpu(add, 50, y))

    x = _ones(rng)
    y = mapped_array(x.shape, int)
    asyncio.run(both())
    assert (y == 3).all()


def library(rng: random.Random) -> None:
    x = _ones(rng)
    assert algorithms.sum(x) == algorithms.cumsum(x)[-1] == len(x)


def new_kernels(rng: random.Random) -> None:
    factor = rng.randrange(8)

    @Gpu
    def scale(x: list[int]) -> None:
        if GlobalIdx.x < len(x):
            x[GlobalIdx.x] *= factor

    gpu(scale, x := [3]).join()
    assert x == [3 * factor]


LOADS: list[Callable[[random.Random], None]] = [
    *(lists, faults, dropped_jobs, graphs, tasks, library, new_kernels)
]


class Sample(NamedTuple):
    resident_mib: int
    objects: int
    files: int


def _sample() -> Sample:
    gc.collect()
    trim_memory()
    with open("/proc/self/statm") as status:
        resident = int(status.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return Sample(resident >> 20, len(gc.get_objects()), len(os.listdir("/proc/self/fd")))


def _work(rng: random.Random, until: float, pause: float) -> int:
    rounds = 0
    while time.monotonic() < until:
        rng.choice(LOADS)(rng)
        rounds += 1
        time.sleep(pause)
    return rounds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--threads", type=int, default=4)
    parser.add_argument("--pause", type=float, default=0, help="seconds after each round")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "a job was never joined", GpuWarning)
    rngs, samples, rounds = [random.Random(k) for k in range(options.threads)], [], 0
    with ThreadPoolExecutor(options.threads) as pool:
        for k in range(SAMPLES):
            if k in (1, 3):  # early, so that what one device piles up has time to show
                shutdown()
            until = time.monotonic() + options.seconds / SAMPLES
            rounds += sum(
                job.result() for job in [pool.submit(_work, r, until, options.pause) for r in rngs]
            )
            samples.append(_sample())
            print(f"{rounds:,} rounds: {samples[-1]}", flush=True)
    before, after = samples[SAMPLES // 2 - 1], samples[-1]
    grown = [n for n, a, b in zip(Sample._fields, before, after, strict=True) if b > 1.05 * a]
    print(f"Still growing: {', '.join(grown)}" if grown else "Flat, to within 5%")
    return bool(grown)


if __name__ == "__main__":
    sys.exit(main())
