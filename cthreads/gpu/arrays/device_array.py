"""A device array: storage on a device, with the launch that last wrote it and its fault.

It knows nothing of host objects. Its context's lock guards it, except where a method says not.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from cthreads.errors import GpuInvalidArgument, VulkanDeviceLost, VulkanOutOfMemory
from cthreads.gpu.context import HOST, Context
from cthreads.rt import Block, Device, Kind, Ticket, download, upload

live_arrays: dict[DeviceArray, None] = {}
"""The arrays that outlast one launch: those of arenas, and those with writes still to be joined."""


class DeviceArray:
    """Its contents are in `block`. While it has none, they are in `saved` or on the host."""

    def __init__(self, subject: str, nbytes: int = 0) -> None:
        self.subject, self.nbytes = subject, nbytes
        """How a message names it, and its size."""
        self.context: Context = HOST
        self.device: Device | None = None
        self.block: Block | None = None
        self.saved: memoryview | None = None
        self.arena: Callable[[], Any] | None = None
        """A weak reference to the arena that it is or was in."""
        self.kind: Kind | None = None
        """The memory that its arena asks for."""
        self.writer: Ticket | None = None
        """The last launch that may have written it, while the host lacks those writes."""
        self.fault: Exception | None = None
        """Why its contents are invalid."""
        self.loss: Exception | None = None
        """The fault, if it also took the results of launches that had succeeded."""

    @property
    def is_live(self) -> bool:
        return self in live_arrays

    def check_fits(self, device: Device) -> None:
        if self.device is not None and self.device is not device:
            raise GpuInvalidArgument(
                f"{self.subject} is resident on device {self.device.info.index} "
                f"({self.device.info}), not on device {device.info.index} ({device.info})"
            )
        check_size(self.subject, self.nbytes, device)

    def move_to(self, context: Context, block: Block | None) -> None:
        """Take a block of the context's device, or none, in place of the storage that it has."""
        self.context.cache.evict(self)
        old_device, old_block = self.device, self.block
        self.context, self.block, self.saved = context, block, None
        self.device = None if block is None else context.device
        if old_device is not None and old_block is not None:
            old_device.free(old_block)

    def take_storage_of(self, other: DeviceArray) -> None:
        """Take another array's block and contents, and leave that one with none."""
        self.move_to(other.context, other.block)
        self.writer, other.block = other.writer, None
        other.unload()

    def unload(self) -> None:
        self.move_to(self.context, None)

    def load(self, context: Context, data: memoryview, source: int | None = None) -> None:
        """Put `data` in a new block. If that fails, the old contents remain."""
        device = context.device
        assert device is not None
        block = context.allocate(device.allocate, len(data), self.kind)
        try:
            self._upload(device, block, data, source)
        except BaseException:
            device.free(block)
            raise
        self.move_to(context, block)

    def overwrite(self, data: memoryview, source: int | None = None) -> None:
        """Replace the contents, which makes them valid. No job may be using them."""
        if self.device is None or self.block is None:
            self.saved = memoryview(data.tobytes())
            self.writer = self.fault = self.loss = None
        else:
            self.overwrite_with(partial(self._upload, self.device, self.block, data, source))

    def overwrite_with(self, fill: Callable[[], None]) -> None:
        """The same for a function that fills the block."""
        try:
            fill()
        except BaseException as error:
            self.fault = self.fault or GpuInvalidArgument(
                f"{self.subject} is invalid, since {type(error).__name__} stopped its "
                "upload: push it again"
            )
            raise
        self.writer = self.fault = self.loss = None

    def _upload(self, device: Device, block: Block, data: memoryview, source: int | None) -> None:
        """`source` lets a profile see that an unbound object is uploaded again and again."""
        upload(device, block, data, device.span("upload", self.subject, len(data), source))

    def download(self, offset: int, into: memoryview) -> None:
        device, block = self.device, self.block
        assert device is not None and block is not None
        download(device, block, offset, into, device.span("download", self.subject, len(into)))

    def contents(self) -> memoryview | None:
        """Its bytes as all earlier launches leave them, or None if only the host has them."""
        if self.block is None:
            return self.saved
        try:
            data = memoryview(bytearray(self.nbytes))
        except MemoryError:
            raise no_room_on_host(f"{self.nbytes:,} bytes", self.subject) from None
        self.download(0, data)
        return data

    def evacuate(self) -> None:
        """Leave a device that is about to close, keeping on the host what kernels have written."""
        if self.block is not None:
            saved = None
            with suppress(VulkanDeviceLost):  # which has invalidated it
                saved = self.contents() if self.writer else None
            self.unload()
            self.saved = saved

    def wait(self) -> None:
        """Wait until every job that uses it has ended, and `fault` is final. It needs no lock."""
        device, block = self.device, self.block
        if device is not None and block is not None and block.last_use is not None:
            device.wait(block.last_use)

    def invalidate(self, fault: Exception) -> None:
        """Mark its contents invalid. A launch calls this as it ends, without the lock."""
        self.fault = fault

    def mark_lost(self, loss: Exception) -> None:
        """Its contents can no longer be had. It needs no lock."""
        self.loss = loss
        self.invalidate(loss)

    def stored_fault(self) -> Exception:
        """Return the fault. If it was raised before, add a note that it is an earlier one."""
        fault = self.fault
        assert fault is not None
        note = f"This is an earlier fault, which left {self.subject} invalid{self.recovery_hint()}."
        if fault.__traceback__ is not None and note not in getattr(fault, "__notes__", ()):
            fault.add_note(note)
        return fault

    def check_valid(self) -> None:
        """Wait for its jobs, and raise the fault that they left in it, if any."""
        self.wait()
        if self.fault is not None:
            raise self.stored_fault().with_traceback(None)

    def recovery_hint(self) -> str:
        return ": push() or bind() it" if self.arena else " until its jobs are joined"

    def will_raise(self, fault: Exception) -> bool:
        """Whether the user can still meet this fault through it."""
        return self.fault is fault and self in live_arrays


def check_size(subject: str, nbytes: int, device: Device) -> None:
    if nbytes > device.info.max_array_bytes:
        raise GpuInvalidArgument(
            f"{subject} takes {nbytes:,} bytes, but one array on {device.info} "
            f"can take at most {device.info.max_array_bytes:,}: split it"
        )


def no_room_on_host(size: str, subject: str) -> VulkanOutOfMemory:
    return VulkanOutOfMemory(f"out of memory: the host has no room to copy the {size} of {subject}")
