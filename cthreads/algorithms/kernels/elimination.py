"""Gaussian elimination, a panel of columns at a time, on a stack of systems.

`work[s]` is the transpose of system s: `work[s, j]` is column j of its matrix, and the columns of
the right-hand side follow those. So neighbouring invocations, which take neighbouring rows, touch
neighbouring memory. Elimination leaves U on and above the diagonal, and L's multipliers below it.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from cthreads.algorithms.kernels.elements import broadcast, coordinates
from cthreads.algorithms.kernels.folds import Kernel
from cthreads.algorithms.kernels.products import multiply_add
from cthreads.gpu import BlockIdx, GlobalIdx, Gpu, ThreadIdx, local, shared
from cthreads.sync import __sync_threads

RUN = 8
"""Columns whose elements an invocation asks for at once."""


def _levels(count: int) -> tuple[tuple[int, tuple[int, ...]], ...]:
    """For each level of a tree: the values that it leaves, and how far each is from its others."""
    width = max(count // RUN, 1)
    return ((width, tuple(range(width, count, width))), *_levels(width)) if count > 1 else ()


_LEVELS = {1 << k: _levels(1 << k) for k in range(10)}


@dataclass(frozen=True)
class Method:
    panel: int
    """Columns in a panel."""
    is_hermitian: bool
    """If so there is no pivoting, and L below a panel's square follows from U beside it."""


def conjugated(value: Any, is_wanted: bool) -> Any:
    return np.conj(value) if is_wanted else value


def place_in(work: Any) -> tuple[int, int, int]:
    """This invocation's element of `work`, as its system, column and row."""
    rest, row = divmod(GlobalIdx.x, max(work.shape[2], 1))
    system, column = divmod(rest, max(work.shape[1], 1))
    return system, column, row


def in_stack(x: Any, stack: tuple[int, ...], system: int, row: int, column: int) -> Any:
    """An element of `x`, whose own stack is broadcast to `stack`. A vector is one column."""
    if x.ndim == 1:
        return broadcast(x, (row,), 1)
    return broadcast(x, (*coordinates(stack, system), row, column), x.ndim)


@cache
def hermitian_loader(is_upper: bool) -> Kernel:
    """Only one triangle of `a` is read, and only the real part of its diagonal."""

    @Gpu
    def load_hermitian(n: int, a: np.ndarray, work: np.ndarray) -> None:
        system, column, row = place_in(work)
        is_stored = row <= column if is_upper else row >= column
        i, j = (row, column) if is_stored else (column, row)
        if GlobalIdx.x < n and system < len(work):
            value = work.dtype.type(in_stack(a, a.shape[:-2], system, i, j))
            work[system, column, row] = value.real if i == j else conjugated(value, not is_stored)

    return load_hermitian


@Gpu
def load_system(n: int, a: np.ndarray, b: np.ndarray, out: np.ndarray, work: np.ndarray) -> None:
    """`out` gives the shape of the stack."""
    system, column, row = place_in(work)
    stack, order = out.shape[: out.ndim - min(b.ndim, 2)], work.shape[2]
    if GlobalIdx.x < n and system < len(work):
        if column < order:
            work[system, column, row] = in_stack(a, stack, system, row, column)
        else:
            work[system, column, row] = in_stack(b, stack, system, row, column - order)


@Gpu
def load_with_identity(n: int, a: np.ndarray, work: np.ndarray) -> None:
    system, column, row = place_in(work)
    if GlobalIdx.x < n and system < len(work):
        if column < (order := work.shape[2]):
            work[system, column, row] = in_stack(a, a.shape[:-2], system, row, column)
        else:
            work[system, column, row] = int(column - order == row)


@Gpu
def store_solution(n: int, work: np.ndarray, out: np.ndarray) -> None:
    if GlobalIdx.x < n:
        order = work.shape[2]
        rest, column = divmod(GlobalIdx.x, max(work.shape[1] - order, 1))
        system, row = divmod(rest, max(order, 1))
        out.flat[GlobalIdx.x] = broadcast(work, (system, order + column, row), 3)


@cache
def cholesky_storer(is_upper: bool) -> Kernel:
    """With D the diagonal of U, the upper Cholesky factor is U / sqrt(D), row by row."""

    @Gpu
    def store_cholesky(n: int, work: np.ndarray, out: np.ndarray) -> None:
        system, i, j = place_in(work)
        row, column = (j, i) if is_upper else (i, j)
        if GlobalIdx.x < n and system < len(work):
            pivot = broadcast(work, (system, column, column), 3).real
            if pivot <= 0:
                raise np.linalg.LinAlgError("Matrix is not positive definite")
            value = broadcast(work, (system, row, column), 3)  # U[column, row]
            value = conjugated(value, not is_upper) / (root := np.sqrt(pivot))
            out.flat[GlobalIdx.x] = root if row == column else value if row > column else 0

    return store_cholesky


@cache
def square_factorer(panel: int, block: int) -> Kernel:
    """A workgroup eliminates within the square of one system's panel, with no pivoting.

    An invocation keeps a few elements of one row. Each step shares the pivot's row and column.
    """
    offsets = tuple(range(0, panel, block // panel))

    @Gpu(block=block)
    def factor_square(first: int, work: np.ndarray) -> None:
        columns = work[BlockIdx.y]
        end = min(first + panel, min(columns.shape))
        slot, i = divmod(ThreadIdx.x, panel)
        pivot_row, pivot_column = shared(work.dtype, panel), shared(work.dtype, panel)
        values, zero = local(work.dtype, len(offsets)), work.dtype.type(0)
        for n, k in enumerate(offsets):
            is_inside = first + k + slot < end and first + i < end
            values[n] = columns[first + k + slot, first + i] if is_inside else zero
        for j in range(min(end - first, panel)):
            for n, k in enumerate(offsets):
                if i == j:
                    pivot_row[k + slot] = values[n]
                if k + slot == j:
                    pivot_column[i] = values[n]
            factor = pivot_column[i] / pivot_row[j].real
            for n, k in enumerate(offsets):
                updated = multiply_add(values[n], -factor, pivot_row[k + slot])
                if i > j and k + slot >= j:
                    values[n] = factor if k + slot == j else updated
        for n, k in enumerate(offsets):
            if first + k + slot < end and first + i < end:
                columns[first + k + slot, first + i] = values[n]

    return factor_square


def place_of_greatest(size: Any, place: int, block: int) -> int:
    """Of the workgroup's greatest sizes, the least place. Each level of the tree folds a run."""
    t, sizes, places = ThreadIdx.x, shared(type(size), block), shared(np.int32, block)
    sizes[t], places[t] = size, place
    for width, distances in _LEVELS[block]:
        if t < width:
            for other, its_place in tuple((sizes[t + k], places[t + k]) for k in distances):
                wins = (other > size) | ((other == size) & (its_place < place))
                size, place = other if wins else size, int(its_place) if wins else place
            sizes[t], places[t] = size, place
    return int(places[0])


def update_column(columns: Any, first: int, j: int, above: Any, block: int) -> int:
    """Apply a panel's earlier columns to column `j`, whose elements of U are `above`.

    Return the pivot: the first row from `j` with the greatest magnitude, by LAPACK's measure.
    """
    order, offsets = min(columns.shape), tuple(range(RUN))
    best, place = type(columns.dtype.type(0).real)(-1), j
    for row in range(j + ThreadIdx.x, order, block):
        value = columns[j, row]
        for left in range(first, j, RUN):
            for k, factor in enumerate(tuple(columns[min(left + k, j), row] for k in offsets)):
                updated = multiply_add(value, -factor, above[(left + k - first) % len(above)])
                value = updated if left + k < j else value
        columns[j, row] = value
        if (size := abs(value.real) + abs(value.imag)) > best:
            best, place = size, row
    return max(min(place_of_greatest(best, place, block), order - 1), 0)


@cache
def panel_factorer(panel: int, block: int) -> Kernel:
    """A workgroup eliminates within one system's panel, and notes which rows it exchanged.

    It is Doolittle's order, in which each step writes only one column of L and one row of U.
    """

    @Gpu(block=block)
    def factor_panel(first: int, work: np.ndarray, pivots: np.ndarray) -> None:
        t, columns = ThreadIdx.x, work[BlockIdx.y]
        order = min(columns.shape)
        end, own = min(first + panel, order), first + t
        pivot_row, upper = shared(work.dtype, panel), shared(work.dtype, (panel, panel))
        for j in range(first, end):
            step = (j - first) % panel
            pivot = update_column(columns, first, j, upper[:, step], block)
            __sync_threads()
            if own < end:
                pivot_row[t % panel] = columns[own, pivot]
                columns[own, pivot] = columns[own, j]
            if t == 0:
                pivots[BlockIdx.y, step] = pivot
            __sync_threads()
            for row in range(j + 1 + t, order, block):
                columns[j, row] /= pivot_row[step]
            value = pivot_row[t % panel]
            if j < own < end:
                for k in range(step):
                    value = multiply_add(value, -pivot_row[k], upper[k, t % panel])
            if own < end:
                columns[own, j] = upper[step, t % panel] = value
            __sync_threads()
        if own < end and columns[own, own] == 0:
            raise np.linalg.LinAlgError("Singular matrix")

    return factor_panel


def exchanged(columns: Any, column: int, first: int, end: int, pivots: Any, panel: int) -> Any:
    """This invocation's element of a column, after all of a panel's exchanges of rows.

    It follows two rows back through them: its own, and the one with which that was exchanged.
    If no later exchange names the second, it also stores what ends up there.
    """
    i, partners = ThreadIdx.x % panel, shared(np.int32, panel)
    if ThreadIdx.x < panel:
        partners[i] = broadcast(pivots, (i,), 1) if first + i < end else first + i
    partner = partners[i]
    source, partners_source, is_last = first + i, partner, True
    for k in range(panel - 1, -1, -1):
        row, other = first + k, partners[k]
        source, partners_source = (
            other if at == row else row if at == other else at for at in (source, partners_source)
        )
        is_last &= k <= i or other != partner
    value, moved = (broadcast(columns, (column, max(at, 0)), 2) for at in (source, partners_source))
    __sync_threads()
    if is_last and column < len(columns) and end <= partner < columns.shape[1]:
        columns[column, partner] = moved
    return value


@cache
def substituter(method: Method, block: int, is_forward: bool) -> Kernel:
    """Solve with a triangle of a panel's square, for the columns from `start` on.

    Forward, that is L, after the panel's exchanges; backward it is U.
    Each invocation has one element.
    """
    panel = method.panel

    @Gpu(block=block)
    def substitute(first: int, start: int, work: np.ndarray, pivots: np.ndarray) -> None:
        columns = work[BlockIdx.y]
        end = min(first + panel, min(columns.shape))
        slot, i = divmod(ThreadIdx.x, panel)
        column, row = start + BlockIdx.x * (block // panel) + slot, first + i
        square, known = shared(work.dtype, (panel, panel)), shared(work.dtype, block // panel)
        for k in range(0, panel, block // panel):
            square[k + slot, i] = broadcast(columns, (min(first + k + slot, end - 1), row), 2)
        is_inside = column < len(columns) and row < end
        if is_forward and not method.is_hermitian:
            value = exchanged(columns, column, first, end, pivots[BlockIdx.y], panel)
        else:
            value = columns[column, row] if is_inside else work.dtype.type(0)
        for step in range(end - first):
            k = (step if is_forward else end - first - 1 - step) % panel
            if i == k:
                known[slot] = value = value if is_forward else value / square[k, k]
            solved = known[slot]
            if i > k if is_forward else i < k:
                value = multiply_add(value, -square[k, i], solved)
        if is_inside:
            columns[column, row] = value
            if method.is_hermitian and column < columns.shape[1]:
                columns[row, column] = np.conj(value) / square[i, i].real

    return substitute
