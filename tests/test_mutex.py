"""Real signals, at random moments, against a lock."""

import random
import signal

import pytest

from cthreads.mutex import RLock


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
