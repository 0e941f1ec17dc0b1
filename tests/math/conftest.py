import pytest


@pytest.fixture
def launch(run):
    """`run`, under the name that the accuracy helpers give it."""
    return run


@pytest.fixture(autouse=True)
def _needs_its_dtype(request, needs):
    """A test that launches on a `dtype` parameter needs a device with that type."""
    if {"launch", "dtype"} <= set(request.fixturenames):
        needs(request.getfixturevalue("dtype"))
