"""Numba-CUDA, without `fastmath`: that would swap `exp` and `log` for coarser ones than ours."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

# Numba-CUDA still names this alias, which NumPy 2.5 removed.
vars(np).setdefault("row_stack", np.vstack)

from numba import cuda

from benchmarks.results import Missing
from benchmarks.sides.numba_kernels import kernels
from benchmarks.sides.peer import Peer
from benchmarks.workloads import Workload


def start() -> str:
    if not cuda.is_available():
        raise Missing("no CUDA device")
    name = cuda.get_current_device().name
    return name.decode() if isinstance(name, bytes) else str(name)


def _launcher(workload: Workload, arguments: list[Any]) -> Callable[[], object]:
    helper = cuda.jit(device=True)
    source = kernels(helper, helper(lambda: cuda.grid(1)), helper(lambda: cuda.grid(2)[1]))
    kernel = cuda.jit(source[workload.name])
    return partial(kernel[workload.peer_groups, workload.peer_block], *arguments)


_PEER = Peer(cuda.to_device, lambda array: array.copy_to_host(), cuda.synchronize, _launcher)
throughput, measure_launch = _PEER.throughput, _PEER.measure_launch
