"""How many invocations a launch has."""

from __future__ import annotations

import operator
from typing import Any

from cthreads.abi import Extent
from cthreads.errors import GpuArgumentRangeError, GpuArgumentTypeError, GpuInvalidArgument
from cthreads.gpu.host.numbers import INT_MAX

Shape = int | tuple[int] | tuple[int, int] | tuple[int, int, int]


def extent_of(shape: Any, what: str, least: int) -> Extent:
    """Three sizes from one, two or three."""
    if type(shape) is int and shape >= least:
        return shape, 1, 1
    sizes = tuple(shape) if isinstance(shape, (tuple, list)) else (shape,)
    try:
        if not 1 <= len(sizes) <= 3 or bool in map(type, sizes):
            raise TypeError
        x, y, z = (*map(operator.index, sizes), 1, 1)[:3]
    except TypeError:
        raise GpuArgumentTypeError(
            f"{what} must be an int or a tuple of one to three ints, not {shape!r}"
        ) from None
    if min(x, y, z) < least:
        raise GpuInvalidArgument(f"{what} must be at least {least} along each axis, not {shape!r}")
    return x, y, z


def explicit_grid(kernel: str, block: Extent, grid: Extent) -> Extent:
    """The grid in whole blocks."""
    x, y, z = grid
    return _padded(kernel, x, block[0]), _padded(kernel, y, block[1]), _padded(kernel, z, block[2])


def implicit_grid(kernel: str, block: Extent, count: int) -> Extent:
    """`count` invocations along x, and at least one block."""
    if block[1] != 1 or block[2] != 1:
        raise GpuArgumentTypeError(f"kernel {kernel} has block={block}, so its launch needs grid=")
    return _padded(kernel, count if count > 0 else 1, block[0]), 1, 1


def _padded(kernel: str, count: int, block: int) -> int:
    padded = -(-count // block) * block
    if padded > INT_MAX:
        raise GpuArgumentRangeError(
            f"the grid of kernel {kernel} has {count:,} invocations along one axis, {padded:,} in "
            f"whole blocks, but an int counts only to {INT_MAX:,}"
        )
    return padded
