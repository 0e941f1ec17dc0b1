"""A second view of the device that cthreads chose, which owes nothing to its runtime."""

import os
from typing import Any

from cthreads import gpu
from cthreads.rt.driver import software

_alive: list[Any] = []


def keep(struct: Any) -> Any:
    """The binding frees a nested struct's strings and arrays unless someone holds the struct."""
    _alive.append(struct)
    return struct


class Probe:
    def __init__(self) -> None:
        # The binding imports only if a loader can be found, which cthreads has just seen to.
        name = gpu.device_name()
        import vulkan as vk

        if spare := software.installed():
            # The loader ignores added drivers once it has been given a list.
            variable = (
                "VK_DRIVER_FILES" if "VK_DRIVER_FILES" in os.environ else "VK_ADD_DRIVER_FILES"
            )
            listed = os.environ.get(variable, "").split(os.pathsep)
            os.environ[variable] = os.pathsep.join(filter(None, [*listed, str(spare.icd)]))
        application = keep(vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 2, 0)))
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
        self.vk: Any = vk
        self.physical = next(
            device
            for device in vk.vkEnumeratePhysicalDevices(instance)
            if vk.vkGetPhysicalDeviceProperties(device).deviceName in name
        )

    def describe(self) -> str:
        vk = self.vk
        driver = vk.VkPhysicalDeviceDriverProperties()
        query = vk.VkPhysicalDeviceProperties2(pNext=driver)
        vk.lib.vkGetPhysicalDeviceProperties2(self.physical, vk.ffi.addressof(query))
        return f"{gpu.device_name()}, driver {vk.ffi.string(driver.driverInfo).decode()}"

    def bytes_in_use(self, *, on_device: bool = False) -> int | None:
        """What this process holds on all heaps or the device's own, if the driver tells."""
        vk = self.vk
        extensions = vk.vkEnumerateDeviceExtensionProperties(self.physical, None)
        kind = vk.vkGetPhysicalDeviceProperties(self.physical).deviceType
        # A software device's memory is the host's, and it reports the whole machine's use.
        if kind == vk.VK_PHYSICAL_DEVICE_TYPE_CPU or not any(
            extension.extensionName == "VK_EXT_memory_budget" for extension in extensions
        ):
            return None
        budget = vk.VkPhysicalDeviceMemoryBudgetPropertiesEXT()
        query = vk.VkPhysicalDeviceMemoryProperties2(pNext=budget)
        vk.lib.vkGetPhysicalDeviceMemoryProperties2(self.physical, vk.ffi.addressof(query))
        heaps, local = query.memoryProperties.memoryHeaps, vk.VK_MEMORY_HEAP_DEVICE_LOCAL_BIT
        pairs = zip(budget.heapUsage, heaps, strict=True)
        return int(sum(used for used, heap in pairs if heap.flags & local or not on_device))
