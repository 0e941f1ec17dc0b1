"""A thread that compiles one kernel holds up no other kernel."""

import ast
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cthreads import abi
from cthreads.compiler import Kernel
from cthreads.gpu import GlobalIdx, Gpu, gpu, result_type
from cthreads.lang.definition import DEFINITION_ATTRIBUTE
from cthreads.lang.parsing import parse

PATIENCE = 120
"""Seconds, after which a thread counts as stuck."""


class Gate:
    """A constant that stops the compiler which reads it, until it is opened."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    @property
    def value(self):
        self.reached.set()
        self.opened.wait()
        return 1


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CTHREADS_CACHE_DIR", str(tmp_path))


def adding(constant):
    @Gpu
    def add(x: list[int]) -> None:
        x[GlobalIdx.x] += constant.value

    return Kernel(getattr(add, DEFINITION_ATTRIBUTE))


def scaling(factor):
    @Gpu
    def scale(x: list[float]) -> None:
        for k in range(factor):
            x[GlobalIdx.x] *= factor + k

    return Kernel(getattr(scale, DEFINITION_ATTRIBUTE))


def prepare(kernel, force=False):
    return kernel.build().prepare(abi.Target(), force)


def test_others_compile_and_find_their_programs_meanwhile():
    gate, warm = Gate(), scaling(2)
    program, _ = prepare(warm)
    with ThreadPoolExecutor(2) as pool:
        stalled = pool.submit(prepare, adding(gate))
        try:
            assert gate.reached.wait(PATIENCE)
            assert pool.submit(prepare, warm).result(PATIENCE) == (program, False)
            assert pool.submit(prepare, scaling(3)).result(PATIENCE)[1]
            assert pool.submit(result_type, lambda v: v / 2, int).result(PATIENCE) == "float32"
            assert not stalled.done()
        finally:
            gate.opened.set()
        assert stalled.result()[1]


def test_a_launch_does_not_wait_for_another_kernels_compilation():
    gate, x = Gate(), [0]

    @Gpu(block=1)
    def stalling(x: list[int]) -> None:
        x[0] = gate.value

    @Gpu(block=1)
    def increment(x: list[int]) -> None:
        x[0] += 1

    with ThreadPoolExecutor(2) as pool:
        stalled = pool.submit(lambda: gpu(stalling, [0]).join())
        try:
            assert gate.reached.wait(PATIENCE)
            for _ in "cold", "warm":
                pool.submit(lambda: gpu(increment, x).join()).result(PATIENCE)
            assert x == [2] and not stalled.done()
        finally:
            gate.opened.set()
        stalled.result()


def test_threads_that_need_one_kernel_compile_it_once():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(prepare, [scaling(2)] * 4))
    assert sum(is_new for _, is_new in results) == 1
    assert all(program is results[0][0] for program, _ in results)


def test_kernels_compiled_together_equal_those_compiled_alone():
    kernels = [scaling(factor) for factor in range(2, 8)]
    with ThreadPoolExecutor(len(kernels)) as pool:
        together = [program.spirv for program, _ in pool.map(prepare, kernels)]
    assert together == [prepare(kernel, force=True)[0].spirv for kernel in kernels]
    assert len(set(together)) == len(kernels)


def test_a_parse_outlasts_another_that_begins_in_the_middle_of_it():
    text, others = "x = [[1], [2]]\n" * 2000, []

    def parse_another(phase, info):
        if not others and sys._getframe(1).f_code is ast.parse.__code__:
            others.append(ast.parse("1"))

    gc.callbacks.append(parse_another)
    try:
        assert len(parse(text).body) == 2000
    finally:
        gc.callbacks.remove(parse_another)
    assert others or sys.version_info >= (3, 12)  # which never collects inside C code
