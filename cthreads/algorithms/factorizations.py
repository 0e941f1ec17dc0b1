"""`cholesky`, `solve` and `inv`, by blocked elimination. `kernels.elimination` has the layout.

For each panel of columns, one launch factors it and one solves for the rows of U beside it. A
matrix product then updates all that is left, which is nearly all of the arithmetic.
"""

from math import prod
from typing import Any

import numpy as np

from cthreads.algorithms.call import Call
from cthreads.algorithms.device import largest_workgroup, shared_bytes, workgroup
from cthreads.algorithms.kernels import elimination
from cthreads.algorithms.kernels.elimination import Method
from cthreads.algorithms.operands import MAX_SIZE, Array, dtype_of, flattened, operand, tiles
from cthreads.algorithms.products import subtract_product
from cthreads.gpu import replayed

PANEL = 32
"""Columns in a panel, or half as many if its square would fill the shared memory."""
BLOCK = 8 * PANEL


@replayed
def cholesky(a: Array, *, upper: bool = False, out: Array = None) -> Any:
    """The lower triangular L with `L @ L.conj().T == a`, for a matrix or a stack of them.

    Only the lower triangle of `a` is read. With `upper`, the upper is read, and L^H returned.
    """
    a = _matrices("cholesky", a)
    with Call("cholesky", out, a.shape, dtype := _result_dtype("cholesky", a), a) as call:
        if a.size:
            systems = _Systems(call, a.shape[:-2], a.shape[-1], 0, dtype, is_hermitian=True)
            call.launch(elimination.hermitian_loader(bool(upper)), a.size, a, systems.work)
            systems.eliminate()
            storer = elimination.cholesky_storer(bool(upper))
            call.launch(storer, a.size, systems.work, flattened(call.target))
    return call.result


@replayed
def solve(a: Array, b: Array, *, out: Array = None) -> Any:
    """The x with `a @ x == b`. `b` is one vector, or matrices whose stack broadcasts with `a`'s."""
    a, b = _matrices("solve", a), operand(b, "solve()'s b")
    problem = f"solve() cannot take shapes {a.shape} and {b.shape}"
    if b.shape[-2:][:1] != a.shape[-1:]:
        raise ValueError(f"{problem}: b needs {a.shape[-1]} rows")
    try:
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise ValueError(f"{problem}: the stacks do not broadcast") from None
    dtype = _result_dtype("solve", a, b)
    with Call("solve", out, (*stack, *b.shape[-2:]), dtype, a, b) as call:
        if call.target.size:
            systems = _Systems(call, stack, a.shape[-1], prod(b.shape[-2:][1:]), dtype)
            call.launch(elimination.load_system, systems.work.size, a, b, call.target, systems.work)
            systems.solve()
    return call.result


@replayed
def inv(a: Array, *, out: Array = None) -> Any:
    """The inverse of a matrix, or of each in a stack."""
    a = _matrices("inv", a)
    with Call("inv", out, a.shape, dtype := _result_dtype("inv", a), a) as call:
        if a.size:
            systems = _Systems(call, a.shape[:-2], a.shape[-1], a.shape[-1], dtype)
            call.launch(elimination.load_with_identity, systems.work.size, a, systems.work)
            systems.solve()
    return call.result


def _matrices(name: str, a: Array) -> Array:
    a = operand(a, f"{name}()'s a")
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"{name}() needs square matrices, but a has shape {a.shape}")
    return a


def _result_dtype(name: str, *operands: Array) -> np.dtype[Any]:
    dtypes = [dtype_of(x) for x in operands]
    if np.float16 in dtypes:
        raise TypeError(f"{name}() takes no float16, as NumPy's does not: convert it to float32")
    return np.result_type(*(dtype if dtype.kind in "fc" else np.float64 for dtype in dtypes))


class _Systems:
    """The workspace of a stack of systems, each with `order` unknowns and `sides` right sides."""

    def __init__(
        self,
        call: Call,
        stack: tuple[int, ...],
        order: int,
        sides: int,
        dtype: np.dtype[Any],
        *,
        is_hermitian: bool = False,
    ) -> None:
        shape = (prod(stack), order + sides, order)
        if prod(shape) > MAX_SIZE:
            raise ValueError(f"the systems need {shape} elements, past the limit of {MAX_SIZE}")
        panel = PANEL if PANEL * PANEL * dtype.itemsize < shared_bytes() else PANEL // 2
        self.work = call.scratch(shape, dtype)
        self._pivots = call.scratch((shape[0], panel), np.int32)
        self._call, self._order, self._method = call, order, Method(panel, is_hermitian)

    def eliminate(self) -> None:
        """Without pivoting, the rows below a block wait for one product with all its panels."""
        order, method = self._order, self._method
        block = BLOCK if method.is_hermitian else order
        for top in range(0, order, block):
            bottom = min(top + block, order)
            for first in range(top, bottom, method.panel):
                end = min(first + method.panel, order)
                self._factor(first)
                self._substitute(first, end, is_forward=True)
                self._update(slice(first, end), slice(end, bottom))
            self._update(slice(top, bottom), slice(bottom, order))

    def solve(self) -> None:
        """Eliminate, substitute backward, and write the call's target."""
        call, work, order, panel = self._call, self.work, self._order, self._method.panel
        self.eliminate()
        for first in reversed(range(0, order, panel)):
            rows = slice(first, min(first + panel, order))
            self._substitute(first, order, is_forward=False)
            solved, above = work[:, order:, rows], work[:, rows, :first]
            subtract_product(call, solved, above, work[:, order:, :first])
        call.launch(elimination.store_solution, call.target.size, work, flattened(call.target))

    def _factor(self, first: int) -> None:
        work, panel, block = self.work, self._method.panel, workgroup().size
        if self._method.is_hermitian:
            kernel = elimination.square_factorer(panel, block)
            self._call.launch(kernel, first, work, grid=(block, len(work)))
            return
        if self._order <= 2 * PANEL:
            block = PANEL
        elif self._order > 2 * block:  # one workgroup has all rows, so it had better be large
            block = largest_workgroup()
        kernel = elimination.panel_factorer(panel, block)
        self._call.launch(kernel, first, work, self._pivots, grid=(block, len(work)))

    def _update(self, done: slice, rows: slice) -> None:
        """Subtract from some rows what the columns that are done contribute to them."""
        work, later = self.work, slice(done.stop, None)
        upper, lower, rest = work[:, later, done], work[:, done, rows], work[:, later, rows]
        subtract_product(self._call, upper, lower, rest, is_lower=self._method.is_hermitian)

    def _substitute(self, first: int, start: int, *, is_forward: bool) -> None:
        block, (count, columns, _) = workgroup().size, self.work.shape
        if start < columns:
            kernel = elimination.substituter(self._method, block, is_forward)
            grid = (tiles(columns - start, block // self._method.panel) * block, count)
            self._call.launch(kernel, first, start, self.work, self._pivots, grid=grid)
