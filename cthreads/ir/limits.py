"""The compiler's limits, well above real kernels. docs/kernels.md lists them."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from cthreads.mutex import RLock

MAX_NESTING = 256
"""Of branches, loops and calls together; each `elif` and `case` nests in the one before."""
MAX_EXPRESSION_DEPTH = 500
MAX_NODES = 200_000
"""Syntax nodes in a kernel, once its calls are inlined and its loops over tuples unrolled."""
MAX_PRIVATE_BYTES = 1 << 16

_FRAMES = 20 * (MAX_NESTING + MAX_EXPRESSION_DEPTH)
_lock = RLock()
_users = 0


@contextmanager
def deep_stack() -> Iterator[None]:
    """Room on Python's stack for anything within the limits, as the compiler recurses."""
    global _users
    with _lock:
        _users += 1
        if _users == 1:
            sys.setrecursionlimit(sys.getrecursionlimit() + _FRAMES)
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0 and sys.getrecursionlimit() > _FRAMES:
                sys.setrecursionlimit(sys.getrecursionlimit() - _FRAMES)
