"""Exclusive running sums of integers, by four methods."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from cthreads.bench.cases import (
    Case,
    Command,
    Metric,
    Timing,
    Trial,
    require_feature,
    require_memory,
)
from cthreads.bench.options import VARIANTS, Option, listed, repetition

if TYPE_CHECKING:
    from cthreads.bench.workbench import Workbench
    from cthreads.gpu import DeviceInfo


@dataclass(frozen=True)
class Scan(Case):
    n: int
    iters: int
    warmup: int
    _: KW_ONLY
    variant: str

    BENCH, AXIS = "scan", "n"
    HEADLINE = Metric("gelements_per_second", "Gelements/s", higher_is_better=True)
    SINGLE = ("gpu_seconds", "wall_seconds", "avg_us", "gelements_per_second")
    SUMMARISED = ("avg_us", "gpu_ms", "gelements_per_second")
    APPENDED = ("gelements_per_second",)

    def check(self, device: DeviceInfo) -> None:
        from cthreads.bench.kernels.tiles import padded

        require_memory(device, [4 * padded(self.n)] * 2, "n")
        if self.variant != "tree":
            for feature in "subgroupArithmetic", "subgroupBallot", "subgroupShuffle":
                require_feature(device, feature, "variant")

    def trial(self, bench: Workbench) -> Trial:
        from cthreads.bench.kernels.scans import scan
        from cthreads.bench.kernels.tiles import padded

        x, out = bench.summands(self.n, padded(self.n)), bench.output(padded(self.n))
        launch = scan(self.variant, bench.arena, x, out)
        return Trial(lambda _: launch(), lambda: (out, x.cumsum(dtype=x.dtype) - x))

    def rates(self, timing: Timing) -> dict[str, float]:
        return {"gelements_per_second": self.n * self.iters / timing.device / 1e9}


N = Option("n", 1024, "elements")
VARIANT = Option("variant", "tree", "the method", VARIANTS)
COMMANDS = (
    Command("scan", "Make running sums.", Scan, (N, VARIANT, *repetition(200, 20, "scans"))),
    Command(
        "scan-sweep",
        "Make running sums of several lengths, by several methods.",
        Scan,
        (
            listed(N, "ns", "1024,4096,65536,1048576"),
            listed(VARIANT, "variant", "tree"),
            *repetition(50, 10, "scans"),
        ),
    ),
)
