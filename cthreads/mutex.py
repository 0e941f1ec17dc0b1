"""A reentrant lock that Ctrl-C cannot leave held."""

import os
import sys
import threading
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

__all__ = ["RLock", "lock_of"]

if TYPE_CHECKING or sys.version_info < (3, 14):
    RLock = threading.RLock
else:

    class RLock(type(threading.RLock())):
        """Python 3.14 handles signals after an `__enter__` in C, before the block is protected.

        It does not after one in Python. `__exit__` stays in C, or it could be stopped as it begins.
        """

        __slots__ = ()

        def __enter__(self):
            before = self._recursion_count()
            try:
                return self.acquire()
            except BaseException:
                if self._recursion_count() > before:
                    self.release()
                raise


_locks: "WeakKeyDictionary[object, threading.RLock]" = WeakKeyDictionary()


def lock_of(owner: object) -> "threading.RLock":
    """An object's own lock. In a forked child it is free, as its holder does not exist there."""
    return _locks.setdefault(owner, RLock())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)
