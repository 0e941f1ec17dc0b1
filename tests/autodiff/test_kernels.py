"""Kernels that a differentiated function launches, and `custom_vjp`."""

import math

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads import jit
from cthreads.autodiff import custom_vjp, grad, jvp, stop_gradient, value_and_grad
from cthreads.gpu import (
    BlockIdx,
    GlobalIdx,
    Gpu,
    GpuCompileError,
    ThreadIdx,
    atomic,
    bitcast,
    gpu,
    inspect,
    local,
    shared,
    simulate,
)
from tests.autodiff.differences import differentiates, numbers, refusal

Doubles = NDArray[np.float64]
on_device = pytest.mark.needs("float64", "int64")


@Gpu
def deposit(n: int, x: Doubles, v: Doubles, cells: Doubles) -> None:
    i = GlobalIdx.x
    if i >= n:
        return
    place = x[i, 0] * 3
    k = int(place)
    stretch = np.outer(x[i], v[i]) + np.eye(2)
    weight = np.linalg.det(stretch) * (place - k)
    atomic.add(cells, k, weight)
    atomic.add(cells, k + 1, 1 - weight)
    v[i] = stretch @ v[i] * 0.3


@Gpu(block=(4, 4))
def blur(source: Doubles, target: Doubles) -> None:
    x, y = GlobalIdx.x, GlobalIdx.y
    h, w = source.shape
    if x < w and y < h:
        window = local(np.float64, 3)
        for k in range(2):
            window[(x + k) % 3] = source[y, (x + k) % w]
        target[y, x] = math.sin(window[0]) + window[1] * window[2] + source[y - 1, x] / 4


def particles(x, v, steps):
    total = 0.0
    for _ in range(steps):
        cells = np.zeros(7)
        gpu(deposit, len(x), x, v, cells).join()
        total += cells @ cells
    return total, v


def blurred(a, steps):
    b = np.empty_like(a)
    for _ in range(steps):
        gpu(blur, a, b, grid=(a.shape[1], a.shape[0])).join()
        a, b = b, a
    return a


@on_device
@pytest.mark.parametrize(
    "function, args",
    [(particles, (numbers(9, 2), numbers(9, 2, seed=1), 3)), (blurred, (numbers(5, 6), 3))],
)
def test_launched_kernels(function, args):
    differentiates(function, *args, run=simulate)


@Gpu
def scatter(x: Doubles, k: NDArray[np.int64], y: Doubles) -> None:
    if GlobalIdx.x < len(x):
        y[k[GlobalIdx.x]] = x[GlobalIdx.x]


@Gpu
def claim(x: Doubles, k: NDArray[np.int64], y: Doubles) -> None:
    if GlobalIdx.x < len(x):
        atomic.compare_exchange(y, k[GlobalIdx.x], 0.0, x[GlobalIdx.x])


@Gpu
def chain(x: Doubles, k: NDArray[np.int64], y: Doubles) -> None:
    if GlobalIdx.x < len(x):
        x[GlobalIdx.x] = atomic.add(y, k[GlobalIdx.x], x[GlobalIdx.x])


@Gpu
def halve(x: Doubles, k: NDArray[np.int64], y: Doubles) -> None:
    if GlobalIdx.x < len(x):
        y[GlobalIdx.x] = bitcast(bitcast(x[GlobalIdx.x], np.int64) - 2**52, np.float64)


@Gpu(block=8)
def squares_in_reverse(x: Doubles, k: NDArray[np.int64], y: Doubles) -> None:
    tile = shared(np.float64, 8)
    tile[ThreadIdx.x] = x[GlobalIdx.x] ** 2
    y[BlockIdx.x * 8 + ThreadIdx.x] = tile[7 - ThreadIdx.x]


def launching(kernel, x, k):
    y = np.zeros_like(x)
    gpu(kernel, x, k, y).join()
    return y


@pytest.mark.parametrize(
    "kernel, reason, line",
    [
        (scatter, "one invocation may write an element of `y` that another writes", "y[k["),
        (claim, "atomic.compare_exchange() has no derivative", "atomic.compare_exchange("),
        (chain, "the old value that atomic.add() returns has no derivative", "x[GlobalIdx.x] ="),
        (halve, "a float that is computed from the bits of another has", "y[GlobalIdx.x] ="),
        (squares_in_reverse, "uses shared memory, barriers or subgroups", "gpu(kernel, x, k, y)"),
    ],
)
def test_what_has_no_derivative_is_refused_on_its_line(kernel, reason, line):
    def total(x, k):
        return launching(kernel, x, k) @ x

    found = refusal(total, numbers(8), np.arange(8))
    assert reason in found[0] and found[1].startswith(line)


@pytest.mark.parametrize("kernel", [scatter, squares_in_reverse])
def test_a_kernel_that_needs_no_derivative_may_do_anything(kernel):
    def total(x, data, k):
        return launching(kernel, data, k) @ x

    data, k = numbers(8), np.arange(8)[::-1].copy()
    expected = data[::-1] if kernel is scatter else data[::-1] ** 2
    np.testing.assert_allclose(simulate(grad(total), numbers(8, seed=1), data, k), expected)


@custom_vjp
def reversed_squares(x, k):
    return launching(squares_in_reverse, x, k)


reversed_squares.defvjp(
    lambda x, k: (reversed_squares(x, k), x), lambda x, g: (2 * x * g[::-1], None)
)


def test_a_rule_takes_a_kernel_that_has_no_derivative():
    def total(x, k):
        for _ in range(2):
            x = reversed_squares(x, k) + x
        return x[0]

    x = numbers(8)
    a, b, expected = x[0], x[7], np.zeros(8)  # the total is (a * a + b) ** 2 + b * b + a
    expected[[0, 7]] = 4 * a * (a * a + b) + 1, 2 * (a * a + b) + 2 * b
    np.testing.assert_allclose(simulate(grad(total), x, np.arange(8)), expected)


@custom_vjp
def rounded(x, scale=1.0):
    return np.rint(x * scale)


rounded.defvjp(lambda x, scale: (rounded(x, scale), (x, scale)), lambda r, g: (g * r[1], g * r[0]))


@Gpu
def quantize(x: Doubles, y: Doubles) -> None:
    if GlobalIdx.x < len(x):
        y[GlobalIdx.x] = rounded(x[GlobalIdx.x], np.float64(3))


def test_a_rule_for_numbers_works_in_loops_and_kernels():
    def total(x, scale):
        y = np.empty_like(x)
        gpu(quantize, x, y).join()
        return sum(rounded(item, scale=scale) ** 2 for item in x) + y.sum() + rounded(x[0])

    x = numbers(9)
    by_x, by_scale = simulate(grad(total, (0, 1)), x, 5.0)
    np.testing.assert_allclose(by_x, 2 * np.rint(5 * x) * 5 + 3 + (np.arange(9) == 0))
    assert by_scale == pytest.approx(2 * np.rint(5 * x) @ x)
    expected = (np.rint(5 * x) ** 2 + np.rint(3 * x)).sum() + np.rint(x[0])
    assert simulate(jit(total), x, 5.0) == expected


def test_a_rule_serves_only_a_first_derivative_in_reverse_mode():
    def total(x):
        return rounded(x) * x

    def forwards(x):
        return jvp(total, (x,), (1.0,))[1]

    with pytest.raises(GpuCompileError, match="serves only reverse mode"):
        simulate(jit(forwards), 1.5)
    with pytest.raises(GpuCompileError, match="only a first derivative"):
        simulate(grad(grad(total)), 1.5)


def bad_rule(function, backward):
    helper = custom_vjp(function)
    helper.defvjp(lambda x: (function(x), x), backward)
    return grad(lambda x: helper(x).sum())


def doubled_in_place(x):
    x *= 2
    return x


@pytest.mark.parametrize(
    "function, backward, error, message",
    [
        (np.sin, lambda x, g: g, GpuCompileError, "a cotangent for each of its 1 arguments"),
        (np.sin, lambda x, g: (g[1:],), ValueError, r"has shape \(8,\), but its array has"),
        (doubled_in_place, lambda x, g: (g,), GpuCompileError, "must not write its arguments"),
        (np.sin, lambda x, g: (doubled_in_place(x),), GpuCompileError, "rule must not write"),
    ],
)
def test_a_faulty_rule_is_an_error(function, backward, error, message):
    with pytest.raises(error, match=message):
        simulate(bad_rule(function, backward), numbers(9))


def test_stop_gradient_holds_for_every_derivative():
    def cube(x):
        return x * x * stop_gradient(x)

    assert simulate(grad(cube), 3.0) == 18
    assert simulate(grad(grad(cube)), 3.0) == 6
    total = grad(lambda x: (x * stop_gradient((x, 1))[0]).sum())
    np.testing.assert_array_equal(simulate(total, numbers(9)), numbers(9))


@Gpu
def take_tickets(n: int, counter: NDArray[np.int32], tickets: NDArray[np.int32]) -> None:
    if GlobalIdx.x < n:
        tickets[GlobalIdx.x] = atomic.add(counter, 0, 1)


@on_device
def test_a_kernel_that_is_replayed_hands_out_the_same_tickets_again():
    def shuffles(x, rounds):
        for _ in range(rounds):
            tickets = np.zeros(len(x), np.int32)
            gpu(take_tickets, len(x), np.zeros(1, np.int32), tickets).join()
            x[:] = np.sin(x[tickets])
        return np.sum(x * np.arange(len(x)))

    x, weights = numbers(9), np.arange(9)
    value, slopes = simulate(value_and_grad(shuffles), x, 2)
    assert value == pytest.approx(np.sin(np.sin(x)) @ weights)
    np.testing.assert_allclose(slopes, weights * np.cos(np.sin(x)) * np.cos(x))
    launch = shuffles.__code__.co_firstlineno + 3  # the interpreter has only one order
    assert f"line {launch}: sequential" in str(inspect(value_and_grad(shuffles), x, 2))


@Gpu
def to_bits(n: int, x: Doubles, bits: NDArray[np.int64]) -> None:
    if GlobalIdx.x < n:
        bits[GlobalIdx.x] = bitcast(x[GlobalIdx.x], np.int64)


def test_a_float_that_passes_through_an_array_of_integers_is_refused():
    def total(x):
        bits = np.zeros(len(x), np.int64)
        gpu(to_bits, len(x), x, bits).join()
        return bitcast(bits[0], np.float64) * x[0]

    reason, line = refusal(total, numbers(9))
    assert "from the bits of another" in reason and line.startswith("bits[GlobalIdx.x] =")
