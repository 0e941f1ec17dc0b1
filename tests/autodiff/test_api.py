"""`grad`, `value_and_grad`, `vjp` and `jvp` as their users call them."""

import functools
import math
import pickle
import subprocess
import sys
from typing import Literal, NamedTuple

import numpy as np
import pytest

from cthreads import Threadable, jit, prange
from cthreads.autodiff import custom_vjp, grad, jvp, stop_gradient, value_and_grad, vjp
from cthreads.gpu import GpuArena, GpuCompileError, GpuInvalidArgument, inspect, simulate
from tests.autodiff.differences import numbers, refusal

on_device = pytest.mark.needs("float64", "int64")
X, Y = numbers(9), numbers(9, seed=1)


@jit
def weighted(x, y, power=2, *, scale=1.0):
    x *= y
    return scale * np.sum(x**power)


@on_device
def test_gradients_by_one_argument_or_several_leave_the_arguments_alone():
    x = X.copy()
    value, (by_x, by_y) = value_and_grad(weighted, (0, 1))(x, Y, scale=3.0)
    assert value == pytest.approx(3 * np.sum((X * Y) ** 2))
    np.testing.assert_allclose([by_x, by_y], [6 * X * Y**2, 6 * X**2 * Y])
    np.testing.assert_array_equal(x, X)


@on_device
def test_vjp_keeps_the_values_of_its_call_even_if_they_are_on_the_device():
    x = X.copy()
    with GpuArena() as arena:
        arena.bind(x=x)
        weighted(x, Y)  # the host's x is now out of date
        value, pullback = vjp(weighted, x, Y)
        weighted(x, Y)
        by_x, _ = pullback(0.5)
        arena.sync()
    assert value == pytest.approx(np.sum(X**2 * Y**4))
    np.testing.assert_allclose(by_x, X * Y**3)


@on_device
def test_jvp_takes_none_for_a_zero_tangent():
    _, tangent = jvp(weighted, (X, Y), (None, X))
    assert tangent == pytest.approx(2 * np.sum(X**3 * Y))


def test_has_aux():
    def loss(x):
        x += 1
        return x @ x, (x, len(x))

    (value, (shifted, n)), gradient = simulate(value_and_grad(loss, has_aux=True), X)
    assert (value, n) == (pytest.approx((X + 1) @ (X + 1)), 9)
    np.testing.assert_allclose([shifted, gradient], [X + 1, 2 * X + 2])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_gradient_has_the_type_of_its_argument(dtype):
    def total(x, k):
        return np.sum(np.tanh(x) * k)

    x = X.astype(dtype)
    by_x, by_k = simulate(grad(jit(precision=32)(total), (0, 1)), x, 2.0)
    assert (by_x.dtype, type(by_k)) == (dtype, float)
    np.testing.assert_allclose(by_x, 2 / np.cosh(X) ** 2, 20 * np.finfo(dtype).eps)


class Layer(NamedTuple):
    weights: np.ndarray
    bias: float
    count: int


@Threadable
class Spring:
    stiffness: float
    links: int
    rest: float


def test_tuples_structs_and_lists_get_gradients_of_their_own_form():
    def energy(layer, spring, items):
        spring.rest *= 2
        stretch = layer.weights[: layer.count].sum() + layer.bias - spring.rest
        return spring.links * spring.stiffness * stretch + items[0] * items[1]

    spring = Spring(3.0, 2, 0.25)
    layer, by_spring, by_items = simulate(
        grad(energy, (0, 1, 2)), Layer(X, 0.5, 2), spring, [2.0, 5.0]
    )
    assert type(layer) is Layer and (layer.bias, layer.count) == (6, None)
    np.testing.assert_array_equal(layer.weights, [6, 6, *[0] * 7])
    assert type(by_spring) is Spring and (by_spring.links, by_spring.rest) == (0, -12)
    assert by_spring.stiffness == pytest.approx(2 * (X[0] + X[1])) and spring.rest == 0.25
    np.testing.assert_array_equal(by_items, [5, 2])


def test_a_struct_with_an_array_field():
    @Threadable
    class Body:
        position: np.ndarray[tuple[Literal[3]], np.dtype[np.float64]]
        mass: np.float64

    def moment(body, k):
        return body.mass * body.position[k] ** 2

    gradient = simulate(grad(moment), Body(np.array([1.0, 2.0, 3.0]), np.float64(5)), 1)
    assert (gradient.position.tolist(), gradient.mass) == ([0, 20, 0], 4)


def test_one_array_passed_twice_has_two_partial_derivatives():
    by_a, by_b = simulate(grad(lambda a, b: a**2 @ b, (0, 1)), X, X)
    np.testing.assert_allclose([by_a, by_b], [2 * X**2, X**2])


def add_then_multiply(a, b):
    a += np.sin(b)
    return a @ b


def differences(function, x):
    steps = 1e-6 * np.eye(len(x))
    return np.array([function(x + step) - function(x - step) for step in steps]) / 2e-6


@pytest.mark.parametrize(
    "first, second", [np.s_[:, :], np.s_[1:, :-1], np.s_[:8:2, 1::2], np.s_[::-1, :]]
)
def test_arguments_that_overlap_and_are_written_are_one_memory(first, second):
    def whole(x):
        return add_then_multiply(x[first], x[second])

    def from_inside(x):
        return grad(add_then_multiply, (0, 1))(x[first], x[second])

    x, expected = X.copy(), differences(whole, X)
    for parts in (
        simulate(grad(add_then_multiply, (0, 1)), x[first], x[second]),
        simulate(jit(from_inside), x),
    ):
        total = np.zeros(9)
        total[first] += parts[0]
        total[second] += parts[1]
        np.testing.assert_allclose(total, expected, atol=1e-7)
    np.testing.assert_array_equal(x, X)


@pytest.mark.parametrize("transform", [value_and_grad, lambda f: lambda a, b: vjp(f, a, b)])
def test_a_written_argument_that_may_be_another_at_run_time_is_refused(transform):
    derivative = transform(add_then_multiply)

    def chooses(x, y, takes_x):
        a = x if takes_x else y
        return derivative(a, x)[0]

    with pytest.raises(GpuCompileError, match="may overlap another") as caught:
        simulate(jit(chooses), X, Y, True)
    assert caught.value.frames[0].text.strip() == "return derivative(a, x)[0]"


def test_written_arguments_that_are_swapped_are_known_to_be_apart():
    def swaps(x, y, rounds):
        for _ in range(rounds):
            x, y = y, x
        if rounds > 1:
            x, y = y, x
        return grad(add_then_multiply)(x, y)

    np.testing.assert_allclose(simulate(jit(swaps), X, Y, 2), X)


def test_a_fault_names_the_argument_and_not_its_copy():
    def squares_one(weights, k):
        weights[k] **= 2
        return weights.sum()

    with pytest.raises(IndexError, match="out of range for weights "):
        simulate(grad(squares_one), X, 9)


def test_a_branch_that_is_not_taken_gives_no_nan():
    def total(x):
        roots = np.where(x > 0, x * np.sqrt(x) + np.log(x), 0.0)
        return roots.sum() + np.sqrt(x)[2] + (1 / x[0] if x[0] != 0 else x[0])

    x = np.array([0.0, -1.0, 4.0, 0.0, 0.0])
    np.testing.assert_array_equal(simulate(grad(total), x), [1, 0, 3.5, 0, 0])
    assert simulate(jit(lambda x: jvp(total, (x,), (np.ones(5),))[1]), x) == 4.5


def test_the_conventions_at_kinks_and_ties():
    def total(x, y):
        return np.abs(x[0]) + np.maximum(x[1], y[1]) + min(x[2], y[2]) + x[3:].max()

    by_x, by_y = simulate(grad(total, (0, 1)), np.zeros(9), np.zeros(9))
    np.testing.assert_array_equal([by_x, by_y], [[0, 1, 1, 1, 0, 0, 0, 0, 0], [0] * 9])


def test_a_descent_loop_calls_the_gradient():
    def descend(x, target, steps):
        def loss(z):
            return np.sum((z - target) ** 2) + x[0] * 0

        for _ in range(steps):
            x = x - 0.25 * grad(loss)(x)
        return x

    np.testing.assert_allclose(simulate(jit(descend), X, Y, 3), Y + (X - Y) / 8)


def test_each_round_of_a_parallel_loop_takes_its_own_gradient():
    force = grad(lambda r: -1 / np.linalg.norm(r))

    def forces(points):
        out = np.empty_like(points)
        for i in prange(len(points)):
            out[i] = force(points[i])
        return out

    points = numbers(7, 3)
    expected = points / np.linalg.norm(points, axis=1, keepdims=True) ** 3
    np.testing.assert_allclose(simulate(jit(forces), points), expected)


def test_vjp_inside_a_function():
    def both(x, y):
        value, pullback = vjp(lambda a, k: np.sin(a) * k, x, 2.0)
        x[:] = 0
        return value, pullback(y)

    value, (by_x, by_k) = simulate(jit(both), X.copy(), Y)
    np.testing.assert_allclose([value, by_x], [2 * np.sin(X), 2 * np.cos(X) * Y])
    assert by_k == pytest.approx(np.sin(X) @ Y)


def test_a_pullback_inside_a_function_keeps_what_its_closure_held():
    @Threadable
    class Gain:
        by: float

    def later(x, written, rebound, k, captured, passed):
        def scaled(z):
            return z * written[::-1] * k

        _, pullback = vjp(lambda z, p: scaled(z) * rebound * captured.by * p.by, x, passed)
        total = np.zeros_like(x)
        for _ in range(len(x) - 7):
            total += pullback(np.ones_like(x))[0]
            written += 1
            rebound, k = rebound * 2, k + 1
            captured.by = passed.by = 7.0
        return total

    got = simulate(jit(later), X, Y.copy(), X + 1, 3.0, Gain(0.5), Gain(0.25))
    np.testing.assert_allclose(got, 2 * Y[::-1] * 3 * (X + 1) * 0.5 * 0.25)


def test_a_pullback_does_not_copy_a_captured_array_that_stays_as_it_is():
    def rows(x, table):
        for i in prange(len(x)):
            x[i] = vjp(lambda z: z * table[i], x[i])[1](1.0)[0]

    assert "temporaries: 0" in str(inspect(jit(rows), X.copy(), Y))


@on_device
def test_a_pullback_refuses_constants_that_have_changed():
    rate = 2.0
    _, pullback = vjp(lambda z: z * rate, 1.0)
    rate = 3.0
    with pytest.raises(GpuInvalidArgument, match="closure variable or an attribute that <lambda>"):
        pullback(1.0)
    rate = 2.0
    assert pullback(1.0) == (2.0,)


def test_higher_derivatives():
    def f(x):
        return math.sin(x) * x

    assert simulate(grad(grad(grad(f))), 0.7) == pytest.approx(
        -3 * math.sin(0.7) - 0.7 * math.cos(0.7)
    )
    # An inner derivative does not confuse its argument with the same value outside.
    assert simulate(grad(lambda x: x * grad(lambda y: x + y)(x)), 2.0) == 1


def test_a_hessian_times_a_vector_in_both_orders_even_where_the_gradient_is_zero():
    def misfit(x, steps):
        u = x.copy()
        for _ in range(steps):
            u = u * x
        return np.sum((u - 1) ** 2)

    def forward_over_reverse(x, v):
        return jvp(grad(misfit), (x, len(x) // 3), (v, None))[1]

    reverse_over_reverse = grad(lambda x, v: grad(misfit)(x, len(x) // 3) @ v)
    for product in (jit(forward_over_reverse), reverse_over_reverse):
        np.testing.assert_allclose(simulate(product, np.ones(9), Y), 32 * Y)


def test_a_gradient_is_a_jit_function():
    gradient = grad(weighted, 1)
    assert grad(weighted, 1) is gradient and pickle.loads(pickle.dumps(gradient)) is gradient
    assert repr(gradient) == "<grad of <@jit function weighted>>"
    np.testing.assert_allclose(simulate(jit(checks=False)(gradient), X, Y), 2 * X**2 * Y)
    np.testing.assert_allclose(simulate(grad(functools.partial(weighted, y=2.0)), X), 8 * X)


@on_device
def test_inspect_shows_that_the_adjoint_of_a_parallel_loop_is_parallel():
    report = inspect(grad(weighted), X, Y)
    assert report.loops and all(loop.is_parallel for loop in report.loops)


@on_device
def test_a_second_process_finds_a_gradient_in_the_cache_and_sees_a_changed_rule(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        """
import sys
from cthreads.autodiff import custom_vjp, grad

SLOPE = float(sys.argv[1])
step = custom_vjp(lambda x: x // 1)
step.defvjp(lambda x: (step(x), None), lambda _, g: (SLOPE * g,))
print(grad(lambda x: step(x) * x)(2.5), "xdsl" in sys.modules)
"""
    )
    printed = [subprocess.check_output([sys.executable, script, k], text=True) for k in "112"]
    assert printed == ["4.5 True\n", "4.5 False\n", "7.0 True\n"]


def test_a_fault_of_the_function_is_raised_by_its_gradient():
    def picked(x, k):
        return np.sum(x[k] ** 2)

    with pytest.raises(IndexError, match="index 11 is out of range"):
        simulate(grad(picked), X, np.array([1, 2, 3, 4, 11]))


def test_misuse_is_refused():
    def scaled(x, n):
        return x * n

    for argnums, args, message in [
        (0, (X, 2), "needs a function that returns a float, not 1-D array"),
        (1, (1.0, 2), "cannot differentiate by argument 1, int"),
        (2, (1.0, 2), "argnums names argument 2, but the call has only 2"),
        (0, (1j, 2), "only real floats have derivatives"),
    ]:
        assert message in refusal(scaled, *args, argnums=argnums)[0]
    with pytest.raises(TypeError, match=r"not ndarray: pass tuple\(\) of it"):
        grad(lambda weights: weights[0].sum())([X, Y])
    with pytest.raises(TypeError, match="argnums must be an int or a tuple of ints"):
        grad(scaled, "x")
    with pytest.raises(TypeError, match="has 2 primals, but 1 tangents"):
        jvp(scaled, (X, 2), (X,))
    with pytest.raises(ValueError, match=r"tangent has shape \(8,\), but its array has shape"):
        simulate(jit(lambda x: jvp(scaled, (x, 2), (x[1:], None))), X)


def test_an_inner_function_must_not_write_the_arrays_around_it():
    def outer(x, log):
        def inner(z):
            log[0] = z[0]
            return z.sum()

        return grad(inner)(x)

    with pytest.raises(GpuCompileError, match="can only read the arrays of the one around it"):
        simulate(jit(outer), X, Y.copy())


def test_a_rule_and_stop_gradient_give_new_arrays_in_python_and_in_compiled_code():
    same = custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, None), lambda _, cotangent: (cotangent,))

    def written(x):
        passed, stopped = same(x), stop_gradient(x)
        x *= 2
        passed += 1
        return np.sum(x * passed * stopped)

    value, gradient = simulate(value_and_grad(written), X)
    values = [value, written(X.copy()), simulate(jit(written), X.copy())]
    np.testing.assert_allclose(values, np.sum(2 * X * (X + 1) * X))
    np.testing.assert_allclose(gradient, (4 * X + 2) * X)


def test_a_tangent_that_would_be_lost_is_refused():
    def along(x, n, by_n):
        return jvp(lambda a, b: a * b, (x, n), (1.0, by_n))[1]

    assert simulate(jit(along), 2.0, 3, 0) == 3
    for n, by_n in [(3, 1), (np.arange(2), np.ones(2))]:
        with pytest.raises(ValueError, match="only floats have tangents other than zero"):
            simulate(jit(along), 2.0, n, by_n)
    rates = {"k": 2.0}
    with pytest.raises(GpuCompileError, match="the tangent of dict must be None"):
        simulate(jit(lambda: jvp(lambda p: p["k"] ** 2, (rates,), (rates,))))
    with pytest.raises(GpuCompileError, match="a dict or an object is compiled in as a constant"):
        simulate(grad(lambda p: p["k"] ** 2), rates)


def test_a_loop_can_start_from_an_array_of_the_function_around_it():
    def fit(rate, start, steps):
        def loss(k):
            x = start
            for _ in range(steps):
                x = x * k
            return x.sum()

        return grad(loss)(rate)

    def spoils(rate, start, steps):
        def loss(k):
            x, y = start, start.copy()
            for _ in range(steps):
                x *= k
                x, y = y, x
            return x.sum()

        return grad(loss)(rate)

    assert simulate(jit(fit), 2.0, X, 3) == pytest.approx(12 * X.sum())
    with pytest.raises(GpuCompileError, match="can only read the arrays of the one around it"):
        simulate(jit(spoils), 2.0, X.copy(), 3)


def test_a_pullback_cannot_keep_an_array_of_structs():
    def later(rows):
        _, pullback = vjp(lambda z: z * rows[0]["a"], 1.0)
        rows[0]["a"] = 9.0
        return pullback(1.0)

    with pytest.raises(GpuCompileError, match=r"vjp\(\) cannot keep a 1-D array of"):
        simulate(jit(later), np.ones(2, [("a", "f8")]))
