"""Lattice QCD with Wilson and clover fermions."""

from cthreads.lattice.fields import join_parity, split_parity

__all__ = [
    "join_parity",
    "split_parity",
]
