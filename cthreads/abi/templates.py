"""Templates: Python values with holes, for what a whole function returns or passes to a call.

A template is JSON, and the operands of its step fill the holes in order:

    ["constant", value]             None, a bool, a number or a string
    ["number", dtype, is_pythons]   one operand, or two for a complex number
    ["array"]                       one operand, a handle
    ["numbers", are_pythons]        one operand, the handle of a vector that becomes a list
    ["object", n]                   the schedule's n-th Python object
    ["tuple", n or null, items...]  with the class of a named tuple as an object
    ["struct", n, [name, item]...]  a new instance of the class that is the n-th object
    ["list", items...]
    ["dict", [key, item]...]
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any


def filled(
    template: Sequence[Any],
    operands: Iterator[Any],
    objects: Sequence[Any],
    as_number: Callable[[Any], Any],
    as_array: Callable[[Any], Any],
) -> Any:
    """The value that a template stands for. The two functions convert its operands."""

    def fill(part: Sequence[Any]) -> Any:
        # If it called itself, it would be a cycle, and keep the operands' memory until collected.
        return filled(part, operands, objects, as_number, as_array)

    match template:
        case ["constant", value]:
            return value
        case ["number", dtype, is_pythons]:
            return _number(dtype, is_pythons, lambda: as_number(next(operands)))
        case ["array"]:
            return as_array(next(operands))
        case ["numbers", are_pythons]:
            return _numbers(are_pythons, as_number(next(operands)))
        case ["object", number]:
            return objects[number]
        case ["tuple", cls, *items]:
            values = map(fill, items)
            return tuple(values) if cls is None else tuple.__new__(objects[cls], values)
        case ["struct", cls, *fields]:
            struct = object.__new__(objects[cls])
            for name, item in fields:
                object.__setattr__(struct, name, fill(item))
            return struct
        case ["list", *items]:
            return list(map(fill, items))
    return {key: fill(item) for key, item in template[1:]}


def _number(dtype: str, is_pythons: bool, next_part: Callable[[], Any]) -> Any:
    import numpy as np  # this package loads without it

    value = complex(next_part(), next_part()) if dtype.startswith("complex") else next_part()
    number = np.dtype(dtype).type(value)
    return number.item() if is_pythons else number


def _numbers(are_pythons: bool, vector: Any) -> list[Any]:
    import numpy as np

    array = np.atleast_1d(vector)
    return list(array.tolist() if are_pythons else array)
