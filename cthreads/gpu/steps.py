"""What a graph is made of. Used under the residency lock.

A step keeps its arguments, so that it can find them again after they have moved on the device,
as they do when they are bound again or the device is restarted.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from cthreads.abi import Extent
from cthreads.errors import GpuInvalidArgument
from cthreads.gpu import plans
from cthreads.gpu.call import Call, call_on
from cthreads.gpu.loading import load, settle
from cthreads.gpu.mirror import Mirror, Place, binding_size
from cthreads.gpu.arguments.parameters import Parameter
from cthreads.gpu.scratch import GpuScratch, mirror_of
from cthreads.gpu.variants import Launcher, Variant, Version
from cthreads.rt import Device, Dispatch, Zero


@dataclass(frozen=True, eq=False, slots=True)
class LaunchStep:
    version: Version
    variant: Variant
    arguments: tuple[Any, ...]
    plan: plans.Plan
    scalars: bytes
    extent: Extent
    structs: dict[int, bytes]
    """Structs that it takes as arrays but only reads, by index. They are frozen as scalars are."""

    @property
    def mirrors(self) -> list[Mirror]:
        return [p.mirror for k, p in enumerate(self.plan.call.places) if k not in self.structs]

    @property
    def written(self) -> list[Place]:
        return self.plan.written

    def work(self) -> Dispatch:
        arrays = tuple(self.structs.get(k, b) for k, b in enumerate(self.plan.bindings))
        return Dispatch(self.variant.program, self.scalars, arrays, self.extent)

    def on(self, device: Device) -> LaunchStep:
        """This step, with its arrays where they are now."""
        old = self.plan.call
        resident = [k for k in range(len(old.places)) if k not in self.structs]
        if all(old.places[k].mirror.block is self.plan.bindings[k][0] for k in resident):
            return self
        new = call_on(device, self.version, self.arguments)
        for index in resident:
            was, now = old.places[index], new.places[index]
            used = f"{_parameter(old, index).subject} was recorded with {was.mirror.subject}"
            if not now.mirror.bound or now.mirror.arena is not was.mirror.arena:
                raise GpuInvalidArgument(
                    f"{used}, but its arena was released or the name was bound to something "
                    "else: record a new graph"
                )
            if now.numbers != was.numbers or new.layout is not old.layout:
                raise GpuInvalidArgument(
                    f"{used}, but the kernel's arrays were bound again with another shape or "
                    "type: record a new graph"
                )
        return replace(self, plan=_loaded(new, self.variant, device))


@dataclass(frozen=True, eq=False, slots=True)
class ScratchStep:
    """A scratch array made while recording. Each replay starts it afresh, with no fault."""

    scratch: GpuScratch
    is_zeroed: bool

    @property
    def mirrors(self) -> list[Mirror]:
        return [mirror_of(self.scratch)]

    @property
    def written(self) -> list[Place]:
        return []

    def work(self) -> Zero | None:
        if not self.is_zeroed:
            return None
        mirror = mirror_of(self.scratch)
        assert mirror.block is not None  # a launch uses it, and has loaded it
        return Zero((mirror.block, 0, binding_size(mirror.nbytes)))

    def on(self, device: Device) -> ScratchStep:
        return self


Step = LaunchStep | ScratchStep


def launch_step(
    launcher: Launcher, arguments: tuple[Any, ...], grid: Any, force: bool, device: Device
) -> LaunchStep:
    """All that `gpu()` does before it dispatches."""
    version = launcher.version()
    plan = plans.recall(version, device, arguments)
    call = plan.call if plan else call_on(device, version, arguments)
    unbound = [index for index, place in enumerate(call.places) if not place.mirror.bound]
    for index in unbound:
        if _parameter(call, index).form != "box":
            raise _not_resident(call, index, "bind it in a GpuArena")
    extent = call.fill(launcher, arguments, grid)
    variant = launcher.choose(
        version, call.layout, call.numbers, extent, device, force, grid is not None
    )
    structs = {index: _frozen(call, index, variant) for index in unbound}
    if plan is None:
        plan = _loaded(call, variant, device)
        plans.remember(plan, version, device, arguments)
    scalars = call.layout.pack(*call.numbers)
    return LaunchStep(version, variant, arguments, plan, scalars, extent, structs)


def _frozen(call: Call, index: int, variant: Variant) -> bytes:
    """A struct as earlier launches leave it."""
    if index in variant.writes:
        raise _not_resident(call, index, "to change it, pass it in a list bound in a GpuArena")
    mirror = call.places[index].mirror
    mirror.wait()
    if mirror.fault is not None:
        raise mirror.fault.with_traceback(None)
    return bytes(mirror.contents())


def _loaded(call: Call, variant: Variant, device: Device) -> plans.Plan:
    plan = load(call, variant.writes, device)
    for mirror in call.mirrors:
        settle(mirror)
    return plan


def _parameter(call: Call, index: int) -> Parameter:
    return call.parameters[call.layout.arrays[index][0]]


def _not_resident(call: Call, index: int, cure: str) -> GpuInvalidArgument:
    subject = _parameter(call, index).subject
    return GpuInvalidArgument(f"{subject} is not resident, so a graph cannot record it: {cure}")
