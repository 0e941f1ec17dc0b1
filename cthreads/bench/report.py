"""One self-contained HTML page of saved runs. It has no scripts, and loads nothing."""

from __future__ import annotations

import base64
import string
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib.util import find_spec
from pathlib import Path

from cthreads.bench.catalog import COMMANDS
from cthreads.bench.comparison import HEADINGS, changes_between, rows_of
from cthreads.bench.options import Refused
from cthreads.bench.runs import Point, Run, conclusions, read_runs
from cthreads.bench.wording import described, number, printable, shown, varying

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>cthreads benchmark report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: white;
       max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin: 2.2rem 0 0.3rem; border-bottom: 1px solid #d0d7de }
img { width: 100% }
.note, summary { color: #57606a }
nav a { margin-right: 0.8rem; color: #0969da }
.scroll { overflow-x: auto }
table { border-collapse: collapse; margin: 0.6rem 0; font-size: 14px }
th, td { padding: 0.15rem 0.6rem; text-align: left; border-bottom: 1px solid #eaeef2 }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
.slower, .wrong { background: #ffebe9 }
.faster, .mended { background: #dafbe1 }
</style>
<h1>cthreads benchmark report</h1>
"""
KEY = (
    "Points and bars are medians. Bands and thick lines span the quartiles, and thin lines the "
    "whole range. Crosses mark wrong results."
)
STATISTICS = ("p50", "p95", "min", "max", "mean")


def write_report(paths: Sequence[Path], page: Path, images: Path | None, threshold: float) -> None:
    """`images` is a folder that also gets each plot as a PNG file."""
    if page.is_file():
        with page.open("rb") as file:
            if file.read(256).removeprefix(BOM_UTF8).lstrip()[:1] not in (b"", b"<"):
                raise Refused(f"{page} is not an HTML page, and writing it would lose its contents")
    found = [run for path in paths for run in read_runs(path)]
    if len(found) > len(string.ascii_uppercase):
        raise Refused(f"these files hold {len(found)} runs, but a report takes at most 26")
    if find_spec("matplotlib") is None:
        raise Refused("a report needs Matplotlib: install cthreads with its extra [lab]")
    from cthreads.bench.plots import picture

    runs = dict(zip(string.ascii_uppercase, found, strict=False))
    benches: dict[str, dict[str, list[Point]]] = {}
    for letter, run in runs.items():
        for case, point in run.points.items():
            benches.setdefault(case.BENCH, {}).setdefault(letter, []).append(point)
    links = "".join(f'<a href="#{bench}">{bench}</a> ' for bench in benches)
    parts = [PAGE, f"<nav>{links}</nav>", *_overview(runs, threshold), _text("p", KEY, "note")]
    for bench, points in benches.items():
        parts += _section(bench, points, picture(points, "svg"), len(runs) > 1)
        if images:
            images.mkdir(parents=True, exist_ok=True)
            (images / f"{bench}.png").write_bytes(picture(points, "png"))
    page.write_text("\n".join([*parts, "</html>\n"]), encoding="utf-8")


def _overview(runs: dict[str, Run], threshold: float) -> Iterator[str]:
    """The runs, and how each differs from the first."""
    rows = [[letter, run.name, *run.origin[1:]] for letter, run in runs.items()]
    yield _table(["run", "name", "device", "driver", "cthreads"], rows, texts=5)
    if wrong := sum(not point.ok for run in runs.values() for point in run.points.values()):
        yield _text("p", f"Wrong results: {wrong}. Their times mean nothing.", "wrong")
    for letter, run in list(runs.items())[1:]:
        if changes := changes_between(runs["A"].points, run.points, threshold):
            counts = Counter(change.verdict for change in changes)
            yield _text("h2", f"Run {letter} against run A")
            yield _text("p", ", ".join(f"{n} {verdict}" for verdict, n in counts.items()) + ".")
            if notable := [row for row in rows_of(changes) if row[-1] != "same"]:
                yield _table(HEADINGS, notable, texts=3, marked=True)
            yield _details("Every case", _table(HEADINGS, rows_of(changes), texts=3, marked=True))


def _section(
    bench: str, runs: dict[str, list[Point]], svg: bytes, is_lettered: bool
) -> Iterator[str]:
    cases = [point.case for points in runs.values() for point in points]
    first, fields, metric = cases[0], varying(cases), cases[0].HEADLINE
    about = next(command.about for command in COMMANDS.values() if command.case is type(first))
    better = "Higher" if metric.higher_is_better else "Lower"
    common = described(first, [name for name in vars(first) if name not in fields])
    yield f'<h2 id="{bench}">{bench}</h2>'
    yield _text("p", f"{about} {better} is better. {common}", "note")
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    yield f'<img alt="{bench}, in {metric.unit}; the table below has the numbers" src="{source}">'
    for letter, points in runs.items():
        if lines := conclusions(points):
            yield _text("p", " ".join([f"Run {letter}:"] * is_lettered + lines))
    rows = [
        [
            *(letter, *(shown(name, vars(point.case)[name]) for name in fields), str(point.reps)),
            *(number(getattr(point.spread, name)) for name in STATISTICS),
            "ok" if point.ok else "wrong",
        ]
        for letter, points in runs.items()
        for point in points
    ]
    table = _table(["run", *fields, "reps", *STATISTICS, "result"], rows, 1 + len(fields), True)
    yield _details(f"The numbers, in {metric.unit}", table)


def _table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], texts: int, marked: bool = False
) -> str:
    """The first `texts` columns are text. A `marked` row takes its colour from its last cell."""

    def line(tag: str, cells: Sequence[str], style: str) -> str:
        inner = (_text(tag, cell, "number" * (k >= texts)) for k, cell in enumerate(cells))
        return f'<tr class="{style}">{"".join(inner)}</tr>\n'

    body = "".join(line("td", row, row[-1] * marked) for row in rows)
    return f'<div class="scroll"><table>\n{line("th", headings, "")}{body}</table></div>'


def _details(summary: str, inner: str) -> str:
    return f"<details>{_text('summary', summary)}{inner}</details>"


def _text(tag: str, text: str, style: str = "") -> str:
    """All that comes from a record passes through here."""
    attribute = f' class="{style}"' if style else ""
    return f"<{tag}{attribute}>{escape(printable(text))}</{tag}>"
