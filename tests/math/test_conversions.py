"""Every conversion rounds once, to the nearest even, as NumPy's does."""

import numpy as np
import pytest
from math_support import assert_same, columns
from numpy.typing import NDArray

from benchmarks.accuracy import T, on_device, special_values
from cthreads.gpu import GlobalIdx, Gpu, ThreadIdx, gpu, local, shared


def pair(source, target):
    name = f"{source.__name__}-{target.__name__}"
    return pytest.param(source, target, marks=pytest.mark.needs(source, target), id=name)


NARROWINGS = [
    pair(np.float32, np.float16),
    pair(np.float64, np.float16),
    pair(np.float64, np.float32),
]
FROM_INTEGERS = [
    pair(source, target)
    for source in (np.int32, np.uint32, np.int64, np.uint64)
    for target in (np.float16, np.float32, np.float64)
]


def floats_near_ties(source, target):
    """Midpoints between neighbours of `target`, its overflow too, and numbers beside them."""
    rng, info = np.random.default_rng(0), np.finfo(target)
    below = np.abs(np.frombuffer(rng.bytes(500 * info.dtype.itemsize), target))
    below = below[np.isfinite(below) & (below < info.max)]
    ties = below.astype(source) + np.spacing(below).astype(source) / 2
    ends = [
        float(info.max) + 2.0 ** (info.maxexp - info.nmant - 2),
        float(info.smallest_subnormal) / 2,
    ]
    ties = np.append(ties, np.array(ends, source))
    nudges = [2.0**-k for k in (info.nmant + 4, 22, 30, np.finfo(source).nmant)]
    near = [ties * source(1 + sign * nudge) for nudge in nudges for sign in (1, -1)]
    return np.concatenate([ties, -ties, *near, special_values(source)])


def integers_near_ties(source, target):
    digits, info = np.finfo(target).nmant + 1, np.iinfo(source)
    ties = [
        (2**digits + odd) << shift
        for shift in range(info.bits - digits)
        for odd in (1, 3, 2**digits - 1)
    ]
    near = [sign * (tie + step) for tie in ties for step in (-1, 0, 1) for sign in (1, -1)]
    fitting = [n for n in near if info.min <= n <= info.max]
    return np.array([0, 1, info.min, info.max, *fitting], source)


def converted(x, target):
    with np.errstate(all="ignore"):
        return x.astype(target)


@pytest.mark.parametrize(("source", "target"), NARROWINGS + FROM_INTEGERS)
def test_a_conversion_rounds_once(source, target):
    near_ties = floats_near_ties if issubclass(source, np.floating) else integers_near_ties
    x = near_ties(source, target)
    (got,) = columns(lambda v: (target(v),), x, dtype=target, launch=on_device, count=1)
    assert_same(got, converted(x, target), x)


@pytest.mark.parametrize("workaround", [{}, {"drops_narrowings": True}], ids=["own", "hidden"])
@pytest.mark.parametrize(("wide", "narrow"), NARROWINGS)
@pytest.mark.needs(max_bindings=5)
def test_a_narrowing_that_is_widened_again_still_rounds(wide, narrow, workaround, compile_for):
    compile_for(**workaround)

    @Gpu
    def routes(n: int, x: NDArray[T], spare: np.ndarray, out: NDArray[T]) -> None:
        i = GlobalIdx.x
        v = x[i]
        out[0, i] = narrow(v)
        out[1, i] = narrow(v) if n > 0 else narrow(1)
        out[2, i] = -narrow(-v)
        chosen = narrow(0)
        if n > 1:
            spare[1, i] = 1
            chosen = narrow(v)
        out[3, i] = chosen
        carried = narrow(v)
        for _ in range(n - 62):
            out[4, i] = carried
            carried = narrow(x[i])
        spare[0, i] = v
        out[5, i] = spare[0, i]
        mine, ours = local(narrow, 4), shared(narrow, 64)
        mine[n & 3] = v
        out[6, i] = mine[n & 3]
        ours[ThreadIdx.x] = v
        out[7, i] = ours[ThreadIdx.x]
        out[8, i] = v - narrow(v)
        out[9, i] = v == narrow(v)
        out[10, i] = narrow(v) * narrow(v)
        out[11, i] = narrow(v * v)
        out[12, i] = abs(narrow(v))
        out[13, i] = narrow(v) + narrow(0.3)
        out[14, i] = narrow(v) < narrow(v * 1.00000012)
        out[15, i] = narrow(v) / narrow(3)

    x = np.random.default_rng(0).uniform(0.1, 100, 64).astype(wide)
    out = np.zeros((16, 64), wide)
    gpu(routes, 64, x, np.zeros((2, 64), narrow), out).join()
    rounded = x.astype(narrow)
    expected = [*[rounded] * 8, x - rounded, x == rounded, rounded * rounded, narrow(x * x)]
    expected += [rounded, rounded + narrow(0.3), rounded < narrow(x * 1.00000012), rounded / 3]
    assert [k for k, row in enumerate(expected) if (out[k] != row).any()] == []


@pytest.mark.parametrize(("wide", "narrow"), NARROWINGS)
def test_a_lone_narrowing_is_not_dropped(wide, narrow):
    x = np.random.default_rng(0).uniform(0.1, 100, 64).astype(wide)
    (got,) = columns(lambda v: (narrow(v),), x, launch=on_device, count=1)
    assert_same(got, x.astype(narrow).astype(wide), x)


@pytest.mark.parametrize(
    ("middle", "last"),
    [
        pair(np.float32, np.int32),
        pair(np.float32, np.float64),
        pair(np.float16, np.float32),
        pair(np.float16, np.int32),
    ],
)
def test_an_integer_keeps_the_rounding_of_the_float_that_it_passed_through(middle, last):
    x = np.arange(64, dtype=np.int32) + 2 ** (np.finfo(middle).nmant + 3)
    (got,) = columns(lambda n: (last(middle(n)),), x, dtype=last, launch=on_device, count=1)
    np.testing.assert_array_equal(got, x.astype(middle).astype(last))


@pytest.mark.needs(np.int64, np.float64)
@pytest.mark.parametrize("source", [np.int64, np.uint64])
def test_a_long_integer_rounds_twice_by_way_of_float64(source):
    @Gpu
    def routes(n: int, x: np.ndarray, out: NDArray[np.float32], wide: NDArray[np.float64]) -> None:
        i = GlobalIdx.x
        if i < n:
            v = np.float64(x[i])
            mine = local(np.float64, 2)
            mine[1] = v
            out[0, i] = v
            out[1, i] = mine[1]
            out[2, i] = -np.float32(-v)
            out[3, i] = v if n > 1 else np.float64(1)
            out[4, i] = v * 1.0
            wide[i] = v

    x = np.concatenate([integers_near_ties(source, each) for each in (np.float32, np.float64)])
    out, wide = np.zeros((5, len(x)), np.float32), np.zeros(len(x))
    gpu(routes, len(x), x, out, wide, grid=len(x)).join()
    assert_same(wide, x.astype(np.float64), x)
    assert (wide.astype(np.float32) != x.astype(np.float32)).any()
    for row in out:
        assert_same(row, wide.astype(np.float32), x)


@pytest.mark.needs(np.float64, np.float16)
def test_two_narrowings_round_twice():
    x = floats_near_ties(np.float64, np.float16)
    (got,) = columns(lambda v: (np.float32(v),), x, dtype=np.float16, launch=on_device, count=1)
    assert_same(got, converted(converted(x, np.float32), np.float16), x)


@pytest.mark.parametrize(("wide", "narrow"), NARROWINGS[:2])
def test_every_half_is_widened_exactly(wide, narrow):
    x = np.arange(1 << 16, dtype=np.uint16).view(narrow)
    (got,) = columns(lambda v: (v,), x, dtype=wide, launch=on_device, count=1)
    assert_same(got, converted(x, wide), x)
