"""`GpuGraph`: what is recorded, and how a replay fits in with everything else."""

import asyncio
import contextvars
import copy
import threading

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads import Threadable, algorithms
from cthreads.gpu import (
    GlobalIdx,
    Gpu,
    GpuArena,
    GpuGraph,
    GpuInvalidArgument,
    GpuWarning,
    gpu,
    shutdown,
    trim_memory,
)
from cthreads.gpu.arrays.device_array import live_arrays
from cthreads.gpu.launch.devices import current_device
from cthreads.rt.commands.passes import MAX_PASSES
from cthreads.rt.pipelines import cache as pipeline_cache

MODULUS = 1009


@Gpu
def affine(a: int, b: int, x: list[int]) -> None:
    """Two of these do not commute, so a wrong order shows."""
    if GlobalIdx.x < len(x):
        x[GlobalIdx.x] = (a * x[GlobalIdx.x] + b) % MODULUS


@Gpu
def add_to(source: NDArray[np.int32], target: NDArray[np.int32]) -> None:
    if GlobalIdx.x < len(target):
        target[GlobalIdx.x] += source[GlobalIdx.x]


@Gpu
def look_up(at: list[int], table: list[int]) -> None:
    if GlobalIdx.x == 0:
        table[0] = table[at[0]]


@Gpu
def below(limit: int, x: list[int]) -> None:
    if GlobalIdx.x == 0:
        assert x[0] < limit


@Gpu
def say(tag: int, x: list[int]) -> None:
    if GlobalIdx.x == 0:
        print(tag, x[0])


@Threadable
class Counter:
    count: int


def after(value, *steps):
    for a, b in steps:
        value = (a * value + b) % MODULUS
    return value


def graph_of(x, *steps):
    with GpuGraph() as graph:
        for a, b in steps:
            gpu(affine, a, b, x)
    return graph


@pytest.fixture
def x(arena):
    arena.bind(x=(x := [1]))
    return x


@pytest.mark.parametrize("times", [0, 1, 2, 2 * MAX_PASSES + 3])
@pytest.mark.parametrize("make", [lambda: [1] * 3, lambda: np.ones(20_000, np.int64)])
def test_launches_run_only_when_replayed(arena, make, times):
    steps = [(2, 1), (3, 5), (2, 1)]
    arena.bind(x=(x := make()))
    graph = graph_of(x, *steps)
    arena.sync()
    assert set(x) == {1}
    graph.launch(times).join()
    assert set(x) == {after(1, *steps * times)}


def test_replays_and_launches_take_effect_in_order(arena, x):
    first, second = graph_of(x, (2, 1)), graph_of(x, (3, 2), (5, 0))
    for _ in range(3):
        first.launch()
        gpu(affine, 7, 3, x)
        second.launch(times=2)
    del first, second
    assert x == [1]
    arena.sync("x")
    assert x == [after(1, *[(2, 1), (7, 3), *[(3, 2), (5, 0)] * 2] * 3)]


def test_the_job_is_like_any_other(arena, x):
    async def wait_for(job):
        await job

    graph = graph_of(x, (2, 1), (1, 1))
    job = graph.launch()
    job.join(download=False)
    assert (x, job.done(), repr(job)) == ([1], True, "<GpuJob of graph of 2 launches, joined>")
    asyncio.run(wait_for(graph.launch()))
    assert x == [10]


def test_writes_that_are_never_synced_warn():
    arena = GpuArena().bind(x=(x := [1]))
    graph_of(x, (2, 1)).launch()
    with pytest.warns(GpuWarning, match="'x' was released"):
        arena.release()


def test_scalars_and_structs_are_frozen(arena, x):
    @Gpu
    def bump(by: Counter, x: list[int], counters: list[Counter]) -> None:
        if GlobalIdx.x == 0:
            x[0] += by.count
            counters[0].count += 1

    by, counters = Counter(5), [Counter(0)]
    arena.bind(counters=counters)
    with GpuGraph() as graph:
        gpu(bump, by, x, counters)
    by.count = 100
    graph.launch(3).join()
    assert (x, counters[0].count) == ([16], 3)
    shutdown()
    graph.launch().join()
    assert (x, counters[0].count) == ([21], 4)


def test_a_struct_that_is_written_cannot_be_recorded():
    @Gpu
    def reset(counter: Counter) -> None:
        counter.count = 0

    with GpuGraph(), pytest.raises(GpuInvalidArgument, match=r"'counter' .* pass it in a list"):
        gpu(reset, Counter(1))


def test_a_refused_launch_leaves_the_recording_going(arena, x):
    with GpuGraph() as graph:
        gpu(affine, 2, 1, x)
        with pytest.raises(GpuInvalidArgument, match="'table' of kernel look_up is not resident"):
            gpu(look_up, x, [0, 1])
        with pytest.raises(TypeError, match="'a' of kernel affine"):
            gpu(affine, "2", 1, x)
        gpu(affine, 9, 9, x, grid=0)
        gpu(affine, 3, 0, x)
    graph.launch().join()
    assert x == [9]


def test_a_recorded_launch_cannot_be_waited_for(x):
    with GpuGraph():
        job = gpu(affine, 2, 1, x)
    for attempt in job.join, job.result, job.wait, job.done, job.__await__:
        with pytest.raises(GpuInvalidArgument, match="kernel affine was recorded in a graph"):
            attempt()
    assert "recorded" in repr(job)


def test_misuse_is_refused(arena, x):
    graph = GpuGraph()
    with pytest.raises(GpuInvalidArgument, match="recorded nothing"):
        graph.launch()
    arena.bind(other=[0])
    with graph:
        gpu(affine, 2, 1, x)
        with pytest.raises(GpuInvalidArgument, match="still recording"):
            graph.launch()
        for transfer in arena.sync, arena.push:
            transfer("other")
            with pytest.raises(GpuInvalidArgument, match="'x' while a graph that uses it"):
                transfer()
    with pytest.raises(GpuInvalidArgument, match="records only once"), graph:
        gpu(affine, 9, 9, x)
    for times, text in (-1, "negative"), (1.0, "an int"), (True, "an int"):
        with pytest.raises(GpuInvalidArgument, match=text):
            graph.launch(times)
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(graph)
    graph.launch(np.int64(2)).join()
    assert x == [7]


def test_an_empty_graph_does_nothing(x):
    job = graph_of(x).launch(3)
    job.join()
    assert job.done()


def test_an_exception_ends_the_recording(x):
    graph = GpuGraph()

    def record():
        with graph:
            gpu(affine, 2, 1, x)
            raise KeyError

    with pytest.raises(KeyError):
        record()
    with pytest.raises(GpuInvalidArgument, match="KeyError ended its block"):
        graph.launch()
    gpu(affine, 5, 0, x).join()
    assert x == [5]


def test_graphs_nest(x):
    with GpuGraph() as outer:
        gpu(affine, 2, 1, x)
        inner = graph_of(x, (3, 2))
        gpu(affine, 5, 1, x)
        with pytest.raises(GpuInvalidArgument, match="recorded in a graph"):
            inner.launch(times=2).join()
    outer.launch().join()
    inner.launch().join()
    assert x == [after(1, (2, 1), (5, 1), (3, 2), (3, 2), (3, 2))]


@pytest.mark.parametrize("times", [10**7, 10**12, 10**30])
def test_too_many_launches_in_a_graph_are_refused_and_the_recording_goes_on(times):
    with GpuArena().bind(x=(x := [1])):
        with GpuGraph() as empty:
            gpu(affine, 1, 1, x, grid=0)
        with GpuGraph() as inner:
            gpu(affine, 1, 1, x)
        with GpuGraph() as outer:
            inner.launch()
            empty.launch(times)
            with pytest.raises(GpuInvalidArgument, match=r"at most 10,000,000 launches.*times="):
                inner.launch(times)
            inner.launch(2)
        empty.launch(times).join()
        outer.launch().join()
    assert x == [4]


def test_empty_views_can_be_recorded_wherever_they_lie():
    x, table = np.ones(4, np.int32), np.ones((2, 3), np.int32)
    with GpuArena().bind(x=x, table=table, none=(none := np.ones(0, np.int32))) as arena:
        views = [x[4:], x[:0], x[3:1], x[::-1][4:], table[1, 3:], table[2:, 1], none, none[:]]
        views.append(arena.scratch(4, np.int32)[4:])
        with GpuGraph() as graph:
            for view in views:
                gpu(add_to, view, view)
                gpu(add_to, x, view)
                algorithms.cumsum(view, out=view)
                algorithms.sum(view, out=table[0, :1])
            gpu(affine, 2, 0, x)
        for _ in range(2):
            graph.launch().join()
            arena.bind(x=x)
    assert (x.tolist(), table.tolist()) == ([4] * 4, [[0, 1, 1], [1, 1, 1]])


def test_only_this_thread_and_this_block_are_recorded(x):
    def run():
        gpu(affine, 1, 10, x).join()

    with GpuGraph() as graph:
        gpu(affine, 2, 0, x)
        inherited = contextvars.copy_context()
        thread = threading.Thread(target=inherited.run, args=(run,))
        thread.start()
        thread.join()
    assert x == [11]
    inherited.run(run)
    graph.launch().join()
    assert x == [42]


def test_a_replay_sees_push_and_binding_again(arena, x):
    graph = graph_of(x, (2, 1))
    graph.launch()
    x[0] = 10
    arena.push("x")
    graph.launch().join()
    assert x == [21]
    x[0] = 100
    arena.bind(x=x)
    graph.launch().join()
    assert x == [201]


def test_a_replay_refuses_arrays_that_changed_or_left(arena, x):
    graph = graph_of(x, (2, 1))
    graph.launch().join()
    x.append(0)
    with pytest.raises(GpuInvalidArgument, match="length changed"):
        graph.launch()
    arena.bind(x=x)
    with pytest.raises(GpuInvalidArgument, match="bound again with another shape"):
        graph.launch()
    arena.bind(x=[5])
    with pytest.raises(GpuInvalidArgument, match=r"'x' of kernel affine .* bound to something"):
        graph.launch()
    assert x == [3, 0]


def test_replay_after_release_is_an_error(arena):
    with GpuArena() as first:
        first.bind(x=(x := [1]))
        graphs = [graph_of(x, (2, 1)), graph_of(first.scratch(4, int), (2, 1))]
        for graph in graphs:
            graph.launch().join()
    arena.bind(x=x)
    for graph in graphs:
        with pytest.raises(GpuInvalidArgument, match="arena was released"):
            graph.launch()


def test_a_graph_outlives_shutdown(arena, x):
    total, one, kept = np.zeros(4, np.int32), np.ones(4, np.int32), arena.scratch(4, int)
    arena.bind(total=total, one=one)
    with GpuGraph() as graph:
        gpu(add_to, one, kept)
        gpu(add_to, kept, total)
    job = graph.launch(2)
    shutdown()
    graph.launch(2)
    job.join()
    assert total.tolist() == [1 + 2 + 3 + 4] * 4


def test_a_graph_outlives_its_pipelines(x, monkeypatch):
    graph = graph_of(x, (2, 1))
    graph.launch()
    with monkeypatch.context() as patch:
        patch.setattr(pipeline_cache, "MAX_PIPELINES", 1)
        gpu(below, 1000, x, force=True).join()
    graph.launch().join()
    assert x == [7]


@pytest.mark.parametrize("n", [4, 20_000])
def test_a_scratch_made_in_the_block_is_kept_and_zeroed_each_time(arena, n):
    total, one = np.zeros(n, np.int32), np.ones(n, np.int32)
    arena.bind(total=total, one=one)

    def add_one():
        temporary = arena.scratch(n, np.int32)
        gpu(add_to, one, temporary)
        gpu(add_to, temporary, total)

    with GpuGraph() as inner:
        add_one()
    with GpuGraph() as outer:
        inner.launch(2)
        add_one()
    del inner
    outer.launch(3).join()
    assert (total == 9).all()
    del outer
    arena.sync()
    assert len(live_arrays) == 2


def test_a_scratch_that_is_not_zeroed_is_never_filled(arena, monkeypatch):
    @Gpu(checks=False)
    def twice(source: list[int], target: list[int]) -> None:
        if GlobalIdx.x < len(target):
            target[GlobalIdx.x] = 2 * source[GlobalIdx.x]

    monkeypatch.delattr("cthreads.rt.device.Device.fill")
    arena.bind(y=(y := np.arange(50_001, dtype=np.int32)))
    with GpuGraph() as graph:
        gpu(twice, y, kept := arena.scratch(len(y), int, zeroed=False))
        gpu(twice, kept, y)
    graph.launch(2).join()
    assert (y == 16 * np.arange(len(y))).all()


def test_collected_graphs_give_their_memory_back(x):
    def churn():
        for _ in range(40):
            with GpuGraph() as graph:
                gpu(say, 0, x, grid=0)
                gpu(below, 1000, x)
            graph.launch().join()
        del graph
        trim_memory()
        return sum(slab.used for slab in current_device()._allocator._slabs)

    assert churn() == churn()


def test_a_fault_names_its_kernel_and_line(arena, x):
    arena.bind(table=(table := [0, 1, 2, 3]))
    with GpuGraph() as graph:
        gpu(below, 1000, x)
        gpu(affine, 1, 1, x)
        gpu(look_up, x, table)
    graph.launch().join()
    assert (x, table) == ([2], [2, 1, 2, 3])
    job = graph.launch(2)
    for attempt in job.join, arena.sync, graph.launch().join, gpu(affine, 1, 1, x).join:
        with pytest.raises(IndexError, match=r"(?s)kernel look_up.*table\[0\] = table\[at\[0\]\]"):
            attempt()
    assert (x, table) == ([2], [2, 1, 2, 3])
    arena.push()
    graph.launch().join()
    assert (x, table) == ([3], [3, 1, 2, 3])


def test_the_fault_that_came_first_in_time_is_raised(arena, x):
    """In the third pass the last launch faults. The first launch does so only in later passes."""
    arena.bind(table=(table := [0] * 5))
    with GpuGraph() as graph:
        gpu(look_up, x, table)
        gpu(affine, 1, 1, x)
        gpu(below, 4, x)
    with pytest.raises(AssertionError, match="kernel below"):
        graph.launch(300).join()


@pytest.mark.parametrize("zeroed", [True, False])
def test_a_fault_does_not_stay_in_the_graphs_own_scratch(arena, x, zeroed):
    with GpuGraph() as graph:
        gpu(look_up, x, arena.scratch(1, int, zeroed=zeroed))
    with pytest.raises(IndexError, match="kernel look_up"):
        graph.launch().join()
    x[0] = 0
    arena.push("x")
    graph.launch().join()


@pytest.mark.parametrize("times", [1, 70])
def test_output_comes_in_the_order_of_the_launches(arena, x, times, capsys):
    """The last launch depends on no other, so the device runs it first."""
    arena.bind(y=(y := [7]))
    with GpuGraph() as graph:
        gpu(affine, 1, 1, x)
        gpu(say, 1, x)
        gpu(say, 2, y)
    graph.launch(times).join()
    assert capsys.readouterr().out == "".join(f"1 {k + 2}\n2 7\n" for k in range(times))


def test_a_fault_late_in_a_long_graph_is_found(x):
    """Its logs fill more than one page."""
    with GpuGraph() as graph:
        for limit in [2000] * 1100 + [0, 2000]:
            gpu(below, limit, x)
    with pytest.raises(AssertionError, match="kernel below"):
        graph.launch().join()


def test_a_graph_stays_on_its_device(run_program):
    run_program("""
        import pytest
        from cthreads.rt import system
        listed = system.usable_adapters
        def twice(instance):
            instance.physical_devices = instance.physical_devices[:1] * 2
            return listed(instance)
        system.usable_adapters = twice
        x, y = [0], [0]
        with GpuArena() as arena:
            arena.bind(x=x, y=y)
            with GpuGraph() as graph:
                with use_device(1):
                    gpu(inc, x)
                with pytest.raises(GpuInvalidArgument, match="recorded on device 1"):
                    gpu(inc, y)
            graph.launch(2).join()
            shutdown()
            graph.launch().join()
            with pytest.raises(GpuInvalidArgument, match="resident on device 1"):
                gpu(inc, x)
        assert (x, y) == ([3], [0])
    """)
