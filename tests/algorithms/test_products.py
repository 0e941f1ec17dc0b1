"""`dot` and `matmul`."""

import numpy as np
import pytest

from cthreads import algorithms
from cthreads.algorithms import products
from cthreads.algorithms.kernels.folds import TILE

from .samples import DTYPES, assert_same, sample, summable, whole

pytestmark = pytest.mark.needs(max_bindings=5)


def agrees(a_shape, b_shape, dtype=np.float32):
    a, b = summable(dtype, a_shape), summable(dtype, b_shape, 1)
    assert_same(algorithms.matmul(a, b), a @ b)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_dot_of_every_dtype(dtype, needs):
    needs(dtype)
    a, b = summable(dtype, TILE + 9), summable(dtype, TILE + 9, 1)
    assert_same(algorithms.dot(a, b), np.dot(a, b))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16, np.complex128])
def test_matrices_of_each_kind(dtype, needs):
    needs(dtype)
    inner = 5 if dtype is bool else 35  # more would make every result true
    agrees((67, inner), (inner, 70), dtype)


def test_whole_tiles_partial_tiles_and_none():
    for m, k, n in [(128, 48, 64), (1, 1, 1), (65, 16, 63), (0, 3, 4), (3, 0, 4), (3, 4, 0)]:
        agrees((m, k), (k, n))
    agrees(0, 0)


@pytest.mark.parametrize(
    ("dtype", "least"),
    [
        ("f4", 1),
        ("f4", 4),
        ("f2", 1),
        *(pytest.param(wide, 4, marks=pytest.mark.thorough) for wide in ("f8", "c16")),
    ],
)
def test_larger_tiles(monkeypatch, dtype, least, needs):
    needs(np.dtype(dtype))
    if dtype == "f2":
        needs("cooperativeMatrix")
    monkeypatch.setattr(products, "MIN_LARGE_TILES", least)
    monkeypatch.setattr(products, "has_matrix_units", lambda: True)
    agrees((256, 64), (64, 128), dtype)


@pytest.mark.needs("cooperativeMatrix")
def test_ragged_halves_in_matrix_units(monkeypatch):
    monkeypatch.setattr(products, "has_matrix_units", lambda: True)
    agrees((2, 67, 35), (35, 70), np.float16)


@pytest.mark.thorough
@pytest.mark.needs("cooperativeMatrix")
def test_a_split_product_in_matrix_units(monkeypatch):
    monkeypatch.setattr(products, "has_matrix_units", lambda: True)
    agrees((20, 1283), (1283, 70), np.float16)


@pytest.mark.parametrize(
    "dtype", [np.float32, *(pytest.param(x, marks=pytest.mark.thorough) for x in "?bdD")]
)
def test_a_long_inner_axis_is_split_and_a_few_rows_take_flat_tiles(dtype, needs):
    needs(np.dtype(dtype))
    agrees((9, 1283), (1283, 130), dtype)


def test_more_rows_than_one_band():
    agrees((2, 64 * 9 + 5, 3), (3, 70))


def test_ragged_and_strided_operands_are_repacked(monkeypatch):
    monkeypatch.setattr(products, "MIN_REPACKED", 16)
    agrees((2, 67, 35), (35, 70))
    a, b = summable(np.float32, (64, 32)), summable(np.float32, (64, 32), 1)
    assert_same(algorithms.matmul(a, b.T), a @ b.T)


@pytest.mark.parametrize(
    "shapes",
    [((9, 300), 300), (300, (300, 9)), (4, (2, 4, 5)), ((2, 3, 4), 4), ((2, 1, 3, 4), (5, 4, 6))],
    ids=str,
)
def test_vectors_and_stacks(shapes):
    agrees(*shapes)


@pytest.mark.parametrize(
    "dtype", [np.float32, pytest.param(np.int8, marks=pytest.mark.thorough), np.complex64]
)
def test_a_vector_with_a_matrix_in_either_layout(dtype, needs):
    needs(dtype)
    a, v = summable(dtype, (1100, 1100)), summable(dtype, 1100, 1)
    pairs = [(a, v), (a.T, v), (v[None], a)]
    for left, right in pairs if dtype is np.float32 else pairs[:1]:
        assert_same(algorithms.matmul(left, right), left @ right)


def test_a_long_stack_of_small_matrices():
    agrees((products.MIN_UNSHARED // 6 + 1, 2, 11), (11, 3))


def test_mixed_dtypes_promote():
    a, b = whole(np.int8, (5, 6)), whole(np.float32, 6)
    assert_same(algorithms.dot(a, b), np.dot(a, b))


def test_infinity_and_nan_reach_only_their_rows_and_columns():
    a, b = whole(np.float32, (39, 19)), whole(np.float32, (19, 7), 1)
    a[2, 18], b[18, 6] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        assert_same(algorithms.matmul(a, b), (a[:, :, None] * b).sum(1))


def test_a_resident_view_and_an_output_that_is_an_input(arena):
    a = sample(np.float32, (70, 70))
    want = a.T.astype(float) @ a
    arena.bind(a=a)
    algorithms.matmul(a.T, a, out=a)
    arena.sync()
    np.testing.assert_allclose(a, want, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(
    ("a", "b", "problem"),
    [((2, 3), (4, 2), "3 and 4 differ"), ((), (1,), "no scalar"), ((2, 1, 1), (3, 1, 1), "stacks")],
)
def test_shapes_that_do_not_multiply(a, b, problem):
    with pytest.raises(ValueError, match=problem):
        algorithms.matmul(np.ones(a), np.ones(b))


def test_dot_takes_no_stacks():
    with pytest.raises(ValueError, match="1-D or 2-D"):
        algorithms.dot(np.ones((2, 2, 2)), np.ones(2))
