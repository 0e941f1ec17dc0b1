"""A driver that fails when it is told to. Otherwise it is the real one."""

import threading
from collections import Counter

import pytest

from cthreads.gpu import init, shutdown
from cthreads.gpu.launch.devices import system
from cthreads.rt.driver.vk import NOT_READY, TIMEOUT


class Driver:
    def __init__(self, lib):
        self.lib, self.calls = lib, Counter()
        self.result_for = lambda function: None
        """Gives a result to return in place of a call, or None."""
        self.running = threading.Event()
        """While it is clear, new work does not seem to end."""
        self.running.set()
        self._held = set()
        self._last_queue = self._only_queue = None

    def stop_last_queue(self):
        """Clear `running`, but only for the device that had the last submission."""
        self._only_queue = self._last_queue
        self.running.clear()

    def __getattr__(self, name):
        real = getattr(self.lib, name)

        def call(*arguments):
            if (result := self.result_for(name)) is None:
                result = self._hold(name, arguments)
            if result is None:
                result = real(*arguments)
                self.calls[name] += 1
                self.after_call()
            return result

        setattr(self, name, call)
        return call

    def after_call(self):
        """Python looks for signals here, so a profile hook may stand in for one."""

    def _hold(self, name, arguments):
        if name == "vkQueueSubmit":
            self._last_queue = arguments[0]
        if self.running.is_set():
            self._held.clear()
        elif name == "vkQueueSubmit" and self._only_queue in (None, arguments[0]):
            self._held.add(arguments[-1])
        elif name == "vkGetFenceStatus" and arguments[1] in self._held:
            return NOT_READY
        elif name == "vkWaitForFences" and arguments[2][0] in self._held:
            return None if self.running.wait(arguments[-1] / 1e9) else TIMEOUT
        return None


@pytest.fixture(scope="module")
def _driver():
    """Shutting down at the end lets the validation layer report any handle that was leaked."""
    init()
    shutdown()
    vk = system._vk
    vk.lib = driver = Driver(vk.lib)
    yield driver
    shutdown()
    vk.lib = driver.lib


@pytest.fixture
def driver(_driver):
    yield _driver
    _driver.result_for = lambda function: None
    _driver.running.set()
    _driver._only_queue = None
    init()
