"""Adaptive multigrid for the Wilson and clover operators."""

from cthreads.lattice.multigrid.solver import Multigrid

__all__ = ["Multigrid"]
