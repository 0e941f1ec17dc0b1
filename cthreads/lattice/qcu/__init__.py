"""PyQCU's calling interface, over `Dirac` and `Multigrid`, for NumPy arrays and CPU tensors."""

from cthreads.lattice.qcu.coarse import (
    applyMultigridCoarseDslashQcu,
    applyMultigridProLongQcu,
    applyMultigridRestrictQcu,
    applyMultigridStrictCoarseQcu,
    applyMultigridStrictMatPCQcu,
    applyMultigridStrictPrepareQcu,
    applyMultigridStrictProLongQcu,
    applyMultigridStrictReconstructQcu,
    applyMultigridStrictRestrictQcu,
)
from cthreads.lattice.qcu.fine import (
    applyCloverBistabCgDslashQcu,
    applyCloverBistabCgQcu,
    applyCloverDslashQcu,
    applyCloverMultigridQcu,
    applyCloverQcu,
    applyCloversQcu,
    applyDslashQcu,
    applyGaussGaugeQcu,
    applyLaplacianQcu,
    applyWilsonBistabCgDslashQcu,
    applyWilsonBistabCgQcu,
    applyWilsonCgDslashQcu,
    applyWilsonCgQcu,
    applyWilsonDslashQcu,
)
from cthreads.lattice.qcu.hierarchy import QcuStrictAssetBinding, QudaStrictMultigrid
from cthreads.lattice.qcu.multi_gpu import MultiGpuMultigrid
from cthreads.lattice.qcu.objects import CudaSchurOp, CudaStrictMultigridSolver
from cthreads.lattice.qcu.sets import applyEndQcu, applyInitQcu
from cthreads.lattice.qcu.strict import (
    applyMultigridStrictEndQcu,
    applyMultigridStrictFgmresQcu,
    applyMultigridStrictInitQcu,
    applyMultigridStrictVCycleQcu,
)

__all__ = [
    "CudaSchurOp",
    "CudaStrictMultigridSolver",
    "MultiGpuMultigrid",
    "QcuStrictAssetBinding",
    "QudaStrictMultigrid",
    "applyCloverBistabCgDslashQcu",
    "applyCloverBistabCgQcu",
    "applyCloverDslashQcu",
    "applyCloverMultigridQcu",
    "applyCloverQcu",
    "applyCloversQcu",
    "applyDslashQcu",
    "applyEndQcu",
    "applyGaussGaugeQcu",
    "applyInitQcu",
    "applyLaplacianQcu",
    "applyMultigridCoarseDslashQcu",
    "applyMultigridProLongQcu",
    "applyMultigridRestrictQcu",
    "applyMultigridStrictCoarseQcu",
    "applyMultigridStrictEndQcu",
    "applyMultigridStrictFgmresQcu",
    "applyMultigridStrictInitQcu",
    "applyMultigridStrictMatPCQcu",
    "applyMultigridStrictPrepareQcu",
    "applyMultigridStrictProLongQcu",
    "applyMultigridStrictReconstructQcu",
    "applyMultigridStrictRestrictQcu",
    "applyMultigridStrictVCycleQcu",
    "applyWilsonBistabCgDslashQcu",
    "applyWilsonBistabCgQcu",
    "applyWilsonCgDslashQcu",
    "applyWilsonCgQcu",
    "applyWilsonDslashQcu",
]
