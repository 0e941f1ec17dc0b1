"""A kernel as its author declared it: the function, its parameters and its options."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from cthreads.abi import Array, Extent, Signature, TupleParameter, classes_of
from cthreads.lang.derivatives import Request
from cthreads.lang.tuples import tuple_annotation
from cthreads.lang.types import Declared, declared_by, resolve

DEFINITION_ATTRIBUTE = "__cthreads_definition__"
"""Where `@Gpu` leaves the `Definition` on what it returns, for tools and for calling kernels."""

DEFAULT_BLOCK: Extent = (64, 1, 1)


@dataclass(frozen=True)
class Options:
    """The arguments of `@Gpu` or `@jit` that change the code."""

    block: Extent = DEFAULT_BLOCK
    checks: bool = True
    fast_math: bool = False
    precision: int | None = None
    """For a whole function, the width of Python's numbers and of NumPy's default types."""
    derivatives: tuple[Request, ...] = ()
    """What `cthreads.autodiff` has made of a whole function, the first transform first."""


@dataclass(frozen=True, eq=False)
class Definition:
    function: FunctionType
    parameters: Mapping[str, Declared]
    """What the compiler and the launch see. A tuple is not among them, but its members are."""
    options: Options
    scope: Mapping[str, Any]
    """Names from the defining scope that the function's annotations mention."""
    arguments: tuple[str | TupleParameter, ...]
    """What a caller passes: each is the name of one of `parameters`, or a tuple of them."""
    constants: Mapping[str, object] = field(default_factory=dict)
    """The arguments of a whole function that are compiled into it, such as functions and None."""
    title: str = ""
    """Its name, if that is not the function's."""
    strided: tuple[str, ...] = ()
    """The arrays of a whole function that are not in C order on the host."""

    @property
    def name(self) -> str:
        return self.title or self.function.__name__

    @property
    def is_kernel(self) -> bool:
        """False for a whole function."""
        return self.options.precision is None

    @property
    def subject(self) -> str:
        """How a message names it."""
        return f"{'kernel' if self.is_kernel else 'function'} {self.name}"


def classes_in(signature: Signature) -> tuple[type | None, ...]:
    """The classes of the parameters' elements. Signatures compare equal without regard to these."""
    elements = (p.type.element if isinstance(p.type, Array) else p.type for p in signature)
    return tuple(cls for element in elements for cls in classes_of(element) or (None,))


def tuples_in(arguments: Sequence[str | TupleParameter]) -> Iterator[TupleParameter]:
    """The tuples among a kernel's arguments, at every depth."""
    for argument in arguments:
        if isinstance(argument, TupleParameter):
            yield argument
            yield from tuples_in(argument.members)


def roots_of(definition: Definition, signature: Signature) -> tuple[object, ...]:
    """The objects from which the front end reaches all that it reads."""
    tuples = (fact for each in tuples_in(definition.arguments) for fact in (each.name, each.cls))
    constants = (fact for pair in definition.constants.items() for fact in pair)
    return definition.function, definition.scope, *classes_in(signature), *tuples, *constants


def define(function: object, options: Options, scope: Mapping[str, Any]) -> Definition:
    """Check a kernel's signature, raising `TypeError`. `scope` holds the definer's locals."""
    if not isinstance(function, FunctionType):
        raise TypeError(f"@Gpu decorates a Python function, not {type(function).__name__}")
    name = function.__name__
    if function.__code__.co_flags & (
        inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
    ):
        raise TypeError(f"kernel {name} must be a plain function, not a generator or coroutine")
    if hasattr(function, "__wrapped__"):
        raise TypeError(f"kernel {name} is wrapped by another decorator: put @Gpu next to the def")
    signature = inspect.signature(function)
    scope = {**scope, **{p.__name__: p for p in getattr(function, "__type_params__", ())}}
    result = resolve(signature.return_annotation, function.__globals__, scope, f"{name}'s result")
    if result not in (None, type(None), signature.empty):
        raise TypeError(f"kernel {name}: return must be None; write results into an array argument")
    parameters: dict[str, Declared] = {}
    arguments = tuple(
        _declare(
            parameter.name, _annotation(parameter, function, scope), function, scope, parameters
        )
        for parameter in signature.parameters.values()
    )
    types = {key: value for key, value in scope.items() if _is_type_like(value)}
    return Definition(function, parameters, options, types, arguments)


def _is_type_like(value: object) -> bool:
    """Whether an annotation could name it. Keeping more would keep the definer's data alive."""
    return inspect.ismodule(value) or isinstance(value, type) or declared_by(value) is not None


def _annotation(
    parameter: inspect.Parameter, function: FunctionType, scope: Mapping[str, Any]
) -> Any:
    place = f"parameter {parameter.name!r} of kernel {function.__name__}"
    if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
        raise TypeError(f"{place} is {parameter.kind.description}; kernels take plain positionals")
    if parameter.annotation is parameter.empty:
        raise TypeError(f"{place} needs a type annotation, such as int, float or list[float]")
    return resolve(parameter.annotation, function.__globals__, scope, place)


def _declare(
    name: str,
    annotation: Any,
    function: FunctionType,
    scope: Mapping[str, Any],
    parameters: dict[str, Declared],
    depth: int = 0,
) -> str | TupleParameter:
    """Add a parameter to `parameters`, or if it is a tuple, add its members."""
    place = f"parameter {name!r} of kernel {function.__name__}"
    if found := tuple_annotation(annotation, function.__globals__, scope, place, depth):
        members = tuple(
            _declare(path, item, function, scope, parameters, depth + 1)
            for path, item in zip(found.paths(name), found.items, strict=True)
        )
        return TupleParameter(name, members, found.fields, found.cls)
    if (declared := declared_by(annotation)) is None:
        raise TypeError(
            f"{place} has the unsupported type {inspect.formatannotation(annotation)}; use a "
            "number, an enum, a @Threadable class, a list of one of those, an NDArray of a NumPy "
            "dtype, or a tuple"
        )
    parameters[name] = declared
    return name
