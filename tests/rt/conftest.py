import pytest

from cthreads.rt import System


@pytest.fixture
def device(tmp_path):
    """A device of the test's own, so that the layer also reports whatever it leaks."""
    system = System(lambda: tmp_path)
    yield system.device()
    system.close()
