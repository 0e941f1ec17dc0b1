"""`sum`, `min`, `max`, `argmin` and `argmax`."""

import math

import numpy as np
import pytest

from cthreads import algorithms
from cthreads.algorithms.kernels.folds import TILE

from .samples import DTYPES, assert_same, assert_same_bits, sample, summable, whole

EXTREMES = ["min", "max", "argmin", "argmax"]
LENGTHS = [1, 2, 255, 1025, TILE - 1, TILE, TILE + 1, 5 * TILE + 77]


def agrees(name, x):
    assert_same(getattr(algorithms, name)(x), getattr(np, name)(x))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_sum_of_every_dtype(dtype, needs):
    needs(np.zeros(1, dtype).sum().dtype)
    agrees("sum", summable(dtype, TILE))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float16])
@pytest.mark.needs(max_bindings=6)
def test_extremes_of_each_kind(dtype, needs):
    needs(dtype)
    for name in ("min", "argmax"):
        agrees(name, sample(dtype, 1000))


@pytest.mark.parametrize("name", ["sum", *EXTREMES])
@pytest.mark.needs(max_bindings=6)
def test_lengths_around_a_tile(name):
    for n in LENGTHS:
        x = whole(np.float32, n)
        agrees(name, x)  # full of ties
        x[-1] = -9 if "min" in name else 9
        agrees(name, x)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_the_sum_of_nothing(dtype, needs):
    x = np.zeros(0, dtype)
    needs(x.sum().dtype)
    assert_same_bits(algorithms.sum(x), np.sum(x))


def test_nothing_has_no_extreme():
    for name in EXTREMES:
        with pytest.raises(ValueError, match=rf"{name}\(\) of an empty array"):
            getattr(algorithms, name)(np.zeros((3, 0)))


@pytest.mark.parametrize("name", ["sum", *EXTREMES])
@pytest.mark.needs(max_bindings=6)
def test_nan_and_infinity(name):
    x = whole(np.float32, 3 * TILE)
    x[TILE + 7] = np.inf
    agrees(name, x)
    x[[TILE + 300, TILE + 513, 2 * TILE + 1]] = np.nan
    agrees(name, x)
    x[0] = np.nan
    agrees(name, x)


@pytest.mark.needs(max_bindings=6)
def test_complex_numbers_order_by_real_part_first_and_nans_win():
    x = whole(np.complex64, 999)
    for _ in range(2):
        agrees("min", x)
        agrees("argmax", x)
        x[500] = complex(0, np.nan)


@pytest.mark.needs(max_bindings=6)
def test_negative_zero():
    zeros = np.full(9, -0.0, np.float32)
    for name in ("sum", "min", "max"):
        assert_same_bits(getattr(algorithms, name)(zeros), getattr(np, name)(zeros))
    for name in ("argmin", "argmax"):
        agrees(name, np.array([0.0, -0.0, 0.0], np.float32))
        agrees(name, np.array([-0.0, 0.0, -0.0], np.float32))


@pytest.mark.needs(max_bindings=6)
def test_any_shape_and_strides_count_in_c_order():
    x = sample(np.float32, (7, 30, 11)).round()
    for view in (x, x.T, x[::-2, 3:, ::3], x[1, 2, 3, ...], x.astype(">f4")):
        agrees("sum", view)
        agrees("argmax", view)


@pytest.mark.needs("float64")
def test_nested_lists_are_arrays():
    agrees("sum", [[1.0, 2.0], [3.0, 4.5]])


@pytest.mark.needs(max_bindings=5)
def test_float_sums_are_reproducible_and_as_accurate_as_numpys():
    ours, numpys = [], []
    for seed in range(6):
        x = np.random.default_rng(seed).random(1_000_003, np.float32)
        for got, again, numpy, exact in (
            (algorithms.sum(x), algorithms.sum(x), x.sum(), math.fsum(x.tolist())),
            (algorithms.dot(x, x), algorithms.dot(x, x), x @ x, x.astype(float) @ x.astype(float)),
        ):
            assert_same_bits(got, again)
            ours.append(abs(float(got) / exact - 1))
            numpys.append(abs(float(numpy) / exact - 1))
    assert max(ours) <= min(max(numpys), 2 * np.finfo(np.float32).eps)


def test_float16_is_added_in_float32():
    assert_same(algorithms.sum(np.ones(5000, np.float16)), np.float16(5000))
