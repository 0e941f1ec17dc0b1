"""`@vectorize`."""

import copy
import math
import pickle

import numpy as np
import pytest

from cthreads.algorithms import vectorize
from cthreads.gpu import GpuCompileError, profile

from .samples import assert_same, sample, whole

pytestmark = pytest.mark.filterwarnings("error")


@vectorize
def axpy(a, x, y):
    """Scale and add."""
    return a * x + y


@vectorize
def products(a, x, y):
    return a * x, 1 * y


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
@pytest.mark.needs(max_bindings=5)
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
def test_result_dtypes_are_numpys(a, x, y, needs):
    x, y = whole(x, 9), whole(y, 9, 1)
    needs((a * x + y).dtype)
    got, want = axpy(a, x, y), a * x + y
    np.testing.assert_allclose(got, want, rtol=1e-14, strict=True)


@pytest.mark.needs("float64", "int64")
def test_python_numbers_keep_64_bits_beside_64_bit_arrays():
    x = sample(np.float64, 9)
    np.testing.assert_allclose(axpy(0.1, x, 0), 0.1 * x, rtol=1e-15, strict=True)
    assert_same(axpy(1 << 40, np.arange(3), 1), (1 << 40) * np.arange(3) + 1)


@pytest.mark.parametrize(
    ("a", "x", "y"),
    [
        (6364136223846793005, np.uint64, np.uint64),
        (0x9E3779B97F4A7C15, np.uint64, np.uint8),
        (2654435761, np.uint32, np.uint32),
        (-(1 << 63), np.int64, np.int32),
        (1 << 70, np.float32, np.float32),
        (1 << 40, np.float32, np.int64),
        (0.1, np.float32, np.float64),
        (0.1, np.int64, np.float32),
        (0.1j, np.float64, np.float32),
    ],
)
@pytest.mark.needs(max_bindings=5)
def test_a_python_number_takes_the_type_of_the_array_that_it_meets(a, x, y, needs):
    needs(x, y)
    x, y = whole(x, 9), whole(y, 9, 1)
    needs((a * x).dtype)
    for got, want in zip(products(a, x, y), (a * x, y), strict=True):
        assert_same(got, want)


@pytest.mark.needs("float64", "int64")
def test_a_large_int_that_meets_no_array_is_an_int64():
    x = np.array([-1.0, 1.0])
    assert_same(vectorize(lambda v, k: k if v > 0 else 0)(x, 1 << 40), np.where(x > 0, 1 << 40, 0))


@pytest.mark.parametrize(("dtype", "a"), [(np.int32, 1 << 40), (np.uint64, -(1 << 40))])
def test_a_large_int_must_fit_the_array(dtype, a):
    with pytest.raises(GpuCompileError, match=f"{a} does not fit in {np.dtype(dtype)}"):
        axpy(a, np.ones(2, dtype), 1)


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


@pytest.mark.needs(max_bindings=6)
def test_a_tuple_gives_a_tuple_of_arrays():
    a, b = np.arange(-3, 3, dtype=np.int32), np.array([[2], [-5]], np.int32)
    for got, want in zip(vectorize(divmod)(a, b), divmod(a, b), strict=True):
        assert_same(got, want)
    assert vectorize(lambda v: (v + 1,))(2) == (3,)


@pytest.mark.needs(max_bindings=5)
def test_each_out_of_a_tuple_may_be_resident_or_not_and_may_be_an_input(arena):
    swap = vectorize(lambda a, b: (b, a))
    x, y = whole(np.float32, 500), whole(np.float32, 500, 1)
    first, second = x.copy(), y.copy()
    arena.bind(second=second)
    results = swap(first, second[::-1], out=(first, second))
    assert results[0] is first and results[1] is second
    assert_same(first, y[::-1])
    assert_same(swap(second, 0, out=(second, None))[1], x)
    arena.sync()
    assert not second.any()


@pytest.mark.needs(max_bindings=5)
def test_a_fault_leaves_every_host_out_as_it_was():
    outs = np.full(3, 7, np.int32), np.full(3, 7, np.int32)
    with pytest.raises(ZeroDivisionError):
        vectorize(divmod)(1, np.arange(3, dtype=np.int32), out=outs)
    assert np.all(np.array(outs) == 7)


def test_a_call_launches_one_kernel():
    with profile() as taken:
        vectorize(lambda v: v + 2)(np.ones(3, np.float32))
    assert [event.name for event in taken.events if event.kind == "kernel"] == ["vectorized"]


def test_one_can_call_another():
    x = whole(np.float32, 9)
    assert_same(vectorize(lambda v: axpy(2, v, v) + 1)(x), 3 * x + 1)


def test_it_can_be_pickled_and_copied():
    assert pickle.loads(pickle.dumps(axpy)) is copy.deepcopy(axpy) is axpy
    x = whole(np.float32, 9)
    for function in np.abs, abs, negated:
        assert_same(pickle.loads(pickle.dumps(vectorize(function)))(x), function(x))


def negated(v):
    return -v


def forgetful(v):
    v + 1


@pytest.mark.parametrize(
    ("function", "out", "text"),
    [
        (forgetful, None, "the function returns None"),
        (lambda v: "a", np.ones(2), "the function returns str"),
        (lambda v: [v, v], None, "the function returns list"),
        (lambda v: (v, (v, v)), None, "returns a nested tuple"),
        (lambda v: (v, v), np.ones(2), "out must be a tuple of 2 arrays"),
        (lambda v: v, (np.ones(2), np.ones(2)), "out must be one array"),
        (lambda v: v * 1j, np.ones(2), "float64, which cannot hold results of complex64"),
        (lambda v: v * np.random.random(), None, "algorithms.random"),
        (lambda v, w: v, None, "missing a required argument: 'w'"),
        (lambda v: v.imaginary, None, r"(?s)v\.imaginary.*compiling <lambda>\(float32\)"),
    ],
)
def test_an_error_shows_only_the_users_lines(function, out, text):
    with pytest.raises(TypeError, match=text) as caught:
        vectorize(function)(np.ones(2, np.float32), out=out)
    assert {frame.file for frame in getattr(caught.value, "frames", ())} <= {__file__}
