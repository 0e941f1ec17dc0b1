"""`arena.scratch` and `arena_of`: what a library needs to work on resident arrays."""

import copy
import gc
from typing import TypeVar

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
    devices,
    gpu,
    shutdown,
    simulate,
    trim_memory,
)
from cthreads.gpu.arrays.device_array import live_arrays
from cthreads.gpu.launch.devices import current_device

T = TypeVar("T", bound=np.generic)
SIZES = [5, 50_001]
"""One in mapped memory, and one that the device must zero."""


@Gpu
def move(source: NDArray[T], target: NDArray[T]) -> None:
    if GlobalIdx.x < len(source):
        target[GlobalIdx.x] = source[GlobalIdx.x]


@Gpu
def add(k: int, x: list[int]) -> None:
    if GlobalIdx.x < len(x):
        x[GlobalIdx.x] += k


@Gpu
def poke(at: int, x: NDArray[np.int32]) -> None:
    if GlobalIdx.x == 0:
        x[at] = 1


def read(scratch):
    result = np.ones(scratch.shape, scratch.dtype)
    gpu(move, scratch, result).join()
    return result


@pytest.mark.parametrize("n", SIZES)
def test_it_is_zeroed_even_in_memory_that_was_used(arena, n):
    for _ in range(3):
        scratch = arena.scratch(n, np.int32)
        gpu(add, 7, scratch)
        assert (read(scratch) == 7).all()
        gpu(add, 1, scratch)
        del scratch


@pytest.mark.parametrize("dtype", [np.uint8, np.float64, np.complex64])
def test_it_carries_values_between_kernels(arena, dtype, needs):
    needs(dtype)
    x, scratch = np.arange(7).astype(dtype), arena.scratch(7, dtype)
    assert not read(scratch).any()
    gpu(move, x, scratch).join(download=False)
    assert read(scratch).tolist() == x.tolist()


def test_kernels_see_its_shape(arena):
    @Gpu
    def measure(a: NDArray[np.float32], out: list[int]) -> None:
        if GlobalIdx.x == 0:
            a[1, 2] = 5.0
            out[0], out[1], out[2] = a.shape[0], a.shape[1], int(a[1, 2] + a[0, 0])

    scratch, out = arena.scratch((2, 3), float), [0, 0, 0]
    assert (scratch.shape, scratch.size, scratch.ndim, scratch.dtype) == ((2, 3), 6, 2, np.float32)
    gpu(measure, scratch, out).join()
    assert out == [2, 3, 5]
    assert read(arena.scratch(0, int)).shape == (0,)
    assert arena.names() == []


@pytest.mark.parametrize(
    ("shape", "dtype", "text"),
    [
        (-1, np.int32, "cannot be negative"),
        (2.0, np.int32, "an int or a tuple of ints"),
        ((2, True), np.int32, "an int or a tuple of ints"),
        ((1 << 16, 1 << 16), np.int8, "too many elements"),
        (2, None, "needs a dtype"),
        (2, "no such type", "needs a dtype"),
        (2, object, "kernels do not support"),
    ],
)
def test_a_bad_shape_or_dtype_is_refused(arena, shape, dtype, text):
    with pytest.raises(GpuInvalidArgument, match=text):
        arena.scratch(shape, dtype)


def test_more_than_the_device_can_bind_is_refused(arena):
    with pytest.raises(GpuInvalidArgument, match="can take at most"):
        arena.scratch(max(d.max_array_bytes for d in devices()) // 16 + 1, np.complex128)


def test_misuse_is_refused(arena):
    scratch = arena.scratch(4, np.float32)
    with pytest.raises(TypeError, match=r"'x' of kernel poke takes .*int32.* scratch array of"):
        gpu(poke, 0, scratch)
    with pytest.raises(TypeError, match="1-D array, not a scratch array of shape"):
        gpu(add, 0, arena.scratch((2, 2), np.int32))
    with pytest.raises(TypeError, match="'target' of kernel move is a scratch array"):
        simulate(move, np.zeros(4, np.float32), scratch)
    with pytest.raises(TypeError, match="not GpuScratch"):
        arena.bind(s=scratch)
    for attempt in np.asarray, copy.copy:
        with pytest.raises(TypeError, match="only on the device"):
            attempt(scratch)


@pytest.mark.parametrize("collect", [False, True])
def test_it_dies_with_its_arena_without_a_warning(collect):
    arena = GpuArena()
    scratch = arena.scratch(4, np.int32)
    job = gpu(add, 1, scratch)
    if collect:
        del arena
    else:
        arena.release()
        with pytest.raises(GpuInvalidArgument, match="after release"):
            arena.scratch(4, np.int32)
    with pytest.raises(GpuInvalidArgument, match=r"'x' of kernel add .* arena was released"):
        gpu(add, 1, scratch)
    job.join()
    assert arena_of(scratch) is None
    assert "released" in repr(scratch)


def test_temporaries_of_unjoined_jobs_share_one_block(arena):
    n = 3 << 20
    x = np.zeros(n, np.int32)
    arena.bind(x=x)

    def step(k):
        temporary = arena.scratch(n, np.int32)
        gpu(add, k, temporary)
        gpu(move, temporary, x)

    step(1)
    before = current_device().reserved_bytes
    for k in range(2, 6):
        step(k)
    assert current_device().reserved_bytes - before < x.nbytes
    arena.sync()
    assert (x == 5).all()
    assert [array.subject for array in live_arrays] == ["the bound array 'x'"]


def test_trimming_gives_back_collected_scratch_and_keeps_the_rest(arena):
    n = 3 << 20
    x = np.zeros(n, np.int32)
    arena.bind(x=x)
    kept, dropped = (arena.scratch(n, np.int32) for _ in range(2))
    gpu(add, 7, kept)
    trim_memory()
    before = current_device().reserved_bytes
    gpu(add, 1, dropped)
    del dropped
    trim_memory()
    assert before - current_device().reserved_bytes == x.nbytes
    gpu(move, kept, x).join()
    assert (x == 7).all()


def test_a_new_scratch_is_not_taken_for_a_collected_one(arena):
    for n in range(1, 20):
        scratch = arena.scratch(n, np.int32)
        gpu(add, n, scratch)
        gpu(add, n, scratch)
        assert read(scratch).tolist() == [2 * n] * n
        del scratch


@pytest.mark.parametrize("n", SIZES)
def test_it_survives_shutdown(arena, n):
    written, untouched = arena.scratch(n, np.int32), arena.scratch(n, np.int32)
    gpu(add, 3, written)
    shutdown()
    assert (read(written) == 3).all()
    assert not read(untouched).any()


def test_a_fault_passes_through_a_collected_temporary(arena):
    out = np.zeros(4, np.int32)
    arena.bind(out=out)
    temporary = arena.scratch(4, np.int32)
    gpu(poke, 9, temporary)
    gpu(move, temporary, out)
    del temporary
    with pytest.raises(IndexError, match="poke"):
        arena.sync("out")


def test_sync_raises_a_fault_that_only_a_scratch_had(arena):
    gpu(poke, 9, arena.scratch(4, np.int32))
    gc.collect()
    with pytest.raises(IndexError, match="poke"):
        arena.sync()
    arena.sync()


def test_no_fault_in_a_scratch_hides_behind_an_earlier_one(arena):
    first = gpu(poke, 7, arena.scratch(4, np.int32))
    for at in 8, 9:
        gpu(poke, at, arena.scratch(4, np.int32)).wait()
    for at, use in (7, first.join), (8, arena.sync), (9, arena.sync):
        with pytest.raises(IndexError, match=f"index {at}"):
            use()
    arena.sync()


def test_release_tells_of_a_fault_that_nobody_saw():
    with pytest.warns(GpuWarning, match="failed with IndexError"), GpuArena() as arena:
        gpu(poke, 9, arena.scratch(4, np.int32))


def test_push_zeroes_only_what_a_fault_spoiled(arena):
    spoiled, sound = arena.scratch(4, np.int32), arena.scratch(4, np.int32)
    for scratch in spoiled, sound:
        gpu(add, 2, scratch)
    gpu(poke, 9, spoiled)
    with pytest.raises(IndexError, match="poke"):
        read(spoiled)
    assert sound.is_valid and not spoiled.is_valid
    arena.push()
    assert (read(spoiled).tolist(), read(sound).tolist()) == ([0] * 4, [2] * 4)
    assert spoiled.is_valid
    arena.release()
    assert not sound.is_valid


def test_arena_of_finds_arrays_views_lists_and_scratch(arena):
    whole, items, empty = np.zeros(20, np.int32), [1, 2], np.zeros(0)
    x = whole[:12]
    with GpuArena() as other:
        arena.bind(x=x, empty=empty)
        other.bind(items=items)
        for resident in x, x[3:9:2], x.reshape(3, 4).T, x.data, empty, arena.scratch(1, int):
            assert arena_of(resident) is arena
        assert arena_of(items) is other
    unbound = [0]
    job = gpu(add, 1, unbound)
    for value in items, unbound, whole, whole[12:], x.copy(), 3, None, "text":
        assert arena_of(value) is None
    job.join()


def test_a_fault_that_comes_again_names_the_array_that_carries_it():
    @Gpu
    def invert(x: list[int], y: list[int]) -> None:
        y[0] = 1 // x[0]

    with GpuArena().bind(x=(x := [0])) as arena:
        scratch = arena.scratch(1, int)
        with pytest.raises(ZeroDivisionError) as caught:
            gpu(invert, x, scratch).join()
        assert not hasattr(caught.value, "__notes__")
        x[0] = 1
        arena.push("x")
        with pytest.raises(ZeroDivisionError, match=r"earlier fault.*scratch.*without names"):
            gpu(invert, x, scratch).join()
        arena.push()
        gpu(invert, x, scratch).join()
