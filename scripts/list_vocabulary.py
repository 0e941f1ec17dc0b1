"""Writes the table in docs/vocabulary.md from the compiler's own tables of handlers."""

import builtins
import cmath
import math
import operator
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

import numpy as np

from cthreads.frontend.registry import ARRAY_ATTRIBUTES, ARRAY_METHODS, INTRINSICS
from cthreads.frontend.whole.vocabulary import HANDLERS, UFUNC_METHODS

PAGE = Path(__file__).parents[1] / "docs" / "vocabulary.md"
HEADER = "| Where | Names |\n|---|---|\n"


def names_in(module: ModuleType) -> list[str]:
    """The public names of a module's callables that have a handler."""
    found = ((name, obj) for name, obj in vars(module).items() if not name.startswith("_"))
    return [name for name, obj in found if id(obj) in INTRINSICS or id(obj) in HANDLERS]


def _row(title: str, names: Iterable[str]) -> str:
    return f"| {title} | {', '.join(f'`{name}`' for name in sorted(names, key=str.lower))} |\n"


def sections() -> dict[str, Iterable[str]]:
    """The names in each row of the table, by its title."""
    ufuncs = {name for name in names_in(np) if isinstance(getattr(np, name), np.ufunc)}
    indexed = {"mgrid", "ogrid", "r_", "c_", "s_", "index_exp"}
    return {
        "`np`": {*names_in(np), *indexed} - ufuncs - {"flatiter"},
        "`np`'s ufuncs": ufuncs,
        "A ufunc's methods": UFUNC_METHODS,
        "An array's methods": ARRAY_METHODS,
        "An array's attributes": {*ARRAY_ATTRIBUTES, "T", "dtype", "ndim", "shape", "size"},
        "`np.linalg`": names_in(np.linalg),
        "`np.fft`": names_in(np.fft),
        "`np.lib.stride_tricks`": names_in(np.lib.stride_tricks),
        "Builtins": {*names_in(builtins), "bool", "complex", "float", "int"},
        **{f"`{module.__name__}`": names_in(module) for module in (math, cmath, operator)},
    }


def table() -> str:
    return HEADER + "".join(_row(title, names) for title, names in sections().items())


def updated(page: str) -> str:
    """The page with a new table, which runs from its header to the next empty line."""
    before, _, rest = page.partition(HEADER)
    _, _, after = rest.partition("\n\n")
    return f"{before}{table()}\n{after}"


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
