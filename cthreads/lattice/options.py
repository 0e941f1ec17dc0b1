"""Checking the numbers that choose a field or a run."""

import numbers
import zlib
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


def count(value: object, name: str, limit: int = 1 << 31) -> int:
    """An integer in `range(limit)`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    if not 0 <= int(value) < limit:
        raise ValueError(f"{name} must be from 0 to {limit - 1}, not {value}")
    return int(value)


def real(value: object, name: str, most: float) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a real number, not {type(value).__name__}")
    if not 0 <= float(value) <= most:
        raise ValueError(f"{name} must be from 0 to {most:g}, not {value}")
    return float(value)


def complex_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    if (name := np.dtype(dtype).name) not in ("complex64", "complex128"):
        raise TypeError(f"dtype must be complex64 or complex128, not {name}")
    return np.dtype(name)


def random_key(seed: object, purpose: str) -> np.uint64:
    """One seed may serve for a field, its updates and a noise source: each gets its own numbers."""
    entropy = zlib.crc32(purpose.encode()), count(seed, "seed", 1 << 64)
    return np.uint64(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0])
