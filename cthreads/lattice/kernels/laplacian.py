"""The covariant Laplacian, on fields in the host's order."""

from cthreads.gpu import GlobalIdx, Gpu
from cthreads.lattice.kernels import su3
from cthreads.lattice.kernels.layout import Field


@Gpu
def add_axis(stride: int, length: int, links: Field, f: Field, out: Field) -> None:
    """Add the second difference along one axis. Links are [9, sites], and fields [n, 3, sites]."""
    site, n = GlobalIdx.x, GlobalIdx.y
    if site < f.shape[2]:
        at = site // stride % length
        ahead, behind = (site + ((at + step) % length - at) * stride for step in (1, -1))
        forward, backward = (
            su3.rows_of(tuple(links[k, start] for k in range(9))) for start in (site, behind)
        )
        first = su3.times(forward, tuple(f[n, c, ahead] for c in range(3)))
        second = su3.times(su3.dagger(backward), tuple(f[n, c, behind] for c in range(3)))
        for c in (0, 1, 2):
            out[n, c, site] += first[c] + second[c] - 2 * f[n, c, site]
