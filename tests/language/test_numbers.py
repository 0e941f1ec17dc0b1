"""Types combine as in NumPy 2, but nothing becomes float64 unless an operand has 64 bits."""

import itertools
import math

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads.gpu import GlobalIdx, Gpu, GpuWarning, bitcast, gpu, simulate

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
COEFFICIENTS = (0.1, 0.7)


def awkward(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = {low, low + 1, -7, -1, 0, 1, 2, 3, 7, 33, 100, high - 1, high}
    return [v for v in sorted(values) if low <= v <= high]


def all_pairs(first, second):
    pairs = list(itertools.product(awkward(first), awkward(second)))
    return np.array([p[0] for p in pairs], first), np.array([p[1] for p in pairs], second)


@Gpu
def integer_operators(x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
    i = GlobalIdx.x
    if i < len(x):
        a, b = x[i], y[i]
        results = a + b, a - b, a * b, a & b, a | b, a ^ b, a << b, a >> b, -a, ~a, abs(a)
        for k, result in enumerate((*results, min(a, b), a // b if b else 0, a % b if b else 0)):
            out[k, i] = result


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_as_numpys_do(dtype, needs):
    needs(dtype)
    a, b = all_pairs(dtype, dtype)
    out = np.zeros((14, len(a)), dtype)
    gpu(integer_operators, a, b, out).join()
    with np.errstate(all="ignore"):
        want = [a + b, a - b, a * b, a & b, a | b, a ^ b, a << b, a >> b, -a, ~a, abs(a)]
        np.testing.assert_array_equal(out, [*want, np.minimum(a, b), a // b, a % b])


@pytest.mark.parametrize(
    "dtypes",
    [(np.int8, np.uint8), (np.uint32, np.int32), (np.int16, np.uint64), (np.int64, np.uint32)],
)
def test_integers_compare_by_value(run, dtypes, needs):
    needs(*dtypes)

    @Gpu
    def compare(x: np.ndarray, y: np.ndarray, out: NDArray[np.bool_]) -> None:
        i = GlobalIdx.x
        if i < len(x):
            a, b = x[i], y[i]
            for k, result in enumerate((a < b, a >= b, a == b, a != b, a < 300, b > -1, a < i - 9)):
                out[k, i] = result

    a, b = all_pairs(*dtypes)
    out = np.zeros((7, len(a)), bool)
    run(compare, a, b, out)
    pairs = enumerate(zip(a.tolist(), b.tolist(), strict=True))
    want = [(p < q, p >= q, p == q, p != q, p < 300, q > -1, p < i - 9) for i, (p, q) in pairs]
    np.testing.assert_array_equal(out.T, want)


@pytest.mark.parametrize(
    ("expression", "want"),
    [
        ("i * 0.5", float),
        ("i / i", float),
        ("True + (i > 0)", int),
        ("u8 + 1", np.uint8),
        ("u8 + i", np.uint8),
        ("u8 + i8", np.int16),
        ("u8 * 0.5", np.float32),
        ("u8 / u8", np.float32),
        ("i32 + f32", np.float32),
        ("i32 + u32", np.int64),
        ("i64 * 0.5", np.float64),
        ("i64 + f32", np.float64),
        ("f16 * 2.0", np.float16),
        ("f16 + u8", np.float16),
        ("f16 + i32", np.float32),
        ("f32 + f64", np.float64),
        ("f32 * 1j", np.complex64),
        ("f64 * 1j", np.complex128),
        ("u8 > 1", np.bool_),
        ("f32 if i else 1", np.float32),
        ("math.sqrt(f64)", float),
        ("math.sqrt(f64) * i32", np.float64),
        ("math.sqrt(f64) * f32", np.float32),
        ("np.sqrt(f64)", np.float64),
        ("float(f64)", float),
        ("math.floor(f64)", int),
    ],
)
def test_result_types(kernel_from, capsys, expression, want):
    names = dict(u8="uint8", i8="int8", i32="int32", u32="uint32", i64="int64")
    names |= dict(f16="float16", f32="float32", f64="float64")
    parameters = ", ".join(f"{name}: np.{dtype}" for name, dtype in names.items())
    kernel = kernel_from(f"i: int, {parameters}", f"print(type({expression}))")
    simulate(kernel, 1, *(getattr(np, dtype)(1) for dtype in names.values()), grid=(1,))
    assert capsys.readouterr().out == f"{want}\n"


@pytest.mark.filterwarnings("error")
@pytest.mark.needs("float64")
def test_constants_keep_their_precision_until_they_meet_a_type(agrees):
    @Gpu
    def kernel(x: NDArray[np.float64], out: NDArray[np.float64]) -> None:
        i = GlobalIdx.x
        s = 0.1
        for v in x:
            s += v
        third = 1 / 3
        low, high = (0.1, 0.2) if i % 5 else (0.3, 0.4)
        out[i, 0] = s * low + high
        out[i, 1] = x[0] * third + math.pi
        out[i, 2] = x[0] * COEFFICIENTS[i % 2] + (0.3 if i % 3 else 0.9)

    agrees(kernel, np.array([1 / 7, 1e-9]), np.zeros((64, 3)), rtol=1e-15)


@pytest.mark.needs("float64")
def test_a_run_time_float_that_meets_a_float64_warns(run, kernel_from):
    kernel = kernel_from("a: float, x: NDArray[np.float64]", "x[0] *= a")
    x = np.ones(1)
    with pytest.warns(GpuWarning, match="np.float64"):
        run(kernel, 0.1, x)
    assert x[0] == np.float32(0.1)


@pytest.mark.needs("int64")
def test_a_type_can_arrive_through_a_chain_of_locals(agrees):
    @Gpu
    def kernel(x: NDArray[np.int64], out: NDArray[np.int64]) -> None:
        a = b = c = 0
        for v in x:
            a, b, c = b, c, v
        out[GlobalIdx.x] = a

    agrees(kernel, np.array([1, 2**40, 3, 4]), np.zeros(64, np.int64))


@pytest.mark.filterwarnings("error")
@pytest.mark.needs("int64")
def test_reusing_a_name_does_not_change_earlier_code(agrees):
    def doubled(v, px):
        result = v * 2
        v = px[0]
        return result + int(v)

    @Gpu
    def kernel(px: NDArray[np.uint8], f: NDArray[np.float32], out: NDArray[np.int64]) -> None:
        i = GlobalIdx.x
        for v in range(200, 202):
            out[i, 0] += v * 2
        s = 0
        for v in px:
            s += int(v)
        out[i, 1] = s + doubled(200, px)
        s = i * 1000003 + 200000001
        out[i, 2] = s
        t = i // 32
        t = f[t] * 2
        s = px[0]
        out[i, 3] = t + s + (px[1] if i % 2 else -1)

    px, f = np.array([200, 190, 201], np.uint8), np.array([1.5, 2.5], np.float32)
    agrees(kernel, px, f, np.zeros((64, 4), np.int64))


HASHES = (0xB5C0FBCF, 0x428A2F98, 0xE9B5DBA5)


def test_wide_constants_wait_for_a_type(agrees):
    @Gpu
    def kernel(words: NDArray[np.uint32], out: NDArray[np.uint32]) -> None:
        i = GlobalIdx.x
        h = 0x811C9DC5
        for k in range(3):
            h = (h ^ words[k]) * 16777619
        salt = HASHES[i % 3]
        out[i] = h + salt

    agrees(kernel, np.array([1, 2**31, 7], np.uint32), np.zeros(64, np.uint32))


@pytest.mark.parametrize("padded", ["(200 if n else px[0])", "max(px[0], 200)"])
def test_an_int_narrowed_by_its_other_path_warns(run, kernel_from, padded):
    kernel = kernel_from("n: int, px: NDArray[np.uint8]", f"px[0] = {padded} + 10")
    with pytest.warns(GpuWarning, match="an int on one path and a uint8 on another"):
        run(kernel, 1, np.zeros(1, np.uint8))


@pytest.mark.needs("float64")
def test_math_gives_pythons_own_floats(agrees):
    @Gpu
    def kernel(x: NDArray[np.float64], out: NDArray[np.float64]) -> None:
        v = math.sqrt(x[GlobalIdx.x])
        out[GlobalIdx.x] = (v > 1) + (v > 2) - (v < 3) + v * 0.1

    agrees(kernel, np.linspace(0.1, 20, 64), np.zeros(64), rtol=1e-14)


def test_floor_keeps_a_floats_range(run, kernel_from):
    body = "f = floor(x[0])\nx[1] = f\nx[2] = x[0] - floor(x[0])\nx[3] = floor(x[0]) > 5"
    x = [2.0**70, 0.0, 1.0, 0.0]
    run(kernel_from("x: list[float]", body), x)
    assert x == [2.0**70, 2.0**70, 0.0, 1.0]
    with pytest.raises(ValueError, match="cannot convert float"):
        run(kernel_from("x: list[float]", "x[1] = x[floor(x[0])]"), x)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_special_floats_are_preserved(run, dtype, needs):
    needs(dtype, f"shaderSignedZeroInfNanPreserveFloat{max(32, np.finfo(dtype).bits)}")

    @Gpu
    def kernel(x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
        i = GlobalIdx.x
        if i < len(x):
            a, b = x[i], y[i]
            results = a + b, a - a, a * 0.0, a / b, -a, a + 0.0, (a + b) - b, min(a, b), max(a, b)
            for k, result in enumerate((*results, a != a, a < b, not a >= b, bool(a))):
                out[k, i] = result

    values = [0.0, -0.0, 1.0, -2.0, math.inf, -math.inf, math.nan, 2.0**-11]
    a, b = np.array(list(itertools.product(values, values)), dtype).T.copy()
    out = np.zeros((13, len(a)), dtype)
    run(kernel, a, b, out)
    with np.errstate(all="ignore"):
        want = [a + b, a - a, a * 0, a / b, -a, a + 0, (a + b) - b]
        want += [np.where(b < a, b, a), np.where(b > a, b, a), a != a, a < b, ~(a >= b), a != 0]
    want = np.array(want, dtype)
    np.testing.assert_array_equal(out, want)
    np.testing.assert_array_equal(np.signbit(out) & (out == 0), np.signbit(want) & (want == 0))


@pytest.mark.parametrize("divisor", ["x[k, 1]", "3e38"])
def test_division_by_the_largest_floats(run, kernel_from, divisor):
    body = f"for k in range(len(x)):\n    x[k, 0] /= {divisor}"
    x = np.array([(top, 3e38) for top in (1.5e38, -3e38, np.inf, 1e30, 0.0)], np.float32)
    want = x[:, 0] / x[:, 1]
    run(kernel_from("x: NDArray[np.float32]", body), x)
    np.testing.assert_allclose(x[:, 0], want, rtol=3e-7)


def test_sums_are_not_reassociated(run, kernel_from):
    x = [2.0**25, 1.0]
    run(kernel_from("x: list[float]", "x[1] = (x[0] + x[1]) - x[0]"), x)
    assert x[1] == (np.float32(2**25) + np.float32(1)) - np.float32(2**25) == 0


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_numbers(agrees, dtype, needs):
    needs(dtype)

    @Gpu
    def kernel(z: np.ndarray, out: np.ndarray) -> None:
        i = GlobalIdx.x
        a, b = z[i], z[i - 1]
        out[i, 0] = a * b.conjugate() + 2 * a - 1j
        out[i, 1] = a / b + abs(a)
        out[i, 2] = complex(a.imag, b.real) ** 2 / 4
        out[i, 3] = (a == b) + (a != 0)

    z = (np.arange(64) * (0.5 + 0.25j) + (1 - 3j)).astype(dtype)
    agrees(kernel, z, np.zeros((64, 4), dtype), rtol=np.finfo(dtype).eps * 64)


@pytest.mark.needs("float64", "uint64")
def test_bitcast(agrees):
    @Gpu
    def kernel(x: NDArray[np.float32], y: NDArray[np.float64], out: NDArray[np.uint64]) -> None:
        i = GlobalIdx.x
        out[i, 0] = bitcast(x[i], np.uint32)
        out[i, 1] = bitcast(y[i], np.uint64)
        x[i] = bitcast(bitcast(x[i], np.int32) + 1, np.float32)

    y = np.linspace(-3, 3, 64)
    agrees(kernel, y.astype(np.float32), y, np.zeros((64, 2), np.uint64), rtol=0)


@pytest.mark.parametrize("statement", ["out[0] = v", "out[0] += v", "out[0] = np.uint8(v)"])
def test_a_python_int_must_fit_the_type_it_meets(run, kernel_from, statement):
    kernel = kernel_from("v: int, out: NDArray[np.uint8]", statement)
    out = np.zeros(1, np.uint8)
    run(kernel, 255, out)
    assert out[0] == 255
    for bad in (256, -1):
        with pytest.raises(OverflowError, match=f"integer {bad} does not fit in uint8"):
            run(kernel, bad, out)


@pytest.mark.parametrize(
    ("expression", "a", "b"),
    [
        ("a + b", 2**31 - 1, 1),
        ("a - b", -(2**31), 1),
        ("a * b", 65536, 32768),
        ("a // b", -(2**31), -1),
    ],
)
def test_signed_overflow_wraps_on_a_device_and_is_reported_by_simulate(
    kernel_from, expression, a, b
):
    kernel = kernel_from("a: int, b: int, out: list[int]", f"out[0] = {expression}")
    out = [0]
    gpu(kernel, a, b, out).join()
    assert out == [(eval(expression) + 2**31) % 2**32 - 2**31]
    with pytest.raises(OverflowError, match="overflows int32"):
        simulate(kernel, a, b, out)


def test_simulate_ignores_overflow_in_code_that_does_not_run(kernel_from):
    out = [0]
    simulate(kernel_from("a: int, out: list[int]", "out[0] = a * a if a < 100 else 1"), 2**30, out)
    assert out == [1]


def test_numpy_bools_add_as_numpys_do(agrees):
    @Gpu
    def kernel(x: NDArray[np.int32], out: NDArray[np.int32]) -> None:
        i = GlobalIdx.x
        out[i, 0] = (x[i] > 3) + (x[i] > 5)
        out[i, 1] = (i > 3) + (i > 5)
        out[i, 2] = ~(x[i] > 3)

    agrees(kernel, np.arange(64, dtype=np.int32), np.zeros((64, 3), np.int32))
