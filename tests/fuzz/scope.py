"""What the generator may use at one point of a kernel, and the kernel's parameters so far."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from .fixed import DTYPES, FLOATS, REALS, TYPES, WEAK
from .machine import Machine
from .samples import LAYOUTS, awkward, delicate

T = TypeVar("T")
Lines = list[str]
MAX_ARRAYS = 5
"""Inputs, and as many outputs."""


def spelled(type_: str) -> str:
    return type_ if type_ in WEAK else f"np.{type_}"


@dataclass(frozen=True)
class Variable:
    name: str
    type: str
    is_mutable: bool = False
    is_uniform: bool = False
    in_argument: bool = False
    """Whether it is a field of an argument's element, so that the host sees its value."""


@dataclass(frozen=True)
class Array:
    name: str
    type: str
    rank: int = 1
    access: str = "input"
    """`input`: read anywhere. `private`: also written anywhere. `output`: touched only at `own`.
    `shared`: read anywhere and written at `own`. Or the one atomic operation that it takes."""
    own: tuple[str, ...] = ()
    """Subscripts that are meant to be in range, and to differ between invocations."""
    may_be_empty: bool = False
    is_uniform: bool = False

    def length(self, axis: int) -> str:
        return f"{self.name}.shape[{axis}]" if axis else f"len({self.name})"


@dataclass(frozen=True)
class Helper:
    name: str
    parameters: tuple[Variable | Array, ...]
    results: tuple[str, ...]


@dataclass(frozen=True)
class StructType:
    name: str
    fields: tuple[tuple[str, str | StructType], ...]
    method: Helper | None = None


@dataclass(frozen=True)
class StructValue:
    name: str
    type: StructType
    is_mutable: bool
    in_argument: bool


@dataclass
class Plan:
    """The choices that hold for a whole kernel. Parameters are added as they are wanted."""

    rng: random.Random
    machine: Machine
    family: str
    cooperates: bool
    """Whether the kernel may have shared arrays and barriers."""
    types: list[str]
    risk: float
    """How likely each operation is to be written so that it can fault."""
    block: tuple[int, int, int]
    extent: tuple[int, int]
    """The invocations that pass the kernel's guard."""
    annotations: dict[str, str] = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict)
    scalars: list[Variable] = field(default_factory=list)
    arrays: list[Array] = field(default_factory=list)
    helpers: list[Helper] = field(default_factory=list)
    structs: list[StructType] = field(default_factory=list)
    serial: itertools.count = field(default_factory=itertools.count)

    @property
    def streams(self) -> bool:
        """Whether the kernel has no loops, so that it can be widened."""
        return self.family in ("streaming", "rounding", "complex")

    @property
    def own_share(self) -> float:
        """How often a subscript is the invocation's own, and not any index arithmetic."""
        return {"indexing": 0.2, "general": 0.5, "cooperative": 0.5}.get(self.family, 0.95)

    def length(self) -> int:
        """For an array with an element for each invocation, unless the kernel takes a risk."""
        return max(self.extent[0] * self.extent[1] - (self.rng.random() < self.risk), 1)

    def parameter(self, prefix: str, annotation: str, value: str) -> str:
        name = self.name(prefix)
        self.annotations[name], self.values[name] = annotation, value
        return name

    @staticmethod
    def array_annotation(type_: str) -> str:
        return f"{'list' if type_ in WEAK else 'NDArray'}[{spelled(type_)}]"

    def sample(self, type_: str) -> complex:
        """For a scalar argument or a literal."""
        value = (delicate if self.family == "rounding" else awkward)(self.rng, type_)
        with np.errstate(over="ignore"):
            return DTYPES[type_].type(value).item()

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self.serial)}"

    def scalar(self, type_: str, name: str = "", value: float | None = None) -> Variable:
        variable = Variable(name or self.name("p"), type_, is_uniform=True)
        value = self.sample(type_) if value is None else value
        inexact = isinstance(value, float | complex)  # text can also say NaN, and the sign of zero
        self.annotations[variable.name] = spelled(type_)
        self.values[variable.name] = (
            f"{type(value).__name__}({str(value)!r})" if inexact else repr(value)
        )
        self.scalars.append(variable)
        return variable

    def array(self, type_: str, access: str) -> Array:
        rng, name = self.rng, self.name("out" if access == "output" else "a")
        twins = [a for a in self.arrays if (a.type, a.access) == (type_, access)]
        if twins and rng.random() < 0.3:  # one object passed twice
            twin = rng.choice(twins)
            self.annotations[name], self.values[name] = self.annotations[twin.name], twin.name
            self.arrays.append(replace(twin, name=name))
            return self.arrays[-1]
        shape, own = self._layout(type_, access)
        spare = -rng.choice((1, 1, 2, 99)) if rng.random() < self.risk else rng.choice((0, 0, 1, 3))
        shape = (max(shape[0] + spare, 0), *shape[1:])
        layout = rng.choice(LAYOUTS) if rng.random() < 0.15 else "dense"
        options = f"{layout!r}, True" if self.family == "rounding" else repr(layout)
        self.annotations[name] = self.array_annotation(type_)
        self.values[name] = f"data({type_!r}, {shape}, {rng.randrange(1000)}, {options})"
        self.arrays.append(Array(name, type_, len(shape), access, own, is_uniform=True))
        return self.arrays[-1]

    def _layout(self, type_: str, access: str) -> tuple[tuple[int, ...], tuple[str, ...]]:
        rng, (width, height) = self.rng, self.extent
        n, shift = width * height, rng.choice((1, 2, 3, 4, 8))
        layouts = [((n,), ("i",))] * (12 if self.own_share > 0.5 else 3) + [
            ((n + shift,), (f"i + {shift}",)),
            ((2 * n,), ("2 * i", "2 * i + 1")),
            ((2 * n,), ("i", "i + n")),
            ((n,), (rng.choice(("n - 1 - i", "-1 - i", "i - n", "i - 1", "(i + 3) % n")),)),
        ]
        if access == "input":
            layouts += [((n + 4,), ("i", "i + 1", "i + 2", "i + 4", "i - 1"))] * 2
        if type_ not in WEAK:
            layouts += [((n, 3), ("i, 0", "i, 1", "i, -1")), ((2, n), ("0, i", "1, i"))]
            layouts += [((height, width), ("y, x",))] * 8 * (height > 1)
        return rng.choice(layouts)


@dataclass
class Scope:
    plan: Plan
    variables: list[Variable] = field(default_factory=list)
    arrays: list[Array] = field(default_factory=list)
    structs: list[StructValue] = field(default_factory=list)
    results: tuple[str, ...] | None = None
    """The types that a helper returns, or None in the kernel."""
    is_guarded: bool = True
    """Whether `i < n` holds, so that an invocation has its own elements."""
    wants_uniform: bool = False
    """Whether expressions have to be the same for the whole workgroup."""
    is_uniform: bool = False
    """Whether the whole workgroup gets here together."""
    loops: tuple[bool, ...] = ()
    """For each loop around, whether the workgroup goes round it together."""

    @property
    def rng(self) -> random.Random:
        return self.plan.rng

    @property
    def in_kernel(self) -> bool:
        return self.results is None

    def nested(self, **changes) -> Scope:
        copies = {name: [*getattr(self, name)] for name in ("variables", "arrays", "structs")}
        return replace(self, **copies, **changes)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def dares(self) -> bool:
        return self.chance(self.plan.risk)

    def pick(self, *options: tuple[float, Callable[[], T | None]]) -> T:
        """Make one of the weighted options. One that gives None does not apply here."""
        left = [option for option in options if option[0]]
        while True:
            (k,) = self.rng.choices(range(len(left)), [weight for weight, _ in left])
            if (made := left.pop(k)[1]()) is not None:
                return made

    def any_type(self, among: tuple[str, ...] = REALS) -> str:
        fitting = [type_ for type_ in self.plan.types if type_ in among]
        return self.rng.choice(fitting or ["float" if among == FLOATS else "int"])

    def visible_variables(self) -> list[Variable]:
        found = [*self.variables, *(self.plan.scalars if self.in_kernel else ())]
        return [v for v in found if v.is_uniform or not self.wants_uniform]

    def visible_arrays(self) -> list[Array]:
        found = [*self.arrays, *(self.plan.arrays if self.in_kernel else ())]
        if self.wants_uniform:
            return [a for a in found if a.is_uniform and a.access != "output"]
        return [a for a in found if self.is_guarded or a.access != "output"]

    def variable(self, type_: str) -> str | None:
        found = [v for v in self.visible_variables() if v.type == type_]
        if self.in_kernel and self.chance(0.08 if found else 0.5):
            return self.plan.scalar(type_).name
        return self.rng.choice(found).name if found else None

    def array(self, type_: str | None, *accesses: str) -> Array | None:
        """An array with one of these accesses, which may be a new parameter with the first."""
        found = [a for a in self.visible_arrays() if type_ in (None, a.type)]
        found = [a for a in found if a.access in accesses]
        taken = sum(array.access == accesses[0] for array in self.plan.arrays)
        has_room = self.in_kernel and taken < MAX_ARRAYS
        if has_room and accesses[0] in ("input", "output") and self.chance(0.2 if found else 1):
            return self.plan.array(type_ or self.any_type(TYPES), accesses[0])
        return self.rng.choice(found) if found else None
