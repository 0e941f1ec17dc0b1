"""Running a bound launch."""

from __future__ import annotations

from typing import Any

from cthreads.gpu.context import Context
from cthreads.gpu.launch.bind import BoundLaunch
from cthreads.gpu.launch.job import GpuJob, Run


def start(launch: BoundLaunch, context: Context, arguments: tuple[Any, ...]) -> GpuJob:
    """Give a launch to its device. After Ctrl-C it has either started or left no trace."""
    run = None
    try:
        if launch.pooled:
            launch.lend_to(arguments)
        work, footprint = launch.ready or launch.load(context)
        run = Run(work, launch.layout.pack(*launch.numbers), footprint)
        device = run.device
        device.enqueue(run, device.span("kernel", launch.version.name) if device.timeline else None)
        run.note_started()  # after the submission, so that the device's time hides it
        return GpuJob(run)
    except BaseException:
        if run is not None and run.ticket is not None:
            run.note_started()
            context.deferred_cleanups.append(run.finalize_dropped)
        elif launch.pooled:
            launch.take_back(context)
        else:
            launch.free_uploads()
        raise
