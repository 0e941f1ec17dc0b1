"""What a launch would compile, for the tools that look at a kernel without launching it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from cthreads import abi
from cthreads.errors import GpuArgumentTypeError
from cthreads.gpu.call import make_call
from cthreads.gpu.residency import lock, residents
from cthreads.gpu.variants import Launcher

ALIGNMENT = 16
"""Of bindings, where there is no device to ask."""


@dataclass(frozen=True)
class Example:
    signature: abi.Signature
    values: dict[str, int]
    """What preconditions are tested on."""


def example_of(
    launcher: Launcher, arguments: tuple[Any, ...], grid: Any, alignment: int = ALIGNMENT
) -> Example:
    arguments = launcher.with_defaults(arguments)
    with lock:
        residents.do_chores()
        call = make_call(launcher.version(), arguments, alignment)
        extent = call.fill(launcher, arguments, grid)
    return Example(call.layout.signature, call.layout.values_of(call.numbers, extent))


def declared_signature(launcher: Launcher, caller: str, remedy: str) -> abi.Signature:
    """That of dense, separate arrays, at the lowest ranks for which the kernel compiles."""
    if (found := launcher.version().build.prepare(abi.Target())) is None:
        raise GpuArgumentTypeError(
            f"the annotations of kernel {launcher.name} leave a dtype open: "
            f"give {caller}() {remedy}"
        )
    return found[0].signature
