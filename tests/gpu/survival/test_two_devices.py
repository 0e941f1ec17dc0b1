"""Devices do not wait for each other. The second here is the first, opened again."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cthreads import algorithms
from cthreads.gpu import (
    GlobalIdx,
    Gpu,
    GpuArena,
    GpuGraph,
    gpu,
    init,
    shutdown,
    trim_memory,
    use_device,
)
from cthreads.rt import system
from cthreads.rt.commands.stream import MAX_UNFINISHED
from tests.gpu.survival.kernels import STAGED, add, add_to, ones

PATIENCE = 120
"""Seconds, after which a thread counts as stuck."""

WAITS = {
    "join": lambda arena, x: gpu(add, 1, x).join(),
    "sync": lambda arena, x: arena.sync(),
    "push": lambda arena, x: arena.push(),
    "bind": lambda arena, x: arena.bind(x=x),
    "trim": lambda arena, x: trim_memory(),
    "launches": lambda arena, x: [gpu(add, 1, x) for _ in range(2 * MAX_UNFINISHED)],
}


@pytest.fixture(scope="module", autouse=True)
def _two_devices(_driver):
    listed = system.usable_adapters

    def twice(instance):
        instance.physical_devices = instance.physical_devices[:1] * 2
        return listed(instance)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(system, "usable_adapters", twice)
        shutdown()
        yield
        shutdown()


def use_the_second_device():
    @Gpu
    def double(x: list[int]) -> None:
        if GlobalIdx.x < len(x):
            x[GlobalIdx.x] *= 2

    with use_device(1):
        init()
        x, y, short = ones(), ones(), [3]
        gpu(double, short, force=True).join()
        with GpuArena().bind(x=x, y=y) as arena:
            with GpuGraph() as graph:
                gpu(add_to, x, y)
            graph.launch(2)
            total = algorithms.sum(y, out=arena.scratch(1, int))
            arena.sync()
            trim_memory()
            return short[0], y[-1], arena.read(total)[0]


@pytest.mark.parametrize("wait", WAITS)
def test_one_works_while_a_thread_waits_for_the_other(driver, wait):
    with use_device(0), GpuArena().bind(x=(x := ones())) as arena, ThreadPoolExecutor(2) as pool:

        def wait_for_the_first():
            with use_device(0):
                WAITS[wait](arena, x)

        gpu(add, 1, x).join()
        driver.stop_last_queue()
        try:
            gpu(add, 1, x)
            waiting = pool.submit(wait_for_the_first)
            time.sleep(0.2)
            assert pool.submit(use_the_second_device).result(PATIENCE) == (6, 3, 3 * STAGED)
            assert not waiting.done()
        finally:
            driver.running.set()
        waiting.result()
        arena.sync()
