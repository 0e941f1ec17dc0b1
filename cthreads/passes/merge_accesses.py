"""`merge-accesses`: joins loads or stores of neighbouring elements into vector accesses.

Needs SSA form. It joins accesses to an argument or a shared array, in one block, that fill an
aligned vector of up to 16 bytes, so it touches no element that the program did not. Loads move up
and stores move down, but never past a check, a barrier or an access that may overlap them.

    a = load x[4 * p]; b = load x[4 * p + 1]; ...        ->        a, b, c, d = load x[4 * p]
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Block, SSAValue

from cthreads.ir import ops
from cthreads.ir.analysis.alignment import alignment_needs
from cthreads.ir.analysis.forms import Forms
from cthreads.ir.analysis.polynomial import Poly
from cthreads.ir.builder import Builder
from cthreads.ir.preconditions import require
from cthreads.ir.rewrite import erase, replace
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import alias_class, ops_in, walk, width_of
from cthreads.ir.types import VECTOR_BYTES, VECTOR_WIDTHS, element_of
from cthreads.passes.base import AssumingPass


@dataclass(frozen=True)
class _Run:
    """Accesses of one kind to one array, whose indices differ by constants."""

    array: SSAValue
    base: Poly
    is_store: bool


Members = dict[int, KernelOp]
"""A run's accesses by their constant offset, in program order."""


@dataclass(frozen=True)
class MergeAccessesPass(AssumingPass):
    name = "merge-accesses"

    def run(self, entry: ops.EntryOp) -> None:
        forms, b = Forms(entry), Builder(entry.body.block)
        everything = walk(entry)
        arrays: set[SSAValue] = {op.results[0] for op in everything if _can_hold_vectors(op)}
        blocks = (block for op in everything for block in op.blocks)
        needs: list[str] = []
        for run, members in [run for block in blocks for run in _runs(block, arrays, forms)]:
            # One base for the whole run lets a driver fold the rest into its instructions.
            offset, first = next(iter(members.items()))
            base = b.before(first)("add", first.args[1], -offset)
            for count in VECTOR_WIDTHS:
                if count * element_of(run.array).size <= VECTOR_BYTES:
                    needs += self._merge(b, run, members, count, base)
        require(entry, needs)

    def _merge(
        self, b: Builder, run: _Run, members: Members, count: int, base: SSAValue
    ) -> list[str]:
        starts = [k for k in members if all(k + j in members for j in range(count))]
        starts = [k for k in starts if k % count == 0]
        needs = alignment_needs(run.base, count, assume=self.assume, denied=self.denied)
        if needs is None or not starts:
            return []
        position = {offset: k for k, offset in enumerate(members)}
        for start in starts:
            offsets = range(start, start + count)
            at = (max if run.is_store else min)(offsets, key=position.__getitem__)
            index = b.before(members[at])("add", base, start)
            group = [members.pop(offset) for offset in offsets]
            if run.is_store:
                b.add(ops.StoreOp, (run.array, index, *(op.args[2] for op in group)))
                for op in group:
                    erase(op)
            else:
                load = b.add(ops.LoadOp, (run.array, index), [op.results[0].type for op in group])
                for op, result in zip(group, load.results, strict=True):
                    replace(op, [result])
        return needs


def _can_hold_vectors(op: KernelOp) -> bool:
    """A shared array has one type for all its accesses, and atomics want single elements."""
    if isinstance(op, ops.SharedOp):
        return not any(isinstance(use.operation, ops.AtomicOp) for use in op.result.uses)
    return isinstance(op, ops.BufferOp)


def _runs(block: Block, arrays: set[SSAValue], forms: Forms) -> list[tuple[_Run, Members]]:
    def is_candidate(op: KernelOp) -> bool:
        is_access = isinstance(op, ops.LoadOp | ops.StoreOp)
        return is_access and op.args[0] in arrays and width_of(op) == 1

    body = ops_in(block)
    if sum(map(is_candidate, body)) < 2:
        return []
    found: list[tuple[_Run, Members]] = []
    open_: dict[object, dict[_Run, Members]] = {}  # by alias class: runs of loads, or one of stores
    for op in body:
        if not is_candidate(op):
            for inner in walk(op) if open_ else ():
                if isinstance(inner, ops.LoadOp | ops.StoreOp | ops.ClearOp):
                    open_.pop(alias_class(inner.args[0]), None)
                elif inner.HAS_EFFECT:
                    open_.clear()
            continue
        index = forms(op.args[1])
        run = _Run(op.args[0], index - index.offset, isinstance(op, ops.StoreOp))
        runs = open_.setdefault(alias_class(run.array), {})
        earlier = runs.get(run, {}).get(index.offset)
        if earlier and not run.is_store:
            replace(op, earlier.results)  # the same element, by different arithmetic
            continue
        if earlier or (runs and run not in runs and (run.is_store or next(iter(runs)).is_store)):
            runs.clear()
        if run not in runs:
            found.append((run, runs.setdefault(run, {})))
        runs[run][index.offset] = op
    return [(run, members) for run, members in found if len(members) > 1]
