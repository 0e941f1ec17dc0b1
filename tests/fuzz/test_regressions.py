"""Faults that random kernels have found, each shrunk."""

import itertools
import re

import numpy as np
import pytest

from cthreads import abi
from cthreads.codegen.tools import disassemble
from cthreads.gpu import GlobalIdx, Gpu, gpu, local
from cthreads.ir.analysis.prover import Prover
from tests.fuzz.case import HEADER, Case


def assembly(kernel, force=False):
    program, _ = kernel._launcher.version().build.prepare(abi.Target(), force)
    return disassemble(program.spirv)


def first_or_break(x, count):
    for _ in range(count):
        if x == 0:
            break
        return 5
    return 9


@pytest.mark.parametrize("count", [0, 2])
def test_code_after_a_loop_whose_body_always_exits(run, count):
    @Gpu(block=4)
    def kernel(out: list[int], count: int) -> None:
        out[GlobalIdx.x] = first_or_break(GlobalIdx.x, count)

    out = [0] * 4
    run(kernel, out, count)
    assert out == [first_or_break(x, count) for x in range(4)]


@Gpu(block=4)
def update_twice(given: list[int], out: list[int]) -> None:
    i = GlobalIdx.x
    value = given[i]
    out[i] ^= 1
    out[i] ^= value


def test_a_load_sees_the_store_before_it_beside_a_read_only_array(run):
    given, before = [2, 7, 3, -1], [-5, -3, 2, 8]
    run(update_twice, given, out := before[:])
    assert out == [old ^ 1 ^ value for old, value in zip(before, given)]


def test_no_two_buffers_share_a_type():
    """The fault above shows only on NVIDIA's driver, so this looks for its cause."""
    types = re.findall(r"OpVariable (\S+) StorageBuffer", assembly(update_twice))
    assert len(types) >= 2
    assert len(set(types)) == len(types)


@Gpu(block=4)
def fail_in_every_round(out: list[int], rounds: int) -> None:
    scratch = local(int, 4)
    for _ in range(rounds):
        scratch[len(scratch)] |= 1
    out[GlobalIdx.x] = 7


@Gpu(block=4)
def fail_in_either_arm(out: list[int], rounds: int) -> None:
    k = 0
    while k < rounds:
        k += 1
        if GlobalIdx.x > 1:
            raise IndexError("high")
        raise IndexError("low")
    out[GlobalIdx.x] = 7


@pytest.mark.parametrize("kernel", [fail_in_every_round, fail_in_either_arm])
def test_a_loop_whose_body_always_faults(run, kernel):
    run(kernel, out := [0] * 4, 0)
    assert out == [7] * 4
    with pytest.raises(IndexError, match="invocation 0"):
        run(kernel, out, 2)


def swapped(first, second, step):
    for _ in range(0, 3, step):
        first, second = second, first
    return first


@Gpu(block=4)
def swap_bools(out: list[bool], first: bool, second: bool) -> None:
    out[GlobalIdx.x] = swapped(first, second, GlobalIdx.x + 1)


@pytest.mark.parametrize("pair", [(True, False), (False, True), (True, True)])
def test_a_loop_that_swaps_two_bools(run, pair):
    run(swap_bools, out := [False] * 4, *pair)
    assert out == [swapped(*pair, x + 1) for x in range(4)]


def test_no_loop_carries_a_bool():
    """The fault above shows only on NVIDIA's driver, so this looks for its cause."""
    headers = [block for block in assembly(swap_bools).split("OpLabel") if "OpLoopMerge" in block]
    assert len(headers) == 1
    assert "OpPhi %uint" in headers[0]
    assert "OpPhi %bool" not in headers[0]


def test_a_chain_of_elifs_costs_the_prover_little(monkeypatch):
    """An arm must not prove again all that the arms before it have."""
    lines = [
        "def kernel(out: list[int], n: int) -> None:",
        "    i, t, s = GlobalIdx.x, ThreadIdx.x, shared(int, 64)",
        "    if i >= n: return",
        "    s[t], k = i, i % 8 + 22",
        *(f"    {'elif' if k else 'if'} k == {k}: pass" for k in range(25)),
        "    elif k == 25: s[(t + 1) % 64] += out[i]",
        "    elif k == 26: out[i] = s[t]",
        "BLOCK = GRID = arguments = None",
    ]
    case = Case(HEADER + "\n".join(lines))
    steps, eliminate = itertools.count(), Prover._eliminate

    def counted(self, poly):
        next(steps)
        return eliminate(self, poly)

    monkeypatch.setattr(Prover, "_eliminate", counted)
    assembly(Gpu(case.function), force=True)
    assert 0 < next(steps) < 5000


def compared(w, c):
    order = int(w > c) + 2 * int(w < c) + 4 * int(w >= c) + 8 * int(w <= c)
    return order + 16 * int(w == c) + 32 * int(min(w, c) == w) + 64 * int(max(w, c) == w)


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        (narrow, wide)
        for narrow in (np.int8, np.int16, np.int32, np.uint8, np.uint16, np.uint32)
        for wide in (np.int16, np.int32, np.int64, np.uint64)
        if np.dtype(narrow).itemsize < np.dtype(wide).itemsize and np.can_cast(narrow, wide)
    ],
)
def test_a_widened_integer_against_a_constant(narrow, wide, needs):
    """Mesa 22.3 gets this wrong for an `int32` made `int64`."""
    needs(wide)
    least, most = int(np.iinfo(narrow).min), int(np.iinfo(narrow).max)
    constants = (0, 7, least, most, most + 1, max(least - 1, int(np.iinfo(wide).min)))

    @Gpu(block=7)
    def compare(x: np.ndarray, out: np.ndarray) -> None:
        i, k = GlobalIdx.x, 0
        for c in constants:
            out[i, k] = compared(wide(x[i]), wide(c))
            k += 1

    numbers = [least, max(least, -1), 0, 6, 7, 8, most]
    out = np.zeros((len(numbers), len(constants)), np.int32)
    gpu(compare, np.array(numbers, narrow), out, grid=len(numbers)).join()
    assert out.tolist() == [[compared(w, c) for c in constants] for w in numbers]


def test_a_far_constant_index_that_is_never_reached():
    """SwiftShader loads from it all the same, unless its buffer accesses are robust."""

    @Gpu(block=1)
    def read_far(is_checked: bool, x: list[int]) -> None:
        if is_checked or len(x) > 100_000_000:
            x[0] = x[100_000_000]

    gpu(read_far, False, x := [1, 2]).join()
    assert x == [1, 2]
    with pytest.raises(IndexError):
        gpu(read_far, True, x).join()
