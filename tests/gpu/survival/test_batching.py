"""Launches share submissions while the device is busy, and each stays a job of its own."""

import time

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads.gpu import GlobalIdx, Gpu, GpuArena, GpuGraph, gpu
from cthreads.gpu.launch.devices import current_device
from cthreads.rt.commands import stream
from cthreads.rt.commands.stream import BUDGET_SECONDS, MAX_BATCH
from cthreads.rt.commands.work import Duration, revise
from tests.gpu.survival.kernels import add, divide


@Gpu
def say(k: int, x: list[int]) -> None:
    if GlobalIdx.x == 0:
        print(k, x[0])


@Gpu
def spin(turns: int, x: NDArray[np.uint32]) -> None:
    for _ in range(turns):
        x[GlobalIdx.x] = x[GlobalIdx.x] * 3 + 1


@pytest.fixture
def lists():
    lists = [[k + 1] for k in range(4)]
    with GpuArena().bind(**{f"x{k}": x for k, x in enumerate(lists)}) as arena:
        for x in lists:
            gpu(add, 0, x).join()
        yield lists
        arena.push()


@pytest.fixture
def sizes(monkeypatch):
    """For each submission from now on, how many commands it runs, counting every pass."""
    sizes, submit_info = [], stream.Stream._submit_info

    def noted(self, batch):
        sizes.append(sum(len(task.work.commands) for task in batch.tasks) * batch.passes)
        return submit_info(self, batch)

    monkeypatch.setattr(stream.Stream, "_submit_info", noted)
    return sizes


@pytest.fixture
def keep_busy(driver, work_takes, monkeypatch):
    """Makes the device seem to be at work, with two submissions, until `driver.running.set()`."""
    monkeypatch.setattr(stream.Stream, "_start_submitter", lambda *_: None)

    def start(x, seconds=1e-6):
        while current_device()._stream._has_submitter:
            time.sleep(0.01)
        work_takes(seconds)
        driver.running.clear()
        for _ in range(2):
            gpu(add, 0, x).wait(0)

    return start


def test_an_idle_device_gets_a_launch_at_once(driver, lists, sizes):
    job = gpu(add, 1, lists[0])
    assert sizes == [1]
    job.join()


def test_launches_share_a_submission_while_the_device_is_busy(driver, lists, keep_busy, sizes):
    keep_busy(x := lists[0])
    jobs = [gpu(add, k, x) for k in range(2 * MAX_BATCH + 3)]
    assert sizes == [1, 1, MAX_BATCH, MAX_BATCH]
    driver.running.set()
    jobs[-1].join()
    assert x == [1 + sum(range(len(jobs)))]


@pytest.mark.parametrize(("order", "barriers"), [("0123", 1), ("0101", 2), ("0010", 3)])
def test_a_batch_has_barriers_only_between_conflicts(driver, lists, keep_busy, order, barriers):
    keep_busy(lists[0])
    before = driver.calls["vkCmdPipelineBarrier"]
    jobs = [gpu(add, 10, lists[int(k)]) for k in order]
    driver.running.set()
    for job in jobs:
        job.join()
    assert driver.calls["vkCmdPipelineBarrier"] - before == barriers
    assert lists == [[k + 1 + 10 * order.count(str(k))] for k in range(4)]


def test_a_batched_job_starts_with_no_further_call(driver, lists, work_takes, sizes):
    work_takes(1e-6)
    driver.running.clear()
    jobs = [gpu(add, 1, lists[0]) for _ in range(7)]
    deadline = time.monotonic() + 60
    while sum(sizes) < len(jobs) and time.monotonic() < deadline:
        time.sleep(0.001)
    assert sum(sizes) == len(jobs)
    driver.running.set()


def test_each_job_of_a_batch_has_its_own_fault_and_output(driver, lists, keep_busy, sizes, capsys):
    a, b, c, d = lists
    keep_busy(a)
    before, first, failing = gpu(divide, 1, a), gpu(say, 1, b), gpu(divide, 0, c)
    after, dependent, second = gpu(divide, 2, d), gpu(add, 1, c), gpu(say, 2, d)
    driver.running.set()
    for job, printed in (second, "2 2\n"), (after, ""), (first, "1 2\n"), (before, ""):
        job.join()
        assert capsys.readouterr().out == printed
    for job in dependent, failing:
        with pytest.raises(ZeroDivisionError):
            job.join()
    assert (sizes, lists) == ([1, 1, 6], [[1], [2], [3], [2]])


@pytest.mark.parametrize(("share", "most"), [(0.3, 3), (2, 1), (float("inf"), 1)])
def test_no_batch_outlasts_the_budget(driver, lists, keep_busy, sizes, share, most):
    keep_busy(x := lists[0], share * BUDGET_SECONDS)
    jobs = [gpu(add, 1, x) for _ in range(20)]
    driver.running.set()
    jobs[-1].join()
    assert (max(sizes), x) == (most, [21])


@pytest.mark.parametrize(("share", "launches", "most"), [(0.12, 2, 8), (0.3, 40, 3), (9, 3, 1)])
def test_no_submission_of_a_graph_outlasts_it(lists, work_takes, sizes, share, launches, most):
    work_takes(share * BUDGET_SECONDS)
    with GpuGraph() as graph:
        for _ in range(launches):
            gpu(add, 1, x := lists[0])
    graph.launch(9).join()
    assert (max(sizes), x) == (most, [1 + 9 * launches])


@pytest.mark.parametrize("share", [0.01, 9], ids=["whole", "in pieces"])
def test_a_graphs_fault_reaches_an_array_that_it_wrote_earlier(work_takes, share):
    work_takes(share * BUDGET_SECONDS)
    early, slow, late = [1], np.zeros(1 << 14, np.uint32), [1]
    with GpuArena().bind(early=early, slow=slow, late=late) as arena:
        with GpuGraph() as graph:
            gpu(add, 1, early)
            gpu(spin, 2000, slow, grid=len(slow))
            gpu(divide, 0, late)
        graph.launch()
        with pytest.raises(ZeroDivisionError):
            arena.sync(early)
        arena.release(discard=True)


@pytest.mark.needs(timestamp_bits=1)
def test_a_much_longer_loop_is_timed_before_it_shares_a_submission(driver, sizes):
    with GpuArena().bind(x=(x := np.zeros(64, np.uint32))) as arena:
        for _ in range(3):
            gpu(spin, 2, x, grid=64).join()
        driver.running.clear()
        for _ in range(5):
            gpu(spin, 2000, x, grid=64)
        assert sizes == [1] * 8
        driver.running.set()
        arena.sync()


def test_an_estimate_follows_the_measurements_and_errs_on_the_long_side():
    short, long = Duration(), Duration()
    revise([(short, 10)], 0.01)
    revise([(short, 1), (long, 1)], 0.5)
    assert (short.seconds, long.seconds) == pytest.approx((0.001, 0.5))
    revise([(short, 100)], 1.0)
    assert short.seconds == pytest.approx(0.01)
