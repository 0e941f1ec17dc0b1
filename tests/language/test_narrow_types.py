"""Bools, 8- and 16-bit integers and float16, compiled as for a device that has none of them."""

import itertools

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads import abi
from cthreads.compiler import Build
from cthreads.gpu import GlobalIdx, Gpu, GpuArena, ThreadIdx, gpu, local, shared

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16]
NARROW = [np.bool_, np.int8, np.uint16, np.float16]


@pytest.fixture(autouse=True)
def _emulated(compile_for, monkeypatch):
    """Also checks that no kernel of the test asks the device for a narrow type."""
    compile_for(lacks_int8=True, lacks_int16=True, lacks_float16=True, matrix_unit=None)
    program, needed = Build.program, []

    def watched(*args):
        found = program(*args)
        needed.append({need.feature for need in found[0].requirements})
        return found

    monkeypatch.setattr(Build, "program", watched)
    with np.errstate(all="ignore"):
        yield
    narrow = set(itertools.chain(*abi.NARROW_TYPES.values()))
    assert needed and not any(features & narrow for features in needed)


def values(count, dtype):
    return np.random.default_rng(0).integers(-2, 100, count).clip(0).astype(dtype)


def results_of(function, a, b, dtype):
    @Gpu
    def kernel(x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
        i = GlobalIdx.x
        if i < len(x):
            for k, result in enumerate(function(x[i], y[i])):
                out[k, i] = result

    want = np.array(function(a, b), dtype)
    gpu(kernel, a, b, got := np.zeros_like(want), grid=len(a)).join()
    return got, want


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.needs(max_bindings=5)
def test_integers_wrap_before_they_are_used_again(dtype):
    def function(a, b):
        wrapped = a + b, a - b, a * b, a << b, a >> b, -a, ~a, abs(a), a // (b | 1), a % (b | 1)
        converted = np.int8(a), np.uint8(a), np.int16(a), np.uint16(a), np.float32(a)
        return *wrapped, *converted, a + b < a, (a * b) >> 1, np.minimum(a - b, b), a ^ b

    info = np.iinfo(dtype)
    edges = np.array([info.min, info.min + 1, -7, -1, 0, 1, 3, 7, 15, 100, info.max]).astype(dtype)
    a, b = np.array(list(itertools.product(edges, edges))).T.copy()
    np.testing.assert_array_equal(*results_of(function, a, b, np.int32))


@pytest.mark.needs("shaderSignedZeroInfNanPreserveFloat32")
def test_every_half_is_computed_as_numpy_does():
    def function(a, b):
        narrowed = np.float16(np.float32(a) * np.float32(b) * np.float32(1.001))
        return a + b, a - b, a * b, a / b, -a, abs(a), np.floor(a), a < b, a == b, narrowed

    a = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    got, want = results_of(function, a, np.random.default_rng(0).permutation(a), np.float16)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("dtype", NARROW)
def test_a_store_leaves_the_rest_of_its_word(dtype):
    """Each view starts within a word, and one word's elements belong to distant workgroups."""

    @Gpu
    def copy(x: np.ndarray, y: np.ndarray) -> None:
        if GlobalIdx.x < len(x):
            i = GlobalIdx.x * 257 % len(x)
            y[i] = x[i]

    x, y = values(3000, dtype), np.ones(3000, dtype)
    want = y.copy()
    with GpuArena().bind(x=x, y=y) as arena:
        for source, target in (np.s_[3:1002], np.s_[1:1000]), (np.s_[:999:3], np.s_[1001:1667:2]):
            want[target] = x[source]
            gpu(copy, x[source], y[target], grid=1000).join()
        arena.sync()
    np.testing.assert_array_equal(y, want)


@pytest.mark.parametrize("dtype", NARROW)
def test_shared_private_and_constant_arrays(dtype):
    table = values(7, dtype)

    @Gpu
    def kernel(first: dtype, x: np.ndarray, out: np.ndarray) -> None:
        i, tile, mine = ThreadIdx.x, shared(x.dtype, 67), local(x.dtype, 5)
        tile[i + 1] = x[i]
        mine[i % 5] = x[i]
        mine[(i + 1) % 5] = first
        out[0, i], out[1, i] = tile[65 - i], table[i % 7]
        out[2, i], out[3, i], out[4, i] = mine[i % 5], mine[(i + 1) % 5], mine[(i + 2) % 5]

    x, out = values(64, dtype), np.ones((5, 64), dtype)
    gpu(kernel, dtype(9), x, out, grid=64).join()
    want = [[0, *x[:0:-1]], np.resize(table, 64), x, [dtype(9)] * 64, [0] * 64]
    np.testing.assert_array_equal(out, want)


def test_a_packed_struct_mixes_narrow_fields_with_words():
    @Gpu
    def update(rows: np.ndarray) -> None:
        if GlobalIdx.x < len(rows):
            row = rows[GlobalIdx.x]
            row["flag"] = row["count"] % 2 == 0
            row["mass"] += row["half"]
            row["count"] -= 1

    rows = np.zeros(99, [("flag", "?"), ("mass", "f4"), ("count", "i2"), ("half", "f2")])
    rows["mass"], rows["count"], rows["half"] = 0.25, np.arange(99), np.arange(99) / 7
    want = rows.copy()
    want["flag"], want["count"] = rows["count"] % 2 == 0, rows["count"] - 1
    want["mass"] += rows["half"]
    gpu(update, rows).join()
    assert rows.tobytes() == want.tobytes()


def test_narrow_numbers_print_as_their_own_type(capsys):
    @Gpu
    def show(h: np.float16, n: np.int8, flags: NDArray[np.bool_]) -> None:
        if GlobalIdx.x == 0:
            print(h, n - 1, np.uint8(n), flags[1])

    gpu(show, np.float16(0.1), np.int8(-5), np.array([False, True])).join()
    assert capsys.readouterr().out == "0.1 -6 251 True\n"
