"""A kernel as its author declared it: the function, its parameters and its options."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from cthreads.abi import Array, Extent, Signature
from cthreads.lang.types import Declared, declared_by, resolve

DEFINITION_ATTRIBUTE = "__cthreads_definition__"
"""Where `@Gpu` leaves the `Definition` on what it returns, for tools and for calling kernels."""

DEFAULT_BLOCK: Extent = (64, 1, 1)


@dataclass(frozen=True)
class Options:
    """The arguments of `@Gpu` that change the code."""

    block: Extent = DEFAULT_BLOCK
    checks: bool = True
    fast_math: bool = False


@dataclass(frozen=True, eq=False)
class Definition:
    function: FunctionType
    parameters: Mapping[str, Declared]
    options: Options
    scope: Mapping[str, Any]
    """Names from the defining scope that the function's annotations mention."""

    @property
    def name(self) -> str:
        return self.function.__name__


def classes_in(signature: Signature) -> tuple[type | None, ...]:
    """The class of each parameter's structs. Signatures compare equal without regard to these."""
    elements = (p.type.element if isinstance(p.type, Array) else p.type for p in signature)
    return tuple(getattr(element, "cls", None) for element in elements)


def roots_of(definition: Definition, signature: Signature) -> tuple[object, ...]:
    """The objects from which the front end reaches all that it reads."""
    return definition.function, definition.scope, *classes_in(signature)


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
    parameters = {
        parameter.name: _declared(parameter, function, scope)
        for parameter in signature.parameters.values()
    }
    types = {key: value for key, value in scope.items() if _is_type_like(value)}
    return Definition(function, parameters, options, types)


def _is_type_like(value: object) -> bool:
    """Whether an annotation could name it. Keeping more would keep the definer's data alive."""
    return inspect.ismodule(value) or isinstance(value, type) or declared_by(value) is not None


def _declared(
    parameter: inspect.Parameter, function: FunctionType, scope: Mapping[str, Any]
) -> Declared:
    place = f"parameter {parameter.name!r} of kernel {function.__name__}"
    if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
        raise TypeError(f"{place} is {parameter.kind.description}; kernels take plain positionals")
    if parameter.annotation is parameter.empty:
        raise TypeError(f"{place} needs a type annotation, such as int, float or list[float]")
    annotation = resolve(parameter.annotation, function.__globals__, scope, place)
    if (declared := declared_by(annotation)) is None:
        raise TypeError(
            f"{place} has the unsupported type {inspect.formatannotation(annotation)}; use a "
            "number, a @Threadable class, a list of either, or an NDArray of a NumPy dtype"
        )
    return declared
