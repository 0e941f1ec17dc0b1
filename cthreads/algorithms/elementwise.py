"""`@vectorize`: a function of numbers, applied to arrays that broadcast.

Python's numbers are weak, as in NumPy: they take the type of the array that they meet.
"""

import functools
import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from cthreads.algorithms.call import Call
from cthreads.algorithms.kernels import maps
from cthreads.algorithms.kernels.folds import Kernel
from cthreads.algorithms.kernels.maps import Argument
from cthreads.algorithms.operands import Array, dtype_of, flattened, may_overlap, operand
from cthreads.gpu import CudaView, GpuCompileError, GpuScratch, arena_of, gpu, result_type

_MAX_KERNELS = 128
"""Of one function. Each large Python int makes another."""
_MAX_PLANS = 1024
_NUMBERS = (int, float, complex, np.number, np.bool_)


@dataclass(frozen=True)
class _Plan:
    """How to launch every call whose arguments have the same forms."""

    kernel: Kernel
    arguments: tuple[Argument, ...]
    is_flat: bool

    def launch(
        self, launch: Callable[..., object], targets: Sequence[Array], values: Sequence[Any]
    ) -> None:
        is_flat = self.is_flat
        sent = [flattened(target) for target in targets] if is_flat else list(targets)
        for argument, value in zip(self.arguments, values, strict=True):
            if argument.is_array:
                rank = value.ndim
                sent.append(flattened(value) if rank == 0 or (is_flat and rank > 1) else value)
            else:
                sent.append(argument.type(value) if argument.literal is None else 0)
        launch(self.kernel, targets[0].size, *sent)


class Vectorized:
    """What `@vectorize` gives. `function` is the original. Kernels can call either on numbers."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._name = getattr(function, "__name__", "function")
        functools.update_wrapper(self, function, updated=())
        cached = functools.lru_cache(_MAX_KERNELS)
        self._on_numbers = cached(functools.partial(maps.on_numbers, function))
        self._kernel = cached(functools.partial(maps.elementwise, function))
        self._plans: dict[Hashable, _Plan] = {}

    def __call__(self, *args: Array, out: Array = None) -> Any:
        plan = self._plans.get(_forms(args, out))
        if plan is not None and _can_write_directly(out, args):
            try:
                plan.launch(gpu, (out,), args)
                return out
            except GpuCompileError:  # the function has changed: plan again, or say why not
                self._plans.clear()
        values = [self._operand(k, value) for k, value in enumerate(args, 1)]
        try:
            return self._apply(values, out)
        except GpuCompileError as error:
            refusal = error
        if any(map(_is_large_int, values)) and _suit_int64(values):
            # The large int has met no array's type, so it needs one of its own.
            return self(*(np.int64(v) if _is_large_int(v) else v for v in values), out=out)
        raise self._on_users_lines(refusal, values)

    def _call_in_kernel(self, *numbers: Any) -> Any:
        """What the compiler takes in place of `__call__`."""
        return self.function(*numbers)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickled by name if it has taken its function's place, and else with the function."""
        name = getattr(self, "__qualname__", "")
        found: object = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (Vectorized, (self.function,))

    def __repr__(self) -> str:
        return f"<@vectorize function {self._name}>"

    def _operand(self, number: int, value: Array) -> Array:
        if isinstance(value, _NUMBERS):
            return value
        return operand(value, f"{self._name}()'s argument {number}")

    def _apply(self, values: list[Any], out: Array) -> Any:
        given = out if isinstance(out, tuple) else (out,)
        shapes = [value.shape for value in (*values, *given) if hasattr(value, "shape")]
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            raise ValueError(f"{self._name}() cannot broadcast the shapes {shapes}") from None
        keeps_64_bits = any(map(_is_wide, (*values, *given)))
        arguments = tuple(_argument_for(value, keeps_64_bits) for value in values)
        returned = result_type(self._on_numbers(arguments), *(a.type for a in arguments))
        dtypes = returned if isinstance(returned, tuple) else (returned,)
        outs = (None,) * len(dtypes) if out is None else given
        self._check_results(dtypes, outs)
        with ExitStack() as stack:
            calls = [
                stack.enter_context(
                    Call(self._name, array, shape, _least_dtype(dtype, array), *values)
                )
                for dtype, array in zip(dtypes, outs, strict=True)
            ]
            if calls[0].target.size:
                plan = self._launch(calls, arguments, values)
                forms = None if isinstance(returned, tuple) else _forms(values, out)
                if forms is not None and out.ndim and _can_write_directly(out, values):
                    self._remember(plan, forms)
        results = tuple(call.result for call in calls)
        return results if isinstance(returned, tuple) else results[0]

    def _check_results(self, dtypes: tuple[Any, ...], outs: tuple[Array, ...]) -> None:
        if not dtypes or any(isinstance(dtype, tuple) for dtype in dtypes):
            raise TypeError(
                f"{self._name}() returns {'a nested' if dtypes else 'an empty'} tuple; "
                "@vectorize needs a number, or a flat tuple of numbers"
            )
        if len(outs) != len(dtypes):
            wanted = f"a tuple of {len(dtypes)} arrays" if len(dtypes) > 1 else "one array"
            raise TypeError(f"{self._name}()'s out must be {wanted}: one for each number returned")

    def _launch(
        self, calls: list[Call], arguments: tuple[Argument, ...], values: list[Any]
    ) -> _Plan:
        targets = [call.target for call in calls]
        for call in calls:
            values = [call.apart(v) if _is_array(v) and v is not call.target else v for v in values]
        arrays = [*targets, *filter(_is_array, values)]
        is_flat = all(x.shape == targets[0].shape and len(flattened(x).shape) == 1 for x in arrays)
        plan = _Plan(self._kernel(arguments, len(calls), is_flat), arguments, is_flat)
        plan.launch(calls[-1].launch, targets, values)
        return plan

    def _remember(self, plan: _Plan, forms: Hashable) -> None:
        if len(self._plans) >= _MAX_PLANS:
            self._plans.clear()
        self._plans[forms] = plan

    def _on_users_lines(self, error: GpuCompileError, values: list[Any]) -> GpuCompileError:
        """The error without the lines of our kernel, and with the types of the call."""
        frames = tuple(frame for frame in error.frames if frame.file != maps.__file__)
        shown = GpuCompileError(error.reason, frames, error.fix, error.notes)
        types = (str(dtype_of(v)) if _is_array(v) else type(v).__name__ for v in values)
        shown.add_note(f"@vectorize was compiling {self._name}({', '.join(types)})")
        return shown


def vectorize(function: Callable[..., Any]) -> Vectorized:
    """Make a function of numbers apply to each element of arrays that broadcast, on the device.

    The result has the dtype that the function returns in a kernel, for these arguments' types.
    A function that returns a tuple gives a tuple of arrays.
    """
    if not callable(function):
        raise TypeError(f"@vectorize decorates a function, not {type(function).__name__}")
    return Vectorized(function)


def _forms(values: Sequence[Any], out: Array) -> Hashable:
    """All that a call's plan and its checks depend on, or None if it has unusual arguments."""
    forms: list[object] = [type(out) is np.ndarray and out.flags.writeable]
    for value in (*values, out):
        kind = type(value)
        if kind is np.ndarray:
            forms.append((value.dtype, value.shape, value.strides))
        elif kind is GpuScratch:
            shape = value.shape
            forms.append((value.dtype, shape, len(shape) == 1 or flattened(value).ndim == 1))
        elif kind is float or (isinstance(value, _NUMBERS) and not _is_large_int(value)):
            forms.append(kind)
        else:
            return None
    return tuple(forms)


def _can_write_directly(out: Array, values: Sequence[Any]) -> bool:
    """Whether `out` is resident, and writing an element of it changes no other that is read."""
    for value in values:
        if type(value) is type(out) and value is not out and may_overlap(value, out):
            return False
    return arena_of(out) is not None


def _is_array(value: object) -> bool:
    return hasattr(value, "shape") and not isinstance(value, np.generic)


def _is_wide(value: Any) -> bool:
    dtype = getattr(CudaView.of(value, "out") or value, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.itemsize == (16 if dtype.kind == "c" else 8)


def _is_large_int(value: object) -> bool:
    """Whether it is a Python int that a kernel's `int` cannot hold."""
    return isinstance(value, int) and not -(1 << 31) <= value < 1 << 31


def _suit_int64(values: list[Any]) -> bool:
    """Whether the large ints can be int64: beside a uint64, that would make floats of them."""
    kinds = {value.dtype.kind for value in values if _is_wide(value)}
    fit = all(-(1 << 63) <= value < 1 << 63 for value in filter(_is_large_int, values))
    return fit and bool(kinds) and "u" not in kinds


def _argument_for(value: Any, keeps_64_bits: bool) -> Argument:
    if hasattr(value, "dtype"):
        return Argument(dtype_of(value).type, is_array=_is_array(value))
    if _is_large_int(value):
        return Argument(int, literal=int(value))
    kind = next(kind for kind in (bool, int, float, complex) if isinstance(value, kind))
    if keeps_64_bits and kind in (float, complex):
        return Argument(np.dtype(kind).type, is_weak=kind is float)
    return Argument(kind)


def _least_dtype(result: np.dtype[Any], out: Array) -> np.dtype[Any]:
    """What `out` must be able to hold. As in an assignment, any real number converts to any."""
    return result if out is None or result.kind == "c" else np.dtype(bool)
