# RUN: cthreads-opt %s -p lower-exits,promote-locals,clean-up,bounds | filecheck %s
from cthreads.gpu import Gpu


# The two ends keep each other inside the array, provided that their sum cannot wrap.
# CHECK-LABEL: kernel.entry "bisect"
# CHECK:       kernel.require "x.shape[0] <= 1073741824"
# CHECK-NOT:   kernel.check
@Gpu
def bisect(x: list[float], v: float, out: list[int]) -> None:
    low, high = 0, len(x)
    while low < high:
        middle = (low + high) // 2
        if x[middle] < v:
            low = middle + 1
        else:
            high = middle
    out[0] = low


# With `<=`, the middle can be `len(x)`.
# CHECK-LABEL: kernel.entry "one_past"
# CHECK:       kernel.check{{.*}} out of range for x
@Gpu
def one_past(x: list[float], v: float, out: list[int]) -> None:
    low, high = 0, len(x)
    while low <= high:
        middle = (low + high) // 2
        if x[middle] < v:
            low = middle + 1
        else:
            high = middle - 1
    out[0] = low
