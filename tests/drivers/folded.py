"""What AMD's and Intel's drivers compute where Mesa builds an operation from simpler ones.

These drivers execute nothing here. But they learn a subgroup's size only after they have lowered
float64 and int64 arithmetic, so an operand that depends on it makes them fold their own code to
a constant, which is then read from their debug output. pytest collects this file only when named:

    scripts/drivers.py run radv pytest tests/drivers/folded.py
    scripts/drivers.py run anv-mtl pytest tests/drivers/folded.py
"""

import math
import os
import re

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads.gpu import Gpu, bitcast, device_info, prepare, subgroup

os.environ.update(RADV_DEBUG="shaders,nir", INTEL_DEBUG="cs", MESA_SHADER_CACHE_DISABLE="true")

SPACING = 4
"""Between results, in elements, so that the driver merges no stores."""
STORE = re.compile(r"@store_ssbo \(%\d+ \(([0-9a-fx, ]+)\),.*align_offset=(\d+)\)")
INF, NAN = math.inf, math.nan

CASES = {
    "sqrt": (np.sqrt, [(-100,), (-INF,), (NAN,), (INF,), (0,), (-0.0,), (49,), (2.0**1022,)]),
    "rsqrt": (lambda x: x**-0.5, [(-100,), (NAN,), (INF,), (0,), (-0.0,), (16,)]),
    "asin": (np.arcsin, [(2,), (-2,), (NAN,), (1,)]),
    "acos": (np.arccos, [(2,), (NAN,), (1,)]),
    "acosh": (np.arccosh, [(0.5,), (-3,), (1,)]),
    "hypot": (np.hypot, [(3, 4), (NAN, 1), (3 * 2.0**1020, 2.0**1022)]),
    "atan2": (np.arctan2, [(1e308, 1e308), (0, -1)]),
    "divide": (
        lambda x, y: x / y,
        [
            *[(49, 49), (1e308, 1e308), (1, 3), (5, 49), (1, 2 - 2.0**-52), (1e-300, 1e-308 * 3)],
            *[(1, 0), (1, -0.0), (0, 0), (-0.0, 3), (1, -INF), (INF, INF), (NAN, 1), (1, NAN)],
            *[(1e308, 1e-5), (1e300, 1.7e308)],
        ],
    ),
    "floor": (np.floor, [(-0.0,), (-0.5,), (0.5,), (2.0**52 - 0.5,), (NAN,), (-INF,)]),
    "ceil": (np.ceil, [(-0.0,), (-0.5,), (0.5,), (0.5 - 2.0**52,), (NAN,), (INF,)]),
    "trunc": (np.trunc, [(-0.0,), (-0.5,), (-1.5,), (NAN,)]),
    "rint": (np.rint, [(-0.5,), (2.5,), (2.0**52 + 1,), (NAN,)]),
    "float16": (lambda x: np.float16(x), [(1 + 2.0**-11 + 2.0**-30,), (0.1,), (65520,), (1e-7,)]),
    "float32": (lambda x: np.float32(x), [(0.1,), (1 + 3 * 2.0**-24,), (1e39,)]),
}
TIES = [(2**24 + 1) << 30, ((2**24 + 1) << 30) + 1, 2**53 + 1, 2**53 + 3, 2**63 - 1, -(2**62) - 513]


def folded(function, rows, capfd):
    """`function` of each row of 64-bit operands, as the driver works it out."""
    size, dtype = device_info().subgroup_size, rows.dtype.type
    bits = tuple(tuple(row) for row in rows.view(np.uint64))

    @Gpu(block=256, checks=False)
    def kernel(out: NDArray[np.float64]) -> None:
        late_zero = np.uint64(np.uint32(subgroup.size ^ size))
        for k, row in enumerate(bits):
            out[SPACING * k] = function(*[bitcast(word ^ late_zero, dtype) for word in row])

    prepare()  # a launch would wait for timestamps, which no mock device writes
    stored = {int(offset): words for words, offset in STORE.findall(capfd.readouterr().err)}
    assert sorted(stored) == [8 * SPACING * k for k in range(len(rows))], "not all were folded"
    numbers = [
        sum(int(word, 16) << 32 * k for k, word in enumerate(stored[offset].split(",")))
        for offset in sorted(stored)
    ]
    return np.array(numbers, np.uint64).view(np.float64)


def assert_like_numpy(function, rows, capfd):
    got = folded(function, rows, capfd)
    with np.errstate(all="ignore"):
        expected = [float(function(*row)) for row in rows]
    assert list(map(repr, got.tolist())) == list(map(repr, expected))


@pytest.mark.parametrize("name", CASES)
def test_float64_arithmetic(name, capfd):
    function, rows = CASES[name]
    assert_like_numpy(function, np.array(rows, np.float64), capfd)


@pytest.mark.parametrize("target", [np.float32, np.float64])
@pytest.mark.parametrize("source", [np.int64, np.uint64])
def test_a_long_integer_rounds_once(source, target, capfd):
    rows = np.array(TIES, np.int64).view(source)[:, None]
    assert_like_numpy(lambda n: target(n), rows, capfd)
