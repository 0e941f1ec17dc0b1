"""Draws a record of `--json` as one chart: `python -m benchmarks.npbench.chart RECORD IMAGE`."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from benchmarks.catalog import OURS

STYLES = {
    OURS: ("cthreads", "#d1495b", "o"),
    "cupy": ("CuPy, on the same source", "#00798c", "s"),
    "jax": ("JAX, on rewritten source", "#e09f1f", "D"),
}
"""Each side's label, colour and marker."""
ROW_INCHES = 0.19


def draw(record: dict[str, Any]) -> Figure:
    """A row for each program, and a mark for each side's speed-up over NumPy."""

    def speed_up(name: str, side: str) -> float:
        row = record["rows"][name]
        return float(row["numpy"]["seconds"] / row[side]["seconds"])

    def names_with(side: str, key: str) -> list[str]:
        return [name for name, row in record["rows"].items() if key in row.get(side, ())]

    names = sorted(names_with(OURS, "seconds"), key=lambda name: speed_up(name, OURS))
    figure = Figure(figsize=(8, 1.4 + ROW_INCHES * len(names)), layout="constrained")
    axes = figure.subplots()

    def mark(side: str, chosen: list[str], colour: str, marker: str, label: str = "") -> None:
        if chosen:
            across, down = [speed_up(name, side) for name in chosen], [*map(names.index, chosen)]
            axes.scatter(across, down, s=22, color=colour, marker=marker, label=label, zorder=2)

    for side, (label, colour, marker) in reversed(STYLES.items()):
        timed = [name for name in names_with(side, "seconds") if name in names]
        stopped = names_with(side, "timed_out")
        mark(side, [name for name in timed if name not in stopped], colour, marker, label)
        mark(side, [name for name in timed if name in stopped], colour, "<")
    axes.scatter([], [], s=22, color="grey", marker="<", label="stopped at the time limit")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="times as fast as NumPy", ylim=(-1, len(names)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.set_yticks(range(len(names)), names, fontsize=8)
    axes.tick_params(top=True, labeltop=True)
    axes.grid(color="#e4e4e4")
    figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize=8, columnspacing=0.8)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", type=Path)
    parser.add_argument("image", type=Path)
    options = parser.parse_args()
    draw(json.loads(options.record.read_text())).savefig(options.image, dpi=110)
