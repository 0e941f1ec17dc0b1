"""Which compiled programs are right for which devices.

Each boolean of a `Target` names something that a driver gets wrong or a device lacks, and has the
compiler work around it. An exported kernel meets drivers that it was not compiled for, some with
faults that were found later. So each workaround says here which programs it concerns: those are
refused where they lack it, and all others still run.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from cthreads.abi.program import NARROW_TYPES, Program, Target

Concern = Callable[[Program], bool]

_HEADER_WORDS = 5
_EXT_INST, _TYPE_FLOAT, _CONSTANT, _FDIV = 12, 22, 43, 136
_ATOMIC_LOAD, _ATOMIC_STORE, _LOOP_MERGE = 227, 228, 246
_ROOTS = (31, 32)
"""`Sqrt` and `InverseSqrt`, among the extended instructions."""


@dataclass(frozen=True)
class Workaround:
    symptom: str
    """What the driver does, as `cthreads doctor` says it."""
    concerns: Concern
    """Whether a program may be affected by the fault or, unless `is_portable`, by the cure."""
    is_portable: bool = True
    """Whether code with the workaround is also right on drivers that do not need it."""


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


WORKAROUNDS = {
    "lacks_int8": Workaround("it has no 8-bit integers", _needs(*NARROW_TYPES["int8"])),
    "lacks_int16": Workaround("it has no 16-bit integers", _needs(*NARROW_TYPES["int16"])),
    "lacks_float16": Workaround("it has no float16", _needs(*NARROW_TYPES["float16"])),
    "has_unusual_subgroups": Workaround(
        "its subgroups have fewer than 8 lanes or more than 64", _needs("subgroupBasic")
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
        "its subgroups cannot exchange 64-bit integers", _needs("shaderSubgroupExtendedTypes")
    ),
}
"""A row for each boolean of `Target`."""


@lru_cache(maxsize=64)
def _float_widths(spirv: bytes) -> tuple[set[int], set[int], set[int]]:
    """The widths of a module's floats, of those that it divides, and of its square roots."""
    widths, quotients, roots = {}, set(), set()
    for opcode, operands in _instructions(spirv):
        if opcode == _TYPE_FLOAT:
            widths[operands[0]] = operands[1]
        elif opcode == _FDIV:
            quotients.add(widths[operands[0]])
        elif opcode == _EXT_INST and operands[3] in _ROOTS:
            roots.add(widths[operands[0]])
    return set(widths.values()), quotients, roots


def _has_the_floats(built: Target, program: Program, device: Target) -> bool:
    """Whether the device's floats have each trait that the program counts on."""
    used, quotients, roots = _float_widths(program.spirv)
    relevant = {
        "preserves_specials": used,
        "rounds_to_nearest": used,
        "preserves_denormals": used,
        "keeps_order": used,
        "adds_floats_atomically": used,
        "divides_exactly": quotients,
        "refines_reciprocals": quotients,
        "has_ieee_roots": roots,
    }
    return all(
        widths.intersection(getattr(built, trait)) <= set(getattr(device, trait))
        for trait, widths in relevant.items()
    )


def suits(built: Target, program: Program, device: Target) -> bool:
    """Whether a program that was compiled for `built` is right on `device`."""
    missing = (WORKAROUNDS[name] for name in device.faults if name not in built.faults)
    spare = (WORKAROUNDS[name] for name in built.faults if name not in device.faults)
    return (
        built.max_workgroup <= device.max_workgroup
        and built.matrix_unit in (None, device.matrix_unit)
        and _has_the_floats(built, program, device)
        and not any(row.concerns(program) for row in missing)
        and not any(row.concerns(program) for row in spare if not row.is_portable)
    )


def suitable(variants: Iterable[tuple[Target, Program]], device: Target) -> list[Program]:
    """The programs that are right on a device, those with the workarounds nearest its own first."""
    right = [(built, program) for built, program in variants if suits(built, program, device)]
    right.sort(key=lambda variant: len(set(variant[0].faults) ^ set(device.faults)))
    return [program for _, program in right]
