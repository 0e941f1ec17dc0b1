"""A benchmark's options. Flags, plans and defaults all go through one parser."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from cthreads.errors import GpuInvalidArgument

if TYPE_CHECKING:
    from cthreads.gpu import DeviceInfo

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
MAX_NUMBER = 2**31 - 1
MAX_CASES = 10_000

# With a leading zero, "1,024" would pass for the two numbers 1 and 24.
_WHOLE_NUMBER = re.compile(r"0|[+-]?[1-9](_?[0-9]){0,30}")


class Refused(GpuInvalidArgument):
    """Input that the lab cannot take. `fields` are those of the case that are to blame."""

    def __init__(self, reason: str, *fields: str) -> None:
        super().__init__(reason)
        self.fields = fields


@dataclass(frozen=True)
class Option:
    """A whole number or one of `choices`. With `many`, a list of them, each a case of its own."""

    name: str
    default: int | str | Callable[[DeviceInfo], str] | None
    """As it would be typed. `help` explains one that is None or depends on the device."""
    help: str
    choices: tuple[str | int, ...] = ()
    least: int = 1
    most: int = MAX_NUMBER
    many: bool = False
    field: str = ""
    """The case's field, if its name is another."""
    unit: int = 1

    @property
    def target(self) -> str:
        return self.field or self.name

    @property
    def spellings(self) -> tuple[str, ...]:
        """A list is taken in the singular or the plural: `--variant` or `--variants`."""
        if not self.many or self.unit > 1:
            return (self.name,)
        return tuple(dict.fromkeys((self.name, self.target, f"{self.target}s")))

    def parse(self, given: object) -> list[Any]:
        """The values that text, a number or a list stands for."""
        if not self.many:
            return [self._one(given)]
        if self.choices and given in ("all", "both" if len(self.choices) == 2 else "all"):
            return list(self.choices)
        items = given.split(",") if isinstance(given, str) else given
        items = items if isinstance(items, list) else [items]
        if not items:
            raise Refused("needs at least one value")
        return [value for item in items for value in self._range(item)]

    def _range(self, given: object) -> list[Any]:
        if self.choices or not isinstance(given, str) or ".." not in given:
            return [self._one(given)]
        first, last = map(self._one, given.split("..", 1))
        values = range(first, last + 1, self.unit)
        if not 0 < len(values) <= MAX_CASES:
            raise Refused(f"the range {given!r} must hold from 1 to {MAX_CASES:,} numbers")
        return list(values)

    def _one(self, given: object) -> Any:
        if isinstance(given, float) and given.is_integer():
            given = int(given)
        text = str(given).strip() if isinstance(given, str | int) else ""
        shown = reprlib.repr(given)
        if self.choices:
            if text not in (choices := {str(choice): choice for choice in self.choices}):
                raise Refused(f"{shown} is not one of {', '.join(choices)}")
            return choices[text]
        if not _WHOLE_NUMBER.fullmatch(text):
            raise Refused(f"{shown} is not a whole number in plain digits")
        if not self.least <= int(text) <= self.most:
            raise Refused(f"{int(text)} is not between {self.least} and {self.most:,}")
        return int(text) * self.unit


def listed(option: Option, name: str, default: str) -> Option:
    """The sweep's form of an option."""
    return replace(option, name=name, default=default, many=True, field=option.target)


def repetition(iters: int, warmup: int, what: str) -> tuple[Option, Option]:
    """The two options that every benchmark has."""
    return (
        Option("iters", iters, f"{what} in one repetition"),
        Option("warmup", warmup, f"{what} before the first repetition", least=0),
    )


def _every_workgroup_size(device: DeviceInfo) -> str:
    most = min(device.max_workgroup_invocations, device.max_workgroup_size[0])
    return ",".join(str(1 << k) for k in range(5, most.bit_length()))


WORKGROUP_SIZES = Option(
    "workgroup_sizes",
    _every_workgroup_size,
    "invocations in a workgroup (default: powers of two from 32 to the device's limit)",
    many=True,
    field="workgroup_size",
)
MODE = Option("mode", "shared", "the host's memory or the device's", ("shared", "private"))
VARIANTS = ("tree", "subgroup", "atomic", "single-pass")
