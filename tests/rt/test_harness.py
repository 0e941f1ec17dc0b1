"""The checks in tests/conftest.py can fail."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cthreads import codegen

HAZARD = """
from cthreads.rt import System, Task

def test_copies_without_a_barrier(tmp_path):
    system = System(lambda: tmp_path)
    device = system.device()
    a, b = device.allocate(16), device.allocate(16)
    device._buffers.full_barrier = lambda commands: None
    try:
        device.enqueue(Task(device.copy((a, 0, 16), (b, 0, 16))))
        device.enqueue(Task(device.copy((b, 0, 16), (a, 0, 16))), at_once=True)
    finally:
        system.close()
"""


def run_pytest(folder, source=HAZARD, *options, **environment):
    shutil.copy(Path(__file__).parents[1] / "conftest.py", folder)
    (folder / "test_inner.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-qrs", "-p", "no:cacheprovider", *options]
    env = {**os.environ, **environment}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def test_a_missing_barrier_fails_its_test(tmp_path, pytestconfig):
    if pytestconfig.getoption("--no-validation-layer"):
        pytest.skip("--no-validation-layer was given")
    result = run_pytest(tmp_path)
    assert "1 failed" in result.stdout
    assert "SYNC-HAZARD" in result.stdout


def test_a_missing_layer_fails(tmp_path):
    result = run_pytest(tmp_path, VK_LAYER_PATH=str(tmp_path))
    assert "1 failed" in result.stdout
    assert "asks for VK_LAYER_KHRONOS_validation" in result.stdout


def test_every_emitted_module_goes_to_a_validator_that_can_refuse(validate_spirv):
    assert codegen.emit_module.__name__ == "emit_and_validate"
    header_only = bytes.fromhex("03022307 00050100 00000000 01000000 00000000")
    with pytest.raises(pytest.fail.Exception, match="spirv-val refused"):
        validate_spirv(header_only)


NEEDS = """
import numpy as np
import pytest

@pytest.mark.needs("shaderFloat64")
def test_feature(run):
    pass

@pytest.mark.needs(max_workgroup_invocations=129)
def test_limit():
    pass

@pytest.mark.needs(max_workgroup_invocations=128)
def test_limit_that_is_met():
    pass

@pytest.mark.parametrize("dtype", [np.float32, "int64"])
def test_dtype(needs, dtype):
    needs(dtype)

@pytest.mark.needs("shaderFloat46")
def test_misspelt():
    pass
"""


def test_a_test_is_skipped_only_for_what_the_device_lacks(tmp_path):
    done = run_pytest(tmp_path, NEEDS, "--no-validation-layer", CTHREADS_RESTRICT="limits,features")
    out = done.stdout
    assert "3 passed, 3 skipped, 1 error" in out
    for reason in ("shaderFloat64", "max_workgroup_invocations >= 129", "shaderInt64"):
        assert f"needs {reason}" in out
    assert "'shaderFloat46', which is neither a feature nor a dtype" in out
