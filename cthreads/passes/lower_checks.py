"""`lower-checks`: turns the checks that remain into control flow.

Needs SSA form. Guarantees that no `check` is left, and that nothing after a failed one has an
effect. With barriers about, the faulted invocation retires, and is masked as a returned one is.

    check(ok, i) "..."        ->        if not ok { fault(i) "..."; halt }

The others of its workgroup go on, without what it would have written, and a `while` of theirs
might then never end. So they retire before one, if any has faulted.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from cthreads.ir import ops
from cthreads.ir.analysis.slicing import has_while_on_memory
from cthreads.ir.builder import Builder
from cthreads.ir.kinds import Access, AtomicKind, AtomicOrdering, MemoryScope
from cthreads.ir.rewrite import erase
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, is_cooperative, ops_in, walk
from cthreads.ir.types import U32, ArrayType, array_type, ir_type
from cthreads.passes.base import KernelPass
from cthreads.passes.check_uniformity import is_collective
from cthreads.passes.mask_returns import mask_retired


@dataclass(frozen=True)
class LowerChecksPass(KernelPass):
    name = "lower-checks"

    def run(self, entry: ops.EntryOp) -> None:
        if checks := [op for op in walk(entry) if isinstance(op, ops.CheckOp)]:
            ending = ops.RetireOp if is_cooperative(entry) else ops.HaltOp
            b = Builder(entry.body.block, entry.location)
            status = _status_of(b, entry) if entry.has_status else None
            faulted = _guard_whiles(b, entry) if ending is ops.RetireOp else None
            for check in checks:
                _lower(b.before(check), check, ending, status, faulted)
            mask_retired(entry, one_ends_loops=True)


def _status_of(b: Builder, entry: ops.EntryOp) -> SSAValue:
    """The buffer through which a kernel of a whole function tells later ones of its fault."""
    last = entry.arrays.data if entry.arrays else 0
    for op in ops_in(b.home):
        if isinstance(op, ops.BufferOp) and op.binding.data == last:
            return op.result
    properties = {"label": "status", "access": Access.READ_WRITE, "binding": last, "group": -1}
    return b.at_top(ops.BufferOp, array_type(U32), None, **properties)


def _guard_whiles(b: Builder, entry: ops.EntryOp) -> SSAValue | None:
    """Retire before each `while` on memory if a shared word is set. Gives that word, if needed.

    A `while` that holds a barrier is left to the vote that `mask-returns` gives it.
    """
    whiles = [op for op in walk(entry) if isinstance(op, ops.LoopOp)]
    at_risk = [
        loop
        for loop in whiles
        if has_while_on_memory(loop) and not any(map(is_collective, walk(loop)))
    ]
    if not at_risk:
        return None
    faulted = b.at_top(ops.SharedOp, ArrayType(ir_type(U32)), label="faulted", size=1)
    b.before(next(op for op in ops_in(b.home) if op.regions or isinstance(op, ops.CheckOp)))
    b.store(faulted, 0, b.zero(U32))
    b.add(ops.BarrierOp, orders=MemoryScope.SHARED, reason="faulted")
    for loop in at_risk:
        if not any(outer in at_risk for outer in ancestors(loop)):
            seen = _atomic(b.before(loop), AtomicKind.LOAD, faulted)
            b.branch(b("ne", seen, 0), lambda: b.add(ops.RetireOp).results)
    return faulted


def _atomic(b: Builder, kind: AtomicKind, word: SSAValue, *values: SSAValue) -> SSAValue:
    """It need order nothing, as a barrier comes between a fault and any loop that it misleads."""
    ordering = AtomicOrdering.RELAXED if kind is AtomicKind.LOAD else None
    operands = word, b.index(0), *values
    return b.add(ops.AtomicOp, operands, [ir_type(U32)], kind=kind, ordering=ordering).results[0]


def _lower(
    b: Builder,
    check: ops.CheckOp,
    ending: type[KernelOp],
    status: SSAValue | None,
    faulted: SSAValue | None,
) -> None:
    def fail() -> None:
        if check.error:
            fault = ops.FaultOp.create(
                operands=check.values, properties=check.properties, location=check.location
            )
            b.insert(fault)
            if status is not None:
                b.store(status, 0, b.constant(1, U32))
            if faulted is not None:
                _atomic(b, AtomicKind.OR, faulted, b.constant(1, U32))
        b.add(ending)

    b.branch(b("not", check.condition), fail)
    erase(check)
