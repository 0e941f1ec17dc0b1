"""Making a device seem, and be opened as, a weaker one, to see what would run elsewhere."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain

from cthreads.abi import BALLOT_FITS, FENCES, NARROW_TYPES
from cthreads.errors import VulkanInitFailed
from cthreads.rt.driver.adapters import PORTABILITY_SUBSET, Adapter, within_limits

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
    )
    return replace(adapter, info=info, max_allocations=4096)


def _least_buffers(adapter: Adapter) -> Adapter:
    return replace(adapter, info=replace(adapter.info, max_bindings=4))


def _without(adapter: Adapter, features: Iterable[str]) -> Adapter:
    info = adapter.info
    return replace(adapter, info=replace(info, features=info.features.difference(features)))


def _no_narrow_types(adapter: Adapter) -> Adapter:
    return _without(adapter, chain(*NARROW_TYPES.values()))


def _no_wide_types(adapter: Adapter) -> Adapter:
    named = ("Int64", "Float64")
    return _without(adapter, (f for f in adapter.info.features if any(n in f for n in named)))


def _no_features(adapter: Adapter) -> Adapter:
    info = replace(
        adapter.info,
        features=adapter.info.features & {"subgroupBasic", BALLOT_FITS, FENCES},
        import_alignment=0,
        target=replace(
            adapter.info.target, preserves_specials=(), rounds_to_nearest=(), preserves_denormals=()
        ),
    )
    extensions = tuple(name for name in adapter.extensions if name == PORTABILITY_SUBSET)
    return replace(adapter, info=info, extensions=extensions)


def _tiny_bindings(adapter: Adapter) -> Adapter:
    return replace(adapter, info=replace(adapter.info, max_binding_bytes=16))


def _fewest_lanes(adapter: Adapter) -> Adapter:
    """The driver has narrowed its own subgroups, if it can: see `prepare_drivers`."""
    return adapter


_RESTRICTIONS: dict[str, Callable[[Adapter], Adapter]] = {
    "limits": _least_limits,
    "buffers": _least_buffers,
    "narrow": _no_narrow_types,
    "wide": _no_wide_types,
    "features": _no_features,
    "bindings": _tiny_bindings,
    "lanes": _fewest_lanes,
}


def _words() -> list[str]:
    return os.environ.get(RESTRICT_VARIABLE, "").replace(",", " ").split()


def prepare_drivers() -> None:
    """Set what a driver reads as it loads. Vectors of 128 bits give lavapipe subgroups of 4."""
    if "lanes" in _words():
        os.environ["LP_NATIVE_VECTOR_WIDTH"] = "128"
        os.environ["MESA_SHADER_CACHE_DISABLE"] = "true"  # Mesa 22.3's cache ignores the width


def restricted(adapter: Adapter) -> Adapter:
    words = _words()
    for word in words:
        if word not in _RESTRICTIONS:
            raise VulkanInitFailed(
                f"{RESTRICT_VARIABLE} has {word!r}, but takes any of {', '.join(_RESTRICTIONS)}"
            )
    for word in ("wide", "features"):
        if "bindings" in words and word in words:
            raise VulkanInitFailed(
                f"{RESTRICT_VARIABLE} has 'bindings', which needs the addresses that {word!r} "
                "takes away: use one at a time"
            )
    for word in words:
        adapter = _RESTRICTIONS[word](adapter)
    return replace(adapter, info=within_limits(adapter.info))
