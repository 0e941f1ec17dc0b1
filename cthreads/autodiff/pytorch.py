"""`torch_function`: a `@jit` function as an operation of PyTorch's autograd.

The forward pass computes only the value, and saves the tensors that it was given. The backward pass
is one call of the function's pullback on those, which computes again what it needs.
"""

from __future__ import annotations

import copy
import functools
import importlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import copy_context
from types import FunctionType
from typing import Any

import numpy as np

from cthreads.autodiff.transforms import transformed
from cthreads.errors import GpuArgumentTypeError, GpuInvalidArgument
from cthreads.functions import JitFunction
from cthreads.functions.signatures import kinds_of
from cthreads.gpu import arena_of, fetch
from cthreads.gpu.api.arena import keeping
from cthreads.lang.derivatives import Transform

_TENSOR = object()
"""Stands where a tensor was, so that only autograd keeps the tensor itself."""


def torch_function(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` as a differentiable PyTorch operation, which returns tensors on its arguments' device.

    It changes none of its arguments, even if `f` writes to them.
    """
    transformed(f, Transform.VALUE)  # which refuses what cannot be differentiated
    operation = _operation_class()

    @functools.wraps(f, updated=())
    def apply(*args: Any, **keywords: Any) -> Any:
        # A function's default may be a tensor that requires grad. A ufunc may have no signature.
        if keywords or isinstance(f, JitFunction | FunctionType):
            bound = inspect.signature(f).bind(*args, **keywords)
            bound.apply_defaults()
            args, keywords = bound.args, bound.kwargs
        call = _Call(f)
        return call.result(operation.apply(call, *call.take(args, keywords)))

    return apply


@functools.cache
def _torch() -> Any:
    try:
        return importlib.import_module("torch")
    except ImportError as error:
        raise ImportError("torch_function needs PyTorch, which the extra 'torch' has") from error


@functools.cache
def _operation_class() -> Any:
    class TorchFunction(_torch().autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(ctx: Any, call: _Call, *tensors: Any) -> tuple[Any, ...]:
            ctx.call = call
            ctx.save_for_backward(*tensors)
            return call.forward(tensors)

        @staticmethod
        def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
            return None, *ctx.call.backward(ctx.saved_tensors, ctx.needs_input_grad[1:], cotangents)

    return TorchFunction


class _Call:
    """One call: its arguments and its result, with `_TENSOR` in place of each tensor."""

    def __init__(self, f: Callable[..., Any]) -> None:
        self._f = f
        self._args: tuple[Any, ...] = ()
        self._keywords: dict[str, Any] = {}
        self._result: Any = None
        self._check_constants: Callable[[], None] = lambda: None
        # Autograd has threads of its own, which must still use the caller's device.
        self._context = copy_context()
        self._context.run(keeping.set, None)  # `arena.keep()` would leave results on the device

    def take(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
        """Keep the arguments, and give the tensors among them."""
        torch, tensors, args = _torch(), list[Any](), _with_tensors_in_tuples(args)
        keywords = {name: _with_tensors_in_tuples(value) for name, value in keywords.items()}
        for name, value in keywords.items():
            if torch.is_grad_enabled() and any(map(_requires_grad, _leaves(value))):
                raise GpuArgumentTypeError(
                    f"{name!r} requires grad, but it is keyword-only, and only an argument that "
                    "can be given by position has a gradient"
                )
        has_backward = torch.is_grad_enabled() and any(map(_requires_grad, _leaves(args)))

        def keep(leaf: Any) -> Any:
            if has_backward:
                leaf = _fixed_until_backward(leaf)
            if not isinstance(leaf, torch.Tensor):
                return leaf
            tensors.append(_materialized(leaf))
            return _TENSOR

        self._args = _mapped(args, keep)
        self._keywords = {name: _mapped(value, keep) for name, value in keywords.items()}
        return tensors

    def _arguments(self, tensors: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        rest = iter(tensors)
        args = _filled(self._args, rest)
        return args, {name: _filled(value, rest) for name, value in self._keywords.items()}

    def forward(self, tensors: Sequence[Any]) -> tuple[Any, ...]:
        args, keywords = self._arguments(tensors)
        function = transformed(self._f, Transform.VALUE)
        value = self._context.run(function, *args, **keywords)
        self._check_constants = function.guard(args, keywords)
        device, outputs = next((t.device for t in tensors if t.is_cuda), "cpu"), []

        def keep(leaf: Any) -> Any:
            if isinstance(leaf, list):
                return _mapped(tuple(leaf), keep)
            if leaf is None or type(leaf) in (bool, int, str):
                return leaf
            outputs.append(_as_tensor(leaf, device))
            return _TENSOR

        self._result = _mapped(value, keep)
        return tuple(outputs)

    def result(self, outputs: Sequence[Any]) -> Any:
        return _filled(self._result, iter(outputs))

    def backward(
        self, tensors: Sequence[Any], are_needed: Sequence[bool], cotangents: Sequence[Any]
    ) -> list[Any]:
        """The gradient of each tensor that needs one, and None for the others."""
        self._check_constants()
        for tensor in tensors:
            _check_not_resident(tensor)  # it may have been bound since the forward pass
            _check_no_job_writes(tensor)
        needs = self._arguments(are_needed)[0]
        argnums = [k for k, arg in enumerate(self._args) if any(_at_tensors(arg, needs[k]))]
        given = (_as_seed(cotangent) for cotangent in cotangents)
        seed = _mapped(self._result, lambda leaf: next(given) if leaf is _TENSOR else None)
        pullback = transformed(self._f, Transform.PULLBACK, argnums)
        if _torch().is_grad_enabled():  # `create_graph`: the gradient needs a derivative too
            pullback = torch_function(_as_plain_function(pullback))  # type: ignore[assignment]
        args, keywords = self._arguments(tensors)
        found = self._context.copy().run(pullback, seed, *args, **keywords)
        by_position = dict(zip(argnums, found, strict=True))
        gradients = [
            gradient
            for k, arg in enumerate(self._args)
            for gradient in _at_tensors(arg, by_position.get(k))
        ]
        gradients += [None] * (len(tensors) - len(gradients))  # those of keywords
        return [
            _as_tensor(gradient, tensor.device).to(tensor.dtype) if is_needed else None
            for tensor, is_needed, gradient in zip(tensors, are_needed, gradients, strict=True)
        ]


@functools.lru_cache(maxsize=256)
def _as_plain_function(pullback: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a pullback, so that it can be differentiated by its cotangent like any argument."""
    return lambda *args, **keywords: pullback(*args, **keywords)


def _with_tensors_in_tuples(value: Any) -> Any:
    """Make tuples of the lists that hold tensors, since to `@jit` a list holds only numbers."""
    if isinstance(value, tuple):
        return _mapped(value, _with_tensors_in_tuples)
    if isinstance(value, list) and _holds_tensors(value):
        return _with_tensors_in_tuples(tuple(value))
    return value


def _holds_tensors(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_tensors, value))
    return isinstance(value, _torch().Tensor)


def _materialized(tensor: Any) -> Any:
    """The tensor, or a copy if its values are not in its memory: lazy zeros, or a lazy sign."""
    return tensor.clone() if tensor._is_zerotensor() else tensor.resolve_conj().resolve_neg()


def _requires_grad(leaf: Any) -> bool:
    return isinstance(leaf, _torch().Tensor) and leaf.requires_grad


def _fixed_until_backward(leaf: Any) -> Any:
    """A tensor whose changes autograd will see, or a copy of anything else that could change."""
    at_run_time: list[Any] = []
    if not isinstance(leaf, _torch().Tensor):
        kinds_of([leaf], at_run_time, 64)
        if not at_run_time or np.isscalar(leaf):
            return leaf
    _check_not_resident(leaf)
    if hasattr(leaf, "__dlpack__"):
        with suppress(GpuArgumentTypeError):  # the call refuses it again, and names the parameter
            fetch(_memory_of(leaf))
    return copy.deepcopy(leaf) if at_run_time else leaf


def _check_not_resident(array: Any) -> None:
    if arena_of(_memory_of(array)) is not None:
        raise GpuInvalidArgument(
            "an argument of a torch_function is resident in an arena, where autograd would not see "
            "it change before the backward pass: pass a tensor that is not bound"
        )


def _check_no_job_writes(tensor: Any) -> None:
    """Autograd learns of a kernel's write only when it is brought back."""
    version = tensor._version
    fetch(_memory_of(tensor))
    if tensor._version != version:
        raise RuntimeError(
            "a tensor that is needed for a gradient has been modified by an inplace operation: "
            "a kernel has written it since the forward pass"
        )


def _memory_of(array: Any) -> Any:
    """An array as a launch would take it, even while grad mode is on."""
    return _materialized(array.detach()) if isinstance(array, _torch().Tensor) else array


def _as_seed(cotangent: Any) -> Any:
    """A result's gradient as the pullback takes it: contiguous, so one compilation serves all."""
    if cotangent is None or not (cotangent.is_floating_point() or cotangent.is_complex()):
        return None
    return _materialized(cotangent.to_dense()).contiguous()


def _as_tensor(value: Any, device: Any) -> Any:
    torch = _torch()
    if not isinstance(value, torch.Tensor):  # NumPy keeps a Python float's 64 bits
        value = value if hasattr(value, "__cuda_array_interface__") else np.asarray(value)
    return torch.as_tensor(value, device=device)


# Nested tuples of arguments and results. An outline is one with `_TENSOR` for each tensor.


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for member in value:
            yield from _leaves(member)
    else:
        yield value


def _mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    if not isinstance(value, tuple):
        return function(value)
    return tuple.__new__(type(value), [_mapped(member, function) for member in value])


def _filled(outline: Any, tensors: Iterator[Any]) -> Any:
    return _mapped(outline, lambda leaf: next(tensors) if leaf is _TENSOR else leaf)


def _at_tensors(outline: Any, value: Any) -> Iterator[Any]:
    """The members of `value` that stand where `outline` has tensors. None has None everywhere."""
    if isinstance(outline, tuple):
        for k, member in enumerate(outline):
            yield from _at_tensors(member, None if value is None else value[k])
    elif outline is _TENSOR:
        yield value
