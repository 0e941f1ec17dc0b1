"""Coarse operators, and the Galerkin product R M P that gives each from the one above."""

from math import prod
from typing import Any

import numpy as np

from cthreads.gpu import GpuGraph, gpu
from cthreads.lattice.even_odd import EvenOdd
from cthreads.lattice.kernels import aggregates
from cthreads.lattice.kernels import coarse as kernels
from cthreads.lattice.kernels import dense as dense_kernels
from cthreads.lattice.kernels.coarse import AXES, Form
from cthreads.lattice.kernels.geometry import EVEN, ODD, Lattice
from cthreads.lattice.kernels.layout import SPINOR
from cthreads.lattice.memory import Memory
from cthreads.lattice.multigrid import dense
from cthreads.lattice.multigrid.basis import Basis
from cthreads.lattice.multigrid.plan import Step
from cthreads.lattice.space import Space, Vector
from cthreads.lattice.transfer import Pair
from cthreads.lattice.wilson import Wilson


def space_of(memory: Memory, step: Step, dtype: Any) -> Space:
    """Of the coarse level's fields on one parity."""
    return Space(memory, -(-prod(step.coarse) * step.vectors // SPINOR.size), dtype)


def borrowed(memory: Memory, space: Space) -> Space:
    """The same space, with vectors that belong to another owner."""
    return Space(memory, space.sites, space.dtype)


def field_in(memory: Memory, space: Space) -> Pair:
    own = borrowed(memory, space)
    return Pair(own.vector("spinors"), own.vector("spinors"))


class Coarse(EvenOdd):
    """It has `size` numbers at each site, and stores its matrices as the type `real`."""

    def __init__(self, space: Space, owner: str, step: Step, real: Any) -> None:
        self.space, self.lattice, self.size = space, Lattice.of(step.coarse), 2 * step.vectors
        self.kappa, length = 0.0, kernels.matrix_length(self.size)
        self.links, self.term, self.inverse = (
            Pair(*(space.memory.zeros(owner, (self.lattice.half, n), real) for _ in range(2)))
            for n in (2 * AXES * length, length, length)
        )
        self._between, self._no_x = space.vector("spinors"), space.vector("spinors")

    def hop(
        self,
        parity: int,
        psi: Vector,
        y: Vector,
        factor: float = 1.0,
        *,
        x: Vector = None,
        times: bool = False,
        divided: bool = False,
        dagger: bool = False,
        probe: Vector = None,
    ) -> None:
        assert not dagger and probe is None, "only FGMRES runs on coarse levels"
        self.launch(Form(parity, x is not None, times, divided), factor, psi, x, y)

    def launch(self, form: Form, factor: float, psi: Vector, x: Vector, y: Vector) -> None:
        term = self.inverse if form.term_on_sum else self.term
        arrays = self.links[form.parity], term[form.parity], psi, self._no_x if x is None else x, y
        most = self.space.memory.device.max_workgroup_invocations // self.size
        height = AXES if most >= AXES else min(most, AXES // 2)
        kernel, grid = kernels.stencil(self.size, height), (self.lattice.half * self.size, height)
        gpu(kernel, self.lattice, form, self.space.real(factor), *arrays, grid=grid)

    def unit(self, cursor: Any, period: int, field: Pair) -> None:
        """At every site, set to 1 the cursor's component and those whole periods on."""
        for half in field:
            self.space.each(aggregates.unit, cursor, period, self.lattice.half * self.size, half)

    def project(self, fine: "Wilson | Coarse", basis: Basis, work: Memory) -> None:
        """Become R M P, a column at a time.

        A column of P in every block at once gives the sum of all nine of a site's matrices. Each
        forward link comes from one face of the blocks, and gives a backward link too.
        """
        self.kappa, lattice, size = fine.kappa, self.lattice, self.size
        column, image, small = (field_in(work, level.space) for level in (fine, fine, self))
        cursor, grid = work.zeros("cursor", (1,), np.int32), lattice.half * size
        with GpuGraph() as next_column:
            self.unit(cursor, size, small)
            basis.prolong_whole(small, column)
            fine.multiply(column, image)
            basis.restrict_whole(image, small)
            for p in EVEN, ODD:
                gpu(kernels.set_term, size, cursor, small[p], self.term[p], grid=grid)
            for mu, width in enumerate(basis.step.block):
                for p in EVEN, ODD:
                    _face(fine, Form(p, False, False, False, mu, width), column[1 - p], image[p])
                basis.restrict_whole(image, small)
                for p in EVEN, ODD:
                    arrays = cursor, small[p], self.links[p], self.links[1 - p]
                    gpu(kernels.set_links, lattice, p, mu, size, *arrays, grid=grid)
            gpu(aggregates.advance, cursor)
        next_column.launch(size)
        for links, term in zip(self.links, self.term, strict=True):
            kappa = self.space.real(self.kappa)
            gpu(kernels.remove_links, kappa, links, term, grid=term.shape[::-1])

    def invert_terms(self, work: Memory) -> None:
        sites, size = self.lattice.half, self.size
        matrices = dense.zeros(work, "terms", sites, size, self.space.dtype)
        for term, inverse in zip(self.term, self.inverse, strict=True):
            dense.spread(size, term, matrices)
            dense.invert(work, matrices)
            gpu(dense_kernels.collect, size, matrices, inverse, grid=(size, size, sites))

    def write_schur(self, matrix: Any) -> None:
        """The Schur complement, as one dense matrix."""
        dense.spread(self.size, self.term.odd, matrix)
        factor, rows = self.space.real(self.kappa**2), self.lattice.half * self.size
        arrays = self.links.odd, self.inverse.even, self.links.even, matrix
        grid = dense_kernels.MAX_SIZE, rows
        gpu(dense_kernels.subtract_paths, self.lattice, self.size, factor, *arrays, grid=grid)

    def round_from(self, exact: "Coarse") -> None:
        self.kappa = exact.kappa
        sources = *exact.links, *exact.term, *exact.inverse
        for source, target in zip(sources, (*self.links, *self.term, *self.inverse), strict=True):
            gpu(kernels.convert, source, target, grid=source.shape[::-1])


def _face(fine: Wilson | Coarse, form: Form, psi: Vector, y: Vector) -> None:
    if isinstance(fine, Coarse):
        fine.launch(form, 1.0, psi, None, y)
    else:
        arguments = fine.lattice, form, fine.t_boundary, fine.links[form.parity], psi, y
        gpu(kernels.wilson_face(fine.layout), *arguments, grid=fine.lattice.half)
