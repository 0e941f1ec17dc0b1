"""The link to the memory of CUDA tensors and CuPy arrays.

Vulkan cannot see that memory. So the device array is a block of `Kind.SHARED`, which both APIs see,
and CUDA copies to and from it on the library's current stream. The block is laid out as for NumPy
memory, and the link has the same states: the "host's copy" is the one that the library has.

The host orders the two APIs. It waits for the stream after each copy, and for the block's launches
before each copy out of it, so neither API ever has work pending on a block that the other uses.

Where the block cannot be shared, a temporary array of the library takes its place in those copies,
and its bytes go through the host.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from cthreads.abi import Scalar
from cthreads.errors import GpuInvalidArgument
from cthreads.gpu.arrays.cuda_stream import CudaStream
from cthreads.gpu.arrays.device_array import DeviceArray
from cthreads.gpu.arrays.host_link import takes_host_memory
from cthreads.gpu.arrays.numpy_link import NumpyLink
from cthreads.gpu.context import Context
from cthreads.gpu.host.cuda_libraries import Elements
from cthreads.gpu.host.cuda_view import (
    CudaView,
    cuda_view_of,
    elements_of,
    library_for,
    new_array_like,
    note_write,
)
from cthreads.gpu.host.numbers import about, out_of_range
from cthreads.gpu.host.strides import Strided
from cthreads.gpu.host.views import View, as_argument
from cthreads.lang.subclasses import warn_caller
from cthreads.rt import Block, CudaCard, Device, Kind, Task, cuda_address

_IN_CUDA = memoryview(b"")
"""What `capture` gives in place of bytes, which `load` and `overwrite` then copy on the card."""
_BYTE = np.dtype(np.uint8)
_Copies = Callable[[CudaStream, int], None]
"""Enqueues copies to or from the address of a device array's bytes."""

_warned_of: set[str] = set()


def _warn_once(message: str) -> None:
    if message not in _warned_of:
        _warned_of.add(message)
        warn_caller(message)


class CudaLink(NumpyLink):
    """A `NumpyLink` whose views are `CudaView`s, and whose copies CUDA makes."""

    def __init__(
        self, host: Any, subject: str, base: View, stored: np.dtype[Any], views: Sequence[View]
    ) -> None:
        super().__init__(host, subject, base, stored, views)
        self._library, self._elements = library_for(base.array), elements_of(base.array)
        self._launch_stream: CudaStream | None = None
        """The stream that an unbound array was copied in on. Its join may have another current
        stream, as it has in `await`, and must then wait for this one too."""
        # PyTorch runs CUDA's backward passes on threads of its own, which outlive the interpreter.
        # This call registers such a thread with `threading`, so that `System.unload` sees it and
        # leaves the Vulkan driver loaded.
        threading.current_thread()

    # To the device

    def missing(self) -> memoryview | None:
        if self.array.block is None and self.array.saved is None:
            return self.capture()
        if self._loaded_as != self.stored and self.array.kind is Kind.SHARED:
            _warn_once(
                f"{self.array.subject} goes through the host once, to be converted from "
                f"{self._loaded_as} for a list parameter: bind it as {self.stored}"
            )
        return super().missing()

    def capture(self) -> memoryview:
        self.check_host()
        if self.stored.kind in "iu" and not np.can_cast(self._elements.dtype, self.stored):
            self._check_range()
        return _IN_CUDA

    def _check_range(self) -> None:
        type_, flat = Scalar(self.stored.name), self.base.array.array().reshape(-1)
        for index in map(int, (flat.argmin(), flat.argmax()) if len(flat) else ()):
            if not type_.limits[0] <= (value := int(flat[index])) <= type_.limits[1]:
                raise about(f"{self.array.subject} element {index}", out_of_range(value, type_))

    def allocate(self, context: Context) -> None:
        self._choose_memory(context.device)
        super().allocate(context)

    def load(self, context: Context, data: memoryview) -> None:
        device, array = context.device, self.array
        assert device is not None
        self._choose_memory(device)
        if data is not _IN_CUDA or array.kind is not Kind.SHARED:
            super().load(context, self._through_host() if data is _IN_CUDA else data)
        else:
            block = context.allocate(device.allocate, array.nbytes, array.kind)
            try:
                self._transfer("upload", device, block, self._gather)
            except BaseException:
                device.free(block)
                raise
            array.move_to(context, block)
            self._loaded_as = self.stored

    def overwrite(self, data: memoryview) -> None:
        device, block = self.array.device, self.array.block
        if data is not _IN_CUDA:
            super().overwrite(data)
        elif device and block and cuda_address(block) and self._loaded_as == self.stored:
            self.array.overwrite_with(
                partial(self._transfer, "upload", device, block, self._gather)
            )
            self.transition("sync")
            self.written.clear()
        else:
            super().overwrite(self._through_host())

    def contents(self) -> memoryview:
        data = self.array.contents()
        return self._through_host() if data is None else data

    def _choose_memory(self, device: Device | None) -> None:
        """Ask for shared memory if it can be had, and otherwise say once why it cannot."""
        assert device is not None
        if not self.array.nbytes:
            return
        reason = device.why_not_shared(self._elements.ordinal)
        self.array.kind = None if reason else Kind.SHARED
        if reason:
            _warn_once(f"CUDA arrays go to {device.info} through the host, which is slow: {reason}")

    @takes_host_memory
    def _through_host(self) -> memoryview:
        """The bytes that `_gather` would put in a block."""
        staging = new_array_like(self.base.array, (self.array.nbytes,), _BYTE)
        self._gather(self._current_stream(), self._library.address_of(staging))
        return self._library.to_host(staging).data

    def _gather(self, stream: CudaStream, address: int) -> None:
        """Enqueue the copies that put the device array's contents at an address."""
        self._wait_for_other_libraries()
        place, _, ordinal = self._elements
        dense = Strided.dense(address, place.shape, self.stored.itemsize)
        stream.copy(Elements(dense, self.stored, ordinal), self._elements)
        if self.absorbs:
            stream.wait()  # they may have another library, and so another stream
        for old in self.absorbs:
            assert isinstance(old, CudaLink)
            old._with_contents(partial(self._take_writes_of, old, address))
        if not self.array.arena:
            self._launch_stream = stream

    def _take_writes_of(self, old: CudaLink, address: int, stream: CudaStream, at: int) -> None:
        """Copy an absorbed link's unjoined writes from its contents, `at`, to ours at `address`."""
        for view in old.written.values():
            stream.copy(self._seen_at(address, view), old._seen_at(at, view))

    # From the device

    def _decode(self, data: memoryview | None) -> None:
        self.check_host()
        self._with_contents(self._scatter, data)

    def _scatter(self, stream: CudaStream, address: int) -> None:
        """Enqueue the copies of what kernels may have written, from contents at an address."""
        self._wait_for_other_libraries()
        if self._launch_stream is not None and not self._launch_stream.is_same_as(stream):
            self._launch_stream.wait()
        for view in self.written.values():
            note_write(view.array)
            stream.copy(elements_of(view.array), self._seen_at(address, view))

    def _with_contents(self, use: _Copies, data: memoryview | None = None) -> None:
        """Run copies out of the device array, or out of `data` if given, and wait for them."""
        device, block = self.array.device, self.array.block
        if data is None and device and block and cuda_address(block):
            self.array.wait()
            device.check_usable()
            self._transfer("download", device, block, use)
        elif self.array.nbytes:
            host = np.frombuffer(self.contents() if data is None else data, _BYTE)
            staging = self._library.from_host(host, self._elements.ordinal)
            use(stream := self._current_stream(), self._library.address_of(staging))
            stream.wait()

    # Both ways

    def _transfer(self, kind: str, device: Device, block: Block, copies: _Copies) -> None:
        """Run the copies to or from a shared block. Even after an error, none is left pending."""
        source = self.source if kind == "upload" else None
        span = device.span(kind, self.array.subject, self.array.nbytes, source)
        stream = self._current_stream(device.cuda)
        try:
            copies(stream, cuda_address(block))
        finally:
            stream.wait()
        if span:
            span.host_seconds = time.perf_counter() - span.began

    def _current_stream(self, card: CudaCard | None = None) -> CudaStream:
        return CudaStream(self._library, self._elements.ordinal, card)

    def _wait_for_other_libraries(self) -> None:
        """Each has its own current stream, and views of one memory may come from both."""
        for view in (*self.views, *self.written.values()):
            if (library := library_for(view.array)) is not self._library:
                CudaStream(library, self._elements.ordinal).wait()

    def _seen_at(self, address: int, view: View) -> Elements:
        """The view's elements in a copy of the device's bytes."""
        place, dtype = self.stored_place(view)
        return Elements(place._replace(first=address + place.first), dtype, self._elements.ordinal)

    def sample(self) -> object:
        """Reading an element would cost as much as the launch, so edits are not looked for."""
        return None

    def has_same_shape(self) -> bool:
        try:
            now = cuda_view_of(self.host)
        except GpuInvalidArgument:
            return False
        return now is not None and elements_of(now) == elements_of(self.views[0].array)


def copies_like(
    like: CudaView, sources: Sequence[tuple[DeviceArray, tuple[int, ...], np.dtype[Any]]]
) -> list[Any]:
    """New arrays of a view's library, with the shapes, dtypes and contents of some device arrays.

    Vulkan makes all of its copies before CUDA makes any, since switching between them is slow.
    """
    links = []
    for source, shape, dtype in sources:
        array = new_array_like(like, shape, dtype)
        view = View(as_argument(array, "an array"))
        links.append(CudaLink(array, source.subject, view, dtype, [view]))
        source.wait()  # without the lock, so that other threads can launch
    try:
        pairs = [(link, source) for link, (source, _, _) in zip(links, sources, strict=True)]
        contents = [_share(link, source) for link, source in pairs]
        for link in links:
            link.array.wait()
        for link, data in zip(links, contents, strict=True):
            link.written = {link.base.layout: link.base}
            with link.array.context.lock:
                link.write_back(data)
    finally:
        for link in links:
            with link.array.context.lock:
                link.array.unload()
    return [link.host for link in links]


def _share(link: CudaLink, source: DeviceArray) -> memoryview | None:
    """Start a copy of `source` into the link's block, or else give its bytes."""
    with source.context.lock:
        device, block, size = source.device, source.block, link.array.nbytes
        if source.loss is not None:
            raise source.loss.with_traceback(None)
        if device and block and size:
            link.allocate(source.context)
            if link.array.block and cuda_address(link.array.block):
                device.enqueue(Task(device.copy((block, 0, size), (link.array.block, 0, size))))
                return None
        data = source.contents() if size else None
    return memoryview(bytes(size)) if data is None else data[:size]
