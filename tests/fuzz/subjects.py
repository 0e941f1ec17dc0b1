"""What a campaign can test: kernels, or whole functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .case import Case, Source
from .compare import Checks, check, decided_case
from .derivatives import check_derivatives, differences_of, generate_differentiable
from .function_case import FunctionCase, run_in_python
from .function_compare import check_function
from .function_generator import FUNCTION_FAMILIES, function_family_of, generate_function
from .generator import FAMILIES, family_of
from .machine import Machine
from .oracle import expect


@dataclass(frozen=True)
class Subject:
    noun: str
    families: Sequence[str]
    family_of: Callable[[int], str]
    of_seed: Callable[[int, Machine], tuple[Source, Any]]
    of_text: Callable[[str, Machine], tuple[Source, Any]]
    """These two give a case, and what plain Python makes of it. This one may raise `Undecided`."""
    check: Callable[[Any, Any, Checks], set[str]]


def _kernel(source: str, machine: Machine) -> tuple[Source, Any]:
    case = Case(source)
    return case, expect(case, machine.lanes)


def _function(source: str, machine: Machine) -> tuple[Source, Any]:
    expected = run_in_python(source)
    return FunctionCase(source), expected


def _derivative(source: str, machine: Machine) -> tuple[Source, Any]:
    return (case := FunctionCase(source)), differences_of(case)


KERNELS = Subject("kernels", FAMILIES, family_of, decided_case, _kernel, check)
FUNCTIONS = Subject(
    "functions",
    FUNCTION_FAMILIES,
    function_family_of,
    lambda seed, machine: _function(generate_function(seed), machine),
    _function,
    check_function,
)
DERIVATIVES = Subject(
    "derivatives",
    FUNCTION_FAMILIES,
    function_family_of,
    lambda seed, machine: _derivative(generate_differentiable(seed), machine),
    _derivative,
    check_derivatives,
)


def subject_of(source: str) -> Subject:
    if "tape_bytes" in source:
        return DERIVATIVES
    return FUNCTIONS if "\nLIMITS = " in source else KERNELS
