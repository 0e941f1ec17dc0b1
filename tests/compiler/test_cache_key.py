"""The disk cache's keys change with the versions of what the compiler runs on."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import sys
sys.path.insert(0, sys.argv[1])
sys.version += sys.argv[2]
from cthreads.compiler import key_for
print(key_for("kernel"))
assert "numpy" not in sys.modules and "xdsl" not in sys.modules
"""


def key_with(folder, python=""):
    return subprocess.check_output([sys.executable, "-c", PROGRAM, os.fspath(folder), python])


def test_another_python_has_other_keys(tmp_path):
    assert key_with(tmp_path) == key_with(tmp_path) != key_with(tmp_path, "+")


@pytest.mark.parametrize("package", ["numpy", "xdsl"])
def test_an_upgraded_package_has_other_keys(tmp_path, package):
    (tmp_path / package).mkdir()
    (tmp_path / package / "__init__.py").touch()
    (metadata := tmp_path / f"{package}-1.0.dist-info").mkdir()
    before = key_with(tmp_path)
    metadata.rename(tmp_path / f"{package}-1.1.dist-info")
    assert key_with(tmp_path) != before
