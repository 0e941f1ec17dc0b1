"""One compilation, watched: its IR at each stage, and why checks and narrow code remain."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue

from cthreads import abi
from cthreads.compiler.pipeline import (
    compiling,
    function_passes,
    passes_for,
    run_passes,
    unmet_by_call,
)
from cthreads.errors import Frame
from cthreads.frontend import lower_kernel
from cthreads.frontend.whole import lower_function
from cthreads.ir import ops
from cthreads.ir.dialect import module_text
from cthreads.ir.effects import memory_read_by
from cthreads.ir.locations import frames_of
from cthreads.ir.packing import unpack
from cthreads.ir.primitives import PrimitiveOp
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import defining_op, entries_of, ops_in, walk
from cthreads.ir.types import type_of
from cthreads.lang.definition import Definition, roots_of
from cthreads.lang.lengths import Lengths
from cthreads.lang.reads import Reader
from cthreads.passes.bounds import BoundsPass
from cthreads.passes.program.phases import splitting_pipeline
from cthreads.passes.widen import WidenPass

Check = tuple[str, str, tuple[Frame, ...], str]
"""Its error, its message, its place and why it remains."""


@dataclass(frozen=True)
class Explanation:
    stages: dict[str, str]
    checks: list[Check]
    obstacle: str
    """Why each invocation stands for one id; empty if it stands for more."""


def explain(
    definition: Definition,
    signature: abi.Signature,
    target: abi.Target,
    lengths: Lengths,
    denied: Iterable[abi.Expr] | None,
) -> Explanation:
    checks: list[Check] = []
    obstacle, provable = "", set[object]()
    with compiling():
        reader = Reader(*roots_of(definition, signature), lengths=lengths)
        module = lower_kernel(definition, signature, target.matrix_unit, reader).module
        stages = {"front end": module_text(module)}
        for step in passes_for(target, assume=denied is not None, denied=denied or ()):
            (entry,) = entries_of(module)
            if isinstance(step, BoundsPass):
                run_passes(best := module.clone(), [BoundsPass()])
                provable = set(map(_identity, _checks(module))) - set(map(_identity, _checks(best)))
            elif isinstance(step, WidenPass):
                obstacle = step.widening(entry).obstacle
                described = (_described(op, provable, denied is None) for op in _checks(module))
                checks = list(dict.fromkeys(described))
            run_passes(module, [step])
            stages[f"{step.name} again" if step.name in stages else step.name] = module_text(module)
    return Explanation(stages, checks, obstacle)


def function_stages(
    definition: Definition, signature: abi.Signature, target: abi.Target, values: Mapping[str, int]
) -> dict[str, str]:
    """A schedule's IR after the front end and each pass, for a call with these values."""
    with compiling():
        reader = Reader(*roots_of(definition, signature), lengths=Lengths(values))
        if definition.is_kernel:
            module = lower_kernel(definition, signature, reader=reader).module
            passes = splitting_pipeline(denied=unmet_by_call(reader))
        else:
            module = lower_function(definition, signature, reader).module
            passes = function_passes(reader, target)
        stages = {"front end": module_text(module)}
        for step in passes:
            run_passes(module, [step])
            stages[f"{step.name} again" if step.name in stages else step.name] = module_text(module)
    return stages


def lines_of_kernel(kernel: abi.OutlinedKernel) -> set[int]:
    """The lines of a whole function whose work one of its kernels does."""
    with compiling():
        (entry,) = entries_of(unpack(kernel.text))
        acting = (op for op in walk(entry) if isinstance(op, ops.AccessOp | ops.ReportOp))
        floats = (op for op in walk(entry) if _computes_float(op))
        return {frames[0].line for op in (*acting, *floats) if (frames := frames_of(op.location))}


def _computes_float(op: KernelOp) -> bool:
    """Integer arithmetic is left out, as most of it finds indices for other lines."""
    return isinstance(op, PrimitiveOp | ops.MathOp) and type_of(op.results[0]).kind == "f"


def _checks(module: ModuleOp) -> list[ops.CheckOp]:
    return [op for op in walk(module) if isinstance(op, ops.CheckOp) and op.error]


def _identity(check: ops.CheckOp) -> object:
    return check.location, check.template


def _described(check: ops.CheckOp, provable: set[object], assumes_nothing: bool) -> Check:
    assert check.error is not None
    why = "this launch fails a precondition that would remove it"
    if assumes_nothing:
        why = "the kernel has all the variants that it may, so this launch gets the general one"
    if _identity(check) not in provable:
        why = next(_unknowns(check.condition), "the compiler found no bound that makes it hold")
    return check.error.data, check.template.data, frames_of(check.location), why


def _unknowns(condition: SSAValue) -> Iterator[str]:
    """What the condition is computed from that the host cannot know, the nearest first."""
    pending, seen = [condition], {condition}
    for value in pending:
        op = defining_op(value)
        if memory_read_by(op):
            yield "it depends on a value that is read from memory"
        elif isinstance(op, ops.AnyLoopOp) and not _is_counter(value, op):
            yield "it depends on a value that a loop changes"
        elif not isinstance(op, ops.MemoryOp) and type_of(value).kind == "f":
            yield "it depends on a float"
        sources = [*op.args, *(v for block in op.blocks for v in ops_in(block)[-1].args)]
        fresh = [v for v in sources if v not in seen and not _is_array(v)]
        seen.update(fresh)
        pending += [] if isinstance(op, ops.EntryOp) else fresh


def _is_array(value: SSAValue) -> bool:
    return isinstance(defining_op(value), ops.MemoryOp)


def _is_counter(value: SSAValue, loop: KernelOp) -> bool:
    return isinstance(loop, ops.ForOp) and isinstance(value, BlockArgument) and not value.index
