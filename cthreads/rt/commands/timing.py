"""Device timestamps around submissions. A device has a timeline only while someone is profiling.

Recorded command buffers stay as they are: a submission goes between two small ones, which each
write a timestamp. The caller holds the device's lock, except for `Timeline.open`.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

from cthreads.errors import CThreadsGPUError
from cthreads.rt.driver.adapters import DeviceInfo
from cthreads.rt.memory.allocator import Block
from cthreads.rt.queue import Commands, Ending, Queue, Ticket
from cthreads.rt.driver.vk import Handle, Vulkan

_TIMESTAMP_QUERY = 2
_BOTTOM_OF_PIPE = 0x2000
"""A timestamp at this stage is written once all earlier work has ended."""
_WAIT_FOR_64_BITS = 0x3


@dataclass(eq=False, slots=True)
class Span:
    """One kernel, graph, transfer or fill. Times are in seconds."""

    timeline: Timeline
    kind: str
    name: str
    nbytes: int
    source: int | None
    """Tells apart the host objects that transfers of one name come from."""
    began: float
    """On the host's clock, `time.perf_counter`."""
    host_seconds: float = 0.0
    """How long a transfer kept its caller."""
    intervals: list[tuple[float, float]] = field(default_factory=list)
    """The start, on the device's clock, and the length of each submission that has ended."""


class Clock:
    """Turns the readings of a counter that wraps into seconds."""

    def __init__(self, period: float, bits: int) -> None:
        self._tick, self._mask = period * 1e-9, (1 << bits) - 1
        self._last: int | None = None
        self._ticks = 0

    def interval(self, first: int, second: int) -> tuple[float, float]:
        """The start, counted from that of the first interval, and the length. Call it in order."""
        self._ticks += 0 if self._last is None else (first - self._last) & self._mask
        self._last = first
        return self._ticks * self._tick, ((second - first) & self._mask) * self._tick


@dataclass(frozen=True, eq=False, slots=True)
class _Bracket:
    queries: Handle
    before: Commands
    after: Commands


class Stopwatch:
    """Times submissions. It keeps its queries until the device closes."""

    def __init__(self, vk: Vulkan, device: Handle, queue: Queue) -> None:
        self._vk, self._device, self._queue = vk, device, queue
        self._pools: list[Handle] = []
        self._spare: list[_Bracket] = []
        self._ticks = vk.ffi.new("uint64_t[2]")

    def submit(
        self,
        parts: Sequence[Commands],
        uses: Iterable[Block],
        release: Callable[[], None],
        ending: Ending | None,
        span: Span,
    ) -> Ticket:
        """As `Queue.submit`."""
        try:
            bracket = self._spare.pop() if self._spare else self._new_bracket()
        except CThreadsGPUError:
            release()
            raise

        def release_all() -> None:
            self._spare.append(bracket)
            release()

        commands = self._queue.chain([bracket.before, *parts, bracket.after])
        submitted = time.perf_counter()
        ticket = span.timeline.last = self._queue.submit(commands, uses, release_all, ending)
        ticket.actions.append(partial(self._read, bracket, span, submitted))
        return ticket

    def _read(self, bracket: _Bracket, span: Span, submitted: float) -> None:
        timeline, ticks, read = span.timeline, self._ticks, self._vk.lib.vkGetQueryPoolResults
        if read(self._device, bracket.queries, 0, 2, 16, ticks, 8, _WAIT_FOR_64_BITS) < 0:
            return  # a gap in a profile is no reason to fail the work
        start, seconds = timeline.clock.interval(ticks[0], ticks[1])
        span.intervals.append((start, seconds))
        timeline.offset = max(timeline.offset, submitted - start)

    def _new_bracket(self) -> _Bracket:
        vk, halves = self._vk, []
        queries = vk.create("QueryPool", self._device, queryType=_TIMESTAMP_QUERY, queryCount=2)
        with ExitStack() as undo:
            undo.callback(vk.destroy, "QueryPool", self._device, queries)
            for query in range(2):
                with self._queue.recording(fenced=False) as commands:
                    if not query:
                        vk.lib.vkCmdResetQueryPool(commands.buffer, queries, 0, 2)
                    vk.lib.vkCmdWriteTimestamp(commands.buffer, _BOTTOM_OF_PIPE, queries, query)
                undo.callback(self._queue.recycle, commands)
                halves.append(commands)
            undo.pop_all()
        self._pools.append(queries)
        return _Bracket(queries, *halves)

    def close(self) -> None:
        for queries in self._pools:
            self._vk.destroy("QueryPool", self._device, queries)


class Timeline:
    """What a device has been asked to do, in order."""

    def __init__(self, info: DeviceInfo) -> None:
        self.spans: list[Span] = []
        self.clock = Clock(info.timestamp_period, info.timestamp_bits)
        self.offset = 0.0
        """From the device's clock to the host's: the least by which nothing precedes its cause."""
        self.last: Ticket | None = None
        self.users = 0

    def open(self, kind: str, name: str, nbytes: int = 0, source: int | None = None) -> Span:
        span = Span(self, kind, name, nbytes, source, time.perf_counter())
        self.spans.append(span)
        return span
