"""A case is the text of a module that defines `kernel`, `BLOCK`, `GRID` and `arguments`."""

from __future__ import annotations

import hashlib
import linecache
import random
import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from .fixed import BOOLS, DTYPES, FLOATS, LIMITS, WEAK

HEADER = """\
import math
import numpy as np
from numpy.typing import NDArray
from cthreads.gpu import BlockDim, BlockIdx, GlobalIdx, Gpu, GridDim, ThreadIdx, local, shared
from cthreads.sync import Barrier
from tests.fuzz.case import data
"""
LAYOUTS = ("dense", "spaced", "reversed", "transposed")
SPECIAL_FLOATS = (0.0, -0.0, float("inf"), float("-inf"), float("nan"), 2.0**24, -(2.0**31))


def awkward(rng: random.Random, type_: str, wildness: float = 0.3) -> bool | int | float:
    """Mostly small values. Floats have few bits, so that most products are exact."""
    if type_ in BOOLS:
        return rng.random() < 0.5
    if type_ in FLOATS:
        is_special = rng.random() < wildness / 4
        return rng.choice(SPECIAL_FLOATS) if is_special else rng.randint(-24, 24) / 4
    low, high = LIMITS[type_]
    if rng.random() >= wildness:
        return rng.randint(max(low, -6), 9)
    power = 1 << rng.randrange(high.bit_length())
    near = rng.choice((low, high, power, -power, high // 2, rng.randint(low, high)))
    return min(max(near + rng.randint(-2, 2), low), high)


def data(type_: str, shape: tuple[int, ...], seed: int, layout: str = "dense") -> Any:
    """An array argument, which is a list if its elements are weak."""
    rng = random.Random(seed)
    wildness = rng.choice((0, 0.1, 0.4))
    values = [awkward(rng, type_, wildness) for _ in range(np.prod(shape, dtype=int))]
    if type_ in WEAK:
        return values
    array = np.array(values, DTYPES[type_]).reshape(shape)
    if layout == "spaced":
        return array.repeat(2, axis=-1)[..., ::2]
    return {"dense": array, "reversed": array[::-1], "transposed": array.T.copy().T}[layout]


@dataclass(frozen=True)
class Fault:
    error: str
    lines: tuple[int, ...]
    """The chain of calls, outermost first."""
    invocation: tuple[int, int, int]


class Case:
    def __init__(self, source: str) -> None:
        self.source = source
        self.file = f"case_{hashlib.sha256(source.encode()).hexdigest()[:12]}.py"
        # Kernels are compiled from source, which `linecache` supplies as it does for a notebook.
        linecache.cache[self.file] = len(source), None, source.splitlines(True), self.file
        names: dict[str, Any] = {"__name__": "case"}
        with warnings.catch_warnings(action="error"):  # shrinking writes nonsense such as `1[0]`
            exec(compile(source, self.file, "exec", dont_inherit=True), names)
        self.function, self.arguments = names["kernel"], names["arguments"]
        self.block, self.grid = names["BLOCK"], names["GRID"]
        self.is_cooperative = bool(re.search(r"shared\(|arrive_and_wait", source))

    def forget(self) -> None:
        linecache.cache.pop(self.file, None)
