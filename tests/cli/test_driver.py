"""The software driver's installer, against a small conda channel in a temporary folder."""

import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from cthreads import gpu
from cthreads.cli.main import main
from cthreads.rt import System, system
from cthreads.rt.driver import instance, software

pytest.importorskip("rattler")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the installer is for Linux")

PLACEHOLDER = "/opt/build/placeholder"
MANIFEST = "share/vulkan/icd.d/lvp_icd.x86_64.json"


def add_package(channel, name, version, files, depends=()):
    """Write a conda package and enter it in the channel's index."""
    index = {
        "name": name,
        "version": version,
        "build": "0",
        "build_number": 0,
        "depends": list(depends),
        "subdir": "noarch",
        "noarch": "generic",
    }
    paths = [
        {"_path": path, "path_type": "hardlink"}
        | ({"prefix_placeholder": PLACEHOLDER, "file_mode": "text"} if PLACEHOLDER in text else {})
        for path, text in files.items()
    ]
    info = {"info/index.json": index, "info/paths.json": {"paths": paths, "paths_version": 1}}
    archive = channel / "noarch" / f"{name}-{version}-0.tar.bz2"
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(archive, "w:bz2") as tar:
        for path, text in ({key: json.dumps(value) for key, value in info.items()} | files).items():
            member = tarfile.TarInfo(path)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    listing = archive.with_name("repodata.json")
    known = json.loads(listing.read_text()) if listing.exists() else {"packages": {}}
    data = archive.read_bytes()
    digest = hashlib.sha256(data).hexdigest()
    known["packages"][archive.name] = index | {"sha256": digest, "size": len(data)}
    listing.write_text(json.dumps(known))
    return archive


def add_lavapipe(channel, version):
    manifest = json.dumps({"ICD": {"library_path": f"{PLACEHOLDER}/lib/libvulkan_lvp.so"}})
    files = {"lib/libvulkan_lvp.so": version, MANIFEST: manifest}
    return add_package(channel, "mesa-lavapipe", version, files, depends=["llvm"])


def installed_version():
    """Follow the manifest to the library, as a Vulkan loader would."""
    with open(json.loads(software.installed().icd.read_text())["ICD"]["library_path"]) as library:
        return library.read()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CTHREADS_DRIVER_DIR", str(tmp_path / "drivers"))
    return tmp_path / "drivers"


@pytest.fixture
def channel(tmp_path, monkeypatch, folder):
    path = tmp_path / "channel"
    add_package(path, "llvm", "1", {"lib/libLLVM.so": "llvm"})
    add_package(path, "libvulkan-loader", "1.4", {"lib/libvulkan.so.1": "loader"})
    add_lavapipe(path, "26.1")
    monkeypatch.setenv("CTHREADS_DRIVER_CHANNEL", path.as_uri())
    return path


def test_install_says_what_it_fetches_and_leaves_a_usable_driver(channel, folder, capsys):
    assert software.installed() is None
    assert main(["driver", "install"]) == 0
    said = capsys.readouterr().out
    assert "mesa-lavapipe 26.1" in said and "libvulkan-loader 1.4" in said and str(folder) in said
    assert installed_version() == "26.1"
    assert software.installed().loader.read_text() == "loader"
    assert (software.prefix() / "lib" / "libLLVM.so").exists()


def test_only_force_replaces_a_driver(channel, capsys):
    main(["driver", "install"])
    add_lavapipe(channel, "26.2")
    assert main(["driver", "install"]) == 0
    assert "already" in capsys.readouterr().out
    assert installed_version() == "26.1"
    assert main(["driver", "install", "--force"]) == 0
    assert installed_version() == "26.2"


def test_a_failed_download_keeps_the_old_driver(channel, capsys):
    main(["driver", "install"])
    add_lavapipe(channel, "26.2").unlink()
    assert main(["driver", "install", "--force"]) == 1
    assert "cannot fetch" in capsys.readouterr().err
    assert installed_version() == "26.1"


def test_what_a_killed_install_left_is_cleared(channel, folder):
    (folder / ".lavapipe.partial-x" / "packages").mkdir(parents=True)
    software.install()
    assert [path.name for path in folder.iterdir() if path.is_dir()] == ["lavapipe"]


def test_an_unreachable_channel_is_explained(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CTHREADS_DRIVER_CHANNEL", (tmp_path / "nowhere").as_uri())
    assert main(["driver", "install"]) == 1
    complaint = capsys.readouterr().err
    assert "Check the network" in complaint and "mesa-vulkan-drivers" in complaint
    assert software.installed() is None


def test_an_unwritable_folder_is_explained(channel, folder, capsys):
    folder.write_text("a file, not a folder")
    assert main(["driver", "install"]) == 1
    assert "CTHREADS_DRIVER_DIR" in capsys.readouterr().err


def test_a_damaged_driver_counts_as_absent_and_is_repaired(channel, folder):
    software.install().loader.unlink()
    (folder / "notes.txt").write_text("the user's own")
    assert software.installed() is None
    assert software.install().loader.exists()
    assert (folder / "notes.txt").exists()


def doctor(**variables):
    command = [sys.executable, "-m", "cthreads", "doctor"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.fixture
def on_the_processor():
    """Comes before `channel`. The installed driver is tried only where the system has no GPU."""
    if software.installed() or not gpu.devices()[0].software:
        pytest.skip("needs a system whose own driver is a software one")


def test_a_driver_that_cannot_be_loaded_is_reported(on_the_processor, channel):
    software.install()  # its library is a text file
    done = doctor()
    assert done.returncode == 0 and "match NumPy" in done.stdout
    assert "GpuWarning: using the system's driver" in done.stderr
    assert all(text in done.stderr for text in ("cannot be loaded", "libvulkan_lvp.so", "--force"))
    assert "For a newer" not in done.stdout
    alone = doctor(VK_DRIVER_FILES="none", VK_ICD_FILENAMES="none")
    assert alone.returncode == 1 and "device: the software driver in" in alone.stdout


def test_the_systems_drivers_are_unloaded_before_ours(on_the_processor, channel, monkeypatch):
    """Otherwise ours is linked to their libraries, which on Debian 12 are too old for it."""
    made = []

    def alone(vulkan, manifest):
        assert all(earlier.handle is None for earlier in made)
        made.append(instance.Instance(vulkan))
        return made[-1]

    software.install()
    monkeypatch.setattr(system, "Instance", alone)
    runtime = System(lambda: channel)
    assert runtime.devices() and len(made) == 2
    runtime.close()


def test_a_relative_target_gives_an_absolute_manifest(channel, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    software.fetch(["mesa-lavapipe"], Path("here"))
    assert str(tmp_path / "here/lib") in Path("here", MANIFEST).read_text()


def test_the_default_folder_is_in_the_users_data_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("CTHREADS_DRIVER_DIR", raising=False)
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert software.prefix() == tmp_path / ".local/share/cthreads/lavapipe"
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    assert software.prefix() == tmp_path / "data/cthreads/lavapipe"
