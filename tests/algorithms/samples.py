"""Inputs for the algorithms, and comparing their results with NumPy's."""

import numpy as np

from cthreads.gpu import device_info

DTYPES = [np.dtype(code) for code in "?bhilBHILefdFD"]

TILE = 4096
"""Of scans and sorts in workgroups of 256. Smaller workgroups have tiles that divide it."""


def sample(dtype, shape, seed=0):
    """Values over all of an integer type's range, or floats of both signs."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    parts = rng.standard_normal(shape), rng.standard_normal(shape)
    return (parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0]).astype(dtype)


def whole(dtype, shape, seed=0):
    """Small whole numbers, whose float sums and products are exact in any order."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    parts = rng.integers(-2, 3, shape), rng.integers(-2, 3, shape)
    return (parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0]).astype(dtype)


def summable(dtype, shape, seed=0):
    return (whole if np.dtype(dtype).kind in "fc" else sample)(dtype, shape, seed)


def storable(values):
    """As an array that the device can write: of 32-bit numbers, if it has no 64-bit ones."""
    array = np.asarray(values)
    feature = {"i8": "shaderInt64", "u8": "shaderInt64", "f8": "shaderFloat64"}.get(
        array.dtype.str[1:]
    )
    is_lacking = feature is not None and feature not in device_info().features
    return array.astype(f"{array.dtype.kind}4") if is_lacking else array


def assert_same(got, want):
    assert isinstance(got, np.ndarray) == isinstance(want, np.ndarray)
    np.testing.assert_array_equal(got, want, strict=True)


def assert_same_bits(got, want):
    assert_same(got, want)
    assert got.tobytes() == want.tobytes()
