"""Are the lab's numbers true? `python -m benchmarks.lab` holds them against PyTorch and theory.

It needs an NVIDIA card. `--quick` only proves, on any device, that the lab's side runs.
"""

import argparse
import math
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any, NamedTuple

from benchmarks.timing import Plan, median_seconds, repeated, seconds_per_launch
from cthreads.bench.catalog import COMMANDS
from cthreads.bench.harness import measure
from cthreads.bench.jobs import Request
from cthreads.bench.options import GIB, KIB, MIB
from cthreads.gpu import device_info

BANKS = 32
TURNS = 3


class Check(NamedTuple):
    name: str
    figure: float
    reference: float
    least: float
    most: float
    """With `least`, the bounds of their ratio."""

    def __str__(self) -> str:
        ratio = self.figure / self.reference
        verdict = "ok" if self.least <= ratio <= self.most else "MISSED"
        return (
            f"{self.name:58} {self.figure:9.4g} / {self.reference:<9.4g} = {ratio:6.3f}"
            f"  in [{self.least:g}, {self.most:g}]  {verdict}"
        )


def p50(command: str, **options: object) -> float:
    """Of the headline figure of one case, as `--reps 7` gives it."""
    (job,) = Request(COMMANDS[command], options).jobs(device_info())
    measurement = measure(job.case, 7, job.preheat_ms / 1e3)
    if measurement.mistake:
        raise SystemExit(f"{job.case}: {measurement.mistake}")
    return median(sample[job.case.HEADLINE.name] or 0 for sample in measurement.samples)


def copies(plan: Plan, torch: Any) -> Iterator[Check]:
    """In GiB/s, of reads and writes together."""
    size = plan.size(512 * MIB, MIB)
    first, second = (
        p50("bandwidth", size_mib=size // MIB, mode="private", iters=50) for _ in range(2)
    )
    yield Check("bandwidth, second run / first", second, first, 0.97, 1.03)
    if torch:
        source = torch.randint(1 << 31, (size // 4,), dtype=torch.int32, device="cuda")
        target, card = torch.empty_like(source), torch.cuda.get_device_properties(0)
        run = repeated(lambda: target.copy_(source), torch.cuda.synchronize)
        (seconds,) = seconds_per_launch([run], plan)
        yield Check("bandwidth / PyTorch's copy", second, 2 * size / seconds / GIB, 0.95, 1.05)
        peak = 2 * card.memory_clock_rate * 1e3 * card.memory_bus_width / 8 / GIB
        yield Check("bandwidth / the memory's peak", max(first, second), peak, 0, 1)


def transfers(plan: Plan, torch: Any) -> Iterator[Check]:
    """In GB/s, with each transfer waited for.

    Other machines may share the bus, so the two sides take turns, and each gives its median.
    """
    size = plan.size(256 * MIB, MIB)
    options = {"size_kib": size // KIB, "host": "mapped", "iters": 8, "warmup": 1}
    for direction in "h2d", "d2h":
        ours, theirs = [], []
        for _ in range(plan.size(TURNS, 2)):
            ours.append(p50("transfer", direction=direction, **options) / 1e9)
            if torch:
                theirs.append(size / _pinned_seconds(torch, size, direction) / 1e9)
        for name, rates in (f"mapped {direction}", ours), (f"PyTorch's {direction}", theirs):
            if rates:
                yield Check(f"{name}, fastest run / slowest", max(rates), min(rates), 1, 1.03)
        if torch:
            name = f"mapped {direction} / PyTorch's pinned"
            yield Check(name, median(ours), median(theirs), 0.9, 1.1)


def _pinned_seconds(torch: Any, size: int, direction: str) -> float:
    device = torch.randint(256, (size,), dtype=torch.uint8, device="cuda")
    host = device.cpu().pin_memory()
    target, source = (device, host) if direction == "h2d" else (host, device)
    return median_seconds(lambda: (target.copy_(source), torch.cuda.synchronize()), 21, 0.1)


def banks(plan: Plan) -> Iterator[Check]:
    """A stride of s puts gcd(s, 32) lanes of a subgroup on one bank, and they take turns."""
    rounds, strides = plan.size(8191, 15), (1, 2, 4, 8, 16, 31, 32, 33, 48, 64)
    times = {s: p50("bank-conflict", strides=s, rounds=rounds, iters=2) for s in strides}
    yield Check("bank conflicts, stride 32 / the slowest", times[32], max(times.values()), 0.97, 1)
    for stride in 4, 8, 16, 48, 64:
        predicted = times[32] * math.gcd(stride, BANKS) / BANKS
        yield Check(f"stride {stride} / its share of stride 32", times[stride], predicted, 0.9, 1.1)
    for stride in 31, 33:
        yield Check(f"stride {stride} / stride 1", times[stride], times[1], 0.9, 1.1)


def nothing_removed(plan: Plan) -> Iterator[Check]:
    """Work that a compiler had dropped or folded would cost nothing, or not grow with its count."""
    rounds, times = plan.size(16384, 16), {}  # so many that a launch's own cost is slight
    for pattern in "none", "shuffle", "bare", "ping-pong", "exchange":
        times[pattern], longer = (
            p50("barrier", patterns=pattern, workgroup_sizes=256, rounds=count, iters=2)
            for count in (rounds, 4 * rounds)
        )
        yield Check(f"{pattern}, ns a round: 4x the rounds / 1x", longer, times[pattern], 0.9, 1.1)
    for more, less in ("shuffle", "none"), ("bare", "none"), ("exchange", "ping-pong"):
        yield Check(f"{more} / {less}", times[more], times[less], 1.1, math.inf)
    counts = rounds - 1, 4 * rounds - 1  # whole laps of the links would end where they began
    short, long = (p50("bank-conflict", strides=1, rounds=n, iters=2) for n in counts)
    yield Check("shared loads, ns a round: 4x the rounds / 1x", long, short, 0.9, 1.1)
    bare, laden = (
        p50("occupancy", workgroup_sizes=64, shared_kib=kib, size_mib=plan.size(256, 1))
        for kib in (0, 32)
    )
    yield Check("occupancy, 32 KiB of shared memory / none", laden, bare, 0, 0.5)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, and no PyTorch")
    plan, torch = Plan(parser.parse_args(argv).quick), None
    if not plan.quick:
        import torch  # type: ignore[no-redef]
    print(f"{device_info()}, {device_info().driver}")
    # PyTorch comes last, so that its hold on the card cannot help the others' clocks.
    for checks in banks(plan), nothing_removed(plan), transfers(plan, torch), copies(plan, torch):
        for check in checks:
            print(check, flush=True)


if __name__ == "__main__":
    main()
