"""Warnings about code that is legal, but probably does not do what its author meant.

They are found in the front end's IR, where locals are still variables. Most carry a condition, so
that the host gives them only for the launches that deserve them.
"""

from __future__ import annotations

from cthreads.abi import Notice
from cthreads.frontend.context import Context
from cthreads.frontend.hazards.launches import launch_notices
from cthreads.frontend.hazards.precision import precision_notices
from cthreads.frontend.hazards.widths import width_notices
from cthreads.ir import ops
from cthreads.ir.traversal import walk

__all__ = ["notices_of"]


def notices_of(cx: Context, entry: ops.EntryOp) -> tuple[Notice, ...]:
    """All of a kernel's warnings: those given while it was lowered, and those found in its IR."""
    everything = walk(entry)
    by_line: dict[object, Notice] = {}
    for notice in (
        *cx.notices,
        *precision_notices(everything, cx.doubles_in_python, cx.deliberate),
        *width_notices(entry, everything, cx.deliberate, cx.integer_calls),
    ):
        line = (notice.frames[-1].file, notice.frames[-1].line) if notice.frames else notice
        by_line.setdefault(line, notice)  # one fix usually mends the whole line
    return (*by_line.values(), *launch_notices(everything))
