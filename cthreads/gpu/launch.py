"""`gpu()`: from a kernel and its arguments to a started job."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cthreads.gpu.call import Call, make_call
from cthreads.gpu.grid import Shape
from cthreads.gpu.job import GpuJob, Launch
from cthreads.gpu.kernel import launcher_of
from cthreads.gpu.mirror import Mirror, Place
from cthreads.gpu.probes import current_device
from cthreads.gpu.residency import lock, residents
from cthreads.gpu.variants import Version
from cthreads.rt import Binding, Device


def gpu(
    fn: Callable[..., None],
    /,
    *args: object,
    grid: Shape | None = None,
    force: bool = False,
    **refused: Any,
) -> GpuJob:
    """Launch a `@Gpu` kernel. Launches take effect in order; `join()` brings the results back.

    `grid` counts invocations along x, y and z. It defaults to the int parameter named `n`, or else
    to the size of the largest array. `force=True` compiles the kernel again.
    """
    launcher = launcher_of(fn, "gpu", refused)
    if len(args) != launcher.arity:
        args = launcher.with_defaults(args)
    with lock:
        device = current_device()
        if residents.chores:
            residents.do_chores()
        version = launcher.version()
        plan = _recall(version, device, args) if residents.plans else None
        call = plan.call if plan else make_call(version, args, device.info.binding_alignment)
        extent = call.fill(launcher, args, grid)
        variant = launcher.choose(version, call.layout, call.numbers, extent, device, force)
        fresh = (
            [] if plan else [m for m in call.mirrors if m.device is not device or not m.launched]
        )
        try:
            if plan is None:
                written = call.written(variant.writes)
                _load(fresh, device)
                bindings: Any = tuple([(p.mirror.block, p.offset, p.size) for p in call.places])
            else:
                written, bindings = plan.written, plan.bindings
            launch = Launch(launcher.name, device, call.mirrors, [] if 0 in extent else written)
            scalars = call.layout.pack(*call.numbers)
            ticket = device.dispatch(variant.program, scalars, bindings, extent, launch.report)
        except BaseException:
            for mirror in fresh:
                if not mirror.listed:
                    mirror.unload()
            raise
        # The device is busy from here on, which hides the bookkeeping.
        for place in launch.written:
            place.mirror.note_write(place)
            place.mirror.writer = ticket
        for mirror in call.mirrors:
            mirror.jobs += 1
        if plan is None:
            for mirror in fresh:
                _settle(mirror)
            if _remember_places(call, args):
                residents.keep_plan(_key(version, device, args), Plan(call, written, bindings))
        return GpuJob(launch, ticket, variant.reports)


@dataclass(frozen=True, slots=True)
class Plan:
    """A launch whose arrays are all bound, but for its values. Its mirrors are loaded."""

    call: Call
    written: list[Place]
    bindings: tuple[Binding, ...]


def _key(version: Version, device: Device, arguments: tuple[object, ...]) -> object:
    return (version, device, *map(operator.call, version.traits, arguments))


def _recall(version: Version, device: Device, arguments: tuple[object, ...]) -> Plan | None:
    plan: Plan | None = residents.plans.get(_key(version, device, arguments))
    if plan is not None:
        for mirror in plan.call.mirrors:
            if not mirror.has_same_shape():
                return None
    return plan


def _load(mirrors: list[Mirror], device: Device) -> None:
    """Convert all before uploading any, so that a bad element leaves no list typed."""
    uploads = []
    for mirror in mirrors:
        mirror.check_fits(device)
        uploads.append((mirror, mirror.missing()))
    for mirror, data in uploads:
        if data is not None:
            mirror.load(device, data)
        mirror.launched = True
        for old in mirror.absorbs:
            old.wait()
            mirror.fault = mirror.fault or old.fault


def _settle(mirror: Mirror) -> None:
    """List a mirror that later launches must find, and let go of any other."""
    for old in mirror.absorbs:
        mirror.newer, mirror.jobs, old.successor = True, mirror.jobs + old.jobs, mirror
        residents.drop(old)
    mirror.absorbs = ()
    if mirror.newer or mirror.bound:
        residents.add(mirror)
    else:
        mirror.unload()


def _remember_places(call: Call, arguments: tuple[object, ...]) -> bool:
    """Note where bound objects lie, and say whether the whole call could be repeated."""
    can_repeat = True
    for index, (position, _) in enumerate(call.layout.arrays):
        place = call.places[index]
        mirror = place.mirror
        if mirror.places is not None and arguments[position] is mirror.host:
            mirror.places[call.parameters[position]] = place
            can_repeat &= not mirror.members  # what structs share is checked at each launch
        else:
            can_repeat = False
    return can_repeat
