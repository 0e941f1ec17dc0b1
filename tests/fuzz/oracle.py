"""What a case should do, found by running its source in plain Python."""

from __future__ import annotations

import itertools
import sys
import traceback
from collections.abc import Generator
from contextvars import copy_context
from dataclasses import dataclass, is_dataclass
from functools import reduce
from types import SimpleNamespace

import numpy as np

from . import library, lockstep
from .case import Case, Columns, Fault
from .collectives import Atomics, across_lanes
from .fixed import DTYPES, Number, Rounding, Undecided, literal, rounding
from .memory import ArgumentCells, Array, Clock, SharedCells, Struct, zeroed
from .samples import Element, leaves

ERRORS = (IndexError, ZeroDivisionError, AssertionError, ValueError, OverflowError, KeyError)
MAX_ROUNDS = 50_000


@dataclass(frozen=True)
class Expected:
    faults: tuple[Fault, ...]
    """Any one of these is right. Only barriers, whose places are ours to choose, allow several."""
    columns: Columns
    is_exact: bool
    """Whether every device has to give these very floats."""


def expect(case: Case, lanes: int = 32) -> Expected:
    """Raises `Undecided` for a case that races, or has no one meaning for another reason."""
    with np.errstate(all="ignore"):
        expected = copy_context().run(_Launch(case, lanes, order=1).run)
        if "atomic." in case.source:
            backwards = copy_context().run(_Launch(case, lanes, order=-1).run)
            if _summary(backwards) != _summary(expected):
                raise Undecided("the order of atomics matters")
    if expected.faults and "subgroup." in case.source:
        raise Undecided("a lane that has faulted may or may not take part")
    return expected


def _summary(expected: Expected) -> tuple:
    return expected.faults, [repr(column.tolist()) for column in expected.columns.values()]


@dataclass
class _Invocation:
    point: tuple[int, ...]
    rank: int
    """Its place in the workgroup, which gives its subgroup and lane."""
    ids: dict[str, SimpleNamespace]
    steps: Generator


def _ids(values, is_literal: bool = False) -> SimpleNamespace:
    return SimpleNamespace(**{a: Number("int", v, is_literal) for a, v in zip("xyz", values)})


def _points(extent) -> list[tuple[int, ...]]:
    return [point[::-1] for point in itertools.product(*map(range, extent[::-1]))]


class _Launch:
    def __init__(self, case: Case, lanes: int, order: int) -> None:
        """`order` is -1 to give invocations and workgroups their turns from last to first."""
        self.case, self.lanes, self.order = case, lanes, order
        self.clock, self.rounds = Clock(), 0
        self.atomics = Atomics(self.clock)
        self.groups = [-(-size // block) for size, block in zip(case.grid, case.block)]
        self.shared: dict[tuple, Array] = {}
        self.position: tuple = ()
        self.names = {
            **library.NAMES,
            "BlockDim": _ids(case.block, True),
            "GridDim": _ids(self.groups),
            "Barrier": SimpleNamespace(arrive_and_wait=self._barrier),
            "Threadable": self._threadable,
            "atomic": self.atomics,
            "shared": self._shared,
            "_literal": literal,
            "_counted": self._counted,
        }
        tree = lockstep.rewritten(case.source, is_cooperative=case.is_cooperative)
        exec(compile(tree, case.file, "exec", dont_inherit=True), self.names)

    def _threadable(self, written: type) -> type:
        fields = {k: getattr(type_, "name", {}) for k, type_ in written.__annotations__.items()}

        def construct(struct: Struct, *values: Number | Struct) -> None:
            Struct.__init__(struct, fields, list(values), self.clock)

        return type(written.__name__, (Struct, written), {"__init__": construct})

    def _argument(self, name: str, value) -> Array | Number | Struct:
        element = self.case.element(name, value)
        if not isinstance(value, list | np.ndarray):
            return self._item(value, element)
        if isinstance(element, str):
            values = np.asarray(value, DTYPES[element]).ravel().tolist()
        else:
            values = [self._item(item, element) for item in value]
        places = np.arange(len(values)).reshape(getattr(value, "shape", -1))
        return Array(ArgumentCells(element, values, self.clock), places)

    def _item(self, value, element: Element) -> Number | Struct:
        if isinstance(element, str):
            return Number(element, np.asarray(value, DTYPES[element]).item())
        if is_dataclass(value):
            fields = (self._item(getattr(value, k), type_) for k, type_ in element.items())
            return self.names[type(value).__name__](*fields)
        return Struct(element, [self._item(value[k], t) for k, t in element.items()], self.clock)

    def _barrier(self) -> None:
        self.has_met = True

    def _shared(self, type_, shape) -> Array:
        key = self.position, sys._getframe(1).f_lasti
        if key not in self.shared:
            self.shared[key] = zeroed(SharedCells, library.strong_name(type_), shape)
        return self.shared[key]

    def _counted(self, condition):
        self.rounds += 1
        if self.rounds > MAX_ROUNDS:
            raise Undecided("a long loop")
        return condition

    def run(self) -> Expected:
        rounding.set(Rounding())
        given, by_identity = self.case.arguments(), {}
        self.arguments = [
            by_identity.setdefault((id(value), str(annotation)), self._argument(name, value))
            for (name, annotation), value in zip(self.case.parameters.items(), given, strict=True)
        ]
        groups = _points(self.groups)[:: self.order]
        by_group = [faults for group in groups if (faults := self._run_group(group))]
        self.atomics.require_exact_sums()
        faults = sorted(itertools.chain(*by_group), key=lambda fault: fault.invocation[::-1])
        if self.case.is_cooperative and by_group:
            latest = min(max(fault.invocation[::-1] for fault in group) for group in by_group)
            faults = [fault for fault in faults if fault.invocation[::-1] <= latest]
        else:
            faults = faults[:1]
        return Expected(tuple(faults), self._columns(), not rounding.get().is_loose)

    def _columns(self) -> Columns:
        def field(struct: Struct, name: str):
            return struct.cells[name].values[0]

        columns = {}
        for name, array in zip(self.case.parameters, self.arguments):
            for path, type_ in leaves(array.cells.type) if isinstance(array, Array) else ():
                values = np.array(
                    [reduce(field, path, v) for v in array.cells.values], DTYPES[type_]
                )
                columns[".".join((name, *path))] = values.reshape(array.places.shape)
        return columns

    def _run_group(self, group: tuple[int, ...]) -> list[Fault]:
        self.clock.group, self.shared, self.faults = group, {}, []
        self.names["BlockIdx"] = _ids(group)
        threads = _points(self.case.block)
        self.waiting: dict[tuple, list[_Invocation]] = {(): []}
        for rank, thread in list(enumerate(threads))[:: self.order]:
            point = tuple(g * size + t for g, size, t in zip(group, self.case.block, thread))
            ids = {"GlobalIdx": _ids(point), "ThreadIdx": _ids(thread)}
            ids["subgroup"] = SimpleNamespace(
                size=Number("int", self.lanes),
                count=Number("int", -(-len(threads) // self.lanes)),
                index=Number("int", rank // self.lanes),
                lane=Number("int", rank % self.lanes),
            )
            steps = self.names["kernel"](*self.arguments)
            self.waiting[()].append(_Invocation(point, rank, ids, steps))
        while self.waiting:
            self.position, self.has_met = min(self.waiting), False
            self._run_statement([(each, None) for each in self.waiting.pop(self.position)])
            self.clock.barriers += self.has_met
            for array in self.shared.values():
                array.cells.commit()
        return self.faults

    def _run_statement(self, resumed: list[tuple[_Invocation, object]]) -> None:
        """Each invocation is sent a value, and runs to its next statement or subgroup operation."""
        subgroups: dict[int, dict[int, tuple[_Invocation, list]]] = {}
        for invocation, value in resumed:
            self.clock.invocation = invocation.point
            self.names.update(invocation.ids)
            try:
                yielded = invocation.steps.send(value)
            except StopIteration:
                continue
            except ERRORS as error:
                self.faults.append(self._fault(error))
                continue
            if isinstance(yielded, tuple):
                self.waiting.setdefault(yielded, []).append(invocation)
            else:
                index, lane = divmod(invocation.rank, self.lanes)
                subgroups.setdefault(index, {})[lane] = invocation, yielded
        answered = []
        for members in subgroups.values():
            results = across_lanes({k: members[k][1] for k in sorted(members)}, self.lanes)
            answered += [(members[lane][0], results[lane]) for lane in members]
        if answered:
            self._run_statement(answered)

    def _fault(self, error: Exception) -> Fault:
        frames = traceback.walk_tb(error.__traceback__)
        lines = tuple(line for frame, line in frames if frame.f_code.co_filename == self.case.file)
        return Fault(type(error).__name__, lines, self.clock.invocation)
