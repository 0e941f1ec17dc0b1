"""How a call's arrays overlap, so that a derivative can copy them as one memory."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

_NONE_OVERLAP = "[]"


def overlaps_among(values: Sequence[Any]) -> str | None:
    """The argument `lang.derivatives.OVERLAPS` for a call's run-time values.

    It is None unless all that could overlap are ndarrays of one dtype.
    """
    arrays = {k: value for k, value in enumerate(values) if not np.isscalar(value)}
    if sum(hasattr(value, "__len__") for value in arrays.values()) < 2:
        return _NONE_OVERLAP
    arrays = {k: value for k, value in arrays.items() if hasattr(value, "__len__")}
    if not all(isinstance(value, np.ndarray) for value in arrays.values()):
        return None
    clusters: list[list[int]] = []
    for k, array in arrays.items():
        met = [c for c in clusters if any(np.may_share_memory(array, arrays[j]) for j in c)]
        clusters = [c for c in clusters if c not in met] + [
            sorted(j for c in (*met, [k]) for j in c)
        ]
    rows: list[list[int]] = []
    for cluster in (each for each in clusters if len(each) > 1):
        if (layouts := _layouts([arrays[k] for k in cluster])) is None:
            return None
        rows += ([k, cluster[0], *layout] for k, layout in zip(cluster, layouts, strict=True))
    return json.dumps(rows)


def _layouts(arrays: Sequence[NDArray[Any]]) -> list[list[int]] | None:
    """For each, its offset and strides in elements, or nothing if they are all one array."""
    start, size = min(byte_bounds(array)[0] for array in arrays), arrays[0].itemsize
    in_bytes = [[array.ctypes.data - start, *array.strides] for array in arrays]
    if len({array.dtype for array in arrays}) > 1 or any(n % size for row in in_bytes for n in row):
        return None
    if all(
        row == in_bytes[0] and a.shape == arrays[0].shape
        for row, a in zip(in_bytes, arrays, strict=True)
    ):
        return [[] for _ in arrays]
    return [[n // size for n in row] for row in in_bytes]
