"""Programs that need one particular schedule: each gets it, and gives what NumPy gives."""

import numpy as np
import pytest

from cthreads import algorithms, jit, prange
from cthreads.gpu import GpuArena, inspect
from cthreads.gpu.launch.loaded_graph import LoadedGraph
from cthreads.gpu.schedules import launches
from cthreads.gpu.schedules.limits import overridden
from tests.functions.agreement import agrees, assert_same, raises_alike

pytestmark = pytest.mark.needs("float64", "int64")
rng = np.random.default_rng(0)
CASES = []


def scheduled_as(words, *args, **limits):
    def register(function):
        CASES.append(pytest.param(function, words, args, limits, id=function.__name__))
        return function

    return register


@scheduled_as("wavefront", rng.integers(0, 4, 40), rng.integers(0, 4, 33))
def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int32)
    table[0] = np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        table[i, 0] = i
        for j in range(1, len(b) + 1):
            change = table[i - 1, j - 1] + (a[i - 1] != b[j - 1])
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, change)
    return table


@scheduled_as("a workgroup for each row", rng.random((70, 70)) + 70 * np.eye(70))
def factor_by_scalars(a):
    for i in range(len(a)):
        for j in range(i):
            for k in range(j):
                a[i, j] -= a[i, k] * a[j, k]
            a[i, j] /= a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.sum(a[i, :i] ** 2))


@scheduled_as("for each column", rng.integers(0, 9, (301, 70)) / 1, full_grid=1024)
def statistics_of_columns(a):
    found = np.empty((3, a.shape[1]))
    for j in range(a.shape[1]):
        mean = a[:, j].mean()
        found[:, j] = mean, np.sum((a[:, j] - mean) ** 2), a[:, j].argmax()
    return found


@scheduled_as("several short loops", rng.random((40, 50)))
def boundaries(p):
    p[:, -1] = p[:, -2]
    p[0] = p[1]
    p[:, 0] = p[:, 1] + p[0, 0]


@scheduled_as("each invocation of which", rng.random((30, 9, 11)), rng.random((30, 9, 11)))
def chain_of_planes(a, b):
    for k in range(1, len(a)):
        a[k] += a[k - 1] * 0.5
        b[k] = b[k - 1] - a[k]
        a[k] *= np.tanh(b[k])


@scheduled_as(
    "a workgroup for each row", rng.integers(0, 5, 30), rng.random((30, 60)) - 2, np.full(5, -9.0)
)
def extremes_in_elements(labels, a, best):
    a[3, 7] = np.nan
    worst = np.zeros(5)
    for i in prange(len(a)):
        k = labels[i]
        for j in range(a.shape[1]):
            best[k] = max(best[k], a[i, j])
            worst[k] = np.minimum(worst[k], a[i, j])
    return worst


@scheduled_as("host waits: 0", rng.random(64), 2)
def powers_on_the_host(x, radix):
    for level in range(1, 6):
        x[:] = x.reshape(radix**level, -1)[::-1].flatten()


@scheduled_as("library calls: 1", rng.random((33, 2, 1, 40)), rng.random((40, 35)))
def stack_of_rows_times_a_matrix(a, b):
    return a @ b


@scheduled_as("library calls: 1", rng.random((2, 40, 40)).transpose(2, 0, 1), rng.random((40, 35)))
def transposed_stack_times_a_matrix(a, b):
    product = a @ b
    a += 1
    return product


@scheduled_as("host waits: 0", rng.random((6, 40)), launch_cost=0)
def nest_whose_inner_loop_grows(a):
    for t in range(a.shape[1]):
        for i in range(len(a)):
            for j in range(t):
                a[i, j] += t
        a[0, 0] = a[1, 1] + a[2, t]


@scheduled_as("a grid", np.ones((3, 3, 3)), 1 << 30, launch_cost=0)
def nest_far_smaller_than_the_middle_of_its_range(a, far):
    for t in range(1, far, far):
        for i in range(len(a)):
            for j in range(a.shape[1]):
                for k in range(t):
                    a[i, j, k] += 1
        a[0, 0, 0] = a[1, 1, 0]


@scheduled_as("reduction", np.full(5, -0.0), np.full(1, -0.0))
def sum_of_negative_zeros_in_an_element(a, total):
    for i in range(len(a)):
        total[0] += a[i]
    return np.signbit(total[0])


@scheduled_as("a grid", rng.random((45, 45)) + 45 * np.eye(45), launch_cost=0)
def shrinking_grids(a):
    for k in range(len(a)):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
        a[k, k] += np.sum(a[k:, k:] ** 2) * 1e-6


@pytest.mark.parametrize(("function", "words", "args", "limits"), CASES)
def test_a_program_gets_its_schedule_and_gives_what_python_gives(function, words, args, limits):
    with overridden(**limits):
        assert words in str(inspect(jit(function), *args))
        agrees(function, *args)


def alignment_scores(a, b, scores):
    table = np.zeros((len(a), len(b)), np.int32)
    for i in range(1, len(a)):
        for j in range(1, len(b)):
            table[i, j] = max(table[i - 1, j - 1] + scores[a[i], b[j]], table[i, j - 1] - 1)
    return table


def test_a_wavefront_raises_for_a_bad_index():
    a, b, scores = rng.integers(0, 4, 30), rng.integers(0, 4, 30), np.eye(4, dtype=np.int32)
    assert "wavefront" in str(inspect(jit(alignment_scores), a, b, scores))
    a[20] = 10**9
    assert isinstance(raises_alike(alignment_scores, a, b, scores), IndexError)


def gather_then_divide(a, b, k, divisors):
    for i in range(len(a)):
        a[i] = b[k[i]]
    for i in range(len(divisors)):
        divisors[i] = 7 // int(divisors[i])


def test_loops_that_share_a_workgroup_raise_the_first_ones_exception():
    args = np.ones(40), np.ones(40), np.arange(40) + 1, np.zeros(30, np.int64)
    assert "several short loops" in str(inspect(jit(gather_then_divide), *args))
    assert isinstance(raises_alike(gather_then_divide, *args), IndexError)


def odd_parts_by_cells(table, k, steps):
    for i in range(1, len(table)):
        for j in range(1, table.shape[1]):
            odd = table[i - 1, j]
            while odd % 2 == 0:
                odd //= 2
            table[i, j] = (odd + table[i, j - 1]) % 5 + steps[k[i, j]]


def odd_parts_by_rows(table, k, steps):
    for i in range(1, len(table)):
        for j in range(1, table.shape[1]):
            odd = table[i - 1, j % (table.shape[1] - 1) + 1]
            while odd % 2 == 0:
                odd //= 2
            table[i, j] = odd % 5 + steps[k[i, j]]


@pytest.mark.parametrize("function", [odd_parts_by_cells, odd_parts_by_rows])
def test_a_workgroup_does_not_loop_for_ever_on_what_a_fault_left_unwritten(function):
    table, k, steps = np.zeros((30, 30), np.int32), np.zeros((30, 30), np.int32), np.array([1, 2])
    table[0] = 4
    assert "one workgroup, which runs the loop" in str(inspect(jit(function), table, k, steps))
    agrees(function, table.copy(), k, steps)
    k[3, 5] = 99
    assert isinstance(raises_alike(function, table, k, steps), IndexError)


def factor_in_place(a, factor):
    factor[:] = np.linalg.cholesky(a)
    a += 1


def test_a_librarys_launches_become_a_graph_which_keeps_its_writes_and_faults(monkeypatch):
    started, start = [], LoadedGraph.start
    monkeypatch.setattr(LoadedGraph, "start", lambda *args: started.append(args) or start(*args))
    compiled, ours = jit(factor_in_place), (np.eye(70) * 3, np.zeros((70, 70)))
    expected = tuple(each.copy() for each in ours)
    with GpuArena() as arena:
        arena.bind(a=ours[0], factor=ours[1])
        for _ in range(3):
            compiled(*ours)
            factor_in_place(*expected)
            arena.sync()
            assert_same(ours, expected)
        assert len(started) == 2
        ours[0][69, 69] = -1
        arena.push()
        with pytest.raises(np.linalg.LinAlgError):
            compiled(*ours)
            arena.sync()
        assert len(started) == 3
        arena.push()


def factor_again_and_again(a, rounds):
    for _ in range(rounds):
        algorithms.cholesky(a[0], out=a[1])


def test_a_loop_of_a_librarys_graphs_ends_soon_after_a_fault(monkeypatch):
    started, start = [], LoadedGraph.start

    def start_and_wait(graph, times):
        started.append(run := start(graph, times))
        graph.device.wait(run.ticket)
        return run

    monkeypatch.setattr(LoadedGraph, "start", start_and_wait)
    monkeypatch.setattr(launches, "_RUNS_BETWEEN_LOOKS", 8)
    compiled, a = jit(factor_again_and_again), np.stack([np.eye(70)] * 2)
    with GpuArena() as arena:
        arena.bind(a=a)
        compiled(a, 3)
        a[0, 69, 69] = -1
        arena.push()
        started.clear()
        with pytest.raises(np.linalg.LinAlgError):
            compiled(a, 15)  # too few rounds to be repeated as a graph of their own
            arena.sync()
        assert 0 < len(started) < 8
        arena.push()
