"""Each test runs with each library: on a card if there is one, and on lavapipe with stand-ins."""

import gc
import sys
import warnings
from contextlib import contextmanager

import numpy as np
import pytest

from cthreads.gpu import GpuWarning, device_info, shutdown, trim_memory
from cthreads.gpu.arrays import cuda_link
from cthreads.gpu.arrays.device_array import live_arrays
from cthreads.gpu.launch.devices import current_device
from tests.tensors import stand_ins


class CuPy:
    has_negative_strides = True

    def __init__(self, cupy, driver):
        self.module, self.driver = cupy, driver
        self.array, self.broadcast = cupy.array, cupy.broadcast_to

    def host(self, array):
        assert isinstance(array, self.module.ndarray)
        return array.get()

    def as_dtype(self, array, dtype):
        return array.view(dtype)

    @contextmanager
    def side_stream(self):
        """A current stream that no other waits for."""
        self.module.cuda.get_current_stream().synchronize()
        with self.module.cuda.Stream(non_blocking=True) as stream:
            yield stream

    def delay(self):
        """Make the current stream's next work start late. A stand-in's always does."""
        if self.driver is None:
            slow = self.module.ones(1 << 26, np.float32)
            for _ in range(200):
                slow += 1


class PyTorch:
    has_negative_strides = False

    def __init__(self, torch, driver):
        self.module, self.driver = torch, driver

    def array(self, values):
        return self.module.tensor(np.array(values, order="C"), device="cuda:0")

    def broadcast(self, array, shape):
        return array.expand(shape)

    def host(self, array):
        assert array.is_cuda
        return array.detach().cpu().numpy()

    def as_dtype(self, array, dtype):
        return array.view(getattr(self.module, np.dtype(dtype).name))

    @contextmanager
    def side_stream(self):
        cuda = self.module.cuda
        cuda.current_stream(0).synchronize()
        with cuda.stream(stream := cuda.Stream()):
            yield stream

    def delay(self):
        if self.driver is None:
            self.module.cuda._sleep(100_000_000)


def _on_a_card(name):
    if device_info().software:
        pytest.skip("needs an NVIDIA card")
    module = pytest.importorskip(name)
    if reason := current_device().why_not_shared(0):
        pytest.skip(f"needs a device that shares memory with CUDA's first card, but {reason}")
    if not module.cuda.is_available():
        pytest.skip(f"needs a build of {name} for CUDA")
    return module


def _stood_in_for(name, patch):
    if "llvmpipe" not in device_info().name or not sys.platform.startswith("linux"):
        pytest.skip("the stand-in for CUDA maps only the memory that lavapipe exports")
    driver = stand_ins.Driver(current_device()._adapter.uuid)
    patch.setitem(sys.modules, "cuda.bindings.driver", driver)
    if name == "cupy":
        patch.setitem(sys.modules, "cupy", stand_ins.cupy_over(driver))
    else:
        stand_ins.give_card_to(pytest.importorskip("torch"), driver, patch)
    return sys.modules[name], driver


@pytest.fixture(scope="module", params=["cupy", "torch", "cupy's stand-in", "torch's stand-in"])
def lib(request):
    name, _, is_stand_in = request.param.partition("'s ")
    with pytest.MonkeyPatch.context() as patch:
        module, driver = _stood_in_for(name, patch) if is_stand_in else (_on_a_card(name), None)
        if driver:
            shutdown()  # an open device remembers what it has found of CUDA
        yield (CuPy if name == "cupy" else PyTorch)(module, driver)
        if driver:
            shutdown()
            assert (driver.retained, driver.mapped, driver.contexts) == (0, {}, [])


@pytest.fixture
def torch(lib):
    return lib.module if isinstance(lib, PyTorch) else pytest.skip("only PyTorch has this")


@pytest.fixture
def driver(lib):
    """The stand-in for CUDA's driver, before the device has met it. A test may break it."""
    driver = lib.driver or pytest.skip("needs the stand-in for CUDA's driver")
    uuids = driver.uuids
    shutdown()
    yield driver
    driver.uuids, driver.failing = uuids, {}
    shutdown()


@pytest.fixture(params=["shared", "through the host"])
def route(request, lib, monkeypatch):
    """Runs a test a second time as if sharing were not possible."""
    if request.param != "shared":
        monkeypatch.setattr(type(current_device()), "why_not_shared", lambda *_: "a test says so")
        warnings.filterwarnings("ignore", ".*a test says so", GpuWarning)


@pytest.fixture(autouse=True)
def _no_warnings_or_residents(monkeypatch):
    """So a test fails if its arrays go through the host."""
    monkeypatch.setattr(cuda_link, "_warned_of", set())
    with warnings.catch_warnings():
        warnings.simplefilter("error", GpuWarning)
        yield
        trim_memory()
        if live_arrays:
            gc.collect()
    assert [array.subject for array in live_arrays] == []
