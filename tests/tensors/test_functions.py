"""CUDA arrays as the arguments of whole functions and of the algorithms."""

import numpy as np
import pytest

from benchmarks import sharing
from benchmarks.timing import Plan
from cthreads import algorithms, autodiff, jit
from cthreads.gpu import CudaView, GpuArena, GpuCompileError, gpu, profile, simulate
from tests.tensors.test_launches import holds, numbers


@jit
def step(x, y, rate):
    y += rate * x
    twice = 2 * y
    return twice, twice.T[::-1], y[1], y, x.sum()


@jit
def flattened_and_zeroed(x):
    x.ravel()[:] = 0


@jit
def write_then_fail(x, k):
    x[:] = 0
    return x[k] + x


@jit
def negated(x):
    return -x


@jit
def inner(x, y):
    return np.sum(x * y)


@jit
def zero(x):
    x[...] = 0


@algorithms.vectorize
def scaled(a, x):
    return a * x


@pytest.mark.parametrize("call", ["call", "job", "simulate"])
def test_results_are_of_the_arguments_library(lib, route, call):
    x, y, ours = numbers(2, 3), numbers(2, 3), lib.array(numbers(2, 3))
    run = {"call": step, "job": lambda *a: gpu(step, *a).result()}.get(call)
    *arrays, total = run(x, ours, 0.5) if run else simulate(step, x, ours, 0.5)
    *expected, expected_total = step.py_func(x, y, 0.5)
    for array, values in zip(arrays, expected, strict=True):
        holds(lib, array, values)
    assert arrays[3] is ours and total == expected_total and type(total) is np.float32
    arrays[2][...] = 0
    holds(lib, ours[1], np.zeros(3, np.float32))


def test_empty_and_0_d_arguments_and_results(lib):
    holds(lib, negated(lib.array(np.zeros((0, 3), np.float32))), np.zeros((0, 3), np.float32))
    assert negated(lib.array(np.float32(2))) == -2
    x = lib.array(numbers(3))
    zero(x[1, ...])
    holds(lib, x, np.float32([1, 0, 3]))


def test_a_function_knows_that_an_array_is_strided(lib):
    """NumPy's `ravel()` would be a copy, though the device holds the array densely."""
    with pytest.raises(GpuCompileError, match="either a view or a copy"):
        flattened_and_zeroed(lib.array(numbers(2, 3)).T)


def test_an_exception_leaves_the_arguments_unchanged(lib):
    x = lib.array(numbers(3))
    with pytest.raises(IndexError):
        write_then_fail(x, 3)
    holds(lib, x, numbers(3))


def test_a_bound_argument_gives_results_of_its_library_at_each_call(lib):
    x = lib.array(numbers(2, 3))
    with GpuArena() as arena, arena.keep():
        arena.bind(x=x)
        for _ in range(3):
            holds(lib, negated(x), -numbers(2, 3))


def test_the_card_changes_hands_once_each_way_in_a_call(lib):
    x, y = lib.array(numbers(2, 3)), lib.array(numbers(2, 3))
    with profile() as timeline:
        step(x, y, 0.5)
    on_arrays = [event.kind for event in timeline.events if event.nbytes == 24]
    kinds = [event.kind for event in timeline.events]
    assert on_arrays == ["upload", "upload", "download", "download"]
    assert kinds[:2] == ["upload", "upload"] and "kernel" not in kinds[kinds.index("download") :]


def test_a_gradient_is_of_the_arguments_library(lib):
    holds(lib, autodiff.grad(inner, 1)(x := lib.array(numbers(3)), x[:]), numbers(3))


def test_a_torch_function_gives_values_and_gradients_on_the_card(lib, torch):
    x, y = lib.array(numbers(3)), lib.array(-numbers(3)).requires_grad_()
    holds(lib, value := autodiff.torch_function(inner)(x, y), np.float32(-14))
    holds(lib, *torch.autograd.grad(value, y), numbers(3))


SQUARE = np.float32([[4, 1], [1, 3]])
KEYS = np.int32([3, 0, 2, 3, 1])
CASES = {
    "sum": (lambda m, x: m.sum(x, axis=0), SQUARE),
    "argmax": (lambda m, x: m.argmax(x, axis=1), SQUARE),
    "cumsum": (lambda m, x: m.cumsum(x.T), SQUARE),
    "matmul": (lambda m, x: m.matmul(SQUARE, x), SQUARE),
    "compress": (lambda m, x: m.compress(x, x), KEYS),
    "bincount": (lambda m, x: m.bincount(x), KEYS),
    "sort": (lambda m, x: m.sort(x), KEYS),
    "argsort": (lambda m, x: m.argsort(x[1:]), KEYS),
    "inv": (lambda m, x: getattr(m, "linalg", m).inv(x), SQUARE),
    "solve": (lambda m, x: getattr(m, "linalg", m).solve(x, x[0]), SQUARE),
    "cholesky": (lambda m, x: getattr(m, "linalg", m).cholesky(x), SQUARE),
    "rfft": (lambda m, x: (np.fft if m is np else m).rfft(x), SQUARE),
}
SLOW_TO_COMPILE = {"bincount", "sort", "argsort", "inv", "solve", "cholesky", "rfft"}


@pytest.mark.needs("int64")
@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.thorough] * (n in SLOW_TO_COMPILE)) for n in CASES],
)
def test_an_algorithm_gives_an_array_of_the_same_library(lib, name):
    run, x = CASES[name]
    result, expected = lib.host(run(algorithms, lib.array(x))), run(np, x)
    np.testing.assert_allclose(result, expected, atol=1e-6, strict=True)


def test_a_reduction_gives_a_number(lib):
    assert repr(algorithms.sum(lib.array(SQUARE))) == repr(np.float32(9))


def test_out_may_be_a_cuda_array_or_a_view_of_the_input(lib, route):
    x = lib.array(numbers(8))
    out = x[::2]
    assert algorithms.cumsum(x[:4], out=out) is out
    holds(lib, x, np.float32([1, 2, 3, 4, 6, 6, 10, 8]))
    on_host = np.zeros(4, np.float32)
    algorithms.cumsum(x[:4], out=on_host)
    assert on_host.tolist() == [1, 3, 6, 10]
    algorithms.sum(numbers(3), out=x[7:])
    holds(lib, x[7:], np.float32([6]))


def test_out_may_be_a_reversed_cuda_view(lib):
    out = lib.array(np.zeros(4, np.float32))
    algorithms.cumsum(lib.array(numbers(4)), out=CudaView.of(out)[::-1])
    holds(lib, out, np.float32([10, 6, 3, 1]))


def test_compress_keeps_the_rest_of_out(lib):
    out = lib.array(np.full(6, -1, np.int32))
    algorithms.compress(KEYS, KEYS, out=out)
    holds(lib, out, np.int32([3, 2, 3, 1, -1, -1]))


def test_a_bound_out_only_enqueues(lib):
    x, out = lib.array(numbers(4)), lib.array(np.zeros(4, np.float32))
    with GpuArena() as arena:
        arena.bind(x=x, out=out)
        for _ in range(3):
            assert algorithms.cumsum(x, out=out) is out
        algorithms.cumsum(out, out=out)
        holds(lib, out, np.zeros(4, np.float32))
        arena.sync()
    holds(lib, out, np.float32([1, 4, 10, 20]))


def test_vectorize_broadcasts_cuda_arrays(lib):
    x = lib.array(numbers(2, 3))
    holds(lib, scaled(x[0], x), numbers(2, 3) * numbers(3))
    assert scaled(2.0, x, out=x) is x
    holds(lib, x, 2 * numbers(2, 3))


def test_the_benchmark_checks_its_results_and_is_judged(torch, capsys):
    sharing.pytorch(Plan(quick=True))
    assert "at most 1" in capsys.readouterr().out
