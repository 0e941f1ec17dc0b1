"""With low limits, no optional features or other subgroups, a kernel works or says what it needs.

Run as a program, this prints the outcome of each case.
"""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads import algorithms
from cthreads.gpu import (
    GlobalIdx,
    Gpu,
    GpuArena,
    GpuCompileError,
    ThreadIdx,
    VulkanInitFailed,
    atomic,
    devices,
    gpu,
    init,
    shared,
    shutdown,
    subgroup,
)


def views():
    @Gpu
    def add(x: NDArray[np.int32], y: NDArray[np.int32]) -> None:
        if GlobalIdx.x < len(y):
            y[GlobalIdx.x] += x[GlobalIdx.x]

    x = np.arange(2000, dtype=np.int32)
    with GpuArena().bind(x=x):
        gpu(add, x[:1000], x[1000:], grid=1000).join()
    assert x[1000:].tolist() == list(range(1000, 3000, 2))


def histogram():
    @Gpu
    def count(at: list[int], weights: list[float], bins: list[float]) -> None:
        if GlobalIdx.x < len(at):
            atomic.add(bins, at[GlobalIdx.x], weights[GlobalIdx.x])

    gpu(count, [k % 5 for k in range(100)], [0.5] * 100, bins := [0.0] * 5).join()
    assert bins == [10.0] * 5


def doubles():
    @Gpu
    def quarter(x: NDArray[np.float64]) -> None:
        if GlobalIdx.x < len(x):
            x[GlobalIdx.x] /= 4

    gpu(quarter, x := np.full(9, 1e300)).join()
    assert (x == 2.5e299).all()


def wide_block():
    @Gpu(block=256)
    def reverse(x: list[int]) -> None:
        tile = shared(int, 256)
        tile[ThreadIdx.x] = x[ThreadIdx.x]
        x[ThreadIdx.x] = tile[255 - ThreadIdx.x]

    gpu(reverse, x := list(range(256))).join()
    assert x == list(range(256))[::-1]


def lanes():
    @Gpu
    def count(x: list[int]) -> None:
        x[GlobalIdx.x] = subgroup.sum(2) - subgroup.size

    gpu(count, x := [0] * 64).join()
    assert x == [devices()[0].subgroup_size] * 64
    if "lanes" in os.environ["CTHREADS_RESTRICT"] and "llvmpipe" in devices()[0].name:
        assert x[0] == 4


def flags():
    @Gpu
    def negate(x: list[bool]) -> None:
        if GlobalIdx.x < len(x):
            x[GlobalIdx.x] = not x[GlobalIdx.x]

    gpu(negate, x := [k % 3 == 0 for k in range(101)]).join()
    assert x == [k % 3 != 0 for k in range(101)]


def library():
    assert algorithms.sum(np.arange(5000, dtype=np.float32) % 7) == sum(k % 7 for k in range(5000))
    assert algorithms.bincount(np.arange(5000, dtype=np.int32) % 4).tolist() == [1250] * 4


def outcomes():
    for case in views, histogram, doubles, wide_block, lanes, flags, library:
        try:
            case()
        except GpuCompileError as error:
            yield case.__name__, error.reason


@pytest.mark.parametrize(
    ("restrictions", "vector_bits", "refused"),
    [
        ("limits,bindings", 512, {"wide_block": "needs 256 invocations"}),
        (
            "features,buffers",
            128,
            {"histogram": "needs 5 buffers", "doubles": "shaderFloat64", "lanes": "subgroup"},
        ),
        ("lanes,narrow,wide", 256, {"doubles": "shaderFloat64"}),
    ],
)
@pytest.mark.usefixtures("driver_variables")
def test_each_case_works_or_is_refused(restrictions, vector_bits, refused):
    settings = {"CTHREADS_RESTRICT": restrictions, "LP_NATIVE_VECTOR_WIDTH": str(vector_bits)}
    settings["MESA_SHADER_CACHE_DISABLE"] = "true"  # Mesa 22.3's cache ignores the width
    environment = {**os.environ, **settings, "CTHREADS_DEVICE": "0"}
    done = subprocess.run([sys.executable, __file__], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    reasons = json.loads(done.stdout)
    assert reasons.keys() == refused.keys()
    assert all(text in reasons[case] for case, text in refused.items()), reasons


@pytest.mark.parametrize(
    ("restrictions", "reason"),
    [
        ("limits,speed", "has 'speed', but takes any of limits"),
        ("bindings,features", "needs the addresses that 'features' takes away"),
    ],
)
def test_restrictions_that_describe_no_device_are_refused(monkeypatch, restrictions, reason):
    monkeypatch.setenv("CTHREADS_RESTRICT", restrictions)
    shutdown()
    with pytest.raises(VulkanInitFailed, match=reason):
        init()


if __name__ == "__main__":
    print(json.dumps(dict(outcomes())))
