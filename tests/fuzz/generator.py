"""From a seed to the source of a case."""

from __future__ import annotations

import ast
import random

from . import statements
from .case import HEADER
from .fixed import DTYPES, INTEGERS, TYPES, WEAK
from .scope import Array, Helper, Plan, Scope, Variable
from .statements import Lines, indented

FAMILIES = ("general", "streaming", "indexing", "general", "cooperative", "streaming", "indexing")
"""Seeds take turns. Streaming kernels have no loops, so that they can be widened."""


def family_of(seed: int) -> str:
    return FAMILIES[seed % len(FAMILIES)]


def generate(seed: int, attempt: int = 0) -> str:
    plan = _plan(random.Random(f"{seed}/{attempt}"), family_of(seed))
    rng, (width, height) = plan.rng, plan.extent
    plan.scalar("int", "n", width * height)
    count = rng.choice((0, 0, 1, 2) if plan.family == "general" else (0, 0, 0, 1))
    helpers = [line for _ in range(count) for line in _helper(plan)]
    body = _body(plan)
    parameters = ", ".join(f"{name}: {text}" for name, text in plan.annotations.items())
    values = ", ".join(f"({name} := {text})" for name, text in plan.values.items())
    lines = [
        *helpers,
        f"def kernel({parameters}) -> None:",
        *indented(body),
        f"BLOCK = {plan.block}",
        f"GRID = {(width + rng.choice((0, 0, 0, plan.block[0])), height, 1)}",
        f"arguments = lambda: [{values}]",
    ]
    return tidied(ast.parse(HEADER + "\n".join(lines)))


def tidied(tree: ast.Module) -> str:
    return ast.unparse(tree) + "\n"


def _plan(rng: random.Random, family: str) -> Plan:
    among = INTEGERS if family == "indexing" else TYPES
    if family == "streaming" and rng.random() < 0.7:  # so that four fit in a vector
        among = tuple(type_ for type_ in TYPES if DTYPES[type_].itemsize <= 4)
    types = ["int"] * (3 if family == "indexing" else 1) + rng.sample(among, rng.randint(1, 4))
    risks = {"streaming": (0, 0, 0, 0.1), "indexing": (0, 0.05, 0.15, 0.3)}
    risk = rng.choice(risks.get(family, (0, 0, 0.04, 0.15)))
    if rng.random() < 0.2:
        block, extent = rng.choice(((4, 2, 1), (8, 2, 1))), (rng.randint(1, 12), rng.randint(2, 3))
    elif rng.random() < (0.5 if family == "streaming" else 0.15):
        block, extent = (64, 1, 1), (rng.choice((rng.randint(1, 70), 64)), 1)
    else:
        block, extent = (rng.choice((4, 6, 8, 16)), 1, 1), (rng.randint(1, 24), 1)
    return Plan(rng, family, types, risk, block, extent)


def _helper(plan: Plan) -> Lines:
    rng, s = plan.rng, Scope(plan)
    s.results = tuple(s.any_type() for _ in range(rng.choice((1, 1, 2))))
    types = ["int", *(s.any_type() for _ in range(rng.randint(0, 2)))]
    s.variables += [Variable(plan.name("q"), type_, rng.random() < 0.5) for type_ in types]
    if plan.family != "streaming" and rng.random() < 0.5:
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
    if plan.family == "cooperative":  # its guards speak of `i` alone
        lines[1] += " if x < w else n"
    return lines, "x < w and y < h", "x >= w or y >= h"


def _body(plan: Plan) -> Lines:
    rng, cooperates = plan.rng, plan.family == "cooperative"
    s = Scope(plan, is_uniform=cooperates, is_guarded=not cooperates or rng.random() < 0.5)
    opening, inside, outside = _opening(plan, s)
    lines = []
    if cooperates:
        lines.append("t = ThreadIdx.x" + " + ThreadIdx.y * BlockDim.x" * (plan.block[1] > 1))
        s.variables.append(Variable("t", "int"))
        for _ in range(rng.choice((0, 1, 1, 1, 2))):
            lines += statements.shared_array(s)
    for helper in plan.helpers:
        for parameter in helper.parameters:
            if isinstance(parameter, Array) and parameter.access == "private":
                lines += statements.local_array(s, parameter.type)
    is_streaming = plan.family == "streaming"
    lines += (plan.helpers and statements.results_of(s, plan.helpers[-1])) or statements.define(s)
    lines += statements.block(s, 1 if is_streaming else rng.choice((1, 2, 2, 3)), rng.randint(1, 3))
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
    for variable in [v for v in s.variables if v.is_mutable]:
        lines += statements.store(s, variable) or statements.store(s) or []
    return lines
