"""Links in the host's layout, and what is measured on them.

A field is a tuple of its matrices' rows, each an array `[3, 4, sites]`. So it needs no repacking,
and may be three times as large as the device's largest array. Two rows describe links of SU(3).
"""

import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cthreads.gpu import GlobalIdx, Gpu
from cthreads.lattice.kernels import su3
from cthreads.lattice.kernels.geometry import Lattice, Site

C = TypeVar("C", np.complex64, np.complex128)
R = TypeVar("R", np.float32, np.float64)
Rows = tuple[NDArray[Any], ...]

BLOCK = 128


def position(lattice: Lattice, site: Site) -> int:
    return 2 * lattice.index(site) + (site[3] & 1)


def load(rows: Rows, mu: int, at: int) -> su3.Matrix:
    u = tuple((row[0, mu, at], row[1, mu, at], row[2, mu, at]) for row in rows)
    return u if len(u) == 3 else (u[0], u[1], su3.third_row(u[0], u[1]))


def store(rows: Rows, mu: int, at: int, u: su3.Matrix) -> None:
    for row, numbers in zip(rows, u, strict=True):
        row[:, mu, at] = numbers


def two_steps(rows: Rows, lattice: Lattice, site: Site, mu: int, nu: int) -> su3.Matrix:
    """U_mu(x) U_nu(x + mu)."""
    here, beyond = position(lattice, site), position(lattice, lattice.shift(site, mu, 1))
    return su3.product(load(rows, mu, here), load(rows, nu, beyond))


def _normalised(v: su3.Vector) -> su3.Vector:
    factor = 1 / math.sqrt(su3.norm2(v))
    return tuple(factor * p for p in v)


def reunitarised(u: su3.Matrix) -> su3.Matrix:
    """The matrix of SU(3) that Gram-Schmidt makes of the first two rows."""
    a = _normalised(u[0])
    overlap = su3.dot(a, u[1])
    b = _normalised(tuple(q - overlap * p for p, q in zip(a, u[1], strict=True)))
    return a, b, su3.third_row(a, b)


@Gpu(block=BLOCK)
def plaquettes(
    lattice: Lattice, row0: NDArray[C], row1: NDArray[C], row2: NDArray[C], out: NDArray[R]
) -> None:
    """The real traces of each site's six plaquettes, added."""
    if GlobalIdx.x < len(out):
        rows, site = (row0, row1, row2), lattice.site(GlobalIdx.x >> 1, GlobalIdx.x & 1)
        total = 0.0
        for mu in range(1, 4):
            for nu in range(mu):
                one = su3.numbers_of(two_steps(rows, lattice, site, mu, nu))
                other = su3.numbers_of(two_steps(rows, lattice, site, nu, mu))
                total += su3.dot(one, other).real
        out[GlobalIdx.x] = total


@Gpu(block=BLOCK)
def su3_errors(row0: NDArray[C], row1: NDArray[C], row2: NDArray[C], out: NDArray[R]) -> None:
    """The largest defect among each site's four links."""
    if GlobalIdx.x < len(out):
        worst = 0.0
        for mu in range(4):
            for defect in su3.defects(load((row0, row1, row2), mu, GlobalIdx.x)):
                worst = np.maximum(worst, abs(defect))
        out[GlobalIdx.x] = worst
