"""What a function returns: holding it on the device, and making Python values of it."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cthreads.abi import Step
from cthreads.abi.templates import filled
from cthreads.gpu.api.arena import GpuArena, keep_result
from cthreads.gpu.arrays.cuda_link import copies_like
from cthreads.gpu.arrays.scratch import GpuScratch, Loan, element_in, storage_of
from cthreads.gpu.host import cuda_view
from cthreads.gpu.host.cuda_view import CudaView
from cthreads.gpu.host.strides import Strided
from cthreads.gpu.host.views import as_argument, view_at
from cthreads.gpu.schedules.arrays import Argument, Array
from cthreads.lang.types import dtype_of


class Result:
    """The operands of a `result` step. It keeps their arrays from being reused.

    `like` is the call's first CUDA argument, if it has any. New arrays are then of that library.
    """

    def __init__(
        self, step: Step, operands: Sequence[Any], objects: Sequence[object], like: CudaView | None
    ) -> None:
        self._step, self._operands, self._objects, self.like = step, operands, objects, like
        self._in_cuda: dict[Array, Any] | None = None
        self._on_host: dict[Array, NDArray[Any]] = {}

    def value(self, arena: GpuArena | None = None, title: str = "") -> Any:
        """Download it, or bind its new arrays to `arena` under names that mention `title`.

        Views of one array on the device become views of one on the host.
        """
        as_array = partial(self._array, arena, title) if self.like is None else self._cuda_array
        return self._filled(self._number, as_array)

    def _filled(self, as_number: Callable[[Any], Any], as_array: Callable[[Any], Any]) -> Any:
        template, operands = json.loads(self._step.details[0]), iter(self._operands)
        return filled(template, operands, self._objects, as_number, as_array)

    def copy_to_cuda(self) -> dict[Array, Any]:
        """Wait for the call, and give a CUDA array for each new array that it returns."""
        assert self.like is not None
        if self._in_cuda is None:
            views: list[Array] = []
            self._filled(lambda number: 0, views.append)
            wholes = dict.fromkeys(view.owner or view for view in views)
            new = {whole: whole.scratch for whole in wholes if not isinstance(whole, Argument)}
            sources = [(storage_of(each)[0], each.shape, each.dtype) for each in new.values()]
            self._in_cuda = dict(zip(new, copies_like(self.like, sources), strict=True))
        return self._in_cuda

    def _cuda_array(self, view: Array) -> Any:
        whole = view.owner or view
        if isinstance(whole, Argument):
            return self._array(None, "", view)
        array = self.copy_to_cuda()[whole]
        if view is whole:
            return array
        return _part_of(as_argument(array, "an array"), storage_of(view.scratch)[1], view)

    def _number(self, operand: Any) -> Any:
        return self._array(None, "", operand)[()] if isinstance(operand, Array) else operand

    def _array(self, arena: GpuArena | None, title: str, view: Array) -> Any:
        whole = view.owner or view
        if isinstance(whole, Argument):
            return whole.value if view is whole else _view_of_argument(whole, view)
        if whole not in self._on_host:
            scratch = whole.scratch
            kept = keep_result(arena, scratch, title) if arena else None
            self._on_host[whole] = downloaded(scratch) if kept is None else kept
        if view is whole:
            return self._on_host[whole]
        first, shape, strides, _ = storage_of(view.scratch)[1]
        return np.ndarray(shape, view.scratch.dtype, self._on_host[whole], first, strides)


def downloaded(scratch: GpuScratch) -> NDArray[Any]:
    """A copy of one of a call's own arrays, as all earlier launches leave it."""
    array, copy = storage_of(scratch)[0], np.empty(scratch.shape, scratch.dtype)
    array.wait()
    with array.context.lock:
        data = copy.reshape(-1).view(np.uint8).data
        if array.loss is not None:
            raise array.loss.with_traceback(None)
        if array.block is not None and copy.size:
            array.download(0, data)
        elif array.saved is not None:
            data[:] = array.saved[: array.nbytes]
    return copy


def _part_of(whole: CudaView, place: Strided, view: Array) -> Any:
    """A view as a CUDA array, given where it lies from the first element of `whole`."""
    place = place._replace(first=cuda_view.address_of(whole) + place.first)
    return cuda_view.view_at(whole, place, view.scratch.dtype).array()


def _view_of_argument(argument: Argument, view: Array) -> Any:
    value, element = argument.value, element_in(view.scratch)
    if isinstance(value, GpuScratch):
        array, strided = storage_of(view.scratch)
        part = None if element == array.element else Loan(element, None)
        return GpuScratch(array, strided, value.base or value, part)
    assert view.on_host is not None and argument.placement.view is not None
    if type(argument.placement.view.array) is CudaView:
        return _part_of(argument.placement.view.array, view.on_host, view)
    host = value if isinstance(value, np.ndarray) else argument.placement.view.array
    is_field = view.on_host.itemsize != host.itemsize
    return view_at(host, view.on_host, dtype_of(element) if is_field else host.dtype)
