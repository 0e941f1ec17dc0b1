"""Taking a lock for a caller who may not be kept waiting."""

from __future__ import annotations

from collections.abc import Callable
from threading import TIMEOUT_MAX, RLock

_PATIENCE = 0.001
"""In seconds. Most holders let go well within it."""


def run_within(timeout: float, lock: RLock, work: Callable[[], object]) -> bool:
    """Do `work` under the lock, and say so, unless it cannot be had in `timeout` seconds."""
    try:
        if is_held := lock.acquire(timeout=min(max(_PATIENCE, timeout), TIMEOUT_MAX)):
            work()
        return is_held
    finally:
        # Ctrl-C may come between acquiring it and knowing that, so only the lock can say.
        try:  # noqa: SIM105
            lock.release()
        except RuntimeError:
            pass


def is_held_here(lock: RLock) -> bool:
    return bool(lock._is_owned())  # type: ignore[attr-defined]
