"""A kernel's compiled variants, and choosing the one that a launch may use."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cthreads import abi
from cthreads.compiler import cache
from cthreads.compiler.signatures import likeliest_error, likely_signatures
from cthreads.errors import GpuCompileError
from cthreads.lang.definition import Definition
from cthreads.lang.snapshot import Snapshot
from cthreads.mutex import RLock

if TYPE_CHECKING:
    from cthreads.compiler.explanation import Explanation
    from cthreads.frontend import Lowered

MAX_VARIANTS = 6
"""For one signature. After so many, launches that fit none share the one that assumes nothing."""
MAX_BUILDS = 8
"""How many states of its globals a kernel keeps in memory."""

Denied = frozenset[abi.Expr] | None
"""The preconditions that a variant does without; None for all of them."""

_compiling = RLock()


def _forget_lock() -> None:
    global _compiling
    _compiling = RLock()  # the thread that held it does not exist in a forked child


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_lock)


@dataclass(frozen=True)
class Simulation:
    fault: Exception | None
    printed: str
    accesses: tuple[abi.Access, ...]
    notices: tuple[abi.Notice, ...]


class Build:
    """A kernel for one state of its source, helpers and constants."""

    def __init__(self, definition: Definition, snapshot: Snapshot) -> None:
        self.definition, self.snapshot = definition, snapshot
        self.boxes_structs = snapshot.assigns_attributes
        """Whether struct arguments go in as arrays of rank 0, since they may be written."""
        self._variants: dict[tuple[abi.Signature, abi.Target], dict[Denied, abi.Program]] = {}
        self._simulated: dict[abi.Signature, Lowered] = {}

    def program(
        self,
        signature: abi.Signature,
        target: abi.Target,
        values: Mapping[str, int] | None,
        force: bool = False,
    ) -> tuple[abi.Program, bool]:
        """The best variant whose preconditions hold, and whether it had to be compiled.

        Each precondition that `values` fail is denied, which brings back just its checks.
        """
        variants = self._variants.setdefault((signature, target), {})
        denied: Denied = frozenset()
        is_new = False
        while True:
            if denied not in variants and len(variants) >= MAX_VARIANTS:
                denied = None
            if force or denied not in variants:
                with _compiling:
                    if force or denied not in variants:
                        variants[denied], compiled = self._obtain(signature, target, denied, force)
                        is_new |= compiled
            program = variants[denied]
            if denied is None or values is None or not (unmet := program.unmet(values)):
                return program, is_new
            denied = None if unmet <= denied else denied | unmet

    def fingerprint(
        self, signature: abi.Signature, target: abi.Target, values: Mapping[str, int] | None
    ) -> str:
        """A digest of the source and constants behind a launch, the same in every process."""
        return self.snapshot.digest

    def signature_for(self, signature: abi.Signature) -> abi.Signature:
        """The one under which arguments of this signature are launched."""
        return signature

    def unconditional(self, signature: abi.Signature, target: abi.Target) -> abi.Program:
        """The variant that has no preconditions."""
        with _compiling:
            return self._obtain(signature, target, None, False)[0]

    def explain(
        self, signature: abi.Signature, target: abi.Target, values: Mapping[str, int] | None
    ) -> tuple[abi.Program, Explanation]:
        """The variant that `program` chooses, and how it came about."""
        from cthreads.compiler.explanation import explain

        program, _ = self.program(signature, target, values)
        with _compiling:
            variants = self._variants[signature, target]
            denied = next(key for key, each in variants.items() if each is program)
            return program, explain(self.definition, signature, target, denied)

    def _obtain(
        self, signature: abi.Signature, target: abi.Target, denied: Denied, force: bool
    ) -> tuple[abi.Program, bool]:
        refused = None if denied is None else sorted(map(abi.describe, denied))
        key = cache.key_for(self.snapshot.digest, signature, target, refused)
        if not force and (program := _cached(key, signature)):
            return program, False
        with cache.turn(key):
            if not force and (program := _cached(key, signature)):
                return program, False
            from cthreads.compiler import pipeline

            program = pipeline.compile_program(
                self.definition, signature, target, assume=denied is not None, denied=denied or ()
            )
            if self.snapshot.is_current():  # else another thread rebound something under us
                cache.store(key, program)
        return program, True

    def prepare(self, target: abi.Target, force: bool = False) -> tuple[abi.Program, bool] | None:
        """Compile for the types that the annotations give, or None if they leave a dtype open."""
        errors = []
        for signature in likely_signatures(self.definition, boxes_structs=self.boxes_structs):
            try:
                return self.program(signature, target, None, force)
            except GpuCompileError as error:
                errors.append(error)
        if errors:
            raise likeliest_error(errors)
        return None

    def simulate(
        self,
        signature: abi.Signature,
        scalars: bytes,
        buffers: Sequence[memoryview],
        extent: abi.Extent,
        subgroup_size: int = 32,
    ) -> Simulation:
        from cthreads.compiler import pipeline

        with _compiling:
            if signature not in self._simulated:
                self._simulated[signature] = pipeline.lower_for_simulation(
                    self.definition, signature
                )
        lowered = self._simulated[signature]
        outcome = pipeline.simulate(lowered, scalars, buffers, extent, subgroup_size)
        notices = lowered.notices + outcome.notices
        return Simulation(outcome.fault, outcome.printed, lowered.accesses, notices)


def _cached(key: str, signature: abi.Signature) -> abi.Program | None:
    """A stored signature has lost the classes of its structs, so it gets them back."""
    program = cache.load(key)
    return program and replace(program, signature=signature)


class Kernel:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self._builds: dict[str, Build] = {}
        self._latest: Build | None = None

    def build(self) -> Build:
        """The build for how things stand now. Quick, unless something has been rebound."""
        latest = self._latest
        if latest is not None and latest.snapshot.is_current():
            return latest
        with _compiling:
            snapshot = Snapshot(self.definition)
            build = self._builds.pop(snapshot.digest, None) or Build(self.definition, snapshot)
            build.snapshot = snapshot
            self._latest = self._builds[snapshot.digest] = build
            if len(self._builds) > MAX_BUILDS:
                del self._builds[next(iter(self._builds))]
        return build
