from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from cthreads import abi
from cthreads.algorithms import call, device
from cthreads.gpu import simulate


@pytest.fixture
def simulated(monkeypatch):
    """Calling it sends the algorithms' launches to the simulator, for a device with `limits`."""

    def use(subgroup_size=32, **limits):
        def launch(kernel, *args, grid):
            simulate(kernel, *args, grid=grid, subgroup_size=subgroup_size)
            return SimpleNamespace(join=lambda download: None)

        full = {
            "name": "simulator",
            "features": frozenset({*abi.FEATURES, *abi.SUBGROUP_FEATURES}),
            "max_workgroup_invocations": 1024,
            "max_workgroup_size": (1024, 1024, 64),
            "max_shared_bytes": 32 << 10,
        }
        pretended = replace(device.device_info(), subgroup_size=subgroup_size, **full | limits)
        monkeypatch.setattr(device, "device_info", lambda: pretended)
        monkeypatch.setattr(call, "gpu", launch)
        monkeypatch.setattr(call.Call, "zeros", lambda _, shape, dtype: np.zeros(shape, dtype))
        monkeypatch.setattr(call.Call, "scratch", lambda _, shape, dtype: np.full(shape, 77, dtype))

    return use
