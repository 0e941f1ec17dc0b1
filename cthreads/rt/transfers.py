"""Moving bytes between host memory and blocks.

Small blocks are mapped, and need no commands. Anything else passes through staging in chunks,
so that the host copies one while the device copies another. One core's `memcpy` is slower than
the bus, so a large transfer is split into parts, each with a thread of its own. Pinned host
memory needs none of this: the device copies it at once.
"""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile

from cthreads.abi import align_up
from cthreads.errors import VulkanOutOfMemory
from cthreads.mutex import RLock
from cthreads.rt.commands.timing import Span
from cthreads.rt.commands.work import Binding, Task
from cthreads.rt.device import Device
from cthreads.rt.driver.vk import address_of
from cthreads.rt.memory.allocator import Block, Kind
from cthreads.rt.memory.ticket import Ticket

CHUNK_BYTES = 4 << 20
THREAD_BYTES = 8 << 20
"""The least that is worth a thread."""
MAX_THREADS = max(1, min(8, (os.cpu_count() or 1) // 2))
MAX_UNCACHED_READ = 1024
"""Reading more than this across the bus takes longer than asking the device to copy it."""

_DEPTH = 3
"""Chunks in flight for one thread."""


def upload(device: Device, block: Block, data: memoryview, span: Span | None = None) -> None:
    """Fill the start of `block`, after all earlier work. `data` is not needed afterwards."""
    device.check_usable()
    if pinned := device.find_pinned(data):
        _copy_now(device, (*pinned, len(data)), (block, 0, len(data)), span)
    elif block.view is not None and (block.last_use is None or block.last_use.done):
        block.view[: len(data)] = data
    else:
        _upload_staged(device, block, data, span)
    if span:
        span.host_seconds = time.perf_counter() - span.began


def _upload_staged(device: Device, block: Block, data: memoryview, span: Span | None) -> None:
    def copy_part(chunks: Iterator[int]) -> None:
        sent: deque[Ticket] = deque()
        for at in chunks:
            if len(sent) == _DEPTH:
                _wait(device, sent.popleft())
            chunk = data[at : at + CHUNK_BYTES]
            staging, view = _with_view(device.allocate_staging(len(chunk)), len(chunk))
            try:
                _copy(view, chunk)
                size = len(chunk)
                sent.append(_start_copy(device, (staging, 0, size), (block, at, size), span))
            finally:
                device.free(staging)

    _in_parts(copy_part, len(data))


def is_read_directly(block: Block, size: int) -> bool:
    """Whether the host reads so much of a block by itself, and so need not queue behind kernels."""
    return block.view is not None and (size <= MAX_UNCACHED_READ or block.slab.cached)


def download(
    device: Device, block: Block, offset: int, into: memoryview, span: Span | None = None
) -> None:
    """Fill `into` with the bytes at `offset`, as all earlier work leaves them."""
    device.check_usable()
    size = len(into)
    if pinned := device.find_pinned(into):
        _copy_now(device, (block, offset, size), (*pinned, size), span)
    elif block.view is not None and is_read_directly(block, size):
        if block.last_use is not None and not block.last_use.done:
            _wait(device, block.last_use)
        into[:] = block.view[offset : offset + size]
    else:
        _download_staged(device, block, offset, into, span)
    if span:
        span.host_seconds = time.perf_counter() - span.began


def _download_staged(
    device: Device, block: Block, offset: int, into: memoryview, span: Span | None
) -> None:
    def copy_part(chunks: Iterator[int]) -> None:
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
                size = len(chunk)
                _start_copy(device, (block, offset + at, size), (staging, 0, size), span)
            while asked:
                collect()
        finally:
            for staging, _, _ in asked:
                device.free(staging)

    _in_parts(copy_part, len(into))


def _start_copy(device: Device, source: Binding, target: Binding, span: Span | None) -> Ticket:
    return device.enqueue(Task(device.copy(source, target)), span, at_once=True)


def _wait(device: Device, ticket: Ticket) -> None:
    device.wait(ticket)
    device.check_usable()  # a lost device ends its copies without doing them


def _copy_now(device: Device, source: Binding, target: Binding, span: Span | None) -> None:
    """Copy and wait. Even Ctrl-C waits, or the caller could free memory that is being copied."""
    try:
        _wait(device, _start_copy(device, source, target, span))
    except BaseException:
        if (ticket := source[0].last_use) is not None:
            with suppress(VulkanOutOfMemory):  # a copy that could not be submitted is withdrawn
                device.wait(ticket)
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


def _in_parts(copy_part: Callable[[Iterator[int]], None], size: int) -> None:
    """Give each thread the offsets of its chunks. After any error, all stop before this returns."""
    count = min(MAX_THREADS, size // THREAD_BYTES)
    if count < 2:
        copy_part(iter(range(0, size, CHUNK_BYTES)))
        return
    errors: list[BaseException] = []
    share = align_up(-(-size // count), CHUNK_BYTES)
    turns = {start: RLock() for start in range(0, size, share)}

    def guarded(start: int) -> None:
        chunks = range(start, min(start + share, size), CHUNK_BYTES)
        with turns[start]:
            try:
                copy_part(takewhile(lambda _: not errors, chunks))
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
