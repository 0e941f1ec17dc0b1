"""The benchmarks of whole functions run, and NPBench's notices a result that is not NumPy's."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.functions.__main__ import CASES
from benchmarks.gradients import __main__ as gradients
from benchmarks.npbench import chart
from benchmarks.npbench.programs import Program
from benchmarks.npbench.timing import is_chaotic, run_numpy
from benchmarks.timing import Plan

pytestmark = pytest.mark.needs("float64", "int64")
ROOT = Path(__file__).parents[1]


@pytest.fixture
def checkout(tmp_path):
    """One program of our own, laid out as NPBench's are."""
    folder = tmp_path / "npbench" / "benchmarks" / "double"
    folder.mkdir(parents=True)
    (folder / "double.py").write_text("import numpy\ndef make(N): return numpy.arange(1.0, N)\n")
    (folder / "double_numpy.py").write_text("def kernel(x):\n    x *= 2\n    return x[0]\n")
    info = {
        "relative_path": "double",
        "module_name": "double",
        "func_name": "kernel",
        "parameters": {"S": {"N": 9}},
        "init": {"func_name": "make", "input_args": ["N"], "output_args": ["x"]},
        "input_args": ["x"],
    }
    (tmp_path / "bench_info").mkdir()
    (tmp_path / "bench_info" / "double.json").write_text(json.dumps({"benchmark": info}))
    return tmp_path


@pytest.mark.parametrize("case", ["reductions", "steps", "calls"])
def test_a_case_matches_numpy_and_is_judged(case, capsys):
    CASES[case](Plan(quick=True))
    assert " at " in capsys.readouterr().out


@pytest.mark.parametrize("case", ["memory", pytest.param("speed", marks=pytest.mark.thorough)])
def test_the_gradients_run_and_are_judged(case, capsys):
    gradients.CASES[case](Plan(quick=True))
    assert " at most " in capsys.readouterr().out


def test_a_checkouts_program_is_checked_and_timed(checkout):
    record = checkout / "figures.json"
    options = [str(checkout), "--preset", "S", "--json", str(record), "--peers"]
    subprocess.run([sys.executable, "-m", "benchmarks.npbench", *options], cwd=ROOT, check=True)
    row = json.loads(record.read_text())["rows"]["double"]
    assert {side: set(figures) for side, figures in row.items()} == {
        "numpy": {"seconds", "chaotic"},
        "cthreads": {"first", "seconds"},
    }
    (axes,) = chart.draw(json.loads(record.read_text())).axes
    speed_up = row["numpy"]["seconds"] / row["cthreads"]["seconds"]
    assert axes.collections[0].get_offsets().tolist() == [[speed_up, 0]]


@pytest.mark.parametrize("got", [np.ones(3) * 1.001, np.ones(3, np.float32), np.ones((1, 3))])
def test_another_value_dtype_or_shape_is_wrong(checkout, got):
    assert "value 0" in Program(checkout, "double").difference([got], [np.ones(3)])


@pytest.mark.parametrize(("rate", "expected"), [(2.5, False), (4.0, True)])
def test_chaos_is_told_from_a_wrong_result(checkout, rate, expected):
    source = f"""def kernel(x):
    x /= 9
    for _ in range(200):
        x[:] = {rate} * x * (1 - x)
"""
    (checkout / "npbench" / "benchmarks" / "double" / "double_numpy.py").write_text(source)
    assert is_chaotic(run_numpy(Program(checkout, "double"), "S")) is expected
