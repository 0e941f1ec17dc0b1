"""Numbers, lists and structs as arguments."""

import array
import dataclasses
import math
from typing import TypeVar

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads import Threadable
from cthreads.gpu import GlobalIdx, Gpu, GpuArena, GpuInvalidArgument, gpu

T = TypeVar("T")
F = TypeVar("F", np.float32, np.float64)


@Gpu
def copy_floats(x: list[float], y: list[float]) -> None:
    if GlobalIdx.x < len(x):
        y[GlobalIdx.x] = x[GlobalIdx.x]


@Gpu
def add_ints(k: int, x: list[int]) -> None:
    if GlobalIdx.x < len(x):
        x[GlobalIdx.x] += k


@Gpu
def flip(on: bool, x: list[bool]) -> None:
    if GlobalIdx.x < len(x) and on:
        x[GlobalIdx.x] = not x[GlobalIdx.x]


@Gpu
def set_first(value: float, x: list[float]) -> None:
    if GlobalIdx.x == 0:
        x[0] = value


@Threadable
class Vec:
    x: float
    y: float


@Threadable
class Body:
    alive: bool
    at: Vec
    hits: int


@Gpu
def move(by: Vec, bodies: list[Body]) -> None:
    i = GlobalIdx.x
    if i < len(bodies) and bodies[i].alive:
        bodies[i].at.x += by.x
        bodies[i].at.y += by.y
        bodies[i].hits += 1


@Gpu
def stretch(v: Vec) -> None:
    if GlobalIdx.x == 0:
        v.x *= 2.0


@Gpu
def read_x(v: Vec, out: list[float]) -> None:
    out[0] = v.x


def test_a_list_that_is_only_read_is_untouched(run):
    x, y = [0.1, 1e300, 3, -(10**400)], [0.0] * 4
    run(copy_floats, x, y)
    assert x == [0.1, 1e300, 3, -(10**400)]
    assert type(x[2]) is int
    assert y == [float(np.float32(0.1)), math.inf, 3.0, -math.inf]


def test_long_lists_cross_whole():
    x = [float(i) for i in range(100_003)]
    y = [0.0] * len(x)
    gpu(copy_floats, x, y).join()
    assert y == x


def test_bools(run):
    x = [True, False, np.True_, 0, 1]
    run(flip, True, x)
    assert x == [False, True, False, True, False]
    assert {type(value) for value in x} == {bool}


@pytest.mark.parametrize(
    ("value", "stored"),
    [(3, 3.0), (True, 1.0), (np.float16(0.5), 0.5), (1e39, math.inf), (-(10**400), -math.inf)],
)
def test_a_float_argument_rounds(run, value, stored):
    x = [0.0]
    run(set_first, value, x)
    assert x == [stored]


@pytest.mark.parametrize(
    ("kernel", "arguments", "error", "fragment"),
    [
        (copy_floats, ([1.0, None], [0.0, 0.0]), TypeError, "'x'.*element 1 .*not None"),
        (copy_floats, ([1.0], ["1.5"]), TypeError, "'y'.*element 0 .*not str '1.5'"),
        (copy_floats, ([0.0] * 4321 + [1j], [0.0]), TypeError, "'x'.*element 4321 .*complex"),
        (copy_floats, (1.0, [0.0]), TypeError, "'x'.*must be a list"),
        (copy_floats, ("abc", [0.0]), TypeError, "'x'.*must be a list"),
        (copy_floats, ([1.0], (0.0,)), TypeError, "'y'.*is written.*tuple"),
        (add_ints, (1, [1, 2.5]), TypeError, "'x'.*element 1 .*not float 2.5"),
        (add_ints, (1, [1, 2**31]), OverflowError, "'x'.*element 1 is 2147483648"),
        (add_ints, (2.5, [1]), TypeError, "'k'.*not float 2.5"),
        (add_ints, (2**31, [1]), OverflowError, "'k'.*does not fit int"),
        (add_ints, (None, [1]), TypeError, "'k'.*not None"),
        (set_first, ("1.5", [1.0]), TypeError, "'value'.*not str"),
        (set_first, (np.ones(1), [1.0]), TypeError, "'value'.*not ndarray"),
        (flip, ("yes", [True]), TypeError, "'on'.*must be a bool"),
        (flip, (True, [True, 2]), TypeError, "'x'.*element 1 must be a bool"),
        (flip, (True, [None]), TypeError, "'x'.*element 0 must be a bool"),
        (move, (1.0, []), TypeError, "'by'.*must be a Vec"),
        (move, (Vec(0, 0), [Vec(0, 0)]), TypeError, "'bodies'.*element 0 must be a Body"),
        (
            *(move, (Vec(0, 0), [Body(True, Vec(0, None), 0)])),
            *(TypeError, "element 0 field 'at' field 'y' must be a real number"),
        ),
    ],
)
def test_a_wrong_argument_is_refused_by_name(run, kernel, arguments, error, fragment):
    before = repr(arguments)
    with pytest.raises(error, match=fragment) as caught:
        run(kernel, *arguments)
    assert isinstance(caught.value, GpuInvalidArgument)
    assert repr(arguments) == before


def test_empty_lists(run):
    x = []
    run(add_ints, 1, x)
    assert x == []


def test_a_tuple_can_be_read(run):
    y = [0.0, 0.0]
    run(copy_floats, (1.0, 2.0), y)
    assert y == [1.0, 2.0]


def test_one_list_passed_twice_is_one_memory(run):
    @Gpu
    def both(a: list[int], b: list[int]) -> None:
        if GlobalIdx.x < len(a):
            a[GlobalIdx.x] += 1
            b[GlobalIdx.x] += 10

    x = [0] * 8
    run(both, x, x)
    assert x == [11] * 8


def test_one_list_cannot_have_two_types():
    @Gpu
    def mixed(a: list[int], b: list[float]) -> None:
        b[0] = a[0]

    x = [1]
    with pytest.raises(GpuInvalidArgument, match=r"'b'.*float.*as int"):
        gpu(mixed, x, x)


def test_a_list_parameter_converts_an_array_as_it_would_a_list(run):
    x, y = np.array([0.1, 1e300, 3]), np.zeros(6)
    run(copy_floats, x, y[::2])
    assert x.tolist() == [0.1, 1e300, 3]
    assert y.tolist() == [float(np.float32(0.1)), 0, math.inf, 0, 3, 0]
    counts, buffer = np.arange(3), array.array("i", [1, 2])
    run(add_ints, -5, counts)
    run(add_ints, 1, buffer)
    assert (counts.tolist(), buffer.tolist()) == ([-5, -4, -3], [2, 3])


@pytest.mark.parametrize(
    ("x", "error", "fragment"),
    [
        (np.array([1, 2**31]), OverflowError, "element 1 is 2147483648"),
        (np.array([1.5]), TypeError, "takes int elements"),
        (np.zeros((2, 2), np.int32), TypeError, "1-D"),
        (np.zeros(2, np.int8), TypeError, "int8 cannot hold every int"),
    ],
)
def test_a_list_parameter_refuses_an_array_that_does_not_convert(x, error, fragment):
    with pytest.raises(error, match=fragment):
        gpu(add_ints, 1, x)


@pytest.mark.needs("int64", "float64", max_bindings=5)
def test_numbers_of_every_width(run):
    @Gpu
    def gather(
        a: np.int8,
        b: np.float64,
        c: np.uint16,
        d: np.int64,
        e: np.float16,
        z: complex,
        ints: list[np.int64],
        floats: list[np.float64],
        zs: list[complex],
    ) -> None:
        if GlobalIdx.x == 0:
            ints[0], ints[1], ints[2] = a, c, d
            floats[0], floats[1] = b, e
            zs[0] += z

    ints, floats, zs = [0] * 3, [0.0] * 2, [1]
    run(gather, -128, 0.1, 65535, -(2**63), 0.1, 1 + 2j, ints, floats, zs)
    assert ints == [-128, 65535, -(2**63)]
    assert floats == [0.1, float(np.float16(0.1))]
    assert zs == [2 + 2j]
    assert (type(ints[0]), type(floats[0])) == (np.int64, np.float64)
    with pytest.raises(OverflowError, match=r"'a'.*does not fit int8"):
        run(gather, 128, 0.1, 0, 0, 0.1, 0, ints, floats, zs)


@pytest.mark.needs("float64")
def test_a_type_variable_follows_the_arguments(run):
    @Gpu
    def scale(a: F, x: NDArray[F], y: NDArray[F]) -> None:
        if GlobalIdx.x < len(x):
            y[GlobalIdx.x] = a * x[GlobalIdx.x]

    for dtype in (np.float32, np.float64):
        x, y = np.arange(5, dtype=dtype), np.zeros(5, dtype)
        run(scale, 0.1, x, y)
        np.testing.assert_array_equal(y, dtype(0.1) * x)
    with pytest.raises(TypeError, match=r"'y'.*float64 where 'x' has float32"):
        run(scale, 1.0, np.zeros(1, np.float32), np.zeros(1))
    with pytest.raises(TypeError, match="takes float32 or float64, not int32"):
        run(scale, 1, np.zeros(1, np.int32), np.zeros(1, np.int32))


def test_a_generic_list_takes_the_type_of_its_elements(run):
    @Gpu
    def double(x: list[T]) -> None:
        if GlobalIdx.x < len(x):
            x[GlobalIdx.x] += x[GlobalIdx.x]

    ints, floats = [1, 2], [1, 2.5]
    run(double, ints)
    run(double, floats)
    assert repr((ints, floats)) == "([2, 4], [2.0, 5.0])"


def test_structs_are_written_back_into_the_same_objects(run):
    bodies = [Body(i != 1, Vec(i, 0.5), i) for i in range(3)]
    first, place = bodies[0], bodies[0].at
    run(move, Vec(1.0, 2.0), bodies)
    assert bodies == [
        Body(True, Vec(1, 2.5), 1),
        Body(False, Vec(1, 0.5), 1),
        Body(True, Vec(3, 2.5), 3),
    ]
    assert bodies[0] is first
    assert first.at is place


def test_a_struct_argument_can_be_changed(run):
    v = Vec(1.5, 1.0)
    run(stretch, v)
    assert v == Vec(3.0, 1.0)


def test_a_struct_passed_by_value_follows_an_unjoined_change():
    v, out = Vec(1.5, 1.0), [0.0]
    first = gpu(stretch, v)
    gpu(read_x, v, out).join()
    first.join()
    assert (v.x, out) == (3.0, [3.0])


def test_frozen_structs_are_replaced():
    @Threadable
    @dataclasses.dataclass(frozen=True)
    class Pair:
        a: int
        b: int

    @Gpu
    def swap(pairs: list[Pair]) -> None:
        if GlobalIdx.x < len(pairs):
            pairs[GlobalIdx.x] = Pair(pairs[GlobalIdx.x].b + GlobalIdx.x, pairs[GlobalIdx.x].a)

    pair = Pair(1, 2)
    pairs = [pair, pair]
    gpu(swap, pairs).join()
    assert (pair, pairs) == (Pair(1, 2), [Pair(2, 1), Pair(3, 1)])


def test_one_struct_in_two_places_is_not_written():
    place = Vec(0.0, 0.0)
    with pytest.raises(TypeError, match="occurs in it twice"):
        gpu(move, Vec(1.0, 1.0), [Body(True, place, 0), Body(True, place, 0)])
    bodies = [Body(True, place, 0)]
    with GpuArena().bind(bodies=bodies) as arena:
        gpu(move, Vec(1.0, 1.0), bodies).join(download=False)
        with pytest.raises(GpuInvalidArgument, match="shares an object"):
            gpu(read_x, place, [0.0])
        with pytest.raises(GpuInvalidArgument, match="shares an object"):
            gpu(move, Vec(1.0, 1.0), bodies[:])
        arena.sync()
    assert place == Vec(1.0, 1.0)
