"""The Vulkan instance, optionally under the Khronos validation layer."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from cthreads.errors import CThreadsGPUError, VulkanInitFailed, VulkanOutOfMemory
from cthreads.rt.driver.floats import ask_for_safe_metal
from cthreads.rt.driver.vk import API_VERSION, OUT_OF_MEMORY, Handle, Vulkan

VALIDATION_VARIABLE = "CTHREADS_VALIDATION_LOG"
"""Names a file. If it is set, the layer runs, and its messages are appended there."""

_LAYER = b"VK_LAYER_KHRONOS_validation"
_PORTABILITY = b"VK_KHR_portability_enumeration"
_WARNINGS_AND_ERRORS = 0x1100
_VALIDATION_AND_PERFORMANCE = 0x6
_SYNCHRONIZATION_VALIDATION = 4
_INCOMPATIBLE_DRIVER = -9


class Instance:
    """An instance over the system's drivers or, if `driver` names a manifest, over that one.

    Where there is no driver at all, `physical_devices` is empty.
    """

    def __init__(self, vk: Vulkan, driver: str | None = None) -> None:
        self.vk = vk
        self.physical_devices: list[Handle] = []
        self.handle: Handle = None
        self._messenger: Handle = None
        self._log = os.environ.get(VALIDATION_VARIABLE)
        if sys.platform == "darwin":
            ask_for_safe_metal()
        with _only_driver(driver):
            self._create()
            try:
                if self.handle is not None:
                    self.physical_devices = list(
                        vk.enumerate("vkEnumeratePhysicalDevices", "VkPhysicalDevice", self.handle)
                    )
            except VulkanOutOfMemory:
                self.close()
                raise
            except CThreadsGPUError:
                pass  # loaders report "no driver has a device" so

    def _create(self) -> None:
        vk = self.vk
        extensions, layers, chain = self._portability(), [], vk.null
        flags = 1 if extensions else 0
        if self._log:
            layers.append(_LAYER)
            extensions += [b"VK_EXT_debug_utils", b"VK_EXT_validation_features"]
            chain = vk.struct(
                "ValidationFeaturesEXT",
                enabledValidationFeatureCount=1,
                pEnabledValidationFeatures=[_SYNCHRONIZATION_VALIDATION],
            )
        info = vk.struct(
            "InstanceCreateInfo",
            pNext=chain,
            flags=flags,
            pApplicationInfo=vk.struct(
                "ApplicationInfo", pEngineName=b"cthreads", apiVersion=API_VERSION
            ),
            enabledLayerCount=len(layers),
            ppEnabledLayerNames=layers,
            enabledExtensionCount=len(extensions),
            ppEnabledExtensionNames=extensions,
        )
        out = vk.ffi.new("VkInstance *")
        result = vk.lib.vkCreateInstance(info, vk.null, out)
        if result == _INCOMPATIBLE_DRIVER:
            return
        if result in OUT_OF_MEMORY:
            raise vk.error("vkCreateInstance", result)
        if result < 0:
            cause = f" ({VALIDATION_VARIABLE} asks for {_LAYER.decode()})" if self._log else ""
            raise VulkanInitFailed(vk.error("vkCreateInstance", result).detail + cause)
        self.handle = out[0]
        if self._log:
            self._listen(self._log)

    def _portability(self) -> list[bytes]:
        """MoltenVK is listed only on request. Asking loads every driver twice, so only on macOS."""
        if sys.platform != "darwin":
            return []
        vk = self.vk
        found = vk.enumerate(
            "vkEnumerateInstanceExtensionProperties", "VkExtensionProperties", vk.null
        )
        return [_PORTABILITY for e in found if vk.ffi.string(e.extensionName) == _PORTABILITY]

    def _listen(self, path: str) -> None:
        vk = self.vk

        def write(severity: int, kinds: int, data: Handle, context: Handle) -> int:
            # Newer layers leave the name of the rule out of the text.
            rule = f"[{vk.text(data.pMessageIdName)}] " if data.pMessageIdName else ""
            with open(path, "a", encoding="utf-8") as log:
                log.write(f"{rule}{vk.text(data.pMessage)}\n")
            return 0

        self._callback = vk.ffi.callback("PFN_vkDebugUtilsMessengerCallbackEXT", write)
        info = vk.struct(
            "DebugUtilsMessengerCreateInfoEXT",
            messageSeverity=_WARNINGS_AND_ERRORS,
            messageType=_VALIDATION_AND_PERFORMANCE,
            pfnUserCallback=self._callback,
        )
        out = vk.ffi.new("VkDebugUtilsMessengerEXT *")
        name = "vkCreateDebugUtilsMessengerEXT"
        if (result := self._function(name)(self.handle, info, vk.null, out)) < 0:
            raise VulkanInitFailed(vk.error(name, result).detail)
        self._messenger = out[0]

    def _function(self, name: str) -> Handle:
        address = self.vk.lib.vkGetInstanceProcAddr(self.handle, name.encode())
        return self.vk.ffi.cast(f"PFN_{name}", address)

    def close(self) -> None:
        if self._messenger is not None:
            destroy = self._function("vkDestroyDebugUtilsMessengerEXT")
            destroy(self.handle, self._messenger, self.vk.null)
        if self.handle is not None:
            self.vk.lib.vkDestroyInstance(self.handle, self.vk.null)
        self.handle = self._messenger = None


@contextmanager
def _only_driver(manifest: str | None) -> Iterator[None]:
    """Point the loader at one driver. Loaders before 1.3.207 know only the second name."""
    names = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES") if manifest else ()
    before = {name: os.environ.get(name) for name in names}
    os.environ.update(dict.fromkeys(names, manifest or ""))
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
