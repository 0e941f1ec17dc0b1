"""Every real function that is measured: how a kernel spells it, its reference and its inputs."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Span = tuple[float, float]
BOUND = 4.0


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable[..., Any]
    reference: Callable[..., Array]
    """Takes and gives arrays of a wider type than the one being measured."""
    spans: tuple[Span, ...]
    """For each operand, where it is most often used. Its whole range is sampled besides."""
    bound: float = BOUND
    """In ULP. A bound of 0 means NumPy's very result in the same type."""
    extra: Callable[[np.random.Generator, Any, int], tuple[Array, ...]] | None = None
    """Operands that are hard for this function, given the type and how many."""
    least_size: Callable[..., Array] | None = None
    """Where given, smaller results have their error counted in the ULP of this size."""
    fast: bool = False
    """Whether `fast_math` changes it."""


def _erf_floor(x: Array) -> Array:
    """Just above the denormals, erf adds a denormal to x, which a device may flush."""
    info = np.finfo(x.dtype)
    may_flush = (np.abs(x) < 8 * info.tiny) & (x.dtype != np.float16)
    return np.where(may_flush, info.tiny / info.eps, 0.0)


def _special(python: Callable[[float], float], precise: str, at_pole: Any) -> Callable[..., Array]:
    """NumPy lacks these. `math` is wide enough for float32, and mpmath for float64."""

    def one(x: Any) -> Any:
        try:
            rough = python(float(x))
        except OverflowError:
            return np.copysign(np.inf, x)
        except ValueError:
            return at_pole(x)
        if isinstance(x, np.float64) or rough == 0 or not np.isfinite(rough + x) or abs(x) > 1e300:
            return rough
        with mpmath.workprec(90):
            value = getattr(mpmath, precise)(float(x)).real
            return np.longdouble(float(value)) + np.longdouble(float(value - float(value)))

    return lambda xs: np.array([one(x) for x in xs], xs.dtype)


def _ieee_remainder(xs: Array, ys: Array) -> Array:
    pairs = zip(xs.tolist(), ys.tolist(), strict=True)
    return np.array([np.nan if y == 0 or math.isinf(x) else math.remainder(x, y) for x, y in pairs])


def _right_angles(rng: np.random.Generator, dtype: Any, count: int) -> tuple[Array, ...]:
    """The floats nearest to multiples of pi / 2, and the nearest of all in each type."""
    multiples = np.rint(2 ** rng.uniform(0, 30, count)) * np.arccos(np.longdouble(0))
    nearest = [252.89820861816406, 16367173 * 2.0**72, 6381956970095103 * 2.0**797]
    return (np.concatenate([multiples, nearest]),)


def _finite_powers(rng: np.random.Generator, dtype: Any, count: int) -> tuple[Array, ...]:
    """Bases near 1, with exponents that take them anywhere in the range."""
    x = 2 ** (rng.uniform(-1, 1, count) * rng.choice([0.001, 0.6, 0.6, 4, 100], count))
    y = rng.uniform(-1, 1, count) * np.finfo(dtype).maxexp / np.log2(x)
    is_negative = rng.random(count) < 0.2
    return np.where(is_negative, -x, x), np.where(is_negative, np.rint(y), y)


def _near_multiples(rng: np.random.Generator, dtype: Any, count: int) -> tuple[Array, ...]:
    sizes = rng.choice([1, 1, 8 * float(np.finfo(dtype).tiny)], count)
    y = (rng.uniform(-3, 3, count) * sizes).astype(dtype).astype(float)
    return np.rint(2 ** rng.uniform(0, np.finfo(dtype).nmant + 4, count)) / 2 * y, y


def _whole_exp(rng: np.random.Generator, dtype: Any, count: int) -> tuple[Array, ...]:
    return (rng.uniform(-1.2, 1.2, count) * np.finfo(dtype).maxexp,)


def _half_power(exponent: float) -> Case:
    def function(x: Any) -> Any:
        return x**exponent

    def reference(x: Array) -> Array:
        return np.power(x, np.full_like(x, exponent))  # for a scalar 0.5, NumPy takes sqrt

    return Case(f"x ** {exponent}", function, reference, ((0, 4),), fast=exponent < 0)


_ONE, _WIDE, _POSITIVE, _TURN = (-1.0, 1.0), (-10.0, 10.0), (0.0, 4.0), (-math.pi, math.pi)
_TWO = (_WIDE, _WIDE)
_gamma = _special(math.gamma, "gamma", lambda x: np.nan if x else 1 / x)
_lgamma = _special(math.lgamma, "loggamma", lambda x: np.inf)

# fmt: off
CASES = (
    Case("x + y", lambda x, y: x + y, operator.add, _TWO, 0),
    Case("x - y", lambda x, y: x - y, operator.sub, _TWO, 0),
    Case("x * y", lambda x, y: x * y, operator.mul, _TWO, 0),
    Case("x / y", lambda x, y: x / y, operator.truediv, _TWO, 0),
    Case("x // y", lambda x, y: x // y, operator.floordiv, _TWO, 0, _near_multiples),
    Case("x % y", lambda x, y: x % y, operator.mod, _TWO, 0, _near_multiples),
    Case("x ** y", lambda x, y: x**y, np.power, (_POSITIVE, _WIDE), extra=_finite_powers,
         fast=True),
    *map(_half_power, (0.5, -0.5, 1.5, -1.5)),
    Case("sqrt", math.sqrt, np.sqrt, (_POSITIVE,)),
    Case("cbrt", math.cbrt, np.cbrt, (_WIDE,)),
    Case("hypot", math.hypot, np.hypot, _TWO),
    Case("exp", math.exp, np.exp, (_WIDE,), extra=_whole_exp, fast=True),
    Case("exp2", math.exp2, np.exp2, (_WIDE,), extra=_whole_exp, fast=True),
    Case("expm1", math.expm1, np.expm1, (_ONE,), extra=_whole_exp),
    Case("log", math.log, np.log, (_POSITIVE,), fast=True),
    Case("log(x, base)", math.log, lambda x, y: np.log(x) / np.log(y), (_POSITIVE, _POSITIVE)),
    Case("log2", math.log2, np.log2, (_POSITIVE,), fast=True),
    Case("log10", math.log10, np.log10, (_POSITIVE,), fast=True),
    Case("log1p", math.log1p, np.log1p, (_ONE,)),
    Case("logaddexp", np.logaddexp, np.logaddexp, _TWO, least_size=lambda x, y: np.ones_like(x)),
    Case("sin", math.sin, np.sin, (_TURN,), extra=_right_angles, fast=True),
    Case("cos", math.cos, np.cos, (_TURN,), extra=_right_angles, fast=True),
    Case("tan", math.tan, np.tan, (_ONE,), extra=_right_angles, fast=True),
    Case("asin", math.asin, np.arcsin, (_ONE,)),
    Case("acos", math.acos, np.arccos, (_ONE,)),
    Case("atan", math.atan, np.arctan, (_WIDE,)),
    Case("atan2", math.atan2, np.arctan2, _TWO),
    Case("degrees", math.degrees, np.degrees, (_WIDE,)),
    Case("radians", math.radians, np.radians, (_WIDE,)),
    Case("sinh", math.sinh, np.sinh, (_WIDE,), extra=_whole_exp),
    Case("cosh", math.cosh, np.cosh, (_WIDE,), extra=_whole_exp),
    Case("tanh", math.tanh, np.tanh, (_ONE,)),
    Case("asinh", math.asinh, np.arcsinh, (_ONE,)),
    Case("acosh", math.acosh, np.arccosh, ((1, 2),)),
    Case("atanh", math.atanh, np.arctanh, (_ONE,)),
    Case("erf", math.erf, _special(math.erf, "erf", None), ((-4, 4),), least_size=_erf_floor),
    Case("erfc", math.erfc, _special(math.erfc, "erfc", None), ((-2, 28),)),
    Case("gamma", math.gamma, _gamma, ((-40, 40),), extra=_whole_exp),
    Case("lgamma", math.lgamma, _lgamma, (_WIDE,), least_size=lambda x: 1.0 * (x < -2)),
    Case("fmod", math.fmod, np.fmod, _TWO, 0, _near_multiples),
    Case("remainder", math.remainder, _ieee_remainder, _TWO, 0, _near_multiples),
)
# fmt: on
