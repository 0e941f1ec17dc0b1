"""Quadrants' saxpy, for either of its back ends."""

from collections.abc import Callable
from functools import partial
from typing import Any

import quadrants as qd

from benchmarks.results import Missing
from benchmarks.sides.peer import Peer
from benchmarks.workloads import PEER_BLOCK, Array, Workload

Int: Any = qd.i32
Float: Any = qd.f32
Floats: Any = qd.types.ndarray(qd.f32, 1)


def start_on(arch: str) -> str:
    try:
        qd.init(arch=getattr(qd, arch), enable_fallback=False, offline_cache=False)
    except RuntimeError as error:
        raise Missing(str(error)) from error
    return f"its default {arch} device"


def saxpy(n: Int, a: Float, x: Floats, y: Floats) -> None:
    qd.loop_config(block_dim=PEER_BLOCK)
    for i in range(n):
        y[i] = a * x[i] + y[i]


def _upload(array: Array) -> Any:
    resident = qd.ndarray(qd.f32, array.shape)
    resident.from_numpy(array)
    return resident


def _launcher(workload: Workload, arguments: list[Any]) -> Callable[[], object]:
    n, a, x, y = arguments
    return partial(qd.kernel(saxpy), int(n), float(a), x, y)


PEER = Peer(_upload, lambda array: array.to_numpy(), qd.sync, _launcher)
