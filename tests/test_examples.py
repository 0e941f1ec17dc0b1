"""Each example runs, and its own comparison with NumPy can fail."""

import importlib
from pathlib import Path
from types import SimpleNamespace

import pytest

from cthreads import gpu

EXAMPLES = sorted(path.stem for path in (Path(__file__).parents[1] / "examples").glob("[a-z]*.py"))
NEEDS = {
    "black_scholes": pytest.mark.needs(max_bindings=6),
    "lennard_jones": pytest.mark.needs(max_bindings=6),
    "mandelbrot": pytest.mark.needs(max_workgroup_invocations=256),
    "nbody": pytest.mark.needs(max_bindings=5, max_workgroup_invocations=256),
    "stencil": pytest.mark.needs(max_workgroup_invocations=256),
}


@pytest.fixture(params=[pytest.param(name, marks=NEEDS.get(name, ())) for name in EXAMPLES])
def example(request):
    return importlib.import_module(f"examples.{request.param}")


@pytest.mark.filterwarnings("error")
def test_it_matches_numpy(example, capsys):
    example.main()
    assert f"matches NumPy on {gpu.device_name()}" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore")
def test_it_notices_kernels_that_did_not_run(example, monkeypatch):
    job = SimpleNamespace(join=lambda download=True: None)
    if hasattr(example, "value_and_grad"):
        monkeypatch.setattr(example, "value_and_grad", lambda f: lambda x, *rest: (0, 0 * x))
    else:
        monkeypatch.setattr(example, "gpu", lambda *arguments, **options: job)
    with pytest.raises(AssertionError):
        example.main()
