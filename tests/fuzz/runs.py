"""Running a case on our side: through `simulate` and `gpu`, but with code of our choosing."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from cthreads import abi
from cthreads.compiler.kernel import Simulation
from cthreads.gpu import Gpu, gpu, simulate
from cthreads.ir.interpreter import Settings, interpret

from .case import Case, Fault
from .oracle import ERRORS


@dataclass(frozen=True)
class Result:
    fault: Fault | None
    arguments: list
    """As the launch left them."""


@dataclass(frozen=True)
class Launch:
    """What the compiler is told of a launch, and what preconditions are tested on."""

    signature: abi.Signature
    values: dict[str, int]


class _Seen(Exception):
    pass


class Runner:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.kernel = Gpu(block=case.block)(case.function)
        self._version = self.kernel._launcher.version()
        self.definition = self._version.build.definition
        self.launch = self._describe_launch()

    def _describe_launch(self) -> Launch:
        def look(signature, scalars, buffers, extent, *_):
            values = dict(zip(abi.GRID_NAMES, extent))
            for slot in abi.scalar_slots(signature):
                if slot.type.kind in "biu":
                    stored = np.frombuffer(scalars, slot.stored.dtype, 1, slot.offset)
                    values[slot.name] = stored.item()
            raise _Seen(Launch(signature, values))

        self._version.build.simulate = look
        try:
            simulate(self.kernel, *self.case.arguments(), grid=self.case.grid)
        except _Seen as seen:
            return seen.args[0]
        raise AssertionError("simulate() no longer goes through Build.simulate")

    def interpreted(
        self, module: ModuleOp, accesses: tuple[abi.Access, ...], has_barriers: bool = False
    ) -> Result:
        """Once the barriers are placed, any race is one that the compiler has missed."""
        settings = Settings(races="strict" if has_barriers else "off")

        def run(signature, scalars, buffers, extent, *_):
            outcome = interpret(module, scalars, buffers, extent, settings)
            return Simulation(outcome.fault, outcome.printed, accesses, ())

        self._version.build.simulate = run
        return self._result(lambda *args: simulate(self.kernel, *args, grid=self.case.grid))

    def on_device(self, program: abi.Program) -> Result:
        self._version.choices.clear()
        self._version.build.program = lambda *_: (program, False)
        return self._result(lambda *args: gpu(self.kernel, *args, grid=self.case.grid).join())

    def _result(self, launch: Callable[..., None]) -> Result:
        arguments = self.case.arguments()
        try:
            launch(*arguments)
        except ERRORS as error:
            text = str(error)
            if not (where := re.search(r"^in kernel kernel, invocation (.*)", text, re.MULTILINE)):
                raise
            invocation = (*map(int, re.findall(r"\d+", where[1])), 0, 0)[:3]
            lines = tuple(map(int, re.findall(r'File ".*", line (\d+)', text)))
            return Result(Fault(type(error).__name__, lines, invocation), arguments)
        return Result(None, arguments)
