"""Ctrl-C at every point at which Python can deliver it: entering a function, or leaving C."""

import itertools
import os
import re
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import pytest

from cthreads import algorithms
from cthreads.gpu import (
    GpuArena,
    GpuGraph,
    GpuInvalidArgument,
    GpuWarning,
    gpu,
    is_recording,
    replayed,
    shutdown,
)
from cthreads.rt import transfers
from cthreads.rt.commands import command_list
from tests.gpu.survival.kernels import STAGED, add, add_to, divide, ones


@pytest.fixture(scope="module", autouse=True)
def _a_new_handle_may_be_dropped(_driver):
    """Ctrl-C just after one is made costs it until the device closes. All else must be valid."""
    yield
    shutdown()
    if log := os.environ.get("CTHREADS_VALIDATION_LOG"):
        messages = re.split(r"^(?=\[)", Path(log).read_text(), flags=re.MULTILINE)
        Path(log).write_text("".join(m for m in messages if "[VUID-vkDestroyDevice" not in m))


def is_finaliser(code):
    """A weak container's callback is one too, and the collector may run it anywhere."""
    is_callback = "weakref" in code.co_filename and code.co_name in ("remove", "_remove")
    return is_callback or code.co_name == "__del__"


def is_fair(frame):
    """Not in the test's own code, nor in a finaliser, whose exceptions Python drops."""
    if frame.f_code.co_name == "after_call":
        return True
    is_inside = False
    while frame and not is_finaliser(frame.f_code):
        if frame.f_globals.get("__name__", "").startswith("cthreads."):
            is_inside = True
        elif "survival" in frame.f_code.co_filename:
            return is_inside
        frame = frame.f_back
    return False


def interrupted(action, point):
    """Whether the action reached its `point`th point."""
    points, reached = itertools.count(), []

    def hook(frame, event, argument):
        if event == "call" and frame.f_code is GpuGraph.__exit__.__code__:
            return  # no `with` block whose `__exit__` is in Python can be guarded here
        if event in ("call", "c_return") and is_fair(frame) and next(points) == point:
            reached.append(point)
            raise KeyboardInterrupt

    sys.setprofile(hook)
    try:
        action()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return bool(reached)  # even if Python dropped it, as it does while closing a generator


def sweep(trial):
    trial(-1)  # compiles
    count = next(point for point in itertools.count() if not trial(point))
    assert count > 20


@pytest.mark.parametrize("make", [lambda: [1, 1], lambda: ones(2), ones])
def test_an_interrupted_join_can_be_done_again(driver, make):
    def trial(point):
        x = make()
        first, second = gpu(add, 1, x), gpu(add, 10, x)
        was = interrupted(second.join, point)
        second.join()
        first.join()
        assert (x[0], x[-1]) == (12, 12)
        x[0] = 0
        gpu(add, 1, x).join()
        assert x[0] == 1
        return was

    sweep(trial)


def test_an_interrupted_join_does_not_lose_the_fault(driver):
    def trial(point):
        job = gpu(divide, 0, x := [5])
        was = False
        with suppress(ZeroDivisionError):
            was = interrupted(job.join, point)
        with pytest.raises(ZeroDivisionError):
            job.join()
        gpu(divide, 1, x).join()
        assert x == [5]
        return was

    sweep(trial)


@pytest.mark.parametrize("make", [lambda: [1, 1], ones])
def test_an_interrupted_launch_has_happened_or_not(driver, make):
    def trial(point):
        x, jobs = make(), []
        with warnings.catch_warnings(action="ignore", category=GpuWarning):
            was = interrupted(lambda: jobs.append(gpu(add, 10, x)), point)
        for job in *jobs, gpu(add, 1, x):
            job.join()
        assert x[0] == x[-1] in (2, 12)
        return was

    sweep(trial)


def test_an_arena_stays_true_to_the_device(driver):
    x, y = ones(), ones()
    with GpuArena().bind(x=x, y=y) as arena:
        with GpuGraph() as graph:
            gpu(add_to, x, y)

        def work():
            gpu(add_to, x, y)
            graph.launch()
            arena.sync()
            arena.push("x")

        def trial(point):
            was = interrupted(work, point)
            arena.sync("y")
            synced = y.copy()
            arena.pull("y")
            assert (y == synced[0]).all() and (synced == y).all()
            with suppress(GpuInvalidArgument):
                arena.pull("x")
            arena.push("x")
            return was

        sweep(trial)


def add_twice(x, y):
    gpu(add_to, x, y)
    gpu(add_to, x, y)


@pytest.mark.parametrize("earlier_calls", [1, 2], ids=["recording", "replaying"])
@pytest.mark.parametrize(
    ("function", "last"),
    [
        (replayed(add_twice), 2),
        pytest.param(
            lambda x, y: algorithms.cumsum(x, out=y), 4, marks=pytest.mark.needs(max_bindings=5)
        ),
    ],
    ids=["replayed", "cumsum"],
)
def test_an_interrupted_repeated_call_leaves_no_recorder_on(driver, function, last, earlier_calls):
    def trial(point):
        with GpuArena().bind(x=(x := ones(4)), y=(y := ones(4))) as arena:
            for _ in range(earlier_calls):
                function(x, y)
            was = interrupted(lambda: function(x, y), point)
            assert not is_recording()
            y[:] = 0
            arena.push(y)
            function(x, y)
            gpu(add, 10, y).join()
            assert y[-1] == last + 10
        return was

    sweep(trial)


def test_an_interrupted_graph_block_leaves_no_recorder_on(driver):
    def record():
        with GpuGraph():
            gpu(add, 100, x)

    def trial(point):
        was = interrupted(record, point)
        assert not is_recording()
        return was

    with GpuArena().bind(x=(x := ones(4))):
        sweep(trial)
        gpu(add, 1, x).join()
    assert x[0] == 2


def test_an_interrupted_eviction_leaves_the_command_lists_usable(driver, monkeypatch):
    monkeypatch.setattr(command_list, "MAX_POOLED_COMMANDS", 0)

    def trial(point):
        gpu(add, 1, x).join()
        was = interrupted(lambda: gpu(add, 1, y), point)  # its list takes the place of x's
        before = x[0]
        gpu(add, 1, x).join()
        assert x[0] == before + 1
        arena.sync()
        return was

    with GpuArena().bind(x=(x := ones(4)), y=(y := ones(4))) as arena:
        sweep(trial)


def test_no_thread_writes_after_its_transfer_was_interrupted(driver, monkeypatch):
    for name, value in ("MAX_THREADS", 2), ("THREAD_BYTES", 1 << 15), ("CHUNK_BYTES", 1 << 14):
        monkeypatch.setattr(transfers, name, value)
    copy, copies = transfers._copy, []
    monkeypatch.setattr(transfers, "_copy", lambda *pair: copies.append(copy(*pair)))

    def stop(thread):
        raise KeyboardInterrupt

    job = gpu(add_to, ones(), y := ones())
    with monkeypatch.context() as patch:
        patch.setattr(transfers.threading.Thread, "join", stop)
        with pytest.raises(KeyboardInterrupt):
            job.join()
    seen, count = y.copy(), len(copies)
    for thread in transfers.threading.enumerate():
        if thread.name == "cthreads-transfer":
            thread.join()
    assert len(copies) == count and (y == seen).all()
    job.join()
    assert y.sum() == 2 * STAGED
