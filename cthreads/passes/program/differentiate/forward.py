"""Forward mode: each active operation is followed by the same on tangents.

    y = mul(a, b)        ->        y = mul(a, b); dy = da * b + db * a

Branches and loops carry tangents beside their values. An array's shadow is accessed wherever the
array is, and a handle's shadow is the handle of that shadow.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, SSAValue

from cthreads.ir import ops
from cthreads.ir.partials import partials_of
from cthreads.ir.primitives import PrimitiveOp
from cthreads.ir.syntax import KernelOp, types_of
from cthreads.ir.traversal import defining_op, label_of, ops_in
from cthreads.ir.types import shape_of
from cthreads.passes.program.base import add_to
from cthreads.passes.program.differentiate.activity import Derivative, is_array, rule_of
from cthreads.passes.program.differentiate.building import DerivativeBuilder, Term, shadow_dtype
from cthreads.passes.program.differentiate.copying import Copier, Scope


class ForwardMode(Copier):
    def __init__(self, derivative: Derivative, b: DerivativeBuilder) -> None:
        super().__init__(derivative, b, None)
        self._scope = Scope()

    def run(self) -> Scope:
        """Emit the code with its tangents. Returns the scope at its end."""
        for value, seed in self.derivative.seeds:
            if is_array(value):
                self.shadows[value] = seed
            else:
                self._scope.terms[value] = Term.of(seed)
        self._extend(self.derivative.body)
        return self._scope

    def _extend(self, sequence: Sequence[KernelOp]) -> None:
        """Each operation is copied once, so one scope serves all blocks."""
        derivative, scope = self.derivative, self._scope
        for op in sequence:
            if rule_of(op):
                assert isinstance(op, ops.IfOp)
                if derivative.has_derivative(op):
                    self.rule(op, scope)
            elif op.regions:
                self._extend_regions(op)
            else:
                self.op(op, scope, None)
                if derivative.has_derivative(op):
                    self._tangent(op)
                elif op.results and derivative.is_active(op.results[0]):
                    self._shadow_memory(op)

    def _shadow_of(self, value: SSAValue, like: SSAValue) -> SSAValue:
        """The shadow of a number or a handle that is passed on as `like`."""
        if like in self.derivative.handles:
            return self.shadows.get(self._scope[value]) or self.b.index(0)
        return self.b.mended(self._scope.terms.get(value), like)

    def _define(
        self, olds: Sequence[SSAValue], news: Sequence[SSAValue], active: list[int]
    ) -> None:
        """Take the arguments of a new block, or the new results, and the shadows that follow."""
        self._scope.values.update(zip(olds, news, strict=False))
        for k, shadow in zip(active, news[len(olds) :], strict=True):
            if olds[k] in self.derivative.handles:
                self.shadows[news[k]] = shadow
            else:
                self._scope.terms[olds[k]] = Term.of(shadow)

    def _extend_regions(self, op: KernelOp) -> None:
        scope, count, is_active = self._scope, len(op.results), self.derivative.is_active
        carried = op.carried if isinstance(op, ops.AnyLoopOp) else op.results
        active = [k for k in range(count) if is_active(op.results[k]) or is_active(carried[k])]

        def extended(values: Sequence[SSAValue]) -> list[SSAValue]:
            last = values[len(values) - count :]
            shadows = [self._shadow_of(last[k], op.results[k]) for k in active]
            return [*(scope[value] for value in values), *shadows]

        is_loop, blocks = isinstance(op, ops.AnyLoopOp), []
        operands = extended(op.args) if is_loop else [scope[op.args[0]]]
        for block in op.blocks:
            added = operands[len(op.args) :]
            with self.b.inside(Block(arg_types=types_of([*block.args, *added]))) as copy:
                first = len(block.args) - count
                self._define(block.args, copy.args, [first + k for k in active] if is_loop else [])
                *body, end = ops_in(block)
                self._extend(body)
                given = self.twin(end, extended(end.args)).args
            blocks.append(copy)
        results = given[len(given) - count - len(active) :]
        self._define(op.results, self.twin(op, operands, results, blocks).results, active)

    def _shadow_memory(self, op: KernelOp) -> None:
        """Give a new array or handle its shadow."""
        b, scope, (old,) = self.b, self._scope, op.results
        operands = [scope[operand] for operand in op.args]
        if isinstance(op, ops.AllocateOp):
            shadow = b.allocate_shadow(scope[old])
            if op.escapes:
                defining_op(shadow).properties["escapes"] = op.escapes
        elif isinstance(op, ops.OpenOp):
            dtype, handle = shadow_dtype(old), self.shadows.get(operands[0]) or b.index(0)
            types = [ops.stored_type(dtype, shape_of(old).count(None))]
            shadow = b.add(
                ops.OpenOp, [handle], types, label=f"d_{label_of(old)}", dtype=dtype
            ).result
        elif isinstance(op, ops.ViewOp):
            shadow = self.twin(op, [self.shadows[operands[0]], *operands[1:]]).results[0]
        else:
            shadow = b("select", operands[0], *(self._shadow_of(x, old) for x in op.args[1:]))
        self.shadows[scope[old]] = shadow

    def _tangent(self, op: KernelOp) -> None:
        b, scope = self.b, self._scope
        if isinstance(op, ops.LoadOp):
            scope.terms[op.results[0]] = Term.of(b.load(*self.shadow_place(op, scope)))
        elif isinstance(op, ops.StoreOp):
            tangent = self._shadow_of(op.values[0], op.values[0])
            b.add(ops.StoreOp, [*self.shadow_place(op, scope), tangent])
        elif isinstance(op, ops.AtomicOp):
            if term := scope.terms.get(op.values[0]):
                add_to(b, self.shadow_place(op, scope), b.mended(term, op.values[0]))
        elif op.name == "kernel.select":
            arms = (self._shadow_of(arm, arm) for arm in op.args[1:])
            scope.terms[op.results[0]] = Term.of(b("select", scope[op.args[0]], *arms))
        elif isinstance(op, PrimitiveOp | ops.MathOp):
            result = op.results[0]
            for operand, partial in zip(op.args, partials_of(op) or (), strict=True):
                if (term := scope.terms.get(operand)) and partial != 0:
                    self.add_term(scope, result, b.chained(term, partial, op, scope.values, result))
