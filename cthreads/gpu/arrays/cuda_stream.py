"""Copies within CUDA's memory, in the order of a library's current stream."""

from __future__ import annotations

import numpy as np

from cthreads.gpu.host.cuda_libraries import CudaLibrary, Elements
from cthreads.gpu.host.strides import Strided
from cthreads.rt import CudaCard


class CudaStream:
    """The stream that is current when this is made.

    With a `card`, CUDA's driver copies runs of bytes, which costs the host less than the library.
    """

    def __init__(self, library: CudaLibrary, ordinal: int, card: CudaCard | None = None) -> None:
        self._library, self._ordinal, self._card = library, ordinal, card
        self._stream = library.stream(ordinal)
        self._handle = library.handle_of(self._stream)

    def is_same_as(self, other: CudaStream) -> bool:
        return self._handle == other._handle

    def wait(self) -> None:
        self._library.wait(self._stream, self._ordinal)

    def copy(self, target: Elements, source: Elements) -> None:
        """Enqueue a copy between elements of one shape, which lie apart."""
        if 0 in target.place.shape:
            return
        if not _is_one_run(target, source):
            target, source = _in_order_of_memory(target, source)
            if not _is_one_run(target, source):
                self._library.assign(target, source)
                return
        low, high = target.place.bounds()
        if self._card is not None:
            self._card.copy(low, source.place.first, high - low, self._handle)
        else:
            self._library.assign(_as_bytes(target, high - low), _as_bytes(source, high - low))


def _is_one_run(target: Elements, source: Elements) -> bool:
    is_alike = target.dtype == source.dtype and target.place.strides == source.place.strides
    return is_alike and target.place.is_dense()


def _as_bytes(run: Elements, size: int) -> Elements:
    return Elements(Strided.dense(run.place.first, (size,), 1), np.dtype(np.uint8), run.ordinal)


def _in_order_of_memory(target: Elements, source: Elements) -> tuple[Elements, Elements]:
    """The same copy with its axes sorted, and without those along which nothing moves.

    An axis that runs backward on both sides is turned round. So a transposed or reversed array
    becomes one run of bytes, and PyTorch meets no stride that it would refuse.
    """
    to, start, axes = target.place.first, source.place.first, []
    steps = zip(target.place.shape, target.place.strides, source.place.strides, strict=True)
    for length, out, into in steps:
        if out < 0 and into < 0:
            to, start = to + out * (length - 1), start + into * (length - 1)
            out, into = -out, -into
        if length > 1 and (out or into):
            axes.append((out, into, length))
    axes = sorted(axes, reverse=True) or [(target.place.itemsize, source.place.itemsize, 1)]
    target_strides, source_strides, shape = zip(*axes, strict=True)
    return (
        target._replace(place=Strided(to, shape, target_strides, target.place.itemsize)),
        source._replace(place=Strided(start, shape, source_strides, source.place.itemsize)),
    )
