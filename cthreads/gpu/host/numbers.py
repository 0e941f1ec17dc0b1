"""Python numbers as kernel numbers: floats round, and nothing else is changed to fit.

An error's text continues a sentence whose subject the caller knows: "... must be an int".
"""

from __future__ import annotations

import math
import operator
import reprlib
import struct
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from cthreads.abi import INT, Scalar
from cthreads.errors import GpuArgumentRangeError, GpuArgumentTypeError, GpuInvalidArgument

INT_MAX = INT.limits[1]

Real = bool | int | float
Converter = Callable[[Any], Real]
E = TypeVar("E", bound=GpuInvalidArgument)

# The least magnitude that rounds to infinity, by size in bytes.
_OVERFLOW = {2: 65520.0, 4: 2.0**128 - 2.0**103, 8: math.inf}


def about(subject: str, error: E) -> E:
    """The same error, with its subject in front."""
    return type(error)(f"{subject} {error.detail}")


def wrong_type(wanted: str, value: object) -> GpuArgumentTypeError:
    is_plain = isinstance(value, int | float | complex | str | bytes)
    shown = "None" if value is None else type(value).__name__
    return GpuArgumentTypeError(
        f"must be {wanted}, not {shown}" + (f" {reprlib.repr(value)}" if is_plain else "")
    )


def out_of_range(value: int, type_: Scalar) -> GpuArgumentRangeError:
    shown = value if value.bit_length() < 256 else f"an integer of {value.bit_length()} bits"
    low, high = type_.limits
    return GpuArgumentRangeError(f"is {shown}, which does not fit {type_} ({low} to {high})")


def _kind(value: object) -> str:
    """NumPy's kind letter for one of its scalars, "array" for an array, and else nothing."""
    if getattr(value, "ndim", 0) or getattr(value, "mask", False):
        return "array"
    return getattr(getattr(value, "dtype", None), "kind", "")


@cache
def converter(type_: Scalar) -> Converter:
    """What checks a value for a type that is not complex, and makes it safe to pack."""
    if type_.kind == "f":
        return _float_converter(type_)
    low, high = type_.limits
    wanted = "a bool" if type_.kind == "b" else "an integer"

    def to_integer(value: Any) -> int:
        if type(value) is not int:
            kind = _kind(value)
            if kind == "array":
                raise wrong_type(wanted, value)
            try:
                value = int(value) if kind == "b" else operator.index(value)
            except TypeError:
                raise wrong_type(wanted, value) from None
        if low <= value <= high:
            return value  # type: ignore[no-any-return]
        raise wrong_type(wanted, value) if type_.kind == "b" else out_of_range(value, type_)

    return to_integer


def _float_converter(type_: Scalar) -> Converter:
    limit = _OVERFLOW[type_.size]

    def to_float(value: Any) -> float:
        number = value if type(value) is float else _real(value)
        if -limit < number < limit or number != number:
            return number
        return math.copysign(math.inf, number)

    def to_half(value: Any) -> float:
        """Rounded here, since it may travel as a float32, and rounding twice can differ."""
        return float(struct.unpack("e", struct.pack("e", to_float(value)))[0])

    return to_half if type_.size == 2 else to_float


def _real(value: Any, wanted: str = "a real number") -> float:
    is_number = hasattr(value, "__float__") or hasattr(value, "__index__")
    if not is_number or _kind(value) not in ("", "b", "i", "u", "f"):
        raise wrong_type(wanted, value)
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
    except (TypeError, ValueError):
        raise wrong_type(wanted, value) from None


def to_complex(value: Any) -> complex:
    is_complex = isinstance(value, complex) or _kind(value) == "c"
    return complex(value if is_complex else _real(value, "a complex number"))


def integers_in(shape: Any, subject: str) -> tuple[int, ...]:
    """The lengths of a shape that is given as an int or a tuple."""
    given = shape if isinstance(shape, tuple | list) else (shape,)
    try:
        if bool in map(type, given):
            raise TypeError
        return tuple(map(operator.index, given))
    except TypeError:
        raise GpuArgumentTypeError(
            f"the shape of {subject} must be an int or a tuple of ints, not {shape!r}"
        ) from None
