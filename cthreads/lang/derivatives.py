"""What can be asked of a function's derivatives. `autodiff` asks, and the front end answers."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum, auto


class Transform(StrEnum):
    """What a new function makes of `f`. None of them changes its arguments."""

    GRAD = auto()
    VALUE_AND_GRAD = auto()
    JVP = auto()
    """Takes a seed, the tuple of tangents, and gives the value and its tangent."""
    PULLBACK = auto()
    """Takes a seed, the value's cotangent, and gives those of the arguments."""
    VALUE = auto()
    VALUE_AND_ARGUMENTS = auto()
    """Gives the value, and copies of the arguments for a later `PULLBACK`."""

    @property
    def takes_seed(self) -> bool:
        return self in (Transform.JVP, Transform.PULLBACK)


@dataclass(frozen=True)
class Request:
    transform: Transform
    argnums: int | tuple[int, ...] | None = None
    """The positions of the arguments to differentiate by. None is a tuple of them all."""
    has_aux: bool = False
    """Whether `f` returns a pair, of which only the first is differentiated."""


SEED, OVERLAPS = "__seed__", "__overlaps__"
"""The arguments that a compiled derivative takes after those of `f`.

The second is None, or JSON that says how the arrays among the others overlap. For each that does,
it has the position of its parameter, that of the first of its cluster, and then, unless the whole
cluster is one array, its offset and strides in elements.
"""
