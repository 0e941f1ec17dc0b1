"""How the types of numbers combine.

The rules are NumPy 2's, except that nothing becomes float64 unless an operand has 64 bits. Python's
own types are weak. A weak float64 is the `float` that `math` gives for a float64.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from cthreads.abi import FLOAT, INT, Scalar

RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


@cache
def promote(a: Scalar, b: Scalar) -> Scalar:
    if a.weak == b.weak:
        if a.weak:
            top = max(a, b, key=lambda type_: (RANKS[type_.kind], type_.size))
            is_double = top.kind == "c" and 8 in (a.part.size, b.part.size)
            return complex_of(Scalar("float64", weak=True)) if is_double else top
        result = Scalar(np.result_type(a.dtype, b.dtype).name)
        if result.kind in "fc" and result.part.size == 8 > max(a.part.size, b.part.size):
            return Scalar("complex64" if result.kind == "c" else "float32")
        return result
    weak, strong = (a, b) if a.weak else (b, a)
    if RANKS[weak.kind] <= RANKS[strong.kind]:
        return strong
    if weak.kind == "i":
        return INT
    is_double = strong.part.size == 8 or (weak.part.size == 8 and strong.kind != "f")
    real = Scalar("float64") if is_double else Scalar("float32")
    return complex_of(real) if weak.kind == "c" else real


def inexact(type_: Scalar) -> Scalar:
    """The type of `x / y` and of `sqrt(x)`."""
    return promote(type_, FLOAT)


def is_double_in_numpy(operands: Sequence[Scalar]) -> bool:
    """Whether NumPy's arithmetic on these types has 64-bit floats where a kernel's has 32."""
    numpys = [type_ for type_ in operands if not type_.weak]
    has_float = any(type_.kind in "fc" for type_ in numpys)
    return not has_float or any(type_.kind in "iu" and type_.size >= 4 for type_ in numpys)


def complex_of(real: Scalar) -> Scalar:
    return Scalar("complex128" if real.size == 8 else "complex64", real.weak)


def strong(type_: Scalar) -> Scalar:
    return Scalar(type_.dtype)


def widening(type_: Scalar) -> str:
    """The conversion that a message suggests for an integer type of at most 32 bits."""
    return "int" if type_.size < 4 else "np.uint64" if type_.kind == "u" else "np.int64"
