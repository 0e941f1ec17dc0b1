"""Warnings about launches that do not suit the indexes that a kernel reads."""

import inspect
import warnings

import numpy as np
import pytest

from cthreads.gpu import GpuArena, GpuGraph, GpuRaceError, GpuWarning, export, gpu, load, simulate

pytestmark = pytest.mark.filterwarnings("error::cthreads.errors.GpuWarning")

NO_INDEX = "reads no index"


@pytest.fixture
def kernel_of(module_from):
    """A kernel of `n`, `x` and `y` with this body, which every invocation runs."""

    def make(body, decorator="@Gpu"):
        lines = "\n    ".join(body.split("\n"))
        arrays = "x: NDArray[np.int32], y: NDArray[np.int32]"
        return module_from(
            f"{decorator}\ndef kernel(n: int, {arrays}) -> None:\n    {lines}"
        ).kernel

    return make


def arguments():
    return 20, np.ones(64, np.int32), np.zeros(64, np.int32)


@pytest.mark.parametrize("index", ["GlobalIdx.y", "GlobalIdx.z", "BlockIdx.y", "ThreadIdx.y"])
@pytest.mark.parametrize("is_given", [False, True])
def test_a_second_axis_needs_a_grid(kernel_of, run, index, is_given):
    kernel = kernel_of(f"if {index} == 0:\n    y[GlobalIdx.x] = 1")
    full = (64, 1, 1) if index.endswith("z") else (64, 1)
    run(kernel, *arguments(), grid=full)
    with pytest.warns(GpuWarning, match=f"{index} is always 0.*pass grid=") as caught:
        run(kernel, *arguments(), grid=full[:-1] if is_given else None)
    assert [warning.lineno for warning in caught] == [inspect.getsourcelines(kernel)[1] + 2]


@pytest.mark.parametrize(
    ("body", "block"),
    [
        ("y[(GlobalIdx.z * GridDim.y + GlobalIdx.y) * 64 + GlobalIdx.x] = 1", 64),
        ("y[ThreadIdx.y * 32 + GlobalIdx.x] = 1", (32, 2)),
    ],
)
def test_a_grid_of_one_axis_may_suit_a_kernel_of_more(kernel_of, run, body, block):
    n, x, y = arguments()
    run(kernel_of(body, f"@Gpu(block={block})"), n, x, y, grid=32)
    assert y.all()


@pytest.mark.parametrize(
    ("index", "reach"), [("GlobalIdx.y", "stays below 16"), ("BlockIdx.y", "is always 0")]
)
def test_a_block_of_two_axes_needs_a_grid_of_two(kernel_of, run, index, reach):
    kernel = kernel_of(f"if {index} == 20:\n    y[GlobalIdx.x] = 1", "@Gpu(block=(4, 16))")
    run(kernel, *arguments(), grid=(8, 1))
    with pytest.warns(GpuWarning, match=f"{index} {reach}.*pass grid="):
        run(kernel, *arguments(), grid=8)


def test_striding_over_an_axis_needs_no_grid(kernel_of, run):
    kernel = kernel_of("for row in range(GlobalIdx.y, n, GridDim.y):\n    y[GlobalIdx.x] += 1")
    n, x, y = arguments()
    run(kernel, n, x, y)
    assert (y == n).all()


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(n):\n    y[i] += x[i]",
        "i = GlobalIdx.x\nfor i in range(n):\n    y[i] += x[i]",
        "i = GlobalIdx.x\nfor j in range(n):\n    y[j] += x[j]",
        "for i in range(len(x)):\n    y[i] = 2 * x[i]",
        "for i in range(3):\n    y[i] *= 2",
        "i = 0\nwhile i < n:\n    y[i] = 1\n    i += 1",
        "y[:] = 7",
        "y[0] += 1",
        "y[0], y[1] = y[1], y[0]",
        "total = y[n]\nfor v in x:\n    total += v\ny[n] = total",
        "for v in x:\n    atomic.add(y, 0, v)",
        "for i in range(GridDim.x * BlockDim.x):\n    y[i] += 1",
    ],
)
def test_all_the_work_in_every_invocation(kernel_of, body):
    with pytest.raises(GpuWarning, match=f"{NO_INDEX}.*write to y.*GlobalIdx.x"):
        simulate(kernel_of(body), *arguments())


@pytest.mark.parametrize(
    "body",
    [
        "atomic.add(y, 0, 1)",
        "for _ in range(n):\n    atomic.add(y, 0, 1)",
        "i = atomic.add(x, 0, 1)\nif i < n:\n    y[i] += 1",
        "y[0] = x[0] + 1",
        "y[0] = y[1] + 1",
        "y[0] |= 1 << n",
        "y[0] = max(y[0], n)",
        "y[0] = sum(x)",
        "for k in range(3):\n    y[k] = x[k]",
        "y[subgroup.lane] = 1",
        "if GlobalIdx.x == 0:\n    for i in range(n):\n        y[i] += x[i]",
    ],
)
def test_no_false_alarm(kernel_of, body):
    n, x, y = arguments()
    gpu(kernel_of(body), n, x, y).join()
    assert y.any()


def test_one_invocation_may_do_all_the_work(kernel_of, run):
    kernel = kernel_of("for i in range(n):\n    y[i] += x[i]", "@Gpu(block=1)")
    n, x, y = arguments()
    run(kernel, n, x, y, grid=1)
    assert y.sum() == n
    with pytest.raises(GpuWarning, match=NO_INDEX):
        run(kernel, n, x, y, grid=2)


def test_the_simulator_warns_before_it_reports_the_race(kernel_of):
    with pytest.warns(GpuWarning, match=NO_INDEX), pytest.raises(GpuRaceError):
        simulate(kernel_of("y[0] += 1"), *arguments())


@pytest.mark.parametrize(
    ("body", "match"), [("y[GlobalIdx.y] = 1", "no grid="), ("y[0] += 1", NO_INDEX)]
)
@pytest.mark.needs(max_binding_bytes=1024)
def test_graphs_and_stored_programs_warn_too(kernel_of, tmp_path, body, match):
    kernel, (n, x, y) = kernel_of(body), arguments()
    with GpuArena().bind(x=x, y=y), GpuGraph(), pytest.warns(GpuWarning, match=match):
        gpu(kernel, n, x, y)
    gpu(kernel, n, x, y).join()  # it is said once
    with warnings.catch_warnings(action="ignore"):
        export(kernel, tmp_path / "stored.kernel")
    with pytest.warns(GpuWarning, match=match):
        gpu(load(tmp_path / "stored.kernel"), n, x, y).join()
