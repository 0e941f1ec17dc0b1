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
        x = x * 0.125 if abs(x) > 1e30 else x  # lest its size overflow
        return 0 if x == 0 else x / abs(x)
    if isinstance(x, np.unsignedinteger):
        return min(x, 1)
    return 1 if x > 0 else -1 if x < 0 else abs(x)


def square(x: Any) -> Any:
    return x * x


def reciprocal(x: Any) -> Any:
    return 1 / x if isinstance(x, np.inexact) else 0 if x < -1 else 1 // x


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
