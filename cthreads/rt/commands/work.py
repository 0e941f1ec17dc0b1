"""Sorting a sequence of work into waves, with a barrier between waves and none inside one.

Two steps conflict if one writes bytes that the other uses. A step goes in the wave after the last
earlier step that it conflicts with, so the waves are as few as the longest chain of conflicts:

    a = f(x); b = f(a); c = f(x); d = f(c)    becomes    a, c | b, d
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cthreads.abi import Extent, Program
from cthreads.rt.memory.allocator import Block
from cthreads.rt.recordings import Binding


@dataclass(frozen=True, eq=False, slots=True)
class Dispatch:
    """A program that `check_program` has passed, on a grid of whole blocks."""

    program: Program
    scalars: bytes
    arrays: tuple[Binding | bytes, ...]
    """One that it only reads may be given as its contents."""
    extent: Extent

    def uses(self) -> Iterator[tuple[Binding, bool]]:
        """Each range that it touches, and whether it writes it."""
        for binding, access in zip(self.arrays, self.program.accesses, strict=True):
            if (access.reads or access.writes) and not isinstance(binding, bytes):
                yield binding, access.writes


@dataclass(frozen=True, eq=False, slots=True)
class Zero:
    target: Binding

    def uses(self) -> Iterator[tuple[Binding, bool]]:
        yield self.target, True


Work = Dispatch | Zero


def waves(steps: Sequence[Work]) -> list[list[int]]:
    """The indices of the steps in each wave, in order."""
    result: list[list[int]] = []
    # For each range of a block, the first wave that may read it and the first that may write it.
    free: dict[Block, dict[tuple[int, int], tuple[int, int]]] = {}
    for index, step in enumerate(steps):
        uses, wave = list(step.uses()), 0
        for (block, start, size), writes in uses:
            for (low, high), earliest in free.setdefault(block, {}).items():
                if low < start + size and start < high:
                    wave = max(wave, earliest[writes])
        for (block, start, size), writes in uses:
            to_read, to_write = free[block].get((start, start + size), (0, 0))
            to_read = wave + 1 if writes else to_read
            free[block][start, start + size] = (to_read, max(to_write, wave + 1))
        if wave == len(result):
            result.append([])
        result[wave].append(index)
    return result
