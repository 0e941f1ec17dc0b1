import pytest


@pytest.fixture
def launch(run):
    """`run`, under the name that the accuracy helpers give it."""
    return run
