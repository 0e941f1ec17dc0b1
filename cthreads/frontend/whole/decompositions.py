"""Determinants, QR, singular values and eigenvalues of matrices of any size, and what needs them.

They are plain Python, which is inlined: a loop in order around steps that each run in parallel.
`linear_algebra` chooses between these and the array core's, which keep a small matrix in registers.
"""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple

import numpy as np

from cthreads.frontend.arrays.linalg.calls import EighResult, SVDResult
from cthreads.frontend.whole.inlined import (
    as_floats,
    has_kind,
    is_less,
    is_set,
    one_of,
    refuse,
)
from cthreads.frontend.whole.vocabulary import written_in_numpy

MAX_SWEEPS = 60
"""Of Jacobi's method, which takes about ten."""
FLOAT32_NOISE = 5e-7
"""The singular values that rounding gives a singular float32 matrix, as a part of the largest."""


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


class QRResult(NamedTuple):
    Q: Any
    R: Any


def _matrices(a: Any, *, is_square: bool = False) -> Any:
    array = as_floats(a)
    if has_kind(array, np.float16):
        raise TypeError("np.linalg takes no float16: convert it to float32")
    if array.ndim < 2:
        raise np.linalg.LinAlgError("the array must have at least two axes")
    if is_square and array.shape[-1] != array.shape[-2]:
        raise np.linalg.LinAlgError("the last two axes of the array must have one length")
    return array


def _matrix(a: Any, *, is_square: bool = False) -> Any:
    if np.ndim(a) > 2:
        refuse("this function of np.linalg takes one matrix, not a stack", "loop over the matrices")
    return _matrices(a, is_square=is_square)


def _phase(z: Any) -> Any:
    """`z / abs(z)`, and 1 for zero."""
    return np.where(z == 0, 1, z / np.abs(z))


# Determinants


def _signed_pivots(a: Any) -> Any:
    """For each matrix, the pivots of Gaussian elimination, negated where rows were exchanged."""
    array = _matrices(a, is_square=True)
    count, n = prod(array.shape[:-2]), array.shape[-1]
    work, pivots = array.reshape(count, n, n, copy=True), np.empty((count, n), array.dtype)
    places, matrices = np.arange(n), np.arange(count)
    for k in range(n):  # finished rows are overwritten too, so all steps have one shape
        best = np.where(places >= k, np.abs(work[:, :, k]), -1).argmax(1)
        pivot_row, displaced = work[matrices, best], work[:, k].copy()
        pivot, is_best = pivot_row[:, k, None], places == best[:, None]
        pivots[:, k] = np.where(best == k, pivot[:, 0], -pivot[:, 0])
        column = np.where(is_best, displaced[:, k, None], work[:, :, k])
        factors = np.where(pivot == 0, 0, column / pivot)
        rows = np.where(is_best[:, :, None], displaced[:, None], work)
        work[...] = rows - factors[:, :, None] * pivot_row[:, None]
    return pivots.reshape(array.shape[:-1])


@written_in_numpy(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    pivots = _signed_pivots(a)
    return SlogdetResult(np.sign(pivots).prod(-1), np.log(np.abs(pivots)).sum(-1))


def det(a: Any) -> Any:
    """Through logarithms, as NumPy's, so that no partial product overflows."""
    sign, logarithm = slogdet(a)
    return sign * np.exp(logarithm)


# QR


def _householder(a: Any, skips: bool = True) -> Any:
    """Householder's reduction, with LAPACK's signs: R, each step's vector, and its weight.

    With `skips`, a column that has only zeros below the diagonal is not reflected, as in LAPACK.
    """
    r, count = a.copy(), min(a.shape)
    vectors, weights = np.zeros((count, len(a)), a.dtype), np.zeros(count, a.dtype)
    for k in range(count):
        column, head, v = r[k:, k], r[k, k], vectors[k, k:]
        scale = np.abs(column).max()
        size = scale * np.linalg.norm(column / scale)
        is_done = (head.imag == 0) & (column[1:] == 0).all() if is_set(skips) else scale == 0
        diagonal = np.where(is_done, head, -np.copysign(size, head.real))
        weights[k] = weight = np.where(is_done, 0, (diagonal - head) / diagonal)
        v[:] = np.where(np.arange(len(v)) == 0, 1, np.where(is_done, 0, column / (head - diagonal)))
        r[k:, k:] -= np.conj(weight) * v[:, None] * (v.conj() @ r[k:, k:])
    return np.triu(r), vectors, weights


def _orthonormal(vectors: Any, weights: Any, columns: int) -> Any:
    """The first columns of the product of the reflections."""
    q = np.eye(vectors.shape[1], columns, dtype=vectors.dtype)
    for k in range(len(weights) - 1, -1, -1):
        v = vectors[k, k:]
        q[k:, k:] -= weights[k] * v[:, None] * (v.conj() @ q[k:, k:])
    return q


@written_in_numpy(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    return reflected_qr(a, mode, skips=True)


def reflected_qr(a: Any, mode: str = "reduced", *, skips: bool) -> Any:
    """Without `skips`, the same factors by steps whose derivatives hold where a column is done."""
    r, vectors, weights = _householder(_matrix(a), skips)
    kept = (
        len(r) if one_of(mode, "mode", ("reduced", "complete", "r")) == "complete" else min(r.shape)
    )
    if is_set(skips):
        upper = r[:kept].copy()
    else:  # reflecting such a column only changes a sign, which this changes back
        signs = np.ones(kept, r.dtype)
        was_done = (weights != 0) & (weights.imag == 0) & ((vectors != 0).sum(1) == 1)
        signs[: len(weights)] = np.where(was_done, -1, 1)
        upper = np.triu(signs[:, None] * r[:kept])
    if mode == "r":
        return upper
    q = _orthonormal(vectors, weights, kept)
    return QRResult(q if is_set(skips) else q * signs, upper)


# Singular values and eigenvalues


def _orthogonalized(rows: Any) -> Any:
    """One-sided Jacobi: a unitary `turn` such that the rows of `turn @ rows` are orthogonal.

    A sweep is a round-robin tournament, in each round of which all pairs of rows turn at once.
    """
    n, width = rows.shape
    seats, limits = n + n % 2, np.finfo(rows.dtype)
    work = np.zeros((seats, width + n), rows.dtype)
    work[:n, :width] = rows / np.abs(rows).max(initial=limits.tiny)
    work[:n, width:] = np.eye(n, dtype=rows.dtype)
    tolerance, places = limits.eps * (width + 4) ** 0.5, np.arange(seats)
    for _ in range(MAX_SWEEPS):
        has_turned = np.zeros(seats, np.bool_)
        for round_ in range(seats - 1):
            mirrored = (2 * round_ - places) % (seats - 1)
            partners = np.where(places == round_, seats - 1, mirrored)
            partners = np.where(places == seats - 1, round_, partners)
            others = work[partners]
            squares = (work[:, :width] * work[:, :width].conj()).real.sum(1)
            dots = (work[:, :width] * others[:, :width].conj()).sum(1)
            # Both rows of a pair must see the same number, however the sums were rounded.
            overlap = np.where(places < partners, dots, dots[partners].conj())
            size, gap = np.abs(overlap), squares[partners] - squares
            least = np.minimum(squares, squares[partners])
            turns = size > tolerance * np.sqrt(squares) * np.sqrt(squares[partners])
            turns &= least > limits.tiny / limits.eps
            is_rising = (gap > 0) | ((gap == 0) & (places < partners))
            tangent = np.where(turns, 2 * overlap / (np.abs(gap) + np.hypot(gap, 2 * size)), 0)
            cosine = 1 / np.hypot(1, np.abs(tangent))
            sine = np.where(is_rising, tangent, -tangent) * cosine
            work[:] = cosine[:, None] * work - sine[:, None] * others
            has_turned |= turns
        if not has_turned.any():
            return work[:n, width:]
    raise np.linalg.LinAlgError("Jacobi's method did not converge")


def _tall_svd(a: Any, columns: Any) -> Any:
    """The SVD of a matrix that is not wide, with `columns` columns of U, or for None only S."""
    if not np.isfinite(a).all():
        raise np.linalg.LinAlgError("SVD did not converge")
    turn = _orthogonalized(a.T)
    images = a @ turn.T
    scale = np.abs(images).max(initial=np.finfo(a.dtype).tiny)
    values = scale * np.linalg.norm(images / scale, axis=0)
    order = np.argsort(-values)
    if columns is None:
        return None, values[order], None
    # Dividing by the values would leave U undefined where one of them is zero.
    r, vectors, weights = _householder(images[:, order])
    vh = _phase(np.diagonal(r))[:, None] * turn[order].conj()
    return _orthonormal(vectors, weights, columns), values[order], vh


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    matrix = _matrix(a)
    is_wide = is_less(len(matrix), matrix.shape[1])
    tall = matrix.T if is_wide else matrix
    if not is_set(compute_uv):
        return _tall_svd(tall, None)[1]
    u, values, vh = _tall_svd(tall, len(tall) if is_set(full_matrices) else tall.shape[1])
    return SVDResult(vh.T, values, u.T) if is_wide else SVDResult(u, values, vh)


def svdvals(x: Any, /) -> Any:
    return svd(x, compute_uv=False)


def eigh(a: Any, UPLO: str = "L") -> Any:
    """A shift leaves no eigenvalue below zero, so that singular vectors are eigenvectors."""
    given = _matrix(a, is_square=True)
    lower = given if one_of(UPLO, "UPLO", ("L", "U")) == "L" else given.T.conj()
    matrix = np.tril(lower, -1) + np.tril(lower, -1).T.conj() + np.diag(np.diagonal(lower).real)
    shift = np.abs(matrix).sum(1).max(initial=0)
    if not np.isfinite(shift):
        raise np.linalg.LinAlgError("Eigenvalues did not converge")
    vectors = _orthogonalized(matrix + 1.5 * shift * np.eye(len(matrix), dtype=matrix.dtype)).conj()
    values = (vectors.conj() * (vectors @ matrix.T)).real.sum(1)
    order = np.argsort(values)
    return EighResult(values[order], vectors[order].T)


def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return eigh(a, UPLO).eigenvalues


# What depends on small singular values. NumPy finds those in float64, whatever the dtype.


def _widened(a: Any) -> Any:
    """A matrix in the default precision, so that float32's rounding is not taken for a value."""
    matrix = _matrix(a)
    return np.asarray(matrix, np.result_type(matrix, np.ones(1)))


def _inverse_values(values: Any, cutoff: Any) -> Any:
    """The reciprocals of singular values, with zeros for those that are small beside the first."""
    if has_kind(values, np.float32):  # with `precision=32`, less than this is rounding
        cutoff = np.maximum(cutoff, FLOAT32_NOISE)
    return np.where(values > cutoff * values.max(initial=0), 1 / values, 0)


def pseudo_inverse(matrix: Any, cutoff: Any) -> Any:
    """The pseudo-inverse, then U, S and Vh of the matrix, and the reciprocals of S that it uses."""
    u, values, vh = np.linalg.svd(matrix, full_matrices=False)
    inverses = _inverse_values(values, cutoff)
    return vh.T.conj() @ (inverses[:, None] * u.T.conj()), u, values, vh, inverses


def least_squares(matrix: Any, columns: Any, cutoff: Any) -> Any:
    """The shortest solution, the singular values, and the reciprocals of those that it uses."""
    u, values, vh = np.linalg.svd(matrix, full_matrices=False)
    inverses = _inverse_values(values, cutoff)
    return vh.T.conj() @ (inverses[:, None] * (u.T.conj() @ columns)), values, inverses


@written_in_numpy(np.linalg.pinv)
def pinv(a: Any, rcond: Any = 1e-15) -> Any:
    inverse = pseudo_inverse(_widened(a), 1e-15 if rcond is None else rcond)[0]
    return np.asarray(inverse, as_floats(a).dtype)


@written_in_numpy(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    dtype = np.result_type(as_floats(a), as_floats(b))
    matrix = _widened(np.asarray(a, dtype))
    sides, real = np.asarray(b, matrix.dtype), np.ones(1, dtype).real.dtype
    if sides.ndim > 2 or len(sides) != len(matrix):
        raise np.linalg.LinAlgError("Incompatible dimensions")
    (m, n), eps = matrix.shape, np.finfo(np.float64).eps
    cutoff = eps * max(m, n) if rcond is None else rcond if 0 < rcond < 1 else eps / 2
    columns = sides[:, None] if sides.ndim == 1 else sides
    x, values, inverses = least_squares(matrix, columns, cutoff)
    rank, residuals = np.int32((inverses != 0).sum()), (np.abs(columns - matrix @ x) ** 2).sum(0)
    reported = residuals[: len(residuals) if rank == n and m > n else 0].astype(real)
    solution = (x[:, 0] if sides.ndim == 1 else x).astype(dtype)
    return solution, reported, rank, np.asarray(values, real)


@written_in_numpy(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None) -> Any:
    if np.ndim(A) < 2:
        return int(np.any(np.atleast_1d(A) != 0))
    values = np.linalg.svdvals(_widened(A))
    noise = values.max(initial=0) * max(np.shape(A)) * np.finfo(as_floats(A).dtype).eps
    return (values > (noise if tol is None else tol)).sum()


@written_in_numpy(np.linalg.cond)
def cond(x: Any) -> Any:
    if np.size(x) == 0:
        raise np.linalg.LinAlgError("cond is not defined on empty arrays")
    values = np.linalg.svdvals(_widened(x))
    ratio = np.where(values[0] == 0, np.inf, values[0] / values[-1])
    return ratio.astype(as_floats(x).real.dtype)


# Products


@written_in_numpy(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    first, second = np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1)
    if first.shape[-1] != second.shape[-1]:
        raise ValueError("the vectors of vecdot() must have one length")
    return np.einsum("...i,...i->...", first.conj(), second)


@written_in_numpy(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    array = np.asarray(a)
    if array.ndim < 2 or array.shape[-1] != array.shape[-2]:
        raise np.linalg.LinAlgError("the last two axes of the array must have one length")
    square = np.linalg.inv(array) if is_less(n, 0) else array.copy()
    found = np.broadcast_to(np.eye(array.shape[-1], dtype=square.dtype), array.shape).copy()
    left, has_factor = abs(n), False
    while left:
        if left & 1:
            found[...] = found @ square if has_factor else square  # an infinity times 0 is NaN
            has_factor = True
        left >>= 1
        if left:
            square[...] = square @ square
    return found


@written_in_numpy(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    if len(arrays) < 2:
        raise ValueError("multi_dot() needs at least two arrays")
    found = arrays[0]
    for array in tuple(arrays)[1:]:
        found = np.dot(found, array)
    return found
