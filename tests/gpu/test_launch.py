"""The decorator, `gpu()`, grids and `prepare()`."""

import gc
import pickle
import warnings
import weakref

import numpy as np
import pytest
from numpy.typing import NDArray

import cthreads
from cthreads import errors
from cthreads.gpu import (
    BlockDim,
    GlobalIdx,
    Gpu,
    GpuArena,
    GpuCompileError,
    GpuInvalidArgument,
    GpuWarning,
    GridDim,
    device_name,
    devices,
    gpu,
    shared,
    simulate,
)

SCALE = 2


@Gpu
def saxpy(n: int, a: float, x: list[float], y: list[float]) -> None:
    i: int = GlobalIdx.x
    if i >= n:
        return
    y[i] = a * x[i] + y[i]


@Gpu
def count_groups(n: int, out: list[int]) -> None:
    if GlobalIdx.x == 0:
        out[0] = GridDim.x
        out[1] = BlockDim.x


@Gpu
def mark(out: NDArray[np.int32]) -> None:
    if GlobalIdx.x < len(out):
        out[GlobalIdx.x] += 1


@Gpu(block=(4, 2, 2))
def number_cells(out: NDArray[np.int32]) -> None:
    x, y, z = GlobalIdx.x, GlobalIdx.y, GlobalIdx.z
    if z < out.shape[0] and y < out.shape[1] and x < out.shape[2]:
        out[z, y, x] += (z * out.shape[1] + y) * out.shape[2] + x


def test_saxpy_writes_into_the_same_list():
    x, y = [1.0, 2.0, 3.0, 4.0], [10.0, 20.0, 30.0, 40.0]
    gpu(saxpy, len(x), 2.0, x, y).join()
    assert (x, y) == ([1.0, 2.0, 3.0, 4.0], [12.0, 24.0, 36.0, 48.0])


def test_the_package_exports_its_api_and_every_error():
    assert cthreads.gpu.gpu is gpu
    assert set(errors.__all__) <= set(cthreads.gpu.__all__)
    assert all(hasattr(cthreads.gpu, name) for name in cthreads.gpu.__all__)


@pytest.mark.parametrize("run", [gpu, simulate])
@pytest.mark.parametrize(
    ("arguments", "keywords", "fragment"),
    [
        ((count_groups, 1), {}, "expected 2"),
        ((count_groups, 1, [0, 0], 3), {}, "expected 2"),
        ((count_groups, 1), {"out": [0, 0]}, "keyword"),
        ((lambda: None,), {}, "@Gpu"),
        ((3,), {}, "callable"),
        ((count_groups, 1, [0, 0]), {"grid": 1.5}, "grid must be an int"),
        ((count_groups, 1, [0, 0]), {"grid": (1, 1, 1, 1)}, "grid must be an int"),
        ((number_cells, np.zeros((1, 1, 1), np.int32)), {}, "needs grid="),
    ],
)
def test_misuse_is_a_type_error(run, arguments, keywords, fragment):
    with pytest.raises(TypeError, match=fragment):
        run(*arguments, **keywords)


def test_the_signature_is_checked_at_decoration():
    with pytest.raises(TypeError, match="return must be None"):

        @Gpu
        def gives(n: int) -> int:
            return n

    with pytest.raises(GpuInvalidArgument, match="block must be at least 1"):
        Gpu(block=(8, 0))


def test_a_kernel_is_still_a_python_function():
    class Holder:
        @Gpu
        def fill(x: list[int], value: int = 7) -> None:
            """Sets the first."""
            x[0] = value

    first, second, third = [0], [0], [0]
    Holder.fill(first, value=3)
    Holder().fill(second)
    gpu(Holder().fill, third).join()
    assert (first, second, third) == ([3], [7], [7])
    assert (Holder.fill.__name__, Holder.fill.__doc__) == ("fill", "Sets the first.")
    with pytest.raises(TypeError, match="expected 1 to 2"):
        gpu(Holder.fill)
    with pytest.raises(RuntimeError, match=r"gpu\(\) or simulate\(\)"):
        saxpy(1, 1.0, [1.0], [1.0])


def test_a_kernel_pickles_by_name(run_program):
    run_program("import pickle; assert pickle.loads(pickle.dumps(inc)) is inc")
    with pytest.raises((pickle.PicklingError, AttributeError)):
        pickle.dumps(Gpu(saxpy))


@pytest.mark.parametrize(("n", "groups"), [(-5, 1), (0, 1), (1, 1), (64, 1), (65, 2), (1000, 16)])
def test_n_sizes_the_grid(n, groups):
    out = [0] * 200
    gpu(count_groups, n, out).join()
    assert out[:2] == [groups, 64]


def test_without_n_the_largest_array_sizes_the_grid():
    @Gpu(block=32)
    def groups(n: float, out: list[int], other: NDArray[np.uint8]) -> None:
        if GlobalIdx.x == 0:
            out[0] = GridDim.x

    out = [0]
    gpu(groups, 1e6, out, np.zeros((10, 13), np.uint8)).join()
    assert out == [5]


def test_a_grid_is_rounded_up_to_whole_blocks():
    out = np.zeros(200, np.int32)
    gpu(mark, out, grid=65).join()
    assert out.tolist() == [1] * 128 + [0] * 72


def test_a_grid_of_three_dimensions():
    out = np.zeros((3, 5, 9), np.int32)
    gpu(number_cells, out, grid=(9, 5, 3)).join()
    np.testing.assert_array_equal(out, np.arange(out.size).reshape(out.shape))


@pytest.mark.parametrize("grid", [0, (5, 0), (5, 1, 0)])
def test_an_empty_grid_runs_nothing(grid):
    y = [0.1]
    gpu(saxpy, 1, 1.0, [1.0], y, grid=grid).join()
    assert y == [0.1]


def test_a_grid_past_the_group_limit_runs_whole():
    @Gpu
    def where(out: NDArray[np.int32]) -> None:
        if GlobalIdx.x < len(out):
            out[GlobalIdx.x] += GlobalIdx.x + BlockDim.x * GridDim.x

    out = np.zeros(4_194_305, np.int32)
    gpu(where, out).join()
    np.testing.assert_array_equal(out, np.arange(out.size) + 4_194_368)


def test_a_tall_grid_runs_whole():
    @Gpu(block=1)
    def rows(out: NDArray[np.int32]) -> None:
        out[GlobalIdx.y] += GlobalIdx.y

    out = np.zeros(70_000, np.int32)
    gpu(rows, out, grid=(1, len(out))).join()
    np.testing.assert_array_equal(out, np.arange(len(out)))


@pytest.mark.parametrize("count", [2**31 + 1, 2**31 - 1])
def test_a_grid_beyond_int_is_refused(count):
    with pytest.raises(OverflowError, match="an int counts only"):
        gpu(mark, np.zeros(1, np.int32), grid=count)
    with pytest.raises(OverflowError):
        gpu(count_groups, count, [0, 0])


def test_a_negative_grid_is_refused():
    with pytest.raises(GpuInvalidArgument, match="at least 0"):
        gpu(mark, np.zeros(1, np.int32), grid=-1)


def test_a_block_past_the_limit_names_need_limit_and_line():
    @Gpu(block=(64, 64))
    def wide(out: list[int]) -> None:
        out[0] = BlockDim.x

    limit = devices()[0].max_workgroup_invocations
    with pytest.raises(GpuCompileError, match=f"needs 4096 invocations.* allows {limit}") as caught:
        gpu(wide, [0], grid=(1, 1))
    assert caught.value.frames[0].line == wide.__wrapped__.__code__.co_firstlineno


def test_too_much_shared_memory_names_need_and_limit():
    size = devices()[0].max_shared_bytes // 4 + 64

    @Gpu
    def greedy(out: list[float]) -> None:
        tile = shared(np.float32, size)
        tile[GlobalIdx.x] = 1.0
        out[0] = tile[len(out)]

    with pytest.raises(GpuCompileError, match=f"{4 * size} bytes of shared memory"):
        gpu(greedy, [0.0])


@pytest.mark.needs("int64")
def test_padding_between_shared_arrays_counts_against_the_limit():
    limit = devices()[0].max_shared_bytes
    size = limit // 8 - 1

    @Gpu(block=1)
    def mixed(out: list[int]) -> None:
        first, wide, last = shared(np.int32, 1), shared(np.int64, size), shared(np.int32, 1)
        first[0], wide[len(out) % size], last[0] = out[0], 2, 3
        out[0] = first[0] + int(wide[1]) + last[0]

    # The elements alone fit exactly, but not with the wide array between the two others.
    with pytest.raises(GpuCompileError, match=f"{limit + 8} bytes of shared memory"):
        gpu(mixed, [1])


def test_a_changed_global_or_closure_value_is_used(monkeypatch):
    offset = 1

    @Gpu
    def affine(x: list[int]) -> None:
        if GlobalIdx.x == 0:
            x[0] = x[0] * SCALE + offset

    x = [1]
    with GpuArena().bind(x=x):
        gpu(affine, x).join()
        monkeypatch.setitem(globals(), "SCALE", 10)
        gpu(affine, x).join()
        offset = 5
        gpu(affine, x).join()
    assert x == [((1 * 2 + 1) * 10 + 1) * 10 + 5]


def test_kernels_of_one_name_keep_their_bodies_and_a_broken_one_blocks_none():
    def make(value):
        @Gpu
        def kernel(x: list[int]) -> None:
            x[0] = value

        return kernel

    @Gpu
    def broken(x: list[int]) -> None:
        x[0] = len(open("file").read())

    first, second, a, b = make(1), make(2), [0], [0]
    with pytest.raises(GpuCompileError):
        gpu(broken, a)
    gpu(first, a).join()
    gpu(second, b, force=True).join()
    assert (a, b) == ([1], [2])


def test_log_names_kernel_and_device_once(capsys):
    @Gpu(log=True)
    def chatty(x: list[int]) -> None:
        x[0] = 1

    assert capsys.readouterr().out == ""
    for _ in range(2):
        gpu(chatty, [0]).join()
    (line,) = capsys.readouterr().out.splitlines()
    assert "chatty" in line
    assert device_name() in line


@pytest.mark.needs("float64")
def test_a_notice_is_one_warning_at_the_users_line():
    @Gpu
    def widen(a: float, x: NDArray[np.float64]) -> None:
        x[0] = x[1] * a

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            gpu(widen, 0.5, np.ones(2)).join()
    line = widen.__wrapped__.__code__.co_firstlineno + 2
    assert [(w.category, w.filename, w.lineno) for w in caught] == [(GpuWarning, __file__, line)]


def test_prepare_compiles_each_live_kernel_once(run_program):
    run_program("""
        import os, typing
        T = typing.TypeVar("T")

        @Gpu
        def generic(x: list[T]) -> None:
            x[0] = x[1]

        first = prepare(force=True)
        assert first["rewritten"] == ["inc"] and first["root"] == os.environ["CTHREADS_CACHE_DIR"]
        assert compile() == {"root": first["root"], "cache": {"inc": "cached"}, "rewritten": []}
        del inc, generic
        try:
            prepare()
        except RuntimeError as error:
            assert "Nothing registered" in str(error)
        else:
            sys.exit("prepare() found a dead kernel")
    """)


def test_prepare_compiles_the_rest_before_it_raises(run_program, tmp_path, monkeypatch):
    monkeypatch.setenv("CTHREADS_CACHE_DIR", str(tmp_path / "cache"))
    run_program("""
        @Gpu
        def broken(x: list[int]) -> None:
            x[0] = undefined

        @Gpu
        def later(x: list[int]) -> None:
            x[0] = 5

        try:
            prepare()
        except GpuCompileError as error:
            assert "undefined" in str(error)
        else:
            sys.exit("prepare() hid a broken kernel")
        del broken
        assert prepare()["cache"] == {"inc": "cached", "later": "cached"}
    """)


def test_a_launch_keeps_no_argument_alive():
    class Watched(list):
        __slots__ = ("__weakref__",)

    x, y = Watched([1.0]), Watched([1.0])
    references = [weakref.ref(x), weakref.ref(y)]
    with GpuArena().bind(x=x):
        job = gpu(saxpy, 1, 1.0, x, y)
        job.join()
    del x, y
    gc.collect()
    assert [reference() for reference in references] == [None, None]
