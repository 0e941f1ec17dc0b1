"""Many dispatches in one command buffer, to be run any number of times. One run is a pass.

Its scalars never change and its logs are copied out after each pass, so the same command buffer
can be in flight many times over. The caller holds the device's lock, except for `make_room`.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from cthreads.abi import PUSH_CONSTANT_BYTES, Extent, align_up
from cthreads.rt.memory.allocator import MIN_BLOCK, Allocator, Block, Kind
from cthreads.rt.pipelines import Layout, Pipelines
from cthreads.rt.queue import Commands, Ending, Queue, Ticket
from cthreads.rt.recordings import Binding, Report, dispatches, with_addresses
from cthreads.rt.replay_logs import ReplayLogs, Snapshot
from cthreads.rt.schedule import Dispatch, Work, Zero, waves
from cthreads.rt.driver.vk import COMPUTE_BIND_POINT, COMPUTE_STAGE, Handle, Vulkan

MAX_PASSES = 64
"""In one submission."""
MAX_SNAPSHOT_BYTES = 64 << 20
"""Passes wait while their logs in flight would take more than this."""

Send = Callable[[Sequence[Commands], Iterable[Block], Callable[[], None], Ending], Ticket]
"""Submits command buffers as one, as `Queue.submit` does."""


class Replay:
    def __init__(
        self,
        vk: Vulkan,
        queue: Queue,
        allocator: Allocator,
        pipelines: Pipelines,
        limit: Extent,
        steps: Sequence[Work],
    ) -> None:
        self._vk, self._queue, self._allocator = vk, queue, allocator
        self._pipelines, self._limit, self._steps = pipelines, limit, steps
        self._blocks = {block for step in steps for block in _blocks_of(step)}
        self._logs = ReplayLogs(vk, queue, allocator)
        self._constants: Block | None = None
        self._sets: dict[tuple[Layout, tuple[Binding, ...]], Handle] = {}
        self._descriptors: dict[int, Handle] = {}
        self._commands: Commands | None = None
        self._evictions = pipelines.evictions
        self._flights: deque[tuple[Ticket, int]] = deque()
        """Submissions that may not have ended, with their counts of passes."""
        try:
            self._describe({k: step for k, step in enumerate(steps) if isinstance(step, Dispatch)})
            self._commands = self._record()
        except BaseException:
            self._free()
            raise
        self._room = min(max(2, MAX_SNAPSHOT_BYTES // (self._logs.nbytes or 1)), 2 * MAX_PASSES)
        """How many passes may be in flight, if they have logs."""

    def _describe(self, steps: dict[int, Dispatch]) -> None:
        """Equal constants are stored once, so that equal launches share a descriptor set."""
        given = {
            index: (step.scalars, *with_addresses(step.program, step.arrays))
            for index, step in steps.items()
        }
        offsets: dict[bytes, int] = {}
        end = 0
        for data in itertools.chain.from_iterable(given.values()):
            if isinstance(data, bytes) and data not in offsets:
                offsets[data] = end
                end += align_up(len(data) or 1, MIN_BLOCK)
        block = self._constants = self._allocator.allocate(Kind.MAPPED, end)
        assert block.view is not None
        self._blocks.add(block)
        places: dict[bytes, Binding] = {}
        for data, at in offsets.items():
            block.view[at : at + len(data)] = data
            places[data] = (block, at, align_up(len(data) or 1, 16))
        logs = self._logs.allot({index: step.program for index, step in steps.items()})
        for index, step in steps.items():
            layout = self._pipelines.get(step.program).layout
            bindings = [places[b] if isinstance(b, bytes) else b for b in given[index]]
            key = (layout, (*bindings, *logs[index]))
            if key not in self._sets:
                ranges = [(b.slab.buffer, b.offset + at, size) for b, at, size in key[1]]
                self._sets[key] = layout.describe(ranges)
            self._descriptors[index] = self._sets[key]

    def _record(self) -> Commands:
        with self._queue.recording(repeated=True) as commands:
            self._record_waves(commands)
        return commands

    def _record_waves(self, commands: Commands) -> None:
        queue, steps = self._queue, self._steps
        self._logs.record_reset(commands)
        state: dict[str, object] = {}
        had_zero = False
        for number, wave in enumerate(waves(steps)):
            has_zero = any(isinstance(steps[index], Zero) for index in wave)
            if number:
                (queue.barrier if has_zero or had_zero else queue.compute_barrier)(commands)
            had_zero = has_zero
            for index in wave:
                step = steps[index]
                if isinstance(step, Zero):
                    queue.zero(commands, *step.target)
                else:
                    self._dispatch(commands, step, self._descriptors[index], state)

    def _dispatch(
        self, commands: Commands, step: Dispatch, descriptors: Handle, state: dict[str, object]
    ) -> None:
        """`state` is what is bound. Binding it again would cost the device time at every pass."""
        lib, buffer, pipeline = self._vk.lib, commands.buffer, self._pipelines.get(step.program)
        layout = pipeline.layout.handle
        if state.get("pipeline") is not pipeline:
            lib.vkCmdBindPipeline(buffer, COMPUTE_BIND_POINT, pipeline.handle)
            state.clear()
        if state.get("descriptors") is not descriptors:
            lib.vkCmdBindDescriptorSets(
                buffer, COMPUTE_BIND_POINT, layout, 0, 1, [descriptors], 0, self._vk.null
            )
        for k, (constants, count) in enumerate(dispatches(step.program, step.extent, self._limit)):
            if k:
                self._queue.compute_barrier(commands)  # the pieces share the logs
            if state.get("constants") != constants:
                lib.vkCmdPushConstants(
                    buffer, layout, COMPUTE_STAGE, 0, PUSH_CONSTANT_BYTES, constants
                )
            lib.vkCmdDispatch(buffer, *count)
            state.update(pipeline=pipeline, descriptors=descriptors, constants=constants)

    def make_room(self, times: int) -> int:
        """Wait until some of `times` passes can be submitted, and say how many."""
        count, flights = min(times, MAX_PASSES, self._room // 2), self._flights
        while flights and flights[0][0].done:
            flights.popleft()
        while self._logs.nbytes and count + sum(passes for _, passes in flights) > self._room:
            self._queue.wait(flights[0][0])
            flights.popleft()
        self._queue.make_room()
        return count

    def submit(self, count: int, report: Report, send: Send) -> Ticket:
        if self._commands is not None and self._evictions != self._pipelines.evictions:
            stale, self._commands = self._commands, None
            self._queue.recycle(stale)  # evicting waited for all work, so it is idle
        if self._commands is None:
            self._commands, self._evictions = self._record(), self._pipelines.evictions
        snapshots = self._logs.take(count) if self._logs.nbytes else []
        parts = [part for s in snapshots for part in (self._commands, s.commands)]
        put_back = partial(self._logs.put_back, snapshots)
        ending = partial(self._end, snapshots, report)
        ticket = send(parts or [self._commands] * count, self._blocks, put_back, ending)
        self._flights.append((ticket, count))
        return ticket

    def _end(self, snapshots: list[Snapshot], report: Report, loss: Exception | None) -> None:
        report(*(self._logs.read(snapshots) if loss is None else (loss, "")))

    def close(self) -> None:
        """Free it once its passes have ended."""
        last = self._constants and self._constants.last_use
        if last and not last.done:
            last.actions.insert(0, self._free)  # after its snapshots have been put back
        else:
            self._free()

    def _free(self) -> None:
        commands, constants, sets = self._commands, self._constants, self._sets
        self._commands, self._constants, self._sets = None, None, {}
        if commands is not None:
            self._queue.recycle(commands)
        if constants is not None:
            self._allocator.free(constants)
        for (layout, _), descriptors in sets.items():
            layout.recycle(descriptors)
        self._logs.close()


def _blocks_of(step: Work) -> list[Block]:
    """Even an array that a kernel never touches must outlive the descriptors that name it."""
    bindings = (step.target,) if isinstance(step, Zero) else step.arrays
    return [binding[0] for binding in bindings if not isinstance(binding, bytes)]
