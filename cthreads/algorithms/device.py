"""What the algorithms need to know of the current device."""

from typing import Any

import numpy as np

from cthreads.algorithms.kernels.workgroups import MAX_SIZE, MIN_SIZE, Workgroup
from cthreads.gpu import device_info

_SUBGROUP_OPERATIONS = {"subgroupArithmetic", "subgroupBallot", "subgroupShuffle"}


def workgroup() -> Workgroup:
    info = device_info()
    is_large = min(info.max_workgroup_invocations, info.max_workgroup_size[0]) >= MAX_SIZE
    lanes = info.subgroup_size if info.features >= _SUBGROUP_OPERATIONS else 1
    return Workgroup(MAX_SIZE if is_large else MIN_SIZE, lanes)


def largest_workgroup() -> int:
    """A power of two that leaves each invocation 128 registers, and some shared memory."""
    info = device_info()
    most = min(info.max_workgroup_invocations, info.max_workgroup_size[0], 512)
    is_cramped = has_few_registers() or shared_bytes() < 32 << 10
    return workgroup().size if is_cramped else 1 << most.bit_length() - 1


def shared_bytes() -> int:
    return device_info().max_shared_bytes


def has_few_registers() -> bool:
    """Intel's GPUs have 64 words for each of 16 lanes, a quarter of what NVIDIA's and AMD's do."""
    return "Intel" in device_info().name


def index_dtype() -> np.dtype[Any]:
    """What the device writes indices and counts as. They fit in 32 bits, where it has no more."""
    return np.dtype(np.intp if "shaderInt64" in device_info().features else np.int32)


def has_float64() -> bool:
    return "shaderFloat64" in device_info().features


def starts_workgroups_in_order() -> bool:
    """A software driver gives each thread a long stretch of them instead."""
    return not device_info().software


def has_matrix_units() -> bool:
    """A software driver only imitates them, and takes many seconds to compile the imitation."""
    return (info := device_info()).target.matrix_unit is not None and not info.software


def largest_array_bytes() -> int:
    """With fewer than 2**31 bytes, an array also has few enough elements."""
    return min(device_info().max_binding_bytes, 2**31 - 1)
