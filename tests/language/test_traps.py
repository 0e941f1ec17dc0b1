"""Small inputs that other GPU compilers and drivers get wrong, with the values Python gives."""

import math
import re

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads.gpu import (
    CThreadsGPUError,
    GlobalIdx,
    Gpu,
    GpuCompileError,
    GpuWarning,
    ThreadIdx,
    device_name,
    gpu,
    simulate,
)
from cthreads.sync import __sync_threads

nan = math.nan
as_constants = pytest.mark.parametrize("constant", [False, True], ids=["run-time", "constant"])


def evaluate(run, kernel_from, expression, a, b, result_type, constant):
    kinds = f"a: {type(a).__name__}, b: {type(b).__name__}, out: list[{result_type.__name__}]"
    if constant:
        texts = {"a": a, "b": b}
        expression = re.sub(r"\b[ab]\b", lambda m: f"({texts[m[0]]})", expression)
    out = [result_type(99)]
    run(kernel_from(kinds, f"out[0] = {expression}", "nan = math.nan"), a, b, out)
    return out[0]


@as_constants
@pytest.mark.parametrize(
    ("expression", "a", "b"),
    [
        *[("a // b", a, b) for a, b in [(-7, 2), (7, -2), (-7, -2), (7.5, 2.0), (299999, 100000)]],
        *[("a % b", a, b) for a, b in [(-7, 3), (7, -3), (-7, -3), (-7.5, 2.0), (-(2**31), -1)]],
        ("a / b", 7, 2),
        ("a ** b", -1.0, 1),
        ("a ** b", 3, 4),
        ("a >> b", -8, 40),
        *[("round(a)", a, 0) for a in (0.5, 1.5, 2.5, -0.5)],
        *[(f"{f}(a, b)", a, b) for f in ("min", "max") for a, b in [(-1.0, nan), (nan, -1.0)]],
    ],
)
def test_arithmetic_is_pythons(run, kernel_from, expression, a, b, constant):
    want = eval(expression)
    got = evaluate(run, kernel_from, expression, a, b, type(want), constant)
    assert repr(got) == repr(want)


@as_constants
@pytest.mark.parametrize(
    ("expression", "a", "b", "error"),
    [
        ("a // b", 7, 0, ZeroDivisionError),
        ("a % b", 7, 0, ZeroDivisionError),
        ("int(a / b)", 7, 0, ZeroDivisionError),
        ("a << b", 1, -1, ValueError),
        ("int(a)", nan, 0, ValueError),
        ("int(a)", 1e10, 0, (ValueError, GpuCompileError)),
    ],
)
def test_impossible_arithmetic_raises(run, kernel_from, expression, a, b, error, constant):
    with pytest.raises(error, match=r"out\[0\] ="):
        evaluate(run, kernel_from, expression, a, b, int, constant)


def test_negative_integer_power_raises(run, kernel_from):
    with pytest.raises(ValueError, match="negative power -1"):
        evaluate(run, kernel_from, "a ** b", 2, -1, int, False)


def test_long_shift_wraps(kernel_from):
    def run(kernel, *args):
        gpu(kernel, *args).join()

    assert evaluate(run, kernel_from, "a << b", 1, 33, int, False) == 0
    with pytest.warns(GpuWarning, match="8589934592 does not fit in int and wraps"):
        assert evaluate(run, kernel_from, "a << b", 1, 33, int, True) == 0
    with pytest.raises(OverflowError, match="1 << 33 overflows int32"):
        evaluate(simulate, kernel_from, "a << b", 1, 33, int, False)


@pytest.mark.parametrize("body", ["out[0] = 3000000000", "v = 3000000000\nout[0] = v + out[0]"])
def test_literal_that_does_not_fit_is_refused(run, kernel_from, body):
    with pytest.raises(GpuCompileError, match="3000000000 does not fit in int"):
        run(kernel_from("out: list[int]", body), [0])


@pytest.mark.parametrize("w", [1, 7, 64, 1000])
def test_periodic_stencil_is_a_roll(run, w):
    @Gpu
    def shift(w: int, x: NDArray[np.int32], y: NDArray[np.int32]) -> None:
        c = GlobalIdx.x
        if c < w:
            y[c] = x[(c - 1) % w] * 10000 + x[(c + 1) % w]

    x, y = np.arange(w, dtype=np.int32), np.zeros(w, np.int32)
    run(shift, w, x, y)
    np.testing.assert_array_equal(y, np.roll(x, 1) * 10000 + np.roll(x, -1))


def test_bytes_widen_and_keep_their_neighbours(run):
    @Gpu
    def widen(small: NDArray[np.uint8], flags: NDArray[np.bool_], out: list[int]) -> None:
        if GlobalIdx.x == 0:
            out[0] = int(small[2])
            small[1] = 7
            flags[-1] = True

    small, flags, out = np.array([1, 2, 200, 4, 5], np.uint8), np.zeros(5, bool), [0]
    run(widen, small[:3], flags[:3], out)
    assert (out, small.tolist()) == ([200], [1, 7, 200, 4, 5])
    assert flags.tolist() == [False, False, True, False, False]


def test_negative_index_counts_from_the_end(run, kernel_from):
    x = [1, 2, 3]
    run(kernel_from("k: int, x: list[int]", "x[0] = x[-1] * 10 + x[k]"), -2, x)
    assert x == [32, 2, 3]


@pytest.mark.parametrize(
    "index",
    [
        "len(x)",
        "-len(x) - 1",
        "k",
        "np.uint32(k)",
        pytest.param("np.int64(k) << 32", marks=pytest.mark.needs("int64")),
    ],
)
def test_index_past_either_end_raises(run, kernel_from, index):
    x = [1, 2, 3]
    with pytest.raises(IndexError, match="out of range for x of length 3"):
        run(kernel_from("k: int, x: list[int]", f"x[0] = 5\nx[1] = x[{index}]"), 3, x)
    assert x == [1, 2, 3]


def test_each_axis_is_checked_on_its_own(run, kernel_from):
    kernel = kernel_from("a: NDArray[np.int32]", "h, w = a.shape\na[1, 1] = a[0, w]")
    with pytest.raises(IndexError, match="index 4 is out of range for axis 1 of a of length 4"):
        run(kernel, np.zeros((3, 4), np.int32))


def test_and_does_not_evaluate_its_right_side(agrees):
    @Gpu
    def positive(n: int, x: list[int], out: list[bool]) -> None:
        i = GlobalIdx.x
        out[i] = i < n and x[i] > 0

    agrees(positive, 3, [1, -1, 2], [False] * 64)


def test_augmented_target_is_evaluated_once(agrees):
    def bump(counter):
        counter[0] += 1
        return counter[0]

    @Gpu
    def add(counter: list[int], x: list[int]) -> None:
        if GlobalIdx.x == 0:
            x[bump(counter)] += 1

    agrees(add, [0], [0, 0, 0])


@as_constants
@pytest.mark.parametrize(
    "bounds",
    [(5, 0, -1), (0, 5, -1), (0, 10, 3), (9, -9, -4), (2**31 - 9, 2**31 - 1, 5), (3, 3, 1)],
)
def test_ranges(run, kernel_from, bounds, constant):
    body = f"for v in range({'{}, {}, {}'.format(*bounds) if constant else 'a, b, c'}):\n"
    body += "    out[0] += v % 1000\n    out[1] += 1"
    out = [0, 0]
    run(kernel_from("a: int, b: int, c: int, out: list[int]", body), *bounds, out)
    assert out == [sum(v % 1000 for v in range(*bounds)), len(range(*bounds))]


def test_zero_step_raises(run, kernel_from):
    kernel = kernel_from("c: int, out: list[int]", "for v in range(0, 5, c):\n    out[0] += 1")
    with pytest.raises(ValueError, match="step of range"):
        run(kernel, 0, [0])


def test_trip_count_is_fixed_on_entry(agrees):
    @Gpu
    def count(k: int, out: list[int]) -> None:
        for j in range(k):
            k += 1
            j += 5
            out[GlobalIdx.x] += j
        out[GlobalIdx.x] += 100 * k

    agrees(count, 4, [0] * 64)


def test_continue_keeps_stores_and_break_ends_one_loop(agrees):
    @Gpu
    def loops(out: NDArray[np.int32]) -> None:
        i = GlobalIdx.x
        for a in range(4):
            out[i, a] = 1
            if a == i % 4:
                continue
            for b in range(9):
                if b > a + i % 3:
                    break
                out[i, a] += 10

    agrees(loops, np.zeros((64, 4), np.int32))


@pytest.mark.parametrize(("outer", "inner"), [(1, 100_000), (400, 400)])
def test_long_loops_finish_or_raise(kernel_from, outer, inner):
    body = """
        total = np.uint32(0)
        for a in range(outer):
            for b in range(inner):
                total = total * 31 + np.uint32(b)
        out[0] = total
    """
    want = 0
    for b in [*range(inner)] * outer:
        want = (want * 31 + b) % 2**32
    out = np.zeros(1, np.uint32)
    job = gpu(
        kernel_from("outer: int, inner: int, out: NDArray[np.uint32]", body), outer, inner, out
    )
    try:
        job.join()
    except CThreadsGPUError as error:
        assert "llvmpipe" in device_name()
        assert "ended a loop early" in str(error)
        assert "for a in range(outer)" in str(error)
        want = 0
    assert out[0] == want


def test_scalar_parameters_are_private(agrees):
    @Gpu
    def bump(a: int, out: list[int]) -> None:
        a += GlobalIdx.x
        out[GlobalIdx.x] = a

    agrees(bump, 5, [0] * 64)


def test_awkward_names(agrees):
    @Gpu
    def main(input: list[int], out: list[int]) -> None:
        größe = len(input)
        main = GlobalIdx.x
        if main < größe:
            out[main] = input[main] + größe

    agrees(main, [1, 2, 3], [0, 0, 0])


def test_return_before_a_barrier(run):
    @Gpu
    def step(n: int, data: list[float]) -> None:
        i: int = GlobalIdx.x
        if i >= n:
            return
        data[i] = data[i] + 1.0
        __sync_threads()
        data[i] *= 2.0

    data = [float(v) for v in range(65)]
    run(step, 65, data)
    assert data == [2.0 * (v + 1) for v in range(65)]


def test_barrier_under_a_varying_condition_is_refused(run):
    @Gpu
    def odd(data: list[float]) -> None:
        if ThreadIdx.x % 2:
            __sync_threads()

    with pytest.raises(GpuCompileError, match=r"(?s)__sync_threads\(\).*if ThreadIdx.x % 2"):
        run(odd, [0.0])
