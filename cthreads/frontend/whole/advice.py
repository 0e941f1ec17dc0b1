"""For a call that a whole function cannot make, the nearest thing that works."""

from __future__ import annotations

from difflib import get_close_matches

import numpy as np

from cthreads.frontend.registry import ARRAY_METHODS, INTRINSICS
from cthreads.frontend.whole.vocabulary import HANDLERS

_COMPREHENSION = "build the list with a comprehension, or fill an array from np.empty()"
_LEAST_LIKENESS = 0.75
"""Of a name to be suggested. With less, most suggestions do something unrelated."""
_INSTEAD = {
    "append": (
        "start the list as `name = [...]` in this function, and give it no second name; "
        f"or {_COMPREHENSION}"
    ),
    **dict.fromkeys(("extend", "insert", "pop"), _COMPREHENSION),
    "sorted": "use np.sort()",
    "eig": "for a symmetric or Hermitian matrix, use np.linalg.eigh()",
    "eigvals": "for a symmetric or Hermitian matrix, use np.linalg.eigvalsh()",
    "sort_complex": "order by np.lexsort((z.imag, z.real))",
    "float_power": "use np.power() of floats",
    "cumulative_sum": "use np.cumsum()",
    "cumulative_prod": "use np.cumprod()",
    "polymul": "use np.convolve()",
    "fix": "use np.trunc()",
    "fsum": "use sum()",
    "filter": "write a generator expression with an `if`",
}
"""By the last part of the name, so that a row serves both a function and a method."""


def instead_of(name: str) -> str | None:
    """`name` is such as "np.sort", "np.add.at" or, for a method, ".sort"."""
    owner, _, last = name.rpartition(".")
    if "random" in owner.split("."):
        return (
            "draw from cthreads.algorithms.random, as in random.uniform(seed, i) in a loop over i, "
            "or pass an array of random numbers"
        )
    if last in _INSTEAD:
        return _INSTEAD[last]
    if owner == "np":
        known = [
            key for key, obj in vars(np).items() if id(obj) in INTRINSICS or id(obj) in HANDLERS
        ]
    else:
        known = list(ARRAY_METHODS) if name.startswith(".") else []
    if similar := get_close_matches(last, known, 1, _LEAST_LIKENESS):
        return f"the nearest by name that works is {owner}.{similar[0]}(); or write it as a loop"
    return "docs/vocabulary.md lists what works" if owner.split(".")[0] == "np" else None
