"""Differentiates the random functions: forward against differences, reverse against forward."""

from __future__ import annotations

import ast
import random
import re
import warnings
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from cthreads import jit
from cthreads.autodiff.transforms import transformed
from cthreads.errors import GpuCompileError, GpuWarning
from cthreads.gpu import simulate
from cthreads.gpu.schedules.limits import overridden
from cthreads.lang.derivatives import Transform

from .compare import Checks, Mismatch, stage_named
from .fixed import Undecided
from .function_case import FunctionCase
from .function_compare import REFUSED
from .function_generator import FUNCTION_FAMILIES, generate_function

STEP, TOLERANCE = 1e-6, 1e-5
_ARRAYS = "zpqabcug"
_SEEDS_APART = 100_003 * len(FUNCTION_FAMILIES)


def generate_differentiable(seed: int) -> str:
    """A function of the seed's family that runs on float64 arrays, and returns them all."""
    rng = random.Random(f"derivative {seed}")
    for other in count(seed, _SEEDS_APART):
        tree = ast.parse(generate_function(other))
        _make_nonlinear(tree, rng)
        source = re.sub(r"whole_numbers\('\w+'", "whole_numbers('float64'", ast.unparse(tree))
        room = rng.choice((1.0, 1e9))
        source = source.replace("LIMITS = {", f"LIMITS = {{'tape_bytes': {room}, ") + "\n"
        try:
            differences_of(FunctionCase(source))
        except Undecided:
            continue
        return source
    raise AssertionError


def _make_nonlinear(tree: ast.Module, rng: random.Random) -> None:
    """A linear store would need nothing saved."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Return) and isinstance(node.value, ast.Tuple):
            node.value.elts += [ast.Name(name) for name in _ARRAYS]
        elif isinstance(node, ast.Assign | ast.AugAssign) and rng.random() < 0.6:
            target = node.target if isinstance(node, ast.AugAssign) else node.targets[0]
            if isinstance(target, ast.Subscript) and ast.unparse(target)[0] != "k":
                form = rng.choice(("4 / (1 + ({0}) ** 2)", "({0}) / np.sqrt(1 + ({0}) ** 2 / 9)"))
                node.value = ast.parse(form.format(ast.unparse(node.value)), mode="eval").body


def _filled(case: FunctionCase, seed: int, like: list[Any] | None = None) -> list[Any]:
    """The first call's arguments, which overlap as they do there, with numbers of their own."""
    arguments, rng = case.arguments(*case.calls[0]), np.random.default_rng(seed)
    for k, array in enumerate(arguments[: len(_ARRAYS)]):
        array[...] = rng.uniform(-4, 4, array.shape) if like is None else like[k]
    return arguments


def _floats(value: Any) -> np.ndarray:
    if isinstance(value, tuple | list):
        return np.concatenate([np.empty(0), *map(_floats, value)])
    return np.ravel(value) if np.asarray(value).dtype.kind == "f" else np.empty(0)


@dataclass(frozen=True)
class Differences:
    """NumPy's value, and its slope along `_filled(case, 1)`. That is None at a kink."""

    value: tuple[Any, ...]
    slope: tuple[Any, ...] | None


def differences_of(case: FunctionCase) -> Differences:
    """Raises `Undecided` if the function raises, or leaves the range where differences work."""
    point, direction = _filled(case, 0), _filled(case, 1)

    def at(step: float) -> Any:
        return case.function(*_filled(case, 0, [x + step * t for x, t in zip(point, direction)]))

    try:
        with warnings.catch_warnings(action="error"), np.errstate(all="raise", under="ignore"):
            behind, value, ahead = (at(step) for step in (-STEP, 0, STEP))
            left, right = _floats(value) - _floats(behind), _floats(ahead) - _floats(value)
    except Exception as error:
        raise Undecided from error
    if not left.size or not np.abs(_floats(value)).max() < 1e4:
        raise Undecided
    may_jump = np.abs(left).max() > 0.1  # as `%` can, equally on both sides
    if may_jump or np.abs(left - right).max() > 2 * STEP * TOLERANCE * 10:
        return Differences(value, None)
    pairs = zip(ahead, behind, strict=True)
    return Differences(value, tuple((np.float64(x) - y) / (2 * STEP) for x, y in pairs))


def check_derivatives(case: FunctionCase, expected: Differences, checks: Checks) -> set[str]:
    """Raises `Mismatch`, or gives words for what the case turned out to exercise."""
    function, rng = jit(case.function), np.random.default_rng(2)
    tangents = (*_filled(case, 1)[: len(_ARRAYS)], None, None, None)

    def run(compiled: Any, *first: Any) -> Any:
        arguments = *first, *_filled(case, 0)
        return compiled(*arguments) if checks.on_device else simulate(compiled, *arguments)

    def derivative(stage: str, transform: Transform, seed: Any) -> Any:
        with stage_named(f"device, {stage}" if checks.on_device else stage):
            return run(transformed(function, transform), seed)

    with warnings.catch_warnings(action="ignore", category=GpuWarning), overridden(**case.limits):
        try:
            value, slope = derivative("forward mode", Transform.JVP, tangents)
            seeds = tuple(
                t if t is None else rng.standard_normal(np.shape(t) or None) for t in slope
            )
            cotangents = derivative("reverse mode", Transform.PULLBACK, seeds)
        except Mismatch as mismatch:
            cause = mismatch.__cause__
            if isinstance(cause, GpuCompileError) and cause.frames[0].file == case.file:
                return {REFUSED + re.sub(r"`\w+`|'\w+'|\d+", "_", cause.reason)}
            try:
                run(function)
            except type(cause):  # with these numbers, a prange's promise may be false
                return {"raising"}
            raise
    for k, (found, wanted) in enumerate(zip(value, expected.value, strict=True)):
        _require_close("forward mode", f"value {k}", found, wanted, 1e-9)
        if expected.slope:
            tangent = 0 if slope[k] is None else slope[k]
            _require_close("forward mode", f"tangent {k}", tangent, expected.slope[k], TOLERANCE)
    products = _floats(cotangents) @ _floats(tangents), _floats(seeds) @ _floats(slope)
    scale = np.abs(_floats(seeds)) @ np.abs(_floats(slope))
    _require_close("reverse mode", "the product", *products, 1e-10 * max(scale, 1))
    traits = {"smooth" if expected.slope else "at a kink"}
    return traits | ({"on device"} if checks.on_device else set())


def _require_close(stage: str, name: str, found: Any, wanted: Any, tolerance: float) -> None:
    if not np.allclose(found, wanted, tolerance, tolerance):
        raise Mismatch(stage, "wrong value", f"{name} is {found!r}, not {wanted!r}")
