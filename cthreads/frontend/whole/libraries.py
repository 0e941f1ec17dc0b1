"""Calls that launch kernels of their own: `gpu(kernel, ...).join()` and `cthreads.algorithms`.

Each becomes a `program.call`, which the host makes with arrays of the device, so that nothing
waits. An algorithm is always given `out=`. If the caller gives none, a function below allocates it.
The front end lies under both libraries, and so knows their functions by name.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from cthreads.abi import COMPLEX, FLOAT, INT
from cthreads.frontend import storage
from cthreads.frontend.arrays import assignment, elementwise, results
from cthreads.frontend.context import Context, OpaqueLaunch
from cthreads.frontend.numbers import convert, expect_number, number_type
from cthreads.frontend.promotion import KERNEL_RULES, following, strong
from cthreads.frontend.values import (
    NONE,
    Const,
    Num,
    Tup,
    Value,
    View,
    describe,
    is_array,
    is_none,
)
from cthreads.frontend.whole.derivatives import launches, library_rules
from cthreads.frontend.whole.derivatives.shadows import mapped
from cthreads.frontend.whole.templates import Template
from cthreads.ir import ops
from cthreads.lang.source import home_of
from cthreads.lang.summaries import name_of


def handler_of(callable_: Any) -> Callable[..., Value] | None:
    home = home_of(callable_)
    if home.startswith("cthreads.gpu") and name_of(callable_) == "gpu":
        return partial(_launch, callable_)
    if home.rpartition(".")[0] != "cthreads.algorithms":
        return None
    if type(callable_).__name__ == "Vectorized":
        return partial(_vectorized, callable_)
    is_known = name_of(callable_) in (*_REDUCTIONS, *_RESULTS)
    return partial(_algorithm, callable_) if is_known else None


def _emit(
    cx: Context,
    function: object,
    args: Sequence[Value],
    keywords: Mapping[str, Value],
    positions: Sequence[int] | None,
    known: OpaqueLaunch | None,
) -> None:
    """`positions` are those of the arrays that the callee writes, or None if any may be."""
    template = Template(cx, f"passed to {name_of(function)}()")
    if known:
        args = [mapped(arg, _as_view) for arg in args]
        keywords = {key: mapped(arg, _as_view) for key, arg in keywords.items()}
    text, arrays = template.text_of_call(function, args, keywords), template.arrays
    written = arrays if positions is None else [arrays[k] for k in positions]
    for array in arrays:
        array.storage.is_read = True
        array.storage.is_written |= array in written
    changed, memories = (
        dict.fromkeys(p.memory for a in each for p in a.places) for each in (written, arrays)
    )
    cx.b.add(
        ops.LibraryCallOp,
        [*template.operands, *changed | memories],
        call=text,
        read_only=len(memories) - len(changed) or None,
        lacks_rule=known and known.subject,
    )


def _as_view(value: Value) -> Value:
    """Not the very view that stands for a handle, which in reverse mode has no lengths."""
    return replace(value) if isinstance(value, View) else value


# Kernels


class _Job:
    """What `gpu()` gives here. A function's launches run in order, so there is nothing to join."""

    def join(self) -> None:
        pass


_JOB = _Job()


def _launch(gpu: object, cx: Context, kernel: Value, /, *args: Value, grid: Value = NONE) -> Value:
    if not isinstance(kernel, Const) or not cx.reads.kernel_function(kernel.obj):
        raise cx.error(
            f"gpu() needs a @Gpu kernel here, not {describe(kernel)}",
            "call any other function directly",
        )
    if cx.node not in _joined_calls(cx.scope.source.node):
        raise cx.error(
            "a launch in a @jit function must be joined at once",
            "write gpu(kernel, ...).join(), which costs no wait here",
        )
    for array in _views_in(Tup(args)):
        if array.storage.frozen:
            raise cx.error(
                f"this {describe(array)} is a constant, which a kernel must not be given to write",
                "pass a .copy() of it, or make it an argument of the function",
            )
        if array.in_list and array.element.size > 4 and getattr(array.element, "weak", False):
            raise cx.error(
                "a list has 64-bit numbers in a @jit function, and 32-bit ones in a kernel",
                "pass the function a NumPy array",
            )
    known = launches.inline(cx, kernel.obj, args, grid) if cx.derivatives else None
    if known or not cx.derivatives:
        _emit(cx, gpu, (kernel, *args), {"grid": grid}, known.written if known else None, known)
    return Const(_JOB)


def _views_in(value: Value) -> list[View]:
    if isinstance(value, Tup):
        return [view for item in value.items for view in _views_in(item)]
    return [value] if isinstance(value, View) and value.shape else []


@lru_cache(maxsize=256)
def _joined_calls(function: ast.AST) -> frozenset[ast.AST]:
    """The expressions of a function that `.join()` follows."""
    return frozenset(
        node.func.value
        for node in ast.walk(function)
        if isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and (node.func.attr, node.args, node.keywords) == ("join", [], [])
    )


# Algorithms

_ARRAY_PARAMETERS = ("x", "a", "b", "weights", "condition")


def _algorithm(function: Any, cx: Context, /, *args: Value, **keywords: Value) -> Value:
    name = function.__name__
    given = _by_name(cx, function, args, keywords)
    out = given.pop("out", NONE)
    operands = {
        key: cx.call(Const(np.asarray), value)
        for key, value in given.items()
        if key in _ARRAY_PARAMETERS and not is_none(value)
    }
    given |= operands
    are_vectors = all(isinstance(each, View) and len(each.shape) == 1 for each in operands.values())
    if is_none(out) and (name in _REDUCTIONS or (name in ("dot", "matmul") and are_vectors)):
        options = {key: value for key, value in given.items() if key not in _ARRAY_PARAMETERS}
        return cx.call(Const(getattr(np, name)), *operands.values(), **options)  # it can be fused
    is_differentiated = cx.derivatives and not cx.is_in_rule
    if is_differentiated and (result := library_rules.algorithm(cx, function, given, out)):
        return result
    if is_none(out):
        named = (Const(name),) if "fft" in name else ()  # the transforms share their functions
        target = cx.call(Const(_RESULTS[name]), *named, **given)
    elif is_array(out):
        storage.note_write(cx, target := out)
    else:
        raise cx.error(f"the `out` of {name}() must be an array, not {describe(out)}")
    only_out = (-1,)
    known = OpaqueLaunch(f"{name}()", only_out) if cx.derivatives else None
    _emit(cx, function, (), {**given, "out": target}, only_out, known)
    if is_none(out) and name == "reduce":
        return results.element_at(cx, results.array_of(target), (0,))
    return target


def _by_name(
    cx: Context, function: Any, args: Sequence[Value], keywords: Mapping[str, Value]
) -> dict[str, Value]:
    """An algorithm's arguments, by the names of its parameters."""
    try:
        return inspect.Signature(cx.reads.parameters(function)).bind(*args, **keywords).arguments
    except TypeError as error:
        raise cx.error(f"{function.__name__}(): {error}") from None


def _sorted(x: Any, *, axis: Any = -1) -> Any:
    return np.empty(x.size if axis is None else x.shape, x.dtype)


def _indices(x: Any, *, axis: Any = -1) -> Any:
    return np.empty(x.size if axis is None else x.shape, np.arange(1).dtype)


def _sums(x: Any, *, axis: Any = None, exclusive: bool = False) -> Any:
    return np.empty(x.size if axis is None else x.shape, np.ones(1, x.dtype).sum().dtype)


def _scanned(function: Any, x: Any, *, initial: Any = None, exclusive: bool = False) -> Any:
    return np.empty(x.size, x.dtype)


def _reduced(function: Any, x: Any, *, initial: Any = None) -> Any:
    return np.empty(1, x.dtype)


def _bins(x: Any, *, weights: Any = None, minlength: int = 0) -> Any:
    count = max(int(x.max()) + 1, 1) if x.size else 0
    return np.empty(max(minlength, count), int if weights is None else float)


def _chosen(condition: Any, x: Any) -> Any:
    return np.empty(np.count_nonzero(condition), x.dtype)


def _stack(a: Any, b: Any) -> Any:
    """The shape to which two stacks broadcast. If they do not, the algorithm says so."""
    rank = max(a.ndim, b.ndim, 2)
    left, right = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    return tuple(n if m == 1 else m for m, n in zip(left[:-2], right[:-2], strict=True))


def _product(a: Any, b: Any) -> Any:
    dtype = (np.ones(1, a.dtype) * np.ones(1, b.dtype)).dtype
    return np.empty(_stack(a, b) + a.shape[-2:-1] + b.shape[-2:][1:], dtype)


def _like(a: Any, *, upper: bool = False) -> Any:
    return np.empty(a.shape, _float_type(a))


def _float_type(a: Any) -> Any:
    return a.dtype if isinstance(a.dtype.type(0), np.inexact) else np.dtype(float)


def _solution(a: Any, b: Any) -> Any:
    dtype = (np.ones(1, _float_type(a)) * np.ones(1, _float_type(b))).dtype
    return np.empty(_stack(a, b) + b.shape[-2:], dtype)


def _spectrum(name: str, a: Any, *, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _spectra(name, a, s=(n,), axes=(axis,))


def _spectra(name: str, a: Any, *, s: Any = None, axes: Any = ..., norm: Any = None) -> Any:
    """Bad arguments are for the algorithm to refuse."""
    takes_real, gives_real = (
        name in ("rfft", "rfft2", "rfftn"),
        name in ("irfft", "irfft2", "irfftn"),
    )
    default = (-2, -1) if name in ("fft2", "ifft2", "rfft2", "irfft2") else None
    chosen = default if axes is ... else axes
    along = tuple(range(-(a.ndim if s is None else len(s)), 0)) if chosen is None else tuple(chosen)
    shape = a.shape
    for k, axis in enumerate(along):
        had, is_last = a.shape[axis], k == len(along) - 1
        if s is None or s[k] is None:
            length = 2 * (had - 1) if is_last and gives_real else had
        else:
            length = had if s[k] == -1 else s[k]
        kept = max(length // 2 + 1 if is_last and takes_real else length, 0)
        shape = tuple(kept if i == axis % a.ndim else n for i, n in enumerate(shape))
    one = np.ones(1, _float_type(a))
    if gives_real:
        return np.empty(shape, (one if len(along) == 1 else one * 1j).real.dtype)
    return np.empty(shape, (one * 1j).dtype)


_FOURIER = ("fft", "ifft", "rfft", "irfft")
_REDUCTIONS = ("sum", "min", "max", "argmin", "argmax")
_RESULTS: dict[str, Callable[..., Any]] = {
    "argsort": _indices,
    "bincount": _bins,
    "cholesky": _like,
    "compress": _chosen,
    "cumsum": _sums,
    "dot": _product,
    "inv": _like,
    "matmul": _product,
    "reduce": _reduced,
    "scan": _scanned,
    "solve": _solution,
    "sort": _sorted,
    **dict.fromkeys(_FOURIER, _spectrum),
    **dict.fromkeys((form + axes for form in _FOURIER for axes in "2n"), _spectra),
}
"""For each other algorithm, a function with its parameters but `out`, to allocate its result."""


def _vectorized(vectorized: object, cx: Context, /, *args: Value, out: Value = NONE) -> Value:
    """Apply a `@vectorize` function to each element. Its numbers are a kernel's, as outside."""
    function = Const(cx.reads.attribute(vectorized, "function"))
    outs = out.items if isinstance(out, Tup) else () if is_none(out) else (out,)
    operands = [arg if number_type(arg) else cx.call(Const(np.asarray), arg) for arg in args]
    types = [
        results.element_type(each) if isinstance(each, View) else expect_number(cx, each)
        for each in (*operands, *outs)
    ]
    is_wide = any(type_.part.size == 8 and not type_.weak for type_ in types)
    operands = [_as_in_kernel(cx, operand, is_wide=is_wide) for operand in operands]

    def of_numbers(position: int | None, *numbers: Value) -> Value:
        with following(KERNEL_RULES):
            value = cx.call(function, *numbers)
            if isinstance(value, Tup):
                lengths.add(len(value.items))
                value = value.items[position or 0] if value.items else value
            return convert(cx, value, strong(expect_number(cx, value, what)))

    lengths, what = set[int](), f"{name_of(function.obj)}()"
    found = [elementwise.apply(cx, partial(of_numbers, 0), what, *operands)]
    for position in range(1, max(lengths, default=1)):
        found.append(elementwise.apply(cx, partial(of_numbers, position), what, *operands))
    if outs and (len(outs) != len(found) or not all(map(is_array, outs))):
        raise cx.error(f"the `out` of {what} must be an array for each number that it returns")
    for target, value in zip(outs, found, strict=False):
        assignment.store(cx, results.array_of(target), value)
    return Tup(tuple(outs or found)) if lengths else (outs or found)[0]


def _as_in_kernel(cx: Context, operand: Value, *, is_wide: bool) -> Value:
    """A run-time number of Python's has 32 bits, unless it is a float beside 64-bit arrays."""
    if not isinstance(operand, Num) or not operand.type.weak or operand.type.kind == "b":
        return operand
    if is_wide and operand.type.kind in "fc":
        return operand
    return convert(cx, operand, {"i": INT, "f": FLOAT, "c": COMPLEX}[operand.type.kind])
