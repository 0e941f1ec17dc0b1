"""Checks and times one program: NumPy in this process, and each other side in a fork of it.

A fork shares the arguments, which at preset L take up to 7 GB. Several programs may be under way
at once, but a side is timed only while no other is using the device.
"""

import copy
import fcntl
import math
import multiprocessing
import os
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks.catalog import OURS
from benchmarks.npbench.programs import Program, values_of
from benchmarks.npbench.sides import SIDES

MOST_CALLS, LEAST_CALLS, ENOUGH_SECONDS = 30, 2, 0.3
COMPILING_SECONDS = 30.0
"""A peer that takes longer to compile a program has no figure for it."""

Figures = dict[str, Any]
"""A side's best `seconds` and `first` call, or `timed_out`, or `error`; and how it `differs`."""


@dataclass(frozen=True)
class Case:
    program: Program
    arguments: list[Any]
    expected: list[Any]
    written: list[int]
    numpy_seconds: float


@dataclass(frozen=True)
class DeviceLock:
    """A readers-writer lock between processes, made of two files in a folder."""

    folder: Path

    @contextmanager
    def _held(self, name: str, mode: int) -> Iterator[None]:
        with (self.folder / name).open("w") as file:
            fcntl.flock(file, mode)
            try:
                yield
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # a fork keeps the file open

    @contextmanager
    def shared(self) -> Iterator[None]:
        """All who are waiting to be alone go first."""
        with self._held("waiting", fcntl.LOCK_EX):
            pass
        with self._held("device", fcntl.LOCK_SH):
            yield

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._held("waiting", fcntl.LOCK_SH), self._held("device", fcntl.LOCK_EX):
            yield


def run_numpy(program: Program, preset: str) -> Case:
    arguments, function = program.arguments(preset), program.function()
    after, start = copy.deepcopy(arguments), perf_counter()
    result = function(*after)
    seconds = perf_counter() - start
    written = [k for k, each in enumerate(after) if not np.array_equal(each, arguments[k])]
    after = [each if k in written else arguments[k] for k, each in enumerate(after)]
    return Case(program, arguments, values_of(result, after), written, seconds)


def _serve(case: Case, name: str, parent: Connection) -> None:
    """In a side's process: compile, make a call each time that the parent asks, and check."""
    try:
        with tempfile.TemporaryDirectory() as empty_cache:
            os.environ["CTHREADS_CACHE_DIR"] = empty_cache  # so that the first call compiles
            side = SIDES[name](case.program, case.arguments, case.written)
            side.restore()
            parent.send({"first": side.first_call} if side.first_call else {})
            while parent.recv():
                side.restore()
                start = perf_counter()
                side.call()
                parent.send({"seconds": perf_counter() - start})
            values = side.values()
        difference = None if values is None else case.program.difference(values, case.expected)
        parent.send({"differs": difference} if difference else {})
    except Exception:
        parent.send({"error": traceback.format_exc()})


class _Ended(Exception):
    """A side has failed or run out of time. Its one argument is its figures."""


def _answer(side: Connection, limit: float | None, if_late: Figures) -> Figures:
    try:
        figures: Figures = side.recv() if side.poll(limit) else if_late
    except EOFError:
        figures = {"error": "its process ended"}
    if "error" in figures or "timed_out" in figures:
        raise _Ended(figures)
    return figures


def _best_time(side: Connection, limit: float | None) -> float:
    times: list[float] = []
    start = perf_counter()
    while len(times) < MOST_CALLS:
        side.send(True)
        times.append(_answer(side, limit, {"timed_out": True, "seconds": limit})["seconds"])
        if len(times) >= LEAST_CALLS and perf_counter() - start > ENOUGH_SECONDS:
            break
    return min(times)


def measure(case: Case, name: str, limit: float, device: DeviceLock) -> Figures:
    """A peer is stopped if one call takes more than `limit` seconds."""
    forking, is_peer = multiprocessing.get_context("fork"), name != OURS
    side, parent = forking.Pipe()
    process = forking.Process(target=_serve, args=(case, name, parent))

    @contextmanager
    def stopping_it_if_ended() -> Iterator[None]:
        """So that it leaves the device before the lock is released."""
        try:
            yield
        except BaseException:
            process.kill()
            process.join()
            raise

    try:
        with device.shared(), stopping_it_if_ended():
            process.start()
            parent.close()
            too_long = {"error": f"it did not compile in {COMPILING_SECONDS:g} s"}
            figures = _answer(side, COMPILING_SECONDS if is_peer else None, too_long)
        with device.alone(), stopping_it_if_ended():
            figures["seconds"] = _best_time(side, limit if is_peer else None)
            side.send(False)
        figures |= _answer(side, None, {})
    except _Ended as end:
        figures = end.args[0]
    process.join()
    return figures


def is_chaotic(case: Case) -> bool:
    """Whether NumPy fails the check against itself when the floats move by their last digit."""
    arguments = [_nudged(copy.deepcopy(each)) for each in case.arguments]
    values = values_of(case.program.function()(*arguments), arguments)
    return case.program.difference(values, case.expected) is not None


def _nudged(value: Any) -> Any:
    if isinstance(value, float):
        return math.nextafter(value, math.inf)
    is_real = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    return np.nextafter(value, np.inf, dtype=value.dtype) if is_real else value
