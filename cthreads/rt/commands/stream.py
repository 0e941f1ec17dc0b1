"""The stream of a device, which gathers tasks into batches and submits them in order.

A submission costs the host more than all the rest of a launch. So a task goes to an idle device at
once, but while the device is busy, tasks wait in a pending batch. That batch is submitted when it
is full, or when someone waits for it. It also goes when the device is about to run out of work,
unless it is short and more tasks seem to be coming. Failing all of those, a background thread
submits it within a few milliseconds.

Drivers reset a device whose submission runs for about two seconds. So submissions are timed, and
a batch takes no task that would make it longer than `BUDGET_SECONDS`. A task of a kind that has
not yet been timed has a submission to itself.
"""

from __future__ import annotations

import _thread
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import RLock
from time import perf_counter
from typing import TypeVar

from cthreads.errors import CThreadsGPUError, VulkanOutOfMemory
from cthreads.rt.commands.command_list import BatchList, ListPool, RepeatedList, Resources, Snapshot
from cthreads.rt.commands.queue import Queue
from cthreads.rt.commands.timing import Bracket, Span, Stopwatch
from cthreads.rt.commands.work import Task, Work, revise
from cthreads.rt.driver.adapters import Adapter
from cthreads.rt.driver.vk import Handle
from cthreads.rt.locks import run_within
from cthreads.rt.memory.ticket import Ticket

BUDGET_SECONDS = 0.05
"""The longest that a submission of several tasks or passes is expected to take."""
MAX_BATCH = 32
"""Tasks in one batch."""
MAX_UNFINISHED = 256
"""Past this many tasks, a new one waits for earlier ones, which bounds the memory they hold."""

_BURST_SECONDS = 150e-6
"""A task that comes this soon after the last one will probably be followed by more."""
_WORTH_SUBMITTING_SECONDS = 200e-6
"""Beside a batch that keeps the device for this long, a submission costs little."""
_TIMED_SECONDS, _TIMED_TASKS, _TIMED_EVERY = 1e-3, 8, 17
"""Timing costs a few microseconds. Long and large batches are timed, and a sample of the rest."""
_TICK_SECONDS, _IDLE_TICKS = 0.001, 50
"""How often the background thread looks for a batch, and how often in vain before it ends."""

T = TypeVar("T")


class Batch(Ticket):
    """The tasks of one submission, and what it borrows while it is in flight."""

    __slots__ = (
        *("bracket", "commands", "is_open", "is_read", "passes", "repeated"),
        *("seconds", "snapshots", "span", "submitted", "tasks"),
    )

    def __init__(self, serial: int, span: Span | None) -> None:
        # Ticket's fields are set here, as a batch is made for every lone launch.
        self.serial, self.fence, self.cleanups, self.done = serial, None, [], False
        self.tasks: list[Task] = []
        self.seconds = 0.0
        """How long it is expected to take."""
        self.span, self.submitted = span, 0.0
        self.is_open = span is None
        """Whether more tasks may join it."""
        self.repeated: RepeatedList | None = None
        """If set, the batch is `passes` runs of this list, for one task."""
        self.passes = 1
        self.commands: BatchList | None = None
        self.snapshots: Sequence[Snapshot] = ()
        self.bracket: Bracket | None = None
        self.is_read = False
        """Whether its logs and its time have been read."""


class Stream:
    """Its methods take the device's lock as they need it."""

    def __init__(
        self,
        resources: Resources,
        device: Handle,
        adapter: Adapter,
        lock: RLock,
        on_loss: Callable[[], CThreadsGPUError],
    ) -> None:
        self.resources, self.lock = resources, lock
        self._queue: Queue[Batch] = Queue(resources.vk, device, adapter, lock, self._end, on_loss)
        self._lists = ListPool(resources)
        self._stopwatch = Stopwatch(resources.vk, device, resources.info, resources.buffers)
        self._task_count = self._submission_count = 0
        self._room_until = MAX_UNFINISHED
        """The count of tasks up to which there is known to be room for more."""
        self._last_enqueued = 0.0
        self._has_submitter = False
        self.latest = Ticket(-1)
        """The ticket of the last task."""
        self.latest.done = True

    @property
    def refusal(self) -> CThreadsGPUError | None:
        """Why the device may no longer be touched."""
        return self._queue.refusal

    @property
    def is_lost(self) -> bool:
        return self._queue.is_lost

    def check_usable(self) -> None:
        if self._queue.refusal:
            raise self._queue.refusal.with_traceback(None)

    def enqueue(self, task: Task, span: Span | None = None, at_once: bool = False) -> Ticket:
        """Start a task. Whatever this raises, the task will run if and only if it has a ticket."""
        queue, work, seconds = self._queue, task.work, 0.0
        for duration, count in work.durations:
            seconds += duration.seconds * count
        if self._task_count >= self._room_until:
            self.wait_for_room()
        with self.lock:
            if queue.refusal:
                self.check_usable()
            pending = queue.pending
            batch = pending[-1] if pending else None
            if not batch or span or not batch.is_open or batch.seconds + seconds > BUDGET_SECONDS:
                batch = Batch(self._task_count, span)
                self.latest = batch
                pending.append(batch)
            self._task_count += 1
            for block in work.blocks:
                block.last_use = batch
            batch.seconds += seconds
            task.ticket = batch
            batch.tasks.append(task)
            if at_once or not queue.in_flight or self._is_due(batch):
                self._submit_or_withdraw(batch, task)
            elif not self._has_submitter:
                self._start_submitter(batch, task)
            self._last_enqueued = perf_counter()
        return batch

    def _is_due(self, batch: Batch) -> bool:
        """Whether to submit the last pending batch though the device may still be busy."""
        queue, seconds = self._queue, batch.seconds
        if len(batch.tasks) >= MAX_BATCH or seconds > BUDGET_SECONDS or not batch.is_open:
            queue.poll()
            return True
        if len(queue.pending) > 1:
            return True
        # A loop of short tasks fills whole batches, so it needs few different command lists.
        is_burst = perf_counter() - self._last_enqueued < _BURST_SECONDS
        return (seconds > _WORTH_SUBMITTING_SECONDS or not is_burst) and queue.poll() < 2

    def enqueue_passes(
        self, task: Task, repeated: RepeatedList, passes: int, span: Span | None
    ) -> None:
        """Start a task that is `passes` runs of its work, of which `repeated` is the list."""
        self.wait_for_room()
        with self.lock:
            self.check_usable()
            batch = self._closed_batch(task.work, span)
            batch.repeated, batch.passes, batch.seconds = repeated, passes, batch.seconds * passes
            task.ticket = batch
            batch.tasks.append(task)
            self._submit_or_withdraw(batch, task)

    def enqueue_apart(self, tasks: Sequence[Task], span: Span | None) -> None:
        """Start all of these tasks or none, each in a submission of its own."""
        self.wait_for_room()
        with self.lock:
            self.check_usable()
            batches = [self._closed_batch(task.work, span) for task in tasks]
            try:
                _give_tickets(tasks, batches)
            except BaseException:
                _give_tickets(tasks, batches)
                raise
            with suppress(VulkanOutOfMemory):  # some may have started, so the rest stay pending
                self.retry_after_trim(self._submit_pending)

    def _closed_batch(self, work: Work, span: Span | None) -> Batch:
        batch = Batch(self._task_count, span)
        batch.is_open, batch.seconds = False, work.seconds
        self._task_count += 1
        self.latest = batch
        self._queue.pending.append(batch)
        for block in work.blocks:
            block.last_use = batch
        return batch

    def _submit_or_withdraw(self, batch: Batch, task: Task) -> None:
        try:
            self.retry_after_trim(self._submit_pending)
        except CThreadsGPUError:
            if batch.fence is None:
                task.ticket = None
                del batch.tasks[-1:]
            raise

    def _submit_pending(self) -> None:
        queue = self._queue
        while queue.pending:
            batch = queue.pending[0]
            try:
                queue.submit(self._submit_info(batch))
            except BaseException:
                if batch.fence is None:
                    self._give_back(batch)
                raise

    def _submit_info(self, batch: Batch) -> Handle:
        """Borrow what a batch needs while in flight, and describe its submission."""
        tasks, repeated = batch.tasks, batch.repeated
        if repeated and tasks:
            batch.snapshots = repeated.take_snapshots(batch.passes)
            buffers = repeated.start(batch.passes, batch.snapshots)
        else:
            batch.commands = self._lists.take(tuple([task.work.commands for task in tasks]))
            buffers = [batch.commands.start(tasks)]
        self._submission_count += 1
        if (
            batch.span
            or batch.seconds > _TIMED_SECONDS
            or len(tasks) >= _TIMED_TASKS
            or not self._submission_count % _TIMED_EVERY
        ) and self.resources.info.timestamp_bits:
            bracket = batch.bracket = self._stopwatch.take()
            buffers = [bracket.before, *buffers, bracket.after]
            batch.submitted = perf_counter()
        return self.resources.buffers.submit_info(buffers)

    def _end(self, batch: Batch, loss: Exception | None) -> None:
        """Tell the tasks of a batch how they went."""
        tasks = batch.tasks
        if loss is None and not batch.is_read:
            if batch.commands and batch.commands.log_bytes:
                batch.commands.read_logs(tasks)
            elif batch.repeated and batch.snapshots:
                batch.repeated.read_logs(tasks[0], batch.snapshots)
            batch.is_read = True
            if batch.bracket:
                self._read_time(batch, batch.bracket)
        while tasks:
            if loss is not None:
                tasks[0].fault = loss
            tasks[0].finish()
            del tasks[0]
        if loss is None:
            self._give_back(batch)

    def _read_time(self, batch: Batch, bracket: Bracket) -> None:
        if interval := self._stopwatch.read(bracket):
            counts = Work.count_durations([task.work for task in batch.tasks])
            revise(counts, interval[1] / batch.passes)
            if batch.span:
                batch.span.add(interval, batch.submitted)

    def _give_back(self, batch: Batch) -> None:
        commands, snapshots, bracket = batch.commands, batch.snapshots, batch.bracket
        batch.commands, batch.snapshots, batch.bracket = None, (), None
        if commands:
            self._lists.put_back(commands)
        if snapshots and batch.repeated:
            batch.repeated.put_back(snapshots)
        if bracket:
            self._stopwatch.put_back(bracket)

    def _start_submitter(self, batch: Batch, task: Task) -> None:
        try:
            _thread.start_new_thread(self._submit_stale_batches, ())  # unlike Thread, it is atomic
            self._has_submitter = True
        except RuntimeError:  # no thread can be had, as while the interpreter exits
            self._submit_or_withdraw(batch, task)

    def _submit_stale_batches(self) -> None:
        """The background thread. It submits a batch that it finds pending twice in a row."""
        queue, seen, idle_ticks = self._queue, None, 0
        while True:
            time.sleep(_TICK_SECONDS)
            latest = self.latest
            is_stale, seen = latest is seen and bool(queue.pending), latest
            idle_ticks = 0 if queue.pending else idle_ticks + 1
            if is_stale or idle_ticks >= _IDLE_TICKS or queue.refusal:
                with self.lock:
                    self._has_submitter = self._submit_in_background(is_stale)
                    if not self._has_submitter:
                        return

    def _submit_in_background(self, is_stale: bool) -> bool:
        """Submit what is pending, and say whether the thread should go on."""
        if self._queue.refusal or not (is_stale or self._queue.pending):
            return False
        try:
            self.retry_after_trim(self._submit_pending)
        except CThreadsGPUError:
            return False  # the next wait will meet the error again, and raise it
        return True

    def poll(self) -> None:
        """End the tasks that have finished, without waiting for any."""
        with self.lock:
            self.check_usable()
            self._queue.poll()

    def wait(self, ticket: Ticket, timeout: float | None = None) -> bool:
        """Whether a ticket ended within `timeout` seconds. A lost device ends them all."""
        if ticket.fence is None and not ticket.done:
            if self._queue.refusal and not self._queue.is_lost:
                self.check_usable()
            if timeout is None:
                with self.lock:
                    self._flush()
            else:
                run_within(timeout, self.lock, self._flush)
        return ticket.done or (ticket.fence is not None and self._queue.wait(ticket, timeout))

    def _flush(self) -> None:
        """Submit what is pending. If the device is lost, end it with that error instead."""
        try:
            self.retry_after_trim(self._submit_pending)
        except CThreadsGPUError:
            if not self._queue.is_lost:
                raise
            self._queue.end_lost()

    def wait_for_room(self) -> None:
        """Wait while too many tasks are unfinished. The device's lock is not held meanwhile."""
        while True:
            oldest = self._oldest()
            room_until = (oldest.serial if oldest else self._task_count) + MAX_UNFINISHED
            if oldest is None or self._task_count < room_until:
                self._room_until = room_until
                return
            self.wait(oldest)

    def wait_for_oldest(self) -> None:
        if oldest := self._oldest():
            self.wait(oldest)

    def _oldest(self) -> Ticket | None:
        self.check_usable()
        with self.lock:
            tickets = self._queue.in_flight or self._queue.pending
            return tickets[0] if tickets else None

    def retry_after_trim(self, attempt: Callable[..., T], *arguments: object) -> T:
        """Call `attempt`, and if memory runs out, call it again after `trim`."""
        if self._queue.refusal:
            self.check_usable()
        try:
            return attempt(*arguments)
        except VulkanOutOfMemory:
            self.trim()
        try:
            return attempt(*arguments)
        except VulkanOutOfMemory as error:
            info, held = self.resources.info, self.resources.allocator.reserved
            raise VulkanOutOfMemory(
                f"{error.detail}; cthreads holds {held:,} bytes, and {info} has {info.memory:,}"
            ) from None

    def trim(self) -> None:
        """Wait for all work, and give the driver what memory that work and the pools can spare."""
        with self.lock:
            self.check_usable()
            with suppress(VulkanOutOfMemory):
                self._submit_pending()
            self._queue.drain()
            self.check_usable()
            self._lists.clear()
            self.resources.allocator.trim()

    def refuse(self, reason: CThreadsGPUError) -> None:
        """Raise `reason` from now on, in place of touching the driver."""
        self._queue.refusal, self._queue.is_lost = reason, False

    def close(self) -> None:
        """Free the driver's objects, after `refuse` and once no other thread is using them."""
        while self._queue.is_watched or self._has_submitter:
            time.sleep(_TICK_SECONDS)
        self._lists.clear()
        self._queue.close()
        self._stopwatch.close()


def _give_tickets(tasks: Sequence[Task], batches: Sequence[Batch]) -> None:
    for task, batch in zip(tasks, batches, strict=True):
        task.ticket, batch.tasks = batch, [task]
