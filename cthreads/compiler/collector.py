"""Pauses Python's garbage collector while the compiler is imported and run."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def no_collection() -> Iterator[None]:
    """IR is a mass of cycles that all live to the end, so collecting meanwhile only costs time.

    If the IR is out of reach by the end of the block, one collection then frees it all.
    """
    was_collecting = gc.isenabled()
    try:
        if was_collecting:  # if another thread has turned it off, that one turns it on again
            gc.disable()
        yield
    finally:
        if was_collecting:
            gc.enable()
