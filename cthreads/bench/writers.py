"""The output formats. Each writes and flushes a record as soon as its case has ended."""

from __future__ import annotations

import csv
import io
import itertools
import json
from collections.abc import Sequence
from typing import TextIO

from cthreads.bench.harness import Measurement
from cthreads.bench.jobs import Job
from cthreads.bench.records import (
    CSV_SPELLING,
    Record,
    columns_of,
    record_of,
    samples_of,
    to_cell,
)
from cthreads.bench.wording import aligned, described, printable, shown, varying
from cthreads.gpu import DeviceInfo

NUMBER_WIDTH = 11


class Writer:
    """JSON, a record to a line."""

    def __init__(self, file: TextIO, jobs: Sequence[Job], device: DeviceInfo) -> None:
        self.file, self.jobs, self.device = file, jobs, device
        self.begin()

    def begin(self) -> None:
        """Write what comes before the first record."""

    def write(self, job: Job, measurement: Measurement) -> None:
        self.write_json(record_of(job, measurement, self.device))

    def write_json(self, record: Record) -> None:
        self.write_line(json.dumps({k: v for k, v in record.items() if v is not None}))

    def write_line(self, line: str) -> None:
        self.file.write(f"{line}\n")  # in one piece, so that Ctrl-C cannot leave half of it
        self.file.flush()


class SampleWriter(Writer):
    def write(self, job: Job, measurement: Measurement) -> None:
        for record in samples_of(job, measurement, self.device):
            self.write_json(record)


class CsvWriter(Writer):
    def begin(self) -> None:
        self._columns = columns_of(self.jobs, self.device)
        self._write_row([name.replace(*CSV_SPELLING) for name in self._columns])

    def write(self, job: Job, measurement: Measurement) -> None:
        record = record_of(job, measurement, self.device)
        self._write_row([to_cell(record.get(name)) for name in self._columns])

    def _write_row(self, cells: Sequence[object]) -> None:
        self.write_line(csv_line(cells))


def csv_line(cells: Sequence[object]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(cells)  # with CRLF as its line end, it quotes both of those
    return text.getvalue().removesuffix("\r\n")


class TableWriter(Writer):
    """A table for each stretch of like jobs. What its cases have in common is in its title."""

    def begin(self) -> None:
        stretches = itertools.groupby(self.jobs, lambda job: (job.case.BENCH, job[1:]))
        self._tables = [list(jobs) for _, jobs in stretches]
        self._rows_left = 0
        self.write_line(printable(f"{self.device}, {self.device.driver}"))

    def write(self, job: Job, measurement: Measurement) -> None:
        if not self._rows_left:
            self._begin_table(self._tables.pop(0))
        self._rows_left -= 1
        record = record_of(job._replace(summarises=job.reps > 1), measurement, self.device)
        self._write_row([shown(name, record[name]) for name in self._columns])

    def _begin_table(self, jobs: list[Job]) -> None:
        job, cases = jobs[0], [job.case for job in jobs]
        fields, results = varying(cases), _result_columns(job)
        common = described(job.case, [name for name in vars(job.case) if name not in fields])
        title = f"{job.case.BENCH} {common} reps={job.reps} {printable(job.label)}"
        headings = [*fields, *results.values(), "ok"]
        widest = [max(len(shown(name, vars(case)[name])) for case in cases) for name in fields]
        widest += [*[NUMBER_WIDTH] * len(results), len("false")]
        self._widths = list(map(max, widest, map(len, headings)))
        self._columns, self._texts = [*fields, *results, "ok"], len(fields)
        self._rows_left = len(jobs)
        self.write_line(f"\n{title.rstrip()}")
        self._write_row(headings)

    def _write_row(self, cells: list[str]) -> None:
        self.write_line(aligned(cells, self._widths, self._texts))


def _result_columns(job: Job) -> dict[str, str]:
    """Their keys and headings: the whole spread of the headline, and the others' medians."""
    case, headline = job.case, job.case.HEADLINE.name
    if job.reps == 1:
        return {name: name for name in case.SINGLE}
    statistics = ["p95", *["p99"] * job.p99, "min", "max", "mean"]
    columns = {f"{headline}_p50": f"{headline} p50"} | {f"{headline}_{s}": s for s in statistics}
    return columns | {f"{name}_p50": f"{name} p50" for name in case.SUMMARISED}


WRITERS = {
    "human": TableWriter,
    "json": Writer,
    "jsonl": Writer,
    "csv": CsvWriter,
    "samples": SampleWriter,
}
