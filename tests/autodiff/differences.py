"""Holds derivatives to central differences of the same source run as plain Python."""

import copy
import warnings

import numpy as np
import pytest

from cthreads.autodiff import grad
from cthreads.autodiff.transforms import transformed
from cthreads.gpu import GpuCompileError, GpuWarning, simulate
from cthreads.lang.derivatives import Transform

STEP = 1e-6


def numbers(*shape, seed=0):
    """Between 0.5 and 1.5, and so away from most kinks."""
    return np.random.default_rng([seed, *shape]).uniform(0.5, 1.5, shape)


def is_float(value):
    return isinstance(value, float | np.floating) or getattr(value, "dtype", None) == np.float64


def random_like(value, rng):
    if isinstance(value, tuple):
        return tuple(random_like(item, rng) for item in value)
    return rng.standard_normal(np.shape(value) or None) if is_float(value) else None


def moved(value, direction, step):
    if isinstance(value, tuple):
        return tuple(moved(*pair, step) for pair in zip(value, direction, strict=True))
    return copy.deepcopy(value) if direction is None else value + step * direction


def flat(value):
    """All the floats of a value, or of its tangent, as one vector."""
    if isinstance(value, tuple):
        return np.concatenate([np.empty(0), *map(flat, value)])
    return np.ravel(value) if is_float(value) else np.empty(0)


def call(function, *args):
    return function(*args)


def differentiates(function, *args, run=call, modes="forward reverse", tolerance=1e-6):
    """Check a tangent by differences, and a cotangent by its product with that direction.

    `run(compiled, *args)` takes the place of a plain call. No argument may change.
    """
    rng, before = np.random.default_rng(1), copy.deepcopy(args)
    direction = random_like(args, rng)
    with np.errstate(all="ignore"):
        value = function(*copy.deepcopy(args))
        ahead, behind = (flat(function(*moved(args, direction, s))) for s in (STEP, -STEP))
    expected = (ahead - behind) / (2 * STEP)
    assert np.abs(expected).max() > 1e-3, "the function does not vary"
    scale = tolerance * np.abs(expected).max()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*runs on one invocation", GpuWarning)
        if "forward" in modes:
            got, tangent = run(transformed(function, Transform.JVP), direction, *args)
            np.testing.assert_allclose(flat(got), flat(value), 1e-10, 1e-10)
            np.testing.assert_allclose(flat(tangent), expected, tolerance, scale)
        if "reverse" in modes:
            seed = random_like(value, rng)
            cotangents = run(transformed(function, Transform.PULLBACK), seed, *args)
            products = flat(cotangents) @ flat(direction), flat(seed) @ expected
            np.testing.assert_allclose(*products, tolerance, scale * len(expected) ** 0.5)
    np.testing.assert_equal(args, before)


def refusal(function, *args, argnums=0):
    """The compile error of a gradient, and the text of the line that it points at."""
    with pytest.raises(GpuCompileError) as caught:
        simulate(grad(function, argnums), *args)
    frame = caught.value.frames[-1]
    assert frame.file == function.__code__.co_filename
    return caught.value.reason, frame.text.strip()
