"""From the arguments of a call to the `Definition` that is compiled for them.

A whole function has no annotations. Its arguments' *kinds* stand in for them: a number's type, the
shape of a tuple, and for a function, a string or None, the object itself.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import Enum
from types import FunctionType
from typing import Any

import numpy as np

from cthreads.abi import INT, Element, Scalar, TupleParameter, with_64_bits
from cthreads.errors import GpuArgumentTypeError, GpuInvalidArgument
from cthreads.gpu.arrays.scratch import GpuScratch
from cthreads.gpu.host.views import as_argument
from cthreads.lang.definition import Definition, Options
from cthreads.lang.summaries import fields_of
from cthreads.lang.types import Declared, element_of

_ARRAY = Declared("ndarray", None)
_STRIDED = "strided array"
_LONG = Scalar("int64", weak=True)
LEAST_INT, GREATEST_INT = INT.limits


@dataclass(frozen=True)
class _Members:
    """The kind of a tuple."""

    cls: type
    kinds: tuple[Hashable, ...]


@dataclass(frozen=True, eq=False)
class _Constant:
    """The kind of an argument that is compiled into the function."""

    obj: object

    def _identity(self) -> Hashable:
        return (type(self.obj), self.obj) if isinstance(self.obj, str | np.dtype) else id(self.obj)

    def __hash__(self) -> int:
        return hash(self._identity())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Constant) and self._identity() == other._identity()


def kinds_of(values: Sequence[Any], flat: list[Any], precision: int) -> tuple[Hashable, ...]:
    """The kinds of some arguments. Those that are passed at run time are added to `flat`."""
    kinds: list[Hashable] = []
    for value in values:
        cls: Any = type(value)
        if cls is np.ndarray or cls is GpuScratch:
            kind: Hashable = _STRIDED if cls is np.ndarray and _is_strided(value) else np.ndarray
        elif cls is float or (cls is int and LEAST_INT <= value <= GREATEST_INT):
            kind = cls
        elif isinstance(value, tuple):
            kind = _Members(cls, kinds_of(value, flat, precision))
        else:
            kind = _unusual_kind(value, precision)
        if type(kind) not in (_Members, _Constant):
            flat.append(value)
        kinds.append(kind)
    return tuple(kinds)


def _is_strided(array: Any) -> bool:
    """Whether an array is not in C order. The device's copy may be, but `ravel()` must know."""
    return not array.flags.c_contiguous


def follow_from(classes: Sequence[type], kinds: Sequence[Hashable]) -> bool:
    """Whether arguments of these classes have these kinds, if ints fit and none is strided."""
    pairs = zip(classes, kinds, strict=True)
    return all(kind is (np.ndarray if cls is GpuScratch else cls) for cls, kind in pairs)


def _unusual_kind(value: Any, precision: int) -> Hashable:
    if isinstance(value, int) and not isinstance(value, bool | Enum):
        return Declared(
            "value", INT if precision == 32 or LEAST_INT <= value <= GREATEST_INT else _LONG
        )
    if isinstance(value, list):
        if value and type(value[0]) in (np.ndarray, tuple):
            raise GpuArgumentTypeError(
                "a list that is passed to a @jit function holds numbers or @Threadable objects, "
                f"not {type(value[0]).__name__}: pass tuple() of it, or one array from np.array()"
            )
        return Declared("list", _element_of_list(value, precision), rank=1)
    if isinstance(value, type | str | np.dtype | slice | range | Enum) or callable(value):
        return _Constant(value)
    if isinstance(value, np.ndarray) and _has_own_arithmetic(type(value)):
        raise GpuArgumentTypeError(
            f"a @jit function computes as ndarray does, but {type(value).__name__} has arithmetic "
            "of its own: pass np.asarray() of it if that is meant"
        )
    for cls in type(value).__mro__:
        if element_of(cls) is not None:
            return cls
    protocols = "__array__", "__array_interface__", "__dlpack__", "__buffer__"
    is_array = any(hasattr(value, name) for name in protocols) or isinstance(value, memoryview)
    if not is_array:
        return _Constant(value)
    try:
        return _STRIDED if _is_strided(as_argument(value, "an array")) else np.ndarray
    except GpuInvalidArgument:  # the launch refuses it again, and names the parameter
        return np.ndarray


def _has_own_arithmetic(cls: type[np.ndarray[Any, Any]]) -> bool:
    return issubclass(cls, np.matrix) or cls.__array_ufunc__ is not np.ndarray.__array_ufunc__


def _element_of_list(items: list[Any], precision: int) -> Element | None:
    """The type of a list's items. None leaves it to the launch, which knows of subclasses."""
    classes = set(map(type, items)) or {float}
    order = [bool, int, float, complex]
    if classes <= set(order):
        classes = {max(classes, key=order.index)}
    element = element_of(classes.pop()) if len(classes) == 1 else None
    return element if precision == 32 or element is None else with_64_bits(element)


def define(
    function: FunctionType, options: Options, names: Sequence[str], kinds: Sequence[Hashable]
) -> Definition:
    """`names` and `kinds` have one for each argument."""
    parameters: dict[str, Declared] = {}
    constants: dict[str, object] = {}
    strided: list[str] = []

    def declare(name: str, kind: Hashable) -> str | TupleParameter:
        if isinstance(kind, _Members):
            fields = fields_of(kind.cls) or ()
            paths = [f"{name}.{f}" for f in fields] or [
                f"{name}[{k}]" for k in range(len(kind.kinds))
            ]
            members = tuple(map(declare, paths, kind.kinds))
            return TupleParameter(name, members, tuple(fields), kind.cls if fields else None)
        if isinstance(kind, _Constant):
            constants[name] = kind.obj
        else:
            parameters[name] = _declared(kind, options)
        if kind is _STRIDED:
            strided.append(name)
        return name

    arguments = tuple(map(declare, names, kinds))
    return Definition(
        function, parameters, options, {}, arguments, constants, strided=tuple(strided)
    )


def _declared(kind: Hashable, options: Options) -> Declared:
    if isinstance(kind, Declared):
        return kind
    if kind is np.ndarray or kind is _STRIDED:
        return _ARRAY
    element = element_of(kind)
    assert element is not None
    is_widened = options.precision == 64 and element != INT  # `kinds_of` has seen that an int fits
    return Declared("value", with_64_bits(element) if is_widened else element)
