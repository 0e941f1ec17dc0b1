"""Making a device seem, and be opened as, a weaker one, to see what would run elsewhere."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace

from cthreads.errors import VulkanInitFailed
from cthreads.rt.adapters import PORTABILITY_SUBSET, Adapter

RESTRICT_VARIABLE = "CTHREADS_RESTRICT"


def _least_limits(adapter: Adapter) -> Adapter:
    """What Vulkan 1.2 requires of every device, but for the number of buffers."""
    info = replace(
        adapter.info,
        max_workgroup_invocations=128,
        max_workgroup_size=(128, 128, 64),
        max_workgroup_count=(65535, 65535, 65535),
        max_shared_bytes=16384,
        max_binding_bytes=min(adapter.info.max_binding_bytes, 1 << 27),
        max_array_bytes=min(adapter.info.max_array_bytes, 1 << 30),
        binding_alignment=256,
        target=replace(adapter.info.target, max_workgroup=128),
    )
    return replace(adapter, info=info, max_allocations=4096)


def _least_buffers(adapter: Adapter) -> Adapter:
    return replace(adapter, info=replace(adapter.info, max_bindings=4))


def _no_features(adapter: Adapter) -> Adapter:
    info = adapter.info
    info = replace(
        info,
        features=info.features & {"subgroupBasic"},
        max_array_bytes=info.max_binding_bytes,
        import_alignment=0,
        target=replace(
            info.target, preserves_specials=(), adds_floats_atomically=(), matrix_unit=None
        ),
    )
    extensions = tuple(name for name in adapter.extensions if name == PORTABILITY_SUBSET)
    return replace(adapter, info=info, extensions=extensions)


def _tiny_bindings(adapter: Adapter) -> Adapter:
    return replace(adapter, info=replace(adapter.info, max_binding_bytes=16))


_RESTRICTIONS: dict[str, Callable[[Adapter], Adapter]] = {
    "limits": _least_limits,
    "buffers": _least_buffers,
    "features": _no_features,
    "bindings": _tiny_bindings,
}


def restricted(adapter: Adapter) -> Adapter:
    words = os.environ.get(RESTRICT_VARIABLE, "").replace(",", " ").split()
    for word in words:
        if word not in _RESTRICTIONS:
            raise VulkanInitFailed(
                f"{RESTRICT_VARIABLE} has {word!r}, but takes any of {', '.join(_RESTRICTIONS)}"
            )
    if "bindings" in words and "features" in words:
        raise VulkanInitFailed(
            f"{RESTRICT_VARIABLE} has 'bindings', which needs the addresses that 'features' "
            "takes away: use one at a time"
        )
    # In the table's order, since `features` limits an array to the binding that `limits` leaves.
    for word, restrict in _RESTRICTIONS.items():
        if word in words:
            adapter = restrict(adapter)
    return adapter
