"""`skip-zeroing`: drops the clearing of a shared array whose every read follows a write.

Needs SSA form with returns masked, after `bounds`. Shared arrays are small, so the elements that
an access touches are simply listed, over the workgroup's ids and the counters of constant loops.

    clear a; store a[t], v; load a[63 - t]        ->        store a[t], v; load a[63 - t]
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Block, SSAValue

from cthreads.ir import ops
from cthreads.ir.analysis.forms import Forms
from cthreads.ir.analysis.polynomial import Atom, Poly
from cthreads.ir.analysis.uniformity import Uniformity
from cthreads.ir.loops import constant_range
from cthreads.ir.primitives import constant_of
from cthreads.ir.rewrite import erase
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import memory_of, ops_in, walk
from cthreads.passes.base import KernelPass
from cthreads.passes.bounds import BoundsPass

MAX_LISTED = 1 << 18
Elements = NDArray[np.bool_]


@dataclass(frozen=True)
class SkipZeroingPass(KernelPass):
    name = "skip-zeroing"

    def run(self, entry: ops.EntryOp) -> None:
        if not any(isinstance(op, ops.SharedOp) for op in walk(entry)):
            return
        BoundsPass(assume=False).run(entry)  # indices can be listed only without their wraps
        forms, uniformity = Forms(entry), Uniformity(entry)
        for op in walk(entry):
            memory = memory_of(op.args[0]) if isinstance(op, ops.ClearOp) else None
            if isinstance(memory, ops.SharedOp) and op.parent:
                siblings = ops_in(op.parent)
                coverage = _Coverage(memory, forms, uniformity)
                if coverage.is_enough(siblings[siblings.index(op) + 1 :]):
                    erase(op)


class _Coverage:
    def __init__(self, memory: ops.SharedOp, forms: Forms, uniformity: Uniformity) -> None:
        self.array: SSAValue = memory.result
        self.size, self.forms, self.uniformity = memory.size.data, forms, uniformity
        self.ids = [atom for axis in range(3) if (atom := forms.id("local", axis).top)]

    def is_enough(self, sequence: list[KernelOp]) -> bool:
        """Whether these operations hold all uses of the array, and read only what they wrote."""
        inside = {inner for op in sequence for inner in walk(op)}
        others = [use for use in self.array.uses if use.operation not in inside]
        return (
            len(others) == 1 and self._scan(sequence, np.zeros(self.size, bool), True) is not None
        )

    def _scan(self, sequence: list[KernelOp], written: Elements, by_all: bool) -> list[Poly] | None:
        """Adds to `written`. Gives the indices that all stored to, or None if a read came first."""
        stores: list[Poly] = []
        for op in sequence:
            fresh: list[Poly] = []
            if isinstance(op, ops.StoreOp) and op.args[0] is self.array:
                fresh = [self.forms(op.args[1])] * by_all
            elif isinstance(op, ops.LoadOp | ops.AtomicOp) and op.args[0] is self.array:
                read = self._listed(self.forms(op.args[1]), None)
                if not (written.all() if read is None else written[read].all()):
                    return None
            for block in op.blocks:
                if (inner := self._nested(op, block, written, by_all)) is None:
                    return None
                fresh += inner
            for index in fresh:
                if (elements := self._listed(index, self.ids)) is not None:
                    written[elements] = True
            stores += fresh
        return stores

    def _nested(
        self, op: KernelOp, block: Block, written: Elements, by_all: bool
    ) -> list[Poly] | None:
        by_all = by_all and not self.uniformity.diverges(op)
        stores = self._scan(ops_in(block), written.copy(), by_all)
        if stores is None or not isinstance(op, ops.ForOp):
            return stores and []
        trips = constant_range(op)
        if not trips or constant_of(op.repeat.args[0]) is not True:
            return []
        if counter := self.forms(block.args[0]).top:
            self.ids.append(counter)  # the loop is over, so its counter has had every value
        return stores

    def _listed(self, index: Poly, allowed: Collection[Atom] | None) -> NDArray[np.int64] | None:
        """The elements that an index can be, if its atoms are among `allowed` and are few."""
        atoms = list(dict.fromkeys(atom for monomial in index.terms for atom in monomial))
        is_allowed = allowed is None or all(atom in allowed for atom in atoms)
        low, high = index.interval()
        count = prod(atom.high - atom.low + 1 for atom in atoms)
        if not is_allowed or count > MAX_LISTED or low < 0 or high >= self.size:
            return None
        axes = np.meshgrid(*(np.arange(a.low, a.high + 1) for a in atoms), sparse=True)
        values = dict(zip(atoms, axes, strict=True))
        total = sum(c * prod(values[a] for a in monomial) for monomial, c in index.terms.items())
        return np.ravel(total).astype(np.int64)
