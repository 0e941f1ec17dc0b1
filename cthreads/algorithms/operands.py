"""Taking a user's arrays, and choosing the types to compute in."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np

from cthreads.gpu import CudaView, GpuScratch, arena_of, as_ndarray

Array: TypeAlias = Any
"""An ndarray, scratch or a CUDA array, or as an input whatever NumPy takes for an array."""

MAX_SIZE = (1 << 31) - (1 << 20)
"""Leaves room in an `int` for the padding of a last tile."""

_WIDEST = {"b": 1, "i": 8, "u": 8, "f": 8, "c": 16}


def operand(value: Array, subject: str, *, kinds: str = "biufc", ndim: int | None = None) -> Array:
    """The array that a kernel gets for this value. Its elements are neither read nor copied."""
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{subject} is a masked array: pass its .data, or .filled()")
    if type(value) not in (np.ndarray, GpuScratch):
        value = _as_array(value, subject)
    dtype = value.dtype
    if dtype.kind not in kinds or dtype.itemsize > _WIDEST[dtype.kind]:
        wanted = {"biu": "integers", "biuf": "real numbers"}.get(kinds, "numbers")
        raise TypeError(f"{subject} must hold {wanted} of at most 64 bits, not {dtype}")
    if isinstance(value, GpuScratch) and not value.shape:
        raise ValueError(f"{subject} is 0-D scratch, which kernels cannot index: give it shape 1")
    if ndim not in (None, len(value.shape)):
        raise ValueError(f"{subject} must be {ndim}-D, but has shape {value.shape}")
    if value.size > MAX_SIZE:
        raise ValueError(f"{subject} has {value.size} elements, past the limit of {MAX_SIZE}")
    return value


def _as_array(value: Array, subject: str) -> Array:
    if isinstance(value, list | tuple):
        if arena_of(value) is not None:
            raise TypeError(f"{subject} is a bound list, which has no dtype: bind an ndarray")
        return np.asarray(value)
    if isinstance(value, np.ndarray):
        return value.view(np.ndarray)
    if view := CudaView.of(value, subject):
        return view
    if hasattr(value, "__dlpack__"):
        return as_ndarray(value, subject)
    return np.asarray(value)


def flattened(x: Array) -> Array:
    """A 1-D view if there is one, which spares kernels the divisions that find an element."""
    return x.reshape(-1) if x.ndim != 1 and is_contiguous(x) else x


def is_contiguous(x: Array) -> bool:
    """Whether the elements lie in C order with no gaps, so that any `reshape` is a view."""
    step = x.dtype.itemsize
    for length, stride in zip(x.shape[::-1], x.strides[::-1], strict=True):
        if length > 1 and stride != step:
            return not x.size
        step *= length
    return True


def may_overlap(a: Array, b: Array) -> bool:
    """Any two views of one scratch array count as overlapping."""
    if isinstance(a, CudaView) or isinstance(b, CudaView):
        return isinstance(a, CudaView) and a.may_overlap(b)
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.may_share_memory(a, b)
    return (a.base or a) is (b.base or b)


def dtype_of(x: Array) -> np.dtype[Any]:
    """In the device's byte order."""
    return _plain(x.dtype.kind, x.dtype.itemsize)


@cache
def _plain(kind: str, itemsize: int) -> np.dtype[Any]:
    return np.dtype(f"{kind}{itemsize}")


def as_intp(indices: Any) -> Any:
    """A new result of `index_dtype()`, in the dtype that NumPy gives. A tensor has no `astype`."""
    return indices.astype(np.intp, copy=False) if hasattr(indices, "astype") else indices.long()


def sum_dtype(x: Array) -> np.dtype[Any]:
    """That of NumPy's `sum` and `cumsum`."""
    kind = x.dtype.kind
    return dtype_of(x) if kind in "fc" else _plain("u" if kind == "u" else "i", 8)


def accumulator(result: np.dtype[Any], out: Array) -> type:
    """What to add in: at least 32 bits. Integers wrap, so they need be no wider than `out`."""
    stored = dtype_of(out)
    if result.kind == "b":
        return np.bool_
    dtype = stored if stored.kind in "iu" else np.promote_types(result, stored)
    chosen: type = _plain(dtype.kind, max(dtype.itemsize, 4)).type
    return chosen


def tiles(n: int, size: int) -> int:
    return -(-n // size)
