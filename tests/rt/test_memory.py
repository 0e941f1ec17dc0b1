"""Blocks and transfers."""

import random
import threading

import pytest

from cthreads.errors import GpuUseAfterDestroy, VulkanOutOfMemory
from cthreads.rt import Task, download, transfers, upload
from cthreads.rt.memory.allocator import MAX_SHARED_BLOCK, Kind, block_size


def read(device, block, size, offset=0):
    data = bytearray(size)
    download(device, block, offset, memoryview(data))
    return data


class Failing:
    """The driver, but for one function that returns `result` the next `times` times."""

    def __init__(self, lib, name, result, times):
        self.lib, self.name, self.result, self.times = lib, name, result, times

    def __getattr__(self, name):
        if name == self.name and self.times:
            self.times -= 1
            return lambda *arguments: self.result
        return getattr(self.lib, name)


@pytest.mark.parametrize("size", [0, 1, 256, 257, 70_000, MAX_SHARED_BLOCK + 1, 3 << 30])
def test_a_block_is_aligned_and_not_much_too_large(size):
    assert block_size(size) % 256 == 0
    assert size <= block_size(size) <= (max(256, 2 * size) if size < 8 << 20 else size * 17 / 16)


@pytest.mark.parametrize("kind", [Kind.DEVICE, Kind.MAPPED])
@pytest.mark.parametrize("size", [0, 5, 70_001, 3 * transfers.THREAD_BYTES + 3])
def test_bytes_come_back(device, monkeypatch, kind, size):
    monkeypatch.setattr(transfers, "MAX_THREADS", 3)
    data, block = random.Random(size).randbytes(size), device.allocate(size, kind)
    block.slab.cached = False  # as on a card across a bus
    upload(device, block, memoryview(data))
    assert read(device, block, size) == data
    assert read(device, block, size // 2, size // 3) == data[size // 3 :][: size // 2]


def test_a_transfer_needs_no_threads(device, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(transfers, "MAX_THREADS", 2)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    data = random.Random(0).randbytes(2 * transfers.THREAD_BYTES)
    block = device.allocate(len(data))
    upload(device, block, memoryview(data))
    assert read(device, block, len(data)) == data


def test_live_blocks_never_overlap(device):
    rng, live = random.Random(0), {}
    for step in range(400):
        if live and rng.random() < 0.4:
            block = rng.choice(list(live))
            assert read(device, block, len(live[block])) == live.pop(block)
            device.free(block)
        else:
            data = bytes([step % 256]) * rng.choice([1, 256, 300, 5000, 100_000])
            live[block := device.allocate(len(data))] = data
            upload(device, block, memoryview(data))
    assert all(read(device, block, len(data)) == data for block, data in live.items())


def test_a_block_is_reused_only_after_its_work(device):
    source, target = device.allocate(16), device.allocate(16)
    upload(device, source, memoryview(b"first"))
    ticket = device.enqueue(Task(device.copy((source, 0, 5), (target, 0, 5))))
    upload(device, source, memoryview(b"later"))
    device.free(source)
    assert device.allocate(16) is not source
    assert read(device, target, 5) == b"first"
    assert ticket.done
    device.wait(source.last_use)
    assert device.allocate(16) is source


def test_idle_memory_goes_back_to_the_driver(device):
    device._allocator._max_idle = 40 << 20
    for megabytes in range(9, 30):
        device.free(device.allocate(megabytes << 20))
        assert device.reserved_bytes <= 40 << 20


def test_running_out_of_memory_frees_the_pools_and_then_gives_the_sizes(device, monkeypatch):
    vk = device._vk
    device.free(device.allocate(20 << 20))
    monkeypatch.setattr(vk, "lib", Failing(vk.lib, "vkAllocateMemory", -2, times=1000))
    with pytest.raises(VulkanOutOfMemory, match=r"out of memory.*10,485,760 bytes"):
        device.allocate(10 << 20)
    assert device.reserved_bytes == 0
    vk.lib.times = 0
    device.allocate(10 << 20)
    assert device.reserved_bytes == 10 << 20


def test_a_closed_device_refuses_work(device):
    block = device.allocate(1 << 20)
    upload(device, block, memoryview(b"pending"))
    device.close()
    assert block.last_use.done
    device.free(block)
    for call in (lambda: device.allocate(1), lambda: read(device, block, 1)):
        with pytest.raises(GpuUseAfterDestroy):
            call()
