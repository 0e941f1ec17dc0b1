"""A compiled kernel: SPIR-V and everything that a host needs to launch it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from cthreads.abi.conditions import Expr, evaluate
from cthreads.abi.reports import Site
from cthreads.abi.types import Signature
from cthreads.errors import Frame

Extent = tuple[int, int, int]

FEATURES = (
    "bufferDeviceAddress",
    "shaderFloat16",
    "shaderFloat64",
    "shaderInt8",
    "shaderInt16",
    "shaderInt64",
    "shaderBufferInt64Atomics",
    "shaderSharedInt64Atomics",
    "shaderSubgroupExtendedTypes",
    "storageBuffer8BitAccess",
    "storageBuffer16BitAccess",
    "vulkanMemoryModel",
    "vulkanMemoryModelDeviceScope",
)
"""The optional Vulkan 1.2 features that a program may require."""
SUBGROUP_SIZES = (8, 64)
"""The least and the greatest size that the feature `subgroupBasic` vouches for."""
SUBGROUP_FEATURES = {
    "subgroupBasic": 0x1,
    "subgroupVote": 0x2,
    "subgroupArithmetic": 0x4,
    "subgroupBallot": 0x8,
    "subgroupShuffle": 0x10,
}
"""More that it may require, with their bits in `subgroupSupportedOperations`."""


@dataclass(frozen=True)
class MatrixUnit:
    """The float16 product, summed in float32, that a device does with one instruction."""

    rows: int
    columns: int
    depth: int
    lanes: int
    """The size of the subgroup that does it."""


@dataclass(frozen=True)
class Target:
    """What the compiler may know of a device. The defaults suit any desktop GPU."""

    max_workgroup: int = 1024
    """The most invocations in a workgroup that lies along x."""
    preserves_specials: tuple[int, ...] = (16, 32, 64)
    """Float widths with `shaderSignedZeroInfNanPreserve`."""
    adds_floats_atomically: tuple[int, ...] = ()
    """Float widths with `shaderBufferFloatNAtomicAdd`. Others get a compare-exchange loop."""
    matrix_unit: MatrixUnit | None = None
    """Without one, matrix operations become plain code."""
    cuts_loops: bool = False
    """The driver may end long loops early without a word, as llvmpipe does."""
    forgets_loop_results: bool = False
    """A value that leaves a loop without going round it is overwritten by invocations that go on,
    as in old llvmpipe."""
    suspends_at_fences: bool = False
    """The driver takes an acquire or a release for a workgroup barrier, as old llvmpipe does."""
    narrows_comparisons: bool = False
    """The driver misjudges a widened signed integer against a constant, as old llvmpipe does."""
    folds_zeros: bool = False
    """The driver may take `x * 0.0` and `0.0 / x` to be zero whatever x is, as llvmpipe does."""
    loads_for_idle_lanes: bool = False
    """An address that all lanes share may be read though none of them runs, as in llvmpipe."""

    @property
    def faults(self) -> tuple[str, ...]:
        """The names of the driver's faults that the compiler must work around."""
        return tuple(name for name, value in vars(self).items() if value is True)


@dataclass(frozen=True)
class Access:
    """What a kernel may do to one array argument."""

    reads: bool
    writes: bool


@dataclass(frozen=True)
class Requirement:
    """An optional device feature, and the first place that needs it."""

    feature: str
    frames: tuple[Frame, ...]


@dataclass(frozen=True)
class Notice:
    """A compile-time warning. It is stored so that a cached program gives it again."""

    message: str
    frames: tuple[Frame, ...]


@dataclass(frozen=True)
class Program:
    """One variant of one kernel, valid for launches that meet its preconditions."""

    name: str
    spirv: bytes
    """A SPIR-V 1.5 module whose entry point is `main`."""
    signature: Signature
    accesses: tuple[Access, ...]
    """One for each array argument, in binding order. All variants of a kernel agree on them."""
    workgroup: Extent
    """The size of a workgroup on the device, which need not be the kernel's block."""
    span: Extent
    """How many of the grid's invocations one such workgroup covers along each axis."""
    shared_bytes: int = 0
    requirements: tuple[Requirement, ...] = ()
    preconditions: tuple[Expr, ...] = ()
    sites: tuple[Site, ...] = ()
    notices: tuple[Notice, ...] = ()

    @property
    def can_fault(self) -> bool:
        return any(site.error for site in self.sites)

    @property
    def can_print(self) -> bool:
        return any(not site.error for site in self.sites)

    def unmet(self, values: Mapping[str, int]) -> frozenset[Expr]:
        """The preconditions that fail for these integer slots and grid extents."""
        return frozenset(c for c in self.preconditions if evaluate(c, values) < 0)
