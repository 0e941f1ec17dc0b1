"""From nothing to the pion's effective mass: a quenched ensemble, Wilson quarks and a plot.

The plot needs matplotlib.
"""

import argparse
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from cthreads import lattice
from cthreads.gpu import device_name

BETA, KAPPA = 6.0, 0.153


def measure(shape: list[int], configurations: int, spacing: int) -> NDArray[Any]:
    """One correlator for each configuration. The first follows four spacings of thermalisation."""
    U, done, correlators = lattice.gauss_gauge(shape), 0, []
    for sweeps in [4 * spacing] + [spacing] * (configurations - 1):
        U = lattice.heatbath(U, BETA, sweeps, first_sweep=done)
        done += sweeps
        with lattice.Dirac(U, kappa=KAPPA, t_boundary=-1) as dirac:
            C = lattice.pion_correlator(lattice.propagator(dirac))
        correlators.append((C + np.roll(C[::-1], 1)) / 2)  # on average, C(t) = C(T - t)
        print(f"sweep {done}: plaquette {lattice.plaquette(U):.5f}", flush=True)
    return np.array(correlators)


def plot(correlators: NDArray[Any], title: str, path: str) -> str:
    """Saves the figure, and describes the plateau: the later half of the times up to T / 2."""
    half = correlators.shape[1] // 2
    times, late = np.arange(half + 1), slice(half // 2 + 1, half + 1)
    mass, error = lattice.jackknife(lattice.effective_mass, correlators)
    level, spread = lattice.jackknife(lambda C: lattice.effective_mass(C)[late].mean(), correlators)
    result = f"am = {level:.3f} ± {spread:.3f}"

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel="t / a", ylabel="pion's effective mass, am")
    axes.errorbar(times, mass[times], error[times], fmt="o", capsize=3, label="jackknife errors")
    axes.fill_between(
        times[late], level - spread, level + spread, color="C1", alpha=0.4, label=result
    )
    axes.set_ylim(bottom=0)
    axes.locator_params("x", integer=True)
    axes.legend()
    figure.savefig(path, dpi=120)
    return result


def main(arguments: list[str] | None = None) -> None:
    is_slow = device_name().endswith("[software]")
    parser = argparse.ArgumentParser(description=__doc__)
    default = [4, 4, 4, 16] if is_slow else [16, 16, 16, 32]
    parser.add_argument("--lattice", type=int, nargs=4, default=default, metavar="N")
    parser.add_argument("--configurations", type=int, default=10)
    parser.add_argument("--spacing", type=int, default=10 if is_slow else 100, help="in sweeps")
    parser.add_argument("--output", default="pion_mass.png")
    options = parser.parse_args(arguments)

    correlators = measure(options.lattice, options.configurations, options.spacing)
    size = "x".join(map(str, options.lattice))
    title = f"{size}, β = {BETA}, κ = {KAPPA}, {len(correlators)} configurations"
    print(f"{plot(correlators, title, options.output)} on {device_name()}; see {options.output}")


if __name__ == "__main__":
    main()
