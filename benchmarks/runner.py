"""Starts a side's process. Peers clash if they share one: in names, libraries and memory."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter

from benchmarks import ROOT
from benchmarks.catalog import SIDES
from benchmarks.results import Outcome


def run_side(name: str, cases: Sequence[str], quick: bool, peers: Path, timeout: float) -> Outcome:
    own = [peers.resolve() / package for package in SIDES[name].packages[:1]]
    path = [*own, ROOT, *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    start = perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        report, size = Path(scratch, "outcome.json"), "quick" if quick else "full"
        try:
            last_words = subprocess.run(
                [sys.executable, "-m", "benchmarks.worker", report, name, size, *cases],
                cwd=scratch,
                env={
                    **os.environ,
                    "PYTHONPATH": os.pathsep.join(map(str, path)),
                    "CTHREADS_CACHE_DIR": str(Path(scratch, "cache")),
                    "TMPDIR": scratch,
                },
                capture_output=True,
                text=True,
                timeout=timeout,
            )
            ending = f"exit status {last_words.returncode}\n{last_words.stderr[-1500:]}"
        except subprocess.TimeoutExpired:
            ending = f"stopped after {timeout:g} s"
        outcome = Outcome(**json.loads(report.read_text())) if report.exists() else Outcome()
    for case in () if outcome.missing else cases:
        if case not in outcome.figures:
            outcome.errors.setdefault(case, ending)
    outcome.seconds = round(perf_counter() - start, 1)
    return outcome
