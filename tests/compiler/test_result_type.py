"""`result_type` gives a function's type without a launch."""

import functools
import math
import operator
import os
import subprocess
import sys
import types

import numpy as np
import pytest

from cthreads.gpu import GpuCompileError, result_type


def mix(x, y, weight=2):
    return x * weight + y


@pytest.mark.parametrize(
    ("function", "dtypes"),
    [
        (mix, (np.uint8, np.uint8)),
        (mix, (np.int16, np.float32)),
        (functools.partial(mix, weight=1j), (np.float32, np.float32)),
        (lambda x: x * 6364136223846793005, (np.uint64,)),
        (lambda x, y: x < y, (np.float16, np.dtype("int64"))),
        (operator.add, (np.int8, np.uint8)),
        (np.sqrt, (np.float64,)),
        (abs, (np.complex64,)),
        (np.int16, (np.float32,)),
    ],
)
def test_it_is_numpys(function, dtypes):
    assert result_type(function, *dtypes) == function(*(np.ones(1, d)[0] for d in dtypes)).dtype


def test_pythons_types_have_32_bits_and_tuples_keep_their_shape():
    found = result_type(lambda n, x: (n + 1, (math.sin(x), x * 1j), n > x), int, float)
    assert found == (np.int32, (np.float32, np.complex64), np.bool_)


def test_it_follows_the_functions_constants():
    settings = types.SimpleNamespace()

    def scaled(x):
        return x * settings.scale

    for settings.scale in (np.int16(2), np.float64(2), np.int16(3)):
        assert result_type(scaled, np.int8) == scaled(np.int8(1)).dtype


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((3, int), TypeError, "needs a callable, not int"),
        ((abs, 1.5), TypeError, "needs number types .* not 1.5"),
        ((abs, str), TypeError, "needs number types"),
        ((mix, int), GpuCompileError, "mix.* 'y'"),
        ((lambda x: None, int), GpuCompileError, "returns None"),
        ((lambda x: x.typo, int), GpuCompileError, r"lambda x: x\.typo"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        result_type(*arguments)


def test_it_needs_no_device_and_compiles_only_once(tmp_path, no_drivers):
    script = tmp_path / "ask.py"
    script.write_text(
        "import sys\nfrom cthreads.gpu import result_type\n"
        "print(result_type(lambda x: x / 2, int), 'xdsl' in sys.modules)\n"
    )
    for want in "float32 True", "float32 False":
        command = [sys.executable, script]
        assert (
            subprocess.check_output(command, env=os.environ | no_drivers, text=True) == want + "\n"
        )
