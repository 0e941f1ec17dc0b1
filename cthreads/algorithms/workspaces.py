"""Small scratch arrays that stay with a resident result, since a launch on the same arrays as an
earlier one costs the host far less.

Calls with different results never share one, so they may run on different threads.
"""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from cthreads.gpu import GpuArena, GpuScratch

MAX_KEPT = 64
"""For each arena."""
MAX_BYTES = 128 << 10
"""Work that needs more keeps the device busier than the host."""

_kept: WeakKeyDictionary[GpuArena, dict[object, GpuScratch]] = WeakKeyDictionary()


def workspace(arena: GpuArena, out: object, size: int, dtype: Any) -> GpuScratch:
    """It may hold what an earlier call left. One call must not ask twice for the same size."""
    if size * np.dtype(dtype).itemsize > MAX_BYTES:
        return arena.scratch(size, dtype)
    kept, key = _kept.setdefault(arena, {}), (id(out), size, dtype)
    if (found := kept.get(key)) is None or not found.is_valid:
        if len(kept) >= MAX_KEPT:
            kept.clear()
        found = kept[key] = arena.scratch(size, dtype)
    return found
