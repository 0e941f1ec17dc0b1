"""Each driver's `Target`, for compiling without the device.

A profile has the driver's faults, what its float instructions do, and the limits and features of
a typical device. For a real device, the runtime replaces whatever the device can be asked.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from cthreads.abi.program import MatrixUnit, Target
from cthreads.abi.workarounds import WORKAROUNDS

_ALL_WIDTHS = (16, 32, 64)
_PROCESSOR = Target(divides_exactly=(32, 64), has_ieee_roots=(32, 64))
_LAVAPIPE = replace(_PROCESSOR, cuts_loops=True, folds_zeros=True, loads_for_idle_lanes=True)
_PORTABLE: dict[str, Any] = {name: True for name, row in WORKAROUNDS.items() if row.is_portable}
_CAUTIOUS = replace(Target(max_workgroup=128, preserves_specials=(32,)), **_PORTABLE)

PROFILES = {
    "generic": Target(),
    "nvidia": Target(
        divides_exactly=(64,),
        refines_reciprocals=(32,),
        has_ieee_roots=(32, 64),
        adds_floats_atomically=(32,),
        matrix_unit=MatrixUnit(16, 16, 16, 32),
        skips_integer_reductions=True,
        drops_narrowings=True,
    ),
    # On these two a float32 root is one instruction, but a float64 root is the driver's iteration.
    "amd": Target(rounds_to_nearest=_ALL_WIDTHS, has_ieee_roots=(32,)),
    "intel": Target(rounds_to_nearest=_ALL_WIDTHS, has_ieee_roots=(32,), loses_whole_signs=True),
    # Asked to preserve NaN, MoltenVK compiles in Metal's safe mode, with its precise functions.
    "metal": Target(
        preserves_specials=(16, 32),
        divides_exactly=(32,),
        has_ieee_roots=(32,),
        keeps_order=(16, 32),
        relaxes_atomics=True,
        exchanges_only_words=True,
        calls_for_high_products=True,
    ),
    "lavapipe": _LAVAPIPE,
    "old-lavapipe": replace(
        _LAVAPIPE,
        forgets_loop_results=True,
        suspends_at_fences=True,
        ends_subgroups_at_rows=True,
        narrows_comparisons=True,
    ),
    "swiftshader": replace(
        _PROCESSOR,
        max_workgroup=256,
        preserves_specials=(32,),
        lacks_int8=True,
        lacks_int16=True,
        lacks_float16=True,
        has_unusual_subgroups=True,
        forgets_loop_results=True,
        rounds_unsigned_twice=True,
    ),
    "minimal": replace(_CAUTIOUS, preserves_specials=()),
}
"""`metal` is MoltenVK, and `old-lavapipe` is that of Mesa 22.3. `minimal` has only what Vulkan
guarantees, and every workaround that is harmless to other drivers."""

EXPORT_TARGETS = tuple(
    dict.fromkeys(
        (
            PROFILES["nvidia"],
            replace(PROFILES["nvidia"], matrix_unit=None),
            *(target for name, target in PROFILES.items() if name != "minimal"),
            Target(max_workgroup=128, preserves_specials=(32,)),
            _CAUTIOUS,
            PROFILES["minimal"],
        )
    )
)
"""What an exported kernel is compiled for, the best first. One of them suits any device."""
