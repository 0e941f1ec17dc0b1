"""Timing the hopping term and BiCGStab on resident fields, by the host's clock."""

from collections.abc import Callable, Sequence
from math import ceil
from statistics import median
from time import perf_counter

import numpy as np
from numpy.typing import DTypeLike

from cthreads.gpu import GpuGraph
from cthreads.lattice.dirac import Dirac
from cthreads.lattice.gauge import gauss_gauge
from cthreads.lattice.kernels import vectors
from cthreads.lattice.kernels.clover import CLOVER
from cthreads.lattice.kernels.geometry import EVEN
from cthreads.lattice.kernels.layout import SPINOR
from cthreads.lattice.krylov import Krylov
from cthreads.lattice.resident import Resident
from cthreads.lattice.sources import z2_source
from cthreads.lattice.wilson import Wilson

HOP_FLOPS = 1320
"""For each site of the result, as is customary."""
SIGMA, KAPPA = 0.2, 0.13
"""A problem that takes BiCGStab some tens of iterations."""
BATCH_SECONDS, BATCHES, ITERATIONS = 0.02, 7, 32
WARM_UP_BATCHES = 50


def _timed(graph: GpuGraph, times: int) -> float:
    start = perf_counter()
    graph.launch(times).join(download=False)
    return (perf_counter() - start) / times


def seconds_of(enqueue: Callable[[], None], in_a_row: int = 8) -> float:
    """The median of several batches, after enough of them to bring the device to its full clock."""
    with GpuGraph() as graph:
        for _ in range(in_a_row):
            enqueue()
    times = ceil(BATCH_SECONDS / min(_timed(graph, 1) for _ in range(2)))
    warm_at = perf_counter() + WARM_UP_BATCHES * BATCH_SECONDS
    while perf_counter() < warm_at:
        _timed(graph, times)
    return median(_timed(graph, times) for _ in range(BATCHES)) / in_a_row


def hop_seconds(fields: Resident) -> float:
    """H from the odd sites of the last source to the even sites."""
    return seconds_of(lambda: fields.operator.hop(EVEN, fields.system.b.odd, fields.system.r.even))


def copy_bandwidth(fields: Resident) -> float:
    """Bytes read and written in a second. The vectors take turns, lest a cache hold them."""
    space, ring = fields.space, [*fields.system.r, *fields.system.x, *fields.system.b]

    def copy_all() -> None:
        for k in range(4):
            space.each(vectors.copy, ring[k + 2], ring[k])

    return float(8 * ring[0].size * space.dtype.itemsize / seconds_of(copy_all, 2))


def iteration_seconds(fields: Resident, solver: Krylov) -> float:
    """Only iterations that count are timed, since those after convergence do less."""

    def timed(count: int) -> float:
        fields.space.combine(1, fields.system.b.odd, 0, solver.r)
        solver.begin(1e-12, ITERATIONS)
        solver.wait()
        seconds = _timed(solver.graph(0), count)
        solver.wait()
        return seconds

    timed(ITERATIONS)
    count = max(1, int(solver.state[0]["iterations"]))
    return median(timed(count) for _ in range(BATCHES))


def iteration_bytes(operator: Wilson) -> int:
    """What BiCGStab must move, if each of its kernels reads and writes each field only once."""
    hop = 2 * operator.layout.numbers + 2 * SPINOR.numbers + CLOVER.numbers * bool(operator.terms)
    diagonal_and_probe, halfway, update = 2, 3, 8
    numbers = 4 * hop + (2 * diagonal_and_probe + halfway + update) * SPINOR.numbers
    return numbers * operator.lattice.half * operator.space.dtype.itemsize


def measure(
    shape: Sequence[int], csw: float = 1.0, dtype: DTypeLike = np.complex64
) -> dict[str, float]:
    """Rates on a Gaussian field. A complex128 solve is mixed; its hop and iteration are not."""
    U, b = gauss_gauge(shape, SIGMA, dtype=dtype), z2_source(shape, dtype=dtype)
    with Dirac(U, KAPPA, csw=csw, t_boundary=-1, dtype=dtype) as dirac:
        tol = 1e-6 if dirac.dtype == np.complex64 else 1e-12
        dirac.solve(b, tol=tol)
        start = perf_counter()
        solution = dirac.solve(b, tol=tol)
        seconds = perf_counter() - start
        with dirac._open() as fields:
            operator = fields.operator
            hop, copy = hop_seconds(fields), copy_bandwidth(fields)
            iteration = iteration_seconds(fields, fields.solver("bicgstab", operator))
        return {
            "hop_microseconds": 1e6 * hop,
            "hop_gflops": HOP_FLOPS * operator.lattice.half / hop / 1e9,
            "iteration_microseconds": 1e6 * iteration,
            "iteration_gb_per_second": iteration_bytes(operator) / iteration / 1e9,
            "copy_gb_per_second": copy / 1e9,
            "solve_seconds": seconds,
            "solve_iterations": solution.iterations,
            "solve_residual": solution.residual,
            "device_bytes": dirac.memory_report()["total"],
        }
