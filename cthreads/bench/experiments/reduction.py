"""The sum of integers, by the scan's four methods."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cthreads.bench.cases import Command, Trial
from cthreads.bench.experiments.scan import VARIANT, N, Scan
from cthreads.bench.options import listed, repetition

if TYPE_CHECKING:
    from cthreads.bench.workbench import Workbench


@dataclass(frozen=True)
class Reduction(Scan):
    BENCH = "reduction"

    def trial(self, bench: Workbench) -> Trial:
        from cthreads.bench.kernels.sums import reduction
        from cthreads.bench.kernels.tiles import padded

        x, out = bench.summands(self.n, padded(self.n)), bench.output(1)
        launch = reduction(self.variant, bench.arena, x, out)
        return Trial(lambda _: launch(), lambda: (out, x.sum()))


COMMANDS = (
    Command(
        "reduction",
        "Sum an array by several methods.",
        Reduction,
        (listed(N, "n", "1048576"), listed(VARIANT, "variant", "all"), *repetition(50, 10, "sums")),
    ),
)
