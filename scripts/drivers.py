#!/usr/bin/env python3
"""Run a command on another vendor's Vulkan driver, with none of that vendor's hardware.

    scripts/drivers.py run swiftshader pytest tests/language
    scripts/drivers.py run radv cthreads doctor
    scripts/drivers.py run metal spirv-cross --msl kernel.spv

SwiftShader executes kernels on the CPU. Mesa's drivers sit on a mock kernel device: they compile
and allocate, but execute nothing. Each is Debian's build, unpacked into build/test/drivers on
first use. That needs apt, but not root, and changes nothing outside the folder.
"""

from __future__ import annotations

import argparse
import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent
FOLDER = (SCRIPTS.parent / "build/test/drivers").resolve()
MIRROR_VARIABLE = "CTHREADS_DEBIAN_MIRROR"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
LIBRARIES = "usr/lib/x86_64-linux-gnu"
DYNAMIC_LINKER = f"{LIBRARIES}/ld-linux-x86-64.so.2"
UNAVAILABLE = 69
"""The exit status when a driver cannot be had: EX_UNAVAILABLE."""


class Unavailable(Exception):
    """A driver cannot be fetched or built on this machine."""


def _output(*command: str | Path, cwd: Path | None = None) -> str:
    try:
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise Unavailable(f"this system has no {command[0]}") from None
    if done.returncode:
        raise Unavailable(f"{command[0]} failed:\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stdout


def _build_i915_mock(root: Path) -> None:
    includes = [f"-I{root}/usr/include", f"-I{root}/usr/include/libdrm"]
    library = root / LIBRARIES / "libi915_mock.so"
    _output("cc", "-shared", "-fPIC", "-O", *includes, SCRIPTS / "i915_mock.c", "-o", library)


def _wrap_spirv_cross(root: Path) -> None:
    wrapper = root / "wrappers/spirv-cross"
    wrapper.parent.mkdir()
    wrapper.write_text(
        '#!/bin/sh\nroot="${0%/*}/.."\n'
        f'exec "$root/{DYNAMIC_LINKER}" --library-path "$root/{LIBRARIES}" '
        '"$root/usr/bin/spirv-cross" "$@"\n'
    )
    wrapper.chmod(0o755)


@dataclass(frozen=True)
class Bundle:
    """Debian packages that are unpacked into one folder."""

    name: str
    suite: str
    packages: tuple[str, ...]
    libraries: str
    """Which of their dependencies come too: "none", those "missing" from this system, or "all".

    All includes the C library, for programs newer than the system. They start through its ld.so.
    """
    finish: Callable[[Path], None] = lambda root: None

    @property
    def root(self) -> Path:
        return FOLDER / self.name


_MESA = ("mesa-vulkan-drivers", "mesa-drm-shim")
CHROMIUM = Bundle("chromium", "bookworm", ("chromium-common",), "none")
MESA_25 = Bundle("mesa-25", "bookworm-backports", _MESA, "missing")
I915_MOCK = Bundle("i915-mock", "bookworm-backports", ("libdrm-dev",), "none", _build_i915_mock)
MESA_26 = Bundle("mesa-26", "trixie-backports", _MESA, "all")
SPIRV_CROSS = Bundle("spirv-cross", "trixie", ("spirv-cross",), "all", _wrap_spirv_cross)


@dataclass(frozen=True)
class Driver:
    description: str
    bundles: tuple[Bundle, ...]
    """The first holds the driver, and the last its mock kernel device."""
    library: str = ""
    mock: str = ""
    settings: Mapping[str, str] = field(default_factory=dict)


def _mesa(description: str, bundle: Bundle, name: str, kernel: str, **settings: str) -> Driver:
    library, mock = f"{LIBRARIES}/libvulkan_{name}.so", f"lib{kernel}_noop_drm_shim.so"
    return Driver(description, (bundle,), library, mock, settings)


def _radv(description: str, chip: str) -> Driver:
    return _mesa(f"AMD {description}", MESA_25, "radeon", "amdgpu", AMDGPU_GPU_ID=chip)


def _anv(description: str, device_id: str, **settings: str) -> Driver:
    library = f"{LIBRARIES}/libvulkan_intel.so"
    settings["I915_MOCK_DEVICE_ID"] = device_id
    return Driver(
        f"Intel {description}", (MESA_25, I915_MOCK), library, "libi915_mock.so", settings
    )


DRIVERS = {
    "swiftshader": Driver("SwiftShader", (CHROMIUM,), "usr/lib/chromium/libvk_swiftshader.so"),
    "radv": _radv("RDNA 3", "navi31"),
    "radv-navi21": _radv("RDNA 2", "navi21"),
    "radv-vega10": _radv("Vega", "vega10"),
    "radv-renoir": _radv("Renoir, integrated", "renoir"),
    "anv": _anv("Iris Xe", "9a49"),
    "anv-mtl": _anv("Meteor Lake", "7d55"),
    "anv-arc": _anv("Arc A770", "56a0", I915_MOCK_DISCRETE="1"),
    "nvk": _mesa("NVIDIA Ampere", MESA_26, "nouveau", "nouveau", NOUVEAU_CHIPSET="172"),
    "asahi": _mesa("Apple M1", MESA_26, "asahi", "asahi"),
    "turnip": _mesa("Adreno 740", MESA_26, "freedreno", "freedreno", FD_GPU_ID="740"),
    "metal": Driver("No driver: puts MoltenVK's translator spirv-cross on PATH", (SPIRV_CROSS,)),
}


def _mirror() -> str:
    if chosen := os.environ.get(MIRROR_VARIABLE):
        return chosen
    found = _output("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not found:
        raise Unavailable(
            f"apt knows no Debian mirror. On Debian, run `apt-get update`. Elsewhere, install "
            f"debian-archive-keyring and set {MIRROR_VARIABLE} to a mirror's URL"
        )
    return found[0]


def _download(bundle: Bundle, work: Path) -> list[Path]:
    """The bundle's .deb files, by way of an apt whose sources and state are all in `work`."""
    release = bundle.suite.removesuffix("-backports")
    source = f"deb [arch=amd64 signed-by={KEYRING}] {_mirror()}"
    sources = [f"{source} {suite} main\n" for suite in sorted({release, bundle.suite})]
    (work / "sources.list").write_text("".join(sources))
    (work / "lists/partial").mkdir(parents=True)
    (work / "empty").mkdir()
    (work / "status").touch()
    if bundle.libraries == "missing":
        shutil.copyfile("/var/lib/dpkg/status", work / "status")
    places = {
        "Etc::SourceList": "sources.list",
        "Etc::SourceParts": "empty",
        "State::Lists": "lists",
        "State::Status": "status",
        "Cache": ".",
    }
    apt = ["apt-get", *(f"-oDir::{name}={work / place}" for name, place in places.items())]
    _output(*apt, "update", "--error-on=any")
    wanted = [f"{package}/{bundle.suite}" for package in bundle.packages]
    if bundle.libraries != "none":
        options = ["--simulate", "--no-install-recommends", "--allow-downgrades"]
        plan = _output(*apt, "install", *options, *wanted)
        installs = re.findall(r"^Inst (\S+) (?:\[\S+\] )?\((\S+)", plan, re.MULTILINE)
        wanted += [f"{name}={version}" for name, version in installs]
    _output(*apt, "download", *wanted, cwd=work)
    return sorted(work.glob("*.deb"))


def fetch(bundle: Bundle) -> None:
    """Unpack a bundle unless it is there. Its folder appears only once it is whole."""
    if bundle.root.exists():
        return
    if (sys.platform, os.uname().machine) != ("linux", "x86_64"):
        raise Unavailable("the packages are for x86-64 Linux")
    FOLDER.mkdir(parents=True, exist_ok=True)
    with open(FOLDER / f".{bundle.name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if bundle.root.exists():
            return
        print(f"Fetching {', '.join(bundle.packages)} of Debian {bundle.suite}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=FOLDER, prefix=".partial-") as work:
            root = Path(work, "root")
            (root / LIBRARIES).mkdir(parents=True)
            for package in _download(bundle, Path(work)):
                _output("dpkg-deb", "--extract", package, root)
            bundle.finish(root)
            root.rename(bundle.root)


def _manifest(library: Path) -> Path:
    """The file that tells the Vulkan loader of a driver. The packaged ones name system folders."""
    manifest = library.with_suffix(".json")
    if not manifest.exists():
        icd = {"library_path": f"./{library.name}", "api_version": "1.3.0"}
        draft = manifest.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": icd}))
        draft.replace(manifest)
    return manifest


def command_on(driver: Driver, command: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The command line and the environment under which `command` sees this driver and no other."""
    bundle, environment = driver.bundles[0], {**os.environ, **driver.settings}

    def prepend(variable: str, *paths: Path) -> None:
        environment[variable] = ":".join(filter(None, [*map(str, paths), os.environ.get(variable)]))

    if not driver.library:
        prepend("PATH", bundle.root / "wrappers")
        return list(command), environment
    manifest = str(_manifest(bundle.root / driver.library))
    environment.update(VK_DRIVER_FILES=manifest, VK_ICD_FILENAMES=manifest)
    environment["CTHREADS_DRIVER_DIR"] = str(FOLDER / "no-driver")
    environment.pop("CTHREADS_DEVICE", None)
    if not driver.mock:
        return list(command), environment
    mock = driver.bundles[-1].root / LIBRARIES / driver.mock
    if bundle.libraries == "all":
        # Options, not variables: with the system's ld.so this C library would crash child programs.
        search = ":".join([str(bundle.root / LIBRARIES), os.environ.get("LD_LIBRARY_PATH", "")])
        linker = [str(bundle.root / DYNAMIC_LINKER), "--library-path", search.rstrip(":")]
        program = shutil.which(command[0]) or command[0]
        return [*linker, "--preload", str(mock), program, *command[1:]], environment
    prepend("LD_LIBRARY_PATH", bundle.root / LIBRARIES, bundle.root / "lib/x86_64-linux-gnu")
    prepend("LD_PRELOAD", mock)
    return list(command), environment


def main() -> int:
    listing = "\n".join(f"  {name:13} {driver.description}" for name, driver in DRIVERS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"drivers:\n{listing}\n\nOn nvk, asahi and turnip the command must be a binary, "
        "such as python, and its children see no device.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("action", choices=["fetch", "run"])
    parser.add_argument("driver", choices=DRIVERS, metavar="driver")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if (options.action == "run") != bool(options.command):
        parser.error("`run` takes a command, and `fetch` takes none")
    driver = DRIVERS[options.driver]
    try:
        for bundle in driver.bundles:
            fetch(bundle)
    except (Unavailable, OSError) as error:
        print(f"{options.driver} cannot be had: {error}", file=sys.stderr)
        return UNAVAILABLE
    if options.action == "fetch":
        return 0
    command, environment = command_on(driver, options.command)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        parser.error(f"cannot run {command[0]}: {error.strerror}")


if __name__ == "__main__":
    sys.exit(main())
