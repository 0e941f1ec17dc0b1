"""Device timestamps around submissions, for estimates of duration and for profiles.

Command lists stay as they are: a timed submission goes between two small command buffers, which
each write a timestamp. The caller holds the device's lock, except for `Timeline.open`.
"""

from __future__ import annotations

import time
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from cthreads.rt.commands.buffers import CommandBuffer, CommandBuffers
from cthreads.rt.driver.adapters import DeviceInfo
from cthreads.rt.driver.vk import Handle, Vulkan

_TIMESTAMP_QUERY = 2
_BOTTOM_OF_PIPE = 0x2000
"""A timestamp at this stage is written once all earlier work has ended."""
_WAIT_FOR_64_BITS = 0x3


class Bracket(NamedTuple):
    """The command buffers that go before and after a timed submission."""

    queries: Handle
    before: CommandBuffer
    after: CommandBuffer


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


class Stopwatch:
    """Times submissions. It keeps its queries until the device closes."""

    def __init__(
        self, vk: Vulkan, device: Handle, info: DeviceInfo, buffers: CommandBuffers
    ) -> None:
        self._vk, self._device, self._buffers = vk, device, buffers
        self._clock = Clock(info.timestamp_period, info.timestamp_bits)
        self._pools: list[Handle] = []
        self._spare: list[Bracket] = []
        self._ticks = vk.ffi.new("uint64_t[2]")

    def take(self) -> Bracket:
        """A bracket that is ready to submit. It goes back through `put_back`."""
        return self._spare.pop() if self._spare else self._new_bracket()

    def put_back(self, bracket: Bracket) -> None:
        self._spare.append(bracket)

    def read(self, bracket: Bracket) -> tuple[float, float] | None:
        """The start and the length, in seconds, of a submission that has ended."""
        ticks, read = self._ticks, self._vk.lib.vkGetQueryPoolResults
        if read(self._device, bracket.queries, 0, 2, 16, ticks, 8, _WAIT_FOR_64_BITS) < 0:
            return None  # a missing time is no reason to fail the work
        return self._clock.interval(ticks[0], ticks[1])

    def _new_bracket(self) -> Bracket:
        vk = self._vk
        queries = vk.create("QueryPool", self._device, queryType=_TIMESTAMP_QUERY, queryCount=2)
        with ExitStack() as undo:
            undo.callback(vk.destroy, "QueryPool", self._device, queries)
            before = self._buffers.record(partial(self._encode, queries, 0))
            undo.callback(self._buffers.recycle, before)
            after = self._buffers.record(partial(self._encode, queries, 1))
            undo.pop_all()
        self._pools.append(queries)
        return Bracket(queries, before, after)

    def _encode(self, queries: Handle, query: int, buffer: Handle) -> None:
        if query == 0:
            self._vk.lib.vkCmdResetQueryPool(buffer, queries, 0, 2)
        self._vk.lib.vkCmdWriteTimestamp(buffer, _BOTTOM_OF_PIPE, queries, query)

    def close(self) -> None:
        for queries in self._pools:
            self._vk.destroy("QueryPool", self._device, queries)


class Span:
    """One kernel, graph, transfer or fill in a profile. Times are in seconds."""

    __slots__ = (
        *("began", "clock_offset", "host_seconds", "intervals"),
        *("kind", "name", "nbytes", "source"),
    )

    def __init__(self, kind: str, name: str, nbytes: int, source: int | None) -> None:
        self.kind, self.name, self.nbytes = kind, name, nbytes
        self.source = source
        """Tells apart the host objects that transfers of one name come from."""
        self.began = time.perf_counter()
        self.host_seconds = 0.0
        """How long a transfer kept its caller."""
        self.intervals: list[tuple[float, float]] = []
        """The start, on the device's clock, and the length of each submission that has ended."""
        self.clock_offset = -float("inf")
        """The least device-to-host clock offset at which none starts before it was submitted."""

    def add(self, interval: tuple[float, float], submitted: float) -> None:
        self.intervals.append(interval)
        self.clock_offset = max(self.clock_offset, submitted - interval[0])


class Timeline:
    """What a device has been asked to do, in order. It has one only while it is being profiled."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.users = 0

    def open(self, kind: str, name: str, nbytes: int = 0, source: int | None = None) -> Span:
        span = Span(kind, name, nbytes, source)
        self.spans.append(span)
        return span
