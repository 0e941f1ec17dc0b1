"""What a driver says of the code that it made: registers, spills and the like."""

from __future__ import annotations

from cthreads.rt.driver.vk import Handle, Vulkan

FEATURE = "pipelineExecutableInfo"
CAPTURE_STATISTICS = 0x40
_GET = "vkGetPipelineExecutableStatisticsKHR"
_MEMBERS = ("b32", "i64", "u64", "f64")
"""Of a statistic's value, by its format."""


def statistics_of(vk: Vulkan, device: Handle, pipeline: Handle) -> dict[str, int | float]:
    """The pipeline must have been made with `CAPTURE_STATISTICS`."""
    get = vk.ffi.cast(f"PFN_{_GET}", vk.lib.vkGetDeviceProcAddr(device, _GET.encode()))
    which = vk.struct("PipelineExecutableInfoKHR", pipeline=pipeline)
    count = vk.ffi.new("uint32_t *")
    if not get or get(device, which, count, vk.null) < 0:
        return {}
    blank = vk.struct("PipelineExecutableStatisticKHR")
    found = vk.ffi.new("VkPipelineExecutableStatisticKHR[]", [blank[0]] * count[0])
    if get(device, which, count, found) < 0:
        return {}
    return {vk.text(each.name): getattr(each.value, _MEMBERS[each.format]) for each in found}
