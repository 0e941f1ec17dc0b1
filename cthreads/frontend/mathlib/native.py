"""The dialect's primitives, as functions that the library's code can call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from cthreads.ir.primitives import PRIMITIVES


@dataclass(frozen=True)
class Native:
    """Calling it in a kernel applies the primitive to operands of their common type."""

    name: str

    def __call__(self, *operands: Any) -> Any:
        return PRIMITIVES[self.name].meaning(*operands)
