"""Runs each lit test as a pytest test. `lit tests/lit` runs them directly."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from cthreads import ir
from cthreads.passes import PASSES

ROOT = Path(__file__).parent
TESTS = sorted(path for path in ROOT.glob("*/*") if path.suffix in (".mlir", ".py", ".test"))


@pytest.fixture(scope="module")
def lit():
    """The command that runs lit. Where processes can fork, it and its tools start that way."""
    if not hasattr(os, "fork"):
        yield [sys.executable, "-c", "from lit.main import main; main()"]
        return
    with TemporaryDirectory() as folder:  # pytest's own can be too long for a socket's address
        command = [sys.executable, ROOT / "fork_server.py", folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            assert server.stdout.readline()
            yield [f"{folder}/lit", f"-Dcommands={folder}"]


def run_lit(lit, path, output):
    command = [*lit, "-v", "-j1", path, f"-Doutput={output}"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("path", TESTS, ids=lambda path: str(path.relative_to(ROOT)))
def test_lit(lit, path, tmp_path):
    done = run_lit(lit, path, tmp_path)
    assert done.returncode == 0 and "Passed: 1" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize(
    "command, message",
    [
        ("cthreads-opt %s -p no-such-pass", "error: "),
        ("cthreads-opt %s | filecheck %s", "absent"),
        ("not cthreads-opt %s", "builtin.module"),
    ],
)
def test_a_wrong_lit_test_fails(lit, tmp_path, command, message):
    shutil.copy(ROOT / "lit.cfg.py", tmp_path)
    text = f"// RUN: {command}\n// CHECK: absent\nbuiltin.module {{}}\n"
    (tmp_path / "wrong.mlir").write_text(text)
    done = run_lit(lit, tmp_path / "wrong.mlir", tmp_path / "output")
    assert done.returncode == 1 and "Failed: 1" in done.stdout and message in done.stdout


def test_every_pass_runs_first_in_some_mlir_test():
    text = "".join(path.read_text(encoding="utf-8") for path in TESTS if path.suffix == ".mlir")
    tested = set(re.findall(r"RUN:.*?(?:-p|%\{opt\}) '?([\w-]+)", text))
    assert set(PASSES) - tested == set()


def verifier_messages():
    """A pattern for each message that is passed to `malformed`. Its fields match any text."""
    for path in Path(ir.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "malformed":
                (message,) = node.args
                parts = message.values if isinstance(message, ast.JoinedStr) else [message]
                yield "".join(
                    ".+" if isinstance(part, ast.FormattedValue) else re.escape(part.value)
                    for part in parts
                )


def test_every_verifier_message_is_an_expected_error():
    text = "".join(path.read_text(encoding="utf-8") for path in TESTS)
    expected = "\n".join(re.findall(r"expected-error[^{\n]*\{\{(.*)\}\}", text))
    patterns = list(verifier_messages())
    assert patterns
    assert [pattern for pattern in patterns if not re.search(pattern, expected)] == []
