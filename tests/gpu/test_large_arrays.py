"""Arrays past the limit of one binding."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads.gpu import (
    GlobalIdx,
    Gpu,
    GpuArena,
    GpuArgumentRangeError,
    GpuGraph,
    atomic,
    gpu,
    inspect,
)
from cthreads.gpu.launch.devices import current_device


@Gpu
def number(x: NDArray[np.int32]) -> None:
    if GlobalIdx.x < len(x):
        x[GlobalIdx.x] += GlobalIdx.x


@Gpu
def gather(x: NDArray[np.int32], at: list[int], out: list[int]) -> None:
    if GlobalIdx.x < len(at):
        out[GlobalIdx.x] = atomic.add(x, at[GlobalIdx.x], 1)


@Gpu
def copy(source: NDArray[np.int32], target: NDArray[np.int32]) -> None:
    if GlobalIdx.x < len(target):
        target[GlobalIdx.x] = source[GlobalIdx.x]


def past_one_binding():
    """A count of int32: 6 GiB of them where a binding holds 4."""
    info = current_device().info
    if info.max_array_bytes < info.max_binding_bytes * 3 // 2:
        pytest.skip(f"{info} cannot hold an array much past its binding limit")
    return info.max_binding_bytes * (1025 if info.software else 1536) // 4096 + 3


def test_every_element_goes_there_and_back():
    x = np.ones(past_one_binding(), np.int32)
    gpu(number, x).join()
    for start in range(0, len(x), 1 << 22):
        part = x[start : start + (1 << 22)]
        assert (part == np.arange(start + 1, start + 1 + len(part), dtype=np.int32)).all()


def test_a_resident_one_has_checks_atomics_views_and_graphs():
    count = past_one_binding()
    x, at, out = np.zeros(count, np.int32), [0, count // 2, -2], [0] * 3
    x[at], x[-1] = (10, 20, 30), 40
    with GpuArena().bind(x=x, at=at, out=out, ends=(ends := np.zeros(2, np.int32))) as arena:
        with GpuGraph() as graph:
            gpu(gather, x, at, out, grid=3)
        graph.launch(2)
        gpu(copy, x[:: count - 1], ends, grid=2)
        arena.sync("out", "ends")
        assert (out, ends.tolist()) == ([11, 21, 31], [12, 40])
        gpu(copy, x, x[-2:], grid=2)
        gpu(copy, x[-2:], ends, grid=2)
        arena.sync("ends")
        assert ends.tolist() == [12, 0]
        with pytest.raises(IndexError, match=f"index {count} is out of range"):
            gpu(gather, x, [count], [0], grid=1).join()


@pytest.mark.parametrize("block", [1, 64])
def test_a_place_that_all_invocations_share_is_read_only_where_they_run(block):
    @Gpu(block=block)
    def total(x: NDArray[np.int32], n: int, far: int, out: list[int]) -> None:
        for k in range(n):
            out[GlobalIdx.x] += x[k]
        if far < len(x):
            out[GlobalIdx.x] += x[far]

    x = np.zeros(past_one_binding(), np.int32)
    x[:6] = range(6)
    with GpuArena().bind(x=x):
        gpu(total, x, 6, 2**31 - 1, out := [0] * 64, grid=64).join()
        assert out == [15] * 64
        with pytest.raises(IndexError, match=f"index {1 - 2**31} is out of range"):
            gpu(total, x, 6, 1 - 2**31, out, grid=64).join()


@pytest.mark.usefixtures("spirv_tools")
@pytest.mark.needs(max_binding_bytes=1024)
def test_inspect_shows_the_variant_that_reaches_it_by_address():
    x = np.zeros(past_one_binding(), np.int32)
    assert "PhysicalStorageBuffer" in inspect(number, x).spirv_text
    assert "PhysicalStorageBuffer" not in inspect(number, x[:99]).spirv_text


def test_an_array_that_an_index_cannot_span_is_refused(monkeypatch, tmp_path):
    @Gpu
    def first(z: NDArray[np.complex64]) -> None:
        z[0] = 1

    device = current_device()
    monkeypatch.setattr(device, "info", replace(device.info, max_array_bytes=1 << 40))
    with pytest.raises(GpuArgumentRangeError, match="index only 8,589,934,592 bytes of complex64"):
        gpu(first, np.memmap(tmp_path / "sparse", np.complex64, "w+", shape=2**30 + 2), grid=1)
