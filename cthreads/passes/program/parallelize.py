"""`parallelize`: decides which loops may run in parallel.

Needs SSA form after `bounds` and `hoist-invariants`. Guarantees that every `for` is a `program.for`
that is parallel, or else sequential with the reason. A loop is parallel if it carries only
reductions, and its rounds meet in no element, or only to update it:

    for i { h[k[i]] += w[i] }        ->        for i "parallel" { atomic.add(h, k[i], w[i]) }

A promised loop is parallel unless a dependence is certain, which is an error.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import SSAValue

from cthreads.abi import LoopReport
from cthreads.errors import GpuCompileError
from cthreads.ir import ops
from cthreads.ir.analysis.dependences import Dependence, Dependences
from cthreads.ir.analysis.reductions import reductions_of
from cthreads.ir.analysis.updates import COMMUTING, Update, updates_in
from cthreads.ir.builder import Builder
from cthreads.ir.effects import memory_written_by
from cthreads.ir.kinds import LoopOrder, LoopOrderAttr
from cthreads.ir.locations import error_at, frames_of
from cthreads.ir.rewrite import erase, replace, require, retyped
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, defining_op, is_inside, label_of, reachable, walk
from cthreads.ir.types import element_of
from cthreads.passes.program.base import AssumingProgramPass

_IN_ORDER = {
    ops.PrintOp: "prints",
    ops.LibraryCallOp: "launches kernels of its own",
    ops.LaunchOp: "launches kernels of its own",
    ops.OpenOp: "chooses between arrays",
    ops.ViewOp: "chooses between arrays",
}
WHILE_REASON = "the rounds of a `while` loop are not known beforehand"
_USE_RANGE = "use range() if the rounds must run in order"


@dataclass(frozen=True)
class ParallelizePass(AssumingProgramPass):
    name = "parallelize"

    def run(self, function: ops.EntryOp) -> None:
        decisions = _Decisions(Dependences(function, self.allows))
        loops = [op for op in walk(function) if isinstance(op, ops.ForOp)]
        reasons = {loop: decisions.obstacle(loop) for loop in loops}
        require(function, decisions.dependences.preconditions)
        b = Builder(function.body.block)
        for update in dict.fromkeys(decisions.atomic.values()):
            _make_atomic(b, update)
        for loop in loops:
            _label(loop, reasons[loop])


def loop_reports(module: ModuleOp) -> list[LoopReport]:
    """What the pass has decided, for each loop of the module's functions."""
    found = []
    for op in walk(module):
        if isinstance(op, ops.OrderedForOp):
            is_parallel, reason = op.order.data is LoopOrder.PARALLEL, op.reason and op.reason.data
            found.append(LoopReport(frames_of(op.location), is_parallel, reason or ""))
        elif isinstance(op, ops.LoopOp) and isinstance([op, *ancestors(op)][-1], ops.FunctionOp):
            found.append(LoopReport(frames_of(op.location), False, WHILE_REASON))
    return list(dict.fromkeys(found))


class _Decisions:
    """Decides on the loops from the outside in. It changes nothing."""

    def __init__(self, dependences: Dependences) -> None:
        self.dependences = dependences
        self.atomic: dict[KernelOp, Update] = {}
        """By their loads and stores, the updates that some parallel loop needs to be atomic."""

    def obstacle(self, loop: ops.ForOp) -> str:
        """Why a loop must run in order, or nothing if it need not."""
        is_promised = ops.order_of(loop) is LoopOrder.PROMISED
        if ops.order_of(loop) is LoopOrder.PARALLEL and not acting_in_order(loop):
            return ""
        if found := _obstacle_in_values(loop):
            if is_promised:
                raise error_at(
                    found[0], f"this prange cannot run in parallel: {found[1]}", _USE_RANGE
                )
            return found[1]
        updates = self._updates_in(loop, is_promised)
        needed: dict[KernelOp, Update] = {}
        for dependence in self.dependences.within(loop):
            pair = [updates.get(op) for op in (dependence.write, dependence.other)]
            if pair[0] and pair[1] and self._commute(pair[0], pair[1]):
                needed |= {op: u for u in pair if u for op in (u.load, u.store)}
            elif is_harmless(loop, dependence):
                continue
            elif not is_promised:
                return _describe(dependence)
            elif pair[0] and pair[0] is pair[1]:
                raise _too_narrow(pair[0])
            elif self.dependences.is_certain(loop, dependence):
                raise _broken_promise(dependence)
        self.atomic |= needed
        return ""

    def _updates_in(self, loop: ops.ForOp, is_promised: bool) -> dict[KernelOp, Update]:
        """The updates worth making atomic, by their loads and stores.

        Unless the loop is promised, one that all rounds make to the same elements is not.
        """
        found: dict[KernelOp, Update] = {}
        for update in updates_in(loop, self.dependences.aliasing):
            update = self.atomic.get(update.store, update)
            moves = any(_depends_on_round(index, loop) for index in update.store.indices)
            if (moves and update.is_exact) or is_promised or update.store in self.atomic:
                found |= dict.fromkeys((update.load, update.store), update)
        return found

    def _commute(self, first: Update, second: Update) -> bool:
        is_wide = element_of(first.store.array).size >= 4
        return is_wide and first.kind is second.kind and first.store.array is second.store.array


def acting_in_order(loop: ops.ForOp) -> KernelOp | None:
    """What keeps a loop in order. A view comes last, as it may only be passed to a library."""
    found = [op for op in walk(loop) if type(op) in _IN_ORDER]
    return min(found, key=lambda op: isinstance(op, ops.ViewOp), default=None)


def _obstacle_in_values(loop: ops.ForOp) -> tuple[KernelOp, str] | None:
    """Where and why a loop must run in order, if that is for a reason other than a dependence."""
    if op := acting_in_order(loop):
        return op, f"{_line(op)} {_IN_ORDER[type(op)]}"
    carried = reductions_of(loop)
    if isinstance(carried, list):
        return None
    if carried is loop.end.condition:
        return loop, "it may end early"
    name = f"`{carried.name_hint}`" if carried.name_hint else "a value"
    source = defining_op(loop.end.values[loop.carried.index(carried)])
    where = source if is_inside(source, loop) else loop
    return where, f"{_line(where)} hands {name} on to the next round, which is no reduction"


def _depends_on_round(value: SSAValue, loop: ops.ForOp) -> bool:
    """Whether a value may differ between two rounds, for the same counters of the inner loops."""

    def operands_inside(value: SSAValue) -> list[SSAValue]:
        return [operand for operand in defining_op(value).args if is_inside(operand, loop)]

    for source in reachable([value], operands_inside):
        op = defining_op(source)
        is_inner_counter = isinstance(op, ops.ForOp) and op is not loop and source is op.counter
        if is_inside(source, loop) and op.regions and not is_inner_counter:
            return True
    return False


def is_harmless(loop: ops.ForOp, dependence: Dependence) -> bool:
    """Whether two accesses commute: as stores of one value, or as atomics of one kind."""
    write, other = dependence.write, dependence.other
    if write.array is not other.array:
        return False
    if isinstance(write, ops.StoreOp) and isinstance(other, ops.StoreOp):
        return write.values[0] is other.values[0] and not is_inside(write.values[0], loop)
    if isinstance(write, ops.AtomicOp) and isinstance(other, ops.AtomicOp):
        is_unused = not any(result.uses for op in (write, other) for result in op.results)
        return is_unused and write.kind == other.kind and write.kind.data in COMMUTING
    return False


def _line(op: KernelOp) -> str:
    frames = frames_of(op.location)
    return f"line {frames[-1].line}" if frames else "a line"


def _verb(access: ops.AccessOp) -> str:
    return "write" if memory_written_by(access) else "read"


def _describe(dependence: Dependence) -> str:
    write, other = dependence.write, dependence.other
    written, touched = label_of(write.array), label_of(other.array)
    if write is other:
        return f"{_line(write)} may write one element of `{written}` in two rounds"
    through = "" if write.array is other.array else f" through `{touched}`"
    return (
        f"{_line(write)} may write an element of `{written}` that {_line(other)} "
        f"{_verb(other)}s{through} in another round"
    )


def _broken_promise(dependence: Dependence) -> GpuCompileError:
    write, other = dependence.write, dependence.other
    reason = (
        f"this prange cannot run in parallel: one round writes an element of "
        f"`{label_of(write.array)}` that another {_verb(other)}s"
    )
    return error_at(
        write, reason, _USE_RANGE, **{f"the_other_round_{_verb(other)}s_it_here": other}
    )


def _too_narrow(update: Update) -> GpuCompileError:
    return error_at(
        update.store,
        f"rounds of this prange may update one element of `{label_of(update.store.array)}`, and "
        "the device can do that safely only in 32 or 64 bits",
        "use a wider array, or range()",
    )


def _make_atomic(b: Builder, update: Update) -> None:
    store = update.store
    operands: Sequence[SSAValue] = (store.array, *store.indices, update.operand_at(b.before(store)))
    b.add(ops.AtomicOp, operands, [operands[-1].type], kind=update.kind)
    erase(store)
    update.erase_rest()


def _label(loop: ops.ForOp, reason: str) -> None:
    labelled = retyped(loop, loop.args, loop.result_types, ops.OrderedForOp)
    properties = labelled.properties
    properties.pop("depth", None)
    properties.pop("reason", None)
    properties |= {"order": LoopOrderAttr(LoopOrder.PARALLEL)}
    if reason:
        properties |= {"order": LoopOrderAttr(LoopOrder.SEQUENTIAL), "reason": StringAttr(reason)}
    replace(loop, labelled.results)
