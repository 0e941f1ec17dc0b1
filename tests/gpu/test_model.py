"""Random programs against the model. `CTHREADS_MODEL_SEEDS=0:500` runs other seeds."""

import os
import warnings
from pathlib import Path

import pytest

from cthreads.gpu import trim_memory
from cthreads.gpu.arrays.numpy_link import NumpyLink
from cthreads.gpu.arrays.placement import Placement
from cthreads.gpu.arrays.scratch import ScratchArray
from cthreads.rt.commands.work import Dispatch
from tests.gpu.model import Program

SEEDS = range(*map(int, os.environ.get("CTHREADS_MODEL_SEEDS", "0:10").split(":")))
FIRST_STRIDED_SEED = 100
STEPS = 120

pytestmark = pytest.mark.needs("int64")


@pytest.fixture(autouse=True)
def _jobs_that_fail_may_be_dropped(_no_stray_warnings_or_residents):
    warnings.filterwarnings("ignore", "a job that was never joined failed")


@pytest.mark.parametrize("seed", SEEDS)
def test_the_runtime_follows_the_model(seed, work_takes):
    if seed % 2:
        work_takes(1e-6)  # so that launches share batches from the start
    Program(seed, strided_algorithms=seed >= FIRST_STRIDED_SEED).run(STEPS)


def writes_only(dispatch):
    """With this as `uses`, no barrier keeps a write behind an earlier read."""
    return [use for use in USES(dispatch) if use[1]]


def staying(placement, distance, value):
    """With this as `shifted`, a cached launch goes on using the row that it was made for."""
    return SHIFTED(placement, 0, value)


USES, SHIFTED = Dispatch.uses, Placement.shifted
PLANTED = {
    "a dropped barrier": (Dispatch, "uses", writes_only),
    "a stale cached launch": (Placement, "shifted", staying),
    "a write that is not noted": (NumpyLink, "note_write", lambda link, view: None),
    "a fault that does not spread": (ScratchArray, "invalidate", lambda array, fault: None),
}


@pytest.mark.parametrize("name", PLANTED)
def test_the_model_finds_a_planted_fault(name, monkeypatch, work_takes):
    work_takes(1e-6)
    monkeypatch.setattr(*PLANTED[name])
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        for seed in range(FIRST_STRIDED_SEED):
            Program(seed, strided_algorithms=False).run(STEPS)
    if log := os.environ.get("CTHREADS_VALIDATION_LOG"):
        trim_memory()
        Path(log).write_text("")  # the layer may have seen it too
