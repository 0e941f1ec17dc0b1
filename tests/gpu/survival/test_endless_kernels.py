"""Ctrl-C, as a real signal, ends a program whose kernel would run for days."""

import os
import signal
import subprocess
import sys
import textwrap
import time

import pytest

from cthreads.gpu import device_info

PRELUDE = """
import signal
import numpy as np
from numpy.typing import NDArray
from cthreads import algorithms
from cthreads.gpu import *

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it

@Gpu
def spin(rounds: int, x: NDArray[np.uint32]) -> None:
    value = np.uint32(GlobalIdx.x)
    for _ in range(rounds):
        value = value * value + np.uint32(12345)
    if value == x[0]:
        x[1] = value

def endless():
    job = gpu(spin, 30_000, x, grid=(1 << 24, 1 << 12))
    print("started", flush=True)
    return job

x = np.ones(2, np.uint32)
"""


@pytest.fixture
def start(tmp_path):
    if sys.platform != "linux" or not device_info().software:
        pytest.skip("only a software driver on Linux can be left with a kernel that never ends")
    children = []

    def start(source):
        (path := tmp_path / "program.py").write_text(PRELUDE + textwrap.dedent(source))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        env = os.environ | {"LP_NUM_THREADS": "1"}
        children.append(child := subprocess.Popen([sys.executable, path], env=env, **pipes))
        assert child.stdout.readline() == "started\n", child.stderr.read()
        return child

    yield start
    for child in children:
        child.kill()
        child.communicate()


def interrupt(child):
    time.sleep(0.5)  # for it to reach its wait
    child.send_signal(signal.SIGINT)
    return child.communicate(timeout=30)[1]


@pytest.mark.parametrize(
    "source",
    [
        "endless().join()",
        "with GpuArena().bind(x=x) as arena: endless(); arena.sync()",
        "with GpuArena().bind(x=x): endless()",
        "arena = GpuArena().bind(x=x); algorithms.max(x); endless(); algorithms.max(x)",
        "import asyncio\nasync def main(): await endless()\nasyncio.run(main())",
        "job = endless(); shutdown()",
    ],
)
def test_one_ctrl_c_ends_it_and_says_what_is_left(start, source):
    child = start(source)
    errors = interrupt(child)
    assert child.returncode in (-signal.SIGINT, 130), errors
    assert "abandoning a kernel that still runs" in errors and "Exception ignored" not in errors


def test_a_second_ctrl_c_ends_it_with_no_traceback_of_its_own(start):
    child = start("endless().join()")
    time.sleep(0.5)
    child.send_signal(signal.SIGINT)
    while not (line := child.stderr.readline()).startswith("KeyboardInterrupt"):
        assert line
    assert "Traceback" not in interrupt(child)


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("raise SystemExit(3)", 3)])
def test_an_exit_says_what_it_waits_for_until_ctrl_c(start, ending, status):
    child = start(f"arena = GpuArena().bind(x=x); endless(); {ending}")
    assert "press Ctrl-C to exit without them" in child.stderr.readline()
    assert (interrupt(child), child.returncode) == ("", status)
