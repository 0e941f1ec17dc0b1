"""Vulkan's C interface, through the raw cffi layer of the `vulkan` package.

The package's wrappers cost eight times as much per call, drop the memory behind nested structs,
and refuse to import without a system loader. So only its table of C declarations is loaded.
"""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from functools import cache
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from cthreads.errors import (
    CThreadsGPUError,
    VulkanLoaderNotFound,
    VulkanNotBuiltError,
    VulkanOutOfMemory,
)

Handle: TypeAlias = Any
"""A Vulkan object or struct, as cffi data."""

API_VERSION = 1 << 22 | 2 << 12
SUCCESS, NOT_READY, TIMEOUT = 0, 1, 2
DEVICE_LOST = -4
OUT_OF_MEMORY = (-1, -2, -5, -10, -12, -1000069000, -1000161000)
"""Of the host or the device; a failed mapping; too many objects; a full or fragmented pool."""
COMPUTE_BIND_POINT = 1
COMPUTE_STAGE = 0x20
"""The shader stage bit, as layouts and push constants name it."""


def loader_names(system: str) -> list[str]:
    """macOS searches neither Homebrew's folder nor the SDK's, and MoltenVK needs no loader."""
    if system != "darwin":
        return ["vulkan-1.dll"] if system == "win32" else ["libvulkan.so.1", "libvulkan.so"]
    prefixes = filter(
        None, (os.environ.get("VULKAN_SDK"), sys.prefix, "/opt/homebrew", "/usr/local")
    )
    folders = ["", *(f"{prefix}/lib/" for prefix in prefixes)]
    return [
        folder + name for name in ("libvulkan.1.dylib", "libMoltenVK.dylib") for folder in folders
    ]


_SYSTEM_LOADERS = loader_names(sys.platform)


@cache
def _declarations() -> Any:
    package = importlib.util.find_spec("vulkan")
    if package is None or package.origin is None:
        raise VulkanNotBuiltError("the Python package `vulkan` is missing: pip install vulkan")
    path = os.path.join(os.path.dirname(package.origin), "_vulkancache.py")
    spec = importlib.util.spec_from_file_location("vulkan._vulkancache", path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except (ImportError, OSError) as error:
        raise VulkanNotBuiltError(f"the Python package `vulkan` is unusable: {error}") from error
    return module.ffi


class Vulkan:
    """A loaded Vulkan loader: `lib` has its functions, and `ffi` their types."""

    def __init__(self, spare_loader: str | None = None) -> None:
        self.ffi: Any = _declarations()
        self.null: Handle = self.ffi.NULL
        self._referents: WeakKeyDictionary[Handle, object] = WeakKeyDictionary()
        for name in filter(None, (*_SYSTEM_LOADERS, spare_loader)):
            try:
                self.lib: Any = self.ffi.dlopen(name)
            except OSError:
                continue
            return
        raise VulkanLoaderNotFound(
            "Vulkan loader not found: install your GPU's driver, or run `cthreads driver install`"
        )

    def struct(self, name: str, **members: Any) -> Handle:
        """A pointer to a new `Vk<name>` with its `sType` set, which keeps its members alive.

        A list becomes a C array, and bytes become a C string.
        """
        pointer, types = self.ffi.new(f"Vk{name} *"), _member_types(name)
        if "sType" in types:
            pointer.sType = _structure_type(name)
        alive: list[object] = [members]
        for member, value in members.items():
            if isinstance(value, list | bytes):
                items = (
                    [self._text(item, alive) for item in value] if type(value) is list else value
                )
                value = self.ffi.new(self.ffi.getctype(types[member].item, "[]"), items)
                alive.append(value)
            setattr(pointer, member, value)
        self._referents[pointer] = alive
        return pointer

    def _text(self, item: object, alive: list[object]) -> object:
        if isinstance(item, bytes):
            alive.append(item := self.ffi.new("char[]", item))
        return item

    def create(self, kind: str, device: Handle, **members: Any) -> Handle:
        """Call `vkCreate<kind>` with a `Vk<kind>CreateInfo` of these members."""
        info, out = self.struct(f"{kind}CreateInfo", **members), self.ffi.new(f"Vk{kind} *")
        self.call(f"vkCreate{kind}", device, info, self.null, out)
        return out[0]

    def destroy(self, kind: str, device: Handle, handle: Handle) -> None:
        getattr(self.lib, f"vkDestroy{kind}")(device, handle, self.null)

    def call(self, function: str, *arguments: Any) -> None:
        """Call a function, and raise if its result is an error."""
        result = getattr(self.lib, function)(*arguments)
        if result is not None and result < 0:
            raise self.error(function, result)

    def enumerate(self, function: str, item: str, *arguments: Any) -> Handle:
        """The C array from a function that is called once for the count and once for the items."""
        count = self.ffi.new("uint32_t *")
        self.call(function, *arguments, count, self.null)
        items = self.ffi.new(f"{item}[]", count[0])
        self.call(function, *arguments, count, items)
        return items

    def text(self, characters: Handle) -> str:
        return str(self.ffi.string(characters).decode(errors="replace"))

    def error(self, function: str, result: int) -> CThreadsGPUError:
        name = self.ffi.string(self.ffi.cast("VkResult", result))
        if result in OUT_OF_MEMORY:
            return VulkanOutOfMemory(f"out of memory: {function} returned {name}")
        return CThreadsGPUError(f"{function} returned {name}")


def address_of(data: memoryview) -> int:
    ffi = _declarations()
    return int(ffi.cast("uintptr_t", ffi.from_buffer(data)))


@cache
def _member_types(name: str) -> dict[str, Any]:
    return {member: field.type for member, field in _declarations().typeof(f"Vk{name}").fields}


@cache
def _structure_type(name: str) -> int:
    words = re.findall(r"EXT|KHR|[A-Z][a-z]+|\d", name)
    return int(_declarations().integer_const("VK_STRUCTURE_TYPE_" + "_".join(words).upper()))
