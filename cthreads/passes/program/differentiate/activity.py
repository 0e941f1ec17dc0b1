"""One derivative's code, and which of its values are active.

A value is *varied* if it depends on an input, *useful* if an output depends on it, and *active* if
it is both. Only active values have shadows, so all other code costs nothing. Arrays that handles
connect form a *family*, which is active as a whole.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from xdsl.ir import SSAValue

from cthreads.errors import GpuCompileError
from cthreads.ir import ops
from cthreads.ir.analysis.aliasing import handles_in, passed_on
from cthreads.ir.effects import memory_written_by
from cthreads.ir.kinds import AtomicKind, Mode
from cthreads.ir.locations import error_at
from cthreads.ir.partials import partials_of, reads_bits
from cthreads.ir.primitives import PrimitiveOp
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import defining_op, is_inside, label_of, ops_in, reachable, walk
from cthreads.ir.types import ArrayType, element_of, is_number, type_of

USE_A_RULE = "move it into a helper, and give that a derivative with cthreads.autodiff.custom_vjp"


def rule_of(op: KernelOp) -> ops.RuleOp | None:
    """If an operation is the branch that holds a rule, that rule."""
    owner = op.condition.owner if isinstance(op, ops.IfOp) else None
    return owner if isinstance(owner, ops.RuleOp) else None


def primal_ops(root: KernelOp) -> Iterator[KernelOp]:
    """`root` and all that it holds, but for what is inside rules."""
    yield root
    for block in () if rule_of(root) else root.blocks:
        for op in ops_in(block):
            yield from primal_ops(op)


def arrays_written_by(op: KernelOp) -> list[SSAValue]:
    """A `program.rule` only claims to write."""
    return [] if isinstance(op, ops.RuleOp) else memory_written_by(op)


def is_array(value: SSAValue) -> bool:
    return isinstance(value.type, ArrayType)


def _holds_floats(value: SSAValue) -> bool:
    return (element_of(value) if is_array(value) else type_of(value)).kind == "f"


class Derivative:
    """The code from a `program.begin_derivative` to its end, which holds no other derivative."""

    def __init__(self, function: ops.EntryOp, begin: ops.BeginDerivativeOp) -> None:
        (end,) = (use.operation for use in begin.result.uses)
        assert isinstance(end, ops.EndDerivativeOp) and begin.parent is not None
        self.function, self.begin, self.end, self.mode = function, begin, end, begin.mode.data
        block = ops_in(begin.parent)
        self.body = block[block.index(begin) + 1 : block.index(end)]
        self.everything = [op for outer in self.body for op in primal_ops(outer)]
        self._inside = {op for outer in self.body for op in walk(outer)}

        self.inputs, self.outputs = list(begin.values), list(end.values)
        seeded = self.inputs if self.mode is Mode.FORWARD else self.outputs
        count = len(seeded) // 2
        self.seeds = list(zip(seeded[:count], seeded[count:], strict=True))
        """Each input or output with its seed."""
        del seeded[count:]

        self.handles = handles_in(function)
        self._families: dict[SSAValue, SSAValue] = {}
        for first, second in self._connections():
            self._families[self.family(first)] = self.family(second)
        self._active = self._find_active()

    def holds(self, value: SSAValue) -> bool:
        """Whether a value is defined in the derivative's code."""
        return defining_op(value) in self._inside

    # Families

    def family(self, value: SSAValue) -> SSAValue:
        """One value that stands for an array's or a handle's family. A number stands for itself."""
        while (parent := self._families.get(value, value)) is not value:
            value = parent
        return value

    def _connections(self) -> Iterator[tuple[SSAValue, SSAValue]]:
        for op in self.everything:
            if isinstance(op, ops.ViewOp | ops.OpenOp):
                if not isinstance(op.args[0].owner, ops.ConstantOp):
                    yield op.args[0], op.results[0]
            else:
                for k, operand in enumerate(op.args):
                    if operand in self.handles:
                        yield from ((operand, copy) for copy in passed_on(op, k))

    # Activity

    def is_active(self, value: SSAValue) -> bool:
        return self.family(value) in self._active

    def has_derivative(self, op: KernelOp) -> bool:
        """Whether an operation, or any that it holds, acts on a shadow."""
        return any(map(self._acts_on_shadows, primal_ops(op)))

    def _acts_on_shadows(self, op: KernelOp) -> bool:
        if rule := rule_of(op):
            return self._passes_through(rule)
        numbers = (v for v in op.results if is_number(v.type) and v not in self.handles)
        return any(map(self.is_active, (*numbers, *arrays_written_by(op))))

    def _passes_through(self, rule: ops.RuleOp) -> bool:
        return any(map(self.is_active, rule.sources)) and any(map(self.is_active, rule.targets))

    def active_numbers(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        return [v for v in values if is_number(v.type) and _holds_floats(v) and self.is_active(v)]

    def _find_active(self) -> set[SSAValue]:
        after: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        before: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        for op in self.everything:
            for source, target in _flows(op):
                after[self.family(source)].append(self.family(target))
                before[self.family(target)].append(self.family(source))
        varied = reachable(map(self.family, self.inputs), after.__getitem__)
        useful = reachable(map(self.family, self.outputs), before.__getitem__)
        ends = {self.family(value) for value in (*self.inputs, *self.outputs) if is_array(value)}
        return varied & useful | ends

    # Refusals

    def check(self) -> None:
        """Refuse what is active and has no derivative."""
        for op in self.everything:
            self._check_arrays(op)
            if isinstance(op, ops.LibraryCallOp):
                if self.has_derivative(op):
                    raise _no_derivative(op, op.lacks_rule.data if op.lacks_rule else "this call")
            elif isinstance(op, ops.RuleOp):
                if op.refusal and self._passes_through(op):
                    raise error_at(
                        op, op.refusal.data, "use grad() or vjp(), or call the plain helper"
                    )
            elif isinstance(op, ops.AtomicOp):
                self.check_atomic(op)
            elif isinstance(op, PrimitiveOp | ops.MathOp) and any(map(self.is_active, op.results)):
                _check_arithmetic(op)

    def check_atomic(self, op: ops.AtomicOp) -> None:
        kind, is_used = op.kind.data, any(result.uses for result in op.results)
        if not self.is_active(op.array) or not _holds_floats(op.array):
            return
        if kind not in (AtomicKind.ADD, AtomicKind.MIN, AtomicKind.MAX):
            raise _no_derivative(op, f"atomic.{kind}()")
        if is_used:
            raise _no_derivative(op, f"the old value that atomic.{kind}() returns")

    def _check_arrays(self, op: KernelOp) -> None:
        """Only arrays of its own can be written, or have shadows."""
        if rule_of(op):
            written = [(o, a) for o in walk(op) for a in memory_written_by(o)]
            for inner, array in written:
                if not is_inside(array, op):
                    raise error_at(
                        inner,
                        f"a rule must not write `{label_of(array)}`, which it is given",
                        "write to a .copy() of it",
                    )
        borrowed = arrays_written_by(op)
        if isinstance(op, ops.ViewOp | ops.OpenOp) and self.is_active(op.results[0]):
            borrowed.append(op.results[0])
        for array in borrowed:
            source = array
            while isinstance(source.owner, ops.ViewOp | ops.OpenOp) and self.holds(source):
                source = source.owner.args[0]
            is_null = isinstance(source.owner, ops.ConstantOp)
            if not self.holds(source) and source not in self.inputs and not is_null:
                raise error_at(
                    op,
                    "a function that is differentiated can only read the arrays of the one around "
                    "it, and cannot choose between them and its own",
                    "use a .copy() of the array, or pass it as an argument",
                )


def _no_derivative(op: KernelOp, what: str) -> GpuCompileError:
    return error_at(op, f"{what} has no derivative", USE_A_RULE)


def _check_arithmetic(op: PrimitiveOp | ops.MathOp) -> None:
    """An integer is active only if it comes from a float's bits. It is refused where it does."""
    name = op.PRIMITIVE.name if isinstance(op, PrimitiveOp) else f"{op.kind.data}()"
    if not any(map(_holds_floats, op.args)) or name == "select":
        return
    if reads_bits(op):
        raise _no_derivative(op, "a float that is computed from the bits of another")
    if isinstance(op, ops.MathOp) and op.is_complex:
        raise _no_derivative(op, f"{name} of complex numbers")
    if partials_of(op) is None:
        raise _no_derivative(op, name)


def _flows(op: KernelOp) -> Iterator[tuple[SSAValue, SSAValue]]:
    """Each value that an operation makes another vary with, and that other.

    Integers take part, so that a float is followed through its bits. Rounding one to an integer
    ends the flow, as does a comparison.
    """
    for k, operand in enumerate(op.args):
        yield from ((operand, copy) for copy in passed_on(op, k))
    sources: Sequence[SSAValue] = ()
    targets: Sequence[SSAValue] = ()
    if isinstance(op, ops.AccessOp):
        yield from ((value, op.array) for value in op.after_indices)
        sources, targets = [op.array], op.results
    elif isinstance(op, ops.RuleOp):
        sources, targets = op.sources, op.targets
    elif isinstance(op, ops.LibraryCallOp):
        sources, targets = op.args, [*filter(_holds_floats, op.written)]
    elif isinstance(op, PrimitiveOp | ops.MathOp) and op.name != "kernel.select":
        sources, targets = _through_arithmetic(op)
    yield from ((source, target) for source in sources for target in targets)


def _through_arithmetic(op: KernelOp) -> tuple[Sequence[SSAValue], Sequence[SSAValue]]:
    if reads_bits(op) or not any(map(_holds_floats, op.args)):
        return op.args, [result for result in op.results if type_of(result).kind != "b"]
    floats = [*filter(_holds_floats, op.results)]
    if (partials := partials_of(op)) is None:
        return op.args, floats
    return [x for x, partial in zip(op.args, partials, strict=True) if partial != 0], floats[:1]
