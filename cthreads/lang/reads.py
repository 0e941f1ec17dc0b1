"""The one door through which the front end reads Python objects."""

from __future__ import annotations

import operator
from typing import Any

MAX_CONSTANT_ITEMS = 1 << 14
"""The longest list or array that a kernel may read as a constant."""


class Reader:
    def truth(self, obj: object) -> bool:
        return bool(obj)

    def compare(self, name: str, left: object, right: object) -> bool:
        return bool(getattr(operator, name)(left, right))

    def class_of(self, obj: object) -> type:
        return type(obj)

    def is_subclass(self, cls: type, base: Any) -> bool:
        return issubclass(cls, base)
