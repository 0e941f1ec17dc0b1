"""For a call that a whole function cannot make, the nearest thing that works."""

from __future__ import annotations

from difflib import get_close_matches

import numpy as np

from cthreads.frontend.registry import ARRAY_METHODS, INTRINSICS
from cthreads.frontend.whole.vocabulary import HANDLERS

_COMPREHENSION = "build the list with a comprehension, or fill an array from np.empty()"
_INSTEAD = {
    "append": (
        "start the list as `name = [...]` in this function, and give it no second name; "
        f"or {_COMPREHENSION}"
    ),
    **dict.fromkeys(("extend", "insert", "pop", "list"), _COMPREHENSION),
    "sorted": "use np.sort()",
    "tolist": "return the array, and convert it afterwards",
    "fsum": "use sum()",
    "map": "write a generator expression",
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
    if similar := get_close_matches(last, known, 1):
        return f"the nearest by name that works is {owner}.{similar[0]}(); or write it as a loop"
    return None
