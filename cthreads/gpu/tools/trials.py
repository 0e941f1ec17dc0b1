"""Timed launches on copies of a launch's arrays, which leave the arrays themselves alone."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from cthreads.abi import Scalar
from cthreads.gpu.arrays.device_array import DeviceArray
from cthreads.gpu.launch.bind import dry_run
from cthreads.gpu.launch.specialize import Launcher
from cthreads.gpu.tools.profiling import profile
from cthreads.rt import Block, Device, Task, download, upload

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Trial:
    """One kernel on one set of arguments. `close` gives its device memory back."""

    def __init__(
        self, launcher: Launcher, arguments: tuple[Any, ...], grid: Any, device: Device
    ) -> None:
        self._device = device
        self._launch = launch = dry_run(launcher, arguments, grid, device)
        table = launch.version.table(launch.layout, device)
        self._variant = launch.variant or launcher.compile(
            launch.version.build, table, device, launch.values, False
        )
        self._written = launch.written(self._variant.writes)
        for array in launch.arrays:
            array.check_fits(device)
        self._before = launch.copy_arrays()
        self._blocks: dict[DeviceArray, Block] = {}

    def run(self) -> float:
        """The seconds that one launch takes from the arguments' own values. It raises a fault."""
        device, launch = self._device, self._launch
        written = {placement.array for placement in self._written}
        for array, data in self._before.items():
            if is_new := array not in self._blocks:
                self._blocks[array] = device.allocate(len(data), array.kind)
            if is_new or array in written:
                upload(device, self._blocks[array], data)
        bindings = tuple((self._blocks[p.array], p.offset, p.size) for p in launch.placements)
        integers = launch.layout.integers_of(launch.numbers)
        work = device.dispatch(self._variant.executable, bindings, launch.extent, integers)
        task = Task(work, launch.layout.pack(*launch.numbers))
        if device.info.timestamp_bits:
            with profile():
                span = device.span("kernel", launch.version.name)
                device.enqueue(task, span)
            seconds = sum(length for _, length in span.intervals) if span else 0.0
        else:
            start = time.perf_counter()
            device.wait(device.enqueue(task))
            seconds = time.perf_counter() - start
        if task.fault is not None:
            raise task.fault
        return seconds

    def results(self) -> list[NDArray[Any]]:
        """What the last launch left in each array that it may write. Structs come as bytes."""
        import numpy as np

        found = []
        for index, place in enumerate(self._launch.placements):
            if place in self._written:
                element = self._launch.array_parameter(index).element
                data = np.empty(min(place.size, place.array.nbytes - place.offset), np.uint8)
                download(self._device, self._blocks[place.array], place.offset, data.data)
                size = element.size if isinstance(element, Scalar) else 1
                whole = data[: len(data) // size * size]
                found.append(whole.view(element.dtype) if isinstance(element, Scalar) else whole)
        return found

    def close(self) -> None:
        for block in self._blocks.values():
            self._device.free(block)
        self._blocks, self._before = {}, {}
