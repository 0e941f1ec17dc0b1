"""A plan means what its flags mean, in any of its three languages and however it was saved."""

import sys
from pathlib import Path

import pytest

from tests.bench.saving import SAVINGS

PLANS = {
    "plan.toml": """\
schema_version = 1
reps = 3
label = "no"
[[benchmarks]]
bench = "scan-sweep"
ns = [10, 2_000]
[[benchmarks]]
bench = "transfer"
size-kib = 8
reps = 2
p99 = true
""",
    "plan.yaml": """\
reps: 3
label: no
benchmarks:
  - bench: scan-sweep
    ns: 10, 2000
  - {bench: transfer, size_kib: 8, reps: 2, p99: true}
""",
    "plan.json": """\
{"reps": 3, "label": "no", "benchmarks": [
  {"bench": "scan-sweep", "ns": ["10", 2e3]},
  {"bench": "transfer", "size_kib": 8, "reps": 2, "p99": true}
]}
""",
}
SCAN = '[[benchmarks]]\nbench = "scan"\n'


@pytest.mark.parametrize("name", PLANS)
def test_a_plan_gives_the_records_of_its_flags(cthreads, measured, name):
    expected = cthreads("bench scan-sweep --ns 10,2000 --reps 3 --label no --json").records
    expected += cthreads("bench transfer --size-kib 8 --reps 2 --p99 --label no --json").records
    assert len(expected) == 3
    for saving, save in SAVINGS.items():
        Path(name).write_bytes(save(PLANS[name]))
        assert cthreads(f"bench run {name} --json").records == expected, saving


def test_flags_win_over_the_plan(cthreads, measured):
    Path("plan.toml").write_text(PLANS["plan.toml"])
    records = cthreads("bench run --reps 7 plan.toml --label mine --json").records
    assert [(record["reps"], record["label"]) for record in records] == [(7, "mine")] * 3


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.toml", SCAN * 2 + "itres = 5", "2 (scan): unknown key 'itres': did you mean 'iters'?"),
        ("p.toml", "rep = 5\n" + SCAN, "unknown key 'rep'"),
        ("p.toml", SCAN.replace("scan", "scam"), "unknown bench 'scam'"),
        ("p.toml", SCAN * 2 + "n = 2147483647", "2 (scan): n 2147483647: needs an array"),
        ("p.toml", SCAN + "n = 1.5", "n: 1.5 is not a whole number"),
        ("p.toml", SCAN + "n = true", "n: True is not a whole number"),
        ("p.toml", SCAN + "n = [1, 2]", "n: [1, 2] is not a whole number"),
        ("p.toml", SCAN + "p99 = 1", "p99 must be true or false"),
        ("p.toml", SCAN + "n = ", "p.toml: Invalid value"),
        ("p.toml", "schema_version = 2\n" + SCAN, "schema_version is 2"),
        ("p.toml", "", "needs a list named 'benchmarks'"),
        pytest.param("p.toml", "#" * (1 << 21), "is larger than", id="long"),
        ("p.toml", "\n# caf\xe9", "line 2: this is not UTF-8"),
        ("p.yaml", "benchmarks: [{bench: scan, n: 010}]", "n: '010' is not"),
        ("p.yaml", "benchmarks: [{bench: scan, n: 1, n: 2}]", "'n' is given twice"),
        ("p.yaml", "benchmarks: [{bench: scan-sweep, n: 1, ns: 2}]", "given twice"),
        ("p.yaml", "benchmarks: [{bench: scan-sweep, ns: []}]", "ns: needs at least one"),
        ("p.yaml", "benchmarks: [scan]", "benchmark 1: a benchmark must be a table"),
        ("p.yaml", "benchmarks:\n  - [", "line 2"),
        ("p.json", '{"benchmarks": [{"n": 1}]}', "needs a key 'bench'"),
        ("p.json", '{"reps": 1, "reps": 2}', "'reps' is given twice"),
        pytest.param("p.json", "[" * 100_000, "p.json: ", id="deep"),
        ("p.ini", SCAN, "must end in one of .toml"),
    ],
)
def test_a_bad_plan_is_refused_before_any_work(cthreads, measured, name, text, message):
    Path(name).write_text(text, encoding="latin-1")
    done = cthreads(f"bench run {name}")
    assert (done.status, done.out, measured) == (1, "", [])
    assert message in done.err


def test_a_plan_is_not_written_over(cthreads, measured):
    Path("plan.json").write_text(PLANS["plan.json"])
    assert cthreads("bench run plan.json -o ./plan.json").status == 1
    assert Path("plan.json").read_text() == PLANS["plan.json"]


def test_yaml_names_its_extra(cthreads, monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    Path("plan.yaml").write_text(PLANS["plan.yaml"])
    done = cthreads("bench run plan.yaml")
    assert done.status == 1 and "extra [lab]" in done.err
