# RUN: cthreads-opt %s --emit spvasm --target amd | filecheck %s --check-prefix AMD
# RUN: cthreads-opt %s --emit spvasm --target nvidia | filecheck %s --check-prefix NVIDIA
# RUN: cthreads-opt %s --emit spvasm --target metal | filecheck %s --check-prefix METAL
from cthreads.gpu import GlobalIdx, Gpu, atomic, subgroup


# A driver gets no workaround but its own.
# AMD:         NoContraction
# AMD:         OpGroupNonUniformSMin {{.*}} Reduce
# AMD-NOT:     OpMemoryBarrier
# AMD:         OpAtomicStore
#
# NVIDIA:      OpGroupNonUniformSMin {{.*}} InclusiveScan
# NVIDIA:      OpGroupNonUniformShuffle
# NVIDIA-NOT:  OpMemoryBarrier
#
# In Metal, `NoContraction` makes a call of each operation, and a minimum has no scan.
# METAL-NOT:   NoContraction
# METAL:       OpDecorate %flags Coherent
# METAL-NOT:   NoContraction
# METAL:       OpGroupNonUniformSMin {{.*}} Reduce
# METAL:       OpMemoryBarrier
# METAL-NEXT:  OpAtomicStore
@Gpu(checks=False)
def publish(x: list[float], flags: list[int]) -> None:
    x[GlobalIdx.x] += 1
    atomic.store(flags, 0, subgroup.min(GlobalIdx.x))
