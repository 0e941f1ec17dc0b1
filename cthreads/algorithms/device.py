"""What the algorithms need to know of the current device."""

from functools import cache

from cthreads.gpu import CThreadsGPUError, DeviceInfo, device_name, devices


@cache
def _named(name: str) -> DeviceInfo:
    return next(info for info in devices() if str(info) == name)


def current() -> DeviceInfo:
    return _named(device_name())


def starts_workgroups_in_order() -> bool:
    """A software driver gives each thread a long stretch of them instead."""
    return not current().software


def require_subgroups(name: str) -> None:
    """Shared arrays have room for subgroups of at least 8 lanes, and a ballot for at most 64."""
    if not 8 <= (info := current()).subgroup_size <= 64:
        raise CThreadsGPUError(
            f"{name}() needs subgroups of 8 to 64, but those of {info} have {info.subgroup_size}"
        )


def has_matrix_units() -> bool:
    """A software driver only imitates them, and takes many seconds to compile the imitation."""
    return (info := current()).target.matrix_unit is not None and not info.software


def largest_array_bytes() -> int:
    """With fewer than 2**31 bytes, an array also has few enough elements."""
    return min(current().max_binding_bytes, 2**31 - 1)
