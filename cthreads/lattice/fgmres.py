"""Flexible GMRES. A run is one cycle, so each restart begins from the true residual."""

from collections.abc import Callable, Iterator

from cthreads.gpu import gpu
from cthreads.lattice.kernels import gmres as kernels
from cthreads.lattice.kernels.gmres import GROUP
from cthreads.lattice.krylov import Krylov
from cthreads.lattice.space import Operator, Space, Vector

Preconditioner = Callable[[Vector, Vector], None]
"""Enqueues z = about A^-1 v, given v and z. It is recorded in a graph, and need not be linear."""

RESTART = 16


class FGMRES(Krylov):
    def __init__(
        self, operator: Operator, restart: int = RESTART, precondition: Preconditioner | None = None
    ) -> None:
        super().__init__(operator)
        self.period, self._precondition = restart, precondition
        count = -(-restart // GROUP) * GROUP
        self._v = self.vectors(count)
        self._z = self.vectors(count) if precondition else self._v
        self._columns = self.space.memory.zeros("solver", (restart + 3, count + 1), self.space.wide)

    def begin(self, reduction: float, limit: int, resumes: bool = False) -> None:
        self._aim(self.x, reduction, min(limit, self.period), resumes)
        self.space.each(kernels.first_vector, self.state, self.r, self._v[0])

    def iterate(self, index: int) -> None:
        space, columns, w = self.space, self._columns, self.r
        if self._precondition:
            self._precondition(self._v[index], self._z[index])
        self.operator.apply(self._z[index], w)
        orthogonalise(space, w, self._v, index + 1, columns, index)
        space.products(w, self._v[index])
        space.reduce(kernels.rotate, columns, self.state, index)
        if index + 1 < self.period:
            space.each(kernels.next_vector, self.state, w, self._v[index + 1])

    def end(self, count: int) -> None:
        gpu(kernels.back_substitute, self.state, self._columns, grid=1)
        for first, size, group in _groups(self._z, count):
            row = self.period  # the right-hand side
            self.space.each(kernels.subtract, row, first, size, self._columns, *group, self.x)


def orthogonalise(
    space: Space, w: Vector, basis: list[Vector], size: int, columns: Vector, row: int
) -> None:
    """Against the first `size` of a basis of whole groups. The overlaps go in that row."""
    for first, count, group in _groups(basis, size):
        space.sum(kernels.overlaps, count, w, *group)
        space.reduce(kernels.keep_overlaps, columns, row, first)
        space.each(kernels.subtract, row, first, count, columns, *group, w)


def _groups(basis: list[Vector], count: int) -> Iterator[tuple[int, int, list[Vector]]]:
    for first in range(0, count, GROUP):
        yield first, min(GROUP, count - first), basis[first : first + GROUP]
