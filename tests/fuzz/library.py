"""The builtins and modules that a kernel sees when plain Python runs it."""

from __future__ import annotations

from functools import reduce
from types import SimpleNamespace

import numpy as np

from .fixed import STRONG, TYPES, WEAK, Number, Undecided, from_parts, literal, promote
from .memory import Array, Cells, zeroed

MAX_TRIPS = 2000


class Type:
    """`int`, `np.uint8` and the like."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, number: Number, imag: Number | None = None) -> Number:
        return number.to(self.name) if imag is None else from_parts(self.name, number, imag)


def _range(*bounds: Number) -> list[Number]:
    counters = range(*(bound.to("int").value for bound in bounds))
    if counters[MAX_TRIPS:]:
        raise Undecided("a long loop")
    return [Number("int", counter) for counter in counters]


def _extremum(beats):
    def pair(best: Number, other: Number) -> Number:
        type_ = promote(best.type, other.type)
        best, other = best.to(type_), other.to(type_)
        return other if beats(other, best) else best

    def extremum(*operands):
        if not (numbers := list(operands if operands[1:] else operands[0])):
            raise ValueError("an empty sequence")
        return reduce(pair, numbers)

    return extremum


def _rounding(function):
    """The result stays a float: kernels put `int(...)` around it."""
    return lambda x: Number(x.type, float(function(x.value)), x.is_literal)


def _sum(array: Array) -> Number:
    return sum(array, literal(0).to(promote(array.cells.type, "int")))


def strong_name(type_: Type) -> str:
    """`local` and `shared` make NumPy arrays, whose elements are never weak."""
    return STRONG.get(type_.name, type_.name)


NAMES = {
    **{name: Type(name) for name in WEAK},
    "np": SimpleNamespace(**{name: Type(name) for name in TYPES if name not in WEAK}),
    "math": SimpleNamespace(floor=_rounding(np.floor), ceil=_rounding(np.ceil)),
    "round": _rounding(np.rint),
    "len": lambda array: array.shape[0],
    "range": _range,
    "enumerate": lambda items: ((Number("int", k), item) for k, item in enumerate(items)),
    "reversed": lambda items: iter(items[::-1]),
    "min": _extremum(lambda x, y: x < y),
    "max": _extremum(lambda x, y: x > y),
    "sum": _sum,
    "local": lambda type_, shape: zeroed(Cells, strong_name(type_), shape),
}
