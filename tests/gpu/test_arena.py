"""`GpuArena`: what stays on the device, and when the host sees it."""

import gc

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads.gpu import (
    GlobalIdx,
    Gpu,
    GpuArena,
    GpuInvalidArgument,
    GpuWarning,
    arena_of,
    gpu,
    profile,
    shutdown,
    simulate,
)


@Gpu
def add(k: int, x: list[int]) -> None:
    if GlobalIdx.x < len(x):
        x[GlobalIdx.x] += k


@Gpu
def halve(x: list[float]) -> None:
    if GlobalIdx.x < len(x):
        x[GlobalIdx.x] /= 2


@Gpu
def gather(n: int, x: list[int], y: list[int]) -> None:
    if GlobalIdx.x < n:
        y[GlobalIdx.x] = x[GlobalIdx.x]


@pytest.fixture(params=["list", "int32", "int64", "large"])
def make(request):
    """Makes an array from one value: mapped or copied, converted or not."""
    return {
        "list": lambda value: [value] * 3,
        "int32": lambda value: np.full(3, value, np.int32),
        "int64": lambda value: np.full(3, value, np.int64),
        "large": lambda value: np.full(50_000, value, np.int32),
    }[request.param]


def test_the_host_changes_only_on_sync_or_a_downloading_join(make):
    x, y = make(0), make(0)
    with GpuArena() as arena:
        assert arena.bind(x=x, y=y) is arena
        for k in range(5):
            gpu(add, k, x).join(download=False)
            gpu(add, 1, y)
        assert set(x) == set(y) == {0}
        arena.sync("x")
        assert (set(x), set(y)) == ({10}, {0})
        gpu(gather, len(x), y, x).join()
        assert set(x) == set(y) == {5}


@pytest.mark.parametrize("launch_first", [False, True])
@pytest.mark.parametrize("upload", ["push", "bind"])
def test_host_edits_reach_the_device_only_by_upload(make, upload, launch_first):
    x, y = make(1), make(0)
    with GpuArena().bind(x=x) as arena:
        if launch_first:
            gpu(gather, 3, x, y).join()
        x[0] = 2
        arena.push("x") if upload == "push" else arena.bind(x=x)
        x[0] = 3
        gpu(gather, 3, x, y).join()
        arena.sync()
    assert (x[0], y[0]) == (3, 2)


def test_a_push_follows_earlier_launches(make):
    x, y = make(1), make(0)
    with GpuArena().bind(x=x, y=y) as arena:
        gpu(gather, len(x), x, y)
        x[0] = 2
        arena.push("x")
        arena.sync()
    assert set(y) == {1}


def test_a_refused_push_keeps_the_devices_contents():
    x = [1, 2]
    with GpuArena().bind(x=x) as arena:
        gpu(add, 1, x)
        x[1] = None
        with pytest.raises(TypeError, match="'x' element 1"):
            arena.push()
        arena.sync()
    assert x == [2, 3]


def test_names():
    with GpuArena().bind(b=[1], a=np.zeros(0), self=()) as arena:
        assert arena.names() == list(arena) == ["b", "a", "self"]
        assert "a" in arena
        assert "c" not in arena
        assert [1] not in arena
        for call in (arena.sync, arena.push):
            with pytest.raises(GpuInvalidArgument, match="unknown name 'c'"):
                call("a", "c")
    assert arena.names() == []


def test_use_after_release():
    arena = GpuArena()
    arena.release()
    arena.release()
    for call in (arena.sync, arena.push, lambda: arena.bind(x=[1]), arena.__enter__):
        with pytest.raises(GpuInvalidArgument, match="after release"):
            call()


def test_an_object_is_bound_once(make):
    x, other = make(1), make(1)
    with GpuArena().bind(x=x) as first, GpuArena() as second:
        for arena, arrays in [
            (second, {"x": x}),
            (first, {"again": x}),
            (second, {"a": other, "b": other}),
        ]:
            with pytest.raises(GpuInvalidArgument, match="already bound"):
                arena.bind(**arrays)
        assert (first.names(), second.names()) == (["x"], [])
        first.bind(x=other, y=make(0))
        second.bind(x=x)


def test_overlapping_arrays_cannot_both_be_bound():
    base = np.zeros(8)
    with GpuArena().bind(even=base[::2], odd=base[1::2]) as arena:
        with pytest.raises(GpuInvalidArgument, match="already bound as the bound array 'even'"):
            arena.bind(first=base[:1])


def test_names_can_be_swapped():
    x, y = [1], [2]
    with GpuArena().bind(a=x, b=y) as arena:
        arena.bind(a=y, b=x)
        gpu(add, 1, y)
        arena.sync("a")
    assert (x, y) == ([1], [3])


@pytest.mark.parametrize("steps", [2, 3])
def test_objects_stand_for_their_names_however_they_were_swapped(make, steps):
    a, b = make(0), make(0)
    with GpuArena().bind(a=a, b=b) as arena:
        for _ in range(steps):
            gpu(gather, len(a), a, b)
            gpu(add, 1, b)
            a, b = b, a
        arena.sync(a)
        assert (set(a), set(b)) == ({steps}, {0})
        a[0] = b[0] = 50
        arena.push(b)
        arena.pull(a)
        assert a[0] == steps
        gpu(add, 1, b)
        arena.sync(b, "a", "b")
        assert b[0] == 51


@pytest.mark.parametrize("method", ["sync", "push", "pull"])
def test_an_object_that_is_not_bound_here_is_refused_with_what_it_is(method):
    x, theirs = np.zeros(4, np.int32), [0]
    with GpuArena().bind(x=x) as arena, GpuArena().bind(theirs=theirs):
        for value, cure in [
            (x.copy(), r"the arena has \['x'\]"),
            (["x"], r"of type list: the arena has \['x'\]"),
            (None, "of type NoneType"),
            (x[1:], "pass the whole of the bound array 'x'"),
            (theirs, "another arena has it as the bound array 'theirs'"),
            (arena.scratch(1, int), r"read\(\) makes one"),
        ]:
            with pytest.raises(GpuInvalidArgument, match=cure):
                getattr(arena, method)(x, value)


def test_a_cell_that_is_run_again_is_told_how_to_free_the_old_arena(make):
    x = make(1)
    kept = GpuArena().bind(x=x)
    with pytest.raises(GpuInvalidArgument, match=r"another arena: arena_of\(x\).release\(\)"):
        GpuArena().bind(x=x)
    assert arena_of(x) is kept
    arena_of(x).release()
    for _ in range(2):  # an arena that nothing else refers to ends as its name is given away
        arena = GpuArena()
        arena.bind(x=x)
        gpu(add, 1, x).join()
    arena.release()
    assert set(x) == {3}


def test_the_advice_names_an_array_that_leads_to_the_old_arena():
    whole = np.zeros(8, np.int32)
    for bound, x, named in (whole, whole[2:], "x"), (whole[:5], whole[3:], "that array"):
        with GpuArena().bind(old=bound) as old:
            with pytest.raises(GpuInvalidArgument, match=rf"'old' .*arena_of\({named}\).release"):
                GpuArena().bind(x=x)
            assert arena_of(x if named == "x" else bound) is old


def test_a_release_that_discards_warns_of_neither_writes_nor_faults(make):
    x, y = make(1), make(1)
    with GpuArena().bind(y=y, x=x) as arena:
        gpu(add, 1, x)
        gpu(gather, 2, x, arena.scratch(1, int))
        gpu(gather, len(x) + 1, x, y)
        arena.release(discard=True)
        arena.release()
    gpu(add, 10, x).join()
    assert (set(x), set(y)) == ({11}, {1})


@pytest.mark.parametrize("value", [3, "text", {1: 2}, np.zeros(1, object)])
def test_only_arrays_can_be_bound(value):
    with GpuArena() as arena, pytest.raises(TypeError, match="'x'"):
        arena.bind(x=value)


def test_a_changed_length_is_refused_until_bound_again():
    x = [1]
    with GpuArena().bind(x=x) as arena:
        gpu(add, 1, x).join()
        x.append(5)
        for call in (arena.sync, arena.push, lambda: gpu(add, 1, x)):
            with pytest.raises(GpuInvalidArgument, match="length changed"):
                call()
        arena.bind(x=x)
        gpu(add, 1, x).join()
    assert x == [3, 6]


def test_an_array_reshaped_in_place_is_seen_as_it_now_is():
    @Gpu
    def rows(a: NDArray[np.int32], out: NDArray[np.int32]) -> None:
        out[0] = len(a)

    a, out = np.zeros(6, np.int32), np.zeros(1, np.int32)
    with GpuArena().bind(a=a, out=out):
        gpu(rows, a, out).join()
        a.resize((2, 3))
        gpu(rows, a, out).join()
    assert out[0] == 2


def test_an_array_that_is_changed_in_place_and_back_is_seen_as_it_was():
    @Gpu
    def measure(x: NDArray[np.int32], rank: NDArray[np.int32]) -> None:
        rank[0] = x.ndim

    x, rank = np.zeros(6, np.int32), np.zeros(1, np.int32)
    with GpuArena().bind(x=x, rank=rank):
        for shape in (6,), (2, 3), (6,), (1, 2, 3), (6,):
            x.resize(shape)
            gpu(measure, x, rank, grid=1).join()
            assert rank[0] == len(shape)


def test_an_array_is_not_written_while_it_is_read_only():
    with GpuArena().bind(x=(x := np.zeros(3, np.int32))):
        for _ in range(2):
            gpu(add, 1, x).join()
            x.flags.writeable = False
            with pytest.raises(GpuInvalidArgument, match="read-only"):
                gpu(add, 1, x)
            x.flags.writeable = True
    assert x.tolist() == [2, 2, 2]


@pytest.mark.parametrize("memory", ["auto", "device", "host"])
@pytest.mark.parametrize("n", [0, 5, 300_000])
def test_an_empty_array_is_bound_and_never_uploaded(memory, n):
    @Gpu
    def number(x: NDArray[np.int32]) -> None:
        if GlobalIdx.x < len(x):
            x[GlobalIdx.x] = GlobalIdx.x

    with GpuArena(memory=memory) as arena, profile() as taken:
        gpu(number, x := arena.empty("x", n, int))
        arena.sync("x")
    assert x.dtype == np.int32 and (x == np.arange(n)).all()
    assert not any(event.nbytes for event in taken.events if event.kind == "upload")


@pytest.mark.parametrize(
    ("arguments", "text"),
    [((1, 1, int), "name must be a str"), (("x", -1, int), "negative"), (("x", 1, str), "'x'")],
)
def test_a_refused_empty_array_leaves_its_name_bound(arguments, text):
    with GpuArena().bind(x=(x := [1])) as arena:
        with pytest.raises(GpuInvalidArgument, match=text):
            arena.empty(*arguments)
        gpu(add, 1, x).join()
        assert (x, arena.names()) == ([2], ["x"])


def test_a_list_takes_its_type_from_its_first_launch():
    x, y = [1, 2], [1.5]
    with GpuArena().bind(x=x, y=y):
        with pytest.raises(TypeError, match="element 0"):
            gpu(gather, 1, x, y)
        gpu(halve, x).join()
        gpu(halve, y).join()
        with pytest.raises(GpuInvalidArgument, match=r"takes int.*as float"):
            gpu(add, 1, x)
    assert (x, y) == ([0.5, 1.0], [0.75])


@pytest.mark.needs("float64")
def test_a_bound_array_is_converted_for_one_type_only():
    @Gpu
    def exact(x: NDArray[np.float64]) -> None:
        if GlobalIdx.x == 0:
            x[0] += x[0]

    x, y = np.array([0.1]), np.array([0.1])
    with GpuArena().bind(x=x, y=y):
        gpu(halve, x).join()
        gpu(exact, y).join()
        for kernel, array in ((exact, x), (halve, y)):
            with pytest.raises(GpuInvalidArgument, match="another element type"):
                gpu(kernel, array)
    assert (x[0], y[0]) == (np.float32(0.05), 0.2)


def test_binding_keeps_the_writes_of_an_unjoined_job(make):
    x = make(0)
    job = gpu(add, 1, x)
    with GpuArena().bind(x=x) as arena:
        job.join(download=False)
        gpu(add, 1, x)
        arena.sync()
    assert set(x) == {2}


def test_release_downloads_nothing_and_warns(make):
    x = make(0)
    with pytest.warns(GpuWarning, match="'x' was released with writes never synced") as caught:
        with GpuArena().bind(x=x):
            job = gpu(add, 1, x)
    assert caught[0].filename == __file__
    assert job.done()
    job.join()
    gpu(add, 10, x).join()
    assert set(x) == {10}


def test_replacing_or_dropping_unsynced_arrays_warns():
    x, y = [0], [0]
    arena = GpuArena().bind(x=x)
    gpu(add, 1, x)
    with pytest.warns(GpuWarning, match="replaced with writes never synced"):
        arena.bind(x=y)
    gpu(add, 1, y)
    with pytest.warns(GpuWarning, match="collected"):
        del arena
        gc.collect()
    gpu(add, 10, y).join()
    assert (x, y) == ([0], [10])


@pytest.mark.parametrize("cure", ["push", "bind"])
def test_a_fault_invalidates_what_was_written_until_it_is_uploaded(make, cure):
    x, y, z = make(1), make(2), make(3)
    with GpuArena().bind(x=x, y=y, z=z) as arena:
        gpu(gather, len(x) + 1, x, y)
        gpu(add, 1, z)
        for call in (arena.sync, lambda: arena.sync("y"), lambda: gpu(add, 1, y).join()):
            with pytest.raises(IndexError, match="kernel gather"):
                call()
        assert (set(y), set(z)) == ({2}, {3})
        arena.sync("x", "z")
        arena.push("y") if cure == "push" else arena.bind(y=y)
        gpu(add, 1, y).join()
    assert (set(x), set(y), set(z)) == ({1}, {3}, {4})


def test_simulate_continues_from_the_devices_contents(make):
    x = make(0)[:3]
    with GpuArena().bind(x=x):
        gpu(add, 1, x)
        simulate(add, 10, x)
        assert set(x) == {11}
        gpu(add, 100, x).join()
    assert set(x) == {111}


def test_shutdown_loses_nothing(make):
    bound, unbound, idle = make(0), make(0), make(7)
    with GpuArena().bind(bound=bound, idle=idle) as arena:
        gpu(add, 1, bound)
        job = gpu(add, 1, unbound)
        shutdown()
        shutdown()
        job.join()
        gpu(add, 1, bound)
        gpu(add, 1, idle)
        arena.sync()
    assert (set(bound), set(unbound), set(idle)) == ({2}, {1}, {8})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "part",
    [lambda k: k, lambda k: 2 * k, lambda k: 149 - k, lambda k: (slice(1, -1), 2 * k)],
    ids=["rows", "every other row", "backwards", "columns"],
)
def test_a_sync_after_many_views_changes_only_those(dtype, part):
    x = np.full((301, 320), 0.1, dtype)
    expected = x.copy()
    with GpuArena().bind(x=x) as arena:
        for k in range(150):
            gpu(halve, x[part(k)])
            expected[part(k)] = np.float32(0.1) / 2
        x[-1] = expected[-1] = 7
        arena.sync()
    np.testing.assert_array_equal(x, expected)


def test_a_loop_over_rows_keeps_few_views():
    x = np.ones((1000, 4), np.float32)
    with GpuArena().bind(x=x) as arena:
        for row in x:
            gpu(halve, row)
        assert len(arena._links["x"].written) < 100
        arena.sync()
    assert (x == 0.5).all()


@pytest.mark.parametrize("make_x", [lambda: [0] * 3, lambda: np.zeros(3, np.int32)])
def test_a_reader_that_declines_its_download_keeps_the_writes_of_a_dropped_job(make_x):
    x, y = make_x(), [0] * 3
    with GpuArena().bind(y=y) as arena:
        with pytest.warns(GpuWarning, match="never joined"):
            gpu(add, 1, x)
        gpu(gather, 3, x, y).join(download=False)
        gpu(add, 1, x).join()
        arena.sync()
    assert (list(x), y) == ([2] * 3, [1] * 3)
