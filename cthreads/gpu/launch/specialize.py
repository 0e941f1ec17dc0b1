"""What a kernel remembers between launches, so that choosing its program is a few look-ups."""

from __future__ import annotations

import linecache
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from cthreads.abi import GRID_GIVEN, Extent, Notice, Program, evaluate
from cthreads.compiler import Build, Kernel
from cthreads.errors import Frame, GpuArgumentTypeError, GpuWarning
from cthreads.gpu.host.codecs import NumberCodec
from cthreads.gpu.layout import Layout
from cthreads.gpu.host.numbers import Real
from cthreads.gpu.arguments.parameters import Parameters
from cthreads.lang.definition import Definition
from cthreads.rt import Device, check_program

_MAX_CHOICES = 512


@dataclass(frozen=True, slots=True)
class Variant:
    """A program that its device can run."""

    program: Program
    writes: tuple[int, ...]
    """The array arguments that it may write."""
    reports: bool
    """Whether it can fault or print."""


def deserved(notices: Iterable[Notice], values: Mapping[str, int], has_grid: bool) -> list[Notice]:
    """Of the warnings that depend on the launch, those that hold for one with these values."""
    known = {**values, GRID_GIVEN: has_grid}
    return [n for n in notices if n.unless is not None and evaluate(n.unless, known) < 0]


class Version:
    """A kernel as its globals and helpers now make it."""

    def __init__(self, definition: Definition, build: Build) -> None:
        self.build = build
        self.parameters = Parameters(definition, build.boxes_structs)
        self.traits: list[Callable[[Any], object]] = [
            type if declared.form == "value" else id for declared in definition.parameters.values()
        ]
        """For each argument, what a launch on bound arrays must keep to be planned alike."""
        fixed = self.parameters.fixed or ()
        arrays = [k for k, parameter in enumerate(fixed) if parameter.form != "value"]
        are_lists = all(isinstance(fixed[k].codec, NumberCodec) for k in arrays)
        self.number_lists = arrays if are_lists else []
        """The positions of the array parameters, if all of them are lists of numbers."""
        self.layouts: dict[object, Layout] = {}
        self.choices: dict[tuple[Layout, object, Extent, Device, bool], Variant] = {}
        self.variants: dict[tuple[int, Device], Variant] = {}


class Launcher:
    def __init__(self, definition: Definition, log: bool, kernel: Kernel | None = None) -> None:
        self.definition, self.name = definition, definition.name
        self.block, self.arity = definition.options.block, len(definition.parameters)
        self._kernel, self._log = kernel or Kernel(definition), log
        self._version: Version | None = None
        self._noticed: set[Notice] = set()

    def version(self) -> Version:
        build, version = self._kernel.build(), self._version
        if version is None or version.build is not build:
            version = self._version = Version(self.definition, build)
        return version

    def with_defaults(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        defaults = self.definition.function.__defaults__ or ()
        lacking = self.arity - len(arguments)
        if 0 <= lacking <= len(defaults):
            return arguments + defaults[len(defaults) - lacking :]
        expected = f"{self.arity - len(defaults)} to " * bool(defaults) + str(self.arity)
        raise GpuArgumentTypeError(
            f"kernel {self.name}({', '.join(self.definition.parameters)}) expected {expected} "
            f"argument{'s' * (expected != '1')}, got {len(arguments)}"
        )

    def choose(
        self,
        version: Version,
        layout: Layout,
        numbers: list[Real],
        extent: Extent,
        device: Device,
        force: bool,
        has_grid: bool = True,
    ) -> Variant:
        """The variant whose preconditions these values meet."""
        key = (layout, layout.integers_of(numbers), extent, device, has_grid)
        variant = version.choices.get(key)
        if variant is None or force:
            values = layout.values_of(numbers, extent)
            program, _ = version.build.program(layout.signature, device.info.target, values, force)
            variant = self.admit(version, program, device)
            self.give_notices(deserved(program.notices, values, has_grid))
            if force or len(version.choices) >= _MAX_CHOICES:
                version.choices.clear()
            version.choices[key] = variant
        return variant

    def admit(self, version: Version, program: Program, device: Device) -> Variant:
        """Check a program against a device, and say what is said once."""
        if (variant := version.variants.get((id(program), device))) is None:
            check_program(program, device.info, (self._frame(),))
            self.give_notices(n for n in program.notices if n.unless is None)
            if self._log:
                self._log = False
                print(f"[cthreads] kernel {self.name} runs on {device.info}")
            writes = tuple(k for k, access in enumerate(program.accesses) if access.writes)
            variant = Variant(program, writes, bool(program.sites))
            version.variants[id(program), device] = variant
        return variant

    def give_notices(self, notices: Iterable[Notice], *, again: bool = False) -> None:
        """Warn of what has not been warned of, or with `again`, of all."""
        for notice in notices:
            if again or notice not in self._noticed:
                at = notice.frames[-1] if notice.frames else self._frame()
                warnings.warn_explicit(notice.message, GpuWarning, at.file, at.line)
                self._noticed.add(notice)

    def _frame(self) -> Frame:
        code = self.definition.function.__code__
        text = linecache.getline(code.co_filename, code.co_firstlineno).rstrip("\n")
        return Frame(code.co_filename, code.co_firstlineno, 0, self.name, text)
