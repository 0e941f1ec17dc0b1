"""Repeated calls on resident arrays, which are replayed as graphs."""

import gc
import weakref

import numpy as np
import pytest

from cthreads import algorithms
from cthreads.algorithms import call
from cthreads.gpu import (
    GpuGraph,
    VulkanOutOfMemory,
    context,
    device_info,
    profile,
    shutdown,
    trim_memory,
)
from cthreads.gpu.api import replayed
from cthreads.gpu.arrays.device_array import live_arrays
from cthreads.gpu.launch.devices import current_context

pytestmark = pytest.mark.filterwarnings("error")

N = 40_000


@pytest.fixture
def x(arena):
    arena.bind(x=(x := np.arange(N, dtype=np.int32) % 7))
    return x


@pytest.fixture
def total(arena):
    arena.bind(total=(total := np.zeros(1, np.int32)))
    return total


@pytest.fixture
def is_replayed(monkeypatch):
    """Makes a call, and says whether it did without working out its launches."""
    launches, launch = [], call.gpu
    monkeypatch.setattr(call, "gpu", lambda *a, **k: launches.append(1) or launch(*a, **k))

    def check(function, *args, **options):
        launches.clear()
        function(*args, **options)
        return not launches

    return check


def test_the_third_call_is_a_replay_until_the_device_lets_go(arena, x, total, is_replayed):
    for end in trim_memory, shutdown, lambda: arena.bind(x=x):
        found = [is_replayed(algorithms.sum, x, out=total) for _ in range(4)]
        arena.sync()
        assert (found, total[0]) == ([False, False, True, True], x.sum())
        end()


@pytest.mark.needs(max_bindings=5)
def test_other_options_and_functions_are_other_calls(arena, x, total):
    arena.bind(out=(out := np.zeros(N, np.int32)))
    for _ in range(3):
        for exclusive in False, True:
            algorithms.cumsum(x, out=out, exclusive=exclusive)
            (algorithms.max if exclusive else algorithms.min)(x, out=total)
            arena.sync()
            assert (out == x.cumsum() - exclusive * x).all() and total[0] == 6 * exclusive


def test_an_array_that_is_reshaped_in_place_is_looked_at_again(arena, x):
    out = arena.scratch(7, np.int32)
    for _ in range(3):
        algorithms.bincount(x, out=out)
    x.resize((2, N // 2))
    with pytest.raises(ValueError, match="must be 1-D"):
        algorithms.bincount(x, out=out)


def test_an_out_that_is_made_read_only_is_refused(arena, x, total):
    for _ in range(3):
        algorithms.sum(x, out=total)
    arena.sync()
    total.flags.writeable = False
    with pytest.raises(ValueError, match="out is read-only"):
        algorithms.sum(x, out=total)


def test_a_replay_reports_its_fault_and_the_next_works(arena, x):
    arena.bind(counts=(counts := np.zeros(7, np.int32)))
    for first in 0, 1, 2, 7, 3, 4:
        x[0] = first
        arena.push()
        algorithms.bincount(x, out=counts)
        if first == 7:
            with pytest.raises(ValueError, match="7"):
                arena.sync()
        else:
            arena.sync()
            assert (counts == np.bincount(x)).all()


def test_a_graph_and_a_profile_get_the_launches_themselves(arena, x, total):
    for _ in range(3):
        algorithms.sum(x, out=total)
    with profile() as taken:
        algorithms.sum(x, out=total)
    assert [event.name for event in taken.events] == ["sum_tiles"] * 2
    arena.sync()
    total[0] = 0
    arena.push("total")
    with GpuGraph() as graph:
        algorithms.sum(x, out=total)
    arena.pull("total")
    assert total[0] == 0
    graph.launch().join()
    assert total[0] == x.sum()


def test_nothing_of_the_callers_is_kept_alive(arena, total):
    arena.bind(x=(bound := np.ones(N, np.int32)))
    arrays, before = [bound, arena.scratch(N, np.int32)], len(live_arrays)
    for array in arrays * 3:
        algorithms.sum(array, out=total)
    arena.sync()
    references = [weakref.ref(array) for array in arrays]
    arena.bind(x=np.ones(1))
    del bound, array, arrays
    gc.collect()
    arena.sync()
    assert [reference() for reference in references] == [None, None]
    assert len(live_arrays) == before - 1


def test_what_is_kept_makes_room_when_memory_runs_out(arena, x, total, is_replayed, monkeypatch):
    for _ in range(3):
        algorithms.sum(x, out=total)
    assert is_replayed(algorithms.sum, x, out=total)
    device, freed = current_context().device, []
    allocate, free = device.allocate_scratch, device.free

    def full_until_something_is_freed(*arguments):
        if not freed:
            raise VulkanOutOfMemory("out of memory")
        return allocate(*arguments)

    monkeypatch.setattr(device, "allocate_scratch", full_until_something_is_freed)
    monkeypatch.setattr(device, "free", lambda block: freed.append(block) or free(block))
    assert arena.read(arena.scratch(3, np.int32)).tolist() == [0, 0, 0]
    assert not is_replayed(algorithms.sum, x, out=total)
    arena.sync()
    assert total[0] == x.sum()


def test_what_is_kept_is_bounded(arena, x, is_replayed, monkeypatch):
    monkeypatch.setattr(replayed, "MAX_KEPT_SHARE", 25 / device_info().memory)
    outs = [arena.scratch(1, np.int32) for _ in range(3)]
    for out in outs * 3:
        algorithms.sum(x, out=out)  # which needs 12 bytes
    assert [is_replayed(algorithms.sum, x, out=out) for out in outs] == [False, True, True]
    monkeypatch.setattr(context, "MAX_CACHED", 4)
    trim_memory()
    outs += [arena.scratch(1, np.int32) for _ in range(5)]
    for out in outs:
        algorithms.sum(x, out=out)
    assert len(current_context().cache.by_key) <= 4
