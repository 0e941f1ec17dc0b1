"""`profile()`: where the device's time goes."""

from __future__ import annotations

import json
import os
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cthreads.errors import GpuInvalidArgument, GpuWarning
from cthreads.gpu.launch.devices import current_device
from cthreads.rt import DeviceInfo, Span

MANY_UPLOADS = 3
TRACE_VERSION = 1
_DEVICE_TRACK, _HOST_TRACK = 1, 2


@dataclass(frozen=True, slots=True)
class GpuEvent:
    """One piece of work. Times are in seconds, and starts count from that of the profile."""

    kind: str
    """kernel, graph, upload, download or fill."""
    name: str
    nbytes: int
    start: float
    """When the host asked for it."""
    host_seconds: float
    """How long a transfer kept its caller."""
    intervals: tuple[tuple[float, float], ...]
    """Each start and length of the device's work on it. A copy by the host alone has none."""

    @property
    def device_seconds(self) -> float:
        return sum(seconds for _, seconds in self.intervals)


class GpuProfile:
    """What `profile()` gives. It can be read once its block has ended."""

    def __init__(self, device: DeviceInfo) -> None:
        self.device = device
        self._began = time.perf_counter()
        self._spans: Sequence[Span] | None = None

    def _ended_spans(self) -> Sequence[Span]:
        if self._spans is None:
            raise GpuInvalidArgument("this profile is still running: read it after its block")
        return self._spans

    @property
    def events(self) -> list[GpuEvent]:
        spans = self._ended_spans()
        clock_offset = max((span.clock_offset for span in spans), default=0.0)
        return [_event(span, self._began, clock_offset) for span in spans]

    @property
    def device_seconds(self) -> float:
        return sum(seconds for span in self._ended_spans() for _, seconds in span.intervals)

    @property
    def advice(self) -> list[str]:
        """A line for each array that was uploaded again and again."""
        uploads = Counter(
            (span.name, span.nbytes, span.source)
            for span in self._ended_spans()
            if span.kind == "upload" and span.source is not None
        )
        return [
            f"{name} was uploaded {count:,} times, {count * nbytes:,} bytes in all: "
            "keep it in a GpuArena"
            for (name, nbytes, _), count in uploads.most_common()
            if count >= MANY_UPLOADS
        ]

    def table(self) -> str:
        """A row for each kernel, graph and transferred array, the longest first, then advice."""
        groups: dict[tuple[str, str], list[GpuEvent]] = {}
        for event in self.events:
            groups.setdefault((event.kind, event.name), []).append(event)
        totals = {key: sum(e.device_seconds for e in events) for key, events in groups.items()}
        whole = sum(totals.values()) or 1.0
        lines = ["device ms   share    calls   each µs   host ms          bytes  kind      name"]
        for kind, name in sorted(totals, key=totals.__getitem__, reverse=True):
            events, seconds = groups[kind, name], totals[kind, name]
            host, nbytes = sum(e.host_seconds for e in events), sum(e.nbytes for e in events)
            lines.append(
                f"{seconds * 1e3:9.3f} {seconds / whole:7.1%} {len(events):8,} "
                f"{seconds / len(events) * 1e6:9.1f} {f'{host * 1e3:.3f}' if host else '':>9} "
                f"{f'{nbytes:,}' if nbytes else '':>14}  {kind:8}  {name}"
            )
        return "\n".join(lines + self.advice)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write Chrome's trace event format, which Perfetto opens."""
        tracks = {_DEVICE_TRACK: str(self.device), _HOST_TRACK: "Transfers on the host"}
        entries: list[dict[str, object]] = [
            {"ph": "M", "name": "thread_name", "pid": 1, "tid": track, "args": {"name": name}}
            for track, name in tracks.items()
        ]
        for event in self.events:
            slices = [(_DEVICE_TRACK, *interval) for interval in event.intervals]
            if event.host_seconds:
                slices.append((_HOST_TRACK, event.start, event.host_seconds))
            entries += [
                {"ph": "X", "name": f"{event.kind} {event.name}", "cat": event.kind, "pid": 1}
                | {"tid": track, "ts": start * 1e6, "dur": seconds * 1e6}
                | {"args": {"bytes": event.nbytes}}
                for track, start, seconds in slices
            ]
        trace = {"traceEvents": entries, "otherData": {"cthreads_trace_version": TRACE_VERSION}}
        Path(path).write_text(json.dumps(trace), encoding="utf-8")

    def __str__(self) -> str:
        return repr(self) if self._spans is None else self.table()

    def __repr__(self) -> str:
        state = "running" if self._spans is None else f"{len(self._spans)} events"
        return f"<GpuProfile of {self.device}, {state}>"


def _event(span: Span, began: float, clock_offset: float) -> GpuEvent:
    shift = clock_offset - began
    intervals = tuple((start + shift, seconds) for start, seconds in span.intervals)
    return GpuEvent(
        span.kind, span.name, span.nbytes, span.began - began, span.host_seconds, intervals
    )


@contextmanager
def profile() -> Iterator[GpuProfile]:
    """Time all that any thread gives to the current device. The block's end waits for that work."""
    device = current_device()
    result = GpuProfile(device.info)
    with device.timed() as timeline:
        first = len(timeline.spans)
        try:
            yield result
        finally:
            result._spans = timeline.spans[first:]
    if not device.is_usable:
        text = "the device was shut down inside profile(), which has nothing from after that"
        warnings.warn(text, GpuWarning, stacklevel=3)
    else:
        device.wait(device.latest)
