"""Lowers the calls of `np.linalg`: their arguments, result types and faults."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cthreads.abi import BOOL, Scalar
from cthreads.frontend import text
from cthreads.frontend.arrays import results, shapes
from cthreads.frontend.arrays.linalg import elimination, jacobi, norms
from cthreads.frontend.context import Context, Unreachable
from cthreads.frontend.lengths import MAX_SHORT, short_length
from cthreads.frontend.numbers import convert, number_type, static_number
from cthreads.frontend.promotion import inexact, promote, strong
from cthreads.frontend.registry import intrinsic
from cthreads.frontend.values import NONE, Const, Tup, Value, View, describe, is_none
from cthreads.ir import ops

_TRUE, _FALSE, _LOWER = Const(True), Const(False), Const("L")


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


def _fail(cx: Context, message: str) -> Unreachable:
    """Lower `raise LinAlgError(message)`. The caller raises what this returns."""
    error = np.linalg.LinAlgError.__name__
    text.report(cx, ops.CheckOp, text.literal(message), cx.b.constant(False, BOOL), error=error)
    return Unreachable()


def with_short_lengths(cx: Context, value: Value, what: str) -> View:
    """An operand whose short lengths are constants, as elsewhere only a kernel's are."""
    array = results.as_array(cx, value, what)
    return replace(array, shape=tuple(short_length(cx, n) or n for n in array.shape))


def _short(cx: Context, value: Value, what: str) -> View:
    """An operand that has at most two axes, both of them short."""
    array = with_short_lengths(cx, value, what)
    if len(array.shape) > 2:
        raise cx.error(
            f"{what} takes one matrix in {cx.subject}, not a {describe(array)}",
            "loop over the matrices, or give each to an invocation of its own",
        )
    if not shapes.is_constant(array.shape) or max(array.shape) > MAX_SHORT:
        raise cx.error(
            f"{what} needs axes of at most {MAX_SHORT} in {cx.subject}, whose lengths are "
            "constants or come from the arguments' shapes",
            "call NumPy on the host for a larger matrix",
        )
    if results.element_type(array).dtype == "float16":
        raise cx.error(f"{what} does not take float16, as in NumPy", "use .astype(np.float32)")
    return array


def _matrix(cx: Context, value: Value, what: str, *, is_square: bool = True) -> View:
    array = _short(cx, value, what)
    if len(array.shape) != 2:
        raise _fail(cx, f"{what} needs a matrix, not an array of shape {array.shape}")
    if is_square and array.shape[0] != array.shape[1]:
        raise _fail(cx, f"{what} needs a square matrix, not one of shape {array.shape}")
    return array


def _float_type(array: View) -> Scalar:
    return strong(inexact(results.element_type(array)))


def _real_copy(cx: Context, array: View, what: str) -> View:
    """A local array of floats with these elements, for an algorithm to overwrite."""
    if (element := _float_type(array)).kind == "c":
        raise cx.error(
            f"{what} needs a real matrix in {cx.subject}, not one of {array.element}",
            "call NumPy on the host for a complex one",
        )
    work = results.temporary(cx, results.new_key(cx), element, array.shape, "it is factorized")
    results.fill(cx, work, array)
    return work


def _flag(cx: Context, value: Value, name: str) -> bool:
    if (number := static_number(value)) is None:
        raise cx.error(f"`{name}` must be True or False, and known at compile time")
    return bool(number)


def _transposed(array: View) -> View:
    return shapes.with_axes(array, [1, 0])


def _call(cx: Context, function: Callable[..., Any], *args: Value) -> Value:
    return cx.call(Const(function), *args)


def _new(cx: Context, array: Value) -> Value:
    """A result with the elements of a local array, which the next call will use again."""
    return _call(cx, np.copy, array)


@intrinsic(np.linalg.det)
def _det(cx: Context, a: Value) -> Value:
    matrix = _matrix(cx, a, "np.linalg.det()")
    element = _float_type(matrix)
    return convert(cx, elimination.det(cx, matrix, element), element)


@intrinsic(np.linalg.inv)
def _inv(cx: Context, a: Value) -> Value:
    matrix = _matrix(cx, a, "np.linalg.inv()")
    return elimination.inv(cx, matrix, _float_type(matrix))


@intrinsic(np.linalg.solve)
def _solve(cx: Context, a: Value, b: Value) -> Value:
    what = "np.linalg.solve()"
    matrix, right = _matrix(cx, a, what), _short(cx, b, what)
    fits = shapes.equal(cx, matrix.shape[0], right.shape[0])
    message = what + " cannot solve a system of shape {} for a right side of shape {}"
    shapes.require(cx, fits, message, matrix.shape, right.shape)
    element = promote(_float_type(matrix), _float_type(right))
    if len(right.shape) == 2:
        return elimination.solve(cx, matrix, right, element)
    column = elimination.solve(cx, matrix, shapes.with_axes(right, [0, None]), element)
    return _new(cx, shapes.with_axes(column, [0]))


def _lower_triangle(cx: Context, a: Value, triangle: Value, what: str) -> View:
    """A working copy whose lower triangle is the one that `UPLO` names."""
    letter = triangle.obj if isinstance(triangle, Const) else None
    if not isinstance(letter, str) or letter.upper() not in ("L", "U"):
        raise cx.error(f"the UPLO of {what} must be 'L' or 'U', and known at compile time")
    matrix = _matrix(cx, a, what)
    return _real_copy(cx, matrix if letter.upper() == "L" else _transposed(matrix), what)


@intrinsic(np.linalg.eigvalsh)
def _eigvalsh(cx: Context, a: Value, UPLO: Value = _LOWER) -> Value:
    work = _lower_triangle(cx, a, UPLO, "np.linalg.eigvalsh()")
    return _new(cx, _call(cx, jacobi.eigh, work, _FALSE))


@intrinsic(np.linalg.eigh)
def _eigh(cx: Context, a: Value, UPLO: Value = _LOWER) -> Value:
    found = _call(cx, jacobi.eigh, _lower_triangle(cx, a, UPLO, "np.linalg.eigh()"), _TRUE)
    assert isinstance(found, Tup)
    return Tup(tuple(_new(cx, array) for array in found.items), EighResult)


@intrinsic(np.linalg.svd)
def _svd(cx: Context, a: Value, full_matrices: Value = _TRUE, compute_uv: Value = _TRUE) -> Value:
    what = "np.linalg.svd()"
    matrix = _matrix(cx, a, what, is_square=False)
    is_full = _flag(cx, full_matrices, "full_matrices")
    assert shapes.is_constant(matrix.shape)
    is_wide, rank = matrix.shape[0] < matrix.shape[1], min(matrix.shape)
    tall = _real_copy(cx, _transposed(matrix) if is_wide else matrix, what)
    if not _flag(cx, compute_uv, "compute_uv"):
        return _new(cx, _call(cx, jacobi.svd, tall, _FALSE))
    found = _call(cx, jacobi.svd, tall, _TRUE)
    assert isinstance(found, Tup)
    left, values, right = map(results.array_of, found.items)
    if not is_full:
        left = replace(left, shape=(left.shape[0], rank))
    u, v = (right, left) if is_wide else (left, right)
    return Tup((_new(cx, u), _new(cx, values), _new(cx, _transposed(v))), SVDResult)


@intrinsic(np.linalg.svdvals)
def _svdvals(cx: Context, x: Value, /) -> Value:
    return _svd(cx, x, compute_uv=_FALSE)


def _order(cx: Context, value: Value) -> float | str | None:
    if isinstance(value, Const) and isinstance(value.obj, str | None):
        return value.obj
    order = static_number(value)
    if not isinstance(order, int | float):
        raise cx.error(
            "the order of np.linalg.norm() must be a real number or a name, known at compile time",
            "for an order p that varies, write (abs(x) ** p).sum() ** (1 / p)",
        )
    return order


def _as_floats(cx: Context, x: Value) -> View:
    array = results.as_array(cx, x, "np.linalg.norm()")
    if results.element_type(array).kind in "fc":
        return array
    dtype = Const(np.dtype(_float_type(array).dtype).type)
    return results.array_of(_call(cx, np.array, array, dtype))


@intrinsic(np.linalg.norm)
def _norm(
    cx: Context, x: Value, ord: Value = NONE, axis: Value = NONE, keepdims: Value = _FALSE
) -> Value:
    order, keeps = _order(cx, ord), Const(_flag(cx, keepdims, "keepdims"))
    is_plain = order is None and is_none(axis)
    array = _as_floats(cx, Tup((x,)) if is_plain and number_type(x) and not keeps.obj else x)
    if is_plain:
        return _call(cx, norms.euclidean, array, NONE, keeps)
    rank = len(array.shape)
    given = axis.items if isinstance(axis, Tup) else (axis,)
    axes = range(rank) if is_none(axis) else [shapes.axis_number(cx, k, rank) for k in given]
    if len(axes) not in (1, 2) or len(set(axes)) < len(axes):
        raise cx.error(f"np.linalg.norm() needs one axis or two different ones, not {tuple(axes)}")
    if len(axes) == 1:
        if isinstance(order, str):
            raise cx.error(f"{order!r} is not the order of a norm of vectors")
        if order in (None, 2):
            return _call(cx, norms.euclidean, array, Const(axes[0]), keeps)
        return _call(cx, norms.of_vectors, array, Const(order), Const(axes[0]), keeps)
    if order not in norms.MATRIX_ORDERS:
        raise cx.error(f"{order!r} is not the order of a norm of matrices")
    both = Tup(tuple(map(Const, axes)))
    if order in (None, "fro", "f"):
        return _call(cx, norms.euclidean, array, both, keeps)
    if order in norms.SPECTRAL_ORDERS:
        return _call(cx, norms.spectral, array, Const(order), keeps)
    return _call(cx, norms.of_sums, array, Const(order), both, keeps)
