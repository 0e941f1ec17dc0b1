"""NumPy's basic indexing and reshaping, for an array whose elements the host cannot touch."""

from __future__ import annotations

import operator
from math import prod
from typing import Any, NamedTuple

from cthreads.errors import GpuArgumentTypeError, GpuInvalidArgument

Shape = tuple[int, ...]


class Strided(NamedTuple):
    """Where an array's elements lie. `first` and `strides` are in bytes."""

    first: int
    shape: Shape
    strides: Shape
    itemsize: int

    @staticmethod
    def dense(first: int, shape: Shape, itemsize: int) -> Strided:
        strides = tuple([itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape))])
        return Strided(first, shape, strides, itemsize)

    def is_dense(self) -> bool:
        """Whether it is contiguous, in C order."""
        expected = self.itemsize
        for size, step in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if size > 1 and step != expected:
                return 0 in self.shape
            expected *= size
        return True

    def bounds(self) -> tuple[int, int]:
        """The range of bytes that holds its elements."""
        low = high = self.first
        for size, step in zip(self.shape, self.strides, strict=True):
            if not size:
                return self.first, self.first
            if step < 0:
                low += step * (size - 1)
            else:
                high += step * (size - 1)
        return low, high + self.itemsize

    def transposed(self) -> Strided:
        return self._replace(shape=self.shape[::-1], strides=self.strides[::-1])

    def indexed(self, index: Any) -> Strided:
        first, old_axes = self.first, zip(self.shape, self.strides, strict=True)
        axes: list[tuple[int, int]] = []
        for item in _one_for_each_axis(index, len(self.shape)):
            size, step = (1, 0) if item is None else next(old_axes)
            if item is None or isinstance(item, slice):
                picked = range(size)[item or slice(None)]
                axes.append((len(picked), step * picked.step if len(picked) > 1 else 0))
                first += step * picked.start
            elif -size <= (position := _integer(item)) < size:
                first += step * (position % size)
            else:
                raise IndexError(f"index {position} is out of range for an axis of length {size}")
        shape, strides = tuple([size for size, _ in axes]), tuple([step for _, step in axes])
        return Strided(0 if 0 in shape else first, shape, strides, self.itemsize)

    def reshaped(self, shape: Shape) -> Strided:
        """The same elements in C order. One length may be -1. It never copies."""
        count, known = prod(self.shape), -prod(shape)
        if shape.count(-1) == 1 and known > 0 and count % known == 0:
            shape = tuple([count // known if size == -1 else size for size in shape])
        if prod(shape) != count or min(shape, default=0) < 0:
            raise GpuInvalidArgument(f"cannot reshape an array of shape {self.shape} to {shape}")
        if self.is_dense():
            return Strided.dense(self.first, shape, self.itemsize)
        # From the last axis on, cut each new axis from a run of old ones that are evenly spaced.
        old_axes = [axis for axis in zip(self.shape, self.strides, strict=True) if axis[0] > 1]
        strides, run, step = list[int](), 1, 0
        for size in reversed(shape):
            while run % size:
                old_size, old_step = old_axes.pop()
                if run > 1 and old_step != step * run:
                    raise GpuInvalidArgument(
                        f"reshaping this view of shape {self.shape} to {shape} would need a copy: "
                        "have a kernel copy it to a new scratch array"
                    )
                run, step = run * old_size, step if run > 1 else old_step
            strides.insert(0, step)
            run, step = run // size, step * size
        return Strided(self.first, shape, tuple(strides), self.itemsize)


def _one_for_each_axis(index: Any, rank: int) -> list[Any]:
    """The items of an index, with its ellipsis and its missing axes written out as slices."""
    items = list(index) if isinstance(index, tuple) else [index]
    ellipses = [k for k, item in enumerate(items) if item is Ellipsis]
    given = sum(item is not None for item in items) - len(ellipses)
    if len(ellipses) > 1:
        raise IndexError("an index can have only one ellipsis")
    if given > rank:
        raise IndexError(f"too many indices: the array has {rank} axes, but {given} were indexed")
    at = ellipses[0] if ellipses else len(items)
    items[at : at + 1] = [slice(None)] * (rank - given)
    return items


def _integer(item: Any) -> int:
    try:
        if isinstance(item, bool):
            raise TypeError
        return operator.index(item)
    except TypeError:
        raise GpuArgumentTypeError(
            "a scratch array takes only integers, slices, None and ... as indices, "
            f"not {type(item).__name__}"
        ) from None
