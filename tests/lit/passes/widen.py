# RUN: cthreads-opt %s -p default | filecheck %s
# RUN: cthreads-opt %s --kernel saxpy -p 'default{max_workgroup=128 max_lanes=1}' | filecheck %s --check-prefix=NARROW
import numpy as np
from numpy.typing import NDArray

from cthreads.gpu import BlockDim, BlockIdx, GlobalIdx, Gpu, ThreadIdx
from cthreads.sync import __sync_threads


# The grid guards the whole, the lanes run together, and the tail runs one by one.
# NARROW:      workgroup=[128, 1, 1] lanes=1
# CHECK-LABEL: kernel.entry "saxpy" block=[64, 1, 1] arrays=2 workgroup=[256, 1, 1] lanes=4
# CHECK:       kernel.id "grid"
# CHECK:       kernel.load(%x, {{%\S+}}) : f32, f32, f32, f32
# CHECK-NEXT:  kernel.load(%y, {{%\S+}}) : f32, f32, f32, f32
# CHECK-COUNT-4: kernel.fma
# CHECK-NEXT:  kernel.store(%y, {{%\S+, %\S+, %\S+, %\S+, %\S+}})
# CHECK:       } else {
# CHECK-COUNT-4: kernel.store(%y, {{%[0-9]+, %[0-9]+}})
@Gpu
def saxpy(n: int, a: float, x: list[float], y: list[float]) -> None:
    i = GlobalIdx.x
    if i >= n:
        return
    y[i] = a * x[i] + y[i]


# Twelve loads become three: the vector, and one neighbour on each side.
# CHECK-LABEL: kernel.entry "stencil" {{.*}} lanes=4
# CHECK:       kernel.load(%x, {{%\S+}}) : f32{{$}}
# CHECK:       kernel.load(%x, {{%\S+}}) : f32, f32, f32, f32
# CHECK:       kernel.load(%x, {{%\S+}}) : f32{{$}}
# CHECK-NOT:   kernel.load
# CHECK:       kernel.store
@Gpu
def stencil(n: int, x: list[float], y: list[float]) -> None:
    i = BlockIdx.x * BlockDim.x + ThreadIdx.x
    if 0 < i < n - 1:
        y[i] = x[i - 1] + x[i] + x[i + 1]


# CHECK-LABEL: kernel.entry "doubles" {{.*}} lanes=2
@Gpu
def doubles(x: NDArray[np.float64]) -> None:
    x[GlobalIdx.x] *= 2


# The author's block stays, and rows must then be whole vectors.
# CHECK-LABEL: kernel.entry "image" block=[16, 16, 1] arrays=1 workgroup=[16, 16, 1] lanes=4
# CHECK:       kernel.require "(a.shape[1] % 4) <= 0"
@Gpu(block=(16, 16))
def image(a: NDArray[np.float32]) -> None:
    a[GlobalIdx.y, GlobalIdx.x] *= 2


# CHECK-LABEL: kernel.entry "scattered" {{.*}} workgroup=[256, 1, 1] lanes=1
@Gpu
def scattered(x: list[float]) -> None:
    x[GlobalIdx.x * 7] = 0.0


# CHECK-LABEL: kernel.entry "observing" block=[64, 1, 1] arrays=1 {
@Gpu
def observing(x: list[float]) -> None:
    x[GlobalIdx.x] = 0.0
    __sync_threads()


# Neighbours agree on a flag that they all load from one place.
# CHECK-LABEL: kernel.entry "flagged" {{.*}} lanes=4
# CHECK:       kernel.load(%x, {{%\S+}}) : f32, f32, f32, f32
# CHECK-NOT:   kernel.load
@Gpu
def flagged(flags: list[int], x: list[float]) -> None:
    if flags[0]:
        x[GlobalIdx.x] *= 2
