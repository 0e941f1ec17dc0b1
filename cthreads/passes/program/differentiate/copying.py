"""Copying a derivative's code, all of it or a part, and the rules in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Block, Region, SSAValue

from cthreads.ir import ops
from cthreads.ir.rewrite import ValueMap, clone
from cthreads.ir.syntax import KernelOp, types_of
from cthreads.ir.traversal import ops_in
from cthreads.ir.types import element_of, shape_of
from cthreads.passes.program.differentiate.activity import Derivative, rule_of
from cthreads.passes.program.differentiate.building import DerivativeBuilder, Term
from cthreads.passes.program.differentiate.pools import Pools


@dataclass
class Scope:
    """The copies of the old values at one point. A value that has none stands for itself."""

    values: ValueMap = field(default_factory=dict)
    slots: ValueMap = field(default_factory=dict)
    """For an array whose copy is a pool, which of its rows it is."""
    homes: dict[SSAValue, list[SSAValue]] = field(default_factory=dict)
    """For an array that is read from a tape, the array and the row whose shadow it has."""
    copies: dict[SSAValue, tuple[SSAValue, SSAValue]] = field(default_factory=dict)
    """For a handle whose array is to be read from a tape, that tape and its row."""
    terms: dict[SSAValue, Term] = field(default_factory=dict)
    """The shadows of numbers. One that is missing is zero."""

    def __getitem__(self, old: SSAValue) -> SSAValue:
        return self.values.get(old, old)

    def nested(self) -> Scope:
        """The scope of an inner block, which starts with no terms."""
        return Scope(dict(self.values), dict(self.slots), dict(self.homes), dict(self.copies))

    def row(self, array: SSAValue) -> list[SSAValue]:
        """The indices that come before an array's own."""
        return [self.slots[array]] if array in self.slots else []

    def home(self, array: SSAValue) -> list[SSAValue]:
        """The new array whose shadow an old one has, and the indices that come first in that."""
        return self.homes.get(array) or [self[array], *self.row(array)]

    def read_from(self, array: SSAValue, tape: SSAValue, row: SSAValue) -> None:
        self.homes[array] = self.home(array)
        self.values[array], self.slots[array] = tape, row


@dataclass
class Part:
    """Some of the old operations, and the values that are wanted of them."""

    ops: set[KernelOp] = field(default_factory=set)
    values: set[SSAValue] = field(default_factory=set)


def kept_results(op: KernelOp, part: Part | None) -> list[int]:
    return [k for k, result in enumerate(op.results) if part is None or result in part.values]


Hook = Callable[[KernelOp, Scope], None]


class Copier:
    """Copies operations to where `b` is. A `part` of None stands for all of them."""

    def __init__(self, derivative: Derivative, b: DerivativeBuilder, pools: Pools | None) -> None:
        self.derivative, self.b, self.pools = derivative, b, pools
        self.shadows: ValueMap = {}
        """For each new array that is active."""

    def block(
        self, block: Block, scope: Scope, part: Part | None, before: Hook | None = None
    ) -> None:
        """All but the terminator. `before` sees each operation that is in no inner loop."""
        for op in ops_in(block)[:-1]:
            if part is None or op in part.ops:
                if before:
                    before(op, scope)
                self.op(op, scope, part, before if isinstance(op, ops.IfOp) else None)

    def op(self, op: KernelOp, scope: Scope, part: Part | None, before: Hook | None = None) -> None:
        self.b.location = op.location
        if isinstance(op, ops.RuleOp) or rule_of(op):
            return
        if op.regions:
            self._with_regions(op, scope, part, before)
        elif isinstance(op, ops.ShadowArrayOp):
            array, *row = scope.home(op.value)
            if array in self.shadows:
                scope.values[op.result] = self.shadows[array]
                scope.slots.update((op.result, slot) for slot in row)
        elif self.pools and self.pools.copy(op, scope.values, scope.slots):
            if isinstance(op, ops.OpenOp) and op.handle in scope.copies:
                scope.read_from(op.result, *scope.copies[op.handle])
        elif isinstance(op, ops.AccessOp):
            self._access(op, scope)
        elif isinstance(op, ops.ViewOp) and op.array in scope.slots:
            self._view_of_row(op, scope)
        else:
            clone(self.b, op, scope.values)

    def place(self, op: ops.AccessOp, scope: Scope) -> list[SSAValue]:
        """The new array and the indices of an access."""
        return [scope[op.array], *scope.row(op.array), *(scope[index] for index in op.indices)]

    def shadow_place(self, op: ops.AccessOp, scope: Scope) -> list[SSAValue]:
        array, *row = scope.home(op.array)
        return [self.shadows[array], *row, *(scope[index] for index in op.indices)]

    def _access(self, op: ops.AccessOp, scope: Scope) -> None:
        if isinstance(op.array.owner, ops.ShadowArrayOp) and op.array not in scope.values:
            # In a rule, the shadow of an inactive array holds zeros, and takes nothing.
            scope.values.update((r, self.b.zero(element_of(op.array))) for r in op.results)
            return
        operands = [*self.place(op, scope), *(scope[value] for value in op.after_indices)]
        scope.values.update(zip(op.results, self.twin(op, operands).results, strict=True))

    def _view_of_row(self, op: ops.ViewOp, scope: Scope) -> None:
        axes, rank = shape_of(op.array).count(None), op.rank.data
        numbers = [scope[number] for number in op.numbers]
        operands = [scope[op.array], scope.slots[op.array], *numbers[: axes + rank]]
        for first in range(axes + rank, len(numbers), axes):
            operands += self.b.index(0), *numbers[first : first + axes]
        scope.values[op.result] = self.twin(op, operands).results[0]

    def _with_regions(
        self, op: KernelOp, scope: Scope, part: Part | None, before: Hook | None
    ) -> None:
        kept, blocks = kept_results(op, part), []

        def chosen(values: Sequence[SSAValue]) -> list[SSAValue]:
            """Without those of the last values that belong to dropped results."""
            fixed = len(values) - len(op.results)
            return [*values[:fixed], *(values[fixed + k] for k in kept)]

        is_loop = isinstance(op, ops.AnyLoopOp)
        for block in op.blocks:
            inner, arguments = scope.nested(), chosen(block.args) if is_loop else []
            with self.b.inside(Block(arg_types=types_of(arguments))) as copy:
                inner.values.update(zip(arguments, copy.args, strict=True))
                for old, new in zip(arguments, copy.args, strict=True):
                    new.name_hint = old.name_hint
                self.block(block, inner, part, before)
                end = ops.terminator(block)
                self.twin(end, [inner[value] for value in chosen(end.args)])
            blocks.append(copy)
        operands = [scope[value] for value in (chosen(op.args) if is_loop else op.args)]
        results = chosen(op.results)
        new_results = self.twin(op, operands, results, blocks).results
        scope.values.update(zip(results, new_results, strict=True))

    def twin(
        self,
        op: KernelOp,
        operands: Sequence[SSAValue],
        results: Sequence[SSAValue] | None = None,
        blocks: Sequence[Block] = (),
    ) -> KernelOp:
        """An operation like `op`, with these operands, and with results of these values' types."""
        twin = type(op).create(
            operands=operands,
            result_types=types_of(op.results if results is None else results),
            properties=dict(op.properties),
            regions=[Region(block) for block in blocks],
            location=op.location,
        )
        return self.b.insert(twin)

    def add_term(self, scope: Scope, value: SSAValue, term: Term) -> None:
        scope.terms[value] = self.b.total(scope.terms.get(value), term)

    def rule(self, branch: ops.IfOp, scope: Scope) -> None:
        """Run a rule here."""
        for op in ops_in(branch.then.block)[:-1]:
            self.b.location = op.location
            if isinstance(op, ops.ShadowOp):
                scope.values[op.result] = self.b.mended(scope.terms.get(op.value), op.value)
            elif isinstance(op, ops.AddToShadowOp):
                if self.derivative.is_active(op.value):
                    self.add_term(scope, op.value, Term.of(scope[op.term]))
            else:
                self.op(op, scope, None)
