"""The Wilson hop as a CuPy `RawKernel`, in the device layout of `cthreads.lattice`."""

from pathlib import Path
from typing import Any

import cupy
import numpy as np

from benchmarks.timing import Plan, Run, repeated, seconds_per_launch
from cthreads.lattice import split_parity
from cthreads.lattice.fields import Array

BLOCKS = (64, 128, 256)
TILE = 32
_SOURCE = Path(__file__).with_name("wilson.cu").read_text(encoding="utf-8")


def _tiled(half: Array) -> Any:
    """[..., X, Y, Z, T/2] to the device, as [tile, chunk, site of the tile, number]."""
    tiles, width = np.prod(half.shape[-4:]) // TILE, 16 // half.itemsize
    return cupy.asarray(half).reshape(-1, width, tiles, TILE).transpose(2, 0, 3, 1).copy()


def hop(U: Array, psi: Array, t_boundary: int, plan: Plan) -> tuple[float, Array]:
    """The seconds with the best of three block sizes, and H psi on the even sites."""
    real = U.real.dtype.type
    even, odd = (_tiled(np.moveaxis(half[:2], 2, 0)) for half in split_parity(U))
    source = _tiled(split_parity(psi)[1])
    out, (x, y, z, t) = cupy.full_like(source, np.nan), U.shape[3:]
    arguments = *map(np.uint32, (x, y, z, t)), real(t_boundary), even, odd, source, out

    def run(block: int) -> Run:
        name = "float" if real is np.float32 else "double"
        kernel = cupy.RawKernel(
            _SOURCE, "hop", ("-std=c++17", f"-Dreal={name}", f"-DBLOCK={block}")
        )
        grid = -(-len(out) * TILE // block)
        return repeated(
            lambda: kernel((grid,), (block,), arguments), cupy.cuda.runtime.deviceSynchronize
        )

    seconds = min(seconds_per_launch(list(map(run, BLOCKS)), plan))
    return seconds, out.transpose(1, 3, 0, 2).reshape(4, 3, x, y, z, t // 2).get()


def copy_bandwidth(plan: Plan) -> float:
    """Bytes read and written in a second, by CUDA's own copy of 1 GiB."""
    source = cupy.random.random(1 << 28, np.float32)
    target = cupy.empty_like(source)
    run = repeated(lambda: cupy.copyto(target, source), cupy.cuda.runtime.deviceSynchronize)
    return float(2 * source.nbytes / seconds_per_launch([run], plan)[0])
