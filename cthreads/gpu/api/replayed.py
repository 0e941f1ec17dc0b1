"""`@replayed`: a function of launches that becomes a graph when a call of it comes again.

What is kept of a call ends as soon as one of its arrays leaves the device, and so keeps nothing
of the caller's alive.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextvars import copy_context
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from cthreads.errors import CThreadsGPUError, GpuArgumentTypeError
from cthreads.gpu.arguments.resolve import key_of, resident_array
from cthreads.gpu.context import Cached, Context
from cthreads.gpu.launch.devices import current_context, current_device
from cthreads.gpu.launch.loaded_graph import LoadedGraph, move_steps
from cthreads.gpu.launch.recording import (
    LaunchStep,
    Recorder,
    ScratchStep,
    Step,
    current_recorder,
    innermost,
)
from cthreads.gpu.launch.specialize import Launcher, Version
from cthreads.lang.watch import variables_watcher

P = ParamSpec("P")
R = TypeVar("R")

MAX_KEPT_SHARE = 1 / 32
"""Of a device's memory, for the scratch arrays that its recorded calls have made."""
_Start = Callable[[LoadedGraph], object]
_PLAIN = frozenset([type(None), bool, int, str])


class RepeatedCall(Cached):
    """A call that has been seen. It gets its graph when it comes again."""

    graph: LoadedGraph | None = None
    may_record = True
    own_scratch: Sequence[ScratchStep] = ()
    """Holding these keeps the arrays from being collected."""
    has_same_variables: Callable[[], bool]
    """Whether the globals and closure values that the function names are those of its graph."""
    versions: Sequence[tuple[Launcher, Version]] = ()
    result_index: int | None = None
    """Which of its arguments it returns, if any."""

    def __init__(self, context: Context, key: Hashable, arrays: Sequence[Hashable]) -> None:
        self.context, self.key, self.arrays = context, key, arrays

    @property
    def nbytes(self) -> int:
        return sum(step.array.nbytes for step in self.own_scratch)

    def close(self) -> None:
        graph, self.graph, self.own_scratch = self.graph, None, ()
        if graph is not None:
            self.context.cache.discard(graph)

    def give_up_memory(self) -> bool:
        """It is not recorded again, which would thrash."""
        own = self.own_scratch
        if own:
            self.may_record = False
            self.close()
        for step in own:
            step.array.unload()
        return bool(own)


def replayed(function: Callable[P, R]) -> Callable[P, R]:
    """Replay a function's launches as one graph whenever it is called as it was before.

    The function must do nothing but launch kernels and make scratch arrays, in a way that follows
    from its arguments: from arrays' shapes and dtypes, and from the values of the others. Calls are
    alike if they have the same resident arrays, and equal bools, ints, floats, strs and Nones.
    It is recorded again when a global or closure variable that it names is assigned.
    """
    if not callable(function):
        raise GpuArgumentTypeError(f"@replayed needs a function, not {type(function).__name__}")

    @wraps(function)
    def wrapper(*args: P.args, **options: P.kwargs) -> R:
        values = (*args, *options.values())
        parts: list[Any] = [function, *options]
        addresses: list[int] = []
        for value in values:
            if (kind := type(value)) in _PLAIN or kind is float:
                parts.append((kind, repr(value) if kind is float else value))  # -0.0 is not 0.0
            elif (part := key_of(value, addresses)) is not None and type(part) is not int:
                parts.append(part)
            else:
                return function(*args, **options)
        context, key = current_context(), (*parts, *addresses)
        device, call = context.device or current_device(), context.cache.by_key.get(key)
        outer = innermost.get() and current_recorder()
        start = outer.start_graph if outer else _start_once
        if device.timeline or start is None:
            pass  # a profile or a graph is given the launches themselves
        elif call is None:
            result = function(*args, **options)  # which may be the first to upload its arrays
            _note_first_call(context, key, values)
            return result
        elif _replay(call, start) or _record(
            call, partial(function, *args, **options), values, start
        ):
            return None if call.result_index is None else values[call.result_index]  # type: ignore[return-value]
        return function(*args, **options)

    return wrapper


def _start_once(graph: LoadedGraph) -> None:
    graph.launch(1)


def _note_first_call(context: Context, key: Hashable, values: Sequence[Any]) -> None:
    with context.lock:
        given = [
            value for value in values if type(value) not in _PLAIN and type(value) is not float
        ]
        arrays = [resident_array(value) for value in given]
        if all(array and array.context is context for array in arrays):
            context.cache.add(RepeatedCall(context, key, arrays))


def _replay(call: RepeatedCall, start: _Start) -> bool:
    """Launch a call's graph, unless it has none that still holds."""
    if call.graph is None or not call.has_same_variables():
        return False
    for launcher, version in call.versions:
        if launcher.version() is not version:
            return False
    context = call.context
    with context.lock:
        if context.deferred_cleanups:
            context.clean_up()
        if call.graph is None or not call.graph.is_cached:
            return False
        start(call.graph)
    return True


def _record(
    call: RepeatedCall, function: partial[Any], values: Sequence[Any], start: _Start
) -> bool:
    """Record a call and launch its graph, unless the call turns out not to suit that."""
    if not call.may_record:
        return False
    recorder, context = Recorder(allows_transfers=False), call.context
    recorder.arena = recorder.outer and recorder.outer.arena
    own_scratch, has_same_variables = recorder.made, variables_watcher(function.func)

    def recorded() -> Any:
        innermost.set(recorder)
        return function()

    try:
        result = copy_context().run(recorded)  # in a copy, so Ctrl-C cannot leave it recording
    except Exception:  # it waits or transfers; the plain call raises any error that is its own
        call.may_record = False
        return False
    finally:
        steps = recorder.stop()
    index = next((k for k, value in enumerate(values) if value is result), None)
    if recorder.context is not context or (result is not None and index is None):
        call.may_record = False
        return False
    with context.lock:
        if not call.is_cached:
            return False
        try:
            graph = _load(call, steps)
        except CThreadsGPUError:  # as when its scratch was in an arena that it has released
            call.may_record = False
            return False
        call.own_scratch, call.result_index = own_scratch, index
        call.versions = [*call.versions, *recorder.versions]
        call.has_same_variables = has_same_variables
        call.graph = graph
        start(graph)
        _keep_scratch_within_limit(call)
    return True


def _load(call: RepeatedCall, steps: Sequence[Step]) -> LoadedGraph:
    call.close()
    context, device = call.context, call.context.enter()
    graph = LoadedGraph("a repeated call", move_steps(steps, context, device), context, device)
    launches = [step for step in steps if isinstance(step, LaunchStep)]
    call.versions = list({(step.launcher, step.launch.version) for step in launches})
    context.cache.add(graph)
    return graph


def _keep_scratch_within_limit(newest: RepeatedCall) -> None:
    """Drop the oldest graphs until their scratch fits."""
    assert newest.context.device is not None
    limit = MAX_KEPT_SHARE * newest.context.device.info.memory
    entries = [newest] if newest.nbytes > limit else newest.context.cache.by_key.values()
    calls = [entry for entry in entries if type(entry) is RepeatedCall]
    excess = sum(call.nbytes for call in calls) - limit
    for call in calls:
        if excess > 0:
            excess -= call.nbytes
            call.give_up_memory()
