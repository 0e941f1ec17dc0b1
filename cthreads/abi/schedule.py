"""A compiled whole function: the steps that the host takes, and the kernels that they launch.

The steps are a small structured program. Its values are numbered, and each is a number, an array
on the device, or a view of one. The host computes only lengths, indices and what decides between
steps; all work on the elements of arrays is in the kernels.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cached_property
from typing import Any

from cthreads.abi.conditions import Expr
from cthreads.abi.program import Extent, Notice
from cthreads.abi.types import Signature
from cthreads.errors import Frame


class Limit(StrEnum):
    """The sizes at which one schedule gives way to another.

    A *cost* counts the rounds of loops that one invocation runs.
    """

    LAUNCH_COST = auto()
    """A cost that takes as long as a launch from the host does."""
    PIECE_COST = auto()
    """The greatest cost of a launch that runs part of a sequential loop."""
    WIDE_ROW = auto()
    """The fewest elements in a row that a workgroup shares."""
    FULL_GRID = auto()
    """How many invocations keep the device busy."""
    TAPE_BYTES = auto()
    """How much a derivative may save for one loop before it would rather run rounds again."""


HOST_PRIMITIVES: dict[str, str] = {
    **dict.fromkeys(("add", "sub", "mul", "neg", "abs"), "iuf"),
    **dict.fromkeys(("eq", "ne", "lt", "le", "select", "convert"), "biuf"),
    **dict.fromkeys(("and", "or", "xor", "not"), "biu"),
    **dict.fromkeys(("min", "max", "floordiv", "mod", "quot", "rem", "shl", "shr"), "iu"),
    **dict.fromkeys(("wrap", "below"), "i"),
    **dict.fromkeys(("div", "sqrt", "log2", "floor", "ceil", "trunc", "isnan", "isinf"), "f"),
    "top_bit": "u",
}
"""The arithmetic that a step can do, with the kinds of operand that it takes."""


@dataclass(frozen=True)
class Step:
    """One operation of the host's, named as in the IR but without the dialect.

    `details` are its properties. A block is its arguments followed by its steps, the last of which
    has the values that it yields.
    """

    kind: str
    outputs: tuple[int, ...] = ()
    inputs: tuple[int, ...] = ()
    details: tuple[Any, ...] = ()
    blocks: tuple[tuple[tuple[int, ...], tuple[Step, ...]], ...] = ()
    frames: tuple[Frame, ...] = ()


@dataclass(frozen=True)
class OutlinedKernel:
    """A kernel of a whole function. Its first launch compiles it from `text`, its packed IR."""

    name: str
    signature: Signature
    block: Extent
    text: str


@dataclass(frozen=True)
class LoopReport:
    """What `inspect` says of one of the function's loops."""

    frames: tuple[Frame, ...]
    is_parallel: bool
    reason: str
    is_promised: bool = False
    """Whether it is a `prange`."""


@dataclass(frozen=True)
class Schedule:
    """One variant of one whole function, valid for calls that meet its preconditions."""

    name: str
    steps: tuple[Step, ...]
    kernels: tuple[OutlinedKernel, ...]
    loops: tuple[LoopReport, ...] = ()
    preconditions: tuple[Expr, ...] = ()
    notices: tuple[Notice, ...] = ()
    python_ints: tuple[tuple[Frame, ...], ...] = ()
    """The places of its arithmetic on Python's ints, where a simulation reports a wrap."""
    writes: tuple[int, ...] = ()
    """For a kernel's phases: the array arguments that they may write."""
    objects: tuple[object, ...] = field(default=(), compare=False, repr=False)
    """The Python objects that templates name by number. Each process finds its own."""

    @cached_property
    def has_call_steps(self) -> bool:
        """Whether it calls `gpu()` or an algorithm, whose kernels are not among `kernels`."""
        return _has_call(self.steps)


def _has_call(steps: tuple[Step, ...]) -> bool:
    return any(
        step.kind == "call" or any(_has_call(inner) for _, inner in step.blocks) for step in steps
    )
