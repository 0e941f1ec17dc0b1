"""What both modes emit with: loops and arrays, and the arithmetic of shadows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xdsl.ir import Block, SSAValue

from cthreads.abi import Scalar
from cthreads.ir import ops
from cthreads.ir.builder import Builder, Index
from cthreads.ir.formulas import Formula, Operand, Partial
from cthreads.ir.kinds import LoopOrder
from cthreads.ir.locations import error_at
from cthreads.ir.math_kinds import Accuracy, MathKind
from cthreads.ir.primitives import constant_of
from cthreads.ir.rewrite import ValueMap
from cthreads.ir.syntax import KernelOp, types_of
from cthreads.ir.traversal import label_of, memory_of, ops_in
from cthreads.ir.types import BOOL, INDEX, element_of, shadow_type, shape_of, type_of
from cthreads.passes.program.base import allocate, lengths_of, parallel_loops

Round = Callable[[SSAValue, Sequence[SSAValue]], Sequence[SSAValue] | None]
"""Builds a loop's body from its counter and what it carries, and gives what it carries on."""


class Term(NamedTuple):
    """A shadow, or a part of one.

    A branch that is not taken, or an element that is not used, has a shadow of zero. That must stay
    zero even if it meets an infinite derivative. So a term remembers the `origin` of which it is a
    multiple, unless that cannot be such a zero, and is *mended* only when it leaves its block or
    joins a term of another origin: if it is then NaN and its origin is zero, it becomes zero.
    """

    value: SSAValue
    origin: SSAValue | None
    is_mended: bool = True

    @staticmethod
    def of(value: SSAValue) -> Term:
        return Term(value, None if constant_of(value) else value)


def dtype_of(array: SSAValue) -> str:
    """NumPy's name for the elements of an array of numbers."""
    memory = memory_of(array)
    if isinstance(memory, ops.DeviceArrayOp):
        return str(memory.dtype.data)
    assert isinstance(memory, ops.BufferOp) and isinstance(memory.declared.element, Scalar)
    return memory.declared.element.dtype


def shadow_dtype(array: SSAValue) -> str:
    return shadow_type(Scalar(dtype_of(array))).dtype


class DerivativeBuilder(Builder):
    """Inserts a derivative's code before an operation of a whole function."""

    def __init__(self, function: ops.EntryOp, anchor: KernelOp) -> None:
        super().__init__(function.body.block)
        self.before(anchor)
        assert function.parent is not None
        self._functions = [op for op in ops_in(function.parent) if isinstance(op, ops.FuncOp)]

    # Loops and arrays

    def loop(
        self,
        bounds: Sequence[Index],
        initial: Sequence[SSAValue],
        round_: Round,
        is_parallel: Callable[[], bool] = lambda: False,
    ) -> Sequence[SSAValue]:
        """A `for`. `is_parallel` is asked once its body has been built."""
        location, types = self.location, types_of(initial)
        with self.inside(Block(arg_types=[INDEX, *types])) as body:
            carried = round_(body.args[0], body.args[1:]) or ()
            self.location = location
            self.add(ops.LoopConditionOp, [self.constant(True, BOOL), *carried])
        operands = [*map(self.index, bounds), *initial]
        if is_parallel():
            order = LoopOrder.PARALLEL
            return self.add(ops.OrderedForOp, operands, types, [body], order=order).results
        return self.add(ops.ForOp, operands, types, [body]).results

    def for_each(self, shape: Sequence[Index], body: Callable[[list[SSAValue]], object]) -> None:
        """Parallel loops over all the indices of a shape."""
        parallel_loops(self, [(0, length, 1) for length in shape], body)

    def shape(self, array: SSAValue) -> list[SSAValue]:
        """The length for each index of an access: with a last one for a complex number's parts."""
        return [*lengths_of(self, array), *(self.index(n) for n in shape_of(array) if n)]

    def allocate_shadow(self, array: SSAValue) -> SSAValue:
        return allocate(self, f"d_{label_of(array)}", shadow_dtype(array), lengths_of(self, array))

    def clear(self, array: SSAValue, prefix: Sequence[SSAValue] = ()) -> None:
        """Zero an allocation, or the part of it with these first indices."""
        zero = self.zero(element_of(array))
        self.for_each(
            self.shape(array)[len(prefix) :],
            lambda indices: self.add(ops.StoreOp, [array, *prefix, *indices, zero]),
        )

    # Terms

    def mended(self, term: Term | None, like: SSAValue) -> SSAValue:
        """A term's value, or zero for no term, as the shadow of `like`.

        Only a NaN is replaced, so that a second derivative can pass where the first is zero.
        """
        if term is None:
            return self.zero(shadow_type(type_of(like)))
        value = term.value
        if term.is_mended or term.origin is None:
            return value
        is_zero_times_infinity = self("and", self("eq", term.origin, 0), self("ne", value, value))
        return self("select", is_zero_times_infinity, 0, value)

    def total(self, first: Term | None, second: Term) -> Term:
        if first is None:
            return second
        if first.origin is second.origin:
            is_mended = first.is_mended and second.is_mended
            return Term(self("add", first.value, second.value), first.origin, is_mended)
        return Term.of(self("add", *(self.mended(term, term.value) for term in (first, second))))

    def chained(
        self, term: Term, partial: Partial, op: KernelOp, values: ValueMap, target: SSAValue
    ) -> Term:
        """A term times one of an operation's partial derivatives, as a term for `target`."""
        value = self.convert(term.value, shadow_type(type_of(target)))
        if isinstance(partial, Formula):
            factor = _Evaluation(self, op, values).value(partial)
            is_finite = abs(constant_of(factor) or float("inf")) < float("inf")
            return Term(self("mul", value, factor), term.origin, term.is_mended and is_finite)
        return term._replace(
            value=self("neg", value) if partial == -1 else self("mul", value, partial)
        )

    def math(self, kind: MathKind, arguments: Sequence[SSAValue], like: ops.MathOp) -> SSAValue:
        """Call a function that the front end has compiled for the derivative of `like`."""
        key = kind, like.accuracy, *arguments
        if key not in self.known:
            found = [
                each
                for each in self._functions
                if each.kind and each.accuracy and each.kind.data is kind
                if types_of(each.body.block.args) == types_of(arguments)
                if each.accuracy.data in (like.accuracy.data, Accuracy.ACCURATE)
            ]
            if not found:
                raise error_at(like, f'its derivative needs a kernel.func of the kind "{kind}"')
            callee = min(found, key=lambda each: each.accuracy != like.accuracy)
            assert callee.accuracy is not None
            properties: dict[str, Any] = {
                "callee": callee.sym_name.data,
                "accuracy": callee.accuracy.data,
            }
            call = self.add(ops.MathOp, arguments, [arguments[0].type], kind=kind, **properties)
            self.known[key] = call.results[0]
        value: SSAValue = self.known[key]
        return value


class _Evaluation:
    """Emits formulas over the copy of one operation."""

    def __init__(self, b: DerivativeBuilder, op: KernelOp, values: ValueMap) -> None:
        self._b, self._op, self._values = b, op, values
        self._type = shadow_type(type_of(op.results[0]))

    def value(self, formula: Partial) -> SSAValue:
        b, op = self._b, self._op
        if not isinstance(formula, Formula):
            return b.constant(formula, self._type)
        if isinstance(formula, Operand):
            old = named_by(formula, op)
            new = self._values.get(old, old)
            return b.convert(new, self._type) if type_of(new).kind == "f" else new
        arguments = [self.value(argument) for argument in formula.arguments]
        if isinstance(formula.operation, MathKind):
            assert isinstance(op, ops.MathOp)
            return b.math(formula.operation, arguments, op)
        return b(formula.operation, *arguments)


def named_by(operand: Operand, op: KernelOp) -> SSAValue:
    return op.results[0] if operand.position is None else op.args[operand.position]
