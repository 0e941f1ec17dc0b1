"""Run-time faults and printed output."""

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads.gpu import GlobalIdx, Gpu, gpu

UNBOUND = "`k` has no value, because its loop did not run"


def fetch(values, k):
    return values[k]


@pytest.mark.needs(max_bindings=5)
def test_a_fault_names_the_calls_the_invocation_and_the_values(run):
    @Gpu
    def gather(x: list[int], where: list[int], out: list[int]) -> None:
        i = GlobalIdx.x
        if i < len(out):
            out[i] = fetch(x, where[i])

    where = [0] * 500
    where[133], where[134], where[400] = -9, 7, 8
    with pytest.raises(IndexError) as caught:
        run(gather, [1, 2, 3], where, [0] * 500)
    first = fetch.__code__.co_firstlineno
    assert str(caught.value).splitlines() == [
        "index -9 is out of range for x of length 3",
        "in kernel gather, invocation 133",
        f'  File "{__file__}", line {first + 10}, in gather',
        "    out[i] = fetch(x, where[i])",
        "             ^",
        f'  File "{__file__}", line {first + 1}, in fetch',
        "    return values[k]",
        "           ^",
    ]


def test_a_fault_in_two_dimensions(run):
    @Gpu(block=(8, 8))
    def divide(out: NDArray[np.int32]) -> None:
        out[GlobalIdx.y, GlobalIdx.x] = 1 // (GlobalIdx.x - 3 or GlobalIdx.y - 9)

    with pytest.raises(ZeroDivisionError, match=r"invocation \(3, 9, 0\)"):
        run(divide, np.zeros((16, 16), np.int32), grid=(16, 16))


@pytest.mark.parametrize(
    ("statement", "error", "text"),
    [
        ("assert v < 0", AssertionError, "assertion failed"),
        ("assert v < 0, 'too {big}'", AssertionError, "too {big}"),
        ("assert v < 0, f'v is {v:03d}, half {v / 2}'", AssertionError, "v is 005, half 2.5"),
        ("raise ValueError('x')", ValueError, "x"),
        ("raise KeyError(v)", KeyError, "5"),
        ("raise NotImplementedError", NotImplementedError, "in kernel kernel, invocation 0"),
        ("for k in range(v, 0): pass\nout[0] = k", UnboundLocalError, UNBOUND),
        ("out[0] = CODES[v]", KeyError, "5"),
        ("a, b = out", ValueError, "expected 2 values to unpack, got 1"),
        (
            "out[0] = min(out[v:v] if False else range(v, v))",
            ValueError,
            "min() of an empty sequence",
        ),
    ],
)
def test_kernels_raise_pythons_exceptions(run, kernel_from, statement, error, text):
    out = [0]
    with pytest.raises(error) as caught:
        run(
            kernel_from("v: int, out: list[int]", f"out[0] = 1\n{statement}", "CODES = {1: 2}"),
            5,
            out,
        )
    assert type(caught.value) is error
    assert str(caught.value).splitlines()[0] == text
    assert statement.splitlines()[-1] in str(caught.value)
    assert out == [0]


def test_an_assertions_message_is_evaluated_only_on_failure(run, kernel_from):
    out = [0]
    run(kernel_from("out: list[int]", "assert out[0] == 0, f'{out[9]}'\nout[0] = 1"), out)
    assert out == [1]


def test_a_fault_ends_a_loop_that_would_never_end(run, kernel_from):
    kernel = kernel_from("x: list[int]", "k = 0\nwhile x[k] != 7:\n    k += 1")
    with pytest.raises(IndexError, match="index 3 "):
        run(kernel, [1, 2, 3])


def test_unchecked_kernels_keep_negative_indices_and_drop_assertions():
    @Gpu(checks=False)
    def last(k: int, x: list[int]) -> None:
        assert k > 0
        if GlobalIdx.x == 0:
            x[0] = x[k]

    x = [1, 2, 3]
    gpu(last, -1, x).join()
    assert x == [3, 2, 3]


@pytest.mark.needs("int64")
def test_print_shows_what_python_would(run, capsys):
    @Gpu
    def show(x: NDArray[np.float32], big: np.int64, z: complex) -> None:
        i = GlobalIdx.x
        if i < 3:
            print(i, x[i], i == 1, (i, 0.5), None, sep=" | ", end=";\n")
            print(f"{{{big + i:#x}}} {x[i]:8.3f} {z * i} {i = } größe")

    x = np.array([0.1, -np.inf, 1e20], np.float32)
    run(show, x, np.int64(2**40), 1 + 2j)
    want = ""
    for i, v in enumerate([0.1, -np.inf, 1e20]):
        want += f"{i} | {v} | {i == 1} | {(i, 0.5)} | None;\n"
        want += f"{{{2**40 + i:#x}}} {v:8.3f} {(1 + 2j) * i} {i = } größe\n"
    assert capsys.readouterr().out == want


def test_print_is_bounded_and_says_so(run, capsys):
    @Gpu
    def chatter(n: int) -> None:
        print(GlobalIdx.x)

    run(chatter, 100_000)
    *lines, notice = capsys.readouterr().out.splitlines()
    assert "cut short" in notice
    assert 50_000 < len(lines) == len(set(lines)) < 100_000


def test_output_before_a_fault_is_shown(run, kernel_from, capsys):
    with pytest.raises(IndexError):
        run(kernel_from("x: list[int]", "print('before')\nx[5] = 1\nprint('after')"), [0])
    assert capsys.readouterr().out == "before\n"
