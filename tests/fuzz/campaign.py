"""Runs a campaign of random kernels, and shrinks each failure."""

from __future__ import annotations

import argparse
import multiprocessing
import os
import random
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from pathlib import Path

from .case import Case
from .compare import Checks, Mismatch, check, decided_case
from .generator import family_of
from .oracle import expect
from .shrink import shrink

HANG_SECONDS = 60


@dataclass(frozen=True)
class Report:
    traits: frozenset[str]
    failure: str = ""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    add = parser.add_argument
    add("--count", type=int, default=1000, help="how many kernels")
    add("--seed", type=int, default=0, help="the first seed; the rest follow it")
    add("--jobs", type=int, default=1, help="how many processes")
    add("--device-share", type=float, default=1, help="the share also run on the device")
    add("--pass-share", type=float, default=1, help="the share interpreted after every pass")
    add("--text-share", type=float, default=0.05, help="the share of those printed and parsed")
    add("--seconds", type=float, default=float("inf"), help="stop after this long")
    add("--shrink-seconds", type=float, default=30, help="the time to spend on each failure")
    add("--out", type=Path, default=Path("build/fuzz"), help="where failing cases go")
    add("--replay", type=Path, metavar="FILE", help="check and shrink one saved case instead")
    return parser


def _checks_for(seed: int, options: argparse.Namespace) -> Checks:
    rng = random.Random(seed)
    every_pass = rng.random() < options.pass_share
    text = every_pass and rng.random() < options.text_share
    return Checks(every_pass, text, rng.random() < options.device_share)


def _save(name: str, case: Case, failure: Mismatch, checks: Checks, options) -> str:
    options.out.mkdir(parents=True, exist_ok=True)
    (path := options.out / f"{name}.py").write_text(case.source)
    if not failure.stage.startswith("device"):
        checks = replace(checks, device=False)
    path.write_text(shrink(case.source, failure, checks, options.shrink_seconds))
    return f"{path}: {failure}"


def _work(connection: Connection, options: argparse.Namespace) -> None:
    while (seed := connection.recv()) is not None:
        (case, expected), checks = decided_case(seed), _checks_for(seed, options)
        traits = {family_of(seed)}
        traits |= {"after every pass"} if checks.every_pass else set()
        traits |= {"printed and parsed"} if checks.text else set()
        try:
            connection.send(Report(frozenset(traits | check(case, expected, checks))))
        except Mismatch as failure:
            text = _save(f"seed_{seed}", case, failure, checks, options)
            connection.send(Report(frozenset(traits), text))
        case.forget()


class _Worker:
    """A process of its own, since a driver that is given bad code may crash or hang."""

    def __init__(self, options: argparse.Namespace) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(theirs, options), daemon=True)
        self.process.start()
        theirs.close()

    def give(self, seed: int) -> None:
        self.seed, self.since = seed, time.monotonic()
        self.connection.send(seed)

    def report(self, patience: float) -> Report | None:
        try:
            if self.connection.poll():
                return self.connection.recv()
            if time.monotonic() - self.since < patience:
                return None
            what = "hung"
        except (EOFError, OSError):
            what = "crashed"
        self.stop()
        return Report(frozenset(), f"seed {self.seed}: the process {what}")

    def stop(self) -> None:
        self.process.kill()
        self.process.join()


def _campaign(options: argparse.Namespace) -> int:
    started, counts = time.monotonic(), Counter()
    seeds = iter(range(options.seed, options.seed + options.count))
    workers = [_Worker(options) for _ in range(min(options.jobs, options.count))]
    for worker in workers:
        worker.give(next(seeds))
    while workers and time.monotonic() - started < options.seconds:
        wait([worker.connection for worker in workers], timeout=1)
        for worker in list(workers):
            if report := worker.report(HANG_SECONDS + options.shrink_seconds):
                counts.update(["kernels", *report.traits, *["failures"] * bool(report.failure)])
                print(report.failure, end="\n" * bool(report.failure), flush=True)
                workers.remove(worker)
                if (seed := next(seeds, None)) is None:
                    worker.stop()
                else:
                    workers.append(worker if worker.process.is_alive() else _Worker(options))
                    workers[-1].give(seed)
    for worker in workers:
        worker.stop()
    total, failures = counts.pop("kernels", 0), counts.pop("failures", 0)
    print(f"{total} kernels, {failures} failures, {time.monotonic() - started:.0f} s")
    for trait, count in sorted(counts.items()):
        print(f"{count:8}  {trait}")
    if workers:
        print(f"out of time; not finished: seeds {sorted(worker.seed for worker in workers)}")
    return int(failures > 0)


def _replay(options: argparse.Namespace) -> int:
    case, checks = Case(options.replay.read_text()), Checks(True, True, options.device_share > 0)
    try:
        print("passes:", ", ".join(sorted(check(case, expect(case), checks))))
    except Mismatch as failure:
        print(_save(f"{options.replay.stem}_shrunk", case, failure, checks, options))
        return 1
    return 0


def main(argv: list[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    with tempfile.TemporaryDirectory() as cache:  # these kernels will never be wanted again
        os.environ["CTHREADS_CACHE_DIR"] = cache
        return _replay(options) if options.replay else _campaign(options)
