# What the front end and the whole pipeline print, parses back to the same text.
# RUN: cthreads-opt %s --print-debuginfo -o %t.first.mlir
# RUN: cthreads-opt %t.first.mlir --print-debuginfo -o %t.again.mlir
# RUN: diff %t.first.mlir %t.again.mlir
# RUN: cthreads-opt %t.first.mlir -p default --print-debuginfo -o %t.last.mlir
# RUN: cthreads-opt %t.last.mlir --print-debuginfo | diff - %t.last.mlir
# RUN: filecheck %s < %t.last.mlir
from cthreads.gpu import GlobalIdx, Gpu, ThreadIdx, local, shared


def find(values, wanted):
    for k in range(len(values)):
        if values[k] == wanted:
            return k
    return -1


@Gpu
def busy(n: int, x: list[int]) -> None:
    tile, mine = shared(int, 64), local(int, 4)
    if GlobalIdx.x >= n:
        return
    tile[ThreadIdx.x] = find(x, n) // n
    mine[n] = tile[63 - ThreadIdx.x]
    print(f"größe {mine[1]:>4}")


# Locations survive to the end, with their chain of calls.
# CHECK: kernel.load(%x, {{.*}} loc(callsite("find"("{{.*}}every-stage.py":13:12) at "busy"("{{.*}}":23:25)))
