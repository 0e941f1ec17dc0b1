"""The mirror of NumPy memory.

The device holds the elements of `base`, in C order, as the dtype `stored`. For a lone array,
`base` is that array, so even a strided one arrives dense. For arrays that overlap it is an image
of their memory, in which each keeps its strides. Only views that a kernel may have written are
written back, so the host's bytes between them never change.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cthreads.abi import Scalar, leaves
from cthreads.gpu.mirror import Mirror, Place, binding_size, takes_host_memory
from cthreads.gpu.host.numbers import about, out_of_range
from cthreads.gpu.residency import residents
from cthreads.gpu.host.views import View, bytes_of, bytes_under, element_for
from cthreads.rt import Device

_MAX_WRITTEN_VIEWS = 64


class ArrayMirror(Mirror):
    def __init__(
        self, host: Any, subject: str, base: View, stored: np.dtype[Any], views: Sequence[View]
    ) -> None:
        super().__init__(host, subject)
        self.base = base
        self.views = views
        """The host's elements that it stands for."""
        self.span = (base.low, base.high)
        self.written: dict[Hashable, View] = {}
        self._is_linear = base.array.flags.c_contiguous
        self._was_writeable = views[0].array.flags.writeable
        self._loaded_as = stored
        self.set_type(stored)

    def set_type(self, stored: np.dtype[Any]) -> None:
        self.stored, self.nbytes = stored, self.base.array.size * stored.itemsize
        self._converts = stored != self.base.array.dtype

    def place(self, view: View, stored: np.dtype[Any], alignment: int) -> Place | None:
        """Where a view lies as elements of type `stored`, unless no binding can describe it."""
        array, base, each = view.array, self.base, stored.itemsize
        shape, rank = array.shape, array.ndim
        if view.layout == base.layout and stored == self.stored:
            return Place(
                self, 0, binding_size(self.nbytes), rank, True, shape, array.size, "", view
            )
        if self._converts or stored != array.dtype:
            if stored != self.stored or not self.keeps_elements(view):
                return None
        elif not self._is_linear or any(step % each for step in view.strides):
            return None
        first, low, high = (self._offset(at) for at in (view.address, view.low, view.high))
        if array.flags.c_contiguous and first % alignment == 0:
            return Place(
                self, first, binding_size(high - low), rank, True, shape, array.size, "", view
            )
        for start in range(low - low % alignment, -1, -alignment)[:each]:
            if (first - start) % each == 0:
                steps = (step // array.itemsize for step in view.strides)
                numbers = (*shape, (first - start) // each, *steps)
                size = binding_size(high - start)
                return Place(self, start, size, rank, False, numbers, array.size, "", view)
        return None

    def keeps_elements(self, view: View) -> bool:
        """Whether the view's elements are elements of `base`, as converting them requires."""
        offsets = (view.address - self.base.address, *view.strides)
        is_aligned = not any(offset % view.array.itemsize for offset in offsets)
        return self._is_linear and is_aligned and view.array.dtype == self.base.array.dtype

    def _offset(self, address: int) -> int:
        return self._scaled(address - self.base.address)

    def _scaled(self, host_bytes: int) -> int:
        return host_bytes * self.stored.itemsize // self.base.array.itemsize

    @takes_host_memory
    def capture(self) -> memoryview:
        source = self.base.array
        if self.absorbs:
            source = source.copy()
            for old in self.absorbs:
                assert isinstance(old, ArrayMirror)
                data = old.contents()
                for view in old.written.values():
                    array, at = view.array, view.address - self.base.address
                    target = np.ndarray(array.shape, array.dtype, source, at, view.strides)
                    _assign(target, old._seen_in(data, view))
        return self._converted(source)

    @takes_host_memory
    def _converted(self, source: NDArray[Any]) -> memoryview:
        stored = self.stored
        if source.dtype == stored and source.flags.c_contiguous:
            return bytes_of(source)
        if stored.kind in "iu" and not np.can_cast(source.dtype, stored):
            type_, flat = Scalar(stored.name), source.reshape(-1)
            for index in np.flatnonzero((flat < type_.limits[0]) | (flat > type_.limits[1]))[:1]:
                error = out_of_range(int(flat[index]), type_)
                raise about(f"{self.subject} element {index}", error)
        dense = np.zeros(source.shape, stored) if stored.names else np.empty(source.shape, stored)
        _assign(dense, source)
        return bytes_of(dense)

    def missing(self) -> memoryview | None:
        if self._loaded_as == self.stored or (self.block is None and self.saved is None):
            return super().missing()
        # Bound as one type and first launched as another: convert what was bound.
        wanted = self.stored
        self.set_type(self._loaded_as)
        try:
            bound = np.frombuffer(self.contents(), self._loaded_as)
        finally:
            self.set_type(wanted)
        return self._converted(bound)

    def load(self, device: Device, data: memoryview) -> None:
        super().load(device, data)
        self._loaded_as = self.stored

    def overwrite(self, data: memoryview) -> None:
        if self._loaded_as != self.stored:
            self.unload()
        super().overwrite(data)
        self._loaded_as = self.stored
        self.written.clear()

    def refresh(self) -> None:
        self.set_type(self._loaded_as)
        self.overwrite(self.capture())

    def aliases(self) -> Sequence[Mirror]:
        found: list[Mirror] = [mirror for view in self.views for mirror in resident_under(view)]
        same = residents.by_id.get(id(self.host))  # an empty array overlaps nothing
        return found or ([same] if same else [])

    def overlaps(self, other: Mirror) -> bool:
        theirs = other.views if isinstance(other, ArrayMirror) else ()
        return self.host is other.host or any(a.overlaps(b) for a in self.views for b in theirs)

    def is_like(self, other: Mirror) -> bool:
        theirs = other.views if isinstance(other, ArrayMirror) else ()
        return [view.layout for view in self.views] == [view.layout for view in theirs]

    def has_same_shape(self) -> bool:
        host, seen = self.host, self.views[0].array
        return (
            isinstance(host, np.ndarray)
            and host.shape == seen.shape
            and host.strides == seen.strides
            and host.dtype is seen.dtype
            and host.flags.writeable == self._was_writeable
        )

    def check_host(self) -> None:
        """The views are our own, and keep their memory alive and in place."""

    def note_write(self, place: Place) -> None:
        assert place.view is not None
        self.newer = True
        written, whole = self.written, self.views[0]
        written[place.view.layout] = place.view
        if len(written) > _MAX_WRITTEN_VIEWS and self.bound and whole.array.flags.writeable:
            self.written = {whole.layout: whole}

    def unwritable(self) -> str:
        return "" if self.views[0].array.flags.writeable else "it is read-only"

    def pull(self) -> None:
        self.set_type(self._loaded_as)
        self.written = {self.views[0].layout: self.views[0]}
        self.write_back()

    @takes_host_memory
    def write_back(self, data: memoryview | None = None) -> None:
        for view in self.written.values():
            if data is None and self.block and self._is_verbatim(view):
                is_c = view.array.flags.c_contiguous
                into = bytes_of(view.array) if is_c else bytes_under([view]).data
                self.download(self._offset(view.low), into)
            else:
                data = self.contents() if data is None else data
                _assign(view.array, self._seen_in(data, view))
        self.written, self.newer = {}, False

    def _is_verbatim(self, view: View) -> bool:
        """Whether the device's bytes can land straight in the view. Padding may be another's."""
        dtype = view.array.dtype
        if dtype.names and sum(t.size for _, t, _ in leaves(element_for(dtype))) < dtype.itemsize:
            return False
        return view.solid and self._is_linear and not self._converts

    def _seen_in(self, data: memoryview, view: View) -> NDArray[Any]:
        """The view's elements in a copy of the device's bytes."""
        array = view.array
        if not self._is_linear:
            return np.ndarray(array.shape, self.stored, data)
        dtype = self.stored if self._converts else array.dtype
        strides = tuple(self._scaled(step) for step in view.strides)
        return np.ndarray(array.shape, dtype, data, self._offset(view.address), strides)


def resident_under(view: View) -> list[ArrayMirror]:
    return [
        mirror
        for mirror in residents.near(view.low, view.high)
        if isinstance(mirror, ArrayMirror) and any(map(view.overlaps, mirror.views))
    ]


def _assign(target: NDArray[Any], source: NDArray[Any]) -> None:
    with np.errstate(over="ignore", invalid="ignore"):  # too large a float becomes inf
        np.copyto(target, source, casting="unsafe")


def image_of(
    host: Any, subject: str, views: Sequence[View], stored: np.dtype[Any] | None
) -> ArrayMirror | None:
    """A mirror of the views' memory: raw, or with every element converted to `stored`."""
    memory: NDArray[Any] = bytes_under(views)
    if stored is None:
        return ArrayMirror(host, subject, View(memory), memory.dtype, views)
    if memory.size % views[0].array.itemsize:
        return None
    mirror = ArrayMirror(host, subject, View(memory.view(views[0].array.dtype)), stored, views)
    return mirror if all(map(mirror.keeps_elements, views)) else None
