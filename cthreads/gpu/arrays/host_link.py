"""A mirror is the device's copy of some host data. A place is where an argument lies in one.

Everything here is used under the residency lock.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from cthreads.errors import GpuInvalidArgument, VulkanOutOfMemory
from cthreads.rt import Block, Device, Kind, Ticket

if TYPE_CHECKING:
    from weakref import ref

    from cthreads.gpu.arena import GpuArena
    from cthreads.gpu.host.codecs import Codec
    from cthreads.gpu.arguments.parameters import Parameter
    from cthreads.gpu.host.views import View

Method = TypeVar("Method", bound=Callable[..., Any])


def takes_host_memory(method: Method) -> Method:
    """For a mirror's method that copies or converts its data."""

    @wraps(method)
    def checked(mirror: Mirror, *arguments: Any) -> Any:
        try:
            return method(mirror, *arguments)
        except VulkanOutOfMemory:
            raise
        except MemoryError:
            size = f"{mirror.nbytes:,} bytes" if mirror.nbytes else f"{len(mirror.host):,} elements"
            raise VulkanOutOfMemory(
                f"out of memory: the host has no room to copy the {size} of {mirror.subject}"
            ) from None

    return cast(Method, checked)


class Mirror(ABC):
    """Its contents are in `block`, else in `saved`, else still to be captured from the host."""

    def __init__(self, host: Any, subject: str) -> None:
        self.host = host
        """The object as the user gave it."""
        self.subject = subject
        """How a message names it."""
        self.nbytes = 0
        self.codec: Codec | None = None
        """For Python objects, once their type is known."""
        self.span: tuple[int, int] | None = None
        """For arrays: the range of host addresses."""
        self.members: frozenset[int] = frozenset()
        """The `id` of each mutable `@Threadable` object inside."""

        self.device: Device | None = None
        self.block: Block | None = None
        self.saved: memoryview | None = None
        self.kind: Kind | None = None
        """The memory that its arena asks for."""

        self.bound = False
        self.arena: ref[GpuArena] | None = None
        """The arena that it is or was bound in."""
        self.listed = False
        """Whether later launches find it."""
        self.launched = False
        """Until a launch has used it, its element type may still change."""
        self.newer = False
        """A kernel may have written it since the host last had it."""
        self.fault: Exception | None = None
        """Why its contents are invalid."""
        self.loss: Exception | None = None
        """The fault, if it also took the results of launches that had succeeded."""
        self.writer: Ticket | None = None
        self.jobs: set[object] = set()
        """The launches that took it unbound and are still to be joined."""
        self.absorbs: tuple[Mirror, ...] = ()
        """Mirrors whose writes this one takes over, once it is launched."""
        self.successor: Mirror | None = None
        self.places: dict[Parameter, Place] | None = None
        """While bound: where `host` itself lies, for each parameter that has taken it."""

    @abstractmethod
    def capture(self) -> memoryview:
        """The host's data as device bytes. It may share the host's memory."""

    @abstractmethod
    def aliases(self) -> Sequence[Mirror]:
        """The listed mirrors of any of the same host memory."""

    def overlaps(self, other: Mirror) -> bool:
        return self.host is other.host

    def is_like(self, other: Mirror) -> bool:
        """Whether the two stand for exactly the same elements."""
        return self.host is other.host

    @abstractmethod
    def has_same_shape(self) -> bool:
        """Whether `host` is still laid out as it was, and as writable."""

    @abstractmethod
    def check_host(self) -> None:
        """Raise if `write_back` could not complete."""

    @abstractmethod
    def write_back(self, data: memoryview | None = None) -> None:
        """Give the host what kernels may have written, from `data` or else from `contents`."""

    @abstractmethod
    def refresh(self) -> None:
        """Capture a bound object that no launch has typed, leaving its type open."""

    def note_write(self, place: Place) -> None:
        self.newer = True

    def unwritable(self) -> str:
        """Why `pull` cannot be done, if it cannot."""
        return ""

    def pull(self) -> None:
        """Give the host all of a bound object's contents, written or not."""
        self.write_back()

    def stands_for(self, value: object) -> bool:
        """Whether the value is the very object that was bound."""
        return self.host is value

    def has_own_data(self) -> bool:
        """Whether `capture` could not make its contents again."""
        return self.newer

    def spoil(self, fault: Exception) -> None:
        """Mark its contents invalid. Called as a launch ends, without the lock."""
        self.fault = fault

    def pass_on_fault(self) -> Exception:
        """Its fault. One that the user has already seen says why it comes again."""
        fault = self.fault
        assert fault is not None
        note = f"This is an earlier fault, which left {self.subject} invalid{self.cure()}."
        if fault.__traceback__ is not None and note not in getattr(fault, "__notes__", ()):
            fault.add_note(note)
        return fault

    def cure(self) -> str:
        return ": push() or bind() it" if self.bound else " until its jobs are joined"

    def forfeit(self, loss: Exception) -> None:
        """Its contents can no longer be had. It may be called without the lock."""
        self.loss = loss
        self.spoil(loss)

    def will_raise(self, fault: Exception) -> bool:
        """Whether the user can still meet this fault through it."""
        return self.listed and self.fault is fault

    def missing(self) -> memoryview | None:
        """What must be uploaded before a launch, if anything."""
        if self.block is not None:
            return None
        return self.capture() if self.saved is None else self.saved

    def check_fits(self, device: Device) -> None:
        if self.device not in (None, device):
            raise GpuInvalidArgument(
                f"{self.subject} is resident on device {self.device.info.index} "
                f"({self.device.info}), not on device {device.info.index} ({device.info})"
            )
        if self.nbytes > device.info.max_array_bytes:
            raise GpuInvalidArgument(
                f"{self.subject} takes {self.nbytes:,} bytes, but one array on {device.info} "
                f"can take at most {device.info.max_array_bytes:,}: split it"
            )

    def load(self, device: Device, data: memoryview) -> None:
        """Put `data` in a new block. If that fails, the old contents remain."""
        block = device.allocate(len(data), self.kind)
        try:
            self.upload(device, block, data)
        except BaseException:
            device.free(block)
            raise
        old_device, old_block = self.device, self.block
        self.device, self.block, self.saved, self.writer = device, block, None, None
        if old_device is not None and old_block is not None:
            old_device.free(old_block)

    @takes_host_memory
    def overwrite(self, data: memoryview) -> None:
        """Replace the contents, with no job in flight, by what the host has."""
        if self.device is not None and self.block is not None:
            try:
                self.upload(self.device, self.block, data)
            except BaseException as error:
                self.spoil(self.fault or _half_pushed(self.subject, error))
                raise
        else:
            self.saved = memoryview(data.tobytes())
        self.newer, self.fault, self.loss = False, None, None

    def upload(self, device: Device, block: Block, data: memoryview) -> None:
        span = None
        if device.timeline:
            source = None if self.bound else self.span[0] if self.span else id(self.host)
            span = device.span("upload", self.subject, len(data), source)
        device.upload(block, data, span)

    def download(self, offset: int, into: memoryview) -> None:
        device, block = self.device, self.block
        assert device is not None and block is not None
        device.download(block, offset, into, device.span("download", self.subject, len(into)))

    def unload(self) -> None:
        device, block = self.device, self.block
        self.device = self.block = self.saved = self.writer = None
        if device is not None and block is not None:
            device.free(block)

    def wait(self) -> None:
        """Until every job that uses it has ended, and `fault` is final."""
        device, block = self.device, self.block
        if device is not None and block is not None and block.last_use is not None:
            device.wait(block.last_use)

    @takes_host_memory
    def contents(self) -> memoryview:
        if self.device is None or self.block is None:
            return self.capture() if self.saved is None else self.saved
        data = memoryview(bytearray(self.nbytes))
        self.download(0, data)
        return data

    def current(self) -> Mirror:
        mirror = self
        while mirror.successor is not None:
            mirror = mirror.successor
        return mirror


@dataclass(eq=False, slots=True)
class Place:
    """One array argument: a binding into a mirror, and the numbers that describe it."""

    mirror: Mirror
    offset: int
    size: int
    rank: int
    dense: bool
    numbers: tuple[int, ...]
    """Its slots in the scalar buffer."""
    count: int
    unwritable: str = ""
    """Why a kernel may not write it, if it may not."""
    view: View | None = None


def _half_pushed(subject: str, cause: BaseException) -> GpuInvalidArgument:
    return GpuInvalidArgument(
        f"{subject} is invalid, since {type(cause).__name__} stopped its upload: push it again"
    )


def binding_size(nbytes: int) -> int:
    return (nbytes + 15 & -16) or 16
