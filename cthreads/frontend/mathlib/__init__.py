"""Mathematical functions, written in the kernel language."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cthreads.frontend.mathlib.native import Native

_floor, _sqrt, _pow = Native("floor"), Native("sqrt"), Native("pow")


def floor_divide(x: Any, y: Any) -> Any:
    return _floor(x / y)


def remainder(x: Any, y: Any) -> Any:
    return x - _floor(x / y) * y


def power(x: Any, y: Any) -> Any:
    return _pow(x, y)


def complex_abs(z: Any) -> Any:
    return _sqrt(z.real * z.real + z.imag * z.imag)


def complex_divide(z: Any, w: Any) -> Any:
    return z * w.conjugate() / (w.real * w.real + w.imag * w.imag)


def complex_power(z: Any, w: Any) -> Any:
    raise NotImplementedError


HALF_POWERS: dict[float, Callable[..., Any]] = {}
"""Quicker functions for `x ** c`, by the constant c."""
