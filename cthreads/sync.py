"""Barriers: `__sync_threads()` and `Barrier`."""

from cthreads.lang.barrier import Barrier, sync_threads

__all__ = ["Barrier", "__sync_threads"]

__sync_threads = sync_threads
