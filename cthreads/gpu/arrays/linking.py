"""Making the link for some views, of NumPy's memory or of CUDA's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cthreads.errors import GpuInvalidArgument
from cthreads.gpu.arrays.cuda_link import CudaLink
from cthreads.gpu.arrays.numpy_link import NumpyLink
from cthreads.gpu.host.cuda_view import CudaView
from cthreads.gpu.host.numbers import about
from cthreads.gpu.host.views import View, as_argument, element_for, memory_under
from cthreads.lang.types import dtype_of


def new_link(
    host: Any, subject: str, base: View, stored: np.dtype[Any], views: Sequence[View]
) -> NumpyLink:
    cls = CudaLink if type(base.array) is CudaView else NumpyLink
    return cls(host, subject, base, stored, views)


def link_to_bind(value: Any, subject: str) -> NumpyLink:
    """An array that fills its memory is kept as that memory, so that its views can share it."""
    try:
        view = View(as_argument(value, "a list, a tuple or an array"))
        stored = dtype_of(element_for(view.array.dtype))
    except GpuInvalidArgument as error:
        raise about(subject, error) from None
    if view.tangled or (view.solid and not view.array.flags.c_contiguous):
        if link := image_of(value, subject, [view], stored):
            return link
        raise GpuInvalidArgument(f"{subject} overlaps itself in parts of elements: bind a copy")
    return new_link(value, subject, view, stored, [view])


def image_of(
    host: Any, subject: str, views: Sequence[View], stored: np.dtype[Any] | None
) -> NumpyLink | None:
    """A link to the views' memory: raw, or with every element converted to `stored`."""
    dtype = np.dtype(np.uint8) if stored is None else views[0].array.dtype
    if (memory := memory_under(views, dtype)) is None:
        return None
    link = new_link(host, subject, memory, dtype if stored is None else stored, views)
    return link if stored is None or all(map(link.keeps_elements, views)) else None
