"""What a round of synchronisation costs, by its pattern and the size of the workgroup."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cthreads.bench.cases import (
    Case,
    Command,
    Metric,
    Timing,
    Trial,
    require_feature,
    require_memory,
    require_workgroup,
)
from cthreads.bench.options import MIB, WORKGROUP_SIZES, Option, Refused, repetition

if TYPE_CHECKING:
    from cthreads.bench.workbench import Workbench
    from cthreads.gpu import DeviceInfo

MAX_CHECKED = 2
"""NumPy repeats the rounds of this many workgroups. The rest have the same seeds, in turn."""


@dataclass(frozen=True)
class Barrier(Case):
    pattern: str
    workgroup_size: int
    workgroups: int
    rounds: int
    iters: int
    warmup: int

    BENCH, AXIS = "barrier", "workgroup_size"
    HEADLINE = Metric("ns_per_round", "ns a round", higher_is_better=False)
    SINGLE, SUMMARISED = ("gpu_seconds", "ns_per_round"), ("ns_per_round", "gpu_ms")

    def check(self, device: DeviceInfo) -> None:
        size = self.workgroup_size
        require_workgroup(device, [size], 8 * size, "workgroup_size")
        require_memory(device, [4 * size * self.workgroups] * 2, "workgroups")
        if self.rounds % 2:
            raise Refused("rounds come in pairs, so it must be even", "rounds")
        if self.pattern == "shuffle":
            require_feature(device, "subgroupShuffle", "pattern")
            if size % 2:
                raise Refused("lanes swap in pairs, so it must be even", "workgroup_size")

    def trial(self, bench: Workbench) -> Trial:
        from cthreads.bench.kernels.rounds import expected, rounds_of
        from cthreads.gpu import gpu

        distinct = bench.noise((MAX_CHECKED, self.workgroup_size)).view("u4")
        rows = [k % MAX_CHECKED for k in range(self.workgroups)]
        seeds = bench.resident(distinct[rows].ravel())
        out, kernel = bench.resident(~seeds), rounds_of(self.pattern, self.workgroup_size)
        return Trial(
            step=lambda _: gpu(kernel, self.rounds, seeds, out),
            outcome=lambda: (out, expected(self.pattern, self.rounds, distinct)[rows]),
        )

    def rates(self, timing: Timing) -> dict[str, float]:
        return {"ns_per_round": timing.device / self.iters / self.rounds * 1e9}


PATTERNS = ("none", "bare", "exchange", "ping-pong", "shuffle")
OPTIONS = (
    Option("patterns", "all", "what follows each round", PATTERNS, many=True, field="pattern"),
    WORKGROUP_SIZES,
    Option("workgroups", 1, "workgroups in a launch", most=MIB),
    Option("rounds", 8192, "rounds in a launch", most=MIB),
    *repetition(5, 1, "launches"),
)
COMMANDS = (Command("barrier", "Time barriers by pattern and workgroup size.", Barrier, OPTIONS),)
