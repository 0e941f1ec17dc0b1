"""Changing what a helper's derivative is: `custom_vjp` and `stop_gradient`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class CustomVjp(Generic[P, R]):
    """A helper with its own rule for reverse mode. Anywhere else it is only that helper."""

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
        return self.function(*args, **kwargs)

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
    """The same numbers, which every derivative takes for constants."""
    return x
