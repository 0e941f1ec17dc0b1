"""`cholesky`, `solve` and `inv`."""

import numpy as np
import pytest
from numpy.linalg import LinAlgError

from cthreads import algorithms
from cthreads.algorithms import factorizations
from cthreads.gpu import GpuGraph

from .samples import sample

pytestmark = pytest.mark.needs("shaderFloat64", max_bindings=6)


def agrees(name, *args, **options):
    """Both are backward stable, so they differ by about the condition number times epsilon."""
    got = getattr(algorithms, name)(*args, **options)
    want = getattr(np.linalg, name)(*args, **options)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if want.size:
        bound = 20 * np.finfo(want.dtype).eps * np.linalg.cond(args[0]).max() * abs(want).max()
        np.testing.assert_allclose(got, want, rtol=0, atol=bound)


def positive(dtype, shape, seed=0):
    a = sample(dtype, shape, seed)
    return a @ a.conj().mT + shape[-1] * np.eye(shape[-1], dtype=dtype)


@pytest.mark.parametrize(
    "order", [1, 2, 31, 32, 33, 100, pytest.param(270, marks=pytest.mark.thorough)]
)
def test_orders_around_the_panels(order):
    a = sample("f8", (order, order), order)
    agrees("solve", a, sample("f8", order))
    agrees("inv", a)
    agrees("cholesky", positive("f8", (order, order)))


@pytest.mark.thorough
def test_stacks_of_complex_matrices():
    a = sample("c8", (3, 1, 37, 37))
    agrees("solve", a, sample("f4", (2, 37, 3), 1))
    agrees("cholesky", positive("c8", (2, 37, 37)), upper=True)


def test_a_vector_is_solved_for_with_each_matrix_and_integers_become_doubles():
    rng = np.random.default_rng(3)
    agrees("solve", rng.integers(-9, 9, (4, 4, 4), np.int32).mT, np.arange(4, dtype=np.int32))


def test_rows_are_exchanged_across_panels():
    """Any order but the right one meets a zero pivot, and every step is exact."""
    permutation = np.eye(100)[np.random.default_rng(0).permutation(100)]
    np.testing.assert_array_equal(algorithms.inv(permutation), permutation.T)
    agrees("solve", np.array([[1e-30, 1], [1, 1]]), np.array([1.0, 2.0]))


@pytest.mark.thorough
def test_several_blocks_and_the_largest_workgroup(monkeypatch):
    monkeypatch.setattr(factorizations, "BLOCK", 2 * factorizations.PANEL)
    a = np.random.default_rng(0).standard_normal((530, 530))
    square = a[:150] @ a[:150].T
    np.testing.assert_allclose(algorithms.cholesky(square), np.linalg.cholesky(square), atol=1e-10)
    np.testing.assert_allclose(algorithms.solve(a, a[0]), np.linalg.solve(a, a[0]), atol=1e-8)


def test_cholesky_reads_one_triangle():
    a = positive("f8", (40, 40))
    want = np.linalg.cholesky(a)
    a[np.triu_indices(40, 1)] = np.nan
    np.testing.assert_allclose(algorithms.cholesky(a), want, rtol=0, atol=1e-13)


def test_empty_operands():
    agrees("inv", np.zeros((0, 0)))
    agrees("cholesky", np.zeros((0, 3, 3)))
    agrees("solve", np.eye(3), np.zeros((3, 0)))


@pytest.mark.parametrize(("name", "text"), [("inv", "Singular"), ("cholesky", "not positive")])
@pytest.mark.parametrize("row", [0, 39])
def test_a_bad_matrix_raises_and_leaves_out_alone(name, text, row):
    a, out = positive("f8", (40, 40)), np.ones((40, 40))
    a[row] = a[:, row] = 0
    with pytest.raises(LinAlgError, match=text):
        getattr(algorithms, name)(a, out=out)
    assert (out == 1).all()


def test_nan_spreads_and_raises_nothing():
    assert np.isnan(algorithms.inv(np.full((3, 3), np.nan))).all()


def test_a_graph_solves_in_place_and_reports_a_singular_matrix_at_its_join(arena):
    a, b = sample("f8", (40, 40)), sample("f8", 40, 1)
    want = np.linalg.solve(a, np.linalg.solve(a, b))
    arena.bind(a=a, b=b)
    with GpuGraph() as graph:
        algorithms.solve(a, b, out=b)
    graph.launch(2).join()
    np.testing.assert_allclose(b, want, rtol=1e-9)
    a[5] = 0
    arena.push("a")
    with pytest.raises(LinAlgError, match="Singular matrix"):
        graph.launch().join()


@pytest.mark.parametrize(
    ("args", "error", "text"),
    [
        ((np.ones(2), np.ones(2)), LinAlgError, "square"),
        ((np.ones((2, 3)), np.ones(2)), LinAlgError, "square"),
        ((np.eye(2), np.ones(3)), ValueError, "needs 2 rows"),
        ((np.eye(2), 1.0), ValueError, "needs 2 rows"),
        ((np.ones((2, 1, 1)), np.ones((3, 1, 1))), ValueError, "do not broadcast"),
        ((np.eye(2, dtype=np.float16), np.ones(2)), TypeError, "float16"),
    ],
)
def test_misuse(args, error, text):
    with pytest.raises(error, match=text):
        algorithms.solve(*args)
