"""Matrices that a workgroup holds between its invocations, for a device's matrix units.

All of the workgroup must make each call, with the same arrays. An array that is smaller than the
matrix covers its top left corner, so a slice at an array's edge needs no special care.
As plain Python these do the same with NumPy.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

__all__ = ["Matrix", "load", "multiply_add", "store", "zeros"]


class Matrix:
    """Float32 sums, made by `zeros` or `load`. Only `store` shows its elements."""

    def __init__(self, sums: NDArray[np.float32]) -> None:
        self._sums = sums

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self._sums.shape
        return rows, columns


def zeros(shape: tuple[int, int]) -> Matrix:
    """A matrix of zeros. Its lengths are constants, and multiples of 16."""
    import numpy as np

    return Matrix(np.zeros(shape, np.float32))


def load(array: NDArray[np.floating[Any]], shape: tuple[int, int], /) -> Matrix:
    """A matrix that starts as a 2-D array of floats, and as zeros beyond it."""
    total = zeros(shape)
    _corner(total, array.shape)[...] = array
    return total


def multiply_add(total: Matrix, a: NDArray[np.float16], b: NDArray[np.float16], /) -> None:
    """`total += a @ b` in float32. Rows of `a` and columns of `b` that are missing are zeros."""
    import numpy as np

    _corner(total, (a.shape[0], b.shape[1]))
    rows, columns = total.shape
    left = np.pad(a.astype(np.float32), ((0, rows - a.shape[0]), (0, 0)))
    total._sums += left @ np.pad(b.astype(np.float32), ((0, 0), (0, columns - b.shape[1])))


def store(array: NDArray[np.floating[Any]], total: Matrix, /) -> None:
    """Fill a 2-D array of floats from the matrix."""
    array[...] = _corner(total, array.shape)


def _corner(total: Matrix, shape: tuple[int, ...]) -> NDArray[np.float32]:
    rows, columns = shape
    if rows > total.shape[0] or columns > total.shape[1]:
        raise ValueError(f"shape {shape} does not fit a matrix of shape {total.shape}")
    return total._sums[:rows, :columns]
