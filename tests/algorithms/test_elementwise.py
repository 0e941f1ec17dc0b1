"""`@vectorize`."""

import math

import numpy as np
import pytest

from cthreads.algorithms import vectorize
from cthreads.gpu import GpuCompileError

from .samples import assert_same, sample, whole


@vectorize
def axpy(a, x, y):
    """Scale and add."""
    return a * x + y


@pytest.mark.parametrize(
    "shapes",
    [
        (1001, 1001, 1001),
        ((4, 5), (4, 5), (4, 5)),
        ((3, 1, 5), (4, 1), 5),
        ((), (2, 3), 1),
        ((), (), ()),
        ((0, 1), 3, 1),
    ],
    ids=str,
)
def test_arguments_broadcast(shapes):
    a, x, y = (np.asarray(whole(np.float32, shape, k)) for k, shape in enumerate(shapes))
    assert_same(axpy(a, x, y), a * x + y)


@pytest.mark.parametrize(
    ("a", "x", "y"),
    [
        (2, np.int8, np.int8),
        (0.5, np.float16, np.float16),
        (np.float64(0.1), np.float32, np.uint8),
        (1j, np.float32, np.int16),
        (True, np.int32, np.uint32),
    ],
)
def test_result_dtypes_are_numpys(a, x, y):
    x, y = whole(x, 9), whole(y, 9, 1)
    got, want = axpy(a, x, y), a * x + y
    np.testing.assert_allclose(got, want, rtol=1e-14, strict=True)


def test_python_numbers_keep_64_bits_beside_64_bit_arrays():
    x = sample(np.float64, 9)
    np.testing.assert_allclose(axpy(0.1, x, 0), 0.1 * x, rtol=1e-15, strict=True)
    assert_same(axpy(1 << 40, np.arange(3), 1), (1 << 40) * np.arange(3) + 1)


def test_the_dtype_does_not_depend_on_the_branch_that_runs():
    @vectorize
    def root(x):
        if x <= 0:
            return 0
        return math.sqrt(x)

    x = np.array([-1, 0, 2, 9], np.float32)
    np.testing.assert_allclose(root(x), np.sqrt(x.clip(0)), rtol=1e-6, strict=True)
    assert_same(vectorize(lambda v: v > 1)(x), x > 1)


def test_out_may_be_an_argument_or_overlap_one(arena):
    x = whole(np.float32, 5000)
    want = x * 3
    want[1:] = want[:-1] + want[1:]
    arena.bind(x=x)
    assert axpy(2, x, x, out=x) is x
    axpy(1, x[:-1], x[1:], out=x[1:])
    arena.sync()
    assert_same(x, want)


def test_arguments_broadcast_to_out_and_convert_to_its_dtype():
    out = np.zeros((2, 3), np.int16)
    axpy(0.5, np.arange(3, dtype=np.float32), 1, out=out)
    assert out.tolist() == [[1, 1, 2]] * 2


def test_faults_come_from_the_data_alone():
    quotient = vectorize(lambda a, b: a // b)
    x = np.arange(4, dtype=np.int32)
    assert_same(quotient(12, x + 1), 12 // (x + 1))
    with pytest.raises(ZeroDivisionError):
        quotient(12, x)


def test_it_keeps_the_functions_name_and_body():
    assert (axpy.__name__, axpy.__doc__, axpy.function(2, 3, 4)) == ("axpy", "Scale and add.", 10)


def test_misuse():
    with pytest.raises(ValueError, match=r"axpy\(\) cannot broadcast"):
        axpy(1, np.ones(2), np.ones(3))
    with pytest.raises(GpuCompileError, match="missing a required argument: 'y'"):
        axpy(1, np.ones(2))
    with pytest.raises(TypeError, match="argument 2 must hold numbers"):
        axpy(1, "x", 2)
    with pytest.raises(TypeError, match="decorates a function"):
        vectorize(3)


def test_a_function_must_return_one_number():
    with pytest.raises(TypeError, match=r"needs <lambda>\(float32\) to return one number"):
        vectorize(lambda v: (v, v))(np.ones(2, np.float32))
