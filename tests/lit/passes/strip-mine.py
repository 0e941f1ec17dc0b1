# RUN: cthreads-opt %s -p lower-exits,promote-locals,clean-up,bounds,strip-mine,merge-accesses | filecheck %s
import numpy as np
from numpy.typing import NDArray

from cthreads.gpu import GlobalIdx, Gpu


# The four additions keep their order, and a second loop takes what is left over.
# CHECK-LABEL: kernel.entry "row_sum"
# CHECK:       kernel.require "(a.shape[1] % 4) <= 0"
# CHECK:       [[BULK:%\S+]] = kernel.for({{.*}}, [[S0:%\S+]]: f32) {
# CHECK:         [[A:%\S+]], [[B:%\S+]], [[C:%\S+]], [[D:%\S+]] = kernel.load
# CHECK:         [[S1:%\S+]] = kernel.add([[S0]], [[A]])
# CHECK:         [[S2:%\S+]] = kernel.add([[S1]], [[B]])
# CHECK:         [[S3:%\S+]] = kernel.add([[S2]], [[C]])
# CHECK:         kernel.add([[S3]], [[D]])
# CHECK:       kernel.for({{.*}}, [[BULK]]) : f32
@Gpu
def row_sum(a: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    out[GlobalIdx.x] = sum(a[GlobalIdx.x, :])


# CHECK-LABEL: kernel.entry "column_sum"
# CHECK:       kernel.for
# CHECK-NOT:   kernel.for
@Gpu
def column_sum(a: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    out[GlobalIdx.x] = sum(a[:, GlobalIdx.x])
