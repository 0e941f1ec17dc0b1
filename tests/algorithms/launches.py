"""The launches that a call of an algorithm makes, for tests of its kernels' code. None is run."""

from types import SimpleNamespace

import numpy as np
import pytest

from cthreads import algorithms
from cthreads.algorithms import call, device
from cthreads.gpu.launch.bind import dry_run
from cthreads.gpu.launch.kernel import launcher_of


def launches_of(function, info):
    """For each launch by `function()` on the device `info`: its build, signature and values."""
    launches = []

    def note(kernel, *args, grid):
        launcher = launcher_of(kernel, "gpu", {})
        launch = dry_run(launcher, args, grid)
        launches.append((launcher.version().build, launch.layout.signature, launch.named_values))
        return SimpleNamespace(join=lambda download: None)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(device, "device_info", lambda: info)
        patch.setattr(call, "gpu", note)
        patch.setattr(call, "GpuArena", _HostArena)
        function()
    return launches


class _HostArena:
    """Stands for a call's own arena, so that nothing is allocated on a device."""

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    def empty(self, label, shape, dtype, like=None):
        return np.zeros(shape, dtype)

    def scratch(self, shape, dtype, zeroed=True):
        return np.zeros(shape, dtype)

    def bind(self, **arrays):
        pass

    def push(self, *labels):
        pass

    def sync(self):
        pass


def multiply(rows, inner, columns, dtype, stack=()):
    algorithms.matmul(np.zeros((*stack, rows, inner), dtype), np.zeros((inner, columns), dtype))
