"""Which matrix instruction of a device the compiler should use."""

from __future__ import annotations

from collections.abc import Collection

from cthreads.abi import MatrixUnit
from cthreads.rt.driver.vk import Handle, Vulkan

_NEEDS = {
    "cooperativeMatrix",
    "computeFullSubgroups",
    "shaderFloat16",
    "subgroupBasic",
    "vulkanMemoryModel",
    "vulkanMemoryModelDeviceScope",
}
_LIST = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
_FLOAT16, _FLOAT32, _SUBGROUP = 0, 1, 3
_LENGTHS = {8, 16}
"""These divide every matrix's shape, and keep a fragment's lines on multiples of 16 bytes."""


def matrix_unit(
    vk: Vulkan, instance: Handle, device: Handle, features: Collection[str], lanes: int
) -> MatrixUnit | None:
    """The largest that multiplies float16 and sums in float32, if there is one."""
    if not _NEEDS.issubset(features):
        return None
    list_them = vk.ffi.cast(f"PFN_{_LIST}", vk.lib.vkGetInstanceProcAddr(instance, _LIST.encode()))
    count = vk.ffi.new("uint32_t *")
    if not list_them or list_them(device, count, vk.null) < 0:
        return None
    blank = vk.struct("CooperativeMatrixPropertiesKHR")
    offered = vk.ffi.new("VkCooperativeMatrixPropertiesKHR[]", [blank[0]] * count[0])
    list_them(device, count, offered)
    shapes = [
        (unit.MSize, unit.NSize, unit.KSize)
        for unit in offered
        if (unit.AType, unit.BType, unit.CType, unit.ResultType, unit.scope)
        == (_FLOAT16, _FLOAT16, _FLOAT32, _FLOAT32, _SUBGROUP)
    ]
    usable = [shape for shape in shapes if _LENGTHS.issuperset(shape)]
    return MatrixUnit(*max(usable, key=sum), lanes) if usable else None
