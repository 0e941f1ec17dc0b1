"""The dialect's primitives, as functions that the library's code can call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from cthreads.abi import Scalar
from cthreads.ir.primitives import PRIMITIVES
from cthreads.ir.types import F64, U32


@dataclass(frozen=True)
class Native:
    """Calling it in a kernel applies the primitive to operands of their common type."""

    name: str
    to: Scalar | None = None
    """The result's type, for a primitive that must be given one."""

    def __call__(self, *operands: Any) -> Any:
        return PRIMITIVES[self.name].meaning(*operands, *([self.to.dtype] if self.to else []))


fma, sqrt, rsqrt, mulhi = map(Native, ("fma", "sqrt", "rsqrt", "mulhi"))
floor, trunc, rint = map(Native, ("floor", "trunc", "rint"))
divide = Native("div")
"""Correctly rounded, unlike the library's float32 `/`, which is the driver's own division."""
isnan, isinf = Native("isnan"), Native("isinf")
low_word, high_word = Native("low_word", U32), Native("high_word", U32)
from_words = Native("from_words", F64)

# For float32 only, and only as accurate as Vulkan's table of precision says.
sin, cos, tan, exp, exp2 = map(Native, ("sin", "cos", "tan", "exp", "exp2"))
log, log2, power = map(Native, ("log", "log2", "pow"))
