"""Propagators, the pion's correlator, and the statistics of an ensemble."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cthreads.lattice.dirac import Dirac
from cthreads.lattice.fields import Array, as_numbers, require_finite
from cthreads.lattice.options import count
from cthreads.lattice.solving import Solution
from cthreads.lattice.sources import checked_site, point_source, wall_source

COMPONENTS = tuple(np.ndindex(4, 3))


def columns(dirac: Dirac, site: Sequence[int], source: str, **options: Any) -> Iterator[Solution]:
    """The solution for each spin and colour of the source, one at a time."""
    if source not in ("point", "wall"):
        raise ValueError(f"a propagator's source is 'point' or 'wall', not {source!r}")
    if dirac.ranks > 1:
        raise ValueError("propagator() is for one rank: solve for each grid.block(source) instead")
    site = checked_site(site, dirac.shape)
    for spin, color in COMPONENTS:
        if source == "point":
            b = point_source(dirac.shape, site, spin, color, dtype=dirac.dtype)
        else:
            b = wall_source(dirac.shape, site[3], spin, color, dtype=dirac.dtype)
        yield dirac.solve(b, **options)


def propagator(
    dirac: Dirac,
    site: Sequence[int] = (0, 0, 0, 0),
    source: str = "point",
    *,
    progress: Callable[[int, Solution], object] | None = None,
    **options: Any,
) -> Array:
    """`S[:, :, spin, color]` solves for that component, at `site` or throughout its time slice.

    `options` go to `Dirac.solve`. After each column, `progress` gets the count and its solution.
    """
    S = np.empty((4, 3, 4, 3, *dirac.shape), dirac.dtype)
    for k, solution in enumerate(columns(dirac, site, source, **options)):
        S[:, :, *COMPONENTS[k]] = solution.x
        if progress is not None:
            progress(k + 1, solution)
    return S


def pion_correlator(S: ArrayLike, t0: int = 0) -> Array:
    """The sum of |S|^2 over each time slice, from `t0` on. A single column gives its share."""
    S = as_numbers(S, "S")
    if S.shape[:-4] not in ((4, 3), (4, 3, 4, 3)):
        raise ValueError(
            f"S must have shape [4, 3, 4, 3, X, Y, Z, T] or [4, 3, X, Y, Z, T], not {list(S.shape)}"
        )
    t0, total = count(t0, "t0", S.shape[-1]), np.zeros(S.shape[-1])
    for component in np.ndindex(S.shape[:-4]):
        for part in S[component].real, S[component].imag:
            total += np.einsum("xyzt,xyzt->t", part, part, dtype=np.float64)
    if not np.isfinite(total).all():
        require_finite(S, "S")
    return np.roll(total, -t0)


def effective_mass(C: ArrayLike) -> Array:
    """arccosh((C(t - 1) + C(t + 1)) / 2 C(t)) along the last axis, or NaN where there is none."""
    C = as_numbers(C, "a correlator")
    if C.dtype.kind == "c" or not C.ndim:
        raise ValueError("a correlator must be real, with time as its last axis")
    C = C.astype(np.float64)
    with np.errstate(all="ignore"):
        mass = np.arccosh((np.roll(C, 1, -1) + np.roll(C, -1, -1)) / (2 * C))
    return np.where(np.isfinite(mass), mass, np.nan)


def jackknife(function: Callable[[Array], ArrayLike], samples: ArrayLike) -> tuple[Array, Array]:
    """`function` of the mean of independent samples, and its error, which is NaN for just one."""
    samples = as_numbers(samples, "samples")
    if not samples.ndim or not len(samples):
        raise ValueError("jackknife() needs at least one sample, along the first axis")
    n, total = len(samples), samples.sum(0, np.result_type(samples, np.float64))
    value = np.asarray(function(total / n))
    if n == 1:
        return value, np.full(value.shape, np.nan)
    partial = np.array([function((total - sample) / (n - 1)) for sample in samples])
    return value, np.asarray(np.sqrt(n - 1) * partial.std(0))
