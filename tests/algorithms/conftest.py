from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from cthreads.algorithms import call, device, sorting
from cthreads.gpu import GpuArena, simulate


@pytest.fixture
def arena():
    with GpuArena() as arena:
        yield arena


@pytest.fixture
def simulated(monkeypatch):
    """Calling it sends the algorithms' launches to the simulator."""

    def use(subgroup_size=32):
        def launch(kernel, *args, grid):
            simulate(kernel, *args, grid=grid, subgroup_size=subgroup_size)
            return SimpleNamespace(join=lambda download: None)

        pretended = replace(device.device_info(), subgroup_size=subgroup_size)
        monkeypatch.setattr(sorting, "device_info", lambda: pretended)
        monkeypatch.setattr(call, "gpu", launch)
        monkeypatch.setattr(call.Call, "zeros", lambda _, shape, dtype: np.zeros(shape, dtype))
        monkeypatch.setattr(call.Call, "scratch", lambda _, shape, dtype: np.full(shape, 77, dtype))

    return use
