"""`cthreads doctor`, and finding the loader."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from cthreads import gpu
from cthreads.cli import demo_programs, remedies
from cthreads.cli.main import main
from cthreads.rt.driver import vk


def test_it_describes_and_tries_each_device(capsys):
    assert main(["doctor"]) == 0
    text, device = capsys.readouterr().out, gpu.devices()[0]
    assert f"Device 0: {device}" in text and f"{device.subgroup_size} lanes" in text
    assert text.count("match NumPy") == len(gpu.devices())
    assert ("long loops" in text) == ("llvmpipe" in text)


def test_it_names_a_driver_that_may_lose_special_floats():
    weak = os.environ | {"CTHREADS_RESTRICT": "features"}
    command = [sys.executable, "-m", "cthreads", "doctor"]
    text = subprocess.run(command, env=weak, capture_output=True, text=True, check=True).stdout
    assert "may lose      NaN, infinities and -0.0 in float16, float32, float64" in text


def test_a_wrong_result_fails_it(capsys, monkeypatch):
    monkeypatch.setattr(demo_programs, "PROGRAMS", {"sum": lambda: ([1.0], [2.0])})
    assert main(["doctor"]) == 1
    assert "FAILED: sum differs from NumPy" in capsys.readouterr().out


@pytest.mark.skipif(sys.platform != "linux", reason="the installer is for Linux")
def test_without_a_driver_it_says_what_to_install(no_drivers):
    command = [sys.executable, "-m", "cthreads", "doctor"]
    done = subprocess.run(command, env=os.environ | no_drivers, capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "cannot start" in done.stdout and "with no root: cthreads driver install" in done.stdout


@pytest.mark.parametrize(
    ("system", "release", "expected"),
    [
        ("linux", {"ID": "ubuntu", "ID_LIKE": "debian"}, "apt install libvulkan1"),
        ("linux", {"ID": "rocky", "ID_LIKE": "rhel centos fedora"}, "dnf install vulkan-loader"),
        ("linux", {}, "your distribution's Vulkan loader"),
        ("darwin", {}, "molten-vk"),
        ("win32", {}, "your GPU's maker"),
    ],
)
def test_advice_fits_the_system(system, release, expected, monkeypatch):
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(remedies, "_release", lambda: release)
    assert expected in "\n".join(remedies.advice([], gpu.VulkanLoaderNotFound()))


def test_a_hidden_nvidia_card_is_noticed_and_a_visible_one_needs_nothing(monkeypatch, tmp_path):
    card = replace(gpu.devices()[0], kind="discrete")
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(remedies, "NVIDIA_NODE", tmp_path)
    assert "Vulkan cannot see it" in "\n".join(remedies.advice([], None))
    assert remedies.advice([card], None) == []


def test_loaders_are_sought_where_each_system_keeps_them(monkeypatch):
    monkeypatch.setenv("VULKAN_SDK", "/sdk")
    on_macos = vk.loader_names("darwin")
    assert {"/sdk/lib/libvulkan.1.dylib", "/opt/homebrew/lib/libvulkan.1.dylib"} <= set(on_macos)
    assert on_macos[-1].endswith("libMoltenVK.dylib")
    assert vk.loader_names("win32") == ["vulkan-1.dll"]
    assert vk.loader_names("linux")[0] == "libvulkan.so.1"
