# RUN: cthreads-opt %s -p 'lower-exits,promote-locals,legalize,pack-narrow-arrays{lacking=int8}' \
# RUN:   | filecheck %s
import numpy as np
from numpy.typing import NDArray

from cthreads.gpu import Gpu, local

TABLE = np.array([1, 2, 3, 4, -1], np.int8)


# Neighbours may store to the same word, so a store is two atomics.
# CHECK-LABEL: kernel.entry "argument"
# CHECK:       kernel.buffer "x" {{.*}} : !kernel.array<ui32>
# CHECK:       kernel.load(%x, {{.*}}) : ui32
# CHECK:       kernel.atomic(%x, {{.*}}) "and_"
# CHECK-NEXT:  kernel.atomic(%x, {{.*}}) "or_"
# CHECK-NOT:   kernel.store
@Gpu(checks=False)
def argument(i: int, x: list[bool]) -> None:
    x[i] = not x[0]


# No one else sees a private array.
# CHECK-LABEL: kernel.entry "own"
# CHECK-DAG:   values=[67305985, 255] : !kernel.array<ui32>
# CHECK-DAG:   kernel.private "few" size=3 : !kernel.array<ui32>
# CHECK-NOT:   kernel.atomic
# CHECK:       kernel.store(%few
@Gpu(checks=False)
def own(i: int) -> None:
    few = local(np.int8, 9)
    few[i] = TABLE[i]
    print(few[i + 1])


# The device has the only narrow type that this uses.
# CHECK-LABEL: kernel.entry "halves"
# CHECK:       !kernel.array<f16>
@Gpu(checks=False)
def halves(x: NDArray[np.float16]) -> None:
    x[0] = x[1]
