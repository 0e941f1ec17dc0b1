# Each workaround, from Python to SPIR-V. A prefix that is named after a field of `Target` is checked
# for a driver that has the fault, and the same name after `no_` for a driver that has none.
#
# RUN: cthreads-opt %s --emit spvasm --target nvidia | filecheck %s --check-prefixes \
# RUN:   CHECK,drops_narrowings,skips_integer_reductions
# RUN: cthreads-opt %s --emit spvasm --target intel | filecheck %s --check-prefixes \
# RUN:   CHECK,loses_whole_signs
# RUN: cthreads-opt %s --emit spvasm --target metal | filecheck %s --check-prefixes \
# RUN:   CHECK,calls_for_high_products,exchanges_only_words,relaxes_atomics
# RUN: cthreads-opt %s --emit spvasm --target old-lavapipe | filecheck %s --check-prefixes \
# RUN:   CHECK,cuts_loops,folds_zeros,forgets_loop_results,narrows_comparisons,suspends_at_fences
# RUN: cthreads-opt %s --emit spvasm --target swiftshader | filecheck %s --check-prefixes \
# RUN:   CHECK,has_unusual_subgroups,lacks_float16,lacks_int16,lacks_int8,rounds_unsigned_twice
# RUN: cthreads-opt %s --emit spvasm --target minimal | filecheck %s --check-prefixes \
# RUN:   CHECK,lacks_subgroups
# RUN: cthreads-opt %s --emit spvasm --target amd -o %t.sound
# RUN: filecheck %s < %t.sound --check-prefixes \
# RUN:   CHECK,no_drops_narrowings,no_skips_integer_reductions,no_loses_whole_signs
# RUN: filecheck %s < %t.sound --check-prefixes \
# RUN:   CHECK,no_calls_for_high_products,no_exchanges_only_words,no_relaxes_atomics
# RUN: filecheck %s < %t.sound --check-prefixes \
# RUN:   CHECK,no_cuts_loops,no_folds_zeros,no_narrows_comparisons,no_suspends_at_fences
# RUN: filecheck %s < %t.sound --check-prefixes \
# RUN:   CHECK,no_forgets_loop_results,no_has_unusual_subgroups,no_rounds_unsigned_twice
# RUN: filecheck %s < %t.sound --check-prefixes CHECK,no_lacks_float16,no_lacks_int16,no_lacks_int8
# RUN: filecheck %s < %t.sound --check-prefixes CHECK,no_lacks_subgroups
#
# Only an array that is too large to bind has addresses, so this one shows in the IR alone.
# RUN: cthreads-opt %s -p default --kernel times_zero --target lavapipe | filecheck %s \
# RUN:   --check-prefixes loads_for_idle_lanes
# RUN: cthreads-opt %s -p default --kernel times_zero --target amd | filecheck %s \
# RUN:   --check-prefixes no_loads_for_idle_lanes
#
# RUN: cthreads-opt %s -p default --kernel count --target old-lavapipe | filecheck %s \
# RUN:   --check-prefixes ends_subgroups_at_rows
# RUN: cthreads-opt %s -p default --kernel count --target amd | filecheck %s \
# RUN:   --check-prefixes no_ends_subgroups_at_rows
import numpy as np
from numpy.typing import NDArray

from cthreads.gpu import Gpu, atomic, local, subgroup, workgroup

kernel = Gpu(checks=False)


# CHECK-LABEL:                 OpName %times_zero
# folds_zeros:                 [[ZERO:%[0-9]+]] = OpConvertUToF %float
# folds_zeros:                 OpFMul %float {{%[0-9]+}} [[ZERO]]
# no_folds_zeros:              OpFMul %float {{%[0-9]+}} %float_0
# loads_for_idle_lanes:        kernel.vary_addresses(%x)
# no_loads_for_idle_lanes-NOT: kernel.vary_addresses
@kernel
def times_zero(x: list[float]) -> None:
    x[0] *= 0.0


# CHECK-LABEL:              OpName %narrowing
# drops_narrowings:         OpFConvert %half
# drops_narrowings:         OpBitwiseXor
# drops_narrowings:         OpFConvert %float
# no_drops_narrowings:      OpFConvert %half
# no_drops_narrowings-NEXT: OpFConvert %float
# lacks_float16-NOT:        %half
# no_lacks_float16:         OpTypeFloat 16
@kernel
def narrowing(x: list[float]) -> None:
    x[0] = float(np.float16(x[0]))


# CHECK-LABEL:    OpName %narrow_bytes
# lacks_int8-NOT: OpTypeInt 8
# lacks_int8:     OpAtomicAnd
# no_lacks_int8:  OpTypeInt 8
@kernel
def narrow_bytes(x: NDArray[np.uint8]) -> None:
    x[0] = x[1]


# CHECK-LABEL:     OpName %narrow_shorts
# lacks_int16-NOT: OpTypeInt 16
# lacks_int16:     OpAtomicAnd
# no_lacks_int16:  OpTypeInt 16
@kernel
def narrow_shorts(x: NDArray[np.int16]) -> None:
    x[0] = x[1]


# CHECK-LABEL:            OpName %comparison
# narrows_comparisons:    OpBitwiseXor %ulong
# narrows_comparisons:    OpULessThan
# no_narrows_comparisons: OpSLessThan
@kernel
def comparison(n: np.int64, x: list[int]) -> None:
    x[0] = int(n < 5)


# CHECK-LABEL:              OpName %conversion
# rounds_unsigned_twice:    OpConvertUToF
# rounds_unsigned_twice:    OpConvertUToF
# no_rounds_unsigned_twice: OpConvertUToF
# no_rounds_unsigned_twice-NOT: OpConvertUToF
@kernel
def conversion(n: np.uint32, x: list[float]) -> None:
    x[0] = np.float32(n)


# CHECK-LABEL:              OpName %rounding
# loses_whole_signs:        Floor
# loses_whole_signs:        OpBitwiseOr
# no_loses_whole_signs:     Floor
# no_loses_whole_signs-NOT: OpBitwiseOr
@kernel
def rounding(x: NDArray[np.float64]) -> None:
    x[0] = np.floor(x[0])


# CHECK-LABEL:                 OpName %high_product
# calls_for_high_products-NOT: OpUMulExtended
# no_calls_for_high_products:  OpUMulExtended
@kernel
def high_product(a: np.uint32, b: np.uint32, x: NDArray[np.uint32]) -> None:
    x[0] = np.uint32(np.uint64(a) * np.uint64(b) >> np.uint64(32))


# CHECK-LABEL:                 OpName %reduction
# skips_integer_reductions:    OpGroupNonUniformIAdd %ulong {{.*}} InclusiveScan
# skips_integer_reductions:    FindUMsb
# skips_integer_reductions:    OpGroupNonUniformShuffle %ulong
# no_skips_integer_reductions: OpGroupNonUniformIAdd %ulong {{.*}} Reduce
# exchanges_only_words-NOT:    OpGroupNonUniformIAdd %ulong
# exchanges_only_words:        OpGroupNonUniformIAdd %uint
# no_exchanges_only_words:     OpGroupNonUniformIAdd %ulong
@kernel
def reduction(x: NDArray[np.int64]) -> None:
    x[0] = subgroup.sum(x[1])


# CHECK-LABEL:         OpName %total
# lacks_subgroups-NOT: OpGroupNonUniform
# lacks_subgroups:     OpName %workgroup_own
# lacks_subgroups-NOT: OpGroupNonUniform
# no_lacks_subgroups-NOT: OpName %workgroup_own
# no_lacks_subgroups:  OpGroupNonUniformFAdd
@kernel
def total(x: list[float]) -> None:
    x[0] = workgroup.sum(x[1])


# With 4 lanes a block of 64 has 16 subgroups, so the check of this index has to stay.
# CHECK-LABEL:                  OpName %by_subgroup
# has_unusual_subgroups:        OpName %fault_log
# no_has_unusual_subgroups-NOT: OpName %fault_log
@Gpu(block=64)
def by_subgroup() -> None:
    counts = local(int, 8)
    print(counts[subgroup.index])


# 324 is a release of buffers and shared memory.
# CHECK-LABEL:            OpName %release
# relaxes_atomics:        OpMemoryBarrier %uint_1 %uint_324
# relaxes_atomics-NEXT:   OpAtomicStore {{%[0-9]+}} %uint_1 %uint_0
# no_relaxes_atomics-NOT: OpMemoryBarrier
# suspends_at_fences-NOT: OpMemoryBarrier
# suspends_at_fences:     OpAtomicStore {{%[0-9]+}} %uint_1 %uint_0
# no_suspends_at_fences:  OpAtomicStore {{%[0-9]+}} %uint_1 %uint_324
@kernel
def release(n: int, flags: list[int]) -> None:
    atomic.store(flags, 0, n)


# A driver that forgets results gets a loop that only its header leaves. One that cuts loops gets a
# second loop, after the kernel's body has returned.
# CHECK-LABEL:                  OpName %doubling
# forgets_loop_results:         OpLoopMerge [[MERGE:%[0-9]+]]
# forgets_loop_results-NEXT:    OpBranchConditional {{%[0-9]+}} {{%[0-9]+}} [[MERGE]]
# no_forgets_loop_results:      OpLoopMerge
# no_forgets_loop_results-NEXT: OpBranch {{%[0-9]+}}
# cuts_loops:                   OpFunctionCall %void %doubling
# cuts_loops:                   OpLoopMerge
# no_cuts_loops-NOT:            OpFunctionCall
@kernel
def doubling(n: int, x: list[int]) -> None:
    size = 1
    while size < n:
        size *= 2
    x[0] = size


# ends_subgroups_at_rows-NOT: "subgroup_count"
# ends_subgroups_at_rows:     kernel.quot
# no_ends_subgroups_at_rows:  "subgroup_count"
@kernel
def count(x: list[int]) -> None:
    x[0] = subgroup.count
