import numpy as np
import pytest

from cthreads.lattice import join_parity, split_parity


def test_a_site_goes_to_its_parity_and_half_its_time():
    f = np.random.default_rng(0).random((3, 2, 4, 6, 4))
    halves = split_parity(f)
    assert halves.shape == (2, 3, 2, 4, 6, 2)
    for c, x, y, z, t in np.ndindex(f.shape):
        assert halves[(x + y + z + t) % 2, c, x, y, z, t // 2] == f[c, x, y, z, t]
    np.testing.assert_array_equal(join_parity(halves), f)


@pytest.mark.parametrize(
    ("function", "shape", "cause"),
    [
        (split_parity, (2, 3, 2, 2), "Y = 3"),
        (split_parity, (2, 2, 2), "four integer extents"),
        (join_parity, (3, 2, 2, 2, 1), r"\[2, \.\.\."),
        (join_parity, (2, 2, 2, 5, 1), "Z = 5"),
    ],
)
def test_wrong_shapes_are_named(function, shape, cause):
    with pytest.raises(ValueError, match=cause):
        function(np.zeros(shape))
