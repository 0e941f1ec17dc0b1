"""What a benchmark is made of: commands, which expand into cases, which set up trials."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from cthreads.bench.options import Option, Refused

if TYPE_CHECKING:
    from cthreads.bench.spread import Spread
    from cthreads.bench.workbench import Workbench
    from cthreads.gpu import DeviceInfo

MAX_BATCH = 256
"""Iterations in one graph. Longer runs replay it."""


class Metric(NamedTuple):
    name: str
    unit: str
    higher_is_better: bool


class Timing(NamedTuple):
    """Of one repetition, in seconds."""

    wall: float
    device: float
    """0 if the device has no part in the work."""


class Trial(NamedTuple):
    step: Callable[[int], object]
    """Does one iteration, given its number."""
    outcome: Callable[[], tuple[Any, Any]]
    """What the iterations gave, and what NumPy says they should have. The two must be equal."""
    before: Callable[[], object] = lambda: None
    """Runs before each repetition, and is not timed."""


class Case(ABC):
    """One thing to measure: a frozen dataclass, whose fields identify its records.

    Keyword-only fields come after the results in CSV, where scripts may count the columns.
    """

    BENCH: ClassVar[str]
    HEADLINE: ClassVar[Metric]
    """What is plotted and compared."""
    SINGLE: ClassVar[tuple[str, ...]]
    """The figures that one repetition reports."""
    SUMMARISED: ClassVar[tuple[str, ...]]
    """The figures whose percentiles several report."""
    APPENDED: ClassVar[tuple[str, ...]] = ()
    """Figures that go with the keyword-only fields."""
    AXIS: ClassVar[str] = ""
    """The field that a plot runs along."""
    ON_HOST: ClassVar[bool] = False
    """Whether each step is a call to be timed by the host. If not, the steps make a graph."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    iters: int
    warmup: int

    @abstractmethod
    def check(self, device: DeviceInfo) -> None:
        """Raise `Refused` if it cannot be measured."""

    @abstractmethod
    def trial(self, bench: Workbench) -> Trial: ...

    @property
    def uses_device(self) -> bool:
        return True

    def rates(self, timing: Timing) -> dict[str, float]:
        """Its own figures. Every case has gpu_seconds, gpu_ms, wall_seconds and avg_us."""
        return {}

    @classmethod
    def conclude(cls, results: Sequence[tuple[Self, Spread]]) -> list[str]:
        """What the headline figures of a sweep come to, in sentences."""
        return []


class Command(NamedTuple):
    name: str
    about: str
    case: type[Case]
    options: tuple[Option, ...]
    expand: Callable[..., Iterable[Case]] | None = None
    """Makes the cases for one value of each option, where `case` itself does not."""
    always_summarises: bool = False

    @property
    def is_sweep(self) -> bool:
        return any(option.many for option in self.options)


def require_memory(device: DeviceInfo, arrays: Sequence[int], *fields: str) -> None:
    """`arrays` are sizes in bytes. Their elements take four, and an `int` must count them."""
    if max(arrays) > (longest := min(device.max_array_bytes, 4 * (2**31 - 1))):
        need, limit = f"an array of {max(arrays):,} bytes", longest
    elif sum(arrays) > device.memory:
        need, limit = f"{sum(arrays):,} bytes of memory", device.memory
    else:
        return
    raise Refused(f"needs {need}, but {device} allows {limit:,}", *fields)


def require_workgroup(device: DeviceInfo, block: Sequence[int], shared: int, *fields: str) -> None:
    demands = [
        (math.prod(block), device.max_workgroup_invocations, "invocations in a workgroup"),
        *zip(block, device.max_workgroup_size, ["invocations along one axis"] * 3, strict=False),
        (shared, device.max_shared_bytes, "bytes of shared memory"),
    ]
    for need, limit, what in demands:
        if need > limit:
            raise Refused(f"needs {need:,} {what}, but {device} allows {limit:,}", *fields)


def require_feature(device: DeviceInfo, feature: str, *fields: str) -> None:
    if feature not in device.features:
        raise Refused(f"needs the feature {feature}, which {device} lacks", *fields)
