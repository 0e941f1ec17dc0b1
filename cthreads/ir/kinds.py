"""The enumerations that select what an operation does, and the attributes that hold them."""

from __future__ import annotations

from enum import StrEnum, auto
from typing import Any, ClassVar, Self, TypeVar

from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from cthreads.abi import Limit
from cthreads.ir.attributes import KernelAttr

Kind = TypeVar("Kind", bound=StrEnum)


class KindAttr(KernelAttr[Kind]):
    """A member of an enumeration, written as a string."""

    KINDS: ClassVar[Any]

    @classmethod
    def of(cls, value: Any) -> Self:
        return cls(cls.KINDS(value))

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> Kind:
        start, name = parser.pos, parser.parse_str_literal()
        if name not in set(cls.KINDS):
            choices = ", ".join(f'"{kind}"' for kind in cls.KINDS)
            parser.raise_error(f'"{name}" is not one of {choices}', start)
        return cls.of(name).data

    def print_bare(self, printer: Printer) -> None:
        printer.print_string_literal(self.data.value)


class IdKind(StrEnum):
    """What `kernel.id` gives. The first four have an axis."""

    GLOBAL = auto()
    """The invocation's place in the grid."""
    LOCAL = auto()
    """The invocation's place in its workgroup."""
    GROUP = auto()
    """The workgroup's place among the workgroups."""
    GRID = auto()
    """The grid's extent, in invocations."""
    SUBGROUP_SIZE = auto()
    SUBGROUP_LANE = auto()
    SUBGROUP_INDEX = auto()
    SUBGROUP_COUNT = auto()
    HAS_SUBGROUPS = auto()
    """1 if the device's subgroups can reduce, or 0. `set-subgroup-sizes` makes it a constant."""


SUBGROUP_IDS = (
    IdKind.SUBGROUP_SIZE,
    IdKind.SUBGROUP_LANE,
    IdKind.SUBGROUP_INDEX,
    IdKind.SUBGROUP_COUNT,
)
WORKGROUP_WIDE_IDS = (IdKind.GRID, IdKind.GROUP, IdKind.SUBGROUP_SIZE, IdKind.SUBGROUP_COUNT)
"""The ids that are the same for every invocation of a workgroup."""


class Access(StrEnum):
    """What a kernel may do to an array argument."""

    NONE = ""
    READ = "r"
    WRITE = "w"
    READ_WRITE = "rw"

    @staticmethod
    def of(*, reads: bool, writes: bool) -> Access:
        if writes:
            return Access.READ_WRITE if reads else Access.WRITE
        return Access.READ if reads else Access.NONE

    @property
    def reads(self) -> bool:
        return self in (Access.READ, Access.READ_WRITE)

    @property
    def writes(self) -> bool:
        return self in (Access.WRITE, Access.READ_WRITE)


class AtomicKind(StrEnum):
    """What `kernel.atomic` does.

    Each has a row in `collectives.ATOMICS`, and a function of its name in `lang.atomic`.
    """

    LOAD = auto()
    STORE = auto()
    EXCHANGE = auto()
    COMPARE_EXCHANGE = auto()
    ADD = auto()
    MIN = auto()
    MAX = auto()
    AND = "and_"
    OR = "or_"
    XOR = auto()


class AtomicOrdering(StrEnum):
    """How an atomic load acquires or an atomic store releases, if not by its own instruction."""

    RELAXED = auto()
    """It does not: other accesses may move past it."""
    FENCE = auto()
    """By a fence after the load, or before the store."""
    PROCESSOR = auto()
    """By the order that the processor gives all accesses anyway."""


class SubgroupKind(StrEnum):
    """What `kernel.subgroup` does. Each kind has a row in `collectives.SUBGROUP_OPERATIONS`."""

    SUM = auto()
    INCLUSIVE_SUM = auto()
    EXCLUSIVE_SUM = auto()
    MIN = auto()
    MAX = auto()
    ANY = auto()
    ALL = auto()
    BALLOT = auto()
    BALLOT_WORD = auto()
    SHUFFLE = auto()
    INCLUSIVE_MIN = auto()
    INCLUSIVE_MAX = auto()
    NATIVE_SHUFFLE = auto()
    """The driver's own shuffle, which is undefined for a lane that is out of range or inactive."""
    IS_ACTIVE = auto()
    """Whether a lane, which must be in range, runs this operation too."""
    LAST_LANE = auto()
    """The highest active lane for which a condition holds. There must be one."""


INTERNAL_SUBGROUP_KINDS = (
    SubgroupKind.INCLUSIVE_MIN,
    SubgroupKind.INCLUSIVE_MAX,
    SubgroupKind.NATIVE_SHUFFLE,
    SubgroupKind.IS_ACTIVE,
    SubgroupKind.LAST_LANE,
)
"""The kinds that only passes make."""


class MemoryScope(StrEnum):
    """Which arrays a barrier orders the accesses to."""

    SHARED = auto()
    ALL = auto()
    """Array arguments as well as shared arrays."""


class FragmentPart(StrEnum):
    """A fragment's part in `sum += left @ right`, in the order that SPIR-V numbers them."""

    LEFT = auto()
    RIGHT = auto()
    SUM = auto()


class LoopOrder(StrEnum):
    """In what order the rounds of a `program.for` may run."""

    PARALLEL = auto()
    """In any order, or all at once. All that it carries are reductions."""
    PROMISED = auto()
    """The author says that they are independent. `parallelize` has still to look."""
    SEQUENTIAL = auto()
    INTERCHANGEABLE = auto()
    """In order. But its body is a parallel loop whose rounds never meet, so that may go outside."""
    REPEATED = auto()
    """In order, on the host. Its launches depend on nothing but the handles that it carries."""


class Mode(StrEnum):
    """Which way a derivative is computed."""

    FORWARD = auto()
    """From the tangents of the inputs to those of the outputs."""
    REVERSE = auto()
    """From the cotangents of the outputs to those of the inputs."""


@irdl_attr_definition
class IdKindAttr(KindAttr[IdKind]):
    """An `IdKind` as an attribute."""

    name = "kernel.id_kind"
    KINDS = IdKind


@irdl_attr_definition
class AccessAttr(KindAttr[Access]):
    """An `Access` as an attribute."""

    name = "kernel.access"
    KINDS = Access


@irdl_attr_definition
class AtomicKindAttr(KindAttr[AtomicKind]):
    """An `AtomicKind` as an attribute."""

    name = "kernel.atomic_kind"
    KINDS = AtomicKind


@irdl_attr_definition
class AtomicOrderingAttr(KindAttr[AtomicOrdering]):
    """An `AtomicOrdering` as an attribute."""

    name = "kernel.atomic_ordering"
    KINDS = AtomicOrdering


@irdl_attr_definition
class SubgroupKindAttr(KindAttr[SubgroupKind]):
    """A `SubgroupKind` as an attribute."""

    name = "kernel.subgroup_kind"
    KINDS = SubgroupKind


@irdl_attr_definition
class MemoryScopeAttr(KindAttr[MemoryScope]):
    """A `MemoryScope` as an attribute."""

    name = "kernel.memory_scope"
    KINDS = MemoryScope


@irdl_attr_definition
class FragmentPartAttr(KindAttr[FragmentPart]):
    """A `FragmentPart` as an attribute."""

    name = "kernel.fragment_part"
    KINDS = FragmentPart


@irdl_attr_definition
class LoopOrderAttr(KindAttr[LoopOrder]):
    """A `LoopOrder` as an attribute."""

    name = "program.loop_order"
    KINDS = LoopOrder


@irdl_attr_definition
class LimitAttr(KindAttr[Limit]):
    """An `abi.Limit` as an attribute."""

    name = "program.limit"
    KINDS = Limit


@irdl_attr_definition
class ModeAttr(KindAttr[Mode]):
    """A `Mode` as an attribute."""

    name = "program.mode"
    KINDS = Mode


KIND_ATTRS = (
    IdKindAttr,
    AccessAttr,
    AtomicKindAttr,
    AtomicOrderingAttr,
    SubgroupKindAttr,
    MemoryScopeAttr,
    FragmentPartAttr,
)
