"""Front end, passes and emitter, one after another. Importing this module imports xDSL."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import IntAttr, ModuleOp
from xdsl.passes import ModulePass

from cthreads import abi, codegen
from cthreads.compiler.collector import no_collection
from cthreads.compiler.kernel import HasGridBarrier
from cthreads.errors import Frame
from cthreads.frontend import Lowered, lower_kernel, lower_result
from cthreads.frontend.whole import lower_function
from cthreads.ir import ops
from cthreads.ir.analysis.slicing import has_while_on_memory
from cthreads.ir.interpreter import Outcome, Settings, interpret
from cthreads.ir.kinds import LoopOrder
from cthreads.ir.limits import deep_stack
from cthreads.ir.locations import frames_of
from cthreads.ir.packing import unpack
from cthreads.ir.parameters import ParametersAttr
from cthreads.ir.rewrite import erase
from cthreads.ir.traversal import entries_of, grid_barriers_in, is_cooperative, walk
from cthreads.lang.definition import Definition
from cthreads.lang.reads import Reader
from cthreads.passes import checking_pipeline, default_pipeline
from cthreads.passes.program import program_pipeline
from cthreads.passes.program.differentiate import DifferentiatePass
from cthreads.passes.program.parallelize import ParallelizePass, loop_reports
from cthreads.passes.program.phases import splitting_pipeline
from cthreads.passes.program.skew_loops import WAVEFRONT, SkewLoopsPass
from cthreads.passes.promote_locals import PromoteLocalsPass


@contextmanager
def compiling() -> Iterator[None]:
    """The conditions under which all of the compiler runs."""
    with no_collection(), deep_stack():
        yield


def run_passes(module: ModuleOp, passes: Iterable[ModulePass]) -> None:
    context = Context()
    for step in passes:
        step.apply(context, module)


def passes_for(
    target: abi.Target, *, assume: bool, denied: Iterable[abi.Expr], max_lanes: int = 4
) -> list[ModulePass]:
    return default_pipeline(
        assume=assume,
        denied=tuple(denied),
        max_lanes=max_lanes,
        target=target,
    )


def compile_program(
    definition: Definition,
    signature: abi.Signature,
    target: abi.Target,
    *,
    assume: bool = True,
    denied: Iterable[abi.Expr] = (),
    max_lanes: int = 4,
    reader: Reader | None = None,
) -> abi.Program:
    """One variant: with no preconditions unless `assume`, and none of those `denied`."""
    passes = passes_for(target, assume=assume, denied=denied, max_lanes=max_lanes)
    with compiling():
        lowered = lower_kernel(definition, signature, target.matrix_unit, reader)
        if grid_barriers_in(lowered.module):
            raise HasGridBarrier(definition.name, signature)
        return _finished(lowered, definition.name, signature, target, passes)


def compile_outlined(
    text: str,
    name: str,
    signature: abi.Signature,
    target: abi.Target,
    denied: Iterable[abi.Expr] | None,
) -> abi.Program:
    """One variant of a whole function's kernel: with no preconditions if `denied` is None."""
    passes = passes_for(target, assume=denied is not None, denied=denied or ())
    with compiling():
        return _finished(unpack_outlined(text, signature), name, signature, target, passes)


def unpack_outlined(text: str, signature: abi.Signature) -> Lowered:
    """A whole function's kernel, for the strides and overlaps that a launch has."""
    module = unpack(text)
    (entry,) = entries_of(module)
    entry.properties["parameters"] = parameters = ParametersAttr.of(signature)
    accesses = dict.fromkeys(parameters.data.bindings, abi.Access(reads=False, writes=False))
    for op in walk(entry):
        if isinstance(op, ops.BufferOp) and op.parameter is not None:
            position, before = op.parameter.data, accesses[op.parameter.data]
            array = signature[position].type
            assert isinstance(array, abi.Array)
            op.properties["group"] = IntAttr(array.group)
            allowed = op.allowed
            accesses[position] = abi.Access(
                before.reads or allowed.reads, before.writes or allowed.writes
            )
    return Lowered(module, tuple(accesses.values()), ())


class _UnmetByCall:
    """The preconditions that a call fails. Each is asked through the reader, and so remembered."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def __contains__(self, condition: abi.Expr) -> bool:
        return self._reader.launch_length(("max", condition, -1), -1) is not None


def unmet_by_call(reader: Reader) -> tuple[abi.Expr, ...]:
    """What to deny the passes, for the call whose lengths `reader` has. It only answers `in`."""
    return cast("tuple[abi.Expr, ...]", _UnmetByCall(reader))


def function_passes(reader: Reader, target: abi.Target) -> list[ModulePass]:
    """The pipeline for the call whose lengths `reader` has."""
    return program_pipeline(denied=unmet_by_call(reader), target=target)


def compile_schedule(
    definition: Definition, signature: abi.Signature, target: abi.Target, reader: Reader
) -> abi.Schedule:
    """A whole function, for the call whose lengths `reader` has."""
    with compiling():
        lowered, loops = lower_function(definition, signature, reader), list[abi.LoopReport]()
        counted = (op for op in walk(lowered.module) if isinstance(op, ops.ForOp))
        promised = {
            frames_of(op.location) for op in counted if ops.order_of(op) is LoopOrder.PROMISED
        }
        has_derivative = any(isinstance(op, ops.BeginDerivativeOp) for op in walk(lowered.module))
        for step in function_passes(reader, target):
            run_passes(lowered.module, [step])
            if isinstance(step, DifferentiatePass if has_derivative else ParallelizePass):
                reports = loop_reports(lowered.module)
                loops = [replace(each, is_promised=each.frames in promised) for each in reports]
            elif isinstance(step, SkewLoopsPass):
                loops += (r for r in loop_reports(lowered.module) if r.reason == WAVEFRONT)
        schedule = codegen.emit_schedule(lowered.module)
    return replace(
        schedule, loops=tuple(loops), notices=lowered.notices, python_ints=lowered.python_ints
    )


def compile_phases(
    definition: Definition, signature: abi.Signature, reader: Reader
) -> abi.Schedule:
    """A kernel with grid barriers, for the launch whose lengths `reader` has.

    It uses no matrix units, since what they hold could not be kept from one phase to the next.
    """
    with compiling():
        lowered = lower_kernel(definition, signature, reader=reader)
        module, (entry,) = lowered.module, entries_of(lowered.module)
        if not grid_barriers_in(entry):  # for these types and lengths, it is one phase
            entry.body.block.insert_op_before(
                ops.GridBarrierOp.make(location=entry.location), ops.terminator(entry.body.block)
            )
        run_passes(module, splitting_pipeline(denied=unmet_by_call(reader)))
        schedule = codegen.emit_schedule(module)
        _check_phases(module)
    writes = tuple(k for k, access in enumerate(lowered.accesses) if access.writes)
    return replace(schedule, notices=lowered.notices, writes=writes)


def _check_phases(module: ModuleOp) -> None:
    """Refuse now what would be refused when a phase is first launched. It spoils the module."""
    for entry in entries_of(module):
        if not is_cooperative(entry):
            erase(entry)
    run_passes(module, checking_pipeline())


def _finished(
    lowered: Lowered,
    name: str,
    signature: abi.Signature,
    target: abi.Target,
    passes: Iterable[ModulePass],
) -> abi.Program:
    has_while = False
    for step in passes:
        run_passes(lowered.module, [step])
        if isinstance(step, PromoteLocalsPass):  # later passes add loops that always end
            has_while = has_while_on_memory(lowered.module)
    emitted = codegen.emit_module(lowered.module, target, abi.addressed_arrays(signature))
    return abi.Program(
        name=name,
        signature=signature,
        accesses=lowered.accesses,
        notices=lowered.notices,
        has_while_on_memory=has_while,
        **vars(replace(emitted, requirements=_with_causes(emitted.requirements, lowered))),
    )


def _with_causes(
    requirements: Iterable[abi.Requirement], lowered: Lowered
) -> tuple[abi.Requirement, ...]:
    """Blame a need for float64 on the line that made an array so, and not on one that uses it."""
    cause = lowered.default_double_at
    return tuple(
        replace(need, frames=cause) if cause and need.feature == "shaderFloat64" else need
        for need in requirements
    )


def lower_for_simulation(
    definition: Definition, signature: abi.Signature, reader: Reader | None = None
) -> Lowered:
    """The front end's IR with all checks on, once the passes have accepted a copy of it.

    Optimised IR would hide some overflows, and compute others that the program never does.
    """
    checked = replace(definition, options=replace(definition.options, checks=True))
    with compiling():
        lowered = lower_kernel(checked, signature, reader=reader)
        if grid_barriers_in(copy := lowered.module.clone()):
            run_passes(copy, splitting_pipeline(assume=False))
            _check_phases(copy)
        else:
            run_passes(copy, checking_pipeline())
    return lowered


def result_names(function: object, types: Sequence[abi.Scalar], reader: Reader) -> object:
    """The name of the dtype that a call gives, or a list of such for a tuple."""
    with compiling():
        return lower_result(function, types, reader)


def simulate(
    lowered: Lowered,
    scalars: bytes,
    buffers: Sequence[memoryview],
    extent: abi.Extent,
    subgroup_size: int,
    python_ints: Collection[tuple[Frame, ...]] | None = None,
) -> Outcome:
    settings = Settings(
        report_overflow=True, races="lockstep", python_ints=python_ints, subgroup_size=subgroup_size
    )
    with deep_stack():
        return interpret(lowered.module, scalars, buffers, extent, settings)
