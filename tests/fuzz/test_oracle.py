"""The plain Python side, against NumPy and against results worked out by hand."""

import itertools
import operator
import textwrap

import numpy as np
import pytest

from tests.fuzz.case import HEADER, Case, Fault
from tests.fuzz.fixed import INTEGERS, LIMITS, Number, Undecided, promote
from tests.fuzz.oracle import expect
from tests.fuzz.samples import data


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
        ("float16", "float", "float16"),
        ("float16", "int16", "float32"),
        ("complex", "float16", "complex64"),
        ("complex", "int32", "complex64"),
        ("complex64", "float64", "complex128"),
    ],
)
def test_promotion(a, b, result):
    assert promote(a, b) == promote(b, a) == result


def outcome(body, parameters="out: list[int]", arguments="[0] * 4", size=4, classes=""):
    kernel = f"def kernel({parameters}) -> None:\n    i = GlobalIdx.x\n"
    launch = f"BLOCK = GRID = ({size}, 1, 1)\narguments = lambda: [{arguments}]\n"
    body = textwrap.indent(textwrap.dedent(body), "    ")
    return expect(Case(f"{HEADER}{classes}{kernel}{body}\n{launch}"), lanes=4)


@pytest.mark.parametrize(
    "type_, is_delicate, expression",
    [
        ("float64", True, "x - np.float32(x) + np.float16(y)"),
        ("float32", True, "np.float32(np.float16(x)) / y"),
        ("float16", True, "x * y - x / y"),
        ("int64", True, "np.int64(np.float32(x) == y) + np.int64(np.float32(x >> 1))"),
        ("complex128", True, "np.complex64(x) - y.conjugate() + x.imag"),
        ("complex64", False, "x * y - x"),
    ],
)
def test_floats_agree_with_numpy(type_, is_delicate, expression):
    arrays = [data(type_, (200,), seed, "dense", is_delicate) for seed in (1, 2)]
    with np.errstate(all="ignore"):
        wanted = [eval(expression, {"np": np, "x": x, "y": y}) for x, y in zip(*arrays)]
    found = outcome(
        f"x, y = a[i], b[i]\na[i] = {expression}",
        f"a: NDArray[np.{type_}], b: NDArray[np.{type_}]",
        ", ".join(f"data({type_!r}, (200,), {seed}, 'dense', {is_delicate})" for seed in (1, 2)),
        size=200,
    )
    np.testing.assert_array_equal(found.columns["a"], np.array(wanted, type_))


@pytest.mark.parametrize("expression", ["z * 0", "-2.0 * z", "z / -0.0", "z / -0.5", "1 - z"])
def test_a_real_operand_is_made_complex_as_in_numpy(expression):
    parts = ("0.0", "-0.0", "3.0", "-np.inf", "np.nan")
    given = f"np.complex64([{', '.join(f'complex({x}, {y})' for x in parts for y in parts)}])"
    with np.errstate(all="ignore"):
        wanted = [complex(eval(expression, {"z": z})) for z in eval(given)]
    found = outcome(f"z = a[i]\na[i] = {expression}", "a: NDArray[np.complex64]", given, size=25)
    assert repr(found.columns["a"].tolist()) == repr(wanted)


def test_delicate_numbers_tell_one_rounding_from_two():
    x = data("float64", (400,), 0, is_delicate=True)
    with np.errstate(over="ignore"):
        twice = x.astype(np.float32).astype(np.float16)
        assert np.sum((x.astype(np.float16) != twice) & (x == x)) >= 10


@pytest.mark.parametrize("factor, is_exact", [(0.5, True), (0.3, False)])
def test_a_rounded_product_may_fuse_by_way_of_memory(factor, is_exact):
    body = f"b = local(float, 1)\nb[0] = out[i] * np.float32({factor})\nout[i] = 1 - b[0]"
    assert outcome(body, "out: list[float]", "[7.0] * 4").is_exact == is_exact


def test_a_name_keeps_the_struct_that_it_was_given():
    body = "old = items[i]\nold.x += i\nitems[i] = Pair(old.y, old.x)\nitems[i].x -= old.x"
    classes = "@Threadable\nclass Pair:\n    x: int\n    y: int\n"
    found = outcome(body, "items: list[Pair]", "[Pair(1, 9) for _ in range(4)]", classes=classes)
    assert found.columns["items.x"].tolist() == [8, 7, 6, 5]
    assert found.columns["items.y"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "body, wanted",
    [
        ("out[i] = subgroup.inclusive_sum(i)", [0, 1, 3, 6, 4, 9]),
        ("if i != 1:\n    out[i] = subgroup.exclusive_sum(i + 1)", [0, 0, 1, 4, 0, 5]),
        ("out[i] = subgroup.shuffle(i, subgroup.lane - 1)", [3, 0, 1, 2, 4, 4]),
        ("if i == 3:\n    return\nout[i] = subgroup.max(i)", [2, 2, 2, 0, 5, 5]),
        ("out[i] = int(subgroup.ballot(i % 3 == 0))", [9, 9, 9, 9, 0, 0]),
        ("out[i] = int(subgroup.any(0 < i < np.int8(3)))", [1, 1, 1, 1, 0, 0]),
        ("atomic.max(out, i % 2, i)", [4, 5, 0, 0, 0, 0]),
        ("atomic.add(out, 0, atomic.add(out, 1, 1))", [15, 6, 0, 0, 0, 0]),
    ],
)
def test_atomics_and_subgroups_of_four(body, wanted):
    assert outcome(body, arguments="[0] * 6", size=6).columns["out"].tolist() == wanted


@pytest.mark.parametrize(
    "body",
    [
        "atomic.exchange(out, 0, i)",
        "atomic.add(out, 0, 16777216.0 if i == 1 else 1.0)",
        "out[i] = subgroup.sum(16777216.0 if i == 1 else 1.0)",
        "out[i] = subgroup.min(0.0 if i else -0.0)",
    ],
)
def test_what_hangs_on_an_order_is_not_judged(body):
    with pytest.raises(Undecided, match=r"order|either zero"):
        outcome(body, "out: list[float]", "[0.0] * 4")


def test_shared_arrays_go_in_lockstep():
    scan = """
        s = shared(np.int32, 4)
        s[i] = i + 1
        for d in (1, 2):
            if i >= d:
                s[i] += s[i - d]
        out[i] = s[i]
    """
    assert outcome(scan).columns["out"].tolist() == list(itertools.accumulate([1, 2, 3, 4]))


def test_the_lowest_faulting_invocation_is_named():
    line = HEADER.count("\n") + 4
    body = "v = out[i + 1] if i == 3 else 0\nv = 6 // (i - 2)"
    assert outcome(body).faults == (Fault("ZeroDivisionError", (line,), (2, 0, 0)),)


@pytest.mark.parametrize(
    "body",
    [
        "out[i] = out[i - 1]",
        "out[0] = i",
        "s = shared(int, 1)\ns[0] = i",
        "atomic.add(out, 0, out[i])",
    ],
)
def test_races_are_not_judged(body):
    with pytest.raises(Undecided, match="race"):
        outcome(body)
