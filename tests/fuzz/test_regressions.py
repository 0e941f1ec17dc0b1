"""Faults that random kernels have found, each shrunk."""

import re

import pytest

from cthreads import abi
from cthreads.codegen.tools import disassemble
from cthreads.gpu import GlobalIdx, Gpu, gpu, simulate


@pytest.fixture(params=["device", "simulated"])
def launch(request):
    if request.param == "simulated":
        return simulate
    return lambda kernel, *args, **options: gpu(kernel, *args, **options).join()


def first_or_break(x, count):
    for _ in range(count):
        if x == 0:
            break
        return 5
    return 9


@pytest.mark.parametrize("count", [0, 2])
def test_code_after_a_loop_whose_body_always_exits(launch, count):
    @Gpu(block=4)
    def kernel(out: list[int], count: int) -> None:
        out[GlobalIdx.x] = first_or_break(GlobalIdx.x, count)

    out = [0] * 4
    launch(kernel, out, count)
    assert out == [first_or_break(x, count) for x in range(4)]


@Gpu(block=4)
def update_twice(given: list[int], out: list[int]) -> None:
    i = GlobalIdx.x
    value = given[i]
    out[i] ^= 1
    out[i] ^= value


def test_a_load_sees_the_store_before_it_beside_a_read_only_array(launch):
    given, before = [2, 7, 3, -1], [-5, -3, 2, 8]
    launch(update_twice, given, out := before[:])
    assert out == [old ^ 1 ^ value for old, value in zip(before, given)]


def test_no_two_buffers_share_a_type():
    """The fault above shows only on NVIDIA's driver, so this looks for its cause."""
    program, _ = update_twice._launcher.version().build.prepare(abi.Target())
    types = re.findall(r"OpVariable (\S+) StorageBuffer", disassemble(program.spirv))
    assert len(types) >= 2
    assert len(set(types)) == len(types)
