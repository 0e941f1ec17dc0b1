import pytest

from benchmarks.accuracy import on_device
from cthreads.gpu import simulate


@pytest.fixture(params=[on_device, simulate], ids=["device", "simulate"])
def launch(request):
    return request.param
