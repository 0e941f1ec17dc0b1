"""`atomic`, `subgroup`, and the races that `simulate` finds without them."""

from functools import partial

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads import abi
from cthreads.gpu import (
    BlockIdx,
    GlobalIdx,
    Gpu,
    GpuCompileError,
    GpuInvalidArgument,
    GpuRaceError,
    GpuWarning,
    ThreadIdx,
    atomic,
    devices,
    gpu,
    shared,
    simulate,
    subgroup,
)
from cthreads.sync import sync_threads

Ints = NDArray[np.int32]
WIDE = [np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64]


def numbers(count, dtype=np.int32):
    low = 0 if np.dtype(dtype).kind == "u" else -99
    return np.random.default_rng(0).integers(low, 99, count).astype(dtype)


def test_a_histogram_counts_every_value(run):
    @Gpu
    def histogram(x: Ints, counts: Ints) -> None:
        if GlobalIdx.x < len(x):
            atomic.add(counts, x[GlobalIdx.x], 1)

    x, counts = numbers(100_000) % 17, np.zeros(17, np.int32)
    run(histogram, x, counts)
    np.testing.assert_array_equal(counts, np.bincount(x))
    with pytest.raises(IndexError, match="for counts of length 16"):
        run(histogram, x, counts[:16])


@Gpu
def statistics(x: np.ndarray, out: np.ndarray) -> None:
    v, part = x[GlobalIdx.x], shared(x.dtype, 3)
    for array, index in ((part, ()), (out, (0,))):
        atomic.add(array, (*index, 0), v)
        atomic.min(array, (*index, 1), v)
        atomic.max(array, (*index, 2), v)
    if ThreadIdx.x < 3:
        out[1 + BlockIdx.x, ThreadIdx.x] = part[ThreadIdx.x]


def check_statistics(run, dtype):
    x, out = numbers(256, dtype), np.zeros((5, 3), dtype)
    run(statistics, x, out)
    want = [(p.sum(), p.min(initial=0), p.max(initial=0)) for p in (x, *x.reshape(4, 64))]
    np.testing.assert_array_equal(out, want)


@pytest.mark.parametrize("dtype", WIDE)
def test_atomics_on_arguments_and_shared_arrays(run, dtype, needs):
    if np.dtype(dtype).itemsize == 8:
        needs(dtype, "int64", "shaderBufferInt64Atomics", "shaderSharedInt64Atomics")
    check_statistics(run, dtype)


def test_float_addition_without_the_devices_own(compile_for):
    compile_for(adds_floats_atomically=())
    check_statistics(lambda *args: gpu(*args, force=True).join(), np.float32)


def test_atomics_give_the_old_value(run):
    @Gpu
    def claim(cells: NDArray[np.uint32], seen: NDArray[np.uint32]) -> None:
        i = GlobalIdx.x
        seen[0, i] = atomic.add(cells, 0, 1)
        seen[1, i] = atomic.exchange(cells, 1, i + 1)
        seen[2, i] = atomic.compare_exchange(cells, 2, 0, i + 1)
        atomic.or_(cells, 3, 1 << i % 20)
        atomic.xor(cells, 4, i * i)
        atomic.and_(cells, 5, 255 - (1 << i % 3))

    cells, seen = np.array([0, 0, 0, 0, 0, 255], np.uint32), np.zeros((3, 192), np.uint32)
    run(claim, cells, seen, grid=(192,))
    assert sorted(seen[0]) == list(range(192))
    assert sorted([*seen[1], cells[1]]) == list(range(193))
    assert seen[2].tolist() == [0 if i + 1 == cells[2] else cells[2] for i in range(192)]
    assert cells[3:].tolist() == [2**20 - 1, np.bitwise_xor.reduce(np.arange(192) ** 2), 248]


@pytest.mark.needs("memoryFences")
@pytest.mark.parametrize("with_fences", [False, True])
def test_a_release_publishes_to_an_acquire(run, with_fences, compile_for):
    if with_fences:
        compile_for(relaxes_atomics=True)

    @Gpu
    def relay(data: Ints, ready: Ints, out: Ints) -> None:
        b = BlockIdx.x
        if ThreadIdx.x == 0:
            data[b] = b + 100
            atomic.store(ready, b, 1)
            out[b] = data[b - 1] if b and atomic.load(ready, b - 1) else b + 99

    data, ready, out = (np.zeros(50, np.int32) for _ in range(3))
    run(relay, data, ready, out, grid=(50 * 64,))
    np.testing.assert_array_equal(out, np.arange(50) + 99)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("atomic.add(small, 0, 1)", "not defined for uint8"),
        ("atomic.xor(x, 0, 1)", "not defined for float"),
        ("atomic.add(local(int, 1), 0, 1)", "needs an array argument or a shared array"),
        ("atomic.add(x, 0)", "takes an array, an index and 1 more"),
    ],
)
def test_atomics_that_cannot_be_are_refused(kernel_from, body, reason):
    with pytest.raises(GpuCompileError, match=reason):
        simulate(
            kernel_from("x: list[float], small: NDArray[np.uint8]", body), [0.0], np.zeros(1, "u1")
        )


WORKAROUNDS = {
    "device": {},
    "by scans": {"skips_integer_reductions": True},
    "by words": {"exchanges_only_words": True},
}


@pytest.fixture(params=[*WORKAROUNDS, 4, 8, 16, 32, 64, 128])
def sized_run(request, needs, compile_for):
    """A subgroup size, and what runs a kernel at it: the device, as is or with another driver's
    workaround, or the simulator."""
    if request.param not in WORKAROUNDS:
        return request.param, partial(simulate, subgroup_size=request.param)
    needs(*abi.SUBGROUP_FEATURES, request.node.callspec.params.get("dtype", int))
    compile_for(**WORKAROUNDS[request.param])
    return devices()[0].subgroup_size, lambda *args, **more: gpu(*args, **more).join()


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64, np.uint64, np.float32])
def test_subgroup_operations_cover_the_lanes_that_take_part(sized_run, dtype):
    size, run = sized_run

    @Gpu(block=128)
    def combine(x: np.ndarray, out: np.ndarray, masks: NDArray[np.uint32]) -> None:
        i = (
            BlockIdx.x * subgroup.count * subgroup.size
            + subgroup.index * subgroup.size
            + subgroup.lane
        )
        if i % 5 == 3:
            return
        v = x[i]
        sums = subgroup.sum(v), subgroup.inclusive_sum(v), subgroup.exclusive_sum(v)
        moved = subgroup.shuffle(v, subgroup.lane - 1), subgroup.broadcast(v, 2)
        votes = subgroup.any(v > 90), subgroup.all(v < 90)
        for k, result in enumerate((*sums, subgroup.min(v), subgroup.max(v), *moved, *votes)):
            out[i, k] = result
        for k, word in enumerate(subgroup.ballot_words(v > 20)):
            masks[i, k] = word

    x = numbers(256, dtype)
    if x.itemsize == 8:  # the high words often tie, and the low words carry
        x += (x // 40 << 32) + 0xF0000000
    out, masks = np.zeros((256, 9), dtype), np.zeros((256, 4), np.uint32)
    run(combine, x, out, masks, grid=(256,))
    for i in (i for i in range(256) if i % 5 != 3):
        first = i - i % size
        peers = np.array([j for j in range(first, first + size) if j % 5 != 3])
        sums = [
            x[chosen].sum(dtype=dtype) for chosen in (peers, peers[peers <= i], peers[peers < i])
        ]
        moved = [x[j if j in peers else i] for j in (first + (i - 1) % size, first + 2)]
        votes = [(x[peers] > 90).any(), (x[peers] < 90).all()]
        assert out[i].tolist() == [*sums, x[peers].min(), x[peers].max(), *moved, *votes]
        mask = int.from_bytes(masks[i].tobytes(), "little")
        assert mask == sum(1 << int(j - first) for j in peers if x[j] > 20)


@pytest.mark.parametrize("dtype", [np.uint64])
def test_a_ballot_has_a_bit_for_each_lane_or_is_refused(sized_run, dtype):
    size, run = sized_run

    @Gpu(block=128)
    def vote(out: np.ndarray) -> None:
        out[ThreadIdx.x] = subgroup.ballot(subgroup.lane % 3 == 0)

    out = np.zeros(128, dtype)
    if size == 128:
        with pytest.raises(GpuCompileError, match=r"(?s)have 128 lanes.*ballot_words"):
            run(vote, out)
    else:
        run(vote, out)
        assert out.tolist() == [sum(1 << lane for lane in range(0, size, 3))] * 128


@pytest.mark.needs("subgroupArithmetic")
@pytest.mark.parametrize("block", [(16, 8), (48, 1), (3, 5)])
def test_subgroups_have_the_size_that_the_device_reports(block):
    @Gpu(block=block)
    def count(out: Ints) -> None:
        out[ThreadIdx.y, ThreadIdx.x] = subgroup.sum(1)

    out = np.zeros(block[::-1], np.int32)
    size = devices()[0].subgroup_size
    if devices()[0].target.ends_subgroups_at_rows and block[1] > 1 and block[0] % size:
        with pytest.warns(GpuWarning, match="ends a subgroup at each row"):
            gpu(count, out, grid=block).join()
        return
    gpu(count, out, grid=block).join()
    rest = out.size % size
    assert sorted(out.flat) == [rest] * rest + [size] * (out.size - rest)


@pytest.mark.needs("subgroupBasic")
@pytest.mark.parametrize("block", [1, 50, 64])
def test_a_subgroup_that_is_partly_filled_is_counted(block):
    @Gpu(block=block)
    def number(out: Ints) -> None:
        out[ThreadIdx.x, 0], out[ThreadIdx.x, 1] = subgroup.index, subgroup.count
        out[ThreadIdx.x, 2] = subgroup.size

    out = np.zeros((block, 3), np.int32)
    gpu(number, out, grid=block).join()
    count = -(-block // out[0, 2])
    assert set(out[:, 0]) == set(range(count)) and set(out[:, 1]) == {count}


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64])
def test_one_subgroup_reduces_integers_after_its_lanes_have_polled(sized_run, dtype):
    """NVIDIA's driver tests here whether the lanes have met again, and could skip the reduction."""
    size, run = sized_run

    block = min(256, devices()[0].max_workgroup_invocations)

    @Gpu(block=block, checks=False)
    def gather(n: int, board: Ints, out: np.ndarray) -> None:
        if subgroup.index == 0:
            lane, total = subgroup.lane, dtype(0)
            for first in range(0, 1000, subgroup.size):
                posted = 0
                if first + lane < n:
                    for _ in range(1000):
                        if (posted := atomic.or_(board, first + lane, 0)) != 0:
                            break
                least = subgroup.min(dtype(posted))
                total += subgroup.sum(dtype(posted)) + 3 * subgroup.max(dtype(posted)) - least
                if least == 0:
                    break
            out[lane] = total

    board, out = np.arange(1, 151, dtype=np.int32), np.zeros(size, dtype)
    run(gather, len(board), board, out, grid=(block,))
    rows = np.pad(board, (0, -len(board) % size)).reshape(-1, size)
    assert out.tolist() == [(rows.sum(1) + 3 * rows.max(1) - rows.min(1)).sum()] * size


def test_subgroup_extremes_keep_nan(sized_run):
    size, run = sized_run

    @Gpu(block=128)
    def largest(x: NDArray[np.float32]) -> None:
        i = BlockIdx.x * 128 + subgroup.index * subgroup.size + subgroup.lane
        x[i] = subgroup.max(x[i])

    x = np.arange(256, dtype=np.float32)
    x[3] = np.nan
    want = x.reshape(-1, size).max(1).repeat(size)
    run(largest, x)
    np.testing.assert_array_equal(x, want)


def test_atomic_extremes_keep_nan(run):
    @Gpu
    def extremes(x: NDArray[np.float32], out: NDArray[np.float32]) -> None:
        atomic.min(out, 0, x[GlobalIdx.x])
        atomic.max(out, 1, x[GlobalIdx.x])

    x, out = np.arange(128, dtype=np.float32), np.ones(2, np.float32)
    x[70] = np.nan
    run(extremes, x, out)
    np.testing.assert_array_equal(out, [x.min(), x.max()])


def test_an_impossible_subgroup_size_is_refused():
    with pytest.raises(GpuInvalidArgument, match="subgroup_size must be"):
        simulate(statistics, numbers(64), np.zeros((2, 3), np.int32), subgroup_size=12)


def racing(module_from, body):
    lines = "".join(f"    {line}\n" for line in ["i = GlobalIdx.x", *body.splitlines()])
    return module_from(f"@Gpu\ndef kernel(x: list[int], y: list[int]) -> None:\n{lines}").kernel


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("x[i // 2] += 1", ["one workgroup", "reads an element of x", "writes an element of x"]),
        ("x[0] = i", ["invocation 0 writes", "x[0] = i"]),
        ("x[i] = i\ny[i] = x[i ^ 1]", ["invocation 1 writes", "invocation 0 reads", "x[i] = i"]),
        ("x[i] = i\n__sync_threads()\ny[i] = x[i ^ 64]", ["different workgroups", "x[i ^ 64]"]),
        ("y[i] = x[i ^ 1]\nx[i] = 5", ["invocation 1 reads", "invocation 0 writes"]),
        ("atomic.add(x, 0, 1)\ny[i] = x[0]", ["atomically updates", "y[i] = x[0]"]),
        ("s = shared(int, 1)\ns[0] = i\ny[i] = s[0]", ["an element of s", "s[0] = i"]),
        ("s = shared(int, 4)\ns[i % 4] += 1", ["invocation 0 writes", "invocation 4 writes"]),
        ("s = shared(int, 4)\nv = s[i % 4]\ns[i % 4] = v + 1", ["s[i % 4] = v + 1"]),
    ],
)
def test_simulate_names_both_sides_of_a_race(module_from, body, wanted):
    x, y = [0] * 128, [0] * 128
    with pytest.raises(GpuRaceError) as caught:
        simulate(racing(module_from, body), x, y)
    assert [text for text in wanted if text not in str(caught.value)] == []
    assert str(caught.value).count('File "') == 2
    assert x == y == [0] * 128


def test_a_race_through_one_list_passed_twice(module_from):
    kernel, x = racing(module_from, "y[i] = x[i ^ 1] + 1"), [0] * 64
    simulate(kernel, x, [0] * 64)
    with pytest.raises(GpuRaceError):
        simulate(kernel, x, x)


def test_a_race_between_workgroups_far_apart(module_from):
    kernel = racing(module_from, "if i % 40000 == 0:\n    x[0] += 1")
    with pytest.raises(GpuRaceError, match=r"(?s)invocation 0 .*invocation 40000 "):
        simulate(kernel, [0], [0], grid=(40001,))


@pytest.mark.parametrize(
    ("body", "want"),
    [
        ("x[0] = 7\ny[i] = i", list(range(128))),
        ("x[i] = i\n__sync_threads()\ny[i] = x[i ^ 1]", [i ^ 1 for i in range(128)]),
        ("y[i] = x[0]\ny[i] += x[1] + 1", [1] * 128),
        ("s = shared(int, 2)\ns[0] = s[1] + 3\ny[i] = s[0]", [3] * 128),
    ],
)
def test_ordered_or_equal_writes_are_no_race(module_from, body, want):
    y = [0] * 128
    simulate(racing(module_from, body), [0] * 128, y)
    assert y == want


@pytest.mark.needs("memoryFences")
def test_subgroups_may_acquire_unequally_often(run):
    @Gpu
    def poll(flags: np.ndarray, out: np.ndarray) -> None:
        i, seen = GlobalIdx.x, 0
        for _ in range(9):
            if (seen := atomic.load(flags, i)) != 0:
                break
        out[i] = seen

    flags, out = np.arange(64, dtype=np.int32)[::-1].copy(), np.full(64, -1, np.int32)
    run(poll, flags, out)
    np.testing.assert_array_equal(out, flags)


def test_a_while_does_not_run_for_ever_on_what_a_faulted_invocation_left_unwritten():
    @Gpu(block=32)
    def halvings(chosen: Ints, numbers: Ints, out: Ints) -> None:
        row, t = shared(np.int32, 32), ThreadIdx.x
        row[t] = numbers[chosen[t]]
        sync_threads()
        n = row[31 - t]
        while n % 2 == 0:
            n //= 2
        out[t] = n

    chosen, out = np.arange(32, dtype=np.int32), np.zeros(32, np.int32)
    numbers = 4 * (2 * chosen + 1)
    gpu(halvings, chosen, numbers, out).join()
    np.testing.assert_array_equal(out, numbers[::-1] // 4)
    chosen[5] = 1000
    with pytest.raises(IndexError):
        gpu(halvings, chosen, numbers, out).join()
