"""The plain Python side, against NumPy and against results worked out by hand."""

import itertools
import operator
import textwrap

import numpy as np
import pytest

from tests.fuzz.case import HEADER, Case, Fault
from tests.fuzz.fixed import INTEGERS, LIMITS, Number, Undecided, promote
from tests.fuzz.oracle import expect


@pytest.mark.parametrize("type_", INTEGERS[1:])
@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "floordiv", "mod", "lshift", "rshift", "xor"]
)
def test_integers_agree_with_numpy(type_, name):
    function, (low, high) = getattr(operator, name), LIMITS[type_]
    values = [v for v in (low, low + 1, -7, -1, 1, 3, 8, 64, high - 1, high) if v >= low and v]
    for x, y in itertools.product(values, repeat=2):
        with np.errstate(all="ignore"):
            wanted = function(np.array([x], type_), np.array([y], type_)).item()
        assert function(Number(type_, x), Number(type_, y)).value == wanted, (x, y)


@pytest.mark.parametrize(
    "a, b, result",
    [
        ("int", "uint8", "uint8"),
        ("int32", "uint32", "int64"),
        ("int64", "uint64", "float64"),
        ("int32", "float32", "float32"),
        ("int16", "float", "float32"),
        ("int64", "float", "float64"),
        ("bool", "float", "float"),
    ],
)
def test_promotion(a, b, result):
    assert promote(a, b) == promote(b, a) == result


def outcome(body):
    kernel = "def kernel(out: list[int]) -> None:\n    i = GlobalIdx.x\n"
    launch = "BLOCK = GRID = (4, 1, 1)\narguments = lambda: [[0] * 4]\n"
    body = textwrap.indent(textwrap.dedent(body), "    ")
    return expect(Case(f"{HEADER}{kernel}{body}\n{launch}"))


def test_shared_arrays_go_in_lockstep():
    scan = """
        s = shared(np.int32, 4)
        s[i] = i + 1
        for d in (1, 2):
            if i >= d:
                s[i] += s[i - d]
        out[i] = s[i]
    """
    assert outcome(scan).arrays[0].tolist() == list(itertools.accumulate([1, 2, 3, 4]))


def test_the_lowest_faulting_invocation_is_named():
    line = HEADER.count("\n") + 4
    body = "v = out[i + 1] if i == 3 else 0\nv = 6 // (i - 2)"
    assert outcome(body).faults == (Fault("ZeroDivisionError", (line,), (2, 0, 0)),)


@pytest.mark.parametrize(
    "body", ["out[i] = out[i - 1]", "out[0] = i", "s = shared(int, 1)\ns[0] = i"]
)
def test_races_are_not_judged(body):
    with pytest.raises(Undecided, match="race"):
        outcome(body)
