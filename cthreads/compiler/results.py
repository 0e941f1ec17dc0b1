"""The type that a function returns when a kernel calls it."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from cthreads.abi import Scalar
from cthreads.compiler import cache
from cthreads.compiler.facts import Facts
from cthreads.errors import GpuArgumentTypeError
from cthreads.lang.reads import Reader
from cthreads.lang.types import element_of


def result_type(function: Callable[..., Any], /, *types: Any) -> Any:
    """The dtype that a function returns in a kernel, or a tuple of dtypes if it returns a tuple.

    Each argument's type is `bool`, `int`, `float`, `complex`, a NumPy scalar type or a dtype.
    Python's own types have 32 bits, as in a kernel. No device is needed. Raises `GpuCompileError`
    if a kernel cannot make this call, or if the result is anything but numbers.
    """
    if not callable(function):
        raise GpuArgumentTypeError(f"result_type() needs a callable, not {type(function).__name__}")
    scalars = []
    for type_ in types:
        if not isinstance(element := element_of(type_), Scalar):
            raise GpuArgumentTypeError(
                f"result_type() needs number types such as float or np.uint8, not {type_!r}"
            )
        scalars.append(element)
    return _query(_Callable(function), tuple(scalars)).answer()


@dataclass(frozen=True, eq=False)
class _Callable:
    """A key by identity, since a callable object may have no hash, or an `==` of its own."""

    function: object

    def __hash__(self) -> int:
        return id(self.function)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Callable) and other.function is self.function


class _Query:
    def __init__(self, callable_: _Callable, types: tuple[Scalar, ...]) -> None:
        self._function, self._types = callable_.function, types
        self._known: tuple[Facts, object] | None = None

    def answer(self) -> object:
        known = self._known
        if known is None or not (known[0].hold() or known[0].renew()):
            facts = Facts()
            known = self._known = facts, facts.gather((self._function,), self._obtain)
        return known[1]

    def _obtain(self, reader: Reader) -> object:
        key = cache.key_for("result type", self._types)
        data, _ = cache.obtain(key, reader, partial(self._lower, reader))
        return _dtypes(json.loads(data))

    def _lower(self, reader: Reader) -> bytes:
        from cthreads.compiler import pipeline

        return json.dumps(pipeline.result_names(self._function, self._types, reader)).encode()


_query = lru_cache(maxsize=256)(_Query)


def _dtypes(names: Any) -> object:
    import numpy as np

    return np.dtype(names) if isinstance(names, str) else tuple(map(_dtypes, names))
