"""The fault and print logs of a command list.

Each dispatch has logs of its own, so that a record names its kernel and the logs order nothing.
They lie side by side in pages, which one command can empty or copy.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cthreads.abi import (
    FAULT_LOG_BYTES,
    LOG_HEADER_BYTES,
    MAX_RECORD_WORDS,
    PRINT_LOG_BYTES,
    Program,
    first_fault,
    printed_text,
    read_log,
)
from cthreads.errors import CThreadsGPUError
from cthreads.rt.memory.allocator import MAX_SHARED_BLOCK, Block

Outcome = tuple[Exception | None, str]
"""The fault of a dispatch, if it had one, and what it printed."""


class Page(NamedTuple):
    """Logs of one size."""

    log_bytes: int
    owners: Sequence[int]
    """For each log, the index of its dispatch in the command list."""

    @property
    def size(self) -> int:
        return self.log_bytes * len(self.owners)


def pages_for(faulting: Sequence[int], printing: Sequence[int]) -> list[Page]:
    """Pages for the dispatches that can fault, and then for those that can print."""
    pages = []
    for log_bytes, owners in (FAULT_LOG_BYTES, faulting), (PRINT_LOG_BYTES, printing):
        most = MAX_SHARED_BLOCK // log_bytes
        pages += [Page(log_bytes, owners[at : at + most]) for at in range(0, len(owners), most)]
    return pages


class HostLogs:
    """Pages in blocks that the host can read."""

    def __init__(self, pages: Sequence[Page], blocks: Sequence[Block]) -> None:
        self._pages: list[tuple[Page, memoryview, memoryview]] = []
        """Each page, its bytes, and its logs' headers as numbers that are 0 for an empty log."""
        for page, block in zip(pages, blocks, strict=True):
            assert block.view is not None
            view = block.view[: page.size]
            self._pages.append((page, view, view.cast("Q")[:: page.log_bytes // LOG_HEADER_BYTES]))

    def clear(self) -> None:
        for _, _, headers in self._pages:
            for index in range(len(headers)):
                headers[index] = 0

    def are_empty(self) -> bool:
        for _, _, headers in self._pages:  # noqa: SIM110 - this runs after every launch with a log
            if any(headers):
                return False
        return True

    def read(self, programs: Mapping[int, Program]) -> dict[int, Outcome]:
        """The outcome of each dispatch that logged something, by its index and in order."""
        used: dict[int, dict[int, bytes]] = {}
        for (size, owners), view, headers in self._pages:
            for k, header in enumerate(headers):
                if header:
                    used.setdefault(owners[k], {})[size] = _copy_of(view[k * size : (k + 1) * size])
        return {
            index: _outcome(programs[index], logs.get(FAULT_LOG_BYTES), logs.get(PRINT_LOG_BYTES))
            for index, logs in sorted(used.items())
        }


def _copy_of(log: memoryview) -> bytes:
    """Mapped memory is slow to read, so only the used part of a log is read."""
    words = int.from_bytes(log[:4], "little") + MAX_RECORD_WORDS
    return log[: LOG_HEADER_BYTES + 4 * words].tobytes().ljust(len(log), b"\0")


def _outcome(program: Program, faults: bytes | None, lines: bytes | None) -> Outcome:
    name, sites, fault, text = program.name, program.sites, None, ""
    try:
        if faults:
            fault = first_fault(name, sites, read_log(sites, faults))
        if lines:
            text = printed_text(name, sites, lines)
    except (IndexError, ValueError, OverflowError, struct.error) as error:
        fault = fault or CThreadsGPUError(f"cannot read the log of kernel {name}: {error}")
    return fault, text
