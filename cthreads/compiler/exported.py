"""Compiling a kernel for devices that are not here, and choosing among the results later."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NoReturn

from cthreads import abi
from cthreads.compiler.kernel import Build, Kernel
from cthreads.errors import GpuArgumentTypeError, GpuInvalidArgument
from cthreads.lang.definition import Definition

Variants = Sequence[tuple[abi.Target, abi.Program]]

_LLVMPIPE = abi.Target(cuts_loops=True, folds_zeros=True, loads_for_idle_lanes=True)
TARGETS = (
    abi.Target(adds_floats_atomically=(32,), matrix_unit=abi.MatrixUnit(16, 16, 16, 32)),
    abi.Target(),
    abi.Target(max_workgroup=128, preserves_specials=(32,)),
    abi.Target(max_workgroup=128, preserves_specials=()),
    _LLVMPIPE,
    replace(
        _LLVMPIPE, forgets_loop_results=True, suspends_at_fences=True, narrows_comparisons=True
    ),
)
"""The best first. One of them suits any device."""

_TELLING_FAULTS = ("cuts_loops", "forgets_loop_results")
"""They tell the drivers of `TARGETS` apart. A fault that is found later must not join them, since
a file that was exported before would then suit no device that has it."""


def portable_variants(
    build: Build, signature: abi.Signature
) -> Iterator[tuple[abi.Target, abi.Program]]:
    """For each target, the fastest variant, and then one that has no preconditions."""
    for target in TARGETS:
        fastest, _ = build.program(signature, target, None)
        yield target, fastest
        if fastest.preconditions:
            yield target, build.unconditional(signature, target)


def general_variants(
    build: Build, signature: abi.Signature
) -> Iterator[tuple[abi.Target, abi.Program]]:
    """For each target, a variant that assumes nothing of strides, overlaps or lengths."""
    return ((target, build.unconditional(signature, target)) for target in TARGETS)


def generalised(signature: abi.Signature) -> abi.Signature:
    """With every ndarray strided, and every array free to overlap any other."""
    arrays = {k: p.type for k, p in enumerate(signature) if isinstance(p.type, abi.Array)}
    loose = {
        k: replace(array, group=min(arrays), dense=array.is_list or not array.rank)
        for k, array in arrays.items()
    }
    return tuple(replace(p, type=loose.get(k, p.type)) for k, p in enumerate(signature))


def suits(built: abi.Target, device: abi.Target) -> bool:
    """Whether the device offers all that was counted on, and has the driver allowed for."""
    return (
        built.max_workgroup <= device.max_workgroup
        and set(built.preserves_specials) <= set(device.preserves_specials)
        and set(built.adds_floats_atomically) <= set(device.adds_floats_atomically)
        and built.matrix_unit in (None, device.matrix_unit)
        and all(getattr(built, fault) == getattr(device, fault) for fault in _TELLING_FAULTS)
    )


class ExportedBuild(Build):
    def __init__(self, definition: Definition, variants: Variants) -> None:
        self.definition, self._exported = definition, variants
        self._signatures = dict.fromkeys(program.signature for _, program in variants)
        types = (parameter.type for parameter in variants[0][1].signature)
        self.boxes_structs = any(
            declared.form == "value" and isinstance(type_, abi.Array)
            for declared, type_ in zip(definition.parameters.values(), types, strict=True)
        )

    def signature_for(self, signature: abi.Signature) -> abi.Signature:
        return signature if signature in self._signatures else generalised(signature)

    def program(
        self,
        signature: abi.Signature,
        target: abi.Target,
        values: Mapping[str, int] | None,
        force: bool = False,
    ) -> tuple[abi.Program, bool]:
        name, known = self.definition.name, self._signatures
        if signature not in known:
            given, *kinds = (describe_signature(s, layouts=False) for s in (signature, *known))
            raise GpuArgumentTypeError(
                f"kernel {name} cannot take {given}, since it was "
                f"exported for {' and '.join(dict.fromkeys(kinds))}: "
                "export it with such arguments among its examples="
            )
        for built, program in self._exported:
            fits = program.signature == signature and suits(built, target)
            if fits and not (values and program.unmet(values)):
                return program, False
        raise GpuInvalidArgument(f"kernel {name} has no variant for this driver: export it again")

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise GpuArgumentTypeError(f"kernel {self.definition.name} was loaded, and has no source")

    prepare = simulate = unconditional = explain = _refuse
    snapshot = property(_refuse)


class ExportedKernel(Kernel):
    def __init__(self, definition: Definition, variants: Variants) -> None:
        self.definition, self._only = definition, ExportedBuild(definition, variants)

    def build(self) -> Build:
        return self._only


def describe_signature(signature: abi.Signature, *, layouts: bool = True) -> str:
    def text(position: int, type_: abi.Element | abi.Array) -> str:
        if not isinstance(type_, abi.Array) or not type_.rank:
            return str(getattr(type_, "element", type_))
        strided = "strided " * (layouts and not type_.dense)
        kind = "list" if type_.is_list else f"{strided}{type_.rank}-D array"
        overlap = f" overlapping {signature[type_.group].name}" * (
            layouts and type_.group != position
        )
        return f"{kind} of {type_.element}{' past one binding' * type_.addressed}{overlap}"

    return f"({', '.join(f'{p.name}: {text(k, p.type)}' for k, p in enumerate(signature))})"
