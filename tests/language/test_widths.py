"""Warnings about arithmetic that has fewer bits than its result is given."""

import contextlib
import inspect
import math
import subprocess
import sys
import warnings

import numpy as np
import pytest

from cthreads.gpu import GpuWarning, gpu, simulate

pytestmark = pytest.mark.filterwarnings("error::cthreads.errors.GpuWarning")

DTYPES = {f"{np.dtype(code).kind}{8 * np.dtype(code).itemsize}": code for code in "bBhHiIqQefd"}
DTYPES |= {"z64": "F", "z128": "D"}
FIRST_LINE = 4
"""Of a body, counted from its kernel's decorator."""


@pytest.fixture
def warnings_of(kernel_from):
    """Simulates a body, in which `u8`, `f64` and so on are arrays of ones, and `n` is an int."""

    def check(body, n=3, launch=simulate):
        used = [name for name in DTYPES if name in body]
        arrays = [np.ones(9, DTYPES[name]) for name in used]
        listed = (f"{name}: NDArray[np.{array.dtype}]" for name, array in zip(used, arrays))
        kernel = kernel_from(", ".join(["n: int", *listed]), body)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                launch(kernel, n, *arrays, grid=1)
            except OverflowError:
                assert caught, "simulate should warn before it raises"
        assert all(warning.category is GpuWarning for warning in caught)
        start = inspect.getsourcelines(kernel)[1] + FIRST_LINE
        return [(warning.lineno - start, str(warning.message)) for warning in caught]

    return check


@pytest.mark.parametrize(
    ("body", "fix"),
    [
        ("i64[0] = i32[0] * i32[1]", "np.int64(a) * b"),
        ("i64[0] += i32[0] * i32[1]", "np.int64(a) * b"),
        ("i64[0] = np.int64(i32[0] * i32[1])", "np.int64(a) * b"),
        ("i64[0] = i32[0] + i32[1]", "np.int64(a) + b"),
        ("f64[0] = i32[0] * i32[1]", "np.int64(a) * b"),
        ("i64[0] = i32[0] ** 2", "np.int64(a) * b"),
        ("u64[0] |= 1 << int(i32[0])", "np.uint64(a) << np.uint64(b)"),
        ("i64[0] |= 1 << int(i32[0])", "np.int64(a) << b"),
        ("i64[0] = 3 ** i32[0]", "np.int64(a) ** b"),
        ("i64[0] = math.lcm(i32[0], i32[1])", "math.lcm(np.int64(a), b)"),
        ("i32[0] = -(u8[0] // 2)", "-int(a)"),
        ("u64[0] = u32[0] << 32 | u32[1]", "np.uint64(a) << b"),
        ("u64[0] = u32[0] * u32[1]", "np.uint64(a) * b"),
        ("t = i32[0] * i32[1]\ni64[0] = t + 1", "becomes int64 on line"),
        ("i64[0] = sum(i32)", "np.int64(a) + b"),
        ("i64[0] = math.factorial(i32[0])", "math.factorial(np.int64(a))"),
        ("if i32[0] * i32[1] > i64[0]:\n    i64[0] = 2", "np.int64(a) * b"),
        ("i32[0] = u8[0] - u8[1]", "int(a) - b"),
        ("i32[0] = abs(u8[0] - u8[1])", "int(a) - b"),
        ("i32[0] = u8[0] << 8 | u8[1]", "int(a) << b"),
        ("i32[0] = i16[0] * i16[1]", "int(a) * b"),
        ("u8[0] = (u8[0] + u8[1]) // 2", "int(a) + b"),
        ("u8[0] = (u8[0] + u8[1]) >> 1", "int(a) + b"),
        ("u8[0] = (u8[0] + u8[1]) % 251", "int(a) + b"),
        ("u8[0] = min(u8[0] + u8[1], 255)", "int(a) + b"),
        ("f32[0] = (u8[0] + u8[1]) / 2", "int(a) + b"),
        ("i32[0] = u8[1] - u8[0] if u8[0] > u8[1] else 0", "int(a) - b"),
        ("i32[0] = u8[0] - u8[2] if u8[0] > u8[1] else 0", "int(a) - b"),
        ("i32[0] = i8[0] - i8[1] if i8[0] > i8[1] else 0", "int(a) - b"),
        ("if u8[0] > u8[1]: u8[0] = 0; i32[0] = u8[0] - u8[1]", "int(a) - b"),
        ("i64[0] = int(i32[0] / i32[1])", "divide with //"),
        ("i64[0] = math.ceil(i32[0] / 1000)", "divide with //"),
        ("q = round(u32[0] / n)\ni64[0] = q", "becomes int64 on line"),
        ("f64[0] = f64[1] / float(i32[0])", "only 32-bit precision"),
        ("f64[0] = f64[1] * float(n) * (n * 0.1)", "only 32-bit precision"),
        ("f64[0] = f64[1] * (float(n) if n else 0.1 * n)", "only 32-bit precision"),
        ("f64[0] = (-1.1) ** n * f64[1]", "only 32-bit precision"),
        ("f64[0] = i32[0] / i32[1]", "np.float64(...)"),
        ("f64[0] = np.float64(i32[0] / i32[1])", "np.float64(...)"),
        ("f64[0] = np.float64(n / 7)", "np.float64(...)"),
        ("f64[0] = n / 7", "np.float64(...)"),
        ("f64[0] += u8[0] / 255", "np.float64(...)"),
        ("f64[0] = f64[1] * (i32[0] * 0.1)", "np.float64(...)"),
        ("f64[0] = i32[0] * f32[0]", "np.float64(...)"),
        ("f64[0] = np.sqrt(i32[0])", "np.float64(...)"),
        ("f64[0] = np.sin(n)", "np.float64(...)"),
        ("f64[0] = np.divide(u8[0], u8[1])", "np.float64(...)"),
        ("z128[0] = i32[0] * 0.1j", "np.float64(...)"),
        ("t = i32[0] / 3\nif n:\n    t = -np.exp(t)\nf64[0] = t", "becomes float64 on line"),
    ],
)
def test_widening_too_late(warnings_of, body, fix):
    ((line, message),) = warnings_of(body)
    assert line == 0
    assert fix in message


@pytest.mark.parametrize(
    ("body", "line", "fate"),
    [
        ("s = 0\nfor k in range(9):\n    s += u8[k]\ni32[0] = s", 2, "wraps past 255"),
        ("s = 0\nfor v in i16:\n    s = s + v\ni16[0] = s", 2, "wraps past 32767"),
        ("s = 0\nfor k in (0, 1, 2):\n    s -= 2 * i8[k]\ni8[0] = s", 2, "wraps past 127"),
        ("s = 0\nfor d in u8[:2]:\n    s = 10 * s + d\nu8[0] = s", 2, "may wrap"),
        ("s = 1\nfor v in u16:\n    s *= v\nu16[0] = s", 2, "wraps past 65535"),
        ("s: int = 0\nfor v in u8:\n    s += v\ni32[0] = s", 2, "wraps past 255"),
        ("n += u8[0]\ni32[0] = n", 0, "wraps past 255"),
        ("i32[0] = sum(u8)", 0, "wraps past 255"),
        ("i32[0] = sum(u8[k] for k in range(n))", 0, "wraps past 255"),
        ("i32[0] = math.prod(u8)", 0, "wraps past 255"),
        ("s = 0.0\nfor v in f16:\n    s += v\nf32[0] = s", 2, "keeps only 3 digits"),
    ],
)
def test_a_total_that_takes_a_narrow_type(warnings_of, body, line, fate):
    ((found, message),) = warnings_of(body)
    assert found == line
    assert fate in message


@pytest.mark.parametrize(
    ("body", "safe", "unsafe"),
    [
        ("u64[0] |= 1 << n", 30, 40),
        ("i64[0] = 2**n", 30, 31),
        ("i64[0] = (-3) ** n + 1", 19, 20),
        ("i64[0] = math.factorial(n)", 12, 13),
        ("i64[0] = math.perm(n, 3)", 1291, 1292),
        ("i64[0] = math.comb(2 * n, n)", 16, 17),
        ("i64[0] = math.lcm(n, 65537)", 32767, 32768),
        ("f32[0] = 1 / (n * n)", 46340, 46341),
        ("f32[0] = 1 << n", 30, 31),
        ("for k in range(64):\n    if k < n:\n        i64[0] |= 1 << k", 31, 32),
        ("for k in range(64):\n    if k > n or k == 2:\n        break\n    f32[0] = 2**k", 30, 31),
        ("k = 0\nwhile k < n and i64[0]:\n    i64[1] = k**5\n    k += 1", 74, 75),
        ("f64[0] = f64[1] / float(n)", 2**24, 2**24 + 1),
        ("m = -float(n)\nf64[0] = f64[1] * m", -(2**24), -(2**24) - 1),
        ("i64[0] = n * n", 46340, 46341),
        ("i64[0] = len(i64) * n + 7", 1000, 2**28),
        ("f64[0] = n * 1000", 2 * 10**6, 3 * 10**6),
        ("s = 0\nfor k in range(n):\n    s += k * 10000\ni64[0] = s", 100, 1000),
    ],
)
def test_arithmetic_on_arguments_warns_when_they_are_large(warnings_of, body, safe, unsafe):
    assert warnings_of(body, safe) == []
    assert len(warnings_of(body, unsafe)) == 1


@pytest.mark.parametrize(
    "body",
    [
        "i = GlobalIdx.x\ni64[i] = i * n + 1\nf64[i] = 2 * i + len(f64) - 1",
        "for k in range(n):\n    i64[k] = k * k + (BlockIdx.x * BlockDim.x + ThreadIdx.x) * 3",
        "i64[0] = i32[0] + 1\ni64[1] = i32[0] - i32[1]\ni64[2] = i32[0] * len(i32) + i32[1]",
        "i64[0] = np.int64(i32[0]) * i32[1]\nu64[0] |= np.uint64(1) << np.uint64(n)",
        "i64[0] = np.int32(i32[0] * i32[1])\ni64[1] = i32[0] * i32[1] & 0xFFFF",
        "i64[0] = pow(i32[0], n, 7) + math.gcd(n, 6)\ni64[1] = math.isqrt(i32[0])",
        "c = 0\nfor v in f32:\n    if v > 0:\n        c += 1\ni64[0] = c",
        "k = 0\nwhile k < n:\n    k += 1\ni64[0] = k",
        "lo, hi = 0, len(f32)\nwhile lo < hi:\n    mid = (lo + hi) // 2\n"
        "    if f32[mid] < 2:\n        lo = mid + 1\n    else:\n        hi = mid\ni64[0] = lo",
        "rest, z = divmod(GlobalIdx.x, n)\nrest, y = divmod(rest, n)\nw, x = divmod(rest, n)\n"
        "i64[0] = 2 * ((((w + 1) % n * n + x) * n + y) * n + z) + ((x + y + z) & 1)",
        "f32[0] = i32[0] * i32[1]",
        "f64[0] = f64[1] / float(len(f64))\nf64[1] = f64[2] * float(u8[0])",
        "f64[0] = (-1.0) ** n * f64[1]\nf64[1] = (-1.0) ** i32[0] * f64[2]",
        "i = GlobalIdx.x\ni32[i] = u8[i] - u8[i + 1] if u8[i] > u8[i + 1] else u8[i + 1] - u8[i]",
        "a, b = u16[0], u16[1]\nif a < b:\n    return\ni32[0] = a - b",
        "i64[0] = math.ceil(n / 64)\ni64[1] = int(u8[0] / 3)\ni32[0] = int(i32[1] / 3)",
        "i64[0] = int(np.float32(i32[0] / 3))\ni64[1] = int(np.float64(i32[0]) / 3)",
        "k = 0\nwhile f32[1] < 2:\n    f32[1] += 1 / (2 * k + 1)\n    k += 1",
        "i64[0] = -i32[0]\ni32[0] = -i8[0]\ni64[1] = (-1) ** i32[1]\ni64[2] = math.comb(n, 2)",
        "h = u32[0] * 2654435761\nh ^= h >> 15\nu64[0] = h",
        "s = 0\nfor v in u8:\n    s += int(v)\ni64[0] = s",
        "s = 0\nfor v in u8:\n    s ^= v\nu8[0] = s",
        "s = 0\nfor v in u8:\n    s = max(s, v)\ni32[0] = s",
        "s = np.uint8(0)\nfor v in u8:\n    s += v\nu8[0] = s",
        "u8[0] = 255 - u8[1]\nu8[1] += 1\ni32[0] = 255 - u8[2]\ni32[1] = np.uint8(u8[3] + u8[4])",
        "i32[u8[0] - 1] = u8[0] // 2 + u8[1] // 2\ni32[1] = u8.sum()",
        "f32[0] = i32[0] / i32[1]\nf32[1] = u8[0] / 255\nf64[0] = f32[0] * 0.1",
        "f64[0] = np.float64(i32[0]) / i32[1]\nf64[1] = i64[0] / 3\nf64[2] = f64[0] * n / 7",
        "f64[0] = np.float32(i32[0] / i32[1])\nf64[1] = np.sqrt(i16[0])\nf64[2] = i16[0] * f32[0]",
        "f64[0] = f32[0] * (n / 7)\nf64[1] = np.where(i32[0], f32[0], 0.5)",
    ],
)
def test_no_false_alarm(warnings_of, body):
    assert warnings_of(body) == []


def test_a_launch_warns_as_the_simulator_does(warnings_of):
    body = "s = 0\nfor v in u8:\n    s += v\nu8[0] = s\nu8[1] = (u8[2] + u8[3]) // 2"
    found = warnings_of(body, launch=lambda *args, grid: gpu(*args, grid=grid).join())
    assert [line for line, _ in found] == [2, 4]
    assert found == warnings_of(body)


@pytest.mark.parametrize("term", ["1 << i", "2**i", "i**7", "math.factorial(i)"])
@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_invocations_past_the_end_raise_no_alarm(module_from, term, dtype):
    source = f"""
        @Gpu
        def kernel(out: NDArray[np.{dtype}]) -> None:
            i = GlobalIdx.x
            if i < len(out):
                out[i] = {term}
        """
    out = np.zeros(12, dtype)
    simulate(module_from(source).kernel, out)
    assert (out == np.array([eval(term, {"i": i, "math": math}) for i in range(12)], dtype)).all()


@pytest.mark.parametrize(
    ("body", "blamed"),
    [
        ("r = i // w\nc = i - r * w\nout[i] = math.sqrt(r * r + c * c)", None),
        ("for k in range(i - 3, i + 4):\n    out[i] += math.exp(-((k - i) ** 2))", None),
        ("s = 0\nfor k in range(i, min(i + 8, len(out))):\n    s += k\nout[i] = s", None),
        ("out[i] = (i - BlockIdx.x * BlockDim.x) ** 2", None),
        ("d = i - w\nif abs(d) < 9:\n    out[i] = d * d", None),
        ("d = w - i\nif -9 < d < 9:\n    out[i] = d * d", None),
        ("if i >= len(out) - w:\n    out[i] = (i - len(out)) ** 2", None),
        ("out[i] = (i - w) * (i + 1) // 2", "this product"),
        ("out[i] = 1 / (i + 1) ** 2", r"this product.*float\(a\) \* b"),
        ("out[i] = i * 100003 % 1000", r"this product.*np.int64\(a\) \* b"),
    ],
)
def test_index_arithmetic_in_a_large_launch(module_from, body, blamed):
    lines = "\n    ".join(["i = GlobalIdx.x", *body.split("\n")])
    source = f"@Gpu\ndef kernel(w: int, out: NDArray[np.float32]) -> None:\n    {lines}"
    out = np.zeros(64_000, np.float32)
    with pytest.warns(GpuWarning, match=blamed) if blamed else contextlib.nullcontext():
        gpu(module_from(source).kernel, 512, out).join()
    assert out.any()


@pytest.mark.parametrize("dtype", ["int32", "uint32", "uint8"])
def test_a_power_of_minus_one_keeps_the_parity_of_any_integer(agrees, kernel_from, dtype):
    body = "for k in range(len(a)):\n    out[k] = (-1.0) ** a[k]"
    kernel = kernel_from(f"a: NDArray[np.{dtype}], out: list[float]", body)
    agrees(kernel, np.array([0, 1, -3, 2**24 + 1, 2**24 + 2]).astype(dtype), [0.0] * 5)


def test_the_fix_for_a_mask_of_64_bits_works(warnings_of):
    assert warnings_of("u64[0] |= np.uint64(1) << np.uint64(n + i32[0] % 2)", 40) == []


def test_the_simulator_shows_a_negation_that_wraps(kernel_from):
    with pytest.warns(GpuWarning, match=r"-\(3\) wraps to 253"):
        simulate(kernel_from("a: NDArray[np.uint8]", "a[0] = -a[0]"), np.array([3], np.uint8))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_the_simulator_shows_each_wrap(kernel_from, dtype):
    kernel = kernel_from(f"a: NDArray[np.{dtype.__name__}]", "a[0] = a[1] - a[2]")
    simulate(kernel, np.array([0, 5, 3], dtype))
    a = np.array([0, 3, 5], dtype)
    for _ in range(2):
        with pytest.warns(GpuWarning, match=f"3 - 5 wraps to {np.iinfo(dtype).max - 1}"):
            simulate(kernel, a)
    assert a[0] == np.iinfo(dtype).max - 1


CACHED = """\
import sys
import numpy as np
from numpy.typing import NDArray
from cthreads.gpu import GlobalIdx, Gpu, gpu

@Gpu
def kernel(n: int, px: NDArray[np.uint8], out: NDArray[np.int32]) -> None:
    if GlobalIdx.x + GlobalIdx.y == 0:
        out[0] = px[0] * n

gpu(kernel, 2, np.ones(1, np.uint8), np.zeros(1, np.int32)).join()
print("xdsl" in sys.modules)
"""


def test_a_cached_kernel_warns_again(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(CACHED)
    for compiles in (True, False):
        done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
        assert done.stdout.split()[-1] == str(compiles)
        assert "script.py:8: GpuWarning: GlobalIdx.y is always 0" in done.stderr
        assert "script.py:9: GpuWarning: this product is worked out in uint8" in done.stderr
