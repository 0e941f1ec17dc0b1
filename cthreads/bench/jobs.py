"""From a command and its options, as typed or as planned, to the cases to measure.

Parsing needs no device. Expanding does, and refuses what it cannot run before anything is measured.
"""

from __future__ import annotations

import difflib
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from cthreads.bench.cases import Case, Command
from cthreads.bench.options import MAX_CASES, Option, Refused

if TYPE_CHECKING:
    from cthreads.gpu import DeviceInfo

REPS = Option("reps", 1, "repetitions; more than one gives percentiles", most=1_000_000)
PREHEAT = Option(
    "preheat_ms",
    lambda device: "0" if device.software else "300",
    "least work before each case, to raise the clock (default: 300, or 0 on a software driver)",
    least=0,
)


class Job(NamedTuple):
    case: Case
    reps: int
    preheat_ms: int
    summarises: bool
    """Whether its record has percentiles."""
    p99: bool
    label: str


def options_of(command: Command) -> tuple[Option, ...]:
    return (*command.options, REPS, PREHEAT)


def as_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def unknown(what: str, given: object, known: Collection[str]) -> Refused:
    near = difflib.get_close_matches(str(given), known, 1)
    hint = f"did you mean {near[0]!r}?" if near else f"there are {', '.join(known)}"
    return Refused(f"unknown {what} {given!r}: {hint}")


class Request:
    """A command with the options that were given. `spell` words an option for messages."""

    def __init__(
        self,
        command: Command,
        given: Mapping[str, object],
        p99: bool = False,
        label: str = "",
        spell: Callable[[str], str] = as_flag,
        place: str = "",
    ) -> None:
        self._command, self._p99, self._label = command, p99, label
        self._spell, self._place = spell, place or command.name
        self._options = {option.name: option for option in options_of(command)}
        self._values: dict[str, list[Any]] = {}
        if label.encode(errors="replace").decode() != label:
            raise self._refused(Refused(f"{label!r} is not UTF-8"), spell("label"))
        for name, value in given.items():
            option = next((o for o in self._options.values() if name in o.spellings), None)
            if option is None:
                raise self._refused(unknown("key", name, self._options))
            if option.name in self._values:
                raise self._refused(Refused("it is given twice"), spell(name))
            try:
                self._values[option.name] = option.parse(value)
            except Refused as error:
                raise self._refused(error, spell(name)) from None

    def jobs(self, device: DeviceInfo) -> list[Job]:
        command = self._command
        values = {o.target: self._values_of(o, device) for o in self._options.values()}
        (reps,), (preheat_ms,) = values.pop(REPS.name), values.pop(PREHEAT.name)
        if (count := math.prod(map(len, values.values()))) > MAX_CASES:
            raise self._refused(Refused(f"{count:,} cases are more than {MAX_CASES:,}"))
        cases = [
            case
            for chosen in itertools.product(*values.values())
            for case in self._cases(dict(zip(values, chosen, strict=True)), device)
        ]
        summarises = reps > 1 or self._p99 or command.is_sweep or command.always_summarises
        settings = (reps, preheat_ms, summarises, self._p99, self._label)
        return [Job(case, *settings) for case in dict.fromkeys(cases)]

    def _values_of(self, option: Option, device: DeviceInfo) -> list[Any]:
        if option.name in self._values:
            return self._values[option.name]
        default = option.default(device) if callable(option.default) else option.default
        return [None] if default is None else option.parse(default)

    def _cases(self, fields: dict[str, Any], device: DeviceInfo) -> Iterable[Case]:
        expand = self._command.expand
        try:
            cases = list(expand(**fields)) if expand else [self._command.case(**fields)]
            for case in cases:
                case.check(device)
        except Refused as error:
            blamed = [
                f"{self._spell(option.name)} {value // option.unit if option.unit > 1 else value}"
                for option in self._options.values()
                if option.target in error.fields and (value := fields[option.target]) is not None
            ]
            raise self._refused(error, " ".join(blamed)) from None
        return cases

    def _refused(self, error: Refused, subject: str = "") -> Refused:
        return Refused(": ".join(filter(None, (self._place, subject, error.detail))))
