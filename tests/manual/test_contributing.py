"""The contributor's guide is carried out, word for word, in a copy of the package."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "contributing.md").read_text(encoding="utf-8")
STEP = re.compile(r"`([\w/.-]+)`:\n\n```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def edit(path, diff):
    """`...` parts the hunks, and each is found by its old text."""
    text = path.read_text(encoding="utf-8")
    for hunk in diff.split("\n...\n"):
        old, new = (
            "\n".join(line[1:] for line in hunk.splitlines() if line[0] in kept)
            for kept in (" -", " +")
        )
        assert text.count(old) == 1, f"the guide expects this once in {path.name}:\n{old}"
        text = text.replace(old, new)
    path.write_text(text, encoding="utf-8")


def carry_out(copy):
    shutil.copytree(ROOT / "cthreads", copy / "cthreads")
    (copy / "tests" / "lit").mkdir(parents=True)
    for name in ("pyproject.toml", "tests/conftest.py", "tests/lit/lit.cfg.py"):
        shutil.copy(ROOT / name, copy / name)
    steps = STEP.findall(PAGE)
    assert len(steps) == len(re.findall(r"^```(?:py|diff|mlir)$", PAGE, re.MULTILINE))
    for name, language, body in steps:
        if language == "diff":
            edit(copy / name, body)
        else:
            (copy / name).parent.mkdir(exist_ok=True)
            with (copy / name).open("x", encoding="utf-8") as file:
                file.write(body)


def test_the_guides_own_tests_pass_after_its_edits(tmp_path, pytestconfig):
    carry_out(tmp_path)
    lit, pytest = map(shlex.split, re.findall(r"^(?:lit|pytest) .*", PAGE, re.MULTILINE))
    if pytestconfig.getoption("--no-validation-layer"):
        pytest.append("--no-validation-layer")
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": search, "PYTHONPATH": str(tmp_path)}
    for command, success in [(lit, "Passed: 2"), (pytest, "2 passed")]:
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0 and success in done.stdout, done.stdout + done.stderr
