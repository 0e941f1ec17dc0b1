"""Reductions over all of an array's elements, level by level until one tile is left."""

from typing import Any

import numpy as np

from cthreads.algorithms.call import Call
from cthreads.algorithms.device import index_dtype, workgroup
from cthreads.algorithms.kernels import folds
from cthreads.algorithms.operands import (
    Array,
    accumulator,
    dtype_of,
    flattened,
    operand,
    sum_dtype,
    tiles,
)
from cthreads.gpu import replayed


@replayed
def sum(x: Array, *, out: Array = None) -> Any:
    """The sum of all elements. Floats are added pairwise, in an order fixed by their count."""
    x = operand(x, "sum()'s x")
    with Call("sum", out, (), sum_dtype(x)) as call:
        dtype = accumulator(sum_dtype(x), call.target)
        kernel = folds.sums(workgroup().size, dtype)
        fold(call, kernel, kernel, dtype, flattened(x))
    return call.result


@replayed
def min(x: Array, *, out: Array = None) -> Any:
    """The least element, or NaN if there is one."""
    return _extreme("min", x, out)


@replayed
def max(x: Array, *, out: Array = None) -> Any:
    """The greatest element, or NaN if there is one."""
    return _extreme("max", x, out)


@replayed
def argmin(x: Array, *, out: Array = None) -> Any:
    """The flat index of the first least element, or of the first NaN."""
    return _place_of_extreme("argmin", x, out)


@replayed
def argmax(x: Array, *, out: Array = None) -> Any:
    """The flat index of the first greatest element, or of the first NaN."""
    return _place_of_extreme("argmax", x, out)


def fold(call: Call, first: folds.Kernel, rest: folds.Kernel, dtype: Any, *inputs: Array) -> None:
    """Reduce the inputs into the call's target: `first` reads them, and `rest` the partials."""
    kernel, n, block = first, inputs[0].size, workgroup().size
    while n > folds.TILE:
        count = tiles(n, folds.TILE)
        partials = call.scratch(count, dtype)
        call.launch(kernel, n, *inputs, partials, grid=(count * block,))
        kernel, n, inputs = rest, count, (partials,)
    call.launch(kernel, n, *inputs, call.target, grid=(block,))


def _not_empty(name: str, x: Array) -> Array:
    x = operand(x, f"{name}()'s x")
    if not x.size:
        raise ValueError(f"{name}() of an empty array has no value")
    return flattened(x)


def _extreme(name: str, x: Array, out: Array) -> Any:
    x, kernel = _not_empty(name, x), folds.extremes(workgroup().size, name == "min")
    with Call(name, out, (), dtype_of(x)) as call:
        fold(call, kernel, kernel, dtype_of(x), x)
    return call.result


def _place_of_extreme(name: str, x: Array, out: Array) -> Any:
    x, block = _not_empty(name, x), workgroup().size
    with Call(name, out, (), index_dtype()) as call:
        places = None
        while places is not call.target:
            kernel = folds.places_of_extremes(block, name == "argmin", places is None)
            count = tiles(x.size, folds.TILE)
            values = call.scratch(count, dtype_of(x))
            found = call.scratch(count, np.int32) if count > 1 else call.target
            known = x if places is None else places
            call.launch(kernel, x.size, x, known, values, found, grid=(count * block,))
            x, places = values, found
    return np.intp(call.result) if out is None else out
