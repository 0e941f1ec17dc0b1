# RUN: cthreads-opt %s -p lower-exits,promote-locals,clean-up,bounds,unroll | filecheck %s
from cthreads.gpu import Gpu, local


# CHECK-LABEL: kernel.entry "registers"
# CHECK-NOT:   {{kernel.(for|private)}}
@Gpu
def registers(x: list[float]) -> None:
    m = local(float, (6, 6))
    for r in range(6):
        for c in range(r + 1):
            m[r, c] = x[c] * r
    x[0] = sum(m[k, k] for k in range(6))


# CHECK-LABEL: kernel.entry "long"
# CHECK:       kernel.for
@Gpu
def long(x: list[float]) -> None:
    for k in range(1000):
        x[k] = 0.0


# CHECK-LABEL: kernel.entry "breaking"
# CHECK:       kernel.for
@Gpu
def breaking(x: list[float]) -> None:
    for k in range(3):
        if x[k] > 0:
            break
        x[k] = 1.0
