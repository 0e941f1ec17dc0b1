"""The gallery's pictures are those that the examples' kernels draw today."""

import numpy as np
import pytest
from PIL import Image

from scripts import draw_gallery


def coarse(path):
    """Blocks of 20 pixels, since drivers round, and matplotlib's releases draw, a little apart."""
    return np.asarray(Image.open(path).convert("RGB").reduce(20), float)


@pytest.mark.needs(max_bindings=6, max_workgroup_invocations=256)
def test_the_pictures_are_current(tmp_path):
    draw_gallery.main(tmp_path)
    drawn = sorted(tmp_path.iterdir())
    assert len(drawn) == 7
    for path in drawn:
        assert np.abs(coarse(path) - coarse(draw_gallery.FOLDER / path.name)).mean() < 3, path.name
