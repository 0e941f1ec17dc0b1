"""Whatever cannot be allocated, the error is typed, nothing leaks, and the same call then works."""

import gc
import sys
from collections import Counter

import numpy as np
import pytest

from cthreads.gpu import (
    GpuArena,
    GpuGraph,
    GpuInvalidArgument,
    VulkanOutOfMemory,
    gpu,
    imported,
    init,
    mapped_array,
    profile,
    shutdown,
    trim_memory,
)
from cthreads.gpu.launch.devices import current_device
from tests.gpu.survival.kernels import STAGED, add, add_to, divide, ones

FALLIBLE = {
    *(f"vkCreate{kind}" for kind in "Instance Device CommandPool Fence Buffer QueryPool".split()),
    *(f"vkCreate{kind}" for kind in "ShaderModule PipelineCache ComputePipelines".split()),
    *(f"vkCreate{kind}" for kind in "DescriptorSetLayout PipelineLayout DescriptorPool".split()),
    *(f"vkAllocate{kind}" for kind in "Memory CommandBuffers DescriptorSets".split()),
    "vkCreateDescriptorUpdateTemplate",
    *("vkBindBufferMemory", "vkMapMemory", "vkBeginCommandBuffer", "vkEndCommandBuffer"),
    *("vkQueueSubmit", "vkEnumeratePhysicalDevices", "vkEnumerateDeviceExtensionProperties"),
}


class EverySiteOnce:
    """A call fails if its stack is new, and goes on failing until the user has seen the error."""

    def __init__(self, driver, result):
        self.result, self.seen, self.failing, self.failed = result, set(), None, Counter()
        driver.result_for = self.result_for

    def result_for(self, function):
        if function not in FALLIBLE:
            return None
        frame, site = sys._getframe(), [function]
        while frame := frame.f_back:
            if frame.f_globals.get("__name__", "").startswith("cthreads."):
                site.append(
                    (frame.f_code, frame.f_code.co_name != "retry_after_trim" and frame.f_lineno)
                )
        if self.failing is None and tuple(site) not in self.seen:
            self.seen.add(tuple(site))
            self.failing = function
        return self.result if function == self.failing else None

    def __call__(self, action, *arguments, **options):
        while True:
            try:
                result = action(*arguments, **options)
            except VulkanOutOfMemory as error:
                assert " bytes" in str(error) or action is init
                self.failed[self.failing] += 1
                self.failing = None
            else:
                self.failing = None  # what finished work gave back may have been enough
                return result


def use_everything(do):
    short, x, y = [1, 2], ones(), ones()
    do(do(gpu, add, 1, short).join)
    do(do(gpu, add_to, x, y).join)
    with pytest.raises(ZeroDivisionError):
        do(do(gpu, divide, 0, short).join)
    assert (short, set(y)) == ([2, 3], {2})
    with GpuArena() as arena:
        do(arena.bind, x=x, y=y, short=short)
        scratch = do(arena.scratch, STAGED, int)
        do(arena.empty, "result", STAGED, int)
        with GpuGraph() as graph:
            do(gpu, add_to, x, scratch)
            do(gpu, add_to, scratch, y)
            do(gpu, divide, 1, short)
        do(graph.launch, 1)
        x[:] = 10
        do(arena.push, "x")
        with profile():
            do(graph.launch, 1)
            do(gpu, add, 1, short)
            do(arena.sync)
    assert (short, set(y)) == ([3, 4], {2 + 1 + 11})
    mapped = do(mapped_array, STAGED, int)
    do(do(gpu, add_to, x, mapped).join)
    assert set(mapped) == {10}
    if current_device().info.import_alignment:
        do(lambda: imported(x).__enter__())


def assert_nothing_is_held(driver):
    gc.collect()
    trim_memory()
    device, calls = current_device(), driver.calls
    assert device.reserved_bytes == 0
    commands = len(device._buffers._spare) + 2 * len(device._stream._stopwatch._spare)
    assert commands == calls["vkAllocateCommandBuffers"] - calls["vkFreeCommandBuffers"]
    sets = sum(len(layout._spare) for layout in device._pipelines._layouts.values())
    assert sets == 32 * calls["vkAllocateDescriptorSets"]


@pytest.mark.parametrize("result", [-1, -2], ids=["host", "device"])
def test_every_allocation_can_fail(driver, result):
    shutdown()
    driver.calls.clear()
    do = EverySiteOnce(driver, result)
    do(init)
    use_everything(do)
    assert set(do.failed) == FALLIBLE
    assert_nothing_is_held(driver)


def test_a_passing_shortage_goes_unnoticed(driver):
    turns = Counter()

    def every_other_time(function):
        turns[function] += 1
        return (
            -2 if function in ("vkQueueSubmit", "vkResetFences") and turns[function] % 2 else None
        )

    driver.result_for = every_other_time
    use_everything(lambda action, *arguments, **options: action(*arguments, **options))


def test_a_failed_wait_leaves_the_job_to_be_joined(driver):
    job = gpu(add, 1, x := [1])
    driver.result_for = {"vkWaitForFences": -1, "vkGetFenceStatus": -1}.get
    with pytest.raises(VulkanOutOfMemory):
        job.join()
    driver.result_for = {}.get
    job.join()
    assert x == [2]


def test_a_push_that_stopped_halfway_leaves_the_array_invalid(driver):
    with GpuArena().bind(x=(x := ones())) as arena:
        driver.result_for = {"vkQueueSubmit": -2}.get
        with pytest.raises(VulkanOutOfMemory):
            arena.push()
        driver.result_for = {}.get
        with pytest.raises(GpuInvalidArgument, match=r"'x' is invalid.*push it again"):
            gpu(add_to, x, ones()).join()
        arena.push()
        gpu(add_to, x, x).join()
    assert set(x) == {2}


def test_a_shutdown_that_cannot_save_results_keeps_them_on_the_device(driver):
    job = gpu(add_to, ones(), y := ones())
    driver.result_for = {"vkQueueSubmit": -1}.get
    with pytest.raises(VulkanOutOfMemory):
        shutdown()
    driver.result_for = {}.get
    job.join()
    assert set(y) == {2}


def test_allocations_stay_within_the_number_that_the_device_allows(monkeypatch):
    trim_memory()
    allocator = current_device()._allocator
    monkeypatch.setattr(allocator, "_max_slabs", len(allocator._slabs) + 1)
    with GpuArena() as arena:
        kept = arena.scratch(9 << 20, np.uint8)
        with pytest.raises(VulkanOutOfMemory, match=r"allows only \d+ allocations"):
            arena.scratch(kept.shape, np.uint8)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the size of the process from /proc")
def test_the_host_runs_out_of_memory(run_program):
    source = """
        import resource, numpy as np, pytest
        from contextlib import contextmanager

        @contextmanager
        def refused(text):
            size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            soft, hard = resource.getrlimit(resource.RLIMIT_AS)
            resource.setrlimit(resource.RLIMIT_AS, (size + (20 << 20), hard))
            with pytest.raises(VulkanOutOfMemory, match=text):
                yield
            resource.setrlimit(resource.RLIMIT_AS, (soft, hard))

        gpu(inc, [0]).join()
        wide, long = np.zeros(20_000_000, np.int64), [0] * 20_000_000
        with refused("host has no room to copy the 80,000,000 bytes of parameter 'x'"):
            gpu(inc, wide)
        with refused("80,000,000 bytes of parameter 'x'"):
            gpu(inc, long)
        with refused("20,000,000 elements of the bound array 'long'"):
            GpuArena().bind(long=long)
        job = gpu(inc, wide, grid=64)
        with refused("80,000,000 bytes"):
            job.join()
        assert not wide.any()
        job.join()
        assert wide.sum() == 64
    """
    run_program(source)
