"""Inverting dense matrices on the device."""

from typing import Any

from cthreads.gpu import gpu
from cthreads.lattice.kernels import dense as kernels
from cthreads.lattice.kernels.dense import PANEL, PATCH
from cthreads.lattice.memory import Memory


def zeros(memory: Memory, owner: str, count: int, side: int, dtype: Any) -> Any:
    """Matrices, padded to whole panels."""
    side += -side % PANEL
    return memory.zeros(owner, (count, side, side), dtype)


def spread(size: int, term: Any, matrices: Any) -> None:
    """Make them block diagonal, with an equal share of the sites' terms in each."""
    sites = term.shape[0] // matrices.shape[0]
    gpu(kernels.spread, size, sites, term, matrices, grid=matrices.shape[::-1])


def invert(memory: Memory, matrices: Any) -> None:
    count, side, _ = matrices.shape
    panels = [memory.zeros("panels", (count, PANEL, side), matrices.dtype) for _ in range(2)]
    for first in range(0, side, PANEL):
        gpu(kernels.take_panels, first, matrices, *panels, grid=(side, PANEL // 2, count))
        gpu(kernels.eliminate, first, *panels, matrices, grid=(side // PATCH, side // PATCH, count))
