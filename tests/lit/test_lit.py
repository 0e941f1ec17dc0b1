"""Runs each lit test as a pytest test. `lit tests/lit` runs them directly."""

import subprocess
import sys
from pathlib import Path

import pytest

from cthreads.passes import PASSES

ROOT = Path(__file__).parent
TESTS = sorted(path for path in ROOT.glob("*/*") if path.suffix in (".mlir", ".py", ".test"))


@pytest.mark.parametrize("path", TESTS, ids=lambda path: str(path.relative_to(ROOT)))
def test_lit(path, tmp_path):
    command = [sys.executable, "-c", "from lit.main import main; main()", "-v", "-j1", str(path)]
    done = subprocess.run([*command, f"-Doutput={tmp_path}"], capture_output=True, text=True)
    assert done.returncode == 0 and "Passed: 1" in done.stdout, done.stdout + done.stderr


def test_every_pass_has_a_lit_test():
    tested = {path.stem for path in TESTS if path.parent.name == "passes"}
    tested |= {f"print-{path.stem}" for path in TESTS if path.parent.name == "analysis"}
    assert set(PASSES) <= tested
