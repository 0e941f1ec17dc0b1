"""Runs a campaign of random kernels or whole functions, and shrinks each failure."""

from __future__ import annotations

import argparse
import gc
import itertools
import multiprocessing
import os
import random
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from pathlib import Path

from cthreads.gpu import device_name

from .case import Source
from .compare import VARIANTS, Checks, Mismatch
from .machine import Machine
from .shrink import shrink
from .subjects import DERIVATIVES, FUNCTIONS, KERNELS, Subject, subject_of

HANG_SECONDS = 60


@dataclass(frozen=True)
class Report:
    """A worker sends a case's source, then a report, and then None when it is free again."""

    traits: frozenset[str] = frozenset()
    failure: str = ""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    add = parser.add_argument
    add(
        "--functions",
        dest="is_of_functions",
        action="store_true",
        help="write whole functions for @jit, and not kernels",
    )
    add("--derivatives", action="store_true", help="write whole functions, and differentiate them")
    add("--count", type=int, default=1000, help="how many cases")
    add("--seed", type=int, default=0, help="the first seed; the rest follow it")
    families = sorted({*KERNELS.families, *FUNCTIONS.families})
    add("--family", action="append", choices=families, help="skip the others' seeds")
    add("--jobs", type=int, default=1, help="how many processes")
    add("--device-share", type=float, default=1, help="the share run on the device")
    add("--pass-share", type=float, default=1, help="the share checked in every pass and variant")
    add("--text-share", type=float, default=0.05, help="the share of those printed and parsed")
    add("--seconds", type=float, default=float("inf"), help="stop after this long")
    add("--shrink-seconds", type=float, default=30, help="the time to spend on each failure")
    add("--out", type=Path, default=Path("build/fuzz"), help="where failing cases go")
    add("--replay", type=Path, metavar="FILE", help="check and shrink one saved case instead")
    return parser


def _subject(options: argparse.Namespace) -> Subject:
    if options.derivatives:
        return DERIVATIVES
    return FUNCTIONS if options.is_of_functions else KERNELS


def _machine(options: argparse.Namespace) -> Machine:
    return Machine.current() if options.device_share else Machine()


def _checks_for(seed: int, machine: Machine, options: argparse.Namespace) -> Checks:
    rng = random.Random(seed)
    every_pass = rng.random() < options.pass_share
    text = every_pass and rng.random() < options.text_share
    variants = tuple(VARIANTS) if every_pass else (rng.choice(("checked", "widened")),)
    return Checks(
        machine, every_pass, text, variants if rng.random() < options.device_share else ()
    )


def _save(path: Path, source: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)
    return path


def _shrunk(case: Source, failure: Mismatch, checks: Checks, seconds: float) -> str:
    """Only the comparisons that the failure needs are repeated."""
    if not failure.stage.startswith("device"):
        checks = replace(checks, on_device=()) if checks.every_pass else checks
    else:
        checks = replace(checks, every_pass=False, text=False)
    return shrink(case.source, failure, checks, seconds)


def _work(connection: Connection, options: argparse.Namespace) -> None:
    machine, subject = _machine(options), _subject(options)
    gc.freeze()  # or each collection would visit all the modules again
    while (seed := connection.recv()) is not None:
        case, expected = subject.of_seed(seed, machine)
        checks = _checks_for(seed, machine, options)
        connection.send(case.source)
        try:
            connection.send(Report(frozenset(subject.check(case, expected, checks))))
        except Mismatch as failure:
            connection.send(Report(failure=str(failure)))
            small = _shrunk(case, failure, checks, options.shrink_seconds)
            _save(options.out / f"seed_{seed}_shrunk.py", small)
        case.forget()
        connection.send(None)


class _Worker:
    """A process of its own, since a driver that is given bad code may crash or hang."""

    def __init__(self, options: argparse.Namespace) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(theirs, options), daemon=True)
        self.process.start()
        theirs.close()

    def give(self, seed: int) -> None:
        self.seed, self.source, self.since = seed, "", time.monotonic()
        self.is_free = self.has_reported = False
        self.connection.send(seed)

    def report(self, patience: float) -> Report | None:
        """Takes the messages that have come. Gives each seed's report once."""
        report = None
        try:
            while not self.is_free and self.connection.poll():
                match self.connection.recv():
                    case str() as source:
                        self.source = source
                    case Report() as report:
                        self.has_reported = True
                    case None:
                        self.is_free = True
            if self.is_free or time.monotonic() - self.since < patience:
                return report
            what = "hung"
        except (EOFError, OSError):
            what = "crashed"
        self.stop()
        self.is_free = True
        return report if self.has_reported else Report(failure=f"the process {what}")

    def stop(self) -> None:
        self.process.kill()
        self.process.join()


def _campaign(options: argparse.Namespace) -> int:
    started, families, traits, failures = time.monotonic(), Counter(), Counter(), 0
    subject = _subject(options)
    wanted = options.family or subject.families
    seeds = (seed for seed in itertools.count(options.seed) if subject.family_of(seed) in wanted)
    seeds = itertools.islice(seeds, options.count)
    workers = [_Worker(options) for _ in range(min(options.jobs, options.count))]
    for worker in workers:
        worker.give(next(seeds))
    while workers:
        ready = wait([worker.connection for worker in workers], timeout=1)
        if time.monotonic() - started >= options.seconds:
            break
        patience = HANG_SECONDS + options.shrink_seconds
        for worker in list(workers):
            if worker.connection not in ready and time.monotonic() - worker.since < patience:
                continue
            if report := worker.report(patience):
                families[subject.family_of(worker.seed)] += 1
                traits.update(report.traits)
                if report.failure:
                    failures += 1
                    path = _save(options.out / f"seed_{worker.seed}.py", worker.source)
                    print(f"{path}: {report.failure}", flush=True)
            if worker.is_free:
                workers.remove(worker)
                if (seed := next(seeds, None)) is None:
                    worker.stop()
                else:
                    workers.append(worker if worker.process.is_alive() else _Worker(options))
                    workers[-1].give(seed)
    for worker in workers:
        worker.stop()
    seconds = time.monotonic() - started
    where = f", on {device_name()}" if options.device_share else ""
    print(f"{families.total()} {subject.noun}, {failures} failures, {seconds:.0f} s{where}")
    print(", ".join(f"{count} {family}" for family, count in sorted(families.items())))
    for trait, count in sorted(traits.items()):
        print(f"{count:8}  {trait}")
    if workers:
        print(f"out of time; not finished: seeds {sorted(worker.seed for worker in workers)}")
    return int(failures > 0)


def _replay(options: argparse.Namespace) -> int:
    source, machine = options.replay.read_text(), _machine(options)
    subject = subject_of(source)
    case, expected = subject.of_text(source, machine)
    checks = Checks(machine, True, True, tuple(VARIANTS) if options.device_share else ())
    try:
        print("passes:", ", ".join(sorted(subject.check(case, expected, checks))))
    except Mismatch as failure:
        small = _shrunk(case, failure, checks, options.shrink_seconds)
        print(f"{_save(options.out / f'{options.replay.stem}_shrunk.py', small)}: {failure}")
        return 1
    return 0


@contextmanager
def _stopped_by_signals(options: argparse.Namespace) -> Iterator[None]:
    """Ctrl-C or `kill` ends a campaign as running out of time does, with its counts."""

    def stop(*_: object) -> None:
        options.seconds = 0

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def main(argv: list[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    if strangers := set(options.family or ()) - set(_subject(options).families):
        parser.error(f"{min(strangers)} is not a family of {_subject(options).noun}")
    with tempfile.TemporaryDirectory() as cache:  # these kernels will never be wanted again
        os.environ["CTHREADS_CACHE_DIR"] = cache
        if options.replay:
            return _replay(options)
        with _stopped_by_signals(options):
            return _campaign(options)
