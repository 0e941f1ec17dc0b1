"""Numbers, cases and tables, as people read them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cthreads.bench.cases import Case
from cthreads.bench.options import GIB, KIB, MIB


def number(value: float) -> str:
    """About four digits, with no exponent unless it would outgrow its column."""
    if 0 < abs(value) < 1e-6:
        return f"{value:.3e}"
    for prefix, size in ("T", 1e12), ("G", 1e9), ("M", 1e6):
        if abs(value) >= size:
            return f"{number(value / size)} {prefix}"
    decimals = 3 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:.{max(decimals, 0)}f}"


def shown(name: str, value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return number(value)
    if name.endswith("_bytes") and isinstance(value, int):
        for unit, size in ("GiB", GIB), ("MiB", MIB), ("KiB", KIB):
            if value and value % size == 0:
                return f"{value // size} {unit}"
    return printable(str(value))


def printable(text: str) -> str:
    """Text from a file must not steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def varying(cases: Sequence[Case]) -> list[str]:
    """The fields that tell apart these cases of one benchmark."""
    return [name for name in vars(cases[0]) if len({vars(case)[name] for case in cases}) > 1]


def described(case: Case, names: Iterable[str] | None = None) -> str:
    """These fields, or all that apply."""
    values: Mapping[str, Any] = vars(case)
    chosen = [name for name in (values if names is None else names) if values[name] is not None]
    return " ".join(f"{name}={shown(name, values[name])}" for name in chosen)


def aligned(cells: Sequence[str], widths: Sequence[int], texts: int) -> str:
    """One row. The first `texts` cells go to the left, and the rest to the right."""
    pairs = enumerate(zip(cells, widths, strict=True))
    return "  ".join(c.ljust(w) if k < texts else c.rjust(w) for k, (c, w) in pairs).rstrip()
