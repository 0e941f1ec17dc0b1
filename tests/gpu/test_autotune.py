"""`autotune`. Where a test needs a winner, the clock is replaced."""

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads.gpu import (
    BlockIdx,
    GlobalIdx,
    Gpu,
    GpuArena,
    GpuGraph,
    GpuInvalidArgument,
    ThreadIdx,
    autotune,
    gpu,
    shared,
)
from cthreads.gpu.tools import trials, tuning

Floats = NDArray[np.float32]
BLOCKS = {"block": [32, 128]}


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(tuning, "SECONDS_EACH", 0)
    monkeypatch.setattr(tuning, "WARM_UP_SECONDS", 0)


@Gpu
def grow(x: Floats, counts: list[int]) -> None:
    if GlobalIdx.x < len(x):
        x[GlobalIdx.x] += 1
    if GlobalIdx.x == 0:
        assert counts[0] == 0, "each run should start from the arguments"
        counts[0] += 1


def test_it_times_each_block_and_changes_no_argument():
    x, counts = np.zeros(300, np.float32), [0]
    tuned = autotune(grow, x, counts, choices=BLOCKS, force=True)
    assert [choice["block"] for choice, _ in tuned.outcomes] == [64, 32, 128]
    assert all(isinstance(seconds, float) and seconds > 0 for _, seconds in tuned.outcomes)
    assert not x.any() and counts == [0]
    gpu(tuned.kernel, x, counts).join()
    assert (x == 1).all() and counts == [1]


def test_it_reads_what_the_device_holds_and_leaves_it():
    @Gpu
    def bump(x: Floats) -> None:
        if GlobalIdx.x < len(x):
            x[GlobalIdx.x] += 1

    @Gpu
    def expect_one(x: Floats, spare: Floats) -> None:
        if GlobalIdx.x < len(x):
            assert x[GlobalIdx.x] == spare[GlobalIdx.x] == 1
            x[GlobalIdx.x] = spare[GlobalIdx.x] = 9

    with GpuArena().bind(x=(x := np.zeros(5, np.float32))) as arena:
        spare = arena.scratch(5, np.float32)
        gpu(bump, x), gpu(bump, spare)
        autotune(expect_one, x, spare, choices=BLOCKS)
        gpu(expect_one, x, spare).join()
    assert (x == 9).all()


def test_the_fastest_wins_and_is_remembered_by_size(monkeypatch):
    runs = []

    def run(self):
        runs.append(self._variant.executable.program.workgroup[0])
        return 1.0 if runs[-1] == 32 else 2.0

    def tune(n, **options):
        x = np.zeros(n, np.float32)
        return autotune(grow, x, [0], choices=BLOCKS, compare=False, **options)

    monkeypatch.setattr(trials.Trial, "run", run)
    first, count = tune(5000), len(runs)
    again = tune(6000)
    assert (first.choice, first.is_remembered) == ({"block": 32}, False)
    assert (again.choice, again.is_remembered, len(runs)) == ({"block": 32}, True, count)
    assert "* block=32: 1,000,000.0 µs" in str(again)
    assert not tune(50_000).is_remembered and not tune(5000, force=True).is_remembered


def test_blocks_that_fault_differ_or_do_not_fit_are_turned_down():
    @Gpu
    def reverse(x: Floats) -> None:
        a = shared(np.float32, 64)
        a[ThreadIdx.x] = x[GlobalIdx.x]
        x[GlobalIdx.x] = a[63 - ThreadIdx.x]

    tuned = autotune(reverse, np.arange(256, dtype=np.float32), choices={"block": [32, 128, 4096]})
    _, differs, faults, too_large = (outcome for _, outcome in tuned.outcomes)
    assert tuned.kernel is reverse
    assert "differ" in differs and "IndexError" in faults and "4096" in too_large


def test_a_remembered_winner_is_compared_on_the_new_data(monkeypatch):
    @Gpu
    def last(x: Floats, out: Floats) -> None:
        out[GlobalIdx.x] = x[ThreadIdx.x]

    monkeypatch.setattr(tuning, "_least_seconds", lambda t, _: float(t._launch.extent[0]))
    x, out = np.zeros(128, np.float32), np.zeros(128, np.float32)
    options = {"choices": {"block": [32]}, "grid": lambda block: block}
    assert autotune(last, x, out, **options).choice == {"block": 32}
    assert autotune(last, x, out, **options).is_remembered
    assert autotune(last, x + 1, out.copy(), **options).choice == {"block": 64}


def test_a_factory_tunes_constants_and_its_grid():
    def make(each):
        @Gpu(block=1)
        def kernel(x: Floats) -> None:
            for k in range(each):
                x[BlockIdx.x * each + k] += 2

        return kernel

    x = np.zeros(12, np.float32)
    tuned = autotune(make, x, choices={"each": [2, 3]}, grid=lambda each: 12 // each)
    assert tuned.grid == 12 // tuned.choice["each"]
    gpu(tuned.kernel, x, grid=tuned.grid).join()
    assert (x == 2).all()


def test_if_none_runs_the_first_error_is_raised():
    with pytest.raises(AssertionError, match="each run should start"):
        autotune(grow, np.zeros(3, np.float32), [1], choices=BLOCKS)


@pytest.mark.parametrize(
    ("fn", "choices", "problem"),
    [
        (grow, {"tile": [1]}, 'only the choice "block"'),
        (grow, {"block": 64}, "choices such as"),
        (grow, {"block": []}, "choices such as"),
        (grow, {"block": [0]}, "at least 1"),
        (lambda a: a, None, "decorate the function with @Gpu"),
        (lambda a: a, {"a": [1]}, "gave 1, not a @Gpu kernel"),
        (lambda a: a, {"a": range(10**12)}, "past the limit of 256"),
    ],
)
def test_refusals(fn, choices, problem):
    with pytest.raises(GpuInvalidArgument, match=problem):
        autotune(fn, np.zeros(3, np.float32), [0], choices=choices)


def test_it_cannot_be_recorded():
    with pytest.raises(GpuInvalidArgument, match="cannot be recorded"), GpuGraph():
        autotune(grow, np.zeros(3, np.float32), [0])
