"""The fault and print logs of a replay.

Each dispatch has its own, so that a record names its kernel and the logs order nothing. Every
pass starts by emptying them, and is followed by a copy to a snapshot of its own in host memory.
So passes can queue up, and the first fault is known from the faults that it causes later.

The caller holds the device's lock.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from cthreads.abi import FAULT_LOG_BYTES, LOG_HEADER_BYTES, PRINT_LOG_BYTES, Program
from cthreads.rt.memory.allocator import MAX_SHARED_BLOCK, Allocator, Block, Kind
from cthreads.rt.queue import Commands, Queue
from cthreads.rt.recordings import Binding, outcome
from cthreads.rt.driver.vk import Vulkan


@dataclass(eq=False, slots=True)
class _Page:
    """Logs of one size, side by side, so that one command empties or copies them."""

    block: Block
    each: int
    owners: Sequence[int]
    """The index of each log's dispatch."""

    @property
    def size(self) -> int:
        return self.each * len(self.owners)


@dataclass(frozen=True, eq=False, slots=True)
class Snapshot:
    commands: Commands
    blocks: list[Block]
    """One for each page."""


class ReplayLogs:
    def __init__(self, vk: Vulkan, queue: Queue, allocator: Allocator) -> None:
        self._vk, self._queue, self._allocator = vk, queue, allocator
        self._programs: dict[int, Program] = {}
        self._pages: list[_Page] = []
        self._spare: list[Snapshot] = []
        self.nbytes = 0

    def allot(self, programs: dict[int, Program]) -> dict[int, list[Binding]]:
        """Make the logs of these dispatches, and give each its bindings."""
        self._programs = programs
        bindings: dict[int, list[Binding]] = {index: [] for index in programs}
        faulting = [index for index, program in programs.items() if program.can_fault]
        printing = [index for index, program in programs.items() if program.can_print]
        for each, owners in (FAULT_LOG_BYTES, faulting), (PRINT_LOG_BYTES, printing):
            for first in range(0, len(owners), MAX_SHARED_BLOCK // each):
                some = owners[first : first + MAX_SHARED_BLOCK // each]
                block = self._allocator.allocate(Kind.DEVICE, each * len(some))
                self._pages.append(_Page(block, each, some))
                for k, index in enumerate(some):
                    bindings[index].append((block, k * each, each))
        self.nbytes = sum(page.size for page in self._pages)
        return bindings

    def record_reset(self, commands: Commands) -> None:
        for page in self._pages:
            self._queue.zero(commands, page.block, 0, page.size)
        if self._pages:
            self._queue.barrier(commands)

    def take(self, count: int) -> list[Snapshot]:
        """Snapshots that are ready to submit. They go back through `put_back`."""
        while len(self._spare) < count:
            self._spare.append(self._new_snapshot())
        return [self._spare.pop() for _ in range(count)]

    def put_back(self, snapshots: Sequence[Snapshot]) -> None:
        self._spare += snapshots

    def read(self, snapshots: Sequence[Snapshot]) -> tuple[Exception | None, str]:
        """The first fault of passes that have ended, and their output up to the end of its pass."""
        fault, texts = None, []
        for snapshot in snapshots:
            for index, logs in sorted(self._used(snapshot).items()):
                its_fault, text = outcome(
                    self._programs[index], logs.get(FAULT_LOG_BYTES), logs.get(PRINT_LOG_BYTES)
                )
                fault = fault or its_fault
                texts.append(text)
            if fault is not None:
                break
        return fault, "".join(texts)

    def _used(self, snapshot: Snapshot) -> dict[int, dict[int, memoryview]]:
        """The logs that are not empty, by their dispatch and their size."""
        found: dict[int, dict[int, memoryview]] = {}
        for page, block in zip(self._pages, snapshot.blocks, strict=True):
            assert block.view is not None
            view, each = block.view[: page.size], page.each
            headers = view.cast("Q")[:: each // LOG_HEADER_BYTES].tolist()
            for k, header in enumerate(headers if any(headers) else ()):
                if header:
                    found.setdefault(page.owners[k], {})[each] = view[k * each : (k + 1) * each]
        return found

    def _new_snapshot(self) -> Snapshot:
        with ExitStack() as undo:
            blocks = [self._allocator.lend(Kind.STAGING, page.size, undo) for page in self._pages]
            with self._queue.recording() as commands:
                for page, block in zip(self._pages, blocks, strict=True):
                    region = [(page.block.offset, block.offset, page.size)]
                    self._vk.lib.vkCmdCopyBuffer(
                        commands.buffer, page.block.slab.buffer, block.slab.buffer, 1, region
                    )
            undo.pop_all()
        return Snapshot(commands, blocks)

    def close(self) -> None:
        """No pass may be in flight."""
        spare, pages, self._spare, self._pages = self._spare, self._pages, [], []
        for snapshot in spare:
            self._queue.recycle(snapshot.commands)
            for block in snapshot.blocks:
                self._allocator.free(block)
        for page in pages:
            self._allocator.free(page.block)
