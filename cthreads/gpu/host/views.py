"""The geometry of NumPy arrays, and of whatever else can be seen as one."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import lru_cache
from math import prod
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from cthreads.abi import Element, Record
from cthreads.errors import GpuArgumentRangeError, GpuArgumentTypeError, GpuInvalidArgument
from cthreads.gpu.host import cuda_view
from cthreads.gpu.host.cuda_view import CudaView, address_of, cuda_view_of
from cthreads.gpu.host.numbers import INT_MAX, about, integers_in, wrong_type
from cthreads.gpu.host.strides import Strided
from cthreads.lang import subclasses
from cthreads.lang.arrays import from_dlpack, tensor_has_moved
from cthreads.lang.modules import if_imported
from cthreads.lang.types import dtype_of, element_of

_OVERLAP_WORK: Any = 100_000
"""Exact overlap is NP-hard. Past this many steps, two views are taken to overlap."""


def as_argument(value: Any, wanted: str) -> Any:
    """The same as `as_array`, but a `CudaView` for an array in CUDA's memory."""
    if type(value) is np.ndarray:
        return value.view()
    return cuda_view_of(value) or as_array(value, wanted)


def as_array(value: Any, wanted: str) -> NDArray[Any]:
    """A new ndarray over the value's own memory."""
    if isinstance(value, np.ndarray):
        if type(value) is not np.ndarray:
            _check_subclass(cast(type, type(value)))
        return value.view(np.ndarray)
    if isinstance(value, np.generic):
        raise wrong_type(wanted, value)
    try:
        if hasattr(value, "__dlpack__"):
            return from_dlpack(value)
        return np.asarray(memoryview(value))
    except TypeError:
        raise wrong_type(wanted, value) from None
    except (BufferError, RuntimeError, ValueError) as error:
        raise GpuArgumentTypeError(f"cannot be used as an array: {error}") from None


@lru_cache(maxsize=128)
def _check_subclass(cls: type) -> None:
    """Refuse a masked array, and warn, once, of a class that finds its items in its own way."""
    if (masked := if_imported("numpy.ma")) and issubclass(cls, masked.MaskedArray):
        raise GpuArgumentTypeError("is a masked array: pass its .data, or .filled()")
    if names := subclasses.overrides(cls, np.ndarray):
        text = subclasses.overrides_message(cls.__name__, np.ndarray, names)
        subclasses.warn_caller(f"{text}; pass np.asarray() of it if that is meant")


@lru_cache(maxsize=256)
def element_for(dtype: np.dtype[Any]) -> Element:
    if (element := element_of(dtype)) is None or not element.size:
        raise GpuArgumentTypeError(f"has dtype {dtype}, which kernels do not support")
    return element


def check_holds(dtype: np.dtype[Any], record: Record) -> None:
    """Check that an array of this dtype has the fields of `np.dtype()` of a struct's class."""
    wanted = dtype_of(record)
    if element_for(dtype) == element_for(wanted):
        return
    if not wanted.names:
        raise GpuArgumentTypeError(
            f"takes {record} elements, which are {wanted} in an array, not {dtype}"
        )
    if dtype.names == wanted.names:
        name = next(n for n in wanted.names if _field_type(dtype, n) != _field_type(wanted, n))
        found = f"its field {name!r} is {dtype[name]}, not {wanted[name]}"
    elif dtype.names:
        found = f"its fields are {', '.join(dtype.names)}, not {', '.join(wanted.names)}"
    else:
        found = f"it is an array of {dtype}"
    raise GpuArgumentTypeError(
        f"takes {record} objects or an array of np.dtype({record}), but {found}"
    )


def _field_type(dtype: np.dtype[Any], name: str) -> tuple[Element, tuple[int, ...]]:
    return element_for(dtype[name].base), dtype[name].shape


class View:
    """An array with its addresses. Views with equal `layout` are the same elements."""

    __slots__ = ("address", "array", "high", "layout", "low", "solid", "strides", "tangled")

    def __init__(self, array: Any) -> None:
        self.array = array
        """An ndarray, or a `CudaView`, which has the same attributes but no elements to read."""
        self.address: int = address_of(array) if type(array) is CudaView else array.ctypes.data
        shape = array.shape
        self.strides = array.strides
        if 0 in shape or 1 in shape:
            self.strides = tuple(
                [s if n > 1 else 0 for n, s in zip(shape, self.strides, strict=True)]
            )
        self.layout: tuple[Hashable, ...] = (self.address, shape, self.strides, array.dtype)
        self.low, self.high = self.address, self.address + array.nbytes
        self.tangled = False
        """Whether two of its indices may name the same memory."""
        if not array.flags.c_contiguous:
            reach, pairs = array.itemsize, list(zip(shape, self.strides, strict=True))
            for step, n in sorted((abs(step), n) for n, step in pairs if n > 1):
                self.tangled |= step < reach
                reach += step * (n - 1)
            self.low += sum(step * (n - 1) for n, step in pairs if step < 0)
            self.high = self.low + reach
        self.solid = not self.tangled and self.high - self.low == array.nbytes
        """Whether its elements fill the range from `low` to `high`."""

    def shifted(self, distance: int, array: NDArray[Any]) -> View:
        """`View(array)`, made quickly for an array that is like this one, `distance` bytes on."""
        new = View.__new__(View)
        new.array, new.address, new.strides = array.view(), self.address + distance, self.strides
        new.layout = (new.address, *self.layout[1:])
        new.low, new.high = self.low + distance, self.high + distance
        new.tangled, new.solid = self.tangled, self.solid
        return new

    def overlaps(self, other: View) -> bool:
        if max(self.low, other.low) >= min(self.high, other.high):
            return False
        if self.solid and other.solid:
            return True
        try:
            return np.shares_memory(self._outline(), other._outline(), max_work=_OVERLAP_WORK)
        except np.exceptions.TooHardError:
            return True

    def _outline(self) -> Any:
        """An ndarray with the view's addresses. Reading it may crash, so nothing must keep it."""
        if type(self.array) is not CudaView:
            return self.array
        interface = {
            "version": 3,
            "data": (self.address, True),
            "shape": self.array.shape,
            "strides": self.strides,
            "typestr": f"|V{self.array.itemsize}",
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    def has_moved(self) -> bool:
        """Whether PyTorch has freed its memory, so that its addresses may be another array's."""
        if type(self.array) is CudaView:
            return cuda_view.has_moved(self.array)
        return tensor_has_moved(self.array)

    def contains(self, other: View) -> bool:
        is_inside = self.solid and self.low <= other.low and other.high <= self.high
        return is_inside or self.layout == other.layout


class _Range:
    def __init__(self, views: Sequence[View]) -> None:
        self._owners = views
        low, high = min(view.low for view in views), max(view.high for view in views)
        self.__array_interface__ = {
            "version": 3,
            "data": (low, False),
            "shape": (high - low,),
            "typestr": "|u1",
        }


def bytes_under(views: Sequence[View]) -> NDArray[np.uint8]:
    """The memory of views that overlap, gaps and all. It is one allocation, so it can be read."""
    return np.asarray(_Range(views))


def memory_under(views: Sequence[View], dtype: np.dtype[Any]) -> View | None:
    """The same memory as a vector of this dtype, unless it ends in part of an element."""
    low, high = min(view.low for view in views), max(view.high for view in views)
    count, rest = divmod(high - low, dtype.itemsize)
    if rest:
        return None
    if type(first := views[0].array) is CudaView:
        return View(cuda_view.view_at(first, Strided.dense(low, (count,), dtype.itemsize), dtype))
    return View(bytes_under(views).view(dtype))


def bytes_of(array: NDArray[Any]) -> memoryview:
    """The memory of a C-contiguous array."""
    return array.reshape(-1).view(np.uint8).data


def checked_layout(
    shape: Any, dtype: Any, subject: str
) -> tuple[tuple[int, ...], np.dtype[Any], Element]:
    """The shape, dtype and element of a new array. `int`, `float` and `complex` are a kernel's."""
    sizes = integers_in(shape, subject)
    if min(sizes, default=0) < 0:
        raise GpuInvalidArgument(f"the shape of {subject} cannot be negative: {shape!r}")
    if max((prod(sizes), *sizes)) > INT_MAX:
        raise GpuArgumentRangeError(f"{subject} of shape {sizes} has too many elements for an int")
    for python_type, name in (int, "int32"), (float, "float32"), (complex, "complex64"):
        if dtype is python_type:
            dtype = name
    try:
        if dtype is None:
            raise TypeError
        found = np.dtype(dtype)
    except (TypeError, ValueError):
        raise GpuArgumentTypeError(f"{subject} needs a dtype, not {dtype!r}") from None
    try:
        return sizes, found, element_for(found)
    except GpuInvalidArgument as error:
        raise about(subject, error) from None


class _Interface:
    """Describes some of an array's memory to NumPy, and keeps that array alive."""

    def __init__(self, base: NDArray[Any], interface: dict[str, Any]) -> None:
        self.base, self.__array_interface__ = base, interface


def view_at(array: NDArray[Any], place: Strided, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A new ndarray over an array's memory, at `place` from its first element.

    Its `base` is a new object, which lives exactly as long as it or any view of it does.
    """
    address, is_read_only = array.__array_interface__["data"]
    interface = {
        "version": 3,
        "data": (address + place.first, is_read_only),
        "shape": place.shape,
        "strides": place.strides,
        "typestr": f"|V{dtype.itemsize}",
    }
    return np.asarray(_Interface(array, interface)).view(dtype)
