# RUN: cthreads-opt %s --emit spvasm --target amd | filecheck %s --check-prefixes ALL,AMD,WHOLE
# RUN: cthreads-opt %s --emit spvasm --target intel | filecheck %s --check-prefixes ALL,INTEL,WHOLE
# RUN: cthreads-opt %s --emit spvasm --target nvidia | filecheck %s --check-prefixes ALL,NVIDIA,WHOLE
# RUN: cthreads-opt %s --emit spvasm --target metal | filecheck %s --check-prefixes ALL,METAL
# RUN: cthreads-opt %s --emit spvasm --target swiftshader | filecheck %s --check-prefixes ALL,SWIFT,WHOLE
import numpy as np
from numpy.typing import NDArray

from cthreads.gpu import Gpu


# Mesa is told how to round. NVIDIA's driver rounds so anyway, and is slower when told.
# ALL:         SignedZeroInfNanPreserve 32
# AMD:         RoundingModeRTE 32
# NVIDIA-NOT:  RoundingModeRTE
# ALL-LABEL:   %quotient = OpFunction
# AMD:         OpFDiv %float %float_1
# AMD:         OpFunctionCall
# NVIDIA:      OpFDiv %float %float_1
# NVIDIA:      OpFunctionCall
# METAL:       [[Q:%\S+]] = OpFDiv
# METAL-NOT:   Fma
# METAL:       OpStore {{%\S+}} [[Q]]
@Gpu(block=1, checks=False)
def quotient(x: NDArray[np.float32], y: float) -> None:
    x[0] /= y


# ALL-LABEL:   %loose_quotient = OpFunction
# ALL:         [[Q:%\S+]] = OpFDiv
# ALL-NOT:     Fma
# ALL:         OpStore {{%\S+}} [[Q]]
@Gpu(block=1, checks=False, fast_math=True)
def loose_quotient(x: NDArray[np.float32], y: float) -> None:
    x[0] /= y


# ALL-LABEL:   %root = OpFunction
# AMD:         [[ROOT:%\S+]] = OpExtInst %double {{%\S+}} Sqrt
# AMD:         OpSelect %double {{%\S+}} [[ROOT]]
# NVIDIA:      Sqrt
# NVIDIA-NOT:  OpSelect
# NVIDIA:      OpStore
@Gpu(block=1, checks=False)
def root(x: NDArray[np.float64]) -> None:
    x[0] = np.sqrt(x[0])


# ALL-LABEL:   %ceiling = OpFunction
# ALL:         Ceil
# INTEL:       OpBitwiseOr
# AMD-NOT:     OpBitwiseOr
# ALL:         OpStore
@Gpu(block=1, checks=False)
def ceiling(x: NDArray[np.float64]) -> None:
    x[0] = np.ceil(x[0])


# ALL-LABEL:   %narrowing = OpFunction
# AMD:         [[HALF:%\S+]] = OpFConvert %half
# AMD-NEXT:    OpFConvert %float [[HALF]]
# NVIDIA:      OpFConvert %half
# NVIDIA:      OpBitwiseXor
# NVIDIA:      OpFConvert %float
@Gpu(block=1, checks=False)
def narrowing(x: NDArray[np.float32]) -> None:
    x[0] = np.float16(x[0])


# ALL-LABEL:   %unsigned = OpFunction
# ALL:         OpConvertUToF
# SWIFT:       OpConvertUToF
# AMD-NOT:     OpConvertUToF
# ALL:         OpStore
@Gpu(block=1, checks=False)
def unsigned(n: NDArray[np.uint32], x: NDArray[np.float32]) -> None:
    x[0] = n[0]


# ALL-LABEL:   %high_word = OpFunction
# WHOLE:       OpUMulExtended
# METAL-NOT:   OpUMulExtended
# ALL:         OpStore
@Gpu(block=1, checks=False)
def high_word(n: NDArray[np.uint32], factor: np.uint32) -> None:
    n[0] = np.uint32(np.uint64(n[0]) * np.uint64(factor) >> 32)
