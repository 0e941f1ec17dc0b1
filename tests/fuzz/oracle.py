"""What a case should do, found by running its source in plain Python."""

from __future__ import annotations

import itertools
import sys
import traceback
import typing
from contextvars import copy_context
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from . import library, lockstep
from .case import Case, Fault
from .fixed import DTYPES, Number, Undecided, is_loose, literal
from .memory import ArgumentCells, Array, Clock, SharedCells, zeroed

ERRORS = (IndexError, ZeroDivisionError, AssertionError, ValueError, OverflowError, KeyError)
MAX_ROUNDS = 50_000


@dataclass(frozen=True)
class Expected:
    faults: tuple[Fault, ...]
    """Any one of these is right. Only barriers, whose places are ours to choose, allow several."""
    arrays: dict[int, np.ndarray]
    """By position among the arguments."""
    is_exact: bool
    """Whether every device has to give these very floats."""


def expect(case: Case) -> Expected:
    """Raises `Undecided` for a case that races, or has no one meaning for another reason."""
    with np.errstate(all="ignore"):
        return copy_context().run(_Launch(case).run)


def _type_name(annotation) -> str:
    """`uint8` for both `np.uint8` and `NDArray[np.uint8]`."""
    while typing.get_args(annotation):
        annotation = typing.get_args(annotation)[-1]
    return "bool_" if annotation is np.bool_ else annotation.__name__


def _ids(values, is_literal: bool = False) -> SimpleNamespace:
    return SimpleNamespace(**{a: Number("int", v, is_literal) for a, v in zip("xyz", values)})


def _points(extent) -> list[tuple[int, ...]]:
    return [point[::-1] for point in itertools.product(*map(range, extent[::-1]))]


class _Launch:
    def __init__(self, case: Case) -> None:
        self.case, self.clock, self.rounds = case, Clock(), 0
        self.groups = [-(-size // block) for size, block in zip(case.grid, case.block)]
        self.shared: dict[tuple, Array] = {}
        self.position: tuple = ()
        self.names = {
            **library.NAMES,
            "BlockDim": _ids(case.block, True),
            "GridDim": _ids(self.groups),
            "Barrier": SimpleNamespace(arrive_and_wait=self._barrier),
            "shared": self._shared,
            "_literal": literal,
            "_counted": self._counted,
        }
        tree = lockstep.rewritten(case.source, is_cooperative=case.is_cooperative)
        exec(compile(tree, case.file, "exec", dont_inherit=True), self.names)
        types = [_type_name(a) for a in case.function.__annotations__.values() if a is not None]
        given, by_identity = case.arguments(), {}
        self.arguments = [
            by_identity.setdefault((id(value), type_), self._argument(value, type_))
            for value, type_ in zip(given, types, strict=True)
        ]

    def _argument(self, value, type_: str) -> Array | Number:
        array = np.asarray(value, DTYPES[type_])
        if not array.ndim:
            return Number(type_, array.item())
        cells = ArgumentCells(type_, array.ravel().tolist(), self.clock)
        return Array(cells, np.arange(array.size).reshape(array.shape))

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
        by_group = [faults for group in _points(self.groups) if (faults := self._run_group(group))]
        faults = sorted(itertools.chain(*by_group), key=lambda fault: fault.invocation[::-1])
        if self.case.is_cooperative and by_group:
            latest = min(max(fault.invocation[::-1] for fault in group) for group in by_group)
            faults = [fault for fault in faults if fault.invocation[::-1] <= latest]
        else:
            faults = faults[:1]
        arrays = {
            k: np.array(array.cells.values, DTYPES[array.cells.type]).reshape(array.places.shape)
            for k, array in enumerate(self.arguments)
            if isinstance(array, Array)
        }
        return Expected(tuple(faults), arrays, not is_loose.get())

    def _run_group(self, group: tuple[int, ...]) -> list[Fault]:
        self.clock.group, self.shared, faults = group, {}, []
        self.names["BlockIdx"] = _ids(group)
        waiting: dict[tuple, list] = {(): []}
        for thread in _points(self.case.block):
            point = tuple(g * size + t for g, size, t in zip(group, self.case.block, thread))
            ids = {"GlobalIdx": _ids(point), "ThreadIdx": _ids(thread)}
            waiting[()].append((point, ids, self.names["kernel"](*self.arguments)))
        while waiting:
            self.position, self.has_met = min(waiting), False
            for invocation in waiting.pop(self.position):
                self.clock.invocation, ids, steps = invocation
                self.names.update(ids)
                try:
                    if (position := next(steps, None)) is not None:
                        waiting.setdefault(position, []).append(invocation)
                except ERRORS as error:
                    faults.append(self._fault(error))
            self.clock.barriers += self.has_met
            for array in self.shared.values():
                array.cells.commit()
        return faults

    def _fault(self, error: Exception) -> Fault:
        frames = traceback.walk_tb(error.__traceback__)
        lines = tuple(line for frame, line in frames if frame.f_code.co_filename == self.case.file)
        return Fault(type(error).__name__, lines, self.clock.invocation)
