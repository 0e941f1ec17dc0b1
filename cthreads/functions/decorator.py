"""`@jit`, and the object that it makes of a function."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Hashable, Mapping
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, cast, overload

import numpy as np

from cthreads.errors import (
    GpuArgumentTypeError,
    GpuCompileError,
    GpuInvalidArgument,
    without_our_frames,
)
from cthreads.functions.signatures import GREATEST_INT, LEAST_INT, define, follow_from, kinds_of
from cthreads.gpu.api.arena import keeping
from cthreads.gpu.launch.job import GpuJob
from cthreads.gpu.launch.kernel import WholeFunction
from cthreads.gpu.schedules.call import start_call
from cthreads.gpu.schedules.job import FunctionJob
from cthreads.gpu.schedules.loaded import FunctionLauncher
from cthreads.lang.definition import Options
from cthreads.rt import Device

if TYPE_CHECKING:
    from cthreads.gpu.tools.schedule_inspection import FunctionInspection

P = ParamSpec("P")
R = TypeVar("R")

MAX_LAUNCHERS = 128
"""Of one function. Each new function or string among its arguments makes another."""
_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_NUMBAS_OPTIONS = {
    **dict.fromkeys(("nopython", "parallel", "cache", "nogil"), "it is always on, so leave it out"),
    "fastmath": "write fast_math",
    "boundscheck": "write checks, which is on by default",
}


class JitFunction(WholeFunction, Generic[P, R]):
    """A function that runs on the device when it is called. `py_func` is the original."""

    __qualname__: str

    def __init__(self, function: FunctionType, options: Options) -> None:
        functools.update_wrapper(self, function)
        self.py_func: Callable[P, R] = function
        self._function, self._options = function, options
        self._signature = inspect.signature(function, follow_wrapped=False)
        self._names = tuple(self._signature.parameters)
        """Those of the arguments that the compiled code takes."""
        kinds = {parameter.kind for parameter in self._signature.parameters.values()}
        is_plain = kinds <= {
            inspect.Parameter.POSITIONAL_ONLY,
            inspect.Parameter.POSITIONAL_OR_KEYWORD,
        }
        self._plain_count = len(self._signature.parameters) if is_plain else None
        self._launchers: dict[Hashable, FunctionLauncher] = {}
        self._by_classes: dict[tuple[type, ...], tuple[FunctionLauncher, list[int]]] = {}
        """The same for arrays and numbers alone, with the positions of the ints and ndarrays."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        job, result = self._start(args, kwargs, False), None
        if type(job) is FunctionJob and job.has_news:
            try:
                job.leave_on_device(keeping.get())
                result = job.result()
            except BaseException:
                job.abandon()
                raise
        return cast("R", result)

    def start(self, args: tuple[Any, ...], keywords: Mapping[str, Any], force: bool) -> GpuJob:
        job = self._start(args, keywords, force)
        if (arena := keeping.get()) is not None and type(job) is FunctionJob:
            job.leave_on_device(arena)
        return job

    def simulate(
        self, args: tuple[Any, ...], keywords: Mapping[str, Any], subgroup_size: int
    ) -> Any:
        from cthreads.functions.simulation import simulate_call

        return simulate_call(*self.launcher_for(args, keywords), subgroup_size)

    def inspect(
        self, args: tuple[Any, ...], keywords: Mapping[str, Any], device: Device | None
    ) -> FunctionInspection:
        from cthreads.gpu.tools.schedule_inspection import (
            inspect_call,  # which imports the compiler
        )

        return inspect_call(*self.launcher_for(args, keywords), device)

    def _start(self, args: tuple[Any, ...], keywords: Mapping[str, Any], force: bool) -> GpuJob:
        launcher, values = self.launcher_for(args, keywords)
        try:
            return start_call(launcher, values, 1, force)
        except GpuCompileError as error:
            without_our_frames(error)
            raise

    def launcher_for(
        self, args: tuple[Any, ...], keywords: Mapping[str, Any]
    ) -> tuple[FunctionLauncher, tuple[Any, ...]]:
        """The launcher for a call's kinds of argument, and the values to pass it."""
        if keywords or len(args) != self._plain_count:
            args = self._by_position(args, keywords)
        return self._launcher_by_position(args)

    def with_options(self, options: Options) -> JitFunction[P, R]:
        return JitFunction(self._function, options)

    def _launcher_by_position(
        self, args: tuple[Any, ...]
    ) -> tuple[FunctionLauncher, tuple[Any, ...]]:
        classes = tuple(map(type, args))
        if (known := self._by_classes.get(classes)) is not None:
            for position in known[1]:
                value = args[position]
                is_int = type(value) is int
                if not (LEAST_INT <= value <= GREATEST_INT if is_int else value.flags.c_contiguous):
                    break
            else:
                return known[0], args
        values: list[Any] = []
        kinds = kinds_of(args, values, self._options.precision or 64)
        if (launcher := self._launchers.get(kinds)) is None:
            if len(self._launchers) >= MAX_LAUNCHERS:
                self._launchers.pop(next(iter(self._launchers)), None)
                self._by_classes.clear()
            launcher = FunctionLauncher(define(self._function, self._options, self._names, kinds))
            launcher = self._launchers.setdefault(kinds, launcher)
        if follow_from(classes, kinds):
            checked = [k for k, cls in enumerate(classes) if cls is int or cls is np.ndarray]
            self._by_classes[classes] = launcher, checked
        return launcher, tuple(values)

    def _by_position(self, args: tuple[Any, ...], keywords: Mapping[str, Any]) -> tuple[Any, ...]:
        try:
            bound = self._signature.bind(*args, **keywords)
        except TypeError as error:
            raise GpuArgumentTypeError(f"{self.__name__}(): {error}") from None
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickled by name if it has taken its function's place, and else with the function."""
        found: object = sys.modules.get(self.__module__)
        for part in self.__qualname__.split("."):
            found = getattr(found, part, None)
        return (
            self.__qualname__ if found is self else (JitFunction, (self._function, self._options))
        )

    def __repr__(self) -> str:
        return f"<@jit function {self.__qualname__}>"


@overload
def jit(function: Callable[P, R], /) -> JitFunction[P, R]: ...
@overload
def jit(
    *, precision: int = ..., checks: bool = ..., fast_math: bool = ...
) -> Callable[[Callable[P, R]], JitFunction[P, R]]: ...
def jit(
    function: Any = None,
    /,
    *,
    precision: int = 64,
    checks: bool = True,
    fast_math: bool = False,
    **unknown: object,
) -> Any:
    """Run a plain NumPy function on the device, with the same results.

    It is compiled at its first call with each set of argument types. `precision=32` gives Python's
    numbers and NumPy's default dtypes 32 bits. `checks` and `fast_math` are as for `@Gpu`.
    """
    for name in unknown:
        advice = _NUMBAS_OPTIONS.get(name, "its options are precision, checks and fast_math")
        raise TypeError(f"@jit has no option {name!r}: {advice}")
    if isinstance(function, str | list):
        raise TypeError("@jit takes no signature: the types come from each call's arguments")
    if type(precision) is not int or precision not in (32, 64):
        raise GpuInvalidArgument(f"precision must be 32 or 64, not {precision!r}")
    options = Options((1, 1, 1), bool(checks), bool(fast_math), precision)

    def make(function: Any) -> JitFunction[..., Any]:
        if isinstance(function, JitFunction):
            return function.with_options(options)
        function = getattr(function, "py_func", function)  # Numba's
        if not isinstance(function, FunctionType):
            raise TypeError(f"@jit decorates a Python function, not {type(function).__name__}")
        if function.__code__.co_flags & _NOT_PLAIN:
            raise TypeError(
                f"{function.__name__} must be a plain function, not a generator or coroutine"
            )
        return JitFunction(function, options)

    return make if function is None else make(function)
