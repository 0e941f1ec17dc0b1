"""The kernel of `@vectorize`: each invocation calls a user's function for one element."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Any

import numpy as np

from cthreads.algorithms.kernels.elements import broadcast, coordinates
from cthreads.algorithms.kernels.folds import Kernel
from cthreads.gpu import GlobalIdx, Gpu


@dataclass(frozen=True)
class Argument:
    """How one argument of the function travels to the device."""

    type: type
    """The type of the number that travels, or of each element."""
    is_array: bool = False
    is_weak: bool = False
    """It is a Python float, which travels as a float64 to keep its 64 bits."""
    literal: int | None = None
    """A Python int that is compiled in. What travels in its place is ignored."""


def restore(argument: Argument, number: Any) -> Any:
    """The number that the caller gave, from the one that travelled."""
    if argument.literal is not None:
        return argument.literal
    # `float()` would round to 32 bits, but `math` gives a Python float that keeps all 64.
    return math.copysign(number, number) if argument.is_weak else number


def on_numbers(function: Callable[..., Any], arguments: tuple[Argument, ...]) -> Callable[..., Any]:
    """`function`, taking the numbers that travel."""

    def restore_and_call(*numbers: Any) -> Any:
        return function(*tuple(restore(*pair) for pair in zip(arguments, numbers, strict=True)))

    return restore_and_call


def elementwise(
    function: Callable[..., Any], arguments: tuple[Argument, ...], outs: int, is_flat: bool
) -> Kernel:
    """A kernel of the element count, the arrays to write, and the arguments.

    The function returns `outs` numbers. If `is_flat`, all arrays are 1-D and equally long, so that
    none is broadcast.
    """
    apply = on_numbers(function, arguments)

    def vectorized(n: int, *parameters: Any) -> None:
        def read(argument: Argument, value: Any) -> Any:
            if not argument.is_array:
                return value
            return value[at] if is_flat else broadcast(value, at, value.ndim)

        if GlobalIdx.x < n:
            targets, values = parameters[:outs], parameters[outs:]
            at = coordinates(targets[0].shape, GlobalIdx.x)
            result = apply(*tuple(read(*pair) for pair in zip(arguments, values, strict=True)))
            numbers = result if isinstance(result, tuple) else (result,)
            for target, number in zip(targets, numbers, strict=True):
                target[at] = number

    types: dict[str, type] = {"n": int}
    types |= {f"out_{k}" if outs > 1 else "out": np.ndarray for k in range(1, outs + 1)}
    for k, argument in enumerate(arguments, 1):
        types[f"argument_{k}"] = np.ndarray if argument.is_array else argument.type
    vectorized.__signature__ = Signature(  # type: ignore[attr-defined]
        [Parameter(name, Parameter.POSITIONAL_ONLY, annotation=types[name]) for name in types]
    )
    return Gpu(vectorized)
