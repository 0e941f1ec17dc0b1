"""The Wilson-clover operator on device fields, in one precision. Its methods only enqueue work."""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np

from cthreads.gpu import gpu
from cthreads.lattice import transfer
from cthreads.lattice.even_odd import EvenOdd
from cthreads.lattice.fields import Array
from cthreads.lattice.kernels import clover, stencil
from cthreads.lattice.kernels.clover import CLOVER
from cthreads.lattice.kernels.geometry import EVEN, ODD, Lattice
from cthreads.lattice.kernels.layout import LINKS, SPINOR, Layout
from cthreads.lattice.kernels.spin import GAMMA
from cthreads.lattice.memory import Memory
from cthreads.lattice.space import Space, Vector
from cthreads.lattice.transfer import Pair


def clover_term(memory: Memory, lattice: Lattice, links: Pair, coefficient: float) -> Pair:
    dtype, grid = links.even.dtype, lattice.half
    term = Pair.zeros(memory, "clover", lattice, CLOVER, dtype)
    for p in EVEN, ODD:
        for mu, nu in combinations(range(4), 2):
            pair = -coefficient / 8 * GAMMA[mu] @ GAMMA[nu]
            spins = np.array([pair[:2, :2], pair[2:, 2:]], dtype).ravel()
            gpu(clover.add_plane, lattice, p, mu, nu, spins, *links, term[p], grid=grid)
    return term


def with_inverse(memory: Memory, lattice: Lattice, term: Pair) -> tuple[Pair, Pair]:
    dtype, grid = term.even.dtype, lattice.half
    inverse = Pair.zeros(memory, "clover", lattice, CLOVER, dtype)
    work = memory.zeros("clover", (clover.SIDE, clover.SIDE, lattice.half), dtype)
    for p in EVEN, ODD:
        for chirality in range(2):
            gpu(clover.invert, lattice, p, chirality, term[p], work, inverse[p], grid=grid).join()
    return term, inverse


class Wilson(EvenOdd):
    def __init__(
        self,
        memory: Memory,
        lattice: Lattice,
        kappa: float,
        t_boundary: int,
        links: Pair,
        layout: Layout,
        terms: tuple[Pair, ...],
    ) -> None:
        """`terms` are A and its inverse, or empty if A is 1."""
        self.lattice, self.kappa, self.t_boundary, self.terms = lattice, kappa, t_boundary, terms
        self.links, self.layout = transfer.shortened(memory, lattice, links, layout)
        self.space = Space(memory, lattice.half, links.even.dtype)
        self._between = self.space.vector("spinors")
        # What a launch leaves out is empty. Passing one array twice would compile again.
        self._nothing = [
            memory.zeros("spinors", each.shape(0), self.space.dtype)
            for each in (CLOVER, CLOVER, SPINOR, SPINOR)
        ]

    @staticmethod
    def of(
        memory: Memory, U: Array, kappa: float, csw: float, t_boundary: int, dtype: Any
    ) -> Wilson:
        lattice = Lattice.of(U.shape[3:])
        size = int(np.prod(LINKS.shape(lattice.half))) * np.dtype(dtype).itemsize
        memory.require("links and clover term" if csw else "links", size * (6 if csw else 2), size)
        links = transfer.upload_links(memory, U, dtype)
        term = clover_term(memory, lattice, links, kappa * csw) if csw else None
        terms = with_inverse(memory, lattice, term) if term else ()
        return Wilson(memory, lattice, kappa, t_boundary, links, LINKS, terms)

    def in_single_precision(self) -> Wilson:
        memory, lattice = self.space.memory, self.lattice

        def rounded(owner: str, field: Pair, layout: Layout) -> Pair:
            return transfer.converted(memory, owner, lattice, field, layout, layout, np.complex64)

        links = rounded("links", self.links, self.layout)
        terms = tuple(rounded("clover", term, CLOVER) for term in self.terms)
        return Wilson(memory, lattice, self.kappa, self.t_boundary, links, self.layout, terms)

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
        term, inverse = (pair[parity] for pair in self.terms) if self.terms else (None, None)
        wanted = term if times else None, inverse if divided else None, x, probe
        inner, outer, x, probe = (
            empty if field is None else field
            for field, empty in zip(wanted, self._nothing, strict=True)
        )
        form = stencil.Form(parity, -1 if dagger else 1, self.t_boundary)
        fields = self.links[parity], self.links[1 - parity], inner, outer, psi, x, y, probe
        space, kernel = self.space, stencil.for_links(self.layout)
        grid = stencil.grid_for(self.lattice, space.dtype.itemsize)
        gpu(kernel, self.lattice, form, space.real(factor), *fields, space.partials, grid=grid)
