"""What a launch would compile, for the tools that look at a kernel without launching it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from cthreads import abi
from cthreads.errors import GpuArgumentTypeError
from cthreads.gpu.call import Call, call_on, make_call
from cthreads.gpu.residency import lock, residents
from cthreads.gpu.variants import Launcher, Version
from cthreads.rt import Device

ALIGNMENT = 16
"""Of bindings, where there is no device to ask."""


@dataclass(frozen=True)
class Example:
    version: Version
    call: Call
    extent: abi.Extent

    @property
    def signature(self) -> abi.Signature:
        return self.call.layout.signature

    @property
    def values(self) -> dict[str, int]:
        """What preconditions are tested on."""
        return self.call.layout.values_of(self.call.numbers, self.extent)


def example_of(
    launcher: Launcher, arguments: tuple[Any, ...], grid: Any, device: Device | None = None
) -> Example:
    arguments = launcher.with_defaults(arguments)
    with lock:
        residents.do_chores()
        version = launcher.version()
        if device:
            call = call_on(device, version, arguments)
        else:
            call = make_call(version, arguments, ALIGNMENT)
        return Example(version, call, call.fill(launcher, arguments, grid))


def declared_signature(launcher: Launcher, caller: str, remedy: str) -> abi.Signature:
    """That of dense, separate arrays, at the lowest ranks for which the kernel compiles."""
    if (found := launcher.version().build.prepare(abi.Target())) is None:
        raise GpuArgumentTypeError(
            f"the annotations of kernel {launcher.name} leave a dtype open: "
            f"give {caller}() {remedy}"
        )
    return found[0].signature
