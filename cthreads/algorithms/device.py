"""What the algorithms need to know of the current device."""

from cthreads.gpu import CThreadsGPUError, device_info


def starts_workgroups_in_order() -> bool:
    """A software driver gives each thread a long stretch of them instead."""
    return not device_info().software


def require_subgroups(name: str) -> None:
    """Shared arrays have room for subgroups of at least 8 lanes, and a ballot for at most 64."""
    if not 8 <= (info := device_info()).subgroup_size <= 64:
        raise CThreadsGPUError(
            f"{name}() needs subgroups of 8 to 64, but those of {info} have {info.subgroup_size}"
        )


def has_matrix_units() -> bool:
    """A software driver only imitates them, and takes many seconds to compile the imitation."""
    return (info := device_info()).target.matrix_unit is not None and not info.software


def largest_array_bytes() -> int:
    """With fewer than 2**31 bytes, an array also has few enough elements."""
    return min(device_info().max_binding_bytes, 2**31 - 1)
