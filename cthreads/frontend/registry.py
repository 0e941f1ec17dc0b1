"""The table from Python's callables to the functions that lower calls of them.

A handler takes the context and then the call's arguments as values. A call that does not fit
the handler's own signature is refused.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from cthreads.frontend.values import Value

Handler = TypeVar("Handler", bound=Callable[..., Value])

INTRINSICS: dict[int, Callable[..., Value]] = {}
"""By the `id` of the callable, which lives as long as its module."""
METHODS: dict[str, object] = {}
"""The methods of numbers, each as a callable that is in `INTRINSICS`."""
ARRAY_METHODS: dict[str, object] = {}
"""The same for arrays."""


def intrinsic(*callables: object) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        INTRINSICS.update(dict.fromkeys(map(id, callables), handler))
        return handler

    return register


def method(unbound: object) -> Callable[[Handler], Handler]:
    """Register a method of numbers, such as `int.bit_count`."""
    METHODS[unbound.__name__] = unbound  # type: ignore[attr-defined]
    return intrinsic(unbound)
