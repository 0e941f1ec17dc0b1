# RUN: cthreads-opt %s --kernel ahead --emit spvasm | filecheck %s --check-prefix=AHEAD
# RUN: cthreads-opt %s --kernel powers --matrix-unit --emit spvasm | filecheck %s --check-prefix=UNIT
import numpy as np
from numpy.typing import NDArray

from cthreads.gpu import Gpu, ThreadIdx, matrix, shared

Table = np.ndarray[tuple[int, int], np.dtype[np.float32]]


# Eight halves that are fetched a round ahead go round the loop as one vector.
# AHEAD-NOT: OpPhi %half
# AHEAD:     OpPhi %v4uint
# AHEAD-NOT: OpPhi %half
# AHEAD:     OpLoopMerge {{.*}} None
@Gpu(checks=False)
def ahead(n: int, x: NDArray[np.float16], y: NDArray[np.float16]) -> None:
    following = tuple(x[k] for k in range(8))
    for row in range(n):
        for k, value in enumerate(following):
            y[8 * row + k] = value
        following = tuple(x[8 * row + 8 + k] for k in range(8))


# UNIT: OpLoopMerge {{.*}} DontUnroll
# UNIT: OpCooperativeMatrixMulAddKHR
@Gpu(block=32, checks=False)
def powers(n: int, out: Table) -> None:
    a, total = shared(np.float16, (16, 16)), matrix.zeros((16, 16))
    a[ThreadIdx.x % 16, ThreadIdx.x // 16] = 1
    for _ in range(n):
        matrix.multiply_add(total, a, a)
    matrix.store(out, total)
