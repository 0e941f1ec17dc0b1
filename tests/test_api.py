"""The public surface is deliberate: docs/api.md lists exactly what `__all__` does."""

import importlib
import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"^## `([\w.]+)`\n(.*?)(?=^## )", PAGE, re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize(
    "module",
    [
        f"cthreads{part}"
        for part in ",.gpu,.sync,.files,.autodiff,.algorithms,.algorithms.random,.lattice".split(
            ","
        )
    ],
)
def test_the_reference_lists_every_public_name(module):
    first_cells = re.findall(r"^\| (`.*?) \|", SECTIONS[module], re.MULTILINE)
    listed = set(re.findall(r"`(\w+)`", " ".join(first_cells)))
    listed |= {"CThreadsGPUError"} if module == "cthreads.gpu" else set()
    assert listed == set(importlib.import_module(module).__all__)
