"""Compiled code depends on exactly what the front end read, all of it through `Reader`."""

import ast
import random
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads import abi, frontend
from cthreads.compiler import Kernel
from cthreads.compiler.facts import Facts
from cthreads.compiler.signatures import likely_signatures
from cthreads.frontend.registry import INTRINSICS
from cthreads.gpu import GlobalIdx, Gpu, GpuCompileError, gpu, simulate
from cthreads.lang import reads
from cthreads.lang.definition import DEFINITION_ATTRIBUTE

STATE = """
import collections, dataclasses, functools, types

@dataclasses.dataclass
class Config:
    depth: int = 1

    def __bool__(self): return self.depth % 2 == 1
    def __call__(self, v): return v + self.depth
    def times(self, v): return v * self.depth

    @property
    def fresh(self): return Config(self.depth + 1)

class Slotted:
    __slots__ = ("n",)

class Dynamic:
    def __getattr__(self, name):
        if name in HIDDEN:
            return HIDDEN[name]
        raise AttributeError(name)

class Base:
    n = 1

class Derived(Base):
    pass

@Threadable
class Point:
    x: int
    def size(self): return self.x

class Lenient(enum.IntEnum):
    one, two, three = 1, 2, 3
    @classmethod
    def _missing_(cls, value): return cls(HIDDEN["n"])

BIG = TWIN = 1000
WORDS = ["word"] * 2

def add(v, extra=1, *, more=1): return v + extra + more
def other(v, extra=1, *, more=1): return v - extra - more

Pair = collections.namedtuple("Pair", "a b", defaults=[1])
Level = enum.IntEnum("Level", "low mid high")
config, DEFAULT, slotted, dynamic, thing = Config(), Config(), Slotted(), Dynamic(), Derived()
slotted.n, HIDDEN, point, pair, level = 1, {"n": 1}, Point(1), Pair(1), Level.low
space, info, kind = types.SimpleNamespace(n=1), np.iinfo(np.int8), np.int8
N, LIST, DICT, SET, ARRAY = 1, [1, [1]], {0: 1, "k": 1}, {1}, np.ones(2, np.int32)
NUMBERS, COUNTS, bound = {0: 1}, collections.Counter([1]), functools.partial(add, more=1)
first = second = Base()
made = {"enum": enum}
exec("class Made: n = 1\\nclass Other: n = 2\\nclass Tone(enum.Enum): low = 1", made)
exec("Typed = type('Typed', (), {'n': 1})", made)
Made, Other, Tone, Typed = map(made.get, ("Made", "Other", "Tone", "Typed"))
instance, Tone.n = Made(), 1

@functools.wraps(math.sqrt)
def wrapper(v): return v + N
"""

CHANGES = {
    "N": "N = v",
    "space.n": "space.n = v",
    "slotted.n": "slotted.n = v",
    "dynamic.n": "HIDDEN['n'] = v",
    "thing.n": "(Base, Derived, thing)[v % 3].n = v",
    "info.max": "info = np.iinfo((np.int8, np.int16, np.uint8)[v % 3])",
    "kind(np.int32(x + 300))": "kind = (np.int8, np.int16)[v % 2]",
    "config == DEFAULT": "config.depth = v",
    "config != DEFAULT": "DEFAULT.depth = v",
    "config in (DEFAULT, None)": "config.depth = v",
    "(3 if config else 4)": "config.depth = v",
    "config(x)": "config.depth = v",
    "config.times(5)": "Config.times = (lambda s, k: k + 1, lambda s, k: k - 1)[v % 2]",
    "config.fresh.fresh.depth": "config.depth = v",
    "isinstance(thing, Derived)": "thing.__class__ = (Base, Derived)[v % 2]",
    "Made.n": "Made.n = v",
    "Tone.n": "Tone.n = v",
    "Typed.n": "Typed.n = v",
    "isinstance(instance, Made)": "instance.__class__ = (Made, Other)[v % 2]",
    "wrapper(x)": "N = v",
    "BIG is TWIN": "TWIN = (BIG, int(str(BIG)))[v % 2]",
    "WORDS[0] is WORDS[1]": "WORDS[1] = (WORDS[0], WORDS[0].lower())[v % 2]",
    "int(Lenient(9))": "HIDDEN['n'] = v",
    "first is second": "second = (first, Base())[v % 2]",
    "point.x": "point.x = v",
    "point.size()": "Point.size = (lambda s: s.x + 10, lambda s: s.x + 20)[v % 2]",
    "pair.a": "pair = Pair(v)",
    "Pair(x).b": "Pair.__new__.__defaults__ = (v,)",
    "int(level)": "level = Level(v % 3 + 1)",
    "LIST[1][x]": "LIST[1][0] = v",
    "len(LIST)": "LIST[2:] = [0] * v",
    "DICT['k']": "DICT['k'] = v",
    "NUMBERS[x]": "NUMBERS[0] = v",
    "x + 1 in SET": "SET.clear(); SET.add(v)",
    "COUNTS[x + 2]": "COUNTS[2] = v",
    "ARRAY[x]": "ARRAY[0] = v",
    "add(x)": "add.__defaults__ = (v,)",
    "add(x, 2)": "add.__kwdefaults__['more'] = v",
    "other(x)": "other.__code__ = CODES[v % 2]",
    "bound(x)": "bound.keywords['more'] = v",
    "abs(x - 3)": "abs = (int, __import__('builtins').abs)[v % 2]",
}
"""An expression, in which `x` is 0 at run time, and a statement that changes it, given `v`."""


@pytest.fixture
def world(module_from):
    """A module of state, with a function for each of `CHANGES` and a kernel of some expressions."""

    def make(expressions):
        lines = [STATE, "CODES = add.__code__, other.__code__", "CHANGES = []"]
        for change in CHANGES.values():
            lines += ["@CHANGES.append", "def change(v):"]
            lines += ["    global N, info, kind, second, pair, level, abs, TWIN"]
            lines += [f"    {change}"]
        lines += ["@Gpu", "def kernel(x: int, out: list[int]) -> None:", "    if GlobalIdx.x == 0:"]
        lines += [f"        out[{k}] = {each}" for k, each in enumerate(expressions)]
        module = module_from("\n".join(lines))
        module.change = dict(zip(CHANGES, module.CHANGES, strict=True))
        module.expected = lambda: [int(eval(e, vars(module), {"x": 0})) for e in expressions]
        return module

    return make


def results(run, kernel, count):
    out = [0] * count
    run(kernel, 0, out)
    return out


def launch(*args):
    gpu(*args).join()


@pytest.mark.parametrize("expression", CHANGES)
def test_each_kind_of_state_is_followed(world, expression):
    module, seen = world([expression]), set()
    for v in 1, 2, 3, 1:
        module.change[expression](v)
        assert results(simulate, module.kernel, 1) == module.expected(), v
        seen.update(module.expected())
    assert len(seen) > 1


@pytest.mark.parametrize("seed", range(4))
def test_random_changes_never_meet_stale_code(world, seed):
    """Now and then the kernel is made anew, so that its code must be found on disk."""
    rng = random.Random(seed)
    expressions = list(CHANGES)[seed::4]
    module, history = world(expressions), []
    function = getattr(module.kernel, DEFINITION_ATTRIBUTE).function
    for _ in range(25):
        history.append((rng.choice(rng.choice([expressions, list(CHANGES)])), rng.randint(1, 3)))
        module.change[history[-1][0]](history[-1][1])
        if rng.random() < 0.3:
            module.kernel = Gpu(function)
        assert results(launch, module.kernel, len(expressions)) == module.expected(), history


def compiled(function):
    kernel = Kernel(getattr(function, DEFINITION_ATTRIBUTE))
    build = kernel.build()
    return kernel, build, build.prepare(abi.Target())[1]


def test_the_build_is_the_same_until_something_that_was_read_changes(world, monkeypatch):
    module = world([each for each in CHANGES if "fresh" not in each])
    kernel, build, _ = compiled(module.kernel)
    module.unread, module.space.unread, module.DICT["unread"] = 1, 2, 3
    with monkeypatch.context() as patch:
        patch.setattr(Facts, "renew", lambda _: pytest.fail("the quick test should suffice"))
        assert kernel.build() is build
    module.LIST = [1, [1]]
    assert kernel.build() is build
    module.N = 2
    assert kernel.build().prepare(abi.Target())[1]
    assert kernel.build() is not build
    module.N = 1
    assert kernel.build() is build


def test_every_kind_of_read_can_be_replayed_from_disk(world, tmp_path, monkeypatch):
    monkeypatch.setenv("CTHREADS_CACHE_DIR", str(tmp_path / "cache"))
    module = world(list(CHANGES))
    assert compiled(module.kernel)[2]
    exec(compile(Path(module.__file__).read_text(), module.__file__, "exec"), vars(module))
    assert not compiled(module.kernel)[2]


@pytest.mark.parametrize("places", [("A", "B"), ("W[1]", "W[2]"), ("W[0]", "W['0']")])
@pytest.mark.parametrize("changed", [0, 1])
def test_signatures_that_read_different_things_of_one_value(run, module_from, places, changed):
    module = module_from(
        f"""
        A, B, W = 1, 1, dict.fromkeys([0, 1, 2, "0"], 1)

        @Gpu
        def kernel(a: np.ndarray) -> None:
            if GlobalIdx.x == 0:
                if a.ndim == 1:
                    a[0] = {places[0]}
                else:
                    a[0, 0] = {places[1]}
        """
    )

    def stored(kernel):
        arrays = np.zeros(1, np.int32), np.zeros((1, 1), np.int32)
        for a in arrays:
            run(kernel, a)
        return [a.item() for a in arrays]

    assert stored(module.kernel) == [1, 1]
    exec(f"{places[changed]} = 2", vars(module))
    expected = [eval(place, vars(module)) for place in places]
    assert stored(module.kernel) == expected
    from_disk = Gpu(getattr(module.kernel, DEFINITION_ATTRIBUTE).function)
    assert stored(from_disk) == expected


@pytest.mark.parametrize("table", ["D", "types.MappingProxyType(D)"])
@pytest.mark.parametrize(("factory", "default"), [("int", 0), ("lambda: 5", 5)])
def test_a_defaultdict_gains_no_key(run, kernel_from, table, factory, default):
    before = f"import collections, types\nD = collections.defaultdict({factory}, {{1: 2}})"
    body = "if x:\n    out[0] = T[7]\nout[0], out[1], out[2], out[3] = T[8], T[1], len(T), 7 in T"
    kernel = kernel_from("x: int, out: list[int]", body, f"{before}\nT = {table}")
    users = getattr(kernel, DEFINITION_ATTRIBUTE).function.__globals__["D"]
    assert (results(run, kernel, 4), users) == ([default, 2, 1, 0], {1: 2})
    del users[1]
    assert (results(run, kernel, 4), users) == ([default, default, 0, 0], {})


def test_a_factorys_kernels_differ_by_what_they_read(run):
    def make(info):
        @Gpu
        def kernel(x: int, out: list[int]) -> None:
            out[0] = info.max

        return kernel

    for dtype in np.int8, np.int16, np.uint8, np.int8:
        assert results(run, make(np.iinfo(dtype)), 1) == [np.iinfo(dtype).max]


@pytest.mark.parametrize("spelling", ["np.{}", "Sum"])
def test_a_reload_that_changes_only_an_annotation(run, module_from, spelling):
    module = module_from("")
    for dtype in "int16", "int32", "int16":
        text = (
            f"Sum = np.{dtype}\n@Gpu\ndef kernel(x: int, out: list[int]) -> None:\n"
            f"    s: {spelling.format(dtype)} = np.int32(x + 70000)\n"
            "    if GlobalIdx.x == 0:\n        out[0] = s\n"
        )
        Path(module.__file__).write_text(text)
        exec(compile(text, module.__file__, "exec"), vars(module))
        assert results(run, module.kernel, 1) == [np.int32(70000).astype(dtype)]


def test_only_attributes_that_the_kernel_reaches_are_read(run):
    class Sparse:
        """As with a SciPy matrix, each `.T` is a new object."""

        transposed, scale = 0, 3

        @property
        def T(self):
            Sparse.transposed += 1
            assert Sparse.transposed < 100
            return Sparse()

    matrix = Sparse()

    @Gpu
    def kernel(a: NDArray[np.int32]) -> None:
        if GlobalIdx.x == 0:
            a.T[1, 0] = matrix.scale

    a = np.zeros((2, 2), np.int32)
    run(kernel, a)
    assert (a.tolist(), Sparse.transposed) == ([[0, 3], [0, 0]], 0)


def test_an_error_in_a_property_is_shown_on_the_kernels_line_until_it_is_mended(world):
    module = world(["config.fresh.depth"])
    module.config.depth = None
    with pytest.raises(GpuCompileError, match=r"(?s)raised TypeError.*config\.fresh\.depth"):
        results(launch, module.kernel, 1)
    module.config.depth = 4
    assert results(launch, module.kernel, 1) == [5]


# The guard: nothing but `Reader` looks inside the user's objects.

SPECIAL_METHODS = (
    "getattribute bool eq ne lt gt len iter contains getitem index int float repr str format "
    "add radd mul rmul neg abs"
).split()
USES = [
    *("{0}.n", "{0}.method()", "{0}()", "{0}[0]", "{0}[n]", "{0}['k']", "out[{0}]", "out[{0}:]"),
    *("{0} == {0}", "{0} != 1", "{0} < 1", "{0} is None", "n in {0}", "{0} in (1, {0})"),
    *("not {0}", "1 if {0} else 2", "{0} if n else {0}", "({0}, {0})[n]", "-{0}", "{0} + n"),
    *("print({0}, f'{{{0}!r}}')", "print(1, sep={0})", "[v for v in {0}]", "max(*{0})"),
    *("(lambda v={0}: v)()", "(lambda **k: 1)(**{0})", "isinstance({0}, int)"),
]


def spy_on(base, trespasses):
    """An instance of a subclass of `base`, which notes each use from outside `Reader`."""

    def watched(name):
        def method(self, *args):
            frame, files = sys._getframe(1), []
            while frame:
                files.append(frame.f_code.co_filename)
                frame = frame.f_back
            is_class = args == ("__class__",)  # isinstance() asks, and the class is always watched
            if reads.__file__ not in files and not is_class:
                trespasses.add((name, *args[: name == "__getattribute__"], files[0]))
            return getattr(base, name, lambda *_: NotImplemented)(self, *args)

        return method

    names = [f"__{name}__" for name in SPECIAL_METHODS]
    members = {name: watched(name) for name in names}
    if base is object:
        members |= {"n": 1, "method": lambda self: self.n, "__call__": lambda self: self.n}
    cls = type("Spy", (base,), members | {"__hash__": object.__hash__})
    return cls() if base is object else cls({0: 1, "k": 2})


def library_calls():
    """A call of each function that the front end knows, with one argument and with two."""
    for module in "builtins", "math", "operator", "numpy", "cthreads.gpu":
        for name, obj in vars(sys.modules[module]).items():
            if id(obj) in INTRINSICS:
                yield from (f"{module}.{name}({given})" for given in ("{0}", "out, {0}", "{0}, 1"))


@pytest.mark.parametrize("base", [object, dict, set])
def test_the_front_end_touches_no_object_except_through_the_reader(module_from, base):
    uses = [use.format("spy") for use in (*USES, *(library_calls() if base is object else ()))]
    kernels = (f"@all.append\n@Gpu\ndef _(n: int, out: list[int]):\n    v = {u}\n" for u in uses)
    module = module_from(
        "import builtins, cthreads, numpy, operator\nall = []\n" + "".join(kernels)
    )
    trespasses, accepted = set(), 0
    module.spy = spy_on(base, trespasses)
    for use, kernel in zip(uses, module.all, strict=True):
        definition = getattr(kernel, DEFINITION_ATTRIBUTE)
        try:
            frontend.lower_kernel(definition, *likely_signatures(definition, boxes_structs=False))
            accepted += 1
        except GpuCompileError:
            pass
        assert not trespasses, use
    assert accepted >= 5
    repr(module.spy)
    assert trespasses


def test_the_front_end_has_no_other_way_into_a_function():
    """Functions cannot be spied on, so the front end's own source is searched."""
    doors = {"source_of", "value_of", "getattr_static", "import_module", "closure_cell"}
    doors |= {
        "__closure__",
        "__code__",
        "__defaults__",
        "__kwdefaults__",
        "__dict__",
        "__wrapped__",
    }
    for path in Path(frontend.__file__).parent.rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        names = {getattr(node, "attr", getattr(node, "id", None)) for node in nodes}
        assert not names & doors, path
