"""The algorithms' kernels have their checks on, and the compiler proves them all.

A check that stayed would cost time, most of all among barriers. A launch that failed a
precondition would cost a second compilation, and would bring checks back.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from cthreads import abi, algorithms
from cthreads.gpu import device_info

from .launches import launches_of, multiply

LENGTHS = 77, 1 << 16, 100_003, (1 << 24) + 5
"""Within a tile, whole tiles, a ragged last tile, and more tiles than a tile has elements."""

DEVICES = {
    "large": dict(
        features=frozenset({*abi.FEATURES, *abi.SUBGROUP_FEATURES}),
        subgroup_size=32,
        max_workgroup_invocations=1024,
        max_shared_bytes=48 << 10,
        target=abi.PROFILES["nvidia"],
    ),
    "small": dict(
        features=frozenset(abi.FEATURES),
        max_workgroup_invocations=128,
        max_shared_bytes=16 << 10,
        target=abi.PROFILES["generic"],
    ),
}

OWN_ERRORS = "bincount()", "compress()", "Singular matrix", "Matrix is not positive definite"

floats, ints = partial(np.zeros, dtype=np.float32), partial(np.zeros, dtype=np.int32)
CALLS = {
    "sum": lambda n: algorithms.sum(floats(n)),
    "sum of a view": lambda n: algorithms.sum(floats((n // 7, 9))[:, :7]),
    "max": lambda n: algorithms.max(floats(n)),
    "argmax": lambda n: algorithms.argmax(floats(n)),
    "dot": lambda n: algorithms.dot(floats(n), floats(n)),
    "cumsum": lambda n: algorithms.cumsum(ints(n)),
    "reduce": lambda n: algorithms.reduce(np.add, floats(n)),
    "sort": lambda n: algorithms.sort(ints(n)),
    "argsort": lambda n: algorithms.argsort(ints(n), out=ints(n)),
    "few bins": lambda n: algorithms.bincount(ints(n), out=ints(100)),
    "many bins": lambda n: algorithms.bincount(np.zeros(n, np.int64), out=ints(10_000)),
    "weights": lambda n: algorithms.bincount(np.zeros(n, np.int64), weights=ints(n), out=floats(9)),
    "compress": lambda n: algorithms.compress(ints(n), floats(n), out=floats(n // 2)),
    "matrix by vector": lambda n: algorithms.matmul(floats((n // 7, 7)), floats(7)),
    "vector by matrix": lambda n: algorithms.matmul(floats(n // 70), floats((n // 70, 70))),
}


def assert_all_is_proved(function, device):
    info = replace(
        device_info(),
        name=device,
        kind="discrete",
        max_workgroup_size=(1024, 1024, 64),
        max_binding_bytes=1 << 30,
        **DEVICES[device],
    )
    launches = launches_of(function, info)
    assert launches
    for build, signature, values in launches:
        first_variant, _ = build.program(signature, info.target, None)
        assert build.definition.options.checks
        assert not [abi.describe(condition) for condition in first_variant.unmet(values)]
        # Only the errors that the kernels raise themselves, for bad input, are left.
        templates = [site.template for site in first_variant.sites]
        assert not [text for text in templates if not text.startswith(OWN_ERRORS)]


@pytest.mark.parametrize("name", CALLS)
def test_calls_on_a_large_device(name):
    assert_all_is_proved(lambda: [CALLS[name](n) for n in LENGTHS], "large")


@pytest.mark.parametrize("name", ["sum", "argmax", "cumsum", "argsort", "few bins"])
def test_calls_on_a_small_device(name):
    assert_all_is_proved(lambda: [CALLS[name](n) for n in LENGTHS], "small")


@pytest.mark.parametrize(
    ("device", "dtype", "stack", "shapes"),
    [
        ("large", np.float32, (), [(64, 16, 64), (640, 48, 128)]),
        ("large", np.float32, (), [(64, 77, 128)]),
        ("large", np.float32, (3,), [(1, 1, 1), (100, 77, 130), (601, 5, 3)]),
        ("large", np.float32, (), [(1537, 515, 1541)]),
        pytest.param("large", np.float64, (), [(2048, 32, 2048)], marks=pytest.mark.thorough),
        ("large", np.float16, (), [(128, 64, 64), (513, 515, 520)]),
        ("small", np.float32, (), [(100, 77, 130)]),
        ("large", np.float32, (), [(9, 1283, 130)]),
    ],
    ids=[
        "whole",
        "whole result",
        "stack",
        "repacked",
        "doubles",
        "matrix units",
        "small device",
        "split",
    ],
)
def test_matrix_products(device, dtype, stack, shapes):
    assert_all_is_proved(lambda: [multiply(*shape, dtype, stack) for shape in shapes], device)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["argmax", "cumsum"])
def test_along_an_axis(name):
    calls = [partial(getattr(algorithms, name), floats((7, n // 7))) for n in LENGTHS]
    assert_all_is_proved(lambda: [call(axis=k) for call in calls for k in (0, 1)], "large")


def test_factorizations():
    a = floats((2, 100, 100))
    assert_all_is_proved(lambda: (algorithms.solve(a, a), algorithms.cholesky(a)), "large")


def test_fourier_transforms():
    calls = (
        partial(algorithms.irfft, floats((9, 2)), n=11),
        partial(algorithms.fft2, floats((6, 7))),
    )
    assert_all_is_proved(lambda: [call() for call in calls], "large")


def test_a_check_that_stays_is_noticed():
    def ratio(a, b):
        return a // b

    with pytest.raises(AssertionError, match="by zero"):
        assert_all_is_proved(lambda: algorithms.reduce(ratio, ints(77)), "large")
