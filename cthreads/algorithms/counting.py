"""Results whose length depends on the data. With `out`, its length is a fixed capacity."""

import operator
from typing import Any

import numpy as np

from cthreads.algorithms import reductions
from cthreads.algorithms.call import Call, refuse_to_record
from cthreads.algorithms.device import has_float64, index_dtype, shared_bytes, workgroup
from cthreads.algorithms.kernels import folds, histograms, prefixes
from cthreads.algorithms.operands import Array, as_intp, dtype_of, flattened, operand, tiles
from cthreads.algorithms.scans import carries_of
from cthreads.gpu import replayed

_COUNT = prefixes.Operation(np.add, np.int32, term=prefixes.is_set)


@replayed
def bincount(x: Array, *, weights: Array = None, minlength: int = 0, out: Array = None) -> Any:
    """How often each integer from zero up occurs in a 1-D array, or the sum of its weights.

    A negative element, or one that `out` has no bin for, is a `ValueError`.
    """
    is_untyped = isinstance(x, list | tuple) and not x
    x = operand(np.zeros(0, np.intp) if is_untyped else x, "bincount()'s x", kinds="biu", ndim=1)
    if weights is not None:
        weights = operand(weights, "bincount()'s weights", kinds="biuf", ndim=1)
        if weights.size != x.size:
            raise ValueError(f"bincount() has {weights.size} weights for {x.size} elements")
    if (minlength := operator.index(minlength)) < 0:
        raise ValueError(f"bincount()'s minlength must not be negative, but is {minlength}")
    if out is None:
        refuse_to_record("bincount")
        bins = max(minlength, int(reductions.max(x)) + 1, 1) if x.size else minlength
    elif (bins := _capacity("bincount", out)) < max(minlength, min(x.size, 1)):
        raise ValueError(f"bincount()'s out has {bins} bins, but needs {max(minlength, 1)} or more")
    dtype = index_dtype() if weights is None else np.dtype(float)
    with Call("bincount", out, (bins,), dtype, x, weights) as call:
        if x.size:
            if weights is None:
                # 32-bit counts cannot overflow, and their atomics are on every device.
                counts, block = call.zeros(bins, np.int32), workgroup().size
                kernel = histograms.counter(block, histograms.shared_bins_for(bins, shared_bytes()))
                grid = (tiles(x.size, histograms.TILE) * block,)
                call.launch(kernel, x, counts, grid=grid)
            else:
                counts = call.zeros(bins, np.float64 if has_float64() else np.float32)
                call.launch(histograms.weigh, x.size, x, weights, counts)
            call.copy(counts, call.target)
        else:
            call.fill(call.target, 0)
    is_new_count = out is None and weights is None
    return as_intp(call.result) if is_new_count else call.result


@replayed
def compress(condition: Array, x: Array, *, out: Array = None) -> Any:
    """The elements of `x`, in C order, where the 1-D `condition` is true.

    The rest of `out` is left as it was. Choosing more than it holds is a `ValueError`.
    """
    condition = operand(condition, "compress()'s condition", ndim=1)
    x, n = flattened(operand(x, "compress()'s x")), condition.size
    count = _count_set(condition) if out is None else _capacity("compress", out)
    with Call("compress", out, (count,), dtype_of(x), condition, x, keeps=True) as call:
        if n:
            condition, x = call.apart(call.resident(condition)), call.apart(x)
            carries = carries_of(call, _COUNT, condition, None)
            kernel, grid = prefixes.compactor(workgroup()), (carries.size * workgroup().size,)
            call.launch(kernel, condition, x, carries, call.target, grid=grid)
    return call.result


def _capacity(name: str, out: Array) -> int:
    return int(operand(out, f"{name}()'s out", ndim=1).size)


def _count_set(condition: Array) -> int:
    with Call("compress", None, (), np.dtype(np.int32)) as call:
        block = workgroup().size
        first, rest = folds.sums(block, np.int32, prefixes.is_set), folds.sums(block, np.int32)
        reductions.fold(call, first, rest, np.int32, condition)
    return int(call.result)
