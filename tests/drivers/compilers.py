"""Other vendors' compilers take the kernels of an earlier test run. Nothing is executed.

pytest collects this file only when it is named. $KEPT_KERNELS is the folder that the run filled:

    scripts/drivers.py run radv pytest tests/drivers/compilers.py::test_the_driver_compiles

A kernel that needs what the device lacks counts as skipped.
"""

import os
import subprocess
from pathlib import Path

import pytest

from cthreads import abi
from cthreads.errors import GpuCompileError
from cthreads.rt import System, check_program
from tests.drivers.keep.kept import KeptKernel

NOT_IN_METAL = {"shaderFloat64", "shaderBufferInt64Atomics", "shaderSharedInt64Atomics"}
AS_MOLTENVK = ["--msl", "--msl-version", "30200", "--msl-argument-buffers"]
KERNEL_FILES = sorted(Path(os.environ["KEPT_KERNELS"]).glob("*.json"))
assert KERNEL_FILES, "no test run has kept kernels in $KEPT_KERNELS"

pytestmark = pytest.mark.parametrize("kernel_file", KERNEL_FILES, ids=lambda file: file.stem)


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    system = System(lambda: tmp_path_factory.mktemp("pipelines"))
    yield system.device()
    system.close()


def program_in(kernel_file, target):
    kernel = KeptKernel.load(kernel_file)
    print(f"This kernel comes from {kernel.test}")
    return kernel.program_for(target)


def skip_without(features):
    if features:
        pytest.skip(f"needs {min(features)}")


def test_the_driver_compiles(kernel_file, device):
    program = program_in(kernel_file, device.info.target)
    skip_without({need.feature for need in program.requirements} - device.info.features)
    try:
        check_program(program, device.info, ())
    except GpuCompileError:
        pytest.skip("is past a limit of the device")
    device.load(program)


def test_spirv_cross_translates(kernel_file):
    program = program_in(kernel_file, abi.PROFILES["metal"])
    skip_without({need.feature for need in program.requirements} & NOT_IN_METAL)
    done = subprocess.run(
        ["spirv-cross", *AS_MOLTENVK, "-"], input=program.spirv, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    assert b"kernel void main0(" in done.stdout
    # For an instruction that it does not know, it writes a comment and goes on.
    assert b"unimplemented" not in done.stdout
    assert b"optnone" not in done.stdout, "some arithmetic became a call that is not optimised"
