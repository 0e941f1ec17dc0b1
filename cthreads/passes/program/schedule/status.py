"""Stops the kernels of a call that come after one that has faulted.

Launches do not wait for each other's outcome. A kernel that trusted a check made by an earlier one
could then index out of range, and one that loops on what it reads could hang. So where that is
possible, the kernels share a *status* word: a fault sets it, and such kernels test it first.
"""

from __future__ import annotations

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue

from cthreads import abi
from cthreads.ir import ops
from cthreads.ir.analysis.slicing import Slice, has_while_on_memory
from cthreads.ir.builder import Builder
from cthreads.ir.kinds import Access, IdKind
from cthreads.ir.parameters import ParametersAttr
from cthreads.ir.rewrite import guard, replace, retyped
from cthreads.ir.traversal import is_cooperative, label_of, ops_in, walk
from cthreads.ir.types import U32
from cthreads.passes.program.base import allocate
from cthreads.passes.program.schedule.host import Host
from cthreads.passes.program.schedule.merging import from_first_invocation
from cthreads.passes.program.schedule.outlining import KernelBuilder


def stop_after_faults(host: Host, *, are_all_at_risk: bool) -> None:
    """Pass the status to the kernels that can fault, and to those that must then not run.

    `are_all_at_risk` says that a kernel makes a check on which the rest of the function relies.
    """
    launches = list(host.launches)
    faulting = {
        entry for entry, _ in launches if any(isinstance(o, ops.CheckOp) for o in walk(entry))
    }
    at_risk = {entry for entry, _ in launches if are_all_at_risk or _trusts_memory(entry)}
    is_first_only = len(launches) == 1 and launches[0][1].parent is host.b.home
    if not faulting or not at_risk or is_first_only:
        return
    first = next(op for op in ops_in(host.b.home) if op.regions or isinstance(op, ops.LaunchOp))
    host.b.before(first).location = host.function.location
    status = allocate(host.b, "status", U32.dtype, [1])
    clearing = KernelBuilder(host, host.function.location)
    clearing.b.store(clearing.array(status), 0, clearing.b.zero(U32))
    clearing.launch((1, 1, 1), [1], "one invocation, which clears the call's status")
    for entry, launch in launches:
        if entry in faulting or entry in at_risk:
            _pass_status(entry, status, is_tested=entry in at_risk)
            replace(launch, retyped(launch, [*launch.args, status], []).results)


def _trusts_memory(entry: ops.EntryOp) -> bool:
    """Whether a kernel takes an index from a cell or a tape, or a loop's length from memory."""
    everything = walk(entry)
    loops = Slice(op for op in everything if isinstance(op, ops.AnyLoopOp))
    indices = Slice(())
    indices.add_values(i for op in everything if isinstance(op, ops.AccessOp) for i in op.indices)
    loads = (op for op in everything if isinstance(op, ops.LoadOp))
    return has_while_on_memory(entry) or any(
        isinstance(op.array.owner, ops.BufferOp)
        and (op in loops.ops or (op in indices.ops and label_of(op.array) in ("cells", "tape")))
        for op in loads
    )


def _pass_status(entry: ops.EntryOp, status: SSAValue, *, is_tested: bool) -> None:
    assert entry.parameters is not None
    signature, body = entry.parameters.data.signature, entry.body.block
    parameter, position = abi.Parameter("status", abi.Array(U32, 1, 0)), len(signature)
    entry.properties["parameters"] = ParametersAttr.of((*signature, parameter))
    entry.properties["has_status"] = UnitAttr()
    b, declarations = Builder(body, entry.location), ops.ConstantOp | ops.ParameterOp | ops.MemoryOp
    work = [op for op in ops_in(body)[:-1] if not isinstance(op, declarations)]
    properties = {"access": Access.READ_WRITE, "parameter": position, "group": position}
    word = b.at_top(ops.BufferOp, status.type, None, label="status", **properties)
    if not is_tested or not work:
        return
    end = ops.terminator(body)
    b.before(end).location = entry.location
    seen = b.load(word, 0)
    if is_cooperative(entry):  # another workgroup may set it meanwhile, and all here must agree
        (seen,) = from_first_invocation(b, [seen], b("eq", b.id(IdKind.LOCAL, 0), 0))
    guard(b, work, b("eq", seen, 0), end)
