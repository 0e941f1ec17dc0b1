"""Finding devices, and keeping those that are open."""

from __future__ import annotations

import os
import sys
import threading
import warnings
from collections.abc import Callable
from pathlib import Path

from cthreads.errors import (
    CThreadsGPUError,
    GPUNotAvailable,
    GpuWarning,
    VulkanDeviceLost,
    VulkanNoDevice,
)
from cthreads.mutex import RLock
from cthreads.rt.device import Device, OnLoss
from cthreads.rt.driver import software
from cthreads.rt.driver.adapters import Adapter, DeviceInfo, usable_adapters
from cthreads.rt.driver.instance import Instance
from cthreads.rt.driver.restrictions import prepare_drivers, restricted
from cthreads.rt.driver.vk import Vulkan

DEVICE_VARIABLE = "CTHREADS_DEVICE"


def _plain_loss(device: Device) -> VulkanDeviceLost:
    return VulkanDeviceLost(f"{device.info} was lost")


class System:
    """Nothing is loaded until a device is asked for. `close` frees all but the driver itself."""

    def __init__(self, cache_folder: Callable[[], Path], on_loss: OnLoss = _plain_loss) -> None:
        self._on_loss = on_loss
        self._cache_folder, self._lock = cache_folder, RLock()
        self._vk: Vulkan | None = None
        self._instance: Instance | None = None
        self._adapters: list[Adapter] = []
        self._open: dict[int | None, Device] = {}
        self._closed: dict[Instance, set[Device]] = {}
        """Kept for as long as arrays point into a device's mapped memory."""
        self._anchor: Instance | None = None
        """An instance with no devices, which keeps the driver loaded.

        Once NVIDIA's is unloaded, each thread that had used it corrupts the heap as it ends.
        """
        self._refusal: CThreadsGPUError | None = None

    def devices(self) -> list[DeviceInfo]:
        """The usable devices, best first. Raises if there is none."""
        with self._lock:
            if self._refusal:
                raise self._refusal.with_traceback(None)
            if not self._adapters:
                self._start()
            return [adapter.info for adapter in self._adapters]

    def find(self, choice: int | str) -> DeviceInfo:
        """A device by its index, or by part of its name in any case."""
        devices, text = self.devices(), str(choice).strip().lower()
        for info in devices:
            if text == str(info.index):
                return info
        # A small number is a mistaken index, not part of a name such as "RTX 4090".
        if isinstance(choice, str) and not (text.isdigit() and len(text) < 3):
            for info in devices:
                if text in str(info).lower():
                    return info
        listed = "; ".join(f"{info.index}: {info}" for info in devices)
        raise VulkanNoDevice(
            f"No Vulkan compute device matches {choice!r}; the devices are {listed}"
        )

    def device(self, index: int | None = None) -> Device:
        """The open device at `index`, or the default one."""
        if (device := self._open.get(index)) is not None:
            return device
        with self._lock:
            choice = (os.environ.get(DEVICE_VARIABLE) or 0) if index is None else index
            found = self.find(choice).index
            if found not in self._open:
                assert self._vk is not None
                adapter, folder = self._adapters[found], self._cache_folder()
                self._open[found] = Device(self._vk, adapter, folder, self._on_loss)
            return self._open.setdefault(index, self._open[found])

    @property
    def has_lost_a_device(self) -> bool:
        return any(device.is_lost for device in list(self._open.values()))

    def _start(self) -> None:
        prepare_drivers()
        spare = software.installed()
        vk = self._vk = self._vk or Vulkan(str(spare.loader) if spare else None)
        self._open_drivers(vk, None)
        # Ours, which the user asked for, is likely newer than the system's software driver.
        if spare and all(adapter.info.software for adapter in self._adapters):
            has_its_own = bool(self._adapters)
            self._open_drivers(vk, str(spare.icd))
            if not self._adapters:
                trouble = software.why_unusable(spare)
                if not has_its_own:
                    raise VulkanNoDevice(f"No Vulkan compute device: {trouble}")
                warnings.warn(f"using the system's driver, as {trouble}", GpuWarning, stacklevel=2)
                self._open_drivers(vk, None)
        if not self._adapters:
            raise VulkanNoDevice(
                "No Vulkan compute device (Vulkan 1.2 is needed): install your GPU's driver, "
                "or run `cthreads driver install` for a software one"
            )

    def _open_drivers(self, vk: Vulkan, manifest: str | None) -> None:
        """Take the devices of one driver, or of the system's, in place of those found so far.

        The old drivers are unloaded first. A process has one library of each name, so the new one
        would otherwise be linked to theirs, such as an older libxcb.
        """
        if self._instance is not None:
            self._instance.close()
        self._instance, self._adapters = None, []
        instance = Instance(vk, manifest)
        try:
            self._adapters = list(map(restricted, usable_adapters(instance)))
        finally:
            if self._adapters:
                self._instance = instance
            else:
                instance.close()

    def close(self) -> None:
        with self._lock:
            for device in set(self._open.values()):
                device.close()
            if self._instance is not None:
                self._closed[self._instance] = set(self._open.values())
            self._open, self._instance, self._adapters = {}, None, []
            for instance, devices in list(self._closed.items()):
                if not any(device.has_mapped_memory for device in devices):
                    for device in self._closed.pop(instance):
                        device.destroy()
                    self._set_anchor(instance)

    def unload(self) -> None:
        """Let go of the driver after `close`, unless another thread may have used it."""
        if threading.active_count() == 1:
            self._set_anchor(None)

    def _set_anchor(self, instance: Instance | None) -> None:
        old, self._anchor = self._anchor, instance
        if old is not None:
            old.close()

    def after_fork(self) -> None:
        """Call in a forked child. A running driver's threads and mappings stay with the parent."""
        self._lock = RLock()
        if self._instance is not None or self._closed or self._anchor is not None:
            self.abandon(forked())

    def abandon(self, reason: CThreadsGPUError) -> None:
        """Never touch the driver again, not even as the process ends: raise `reason` instead."""
        for device in self._open.values():
            device.abandon(reason)
        self._closed, self._anchor = {}, None
        self._open, self._instance, self._refusal = {}, None, reason
        _skip_c_exit_handlers()


def _skip_c_exit_handlers() -> None:
    """End this process once Python has cleaned up, before the driver's exit handlers run.

    In a forked child NVIDIA's hang or crash, and the parent's later launches then do nothing.
    Under a kernel that is still running, they wait for it.
    The last handler registered runs first, and glibc's `on_exit` passes it the exit status.
    """
    if sys.platform != "linux":
        return
    import ctypes

    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):
        libc.on_exit(libc._exit, None)


def forked() -> GPUNotAvailable:
    return GPUNotAvailable(
        "this process was forked after the GPU was started, and cannot use it: "
        'start workers with multiprocessing.get_context("spawn")'
    )
