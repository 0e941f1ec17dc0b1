"""Right-hand sides for the solvers: spinors `[4, 3, X, Y, Z, T]`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from cthreads.lattice.fields import Array, checked_extents
from cthreads.lattice.options import complex_dtype, count, random_key


def _zeros(shape: Sequence[int], dtype: DTypeLike) -> Array:
    return np.zeros((4, 3, *checked_extents(shape)), complex_dtype(dtype))


def _component(source: Array, spin: int, color: int) -> Array:
    return np.asarray(source[count(spin, "spin", 4), count(color, "color", 3)])


def checked_site(site: Sequence[int], shape: Sequence[int]) -> tuple[int, ...]:
    if len(site) != 4:
        raise ValueError(f"a site has four coordinates (x, y, z, t), not {tuple(site)}")
    return tuple(map(count, site, (f"the site's {axis}" for axis in "xyzt"), shape))


def point_source(
    shape: Sequence[int],
    site: Sequence[int] = (0, 0, 0, 0),
    spin: int = 0,
    color: int = 0,
    *,
    dtype: DTypeLike = np.complex64,
) -> Array:
    """1 in one component at one site."""
    source = _zeros(shape, dtype)
    _component(source, spin, color)[checked_site(site, shape)] = 1
    return source


def wall_source(
    shape: Sequence[int],
    t: int = 0,
    spin: int = 0,
    color: int = 0,
    *,
    dtype: DTypeLike = np.complex64,
) -> Array:
    """1 in one component throughout a time slice."""
    source = _zeros(shape, dtype)
    _component(source, spin, color)[..., count(t, "t", shape[3])] = 1
    return source


def z2_source(
    shape: Sequence[int], seed: int = 0, t: int | None = None, *, dtype: DTypeLike = np.complex64
) -> Array:
    """Independent signs in every component, throughout the lattice or the time slice `t`."""
    source = _zeros(shape, dtype)
    support = source if t is None else source[..., count(t, "t", shape[3])]
    # NumPy keeps a bit generator's raw output the same in every release.
    words = np.random.Philox(key=int(random_key(seed, "z2"))).random_raw(-(-support.size // 64))
    bits = np.unpackbits(words.astype("<u8").view(np.uint8), count=support.size)
    support[...] = 1 - 2 * bits.view(np.int8).reshape(support.shape)
    return source
