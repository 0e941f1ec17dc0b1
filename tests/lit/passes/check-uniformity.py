# RUN: cthreads-opt %s -p lower-exits,promote-locals,clean-up,check-uniformity --verify-diagnostics | filecheck %s
from cthreads.gpu import BlockIdx, GlobalIdx, Gpu, ThreadIdx
from cthreads.sync import __sync_threads


# CHECK:      error: this barrier may be reached by only some invocations of a workgroup
# CHECK-NEXT:   File "{{.*}}check-uniformity.py", line 18, in odd
# CHECK-NEXT:     __sync_threads()
# CHECK-NEXT:     ^
# CHECK-NEXT: note: this differs between invocations
# CHECK-NEXT:   File "{{.*}}", line 17, in odd
# CHECK-NEXT:     if ThreadIdx.x % 2:
# CHECK-NEXT:        ^
# CHECK-NEXT: fix: move the barrier out
@Gpu
def odd() -> None:
    if ThreadIdx.x % 2:
        __sync_threads()


# The bound becomes varying only in the second round.
# CHECK:      error: this barrier may be reached
# CHECK:          while k < n:
@Gpu
def later(n: int) -> None:
    k, step = 0, 1
    while k < n:
        __sync_threads()
        k, step = k + step, ThreadIdx.x


# A name may be varying in one place and uniform in another. Returns do not count.
# CHECK:      kernel.entry "accepted"
@Gpu
def accepted(n: int, x: list[int]) -> None:
    k = GlobalIdx.x
    if k >= n:
        return
    x[k] = 1
    for k in range(x[BlockIdx.x] + GlobalIdx.y):
        if k % 2:
            __sync_threads()
