# RUN: cthreads-opt %s -p lower-exits,promote-locals,clean-up,mask-returns,skip-zeroing | filecheck %s
from cthreads.gpu import GlobalIdx, Gpu, ThreadIdx, shared


# The padding is never read, and each round writes its tile before reading it.
# CHECK-LABEL: kernel.entry "padded"
# CHECK-NOT:   kernel.clear
@Gpu(block=(8, 2))
def padded(n: int) -> None:
    tile = shared(int, (8, 9))
    for _ in range(n):
        for k in range(0, 8, 2):
            tile[ThreadIdx.y + k, ThreadIdx.x] = n
        for k in range(8):
            print(tile[ThreadIdx.x, k])


# CHECK-LABEL: kernel.entry "half"
# CHECK:       kernel.clear
@Gpu
def half() -> None:
    a = shared(int, 128)
    a[ThreadIdx.x] = 1
    print(a[ThreadIdx.x * 2])


# CHECK-LABEL: kernel.entry "some_return"
# CHECK:       kernel.clear
@Gpu
def some_return(n: int) -> None:
    a = shared(int, 64)
    if GlobalIdx.x >= n:
        return
    a[ThreadIdx.x] = 1
    print(a[63 - ThreadIdx.x])


# CHECK-LABEL: kernel.entry "maybe_never"
# CHECK:       kernel.clear
@Gpu
def maybe_never(n: int) -> None:
    a = shared(int, 64)
    for _ in range(n):
        a[ThreadIdx.x] = 1
    print(a[0])


# CHECK-LABEL: kernel.entry "read_ahead"
# CHECK:       kernel.clear
@Gpu
def read_ahead() -> None:
    a = shared(int, (2, 64))
    for k in range(2):
        a[k, ThreadIdx.x] = 1
        print(a[1, 0])
