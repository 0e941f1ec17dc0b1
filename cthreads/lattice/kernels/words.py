"""Keys and streams of random numbers, for devices that may lack 64-bit integers."""

import numpy as np

from cthreads import Threadable


@Threadable
class Words:
    """An unsigned integer of 64 bits."""

    low: np.uint32
    high: np.uint32

    @staticmethod
    def of(number: int | np.integer) -> "Words":
        high, low = divmod(int(number), 1 << 32)
        return Words(np.uint32(low), np.uint32(high))

    def pair(self) -> tuple[np.uint32, np.uint32]:
        """As the functions of `cthreads.algorithms.random` take it."""
        return self.low, self.high

    def plus(self, count: int) -> "Words":
        low = np.add(self.low, np.uint32(count))
        return Words(low, self.high + np.uint32(low < self.low))
