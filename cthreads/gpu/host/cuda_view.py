"""`CudaView`: the geometry of a CUDA tensor or a CuPy array, under NumPy's names.

CUDA's addresses and the host's share one space. So the code that finds overlaps and bound arrays
takes a `CudaView` wherever it takes an ndarray, but it can never read an element through one.
"""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from cthreads.errors import GpuArgumentTypeError
from cthreads.gpu.host.cuda_libraries import CudaLibrary, Elements, library_of
from cthreads.gpu.host.numbers import about, integers_in
from cthreads.gpu.host.strides import Strided

if TYPE_CHECKING:
    import numpy as np


class _Flags(NamedTuple):
    c_contiguous: bool
    writeable: bool = True


class CudaView:
    """Some of the elements of a CUDA tensor or a CuPy array, for a library to pass to kernels.

    It has NumPy's `shape`, `strides` and `dtype` whichever library made the array. Basic indexing,
    `.T` and `reshape` give views, as those of a scratch array do.
    """

    __slots__ = (
        *("_library", "_ordinal", "_origin", "_owner", "_place"),
        *("dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size", "strides"),
    )

    def __init__(self, library: CudaLibrary, owner: Any, origin: int, elements: Elements) -> None:
        self._library, self._owner, self._origin = library, owner, origin
        """`owner` keeps the memory, and its first element was at `origin`."""
        self._place, self.dtype, self._ordinal = elements
        _, self.shape, self.strides, self.itemsize = self._place
        self.ndim, self.size = len(self.shape), prod(self.shape)
        self.nbytes, self.flags = self.size * self.itemsize, _Flags(self._place.is_dense())

    @staticmethod
    def of(value: object, subject: str = "the value") -> CudaView | None:
        """A view of all of a CUDA tensor or a CuPy array, or None if the value is neither.

        What a launch would refuse is refused here too, with an error that calls it `subject`.
        """
        try:
            return cuda_view_of(value)
        except GpuArgumentTypeError as error:
            raise about(subject, error) from None

    @property
    def T(self) -> CudaView:
        return view_at(self, self._place.transposed())

    def reshape(self, *shape: Any) -> CudaView:
        """A view with another shape, in which one length may be -1. It never copies."""
        sizes = integers_in(shape[0] if len(shape) == 1 else shape, "a CUDA array")
        return view_at(self, self._place.reshaped(sizes))

    def __getitem__(self, index: Any) -> CudaView:
        return view_at(self, self._place.indexed(index))

    def __len__(self) -> int:
        if not self.shape:
            raise GpuArgumentTypeError("a 0-D CUDA array has no len()")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def may_overlap(self, other: object) -> bool:
        """Whether the two views' ranges of addresses meet, as for `np.may_share_memory`."""
        if not isinstance(other, CudaView):
            return False
        (low, high), (other_low, other_high) = self._place.bounds(), other._place.bounds()
        return max(low, other_low) < min(high, other_high)

    def array(self) -> Any:
        """The same elements in their own library. For a reversed view, PyTorch gives a copy."""
        return self._library.view(self._owner, elements_of(self))

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise GpuArgumentTypeError("a CUDA array is not in the host's memory")

    def __repr__(self) -> str:
        return f"<CudaView of shape {self.shape} and dtype {self.dtype} on card {self._ordinal}>"


def cuda_view_of(value: object) -> CudaView | None:
    if type(value) is CudaView:
        return value
    if (library := library_of(value)) is None:
        return None
    try:
        owner, elements = library.accept(value)
    except (BufferError, RuntimeError) as error:
        raise GpuArgumentTypeError(f"cannot be used as an array: {error}") from None
    return CudaView(library, owner, elements.place.first, elements)


def elements_of(view: CudaView) -> Elements:
    return Elements(view._place, view.dtype, view._ordinal)


def address_of(view: CudaView) -> int:
    return view._place.first


def library_for(view: CudaView) -> CudaLibrary:
    return view._library


def view_at(view: CudaView, place: Strided, dtype: np.dtype[Any] | None = None) -> CudaView:
    """Other elements of the same allocation. `place.first` is an address."""
    elements = Elements(place, view.dtype if dtype is None else dtype, view._ordinal)
    return CudaView(view._library, view._owner, view._origin, elements)


def new_array_like(view: CudaView, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """An array of the view's library on its card, which holds anything."""
    return view._library.empty(shape, dtype, view._ordinal)


def has_moved(view: CudaView) -> bool:
    """Whether its memory has been freed since it was made, as by PyTorch's `resize_`."""
    return view._library.address_of(view._owner) != view._origin


def note_write(view: CudaView) -> None:
    view._library.note_write(view._owner)
