import json
import time

import numpy as np
import pytest

from cthreads.gpu import (
    GlobalIdx,
    Gpu,
    GpuArena,
    GpuGraph,
    GpuInvalidArgument,
    GpuWarning,
    gpu,
    profile,
    shutdown,
)
from cthreads.gpu.launch.devices import current_device
from cthreads.rt.commands.timing import Clock


@Gpu
def churn(rounds: int, x: np.ndarray) -> None:
    if GlobalIdx.x < len(x):
        for _ in range(rounds):
            x[GlobalIdx.x] = x[GlobalIdx.x] * 3 + 1


def kinds(taken):
    return [event.kind for event in taken.events]


def test_the_clock_honours_the_period_and_the_valid_bits():
    clock, garbage = Clock(period=80.0, bits=36), 0xABC << 40
    assert clock.interval(2**36 - 10, garbage | 15) == pytest.approx((0, 25 * 80e-9))
    assert clock.interval(40, 41) == pytest.approx((50 * 80e-9, 80e-9))


def test_each_kind_of_work_is_an_event(work_takes):
    work_takes(1e-6)
    x = np.zeros(1 << 21, np.int32)  # two chunks of staging
    with profile() as taken, GpuArena() as arena:
        arena.bind(x=x)
        arena.scratch(1 << 16, int)
        gpu(churn, 1, x, grid=64)
        with GpuGraph() as graph:
            gpu(churn, 1, x, grid=64)
        graph.launch(times=2).join()
    assert x[0] == 13
    assert [(e.kind, e.name, e.nbytes) for e in taken.events] == [
        ("upload", "the bound array 'x'", x.nbytes),
        ("fill", "scratch arrays", 1 << 18),
        ("kernel", "churn", 0),
        ("graph", "1 launch of churn", 0),
        ("download", "the bound array 'x'", x.nbytes),
    ]
    assert [len(event.intervals) for event in taken.events] == [2, 1, 1, 1, 2]
    assert all(e.intervals[0][0] >= e.start - 1e-9 for e in taken.events)
    assert len(taken.table().splitlines()) == 6


def test_device_time_follows_the_work_and_fits_in_the_wall_time():
    x = np.zeros(1 << 15, np.int32)
    with GpuArena() as arena:
        arena.bind(x=x)
        gpu(churn, 0, x).join()
        start = time.perf_counter()
        with profile() as taken:
            for rounds in (0, 0, 0, 2000):
                gpu(churn, rounds, x)  # never joined: the block's end waits
        wall = time.perf_counter() - start
        arena.sync()
    *idle, busy = (event.device_seconds for event in taken.events)
    assert min(idle) < busy <= taken.device_seconds <= wall


def test_an_array_that_is_uploaded_again_and_again_is_pointed_out():
    again, listed, bound = np.zeros(8, np.int32), [0, 0], np.zeros(8, np.int32)
    fresh = [np.zeros(4, np.int32) for _ in range(4)]

    @Gpu
    def bump(items: list[int]) -> None:
        if GlobalIdx.x < len(items):
            items[GlobalIdx.x] += 1

    with GpuArena() as arena, profile() as taken:
        arena.bind(bound=bound)
        for other in fresh:
            for array in (again[:], other, bound):
                gpu(churn, 1, array).join()
            gpu(bump, listed).join()
            arena.push()
    assert [line.partition(":")[0] for line in taken.advice] == [
        "parameter 'x' of kernel churn was uploaded 4 times, 128 bytes in all",
        "parameter 'items' of kernel bump was uploaded 4 times, 32 bytes in all",
    ]
    assert str(taken).endswith("keep it in a GpuArena")


def test_the_trace_has_a_slice_for_each_interval(tmp_path):
    with profile() as taken:
        gpu(churn, 1, np.zeros(1 << 16, np.int32)).join()
    taken.save_trace(tmp_path / "trace.json")
    slices = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    on_device = [e for e in slices if e["ph"] == "X" and e["tid"] == 1]
    assert [e["cat"] for e in on_device] == ["upload", "kernel", "download"]
    assert sum(e["dur"] for e in on_device) == pytest.approx(taken.device_seconds * 1e6)
    assert sorted(on_device, key=lambda e: e["ts"]) == on_device


def test_profiles_nest_and_leave_nothing_switched_on():
    x = np.zeros(4, np.int32)
    with pytest.raises(KeyError), profile() as outer:
        gpu(churn, 1, x).join()
        with profile() as inner:
            gpu(churn, 1, x).join()
        with pytest.raises(GpuInvalidArgument, match="still running"):
            outer.table()
        raise KeyError
    gpu(churn, 1, x).join()
    assert kinds(outer) == 2 * kinds(inner) == 2 * ["upload", "kernel", "download"]
    assert current_device().timeline is None


def test_a_shutdown_inside_a_profile_is_pointed_out():
    with pytest.warns(GpuWarning, match="shut down inside"), profile() as taken:
        gpu(churn, 1, np.zeros(4, np.int32)).join()
        shutdown()
    assert kinds(taken).count("kernel") == 1
