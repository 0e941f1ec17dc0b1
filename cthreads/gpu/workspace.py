"""An arena's scratch arrays. It does not keep them alive, so their faults must outlive them."""

from __future__ import annotations

from cthreads.gpu.launch.devices import current_device
from cthreads.gpu.residency import residents
from cthreads.gpu.scratch import ScratchMirror
from cthreads.rt import Device, Ticket


class Workspace:
    """Used under the residency lock, except for `wait` and `note_fault`."""

    def __init__(self) -> None:
        self.mirrors: dict[ScratchMirror, None] = {}
        self._last_uses: dict[Device, Ticket] = {}
        """Of the arrays that have been collected."""
        self._fault: Exception | None = None

    def add(self, mirror: ScratchMirror, device: Device, zeroed: bool) -> None:
        mirror.check_fits(device)
        mirror.renew(device, zeroed)
        mirror.bound, mirror.places = True, {}
        residents.add(mirror)
        self.mirrors[mirror] = None

    def remove(self, mirror: ScratchMirror) -> None:
        """The device keeps the memory for the jobs that still use it."""
        device, ticket = mirror.device, mirror.block and mirror.block.last_use
        if device and ticket and ticket.serial >= self._last_uses.get(device, ticket).serial:
            self._last_uses[device] = ticket
        self.mirrors.pop(mirror, None)
        residents.drop(mirror)

    def wait(self) -> None:
        for mirror in list(self.mirrors):
            mirror.wait()
        for device, ticket in list(self._last_uses.items()):
            if not ticket.done:
                device.wait(ticket)

    def note_fault(self, fault: Exception) -> None:
        self._fault = self.unseen_fault() or fault

    def unseen_fault(self) -> Exception | None:
        """The first fault that spoiled a scratch array and has not been raised."""
        fault = self._fault
        return fault if fault is not None and fault.__traceback__ is None else None

    def mend(self) -> None:
        """Zero the arrays that a fault has made invalid."""
        for mirror in self.mirrors:
            if mirror.fault is not None:
                mirror.renew(mirror.device or current_device())
        self._fault = None

    def release(self) -> None:
        for mirror in list(self.mirrors):
            self.remove(mirror)
