"""`gpu()`: from a kernel and its arguments to a started job."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from cthreads.gpu import plans
from cthreads.gpu.call import call_on
from cthreads.gpu.host.grid import Shape
from cthreads.gpu.launch.job import GpuJob, Launch, bury
from cthreads.gpu.launch.kernel import launcher_of
from cthreads.gpu.loading import load, settle
from cthreads.gpu.launch.devices import current_device
from cthreads.gpu.recorder import current_recorder, innermost
from cthreads.gpu.residency import lock, residents
from cthreads.rt import Ticket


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
    to the size of the largest array. `force=True` compiles the kernel again. While a `GpuGraph`
    is recording, the launch is added to it and does not run.
    """
    launcher = launcher_of(fn, "gpu", refused)
    if len(args) != launcher.arity:
        args = launcher.with_defaults(args)
    if innermost.get() and (recorder := current_recorder()):
        return recorder.launch(launcher, args, grid, force)
    with lock:
        device = current_device()
        if residents.chores:
            residents.do_chores()
        version = launcher.version()
        plan = plans.recall(version, device, args) if residents.plans else None
        spare = None if plan else plans.spare_key(version, device, args)
        if spare:
            plan = residents.spares.get(spare)
        call = plan.call if plan else call_on(device, version, args)
        extent = call.fill(launcher, args, grid)
        variant = launcher.choose(
            version, call.layout, call.numbers, extent, device, force, grid is not None
        )
        is_new, before = plan is None, None
        try:
            if plan is None:
                plan = load(call, variant.writes, device)
            elif spare:
                del residents.spares[spare]
                plans.refill(call, device, args)
            written = [] if 0 in extent else plan.written
            launch = Launch(launcher.name, device, call.mirrors, written)
            if spare:
                launch.spare = (spare, plan)
            scalars, before = call.layout.pack(*call.numbers), device.latest
            ticket = device.dispatch(variant.program, scalars, plan.bindings, extent, launch.report)
            # The device is busy from here on, which hides the bookkeeping.
            _note(launch, ticket, is_new)
            if is_new and not spare:
                plans.remember(plan, version, device, args)
            return GpuJob(launch, ticket, variant.reports)
        except BaseException:
            if before is not None and device.latest is not before:  # Ctrl-C, too late to stop it
                _note(launch, device.latest, is_new)
                residents.chores.append(partial(bury, launch, device.latest))
            else:
                for mirror in call.mirrors:
                    if not mirror.listed:
                        mirror.unload()
            raise


def _note(launch: Launch, ticket: Ticket, is_new: bool) -> None:
    """Tell the mirrors of a launch that has started. Doing it twice does no harm."""
    for place in launch.written:
        place.mirror.note_write(place)
        place.mirror.writer = ticket
    for mirror in launch.mirrors:
        if not mirror.bound:
            mirror.jobs.add(launch)
    if launch.spare:
        for place in launch.written:
            residents.add(place.mirror)
    elif is_new:
        for mirror in launch.mirrors:
            settle(mirror)
