"""NumPy arrays, buffers and tensors: dtypes, strides and overlap."""

import contextlib
import random
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads.abi import DTYPE_NAMES
from cthreads.gpu import GlobalIdx, Gpu, GpuArena, GpuInvalidArgument, as_ndarray, gpu
from cthreads.gpu.launch.devices import current_device

T = TypeVar("T", bound=np.generic)


@Gpu
def copy(x: NDArray[T], y: NDArray[T]) -> None:
    if GlobalIdx.x < len(x):
        y[GlobalIdx.x] = x[GlobalIdx.x]


@Gpu
def number(a: NDArray[np.int32]) -> None:
    h, w = a.shape
    if GlobalIdx.x < h * w:
        y, x = GlobalIdx.x // w, GlobalIdx.x % w
        a[y, x] = a[y, x] * 1000 + GlobalIdx.x


@Gpu
def accumulate(x: NDArray[np.int32], y: NDArray[np.int32]) -> None:
    """One invocation, so that overlapping arguments have the meaning that Python gives them."""
    if GlobalIdx.x == 0:
        for i in range(min(len(x), len(y))):
            y[i] += x[i] + 1


def accumulate_in_python(x, y):
    for i in range(min(len(x), len(y))):
        y[i] += x[i] + 1


@pytest.mark.parametrize("dtype", DTYPE_NAMES)
def test_every_dtype_crosses_and_its_neighbours_stay(dtype, needs):
    needs(dtype)
    x, base = np.arange(1, 8).astype(dtype), np.zeros(9, dtype)
    gpu(copy, x, base[1:8]).join()
    np.testing.assert_array_equal(base, np.concatenate([[0], x, [0]]).astype(dtype))


VIEWS = {
    "whole": lambda a: a,
    "transposed": lambda a: a.T,
    "column": lambda a: a[:, 2:3],
    "window": lambda a: a[1:5, 3:7],
    "rows": lambda a: a[2:5],
    "reversed": lambda a: a[::-1, ::-2],
    "empty": lambda a: a[:, :0],
}


@pytest.mark.parametrize("bound", [False, True])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("view", VIEWS)
def test_a_write_through_a_view_lands_in_the_base(run, view, order, bound):
    base = np.arange(54, dtype=np.int32).reshape(6, 9).copy(order)
    expected = base.copy()
    part = VIEWS[view](expected)
    part[...] = part * 1000 + np.arange(part.size).reshape(part.shape)
    with GpuArena().bind(base=base) if bound else contextlib.nullcontext():
        run(number, VIEWS[view](base))
    np.testing.assert_array_equal(base, expected)


def test_the_host_keeps_what_lies_between_a_views_elements():
    base = np.zeros(10, np.int32)
    job = gpu(accumulate, base[0:8:2], base[2::2])
    base[1::2] = 7
    job.join()
    assert base.tolist() == [0, 7, 1, 7, 2, 7, 3, 7, 4, 7]


def test_broadcast_and_read_only_arrays_are_read_but_not_written(run):
    x, y = np.broadcast_to(np.int32(5), 100), np.zeros(100, np.int32)
    run(copy, x, y)
    assert y.tolist() == [5] * 100
    with pytest.raises(TypeError, match=r"'y'.*is written, but it is read-only"):
        run(copy, y, x)


def test_an_array_that_overlaps_itself_is_one_memory(run):
    cell = np.zeros(1, np.int32)
    run(accumulate, np.arange(4, dtype=np.int32), np.lib.stride_tricks.as_strided(cell, (4,), (0,)))
    assert cell.tolist() == [10]


def test_shapes_without_elements_or_axes(run):
    @Gpu
    def total(a: NDArray[np.float32], out: NDArray[np.int32]) -> None:
        if GlobalIdx.x < a.size:
            a[0, 0, 0] = 1.0
        if GlobalIdx.x == 0:
            out[()] = a.shape[0] + a.shape[1] + a.shape[2]

    out = np.zeros((), np.int32)
    run(total, np.zeros((5, 0, 5), np.float32), out)
    assert out == 10


def test_byte_swapped_and_unaligned_arrays(run):
    swapped = np.arange(6).astype(">i4")
    unaligned = np.zeros(25, np.uint8)[1:].view(np.int32)
    run(copy, swapped, unaligned)
    run(accumulate, swapped[:-1], swapped[1:])
    assert unaligned.tolist() == [0, 1, 2, 3, 4, 5]
    assert swapped.tolist() == [0, 2, 5, 9, 14, 20]


@pytest.mark.parametrize("align", [False, True])
def test_structured_dtypes(run, align):
    @Gpu
    def weigh(rows: NDArray[np.void]) -> None:
        i = GlobalIdx.x
        if i < len(rows):
            rows[i]["mass"] = rows[i]["mass"] * rows[i]["tag"]

    dtype = np.dtype([("tag", "u1"), ("mass", ">f4"), ("id", "i2")], align=align)
    rows = np.array([(2, 1.5, -1), (3, 2.0, -2)], dtype)
    run(weigh, rows)
    assert rows.tolist() == [(2, 3.0, -1), (3, 6.0, -2)]


def test_fields_of_one_packed_array_are_separate_arguments(run):
    rows = np.zeros(3, [("tag", "u1"), ("a", "i4"), ("b", "i4")])
    rows["a"], rows["tag"] = [1, 2, 3], 9
    run(copy, rows["a"], rows["b"])
    assert rows.tolist() == [(9, 1, 1), (9, 2, 2), (9, 3, 3)]


class Tensor:
    def __init__(self, array, device=1):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0


def test_buffers_and_tensors(run):
    target, backing = bytearray(3), np.zeros(6, np.uint8)
    run(copy, b"abc", target)
    run(copy, memoryview(target), Tensor(backing[::2]))
    assert (target, backing.tobytes()) == (b"abc", b"a\0b\0c\0")


@pytest.mark.parametrize(
    ("x", "fragment"),
    [
        (np.zeros(2, np.int64), "takes int32 elements, not an array of int64"),
        (np.zeros(2, np.uint32), "takes int32 elements"),
        (np.zeros(2, object), "dtype object"),
        (np.zeros(2, "U1"), "kernels do not support"),
        (np.ma.zeros(2, np.int32), "masked"),
        (np.int32(1), "must be an array"),
        ([1, 2], "must be an array, not list"),
        (Tensor(np.zeros(2, np.int32), device=2), "not in the host's memory"),
    ],
)
def test_a_wrong_array_is_a_type_error(x, fragment):
    with pytest.raises(TypeError, match=f"'x' of kernel accumulate.*{fragment}"):
        gpu(accumulate, x, np.zeros(2, np.int32))


def test_as_ndarray_shares_the_memory_that_a_kernel_would_see():
    backing, buffer = np.zeros(6, np.int16), bytearray(2)
    assert np.shares_memory(as_ndarray(backing), backing)
    assert not as_ndarray(b"ab").flags.writeable
    as_ndarray(Tensor(backing[::-2]))[:] = 1, 2, 3
    as_ndarray(memoryview(backing))[0] = 300
    as_ndarray(buffer)[1] = 7
    assert (backing.tolist(), buffer) == ([300, 3, 0, 2, 0, 1], b"\0\7")


@pytest.mark.parametrize(
    ("x", "fragment"),
    [
        (np.ma.zeros(2, np.int32), "masked"),
        (np.int32(1), "must be an array"),
        ([1, 2], "must be an array, not list"),
        (Tensor(np.zeros(2, np.int32), device=2), "not in the host's memory"),
    ],
)
def test_as_ndarray_refuses_by_the_name_that_it_is_given(x, fragment):
    with pytest.raises(TypeError, match=f"the weights .*{fragment}"):
        as_ndarray(x, "the weights")


def test_a_declared_rank_is_checked():
    @Gpu
    def matrix(a: np.ndarray[tuple[int, int], np.dtype[np.int32]]) -> None:
        a[0, 0] = 1

    with pytest.raises(TypeError, match=r"2-D array, not one of shape \(3,\)"):
        gpu(matrix, np.zeros(3, np.int32))


def test_arrays_too_large_are_refused_before_any_copy(monkeypatch):
    many = np.broadcast_to(np.int32(0), 2**31)
    with pytest.raises(OverflowError, match="too many elements"):
        gpu(accumulate, many, np.zeros(1, np.int32), grid=1)
    limit, device = 1 << 27, current_device()
    monkeypatch.setattr(device, "info", replace(device.info, max_array_bytes=limit))
    untouched = np.empty(limit // 4 + 1, np.int32)
    with pytest.raises(GpuInvalidArgument, match=f"at most {limit:,}"):
        gpu(accumulate, untouched, np.zeros(1, np.int32), grid=1)
    with pytest.raises(GpuInvalidArgument, match=f"at most {limit:,}"):
        GpuArena().bind(x=untouched)


def test_views_of_two_dtypes_share_memory(run):
    @Gpu
    def through(bits: NDArray[np.uint32], x: NDArray[np.float32]) -> None:
        if GlobalIdx.x == 0:
            bits[0] = 0x40400000
            x[1] = x[0] + 1

    x = np.zeros(2, np.float32)
    run(through, x.view(np.uint32), x)
    assert x.tolist() == [3.0, 4.0]


def test_overlap_that_no_binding_can_describe_is_refused():
    raw = np.zeros(20, np.uint8)
    with pytest.raises(GpuInvalidArgument, match=r"overlaps 'y'.*pass a copy"):
        gpu(accumulate, raw[:16].view(np.int32), raw[1:17].view(np.int32))


def random_view(rng: random.Random) -> slice:
    start, stop = sorted(rng.sample(range(41), 2))
    step = rng.choice([1, 1, 2, 3])
    return slice(start, stop, step) if rng.random() < 0.7 else slice(stop - 1, start, -step)


@pytest.mark.parametrize("dtype", ["<i4", ">i4"])
@pytest.mark.parametrize("bound", [False, True])
def test_unjoined_launches_over_overlapping_views_take_effect_in_order(bound, dtype):
    for seed in range(40):
        rng = random.Random(seed)
        base = np.arange(40).astype(dtype)
        before, expected = base.copy(), base.copy()
        jobs: list[Any] = []
        with GpuArena().bind(base=base) if bound else contextlib.nullcontext():
            for _ in range(rng.randint(1, 4)):
                x, y = random_view(rng), random_view(rng)
                accumulate_in_python(expected[x], expected[y])
                jobs.append(gpu(accumulate, base[x], base[y]))
            np.testing.assert_array_equal(base, before, f"seed {seed}")
            rng.shuffle(jobs)
            for job in jobs:
                job.join()
        np.testing.assert_array_equal(base, expected, f"seed {seed}")


def test_a_view_reaching_past_a_bound_array_is_refused():
    base = np.zeros((4, 4), np.int32)
    with GpuArena().bind(top=base[:2], column=base[2:, 0]):
        with pytest.raises(GpuInvalidArgument, match="overlaps the bound array 'top'"):
            gpu(number, base[1:3, 1:])
        gpu(accumulate, base[2:, 1], base[2:, 0]).join()
    assert base[:, 0].tolist() == [0, 0, 1, 1]


def test_large_arrays_cross_whole():
    x = np.random.default_rng(0).integers(0, 2**31, 9_000_001, np.int32)
    y = np.zeros_like(x)
    gpu(copy, x, y).join()
    np.testing.assert_array_equal(y, x)
