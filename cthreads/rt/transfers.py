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
from collections.abc import Callable
from typing import TYPE_CHECKING

from cthreads.abi import align_up
from cthreads.rt.memory import Block, Kind
from cthreads.rt.queue import Ticket
from cthreads.rt.timeline import Span
from cthreads.rt.vk import address_of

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
        _finish(device, device.copy(*pinned, block, 0, len(data), span))
        return
    if block.view is not None and (block.last_use is None or block.last_use.done):
        block.view[: len(data)] = data
        return

    def lane(start: int, stop: int) -> None:
        sent: deque[Ticket] = deque()
        for at in range(start, stop, CHUNK_BYTES):
            if len(sent) == _DEPTH:
                device.wait(sent.popleft())
            chunk = data[at : min(at + CHUNK_BYTES, stop)]
            staging, view = _staging(device, len(chunk))
            try:
                _copy(view, chunk)
                sent.append(device.copy(staging, 0, block, at, len(chunk), span))
            finally:
                device.free(staging)

    _in_lanes(lane, len(data))


def download(
    device: Device, block: Block, offset: int, into: memoryview, span: Span | None
) -> None:
    """Fill `into` with the bytes at `offset`, as all earlier work leaves them."""
    size = len(into)
    if pinned := device.find_pinned(into):
        _finish(device, device.copy(block, offset, *pinned, size, span))
        return
    if block.view is not None and (size <= MAX_UNCACHED_READ or block.slab.cached):
        if block.last_use is not None and not block.last_use.done:
            device.wait(block.last_use)
        into[:] = block.view[offset : offset + size]
        return

    def lane(start: int, stop: int) -> None:
        asked: deque[tuple[Block, memoryview, memoryview]] = deque()

        def collect() -> None:
            staging, view, chunk = asked[0]
            assert staging.last_use is not None
            device.wait(staging.last_use)
            _copy(chunk, view)
            device.free(asked.popleft()[0])

        try:
            for at in range(start, stop, CHUNK_BYTES):
                if len(asked) == _DEPTH:
                    collect()
                chunk = into[at : min(at + CHUNK_BYTES, stop)]
                asked.append((*_staging(device, len(chunk)), chunk))
                device.copy(block, offset + at, asked[-1][0], 0, len(chunk), span)
            while asked:
                collect()
        finally:
            for staging, _, _ in asked:
                device.free(staging)

    _in_lanes(lane, size)


def _finish(device: Device, ticket: Ticket) -> None:
    """Even Ctrl-C must wait, or the caller could free memory that the device is copying."""
    try:
        device.wait(ticket)
    except KeyboardInterrupt:
        device.wait(ticket)
        raise


def _staging(device: Device, size: int) -> tuple[Block, memoryview]:
    block = device.allocate(size, Kind.STAGING)
    assert block.view is not None
    return block, block.view[:size]


def _copy(target: memoryview, source: memoryview) -> None:
    if len(source) < CHUNK_BYTES:
        target[:] = source
        return
    import ctypes  # its memmove, unlike a slice assignment, lets other threads run

    ctypes.memmove(address_of(target), address_of(source), len(source))


def _in_lanes(lane: Callable[[int, int], None], size: int) -> None:
    count = min(MAX_LANES, size // LANE_BYTES)
    if count < 2:
        lane(0, size)
        return
    errors: list[BaseException] = []

    def guarded(start: int) -> None:
        try:
            lane(start, min(start + share, size))
        except BaseException as error:
            errors.append(error)

    share = align_up(-(-size // count), CHUNK_BYTES)
    threads = []
    for start in range(share, size, share):
        try:
            thread = threading.Thread(target=guarded, args=(start,), name="cthreads-transfer")
            thread.start()
            threads.append(thread)
        except RuntimeError:  # no thread can be had, as while the interpreter exits
            guarded(start)
    guarded(0)
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
