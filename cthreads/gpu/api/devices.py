"""Finding, choosing, starting and stopping devices."""

from __future__ import annotations

import atexit
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from cthreads.compiler import cache_root
from cthreads.errors import (
    CThreadsGPUError,
    GpuArgumentTypeError,
    GPUNotAvailable,
    GpuUseAfterDestroy,
    GpuWarning,
    VulkanDeviceLost,
    VulkanLoaderNotFound,
    VulkanNoDevice,
    VulkanOutOfMemory,
)
from cthreads.gpu.launch.job import never_joined
from cthreads.gpu.residency import lock, residents
from cthreads.rt import Device, DeviceInfo, System, forked

_MAX_NAMED = 20


def _on_loss(device: Device) -> VulkanDeviceLost:
    lost = [mirror for mirror in list(residents.all) if mirror.device is device]
    names = [mirror.subject for mirror in lost[:_MAX_NAMED]]
    names += [f"{len(lost) - _MAX_NAMED:,} more"] * (len(lost) > _MAX_NAMED)
    error = VulkanDeviceLost(
        f"{device.info} was lost, as when a kernel runs past the system's time limit or the driver "
        f"is reset, and with it all unfinished jobs{''.join(f', {name}' for name in names)}: "
        "call init() to start it again, then push() or bind() the arrays"
    )
    for mirror in lost:
        mirror.forfeit(error)
    return error


_system = System(cache_root, _on_loss)
_chosen: ContextVar[int | None] = ContextVar("cthreads_device", default=None)


def current_device() -> Device:
    """This thread's device, started if need be. Any failure but of memory is `GPUNotAvailable`."""
    if residents.is_exiting:
        residents.stop_daemon()
    try:
        return _system.device(_chosen.get())
    except (GPUNotAvailable, VulkanOutOfMemory):
        raise
    except CThreadsGPUError as error:
        raise GPUNotAvailable(f"GPU not available: {error.detail}") from error


def available() -> bool:
    """Whether kernels can run. It starts the device, and never raises."""
    try:
        init()
    except Exception:
        return False
    return True


def init() -> None:
    """Start the device now, or again if it was lost, or raise why it cannot start."""
    if _system.has_lost_a_device:
        with lock:
            if _system.has_lost_a_device:
                shutdown()
    _system.device(_chosen.get())


def device_info() -> DeviceInfo:
    """This thread's device, with its limits."""
    return current_device().info


def device_name() -> str:
    """The name of this thread's device. That of a software driver ends in "[software]"."""
    return str(_system.device(_chosen.get()).info)


def devices() -> list[DeviceInfo]:
    """Every device that can run kernels, real GPUs first."""
    try:
        return _system.devices()
    except (VulkanLoaderNotFound, VulkanNoDevice):
        return []


@contextmanager
def use_device(device: int | str | DeviceInfo) -> Iterator[DeviceInfo]:
    """Choose this thread's or task's device, by its index or by part of its name."""
    choice = device.index if isinstance(device, DeviceInfo) else device
    if isinstance(choice, bool) or not isinstance(choice, int | str):
        raise GpuArgumentTypeError(f"use_device() takes an index or a name, not {choice!r}")
    info = _system.find(choice)
    token = _chosen.set(info.index)
    try:
        yield info
    finally:
        _chosen.reset(token)


def trim_memory() -> None:
    """Wait for this thread's device, and give its driver the memory that was kept for reuse."""
    with lock:
        residents.forget_repeats()
        residents.do_chores()
        current_device().trim()


def shutdown() -> None:
    """Wait for all work and free every device. A later launch starts again.

    Writes that the host has not yet had are kept in host memory for their join or `sync`. If
    there is no room for them, it raises `VulkanOutOfMemory` and the devices stay open.
    """
    with lock:
        residents.forget_launches()
        for mirror in list(residents.all):
            if mirror.block is not None:
                saved = None
                with suppress(VulkanDeviceLost):  # which has spoiled it
                    saved = mirror.contents() if mirror.has_own_data() else None
                mirror.unload()
                mirror.saved = saved
            if mirror.loss is not None and not mirror.bound:
                residents.unlist(mirror)  # the host's is now the only copy
        residents.do_chores()  # mapped arrays that have gone no longer keep their device
        _system.close()
        residents.do_chores()


def _forfeit_all(loss: Exception) -> None:
    """A join or `sync` that comes later must not look as if it had brought results back."""
    for mirror in list(residents.all):
        if mirror.has_own_data():
            mirror.loss = mirror.fault = loss
        mirror.newer = False


@atexit.register
def _at_exit() -> None:
    with lock:
        residents.is_exiting = True
        residents.forget_launches()
        _system.close()
        _system.unload()
        residents.do_chores()
        waiting = [m.subject for m in residents.all if m.jobs and m.newer and not m.bound]
        _forfeit_all(GpuUseAfterDestroy("use after destroy: Python's exit has freed the devices"))
        for mirror in list(residents.all):
            mirror.unload()
    if waiting:
        warnings.warn(never_joined(waiting), GpuWarning, stacklevel=1)


def _before_fork() -> None:
    lock.acquire()
    _system.unload()


def _in_child() -> None:
    _system.after_fork()
    residents.chores.clear()
    _forfeit_all(forked())  # the parent's jobs are the parent's to join
    lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=lock.release, after_in_child=_in_child)
