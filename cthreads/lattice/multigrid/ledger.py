"""Planned bytes, found by making a hierarchy whose arrays are only counted."""

from collections import Counter
from math import prod
from types import SimpleNamespace
from typing import Any, TypedDict

import numpy as np
from numpy.typing import DTypeLike

from cthreads.gpu import VulkanOutOfMemory
from cthreads.lattice.memory import Memory
from cthreads.lattice.multigrid.hierarchy import Cycle, Hierarchy
from cthreads.lattice.multigrid.plan import Step
from cthreads.lattice.multigrid.setup import Tests
from cthreads.lattice.wilson import Wilson


class Entry(TypedDict):
    level: int
    owner: str
    planned: int
    resident: int


class MemoryReport(TypedDict):
    planned: int
    resident: int
    setup: int
    entries: list[Entry]


class _Counted(Memory):
    def __init__(self) -> None:
        super().__init__()
        self.sizes = Counter[str]()

    def zeros(self, owner: str, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        size = prod(shape) * np.dtype(dtype).itemsize
        self.require(f"multigrid's {owner}", 0, size)
        self.sizes[owner] += size
        return SimpleNamespace(shape=shape, dtype=np.dtype(dtype))


class Ledger:
    """Refuses a hierarchy that cannot fit beside the `held` bytes of its operator."""

    def __init__(
        self, operator: Wilson, steps: tuple[Step, ...], cycle: Cycle, mixed: bool, held: int
    ) -> None:
        memories, work = [_Counted() for _ in range(len(steps) + 1)], _Counted()
        hierarchy = Hierarchy(list(memories), operator, steps, cycle, mixed)
        try:
            for level in hierarchy.levels:
                Tests(work, level)
            during_setup = sum(memory.sizes.total() for memory in (*memories, work))
            hierarchy.solver.wait()
        finally:
            hierarchy.close()
            work.release()
        self._levels, self._setup = [memory.sizes for memory in memories], work.sizes.total()
        self._planned = sum(sizes.total() for sizes in self._levels)
        if (need := held + max(self._planned, during_setup)) > work.device.memory:
            raise VulkanOutOfMemory(
                f"multigrid would take {need:,} bytes with its operator, past the "
                f"{work.device.memory:,} of {work.device}: try fewer vectors or larger blocks"
            )

    def report(self, hierarchy: Hierarchy | None) -> MemoryReport:
        found = [memory.report() for memory in hierarchy.memories] if hierarchy else []
        entries = [
            Entry(
                level=level,
                owner=owner,
                planned=size,
                resident=found[level].get(owner, 0) if found else 0,
            )
            for level, sizes in enumerate(self._levels)
            for owner, size in sizes.items()
        ]
        resident = sum(sizes["total"] for sizes in found)
        return MemoryReport(
            planned=self._planned, resident=resident, setup=self._setup, entries=entries
        )
