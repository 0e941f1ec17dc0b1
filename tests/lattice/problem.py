"""One small clover problem, with unequal extents and a last tile that is partly filled."""

import numpy as np
import pytest

from tests.lattice import reference

SHAPE, KAPPA, CSW = (6, 2, 6, 4), 0.125, 1.3
U = reference.random_links(SHAPE, sigma=0.4)
PSI, PHI = (reference.gaussian((4, 3, *SHAPE), seed) for seed in (1, 2))
M = reference.dirac(U, KAPPA, CSW, t_boundary=-1)
TOLERANCE = {"complex64": 1e-5, "complex128": 1e-12}

needs_double = pytest.mark.needs("complex128")
DTYPES = ["complex64", pytest.param("complex128", marks=needs_double)]


def assert_matches(got, want, dtype=np.complex64):
    assert got.dtype == dtype
    assert reference.distance(got, want) < TOLERANCE[got.dtype.name]
