"""What the stored lattice files hold. It comes from integers, so it is the same on any machine."""

import math

import numpy as np

GAUGE_SHAPE = 2, 3, 1, 4
GAUGE_FILES = {
    "little.milc": {},
    "big.milc": {"byte_order": "big"},
    "single.ildg": {"dtype": "complex64"},
    "double.ildg": {},
    "three-rows.nersc": {"dtype": "complex64"},
    "two-rows.nersc": {"rows": 2, "byte_order": "little"},
    "links.h5": {},
    "links.npy": {},
}
"""Each file, with the options that `save_gauge` was given."""

SETUP_SHAPE = 4, 2, 2, 8
OPERATOR = {"kappa": 0.125, "csw": 1.0, "t_boundary": -1}
BLOCKS, VECTORS = ((2, 1, 1, 2), (1, 1, 1, 2)), 2


def scattered(*shape):
    """Complex numbers with no pattern, whose parts are multiples of 1/1024 within 1 of zero."""
    k = np.arange(2 * math.prod(shape), dtype=np.int64)
    parts = (k * k % 65521 * (k + 12345) + 7 * k) % 65521 % 2047 - 1023
    return (parts / 1024).view(complex).reshape(shape)


def links(shape):
    """SU(3) matrices around the identity, by Gram-Schmidt."""
    a, b = scattered(2, 3, 4, *shape) / 4 + np.eye(2, 3).reshape(2, 3, 1, 1, 1, 1, 1)
    a = a / np.linalg.norm(a, axis=0)
    b = b - a * (a.conj() * b).sum(0)
    b = b / np.linalg.norm(b, axis=0)
    return np.stack([a, b, np.cross(a, b, axis=0).conj()])


def spinor():
    return scattered(4, 3, *GAUGE_SHAPE).astype(np.complex64)


def null_vectors():
    return scattered(VECTORS, 4, 3, *SETUP_SHAPE)
