"""The derivatives of products, scans and linear algebra, as plain Python that is inlined.

Their kernels cannot be differentiated, and the small solvers scale by a float's bits. So each has a
`_Rule`, or is spelt with operations that have derivatives, as a sort is with `argsort`.

In a rule, `g` is the cotangent of the result `y`, and `t` is the tangent of one operand.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cthreads.frontend.arrays import assignment, results, shapes
from cthreads.frontend.arrays.linalg.calls import with_short_lengths
from cthreads.frontend.context import Context
from cthreads.frontend.values import Const, Tup, Value, View, is_none
from cthreads.frontend.whole import decompositions
from cthreads.frontend.whole.derivatives import rules, shadows
from cthreads.frontend.whole.inlined import along, checked_axis, is_less, is_set
from cthreads.frontend.whole.operands import flag
from cthreads.ir.kinds import Mode

Function = Callable[..., Any]
_TRUE, _LOWER = Const(True), Const("L")


class _Rule(NamedTuple):
    """For each operand, two functions of a shadow, the result, the operands and the options."""

    pullbacks: Sequence[Function]
    pushforwards: Sequence[Function]
    results: Sequence[int] = (0,)
    """Those that it is for, if there are several. A pushforward gives their tangents."""


def _t(a: Any) -> Any:
    return np.swapaxes(a, -1, -2)


_MATMUL = _Rule(
    (lambda g, y, a, b: g @ _t(b), lambda g, y, a, b: _t(a) @ g),
    (lambda t, y, a, b: t @ b, lambda t, y, a, b: a @ t),
)
_INV = _Rule([lambda g, y, a: -(_t(y) @ g @ _t(y))], [lambda t, y, a: -(y @ t @ y)])


def _columns(x: Any, b: Any) -> Any:
    """The right side or the solution of a system, as matrices."""
    return x[..., None] if b.ndim == 1 else x


def _solved(a: Any, x: Any, b: Any) -> Any:
    solution = np.linalg.solve(a, x)
    return solution[..., 0] if b.ndim == 1 else solution


_SOLVE = _Rule(
    (
        lambda g, y, a, b: -(np.linalg.solve(_t(a), _columns(g, b)) @ _t(_columns(y, b))),
        lambda g, y, a, b: _solved(_t(a), _columns(g, b), b),
    ),
    (
        lambda t, y, a, b: -_solved(a, t @ _columns(y, b), b),
        lambda t, y, a, b: np.linalg.solve(a, t),
    ),
)


def _lower_half(a: Any) -> Any:
    """The lower triangle, with half of the diagonal."""
    k = np.arange(a.shape[-1])
    return np.where(k[:, None] > k, a, np.where(k[:, None] == k, a / 2, 0))


def _mirrored(t: Any, is_upper: bool) -> Any:
    """The symmetric matrix that one triangle stands for."""
    half = _lower_half(_t(t) if is_upper else t)
    return half + _t(half)


def _folded(g: Any, is_upper: bool) -> Any:
    """The transpose of `_mirrored`."""
    half = _lower_half(g + _t(g))
    return _t(half) if is_upper else half


def _cholesky_pullback(g: Any, y: Any, a: Any, upper: bool = False) -> Any:
    factor, given = (_t(y), _t(g)) if is_set(upper) else (y, g)
    inverse = np.linalg.inv(factor)
    return _folded(_t(inverse) @ _lower_half(_t(factor) @ given) @ inverse, is_set(upper))


def _cholesky_pushforward(t: Any, y: Any, a: Any, upper: bool = False) -> Any:
    factor = _t(y) if is_set(upper) else y
    inverse = np.linalg.inv(factor)
    tangent = factor @ _lower_half(inverse @ _mirrored(t, is_set(upper)) @ _t(inverse))
    return _t(tangent) if is_set(upper) else tangent


def _cumsum_pullback(g: Any, y: Any, x: Any, axis: Any = None, exclusive: bool = False) -> Any:
    chosen = 0 if axis is None else checked_axis(axis, g.ndim)
    backwards = along(chosen, slice(None, None, -1))
    sums = np.cumsum(g[backwards], chosen)[backwards]
    result = np.zeros(g.shape, g.dtype)
    if is_set(exclusive):
        result[along(chosen, slice(None, -1))] = sums[along(chosen, slice(1, None))]
    return (result if is_set(exclusive) else sums).copy().reshape(x.shape)


def _cumsum_pushforward(t: Any, y: Any, x: Any, axis: Any = None, exclusive: bool = False) -> Any:
    chosen, sums = 0 if axis is None else checked_axis(axis, y.ndim), np.cumsum(t, axis)
    if not is_set(exclusive):
        return sums
    result = np.zeros(y.shape, y.dtype)
    result[along(chosen, slice(1, None))] = sums[along(chosen, slice(None, -1))]
    return result


def _cofactors(a: Any) -> Any:
    """The derivative of a determinant. Unlike `det(a) * inv(a).T`, it suits a singular matrix."""
    found = np.empty(a.shape, a.dtype)
    for i in range(len(a)):
        for j in range(len(a)):
            minor = a.copy()
            minor[i] = 0
            minor[i, j] = 1
            found[i, j] = np.linalg.det(minor)
    return found


def _expanded_det(a: Any) -> Any:
    if len(a) == 1:
        return a[0, 0]
    if len(a) == 2:
        return a[0, 0] * a[1, 1] - a[0, 1] * a[1, 0]
    return a[0] @ np.cross(a[1], a[2])


def _each(numbers: Any) -> Any:
    """A number for each matrix of a stack, to be multiplied with the matrices."""
    return numbers if np.ndim(numbers) == 0 else numbers[..., None, None]


def _logarithmic_change(t: Any, a: Any) -> Any:
    return np.sum(t * _t(np.linalg.inv(a)), (-2, -1))


_SMALL_DET = _Rule([lambda g, y, a: g * _cofactors(a)], [lambda t, y, a: np.sum(t * _cofactors(a))])
_DET = _Rule(
    [lambda g, y, a: _each(g * y) * _t(np.linalg.inv(a))],
    [lambda t, y, a: y * _logarithmic_change(t, a)],
)
_SLOGDET = _Rule(
    [lambda g, y, a: _each(g[1]) * _t(np.linalg.inv(a))],
    [lambda t, y, a: _logarithmic_change(t, a)],
    [1],
)


def _over(numerators: Any, gaps: Any) -> Any:
    """Quotients off the diagonal. They are not finite for equal values, whose vectors can jump."""
    k = np.arange(len(gaps))
    return np.where(k[:, None] != k, numerators / gaps, 0)


def _eigenvalue_pullback(g: Any, y: Any, a: Any, UPLO: str) -> Any:
    return _folded((y[1] * g[0]) @ y[1].T, UPLO in ("U", "u"))


def _eigenvalue_pushforward(t: Any, y: Any, a: Any, UPLO: str) -> Any:
    return np.diagonal(y[1].T @ _mirrored(t, UPLO in ("U", "u")) @ y[1])


def _eigenvector_pullback(g: Any, y: Any, a: Any, UPLO: str) -> Any:
    w, v = y
    mixing = v.T @ g[1]
    return _folded(v @ _over((mixing - mixing.T) / 2, w - w[:, None]) @ v.T, UPLO in ("U", "u"))


def _eigenvector_pushforward(t: Any, y: Any, a: Any, UPLO: str) -> Any:
    w, v = y
    return v @ _over(v.T @ _mirrored(t, UPLO in ("U", "u")) @ v, w - w[:, None])


def _singular_vector_pullback(g: Any, y: Any, a: Any) -> Any:
    u, s, vh = y
    left, right = u.T @ g[0], vh @ g[2].T
    j, k = (left - left.T) / 2, (right - right.T) / 2
    result = u @ (_over(j + k, s - s[:, None]) + _over(j - k, s + s[:, None])) @ vh
    if is_less(a.shape[1], a.shape[0]):
        return result + (g[0] - u @ left) / s @ vh
    if is_less(a.shape[0], a.shape[1]):
        return result + u @ ((g[2] - right.T @ vh) / s[:, None])
    return result


def _singular_vector_pushforward(t: Any, y: Any, a: Any) -> Any:
    u, s, vh = y
    change = u.T @ t @ vh.T
    both = _over((change + change.T) / 2, s - s[:, None])
    apart = _over((change - change.T) / 2, s + s[:, None])
    du, dvh = u @ (both + apart), (both - apart).T @ vh
    if is_less(a.shape[1], a.shape[0]):
        return du + (t @ vh.T - u @ change) / s, dvh
    if is_less(a.shape[0], a.shape[1]):
        return du, dvh + (u.T @ t - change @ vh) / s[:, None]
    return du, dvh


def _pseudo_inverse_change(t: Any, y: Any) -> Any:
    """The tangent of a pseudo-inverse's transpose. As a map of `t`, it is its own transpose.

    The singular vectors have no derivative where two values are equal. This has only quotients
    `(f[i] ± f[j]) / (s[i] ± s[j])`, which are products if both values have reciprocals, or neither.
    """
    _, u, s, vh, f = y
    are_alike, products = (f[:, None] == 0) == (f == 0), f[:, None] * f
    of_symmetric = np.where(are_alike, -products, (f[:, None] - f) / (s[:, None] - s))
    of_skew = np.where(are_alike, products, (f[:, None] + f) / (s[:, None] + s))
    change = u.T @ t @ vh.T
    result = u @ (of_symmetric * (change + change.T) + of_skew * (change - change.T)) @ vh / 2
    if is_less(t.shape[1], t.shape[0]):
        return result + (t @ vh.T - u @ change) * (f * f) @ vh
    if is_less(t.shape[0], t.shape[1]):
        return result + u * (f * f) @ (u.T @ t - change @ vh)
    return result


def _least_squares(matrix: Any, columns: Any, cutoff: Any) -> Any:
    inverse, _, values, _, inverses = decompositions.pseudo_inverse(matrix, cutoff)
    return inverse @ columns, values, inverses


def _thin_svd(a: Any) -> Any:
    return np.linalg.svd(a, full_matrices=False)


_RULES = {
    "matmul": _MATMUL,
    "dot": _MATMUL,
    "inv": _INV,
    "solve": _SOLVE,
    "cholesky": _Rule([_cholesky_pullback], [_cholesky_pushforward]),
    "cumsum": _Rule([_cumsum_pullback], [_cumsum_pushforward]),
}
_EIGH = (
    _Rule([_eigenvalue_pullback], [_eigenvalue_pushforward], [0]),
    _Rule([_eigenvector_pullback], [_eigenvector_pushforward], [1]),
)
_SVD = (
    _Rule(
        [lambda g, y, a: (y[0] * g[1]) @ y[2]],
        [lambda t, y, a: np.diagonal(y[0].T @ t @ y[2].T)],
        [1],
    ),
    _Rule([_singular_vector_pullback], [_singular_vector_pushforward], [0, 2]),
)
"""The vectors have rules apart, so that equal values do no harm where only values are used."""
_PSEUDO_INVERSE = (
    _Rule(
        [lambda g, y, a, cutoff: _pseudo_inverse_change(g[0].T, y)],
        [lambda t, y, a, cutoff: _pseudo_inverse_change(t, y).T],
    ),
    _Rule(
        [lambda g, y, a, cutoff: (y[1] * g[2]) @ y[3]],
        [lambda t, y, a, cutoff: np.diagonal(y[1].T @ t @ y[3].T)],
        [2],
    ),
)
"""For the inverse and the singular values. The other results serve only these rules, and a rank."""


def _with_rules(
    cx: Context,
    function: object,
    its_rules: Sequence[_Rule],
    operands: Sequence[Value],
    options: Mapping[str, Value],
) -> Value:
    """Each operand gets a branch of its own, so that one which is inactive costs nothing."""
    operands = [rules.as_operand(cx, results.as_array(cx, x, "this call")) for x in operands]
    with rules.in_rule(cx):
        result = cx.call(Const(function), *operands, **options)
    value = rules.as_detached(cx, result)

    def pull_back(formula: Function, operand: Value, targets: Sequence[Value]) -> None:
        term = cx.call(Const(formula), rules.shadows_in(cx, value), value, *operands, **options)
        shadows.add_to_shadow(cx, operand, term)

    def push_forward(formula: Function, operand: Value, targets: Sequence[Value]) -> None:
        terms = cx.call(Const(formula), rules.shadows_in(cx, operand), value, *operands, **options)
        for pair in zip(targets, shadows.leaves_of(terms), strict=True):
            shadows.add_to_shadow(cx, *pair)

    is_reverse = cx.derivatives[-1] is Mode.REVERSE
    for rule in its_rules:
        targets = [rules.floats_in(value)[k] for k in rule.results]
        formulas = rule.pullbacks if is_reverse else rule.pushforwards
        for operand, formula in zip(operands, formulas, strict=True):
            if shadows.kind_of(operand) == "f":
                body = partial(pull_back if is_reverse else push_forward, formula, operand, targets)
                rules.add_rule(cx, [operand], targets, body)
    return value


# Spelt with other operations


def _sort(x: Any, axis: Any = -1) -> Any:
    if axis is None:
        flat = x.flatten()
        return flat[np.argsort(flat)]
    return np.take_along_axis(x, np.argsort(x, axis), axis)


def _compress(condition: Any, x: Any) -> Any:
    return x.flatten()[np.flatnonzero(condition)]


def _bincount(x: Any, weights: Any, minlength: int = 0) -> Any:
    if x.size and x.min() < 0:
        raise ValueError("bincount() needs integers that are not negative")
    if x.size != weights.size:
        raise ValueError("bincount() needs as many weights as integers")
    sums = np.zeros(max(minlength, int(x.max()) + 1 if x.size else 0))
    np.add.at(sums, x, weights)
    return sums


def _scan(function: Any, x: Any, initial: Any = None, exclusive: bool = False) -> Any:
    items, found = x.flatten(), np.empty(x.size, x.dtype)
    if x.size:
        total = items[0] if initial is None else x.dtype.type(function(initial, items[0]))
        found[0] = initial if is_set(exclusive) else total
        for k in range(1, x.size):
            before, total = total, x.dtype.type(function(total, items[k]))
            found[k] = before if is_set(exclusive) else total
    return found


def _reduce(function: Any, x: Any, initial: Any = None) -> Any:
    items = x.flatten()
    if initial is None and not x.size:
        raise ValueError("reduce() of an empty array needs initial=")
    total = items[0] if initial is None else x.dtype.type(initial)
    for k in range(1 if initial is None else 0, x.size):
        total = x.dtype.type(function(total, items[k]))
    return total


_SPELT: dict[str, Function] = {
    each.__name__[1:]: each for each in (_sort, _compress, _bincount, _scan, _reduce)
}


def algorithm(cx: Context, function: Any, given: Mapping[str, Value], out: Value) -> Value | None:
    """A call of the library in a derivative, or None if it is to be made as usual."""
    name = function.__name__
    arrays = {key: x for key, x in given.items() if isinstance(x, View) and x.shape}
    kinds = {shadows.kind_of(array) for key, array in arrays.items() if key != "condition"}
    if "f" not in kinds or "c" in kinds:
        return None
    options = {key: value for key, value in given.items() if key not in arrays}
    has_vector = min(len(array.shape) for array in arrays.values()) < 2
    if name in ("matmul", "dot") and (has_vector or len(cx.derivatives) > 1):
        outer, cx.needs_parallel = cx.needs_parallel, True  # as loops, which have every derivative
        result = cx.call(Const(np.matmul), *arrays.values())
        cx.needs_parallel = outer
    elif name in _RULES:
        result = _with_rules(cx, function, [_RULES[name]], [*arrays.values()], options)
    elif name in _SPELT and (name != "compress" or is_none(out)):
        result = cx.call(Const(_SPELT[name]), **given)
    elif name in ("sum", "min", "max"):
        result = cx.call(Const(getattr(np, name)), *arrays.values(), **options)
    else:
        return None
    if is_none(out):
        return result
    assignment.store(cx, results.array_of(out), result)
    return out


# `np.linalg`, much of which never reaches the library


def _kinds(cx: Context, *operands: Value) -> set[str]:
    return {shadows.kind_of(results.as_array(cx, x, "np.linalg")) for x in operands}


def _linear_algebra(
    function: Any, its_rules: Sequence[_Rule], cx: Context, /, *operands: Value, **options: Value
) -> Value:
    """The code of these skips steps that the values do not need, but their derivatives would."""
    kinds = _kinds(cx, *operands)
    if "c" in kinds:
        raise cx.error("np.linalg has no derivatives for complex matrices", "use a custom_vjp rule")
    if "f" in kinds and len(cx.derivatives) > 1:
        raise cx.error("this function of np.linalg has only a first derivative")
    if "f" in kinds and len(operands) == len(its_rules[0].pullbacks):
        return _with_rules(cx, function, its_rules, operands, options)
    with rules.in_rule(cx):
        return cx.call(Const(function), *operands, **options)


def _det(cx: Context, a: Value) -> Value:
    matrix = with_short_lengths(cx, a, "np.linalg.det()")
    is_small = len(matrix.shape) == 2 and shapes.is_constant(matrix.shape)
    if is_small and matrix.shape in ((1, 1), (2, 2), (3, 3)) and _kinds(cx, a) == {"f"}:
        return cx.call(Const(_expanded_det), matrix)
    is_small = is_small and shapes.is_small(matrix.shape[:1])
    return _linear_algebra(np.linalg.det, [_SMALL_DET if is_small else _DET], cx, matrix)


def _eigh(cx: Context, a: Value, UPLO: Value = _LOWER) -> Value:
    return _linear_algebra(np.linalg.eigh, _EIGH, cx, a, UPLO=UPLO)


def _svd(cx: Context, a: Value, full_matrices: Value = _TRUE, compute_uv: Value = _TRUE) -> Value:
    shape = results.as_array(cx, a, "np.linalg.svd()").shape
    has_vectors = flag(cx, compute_uv, "compute_uv")
    is_square = shapes.is_same(shape[0], shape[-1])
    if has_vectors and not is_square and flag(cx, full_matrices, "full_matrices"):
        raise cx.error(
            "the full vectors of a matrix that is not square have no derivative",
            "pass full_matrices=False",
        )
    found = _linear_algebra(_thin_svd, _SVD, cx, a)
    return found if has_vectors else _item(found, 1)


def _pseudo_inverse(cx: Context, matrix: Value, cutoff: Value) -> Value:
    function = decompositions.pseudo_inverse
    return _linear_algebra(function, _PSEUDO_INVERSE, cx, matrix, cutoff=cutoff)


def _qr(cx: Context, /, *args: Value, **options: Value) -> Value:
    return cx.call(Const(decompositions.reflected_qr), *args, **options, skips=Const(False))


def _item(value: Value, position: int) -> Value:
    assert isinstance(value, Tup)
    return value.items[position]


_HANDLERS: dict[int, Callable[..., Value]] = {
    id(np.linalg.det): _det,
    id(np.linalg.slogdet): partial(_linear_algebra, np.linalg.slogdet, [_SLOGDET]),
    id(np.linalg.inv): partial(_linear_algebra, np.linalg.inv, [_INV]),
    id(np.linalg.solve): partial(_linear_algebra, np.linalg.solve, [_SOLVE]),
    id(np.linalg.eigh): _eigh,
    id(np.linalg.eigvalsh): lambda cx, /, *args, **options: _item(_eigh(cx, *args, **options), 0),
    id(np.linalg.svd): _svd,
    id(np.linalg.svdvals): lambda cx, x, /: _svd(cx, x, compute_uv=Const(False)),
    id(np.linalg.qr): _qr,
    id(decompositions.pseudo_inverse): _pseudo_inverse,
    id(decompositions.least_squares): lambda cx, /, *args: cx.call(Const(_least_squares), *args),
}


def handler_of(cx: Context, callable_: object) -> Callable[..., Value] | None:
    return _HANDLERS.get(id(callable_)) if cx.derivatives and not cx.is_in_rule else None
