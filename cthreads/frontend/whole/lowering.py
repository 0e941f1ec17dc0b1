"""Drives the front end for a whole function, and lowers its `return` statements."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NoReturn

from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Block, SSAValue

from cthreads import abi
from cthreads.errors import Frame
from cthreads.frontend import flow, indexing, unbound, variables
from cthreads.frontend.arrays import handles, shapes
from cthreads.frontend.context import Inference, Scope
from cthreads.frontend.lengths import fixed_length, is_zero_in_call, record_lengths
from cthreads.frontend.lowering import Library, Lowered, Lowering, lower_to_fixpoint
from cthreads.frontend.mathlib.implementations import IMPLEMENTATIONS
from cthreads.frontend.promotion import NUMPY_RULES, SINGLE_RULES, following, strong
from cthreads.frontend.values import Index, Items, Num, Range, Tup, Value, View, is_none
from cthreads.frontend.whole import (
    advice,
    cases,
    growing,
    libraries,
    linear_algebra,
    lists,
    rebinding,
    scalars,
    vocabulary,
)
from cthreads.frontend.whole.derivatives import library_rules, transforms
from cthreads.frontend.whole.templates import Template
from cthreads.ir import ops
from cthreads.ir.kinds import LoopOrder
from cthreads.ir.locations import error_at, frames_of
from cthreads.ir.math_kinds import Accuracy, AccuracyAttr, MathKind, MathKindAttr
from cthreads.ir.partials import math_in_partials
from cthreads.ir.rewrite import erase
from cthreads.ir.traversal import walk
from cthreads.ir.types import BOOL, I32, INDEX, VariableType, type_of
from cthreads.lang.definition import Definition, roots_of
from cthreads.lang.reads import Reader
from cthreads.lang.source import Source


def lower_function(
    definition: Definition, signature: abi.Signature, reader: Reader | None = None
) -> Lowered:
    """Lower a whole function to IR, for one signature and the lengths that `reader` has."""
    library: Library = {}
    reads = reader or Reader(*roots_of(definition, signature))

    def attempt(inference: Inference) -> Lowered:
        cx = _FunctionLowering(definition.options, inference, library, reads, definition.name)
        function, arrays = cx.kernel(definition, signature)
        erase(cx.tables["prologue"])
        record_lengths(cx, function)
        _refuse_kernels_own(function)
        accesses = tuple(abi.Access(array.is_read, array.is_written) for array in arrays)
        callees = [] if inference.is_stale else [compiled.op for compiled in library.values()]
        double_at = frames_of(cx.default_double_at) if cx.default_double_at else ()
        module, python_ints = ModuleOp([*callees, function]), _python_ints(cx, function)
        return Lowered(module, accesses, tuple(cx.notices), double_at, python_ints)

    with following(SINGLE_RULES if definition.options.precision == 32 else NUMPY_RULES):
        return lower_to_fixpoint(attempt, definition.function)


def _python_ints(cx: Lowering, function: ops.EntryOp) -> tuple[tuple[Frame, ...], ...]:
    """A reduction's partial results are merged at the place of its loop, so that counts too."""
    loops = (op for op in walk(function) if isinstance(op, ops.ForOp))
    summing = [op for op in loops if any(each.location in cx.python_ints for each in walk(op))]
    return tuple(dict.fromkeys(map(frames_of, [*cx.python_ints, *(op.location for op in summing)])))


def _refuse_kernels_own(function: ops.EntryOp) -> None:
    for op in walk(function):
        if isinstance(op, ops.ONLY_IN_KERNELS):
            raise error_at(
                op,
                "a @jit function has no grid, workgroups, or local and shared memory",
                "use loops and np.zeros(), or put this in a @Gpu kernel and launch that",
            )


@dataclass(frozen=True)
class _LateResult:
    """What a `return` inside a loop leaves in variables, for the host to be told after the loop."""

    is_taken: SSAValue
    template: str
    variables: Sequence[SSAValue]
    location: LocationAttr


class _FunctionLowering(Lowering):
    """One round of lowering a whole function."""

    is_whole = True
    subject, manual, new_array = "a @jit function", "docs/functions.md", "np.zeros(size, dtype)"
    ENTRY = ops.FunctionOp

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._late_results: list[_LateResult] = []

    def syntax_of(self, function: FunctionType) -> Source:
        return growing.rewritten(self.reads.source(function))

    def fix_for_call(self, name: str) -> str | None:
        return advice.instead_of(name)

    def own_handler(self, callable_: object) -> Callable[..., Value] | None:
        found = (
            m.handler_of(callable_) for m in (vocabulary, scalars, libraries, cases, transforms)
        )
        return library_rules.handler_of(self, callable_) or next(filter(None, found), None)

    def call_library(
        self, function: Any, numbers: Sequence[Num], kind: MathKind, accuracy: Accuracy
    ) -> Value:
        result = super().call_library(function, numbers, kind, accuracy)
        if self.derivatives and numbers[0].type.kind == "f":
            self._provide_partials(kind, numbers, len(self.derivatives))
        return result

    def _provide_partials(self, kind: MathKind, numbers: Sequence[Num], order: int) -> None:
        """Compile the functions that a function's derivatives call, since a pass could not."""
        for needed, arity in sorted(math_in_partials(kind, len(numbers))) if order else ():
            given = [*numbers, *numbers][:arity]
            function, accuracy = IMPLEMENTATIONS[needed].choose(
                given[0].type, self.options.fast_math
            )
            callee = self.compiled(function, tuple(strong(number.type) for number in given)).op
            callee.properties |= {"kind": MathKindAttr(needed), "accuracy": AccuracyAttr(accuracy)}
            self._provide_partials(needed, given, order - 1)

    def read_unassigned(self, scope: Scope, name: str) -> NoReturn:
        unbound.fail(self, scope, name)

    def long_list(self, items: Items, *, is_for_array: bool) -> Value | None:
        outside, self.needs_parallel = self.needs_parallel, True
        try:
            return lists.in_memory(self, items, is_for_array=is_for_array)
        finally:
            self.needs_parallel = outside

    def large_product(self, a: View, b: View) -> Value | None:
        return linear_algebra.large_product(self, a, b)

    def assign_shape(self, target: ast.Attribute, array: View, shape: Value) -> None:
        rebinding.assign_shape(self, target, array, shape)

    def assign_item(self, target: ast.Subscript, items: Tup, key: Value, item: Value) -> None:
        rebinding.assign_item(self, target, items, key, item)

    def integer_from_call(self, number: Num) -> int | None:
        is_integer = type_of(number.value).kind in "bi"
        return fixed_length(self, number.value) if is_integer else None

    def is_empty(self, span: Range) -> bool | None:
        return is_zero_in_call(self, indexing.trips(self, span))

    def add_loop(self, bounds: Sequence[Index], body: Block, order: LoopOrder | None) -> None:
        if order is None:
            super().add_loop(bounds, body, order)
        else:
            self.b.add(ops.OrderedForOp, [*map(self.b.index, bounds)], (), [body], order=order)

    def take_arguments(self, arguments: dict[str, Value]) -> None:
        """Let the integers take part in lengths, and give equal axes one value."""
        self.tables["prologue"] = self.b.add(ops.VariableOp, (), [VariableType(INDEX)])
        for name, value in arguments.items():
            if isinstance(value, Num) and type_of(value.value) in (I32, BOOL):
                self.axes[value.value] = name
            elif isinstance(value, View) and value.shape:
                arguments[name] = shapes.with_short_axes(self, value)
        views = [value for value in arguments.values() if isinstance(value, View)]
        handles.mark_escaping_arguments(self, views)

    def run_body(self, node: ast.FunctionDef | ast.Lambda) -> None:
        """The body is a scope, so that a `return` in a loop can leave its value to what follows."""

        def run() -> None:
            if self.options.derivatives:
                given = {name: variables.read(self, self.scope, name) for name in [*self.scope.env]}
                self.give_result(transforms.of_outermost(self, node, given))
            elif isinstance(node, ast.Lambda):
                self.give_result(self.evaluate(node.body))
            else:
                self.execute(node.body)

        flow.run_in(self, body := Block(), self.scope.env, run)
        body.add_op(ops.YieldOp.make())
        self.b.add(ops.ScopeOp, (), (), [body])
        for late in self._late_results:
            self.b.branch(self.b.get(late.is_taken), lambda late=late: self._give_late(late))  # type: ignore[misc]

    def give_result(self, value: Value) -> None:
        if is_none(value):
            return
        template, b = Template(self, "returned"), self.b
        text = template.text_of(value)
        if not self.open_loops:
            b.add(ops.ResultOp, template.operands, template=text)
            return
        # Only the host can set the result, and a loop that needs it cannot run on the device.
        variables = [b.variable(type_of(operand)) for operand in template.operands]
        for variable, operand in zip(variables, template.operands, strict=True):
            b.set(variable, operand)
        b.set(is_taken := b.variable(BOOL, name="returned"), True)
        self._late_results.append(_LateResult(is_taken, text, variables, self.location))

    def _give_late(self, late: _LateResult) -> None:
        operands = [self.b.get(variable) for variable in late.variables]
        self.b.insert(ops.ResultOp.make(operands, location=late.location, template=late.template))
