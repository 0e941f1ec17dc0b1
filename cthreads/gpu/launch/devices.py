"""The open devices and their contexts, from first use to shutdown, exit or fork.

Locks are taken in one order: that of the table of contexts, the contexts' by their index, and then
those of `rt`. Only what ends all devices holds more than one context's lock.
"""

from __future__ import annotations

import atexit
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial

from cthreads.disk_cache import cache_root
from cthreads.errors import (
    CThreadsGPUError,
    GPUNotAvailable,
    GpuUseAfterDestroy,
    GpuWarning,
    VulkanDeviceLost,
    VulkanOutOfMemory,
)
from cthreads.gpu.arrays.device_array import live_arrays
from cthreads.gpu.arrays.host_link import State, registry
from cthreads.gpu.context import Context
from cthreads.gpu.launch.job import exiting, never_joined, stop_daemon_at_exit
from cthreads.mutex import RLock
from cthreads.rt import Device, System, forked

_MAX_NAMED = 20
_SILENT_WAIT_SECONDS = 2.0
"""How long an exit waits for a device before it says so."""


def _on_loss(device: Device) -> VulkanDeviceLost:
    lost = [array for array in list(live_arrays) if array.device is device]
    names = [array.subject for array in lost[:_MAX_NAMED]]
    if len(lost) > _MAX_NAMED:
        names.append(f"{len(lost) - _MAX_NAMED:,} more")
    error = VulkanDeviceLost(
        f"{device.info} was lost, as when a kernel runs past the system's time limit or the driver "
        f"is reset, and with it all unfinished jobs{''.join(f', {name}' for name in names)}: "
        "call init() to start it again, then push() or bind() the arrays"
    )
    for array in lost:
        array.mark_lost(error)
    return error


system = System(cache_root, _on_loss)
chosen_index: ContextVar[int | None] = ContextVar("cthreads_device", default=None)
_contexts: dict[int | None, Context] = {}
"""By the device's index. None stands for the default device."""
_table_lock = RLock()


def current_context() -> Context:
    """That of this thread's device."""
    index = chosen_index.get()
    if (context := _contexts.get(index)) is None:
        with _table_lock:
            found = _open(index).info.index
            context = _contexts.setdefault(found, Context(partial(_open, found)))
            _contexts[index] = context
    return context


def current_device() -> Device:
    """This thread's device, started if need be."""
    context = current_context()
    if (device := context.device) is not None:
        return device
    with context.lock:
        return context.enter()


def _open(index: int | None) -> Device:
    """Any failure but of memory is `GPUNotAvailable`."""
    stop_daemon_at_exit()
    try:
        return system.device(index)
    except (GPUNotAvailable, VulkanOutOfMemory):
        raise
    except CThreadsGPUError as error:
        raise GPUNotAvailable(f"GPU not available: {error.detail}") from error


def _all_contexts() -> list[Context]:
    return [_contexts[index] for index in sorted(k for k in list(_contexts) if k is not None)]


def with_all_locks(action: Callable[[], None]) -> None:
    """Do something while no other thread can use a device."""

    def nested(contexts: Sequence[Context]) -> None:  # Ctrl-C could leave an ExitStack's lock held
        if not contexts:
            return action()
        with contexts[0].lock:
            return nested(contexts[1:])

    with _table_lock:
        nested(_all_contexts())


def close_devices() -> None:
    """Move what kernels have written to the host, and free every device. It needs all locks."""
    for array in list(live_arrays):
        array.evacuate()
    for link in list(registry.links):
        if link.array.loss is not None and not link.in_arena:
            link.release()  # the host's is now the only copy
    _close_system()


def _close_system() -> None:
    for context in _all_contexts():
        context.cache.clear()
        context.clean_up()  # mapped arrays that have gone no longer keep their device
    _forget_devices()
    system.close()
    for context in _all_contexts():
        context.clean_up()


def _forget_devices() -> None:
    _contexts.pop(None, None)
    for context in _contexts.values():
        context.device = None


def _lose_all_writes(loss: Exception) -> None:
    """A join or `sync` that comes later must not look as if it had brought results back."""
    for array in list(live_arrays):
        if array.writer is not None:
            array.loss = array.fault = loss
        array.unload()
    for link in list(registry.links):
        link.transition("sync")


@atexit.register
def _at_exit() -> None:
    try:
        with_all_locks(_end_devices)
    except KeyboardInterrupt:
        system.abandon(GpuUseAfterDestroy("use after destroy: Python's exit was interrupted"))
        _forget_devices()


def _end_devices() -> None:
    exiting.set()
    for context in _all_contexts():
        if context.device is not None:
            _wait_at_exit(context.device)
    _close_system()
    system.unload()
    unjoined = [link for link in registry.links if link.state is State.UNJOINED and link.jobs]
    _lose_all_writes(GpuUseAfterDestroy("use after destroy: Python's exit has freed the devices"))
    if unjoined:
        warnings.warn(never_joined(unjoined), GpuWarning, stacklevel=1)


def _wait_at_exit(device: Device) -> None:
    """A kernel may never end, so say what keeps the process, and let Ctrl-C end it."""
    if device.wait(device.latest, _SILENT_WAIT_SECONDS):
        return
    if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        print(f"[cthreads] abandoning a kernel that still runs on {device.info}", file=sys.stderr)
        raise KeyboardInterrupt
    text = f"[cthreads] waiting for kernels on {device.info}; press Ctrl-C to exit without them"
    print(text, file=sys.stderr, flush=True)
    device.wait(device.latest)


def _before_fork() -> None:
    _table_lock.acquire()
    for context in _all_contexts():
        context.lock.acquire()
    registry.lock.acquire()
    system.unload()


def _after_fork() -> None:
    for lock in registry.lock, *(context.lock for context in _all_contexts()), _table_lock:
        lock.release()


def _in_child() -> None:
    system.after_fork()
    _forget_devices()
    for context in _all_contexts():
        context.cache.clear()
        context.deferred_cleanups.clear()
    _lose_all_writes(forked())  # the parent's jobs are the parent's to join
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
