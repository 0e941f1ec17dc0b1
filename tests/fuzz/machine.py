"""What the generator, the plain Python run and the compiler need to know of a device."""

from __future__ import annotations

from dataclasses import dataclass

from cthreads import abi
from cthreads.gpu import device_info

from .fixed import TYPES, WIDE

_ATOMIC = ("int", "int32", "uint32", "float", "float32", "int64", "uint64", "float64")


@dataclass(frozen=True)
class Machine:
    """By default, a typical GPU that has every feature."""

    target: abi.Target = abi.PROFILES["generic"]
    lanes: int = 32
    features: frozenset[str] = frozenset((*abi.FEATURES, *abi.SUBGROUP_FEATURES))

    @staticmethod
    def current() -> Machine:
        device = device_info()
        return Machine(device.target, device.subgroup_size, device.features)

    @property
    def types(self) -> tuple[str, ...]:
        """The compiler emulates narrow types. Wide ones promote to each other, so it takes all."""
        has_wide = self.features >= {"shaderInt64", "shaderFloat64"}
        return tuple(type_ for type_ in TYPES if has_wide or type_ not in WIDE)

    @property
    def atomic_types(self) -> tuple[str, ...]:
        has_wide = self.features >= {"shaderBufferInt64Atomics", "shaderSharedInt64Atomics"}
        return tuple(t for t in _ATOMIC if t in self.types and (has_wide or t not in WIDE))

    @property
    def has_subgroups(self) -> bool:
        return self.features.issuperset(abi.SUBGROUP_FEATURES)
