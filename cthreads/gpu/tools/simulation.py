"""`simulate()`: a launch run by the interpreter, with the same arguments and write-back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cthreads.errors import GpuArgumentTypeError, GpuInvalidArgument
from cthreads.gpu.call import make_call
from cthreads.gpu.examples import ALIGNMENT
from cthreads.gpu.host.grid import Shape
from cthreads.gpu.launch.kernel import launcher_of
from cthreads.gpu.mirror import Mirror, binding_size
from cthreads.gpu.residency import lock, residents
from cthreads.gpu.scratch import GpuScratch
from cthreads.gpu.variants import deserved


def simulate(
    fn: Callable[..., None],
    /,
    *args: object,
    grid: Shape | None = None,
    subgroup_size: int = 32,
    **refused: Any,
) -> None:
    """Run a `@Gpu` kernel without a device, and write its results back.

    It raises what `join()` would, and also `OverflowError` where a signed integer wraps and
    `GpuRaceError` where two invocations race. It warns where a uint8 or a uint16 wraps.
    """
    if type(subgroup_size) is not int or subgroup_size not in (4, 8, 16, 32, 64, 128):
        raise GpuInvalidArgument(
            f"subgroup_size must be 4, 8, 16, 32, 64 or 128, not {subgroup_size!r}"
        )
    launcher = launcher_of(fn, "simulate", refused)
    args = launcher.with_defaults(args)
    for name, value in zip(launcher.definition.parameters, args, strict=True):
        if isinstance(value, GpuScratch):
            raise GpuArgumentTypeError(
                f"parameter {name!r} of kernel {launcher.name} is a scratch array, which exists "
                "only on the device: give simulate() np.zeros(scratch.shape, scratch.dtype)"
            )
    with lock:
        residents.do_chores()
        version = launcher.version()
        call = make_call(version, args, ALIGNMENT)
        extent = call.fill(launcher, args, grid)
        memories = {mirror: copy_of(mirror) for mirror in call.mirrors}
        buffers = [memories[p.mirror][p.offset : p.offset + p.size] for p in call.places]
        scalars = call.layout.pack(*call.numbers)
        result = version.build.simulate(
            call.layout.signature, scalars, buffers, extent, subgroup_size
        )
        values = call.layout.values_of(call.numbers, extent)
        launcher.give_notices(notice for notice in result.notices if notice.unless is None)
        launcher.give_notices(deserved(result.notices, values, grid is not None), again=True)
        written = call.written([k for k, access in enumerate(result.accesses) if access.writes])
        print(result.printed, end="")
        if result.fault is not None:
            raise result.fault
        if 0 in extent:
            return
        for place in written:
            place.mirror.note_write(place)
        for mirror in dict.fromkeys(place.mirror for place in written):
            _deliver(mirror, memories[mirror][: mirror.nbytes])


def copy_of(mirror: Mirror) -> memoryview:
    """What a launch would find in a mirror, after all earlier launches."""
    for source in (mirror, *mirror.absorbs):
        source.wait()
        if source.fault is not None:
            raise source.fault.with_traceback(None)
    data = mirror.missing()
    memory = memoryview(bytearray(binding_size(mirror.nbytes)))
    memory[: mirror.nbytes] = mirror.contents() if data is None else data
    return memory


def _deliver(mirror: Mirror, data: memoryview) -> None:
    mirror.write_back(data)
    if mirror.bound:
        mirror.overwrite(data)
        mirror.launched = True
        residents.add(mirror)
    else:
        for superseded in (mirror, *mirror.absorbs):
            residents.drop(superseded)
