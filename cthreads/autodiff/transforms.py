"""`grad`, `value_and_grad`, `vjp` and `jvp`, and the `@jit` functions that compute them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from types import FunctionType
from typing import Any

from cthreads.autodiff.overlaps import overlaps_among
from cthreads.errors import GpuArgumentTypeError, GpuInvalidArgument
from cthreads.functions import JitFunction, jit
from cthreads.functions.signatures import kinds_of
from cthreads.gpu.schedules.loaded import FunctionLauncher
from cthreads.lang.definition import Options
from cthreads.lang.derivatives import OVERLAPS, SEED, Request, Transform

Argnums = int | Sequence[int]
MAX_DERIVATIVES = 256
"""So many are remembered, so that `grad(f)(x)` in a loop finds its compiled code at once."""


class Derivative(JitFunction[..., Any]):
    """A `@jit` function that a `Transform` makes of another. A seed is its first argument."""

    def __init__(self, function: JitFunction[..., Any], request: Request) -> None:
        options = replace(function._options, derivatives=(*function._options.derivatives, request))
        super().__init__(function._function, options)
        self.function, self.transform = function, request.transform.value
        self.argnums, self.has_aux = request.argnums, request.has_aux
        self._request = request
        self._names += (SEED, OVERLAPS) if request.transform.takes_seed else (OVERLAPS,)
        self.__doc__ = f"The {self.transform} of {function.__name__}."
        self.py_func = lambda *args, **keywords: self(*args, **keywords)
        """There is no plain Python for a derivative, so this too runs on the device."""

    def with_options(self, options: Options) -> Derivative:
        return Derivative(self.function.with_options(options), self._request)

    def launcher_for(
        self, args: tuple[Any, ...], keywords: Mapping[str, Any]
    ) -> tuple[FunctionLauncher, tuple[Any, ...]]:
        count = 1 if self._request.transform.takes_seed else 0
        seeds, args, values = args[:count], self._by_position(args[count:], keywords), list[Any]()
        kinds_of(args, values, self._options.precision or 64)
        return self._launcher_by_position((*args, *seeds, overlaps_among(values)))

    def guard(self, args: tuple[Any, ...], keywords: Mapping[str, Any]) -> Callable[[], None]:
        """After a call: a check that the globals and other constants that it read are unchanged.

        A pullback runs the function again, and with other constants that is another function.
        """
        launcher, name = self.launcher_for(args, keywords)[0], self.function.__name__
        facts = launcher.version().build.facts

        def check() -> None:
            if not (facts.hold() or facts.renew()):
                raise GpuInvalidArgument(
                    f"a global, a closure variable or an attribute that {name} reads has changed "
                    "since its value was computed, so this would be the gradient of another "
                    "function: pass what changes as an argument"
                )

        return check

    def __reduce__(self) -> tuple[Any, ...]:
        return _derivative, (self.function, self._request)

    def __repr__(self) -> str:
        return f"<{self.transform} of {self.function!r}>"


@lru_cache(maxsize=MAX_DERIVATIVES)
def _derivative(function: Callable[..., Any], request: Request) -> Derivative:
    return Derivative(function if isinstance(function, JitFunction) else jit(function), request)


def transformed(
    f: Callable[..., Any],
    transform: Transform,
    argnums: Argnums | None = None,
    has_aux: bool = False,
) -> Derivative:
    """The `@jit` function for a transform of `f`, which may be a plain function."""
    if type(f).__name__ == "GpuKernel":
        raise GpuArgumentTypeError(
            f"kernel {f.__name__} returns nothing to differentiate: launch it from a @jit function "
            "that returns its result, and differentiate that"
        )
    if not callable(f):
        raise GpuArgumentTypeError(f"only a function can be differentiated, not {type(f).__name__}")
    function = f if isinstance(f, JitFunction | FunctionType) else _calling(f)
    return _derivative(function, Request(transform, _positions(argnums), bool(has_aux)))


@lru_cache(maxsize=MAX_DERIVATIVES)
def _calling(f: Callable[..., Any]) -> Callable[..., Any]:
    """A plain function that calls any other callable, such as a `partial` or a method."""
    return lambda *args: f(*args)


def _positions(argnums: Argnums | None) -> int | tuple[int, ...] | None:
    try:
        if isinstance(argnums, Sequence):
            return tuple(map(operator.index, argnums))
        return None if argnums is None else operator.index(argnums)
    except TypeError:
        raise GpuArgumentTypeError(
            f"argnums must be an int or a tuple of ints, not {argnums!r}"
        ) from None


def grad(
    f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False
) -> JitFunction[..., Any]:
    """The `@jit` function that gives the gradient of `f`, which returns one float.

    `argnums` is the position of the argument to differentiate by, or a tuple of such for a tuple of
    gradients. With `has_aux`, `f` returns a pair, and the result is `(gradient, aux)`.
    """
    return transformed(f, Transform.GRAD, argnums, has_aux)


def value_and_grad(
    f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False
) -> JitFunction[..., Any]:
    """Like `grad`, but it gives `(value, gradient)`, or `((value, aux), gradient)`."""
    return transformed(f, Transform.VALUE_AND_GRAD, argnums, has_aux)


def jvp(
    f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """Forward mode: `f(*primals)`, and its derivative in the direction `tangents`.

    A tangent of None is zero. With `has_aux`, the auxiliary value comes third.
    """
    for name, given in (("primals", primals), ("tangents", tangents)):
        if not isinstance(given, tuple | list):
            raise GpuArgumentTypeError(
                f"jvp() takes its {name} as a tuple, not as {type(given).__name__}"
            )
    if len(primals) != len(tangents):
        raise GpuArgumentTypeError(
            f"jvp() has {len(primals)} primals, but {len(tangents)} tangents"
        )
    return tuple(transformed(f, Transform.JVP, None, has_aux)(tuple(tangents), *primals))


def vjp(f: Callable[..., Any], /, *args: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Reverse mode: `f(*args)`, and a function from its cotangent to a tuple of those of `args`.

    An argument that holds no floats gets None. With `has_aux`, the auxiliary value comes third.
    """
    forward = transformed(f, Transform.VALUE_AND_ARGUMENTS, None, has_aux)
    backward = transformed(f, Transform.PULLBACK, tuple(range(len(args))), has_aux)
    result, copies = forward(*args)
    check_constants, count = forward.guard(args, {}), len(args)

    def pullback(cotangent: Any) -> Any:
        check_constants()
        return backward(cotangent, *copies[:count])

    value, *aux = result if has_aux else (result,)
    return value, pullback, *aux
