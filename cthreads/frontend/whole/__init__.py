"""From a `@jit` function to a `program.function`.

It is the kernels' front end, with NumPy's widths of numbers, and arrays that the host allocates.
The result runs in order on one thread: `passes.program` then finds what can run in parallel.
Importing a module of NumPy's functions registers them in `vocabulary`.
"""

from cthreads.frontend.whole import (
    assembling,
    axes,
    cases,
    contractions,
    decompositions,
    folds,
    forms,
    grids,
    making,
    ordering,
    places,
    quantiles,
    repeating,
    reshaping,
    selecting,
    sets,
    signals,
    statistics,
)
from cthreads.frontend.whole.lowering import lower_function

__all__ = [
    "assembling",
    "axes",
    "cases",
    "contractions",
    "decompositions",
    "folds",
    "forms",
    "grids",
    "lower_function",
    "making",
    "ordering",
    "places",
    "quantiles",
    "repeating",
    "reshaping",
    "selecting",
    "sets",
    "signals",
    "statistics",
]
