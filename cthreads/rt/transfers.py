"""Moving bytes between host memory and blocks.

Small blocks are mapped, and need no commands. Anything else passes through staging in chunks,
so that the host copies one while the device copies another. One core's `memcpy` is slower than
the bus, so a large transfer is split into lanes, each with a thread of its own. Pinned host
memory needs none of this: the device copies it at once.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import TYPE_CHECKING

from cthreads.abi import align_up
from cthreads.mutex import RLock
from cthreads.rt.memory.allocator import Block, Kind
from cthreads.rt.queue import Ticket
from cthreads.rt.commands.timing import Span
from cthreads.rt.driver.vk import address_of

if TYPE_CHECKING:
    from cthreads.rt.device import Device

CHUNK_BYTES = 4 << 20
LANE_BYTES = 8 << 20
"""The least that is worth a thread."""
MAX_LANES = max(1, min(8, (os.cpu_count() or 1) // 2))
MAX_UNCACHED_READ = 1024
"""Reading more than this across the bus takes longer than asking the device to copy it."""

_DEPTH = 3
"""Chunks in flight in one lane."""


def upload(device: Device, block: Block, data: memoryview, span: Span | None) -> None:
    """Fill the start of `block`, after all earlier work. `data` is not needed afterwards."""
    if pinned := device.find_pinned(data):
        _copy_now(device, *pinned, block, 0, len(data), span)
        return
    if block.view is not None and (block.last_use is None or block.last_use.done):
        block.view[: len(data)] = data
        return

    def lane(chunks: Iterator[int]) -> None:
        sent: deque[Ticket] = deque()
        for at in chunks:
            if len(sent) == _DEPTH:
                _wait(device, sent.popleft())
            chunk = data[at : at + CHUNK_BYTES]
            staging, view = _with_view(device.stage(len(chunk)), len(chunk))
            try:
                _copy(view, chunk)
                sent.append(device.copy(staging, 0, block, at, len(chunk), span))
            finally:
                device.free(staging)

    _in_lanes(lane, len(data))


def is_direct(block: Block, size: int) -> bool:
    """Whether the host reads so much of a block by itself, and so need not queue behind kernels."""
    return block.view is not None and (size <= MAX_UNCACHED_READ or block.slab.cached)


def download(
    device: Device, block: Block, offset: int, into: memoryview, span: Span | None
) -> None:
    """Fill `into` with the bytes at `offset`, as all earlier work leaves them."""
    size = len(into)
    if pinned := device.find_pinned(into):
        _copy_now(device, block, offset, *pinned, size, span)
        return
    if block.view is not None and is_direct(block, size):
        if block.last_use is not None and not block.last_use.done:
            _wait(device, block.last_use)
        into[:] = block.view[offset : offset + size]
        return

    def lane(chunks: Iterator[int]) -> None:
        asked: deque[tuple[Block, memoryview, memoryview]] = deque()

        def collect() -> None:
            staging, view, chunk = asked[0]
            assert staging.last_use is not None
            _wait(device, staging.last_use)
            staging.refresh()
            _copy(chunk, view)
            device.free(asked.popleft()[0])

        try:
            for at in chunks:
                if len(asked) == _DEPTH:
                    collect()
                chunk = into[at : at + CHUNK_BYTES]
                staging = device.allocate(len(chunk), Kind.READBACK)
                asked.append((*_with_view(staging, len(chunk)), chunk))
                device.copy(block, offset + at, staging, 0, len(chunk), span)
            while asked:
                collect()
        finally:
            for staging, _, _ in asked:
                device.free(staging)

    _in_lanes(lane, size)


def _wait(device: Device, ticket: Ticket) -> None:
    device.wait(ticket)
    device.check_usable()  # a lost device ends its copies without doing them


def _copy_now(
    device: Device, source: Block, start: int, target: Block, at: int, size: int, span: Span | None
) -> None:
    """Even Ctrl-C must wait, or the caller could free memory that the device is copying."""
    try:
        _wait(device, device.copy(source, start, target, at, size, span))
    except BaseException:
        device.wait(device.latest)
        raise


def _with_view(block: Block, size: int) -> tuple[Block, memoryview]:
    assert block.view is not None
    return block, block.view[:size]


def _copy(target: memoryview, source: memoryview) -> None:
    if len(source) < CHUNK_BYTES:
        target[:] = source
        return
    import ctypes  # its memmove, unlike a slice assignment, lets other threads run

    ctypes.memmove(address_of(target), address_of(source), len(source))


def _in_lanes(lane: Callable[[Iterator[int]], None], size: int) -> None:
    """Give each lane the offsets of its chunks. After any error, all stop before this returns."""
    count = min(MAX_LANES, size // LANE_BYTES)
    if count < 2:
        lane(iter(range(0, size, CHUNK_BYTES)))
        return
    errors: list[BaseException] = []
    share = align_up(-(-size // count), CHUNK_BYTES)
    turns = {start: RLock() for start in range(0, size, share)}

    def guarded(start: int) -> None:
        chunks = range(start, min(start + share, size), CHUNK_BYTES)
        with turns[start]:
            try:
                lane(takewhile(lambda _: not errors, chunks))
            except BaseException as error:
                errors.append(error)

    try:
        threads = []
        for start in list(turns)[1:]:
            try:
                thread = threading.Thread(target=guarded, args=(start,), name="cthreads-transfer")
                thread.start()
                threads.append(thread)
            except RuntimeError:  # no thread can be had, as while the interpreter exits
                guarded(start)
        guarded(0)
        for thread in threads:
            thread.join()
    except BaseException as error:  # Ctrl-C, after which `join` may not wait
        errors.insert(0, error)
        for turn in turns.values():
            with turn:
                pass
    if errors:
        raise errors[0]
