"""Arrays in `@jit` where NumPy's meaning is easy to miss: copies, masks, and errors' timing."""

import numpy as np
import pytest

from cthreads import jit
from tests.functions.agreement import agrees, assert_same, raises_alike, refusal

pytestmark = pytest.mark.needs("float64", "int64")
rng = np.random.default_rng(0)
X, M = rng.standard_normal(50), rng.standard_normal((20, 30))


def test_ravel_and_reshape_copy_or_view_as_numpy_does():
    def flatten(m):
        transposed, cut, rows = m.T.reshape(-1), m[:, :10].ravel(), m[2:5].reshape(-1)
        transposed[0], cut[1], rows[2] = 5, 6, 7
        return transposed, cut, rows

    agrees(flatten, M.copy())


def test_a_reshape_that_may_be_a_view_is_refused_only_if_a_write_could_show_it():
    def read(m):
        return m.ravel()

    def write(m):
        m.ravel()[0] = 1

    compiled = jit(read)
    for layout in (M, np.asfortranarray(M)):
        assert_same(compiled(layout), M.ravel())
    assert "view or a copy" in refusal(write, np.asfortranarray(M)).reason


def test_a_name_holds_arrays_of_other_lengths_in_turn():
    def grow(u, v, first):
        chosen = u if first else v
        chosen[0] = 9
        for _ in range(3):
            u = np.concatenate((u[1:], v * 2))
        return u

    agrees(grow, X.copy(), X[:30].copy(), False)


def test_an_operator_updates_what_a_mask_selects():
    def masked(m):
        m[m < 0] = 0
        m[m > 1] *= 2

    agrees(masked, M.copy())


def test_a_bad_index_raises_even_if_its_element_is_never_used():
    def first(x, k):
        return x[k][0]

    assert type(raises_alike(first, X, np.r_[np.arange(30), 50])) is IndexError


def test_an_array_with_no_axes_is_a_number_that_can_be_written():
    def scale(factor, x):
        factor += 1
        return x * factor, np.sqrt(factor), factor.shape, factor

    agrees(scale, np.array(2.5), X)


def test_writing_a_read_only_argument_is_a_value_error():
    def write(x):
        x[0] = 1

    with pytest.raises(ValueError, match="read-only"):
        jit(write)(np.broadcast_to(X, X.shape))


@pytest.mark.parametrize(
    ("function", "named", "fix"),
    [
        (lambda x: sorted(x), "sorted", "np.sort()"),
        (lambda x: np.logaddexp2(x, x), "np.logaddexp2", "works is np.logaddexp()"),
        (lambda x: np.roots(x), "np.roots", "docs/vocabulary.md"),
        (lambda x: np.linalg.eig(x), "np.linalg.eig", "np.linalg.eigh()"),
        (lambda x: np.random.rand(3), "np.random.rand", "random.uniform(seed, i)"),
        (lambda x: [].append(x), "append", "comprehension"),
        (lambda x: {0: x}, "a dict", "np.zeros(size, dtype)"),
    ],
)
def test_what_is_unsupported_is_named_with_the_nearest_thing_that_works(function, named, fix):
    error = refusal(function, X)
    assert named in error.reason
    assert "a @jit function" in error.reason
    assert fix in error.fix


def test_a_view_stays_read_only_when_it_is_chosen_at_run_time():
    def written(x, c):
        y = np.broadcast_to(x, (5,)) if c else x + 1
        y += 1

    def replaced_first(x, rounds):
        y = np.broadcast_to(x, (2, 5))
        for _ in range(rounds):
            y = y * 2
            y[0] += 1
        return y.sum()

    assert "read-only" in refusal(written, np.ones(5), True).reason
    agrees(replaced_first, np.ones(5), 2)


def test_an_algorithm_takes_operands_that_cannot_be_written():
    def product(a, b):
        return a.T.reshape(80, 40) @ b

    fixed = np.eye(40)
    fixed.flags.writeable = False
    agrees(product, np.arange(3200.0).reshape(80, 40), fixed)
