"""A compiled kernel: SPIR-V and everything that a host needs to launch it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from cthreads.abi.conditions import Expr, evaluate
from cthreads.abi.reports import Site
from cthreads.abi.types import Signature
from cthreads.errors import Frame, GpuCompileError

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
NARROW_TYPES = {
    "int8": ("shaderInt8", "storageBuffer8BitAccess"),
    "int16": ("shaderInt16", "storageBuffer16BitAccess"),
    "float16": ("shaderFloat16", "storageBuffer16BitAccess"),
}
"""The features that each narrow type needs. Without them it is emulated in 32 bits."""
SUBGROUP_SIZES = (8, 64)
"""The least and the greatest size of subgroup that code allows for, on most devices."""
ALL_SUBGROUP_SIZES = (4, 128)
"""The same for any device that has the feature `subgroupBasic`."""
SUBGROUP_FEATURES = {
    "subgroupBasic": 0x1,
    "subgroupVote": 0x2,
    "subgroupArithmetic": 0x4,
    "subgroupBallot": 0x8,
    "subgroupShuffle": 0x10,
}
"""More that it may require, with their bits in `subgroupSupportedOperations`."""
BALLOT_FITS, FENCES = "subgroupsOfAtMost64", "memoryFences"
"""Two more, for which Vulkan has no name: that a ballot fits in 64 bits, and that
`OpMemoryBarrier` waits for no other invocation."""


def ballot_too_narrow(subgroups: str, lanes: int, place: tuple[Frame, ...]) -> GpuCompileError:
    """The refusal for lack of `BALLOT_FITS`, on a device or in a simulation."""
    return GpuCompileError(
        f"subgroup.ballot() gives 64 bits, but {subgroups} have {lanes} lanes",
        place,
        "use subgroup.ballot_words(), which gives four np.uint32",
    )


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
    """What the compiler may know of a device. `PROFILES` has one for each driver.

    Each boolean turns on a workaround, and has a row in `WORKAROUNDS`.
    """

    max_workgroup: int = 1024
    """The most invocations in a workgroup that lies along x."""
    preserves_specials: tuple[int, ...] = (16, 32, 64)
    """Float widths with `shaderSignedZeroInfNanPreserve`."""
    rounds_to_nearest: tuple[int, ...] = ()
    """Float widths for which a module asks for `RoundingModeRTE`."""
    preserves_denormals: tuple[int, ...] = ()
    """Float widths for which a module asks for `DenormPreserve`."""
    divides_exactly: tuple[int, ...] = ()
    """Float widths whose `FDiv` is correctly rounded over the whole range."""
    refines_reciprocals: tuple[int, ...] = ()
    """Float widths whose `Fma` rounds once, and for which one Newton step turns the driver's
    reciprocal into the correctly rounded one."""
    has_ieee_roots: tuple[int, ...] = ()
    """Float widths whose `Sqrt` and `InverseSqrt` also take NaN, negative and denormal numbers."""
    keeps_order: tuple[int, ...] = ()
    """Float widths whose arithmetic is not reassociated, even without `NoContraction`, in a module
    that asks to preserve NaN."""
    adds_floats_atomically: tuple[int, ...] = ()
    """Float widths with `shaderBufferFloatNAtomicAdd`. Others get a compare-exchange loop."""
    matrix_unit: MatrixUnit | None = None
    """Without one, matrix operations become plain code."""
    lacks_int8: bool = False
    """The device lacks a feature that `NARROW_TYPES` lists for int8."""
    lacks_int16: bool = False
    """The device lacks a feature that `NARROW_TYPES` lists for int16."""
    lacks_float16: bool = False
    """The device lacks a feature that `NARROW_TYPES` lists for float16."""
    lacks_subgroups: bool = False
    """The device lacks a feature in `SUBGROUP_FEATURES`, so a workgroup reduces without them."""
    has_unusual_subgroups: bool = False
    """Their size is outside `SUBGROUP_SIZES`."""
    cuts_loops: bool = False
    """The driver may end long loops early without a word, as llvmpipe does."""
    forgets_loop_results: bool = False
    """A value that leaves a loop without going round it is overwritten by invocations that go on,
    as in old llvmpipe and in SwiftShader."""
    suspends_at_fences: bool = False
    """The driver takes an acquire or a release for a workgroup barrier, as old llvmpipe does."""
    ends_subgroups_at_rows: bool = False
    """A subgroup never spans two rows of a workgroup, though `SubgroupId` and `NumSubgroups` say
    that it does, and `NumSubgroups` leaves out one that is partly filled, as in old llvmpipe. The
    count is computed instead. For rows that do not fill their subgroups there is only a warning."""
    narrows_comparisons: bool = False
    """The driver misjudges a widened signed integer against a constant, as old llvmpipe does."""
    folds_zeros: bool = False
    """The driver may take `x * 0.0` and `0.0 / x` to be zero whatever x is, as llvmpipe does."""
    loads_for_idle_lanes: bool = False
    """An address that all lanes share may be read though none of them runs, as in llvmpipe."""
    skips_integer_reductions: bool = False
    """The driver may guard a subgroup's integer reduction with the opposite predicate, and so give
    a stale register, as NVIDIA's (580) does."""
    relaxes_atomics: bool = False
    """The driver drops an atomic's acquire or release, as MoltenVK does."""
    exchanges_only_words: bool = False
    """Subgroup operations take no 64-bit integers, as in Metal."""
    drops_narrowings: bool = False
    """The driver skips a conversion to float16 that is widened again, in spite of
    `NoContraction`, as NVIDIA's (580) does."""
    loses_whole_signs: bool = False
    """A float64 that `Floor` or `Ceil` takes to zero may get the wrong sign, as in Intel's ANV."""
    calls_for_high_products: bool = False
    """Each `OpUMulExtended` becomes a call that is not optimised, as SPIRV-Cross writes it."""
    rounds_unsigned_twice: bool = False
    """The driver converts a uint32's low 31 bits to a float and then adds 2**31, as SwiftShader
    does."""

    @property
    def subgroup_sizes(self) -> tuple[int, int]:
        """The least and the greatest size of subgroup for which code must be right."""
        return ALL_SUBGROUP_SIZES if self.has_unusual_subgroups else SUBGROUP_SIZES

    @property
    def emulated_types(self) -> tuple[str, ...]:
        """Those of `NARROW_TYPES` that the device lacks."""
        return tuple(name for name in NARROW_TYPES if getattr(self, f"lacks_{name}"))

    @property
    def faults(self) -> tuple[str, ...]:
        """The names of the workarounds that are on."""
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
    unless: Expr | None = None
    """A condition, like a precondition, under which a launch does not deserve the warning.

    It may also name `GRID_GIVEN`. With no condition, the warning holds for every launch.
    """


@dataclass(frozen=True)
class Program:
    """One variant of one kernel, valid for launches that meet its preconditions."""

    name: str
    spirv: bytes
    """A SPIR-V 1.5 module whose entry point is `main`."""
    signature: Signature
    accesses: tuple[Access, ...]
    """One for each array argument, in binding order. Variants for other lengths may differ."""
    workgroup: Extent
    """The size of a workgroup on the device, which need not be the kernel's block."""
    span: Extent
    """How many of the grid's invocations one such workgroup covers along each axis."""
    shared_bytes: int = 0
    requirements: tuple[Requirement, ...] = ()
    preconditions: tuple[Expr, ...] = ()
    sites: tuple[Site, ...] = ()
    notices: tuple[Notice, ...] = ()
    tables: bytes = b""
    """Its long constant arrays, which the host binds as one more buffer."""
    has_while_on_memory: bool = False
    """Whether what it reads decides when a `while` ends, so that invalid arrays could hang it."""

    @property
    def can_fault(self) -> bool:
        return any(site.error for site in self.sites)

    @property
    def can_print(self) -> bool:
        return any(not site.error for site in self.sites)

    @property
    def uses_subgroups(self) -> bool:
        """Whether what it does may depend on the size of a subgroup."""
        features = (*SUBGROUP_FEATURES, "cooperativeMatrix")
        return any(need.feature in features for need in self.requirements)

    def unmet(self, values: Mapping[str, int]) -> frozenset[Expr]:
        """The preconditions that fail for these integer slots and grid extents."""
        return frozenset(c for c in self.preconditions if evaluate(c, values) < 0)
