"""Running a fixed sequence of work any number of times. One run is a pass.

How passes reach the device depends on how long they are expected to take:

- Short passes share a submission, as many as fit the stream's budget.
- One pass of a few commands is an ordinary task, and shares a batch with other launches.
- A pass that is too long for one submission, or has not been timed, is cut into pieces.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence

from cthreads.rt.commands.command_list import RepeatedList
from cthreads.rt.commands.stream import BUDGET_SECONDS, MAX_UNFINISHED, Stream
from cthreads.rt.commands.timing import Span
from cthreads.rt.commands.work import Task, Work

MAX_PASSES = 64
"""In one submission."""
MAX_PASS_SECONDS = 0.25
"""A longer pass is cut into pieces."""
MAX_BATCHED_COMMANDS = 16
"""One pass of so few commands goes into a batch."""
MAX_SNAPSHOT_BYTES = 64 << 20
"""Passes wait while the copies of their logs would take more than this."""


class PassRunner:
    """For one thread at a time. The blocks of its work must stay allocated while it may run."""

    def __init__(self, stream: Stream, works: Sequence[Work]) -> None:
        self._stream, self._works, self.work = stream, works, Work.joined(works)
        self._list: RepeatedList | None = None
        self._started: deque[tuple[Task, int]] = deque()
        """The tasks that run `_list` and may not have ended, with their counts of passes."""

    @property
    def fits_a_batch(self) -> bool:
        """Whether one pass is best enqueued as an ordinary task."""
        whole = self.work
        return len(whole.commands) <= MAX_BATCHED_COMMANDS and whole.seconds <= MAX_PASS_SECONDS

    def encode(self) -> RepeatedList:
        """Make the command list for repeated passes now, if that has not been done."""
        stream = self._stream
        if self._list is None:
            with stream.lock:
                commands = self.work.commands
                self._list = stream.retry_after_trim(RepeatedList, stream.resources, commands)
        return self._list

    def start(self, times: int, new_task: Callable[[Work], Task], span: Span | None) -> int:
        """Start at least one of `times` passes, each whole or not at all, and say how many.

        `new_task` makes the tasks that run them, which are one or more.
        """
        stream, whole = self._stream, self.work
        if (seconds := whole.seconds) > MAX_PASS_SECONDS:
            stream.poll()  # an earlier pass may have been timed by now
            seconds = whole.seconds
        if seconds > MAX_PASS_SECONDS:
            stream.enqueue_apart([new_task(piece) for piece in self._pieces()], span)
            return 1
        if not whole.commands:
            stream.enqueue(new_task(whole), span)
            return times
        repeated = self.encode()
        passes = min(times, MAX_PASSES, max(1, int(BUDGET_SECONDS / seconds)))
        passes = self._wait_for_snapshots(passes, repeated.log_bytes)
        task = new_task(whole)
        self._started.append((task, passes))
        stream.enqueue_passes(task, repeated, passes, span)
        return passes

    def _pieces(self) -> list[Work]:
        """Cut a pass into pieces that fit the budget.

        Work that has not been timed is a piece by itself, unless there is so much of it that the
        stream could not hold the pieces. The last piece names every block, so that waiting for
        any of them waits for the whole pass, and so for its fault.
        """
        untimed_seconds = BUDGET_SECONDS / -(-len(self._works) // MAX_UNFINISHED)
        pieces: list[list[Work]] = []
        room = 0.0
        for work in self._works:
            seconds = work.seconds if work.is_timed else untimed_seconds
            if not pieces or seconds > room:
                pieces.append([])
                room = BUDGET_SECONDS
            pieces[-1].append(work)
            room -= seconds
        *earlier, last = map(Work.joined, pieces)
        return [*earlier, Work(last.commands, self.work.blocks, last.durations)]

    def _wait_for_snapshots(self, passes: int, log_bytes: int) -> int:
        """Wait until the logs of some of `passes` fit beside those in flight, and say how many."""
        started = self._started
        while started and (started[0][0].ticket is None or started[0][0].ticket.done):
            started.popleft()
        if not log_bytes:
            return passes
        room = min(max(2, MAX_SNAPSHOT_BYTES // log_bytes), 2 * MAX_PASSES)
        passes = min(passes, room // 2)
        while passes + sum(count for _, count in started) > room:
            if ticket := started[0][0].ticket:
                self._stream.wait(ticket)
            started.popleft()
        return passes

    def close(self) -> None:
        """Free the command list once its passes have ended."""
        stream, repeated, self._list = self._stream, self._list, None
        if repeated is None or stream.refusal:
            return
        with stream.lock:
            tickets = [task.ticket for task, _ in self._started if task.ticket]
            if tickets and not tickets[-1].done:
                tickets[-1].cleanups.append(repeated.close)
            else:
                repeated.close()
