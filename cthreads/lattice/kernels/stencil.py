"""The hopping term, in one kernel with all that the operators do to its result."""

from collections.abc import Callable
from functools import cache
from typing import Any

from cthreads import Threadable
from cthreads.gpu import GlobalIdx, Gpu
from cthreads.lattice.kernels import clover as clover_term
from cthreads.lattice.kernels import spin, su3, sums
from cthreads.lattice.kernels.geometry import TIME, Lattice
from cthreads.lattice.kernels.layout import SPINOR, Field, Layout, Real, load_link
from cthreads.lattice.kernels.su3 import Vector

DIRECTIONS = tuple((mu, step) for mu in range(4) for step in (1, -1))


@Threadable
class Form:
    """Which case of y = C (C x + factor H psi) a launch computes, where C is a clover field.

    These are tested as the kernel runs. That costs nothing, and it compiles only once.
    """

    parity: int
    """Of x and y."""
    sign: int
    """Of the gamma matrices: -1 gives the adjoint of H."""
    t_boundary: int
    has_x: bool
    clover_on_x: bool
    clover_on_sum: bool
    has_products: bool


def hop(
    lattice: Lattice, form: Form, links: Layout, here: Field, there: Field, psi: Field, index: int
) -> Vector:
    """H psi at one site. `here` has the links of that site's parity, and `there` the others."""
    site, zero = lattice.site(index, form.parity), psi.dtype.type(0)
    total = su3.rows_of((zero,) * SPINOR.size)
    for mu, step in DIRECTIONS:
        near, sign = (
            lattice.index(lattice.shift(site, mu, step)),
            type(zero.real)(-step * form.sign),
        )
        half = spin.project(su3.rows_of(SPINOR.load(psi, near)), mu, sign)
        if mu == TIME:
            half = su3.scale(form.t_boundary if lattice.wraps(site, mu, step) else 1, half)
        if step > 0:
            u = load_link(links, here, index, mu)
        else:
            u = su3.dagger(load_link(links, there, near, mu))
        total = spin.add_projected(total, (su3.times(u, half[0]), su3.times(u, half[1])), mu, sign)
    return su3.numbers_of(total)


@cache
def for_links(links: Layout) -> Callable[..., None]:
    @Gpu(block=sums.BLOCK)
    def stencil(
        lattice: Lattice,
        form: Form,
        factor: Real,
        here: Field,
        there: Field,
        clover: Field,
        psi: Field,
        x: Field,
        y: Field,
        probe: Field,
        partials: Field,
    ) -> None:
        i = GlobalIdx.x
        terms: Any = (y.dtype.type(0),) * 4
        if i < lattice.half:
            result = tuple(factor * z for z in hop(lattice, form, links, here, there, psi, i))
            if form.has_x:
                own = SPINOR.load(x, i)
                if form.clover_on_x:
                    own = clover_term.times(clover, i, own)
                result = tuple(a + b for a, b in zip(own, result, strict=True))
            if form.clover_on_sum:
                result = clover_term.times(clover, i, result)
            SPINOR.store(y, i, result)
            if form.has_products:
                terms = sums.products_of(SPINOR.load(x, i), result, SPINOR.load(probe, i))
        if form.has_products:
            sums.leave(partials, terms)

    return stencil
