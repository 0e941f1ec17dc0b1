"""The link to NumPy memory that kernels use in place, so that it has no second copy.

It passes through the states of any bound array, but its transfers move nothing.
"""

from __future__ import annotations

from typing import Any

from cthreads.errors import GpuArgumentTypeError, GpuInvalidArgument
from cthreads.gpu.arrays.device_array import DeviceArray
from cthreads.gpu.arrays.host_link import HostLink
from cthreads.gpu.arrays.linking import link_to_bind
from cthreads.gpu.arrays.numpy_link import NumpyLink
from cthreads.gpu.context import Context
from cthreads.gpu.host.numbers import about
from cthreads.gpu.host.views import View


class InPlaceArray(DeviceArray):
    """A device array whose block is borrowed from the host."""

    def load(self, context: Context, data: memoryview, source: int | None = None) -> None:
        assert context.device is not None
        try:
            block = context.allocate(context.device.borrow, data)
        except GpuInvalidArgument as error:
            raise about(self.subject, error) from None
        self.move_to(context, block)

    def overwrite(self, data: memoryview, source: int | None = None) -> None:
        self.writer = self.fault = self.loss = None

    def evacuate(self) -> None:
        self.unload()


class InPlaceLink(NumpyLink):
    def __init__(self, host: Any, subject: str, view: View) -> None:
        super().__init__(host, subject, view, view.array.dtype, [view])
        self.array = InPlaceArray(subject, view.array.nbytes)

    def missing(self) -> memoryview | None:
        return self.capture() if self.array.block is None else None

    def _decode(self, data: memoryview | None) -> None:
        self.array.wait()


def link_in_place(value: Any, subject: str) -> HostLink:
    """Refuse whatever the device could only use through a copy."""
    if isinstance(value, list | tuple):
        raise GpuArgumentTypeError(
            f"{subject} is a {type(value).__name__}, but only an array can be bound in place"
        )
    link = link_to_bind(value, subject)
    if type(link) is not NumpyLink:
        raise GpuArgumentTypeError(
            f"{subject} cannot be bound in place, since Vulkan cannot see a CUDA array's own "
            "memory: bind it in an ordinary arena"
        )
    view, flags = link.views[0], link.views[0].array.flags
    if not (flags.c_contiguous and flags.writeable and link.stored == view.array.dtype):
        raise GpuArgumentTypeError(
            f"{subject} cannot be bound in place: it must be writable, contiguous in C order, and "
            "of a dtype that needs no conversion, as one from mapped_array() is"
        )
    return InPlaceLink(value, subject, view) if view.array.size else link
