"""Which compiled programs are right for which devices.

Each boolean of a `Target` names something that a driver gets wrong or a device lacks, and has the
compiler work around it. An exported kernel meets drivers that it was not compiled for, some with
faults that were found later. So each workaround says here which programs it concerns. One of those
that lacks it runs with a warning, if it can run at all.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod

from cthreads.abi.program import NARROW_TYPES, Notice, Program, Target

Concern = Callable[[Program], bool]

_HEADER_WORDS = 5
_EXT_INST, _TYPE_FLOAT, _CONSTANT, _FDIV = 12, 22, 43, 136
_CONVERT_U_TO_F, _F_CONVERT = 112, 115
_ATOMIC_LOAD, _ATOMIC_STORE, _LOOP_MERGE = 227, 228, 246
_FLOOR, _CEIL, _SQRT, _INVERSE_SQRT = 8, 9, 31, 32
"""Among the extended instructions."""
_LLVMPIPE_LANES = 16
"""The most that its subgroups have."""
_FLOAT_FEATURES = (
    "preserves_specials",
    "rounds_to_nearest",
    "preserves_denormals",
    "adds_floats_atomically",
)
"""The lists of widths in `Target` for which a module needs something of the device."""


@dataclass(frozen=True)
class Workaround:
    symptom: str
    """What the driver does, as `cthreads doctor` says it."""
    concerns: Concern
    """Whether a program may be affected by the fault or, unless `is_portable`, by the cure."""
    is_portable: bool = True
    """Whether code with the workaround is also right on drivers that do not need it."""
    is_required: bool = False
    """Whether a program that it concerns cannot run without it. Others risk a wrong result."""


def _instructions(spirv: bytes) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each opcode with its operands."""
    words, at = struct.unpack(f"<{len(spirv) // 4}I", spirv), _HEADER_WORDS
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        yield opcode, words[at + 1 : at + length]
        at += max(length, 1)


@lru_cache(maxsize=64)
def _opcodes(spirv: bytes) -> frozenset[int]:
    return frozenset(opcode for opcode, _ in _instructions(spirv))


def _uses(*opcodes: int) -> Concern:
    return lambda program: not _opcodes(program.spirv).isdisjoint(opcodes)


def _needs(*features: str) -> Concern:
    return lambda program: any(need.feature in features for need in program.requirements)


@lru_cache(maxsize=64)
def _orders_memory(spirv: bytes) -> bool:
    """Whether it has an atomic load that acquires, or an atomic store that releases."""
    constants, semantics = {}, []
    for opcode, operands in _instructions(spirv):
        if opcode == _CONSTANT:
            constants[operands[1]] = operands[2]
        elif opcode == _ATOMIC_LOAD:
            semantics.append(operands[4])
        elif opcode == _ATOMIC_STORE:
            semantics.append(operands[2])
    return any(constants[each] for each in semantics)


@lru_cache(maxsize=64)
def _float_types(spirv: bytes) -> dict[int, int]:
    """The width of each of a module's float types, by its id."""
    return {args[0]: args[1] for opcode, args in _instructions(spirv) if opcode == _TYPE_FLOAT}


@lru_cache(maxsize=64)
def _widths_of(spirv: bytes, *extended: int) -> set[int]:
    """The widths of the floats to which a module applies these extended instructions."""
    return {
        _float_types(spirv)[operands[0]]
        for opcode, operands in _instructions(spirv)
        if opcode == _EXT_INST and operands[3] in extended
    }


WORKAROUNDS = {
    "lacks_int8": Workaround(
        "it has no 8-bit integers", _needs(*NARROW_TYPES["int8"]), is_required=True
    ),
    "lacks_int16": Workaround(
        "it has no 16-bit integers", _needs(*NARROW_TYPES["int16"]), is_required=True
    ),
    "lacks_float16": Workaround(
        "it has no float16", _needs(*NARROW_TYPES["float16"]), is_required=True
    ),
    "lacks_subgroups": Workaround(
        "it lacks some subgroup operations", _needs("subgroupArithmetic"), is_required=True
    ),
    "has_unusual_subgroups": Workaround(
        "its subgroups have fewer than 8 lanes or more than 64",
        lambda program: program.uses_subgroups,
        is_required=True,
    ),
    "cuts_loops": Workaround(
        "it may end long loops early, so a cut loop raises an error", _uses(_LOOP_MERGE)
    ),
    "forgets_loop_results": Workaround(
        "it loses values that leave a loop early", _uses(_LOOP_MERGE)
    ),
    "suspends_at_fences": Workaround(
        "it takes a memory fence for a barrier",
        _uses(_ATOMIC_LOAD, _ATOMIC_STORE),
        is_portable=False,
    ),
    "ends_subgroups_at_rows": Workaround(
        "it misnumbers the subgroups of a block whose rows do not fill them",
        lambda program: program.uses_subgroups and prod(program.workgroup) % _LLVMPIPE_LANES != 0,
    ),
    "narrows_comparisons": Workaround(
        "it misjudges comparisons of widened integers", _needs("shaderInt64")
    ),
    "folds_zeros": Workaround("it takes x * 0.0 for zero, even if x is NaN", _uses(_TYPE_FLOAT)),
    "loads_for_idle_lanes": Workaround(
        "it may read a large array in a branch that is not taken", _needs("bufferDeviceAddress")
    ),
    "skips_integer_reductions": Workaround(
        "it may skip a subgroup's sum, min or max of integers", _needs("subgroupArithmetic")
    ),
    "relaxes_atomics": Workaround(
        "its atomics order no memory without a fence", lambda program: _orders_memory(program.spirv)
    ),
    "exchanges_only_words": Workaround(
        "its subgroups cannot exchange 64-bit integers",
        _needs("shaderSubgroupExtendedTypes"),
        is_required=True,
    ),
    "drops_narrowings": Workaround(
        "it skips the rounding to a float16 that is widened again",
        lambda program: _needs("shaderFloat16")(program) and _uses(_F_CONVERT)(program),
    ),
    "loses_whole_signs": Workaround(
        "its float64 floor and ceil may give a zero the wrong sign",
        lambda program: 64 in _widths_of(program.spirv, _FLOOR, _CEIL),
    ),
    "calls_for_high_products": Workaround(
        "it is slow at the high word of a product",
        lambda program: False,  # the result is right either way
    ),
    "rounds_unsigned_twice": Workaround(
        "it rounds twice from a large uint32 to a float", _uses(_CONVERT_U_TO_F)
    ),
}
"""A row for each boolean of `Target`."""


@lru_cache(maxsize=64)
def _float_widths(spirv: bytes) -> tuple[set[int], set[int], set[int]]:
    """The widths of a module's floats, of those that it divides, and of its square roots."""
    widths = _float_types(spirv)
    quotients = {widths[args[0]] for opcode, args in _instructions(spirv) if opcode == _FDIV}
    return set(widths.values()), quotients, _widths_of(spirv, _SQRT, _INVERSE_SQRT)


def _counts_on_more(built: Target, device: Target, trait: str, widths: set[int]) -> bool:
    """Whether, for one of these float widths, `built` has a trait that the device lacks."""
    return not widths.intersection(getattr(built, trait)) <= set(getattr(device, trait))


def _concerning(program: Program, having: Target, lacking: Target) -> list[Workaround]:
    """The workarounds that only the first target has, and that concern the program."""
    rows = (WORKAROUNDS[name] for name in having.faults if name not in lacking.faults)
    return [row for row in rows if row.concerns(program)]


def _can_run(built: Target, program: Program, device: Target) -> bool:
    used, _, _ = _float_widths(program.spirv)
    return (
        min(built.max_workgroup, prod(program.workgroup)) <= device.max_workgroup
        and built.matrix_unit in (None, device.matrix_unit)
        and not any(_counts_on_more(built, device, trait, used) for trait in _FLOAT_FEATURES)
        and not any(row.is_required for row in _concerning(program, device, built))
        and all(row.is_portable for row in _concerning(program, built, device))
    )


def _risks(built: Target, program: Program, device: Target) -> list[str]:
    """What the driver may get wrong in a program that was compiled for `built`."""
    used, quotients, roots = _float_widths(program.spirv)
    traits = {
        "keeps_order": (used, "it reorders float arithmetic"),
        "divides_exactly": (quotients, "its division is inexact"),
        "refines_reciprocals": (quotients, "its reciprocals are inexact"),
        "has_ieee_roots": (roots, "its square root of a negative number is undefined"),
    }
    return [row.symptom for row in _concerning(program, device, built)] + [
        symptom
        for trait, (widths, symptom) in traits.items()
        if _counts_on_more(built, device, trait, widths)
    ]


def _warning_of(program: Program, risks: list[str]) -> Program:
    message = (
        f"kernel {program.name} may give wrong results, as it was exported without this driver's "
        f"workarounds ({'; '.join(risks)}): export it again"
    )
    return replace(program, notices=(*program.notices, Notice(message, ())))


def suitable(variants: Iterable[tuple[Target, Program]], device: Target) -> list[Program]:
    """The programs that can run on a device, those for the most similar target first.

    Any that the driver may get wrong come last, with a notice that says so.
    """
    ranked = []
    for built, program in variants:
        if _can_run(built, program, device):
            risks = _risks(built, program, device)
            workarounds = len(set(built.faults) ^ set(device.faults))
            fields = sum(value != getattr(device, name) for name, value in vars(built).items())
            rank = len(risks), workarounds, fields
            ranked.append((rank, _warning_of(program, risks) if risks else program))
    return [program for _, program in sorted(ranked, key=lambda pair: pair[0])]
