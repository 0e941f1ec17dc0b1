"""What `fast_math=True` puts in place of float32 functions: the driver's own instructions."""

from __future__ import annotations

from collections.abc import Callable

from cthreads.frontend.mathlib import exponentials, logarithms, native, powers, trigonometry
from cthreads.frontend.mathlib.floats import Real


def _sin(x: Real) -> Real:
    return native.sin(x)


def _cos(x: Real) -> Real:
    return native.cos(x)


def _tan(x: Real) -> Real:
    return native.tan(x)


def _exp(x: Real) -> Real:
    return native.exp(x)


def _exp2(x: Real) -> Real:
    return native.exp2(x)


def _log(x: Real) -> Real:
    return native.log(x)


def _log2(x: Real) -> Real:
    return native.log2(x)


def _log10(x: Real) -> Real:
    return native.log(x) * logarithms.LOG10_E


def _power(x: Real, y: Real) -> Real:
    return native.power(x, y)


def _rsqrt_cubed(x: Real) -> Real:
    inverse = native.rsqrt(x)
    return inverse * inverse * inverse


def _rsqrt(x: Real) -> Real:
    return native.rsqrt(x)


FAST: dict[Callable[..., Real], Callable[..., Real]] = {
    trigonometry.sin: _sin,
    trigonometry.cos: _cos,
    trigonometry.tan: _tan,
    exponentials.exp: _exp,
    exponentials.exp2: _exp2,
    logarithms.log: _log,
    logarithms.log2: _log2,
    logarithms.log10: _log10,
    powers.power: _power,
    powers.HALF_POWERS[-0.5]: _rsqrt,
    powers.HALF_POWERS[-1.5]: _rsqrt_cubed,
}
