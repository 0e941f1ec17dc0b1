"""Both modes against differences, on programs that each strain one part of them."""

import math

import numpy as np
import pytest

from cthreads import prange
from cthreads.autodiff import grad
from cthreads.gpu import atomic, simulate
from cthreads.gpu.schedules import limits
from tests.autodiff.differences import differentiates, numbers

CASES = {}


def case(*args):
    def register(function):
        CASES[function.__name__] = function, args
        return function

    return register


X, Y, M = numbers(9), numbers(9, seed=1), numbers(6, 7)


@case(X, 0.7)
def expression(x, k):
    return np.sum(np.sin(k * x) / (1 + x**2)), k * x


@case(X, Y)
def overwrites_its_arguments(x, y):
    x *= y
    y[1:] = x[:-1] * y[1:]
    x[:] = np.exp(-x * y)
    return x @ y


@case(X, Y)
def branches(x, y):
    total = 0.0
    for i in range(len(x)):
        if x[i] > 1:
            y[i] = x[i] * y[i]
            total += y[i] ** 2
        elif y[i] > 1:
            total -= math.log(x[i])
    return total, y


@case(X)
def recurrence(x):
    for i in range(1, len(x)):
        x[i] = math.sin(x[i - 1]) * x[i]
    return x


@case(X, Y)
def conditional_recurrence(x, y):
    for i in range(len(x) - 2, -1, -1):
        if y[i] > 0.8:
            x[i] *= x[i + 1] + y[i]
    return x


@case(X)
def running_values(x):
    out, s, p = np.empty_like(x), 0.0, 1.0
    for i, item in enumerate(x):
        s, p = s + item * p, p * item
        out[i] = s * p
    return out, np.prod(x)


@case(X, 1.5)
def newton_in_each_round(x, k):
    out = np.empty_like(x)
    for i in prange(len(x)):
        root = x[i] * 40
        while abs(root * root - k * x[i]) > 1e-13:
            root = (root + k * x[i] / root) / 2
        out[i] = root
    return out


@case(X)
def long_loops_of_varying_length(x):
    out = np.empty_like(x)
    for i in range(len(x)):
        s = x[i]
        for _ in range(i * 11):
            s += 0.01 * math.cos(s * x[i])
        out[i] = s
    return out


@case(X)
def breaks(x):
    s = 1.0
    for i in range(len(x)):
        if x[i] < 0.6:
            continue
        x[i] *= s
        s = s * x[i] + 0.3
        if s > 3:
            break
    return s + x.sum()


@case(X, Y)
def while_on_arrays(x, y):
    while np.abs(x).max() > 0.3:
        x = x * np.tanh(y) * 0.8
        y[:] = y + x * 0.1
    return x, y


@case(numbers(6, 7), numbers(6, 7, seed=1), 7)
def wave_with_new_arrays(c, u, steps):
    previous = u.copy()
    for _ in range(steps):
        new = np.zeros_like(u)
        laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
        new[1:-1, 1:-1] = (
            2 * u[1:-1, 1:-1] - previous[1:-1, 1:-1] + c[1:-1, 1:-1] ** 2 / 9 * laplacian
        )
        previous, u = u, new
    return np.sum(u * u)


@case(X, Y, 7)
def swapped_buffers(a, b, steps):
    first, loss = a, 0.0
    for t in range(steps):
        b[1:-1] = np.sin(a[:-2]) * a[2:] + 0.1 * t * b[1:-1]
        a, b = b, a
        loss += a[3] ** 2
    return loss + first.sum(), a


@case(X, 7)
def best_so_far(x, steps):
    best = x
    for t in range(steps):
        x = np.cos(x) * 1.3
        if t % 3 == 1:
            best = x
        x[0] *= best[1]
    return best * x


@case(X, Y, 7)
def history(x, k, steps):
    u = np.zeros((steps + 1, len(x)))
    u[0] = x
    for t in range(steps):
        u[t + 1] = u[t] + 0.1 * np.sin(k * np.roll(u[t], 1))
    return u


@case(X, Y, 7)
def in_place_steps(x, v, steps):
    for _ in range(steps):
        v -= 0.1 * x**3
        x += 0.1 * v
    return x


@case(X, 3)
def nested_time_loops(x, steps):
    for _ in range(steps):
        y = x * 0.9
        for _ in range(steps):
            y = np.sin(y) + 0.1 * x
        x = x * y
    return x


@case(M)
def gauss_seidel(u):
    for _ in range(2):
        for i in range(1, len(u)):
            for j in range(1, u.shape[1]):
                u[i, j] = math.sqrt(u[i - 1, j] * u[i, j - 1]) + 0.2 * u[i, j]
    return u


@case(M)
def scans_each_row(a):
    for i in prange(len(a)):
        for j in range(1, a.shape[1]):
            a[i, j] *= math.cos(a[i, j - 1])
    return a


@case(numbers(7, 3), numbers(7))
def pairs(x, m):
    energy = 0.0
    for i in range(len(x)):
        for j in range(len(x)):
            if i != j:
                energy -= m[i] * m[j] / np.linalg.norm(x[i] - x[j])
    return energy


@case(numbers(5, 3), numbers(5, 3, seed=1), 3)
def particles(x, v, steps):
    for _ in range(steps):
        force = np.zeros_like(x)
        for i in range(len(x)):
            for j in range(i):
                r = x[j] - x[i]
                pull = r / (r @ r + 0.5) ** 1.5
                force[i] += pull
                force[j] -= pull
        v = v + 0.1 * force
        x = x + 0.1 * v
    return x


@case(M, np.array([0, 3, 6, 3, 1, 2]))
def cross_entropy(z, labels):
    top = z.max(axis=1, keepdims=True)
    sums = np.log(np.exp(z - top).sum(axis=1)) + top[:, 0]
    return np.mean(sums - z[np.arange(len(z)), labels])


@case(M)
def extremes(a):
    least, partner = np.inf, 0.0
    for i in range(len(a)):
        if a[i, 0] > 0.7 and a[i, 1] ** 2 < least:
            least, partner = a[i, 1] ** 2, a[i, 2] * a[i, 3]
    return a.max(), (a * a).min(axis=0), least * partner, a.std()


@case(X, Y, np.array([2, 0, 2, 5, 5, 5, 8, 1, 0]))
def gathers_and_scatters(x, w, k):
    sums, last, top = np.zeros(9), x.copy(), x.copy()
    np.add.at(sums, k, w * x[k])
    last[k] = w
    np.maximum.at(top, k, w)
    x[k] = w[0]
    return sums**2, last * top, x, w[w > 1].sum()


@case(M, numbers(7), numbers(6))
def broadcasting(a, b, c):
    return np.tanh(a * b + c[:, None]).T @ c, np.outer(c, b)[::-2, 1::3]


@case(X, 2)
def chosen_in_a_branch(x, n):
    y = np.exp(x) if x[0] > 0.1 * n else x * x
    z = y
    if x[1] > 5:
        z = x
    z *= x
    return y + z


@case(numbers(12), numbers(2, 6), 5)
def names_that_hold_views(p, buffers, steps):
    x = p.reshape(2, 6)
    a, b = buffers[0], buffers[1, ::-1]
    for t in range(steps):
        b[:] = np.sin(a) * x[t % 2] + b * b / 9
        a, b = b, a
        x = (x * a)[::-1] if t % 2 else x[:, ::-1]
    return x, buffers


@case(X, Y)
def complex_arithmetic(x, y):
    z = x + 1j * y
    for _ in range(3):
        z = z * z.conj() * (0.2 + 0.1j) + z
    return z.real * z.imag


@case(numbers(6, 6), numbers(6))
def conjugate_gradients(a, b):
    matrix, x, r, p = a @ a.T + np.eye(6), np.zeros_like(b), b.copy(), b.copy()
    for _ in range(3):
        image, size = matrix @ p, r @ r
        x += size / (p @ image) * p
        r -= size / (p @ image) * image
        if r @ r < 1e-20:
            break
        p = r + r @ r / size * p
    return x


@case(X)
def insertion_sort(x):
    for i in range(len(x)):
        j = i
        while j > 0 and x[j - 1] > x[j]:
            x[j - 1], x[j] = x[j], x[j - 1]
            j -= 1
    return x * x


@case(X, Y)
def stencil_with_tests_at_the_edges(x, w):
    y = np.zeros_like(x)
    for i in range(len(x)):
        if i > 0:
            y[i] += w[i] * x[i - 1]
        if i < len(x) - 2:
            y[i] += w[i] * x[i + 2]
    return y


@case(X[:2], Y[:2])
def stencil_with_no_interior(x, w):
    return np.sum(w[1:-1] * (x[2:] - x[:-2])) + np.sum(x)


@case(X, Y, 4)
def stencil_of_names_that_may_be_one_array(x, w, steps):
    a = b = x.copy()
    for t in range(steps):
        new = np.zeros_like(a)
        new[1:-1] = a[2:] * b[:-2] + w[1:-1] * b[2:] - a[:-2]
        b = new if t == 1 else a
        a = new
    return a + b


@case(X, np.zeros(9, np.uint32))
def last_of_the_least_possible_keys(x, keys):
    best, chosen = np.uint32(0), 0.0
    for i in range(len(x)):
        if keys[i] >= best:
            best, chosen = keys[i], x[i]
    return chosen**2


@case(X, np.zeros(1, np.int32))
def compacts_by_an_atomic_counter(x, count):
    kept = np.zeros(len(x))
    atomic.add(kept, len(x) - 1, x[0])
    for i in prange(len(x)):
        if x[i] > 0.8:
            kept[atomic.add(count, 0, 1)] = x[i] ** 2
    return np.sum(np.sin(kept))


LOOPS = [name for name, (_, args) in CASES.items() if isinstance(args[-1], int)]


@case(X, 3)
def pyramid(x, steps):
    for _ in range(steps):
        x = x[1:] * x[:-1]
    return x.sum()


@case(M, 2)
def widening(x, steps):
    for _ in range(steps):
        x = np.concatenate((x * x[::-1], np.sin(x[:, :2])), 1)[:, ::-1]
    return x


@case(X)
def appended_states(x):
    states = [x.copy()]
    while len(states) < 4 or states[-1].max() > 0.05:
        states.append(0.3 * np.sin(states[-1]) * states[len(states) // 2])
    return np.array(states)


@case(X, 3)
def appended_losses(x, steps):
    losses = []
    for _ in range(steps):
        x *= np.cos(x)
        losses.append(x.sum())
    return sum(losses) * losses[0]


def sampled(names, quick):
    """CI takes only the quick ones."""
    quick = quick.split()
    assert set(quick) <= set(names)
    return [
        pytest.param(name, marks=[] if name in quick else pytest.mark.thorough) for name in names
    ]


@pytest.mark.parametrize(
    "name",
    sampled(
        CASES,
        "expression overwrites_its_arguments branches conditional_recurrence running_values breaks "
        "newton_in_each_round long_loops_of_varying_length pairs cross_entropy extremes "
        "gathers_and_scatters chosen_in_a_branch complex_arithmetic appended_losses "
        "stencil_with_tests_at_the_edges stencil_with_no_interior last_of_the_least_possible_keys "
        "compacts_by_an_atomic_counter",
    ),
)
def test_in_the_interpreter(name):
    function, args = CASES[name]
    differentiates(function, *args, run=simulate)


@pytest.mark.parametrize(
    "name",
    sampled(
        [
            *LOOPS,
            *("while_on_arrays", "gauss_seidel", "scans_each_row", "conjugate_gradients"),
            *("pyramid", "widening", "appended_states", "appended_losses"),
        ],
        "swapped_buffers history names_that_hold_views scans_each_row",
    ),
)
def test_with_checkpoints(name):
    function, args = CASES[name]
    with limits.overridden(tape_bytes=1):
        differentiates(function, *args, run=simulate, modes="reverse")


@pytest.mark.needs("float64", "int64")
@pytest.mark.parametrize("name", sampled(CASES, "newton_in_each_round"))
def test_on_the_device(name):
    function, args = CASES[name]
    differentiates(function, *args)


def test_the_run_that_measures_arrays_prints_nothing(capsys):
    def counted(x):
        while len(x) > 7:
            x = x[1:] * x[:-1]
            print(len(x))
        return x.sum()

    simulate(grad(counted), X)
    assert capsys.readouterr().out.split() == ["8", "7"]
