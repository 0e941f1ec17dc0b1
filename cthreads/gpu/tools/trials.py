"""Timed launches on copies of a launch's arrays, which leave the arrays themselves alone."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from cthreads.abi import Scalar
from cthreads.gpu.examples import example_of
from cthreads.gpu.mirror import Mirror
from cthreads.gpu.tools.profiling import profile
from cthreads.gpu.residency import lock
from cthreads.gpu.tools.simulation import copy_of
from cthreads.gpu.variants import Launcher
from cthreads.rt import Block, Device

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Trial:
    """One kernel on one set of arguments. `close` gives its device memory back."""

    def __init__(
        self, launcher: Launcher, arguments: tuple[Any, ...], grid: Any, device: Device
    ) -> None:
        self._device = device
        with lock:
            example = example_of(launcher, arguments, grid, device)
            call = self._call = example.call
            self._extent = example.extent
            variant = launcher.choose(
                example.version, call.layout, call.numbers, self._extent, device, False
            )
            self._program, self._written = variant.program, call.written(variant.writes)
            for mirror in call.mirrors:
                mirror.check_fits(device)
            self._before = {mirror: copy_of(mirror) for mirror in call.mirrors}
        self._blocks: dict[Mirror, Block] = {}

    def run(self) -> float:
        """The seconds that one launch takes from the arguments' own values. It raises a fault."""
        device, call, faults = self._device, self._call, []
        written = {place.mirror for place in self._written}
        for mirror, data in self._before.items():
            if is_new := mirror not in self._blocks:
                self._blocks[mirror] = device.allocate(len(data), mirror.kind)
            if is_new or mirror in written:
                device.upload(self._blocks[mirror], data)
        bindings = tuple((self._blocks[p.mirror], p.offset, p.size) for p in call.places)
        work = self._program, call.layout.pack(*call.numbers), bindings, self._extent

        def launch() -> None:
            device.wait(device.dispatch(*work, lambda fault, _: faults.append(fault)))

        if device.info.timestamp_bits:
            with profile() as timed:
                launch()
            seconds = sum(e.device_seconds for e in timed.events if e.kind == "kernel")
        else:
            start = time.perf_counter()
            launch()
            seconds = time.perf_counter() - start
        if fault := next(filter(None, faults), None):
            raise fault
        return seconds

    def results(self) -> list[NDArray[Any]]:
        """What the last launch left in each array that it may write. Structs come as bytes."""
        import numpy as np

        found = []
        for position, place in zip(self._call.layout.arrays, self._call.places, strict=True):
            if place in self._written:
                element = self._call.parameters[position[0]].element
                data = np.empty(min(place.size, place.mirror.nbytes - place.offset), np.uint8)
                self._device.download(self._blocks[place.mirror], place.offset, data.data)
                size = element.size if isinstance(element, Scalar) else 1
                whole = data[: len(data) // size * size]
                found.append(whole.view(element.dtype) if isinstance(element, Scalar) else whole)
        return found

    def close(self) -> None:
        for block in self._blocks.values():
            self._device.free(block)
        self._blocks, self._before = {}, {}
