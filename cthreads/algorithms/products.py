"""Products of vectors and matrices."""

from math import prod
from typing import Any

import numpy as np

from cthreads.algorithms.call import Call
from cthreads.algorithms.kernels import folds, products
from cthreads.algorithms.operands import Array, accumulator, dtype_of, operand, tiles
from cthreads.algorithms.reductions import fold

MIN_LARGE_TILES = 128
"""With fewer, a big card would have idle cores, so smaller tiles do better."""


def dot(a: Array, b: Array, *, out: Array = None) -> Any:
    """The inner product of two vectors, added as `sum` adds. For matrices it is `matmul`."""
    a, b = operand(a, "dot()'s a"), operand(b, "dot()'s b")
    if not {len(a.shape), len(b.shape)} <= {1, 2}:
        raise ValueError(f"dot() takes 1-D or 2-D arrays, not shapes {a.shape} and {b.shape}")
    return _product("dot", a, b, out)


def matmul(a: Array, b: Array, *, out: Array = None) -> Any:
    """`a @ b`, for vectors, matrices and stacks of matrices that broadcast."""
    return _product("matmul", operand(a, "matmul()'s a"), operand(b, "matmul()'s b"), out)


def _product(name: str, a: Array, b: Array, out: Array) -> Any:
    result = np.promote_types(dtype_of(a), dtype_of(b))
    with Call(name, out, _shape_of_product(name, a.shape, b.shape), result) as call:
        dtype, target = accumulator(result, call.target), call.target
        if len(a.shape) == len(b.shape) == 1:
            fold(call, folds.dots(dtype), folds.sums(dtype), dtype, a, b)
        elif not (a.size and b.size):
            call.fill(target, 0)
        elif 1 in (len(a.shape), len(b.shape)):
            kernel, grid = products.with_vector(dtype), (folds.BLOCK, target.size)
            call.launch(kernel, call.apart(a), call.apart(b), target, grid=grid)
        else:
            _multiply_tiles(call, dtype, call.apart(a), call.apart(b))
    return call.result


def _shape_of_product(name: str, a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    problem = f"{name}() cannot multiply shapes {a} and {b}"
    if not a or not b:
        raise ValueError(f"{problem}: it takes no scalar")
    if a[-1] != (inner := b[-2:][0]):
        raise ValueError(f"{problem}: the inner lengths {a[-1]} and {inner} differ")
    try:
        stack = np.broadcast_shapes(a[:-2], b[:-2])
    except ValueError:
        raise ValueError(f"{problem}: the stacks do not broadcast") from None
    return (*stack, *a[-2:-1], *b[-2:][1:])


def _multiply_tiles(call: Call, dtype: type, a: Array, b: Array) -> None:
    *stack, rows, columns = call.target.shape
    itemsize, large = np.dtype(dtype).itemsize, 2 * products.PATCH
    is_many = prod(stack) * (rows // large) * (columns // large) >= MIN_LARGE_TILES
    # Wider numbers would overflow the registers with large tiles, and shared memory with deep ones.
    patches, depth = 2 if is_many and itemsize <= 4 else 1, 16 if itemsize <= 8 else 8
    size = patches * products.PATCH
    is_exact = not (rows % size or columns % size or a.shape[-1] % depth)
    kernel = products.tiled(products.Tiling(dtype, patches, depth, is_exact))
    grid = (tiles(columns, size) * products.BLOCK, tiles(rows, size), prod(stack))
    call.launch(kernel, a, b, call.target, grid=grid)
