"""Run typed Python functions on the GPU.

    @Gpu
    def scale(n: int, a: float, x: list[float]) -> None:
        i = GlobalIdx.x
        if i < n:
            x[i] *= a

    gpu(scale, len(x), 2.0, x).join()

Importing this package touches no device, and loads neither NumPy nor the compiler's passes.
"""

from cthreads.compiler import result_type
from cthreads.errors import (
    CThreadsGPUError,
    GpuArgumentRangeError,
    GpuArgumentTypeError,
    GpuCompileError,
    GpuInvalidArgument,
    GPUNotAvailable,
    GpuRaceError,
    GpuUseAfterDestroy,
    GpuWarning,
    VulkanDeviceLost,
    VulkanInitFailed,
    VulkanLoaderNotFound,
    VulkanNoDevice,
    VulkanNotBuiltError,
    VulkanOutOfMemory,
)
from cthreads.gpu.api.arena import GpuArena, arena_of, device_of
from cthreads.gpu.api.devices import (
    available,
    device_info,
    device_name,
    devices,
    init,
    shutdown,
    trim_memory,
    use_device,
)
from cthreads.gpu.api.graph import GpuGraph, is_recording
from cthreads.gpu.api.host_arrays import as_ndarray, fetch, imported, mapped_array
from cthreads.gpu.api.replayed import replayed
from cthreads.gpu.arrays.scratch import GpuScratch
from cthreads.gpu.entry import gpu
from cthreads.gpu.host.cuda_view import CudaView
from cthreads.gpu.launch.job import GpuJob
from cthreads.gpu.launch.kernel import Gpu, GpuKernel
from cthreads.gpu.tools.exporting import export, load
from cthreads.gpu.tools.inspection import GpuCheck, GpuInspection, inspect
from cthreads.gpu.tools.preparation import compile, prepare
from cthreads.gpu.tools.profiling import GpuEvent, GpuProfile, profile
from cthreads.gpu.tools.simulation import simulate
from cthreads.gpu.tools.tuning import GpuTuning, autotune
from cthreads.lang import atomic, matrix
from cthreads.lang.bits import reverse_bits, trailing_zeros
from cthreads.lang.indices import BlockDim, BlockIdx, GlobalIdx, GridDim, ThreadIdx
from cthreads.lang.memory import bitcast, local, shared
from cthreads.lang.subgroups import subgroup
from cthreads.lang.workgroups import workgroup
from cthreads.rt import DeviceInfo

__all__ = [
    "BlockDim",
    "BlockIdx",
    "CThreadsGPUError",
    "CudaView",
    "DeviceInfo",
    "GPUNotAvailable",
    "GlobalIdx",
    "Gpu",
    "GpuArena",
    "GpuArgumentRangeError",
    "GpuArgumentTypeError",
    "GpuCheck",
    "GpuCompileError",
    "GpuEvent",
    "GpuGraph",
    "GpuInspection",
    "GpuInvalidArgument",
    "GpuJob",
    "GpuKernel",
    "GpuProfile",
    "GpuRaceError",
    "GpuScratch",
    "GpuTuning",
    "GpuUseAfterDestroy",
    "GpuWarning",
    "GridDim",
    "ThreadIdx",
    "VulkanDeviceLost",
    "VulkanInitFailed",
    "VulkanLoaderNotFound",
    "VulkanNoDevice",
    "VulkanNotBuiltError",
    "VulkanOutOfMemory",
    "arena_of",
    "as_ndarray",
    "atomic",
    "autotune",
    "available",
    "bitcast",
    "compile",
    "device_info",
    "device_name",
    "device_of",
    "devices",
    "export",
    "fetch",
    "gpu",
    "imported",
    "init",
    "inspect",
    "is_recording",
    "load",
    "local",
    "mapped_array",
    "matrix",
    "prepare",
    "profile",
    "replayed",
    "result_type",
    "reverse_bits",
    "shared",
    "shutdown",
    "simulate",
    "subgroup",
    "trailing_zeros",
    "trim_memory",
    "use_device",
    "workgroup",
]
