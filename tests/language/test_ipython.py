"""Kernels in IPython: in cells, under `%time` and `%autoreload`, and their errors."""

import json
import os
import subprocess
import sys

import pytest

SESSION = """
import contextlib, io, json, sys
from IPython.core.interactiveshell import InteractiveShell

shell, outputs = InteractiveShell.instance(colors="nocolor"), {}
for name, cell in json.load(sys.stdin).items():
    with contextlib.redirect_stdout(io.StringIO()) as output:
        shell.run_cell(cell, store_history=True)
    outputs[name] = output.getvalue()
print(json.dumps(outputs))
"""

SETUP = """
%load_ext autoreload
%autoreload 2
import itertools, os, pathlib, time
from cthreads.gpu import *

def show(kernel):
    x = [0]
    gpu(kernel, x).join()
    print("result", x[0])

seconds = itertools.count(int(time.time()), 2)

def save(text):
    pathlib.Path("helpers.py").write_text(text)
    os.utime("helpers.py", (next(seconds),) * 2)
"""

HELPERS = """
{comment}
from cthreads import Threadable
from cthreads.gpu import Gpu

def add(v):
    # a comment, which %autoreload drops
    return (lambda w: w + {added})(v)

def logged(function):
    def wrapper(v):
        return function(v)
    return wrapper

@logged
def decorated(v):
    return v - {taken}

def unchanged(v):
    return 2 * v

class Scaler:
    def scale(self, v):
        return v * {factor}

@Gpu
def own(x: list[int]) -> None:
    x[0] = {literal}

@Threadable
class Point:
    x: int
"""

ADDITIONS = """
    def __eq__(self, other):
        return True

def new(v):
    return v + {}

class Fresh:
    def __call__(self, v):
        return v - 1

@Gpu
def new_kernel(x: list[int]) -> None:
    x[0] = 11
"""


def saving(comment="", added=1, factor=10, literal=7, taken=1, more=""):
    text = HELPERS.format(comment=comment, added=added, factor=factor, literal=literal, taken=taken)
    return f"save({text + more!r})"


def defining(name, expression):
    return f"@Gpu\ndef {name}(x: list[int]) -> None:\n    x[0] = {expression}\n"


CELLS = {
    "setup": SETUP,
    "helper": "def helper(v):\n    return v + 1",
    "kernel": defining("kernel", "helper(len(x))") + "show(kernel)",
    "faulty helper": "def helper(v):\n    return v // 0",
    "fault": "try:\n    show(kernel)\nexcept ZeroDivisionError as error:\n    print(error)",
    "timed": "%%time\n" + defining("timed", 5) + "show(timed)",
    "timed again": "%%time\n" + defining("timed", 6),
    "timed later": "show(timed)",
    "timed lambda": "%time helper = lambda v: v + 40\nshow(kernel)",
    "timeit": "%%timeit -n1 -r1\nk = 9\n" + defining("timed", "k") + "show(timed)",
    "vectorized fault": "from cthreads.algorithms import vectorize\nimport numpy as np\n"
    "try:\n    vectorize(lambda v: 1 // v)(np.zeros(1, np.int32))\n"
    "except ZeroDivisionError as error:\n    print(error)",
    "timed typo": "%%time\n" + defining("timed", "oops") + "show(timed)",
    "typo": defining("typo", "lenn(x)") + "gpu(typo, [0])",
    "bad argument": "gpu(kernel, 'text')",
    "module": saving() + "\nimport helpers\nscaler = helpers.Scaler()",
    "imported": defining("user", "scaler.scale(helpers.unchanged(helpers.add(1)))") + "show(user)",
    "edit function": saving(added=2),
    "function reloaded": "show(user)",
    "edit method": saving("# moved\n# down", added=2, factor=100),
    "method reloaded": "show(user)",
    "moved kernel": "show(helpers.own)",
    "edit kernel": saving(added=3, factor=100, literal=8),
    "kernel reloaded": "show(helpers.own)",
    "both reloaded": "show(user)",
    "decorated": defining("user", "helpers.decorated(9)") + "show(user)",
    "edit decorated": saving(added=3, factor=100, literal=8, taken=5),
    "decorated reloaded": "show(user)",
    "compared": defining("compare", "helpers.Point(1) == helpers.Point(2)") + "show(compare)",
    "add": saving(added=3, factor=100, literal=8, taken=5, more=ADDITIONS.format(7)),
    "added": "fresh = helpers.Fresh()\n"
    + defining("user", "helpers.new(fresh(20))")
    + "show(user)",
    "added kernel": "show(helpers.new_kernel)",
    "added operator": "show(compare)",
    "edit added": saving(added=3, factor=100, literal=8, taken=5, more=ADDITIONS.format(9)),
    "added reloaded": "show(user)",
}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """What each of `CELLS` prints, when all run in one session."""
    folder = tmp_path_factory.mktemp("ipython")
    done = subprocess.run(
        [sys.executable, "-B", "-c", SESSION],
        input=json.dumps(CELLS),
        env=os.environ | {"IPYTHONDIR": str(folder)},
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("cell", "result"),
    [
        ("kernel", 2),
        ("timed", 5),
        ("timed later", 6),
        ("timed lambda", 41),
        ("timeit", 9),
        ("imported", 40),
        ("function reloaded", 60),
        ("method reloaded", 600),
        ("moved kernel", 7),
        ("kernel reloaded", 8),
        ("both reloaded", 800),
        ("decorated", 8),
        ("decorated reloaded", 4),
        ("added", 26),
        ("added kernel", 11),
        ("compared", 0),
        ("added operator", 1),
        ("added reloaded", 28),
    ],
)
def test_a_launch_runs_the_code_of_now(outputs, cell, result):
    assert f"result {result}\n" in outputs[cell], outputs[cell]


def test_a_bad_argument_shows_none_of_our_lines(outputs):
    assert "must be a list" in outputs["bad argument"]
    assert f"cthreads{os.sep}" not in outputs["bad argument"]


def test_a_fault_shows_the_cells_line(outputs):
    assert "return v // 0" in outputs["fault"]
    assert outputs["vectorized fault"].count("File ") == 1
    assert "1 // v" in outputs["vectorized fault"]


@pytest.mark.parametrize(
    ("cell", "lines"),
    [("typo", ["gpu(typo, [0])", "x[0] = lenn(x)", "mean `len`"]), ("timed typo", ["x[0] = oops"])],
)
def test_a_compile_error_shows_the_users_lines_and_none_of_ours(outputs, cell, lines):
    assert all(line in outputs[cell] for line in [*lines, "is not defined"]), outputs[cell]
    assert f"cthreads{os.sep}" not in outputs[cell], outputs[cell]
