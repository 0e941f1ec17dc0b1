"""Source locations: MLIR's call-site chains on operations, `Frame`s for people."""

from __future__ import annotations

import linecache

from xdsl.dialects.builtin import (
    CallSiteLoc,
    FileLineColLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    StringAttr,
)
from xdsl.ir import Attribute, Operation

from cthreads.errors import Frame, GpuCompileError


def locate(
    file: StringAttr, function: StringAttr, line: int, column: int, caller: LocationAttr | None
) -> LocationAttr:
    place = NameLoc(function, FileLineColLoc(file, IntAttr(line), IntAttr(column)))
    return place if caller is None else CallSiteLoc(place, caller)


def frames_of(location: Attribute, function: str = "") -> tuple[Frame, ...]:
    """The chain of calls that a location stands for, outermost first."""
    if isinstance(location, CallSiteLoc):
        return frames_of(location.caller) + frames_of(location.callee)
    if isinstance(location, NameLoc):
        return frames_of(location.location, location.desc.data)
    if isinstance(location, FileLineColLoc):
        file, line = location.filename.data, location.line.data
        text = linecache.getline(file, line).rstrip()
        return (Frame(file, line, location.column.data, function, text),)
    return ()


def error_at(op: Operation, reason: str, fix: str = "", **notes: Operation) -> GpuCompileError:
    """A compile error on the line of `op`. A keyword's words caption a note on its operation."""
    related = tuple((key.replace("_", " "), frames_of(o.location)) for key, o in notes.items())
    return GpuCompileError(reason, frames_of(op.location), fix, related)
