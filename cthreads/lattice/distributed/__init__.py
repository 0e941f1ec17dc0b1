"""A lattice split over the ranks of an MPI job."""

from cthreads.lattice.distributed.dirac import DistributedDirac
from cthreads.lattice.distributed.grid import ProcessGrid
from cthreads.lattice.distributed.ranks import RankError

__all__ = ["DistributedDirac", "ProcessGrid", "RankError"]
