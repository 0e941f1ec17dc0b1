"""Warnings about code that is legal, but probably does not do what its author meant.

They are found in the front end's IR, where locals are still variables. Most carry a condition, so
that the host gives them only for the launches that deserve them.
"""

from __future__ import annotations

from collections.abc import Collection

from xdsl.ir import SSAValue

from cthreads.abi import Notice
from cthreads.frontend.hazards.launches import launch_notices
from cthreads.frontend.hazards.widths import width_notices
from cthreads.ir import ops
from cthreads.ir.traversal import walk

__all__ = ["hazards_in"]


def hazards_in(entry: ops.EntryOp, deliberate: Collection[SSAValue]) -> list[Notice]:
    """The warnings for a kernel. `deliberate` holds the integers whose width is not in question."""
    everything = walk(entry)
    return [*width_notices(entry, everything, deliberate), *launch_notices(everything)]
