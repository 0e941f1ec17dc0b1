"""NumPy's matrix products, `np.linalg` and `np.fft` in a whole function, as calls of the library.

A call of `cthreads.algorithms` keeps the loops around it from running in parallel, and is fused
with nothing. So small products, products with a vector, and all that a `prange` or a comprehension
holds stay with the array core.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from cthreads.frontend.arrays import results, shapes
from cthreads.frontend.context import Context
from cthreads.frontend.lengths import MAX_SHORT, MAX_VECTOR, call_length, reaches
from cthreads.frontend.registry import INTRINSICS
from cthreads.frontend.values import NONE, Const, Tup, Value, View
from cthreads.frontend.whole import decompositions, reshaping
from cthreads.frontend.whole.inlined import as_floats
from cthreads.frontend.whole.vocabulary import in_whole_functions

MIN_SIDE, MIN_SIDE_IN_LOOP = 32, 128
"""Of a product that the library makes. In a loop it must outweigh running the rounds at once."""
MIN_SIDE_OF_WEIGHTS = 1024
"""Of a second operand that is worth reading only once, however few rows the first has."""
_FALSE, _LAST = Const(False), Const(-1)


def _call(cx: Context, name: str, /, *args: Value, **options: Value) -> Value:
    return cx.call(Const(cx.reads.algorithm(name)), *args, **options)


def large_product(cx: Context, a: View, b: View) -> Value | None:
    """`a @ b`, if `b` is very large, or some side is known to be long and none to be short."""
    if cx.needs_parallel or min(len(a.shape), len(b.shape)) < 2:
        return None
    least = MIN_SIDE_IN_LOOP if cx.open_loops else MIN_SIDE
    if all(reaches(cx, length, MIN_SIDE_OF_WEIGHTS) for length in b.shape[-2:]):
        return _call(cx, "matmul", a, b)
    are_long = {reaches(cx, length, least) for length in (*a.shape[-2:], b.shape[-1])}
    if are_long - {None} == {True}:
        return _call(cx, "matmul", a, b)
    is_large = len(b.shape) == 2 and all(reaches(cx, length, least) for length in b.shape)
    if is_large and any(reaches(cx, length, least) for length in a.shape[:-2]):
        height = call_length(cx, shapes.size_of(cx, a.shape[:-1]))
        rows = reshaping.reshaped_to_read(cx, a, (height, a.shape[-1]))
        return cx.call(Const(_stack_times_matrix), a, rows, b)
    return None


def _stack_times_matrix(a: Any, rows: Any, b: Any) -> Any:
    """`a @ b`, given the rows of all the matrices in the stack `a` as one tall matrix."""
    return (rows @ b).reshape(a.shape[:-1] + b.shape[-1:])


def _is_short(array: View) -> bool:
    """Whether it is one vector or matrix that the array core's linear algebra takes."""
    shape = array.shape
    return len(shape) <= 2 and shapes.is_constant(shape) and max(shape) <= MAX_SHORT


def _fits_registers(cx: Context, array: View) -> bool:
    """Whether it is one matrix so small that code is worth compiling for its very shape."""
    return len(array.shape) == 2 and all(
        reaches(cx, length, MAX_VECTOR + 1) is False and reaches(cx, length, 1)
        for length in array.shape
    )


def _eliminate(function: Any, cx: Context, /, *operands: Value) -> Value:
    """`np.linalg.inv` or `solve`."""
    arrays = [results.as_array(cx, each, f"np.linalg.{function.__name__}()") for each in operands]
    if all(map(_is_short, arrays)) or cx.needs_parallel:
        return INTRINSICS[id(function)](cx, *operands)
    return _call(cx, function.__name__, *(cx.call(Const(as_floats), x) for x in arrays))


@in_whole_functions(np.linalg.inv)
def _inv(cx: Context, a: Value) -> Value:
    return _eliminate(np.linalg.inv, cx, a)


@in_whole_functions(np.linalg.solve)
def _solve(cx: Context, a: Value, b: Value) -> Value:
    return _eliminate(np.linalg.solve, cx, a, b)


@in_whole_functions(np.linalg.cholesky)
def _cholesky(cx: Context, a: Value, /, *, upper: Value = _FALSE) -> Value:
    return _call(cx, "cholesky", cx.call(Const(as_floats), a), upper=upper)


def _decompose(name: str, cx: Context, a: Value, *args: Value, **options: Value) -> Value:
    """A small matrix is decomposed in registers, unless it is complex and that cannot be done."""
    array = results.as_array(cx, a, f"np.linalg.{name}()")
    is_suitable = name == "det" or results.element_type(array).kind != "c"
    in_registers = partial(INTRINSICS[id(getattr(np.linalg, name))], cx, a, *args, **options)
    if is_suitable and (_is_short(array) or cx.needs_parallel):
        return in_registers()
    if is_suitable and _fits_registers(cx, array):
        found = in_registers()
        return found if name == "det" else cx.call(Const(_converged), Const(name), found)
    return cx.call(Const(getattr(decompositions, name)), array, *args, **options)


def _converged(name: str, found: Any) -> Any:
    """Pass on a decomposition, or raise if its eigenvalues or singular values are not finite."""
    values = found[0 if name == "eigh" else 1] if isinstance(found, tuple) else found
    if not np.isfinite(values).all():
        raise np.linalg.LinAlgError("the decomposition did not converge")
    return found


for _name in ("det", "eigh", "eigvalsh", "svd", "svdvals"):
    in_whole_functions(getattr(np.linalg, _name))(partial(_decompose, _name))


def _along_axis(
    name: str,
    cx: Context,
    a: Value,
    n: Value = NONE,
    axis: Value = _LAST,
    norm: Value = NONE,
    out: Value = NONE,
) -> Value:
    return _call(cx, name, cx.call(Const(as_floats), a), n=n, axis=axis, norm=norm, out=out)


def _along_axes(
    name: str,
    cx: Context,
    a: Value,
    s: Value = NONE,
    axes: Value | None = None,
    norm: Value = NONE,
    out: Value = NONE,
) -> Value:
    if axes is None:
        axes = Tup((Const(-2), Const(-1))) if name.endswith("2") else NONE
    return _call(cx, name, cx.call(Const(as_floats), a), s=s, axes=axes, norm=norm, out=out)


for _name in ("fft", "ifft", "rfft", "irfft"):
    in_whole_functions(getattr(np.fft, _name))(partial(_along_axis, _name))
    for _several in (f"{_name}2", f"{_name}n"):
        in_whole_functions(getattr(np.fft, _several))(partial(_along_axes, _several))
