"""Writes one file of each stored format. Those in `files` are from commit 3165cc8, a release.

    PYTHONPATH=RELEASE_CHECKOUT python tests/stored/write.py NEW_FOLDER

Never write them again with later code: when a format changes, add files beside them.
"""

import subprocess
import sys
from pathlib import Path

import contents
import numpy as np
from numpy.typing import NDArray

from cthreads import Threadable, lattice
from cthreads.gpu import GlobalIdx, Gpu, ThreadIdx, atomic, export, shared


@Gpu
def divide(x: list[int], by: list[int], scale: float = 0.5) -> None:
    i = GlobalIdx.x
    if i < len(x):
        assert by[i] >= 0, "a negative divisor"
        x[i] //= by[i]
        if i == 1:
            print("element", i, "is", x[i], "or", x[i] * scale)


@Threadable
class Totals:
    weight: int
    total: int


@Gpu(block=8)
def mirror(table: NDArray[np.int32], totals: Totals, counts: list[int]) -> None:
    row = shared(np.int32, 8)
    y, x = GlobalIdx.y, ThreadIdx.x
    row[x] = table[y, x]
    table[y, x] = row[7 - x]
    atomic.add(counts, y, row[x] * totals.weight)
    if x == 0 and y == 0:
        totals.total += table.shape[0]


def write_kernels(folder):
    for kernel in divide, mirror:
        export(kernel, folder / f"{kernel.__name__}-1.kernel")


def write_records(folder):
    command = [sys.executable, "-P", "-m", "cthreads", "bench"]
    plan = [*command, "run", Path(__file__).resolve().with_name("plan.toml")]
    run = {"cwd": folder, "check": True, "text": True, "stdout": subprocess.PIPE}
    first = subprocess.run(
        [*plan, "--format", "jsonl", "-o", "lab.csv", "--samples", "samples.jsonl"], **run
    )
    (folder / "lab.jsonl").write_text(first.stdout)
    single = [*command, "scan", "--n", "4096", "--iters", "2", "--warmup", "1", "--json"]
    (folder / "scan.json").write_text(subprocess.run(single, **run).stdout)


def write_fields(folder):
    for name, options in contents.GAUGE_FILES.items():
        lattice.save_gauge(folder / name, contents.links(contents.GAUGE_SHAPE), **options)
    lattice.save_field(folder / "spinor.h5", contents.spinor(), kappa=0.125, source="point")


def write_setup(folder):
    options = {"blocks": list(contents.BLOCKS), "vectors": contents.VECTORS, "rounds": 0}
    U = contents.links(contents.SETUP_SHAPE).astype(np.complex64)
    with lattice.Dirac(U, **contents.OPERATOR) as dirac, lattice.Multigrid(dirac, **options) as mg:
        mg.setup(contents.null_vectors()).save(folder / "setup.mg")
        np.save(folder / "setup-level-1.npy", mg.basis(1))  # these start from noise


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(exist_ok=True)
    for write in write_kernels, write_records, write_fields, write_setup:
        write(folder)
