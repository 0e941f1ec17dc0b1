"""Checks and times the programs of a checkout of spcl/npbench, with each side in its own process.

It runs the checkout's code. A star marks a result that differs from NumPy's. It fails if cthreads
refuses a program or differs on it, unless that is chaotic: the last digits of its inputs decide it.
"""

import argparse
import importlib.util
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.catalog import OURS
from benchmarks.npbench.programs import PRESETS, Program, names_in
from benchmarks.npbench.timing import DeviceLock, Figures, is_chaotic, measure, run_numpy
from benchmarks.scripts import show
from benchmarks.sides.vulkan_probe import Probe

FORMAT = 1
PEERS = {"cupy": 3.0, "jax": 1.0}
"""With the least speed-up that we hold ourselves to, as a geometric mean."""

Row = dict[str, Figures]
"""By side."""


def run_program(options: argparse.Namespace, device: DeviceLock, name: str) -> Row:
    case = run_numpy(Program(options.checkout, name), options.preset)
    row = {side: measure(case, side, options.limit, device) for side in (OURS, *options.peers)}
    chaotic = "differs" in row[OURS] and is_chaotic(case)
    return {"numpy": {"seconds": case.numpy_seconds, "chaotic": chaotic}, **row}


def run_programs(options: argparse.Namespace) -> Iterator[tuple[str, Row]]:
    """Each program's row, as it ends. This process starts no device, so that it can fork."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(options.jobs) as pool:
        device = DeviceLock(Path(folder))
        names = {pool.submit(run_program, options, device, name): name for name in options.only}
        for done in as_completed(names):
            yield names[done], done.result()


def _describe_device() -> str:
    return Probe().describe()


def _cell(figures: Figures) -> str:
    if "error" in figures:
        return "fails"
    time = f"{1e3 * figures['seconds']:.4g}{'*' if 'differs' in figures else ''}"
    return "too slow" if "timed_out" in figures else time


def _has_failed(row: Row) -> bool:
    return "error" in row[OURS] or ("differs" in row[OURS] and not row["numpy"]["chaotic"])


def summarize(rows: dict[str, Row]) -> None:
    valid = [row for row in rows.values() if not _has_failed(row)]
    chaotic = sum(row["numpy"]["chaotic"] for row in valid)
    show(f"programs that validate, of {len(rows)}", len(valid) - chaotic)
    show("others, which differ as NumPy does from itself", chaotic)
    if not valid:
        return
    show("faster than NumPy", sum(row[OURS]["seconds"] < row["numpy"]["seconds"] for row in valid))
    show("the first call, median", median(row[OURS]["first"] for row in valid), "s", most=3)
    for peer, least in {"numpy": 0.0, **PEERS}.items():
        timed = [row for row in valid if "seconds" in row.get(peer, ())]
        finished = [row for row in timed if "timed_out" not in row[peer]]
        for which, chosen in ("that it finished", finished), ("with those at the limit", timed):
            if chosen and (chosen is finished or timed != finished):
                mean = geometric_mean(row[peer]["seconds"] / row[OURS]["seconds"] for row in chosen)
                show(f"against {peer}, on {len(chosen)} {which}", mean, "x", least=least)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--preset", choices=PRESETS, default="L")
    parser.add_argument("--only", nargs="+", metavar="PROGRAM")
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="by default, those installed")
    parser.add_argument("--limit", type=float, default=10, help="seconds for one call of a peer")
    parser.add_argument("--jobs", type=int, default=1, help="programs to prepare at once")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    options = parser.parse_args()
    if not (names := names_in(options.checkout)):
        parser.error(
            f"{options.checkout} is not a checkout of NPBench: it has no bench_info/*.json"
        )
    if unknown := set(options.only or ()) - set(names):
        parser.error(f"the checkout has no program named {', '.join(sorted(unknown))}")
    options.only = options.only or names
    if options.peers is None:
        options.peers = [*filter(importlib.util.find_spec, PEERS)]
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the sides share the card
    with ProcessPoolExecutor(1) as pool:
        print(device := pool.submit(_describe_device).result())
    print(f"{'ms':26}", *(f"{side:>10}" for side in ("numpy", OURS, *options.peers)), flush=True)
    rows: dict[str, Row] = {}
    for name, row in run_programs(options):
        rows[name] = row
        print(f"{name:26}", *(f"{_cell(figures):>10}" for figures in row.values()), flush=True)
        print(row[OURS].get("error", ""), end="", file=sys.stderr)
        if "differs" in row[OURS]:
            print(f"* {row[OURS]['differs']}", file=sys.stderr)
        if options.json:
            record = {"format": FORMAT, "device": device, "preset": options.preset, "rows": rows}
            options.json.write_text(json.dumps(record, indent=1))
    summarize(rows)
    return any(map(_has_failed, rows.values()))


if __name__ == "__main__":
    sys.exit(main())
