"""Spin algebra, in the basis of DeGrand and Rossi. A spinor is four colour vectors."""

from typing import Any

import numpy as np

from cthreads.lattice.kernels import su3
from cthreads.lattice.kernels.su3 import Matrix, Vector

GAMMA = np.array(
    [
        [[0, 0, 0, 1j], [0, 0, 1j, 0], [0, -1j, 0, 0], [-1j, 0, 0, 0]],
        [[0, 0, 0, -1], [0, 0, 1, 0], [0, 1, 0, 0], [-1, 0, 0, 0]],
        [[0, 0, 1j, 0], [0, 0, 0, -1j], [-1j, 0, 0, 0], [0, 1j, 0, 0]],
        [[0, 0, 1, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, 1, 0, 0]],
    ]
)
_COLUMN = tuple(tuple(int(row.nonzero()[0][0]) for row in gamma) for gamma in GAMMA)
_PHASE = tuple(tuple(complex(row.sum()) for row in gamma) for gamma in GAMMA)
"""The place and the value of each row's only entry."""


def _plus_row(v: Vector, sign: Any, mu: int, row: int, psi: Matrix) -> Vector:
    """v + sign (gamma psi)[row]. A power of i only swaps and negates."""
    phase, w = _PHASE[mu][row], psi[_COLUMN[mu][row]]
    factor = sign if phase.real + phase.imag > 0 else -sign
    if phase.imag:
        w = tuple(complex(-z.imag, z.real) for z in w)
    return tuple(v[k] + su3.scaled(factor, w[k]) for k in range(3))


def project(psi: Matrix, mu: int, sign: Any) -> Matrix:
    """The upper two spins of (1 + sign gamma) psi, which determine the lower two."""
    return _plus_row(psi[0], sign, mu, 0, psi), _plus_row(psi[1], sign, mu, 1, psi)


def add_projected(total: Matrix, half: Matrix, mu: int, sign: Any) -> Matrix:
    """Add all four spins of the spinor for which `project` gave `half`."""
    lower = _plus_row(total[2], sign, mu, 2, half), _plus_row(total[3], sign, mu, 3, half)
    return su3.add(total[:2], half) + lower
