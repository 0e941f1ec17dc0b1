"""A kept kernel gives, for another device, what cthreads would have compiled for that device."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads import abi
from cthreads.compiler import pipeline
from cthreads.compiler.signatures import likely_signatures
from cthreads.gpu import GlobalIdx, Gpu, matrix, subgroup
from cthreads.lang.definition import DEFINITION_ATTRIBUTE
from tests.drivers.keep.kept import KeptKernel, keep_kernels


@Gpu
def ratios(x: NDArray[np.float32], n: NDArray[np.int32], flags: list[bool]) -> None:
    i = GlobalIdx.x
    flags[i] = x[i] / x[0] > subgroup.min(n[i])


@Gpu(block=64)
def product(a: NDArray[np.float16], out: NDArray[np.float32]) -> None:
    total = matrix.zeros((16, 16))
    matrix.multiply_add(total, a[:16, :16], a[:16, :16])
    matrix.store(out[:16, :16], total)


@pytest.mark.parametrize("kernel", [ratios, product])
@pytest.mark.parametrize("profile", ["metal", "swiftshader"])
def test_a_kept_kernel_is_compiled_anew_for_its_target(kernel, profile, tmp_path, monkeypatch):
    definition = getattr(kernel, DEFINITION_ATTRIBUTE)
    signatures = likely_signatures(definition, boxes_structs=False)
    rank = 2 if kernel is product else 1
    signature = next(s for s in signatures if all(p.type.rank == rank for p in s))
    expected = pipeline.compile_program(definition, signature, abi.PROFILES[profile])
    keep_kernels(tmp_path, monkeypatch.setattr)
    first = pipeline.compile_program(definition, signature, abi.PROFILES["nvidia"])
    (file,) = tmp_path.iterdir()
    again = KeptKernel.load(file).program_for(abi.PROFILES[profile])
    assert again.spirv == expected.spirv != first.spirv


def test_a_child_process_keeps_its_kernels(tmp_path):
    here = Path(__file__).parent
    path = os.pathsep.join(filter(None, [str(here / "keep"), os.environ.get("PYTHONPATH")]))
    settings = {"PYTHONPATH": path, "KEPT_KERNELS": "kept", "CTHREADS_CACHE_DIR": "cache"}
    command = [sys.executable, here.parents[1] / "examples/saxpy.py"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | settings, check=True)
    (kernel,) = map(KeptKernel.load, (tmp_path / "kept").iterdir())
    assert kernel.program_for(abi.PROFILES["amd"]).name == "saxpy"
