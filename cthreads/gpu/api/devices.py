"""Finding, choosing, starting and stopping devices."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from cthreads.errors import GpuArgumentTypeError, VulkanLoaderNotFound, VulkanNoDevice
from cthreads.gpu.launch.devices import (
    chosen_index,
    close_devices,
    current_context,
    current_device,
    system,
    with_all_locks,
)
from cthreads.rt import DeviceInfo


def available() -> bool:
    """Whether kernels can run. It starts the device, and never raises."""
    try:
        init()
    except Exception:
        return False
    return True


def init() -> None:
    """Start the device now, or again if it was lost, or raise why it cannot start."""
    if system.has_lost_a_device:
        with_all_locks(_close_if_lost)
    system.device(chosen_index.get())  # whose errors are more exact than a launch's
    current_device()


def _close_if_lost() -> None:
    if system.has_lost_a_device:  # another thread may have started it again meanwhile
        close_devices()


def device_info() -> DeviceInfo:
    """This thread's device, with its limits."""
    return current_device().info


def device_name() -> str:
    """The name of this thread's device. That of a software driver ends in "[software]"."""
    return str(system.device(chosen_index.get()).info)


def devices() -> list[DeviceInfo]:
    """Every device that can run kernels, real GPUs first."""
    try:
        return system.devices()
    except (VulkanLoaderNotFound, VulkanNoDevice):
        return []


@contextmanager
def use_device(device: int | str | DeviceInfo) -> Iterator[DeviceInfo]:
    """Choose this thread's or task's device, by its index or by part of its name."""
    choice = device.index if isinstance(device, DeviceInfo) else device
    if isinstance(choice, bool) or not isinstance(choice, int | str):
        raise GpuArgumentTypeError(f"use_device() takes an index or a name, not {choice!r}")
    info = system.find(choice)
    token = chosen_index.set(info.index)
    try:
        yield info
    finally:
        chosen_index.reset(token)


def trim_memory() -> None:
    """Wait for this thread's device, and give its driver the memory that was kept for reuse."""
    context = current_context()
    with context.lock:
        context.cache.clear()
        context.enter().trim()


def shutdown() -> None:
    """Wait for all work and free every device. A later launch starts again.

    Writes that the host has not yet had are kept in host memory for their join or `sync`. If
    there is no room for them, it raises `VulkanOutOfMemory` and the devices stay open.
    """
    with_all_locks(close_devices)
