"""Results as text for people and as JSON for programs."""

import os
import platform
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib import metadata
from textwrap import indent

import cthreads
from benchmarks.bars import NOT_MEASURED, verdicts
from benchmarks.catalog import CASES
from benchmarks.results import Results

FORMAT_VERSION = 1


def document(results: Results, quick: bool) -> dict[str, object]:
    return {
        "format": FORMAT_VERSION,
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "quick": quick,
        "host": {"platform": platform.platform(), "cores": os.cpu_count()},
        "versions": {
            "python": platform.python_version(),
            "cthreads": cthreads.__version__,
            **{package: metadata.version(package) for package in ("numpy", "vulkan", "xdsl")},
        },
        "cases": {name: asdict(case) for name, case in CASES.items()},
        "sides": {name: asdict(outcome) for name, outcome in results.items()},
        "bars": [asdict(verdict) for verdict in verdicts(results)],
    }


def text(results: Results) -> str:
    errors = [
        f"{name} failed in {case}:\n{indent(error.rstrip(), '    ')}"
        for name, outcome in results.items()
        for case, error in outcome.errors.items()
    ]
    bars = [
        (v.bar, _number(v.value), v.target, v.note or ("met" if v.met else "MISSED"))
        for v in verdicts(results)
        if not v.note.endswith(NOT_MEASURED)
    ]
    tables = [_table(list(_figure_rows(results))), _table([("bar", "value", "target", ""), *bars])]
    return "\n\n".join([*errors, *filter(None, tables)])


def _figure_rows(results: Results) -> Iterator[Sequence[str]]:
    present = {name: outcome for name, outcome in results.items() if outcome.figures}
    yield ("case", "unit", *present)
    for name, case in CASES.items():
        for key, unit in case.units.items():
            values = [outcome.figures.get(name, {}).get(key) for outcome in present.values()]
            if any(value is not None for value in values):
                label = name if key in ("rate", "time") else f"{name}, {key}"
                yield (label, unit, *map(_number, values))


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _table(rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns under the first row, or nothing if that is the only one."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join(lines) if len(rows) > 1 else ""
