"""What the runtime asks of PyTorch and CuPy, whose arrays lie in CUDA's memory.

Neither is imported here: an array of one can only exist once its user has imported it.
"""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from cthreads.gpu.host.strides import Shape, Strided

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Elements(NamedTuple):
    """Elements in the memory of the card with this ordinal. `place.first` is an address."""

    place: Strided
    dtype: np.dtype[Any]
    ordinal: int


class CudaLibrary(ABC):
    """Its operations go to the library's current stream on their card, and do not wait."""

    def __init__(self, module: Any) -> None:
        self._module = module

    @abstractmethod
    def accept(self, array: Any) -> tuple[Any, Elements]:
        """An object that keeps the array's memory, and its elements. Raises `BufferError`."""

    @abstractmethod
    def address_of(self, array: Any) -> int: ...

    @abstractmethod
    def stream(self, ordinal: int) -> Any:
        """This thread's current stream on a card."""

    @abstractmethod
    def handle_of(self, stream: Any) -> int: ...

    @abstractmethod
    def wait(self, stream: Any, ordinal: int) -> None: ...

    @abstractmethod
    def empty(self, shape: Shape, dtype: np.dtype[Any], ordinal: int) -> Any: ...

    @abstractmethod
    def wrap(self, elements: Elements) -> Any:
        """An array over memory that it does not keep. No stride may be negative in PyTorch."""

    @abstractmethod
    def view(self, owner: Any, elements: Elements) -> Any:
        """An array of some elements of `owner`'s memory, which it keeps."""

    @abstractmethod
    def assign(self, target: Elements, source: Elements) -> None:
        """Copy between elements of one shape, and convert them."""

    @abstractmethod
    def to_host(self, array: Any) -> NDArray[Any]:
        """A copy, once the stream has reached it."""

    @abstractmethod
    def from_host(self, array: NDArray[Any], ordinal: int) -> Any: ...

    def note_write(self, array: Any) -> None:  # noqa: B027 - only PyTorch keeps count
        """Tell the library that an array has been changed in place."""


class PyTorch(CudaLibrary):
    def accept(self, array: Any) -> tuple[Any, Elements]:
        from cthreads.lang.arrays import plain_tensor

        tensor, size = plain_tensor(array), array.element_size()
        strides = tuple([step * size for step in tensor.stride()])
        place = Strided(tensor.data_ptr(), tuple(tensor.shape), strides, size)
        return tensor, Elements(place, _numpy_dtype(tensor.dtype), tensor.get_device())

    def address_of(self, array: Any) -> int:
        return int(array.data_ptr())

    def stream(self, ordinal: int) -> Any:
        return self._module.cuda.current_stream(ordinal)

    def handle_of(self, stream: Any) -> int:
        return int(stream.cuda_stream)

    def wait(self, stream: Any, ordinal: int) -> None:
        stream.synchronize()

    def empty(self, shape: Shape, dtype: np.dtype[Any], ordinal: int) -> Any:
        torch = self._module
        return torch.empty(shape, dtype=getattr(torch, dtype.name), device=f"cuda:{ordinal}")

    def wrap(self, elements: Elements) -> Any:
        place, dtype, ordinal = elements
        interface = {
            "version": 2,
            "data": (place.first, False),
            "shape": place.shape,
            "strides": place.strides,
            "typestr": dtype.str,
        }
        exporter = SimpleNamespace(__cuda_array_interface__=interface)
        return self._module.as_tensor(exporter, device=f"cuda:{ordinal}")

    def view(self, owner: Any, elements: Elements) -> Any:
        """PyTorch has no negative strides, so such a view is a copy, as its own `flip` is."""
        place, dtype, ordinal = elements
        if 0 in place.shape:
            return self.empty(place.shape, dtype, ordinal)
        storage, size, wanted = owner.untyped_storage(), place.itemsize, dtype.name
        offset = (place.bounds()[0] - storage.data_ptr()) // size
        if _numpy_dtype(owner.dtype) != dtype:
            owner = owner.new_empty(0, dtype=getattr(self._module, wanted)).set_(storage)
        view = owner.as_strided(place.shape, [abs(step) // size for step in place.strides], offset)
        backward = [axis for axis, step in enumerate(place.strides) if step < 0]
        return view.flip(backward) if backward else view

    def assign(self, target: Elements, source: Elements) -> None:
        self.wrap(target).copy_(self.wrap(source))

    def to_host(self, array: Any) -> NDArray[Any]:
        copy: NDArray[Any] = array.cpu().numpy()
        return copy

    def from_host(self, array: NDArray[Any], ordinal: int) -> Any:
        return self._module.tensor(array, device=f"cuda:{ordinal}")

    def note_write(self, array: Any) -> None:
        from cthreads.lang.arrays import count_write

        count_write(array)


@cache
def _numpy_dtype(dtype: Any) -> np.dtype[Any]:
    import numpy as np

    try:
        return np.dtype(str(dtype).removeprefix("torch."))
    except TypeError:
        raise BufferError(f"its dtype is {dtype}, which kernels do not support") from None


class CuPy(CudaLibrary):
    def accept(self, array: Any) -> tuple[Any, Elements]:
        place = Strided(array.data.ptr, array.shape, array.strides, array.itemsize)
        return array, Elements(place, array.dtype, array.device.id)

    def address_of(self, array: Any) -> int:
        return int(array.data.ptr)

    def stream(self, ordinal: int) -> Any:
        with self._module.cuda.Device(ordinal):
            return self._module.cuda.get_current_stream()

    def handle_of(self, stream: Any) -> int:
        return int(stream.ptr)

    def wait(self, stream: Any, ordinal: int) -> None:
        with self._module.cuda.Device(ordinal):  # the default stream is that of the current card
            stream.synchronize()

    def empty(self, shape: Shape, dtype: np.dtype[Any], ordinal: int) -> Any:
        with self._module.cuda.Device(ordinal):
            return self._module.empty(shape, dtype)

    def wrap(self, elements: Elements) -> Any:
        return self.view(None, elements)

    def view(self, owner: Any, elements: Elements) -> Any:
        (place, dtype, ordinal), cupy = elements, self._module
        if 0 in place.shape:
            return self.empty(place.shape, dtype, ordinal)
        if owner is None:
            low, high = place.bounds()
            memory = cupy.cuda.UnownedMemory(low, high - low, None, ordinal)
        else:
            memory = owner.data.mem
        pointer = cupy.cuda.MemoryPointer(memory, place.first - memory.ptr)
        return cupy.ndarray(place.shape, dtype, memptr=pointer, strides=place.strides)

    def assign(self, target: Elements, source: Elements) -> None:
        with self._module.cuda.Device(target.ordinal):
            self._module.copyto(self.wrap(target), self.wrap(source), casting="unsafe")

    def to_host(self, array: Any) -> NDArray[Any]:
        copy: NDArray[Any] = array.get()
        return copy

    def from_host(self, array: NDArray[Any], ordinal: int) -> Any:
        with self._module.cuda.Device(ordinal):
            return self._module.array(array)


@cache
def _library(cls: type[CudaLibrary], module: Any) -> CudaLibrary:
    return cls(module)


def library_of(value: Any) -> CudaLibrary | None:
    """The library of a CUDA tensor or a CuPy array, and None for anything else."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if getattr(value, "is_cuda", False) and isinstance(value, getattr(torch, "Tensor", ())):
        return _library(PyTorch, torch)
    return _library(CuPy, cupy) if isinstance(value, getattr(cupy, "ndarray", ())) else None
