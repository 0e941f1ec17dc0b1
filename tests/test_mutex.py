"""`cthreads.sync.RLock`, also against real signals at random moments."""

import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cthreads.sync import RLock


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="this system has no interval timer")
def test_no_signal_leaves_it_held():
    def interrupt(*_):
        raise KeyboardInterrupt

    def spin(lock):
        while True:
            with lock:
                with lock:
                    pass

    rng, held = random.Random(1), 0
    before = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        for _ in range(100):
            lock = RLock()
            try:
                signal.setitimer(signal.ITIMER_VIRTUAL, rng.uniform(1e-4, 1e-3))
                spin(lock)
            except KeyboardInterrupt:
                held += lock._is_owned()
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert held == 0


def test_it_is_reentrant_and_keeps_other_threads_out():
    lock = RLock()

    def can_take():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: lock.acquire(timeout=0.01) and not lock.release()).result()

    with lock:
        with pytest.raises(KeyError), lock:
            raise KeyError
        assert not can_take()
    assert can_take()
    with pytest.raises(RuntimeError):
        lock.release()


def test_a_condition_can_wait_on_it():
    condition = threading.Condition(RLock())
    with condition, condition:
        assert not condition.wait(0.001)
