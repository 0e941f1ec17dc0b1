"""What an operator says of its memory, and what `timing` measures."""

import numpy as np
import pytest

from benchmarks import lattice as benchmark
from cthreads.lattice import Dirac, timing
from tests.lattice.problem import CSW, KAPPA, PSI, U, needs_double

pytestmark = pytest.mark.needs(max_bindings=10)


def test_the_memory_report_counts_each_field():
    links, psi = (np.tile(f, (1, 2, 1, 2)) for f in (U, PSI))
    with Dirac(links, KAPPA, csw=CSW) as dirac:
        dirac.solve(psi, tol=0.1)
        report, sites = dirac.memory_report(), psi[0, 0].size
    assert report.pop("total") == sum(report.values())
    assert report["links"] == sites * 4 * 6 * 8
    assert report["clover"] == sites * 2 * 72 * 4
    assert report["solver"] == sites // 2 * 6 * 12 * 8
    assert report["transfers"] == sites * 12 * 8


def test_an_iteration_moves_the_bytes_of_its_kernels():
    with Dirac(U, KAPPA, csw=CSW) as dirac, dirac._open() as fields:
        hop, vector = 8 * 48 + 96 + 96 + 288, 96
        assert timing.iteration_bytes(fields.operator) == 144 * (4 * hop + 15 * vector)


@pytest.mark.parametrize("shape", [(2, 2, 2, 2), (4, 2, 4, 6)])
def test_rates_are_measured_even_if_the_solver_soon_converges(shape, monkeypatch):
    monkeypatch.setattr(timing, "BATCH_SECONDS", 1e-4)
    measured = timing.measure(shape)
    assert all(0 < value < np.inf for value in measured.values())
    assert measured["solve_residual"] <= 1e-6


@needs_double
def test_the_benchmark_runs(monkeypatch, capsys):
    monkeypatch.setattr(timing, "BATCH_SECONDS", 1e-4)
    monkeypatch.setattr("sys.argv", ["", "--quick", "--only=iteration", "--only=solves"])
    benchmark.main()
    assert "bicgstab to 1e-12, mixed" in capsys.readouterr().out
