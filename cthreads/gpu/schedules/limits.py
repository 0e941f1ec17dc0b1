"""The values of `abi.Limit`, by which a call chooses between a loop's schedules."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf

from cthreads.abi import Limit
from cthreads.rt import DeviceInfo

Limits = Mapping[str, float]

ON_A_GPU: Limits = {
    Limit.LAUNCH_COST: 32.0,
    Limit.PIECE_COST: float(1 << 17),
    Limit.WIDE_ROW: 48.0,
    Limit.FULL_GRID: float(1 << 18),
    Limit.TAPE_BYTES: 1.55e9,
}
IN_SOFTWARE: Limits = {
    **ON_A_GPU,
    Limit.PIECE_COST: float(1 << 14),
    Limit.FULL_GRID: float(1 << 14),
    Limit.TAPE_BYTES: float(1 << 26),
}
"""Software drivers have few threads, and some end any invocation after 65,535 rounds."""
TAPE_SHARE = 1 / 4
"""Of a small device's memory: the most that a loop's tapes take before it keeps checkpoints."""
ROUNDS_APART: Limits = {
    **ON_A_GPU,
    Limit.LAUNCH_COST: 0.0,
    Limit.WIDE_ROW: inf,
    Limit.FULL_GRID: float(1 << 30),
}
"""Each round of an outermost parallel loop gets its own invocation, so that races show."""
ROWS_SHARED: Limits = {**ROUNDS_APART, Limit.WIDE_ROW: 0.0}
"""The same for the parallel loops inside that one, as far as a workgroup has invocations."""

_overrides: ContextVar[Limits | None] = ContextVar("cthreads_limits", default=None)


@contextmanager
def overridden(**values: float) -> Iterator[None]:
    """Change limits for this thread's calls, so that tests reach each schedule with small arrays.

    with overridden(wide_row=2, piece_cost=8): ...
    """
    changes: Limits = {Limit(name): float(value) for name, value in values.items()}
    token = _overrides.set({**(_overrides.get() or {}), **changes})
    try:
        yield
    finally:
        _overrides.reset(token)


def of_device(info: DeviceInfo) -> Limits:
    limits = IN_SOFTWARE if info.target.cuts_loops else ON_A_GPU
    return {**limits, Limit.TAPE_BYTES: min(limits[Limit.TAPE_BYTES], info.memory * TAPE_SHARE)}


def in_force(defaults: Limits) -> Limits:
    overrides = _overrides.get()
    return {**defaults, **overrides} if overrides else defaults
