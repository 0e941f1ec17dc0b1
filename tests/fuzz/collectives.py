"""Atomics and subgroup operations for the plain Python run.

A device chooses the order of a sum or a minimum, so one whose order matters is `Undecided`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import partial, reduce

from .fixed import BOOLS, FLOATS, PARTS, Number, Undecided, from_parts, promote, wrap
from .memory import Array, Cells, Clock
from .samples import DIGITS


def _require_exact_sum(terms: list[float], type_: str) -> None:
    """Raises `Undecided` unless every partial sum, in any order, is exact."""
    if terms and all(repr(term) == "-0.0" for term in terms):
        raise Undecided("a sum may start from either zero")
    finite = [Fraction(term) for term in terms if math.isfinite(term)]
    scale = max((term.denominator for term in finite), default=1)
    size = sum(map(abs, finite))
    if size * scale > 2 ** DIGITS[type_] or scale > 2**100:
        raise Undecided("the order of a sum matters")


def _sum(numbers: list[Number], type_: str) -> Number:
    if type_ in PARTS:
        part = PARTS[type_]
        real, imag = _sum([z.real for z in numbers], part), _sum([z.imag for z in numbers], part)
        return from_parts(type_, real, imag)
    values = [number.value for number in numbers]
    if type_ in FLOATS:
        _require_exact_sum(values, type_)
        return Number(type_, sum(values, 0.0))
    type_ = "int" if type_ in BOOLS else type_
    return Number(type_, wrap(sum(values), type_))


def _extremum(choose: Callable, x: float, y: float) -> float:
    if x != x or y != y:
        return math.nan
    if x == y and repr(x) != repr(y):
        raise Undecided("either zero may win")
    return choose(x, y)


_ON_VALUES = {
    "min": partial(_extremum, min),
    "max": partial(_extremum, max),
    "and_": operator.and_,
    "or_": operator.or_,
    "xor": operator.xor,
    "exchange": lambda old, new: new,
    "store": lambda old, new: new,
    "load": lambda old: old,
}


class Atomics:
    """What a kernel sees as `atomic`."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._float_sums: dict[tuple[Cells, int], tuple[list[float], set]] = {}
        """For each element, its terms and the invocations that added them."""

    def __getattr__(self, kind: str) -> Callable[..., Number]:
        return partial(self._apply, kind)

    def _apply(self, kind: str, array: Array, index, *operands: Number) -> Number:
        cells, at = array.cells, int(array.select(index))
        values = [operand.to(cells.type).value for operand in operands]
        if kind == "add":
            change = partial(self._add, cells, at)
        elif kind == "compare_exchange":
            change = _compare_exchange
        else:
            change = _ON_VALUES[kind]
        return Number(cells.type, cells.update(at, lambda old: change(old, *values)))

    def _add(self, cells: Cells, at: int, old: float, term: float) -> float:
        if cells.type in FLOATS:
            terms, invocations = self._float_sums.setdefault((cells, at), ([old], set()))
            terms.append(term)
            invocations.add(self._clock.invocation)
        return (Number(cells.type, old) + Number(cells.type, term)).value

    def require_exact_sums(self) -> None:
        for (cells, _), (terms, invocations) in self._float_sums.items():
            if len(invocations) > 1:
                _require_exact_sum(terms, cells.type)


def _compare_exchange(old: float, expected: float, new: float) -> float:
    if old != old and expected != expected:
        raise Undecided("two NaNs may or may not have the same bits")
    return new if repr(old) == repr(expected) else old


def across_lanes(calls: dict[int, list], size: int) -> dict[int, Number | tuple[Number, ...]]:
    """The results of one subgroup operation. `calls` has its name and operands, in lane order."""
    (name,) = {call[0] for call in calls.values()}
    # `a < b < c` may give Python's bool in one lane, and NumPy's in another.
    type_ = reduce(promote, (call[1].type for call in calls.values()))
    numbers = {lane: call[1].to(type_) for lane, call in calls.items()}

    def source(lane: int) -> int:
        wanted = calls[lane][2].to("int").value % size if calls[lane][2:] else 0
        return wanted if wanted in calls else lane

    def sum_below(stop: int) -> Number:
        return _sum([number for lane, number in numbers.items() if lane < stop], type_)

    mask = sum(1 << lane for lane, number in numbers.items() if number)
    match name:
        case "shuffle" | "broadcast":
            return {lane: Number(type_, numbers[source(lane)].value) for lane in calls}
        case "inclusive_sum":
            return {lane: sum_below(lane + 1) for lane in calls}
        case "exclusive_sum":
            return {lane: sum_below(lane) for lane in calls}
        case "sum":
            result = sum_below(size)
        case "min" | "max":
            result = Number(type_, reduce(_ON_VALUES[name], (n.value for n in numbers.values())))
        case "any" | "all":
            result = Number("bool", {"any": any, "all": all}[name](numbers.values()))
        case "ballot":
            result = Number("uint64", mask)
        case "ballot_words":
            result = tuple(Number("uint32", wrap(mask >> 32 * k, "uint32")) for k in range(4))
    return dict.fromkeys(calls, result)
