"""The notebook runs in a real Jupyter kernel, where its own assertions compare it with NumPy."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "examples" / "tour.ipynb"


@pytest.mark.needs(max_workgroup_invocations=256)
def test_it_runs_and_shows_a_picture_a_profile_and_an_inspection(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert any("graph" in output.get("text", "") for output in outputs)
    assert "kernel.entry" in outputs[-1].data["text/html"]
    assert not any("GpuWarning" in output.get("text", "") for output in outputs)
