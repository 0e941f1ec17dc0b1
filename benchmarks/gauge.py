"""Gauge fields: the heatbath's plaquette and speed, and the time and memory that loading takes.

Run `python -m benchmarks.gauge`. It fails if the plaquette or the memory misses its target.
"""

import argparse
import multiprocessing
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from cthreads import lattice
from cthreads.gpu import device_name

BETA, PUBLISHED, PUBLISHED_ROUNDING = 6.0, 0.5937, 0.00005
BINS = 20
MEMORY_BAR = 3.0
FILES = (("milc", 3), ("ildg", 3), ("nersc", 3), ("nersc", 2), ("hdf5", 3), ("npy", 3))


def plaquette(side: int, sweeps: int) -> bool:
    """Chains from a cold and a hot start. Each drops a sixth, and the rest is cut into bins."""
    means, history = [], list[float]()
    for seed, (start, sigma) in enumerate((("cold", 0.0), ("hot", 3.0))):
        links = lattice.gauss_gauge((side,) * 4, sigma, seed)
        total = sweeps + sweeps // 5
        lattice.heatbath(links, BETA, total, seed, progress=lambda _, value: history.append(value))
        means.append(np.reshape(history[-sweeps:], (BINS, -1)).mean(axis=1))
        mean, error = lattice.jackknife(np.asarray, means[-1])
        print(f"{side}^4, beta {BETA}, {start} start, {sweeps} sweeps: {mean:.6f} +- {error:.6f}")
    mean, error = lattice.jackknife(np.asarray, np.concatenate(means))
    print(f"both: {mean:.6f} +- {error:.6f}, published {PUBLISHED}")
    return bool(abs(mean - PUBLISHED) <= 2 * error + PUBLISHED_ROUNDING)


def speed(side: int, sweeps: int) -> bool:
    """Whole calls, transfers included, after one that compiles and warms the device."""
    for dtype in (np.complex64, np.complex128):
        links = lattice.gauss_gauge((side,) * 4, dtype=dtype)
        lattice.heatbath(links, BETA, sweeps // 10)
        start = time.perf_counter()
        links = lattice.heatbath(links, BETA, sweeps)
        seconds, reached = time.perf_counter() - start, lattice.plaquette(links)
        print(f"{side}^4, {links.dtype}: {sweeps} sweeps in {seconds:.2f} s reach {reached:.5f}")
    return True


def _load(path: Path) -> tuple[float, int]:
    """Seconds, and the peak resident bytes of this whole process."""
    start = time.perf_counter()
    lattice.load_gauge(path)
    seconds, status = time.perf_counter() - start, Path("/proc/self/status").read_text()
    return seconds, 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def files(side: int) -> bool:
    """Each file is loaded by a new process, from the page cache."""
    links, ratios = np.tile(lattice.gauss_gauge((4,) * 4), (side // 4,) * 4), []
    with tempfile.TemporaryDirectory() as folder:
        for format, rows in FILES:
            lattice.save_gauge(path := Path(folder, "links"), links, format, rows=rows)
            start = time.perf_counter()
            size = len(path.read_bytes())
            plain = time.perf_counter() - start
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                seconds, peak = pool.apply(_load, (path,))
            ratios.append(peak / size)
            print(
                f"{side}^4, {format}, {rows} rows, {size / 1e6:.0f} MB: loads in {seconds:.2f} s "
                f"(a plain read, {plain:.2f} s), and peaks at {ratios[-1]:.2f} times its size"
            )
    return max(ratios) < MEMORY_BAR


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("plaquette", "speed", "files"), action="append")
    parser.add_argument("--quick", action="store_true", help="small sizes, which meet no target")
    options = parser.parse_args()
    cases = {
        "plaquette": lambda: plaquette(4, BINS) if options.quick else plaquette(16, 2000),
        "speed": lambda: speed(4, 10) if options.quick else speed(32, 200),
        "files": lambda: files(4 if options.quick else 32),
    }
    print(device_name())
    missed = [name for name in options.only or cases if not cases[name]() and not options.quick]
    if missed:
        print(f"missed: {', '.join(missed)}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
