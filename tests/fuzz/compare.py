"""Checks one case: plain Python against the IR after each pass, and against the device."""

from __future__ import annotations

import itertools
import re
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from cthreads import abi, codegen
from cthreads.codegen.tools import validate
from cthreads.compiler.pipeline import compile_program, compiling, run_passes
from cthreads.errors import GpuCompileError, GpuWarning
from cthreads.frontend import lower_kernel
from cthreads.gpu.probes import current_device
from cthreads.ir import ops
from cthreads.ir.dialect import module_text, parse_module
from cthreads.ir.preconditions import parse_condition, required_by
from cthreads.ir.traversal import entries_of, walk
from cthreads.ir.verifier import verify_module
from cthreads.passes import checking_pipeline, default_pipeline

from .case import Case
from .fixed import Undecided
from .generator import generate
from .oracle import Expected, expect
from .runs import Result, Runner

MAX_DENIALS = 12
_BEFORE_BARRIERS = {"front end", *(step.name for step in checking_pipeline()[:-1])}
_CONSTANT_ERRORS = re.compile(r"^-?\d+ does not fit in|^the step of range\(\) must not be zero")
"""What Python would raise on reaching a line, and we may raise on compiling it."""


@dataclass(frozen=True)
class Checks:
    """The IR after the last pass is always interpreted."""

    every_pass: bool = True
    text: bool = False
    device: bool = True


class Mismatch(AssertionError):
    def __init__(self, stage: str, kind: str, detail: str) -> None:
        super().__init__(f"{stage}: {kind}\n{detail}")
        self.stage, self.kind = stage, kind


def decided_case(seed: int) -> tuple[Case, Expected]:
    """The seed's first case that has one meaning. Only plain Python has a say in that."""
    for attempt in itertools.count():
        case = Case(generate(seed, attempt))
        try:
            return case, expect(case)
        except Undecided:
            case.forget()
    raise AssertionError


def check(case: Case, expected: Expected, checks: Checks) -> set[str]:
    """Raises `Mismatch`, or gives words for what the case turned out to exercise."""
    with warnings.catch_warnings(action="ignore", category=GpuWarning):
        comparison = _Comparison(case, expected, checks)
        with compiling():
            comparison.in_interpreter()
        if checks.device and "refused" not in comparison.traits:
            comparison.on_device()
    return comparison.traits


@contextmanager
def _stage(name: str) -> Iterator[None]:
    try:
        yield
    except Mismatch:
        raise
    except Exception as error:
        raise Mismatch(name, type(error).__name__, traceback.format_exc(limit=-4)) from error


def _bits(array, dtype: np.dtype) -> np.ndarray:
    """Vulkan does not say which NaN an operation gives, so they all count as one."""
    array = np.array(array, dtype)
    if dtype.kind == "f":
        array[np.isnan(array)] = np.nan
    return array.view(f"u{dtype.itemsize}")


def _fingerprint(module: ModuleOp) -> list:
    return [(op, op.args, *op.properties.values()) for op in walk(module)[1:]]


class _Comparison:
    def __init__(self, case: Case, expected: Expected, checks: Checks) -> None:
        self.case, self.expected, self.checks = case, expected, checks
        self.runner = Runner(case)
        self.traits = {"faulting"} if expected.faults else set()
        self.denied: set[abi.Expr] = set()

    def _same_arrays(self, stage: str, result: Result, wanted: dict) -> None:
        for k, model in self.expected.arrays.items():
            found = np.array(result.arguments[k], model.dtype)
            differ = np.argwhere(_bits(found, model.dtype) != _bits(wanted[k], model.dtype))
            if len(differ):
                at, name = tuple(differ[0].tolist()), list(self.runner.definition.parameters)[k]
                detail = f"{name}{list(at)} is {found[at]}, not {np.array(wanted[k])[at]}"
                raise Mismatch(stage, "wrong value", detail)

    def _judge(self, stage: str, result: Result) -> None:
        faults = self.expected.faults
        if result.fault not in (faults or [None]):
            raise Mismatch(stage, "wrong fault", f"{result.fault}, not {faults[:3] or None}")
        untouched = dict(enumerate(self.case.arguments())) if faults else None
        self._same_arrays(stage, result, untouched or self.expected.arrays)

    def in_interpreter(self) -> None:
        with _stage("front end"):
            try:
                lowered = lower_kernel(self.runner.definition, self.runner.launch.signature)
            except GpuCompileError as error:
                if not _CONSTANT_ERRORS.search(error.reason):
                    raise
                self.traits.add("refused")
                return
            self.accesses = lowered.accesses
            if self.checks.every_pass:
                self._inspect("front end", lowered.module)
        self._run(lowered.module, checking_pipeline(), self.checks.every_pass)
        self.accepted = lowered.module
        self.final = self._finished(4, self.checks.every_pass)
        if not self.checks.every_pass:
            with _stage("last pass"):
                self._inspect("last pass", self.final)
        self._note_traits(self.final)

    def _finished(self, max_lanes: int, inspects: bool) -> ModuleOp:
        """The IR of the best variant whose preconditions hold, found as a launch finds it."""
        for attempt in itertools.count():
            denied = tuple(sorted(map(abi.describe, self.denied)))
            passes = default_pipeline(
                assume=attempt < MAX_DENIALS, denied=denied, max_lanes=max_lanes
            )
            module = self.accepted.clone()
            if self._run(module, passes[len(checking_pipeline()) :], inspects):
                break
        return module

    def _run(self, module: ModuleOp, passes: list, inspects: bool) -> bool:
        """False if a pass asks for what the launch cannot promise, which is then denied."""
        (entry,), values = entries_of(module), self.runner.launch.values
        before = _fingerprint(module) if inspects else None
        for step in passes:
            with _stage(step.name):
                run_passes(module, [step])
                conditions = map(parse_condition, required_by(entry))
                if unmet := {c for c in conditions if abi.evaluate(c, values) < 0}:
                    self.denied |= unmet
                    return False
                if before is not None and before != (before := _fingerprint(module)):
                    self._inspect(step.name, module)
        return True

    def _inspect(self, stage: str, module: ModuleOp) -> None:
        module.verify()
        verify_module(module)
        if self.checks.text:
            text = module_text(module, locations=True)
            if module_text(parse_module(text), locations=True) != text:
                raise Mismatch(stage, "prints differently once parsed", text)
        self._judge(
            stage, self.runner.interpreted(module, self.accesses, stage not in _BEFORE_BARRIERS)
        )

    def _note_traits(self, module: ModuleOp) -> None:
        (entry,) = entries_of(module)
        everything = walk(entry)
        accesses = [op for op in everything if isinstance(op, ops.LoadOp | ops.StoreOp)]
        traits = {
            "widened": entry.span != entry.workgroup_size,
            "vector accesses": any(len((*op.args, *op.results)) > 3 for op in accesses),
            "check-free": not any(isinstance(op, ops.FaultOp) for op in everything),
            "barriers": any(isinstance(op, ops.BarrierOp) for op in everything),
            "denied": self.denied,
        }
        self.traits.update(trait for trait, holds in traits.items() if holds)

    def _program(self, variant: str) -> abi.Program:
        """The others are emitted from the IR that was interpreted, which saves compiling twice."""
        target, signature = current_device().info.target, self.runner.launch.signature
        if variant == "checked":
            self.checked = compile_program(
                self.runner.definition, signature, target, assume=False, max_lanes=1
            )
            return self.checked
        with compiling():
            is_narrowed = variant == "check-free" and "widened" in self.traits
            module = self._finished(1, False) if is_narrowed else self.final
            return replace(self.checked, **vars(codegen.emit_module(module, target)))

    def on_device(self) -> None:
        first = None
        for variant in ("checked", "check-free", *({"widened"} & self.traits)):
            with _stage(stage := f"device, {variant}"):
                validate((program := self._program(variant)).spirv)
                result = self.runner.on_device(program)
                if self.expected.is_exact:
                    self._judge(stage, result)
                elif first is not None:
                    if (result.fault is None) != (first.fault is None) or (
                        result.fault != first.fault and not self.case.is_cooperative
                    ):
                        raise Mismatch(stage, "wrong fault", f"{result.fault}, not {first.fault}")
                    self._same_arrays(stage, result, dict(enumerate(first.arguments)))
                first = first or result
        self.traits.add("on device" if self.expected.is_exact else "on device, variants only")
