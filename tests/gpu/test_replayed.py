"""`@replayed` and `is_recording`, as the writer of a library uses them."""

import inspect
import threading

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads.gpu import (
    GlobalIdx,
    Gpu,
    GpuArena,
    GpuGraph,
    arena_of,
    gpu,
    is_recording,
    replayed,
)

STEP = 1


@Gpu
def add(k: float, x: NDArray[np.float32]) -> None:
    if GlobalIdx.x < len(x):
        x[GlobalIdx.x] += k * STEP


@Gpu
def add_to(source: NDArray[np.float32], target: NDArray[np.float32]) -> None:
    if GlobalIdx.x < len(target):
        target[GlobalIdx.x] += source[GlobalIdx.x]


@Gpu
def fill(k: float, x: NDArray[np.float32]) -> None:
    if GlobalIdx.x < len(x):
        x[GlobalIdx.x] = k


@pytest.fixture
def arena():
    with GpuArena() as arena:
        yield arena
        arena.sync()


@pytest.fixture
def x(arena):
    arena.bind(x=(x := np.zeros((3, 64), np.float32)))
    return x


@pytest.fixture
def bodies():
    """Whether each run of a function's body was being recorded."""
    return []


@pytest.fixture
def bump(bodies):
    @replayed
    def bump(x, k=1.0, *, times=1):
        """Adds k."""
        bodies.append(is_recording())
        for _ in range(times):
            gpu(add, k, x)
        return x

    return bump


def test_the_second_call_is_recorded_and_later_ones_skip_the_body(arena, x, bump, bodies):
    for _ in range(5):
        assert bump(row := x[0], 2.0) is row
    arena.sync()
    assert bodies == [False, True] and x[:, 0].tolist() == [10, 0, 0]
    assert (bump.__name__, bump.__doc__) == ("bump", "Adds k.")
    assert list(inspect.signature(bump).parameters) == ["x", "k", "times"]


def test_calls_that_differ_in_any_argument_are_apart(arena, x, bump, bodies):
    want = x.copy()
    calls = [
        *(lambda f, x, row=row: f(x[row]) for row in range(3)),
        lambda f, x: f(x[0, :32]),
        lambda f, x: f(x[0, ::2]),
        lambda f, x: f(x[1], 2),
        lambda f, x: f(x[1], k=3),
        lambda f, x: f(x[1], times=3),
        lambda f, x: f(x[2], k=3, times=2),
        lambda f, x: f(x[2], times=3, k=2),
    ]
    for call in calls * 4:
        call(bump, x)
        call(lambda x, k=1.0, times=1: np.add(x, k * times, out=x), want)
    arena.sync()
    assert np.array_equal(x, want) and len(bodies) == 2 * len(calls)


def test_numbers_that_only_compare_equal_are_apart(arena, x):
    @replayed
    def mark(value, x):
        gpu(fill, len(repr(value)), x)

    for value in [0, False, 0.0, -0.0, "0", None] * 3:
        mark(value, x[0])
        arena.sync()
        assert x[0, 0] == len(repr(value))


def test_its_scratch_starts_from_zero_in_each_call(arena, x):
    @replayed
    def add_twice(source, target):
        total = arena_of(target).scratch(len(target), np.float32)
        gpu(add_to, source, total)
        gpu(add_to, source, total)
        gpu(add_to, total, target)

    gpu(fill, 1, x[0])
    for _ in range(4):
        add_twice(x[0], x[1])
    arena.sync()
    assert (x[1] == 8).all()


def test_a_replay_follows_a_changed_constant_and_a_new_binding(arena, x, bump, monkeypatch):
    def after_three_calls():
        for _ in range(3):
            bump(x[0])
        arena.sync()
        return x[0, 0]

    assert after_three_calls() == 3
    monkeypatch.setitem(globals(), "STEP", 10)
    assert after_three_calls() == 33
    x[:] = 100
    arena.bind(x=x)
    assert after_three_calls() == 130


def test_an_array_that_it_is_not_passed_may_be_bound_again(arena, x):
    arena.bind(offset=(offset := np.ones(64, np.float32)))
    shift = replayed(lambda x: gpu(add_to, offset, x) and None)
    for value in 1, 10:
        offset[:] = value
        arena.bind(offset=offset)
        for _ in range(3):
            shift(x[0])
    arena.sync()
    assert x[0, 0] == 33


@pytest.mark.parametrize("ending", ["joins", "reads", "returns a job", "takes a tuple", "unbound"])
def test_a_call_that_does_not_suit_a_graph_runs_once_as_python(arena, x, ending):
    scratch, unbound = arena.scratch(1, np.float32), np.ones(64, np.float32)

    @replayed
    def step(x, extra):
        job = gpu(add, 1, x)
        gpu(add, 1, scratch)
        if ending == "joins":
            job.join()
        elif ending == "unbound":
            gpu(add_to, unbound[:1], scratch)
        elif ending == "reads":
            return arena.read(scratch)[0]
        return job if ending == "returns a job" else None

    results = [step(x[0], (1, 2) if ending == "takes a tuple" else None) for _ in range(4)]
    if ending == "reads":
        assert results == [1, 2, 3, 4]
    elif ending == "returns a job":
        results[-1].join()
    arena.sync()
    assert x[0, 0] == 4 and not is_recording()


def test_an_error_of_the_body_comes_each_time_after_the_launches_before_it(arena, x):
    @replayed
    def fail(x):
        gpu(add, 1, x)
        raise KeyError("mine")

    for _ in range(3):
        with pytest.raises(KeyError, match="mine"):
            fail(x[0])
    arena.sync()
    assert x[0, 0] == 3 and not is_recording()


def test_each_replay_prints(arena, x, capsys):
    @Gpu(block=1)
    def show(x: NDArray[np.float32]) -> None:
        x[0] += 1
        print(x[0])

    step = replayed(lambda x: gpu(show, x, grid=1) and None)
    for _ in range(4):
        step(x[0])
    arena.sync()
    assert capsys.readouterr().out == "1.0\n2.0\n3.0\n4.0\n"


def test_it_nests_in_its_like_and_in_graphs(arena, x, bump):
    twice = replayed(lambda x: bump(bump(x)))
    for _ in range(4):
        twice(x[0])
    with GpuGraph() as graph:
        twice(x[0])
    arena.sync()
    assert x[0, 0] == 8
    graph.launch(5).join()
    assert x[0, 0] == 18


def test_threads_can_share_a_call(arena, x, bump):
    def work():
        for _ in range(50):
            bump(x[0])

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    arena.sync()
    assert x[0, 0] == 200


def test_it_needs_a_function():
    with pytest.raises(TypeError, match="needs a function, not int"):
        replayed(3)


def test_only_the_thread_in_a_graphs_block_is_recording():
    seen = [is_recording()]
    with GpuGraph():
        with pytest.raises(KeyError), GpuGraph():
            seen.append(is_recording())
            raise KeyError
        seen.append(is_recording())
        thread = threading.Thread(target=lambda: seen.append(is_recording()))
        thread.start()
        thread.join()
    assert [*seen, is_recording()] == [False, True, True, False, False]


AMOUNT = 1.0


@pytest.fixture
def row(arena):
    arena.bind(row=(row := np.arange(5, dtype=np.float32)))
    return row


def test_a_replay_follows_the_variables_that_the_body_names(arena, row, monkeypatch):
    arena.bind(y=(y := np.zeros(3, np.float32)))
    target, before = row, row.copy()

    @replayed
    def step():
        gpu(add, AMOUNT, target)

    for amount in 1.0, 1.0, 1.0, 10.0, 10.0:
        monkeypatch.setitem(globals(), "AMOUNT", amount)
        step()
    target = y
    step()
    arena.sync()
    assert (row == before + 23).all() and (y == 10).all()


def test_a_body_that_advances_a_variable_is_not_frozen(arena, row):
    time, before = 0.0, row.copy()

    @replayed
    def step(row):
        nonlocal time
        time += 1.0
        gpu(add, time, row)

    for _ in range(5):
        step(row)
    arena.sync()
    assert (row == before + 15).all()


@pytest.mark.parametrize("transfer", ["push", "bind"])
def test_a_transfer_before_the_first_launch_happens_in_every_call(arena, row, transfer):
    arena.bind(source=(source := np.zeros_like(row)))
    before = row.copy()

    @replayed
    def step(row):
        arena.push(source) if transfer == "push" else arena.bind(source=source)
        gpu(add_to, source, row)

    for k in range(1, 6):
        source[:] = k
        step(row)
    arena.sync()
    assert (row == before + 15).all()


def test_its_scratch_may_be_in_an_arena_of_its_own(arena, row):
    before = row.copy()

    @replayed
    def step(row):
        with GpuArena() as workspace:
            twos = workspace.scratch(len(row), np.float32)
            gpu(fill, 2.0, twos)
            gpu(add_to, twos, row)

    for _ in range(4):
        step(row)
    arena.sync()
    assert (row == before + 8).all()


def test_the_scratch_of_a_graph_that_it_launches_is_not_its_to_free(arena, row, monkeypatch):
    monkeypatch.setattr(inspect.getmodule(replayed), "MAX_KEPT_SHARE", 0)
    with GpuGraph() as graph:
        ones = arena.scratch(3, np.float32)
        gpu(add, 1.0, ones)

    @replayed
    def step(row):
        graph.launch()

    for _ in range(3):
        step(row)
        assert arena.read(ones).tolist() == [1, 1, 1]
