"""What a Krylov solver knows of its problem: a space of vectors, and an operator on it.

Apart from `Space.norm`, everything here only enqueues work, so a graph can record it.
"""

from math import sqrt
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from cthreads.gpu import GpuArena, GpuGraph, gpu
from cthreads.lattice.kernels import sums, vectors
from cthreads.lattice.kernels.layout import SPINOR, TILE
from cthreads.lattice.memory import Memory

Vector = Any
"""A scratch array in the layout `SPINOR`."""


class Space:
    """Vectors of one length and precision. Twelve numbers count as a site."""

    def __init__(self, memory: Memory, sites: int, dtype: DTypeLike) -> None:
        self.memory = memory
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.real: Any = type(self.dtype.type(0).real)
        self.wide = np.dtype(
            np.complex128 if "shaderFloat64" in memory.device.features else np.complex64
        )
        """The precision of sums and coefficients."""
        self._shape = SPINOR.shape(sites)
        self.sites = self._shape[0] * TILE
        """With those that pad the last tile."""
        rows = -(-self.sites // sums.BLOCK)
        self.partials = memory.zeros("sums", (rows, sums.WIDTH), self.real)

    def vector(self, owner: str) -> Vector:
        return self.memory.zeros(owner, self._shape, self.dtype)

    def graph(self) -> GpuGraph:
        """A space that spans several ranks has its own kind, and its own `reduce` and `largest`."""
        return GpuGraph()

    def largest(self, value: float) -> float:
        return value

    def each(self, kernel: Any, *args: object) -> None:
        """Launch a kernel with an invocation for each element."""
        gpu(kernel, *args, grid=self._shape[::-1])

    def sum(self, kernel: Any, *args: object) -> None:
        """Launch a kernel with an invocation for each site, which leaves `partials`."""
        gpu(kernel, *args, self.partials, grid=self.sites)

    def reduce(self, kernel: Any, *args: object) -> None:
        """Launch the one workgroup that adds `partials`. Every global sum passes through here."""
        gpu(kernel, self.partials, *args, grid=sums.BLOCK)

    def clear(self, x: Vector) -> None:
        self.each(vectors.clear, x)

    def combine(self, a: float, x: Vector, b: float, y: Vector) -> None:
        """y = a x + b y. One of the two may have another precision."""
        real = np.finfo(np.result_type(x.dtype, y.dtype)).dtype.type
        gpu(vectors.combine, real(a), x, real(b), y, grid=(self.sites, vectors.PAIRS.parts))

    def products(self, x: Vector, probe: Vector) -> None:
        """Leave `x_x`, `probe_x` and, as `y_y`, the probe's norm. The two must differ."""
        self.sum(vectors.products, x, probe)

    def norm(self, x: Vector, y: Vector) -> float:
        """Of two vectors together. It waits for the device, and raises any fault of the work."""
        self.products(x, y)
        out = np.zeros(4, self.wide)
        with GpuArena() as arena:
            arena.bind(out=out)
            self.reduce(vectors.total, out)
            arena.sync()
        found = sums.Products.of(out.tolist())
        return sqrt(found.x_x + found.y_y)


class Operator(Protocol):
    @property
    def space(self) -> Space: ...

    def apply(self, x: Vector, y: Vector, *, dagger: bool = False, probe: Vector = None) -> None:
        """y = A x. Given a probe, which is a third vector, it also leaves all the `Products`."""
