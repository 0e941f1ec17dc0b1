"""CUDA's driver, through NVIDIA's `cuda-bindings`: mapping memory that Vulkan exports, and copying.

All calls are made in the card's primary context, which is the one that PyTorch and CuPy use.
"""

from __future__ import annotations

import importlib
import os
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from cthreads.errors import CThreadsGPUError, VulkanOutOfMemory

_DEDICATED = 0x1
"""CUDA_EXTERNAL_MEMORY_DEDICATED."""
_LEGACY_STREAM = 0x1
"""CU_STREAM_LEGACY. The libraries call it 0, which the bindings may read as another stream."""
_OUT_OF_MEMORY = 2


class CannotShare(Exception):
    """Says why a Vulkan device and CUDA cannot see the same memory."""


class CudaMapping(NamedTuple):
    """A Vulkan allocation as CUDA sees it."""

    card: CudaCard
    address: int
    imported: Any


class CudaCard:
    """The CUDA device that has a Vulkan device's UUID."""

    def __init__(self, uuid: bytes) -> None:
        try:
            self._driver = driver = importlib.import_module("cuda.bindings.driver")
        except ImportError:
            raise CannotShare(
                "the package cuda-bindings, of the extra 'cuda', is not installed"
            ) from None
        # Before CUDA 13, only the second version tells the parts of a divided card apart.
        get_uuid = "cuDeviceGetUuid" + ("_v2" if hasattr(driver, "cuDeviceGetUuid_v2") else "")
        try:
            self._call("cuInit", 0)
            cards = [self._call("cuDeviceGet", k) for k in range(self._call("cuDeviceGetCount"))]
            uuids = [bytes(self._call(get_uuid, card).bytes) for card in cards]
            if uuid not in uuids:
                raise CannotShare("it is not one of the cards that CUDA sees")
            self.ordinal = uuids.index(uuid)
            self._card = cards[self.ordinal]
            self._context = self._call("cuDevicePrimaryCtxRetain", self._card)
        except CThreadsGPUError as error:
            raise CannotShare(error.detail) from None
        except RuntimeError as error:  # the bindings cannot find the driver's library
            raise CannotShare(f"CUDA's driver cannot be loaded: {error}") from None

    def map(self, descriptor: int, size: int) -> CudaMapping:
        """Map all of a dedicated allocation, given its file descriptor, which this takes over."""
        driver = self._driver
        kinds, handle = driver.CUexternalMemoryHandleType, driver.CUDA_EXTERNAL_MEMORY_HANDLE_DESC()
        handle.type = kinds.CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD
        handle.handle.fd, handle.size, handle.flags = descriptor, size, _DEDICATED
        whole = driver.CUDA_EXTERNAL_MEMORY_BUFFER_DESC()
        whole.size = size
        try:
            imported = self._in_context("cuImportExternalMemory", handle)
        except CThreadsGPUError:
            os.close(descriptor)  # CUDA owns it only after an import that succeeds
            raise
        with ExitStack() as undo:
            undo.callback(self._in_context, "cuDestroyExternalMemory", imported)
            address = self._in_context("cuExternalMemoryGetMappedBuffer", imported, whole)
            undo.pop_all()
        return CudaMapping(self, int(address), imported)

    def unmap(self, mapping: CudaMapping) -> None:
        """Errors are ignored: after a fault of the user's CUDA code, every call returns that."""
        with suppress(CThreadsGPUError):
            self._in_context("cuMemFree", mapping.address)
            self._in_context("cuDestroyExternalMemory", mapping.imported)

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        """Enqueue a copy between two addresses."""
        self._in_context("cuMemcpyAsync", target, source, size, stream or _LEGACY_STREAM)

    def close(self) -> None:
        with suppress(CThreadsGPUError):
            self._call("cuDevicePrimaryCtxRelease", self._card)

    def _in_context(self, function: str, *arguments: Any) -> Any:
        """Call a function in the card's context, and leave the thread's own as it was."""
        self._call("cuCtxPushCurrent", self._context)
        try:
            return self._call(function, *arguments)
        finally:
            self._driver.cuCtxPopCurrent()

    def _call(self, function: str, *arguments: Any) -> Any:
        """Call a function, raise if it fails, and give its output if it has one."""
        status, *outputs = getattr(self._driver, function)(*arguments)
        if int(status) == _OUT_OF_MEMORY:
            raise VulkanOutOfMemory(f"out of memory: {function} returned {status.name}")
        if int(status):
            raise CThreadsGPUError(f"{function} returned {status.name}")
        return outputs[0] if outputs else None
