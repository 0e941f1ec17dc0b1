"""`@Threadable` structs and structured dtypes keep Python's meaning, references included."""

import numpy as np
import pytest

from cthreads import Threadable
from cthreads.gpu import GlobalIdx, Gpu, GpuCompileError


@Threadable
class Vec:
    x: float
    y: float = 0.0

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)

    def __rmul__(self, scale):
        return Vec(scale * self.x, scale * self.y)

    @property
    def total(self):
        return self.x + self.y

    def flip(self):
        self.x, self.y = self.y, self.x


@Threadable
class Body:
    position: Vec
    velocity: Vec
    hits: int
    alive: bool


GRAVITY = Vec(0.0, -2.0)


def bodies():
    return [Body(Vec(k, 1.0), Vec(0.5, -k), k, k % 2 == 0) for k in range(64)]


def test_a_name_refers_to_the_list_element(agrees):
    @Gpu
    def step(dt: float, wind: Vec, items: list[Body]) -> None:
        body = items[GlobalIdx.x]
        body.velocity = body.velocity + dt * (GRAVITY + wind)
        body.position += dt * body.velocity
        if body.alive and body.position.y < 0:
            body.hits += 1
            body.position.flip()

    agrees(step, 0.5, Vec(1.0), bodies())


def test_changing_and_putting_back(agrees):
    @Gpu
    def step(items: list[Body]) -> None:
        i = GlobalIdx.x
        body = items[i]
        if i % 2:
            body.hits = -1
        items[i] = body

    agrees(step, bodies())


@pytest.mark.needs(max_bindings=5)
def test_locals_accumulate_and_are_chosen(agrees):
    def longer(a, b):
        if a.total > b.total:
            return a
        return b

    @Gpu
    def gather(items: list[Vec], out: list[Vec], equal: list[bool]) -> None:
        i = GlobalIdx.x
        total = Vec(0.0)
        for item in items:
            total = total + item
        fresh = Vec(y=1.0, x=i)
        alias = fresh
        alias.y += 1.0
        best = longer(total, fresh)
        out[i] = Vec(best.x, best.y)
        equal[i] = fresh == Vec(3.0, 2.0)

    agrees(gather, [Vec(k, 2 * k) for k in range(5)], [Vec(0.0) for _ in range(64)], [False] * 64)


@pytest.mark.parametrize(
    "swap",
    [
        "items[0], items[1] = items[1], items[0]",
        "first = items[0]\nitems[0] = items[1]\nitems[1] = first",
    ],
)
def test_swapping_elements(run, kernel_from, swap):
    kernel = kernel_from("items: list[P]", swap, "@Threadable\nclass P:\n    v: int")
    cls = kernel.__wrapped__.__globals__["P"]
    items = [cls(1), cls(2)]
    run(kernel, items)
    assert items == [cls(2), cls(1)]


def test_an_argument_is_written_back(agrees):
    @Gpu
    def count(body: Body) -> None:
        if GlobalIdx.x == 0:
            body.hits += 5
            body.position.y = 7.0

    agrees(count, bodies()[3])


@pytest.mark.parametrize(
    "body",
    [
        "p = P(1)\nitems[0] = p\np.v = 2",
        "p = P(1)\nfor k in range(2):\n    p.v += 1\n    items[k] = p",
        "p = items[0] if items[1].v else P(3)\np.v = 2",
    ],
)
def test_a_change_that_a_copy_would_miss_is_refused(run, kernel_from, body):
    kernel = kernel_from("items: list[P]", body, "@Threadable\nclass P:\n    v: int")
    cls = kernel.__wrapped__.__globals__["P"]
    with pytest.raises(GpuCompileError, match="share"):
        run(kernel, [cls(1), cls(2)])


@pytest.mark.parametrize("mass", ["float32", "float64"])
@pytest.mark.parametrize("align", [False, True])
def test_structured_dtypes(agrees, align, mass, needs):
    needs(mass)
    inner = np.dtype([("flag", "?"), ("z", "c8")], align=align)
    dtype = np.dtype([("id", "u1"), ("mass", mass), ("at", "f4", 3), ("more", inner)], align=align)

    @Gpu
    def update(rows: np.ndarray, copies: np.ndarray) -> None:
        i = GlobalIdx.x
        row = rows[i]
        row["mass"] += row["id"]
        row["at"][i % 3] = sum(row["at"]) + rows["at"][i, 0]
        rows["more"][i] = (i % 2 == 0, 1j * i)
        copies[i] = row

    rows = np.zeros(64, dtype)
    rows["id"], rows["at"] = np.arange(64), np.arange(192).reshape(64, 3)
    agrees(update, rows, np.zeros(64, dtype))


SPECIAL_METHODS = """
from typing import NamedTuple

class Key(NamedTuple):
    a: int
    b: int
    def __eq__(self, other): return self[0] == other[0]
    def __gt__(self, other): return self[1] > other[1]
    def __len__(self): return self.a

class Pair(NamedTuple):
    a: int
    b: int

@Threadable
class Count:
    n: int
    def __len__(self): return self.n
    def __eq__(self, other):
        return self.n % 2 == other % 2 if isinstance(other, int) else NotImplemented
    def __lt__(self, other): return self.n < other

@Threadable
class Flagged:
    n: int
    def __len__(self): return self.n
    def __bool__(self): return self.n == 0
"""


@pytest.mark.parametrize(
    "test",
    [
        *("Count(k)", "not Count(k)", "Key(k, 0)", "Flagged(k)"),
        *("Key(k, 1) != Key(k, k)", "Key(k, 1) == Key(1, k)", "(Key(k, 1),) != (Key(1, 2),)"),
        *("(k, 1) == Key(1, 2)", "(k, 1) != Key(1, 1)", "(0, 1) < Key(1, k)"),
        *("Pair(k, k) == Key(1, 2)", "Pair(k, k) < Key(1, 0)"),
        *("Count(k) != 3", "3 == Count(k)", "3 != Count(k)", "1 > Count(k)"),
        *("Count(k) == None", "None != Count(k)"),
    ],
)
def test_truth_and_comparisons_call_the_methods_that_python_calls(agrees, kernel_from, test):
    body = f"for k in range(len(out)):\n    out[k] = 1 if {test} else 2"
    agrees(kernel_from("out: list[int]", body, SPECIAL_METHODS), [0] * 3)
