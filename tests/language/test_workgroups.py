"""Barriers, shared arrays, and invocations that return or fault on the way to them."""

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads.gpu import (
    BlockDim,
    BlockIdx,
    GlobalIdx,
    Gpu,
    GpuCompileError,
    GridDim,
    ThreadIdx,
    shared,
)
from cthreads.sync import Barrier, __sync_threads

Ints = NDArray[np.int32]


def numbers(*shape):
    return np.random.default_rng(0).integers(-99, 99, shape, np.int32)


def test_index_builtins_survive_regrouping(run):
    @Gpu
    def where(thread: Ints, block: Ints, sizes: Ints) -> None:
        i = BlockIdx.x * BlockDim.x + ThreadIdx.x
        thread[i], block[GlobalIdx.x], sizes[i] = ThreadIdx.x, BlockIdx.x, GridDim.x

    thread, block, sizes = np.full((3, 64 * 19 + 7), -1, np.int32)
    arrays = [a.copy() for a in (thread, block, sizes)]
    run(where, *arrays, grid=(64 * 18 + 1,))
    ids = np.arange(64 * 19)
    for got, want in zip(arrays, (ids % 64, ids // 64, ids * 0 + 19), strict=True):
        np.testing.assert_array_equal(got, [*want, *[-1] * 7])


@pytest.mark.needs(max_workgroup_invocations=256)
def test_a_barrier_orders_array_arguments(run):
    @Gpu(block=256)
    def mirror(x: Ints, y: Ints) -> None:
        i = GlobalIdx.x
        x[i] = i
        Barrier.arrive_and_wait()
        y[i] = x[i ^ 255]

    x, y = np.zeros(1024, np.int32), np.zeros(1024, np.int32)
    run(mirror, x, y)
    np.testing.assert_array_equal(y, np.arange(1024) ^ 255)


@pytest.mark.needs(max_workgroup_invocations=256)
def test_tree_reduction_needs_no_barrier_in_its_source(run):
    @Gpu(block=256)
    def total(n: int, x: Ints, out: Ints) -> None:
        t, part = ThreadIdx.x, shared(np.int32, 256)
        if GlobalIdx.x >= n:
            return
        part[t] = x[GlobalIdx.x]
        s = 128
        while s > 0:
            if t < s:
                part[t] += part[t + s]
            s //= 2
        if t == 0:
            out[BlockIdx.x] = part[0]

    x, out = numbers(1000), np.zeros(4, np.int32)
    run(total, 1000, x, out)
    np.testing.assert_array_equal(out, np.add.reduceat(x, range(0, 1000, 256)))


def test_each_statement_reads_before_it_writes(run):
    @Gpu(block=128)
    def scan(x: Ints) -> None:
        t, part = ThreadIdx.x, shared(np.int32, 128)
        part[t] = x[GlobalIdx.x]
        for k in range(7):
            if t >= 1 << k:
                part[t] += part[t - (1 << k)]
        x[GlobalIdx.x] = part[t]

    x = numbers(512)
    want = x.reshape(4, 128).cumsum(1).ravel()
    run(scan, x)
    np.testing.assert_array_equal(x, want)


@pytest.mark.needs(max_workgroup_invocations=256)
def test_tiled_matmul(run):
    @Gpu(block=(16, 16))
    def matmul(a: Ints, b: Ints, c: Ints) -> None:
        tx, ty, col, row = ThreadIdx.x, ThreadIdx.y, GlobalIdx.x, GlobalIdx.y
        (m, k), n = a.shape, b.shape[1]
        left, right = shared(np.int32, (16, 16)), shared(np.int32, (16, 16))
        total = 0
        for start in range(0, k, 16):
            left[ty, tx] = a[row, start + tx] if row < m and start + tx < k else 0
            right[ty, tx] = b[start + ty, col] if start + ty < k and col < n else 0
            for j in range(16):
                total += left[ty, j] * right[j, tx]
        if row < m and col < n:
            c[row, col] = total

    a, b, c = numbers(37, 50), numbers(50, 21), np.zeros((37, 21), np.int32)
    run(matmul, a, b, c, grid=(21, 37))
    np.testing.assert_array_equal(c, a @ b)


def test_a_loop_with_a_barrier_ends_when_all_have_returned(run):
    @Gpu
    def countdown(x: Ints, rounds: Ints) -> None:
        i = GlobalIdx.x
        while True:
            if x[i] <= 0:
                return
            x[i] -= 1
            rounds[i] += 1
            __sync_threads()

    x, rounds = numbers(128), np.zeros(128, np.int32)
    want = np.maximum(x, 0)
    run(countdown, x, rounds)
    np.testing.assert_array_equal(rounds, want)


def test_returned_invocations_read_what_steers_barriers_safely(run):
    @Gpu
    def rounds(n: int, counts: Ints, x: Ints) -> None:
        i = GlobalIdx.x
        if i >= n:
            return
        for _ in range(counts[BlockIdx.x]):
            x[i] += 1
            __sync_threads()

    x = np.zeros(70, np.int32)
    run(rounds, 70, np.array([2, 3], np.int32), x, grid=(256,))
    assert x.tolist() == [2] * 64 + [3] * 6
    with pytest.raises(IndexError, match=r"(?s)index 1 .* counts .*invocation 64"):
        run(rounds, 70, np.array([2], np.int32), x)


def test_a_fault_does_not_strand_a_loop_that_waits_for_it(run):
    @Gpu
    def wait(k: int, x: Ints) -> None:
        done = shared(np.int32, 1)
        while done[0] == 0:
            if ThreadIdx.x == 5:
                done[0] = x[k]

    with pytest.raises(IndexError, match="invocation 5"):
        run(wait, 9, np.ones(3, np.int32))


def test_the_first_fault_is_reported_and_not_its_echo(run):
    @Gpu
    def share(k: int, x: Ints, out: Ints) -> None:
        divisor = shared(np.int32, 1)
        if ThreadIdx.x == 40:
            divisor[0] = x[k]
        out[ThreadIdx.x] = 100 // divisor[0]

    with pytest.raises(IndexError, match="invocation 40"):
        run(share, 9, np.ones(3, np.int32), np.zeros(64, np.int32))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("for k in range(t):\n    __sync_threads()", "for k in range(t)"),
        ("for k in range(9):\n    if k > t:\n        break\n    __sync_threads()", "if k > t"),
        ("for k in range(9):\n    if x[t]:\n        continue\n    __sync_threads()", "if x[t]"),
        ("s = shared(int, 64)\nfor k in range(t):\n    s[t] = s[k] + 1", "for k in range(t)"),
    ],
)
def test_barriers_that_cannot_be_uniform_are_refused(run, module_from, body, cause):
    lines = "".join(f"    {line}\n" for line in ["t = ThreadIdx.x", *body.splitlines()])
    kernel = module_from(f"@Gpu\ndef kernel(x: list[int]) -> None:\n{lines}").kernel
    with pytest.raises(GpuCompileError, match="barrier") as caught:
        run(kernel, [0] * 64)
    assert cause in dict(caught.value.notes)["this differs between invocations"][-1].text


class TestInsideAClass:
    def test_the_mangled_barrier_name_works(self, run):
        @Gpu
        def swap(x: Ints) -> None:
            v = x[GlobalIdx.x ^ 1]
            __sync_threads()
            x[GlobalIdx.x] = v

        x = np.arange(64, dtype=np.int32)
        run(swap, x)
        np.testing.assert_array_equal(x, np.arange(64) ^ 1)


@pytest.mark.parametrize("n", [0, 37, 200, 256])
@pytest.mark.needs(max_bindings=5)
def test_strided_loops_over_shared_arrays(run, n):
    @Gpu
    def shuffle(n: int, order: Ints, x: Ints, totals: Ints) -> None:
        t, total = ThreadIdx.x, 0
        tile, halves = shared(np.int32, (16, 17)), shared(np.int32, (2, 256))
        for e in range(t, 256, 64):
            tile[e // 16, e % 16] = x[e]
        for e in range(t, n, 64):
            halves[0, order[e]] = tile[e % 16, e // 16]
        for k in range(3):
            for e in range(t + 1, n, 64):
                halves[1 - k % 2, e] = halves[k % 2, e - 1] + 1
                total += e
        for e in range(t, 256, 64):
            x[e] = halves[1, e]
        totals[t] = total

    order = np.random.default_rng(1).permutation(256).astype(np.int32)
    x, totals, want = numbers(256), np.zeros(64, np.int32), np.zeros((2, 256), np.int32)
    want[0, order[:n]] = x.reshape(16, 16).T.ravel()[:n]
    for k in range(3):
        want[1 - k % 2, 1:n] = want[k % 2, :n][:-1] + 1
    run(shuffle, n, order, x, totals, grid=(64,))
    np.testing.assert_array_equal(x, want[1])
    assert totals.tolist() == [3 * sum(range(t + 1, n, 64)) for t in range(64)]


def test_returned_invocations_go_round_a_strided_loop(run):
    @Gpu
    def rotate(x: Ints) -> None:
        t, s = ThreadIdx.x, shared(np.int32, 201)
        if t == 5:
            return
        for e in range(t, 200, 64):
            if x[e] > 90:
                return
            s[e + 1] = s[e] + x[e]
        x[t] = s[t + 65]

    x, s, living = numbers(200), np.zeros(201, np.int32), np.arange(64) != 5
    for base in range(0, 200, 64):
        places = np.arange(base, min(base + 64, 200))
        living[places - base] &= x[places] <= 90
        places = places[living[places - base]]
        s[places + 1] = s[places] + x[places]
    want = np.where(living, s[65:129], x[:64])
    run(rotate, x, grid=(64,))
    np.testing.assert_array_equal(x[:64], want)
