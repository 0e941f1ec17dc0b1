"""Putting the arrays of a launch on the device. Used under the residency lock."""

from __future__ import annotations

from typing import Any

from cthreads.gpu.call import Call
from cthreads.gpu.mirror import Mirror
from cthreads.gpu.plans import Plan
from cthreads.gpu.residency import residents
from cthreads.rt import Device


def load(call: Call, writes: tuple[int, ...], device: Device) -> Plan:
    """Convert all before uploading any, so that a bad element leaves no list typed."""
    written, uploads = call.written(writes), []
    for mirror in call.mirrors:
        if mirror.device is not device or not mirror.launched:
            mirror.check_fits(device)
            uploads.append((mirror, mirror.missing()))
    for mirror, data in uploads:
        if data is not None:
            mirror.load(device, data)
        mirror.launched = True
        for old in mirror.absorbs:
            old.wait()
            mirror.fault = mirror.fault or old.fault
    bindings: Any = tuple([(place.mirror.block, place.offset, place.size) for place in call.places])
    return Plan(call, written, bindings)


def settle(mirror: Mirror) -> None:
    """List a mirror that later launches must find, and let go of any other."""
    for old in mirror.absorbs:
        mirror.newer, mirror.jobs, old.successor = True, mirror.jobs | old.jobs, mirror
        residents.drop(old)
    mirror.absorbs = ()
    if mirror.newer or mirror.bound:
        residents.add(mirror)
    else:
        mirror.unload()
