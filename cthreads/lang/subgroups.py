"""`subgroup`: the invocations that a device runs in step, such as a warp."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex, TypeVar

if TYPE_CHECKING:
    import numpy as np

T = TypeVar("T")


def _on_the_host() -> NoReturn:
    raise RuntimeError("subgroup works only inside a @Gpu kernel run by gpu() or simulate()")


class Subgroup:
    """Each operation is over those invocations of the subgroup that reach it together."""

    name = "subgroup"

    @property
    def size(self) -> int:
        """How many lanes a subgroup has: a power of two that the device chooses."""
        _on_the_host()

    @property
    def lane(self) -> int:
        """This invocation's place in its subgroup."""
        _on_the_host()

    @property
    def index(self) -> int:
        """This subgroup's place in its workgroup."""
        _on_the_host()

    @property
    def count(self) -> int:
        """How many subgroups the workgroup has."""
        _on_the_host()

    @staticmethod
    def sum(value: T, /) -> T:
        _on_the_host()

    @staticmethod
    def inclusive_sum(value: T, /) -> T:
        """The sum over this lane and those below it."""
        _on_the_host()

    @staticmethod
    def exclusive_sum(value: T, /) -> T:
        """The sum over the lanes below this one."""
        _on_the_host()

    @staticmethod
    def min(value: T, /) -> T:
        """NaN if any lane has NaN, as in NumPy."""
        _on_the_host()

    @staticmethod
    def max(value: T, /) -> T:
        """NaN if any lane has NaN, as in NumPy."""
        _on_the_host()

    @staticmethod
    def any(condition: Any, /) -> bool:
        _on_the_host()

    @staticmethod
    def all(condition: Any, /) -> bool:
        _on_the_host()

    @staticmethod
    def ballot(condition: Any, /) -> np.uint64:
        """A bit for each lane whose condition is true. Subgroups of 128 need `ballot_words`."""
        _on_the_host()

    @staticmethod
    def ballot_words(condition: Any, /) -> tuple[np.uint32, np.uint32, np.uint32, np.uint32]:
        """`ballot` for any device: lane k has bit `k % 32` of word `k // 32`."""
        _on_the_host()

    @staticmethod
    def shuffle(value: T, lane: SupportsIndex, /) -> T:
        """The value that `lane % size` has, or our own if that lane is not taking part."""
        _on_the_host()

    @staticmethod
    def broadcast(value: T, lane: SupportsIndex = 0, /) -> T:
        """`shuffle`, for when all ask for the same lane."""
        _on_the_host()


subgroup = Subgroup()
