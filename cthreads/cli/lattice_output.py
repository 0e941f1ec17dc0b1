"""What `cthreads lattice` prints: progress on standard error, and a result as text or JSON."""

import json
import math
import shutil
import sys
import time
from typing import Any, Self

VERSION = 1
Result = dict[str, Any]
"""Plain values, lists of them, and tables, which are dicts of equally long columns."""


class Unfinished(Exception):
    """An action has failed, but some of its work is worth printing."""

    def __init__(self, result: Result, cause: BaseException) -> None:
        self.result, self.cause = result, cause


class Progress:
    """A terminal gets one line that changes. A log gets each stage, and steps now and then."""

    def __init__(self, is_quiet: bool) -> None:
        self._is_quiet, self._is_terminal = is_quiet, sys.stderr.isatty()
        self._next_step = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._is_terminal:
            self._show("")

    def _show(self, text: str) -> None:
        if self._is_quiet:
            return
        if self._is_terminal:
            text = "\r\033[K" + _printable(text)[: shutil.get_terminal_size().columns - 1]
        else:
            text = _printable(text) + "\n"
        print(text, end="", file=sys.stderr, flush=True)

    def warn(self, text: str) -> None:
        """Even when quiet."""
        if self._is_terminal:
            self._show("")
        print(f"cthreads: warning: {_printable(text)}", file=sys.stderr, flush=True)

    def stage(self, text: str) -> None:
        self._next_step = 0.0
        self._show(text)

    def step(self, text: str) -> None:
        if (now := time.monotonic()) >= self._next_step:
            self._next_step = now + (0.1 if self._is_terminal else 5.0)
            self._show(text)


def _printable(text: str) -> str:
    """File names and headers may hold anything, and must not steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_nan, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(result: Result) -> str:
    return json.dumps({"version": VERSION, **_without_nan(result)})


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_cell, value))
    if isinstance(value, float):
        return f"{value:.10g}"
    return "-" if value is None else _printable(str(value))


def _aligned(rows: list[list[Any]]) -> str:
    cells = [list(map(_cell, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def as_text(result: Result) -> str:
    result = _without_nan(result)
    plain = [[key, value] for key, value in result.items() if not isinstance(value, dict)]
    tables = [
        [list(table), *map(list, zip(*table.values(), strict=True))]
        for table in result.values()
        if isinstance(table, dict)
    ]
    return "\n\n".join(_aligned(rows) for rows in (plain, *tables) if len(rows) > 1)
