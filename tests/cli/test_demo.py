"""`cthreads demo`. The wheel stage of scripts/test also runs it with a real download."""

import os
import subprocess
import sys

import pytest

from cthreads import gpu
from cthreads.cli import demo_programs
from cthreads.cli.main import main


@pytest.fixture
def demo(tmp_path):
    """Runs the demo where it has no software driver, and can fetch none."""

    def run(*arguments, **variables):
        variables["CTHREADS_DRIVER_DIR"] = str(tmp_path / "driver")
        variables["CTHREADS_DRIVER_CHANNEL"] = (tmp_path / "nowhere").as_uri()
        command = [sys.executable, "-m", "cthreads", "demo", *arguments]
        return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)

    return run


def test_it_names_the_device_and_checks_each_program(capsys):
    assert main(["demo"]) == 0
    said = capsys.readouterr().out
    assert gpu.device_name() in said
    assert said.count("matches NumPy") == 4
    assert "[0, 2, 4, 2, ...]" in said
    assert "[12, 24, 36, 48]" in said


def test_a_wrong_answer_fails(monkeypatch, capsys):
    monkeypatch.setitem(demo_programs.PROGRAMS, "saxpy", lambda: ([1.0, 2.0], [1.0, 2.1]))
    assert main(["demo"]) == 1
    assert "DIFFERS FROM NUMPY" in capsys.readouterr().out


@pytest.mark.skipif(sys.platform != "linux", reason="the installer is for Linux")
def test_with_no_driver_it_says_what_it_will_fetch(demo, no_drivers):
    done = demo(**no_drivers)
    assert "No Vulkan driver" in done.stdout and "mesa-lavapipe" in done.stdout
    assert done.returncode == 1
    assert "cannot fetch" in done.stderr and "Traceback" not in done.stderr


def test_no_install_fetches_nothing(demo, no_drivers, tmp_path):
    done = demo("--no-install", **no_drivers)
    assert done.returncode == 1
    assert "cthreads driver install" in done.stderr
    assert not (tmp_path / "driver").exists()


def test_a_mistaken_device_name_is_no_reason_to_install(demo, tmp_path):
    done = demo(CTHREADS_DEVICE="no such card")
    assert done.returncode == 1
    assert not (tmp_path / "driver").exists()
