"""Float division is correctly rounded over the whole range, whichever way a driver gets there."""

import random
from fractions import Fraction

import numpy as np
import pytest
from math_support import assert_same, columns, combinations
from numpy.typing import NDArray

from benchmarks.accuracy import FLOATS, T, mapped, on_device, special_values
from cthreads.abi import PROFILES
from cthreads.compiler import pipeline
from cthreads.gpu import GlobalIdx, Gpu, simulate
from cthreads.ir.primitives import PRIMITIVES
from cthreads.passes.lower_division import LowerDivisionPass

WIDE = [np.float32, np.float64]


def hard_pairs(dtype, count):
    """Quotients as near to a midpoint as they can be: `x * 2**k = midpoint * y + small`."""
    rng, digits = random.Random(0), np.finfo(dtype).nmant + 1
    pairs = []
    while len(pairs) < count:
        y = (
            rng.choice(
                [rng.randrange(2 ** (digits - 1), 2**digits), 2**digits - rng.randint(1, 99)]
            )
            | 1
        )
        modulus, small = 2 ** (digits + rng.randrange(2)), rng.choice([-3, -1, 1, 3])
        midpoint = -small * pow(y, -1, modulus) % modulus | 2**digits
        x = (midpoint * y + small) // modulus
        if x < 2**digits:
            pairs.append((x, y))
    return np.array(pairs, dtype).T


def operands(dtype, count=2000):
    """Special values, any bits, exact and nearly tied quotients, and results near both limits."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    whole = rng.integers(1, 2 ** ((info.nmant + 1) // 2), (2, count)).astype(dtype)
    fractions = rng.uniform(1, 2, (2, count)).astype(dtype)
    exact, hard = np.array([whole[0] * whole[1], whole[1]]), hard_pairs(dtype, count)

    def moved(pairs, low, high):
        """With the quotient's exponent about between these, and the divisor's anywhere."""
        divisor = rng.integers(info.minexp, info.maxexp, count)
        exponents = np.array([divisor + rng.integers(low, high, count), divisor], np.int32)
        return np.ldexp(np.frexp(pairs)[0], exponents) * rng.choice([-1, 1], (2, count)).astype(
            dtype
        )

    with np.errstate(all="ignore"):
        groups = [
            combinations(special_values(dtype), 2),
            np.frombuffer(rng.bytes(2 * count * info.dtype.itemsize), dtype).reshape(2, count),
            exact,
            hard,
            fractions,
            *(moved(pairs, info.minexp, info.maxexp) for pairs in (exact, hard)),
            moved(fractions, info.maxexp - 2, info.maxexp + 2),
            moved(fractions, info.minexp - info.nmant - 2, info.minexp + 2),
            moved(fractions, info.minexp - 3, info.minexp),
        ]
    return np.concatenate(groups, axis=1)


def assert_quotients(got, x, y):
    """A device may read a denormal operand as zero."""
    with np.errstate(all="ignore"):
        expected = x / y
        if x.dtype != np.float16:
            top, bottom = (np.where(np.abs(v) < np.finfo(v.dtype).tiny, v * 0, v) for v in (x, y))
            flushed = top / bottom
            is_flushed = (got == flushed) | (np.isnan(got) & np.isnan(flushed))
            expected = np.where(is_flushed, flushed, expected)
    assert_same(got, expected, x, y)


@pytest.fixture(params=["own profile", "unknown driver"])
def any_profile(request, compile_for):
    """Run as on this driver, and again as on one whose division must be corrected the long way."""
    if request.param == "unknown driver":
        compile_for(divides_exactly=(), refines_reciprocals=())


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_quotient_is_numpys(dtype, needs, any_profile):
    needs(dtype)
    x, y = operands(dtype)
    assert_quotients(mapped(lambda a, b: a / b, x, y), x, y)


@pytest.mark.parametrize("dtype", WIDE)
def test_a_constant_divisor_is_no_different(dtype, needs, any_profile):
    needs(dtype)
    info = np.finfo(dtype)
    sizes = [255, 49, 0.1, 2 - info.eps, 0.25, info.max, info.tiny, 2 / info.tiny, 0, np.inf]
    divisors = (*map(float, sizes), -3.0, -0.0)
    x = np.concatenate([np.arange(256, dtype=dtype), operands(dtype, 100)[0]])
    got = columns(lambda v: [v / d for d in divisors], x, launch=on_device, count=len(divisors))
    for row, divisor in zip(got, divisors, strict=True):
        assert_quotients(row, x, np.full_like(x, divisor))


@pytest.mark.parametrize("dtype", WIDE)
def test_an_integer_over_a_constant_is_no_different(dtype, needs, any_profile):
    needs(dtype)
    divisors = (255.0, -49.0, 1e-14, 1e14, 1e-35, 0.0)
    n = np.append(np.arange(-256, 256), np.random.default_rng(0).integers(-(2**31), 2**31, 2000))
    n = n.astype(np.int32)
    got = columns(
        lambda v: [dtype(v) / d for d in divisors], n, dtype=dtype, launch=on_device, count=6
    )
    for row, divisor in zip(got, divisors, strict=True):
        assert_quotients(row, n.astype(dtype), np.full(len(n), divisor, dtype))


@pytest.mark.parametrize("dtype", WIDE)
def test_what_stands_on_division_is_exact_too(dtype, needs):
    needs(dtype)

    def derived(x, y):
        ratio = complex(x, x) / complex(y, 0)
        return int(x / y), x // y, x % y, ratio.imag, np.divide(x, y), np.reciprocal(y), y**-1

    whole, y = combinations(np.arange(1, 120, dtype=dtype), 2)
    got = columns(derived, whole * y, y, launch=on_device, count=7)
    np.testing.assert_array_equal(got, [whole, whole, 0 * whole, whole, whole, 1 / y, 1 / y])


@pytest.mark.parametrize("dtype", WIDE)
def test_a_zero_that_only_the_driver_can_foresee_divides_like_any_other(dtype, needs):
    needs(dtype)

    @Gpu(block=4)
    def divide(x: NDArray[T], out: NDArray[T]) -> None:
        i, zero = GlobalIdx.x, dtype(len(x[:0]))
        out[0, i], out[1, i], out[2, i] = zero / x[i], x[i] / zero, zero / zero

    x, out = np.array([0, np.nan, -1, np.inf], dtype), np.zeros((3, 4), dtype)
    on_device(divide, x, out, grid=4)
    with np.errstate(all="ignore"):
        assert_same(out.ravel(), np.concatenate([0 / x, x / 0, x * np.nan]))


def fused(a, b, c):
    """`a * b + c`, rounded once, in rational numbers."""
    a, b, c = np.broadcast_arrays(a, b, c)
    result = np.array(a * b + c)
    for k in np.flatnonzero(np.isfinite(a) & np.isfinite(b) & np.isfinite(c)):
        if exact := Fraction(float(a.flat[k])) * Fraction(float(b.flat[k])) + Fraction(
            float(c.flat[k])
        ):
            result.flat[k] = nearest(exact, a.dtype)
    return result


def nearest(number, dtype):
    info = np.finfo(dtype)
    exponent = abs(number.numerator).bit_length() - number.denominator.bit_length()
    exponent -= abs(number) < Fraction(2) ** exponent
    unit = max(exponent, info.minexp) - info.nmant
    return np.copysign(
        np.ldexp(dtype.type(round(number / Fraction(2) ** unit)), unit), -1 if number < 0 else 1
    )


def loose_division(ulps):
    """As far off as Vulkan allows, and zero for a divisor whose reciprocal is denormal."""

    def divide(x, y):
        q = x / y
        for _ in range(abs(ulps)):
            q = np.where(
                np.isfinite(q) & (q != 0), np.nextafter(q, q * q.dtype.type(2 * (ulps > 0))), q
            )
        return np.where(np.abs(y) > 1 / np.finfo(y.dtype).tiny, 0 * q, q)

    return divide


@pytest.mark.parametrize(
    ("dtype", "ulps", "fuses", "refined"),
    [
        *((dtype, ulps, False, ()) for dtype in WIDE for ulps in (-3, 3)),
        *((dtype, 3, True, ()) for dtype in WIDE),
        (np.float32, 0, True, PROFILES["nvidia"].refines_reciprocals),
    ],
)
def test_the_lowering_is_right_on_a_model_of_a_driver(dtype, ulps, fuses, refined, monkeypatch):
    """The interpreter runs the lowered code, with the worst arithmetic that it is meant for."""
    lower = pipeline.lower_for_simulation

    def lower_division_too(*args, **options):
        lowered = lower(*args, **options)
        pipeline.run_passes(lowered.module, [LowerDivisionPass(refined=refined)])
        calls.append(lowered)
        return lowered

    calls = []
    monkeypatch.setattr(pipeline, "lower_for_simulation", lower_division_too)
    monkeypatch.setitem(vars(PRIMITIVES["native_div"]), "meaning", loose_division(ulps))
    if fuses:
        monkeypatch.setitem(vars(PRIMITIVES["fma"]), "meaning", fused)
    x, y = operands(dtype, 150 if fuses else 2000)
    with np.errstate(all="ignore"):
        got = mapped(lambda a, b: a / b, x, y, launch=simulate)
        assert calls
        assert_same(got, x / y, x, y, may_flush=False)
