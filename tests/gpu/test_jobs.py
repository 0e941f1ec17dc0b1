"""Joining: order, warnings, faults and printed output."""

import asyncio
import threading

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads import algorithms
from cthreads.gpu import (
    GlobalIdx,
    Gpu,
    GpuArena,
    GpuInvalidArgument,
    GpuWarning,
    context,
    fetch,
    gpu,
    simulate,
)
from cthreads.gpu.arrays.host_link import MAX_ORPHANS, registry
from cthreads.gpu.launch.devices import current_context, current_device


@Gpu
def add(k: int, x: list[int]) -> None:
    if GlobalIdx.x < len(x):
        x[GlobalIdx.x] += k


@Gpu
def copy(x: list[int], y: list[int]) -> None:
    if GlobalIdx.x < len(x):
        y[GlobalIdx.x] = x[GlobalIdx.x]


@Gpu
def divide(k: int, x: list[int]) -> None:
    if GlobalIdx.x < len(x):
        x[GlobalIdx.x] = 100 // (x[GlobalIdx.x] - k)


@Gpu
def spin(rounds: int, x: NDArray[np.uint32]) -> None:
    value = x[GlobalIdx.x]
    for _ in range(rounds):
        value = value * 1664525 + (value >> 7)
    x[GlobalIdx.x] = value


def slow_job():
    size = 1 << (14 if current_device().info.software else 24)
    return gpu(spin, 30_000, np.ones(size, np.uint32))


def test_only_a_join_changes_the_host():
    x = [1]
    job = gpu(add, 1, x)
    assert job.start() is job
    assert job.wait()
    assert job.done()
    assert x == [1]
    assert job.result() is None
    assert x == [2]
    x[0] = 50
    job.join()
    assert x == [50]


def test_an_argument_is_captured_at_each_launch():
    x, first, second = [1], [0], [0]
    jobs = [gpu(copy, x, first)]
    x[0] = 2
    jobs.append(gpu(copy, x, second))
    x[0] = 3
    for job in jobs:
        job.join()
    assert (x, first, second) == ([3], [1], [2])


@pytest.mark.parametrize("size", [1, 100_000])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_unjoined_launches_take_effect_in_order(order, size):
    x = [0] * size
    jobs = [gpu(add, 1, x), gpu(add, 1, x)]
    jobs[order[0]].join()
    assert x == [2] * size
    x[0] = 9
    jobs[order[1]].join()
    assert x[0] == 9


@pytest.mark.parametrize("make", [list, np.array])
def test_a_join_brings_back_arguments_that_it_only_read(make):
    x, y = make([1]), [0]
    before, writer, after = gpu(copy, x, y), gpu(add, 1, x), None
    before.join()
    assert (x[0], y) == (2, [1])
    writer.join()
    writer, after = gpu(add, 1, x), gpu(copy, x, y)
    writer.join(download=False)
    after.join()
    assert (x[0], y) == (3, [3])


def test_repeated_launches_on_short_lists_never_mix_their_data(monkeypatch):
    monkeypatch.setattr(context, "MAX_CACHED", 16)
    current_context().cache.clear()
    earlier = []
    for k in range(3 * context.MAX_CACHED):
        size = 1 + k // 2
        x, y = [k] * size, [0] * size
        jobs = [gpu(*call) for call in [(copy, x, y), (add, 1, y), (copy, x, x)][: 1 + k % 3]]
        for job in reversed(jobs):
            job.join()
        if k % 4 == 1:
            with pytest.raises(TypeError, match="element 0"):
                gpu(copy, [0] * size, [None] * size)
        earlier.append((y, [k + (k % 3 > 0)] * size))
    assert [y for y, _ in earlier] == [expected for _, expected in earlier]
    assert 0 < len(current_context().cache.by_key) <= context.MAX_CACHED


def test_dropping_unbound_results_warns_at_the_users_line():
    x = [1]
    with pytest.warns(GpuWarning, match="dropped what was written to parameter 'x'") as caught:
        gpu(add, 1, x).join(download=False)
    assert caught[0].filename == __file__
    gpu(add, 10, x).join()
    assert x == [11]


def test_a_job_never_joined_warns_and_still_takes_effect():
    x = [1]
    with pytest.warns(GpuWarning, match="never joined") as caught:
        gpu(add, 1, x)
    assert (x, caught[0].filename) == ([1], __file__)
    gpu(add, 10, x).join()
    assert x == [12]


@pytest.mark.parametrize(
    "make",
    [
        lambda: [1, 1],
        lambda: [1] * 5000,
        lambda: np.ones(2, np.int32),
        lambda: np.ones(4, np.int64)[::2],
        lambda: np.ones(1 << 18, np.int32),
    ],
)
@pytest.mark.parametrize("is_kept", [True, False])
def test_an_edit_that_an_unjoined_job_overrides_is_warned_of(make, is_kept):
    """A notebook keeps the job that ends a cell."""
    x = make()
    gpu(add, 0, x).join()
    with pytest.warns(GpuWarning) as caught:
        jobs = [gpu(add, 1, x)][:is_kept]
        x[:] = [0] * len(x)
        gpu(add, 1, x).join()
    assert "changed on the host" in str(caught[-1].message) and caught[-1].filename == __file__
    assert set(x) == {3}
    for job in jobs:
        job.join()


@pytest.mark.parametrize(
    "use",
    [
        lambda x: gpu(copy, x, np.zeros_like(x)).join(),
        lambda x: gpu(add, 1, x[1:]).join(),
        lambda x: gpu(add, 1, x.base).join(),
        lambda x: GpuArena().bind(x=x).release(discard=True),
        algorithms.max,
        lambda x: simulate(add, 1, x),
    ],
    ids=["read", "part", "more", "bind", "algorithm", "simulate"],
)
def test_any_use_of_such_an_array_warns(use):
    job = gpu(add, 1, x := np.ones(8, np.int32)[:4])
    x[:] = 0
    with pytest.warns(GpuWarning, match="changed on the host"):
        use(x)
    job.join()


def test_fetch_brings_back_the_writes_of_unjoined_jobs_once():
    x, bound = np.ones(6, np.int32), np.ones(1, np.int32)
    jobs = [gpu(add, 1, x[:2]), gpu(add, 2, x[2:4]), gpu(add, 3, x[4:])]
    with GpuArena().bind(bound=bound) as arena:
        gpu(add, 1, bound)
        for array in x[:4], bound, np.ones(3):
            fetch(array)
        assert (x.tolist(), bound[0]) == ([2, 2, 3, 3, 1, 1], 1)
        arena.sync()
    x[:4] = 0
    for job in jobs:
        job.join()
    assert x.tolist() == [0, 0, 0, 0, 4, 4]
    job = gpu(divide, 4, x)
    for use in (lambda: fetch(x)), job.join:
        with pytest.raises(ZeroDivisionError):
            use()
    assert x.tolist() == [0, 0, 0, 0, 4, 4]


def test_writes_of_dropped_jobs_do_not_pile_up_on_the_device():
    lists = [[i] for i in range(3 * MAX_ORPHANS)]
    with pytest.warns(GpuWarning, match="never joined"):
        for x in lists:
            gpu(add, 1, x).wait()
    assert len(registry.links) <= MAX_ORPHANS + 1
    lists[-1].append(0)
    for x in lists:
        gpu(add, 1, x).join()
    assert lists[:-1] == [[i + 2] for i in range(len(lists) - 1)]
    assert lists[-1] == [len(lists), 1]


def test_a_job_left_unjoined_at_exit_warns(run_program):
    assert "never joined" in run_program("job = gpu(inc, [1])").stderr


def test_a_list_resized_in_flight_is_left_alone():
    x = [1, 2]
    job = gpu(add, 1, x)
    x.append(3)
    with pytest.raises(GpuInvalidArgument, match="length changed from 2 to 3"):
        job.join()
    gpu(add, 10, x).join()
    assert x == [11, 12, 13]


def test_a_fault_leaves_the_host_as_it_was_and_the_device_usable():
    x = [1, 2, 3]
    job = gpu(divide, 2, x)
    assert job.wait()
    for _ in range(2):
        with pytest.raises(ZeroDivisionError, match="kernel divide, invocation 1"):
            job.join()
    with pytest.raises(ZeroDivisionError, match="kernel divide, invocation 1"):
        simulate(divide, 2, x)
    assert x == [1, 2, 3]
    gpu(divide, 0, x).join()
    assert x == [100, 50, 33]


def test_a_fault_passes_to_dependent_jobs_only():
    x, y, z, source = [0], [5], [5], [7]
    jobs = [gpu(divide, 0, x), gpu(copy, x, y), gpu(add, 1, y), gpu(copy, source, z)]
    faults = []
    for job in reversed(jobs[:3]):
        with pytest.raises(ZeroDivisionError) as caught:
            job.join()
        faults.append(caught.value)
    jobs[3].join()
    assert faults[0] is faults[1] is faults[2]
    assert (x, y, z) == ([0], [5], [7])


def test_a_result_destroyed_by_a_later_fault_is_not_delivered():
    x, y = [0], [9]
    jobs = [gpu(add, 1, x), gpu(copy, x, y), gpu(divide, 1, x)]
    jobs[1].join()
    for job in jobs[::2]:
        with pytest.raises(ZeroDivisionError):
            job.join()
    assert (x, y) == ([0], [1])


def test_a_dropped_job_cannot_fail_silently():
    @Gpu
    def check(x: list[int]) -> None:
        assert x[0] > 0

    gpu(check, [0])
    with pytest.warns(GpuWarning, match="never joined failed with AssertionError"):
        gpu(add, 1, [0]).join()


def test_checks_can_be_turned_off():
    @Gpu(checks=False)
    def unchecked(x: list[int]) -> None:
        if GlobalIdx.x == 0:
            x[1] = 100 // x[0]
            x[2] = 1

    x = [0, 0, 0]
    gpu(unchecked, x).join()
    assert x[2] == 1


def test_output_is_shown_at_join_once(capsys):
    @Gpu
    def greet(n: int) -> None:
        if GlobalIdx.x < n:
            print(f"hello {GlobalIdx.x} of {n}")

    for n in (3, 2):
        job = gpu(greet, n)
        job.wait()
        assert capsys.readouterr().out == ""
        job.join()
        job.join()
        assert capsys.readouterr().out == "".join(f"hello {i} of {n}\n" for i in range(n))
    simulate(greet, 1)
    assert capsys.readouterr().out == "hello 0 of 1\n"
    gpu(greet, 1_000_000).join()
    assert "cut short" in capsys.readouterr().out.splitlines()[-1]


def test_a_join_can_time_out_and_be_tried_again():
    job = slow_job()
    with pytest.raises(TimeoutError, match="spin"):
        job.join(timeout=0)
    job.join(timeout=100)
    assert job.done()


def test_awaiting_lets_the_loop_run():
    async def main():
        x, ticks = [1], 0
        task = asyncio.ensure_future(slow_job())
        while not task.done():
            ticks += 1
            await asyncio.sleep(0)
        assert await gpu(add, 1, x) is None
        return x, ticks

    x, ticks = asyncio.run(main())
    assert x == [2]
    assert ticks > 2


def test_many_threads_launch_on_shared_and_private_arrays():
    common, private, errors = [0] * 3, [[0] * 30_000 for _ in range(6)], []

    def work(x):
        try:
            for _ in range(15):
                jobs = [gpu(add, 1, x), gpu(add, 1, common)]
                for job in jobs:
                    job.join()
        except BaseException as error:
            errors.append(error)

    threads = [threading.Thread(target=work, args=(x,)) for x in private]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert errors == []
    assert common == [90] * 3
    assert private == [[15] * 30_000] * 6


def test_memory_is_flat_over_many_launches():
    x, device = [0], current_device()

    def burst(count):
        for k in range(count):
            gpu(add, k, x)
        gpu(add, 0, [0]).join()
        device.trim()  # how many command lists are pooled depends on timing
        return device.reserved_bytes

    with GpuArena().bind(x=x) as arena:
        settled = burst(600)
        assert burst(1500) <= settled
        arena.sync()
    assert x == [sum(range(600)) + sum(range(1500))]
