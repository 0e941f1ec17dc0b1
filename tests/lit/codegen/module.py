# `--emit spvasm` runs spirv-val before it prints.
# RUN: cthreads-opt %s --kernel saxpy --emit spvasm | filecheck %s --check-prefix=SAXPY
# RUN: cthreads-opt %s --kernel gather --emit spvasm | filecheck %s --check-prefix=GATHER
# RUN: cthreads-opt %s --kernel swap --emit spvasm | filecheck %s --check-prefix=SWAP
# RUN: cthreads-opt %s --kernel narrow --emit spvasm | filecheck %s --check-prefix=NARROW
import numpy as np
from numpy.typing import NDArray

from cthreads.gpu import GlobalIdx, Gpu
from cthreads.sync import __sync_threads


# SAXPY:     OpCapability SignedZeroInfNanPreserve
# SAXPY:     OpExecutionMode %saxpy LocalSize 256 1 1
# SAXPY:     OpExecutionMode %saxpy SignedZeroInfNanPreserve 32
# SAXPY:     OpDecorate %scalars Binding 0
# SAXPY:     OpDecorate %x Binding 1
# SAXPY:     OpDecorate %x NonWritable
# SAXPY:     OpDecorate %y Binding 2
# SAXPY:     OpDecorate %y Aliased
# SAXPY:     OpDecorate [[FMA:%[0-9]+]] NoContraction
# SAXPY-NOT: fault_log
# SAXPY:     OpLoad %v4float
# SAXPY:     [[FMA]] = OpExtInst %float {{%[0-9]+}} Fma
@Gpu
def saxpy(n: int, a: float, x: list[float], y: list[float]) -> None:
    i = GlobalIdx.x
    if i < n:
        y[i] = a * x[i] + y[i]


# The log follows all the arrays, used or not. Vulkan's signed remainders are never used.
# GATHER:     OpEntryPoint GLCompute %main "main"
# GATHER:     OpDecorate %fault_log Binding 3
# GATHER-NOT: {{OpS(Rem|Mod|Div)}}
# GATHER:     OpAtomicUMax
@Gpu
def gather(x: list[int], unused: list[int]) -> None:
    x[x[0] % x[1]] = 1


# SWAP: OpDecorate %x Coherent
# SWAP: OpControlBarrier %uint_2 %uint_2 %uint_328
@Gpu
def swap(x: list[float]) -> None:
    v = x[GlobalIdx.x ^ 1]
    __sync_threads()
    x[GlobalIdx.x] = v


# NARROW-DAG: OpCapability Int8
# NARROW-DAG: OpCapability StorageBuffer8BitAccess
# NARROW-DAG: OpCapability Float64
# NARROW:     OpConvertSToF %double
@Gpu
def narrow(x: NDArray[np.int8], y: NDArray[np.float64]) -> None:
    y[0] = x[0]
