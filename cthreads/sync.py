"""Synchronisation: the barriers `__sync_threads()` and `Barrier`, and a lock for the host."""

from cthreads.lang.barrier import Barrier, sync_threads
from cthreads.mutex import RLock

__all__ = ["Barrier", "RLock", "__sync_threads"]

__sync_threads = sync_threads
