"""PyTorch: its own saxpy, a CUDA graph of it, and its copies from and to pageable memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.catalog import function_of
from benchmarks.library import BINS
from benchmarks.results import Missing
from benchmarks.sides.peer import Peer
from benchmarks.timing import Figures, Plan, graph_latency, median_seconds
from benchmarks.workloads import Workload, assert_close, chain, transferred


def start() -> str:
    if not torch.cuda.is_available():
        raise Missing("no CUDA device")
    return f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}"


def _launcher(workload: Workload, arguments: list[Any]) -> Callable[[], object]:
    _, a, x, y = arguments
    return partial(y.add_, x, alpha=float(a))


_PEER = Peer(
    upload=lambda array: torch.from_numpy(array).cuda(),
    download=lambda tensor: tensor.cpu().numpy(),
    wait=torch.cuda.synchronize,
    launcher=_launcher,
)
throughput, measure_launch = _PEER.throughput, _PEER.measure_launch


def measure_graph(plan: Plan) -> Figures:
    count, workload = chain(plan)
    arguments, (y,) = workload.peer_arguments(_PEER.upload)
    launch, graph = _launcher(workload, arguments), torch.cuda.CUDAGraph()
    launch()  # loads the kernel, which a capture may not do
    y.zero_()
    with torch.cuda.graph(graph):
        for _ in range(count):
            launch()
    graph.replay()
    workload.check(_PEER.download(y))
    return graph_latency(lambda: (graph.replay(), torch.cuda.synchronize()), count, plan)


def algorithm(case: str, plan: Plan) -> Figures:
    torch.set_float32_matmul_precision("highest")  # no TF32
    functions: dict[str, Callable[..., Any]] = {
        "sum": torch.sum,
        "cumsum": partial(torch.cumsum, dim=0),
        "bincount": partial(torch.bincount, minlength=BINS),
        "matmul": torch.matmul,
    }
    return _PEER.algorithm(functions[function_of(case)], case, plan)


def measure_transfer(plan: Plan) -> Figures:
    source = transferred(plan)
    back = np.zeros_like(source)
    resident = torch.zeros(source.size, device="cuda")

    def rate(to: Any, from_: Any) -> float:
        seconds = median_seconds(lambda: (to.copy_(from_), torch.cuda.synchronize()), 7)
        return source.nbytes / seconds / 1e9

    upload = rate(resident, torch.from_numpy(source))
    download = rate(torch.from_numpy(back), resident)
    assert_close(back, source)
    return {"upload": upload, "download": download}
