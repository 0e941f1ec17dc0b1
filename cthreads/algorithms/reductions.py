"""Reductions of a whole array or along axes, level by level until one tile or chunk is left."""

from typing import Any

import numpy as np

from cthreads.algorithms.axes import Axes, checked_axes, fold_axis, fold_lines, teams_for
from cthreads.algorithms.call import Call, run_reduction
from cthreads.algorithms.device import index_dtype, workgroup
from cthreads.algorithms.kernels import folds
from cthreads.algorithms.kernels.lines import Matches
from cthreads.algorithms.operands import (
    Array,
    accumulator,
    as_intp,
    dtype_of,
    flattened,
    operand,
    sum_dtype,
    tiles,
)
from cthreads.gpu import replayed

_COMBINES: dict[str, folds.Combine] = {
    "sum": np.add,
    "min": folds.lesser,
    "max": folds.greater,
    "argmin": folds.lesser,
    "argmax": folds.greater,
}


def sum(x: Array, *, axis: Axes = None, keepdims: bool = False, out: Array = None) -> Any:
    """The sum of all elements, or along axes. The order in which floats are added is fixed."""
    return _reduce("sum", x, axis, keepdims, out)


def min(x: Array, *, axis: Axes = None, keepdims: bool = False, out: Array = None) -> Any:
    """The least element, or NaN if there is one."""
    return _reduce("min", x, axis, keepdims, out)


def max(x: Array, *, axis: Axes = None, keepdims: bool = False, out: Array = None) -> Any:
    """The greatest element, or NaN if there is one."""
    return _reduce("max", x, axis, keepdims, out)


def argmin(x: Array, *, axis: int | None = None, keepdims: bool = False, out: Array = None) -> Any:
    """The index of the first least element, or of the first NaN. Without `axis` it is flat."""
    return _find_place("argmin", x, axis, keepdims, out)


def argmax(x: Array, *, axis: int | None = None, keepdims: bool = False, out: Array = None) -> Any:
    """The index of the first greatest element, or of the first NaN. Without `axis` it is flat."""
    return _find_place("argmax", x, axis, keepdims, out)


def fold(call: Call, first: folds.Kernel, rest: folds.Kernel, dtype: Any, *inputs: Array) -> None:
    """Reduce the inputs into the call's target: `first` reads them, and `rest` the partials."""
    kernel, n, block = first, inputs[0].size, workgroup().size
    while n > folds.TILE:
        count = tiles(n, folds.TILE)
        partials = call.scratch(count, dtype)
        call.launch(kernel, *inputs, partials, grid=(count * block,))
        kernel, n, inputs = rest, count, (partials,)
    call.launch(kernel, *inputs, call.target, grid=(block,))


def _reduce(name: str, x: Array, axis: Axes, keepdims: bool, out: Array) -> Any:
    x = operand(x, f"{name}()'s x")
    axes = checked_axes(name, axis, x.ndim)
    if name != "sum" and not x.size and not all(x.shape[k] for k in axes):
        raise ValueError(f"{name}() of an empty array has no value")
    if len(axes) < x.ndim or (keepdims and x.ndim):
        return _along(name, x, out, bool(keepdims), *axes)
    return run_reduction(_total, _result_dtype(name, x), out, x, name)


def _find_place(name: str, x: Array, axis: int | None, keepdims: bool, out: Array) -> Any:
    if isinstance(axis, tuple):
        raise TypeError(f"{name}() takes one axis, not a tuple")
    places = _reduce(name, x, axis, keepdims, out)
    return as_intp(places) if out is None else out


@replayed
def _total(x: Array, name: str, out: Array) -> Any:
    with Call(name, out, (), _result_dtype(name, x)) as call:
        _reduce_all(call, name, x)
    return call.result


def _reduce_all(call: Call, name: str, x: Array) -> None:
    x, block = flattened(x), workgroup().size
    if name == "sum":
        dtype = accumulator(sum_dtype(x), call.target)
        fold(call, folds.sums(block, dtype), folds.sums(block, dtype), dtype, x)
    elif name in ("min", "max"):
        kernel = folds.extremes(block, _COMBINES[name])
        fold(call, kernel, kernel, dtype_of(x), x)
    else:
        places = None
        while places is not call.target:
            kernel = folds.places_of_extremes(block, name == "argmin", places is None)
            count = tiles(x.size, folds.TILE)
            values = call.scratch(count, dtype_of(x))
            found = call.scratch(count, np.int32) if count > 1 else call.target
            known = x if places is None else places
            call.launch(kernel, x, known, values, found, grid=(count * block,))
            x, places = values, found


@replayed
def _along(name: str, x: Array, out: Array, keepdims: bool, *axes: int) -> Any:
    """A reduction whose result is an array."""
    shape = tuple(1 if k in axes else n for k, n in enumerate(x.shape) if keepdims or k not in axes)
    with Call(name, out, shape, _result_dtype(name, x), x) as call:
        if not x.size:
            call.fill(call.target, 0)
        elif len(axes) == x.ndim:
            _reduce_all(call, name, x)
        elif not axes:
            call.copy(call.apart(x), call.target)
        elif name in ("argmin", "argmax"):
            _find_places_along(call, name, call.apart(call.resident(x)), axes[0])
        else:
            _fold_axes(call, name, call.apart(x), axes)
    return call.result


def _result_dtype(name: str, x: Array) -> np.dtype[Any]:
    if name in ("argmin", "argmax"):
        return index_dtype()
    return sum_dtype(x) if name == "sum" else dtype_of(x)


def _fold_axes(call: Call, name: str, x: Array, axes: tuple[int, ...]) -> None:
    """One axis at a time, from the longest, which leaves the least for the others."""
    dtype = accumulator(sum_dtype(x), call.target) if name == "sum" else dtype_of(x).type
    *earlier, last = sorted(axes, key=lambda axis: -x.shape[axis])
    for axis in earlier:
        folded = call.scratch((*x.shape[:axis], 1, *x.shape[axis + 1 :]), dtype)
        fold_axis(call, _COMBINES[name], dtype, x, axis, folded)
        x = folded
    fold_axis(call, _COMBINES[name], dtype, x, last, flattened(call.target))


def _find_places_along(call: Call, name: str, x: Array, axis: int) -> None:
    """Find each line's extreme, and then the first place that holds it."""
    extremes, out = call.scratch(call.target.size, dtype_of(x)), flattened(call.target)
    fold_axis(call, _COMBINES[name], dtype_of(x).type, x, axis, extremes)
    teams, inputs = teams_for(x, axis), (x, extremes)
    fold_lines(call, teams, Matches(axis), folds.lesser, np.int32, inputs, x.shape[axis], out)
