"""NumPy's functions inside `@jit`, each held to NumPy on seeded random arguments.

A *row* is a function that makes several calls and returns all their results, as compiling is what
takes the time. Its parameters name its arguments, which `draw` makes afresh for each seed.
"""

import ast
import builtins
import cmath
import importlib
import inspect
import math
import operator
import runpy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from cthreads.gpu import simulate
from tests.functions.agreement import agrees

pytestmark = [
    pytest.mark.needs("float64", "int64"),
    pytest.mark.filterwarnings("ignore:Mean of empty|Degrees of freedom|All-NaN:RuntimeWarning"),
]
SEEDS = range(2)
ROWS, SLOW, SIMULATED = [], [], []


def row(function):
    ROWS.append(function)
    return function


def slow_row(function):
    """It runs only with --thorough."""
    SLOW.append(function)
    return row(function)


def simulated_row(function):
    """It runs in the interpreter, and on the device only with --thorough."""
    SIMULATED.append(function)
    return slow_row(function)


def draw(rng):
    """Arguments by name. The lengths vary, but keep their order, so that one program serves."""
    p, q, r = (int(rng.integers(low, low + 3)) for low in (5, 8, 11))
    normal = rng.standard_normal
    return {
        "p": p,
        "q": q,
        "r": r,
        "s": float(rng.uniform(1, 2)),
        "x": normal(p),
        "y": normal(q).astype(np.float32),
        "z": normal(q) + 1j * normal(q),
        "k": rng.integers(-9, 9, p, np.int32),
        "a": normal((p, q)),
        "b": normal((q, r)),
        "square": normal((q, q)),
        "cube": normal((p, q, r)),
        "u": rng.uniform(0.1, 0.9, p),
        "gaps": np.where(rng.random((p, q)) < 0.3 + (np.arange(q) == 2), np.nan, normal((p, q))),
        "long": normal(3 * r),
        "tall": normal((3 * r, 2 * q + 1)),
    }


# Shapes, creation and products


@row
def reshapes(a, z, cube, p, q, r):
    split = np.reshape(cube, (p, q, 1, r))[:, ::2], a[:, ::2].reshape(p, 1, -1)
    merged = cube.reshape(-1, r).reshape(q, -1), cube[1:].ravel(), a.ravel("C")
    copied = a.T.reshape(-1), a.reshape(q, p, order="F"), cube[:, 1:].ravel(), a.flatten("F")
    return split, merged, copied, (a.T * 2).ravel(), z.imag.ravel(), np.ascontiguousarray(a.T)


@row
def writes_through_reshapes(a, cube, x, p, r):
    a.reshape(-1)[::3] = 1
    cube[1:].reshape(-1, r)[2] = 2
    cube.T.reshape(r, 1, -1, p)[0] += 3
    copies = a.T.reshape(-1), x[::2].ravel(), a.reshape(-1, copy=True)
    view = np.ascontiguousarray(a).ravel()
    copies[0][:] += 4
    a[0], x[0] = 5, 6
    return copies, view[:4] + 0


@row
def moved_axes(x, a, cube, q):
    moved = cube.swapaxes(0, -1), np.moveaxis(cube, (0, 1), (-1, 0)), np.transpose(cube, (1, 0, 2))
    single = np.expand_dims(a, (0, -1)), a[None, :, None].squeeze(), np.squeeze(a[:1], 0)
    turned = np.flip(cube, (0, 2)), np.flipud(a), np.fliplr(a), np.rot90(cube, -1, (2, 0))
    parts = np.array_split(a, 3, axis=1), np.split(x, [1, -2]), np.split(x[:4], 2)
    wider = np.atleast_1d(x), np.atleast_2d(x, a), np.broadcast_to(x, (q, len(x)))
    return moved, single, turned, parts, wider


@row
def spaced_numbers(x, y, z, s, p):
    plain = np.linspace(s, 3, p), np.linspace(0, s, p, endpoint=False, retstep=True)
    typed = np.linspace(y[0], 2, p), np.linspace(-9, 9, p, dtype=int), np.linspace(z[0], 1)
    few = np.linspace(s, 3, 1), float(np.linspace(s, 3, 1, retstep=True)[1]), np.linspace(s, 3, 0)
    return plain, typed, few, np.linspace(x, s, 7, axis=-1), np.logspace(0, s, p, base=2)


@row
def grids(x, k, s, p, q):
    i, j = np.ogrid[:p, 1:q:2]
    dense = np.mgrid[0:p, -q:q:3], np.mgrid[0:1:5j, 0:s:0.25], np.mgrid[2:p], np.indices((p, q))
    meshes = np.meshgrid(x, k[1:]), np.meshgrid(x, k, indexing="ij", sparse=True)
    return i * j, dense, meshes, np.fromfunction(lambda i, j: i / (j + 1), (p, q))


@row
def triangles(k, a, cube, p, q):
    made = np.eye(p, q, 1, int), np.identity(p), np.tri(p, q, -1), np.diag(k, p - q)
    cut = np.tril(cube, p - 4), np.triu(a > 0, k=1), np.triu(k), np.diagflat(a[:2, :2], 1)
    return made, cut, np.diag(a, q - p), cube.diagonal(-1, 2, 0), np.trace(cube, 1, 1, 2)


@row
def repeats(x, k, a, cube, s, p):
    repeated = np.repeat(a, 3), a.repeat(p, axis=-1), np.repeat(s, p), np.repeat(x, 0)
    tiled = np.tile(k, 2), np.tile(a, (2, 1, p))
    return (
        repeated,
        a.repeat(k % 3, 0),
        tiled,
        np.roll(a, p + 2),
        np.roll(cube, (1, -p, 2), (0, 2, 0)),
    )


@row
def pads(x, k, a, s, r):
    constant = np.pad(k, 2), np.pad(a, ((1, 2), (0, 3)), constant_values=((s, 2), (3, 4)))
    bounced = (
        np.pad(x, (r, 2 * r), "reflect"),
        np.pad(x, r, "symmetric"),
        np.pad(x[:1], 3, "reflect"),
    )
    return constant, bounced, np.pad(a, (2, 1), mode="edge"), np.pad(a, r, mode="wrap")


@row
def joins(x, y, z, k, a, square, s):
    flat = np.concatenate((y, x[:0], k, z)), np.concatenate([a, k], axis=None), np.append(k, s)
    rows = np.vstack((a, y, square)), np.hstack((a, x[:, None])), np.column_stack((k, a))
    stacks = np.stack((a, -a), axis=-1), np.stack([x, k], dtype=np.float32), np.dstack((x, k))
    return flat, rows, stacks, np.stack((s, 2))


@row
def products(x, y, k, a, b, cube):
    outers = np.outer(x, y), np.subtract.outer(k, a), np.less.outer(x, 0), np.kron(x, y)
    return (
        outers,
        a @ b,
        cube @ b.T,
        cube[:, :, None] @ b.T,
        np.tensordot(cube, a, ([1, 0], [1, 0])),
    )


@row
def einsums(x, y, z, k, a, b, square, cube, s):
    np.einsum("ii->i", square)[:] += 1
    alone = np.einsum("ii", square), np.einsum("ji", a), np.einsum("i->", k)
    pairs = (
        np.einsum("...jk,jk->k...", cube, b),
        np.einsum("ij,jk->ki", a, b),
        np.einsum("i,j", k, y),
        np.einsum(",i", s, y),
    )
    return (
        alone,
        pairs,
        np.einsum("i,ij,jk,j->k", x, a, b, z),
        np.einsum("ij,ij->i", a > 1, a[:1] > 0),
    )


@row
def lists(x, a, cube):
    lengths, key = list(cube.shape), [slice(None)] * cube.ndim
    lengths[-1], key[1] = 1, slice(1, None)
    lengths[0] *= 1
    made = list(x), list(range(a.ndim)), list(v for v in x if v > 0), x.tolist()
    return made, cube.sum(-1).reshape(lengths), cube[tuple(key)], np.stack(list(a))


# Selection and statistics


@row
def compaction(a, x):
    return a[a > 0] * 2, a[x > 0, 1:], np.where(a > 9), np.argwhere(x)


@row
def assignment_by_index(a, x, k):
    np.add.at(a, (k % 3, k % 2), x)
    np.maximum.at(x, k % 4, 0.5)
    a[:, a[0] > 0] = 1
    x[k % 3] += k
    np.put(x, [7, -9], 5, mode="wrap")


@row
def taking(a, k):
    lines = np.take_along_axis(a, k[:, None] % 5, 1)
    np.put_along_axis(a, k[:, None] % 5, 0.5, 1)
    return np.compress(k > 0, a, 0), np.take(a, k), a.take(k, 1, mode="clip"), lines


@row
def sorting(a, x, k):
    order = k.argsort(kind="stable")
    return order, np.searchsorted(k, k, "right", order), np.digitize(x, [1, 0, -1], True)


@row
def order_statistics(k):
    return np.unique(k, True, True, True), np.median(k)


@row
def differences(a, k):
    sums = np.cumsum(a, 1), k.cumsum(dtype=np.int8)
    return sums, np.diff(a, 2, 0), np.diff(k > 0), np.diff(k, prepend=0), np.ptp(a, 1)


@row
def histograms(a, x, k, p):
    weighted = np.histogram(k, [-9, 0, 9.5], weights=x * x, density=True)
    return np.histogram(a, p), weighted, np.bincount(k + 9, minlength=3)


@row
def covariances(a, z, y):
    return np.cov(a, aweights=abs(y)), np.corrcoef(z, y), a.std(0, ddof=1, keepdims=True)


# The functions of numbers


@slow_row
def trigonometric_ufuncs(u, x):
    plain = np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.sinh, np.cosh, np.tanh
    others = np.arcsinh, np.arctanh, np.deg2rad, np.rad2deg, np.degrees, np.radians, np.sinc
    return np.stack(tuple(f(u) for f in plain + others)), np.arccosh(1 + u), np.arctan2(u, x)


@slow_row
def exponential_ufuncs(u, x):
    single = np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.sqrt, np.cbrt
    paired = np.power, np.hypot, np.logaddexp
    return np.stack(tuple(f(u) for f in single)), np.stack(tuple(f(u, x) for f in paired))


@slow_row
def rounding_ufuncs(x, u, k):
    single = np.floor, np.ceil, np.trunc, np.rint, np.round, np.around, np.sign, np.abs, np.fabs
    single += np.negative, np.positive, np.square, np.reciprocal
    parts = np.modf(x), np.frexp(x), np.ldexp(x, k), np.divmod(x, u), x.round(1), x.clip(0, 1)
    return np.stack(tuple(f(x) for f in single)), parts, np.clip(x, -u, u)


@slow_row
def arithmetic_ufuncs(x, u, z, a):
    paired = np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.mod, np.fmod
    paired += np.maximum, np.minimum, np.fmax, np.fmin, np.copysign, np.heaviside, np.nextafter
    parts = np.real(z), np.imag(z), np.angle(z), np.conj(z), z.conjugate() + z.conj(), z.real
    return np.stack(tuple(f(x, u) for f in paired)), parts, np.matmul(x, a)


@simulated_row
def logical_ufuncs(x, k):
    odd, n = x / (k % 3 - 1) * (k % 2), k[::-1]
    tests = np.isnan, np.isinf, np.isfinite, np.isposinf, np.isneginf, np.logical_not
    orders = np.equal, np.not_equal, np.less_equal, np.greater, np.greater_equal, np.isclose
    orders += np.logical_and, np.logical_or, np.logical_xor
    bits = np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.left_shift, np.right_shift
    return (
        np.stack(tuple(f(odd) for f in tests)),
        np.stack(tuple(f(k, n) for f in orders)),
        np.stack(tuple(f(k, n % 5) for f in (*bits, np.gcd, np.lcm))),
        np.invert(k),
        np.signbit(x),
    )


@simulated_row
def options_of_ufuncs(x, y, k):
    quotients = np.divide(1, k, out=np.zeros_like(x), where=k != 0)
    np.sqrt(x, x, where=x > 0)
    return quotients, np.multiply(k, 2, dtype=float), np.float64(y), np.exp(range(3))


@slow_row
def real_math(s, p, q):
    single = math.sin, math.cos, math.tan, math.asin, math.acos, math.atan, math.sinh, math.cosh
    single += math.tanh, math.asinh, math.atanh, math.exp, math.exp2, math.expm1, math.log
    single += math.log2, math.log10, math.log1p, math.sqrt, math.cbrt, math.erf, math.erfc
    single += math.gamma, math.lgamma, math.degrees, math.radians, math.fabs, math.ulp
    single += math.floor, math.ceil, math.trunc, math.modf, math.frexp
    single += math.isnan, math.isinf, math.isfinite
    paired = math.atan2, math.hypot, math.pow, math.fmod, math.remainder, math.copysign
    paired += math.nextafter, math.isclose
    whole = math.gcd(p, q), math.lcm(p, q), math.comb(q, p), math.perm(q, 2), math.factorial(p)
    others = (
        math.acosh(s),
        math.ldexp(s, p),
        math.isqrt(q),
        math.prod((s, p)),
        math.dist((s,), (p,)),
    )
    return tuple(f(s / 2) for f in single), tuple(f(s, 0.3) for f in paired), whole, others


@slow_row
def complex_math(z, s):
    single = cmath.sin, cmath.cos, cmath.tan, cmath.asin, cmath.acos, cmath.atan, cmath.sinh
    single += cmath.cosh, cmath.tanh, cmath.asinh, cmath.acosh, cmath.atanh, cmath.exp, cmath.log
    single += cmath.log10, cmath.sqrt, cmath.phase, cmath.polar
    single += cmath.isnan, cmath.isinf, cmath.isfinite
    return tuple(f(complex(z[0])) for f in single), cmath.rect(s, 2), cmath.isclose(z[0], z[1])


@slow_row
def operators(k, x, p):
    numeric = operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod
    numeric += operator.pow, operator.and_, operator.or_, operator.xor
    numeric += operator.lshift, operator.rshift
    orders = operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge
    single = operator.neg, operator.pos, operator.invert
    return (
        np.stack(tuple(f(k, p) for f in numeric) + tuple(f(k) for f in single)),
        np.stack(tuple(f(k, p) for f in orders)),
        operator.truediv(k, p),
        operator.matmul(k, x),
    )


class Interval(NamedTuple):
    low: float
    high: float

    def width(self):
        return self.high - self.low


class Margin(Interval):
    def width(self):
        return 2 * super().width()


@slow_row
def python_builtins(x, k, s, p):
    if p < 0:
        print(p)
    total = 0.0
    for i, (value, count) in enumerate(zip(x, reversed(k), strict=True)):
        total += i * float(value) * int(count)
    numbers = abs(-s), divmod(s, 0.3), pow(s, p), round(s), bool(p), min(s, p / 4), max(x)
    tests = all(v > -2 for v in x), any(v > 1 for v in x), isinstance(s, float), type(p) is int
    return (
        total,
        numbers,
        tests,
        sum(x[slice(p - 2)]),
        tuple(map(abs, (s, -p))),
        Margin(s, 3).width(),
    )


# Making arrays, and asking about them


@simulated_row
def creation(x, k, a, s, p, q):
    made = np.zeros((p, q), order="F"), np.ones(p, bool), np.full((q, p), x, order="F")
    alike = np.zeros_like(k), np.ones_like(a, shape=p), np.full_like(k, s), np.copy(a), a.copy()
    blank = np.empty(p), np.empty_like(k, float), np.ndarray((p,))
    for each in blank:
        each.fill(s)
    k.astype(np.int32, copy=False)[0] = np.asanyarray(k)[1] + np.asarray([1, 2])[0]
    converted = np.array(k, float, ndmin=2), np.array(s, ndmin=1), np.array(range(1, p, 2))
    return made, alike, blank, converted, np.arange(s, p, 0.5), np.geomspace(-s, -9, p)


@simulated_row
def forms(y, z, k, a, s):
    shapes = np.shape(a), np.ndim(s), np.size(a), np.size(a, 1), a.ndim, a.size, a.shape
    kinds = (
        callable(np.sin),
        np.isscalar(s),
        np.iscomplexobj(z),
        np.isrealobj(z),
        np.can_cast(k.dtype, y.dtype),
    )
    dtypes = np.result_type(y, s), np.result_type(k, s), np.promote_types(np.dtype("i2"), y.dtype)
    limits = np.finfo(y.dtype).eps, np.iinfo(k.dtype).max, np.issubdtype(k.dtype, np.integer)
    return shapes, kinds, tuple(each.type(1) for each in dtypes), limits, a.item(3), k[:1].item()


@simulated_row
def assembling(x, y, k, a, s, p):
    joined = np.r_[s, y, 2], np.r_[k, 1:p], np.r_[0:1:4j], np.c_[x, a, k], a[np.s_[1:, ::2]]
    blocks = np.block([[a, x[:, None]], [y, s]]), np.block([k, 1]), np.resize(k, (3, p))
    parts = np.hsplit(a, [2]), np.vsplit(a, [1]), np.broadcast_arrays(x[:, None], y)
    return (
        joined,
        blocks,
        parts,
        a.mT,
        a.transpose(),
        np.ravel(a),
        np.swapaxes(a, 0, 1),
        np.matrix_transpose(a),
        a[np.index_exp[1]],
    )


@simulated_row
def windows(x, a, p):
    boxes = sliding_window_view(a, (2, 3)).sum((2, 3)), sliding_window_view(a, p - 2, 1) + 0
    x[1:-1] = sliding_window_view(x, 3).mean(1)
    return boxes


@simulated_row
def indices(k, a, p, q):
    flat = np.unravel_index(k + 9, (p, q)), np.unravel_index(a.argmax(), a.shape, "F")
    merged = np.ravel_multi_index((k, k), (p, q), ("wrap", "clip"))
    diagonals = np.diag_indices(p, 3), np.diag_indices_from(a[:, :p])
    return flat, merged, diagonals, a[np.ix_([0, 2], k % 4)], a[range(p), k % 3], a.flat[k]


@slow_row
def triangles_of_indices(a, p, q):
    made = np.tril_indices(p, -1, q), np.triu_indices(p, 1)
    return made, np.tril_indices_from(a), np.triu_indices_from(a, 2)


@simulated_row
def writing(a, b, square, x, k):
    np.fill_diagonal(a, np.inf)
    np.fill_diagonal(b.T, [1, 2], wrap=True)
    np.copyto(square, 3, where=square > 0)
    np.putmask(x, k > 0, [7, 8])
    k.put([0, 1], [5])
    for i, j in np.ndindex(2, 3):
        square[i, j] = i - j


@slow_row
def deleting_and_inserting(x, k, a, p):
    deleted = np.delete(a, -p, 1), np.delete(x, k % 3), np.delete(a, slice(1, p, 2))
    one_place = np.insert(k, p, 2.5), np.insert(a, 1, x, 1), np.insert(x, -1, [1, 2])
    return deleted, one_place, np.insert(a, k % 4 - 1, x[:, None], 0)


@simulated_row
def cases(x, y, k, gaps, s):
    chosen = np.select([x < -1, x < 1], [k, s], -1), np.choose(k, (x, 2, k), mode="wrap")
    pieces = np.piecewise(y, [y < -1, y > 0], [np.negative, lambda v: v * v, 3])
    finite = np.nan_to_num(gaps / (gaps < 1), neginf=-9), np.nan_to_num(k), np.nan_to_num(s)
    equal = np.array_equal(x, y), np.array_equal(gaps, gaps), np.array_equal(gaps, gaps, True)
    return chosen, pieces, finite, equal, np.allclose(gaps, gaps + 1e-9, equal_nan=True)


@np.vectorize
def ramp(value, slope):
    return value * slope if value > 0 else 0.0


@simulated_row
def applying(x, k, a, cube, s):
    lines = np.apply_along_axis(np.ptp, 0, a), np.apply_along_axis(lambda v: v[:2] * s, 1, cube)
    return lines, ramp(a, x[:, None]), np.vectorize(lambda n: n // 2, otypes=[float])(k)


@simulated_row
def less_common_spellings(x, z, k, a, p):
    made = (
        np.arange(1, p, step=2),
        np.arange(stop=p),
        np.array([]),
        np.fromiter((2 * v for v in k), float),
    )
    copied = a.T.copy(order="C").ravel(), a.copy("F"), np.atleast_3d(x), np.atleast_3d(a)
    bounded = x.clip(min=0), x.clip(0), np.clip(x, a_max=1, a_min=None), k.sum(0, np.int8)
    tests = np.isreal(z * (z.real > 0)), np.iscomplex(z), np.iscomplex(x)
    products = np.vecdot(z, a), np.linalg.vecdot(a, x[:, None], axis=0)
    return made, copied, bounded, tests, products, np.ediff1d(k, 1, [2, 3]), np.polyder(k, 2)


# Reductions


@slow_row
def reductions(a, k, cube):
    plain = np.sum(cube, (0, 2)), np.prod(k), np.mean(a, 0), np.min(a, 1), np.max(cube), np.amin(k)
    places = np.argmin(a, 0), np.argmax(a), a.argmin(1, keepdims=True), np.count_nonzero(k)
    methods = a.sum(0), a.prod(1), a.mean(), a.min(), a.max(0), a.var(1), a.trace(), np.amax(a, 0)
    tests = np.all(a > -1, 0), np.any(a > 1), (k > 0).all(), k.any()
    return plain, places, methods, tests, np.var(cube, (0, 1), ddof=1), np.std(k)


@simulated_row
def options_of_reductions(a, x, k):
    totals = a.sum(1, where=a > 0, initial=2), np.prod(k, where=k > 0), a.mean(0, where=a > 0)
    extremes = np.max(a, 0, where=a < 0, initial=-3, keepdims=True), k[:0].min(initial=4)
    return totals, extremes, np.all(a < 1, 1, where=a > 0), np.sum(a, 1, out=x)


@slow_row
def folds(a, x, k, cube):
    reduced = np.add.reduce(a), np.maximum.reduce(cube, (0, 1)), np.subtract.reduce(a, 1)
    others = np.logaddexp.reduce(a, None, keepdims=True), np.gcd.reduce(k), np.hypot.reduce(x[:0])
    running = np.maximum.accumulate(a), np.add.accumulate(k), np.bitwise_xor.accumulate(k)
    products = np.cumprod(a, 1), k.cumprod(), np.add.reduceat(a, [0, 3, 1], 1)
    return reduced, others, running, products


@slow_row
def long_folds(long):
    return np.minimum.accumulate(long), np.cumprod(long), np.logaddexp.reduce(long)


@simulated_row
def averages(a, y, k, u, cube):
    weighted = (
        np.average(a, 0, u, True),
        np.average(k, weights=k * k + 1),
        np.average(y, returned=True),
    )
    return weighted, np.average(cube, (1, 0), abs(a.T), keepdims=True)


@slow_row
def skipping_nans(gaps, k):
    totals = np.nansum(gaps, 0), np.nanprod(gaps), np.nancumsum(gaps, 1), np.nancumprod(gaps, 0)
    moments = np.nanmean(gaps, 0), np.nanvar(gaps, 0, ddof=2), np.nanstd(gaps), np.nanmean(k)
    extremes = np.nanmin(gaps, 0), np.nanmax(gaps), np.nanmax(k), np.nanargmin(gaps)
    return totals, moments, extremes, np.nanargmax(gaps.T[1:5], keepdims=True)


# Orders and sets


@slow_row
def quantiles(a, y, k, gaps, cube, s):
    linear = np.percentile(a, [0, 35, 100], 1), np.quantile(y, s - 1), np.percentile(k, 50)
    kept = np.quantile(cube, [[0.2], [0.7]], (0, 2), keepdims=True), np.median(cube, (2, 1))
    skipped = np.nanmedian(gaps, 0), np.nanquantile(gaps, 0.3, 0), np.nanpercentile(gaps, [5, 60])
    return linear, kept, skipped, np.quantile(gaps, 0.5, 1), np.median(gaps, keepdims=True)


@row
def methods_of_quantiles(k):
    methods = "lower", "higher", "nearest", "midpoint", "inverted_cdf", "hazen", "median_unbiased"
    return tuple(np.quantile(k, [0, 0.1, 0.5, 0.63, 1], method=each) for each in methods)


@slow_row
def partitions(x, k):
    """Only the element at the index has a certain place."""
    ranks = np.partition(x, 2)[2], np.argpartition(x, -1)[-1], x.argpartition(1)[1]
    order = np.lexsort((x, k % 2)), np.argsort(x), np.sort(k)
    x.sort()
    return ranks, order, x.searchsorted(0.5)


@slow_row
def sets(k, r):
    others = np.arange(-r, 2 * r, dtype=np.int32) // 2 * 3
    members = np.isin(k, [1, -2, 3]), np.isin(k, others, invert=True), bool(np.isin(k[0], k))
    combined = np.union1d(k, others), np.intersect1d(k, others), np.setdiff1d(k, others)
    rows = np.unique(np.stack((k % 2, k % 3), 1), True, True, True, axis=0)
    return members, combined, np.setxor1d(k, others), rows


@slow_row
def finding(a, k):
    return np.nonzero(a > 1), k.nonzero(), np.flatnonzero(a > 0), np.extract(a < 0, a)


@slow_row
def histograms_of_several_axes(a, x, u, p):
    plane = np.histogram2d(x, u, (3, p), weights=u), np.histogram2d(x, u, [-1, 0, 0.5, 1])
    space = np.histogramdd(a[:, :3], 2, [(-3, 3), None, (-9, 9)], density=True)
    return plane, space, np.histogram_bin_edges(x, 4)


# Sampled curves


@slow_row
def interpolation(x, z, a, u, s):
    knots = np.cumsum(u) - 1
    plain = np.interp(a, knots, x), np.interp(s, knots, x, right=9), np.interp(knots, knots, x)
    return plain, np.interp(x, [0, 1, 2], z[:3], 5), np.interp(a, u, x, period=0.7)


@slow_row
def filters(x, y, z, k):
    smoothed = np.convolve(k, [1, 2]), np.convolve(x, y, "same"), np.convolve(y, x, "valid")
    matched = np.correlate(z, x), np.correlate(x[:4], z, "same"), np.correlate(z, z[:4], "same")
    return smoothed, matched, np.correlate(k, z, "full")


@slow_row
def calculus(x, y, k, a, u, s):
    slopes = np.gradient(a), np.gradient(y, s, edge_order=2), np.gradient(k)
    uneven = np.gradient(a, np.cumsum(u), axis=0, edge_order=2), np.gradient(x, np.cumsum(u))
    areas = np.trapezoid(y, dx=s), np.trapezoid(a, u, axis=0), np.trapezoid(a, a * a)
    return slopes, uneven, areas, np.unwrap(4 * a, axis=0), np.unwrap(k, period=4)


@simulated_row
def frequencies(a, s, p, q):
    tapers = np.hanning(p), np.hamming(q), np.blackman(p), np.bartlett(q), np.hanning(1)
    shifted = np.fft.fftshift(a), np.fft.ifftshift(a, 1), np.fft.ifftshift(a[1:], 0)
    return tapers, np.fft.fftfreq(p, s), np.fft.fftfreq(p + 1), np.fft.rfftfreq(q, s), shifted


@slow_row
def transforms(a):
    x = a[:4, :4]
    lines = np.fft.fft(x), np.fft.ifft(x, axis=0), np.fft.rfft(x, 8), np.fft.irfft(x, 4)
    planes = np.fft.fft2(x), np.fft.ifft2(x), np.fft.rfft2(x), np.fft.irfft2(x, (4, 4))
    whole = np.fft.fftn(x), np.fft.ifftn(x, norm="ortho"), np.fft.rfftn(x)
    return lines, planes, whole, np.fft.irfftn(x, (4, 4), (0, 1))


@simulated_row
def polynomials(x, y, k, a, s):
    values = np.polyval(x, a), np.polyval([1, 2, 3], k), np.polyval(y, s)
    return values, np.vander(k, 3), np.vander(x, increasing=True)


# Linear algebra. A singular vector or an eigenvector has no certain sign, so rows use none alone.


@slow_row
def vector_products(x, k, z, a, b):
    inner = np.dot(a, b), x.dot(a), np.inner(x, k), np.vdot(z, z), np.cross(a[:, :3], x[:3])
    return inner, np.linalg.norm(a, axis=1), np.linalg.multi_dot((x, a, b)), np.diagonal(a)


@slow_row
def small_matrices(square, y):
    m = square[:2, :2]
    values = np.linalg.eigvalsh(m), np.linalg.eigh(m)[0], np.linalg.svdvals(m), np.linalg.svd(m).S
    return values, np.linalg.det(m), np.linalg.inv(m), np.linalg.solve(m, y[:2])


@slow_row
def systems(tall, long):
    gram = tall.T @ tall
    return np.linalg.cholesky(gram), np.linalg.inv(gram), np.linalg.solve(gram, long @ tall)


@slow_row
def determinants(cube, square, z, k, p):
    stack, integers = np.linalg.det(cube[:, :4, :4]), np.linalg.matrix_power(np.outer(k, k) % 3, p)
    singular = np.linalg.slogdet(square * (np.arange(len(square)) != 2))
    return stack, integers, tuple(np.linalg.slogdet(square + z)), tuple(singular)


@slow_row
def qr(a, z):
    return tuple(np.linalg.qr(a.T, "complete")), tuple(np.linalg.qr(a * z)), np.linalg.qr(a, "r")


@slow_row
def singular_values(a, z):
    u, values, vh = np.linalg.svd(a + z)
    return values, (u * values) @ vh[: len(u)], vh @ vh.T.conj()


@slow_row
def eigenvalues(square, z):
    values, vectors = np.linalg.eigh(square * z, "U")
    return values, abs(vectors), (vectors * values) @ vectors.T.conj()


@slow_row
def least_squares(tall, long):
    return np.linalg.lstsq(tall, long)


@slow_row
def deficient_ranks(tall):
    twice = np.hstack((tall[:, :3], tall[:, :3]))
    return np.linalg.pinv(twice, 1e-10), np.linalg.matrix_rank(twice), np.linalg.cond(tall)


@slow_row
def fits(x, u, k):
    return np.polyfit(x, k, 2, w=u)


# The tests, which must follow all rows


def check(function, run=None):
    for seed in SEEDS:
        arguments = draw(np.random.default_rng(seed))
        names = inspect.signature(function).parameters
        agrees(function, *(arguments[name] for name in names), run=run)


@pytest.mark.parametrize(
    "function",
    [pytest.param(f, marks=[pytest.mark.thorough] if f in SLOW else []) for f in ROWS],
    ids=lambda function: function.__name__,
)
def test_a_row_agrees_with_numpy(function):
    check(function)


@pytest.mark.parametrize("function", SIMULATED, ids=lambda function: function.__name__)
def test_a_row_agrees_with_numpy_in_the_interpreter(function):
    check(function, simulate)


def mentions(definitions):
    """The ids of the globals that some source names, and the other attributes that it asks for."""
    objects, of_ufuncs, of_arrays = set(), set(), set()
    scope = vars(builtins) | globals()

    def resolved(node):
        if isinstance(node, ast.Attribute):
            return getattr(resolved(node.value) or object(), node.attr, None)
        return scope.get(node.id) if isinstance(node, ast.Name) else None

    for definition in definitions:
        for node in ast.walk(ast.parse(inspect.getsource(definition))):
            objects.add(id(resolved(node)))
            if isinstance(node, ast.Attribute) and not inspect.ismodule(
                owner := resolved(node.value)
            ):
                (of_ufuncs if isinstance(owner, np.ufunc) else of_arrays).add(node.attr)
    return objects, of_ufuncs, of_arrays


def names_without_a_row(rows):
    """Of the table in the manual. Two names of one function need only one row."""
    script = Path(__file__).parents[2] / "scripts" / "list_vocabulary.py"
    objects, of_ufuncs, of_arrays = mentions([*rows, Margin])
    missing = []
    for title, names in runpy.run_path(str(script))["sections"]().items():
        if title.startswith("A"):
            missing += set(names) - (of_ufuncs if "ufunc" in title else of_arrays)
            continue
        path = title.split("`")[1].replace("np", "numpy") if "`" in title else "builtins"
        module = importlib.import_module(path)
        missing += [f"{path}.{name}" for name in names if id(getattr(module, name)) not in objects]
    return sorted(missing)


def test_every_name_in_the_table_has_a_row():
    assert names_without_a_row(ROWS) == []
    assert names_without_a_row(f for f in ROWS if f is not fits) == ["numpy.polyfit"]
