"""NumPy's small functions, for numbers of any one type. They are inlined."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np


def minimum(x: Any, y: Any) -> Any:
    """A NaN wins. Python's `min` keeps its first operand, so that one needs no test."""
    return np.where(y != y, y, min(x, y)) if isinstance(x, np.floating) else min(x, y)


def maximum(x: Any, y: Any) -> Any:
    return np.where(y != y, y, max(x, y)) if isinstance(x, np.floating) else max(x, y)


def fmin(x: Any, y: Any) -> Any:
    """A NaN loses."""
    return np.where(x != x, y, min(x, y)) if isinstance(x, np.floating) else min(x, y)


def fmax(x: Any, y: Any) -> Any:
    return np.where(x != x, y, max(x, y)) if isinstance(x, np.floating) else max(x, y)


def sign(x: Any) -> Any:
    if isinstance(x, np.complexfloating):
        return _direction(x)
    if isinstance(x, np.unsignedinteger):
        return min(x, 1)
    return 1 if x > 0 else -1 if x < 0 else abs(x)


def _direction(z: Any) -> Any:
    """The sign of a complex number. One infinite part decides it alone."""
    if np.isinf(z.real) != np.isinf(z.imag):
        along_real = np.isinf(z.real)
        unit = np.copysign(1, z.real if along_real else z.imag)
        return type(z)(complex(unit, 0) if along_real else complex(0, unit))
    step = 0.125 if abs(z) > 1e30 else 1.0  # so that its absolute value does not overflow
    x, y = z.real * step, z.imag * step
    size = np.hypot(x, y)
    return 0 if z == 0 else type(z)(complex(x / size, y / size))


def square(x: Any) -> Any:
    return x * x


def reciprocal(x: Any) -> Any:
    if isinstance(x, np.complexfloating):  # Smith's method, with NumPy's signs of zero
        if abs(x.imag) <= abs(x.real):
            ratio = x.imag / x.real
            size = x.real + x.imag * ratio
            return type(x)(complex(1 / size, -ratio / size))
        ratio = x.real / x.imag
        size = x.real * ratio + x.imag
        return type(x)(complex(ratio / size, -1 / size))
    return 1 / x if isinstance(x, np.floating) else 0 if x < -1 else 1 // x


def heaviside(x: Any, at_zero: Any) -> Any:
    return 1.0 if x > 0 else 0.0 if x < 0 else at_zero if x == 0 else x


def isposinf(x: Any) -> Any:
    return x == inf


def isneginf(x: Any) -> Any:
    return x == -inf


def integer_fmod(x: Any, y: Any) -> Any:
    """C's remainder, which has the sign of the dividend."""
    r = x % y
    return r - y if r != 0 and (x < 0) != (y < 0) else r
