"""The link to NumPy memory.

The device holds the elements of `base`, in C order, as the dtype `stored`. For a lone array,
`base` is that array, so even a strided one arrives dense. For arrays that overlap it is an image
of their memory, in which each keeps its strides. Only views that a kernel may have written are
written back, so the host's bytes between them never change.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import gcd
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cthreads.abi import Scalar, leaves
from cthreads.errors import GpuInvalidArgument
from cthreads.gpu.arrays.host_link import HostLink, registry, takes_host_memory
from cthreads.gpu.arrays.placement import Placement, binding_size, place_view
from cthreads.gpu.context import Context
from cthreads.gpu.host.numbers import about, out_of_range
from cthreads.gpu.host.strides import Strided
from cthreads.gpu.host.views import View, as_argument, bytes_of, bytes_under, element_for, view_at
from cthreads.lang.arrays import count_write_through

_FEW_VIEWS = 64
"""More written views than this are merged, and fetched in one download."""
_WHOLE_SAMPLE_BYTES, _SAMPLED_ELEMENTS = 256 << 10, 2048


class NumpyLink(HostLink):
    def __init__(
        self, host: Any, subject: str, base: View, stored: np.dtype[Any], views: Sequence[View]
    ) -> None:
        super().__init__(host, subject)
        self.base, self.span = base, (base.low, base.high)
        self.views = views
        """The host's elements that it stands for."""
        self.written: dict[Hashable, View] = {}
        self._merge_at = _FEW_VIEWS
        seen = views[0].array
        self._seen = (seen.shape, seen.strides, seen.dtype, seen.flags.writeable)
        self._is_linear = base.array.flags.c_contiguous
        self._loaded_as = stored
        self.set_type(stored)

    def set_type(self, stored: np.dtype[Any]) -> None:
        self.stored, self.array.nbytes = stored, self.base.array.size * stored.itemsize
        self._converts = stored != self.base.array.dtype

    def place(self, view: View, stored: np.dtype[Any], alignment: int) -> Placement | None:
        """Where a view lies as elements of type `stored`, unless no binding can describe it."""
        array = view.array
        if view.layout == self.base.layout and stored == self.stored:
            return Placement(self.array, self, 0, binding_size(self.array.nbytes), array.shape)
        first, strides = view.address - self.base.address, view.strides
        if self._converts or stored != array.dtype:
            if stored != self.stored or not self.keeps_elements(view):
                return None
            first, strides = self._scaled(first), tuple(map(self._scaled, strides))
        elif not self._is_linear or any(step % stored.itemsize for step in strides):
            return None
        strided = Strided(first, array.shape, strides, stored.itemsize)
        return place_view(self.array, self, strided, alignment)

    def keeps_elements(self, view: View) -> bool:
        """Whether the view's elements are elements of `base`, as converting them requires."""
        is_aligned = gcd(view.address - self.base.address, *view.strides) % view.array.itemsize == 0
        return bool(self._is_linear and is_aligned and view.array.dtype == self.base.array.dtype)

    def _scaled(self, host_bytes: int) -> int:
        host_size: int = self.base.array.itemsize
        return host_bytes * self.stored.itemsize // host_size

    @takes_host_memory
    def capture(self) -> memoryview:
        self.check_host()
        source = self.base.array
        if self.absorbs:
            source = source.copy()
            for old in self.absorbs:
                assert isinstance(old, NumpyLink)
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
                raise about(f"{self.array.subject} element {index}", error)
        dense = np.zeros(source.shape, stored) if stored.names else np.empty(source.shape, stored)
        _assign(dense, source)
        return bytes_of(dense)

    def sample(self) -> object:
        return [_sample_of(view.array) for view in self.views]

    def missing(self) -> memoryview | None:
        if self._loaded_as == self.stored or (
            self.array.block is None and self.array.saved is None
        ):
            return super().missing()
        # Bound as one type and first launched as another: convert what was bound.
        wanted = self.stored
        self.set_type(self._loaded_as)
        try:
            bound = np.frombuffer(self.contents(), self._loaded_as)
        finally:
            self.set_type(wanted)
        return self._converted(bound)

    def load(self, context: Context, data: memoryview) -> None:
        super().load(context, data)
        self._loaded_as = self.stored

    def overwrite(self, data: memoryview) -> None:
        if self._loaded_as != self.stored:
            self.array.unload()
        super().overwrite(data)
        self._loaded_as = self.stored
        self.written.clear()

    def refresh(self) -> None:
        self.set_type(self._loaded_as)
        self.overwrite(self.capture())

    def aliases(self) -> Sequence[HostLink]:
        found: list[HostLink] = [link for view in self.views for link in links_under(view)]
        same = registry.by_id.get(id(self.host))  # an empty array overlaps nothing
        return found or ([same] if same else [])

    def overlaps(self, other: HostLink) -> bool:
        theirs = other.views if isinstance(other, NumpyLink) else ()
        return self.host is other.host or any(a.overlaps(b) for a in self.views for b in theirs)

    def is_like(self, other: HostLink) -> bool:
        theirs = other.views if isinstance(other, NumpyLink) else ()
        return [view.layout for view in self.views] == [view.layout for view in theirs]

    def holds_in_place(self, view: View) -> bool:
        return self._is_linear and not self._converts and self.views[0].contains(view)

    def own_view(self, view: View) -> View:
        if not self.is_kept:
            return view
        array, base = view.array, self.base
        place = Strided(view.address - base.address, array.shape, array.strides, array.itemsize)
        return View(view_at(base.array, place, array.dtype))

    def has_same_shape(self) -> bool:
        host = self.host
        return (
            isinstance(host, np.ndarray)
            and (host.shape, host.strides, host.dtype, host.flags.writeable) == self._seen
        )

    def has_moved(self) -> bool:
        return any(map(View.has_moved, self.views))

    def check_host(self) -> None:
        if self.has_moved():
            raise GpuInvalidArgument(
                f"{self.array.subject} was resized, so the memory that it had is gone: "
                "join its jobs first, or bind it again"
            )

    def note_write(self, view: View | None) -> None:
        assert view is not None
        written = self.written
        written[view.layout] = view
        if not self.is_dirty:
            self.transition("write")
        if len(written) > self._merge_at:
            self._merge_written()

    def _merge_written(self) -> None:
        """Join written views that touch, so that a loop over rows keeps few of them."""
        base, kept = self.base, []
        ranges: list[list[int]] = []
        for view in sorted(self.written.values(), key=attrgetter("low")):
            if not (view.solid and base.array.flags.writeable and self.keeps_elements(view)):
                kept.append(view)
            elif ranges and view.low <= ranges[-1][1]:
                ranges[-1][1] = max(ranges[-1][1], view.high)
            else:
                ranges.append([view.low, view.high])
        for addresses in ranges:
            start, stop = ((each - base.address) // base.array.itemsize for each in addresses)
            kept.append(View(base.array.reshape(-1)[start:stop]))
        self.written = {view.layout: view for view in kept}
        self._merge_at = _FEW_VIEWS + 2 * len(kept)

    def why_no_pull(self) -> str:
        return "" if self.views[0].array.flags.writeable else "it is read-only"

    def pull(self) -> None:
        self.set_type(self._loaded_as)
        self.written = {self.views[0].layout: self.views[0]}
        self.write_back()

    def write_back(self, data: memoryview | None = None) -> None:
        super().write_back(data)
        for view in self.written.values():
            count_write_through(view.array)
        self.written = {}

    def _decode(self, data: memoryview | None) -> None:
        if data is None and len(self.written) > _FEW_VIEWS:
            data = self.contents()
        for view in self.written.values():
            if data is None and self.array.block and self._is_verbatim(view):
                is_c = view.array.flags.c_contiguous
                into = bytes_of(view.array) if is_c else bytes_under([view]).data
                self.array.download(view.low - self.base.address, into)
            else:
                data = self.contents() if data is None else data
                _assign(view.array, self._seen_in(data, view))

    def _is_verbatim(self, view: View) -> bool:
        """Whether the device's bytes can land straight in the view.

        Not if its records have padding and it is a view of another dtype, as `a[["x", "y"]]` is:
        the padding may then hold other fields.
        """
        dtype, owner = view.array.dtype, view.array.base
        is_own = isinstance(owner, np.ndarray) and owner.dtype == dtype
        if dtype.names and not is_own and _has_padding(dtype):
            return False
        return view.solid and self._is_linear and not self._converts

    def _seen_in(self, data: memoryview, view: View) -> NDArray[Any]:
        """The view's elements in a copy of the device's bytes."""
        (first, shape, strides, _), dtype = self.stored_place(view)
        return np.ndarray(shape, dtype, data, first, strides)

    def stored_place(self, view: View) -> tuple[Strided, np.dtype[Any]]:
        """Where the view's elements lie in the device array, and as what."""
        array = view.array
        if not self._is_linear:
            return Strided.dense(0, array.shape, self.stored.itemsize), self.stored
        dtype = self.stored if self._converts else array.dtype
        first, strides = view.address - self.base.address, tuple(map(self._scaled, view.strides))
        return Strided(self._scaled(first), array.shape, strides, dtype.itemsize), dtype


def _has_padding(dtype: np.dtype[Any]) -> bool:
    return sum(leaf.size for _, leaf, _ in leaves(element_for(dtype))) < dtype.itemsize


def _sample_of(array: NDArray[Any]) -> list[object]:
    """Records give their fields one by one, as the padding between them is not copied reliably."""
    if array.dtype.names:
        return [_sample_of(array[name]) for name in array.dtype.names]
    if array.nbytes > _WHOLE_SAMPLE_BYTES:
        flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
        array = flat[:: array.size // _SAMPLED_ELEMENTS | 1]
    return [array.tobytes()]


def _assign(target: NDArray[Any], source: NDArray[Any]) -> None:
    with np.errstate(over="ignore", invalid="ignore"):  # too large a float becomes inf
        np.copyto(target, source, casting="unsafe")


def links_under(view: View) -> list[NumpyLink]:
    """The registered links that share memory with a view.

    A resized tensor's link does not count: PyTorch gives its old addresses to the next tensor.
    """
    return [
        link
        for link in registry.near(view.low, view.high)
        if isinstance(link, NumpyLink)
        and any(map(view.overlaps, link.views))
        and not link.has_moved()
    ]


def bound_around(value: Any) -> NumpyLink | None:
    """The link of the bound array that holds every element of `value`, if that is an array."""
    try:
        view = View(as_argument(value, "an array"))
    except GpuInvalidArgument:
        return None
    for link in registry.near(view.low, view.high + 1):  # an empty view may lie at either end
        if (
            isinstance(link, NumpyLink)
            and link.in_arena
            and link.views[0].contains(view)
            and not link.has_moved()
        ):
            return link
    return None
