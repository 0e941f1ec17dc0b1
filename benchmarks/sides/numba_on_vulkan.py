"""numba-vulkan with its defaults, which check no bounds."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba_vulkan as nv

from benchmarks.results import Missing
from benchmarks.sides.numba_kernels import kernels
from benchmarks.sides.peer import Peer
from benchmarks.workloads import Workload


def start() -> str:
    if not nv.list_devices():
        raise Missing("no Vulkan device")
    return str(nv.get_device().info.name)


def _launcher(workload: Workload, arguments: list[Any]) -> Callable[[], object]:
    source = kernels(nv.jit, nv.jit(lambda: nv.global_id(0)), nv.jit(lambda: nv.global_id(1)))
    kernel = nv.jit(source[workload.name])
    return partial(kernel.forall(workload.grid, local_size=workload.peer_block), *arguments)


_PEER = Peer(nv.to_device, lambda array: array.copy_to_host(), nv.synchronize, _launcher)
throughput, measure_launch = _PEER.throughput, _PEER.measure_launch
