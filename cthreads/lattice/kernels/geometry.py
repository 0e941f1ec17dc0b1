"""Sites, their parities and their neighbours, on the host and in kernels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cthreads import Threadable

Site = tuple[int, ...]
"""The coordinates (x, y, z, t)."""

EVEN, ODD = 0, 1
TIME = 3


@Threadable
class Lattice:
    """Four even extents. The sites of a parity are numbered in the order of [x, y, z, t // 2]."""

    x: int
    y: int
    z: int
    pairs: int
    """Half the extent in time."""
    half: int
    """How many sites have each parity."""

    @staticmethod
    def of(shape: Sequence[int]) -> Lattice:
        x, y, z, t = shape
        return Lattice(x, y, z, t // 2, x * y * z * t // 2)

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.x, self.y, self.z, 2 * self.pairs

    def site(self, index: int, parity: int) -> Site:
        rest, pair = divmod(index, self.pairs)
        rest, z = divmod(rest, self.z)
        x, y = divmod(rest, self.y)
        return x, y, z, 2 * pair + ((x + y + z + parity) & 1)

    def index(self, site: Site) -> int:
        """The clamp changes nothing, but shows the compiler that no check is needed."""
        x, y, z, t = site
        index = ((x * self.y + y) * self.z + z) * self.pairs + (t >> 1)
        clamped: int = np.minimum(np.maximum(index, 0), max(self.half - 1, 0))
        return clamped

    def wraps(self, site: Site, mu: int, step: int) -> bool:
        """Whether a step of 1 or -1 along the axis `mu` crosses the boundary."""
        return site[mu] == (self.shape[mu] - 1 if step > 0 else 0)

    def shift(self, site: Site, mu: int, step: int) -> Site:
        """The site that such a step reaches. It has the other parity."""
        far_side = 0 if step > 0 else self.shape[mu] - 1
        moved = far_side if self.wraps(site, mu, step) else site[mu] + step
        return tuple(moved if axis == mu else site[axis] for axis in range(4))
