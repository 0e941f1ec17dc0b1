"""What all algorithms share: `out=`, residency, graphs, workspace and refusals."""

import numpy as np
import pytest

from cthreads import algorithms
from cthreads.gpu import (
    Gpu,
    GpuArena,
    GpuGraph,
    GpuInvalidArgument,
    GpuJob,
    device_info,
    gpu,
    profile,
)

from .samples import assert_same, storable, whole

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.needs(max_bindings=8)]

N = 40_000
SIDE = 200
double = algorithms.vectorize(lambda v: v * 2)

# Each takes our module or NumPy, and a square of small natural numbers as x and flat as v.
CALLS = {
    "sum": lambda m, x, v, **out: m.sum(x, **out),
    "max": lambda m, x, v, **out: m.max(x, **out),
    "argmax": lambda m, x, v, **out: m.argmax(x, **out),
    "dot": lambda m, x, v, **out: m.dot(v, v, **out),
    "cumsum": lambda m, x, v, **out: m.cumsum(v, **out),
    "sort": lambda m, x, v, **out: m.sort(v, **out),
    "argsort": lambda m, x, v, **out: v.argsort(kind="stable") if m is np else m.argsort(v, **out),
    "bincount": lambda m, x, v, **out: m.bincount(v, **out),
    "compress": lambda m, x, v, **out: m.compress(v, v, **out),
    "matmul": lambda m, x, v, **out: m.matmul(x, x, **out),
    "reduce": lambda m, x, v, **out: v.max() if m is np else m.reduce(max, v, **out),
    "vectorize": lambda m, x, v, **out: x * 2 if m is np else double(x, **out),
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def inputs(seed=0):
    v = np.random.default_rng(0).integers(0, 5, N, np.uint32)
    np.random.default_rng(seed).shuffle(v)  # so that all seeds give results of one shape
    return v.reshape(SIDE, SIDE), v


@every_call
def test_a_host_out_is_written_at_once(call):
    want = storable(call(np, *inputs()))
    out = np.full_like(want, 9)
    assert call(algorithms, *inputs(), out=out) is out
    assert_same(out, want)


def test_a_host_out_is_written_after_the_unjoined_jobs_that_write_it():
    @Gpu(block=1)
    def set_last(x: list[int]) -> None:
        x[-1] = 7

    for call, want in [
        (lambda x: algorithms.cumsum(x, out=x), [1, 2, 9]),
        (lambda x: algorithms.max(x[:2], out=x[2:]), [1, 1, 1]),
        (lambda x: algorithms.compress(np.array([False, True]), x[1:], out=x), [7, 1, 7]),
    ]:
        job = gpu(set_last, x := np.ones(3, np.int32), grid=1)
        call(x)
        job.join()
        assert x.tolist() == want


@every_call
def test_a_resident_out_only_enqueues(call, arena, monkeypatch):
    x, v = inputs()
    want = storable(call(np, x, v))
    out = np.full_like(want, 9)
    arena.bind(v=v, out=out)
    with monkeypatch.context() as patch:
        patch.delattr(GpuJob, "join")
        assert call(algorithms, x, v, out=out) is out
    assert (out == 9).all()
    arena.sync()
    assert_same(out, want)


@every_call
def test_scratch_goes_in_and_out(call, arena):
    x, v = inputs()
    want = storable(call(np, x * 2, v * 2))
    doubled = [double(a, out=arena.scratch(a.shape, a.dtype)) for a in (x, v)]
    out = call(algorithms, *doubled, out=arena.scratch(want.shape or 1, want.dtype))
    assert_same(double(out), np.atleast_1d(want * 2))


@every_call
def test_a_graph_replays_it_on_new_data(call, arena):
    x, v = inputs()
    out = np.full_like(storable(call(np, x, v)), 9)
    arena.bind(v=v, out=out)
    with GpuGraph() as graph:
        call(algorithms, x, v, out=out)
    for seed in (1, 2):
        v[:] = inputs(seed)[1]
        arena.push("v")
        graph.launch().join()
        assert_same(out, storable(call(np, x, v)))


@every_call
def test_a_repeated_call_sees_new_data(call, arena):
    x, v = (array.copy() for array in inputs())
    out = np.full_like(storable(call(np, x, v)), 9)
    arena.bind(x=x, v=v, out=out)
    for seed in range(4):
        x[:], v[:] = inputs(seed)
        arena.push("x", "v")
        assert call(algorithms, x, v, out=out) is out
        arena.sync()
        assert_same(out, storable(call(np, x, v)))


def test_a_fault_does_not_linger_in_a_kept_workspace(arena):
    @Gpu
    def overrun(x: np.ndarray) -> None:
        x[len(x)] = 1

    x, out = np.ones(N, np.float32), np.zeros(1, np.float32)
    arena.bind(x=x, out=out)
    for _ in range(2):
        algorithms.sum(x, out=out)
    job = gpu(overrun, x, grid=(1,))
    algorithms.sum(x, out=out)
    for wait in job.join, arena.sync:
        with pytest.raises(IndexError):
            wait()
    for value in (2, 3):
        x[:] = value
        arena.push("x", "out")
        algorithms.sum(x, out=out)
        arena.sync("out")
        assert out[0] == value * N


@pytest.mark.parametrize("name", CALLS)
def test_a_call_that_would_wait_is_refused_and_the_recording_goes_on(name, arena):
    x, v = (array.copy() for array in inputs())
    arena.bind(x=x, v=v, total=(total := np.zeros(1, np.uint32)))
    text = rf"{'' if name == 'vectorize' else name}\(\) waits .* bound array or scratch as out="
    with GpuGraph() as graph:
        for out in None, np.zeros_like(CALLS[name](np, x, v)):
            with pytest.raises(GpuInvalidArgument, match=text):
                CALLS[name](algorithms, x, v, out=out)
        algorithms.sum(v, out=total)
    graph.launch().join()
    assert total[0] == v.sum()


@pytest.mark.needs("uint64")
def test_a_new_result_is_not_uploaded(arena):
    arena.bind(v=(v := inputs()[1]))
    with profile() as taken:
        assert_same(algorithms.cumsum(v), v.cumsum())
    assert "upload" not in {event.kind for event in taken.events}


def test_a_blocking_call_reads_the_device_and_downloads_no_input(arena):
    x = whole(np.float32, (30, 40))
    before = x.copy()
    arena.bind(x=x)
    double(x, out=x)
    assert_same(algorithms.sum(x[::2, 5:]), 2 * before[::2, 5:].sum())
    assert_same(x, before)
    arena.sync()


@pytest.mark.needs("float64")
def test_out_may_be_strided_or_of_a_wider_dtype(arena):
    x, table = whole(np.float32, 5000), np.zeros((5000, 2))
    arena.bind(table=table)
    algorithms.cumsum(x, out=table[:, 1])
    algorithms.sum(x, out=table[7:8, 0])
    arena.sync()
    np.testing.assert_array_equal(table[:, 1], x.cumsum())
    np.testing.assert_array_equal(table[:, 0], (np.arange(5000) == 7) * x.sum())


@pytest.mark.parametrize(
    ("name", "dtype", "limit"),
    [
        *[("sort", dtype, 1.1) for dtype in (bool, np.float16, np.uint32, np.complex64)],
        *[(name, dtype, 0.01) for name in ("sum", "cumsum") for dtype in (bool, np.float32)],
    ],
)
def test_workspace_is_small(name, dtype, limit, arena, monkeypatch):
    if dtype is np.float16 and device_info().max_workgroup_invocations < 256:
        limit = 1.2  # as the manual says: a tile has half the keys, and as many counts
    x, sizes, make = whole(dtype, 200_000), [], GpuArena.scratch

    def counted(self, shape, dtype, **options):
        sizes.append(np.prod(shape) * np.dtype(dtype).itemsize)
        return make(self, shape, dtype, **options)

    want = storable(getattr(np, name)(x))
    arena.bind(x=x, out=(out := np.zeros_like(want)))
    monkeypatch.setattr(GpuArena, "scratch", counted)
    getattr(algorithms, name)(x, out=out)
    arena.sync()
    assert_same(out, want)
    assert 0 < sum(sizes) <= limit * x.nbytes


@pytest.mark.parametrize(
    ("out", "error", "text"),
    [
        ([0.0] * 3, TypeError, "must be an array or scratch, not list"),
        (np.zeros(4), ValueError, r"must have shape \(3,\), but has shape \(4,\)"),
        (np.zeros(3, int), TypeError, "int64, which cannot hold results of float64"),
        (np.broadcast_to(0.0, 3), ValueError, "is read-only"),
    ],
)
def test_a_wrong_out_is_refused(out, error, text):
    with pytest.raises(error, match=text):
        algorithms.cumsum(np.ones(3), out=out)
    assert not np.any(out)


def test_a_wrong_input_is_refused(arena):
    for x in (["a"], [None], np.ones(2, np.longdouble), np.zeros(2, "i4,i4")):
        with pytest.raises(TypeError, match=r"sum\(\)'s x must hold numbers"):
            algorithms.sum(x)
    with pytest.raises(TypeError, match="masked"):
        algorithms.sum(np.ma.ones(2))
    with pytest.raises(ValueError, match="past the limit"):
        algorithms.sum(np.broadcast_to(True, 1 << 31))
    with pytest.raises(ValueError, match="one element"):
        algorithms.sum(np.ones(2), out=np.ones(2))
    with pytest.raises(ValueError, match="give it shape 1"):
        algorithms.sum(arena.scratch((), np.float32))
    arena.bind(x=(x := [1.0]))
    with pytest.raises(TypeError, match="bound list"):
        algorithms.sum(x)


def test_a_reduction_can_fill_one_element_of_a_scratch_array(arena):
    totals = arena.scratch((2, 2), np.int32)
    algorithms.sum(np.arange(5, dtype=np.int32), out=totals[1, 0])
    assert arena.read(totals).tolist() == [[0, 0], [10, 0]]
