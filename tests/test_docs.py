"""The documentation's Python runs, and its links lead somewhere.

A page's ```python blocks run in order as one program. They go into a real file, because the
compiler reads a kernel's source from there. A fragment that cannot run is fenced as ```py.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *ROOT.glob("benchmarks/*.md")]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
LARGE_BLOCKS = pytest.mark.needs(max_workgroup_invocations=256)
NUMPY_DEFAULTS = pytest.mark.needs("float64", "int64", max_bindings=8)
LATTICE = pytest.mark.needs(max_bindings=10)
NEEDS = {
    "algorithms": pytest.mark.needs("int64", max_bindings=8),
    "devices": pytest.mark.needs(import_alignment=1),
    "errors": pytest.mark.needs(max_bindings=5),
    "math": pytest.mark.needs("float64"),
    "subgroups": pytest.mark.needs("subgroupArithmetic"),
    "tools": pytest.mark.needs(max_bindings=5, max_workgroup_invocations=256),
    **dict.fromkeys(["README", "functions", "quickstart"], NUMPY_DEFAULTS),
    **dict.fromkeys(["concepts", "moving", "sync"], LARGE_BLOCKS),
    **dict.fromkeys(["distributed", "gauge-fields", "lattice", "multigrid", "pyqcu"], LATTICE),
}


def name_of(page):
    return str(page.relative_to(ROOT))


def program_of(page):
    """The page with all but its Python blanked, so that a traceback gives the page's lines."""
    text = page.read_text(encoding="utf-8")
    lines = [""] * (text.count("\n") + 1)
    for block in FENCE.finditer(text):
        if block[2] == "python":
            for at, line in enumerate(block[3].splitlines(), text.count("\n", 0, block.start(3))):
                lines[at] = line.removeprefix(block[1])
    return "\n".join(lines)


PROGRAMS = [
    pytest.param(page, marks=NEEDS.get(page.stem, ())) for page in PAGES if program_of(page).strip()
]


@pytest.mark.parametrize("page", PROGRAMS, ids=name_of)
def test_the_python_blocks_run(page, tmp_path):
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(program_of(page), encoding="utf-8")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "GpuWarning" not in done.stderr


def test_the_readme_has_python_to_run():
    program = program_of(ROOT / "README.md")
    assert "@jit" in program and "gpu(" in program


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_within_the_project_exist(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
