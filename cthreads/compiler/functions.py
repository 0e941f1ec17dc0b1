"""A whole function's compiled schedules, and the kernels that they launch.

The compiler asks about the call at hand as it goes: whether two lengths are equal, or whether a
precondition holds. A schedule then serves every call that would give the same answers.

A `@Gpu` kernel with a grid barrier is compiled to a schedule too, whose kernels are its phases.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from cthreads import abi
from cthreads.compiler import cache
from cthreads.compiler.kernel import Build, Denied, Kernel
from cthreads.lang.definition import Definition, Options, classes_in, roots_of
from cthreads.lang.lengths import Lengths
from cthreads.lang.reads import Reader
from cthreads.lang.types import Declared
from cthreads.mutex import lock_of

if TYPE_CHECKING:
    from cthreads.frontend import Lowered


class FunctionBuild(Build):
    """A whole function for one state of its source, helpers and constants."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self._schedules: dict[object, list[tuple[Lengths, abi.Schedule]]] = {}

    def schedule(
        self, signature: abi.Signature, target: abi.Target, values: Mapping[str, int], force: bool
    ) -> abi.Schedule:
        """The schedule for a call with these values, by their names in preconditions."""
        key = signature, classes_in(signature), target.max_workgroup
        with lock_of(self):
            known, lengths = self._schedules.setdefault(key, []), Lengths(values)
            found = next((each for asked, each in known if lengths.agrees_with(asked)), None)
            if found is None or force:
                obtain = partial(self._obtain_schedule, signature, target, force)
                found = self.facts.gather(roots_of(self.definition, signature), obtain, lengths)
                known.insert(0, (lengths, found))
        return found

    def _obtain_schedule(
        self, signature: abi.Signature, target: abi.Target, force: bool, reader: Reader
    ) -> abi.Schedule:
        definition, code = self.definition, self.definition.function.__code__
        place = code.co_filename, code.co_qualname, definition.arguments, definition.strided
        key = cache.key_for("function", place, definition.options, signature, target.max_workgroup)

        def compile_() -> bytes:
            from cthreads.compiler import pipeline

            if definition.is_kernel:
                schedule = pipeline.compile_phases(definition, signature, reader)
            else:
                schedule = pipeline.compile_schedule(definition, signature, target, reader)
            return abi.text_of_schedule(schedule).encode()

        schedule = abi.schedule_from(cache.obtain(key, reader, compile_, force=force)[0])
        return replace(schedule, preconditions=reader.lengths.conditions, objects=reader.objects)


class Function(Kernel):
    """A whole function, for one set of argument types."""

    def new_build(self) -> Build:
        return FunctionBuild(self.definition)


class OutlinedBuild(Build):
    """A kernel of a whole function. It is compiled from its IR, and reads no Python objects."""

    def __init__(
        self, definition: Definition, kernel: abi.OutlinedKernel, schedule: abi.Schedule
    ) -> None:
        super().__init__(definition)
        self._text, self._declared = kernel.text, kernel.signature
        self.python_ints = schedule.python_ints

    def signature_for(self, signature: abi.Signature) -> abi.Signature:
        """Its elements are those of its IR, which knows of no classes and no Python types."""
        return tuple(
            abi.Parameter(given.name, replace(given.type, element=declared.type.element))
            if isinstance(given.type, abi.Array) and isinstance(declared.type, abi.Array)
            else declared
            for given, declared in zip(signature, self._declared, strict=True)
        )

    def _key(self, signature: abi.Signature, target: abi.Target, refused: object) -> str:
        digest = hashlib.sha256(self._text.encode(errors="backslashreplace")).hexdigest()
        return cache.key_for("outlined", digest, signature, target, refused)

    def _compile(
        self, signature: abi.Signature, target: abi.Target, denied: Denied, reader: Reader
    ) -> abi.Program:
        from cthreads.compiler import pipeline

        return pipeline.compile_outlined(
            self._text, self.definition.name, signature, target, denied
        )

    def _lower_for_simulation(self, signature: abi.Signature, reader: Reader) -> Lowered:
        from cthreads.compiler import pipeline

        with pipeline.compiling():
            return pipeline.unpack_outlined(self._text, signature)


class Outlined(Kernel):
    """One of a schedule's kernels, in the form that a launch takes."""

    def __init__(
        self, function: Definition, schedule: abi.Schedule, kernel: abi.OutlinedKernel
    ) -> None:
        parameters = {
            each.name: Declared("ndarray", None)
            if isinstance(each.type, abi.Array)
            else Declared("value", each.type)
            for each in kernel.signature
        }
        options = Options(kernel.block, function.options.checks, function.options.fast_math)
        definition = Definition(
            function.function, parameters, options, {}, tuple(parameters), title=kernel.name
        )
        self.definition, self._only = definition, OutlinedBuild(definition, kernel, schedule)

    def build(self) -> Build:
        return self._only
