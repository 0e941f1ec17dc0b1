"""Finding the source of code that IPython has compiled without keeping it."""

from __future__ import annotations

import ast
import hashlib
import linecache
import textwrap
from collections.abc import Iterator
from contextlib import suppress

from cthreads.lang.modules import if_imported
from cthreads.lang.parsing import parse

RELOADED_CLASS = "__autoreload_class__"
"""The class in which `%autoreload` compiles an edited method."""


def is_timed(file: str) -> bool:
    """Whether this is the file name that `%time` and `%timeit` give to their code."""
    return file in ("<timed exec>", "<timed eval>", "<magic-timeit>")


def timed_cells() -> Iterator[tuple[str, ...]]:
    """The lines of each piece of code that this session has timed, the latest first."""
    ipython = if_imported("IPython")
    if (shell := ipython and ipython.get_ipython()) is None:
        return
    # The history has the cells in order, but not those that were run without it.
    kept = ["".join(entry[2]) for entry in list(linecache.cache.values()) if len(entry) == 4]
    for cell in reversed([*kept, *getattr(shell.history_manager, "input_hist_parsed", ())]):
        if "_magic('time" in cell:
            with suppress(SyntaxError):
                for magic, body in _timed_in(parse(cell)):
                    text = shell.transform_cell(body)
                    if magic == "timeit":  # which runs the code inside a function of this name
                        text = f"def inner():\n{textwrap.indent(text, '    ')}"
                    yield tuple(text.splitlines(keepends=True))


def _timed_in(cell: ast.Module) -> Iterator[tuple[str, str]]:
    """IPython has turned each magic into a call, with its name first and the code last."""
    for node in ast.walk(cell):
        match node:
            case ast.Call(
                ast.Attribute(attr="run_cell_magic" | "run_line_magic"),
                [ast.Constant("time" | "timeit" as magic), *_, ast.Constant(str(body))],
            ):
                yield str(magic), body


def file_for(lines: tuple[str, ...]) -> str:
    """A file name of its own, under which error messages find these lines."""
    text = "".join(lines)
    name = f"<timed cell {hashlib.sha256(text.encode()).hexdigest()[:8]}>"
    linecache.cache[name] = len(text), None, list(lines), name
    return name
