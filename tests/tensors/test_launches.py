"""CUDA arrays as the arguments of kernels. Each case is done by NumPy too, on the host."""

import _thread
import asyncio
import queue
import sys
import threading
from typing import TypeVar

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads.cli import doctor
from cthreads.gpu import (
    CudaView,
    GlobalIdx,
    Gpu,
    GpuArena,
    GpuGraph,
    GpuInvalidArgument,
    GpuWarning,
    VulkanOutOfMemory,
    arena_of,
    as_ndarray,
    device_info,
    fetch,
    gpu,
    profile,
    shutdown,
    simulate,
)
from tests.tensors.stand_ins import Status

T = TypeVar("T")


@Gpu
def add(x: NDArray[np.float32], y: NDArray[np.float32]) -> None:
    if (i := GlobalIdx.x) < y.size:
        y.flat[i] += x.flat[i]


@Gpu
def copy(x: NDArray[T], y: NDArray[T]) -> None:
    if (i := GlobalIdx.x) < y.size:
        y.flat[i] = x.flat[i]


@Gpu
def bump_both(x: NDArray[np.float32], y: NDArray[np.float32]) -> None:
    if GlobalIdx.x == 0:
        for i in range(len(x)):
            x[i] += 1
        for i in range(len(y)):
            y[i] *= 10


@Gpu
def double(x: list[int]) -> None:
    if GlobalIdx.x < len(x):
        x[GlobalIdx.x] *= 2


@Gpu
def write_then_fail(y: NDArray[np.float32]) -> None:
    y[0] = -1
    y[len(y)] = -1


def numbers(*shape):
    return np.arange(1, 1 + np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)


def holds(lib, array, expected):
    np.testing.assert_array_equal(lib.host(array), expected, strict=True)


VIEWS = {
    "whole": lambda a: a,
    "transposed": lambda a: a.T,
    "rows": lambda a: a[1:3],
    "column": lambda a: a[:, 2],
    "sliced": lambda a: a[1::2, 1:5:2],
    "sliced and transposed": lambda a: a[::2, 1:].T,
    "reversed": lambda a: a[::-1, ::-1],
    "reversed and sliced": lambda a: a[::-2, 1::2],
    "empty": lambda a: a[2:2],
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_is_read_and_written_and_nothing_beside_it_changes(lib, route, name):
    if "reversed" in name and not lib.has_negative_strides:
        pytest.skip("PyTorch has no negative strides")
    view, x, y = VIEWS[name], numbers(4, 6), 100 * numbers(4, 6)
    our_x, our_y = lib.array(x), lib.array(y)
    gpu(add, view(our_x), view(our_y)).join()
    view(y)[...] += view(x)
    holds(lib, our_x, x)
    holds(lib, our_y, y)


def test_a_0_d_array_is_a_number_in_a_kernel(lib, route):
    @Gpu
    def fill(x: NDArray[np.float32], y: NDArray[np.float32]) -> None:
        y[GlobalIdx.x % len(y)] = x

    gpu(fill, lib.array(numbers(4))[2, ...], y := lib.array(numbers(1)), grid=1).join()
    holds(lib, y, np.float32([3]))


def test_a_broadcast_array_is_read_and_written(lib, route):
    row, y = lib.array(numbers(3)), lib.array(numbers(2, 3))
    gpu(add, lib.broadcast(row, (2, 3)), y).join()
    holds(lib, y, numbers(2, 3) + numbers(3))
    gpu(copy, np.full((2, 3), 7, np.float32), lib.broadcast(row, (2, 3))).join()
    holds(lib, row, np.full(3, 7, np.float32))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "int64", "complex64"])
def test_each_dtype_arrives_and_returns(lib, needs, dtype):
    needs(dtype)
    x = (np.arange(14) % 5).astype(dtype)
    y = lib.array(np.zeros(14, dtype))
    gpu(copy, lib.array(x)[1:8], y[::2]).join()
    holds(lib, y[::2], x[1:8])
    holds(lib, y[1::2], np.zeros(7, dtype))


def test_an_array_too_large_to_share_a_slab(lib):
    x = numbers(2_200_000)
    y = lib.array(np.ones_like(x))
    gpu(add, lib.array(x), y).join()
    holds(lib, y, x + 1)


def test_host_and_cuda_arrays_mix(lib):
    on_host, on_card = numbers(5), lib.array(numbers(5))
    gpu(add, on_host, on_card).join()
    gpu(add, on_card, on_host).join()
    np.testing.assert_array_equal(on_host, 3 * numbers(5))


@pytest.mark.parametrize(
    "parts", [np.s_[:, :], np.s_[:6, 3:], np.s_[::2, ::3], np.s_[::2, 1::2], np.s_[::-1, 2:5]]
)
def test_overlapping_arguments_are_one_memory(lib, route, parts):
    if parts[0].step == -1 and not lib.has_negative_strides:
        pytest.skip("PyTorch has no negative strides")
    expected, ours = numbers(10), lib.array(numbers(10))
    gpu(bump_both, ours[parts[0]], ours[parts[1]]).join()
    expected[parts[0]] += 1
    expected[parts[1]] *= 10
    holds(lib, ours, expected)


def test_unjoined_launches_take_effect_in_order(lib, route):
    ones, expected, ours = np.ones(10, np.float32), numbers(10), lib.array(numbers(10))
    parts = np.s_[1:8:2, 1:8:2, 2:6, :]
    jobs = [gpu(add, ones, ours[part]) for part in parts]
    holds(lib, ours, expected)
    for job, part in zip(jobs, parts, strict=True):
        job.join()
        expected[part] += 1
    holds(lib, ours, expected)


def test_a_join_writes_only_the_views_own_elements(lib):
    ours = lib.array(numbers(6))
    job = gpu(add, np.ones(3, np.float32), ours[::2])
    ours[1::2] = -1
    job.join()
    holds(lib, ours, np.float32([2, -1, 4, -1, 6, -1]))


def test_fetch_brings_back_an_unjoined_write(lib):
    job = gpu(add, numbers(3), ours := lib.array(numbers(3)))
    fetch(ours)
    holds(lib, ours, 2 * numbers(3))
    job.join()


def test_a_list_parameter_converts_and_checks_the_range(lib, route):
    ours = lib.array(np.int64([1, -2, 3]))
    gpu(double, ours).join()
    holds(lib, ours, np.int64([2, -4, 6]))
    with pytest.raises(OverflowError, match=r"'x' of kernel double element 1 is 2147483648"):
        gpu(double, lib.array(np.int64([0, 2**31, 0])))


def test_a_launch_follows_the_work_on_the_current_stream(lib, route):
    x, y, sevens = (lib.array(np.full(1000, value, np.float32)) for value in (0, 1, 7))
    gpu(add, x, y).join()  # so that compiling gives the stream no time
    with lib.side_stream():
        lib.delay()
        x[...] = sevens
        gpu(add, x, y).join()
    holds(lib, y, np.full(1000, 8, np.float32))


@pytest.mark.parametrize("whose", ["the launch's", "the join's"])
def test_a_join_follows_a_stream_that_reads_the_old_values(lib, whose):
    y, old = lib.array(numbers(9)), lib.array(np.zeros(9, np.float32))
    job = gpu(add, numbers(9), y) if whose == "the join's" else None
    with lib.side_stream() as stream:
        job = job or gpu(add, numbers(9), y)
        lib.delay()
        old[...] = y
        if whose == "the join's":
            job.join()
    job.join()
    stream.synchronize()
    holds(lib, old, numbers(9))
    holds(lib, y, 2 * numbers(9))


def test_a_job_can_be_awaited(lib):
    async def run():
        await gpu(add, x, y)

    x, y = lib.array(numbers(100_000)), lib.array(numbers(100_000))
    asyncio.run(run())
    holds(lib, y, 2 * numbers(100_000))


def test_a_thread_that_python_did_not_start_keeps_the_driver_loaded(lib):
    """Autograd has such threads. `System.unload` goes by the threads that Python counts."""
    x, counted = lib.array(numbers(3)), queue.SimpleQueue()

    def launch():
        gpu(add, x, x).join()
        counted.put(threading.get_ident() in [thread.ident for thread in threading.enumerate()])

    ident = _thread.start_new_thread(launch, ())
    assert counted.get(timeout=60)
    threading._active.pop(ident, None)  # before Python 3.13 it would be counted for ever
    holds(lib, x, 2 * numbers(3))


def test_a_fault_leaves_the_array_as_it_was(lib, route):
    y = lib.array(numbers(4))
    with pytest.raises(IndexError, match="index 4"):
        gpu(write_then_fail, y, grid=1).join()
    holds(lib, y, numbers(4))
    gpu(add, y, y).join()
    holds(lib, y, 2 * numbers(4))


def test_simulate_reads_and_writes_it(lib):
    y = lib.array(numbers(2, 3))
    simulate(add, lib.array(numbers(3, 2)), y.T)
    holds(lib, y, numbers(2, 3) + numbers(3, 2).T)


def test_an_unjoined_write_survives_a_shutdown(lib):
    job = gpu(add, numbers(4), y := lib.array(numbers(4)))
    shutdown()
    job.join()
    holds(lib, y, 2 * numbers(4))


def test_a_bound_array_stays_until_it_is_synced_and_a_graph_takes_it(lib, route):
    x, y = lib.array(numbers(2, 3)), lib.array(np.zeros((3, 2), np.float32)).T
    with GpuArena() as arena:
        arena.bind(x=x, y=y)
        assert arena_of(y[1]) is arena
        with GpuGraph() as graph:
            gpu(add, x, y)
        graph.launch(times=2).join(download=False)
        holds(lib, y, np.zeros((2, 3), np.float32))
        arena.sync(y)
        holds(lib, y, 2 * numbers(2, 3))
        x[...] = lib.array(-numbers(2, 3))
        arena.push("x")
        graph.launch()
        gpu(add, x[0], y[1]).join()
        holds(lib, y, np.float32([[1, 2, 3], [3, 3, 3]]))
        x[...] = 0
        arena.pull(x)
        holds(lib, x, -numbers(2, 3))


def test_a_bound_array_is_converted_for_its_first_launch(lib):
    x = lib.array(np.int64([1, 2, 3]))
    with GpuArena() as arena:
        arena.bind(x=x)
        with pytest.warns(GpuWarning, match="'x' goes through the host once.*bind it as int32"):
            gpu(double, x).join()
        x[...] = 5
        arena.push()
        gpu(double, x).join()
    holds(lib, x, np.int64([10, 10, 10]))


def test_an_arena_makes_an_empty_array_like_another(lib):
    x = lib.array(numbers(3))
    with GpuArena() as arena:
        y = arena.empty("y", 3, np.float32, like=x)
        assert type(arena.empty("z", 3, np.float32, like=numbers(3))) is np.ndarray
        gpu(copy, x, y).join()
    holds(lib, y, numbers(3))


def test_what_cannot_take_a_cuda_array_says_so(lib):
    x = lib.array(numbers(3))
    with pytest.raises(GpuInvalidArgument, match=r"'x' of kernel add is not resident.*bind it"):
        with GpuGraph():
            gpu(add, x, x)
    with pytest.raises(TypeError, match="cannot see a CUDA array's own memory"):
        GpuArena(memory="in_place").bind(x=x)
    with pytest.raises(TypeError, match="cannot be used as an array"):
        as_ndarray(x)
    with pytest.raises(TypeError, match=r"'x' of kernel add takes float32.*not an array of int32"):
        gpu(add, lib.as_dtype(x, np.int32), x)


def test_a_cuda_view_has_numpys_geometry(lib):
    whole, expected = CudaView.of(lib.array(numbers(4, 6))), numbers(4, 6).T[1::2].reshape(3, 2, 2)
    view = whole.T[1::2].reshape(3, 2, 2)
    assert (view.shape, view.strides, view.dtype) == (expected.shape, expected.strides, "f4")
    holds(lib, view.array(), expected)
    holds(lib, whole[::-1, 2].array(), numbers(4, 6)[::-1, 2])
    assert whole[:2].may_overlap(whole[1:]) and not whole[:2].may_overlap(whole[2:])
    assert CudaView.of(expected) is None
    with pytest.raises(TypeError, match="not in the host's memory"):
        np.asarray(view)


def test_no_copy_is_vulkans_and_the_memory_is_pooled(lib):
    x, y = lib.array(numbers(50_000)), lib.array(numbers(50_000))
    gpu(add, x, y).join()
    imports = lib.driver and lib.driver.imports
    with profile() as timeline:
        for _ in range(20):
            gpu(add, x, y).join()
    copies = [event for event in timeline.events if event.kind != "kernel"]
    assert len(copies) == 60 and not any(event.intervals for event in copies)
    assert imports == (lib.driver and lib.driver.imports)


@pytest.mark.parametrize(
    ("trouble", "reason"),
    [
        ("no bindings", "cuda-bindings, of the extra 'cuda', is not installed"),
        ("no driver", "cuInit returned CUDA_ERROR_NO_DEVICE"),
        ("another vendor", "not one of the cards that CUDA sees"),
        ("another card", "CUDA's card 1, not card 0"),
        ("cuImportExternalMemory", "cuImportExternalMemory returned CUDA_ERROR_UNKNOWN"),
        ("cuExternalMemoryGetMappedBuffer", "GetMappedBuffer returned CUDA_ERROR_UNKNOWN"),
    ],
)
def test_without_sharing_it_goes_through_the_host_and_warns_once(
    lib, driver, monkeypatch, trouble, reason
):
    if trouble == "no bindings":
        monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    elif trouble == "no driver":
        driver.failing["cuInit"] = Status.CUDA_ERROR_NO_DEVICE
    elif trouble.startswith("another"):
        driver.uuids = [b"another card's 1", *(driver.uuids if trouble == "another card" else ())]
    else:
        driver.failing[trouble] = Status.CUDA_ERROR_UNKNOWN
    x, y = lib.array(numbers(4)), lib.array(numbers(4))
    with pytest.warns(GpuWarning, match=f"through the host.*{reason}") as caught:
        gpu(add, x, y).join()
        gpu(add, x, y).join()
    assert [warning.filename for warning in caught] == [__file__]
    holds(lib, y, 3 * numbers(4))


def test_the_doctor_says_whether_sharing_works(lib, driver):
    assert doctor._cuda_sharing(device_info()) == "are copied on the card, which is CUDA's card 0"
    shutdown()
    driver.uuids = []
    assert doctor._cuda_sharing(device_info()).startswith("go through the host: it is not one of")


def test_a_lack_of_memory_in_cuda_loses_nothing(lib, driver):
    y = lib.array(numbers(4))
    driver.failing["cuImportExternalMemory"] = Status.CUDA_ERROR_OUT_OF_MEMORY
    with pytest.raises(VulkanOutOfMemory, match="CUDA_ERROR_OUT_OF_MEMORY"):
        gpu(add, y, y)
    driver.failing = {}
    job = gpu(add, y, y)
    driver.failing["cuMemcpyAsync"] = Status.CUDA_ERROR_OUT_OF_MEMORY
    with pytest.raises(VulkanOutOfMemory):
        job.join()
    driver.failing = {}
    job.join()
    holds(lib, y, 2 * numbers(4))


def test_a_tensor_that_requires_grad_is_taken_only_with_grad_mode_off(lib, torch):
    x = lib.array(numbers(3)).requires_grad_()
    with pytest.raises(TypeError, match=r"'x' of kernel add.*requires grad.*torch_function"):
        gpu(add, x, x)
    square = (x * x).sum()
    with torch.no_grad():
        gpu(add, x, x).join()
    holds(lib, x, 2 * numbers(3))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        square.backward()


def test_a_tensor_that_is_more_than_its_memory_is_refused(lib, torch):
    x = lib.array(numbers(2))
    cases = {"its dtype is torch.bfloat16": x.to(torch.bfloat16)}
    cases["conjugated lazily"] = x.to(torch.complex64).conj()
    if not lib.driver:  # the stand-in's tensors cannot be sparse
        cases["to_dense"] = x.to_sparse()
    for reason, wrong in cases.items():
        with pytest.raises(TypeError, match=f"'x' of kernel copy.*{reason}"):
            gpu(copy, wrong, wrong)


@pytest.fixture(params=["on the card", "on the host"])
def tensor(request, lib, torch):
    """Makes a tensor that owns its memory."""
    make = lib.array if request.param == "on the card" else torch.tensor
    return lambda values: make(values).clone()


def test_a_tensor_without_memory_is_refused(tensor, torch):
    freed = tensor(numbers(4))
    part = freed[1:]
    freed.untyped_storage().resize_(0)
    for wrong in freed, part, torch._efficientzerotensor(4):
        with pytest.raises(TypeError, match=r"'x' of kernel add.*no memory of its own"):
            gpu(add, wrong, numbers(3))


def test_a_tensor_that_was_resized_is_not_written(tensor):
    y = tensor(numbers(4))
    job = gpu(add, y, y)
    y.resize_(1 << 20)
    with pytest.raises(GpuInvalidArgument, match="was resized"):
        job.join()
    assert y[:4].tolist() == [1, 2, 3, 4]


def test_a_join_does_not_write_memory_that_a_tensor_has_exchanged(tensor):
    y = tensor(numbers(4))
    job = gpu(add, y, y)
    y.data = tensor(-numbers(4))
    later = [tensor(numbers(4)) for _ in range(50)]  # one would get that memory, if it were free
    job.join()
    assert y.tolist() == [-1, -2, -3, -4] and all(t.tolist() == [1, 2, 3, 4] for t in later)


def test_a_tensor_at_the_old_address_of_a_bound_one_is_itself(lib, torch):
    """After a `resize_`, the allocator chooses who gets that address. Here the test does."""
    if not (lib.driver and hasattr(torch.UntypedStorage, "_swap_data_ptr_")):
        pytest.skip("needs the stand-in, and a PyTorch that can swap storages")
    heir, total = lib.array(numbers(4)), np.zeros(4, np.float32)
    bound = lib.array(numbers(4))
    bound.set_(heir.untyped_storage()[:16], 0, (4,))
    with GpuArena() as arena:
        arena.bind(bound=bound)
        assert arena_of(heir) is arena
        bound.untyped_storage()._swap_data_ptr_(lib.array(numbers(4)).untyped_storage()[:16])
        heir[...] = 7
        assert arena_of(heir) is None
        gpu(add, heir, total).join()
    assert total.tolist() == [7] * 4
