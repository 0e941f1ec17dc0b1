"""The float controls that a device offers. What its instructions do is in its profile."""

from __future__ import annotations

import os
from dataclasses import replace

from cthreads.abi import Target
from cthreads.errors import VulkanInitFailed
from cthreads.rt.driver.vk import Handle

_NVIDIA, _MOLTENVK = 4, 14
"""Two of VkDriverId."""
_EACH_WIDTH_APART = 1
"""VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL"""

_METAL_FAST_MATH, _NEVER, _ON_DEMAND = "MVK_CONFIG_FAST_MATH_ENABLED", "0", "2"


def ask_for_safe_metal() -> None:
    """Before 1.4, MoltenVK ignores a module's request to preserve NaN unless told not to."""
    os.environ.setdefault(_METAL_FAST_MATH, _ON_DEMAND)


def with_float_traits(target: Target, properties: Handle) -> Target:
    """`target`, with what a `VkPhysicalDeviceVulkan12Properties` tells of its floats."""

    def widths(control: str) -> tuple[int, ...]:
        return tuple(n for n in (16, 32, 64) if getattr(properties, f"shader{control}Float{n}"))

    setting = os.environ.get(_METAL_FAST_MATH, _ON_DEMAND)
    if properties.driverID == _MOLTENVK and setting not in (_NEVER, _ON_DEMAND):
        raise VulkanInitFailed(
            f"{_METAL_FAST_MATH}={setting} lets Metal reorder arithmetic and lose NaN, so kernels "
            "would give wrong results: unset it, and use @Gpu(fast_math=True) where you want speed"
        )
    target = replace(target, preserves_specials=widths("SignedZeroInfNanPreserve"))
    if properties.driverID == _NVIDIA:
        # It rounds to nearest and keeps float16 denormals unasked. Asked, it takes slower
        # instructions for float32, of which some flush denormals and others do not.
        return target
    # Where the widths are tied together, the driver chooses, so that the wider ones stay as fast.
    is_apart = properties.denormBehaviorIndependence == _EACH_WIDTH_APART
    return replace(
        target,
        rounds_to_nearest=widths("RoundingModeRTE"),
        preserves_denormals=(16,) if is_apart and 16 in widths("DenormPreserve") else (),
    )
