"""Reaching the elements of arrays of any rank by their position in C order."""

from typing import Any

import numpy as np

from cthreads.gpu import GlobalIdx, Gpu

VECTOR = 4
"""So many neighbouring elements, read or written together, become one wide access."""


def coordinate(shape: tuple[int, ...], axis: int, position: int) -> int:
    """`np.unravel_index(position, shape)[axis]`."""
    for length in shape[axis + 1 :]:
        position //= length
    return position % shape[axis] if axis else position


def coordinates(shape: tuple[int, ...], position: int) -> tuple[int, ...]:
    return tuple(coordinate(shape, axis, position) for axis in range(len(shape)))


def put(x: Any, position: int, value: Any) -> None:
    """An assignment, for a `lambda` to make."""
    x.flat[position] = value


def broadcast(x: Any, at: tuple[int, ...], axes: int) -> Any:
    """`x` at the coordinates `at`, against which its first `axes` axes are broadcast."""
    if axes == 0:
        return x
    return x[tuple(min(at[len(at) - axes + k], x.shape[k] - 1) for k in range(axes))]


@Gpu
def copy(n: int, x: np.ndarray, out: np.ndarray) -> None:
    if GlobalIdx.x < n:
        out.flat[GlobalIdx.x] = x.flat[GlobalIdx.x]


@Gpu
def fill(n: int, value: np.generic, out: np.ndarray) -> None:
    if GlobalIdx.x < n:
        out.flat[GlobalIdx.x] = value
