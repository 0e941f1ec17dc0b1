"""A ticket stands for one submission to the device, from before it is made until it has ended."""

from __future__ import annotations

from collections.abc import Callable

from cthreads.rt.driver.vk import Handle


class Fence:
    """What the device signals when a submission ends."""

    __slots__ = ("array", "handle", "waiters")

    def __init__(self, handle: Handle, array: Handle) -> None:
        self.handle, self.array = handle, array
        self.waiters: set[int] = set()
        """The threads that watch it without the lock. It is not reset until they have left."""


class Ticket:
    """It is pending while it has no fence, then in flight, and last of all `done`."""

    __slots__ = ("cleanups", "done", "fence", "serial")

    def __init__(self, serial: int) -> None:
        self.serial = serial
        """Greater for a later submission."""
        self.fence: Fence | None = None
        self.cleanups: list[Callable[[], None]] = []
        """They free what the submission uses. Each runs at most once, when it has ended."""
        self.done = False
