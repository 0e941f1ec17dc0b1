"""Host arrays that the device copies directly, where others pass through staging memory."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from cthreads.errors import GpuArgumentTypeError, GpuInvalidArgument
from cthreads.gpu.host.numbers import about
from cthreads.gpu.launch.devices import current_device
from cthreads.gpu.residency import lock, residents
from cthreads.gpu.scratch import checked_dtype, checked_shape

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

Array = TypeVar("Array")


def mapped_array(shape: int | Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """A zeroed NumPy array in the driver's host memory, which is freed with its last view."""
    import numpy as np

    subject = "a mapped array"
    shape, (dtype, _) = checked_shape(shape, subject), checked_dtype(dtype, subject)
    nbytes = math.prod(shape) * dtype.itemsize
    with lock:
        device = current_device()
        residents.do_chores()
        if nbytes > device.info.max_array_bytes:
            raise GpuInvalidArgument(
                f"{subject} of shape {shape} takes {nbytes:,} bytes, but one array on "
                f"{device.info} can take at most {device.info.max_array_bytes:,}: split it"
            )
        block = device.map(nbytes)
    assert block.view is not None
    owner = np.frombuffer(block.view, np.uint8, nbytes)  # the base of every view

    def give_back() -> bool:
        device.unpin(block)
        return True

    weakref.finalize(owner, residents.soon, give_back).atexit = False
    owner[:] = 0
    return owner.view(dtype).reshape(shape)


@contextmanager
def imported(array: Array) -> Iterator[Array]:
    """Lend the memory of a contiguous array to the device for the length of a `with` block."""
    from cthreads.gpu.host.views import View, as_array, bytes_under

    try:
        view = View(as_array(array, "an array"))
        if not view.solid:
            raise GpuArgumentTypeError(
                "needs a contiguous array: pass the one that it is a view of"
            )
        if not view.array.flags.writeable:
            raise GpuArgumentTypeError("needs a writable array")
    except GpuInvalidArgument as error:
        raise about("imported()", error) from None
    device = current_device()
    block = device.import_memory(bytes_under([view]).data) if view.array.size else None
    try:
        yield array
    finally:
        if block is not None:
            with lock:  # which every transfer holds
                device.unpin(block)
