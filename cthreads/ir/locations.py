"""Source locations: MLIR's call-site chains on operations, `Frame`s for people."""

from __future__ import annotations

import linecache
from functools import lru_cache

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
    file: str, function: str, line: int, column: int, caller: LocationAttr | None
) -> LocationAttr:
    place = _place(file, function, line, column)
    return place if caller is None else CallSiteLoc(place, caller)


@lru_cache(maxsize=4096)
def _place(file: str, function: str, line: int, column: int) -> NameLoc:
    """Cached, because xDSL verifies each attribute, and one line may be inlined many times."""
    position = FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(column))
    return NameLoc(StringAttr(function), position)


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
