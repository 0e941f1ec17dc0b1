"""A lost device fails what was on it and changes nothing on the host. `init()` starts again."""

import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from cthreads import algorithms
from cthreads.gpu import (
    GpuArena,
    GpuGraph,
    GpuWarning,
    VulkanDeviceLost,
    gpu,
    init,
    mapped_array,
    profile,
    shutdown,
)
from cthreads.rt.driver.vk import DEVICE_LOST
from tests.gpu.survival.kernels import STAGED, add, add_to, ones

WAITS = ("vkWaitForFences", "vkGetFenceStatus")


def lose_at(driver, functions, count=0):
    """At a call of one of these after `count` submissions, until another device is opened."""
    init()
    opened, due = driver.calls["vkCreateDevice"], driver.calls["vkQueueSubmit"] + count

    def result_for(function):
        if function in functions and driver.calls["vkCreateDevice"] == opened:
            return DEVICE_LOST if driver.calls["vkQueueSubmit"] >= due else None

    driver.result_for = result_for


@pytest.mark.parametrize("functions", [WAITS, ["vkQueueSubmit"]], ids=["waiting", "submitting"])
def test_jobs_fail_naming_what_was_lost_and_init_recovers(driver, functions):
    x, y, early, late, mapped = ones(), ones(), [1], [1], mapped_array(4, int)
    with GpuArena().bind(x=x, y=y) as arena:
        scratch = arena.scratch(STAGED, int)
        with GpuGraph() as graph:
            gpu(add_to, x, scratch)
            gpu(add_to, scratch, y)
        jobs = [gpu(add, 1, early)]
        jobs[0].wait()
        jobs += [graph.launch(2), gpu(add, 1, late)]
        lose_at(driver, functions)
        with pytest.raises(VulkanDeviceLost, match=r"'x'.*'y'.*scratch.*kernel add.*init"):
            gpu(add, 1, [0]).join()
        assert all(job.done() for job in jobs)
        for call in jobs[1].join, arena.sync, arena.push, lambda: gpu(add, 1, [0]):
            with pytest.raises(VulkanDeviceLost):
                call()

        init()
        for call in jobs[0].join, jobs[2].join, arena.sync, graph.launch().join:
            with pytest.raises(VulkanDeviceLost):
                call()
        assert (set(x), set(y), early, late, scratch.is_valid) == ({1}, {1}, [1], [1], False)
        gpu(add, 1, late).join()
        gpu(add, 1, mapped).join()
        arena.push()
        graph.launch(2).join()
    assert (set(y), late, set(mapped)) == ({1 + 1 + 2}, [2], {1})


@pytest.mark.parametrize("functions", [WAITS, ["vkQueueSubmit"]], ids=["waiting", "submitting"])
def test_a_loss_at_any_step_gives_the_right_result_or_the_error(driver, functions):
    for count in itertools.count():
        x, y = ones(), ones()
        lose_at(driver, functions, count)
        try:
            gpu(add_to, x, y).join()
        except VulkanDeviceLost:
            assert set(y) == {1}
            init()
        else:
            break
    assert set(y) == {2}
    assert count >= 4


def test_every_waiter_wakes(driver):
    async def awaiting(job):
        await job

    init()
    driver.running.clear()
    jobs = [gpu(add, 1, [0]) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        waiters = [pool.submit(job.join) for job in jobs[1:]]
        waiters.append(pool.submit(asyncio.run, awaiting(jobs[0])))
        lose_at(driver, WAITS)
        assert [type(waiter.exception(60)) for waiter in waiters] == [VulkanDeviceLost] * 4


def test_a_loss_during_shutdown_or_a_profile_is_not_passed_over(driver):
    with pytest.warns(GpuWarning, match="inside profile"), profile():
        job = gpu(add_to, ones(), y := ones())
        lose_at(driver, WAITS)
        shutdown()
    with pytest.raises(VulkanDeviceLost):
        job.join()
    assert set(y) == {1}
    gpu(add_to, y, y).join()
    assert set(y) == {2}


@pytest.mark.needs("int64")
def test_the_algorithms_go_on_after_a_loss(driver):
    x = ones()
    assert algorithms.sum(x) == STAGED
    lose_at(driver, WAITS, 2)
    with pytest.raises(VulkanDeviceLost):
        algorithms.sum(x)
    init()
    assert algorithms.sum(x) == STAGED
