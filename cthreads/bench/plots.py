"""One benchmark's points as a Matplotlib figure. Runs are known by letters."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, NullLocator

from cthreads.bench.cases import Case
from cthreads.bench.runs import Point
from cthreads.bench.wording import described, shown, varying

Runs = Mapping[str, Sequence[Point]]

STYLE = {
    "text.parse_math": False,
    "svg.hashsalt": "cthreads",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
}
DASHES, MARKERS = ("-", "--", ":", "-."), "osD^"
MAX_TICKS = 12
INCIDENTAL = ("iters", "warmup")
"""Fields that may change along a curve."""


def picture(runs: Runs, format_: str) -> bytes:
    """Curves along the benchmark's axis if that varies, and bars if not."""
    cases = list(dict.fromkeys(point.case for points in runs.values() for point in points))
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(8, 3.4), layout="constrained")
        draw = _curves if cases[0].AXIS in varying(cases) else _bars
        if keys := draw(figure.subplots(), runs, cases):
            figure.legend(keys.values(), keys, loc="outside right upper")
        data = io.BytesIO()
        figure.savefig(data, format=format_, dpi=100, metadata={"Date": None})
    return data.getvalue()


def _curves(axes: Axes, runs: Runs, cases: list[Case]) -> dict[str, Line2D]:
    axis = cases[0].AXIS
    fields = [name for name in varying(cases) if name not in (axis, *INCIDENTAL)]
    series = list(dict.fromkeys(described(case, fields) for case in cases))
    keys = {name: Line2D([], [], color=f"C{k}") for k, name in enumerate(series) if name}
    for number, (letter, points) in enumerate(runs.items()):
        look: dict[str, Any] = {"ls": DASHES[number % 4], "marker": MARKERS[number % 4], "ms": 3}
        for k, name in enumerate(series):
            own = [point for point in points if described(point.case, fields) == name]
            _curve(axes, own, f"C{k if fields else number}", look)
        if len(runs) > 1:
            keys[f"run {letter}"] = Line2D([], [], color="k" if fields else f"C{number}", **look)
    places = sorted({vars(case)[axis] for case in cases})
    if places[0] > 0 and places[-1] > 8 * places[0] and len(places) <= MAX_TICKS:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xticks(places, [shown(axis, place) for place in places])
    medians = [point.spread.p50 for points in runs.values() for point in points]
    if max(medians) > 50 * min(medians):
        axes.set_yscale("log")
    else:
        axes.set_ylim(bottom=0)
    _number_plainly(axes.yaxis, max(medians))
    axes.set(xlabel=axis, ylabel=cases[0].HEADLINE.unit)
    axes.grid()
    return keys


def _number_plainly(axis: Axis, largest: float) -> None:
    """A logarithmic axis would use formulas, which are off so that users' text stays text."""
    axis.set_major_formatter(EngFormatter() if largest > 1e6 else "{x:g}")


def _curve(axes: Axes, points: list[Point], colour: str, look: dict[str, Any]) -> None:
    points = sorted(points, key=lambda point: vars(point.case)[point.case.AXIS])
    x, spreads = [vars(p.case)[p.case.AXIS] for p in points], [p.spread for p in points]
    axes.plot(x, [s.p50 for s in spreads], color=colour, **look)
    axes.fill_between(
        x, [s.p25 for s in spreads], [s.p75 for s in spreads], color=colour, alpha=0.2, lw=0
    )
    axes.vlines(x, [s.min for s in spreads], [s.max for s in spreads], colour, lw=0.8)
    for place, point in zip(x, points, strict=True):
        if not point.ok:
            axes.plot(place, point.spread.p50, "rx", markersize=10)


def _bars(axes: Axes, runs: Runs, cases: list[Case]) -> dict[str, Patch]:
    height, rows = 0.8 / len(runs), {case: row for row, case in enumerate(cases)}
    for number, points in enumerate(runs.values()):
        y = [rows[point.case] - 0.4 + (number + 0.5) * height for point in points]
        spreads = [point.spread for point in points]
        hatches = ["" if point.ok else "xxx" for point in points]
        axes.barh(y, [s.p50 for s in spreads], height, color=f"C{number}", hatch=hatches)
        axes.hlines(y, [s.min for s in spreads], [s.max for s in spreads], "k", lw=0.8)
        axes.hlines(y, [s.p25 for s in spreads], [s.p75 for s in spreads], "k", lw=2.5)
    axes.set_yticks(range(len(cases)), [described(case, varying(cases)) for case in cases])
    axes.set(xlabel=cases[0].HEADLINE.unit, ylim=(len(cases) - 0.4, -0.6))
    _number_plainly(axes.xaxis, max(p.spread.p50 for points in runs.values() for p in points))
    axes.grid(axis="x")
    axes.figure.set_figheight(min(0.8 + len(cases) * (0.1 + 0.1 * len(runs)), 60))  # type: ignore[union-attr]
    return {f"run {r}": Patch(color=f"C{k}") for k, r in enumerate(runs) if len(runs) > 1}
