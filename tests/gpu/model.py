"""A random program on arenas, views, jobs, graphs and algorithms, run beside a model in NumPy.

The model keeps two copies of each array, as the manual describes them: the device's, which every
call changes at once and in order, and the host's, which changes only on a download. After each step
every host object must equal the model's. Only some steps wait, so work stays in flight across them.
"""

import random
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads import algorithms
from cthreads.gpu import (
    GlobalIdx,
    Gpu,
    GpuArena,
    GpuGraph,
    GpuInvalidArgument,
    arena_of,
    gpu,
    replayed,
    shutdown,
    trim_memory,
)

ROW = 64
"""Rows are 256 bytes apart, so one cached launch serves them all."""
SMALL, LARGE = (8, ROW), (320, ROW)
"""The host maps the first. The second goes through staging, and is over one tile of a reduction."""
LENGTHS = 8, 8, ROW, ROW, ROW, ROW, 150, 17_000
FIRST_BAD_INDEX = 100_000


@Gpu
def mix(k: int, source: list[int], target: list[int]) -> None:
    i = GlobalIdx.x
    if i < len(target):
        target[i] = 3 * target[i] + source[i] + k


@Gpu(block=1)
def mix_in_order(k: int, source: NDArray[np.int32], target: NDArray[np.int32]) -> None:
    """For views that overlap, on which `mix` would race."""
    if GlobalIdx.x == 0:
        for i in range(len(target)):
            target[i] = 3 * target[i] + source[i] + k


@Gpu
def poke(at: int, target: list[int]) -> None:
    if GlobalIdx.x == 0:
        target[at] = 1


@replayed
def mix_through_scratch(k, source, target):
    temporary = arena_of(target).scratch(len(target), np.int32)
    gpu(mix, k, source, temporary)
    gpu(mix, 1, temporary, target)


@algorithms.vectorize
def blend(a, b):
    return a * 5 - b


@dataclass(eq=False)
class Array:
    """An object of the program, with what the model knows of it."""

    name: str
    real: Any
    device: NDArray[np.int32]
    host: NDArray[np.int32] | None
    """None for a scratch array."""
    arena: int | None
    """None if it is not resident."""
    faults: frozenset[int] = frozenset()
    """The bad indices of the faults that may have made it invalid."""
    bindings: int = 0
    is_launched: bool = False
    """Since it was bound. Until then a list cannot be pulled."""

    def __post_init__(self):
        self.written = np.zeros(self.device.shape, bool)

    def upload(self):
        self.device[...], self.written[...], self.faults = self.host, False, frozenset()

    def download(self):
        self.host[self.written] = self.device[self.written]
        self.written[...] = False

    def __repr__(self):
        return self.name


class View(NamedTuple):
    array: Array
    index: str
    """What follows the array's name, as Python."""

    def of(self, whole):
        return eval(f"whole{self.index}")

    real = property(lambda self: self.of(self.array.real))
    device = property(lambda self: self.of(self.array.device))

    def __repr__(self):
        return f"{self.array}{self.index}"


class Call(NamedTuple):
    """Something that writes its last view. `run` takes the real views, `model` the model's."""

    name: str
    views: tuple[View, ...]
    run: Callable[..., Any]
    model: Callable[..., Any]
    """Gives the last view's new values."""
    faults: frozenset[int] = frozenset()
    gives_job: bool = False

    def __repr__(self):
        return f"{self.name}{self.views}"


@dataclass
class Job:
    real: Any
    calls: list[Call]
    faults: frozenset[int]
    wrote: dict[Array, int] = field(default_factory=dict)
    """The host objects that it has results for, and how often each had been bound by then."""


def arrays_of(calls):
    return list(dict.fromkeys(view.array for call in calls for view in call.views))


def faults_in(arrays):
    return frozenset().union(*(array.faults for array in arrays))


def is_resident(calls):
    return all(array.arena is not None for array in arrays_of(calls))


def mixed_in_order(k, source, target):
    for i in range(len(target)):
        target[i : i + 1] = 3 * target[i : i + 1] + source[i : i + 1] + k
    return target


class Program:
    def __init__(self, seed, strided_algorithms):
        """Each layout of an algorithm's arrays compiles its kernels again, which takes long."""
        self.strided_algorithms = strided_algorithms
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.log, self.jobs, self.graphs, self.recent = [], [], [], []
        self.raised, self.next_bad_index = set(), FIRST_BAD_INDEX
        self.arenas = [GpuArena(), GpuArena(memory=self.random.choice(["auto", "device", "host"]))]
        self.scratch_faults = [set(), set()]
        """For each arena, the faults that may have reached a scratch array, even a temporary."""
        self.arrays = []
        for name, shape, arena in [
            *[("a", SMALL, 0), ("b", SMALL, 1), ("row", ROW, 0), ("large", LARGE, 0)],
            *[("bound_list", ROW, 1), ("unbound", SMALL, None), ("unbound_list", ROW, None)],
        ]:
            values = self.values(shape)
            real = values.tolist() if name.endswith("list") else values.copy()
            self.arrays.append(array := Array(name, real, values.copy(), values, arena))
            if arena is not None:
                self.bind(array)
        for name, shape, arena in ("s", SMALL, 0), ("t", ROW, 1), ("large_scratch", LARGE, 1):
            self.add_scratch(name, shape, arena)

    def run(self, steps):
        """Seeds weigh the steps differently, so that some have long runs without a wait."""
        weights = [weight * self.random.choice([0.2, 1, 1, 3]) for weight in STEPS.values()]
        try:
            for step in self.random.choices(list(STEPS), weights, k=steps):
                step(self)
                self.check_host()
            self.check_all()
        except BaseException as error:
            error.add_note("\n".join(["The program was:", *self.log]))
            raise
        finally:
            for job in self.jobs:
                with suppress(IndexError):
                    job.real.join()
            for arena in self.arenas:
                arena.release(discard=True)

    # Choices

    def values(self, shape):
        return self.numbers.integers(-1000, 1000, shape, np.int32)

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, condition):
        found = [array for array in self.arrays if condition(array)]
        return self.random.choice(found) if found else None

    def view(self, length, lists=False, unbound=True, strided=True):
        def suits(array):
            if type(array.real) is list and not (lists and length == ROW):
                return False
            return array.device.size >= length and (unbound or array.arena is not None)

        array, randrange = self.pick(suits), self.random.randrange
        shape, size = array.device.shape, array.device.size
        if shape == (length,) and (type(array.real) is list or self.chance(0.7)):
            return View(array, "")
        if not strided:
            start = ROW * randrange(min((size - length) // ROW, 7) + 1)
            is_row = shape[1:] == (length,)
            index = f"[{start // ROW}]" if is_row else f".reshape(-1)[{start}:{start + length}]"
            return View(array, index)
        if shape[1:] == (length,) and self.chance(0.8):
            return View(array, f"[{randrange(8)}]" + self.random.choice(["", "", "[::-1]"]))
        if len(shape) == 2 and length == 8 and self.chance(0.5):
            return View(array, f".T[{randrange(ROW)}, :8]")
        step = self.random.choice([s for s in (1, 1, 2, 3) if s * length <= size])
        start = randrange(min(size - step * length, 300) + 1)
        start -= start % self.random.choice([1, 4, ROW])
        index = f".reshape(-1)[{start}:{start + step * length}:{step}]"
        return View(array, index + self.random.choice(["", "", "[::-1]"]))

    def operand(self, length, unbound):
        return self.view(length, unbound=unbound, strided=self.strided_algorithms)

    def new_call(self, unbound):
        length, k = self.random.choice(LENGTHS), self.random.randrange(3)
        kind = self.random.choices(["mix", "replayed", "algorithm", "fault"], [10, 3, 6, 1])[0]
        if kind == "fault":
            at = self.next_bad_index = self.next_bad_index + 1
            views = (self.view(length, lists=True, unbound=False),)
            run = lambda target: gpu(poke, at, target)
            return Call(f"poke {at} ", views, run, lambda target: target, frozenset([at]), True)
        if kind == "algorithm":
            return self.algorithm(length, unbound)
        is_mix = kind == "mix"
        views = tuple(self.view(length, is_mix, unbound and is_mix) for _ in range(2))
        if is_mix:
            return self.launch(k, views)
        run = lambda source, target: mix_through_scratch(k, source, target)
        return Call(
            f"replayed {k} ", views, run, lambda source, target: 3 * target + source + k + 1
        )

    def launch(self, k, views):
        source, target = (view.device for view in views)
        if views[0] == views[1] or not np.shares_memory(source, target):
            kernel, model = mix, lambda source, target: 3 * target + source + k
        elif len(target) > 1000:
            return self.launch(k, (views[1], views[1]))
        else:
            kernel, model = mix_in_order, lambda source, target: mixed_in_order(k, source, target)
        run = lambda source, target: gpu(kernel, k, source, target)
        return Call(f"{kernel.__name__} {k} ", views, run, model, gives_job=True)

    def algorithm(self, length, unbound):
        name = self.random.choice(list(ALGORITHMS))
        function, model, arity, reduces = ALGORITHMS[name]
        views = [self.operand(length, unbound) for _ in range(arity)]
        if reduces:
            views.append(self.operand(1, unbound))
        else:
            views.append(views[0] if self.chance(0.25) else self.operand(length, unbound))
        run = lambda *views: function(*views[:-1], out=views[-1])
        return Call(name, tuple(views), run, lambda *views: model(*views[:-1]))

    def call(self, unbound=True):
        """A new call, or a recent one, perhaps on other rows: those are what the caches hold."""
        recent = [call for call in self.recent if unbound or is_resident([call])]
        if not recent or self.chance(0.4):
            call = self.new_call(unbound)
        elif (call := self.random.choice(recent)) and self.chance(0.4):
            other_row = lambda _: f"[{self.random.randrange(8)}]"
            views = tuple(View(a, re.sub(r"^\[\d\]", other_row, index)) for a, index in call.views)
            is_launch = call.gives_job and not call.faults
            call = self.launch(k=7, views=views) if is_launch else call._replace(views=views)
        if call.views[-1].array.arena is None and faults_in(arrays_of([call])):
            return self.call(unbound=False)  # the model has no invalid unbound arrays
        if not call.faults:
            self.recent = [*self.recent[-4:], call]
        return call

    # The model

    def apply(self, calls, times=1):
        """Do on the model what one job of these calls does, and give its faults."""
        arrays, written = arrays_of(calls), [call.views[-1] for call in calls]
        faults = faults_in(arrays) or frozenset().union(*(call.faults for call in calls))
        for call in calls * times:
            target = call.views[-1].device
            target[...] = call.model(*(view.device for view in call.views))
        for view in written:
            view.of(view.array.written)[...] = True
            view.array.faults = faults
        for array in arrays:
            array.is_launched = True
            if array.arena is not None:
                self.scratch_faults[array.arena] |= faults
        return faults

    def expect(self, faults, action):
        """Do an action, which must raise one of `faults` if there are any."""
        if not faults:
            return action()
        with pytest.raises(IndexError) as raised:
            action()
        self.note_raised(raised.value, faults)

    def note_raised(self, error, faults):
        at = int(re.search(r"index (\d+)", str(error))[1])
        assert at in faults
        self.raised.add(at)

    def check_host(self):
        for array in self.arrays:
            if array.host is not None:
                assert np.array_equal(array.real, array.host), f"the host's {array} is wrong"

    def check_unbound(self, views):
        """A download brings back at least these views, and all once no job is left."""
        for view in views:
            if (array := view.array).arena is None:
                assert np.array_equal(view.real, view.device), f"the host's {view} is wrong"
        for array in {view.array for view in views if view.array.arena is None}:
            array.host[...] = array.real if self.has_jobs(array) else array.device

    def has_jobs(self, array):
        return any(array in arrays_of(job.calls) for job in self.jobs)

    def check_all(self):
        while self.jobs:
            self.join()
            self.check_host()
        for array in self.arrays:
            if array.host is None:
                self.read(View(array, ""))
            elif array.arena is not None:
                self.transfer("pull", [array])
        self.check_host()

    def bind(self, array):
        self.arenas[array.arena].bind(**{array.name: array.real})
        array.upload()
        array.bindings, array.is_launched = array.bindings + 1, False

    def add_scratch(self, name, shape, arena):
        real = self.arenas[arena].scratch(shape, np.int32)
        self.arrays.append(Array(name, real, np.zeros(shape, np.int32), None, arena))

    def replace_scratch(self, old):
        self.arrays.remove(old)
        self.recent = [call for call in self.recent if old not in arrays_of([call])]
        self.graphs = [each for each in self.graphs if old not in arrays_of(each[1])]
        old.real = None
        self.add_scratch(old.name, old.device.shape, old.arena)

    def started(self, real, calls, faults):
        targets = [call.views[-1].array for call in calls]
        wrote = {array: array.bindings for array in targets if array.host is not None}
        job = Job(real, calls, faults, wrote)
        if self.chance(0.2):
            self.join(job)
        elif not is_resident(calls) or self.chance(0.3):
            self.jobs.append(job)

    # Steps

    def start(self):
        for _ in range(self.random.choice([1, 1, 2, 6])):
            call = self.call()
            self.log.append(repr(call))
            result = call.run(*(view.real for view in call.views))
            faults = self.apply([call])
            if call.gives_job:
                self.started(result, [call], faults)
            elif call.views[-1].array.arena is None:
                self.check_unbound(call.views[-1:])

    def join(self, job=None):
        if job is None and not self.jobs:
            return
        job = job or self.jobs.pop(self.random.randrange(len(self.jobs)))
        download = not is_resident(job.calls) or self.chance(0.7)
        self.log.append(f"join(download={download}) of {job.calls}")
        destroyed = [array for array, count in job.wrote.items() if array.bindings == count]
        faults = job.faults or (faults_in(destroyed) if download else None)
        for _ in range(self.random.choice([1, 2])):
            self.expect(faults, lambda: job.real.join(download=download))
        if download and not faults:
            self.check_unbound([view for call in job.calls for view in call.views])
            for array in arrays_of(job.calls):
                if array.arena is not None and array.host is not None and not array.faults:
                    array.download()

    def record(self):
        calls, count = [], self.random.randrange(1, 7)
        with GpuGraph() as graph:
            for _ in range(count):
                if self.graphs and self.chance(0.1) and len(self.graphs[-1][1]) < 8:
                    self.graphs[-1][0].launch(2)
                    calls += self.graphs[-1][1] * 2
                else:
                    calls.append(call := self.call(unbound=False))
                    call.run(*(view.real for view in call.views))
        self.log.append(f"record {calls}")
        self.graphs = [*self.graphs[-2:], (graph, calls)]

    def replay(self):
        if not self.graphs:
            self.record()
        (graph, calls), times = self.random.choice(self.graphs), self.random.choice([1, 1, 2, 5])
        self.log.append(f"launch({times}) of {calls}")
        self.started(graph.launch(times), calls, self.apply(calls, times))

    def compute(self):
        """An algorithm that waits for its result."""
        name = self.random.choice(list(ALGORITHMS))
        function, model, arity, _ = ALGORITHMS[name]
        length = self.random.choice(LENGTHS)
        views = tuple(self.operand(length, False) for _ in range(arity))
        for _ in range(self.random.choice([1, 3])):
            self.log.append(f"result of {name}{views}")
            faults = faults_in(view.array for view in views)
            result = self.expect(faults, lambda: function(*(view.real for view in views)))
            if not faults:
                want = model(*(view.device for view in views))
                assert np.array_equal(np.asarray(result).astype(np.int32), want)
            for view in views:
                self.scratch_faults[view.array.arena] |= faults
            self.start()

    def read(self, view=None):
        while view is None or view.array.host is not None:
            view = self.view(self.random.choice(LENGTHS), unbound=False)
        self.log.append(f"read {view}")
        array = view.array
        found = self.expect(array.faults, lambda: self.arenas[array.arena].read(view.real))
        assert array.faults or np.array_equal(found, view.device), f"{view} is wrong"
        assert array.real.is_valid == (not array.faults)

    def edit(self):
        array = self.pick(
            lambda a: a.host is not None and not (a.arena is None and self.has_jobs(a))
        )
        index = self.random.randrange(min(len(array.host), 8))
        self.log.append(f"edit {array}[{index}]")
        array.host[index] = self.values(array.host.shape[1:])
        array.real[index] = array.host[index].tolist()
        if array.arena is None:
            array.upload()

    def transfer(self, method=None, arrays=None):
        method = method or self.random.choice(["sync", "sync", "push", "pull"])
        number = arrays[0].arena if arrays else self.random.randrange(2)
        own = [array for array in self.arrays if array.arena == number]
        bound = [array for array in own if array.host is not None]
        arrays = arrays or self.random.sample(bound, self.random.randrange(3))
        if method == "pull" and any(type(a.real) is list and not a.is_launched for a in bound):
            method = "sync"
        names = [self.random.choice([array.name, array.real]) for array in arrays]
        self.log.append(f"arena {number} {method} {arrays}")
        action = lambda: getattr(self.arenas[number], method)(*names)
        if method == "push":
            action()
            for array in arrays or own:
                if array.host is not None:
                    array.upload()
                elif array.faults:
                    array.device[...], array.faults = 0, frozenset()
        elif faults := faults_in(arrays or bound):
            self.expect(faults, action)
        else:
            if method == "pull" or arrays:
                action()
            elif not self.sync_all(number, action):
                return
            for array in arrays or bound:
                array.written |= method == "pull"
                array.download()

    def sync_all(self, number, action):
        """Say if it succeeded. It must not while a scratch array has a fault never raised."""
        try:
            action()
        except IndexError as error:
            self.note_raised(error, self.scratch_faults[number])
            return False
        for array in self.arrays:
            if array.arena == number and array.faults:
                assert array.faults & self.raised, f"the fault in {array} was never raised"
        return True

    def recover(self):
        """Without this, faults would soon have reached every array."""
        for array in [array for array in self.arrays if array.faults]:
            if array.host is None:
                self.renew(array)
            else:
                self.transfer("push", [array])

    def renew(self, array=None):
        array = array or self.pick(lambda array: array.arena is not None)
        self.log.append(f"renew {array}")
        if array.host is None:
            self.replace_scratch(array)
        else:
            self.bind(array)

    def renew_arena(self):
        number = self.random.randrange(2)
        self.log.append(f"renew arena {number}")
        self.arenas[number].release(discard=True)
        self.arenas[number], self.scratch_faults[number] = GpuArena(), set()
        own = [array for array in self.arrays if array.arena == number]
        ended = [each for each in self.graphs if set(own) & set(arrays_of(each[1]))]
        self.graphs = [each for each in self.graphs if each not in ended]
        for array in own:
            self.renew(array)
        for graph, _ in ended:
            with pytest.raises(GpuInvalidArgument, match="arena was released"):
                graph.launch()

    def trim(self):
        self.log.append("trim_memory")
        trim_memory()

    def restart(self):
        """An array with no writes to keep would be captured at its next launch, so push it now."""
        self.log.append("shutdown")
        shutdown()
        for array in self.arrays:
            if array.arena is not None and array.host is not None and not array.written.any():
                self.transfer("push", [array])


ALGORITHMS = {
    "sum": (algorithms.sum, lambda x: x.sum(dtype=np.int32), 1, True),
    "dot": (algorithms.dot, lambda a, b: (a * b).sum(dtype=np.int32), 2, True),
    "cumsum": (algorithms.cumsum, lambda x: x.cumsum(dtype=np.int32), 1, False),
    "sort": (algorithms.sort, np.sort, 1, False),
    "blend": (blend, blend.function, 2, False),
}
"""Ours, NumPy's, how many arrays they take, and whether they give one number."""

STEPS = {
    Program.start: 30,
    Program.join: 8,
    Program.record: 3,
    Program.replay: 8,
    Program.compute: 3,
    Program.read: 4,
    Program.edit: 5,
    Program.transfer: 12,
    Program.recover: 8,
    Program.renew: 3,
    Program.renew_arena: 0.7,
    Program.trim: 0.7,
    Program.restart: 0.15,
}
