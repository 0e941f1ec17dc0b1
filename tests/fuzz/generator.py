"""From a seed to the source of a case."""

from __future__ import annotations

import ast
import random

from . import cooperation, statements, structs
from .case import HEADER
from .fixed import COMPLEXES, DTYPES, FLOATS, INTEGERS, REALS, TYPES, WEAK
from .machine import Machine
from .scope import Array, Helper, Lines, Plan, Scope, StructType, StructValue, Variable, spelled
from .statements import indented

FAMILIES = (
    *("general", "streaming", "indexing", "cooperative", "rounding"),
    *("complex", "struct", "atomic", "subgroup", "rounding"),
)
"""Seeds take turns."""
_SPECIALITIES = {
    "struct": structs.statement,
    "atomic": cooperation.atomic,
    "subgroup": cooperation.subgroup,
}
"""Each kernel of these families ends with statements of its own kind."""


def family_of(seed: int) -> str:
    return FAMILIES[seed % len(FAMILIES)]


def generate(seed: int, attempt: int, machine: Machine) -> str:
    plan = _plan(random.Random(f"{seed}/{attempt}"), family_of(seed), machine)
    rng, (width, height) = plan.rng, plan.extent
    plan.scalar("int", "n", width * height)
    lines = []
    for _ in range(rng.choice((1, 1, 2)) if plan.family == "struct" else 0):
        lines += _struct(plan)
    counts = {"general": (0, 0, 1, 2), "streaming": (0, 0, 0, 1), "indexing": (0, 0, 0, 1)}
    for _ in range(rng.choice(counts.get(plan.family, (0,) * 9 + (1,)))):
        lines += _helper(plan)
    body = _body(plan)
    parameters = ", ".join(f"{name}: {text}" for name, text in plan.annotations.items())
    values = ", ".join(f"({name} := {text})" for name, text in plan.values.items())
    lines += [
        f"def kernel({parameters}) -> None:",
        *indented(body),
        f"BLOCK = {plan.block}",
        f"GRID = {(width + rng.choice((0, 0, 0, plan.block[0])), height, 1)}",
        f"arguments = lambda: [{values}]",
    ]
    return tidied(ast.parse(HEADER + "\n".join(lines)))


def tidied(tree: ast.Module) -> str:
    return ast.unparse(tree) + "\n"


def _types(rng: random.Random, family: str, machine: Machine) -> list[str]:
    """The types that a kernel mostly works in. One that is listed twice is used twice as often."""

    def some(among: tuple[str, ...], least: int, most: int) -> list[str]:
        usable = [type_ for type_ in among if type_ in machine.types]
        return rng.sample(usable, min(rng.randint(least, most), len(usable)))

    match family:
        case "indexing":
            return ["int"] * 3 + some(INTEGERS, 1, 4)
        case "rounding":
            long = some(("int32", "uint32", "int64", "uint64"), 1, 1)  # these round too
            return (some(FLOATS, 2, 3) + long) * 2 + some((*INTEGERS, *COMPLEXES[1:]), 0, 2)
        case "complex":
            return some(COMPLEXES, 1, 2) * 3 + some(FLOATS, 1, 1) + some(REALS, 0, 1)
        case "atomic":
            return ["int", *some(machine.atomic_types, 2, 3)]
        case "streaming" if rng.random() < 0.7:  # so that four fit in a vector
            return ["int", *some(tuple(t for t in TYPES if DTYPES[t].itemsize <= 4), 1, 4)]
    return ["int", *some(TYPES, 1, 4)]


def _plan(rng: random.Random, family: str, machine: Machine) -> Plan:
    if family == "subgroup" and not machine.has_subgroups:
        family = "cooperative"
    risks = {
        **dict.fromkeys(("general", "cooperative"), (0, 0, 0.04, 0.15)),
        "indexing": (0, 0.05, 0.15, 0.3),
        "subgroup": (0,),
    }
    risk = rng.choice(risks.get(family, (0, 0, 0, 0.1)))
    if family == "subgroup":  # some are part full, and some share a workgroup
        width = max(machine.lanes * rng.choice((1, 1, 2)) - rng.choice((0, 0, 0, 2)), 4)
        block, extent = (min(width, 128), 1, 1), (rng.randint(1, width + 8), 1)
    elif rng.random() < 0.2:
        block, extent = rng.choice(((4, 2, 1), (8, 2, 1))), (rng.randint(1, 12), rng.randint(2, 3))
    elif rng.random() < (0.5 if family in ("streaming", "rounding") else 0.15):
        block, extent = (64, 1, 1), (rng.choice((rng.randint(1, 70), 64)), 1)
    else:
        block, extent = (rng.choice((4, 6, 8, 16)), 1, 1), (rng.randint(1, 24), 1)
    cooperates = rng.random() < {"cooperative": 1, "atomic": 0.4, "subgroup": 0.5}.get(family, 0)
    return Plan(rng, machine, family, cooperates, _types(rng, family, machine), risk, block, extent)


def _struct(plan: Plan) -> Lines:
    """A class, which may hold an earlier one, and may have a method that changes its fields."""
    rng, s = plan.rng, Scope(plan)
    types = [*(s.any_type(TYPES) for _ in range(rng.randint(1, 3))), *plan.structs[:1]]
    rng.shuffle(types)
    name, fields = plan.name("Struct"), tuple((f"f{k}", type_) for k, type_ in enumerate(types))
    lines = [f"{k}: {spelled(t) if isinstance(t, str) else t.name}" for k, t in fields]
    method = None
    if rng.random() < 0.7:
        s.results, parameter = (s.any_type(TYPES),), Variable(plan.name("q"), "int")
        method = Helper("method", (parameter,), s.results)
        own = structs.fields_of(StructValue("self", StructType(name, fields), True, True))
        s.variables += [parameter, *own]
        body = [*statements.assign(s), statements.returned(s)]
        lines += [f"def method(self, {parameter.name}):", *indented(body)]
    plan.structs.append(StructType(name, fields, method))
    return ["@Threadable", f"class {name}:", *indented(lines)]


def _helper(plan: Plan) -> Lines:
    rng, s = plan.rng, Scope(plan)
    s.results = tuple(s.any_type(TYPES) for _ in range(rng.choice((1, 1, 2))))
    types = ["int", *(s.any_type(TYPES) for _ in range(rng.randint(0, 2)))]
    s.variables += [Variable(plan.name("q"), type_, rng.random() < 0.5) for type_ in types]
    if not plan.streams and rng.random() < 0.5:
        type_ = s.any_type()
        access = "input" if type_ in WEAK else rng.choice(("input", "private"))
        s.arrays.append(Array(plan.name("c"), type_, access=access))
    helper = Helper(plan.name("helper"), (*s.variables, *s.arrays), s.results)
    body = [*statements.block(s, 1, rng.randint(1, 2)), statements.returned(s)]
    plan.helpers.append(helper)
    return [f"def {helper.name}({', '.join(p.name for p in helper.parameters)}):", *indented(body)]


def _opening(plan: Plan, s: Scope) -> tuple[Lines, str, str]:
    """The lines that define `i`, the condition that it is in range, and the opposite."""
    (width, height), rng = plan.extent, plan.rng
    s.variables.append(Variable("i", "int"))
    if plan.block[1] == 1:
        position = "BlockIdx.x * BlockDim.x + ThreadIdx.x" if s.chance(0.15) else "GlobalIdx.x"
        return [f"i = {position}"], rng.choice(("i < n", "n - i > 0", "i + 1 <= n")), "i >= n"
    plan.scalar("int", "w", width)
    plan.scalar("int", "h", height)
    s.variables += [Variable("x", "int"), Variable("y", "int")]
    lines = ["x, y = GlobalIdx.x, GlobalIdx.y", "i = y * w + x"]
    if plan.cooperates:  # its guards speak of `i` alone
        lines[1] += " if x < w else n"
    return lines, "x < w and y < h", "x >= w or y >= h"


def _body(plan: Plan) -> Lines:
    rng, cooperates = plan.rng, plan.cooperates
    s = Scope(plan, is_uniform=cooperates, is_guarded=not cooperates or rng.random() < 0.5)
    opening, inside, outside = _opening(plan, s)
    lines = []
    if cooperates:
        lines.append("t = ThreadIdx.x" + " + ThreadIdx.y * BlockDim.x" * (plan.block[1] > 1))
        s.variables.append(Variable("t", "int"))
        for _ in range(rng.choice((0, 1) if plan.family == "subgroup" else (0, 1, 1, 1, 2))):
            declare = (
                cooperation.shared_tally if plan.family == "atomic" else statements.shared_array
            )
            lines += declare(s)
    if plan.family == "subgroup":
        s.variables += [Variable(f"subgroup.{name}", "int") for name in ("lane", "index")]
        size = rng.choice(("subgroup.size", "subgroup.count"))
        s.variables.append(Variable(size, "int", is_uniform=True))
    for helper in plan.helpers:
        for parameter in helper.parameters:
            if isinstance(parameter, Array) and parameter.access == "private":
                lines += statements.local_array(s, parameter.type)
    lines += structs.own_element(s) if plan.structs else []
    lines += (plan.helpers and statements.results_of(s, plan.helpers[-1])) or statements.define(s)
    is_deep = plan.family in ("general", "indexing", "cooperative")
    depth = rng.choice((1, 2, 2, 3) if is_deep else (1,) if plan.streams else (1, 1, 2))
    lines += statements.block(s, depth, rng.randint(1, 3))
    for _ in range(2 if plan.family in _SPECIALITIES else 0):
        lines += _SPECIALITIES[plan.family](s) or []
    lines += _observed(s)
    if not s.is_guarded:
        return opening + lines
    if cooperates or rng.random() < 0.5:
        return [*opening, f"if {outside}:", "    return", *lines]
    return [*opening, f"if {inside}:", *indented(lines)]


def _observed(s: Scope) -> Lines:
    """Store what the kernel has computed, so that a wrong value shows."""
    lines = []
    for array in [a for a in s.arrays if a.access != "input" and not a.may_be_empty]:
        if array.own or array.rank == 1:
            value = f"{array.name}[{s.rng.choice(array.own or (f'i % len({array.name})',))}]"
            s.variables.append(Variable(name := s.plan.name("v"), array.type, True))
            lines.append(f"{name} = {value}")
    for variable in [v for v in s.variables if v.is_mutable and not v.in_argument]:
        lines += statements.store(s, variable) or statements.store(s) or []
    return lines
