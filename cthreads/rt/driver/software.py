"""A software Vulkan driver for machines that have none: Mesa's lavapipe, from conda-forge.

Only `install` and `fetch` use the network, and the library never calls them by itself. Every
start of the runtime calls `installed`, so all that is slow to import is imported late.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cthreads.errors import CThreadsGPUError

FOLDER_VARIABLE = "CTHREADS_DRIVER_DIR"
CHANNEL_VARIABLE = "CTHREADS_DRIVER_CHANNEL"
PACKAGES = ("mesa-lavapipe", "libvulkan-loader")
_LIBRARY = "libvulkan_lvp.so"

Report = Callable[[str], object]


class DriverInstallFailed(CThreadsGPUError):
    """The software driver could not be fetched or written."""

    default_detail = "the software driver could not be installed"


@dataclass(frozen=True)
class SoftwareDriver:
    loader: Path
    """The Vulkan loader, for a system without one."""
    icd: Path
    """The manifest that tells a loader where lavapipe is."""


def prefix() -> Path:
    """Where the driver is, or would be. It is a subfolder, so that all in it is ours to replace."""
    if chosen := os.environ.get(FOLDER_VARIABLE):
        return Path(os.path.abspath(os.path.expanduser(chosen)), "lavapipe")
    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return Path(os.path.abspath(data), "cthreads", "lavapipe")


def installed() -> SoftwareDriver | None:
    """The driver that `install` has put in place, if any."""
    return _driver_in(prefix())


def _driver_in(folder: Path) -> SoftwareDriver | None:
    loader = folder / "lib" / "libvulkan.so.1"
    if not (os.path.isfile(loader) and os.path.isfile(loader.with_name(_LIBRARY))):
        return None
    icd = next(folder.glob("share/vulkan/icd.d/lvp_icd*.json"), None)
    return SoftwareDriver(loader, icd) if icd else None


def why_unusable(driver: SoftwareDriver) -> str:
    """Why the installed driver gave no device, and what to do. The loader keeps that to itself."""
    import ctypes

    try:
        ctypes.CDLL(str(driver.loader.with_name(_LIBRARY)))
        reason = "offers no device"
    except OSError as error:
        reason = f"cannot be loaded ({error})"
    return (
        f"the software driver in {prefix()} {reason}. If the program has loaded an older copy of "
        "a library that it needs, call cthreads.gpu.init() before importing GUI packages; "
        "otherwise run `cthreads driver install --force`"
    )


def install(report: Report = print, *, force: bool = False) -> SoftwareDriver:
    """Install the driver unless it is there already, telling `report` what will be fetched."""
    if force or installed() is None:
        fetch(PACKAGES, prefix(), report)
    if (driver := installed()) is None:
        raise DriverInstallFailed(f"the packages installed in {prefix()} hold no lavapipe driver")
    return driver


def fetch(packages: Sequence[str], target: Path, report: Report = print) -> None:
    """Make `target` hold these conda packages and their needs, or leave it as it was."""
    if sys.platform != "linux":
        raise DriverInstallFailed(
            "the software driver is for Linux only; install your GPU's Vulkan driver instead"
        )
    import asyncio
    import fcntl
    import shutil
    import tempfile

    target = target.absolute()  # it is written into the manifests
    partial = f".{target.name}.partial-"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(target.with_name(f".{target.name}.lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # Working beside the target keeps the last step a rename within one file system.
            work = Path(tempfile.mkdtemp(prefix=partial, dir=target.parent))
            try:
                ready = asyncio.run(_download(packages, work, target, report))
                if os.path.lexists(target):
                    target.rename(work / "replaced")
                ready.rename(target)
            finally:
                # After a failure rattler's threads may still be writing, and a killed install
                # removes nothing, so each install also clears what earlier ones left.
                for leftover in target.parent.glob(f"{partial}*"):
                    shutil.rmtree(leftover, ignore_errors=True)
    except OSError as error:
        raise DriverInstallFailed(
            f"cannot write to {target.parent}: {error.strerror or error}. "
            f"Set {FOLDER_VARIABLE} to a folder that you can write to"
        ) from error


async def _download(packages: Sequence[str], work: Path, target: Path, report: Report) -> Path:
    """Build in `work` an environment that is valid once it has been renamed to `target`."""
    try:
        import rattler
    except ImportError as error:
        raise DriverInstallFailed("the installer is missing: pip install py-rattler") from error

    channel = os.environ.get(CHANNEL_VARIABLE) or "conda-forge"
    report(f"Looking up {', '.join(packages)} in the channel {channel}")
    try:
        records = await rattler.solve(
            [channel],
            packages,
            gateway=rattler.Gateway(cache_dir=work / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        wanted = ", ".join(
            f"{r.name.source} {r.version}" for r in records if r.name.source in packages
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        report(f"Fetching {wanted} and what they need ({megabytes:.0f} MB) into {target}")
        await rattler.install(
            records,
            work / "ready",
            cache_dir=work / "packages",
            alternative_target_prefix=target,
            execute_link_scripts=False,
            show_progress=False,
        )
    except Exception as error:  # rattler's errors have no common base
        raise DriverInstallFailed(
            f"cannot fetch the software driver from the channel {channel}: {error}\n"
            f"Check the network, name a mirror in {CHANNEL_VARIABLE}, or install your system's "
            "own driver (mesa-vulkan-drivers on Debian, Ubuntu and Fedora)"
        ) from error
    return work / "ready"
