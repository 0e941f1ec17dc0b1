"""Lists that grow by `append` in a `@jit` function."""

import numpy as np
import pytest

from cthreads import jit
from cthreads.gpu import simulate
from tests.functions.agreement import agrees, refusal

pytestmark = pytest.mark.needs("float64", "int64")
X = np.array([0.5, -2, 3, 1, 0.25], np.float32)


def descent(x, steps):
    losses, rounds = [], []
    for k in range(steps):
        x = x - 0.01 * x
        losses.append((x * x).sum())
        if k % 3 == 0:
            rounds.append(k)
        if len(losses) > 2 and losses[-2] - losses[-1] < 0:
            break
    return x, losses, rounds


def trajectory(x, steps):
    states, times = [x.copy()], [0]
    while len(states) <= steps:
        states.append(states[-1] + 0.1 * np.roll(states[-1], 1))
        times.append(times[-1] + 0.1)
    x[:] = 0
    return np.array(states), np.mean(states, axis=0), np.array(times), sum(times)


def positives(x):
    found = []
    for value in x:
        if value > 0:
            found.append(float(value))
    return found


def restarts(x, steps):
    total = 0.0
    for k in range(steps):
        part = [1.5]
        for value in x[:k]:
            part.append(value)
        total += np.array(part).sum()
    return total, positives(x)[0], [2 * value for value in x]


@pytest.mark.parametrize("steps", [0, 4, 300])
def test_histories_of_numbers_come_back_as_lists(steps):
    agrees(descent, X.copy(), steps)


@pytest.mark.parametrize("run", [simulate, pytest.param(None, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("function", [trajectory, restarts])
def test_lists_of_arrays_and_of_mixed_numbers(function, run):
    agrees(function, X.copy(), 7, run=run)


def test_an_empty_list_of_arrays_has_no_array():
    def rows(x):
        found = []
        if x[0] > 9:
            found.append(x * 2)
        return np.array(found)

    with pytest.raises(ValueError, match="empty"):
        simulate(jit(rows), X)


def shared_item(x):
    found = []
    found.append(x)
    x += 1
    return np.array(found)


def second_name(x):
    found = []
    other = found
    found.append(x[0])
    return len(other)


def passed_on(x):
    found = []
    found.append(x[0])
    return positives(found)


def mixed_axes(x):
    found = [x + 1]
    found.append(x[0])
    return len(found)


def written_item(x):
    found = [x + 1]
    last = found[-1]
    found.append(x + 2)
    last += 1
    return np.array(found)


def chosen_item(x):
    found = [x + 1]
    last = found[-1] if x[0] > 0 else x
    found.append(x + 2)
    last += 1
    return np.array(found)


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (shared_item, ".copy()"),
        (second_name, "no second name"),
        (passed_on, "np.array()"),
        (chosen_item, ".copy()"),
        (mixed_axes, "number of axes"),
        (written_item, "read-only"),
    ],
)
def test_what_could_differ_from_python_is_refused(function, text):
    assert text in str(refusal(function, X))
