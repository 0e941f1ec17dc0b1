"""Warnings about code that is legal, but probably does not do what its author meant.

They are found in the front end's IR, where locals are still variables. Most carry a condition, so
that the host gives them only for the launches that deserve them.
"""

from __future__ import annotations

from cthreads.abi import Notice
from cthreads.frontend.context import Context
from cthreads.frontend.hazards.estimates import DATA, Estimates
from cthreads.frontend.hazards.launches import launch_notices
from cthreads.frontend.hazards.precision import precision_notices, widening_notices
from cthreads.frontend.hazards.widths import width_notices
from cthreads.ir import ops
from cthreads.ir.traversal import walk

__all__ = ["notices_of"]


def notices_of(cx: Context, entry: ops.EntryOp) -> tuple[Notice, ...]:
    """All of a kernel's warnings: those given while it was lowered, and those found in its IR."""
    everything = walk(entry)
    by_line: dict[object, list[Notice]] = {}
    for notice in (
        *cx.notices,
        *widening_notices(Estimates(entry, cx.integer_calls, DATA), cx.widened_floats),
        *precision_notices(everything, cx.doubles_in_python, cx.deliberate),
        *width_notices(entry, everything, cx.deliberate, cx.integer_calls),
    ):
        line = (notice.frames[-1].file, notice.frames[-1].line) if notice.frames else notice
        by_line.setdefault(line, []).append(notice)
    chosen: list[Notice] = []
    for notices in by_line.values():
        # One fix usually mends the whole line, so a warning for every launch stands for them all.
        certain = [notice for notice in notices if notice.unless is None]
        chosen += certain[:1] or dict.fromkeys(notices)
    return (*chosen, *launch_notices(everything, entry.block_size))
