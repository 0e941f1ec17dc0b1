"""Many threads, many jobs and many tasks at once."""

import asyncio
import gc
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cthreads.gpu import (
    GlobalIdx,
    Gpu,
    GpuArena,
    GpuGraph,
    GpuWarning,
    gpu,
    init,
    shutdown,
    trim_memory,
)
from cthreads.gpu.arrays.numpy_link import NumpyLink
from cthreads.gpu.launch.devices import current_context, current_device
from cthreads.rt import device as device_module
from cthreads.rt.commands import command_list
from cthreads.rt.commands.stream import MAX_UNFINISHED
from tests.gpu.survival.kernels import STAGED, add, add_to, divide, ones


@pytest.fixture
def hasty_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def scaler(factor):
    @Gpu
    def scale(x: list[int]) -> None:
        if GlobalIdx.x < len(x):
            x[GlobalIdx.x] *= factor

    return scale


def test_sixteen_threads_launch_bind_compile_and_shut_down(hasty_switches):
    common, gate = ones(), threading.Barrier(16)

    def work(k):
        factor = 2 + k % 8
        scale = scaler(factor)
        gate.wait()
        for turn in range(6):
            short, x, y = [k, turn], ones(), ones()
            jobs = [gpu(scale, short), gpu(add_to, x, common), gpu(divide, 0, [1])]
            with GpuArena().bind(x=x, y=y) as arena:
                with GpuGraph() as graph:
                    gpu(add_to, x, scratch := arena.scratch(STAGED, int))
                    gpu(add_to, scratch, y)
                graph.launch(k + 1)
                if (k, turn) in ((3, 2), (11, 4)):
                    shutdown()
                arena.sync()
            with pytest.raises(ZeroDivisionError):
                jobs.pop().join()
            for job in jobs:
                job.join(timeout=100 if k % 2 else None)
            assert short == [k * factor, turn * factor]
            assert (y == k + 2).all()

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))
    assert (common == 1 + 16 * 6).all()


def test_ten_thousand_unjoined_jobs_take_bounded_memory(monkeypatch):
    # Timing decides how soon the pool of command lists fills. A small one is full when counted.
    monkeypatch.setattr(command_list, "MAX_POOLED_COMMANDS", 512)
    lists, device = [[k] for k in range(500)], current_device()
    trim_memory()
    held, objects = device.reserved_bytes, {}
    with (
        warnings.catch_warnings(action="ignore", category=GpuWarning),
        GpuArena().bind(total=(total := [0])) as arena,
    ):
        for k in range(5000):
            gpu(add, 1, total)
            gpu(add, 1, lists[k % 500])
            if k in (1999, 4999):
                device.wait(device.latest)
                gpu(add, 0, total)
                gc.collect()
                objects[k] = len(gc.get_objects())
        assert device.reserved_bytes - held < 4 << 20
        arena.sync()
    assert objects[4999] - objects[1999] < 3000
    for x in lists:
        gpu(add, 0, x).join()
    assert (total, lists) == ([5000], [[k + 10] for k in range(500)])


def stalls(driver, action):
    """Whether an action waits for a device that has stopped, and then ends."""
    with ThreadPoolExecutor(1) as pool:
        try:
            future = pool.submit(action)
            time.sleep(0.3)
            return not future.done()
        finally:
            driver.running.set()
            future.result()


def test_launches_wait_for_a_device_that_falls_behind(driver):
    jobs = []
    with GpuArena().bind(x=(x := [0])) as arena:
        gpu(add, 1, x).join()
        driver.running.clear()
        jobs += [gpu(add, 1, x) for _ in range(MAX_UNFINISHED)]
        assert stalls(driver, lambda: gpu(add, 1, x))
        arena.sync()
    assert x == [MAX_UNFINISHED + 2]


def test_uploads_wait_for_a_device_that_falls_behind(driver, monkeypatch):
    monkeypatch.setattr(device_module, "MAX_STAGED_BYTES", 4 * STAGED)
    with GpuArena().bind(y=(y := ones())) as arena:
        gpu(add_to, ones(), y).join()
        driver.running.clear()
        gpu(add_to, ones(), y)
        assert stalls(driver, lambda: gpu(add_to, ones(), y))
        arena.sync()
    assert set(y) == {4}


def test_a_timeout_holds_behind_other_work_and_other_threads(driver):
    init()
    early = gpu(add_to, ones(), y := ones())
    tiny = gpu(add, 1, x := [1])
    tiny.wait()
    driver.running.clear()
    late = gpu(add, 1, [0])
    with pytest.raises(TimeoutError, match="still running"):
        late.join(timeout=0.01)
    with pytest.raises(TimeoutError, match="behind other work"):
        early.join(timeout=0.01)
    with ThreadPoolExecutor(1) as pool, current_context().lock:
        assert type(pool.submit(tiny.join, timeout=0.01).exception(60)) is TimeoutError
    tiny.join(timeout=0.01)
    assert (x, set(y)) == ([2], {1})
    driver.running.set()
    for job in early, late:
        job.join(timeout=60)
    assert set(y) == {2}


def test_a_cancelled_task_leaves_its_job_and_no_wait_blocks_the_loop(driver):
    async def main():
        early = gpu(add_to, ones(), y := ones())
        early.wait()
        driver.running.clear()
        late = gpu(add, 1, x := [1])
        for job in early, late:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(job, 0.02)
        assert (x, set(y)) == ([1], {1})
        driver.running.set()
        await asyncio.gather(early, late, *(gpu(add, 1, x) for _ in range(50)))
        assert (x, set(y)) == ([52], {2})
        with pytest.raises(ZeroDivisionError):
            await gpu(divide, 0, x)

    asyncio.run(main())


def test_a_large_result_comes_back_off_the_loop_and_whole_despite_cancelling(monkeypatch):
    started, go, write_back = threading.Event(), threading.Event(), NumpyLink.write_back

    def slowly(link):
        started.set()
        assert go.wait(60)
        write_back(link)

    async def main():
        task = asyncio.ensure_future(gpu(add, 1, x := ones(100_000)))
        await asyncio.to_thread(started.wait, 60)
        task.cancel()
        await asyncio.sleep(0.01)
        assert not task.done()
        go.set()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert set(x) == {2}

    monkeypatch.setattr(NumpyLink, "write_back", slowly)
    asyncio.run(main())


def test_an_arena_released_in_flight_waits_and_changes_nothing(driver):
    arena = GpuArena().bind(x=(x := ones()), y=(y := ones()))
    driver.running.clear()
    job = gpu(add_to, x, y)
    with pytest.warns(GpuWarning, match="'y' was released"):
        assert stalls(driver, arena.release)
    job.join()
    assert set(y) == {1}


def test_memory_goes_back_when_its_owner_is_collected(monkeypatch):
    trim_memory()
    device, size = current_device(), 9 << 20
    monkeypatch.setattr(device._allocator, "_max_idle", 0)
    held, arena = device.reserved_bytes, GpuArena(memory="host")
    arena.bind(x=np.zeros(size, np.uint8))
    scratch = arena.scratch(size, np.uint8)
    assert device.reserved_bytes == held + 2 * size
    del scratch
    assert device.reserved_bytes == held + size
    del arena
    assert device.reserved_bytes == held
