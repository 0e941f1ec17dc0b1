"""Changing what a helper's derivative is: `custom_vjp` and `stop_gradient`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")


class CustomVjp(Generic[P, R]):
    """A helper with its own rule for reverse mode. The float arrays that it returns are new."""

    __qualname__: str

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.forward: Callable[..., Any] | None = None
        self.backward: Callable[..., Any] | None = None

    def defvjp(self, forward: Callable[..., tuple[R, Any]], backward: Callable[..., Any]) -> None:
        """Give the rule.

        `forward` takes the helper's arguments, and returns its value and some residuals. `backward`
        takes those and the value's cotangent, and returns a tuple with a cotangent for each
        argument, or None.
        """
        if not callable(forward) or not callable(backward):
            raise TypeError("defvjp() takes two functions: forward and backward")
        self.forward, self.backward = forward, backward

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return _with_new_arrays(self.function(*args, **kwargs), "f")

    def __reduce__(self) -> str:
        """Pickled by name, as a function is."""
        return self.__qualname__

    def __repr__(self) -> str:
        return f"<custom_vjp function {self.__qualname__}>"


def custom_vjp(function: Callable[P, R], /) -> CustomVjp[P, R]:
    """Let a helper have its own rule for reverse mode, which its `defvjp` then gives."""
    if not callable(function):
        raise TypeError(f"custom_vjp decorates a function, not {type(function).__name__}")
    return CustomVjp(function)


def stop_gradient(x: R) -> R:
    """A copy of some numbers, which every derivative takes for constants."""
    return _with_new_arrays(x, "fc")


def _with_new_arrays(value: R, kinds: str) -> R:
    """Copy a value's arrays of these dtype kinds, as compiled code does to give them shadows."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_with_new_arrays(item, kinds) for item in value])
    if isinstance(value, np.ndarray) and value.dtype.kind in kinds:
        return value.copy(order="K")
    return value
