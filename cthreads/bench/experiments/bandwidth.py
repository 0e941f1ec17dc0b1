"""How fast a kernel copies one array to another."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from cthreads.bench.cases import MAX_BATCH, Case, Command, Metric, Timing, Trial, require_memory
from cthreads.bench.options import GIB, MIB, MODE, Option, listed, repetition

if TYPE_CHECKING:
    from cthreads.bench.workbench import Workbench
    from cthreads.gpu import DeviceInfo, GpuJob

COLD_BYTES = 256 * MIB
"""A cold copy moves on through this much source, and as much target: more than any cache."""


@dataclass(frozen=True)
class Bandwidth(Case):
    mode: str
    size_bytes: int
    iters: int
    _: KW_ONLY
    warmup: int
    cache: str

    BENCH, AXIS = "bandwidth", "size_bytes"
    HEADLINE = Metric("gib_per_second", "GiB/s", higher_is_better=True)
    SINGLE, SUMMARISED = ("gpu_seconds", "gib_per_second"), ("gib_per_second", "gpu_ms")

    def check(self, device: DeviceInfo) -> None:
        require_memory(device, [self.size_bytes] * 2, "size_bytes")

    def trial(self, bench: Workbench) -> Trial:
        from cthreads.bench.kernels.memory import copy_row
        from cthreads.gpu import gpu

        room = min(COLD_BYTES, bench.device.max_binding_bytes) if self.cache == "cold" else 0
        rows, words = max(1, min(room // self.size_bytes, MAX_BATCH)), self.size_bytes // 4
        source, target = bench.resident(bench.noise((rows, words))), bench.output((rows, words))

        def copy(number: int) -> GpuJob:
            return gpu(copy_row, number % rows, source, target, grid=words)

        def evict() -> None:
            """A repetition too short to go round would leave its rows in the cache for the next."""
            for row in range(self.iters, rows):
                copy(row).join(download=False)

        return Trial(copy, lambda: (target, source), before=evict)

    def rates(self, timing: Timing) -> dict[str, float]:
        return {"gib_per_second": 2 * self.size_bytes * self.iters / timing.device / GIB}


SIZE = Option("size_mib", 64, "MiB in one copy", field="size_bytes", unit=MIB)
CACHE = Option("cache", "cold", "copy other memory each time, or the same", ("cold", "warm"))
COPIES = repetition(200, 2, "copies")
COMMANDS = (
    Command("bandwidth", "Copy an array on the device.", Bandwidth, (SIZE, MODE, CACHE, *COPIES)),
    Command(
        "bandwidth-sweep",
        "Copy arrays of several sizes.",
        Bandwidth,
        (
            listed(SIZE, "sizes_mib", "1,4,16,64"),
            listed(MODE, "mode", "private"),
            listed(CACHE, "cache", "cold"),
            *COPIES,
        ),
    ),
)
