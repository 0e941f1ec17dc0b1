"""The library asks no more of a device than its operands' own type does."""

import cmath
import math

import numpy as np
import pytest

from benchmarks.accuracy import mapped
from cthreads import codegen


def hardest(x):
    real = math.tan(x) + x**x + math.gamma(x) + math.erfc(x) + math.cbrt(x) + x // 3
    return real + math.nextafter(x, 0) + round(x, 2) + abs(cmath.sqrt(x))


@pytest.mark.parametrize(("dtype", "features"), [(np.float32, []), (np.float64, ["shaderFloat64"])])
def test_no_wider_type_is_needed(dtype, features, monkeypatch, needs):
    needs(dtype)
    emit, emitted = codegen.emit_module, []

    def emit_and_keep(*args):
        emitted.append(emit(*args))
        return emitted[-1]

    monkeypatch.setattr(codegen, "emit_module", emit_and_keep)
    (got,) = mapped(hardest, np.array([2.5], dtype))
    assert got == pytest.approx(hardest(2.5), rel=1e-6)
    assert [need.feature for need in emitted[-1].requirements] == features
