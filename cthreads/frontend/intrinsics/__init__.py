"""The functions that the compiler knows by heart. Importing a module here registers its own."""

from cthreads.frontend.intrinsics import (
    builtin,
    collective,
    counting,
    kernel,
    mathematics,
    reductions,
    roundings,
    standard,
    ufuncs,
)
from cthreads.frontend.intrinsics.builtin import construct_number
from cthreads.frontend.matrices import calls as matrices
from cthreads.frontend.registry import INTRINSICS

__all__ = [
    "INTRINSICS",
    "builtin",
    "collective",
    "construct_number",
    "counting",
    "kernel",
    "mathematics",
    "matrices",
    "reductions",
    "roundings",
    "standard",
    "ufuncs",
]
