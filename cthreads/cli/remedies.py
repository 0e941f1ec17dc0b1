"""What to install on this system, given what Vulkan finds on it."""

from __future__ import annotations

import platform
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cthreads.errors import CThreadsGPUError, VulkanLoaderNotFound

if TYPE_CHECKING:
    from cthreads.gpu import DeviceInfo

# By the names in os-release: the installer, the loader, and Mesa's drivers for AMD and Intel.
_DISTRIBUTIONS = {
    "debian": ("apt install", "libvulkan1", "mesa-vulkan-drivers"),
    "fedora": ("dnf install", "vulkan-loader", "mesa-vulkan-drivers"),
    "arch": ("pacman -S", "vulkan-icd-loader", "vulkan-radeon vulkan-intel"),
    "suse": ("zypper install", "libvulkan1", "libvulkan_radeon libvulkan_intel"),
    "alpine": ("apk add", "vulkan-loader", "mesa-vulkan-ati mesa-vulkan-intel"),
}
NVIDIA_NODE = Path("/dev/nvidiactl")


def _release() -> dict[str, str]:
    with suppress(OSError):
        return platform.freedesktop_os_release()
    return {}


def system_name() -> str:
    return _release().get("PRETTY_NAME") or platform.platform(terse=True)


def advice(devices: Sequence[DeviceInfo], problem: CThreadsGPUError | None) -> list[str]:
    """Nothing, if there is a real GPU."""
    from cthreads.rt.driver import software

    if any(not device.software for device in devices):
        return []
    system = sys.platform
    if system == "darwin":
        return ["Install the loader and MoltenVK: brew install vulkan-loader molten-vk"]
    if system == "win32":
        return ["Install the current driver from your GPU's maker. It includes the Vulkan loader."]
    lines = _for_linux(isinstance(problem, VulkanLoaderNotFound))
    is_old = any(device.target.suspends_at_fences for device in devices[:1])
    if (is_old or not devices) and (spare := software.installed()):
        lines.append(f"Note that {software.why_unusable(spare)}")
    elif not devices:
        lines.append("To run on the CPU, with no root: cthreads driver install")
    elif is_old:
        lines.append("For a newer, faster software driver: cthreads driver install")
    return lines


def _for_linux(lacks_loader: bool) -> list[str]:
    release = _release()
    names = f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split()
    unknown = ("install", "your distribution's Vulkan loader", "Mesa's Vulkan drivers")
    install, loader, mesa = next((_DISTRIBUTIONS[n] for n in names if n in _DISTRIBUTIONS), unknown)
    lines = [f"For the Vulkan loader: {install} {loader}"] * lacks_loader
    if NVIDIA_NODE.exists():
        return [
            *lines,
            "There is an NVIDIA GPU, but Vulkan cannot see it. It needs the driver's graphics",
            "libraries, and libEGL. In a container, set NVIDIA_DRIVER_CAPABILITIES=all.",
        ]
    return [
        *lines,
        f"For an AMD or Intel GPU: {install} {mesa}",
        "For an NVIDIA GPU: install NVIDIA's driver, which includes Vulkan",
    ]
