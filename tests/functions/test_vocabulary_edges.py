"""NumPy's functions inside `@jit` on empty, degenerate and bad arguments."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from cthreads import jit
from cthreads.gpu import simulate
from tests.functions.agreement import agrees, refusal

pytestmark = pytest.mark.needs("float64", "int64")
X = np.array([0.5, -2, 3, 1, 0.25])
A = np.outer(X, X[:3]) + np.eye(5, 3)

MISTAKES = {
    "a grid that runs backward": lambda x, a: np.mgrid[len(x) : 0, 0:2],
    "weights that sum to zero": lambda x, a: np.average(x, weights=x * 0),
    "weights without an axis": lambda x, a: np.average(a, weights=x),
    "only NaNs": lambda x, a: np.nanargmax(x * np.nan),
    "an empty fold": lambda x, a: np.subtract.reduce(a[:0]),
    "a segment past the end": lambda x, a: np.add.reduceat(x, [0, 5]),
    "a flat index past the end": lambda x, a: np.unravel_index(a.size, a.shape),
    "an index past the end": lambda x, a: np.ravel_multi_index((1, 3), a.shape),
    "deleting past the end": lambda x, a: np.delete(x, 5),
    "inserting past the end": lambda x, a: np.insert(x, 6, 1),
    "a choice past the end": lambda x, a: np.choose(len(x), (x, x)),
    "a window too wide": lambda x, a: sliding_window_view(x, 6),
    "an empty filter": lambda x, a: np.convolve(x, x[:0]),
    "too few points for a slope": lambda x, a: np.gradient(x[:2], edge_order=2),
    "knots and values that differ": lambda x, a: np.interp(x, x, a[0]),
    "a determinant of no square": lambda x, a: np.linalg.slogdet(a),
    "a sequence through zero": lambda x, a: np.geomspace(0, x[0]),
    "several items": lambda x, a: x.item(),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_raises_what_numpy_raises(name):
    with pytest.raises(Exception) as expected:
        MISTAKES[name](X, A)
    with pytest.raises(expected.type):
        simulate(jit(MISTAKES[name]), X, A)


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x, a: np.quantile(x, 0.5, method="closest_observation"), "closest_observation"),
        (lambda x, a: np.percentile(x, 50, weights=x), "weights"),
        (lambda x, a: np.polyfit(x, x, 1, full=True), "full"),
        (lambda x, a: np.linalg.qr(a[None]), "not a stack"),
        (lambda x, a: np.sqrt(x, where=x > 0), "needs `out`"),
        (lambda x, a: np.add(x, x, dtype=int), "will not cast"),
        (lambda x, a: np.max(x, where=x > 0), "needs `initial`"),
        (lambda x, a: np.sin.reduce(x), "ufunc of two numbers"),
        (lambda x, a: np.r_["0,2", x], "string of options"),
        (lambda x, a: np.block([x, [x]]), "equally deep"),
        (lambda x, a: np.vectorize(lambda v: (v, v))(x), "one number"),
    ],
)
def test_what_is_not_supported_is_refused_on_the_users_line(function, named):
    error = refusal(function, X, A)
    assert named in error.reason
    assert not error.reason.startswith("_")


def with_a_second_name(x, a):
    lengths = [1, 2]
    same = lengths
    lengths[0] = 3
    return same


def inside_another_list(x, a):
    inner = [1, 2]
    outer = [0]
    outer[0] = inner
    inner[0] = 3
    return outer


def in_a_loop(x, a):
    lengths = [1, 2]
    for _ in x:
        lengths[0] += 1
    return lengths


@pytest.mark.parametrize("function", [with_a_second_name, inside_another_list, in_a_loop])
def test_a_change_to_a_short_list_that_would_be_lost_is_refused(function):
    assert "this list can be changed only" in refusal(function, X, A).reason


def test_asarray_takes_a_number_or_an_array_without_axes():
    def convert(number, boxed, x):
        t, single = np.asarray(number), np.asarray(number, np.float32)
        same = np.asarray(boxed)
        same += 1
        form = t.ndim, t.shape, t.size, isinstance(boxed, np.ndarray), np.ndim(boxed)
        return form, t * x.astype(np.float32), single * 2, np.interp(boxed, np.arange(5), x)

    agrees(convert, 1.5, np.array(0.25), X, run=simulate)
    assert "no axes" in refusal(lambda x: np.array(x[0]), X).reason


def test_isclose_of_nans_and_rounding_of_complex_numbers():
    def compare(x, z, flag):
        close = np.isclose(x, x, equal_nan=True), np.isclose(x, x[::-1], 0.1, 0, flag)
        return close, np.isclose(x[0], x[0], equal_nan=flag), np.round(z, 1), np.round(z[0])

    z = np.array([1.26 - 2.5j, complex(0.04, np.inf)], np.complex64)
    for flag in False, True:
        agrees(compare, np.array([np.nan, 1, np.nan, 2, 3]), z, flag, run=simulate)


@pytest.mark.filterwarnings("ignore:Mean of empty")
def test_statistics_of_no_elements():
    def statistics(x, a):
        return np.nanquantile(x, 0.5), np.nanpercentile(a, 9, 0), np.unique(a, axis=0)

    agrees(statistics, X[:0], A[:0])
    with pytest.raises(IndexError, match="no elements"):
        jit(lambda x: np.quantile(x, 0.5))(X[:0])


def test_a_mean_of_chosen_float16_does_not_overflow():
    agrees(lambda x: x.mean(where=x > 0), np.float16([60000, -1, 50000]), run=simulate)


SINGULAR = np.arange(1, 10, dtype=np.float32).reshape(3, 3)


@pytest.mark.parametrize("precision", [64, 32])
def test_the_rounding_of_float32_is_not_taken_for_a_singular_value(precision):
    agrees(lambda a: np.linalg.pinv(a), SINGULAR, run=simulate, precision=precision)


def test_a_tiny_matrix_is_decomposed_in_registers():
    """The simulator cannot sort, as the method for larger matrices must."""

    def values(a):
        return np.linalg.eigh(a).eigenvalues, np.linalg.svd(a).S, np.linalg.det(a)

    agrees(values, A[:2, :2], run=simulate)
    for dtype in np.float32, np.complex64, np.int64:
        agrees(lambda a: 1 / np.linalg.det(a), np.ones((2, 2), dtype), run=simulate)
        agrees(lambda a: np.linalg.det(a), SINGULAR[:2, :2].astype(dtype), run=simulate)
    with pytest.raises(np.linalg.LinAlgError):
        simulate(jit(lambda a: np.linalg.eigvalsh(a)), A[:3] * np.nan)


@pytest.mark.thorough
def test_least_squares_of_float32_keep_a_small_singular_value():
    def fit(a, b):
        return np.linalg.lstsq(a, b), np.linalg.cond(a), np.linalg.matrix_rank(a)

    years = np.linspace(2000, 2020, 500, dtype=np.float32)
    agrees(fit, np.column_stack((years, np.ones_like(years))), 3 * years + 2)


def test_empty_and_single_operands():
    def edges(x, a):
        none, one = x[:0], x[:1]
        grids = np.mgrid[len(x) : 0], np.ogrid[len(x) : 0, 0:2][0], np.mgrid[0:0, 0:2]
        folds = np.cumprod(a[:0], 0), np.nansum(none), np.isin(x, none), np.resize(none, 2)
        curves = np.interp(x, one, one), np.polyval(none, x), np.trapezoid(one), np.hanning(0)
        return grids, folds, curves, np.linalg.slogdet(a[:0, :0])[1], np.delete(one, 0)

    agrees(edges, X, A, run=simulate)


@pytest.mark.thorough
@pytest.mark.parametrize("scale", [0, 1e-200, 1, 1e200])
def test_decompositions_of_a_matrix_of_low_rank_at_any_scale(scale):
    @jit
    def decompose(a, square):
        u, values, vh = np.linalg.svd(a)
        return u, values, vh, *np.linalg.eigh(square)

    rng = np.random.default_rng(0)
    half = rng.standard_normal((21, 4))
    a, square = half @ rng.standard_normal((4, 18)), half @ half.T - np.eye(21)
    u, values, vh, eigenvalues, vectors = decompose(scale * a, scale * square)
    for got, expected in (
        (values, scale * np.linalg.svdvals(a)),
        (u[:, :18] * values @ vh, scale * a),
        (eigenvalues, scale * np.linalg.eigvalsh(square)),
        (vectors * eigenvalues @ vectors.T, scale * square),
    ):
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-12 * scale)
    for basis in u, vh, vectors:
        np.testing.assert_allclose(basis @ basis.T, np.eye(len(basis)), rtol=0, atol=1e-13)


@pytest.mark.thorough
def test_single_precision_keeps_its_dtypes():
    def statistics(x, a):
        fit = np.linalg.lstsq(a, x)[0], np.linalg.qr(a).R, np.linalg.slogdet(a[:3])[1]
        curves = np.gradient(x), np.unwrap(x), np.sinc(x), np.polyval(x, a), np.convolve(x, x)
        return fit, curves, np.nanmean(a, 0), np.nanvar(x), np.nanmax(x), np.average(a, 0, x)

    agrees(statistics, X.astype(np.float32), A.astype(np.float32))
