"""`ast.parse` for a program with threads."""

import ast
from typing import Any

from cthreads.mutex import lock_of

_RETRIES = 5


def parse(text: str, mode: str = "exec") -> Any:
    """Python 3.11 counts a tree's depth in one variable for all threads.

    So a parse raises `SystemError` if a garbage collection lets another begin in the middle of it.
    The lock keeps ours apart, and the retries outlast those of other libraries.
    """
    with lock_of(parse):
        for _ in range(_RETRIES):
            try:
                return ast.parse(text, mode=mode)
            except SystemError:
                continue
        return ast.parse(text, mode=mode)
