"""Random numbers for kernels: Philox 4x32-10, by Salmon, Moraes, Dror and Shaw (SC 2011).

There is no state. Each number is a function of a seed, an index and a stream, so invocations need
not cooperate and any launch can be repeated. The functions also run as plain Python.
"""

import math
from typing import Any

import numpy as np

__all__ = ["bits", "normal", "normal4", "philox", "uniform", "uniform4"]

Words = tuple[np.uint32, np.uint32, np.uint32, np.uint32]
Floats = tuple[np.float32, np.float32, np.float32, np.float32]

_ROUNDS = tuple(range(10))
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_FRACTION_BITS = 24


def _halves(number: Any) -> tuple[np.uint32, np.uint32]:
    """The low and high words, in two's complement. Only a 64-bit number takes 64-bit arithmetic."""
    if isinstance(number, tuple):
        low, high = number
        return np.uint32(low), np.uint32(high)
    if isinstance(number, np.generic):
        return np.uint32(number), np.uint32(number >> 32)  # type: ignore[operator]
    if not -(1 << 63) <= number < 1 << 64:
        raise OverflowError("a seed, an index or a stream must fit in 64 bits")
    return _low_word(number), _low_word(number >> 32)


def _low_word(number: int) -> np.uint32:
    """In two steps, since the mask 0xFFFFFFFF is more than a kernel's `int` holds."""
    return np.uint32(number >> 16 & 0xFFFF) << 16 | np.uint32(number & 0xFFFF)


def _product(word: np.uint32, factor: int) -> tuple[np.uint32, np.uint32]:
    """The low and high words. The compiler takes the high one without 64-bit integers."""
    return np.multiply(word, factor), np.uint32(np.uint64(word) * factor >> 32)


def philox(counter: tuple[Any, Any, Any, Any], key: tuple[Any, Any]) -> Words:
    """The four random words for a counter of four 32-bit words and a key of two."""
    a, b, c, d = (np.uint32(word) for word in counter)
    first, second = np.uint32(key[0]), np.uint32(key[1])
    for _ in _ROUNDS:
        a_low, a_high = _product(a, _MULTIPLIERS[0])
        c_low, c_high = _product(c, _MULTIPLIERS[1])
        a, b, c, d = c_high ^ b ^ first, c_low, a_high ^ d ^ second, a_low
        first, second = np.add(first, _KEY_STEPS[0]), np.add(second, _KEY_STEPS[1])
    return a, b, c, d


def bits(seed: Any, index: Any, stream: Any = 0) -> Words:
    """Four random words. Each argument is an integer of up to 64 bits, or (low word, high word)."""
    return philox((*_halves(index), *_halves(stream)), _halves(seed))


def _fraction(word: np.uint32) -> np.float32:
    return np.float32(word >> (32 - _FRACTION_BITS)) * 2.0**-_FRACTION_BITS


def uniform4(seed: Any, index: Any, stream: Any = 0) -> Floats:
    """Four independent floats in [0, 1), for the cost of one."""
    a, b, c, d = bits(seed, index, stream)
    return _fraction(a), _fraction(b), _fraction(c), _fraction(d)


def uniform(seed: Any, index: Any, stream: Any = 0) -> np.float32:
    """A float in [0, 1): a multiple of 2**-24."""
    return uniform4(seed, index, stream)[0]


def _box_muller(first: np.uint32, second: np.uint32) -> tuple[np.float32, np.float32]:
    # All 32 bits go into the logarithm, whose smallest argument decides how far the tails reach.
    radius = np.sqrt(-2 * np.log((np.float32(first) + 0.5) * 2.0**-32))
    angle = _fraction(second) * math.tau
    return radius * np.cos(angle), radius * np.sin(angle)


def normal4(seed: Any, index: Any, stream: Any = 0) -> Floats:
    """Four independent standard normal floats."""
    a, b, c, d = bits(seed, index, stream)
    return (*_box_muller(a, b), *_box_muller(c, d))


def normal(seed: Any, index: Any, stream: Any = 0) -> np.float32:
    """A standard normal float. Its magnitude is below 6.8."""
    a, b, _, _ = bits(seed, index, stream)
    return _box_muller(a, b)[0]
