"""Host arrays that the device copies without staging, and other libraries' tensors as ndarrays."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from cthreads.errors import GpuArgumentTypeError, GpuInvalidArgument
from cthreads.gpu.arrays.device_array import check_size
from cthreads.gpu.arrays.host_link import State
from cthreads.gpu.host.cuda_view import CudaView
from cthreads.gpu.host.numbers import about
from cthreads.gpu.launch.devices import current_context, current_device

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

Array = TypeVar("Array")


def mapped_array(shape: int | Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """A zeroed NumPy array in the driver's host memory, which is freed with its last view."""
    import numpy as np

    from cthreads.gpu.host.views import checked_layout

    shape, dtype, _ = checked_layout(shape, dtype, "a mapped array")
    nbytes = math.prod(shape) * dtype.itemsize
    context = current_context()
    with context.lock:
        device = context.enter()
        check_size(f"a mapped array of shape {shape}", nbytes, device)
        block = device.map(nbytes)
    assert block.view is not None
    owner = np.frombuffer(block.view, np.uint8, nbytes)  # the base of every view
    weakref.finalize(owner, context.run_or_defer, partial(device.unpin, block)).atexit = False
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
    context, device = current_context(), current_device()
    block = device.import_memory(bytes_under([view]).data) if view.array.size else None
    try:
        yield array
    finally:
        if block is not None:
            with context.lock:  # which every transfer holds
                device.unpin(block)


def as_ndarray(value: object, subject: str = "the value") -> NDArray[Any]:
    """The ndarray that a kernel would see in a tensor or a buffer. It shares that memory.

    What a launch would refuse is refused here too, with an error that calls it `subject`.
    """
    from cthreads.gpu.host.views import as_array

    try:
        return as_array(value, "an array")
    except GpuInvalidArgument as error:
        raise about(subject, error) from None


def fetch(array: object) -> None:
    """Bring back what unjoined jobs have written to an unbound array, or raise their fault.

    A library calls it before it uses such an array on the host. Otherwise it would read old values,
    and the later join would undo what it wrote.
    """
    from cthreads.gpu.arrays.numpy_link import links_under
    from cthreads.gpu.host.views import View

    subject = "fetch()'s array"
    for link in links_under(View(CudaView.of(array, subject) or as_ndarray(array, subject))):
        if link.state is State.UNJOINED:
            link.array.wait()  # first without the lock, so that other threads can launch
            with link.array.context.lock:
                if (current := link.current()).state is State.UNJOINED:
                    current.array.check_valid()
                    current.write_back()
                    current.array.unload()
