"""Random tables in which each cell reads others, filled in every direction and shape."""

import random
from collections import Counter

import pytest

from cthreads.ir.analysis import dependences
from cthreads.passes.program import skew_loops
from tests.fuzz.compare import Checks, Mismatch
from tests.fuzz.function_case import HEADER
from tests.fuzz.machine import Machine
from tests.fuzz.subjects import FUNCTIONS

ROWS = ("range(2, n - 2)", "range(n - 3, 1, -1)")
COLUMNS = (
    *("range(2, m - 2)", "range(m - 3, 1, -1)"),
    *("range(2, i)", "range(i, m - 2)", "range(i - 1, 1, -1)", "range(m - 3, i, -1)"),
)
TERMS = (
    *["t[i + {0}, j + {1}]"] * 6,
    *("t[j, j]", "t[j, i]", "t[i, :j].sum()", "t[:i, j].max()", "v[i + {0}]", "v[j]", "w[i]"),
)
ENDS = ("pass", "pass", "v[i] = t[i + {0}, 2] % 7", "t[i, i] += v[i + {0}]", "t[i, 1] = t[i, -3]")


def table_source(seed):
    rng = random.Random(seed)

    def pick(options):
        return rng.choice(options).format(rng.randint(-1, 1), rng.randint(-2, 2))

    limits = {"launch_cost": rng.choice((0.0, 99.0)), "wide_row": rng.choice((1.0, 99.0))}
    return f"""{HEADER}
def function(t, v, w):
    n, m = t.shape
    for i in {pick(ROWS)}:
        {pick(ENDS)}
        for j in {pick(COLUMNS)}:
            t[i, j] = (t[i, j - {rng.choice((-1, 1))}] + 3 * {pick(TERMS)} + {pick(TERMS)}) % 101
        {pick(ENDS)}
LIMITS = {limits | {"piece_cost": 500.0, "full_grid": 64.0}}
WORKGROUP = 4
CALLS = [(21, {rng.choice((22, 30))})]
def arguments(n, m):
    return [whole_numbers("int32", shape, k) for k, shape in enumerate([(n, m), (m,), (n,)])]
"""


@pytest.fixture
def skews(monkeypatch):
    """Counts the wavefronts that are made, by their skews."""
    counts, make = Counter(), skew_loops._make_wavefront

    def counting(b, table, skew):
        counts[skew] += 1
        make(b, table, skew)

    monkeypatch.setattr(skew_loops, "_make_wavefront", counting)
    return counts


def check_tables(seeds):
    for seed in seeds:
        checks = Checks(Machine(), every_pass=False)
        FUNCTIONS.check(*FUNCTIONS.of_text(table_source(seed), checks.machine), checks)


MANY = [pytest.param(range(k, k + 80), marks=pytest.mark.thorough) for k in range(12, 412, 80)]


@pytest.mark.parametrize("seeds", [range(12), *MANY])
def test_a_table_is_filled_as_python_fills_it(seeds, skews):
    check_tables(seeds)
    assert skews[1] and skews[2]


def test_a_wavefront_that_breaks_a_dependence_is_caught(monkeypatch):
    monkeypatch.setattr(dependences.Dependences, "follow_time", lambda *_: True)
    with pytest.raises(Mismatch):
        check_tables(range(12))
