"""Builds IR, folding constants and reusing equal values on the way."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numpy as np
from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from cthreads.abi import Scalar, Slot
from cthreads.ir import ops
from cthreads.ir.kinds import IdKind
from cthreads.ir.primitives import PRIMITIVE_OPS, PRIMITIVES, PrimitiveOp, constant_of
from cthreads.ir.simplify import simplified
from cthreads.ir.syntax import KernelOp
from cthreads.ir.types import (
    BOOL,
    I32,
    Number,
    element_of,
    ir_type,
    type_of,
    variable_type,
    wrapped,
)

Op = TypeVar("Op", bound=KernelOp)
Operand = SSAValue | Number
Index = SSAValue | int
Arm = Callable[[], Sequence[SSAValue] | None]


def rounded(number: Number, scalar: Scalar) -> Number:
    """The nearest value of a type; integers wrap."""
    if scalar.kind != "f":
        return bool(number) if scalar.kind == "b" else wrapped(int(number), scalar)
    if isinstance(number, int) and number.bit_length() > 1023:
        return np.inf if number > 0 else -np.inf
    with np.errstate(over="ignore"):
        return float(np.dtype(scalar.dtype).type(number))


class Builder:
    """Inserts operations into one function, at the end of `block` or before `anchor`.

    `known` holds the pure values that dominate that point. Constants go to the function's top.
    """

    def __init__(self, home: Block, location: LocationAttr | None = None) -> None:
        self.home = home
        self.block = home
        self.open_blocks = [home]
        """`home`, and then each block that `inside` has entered and not yet left."""
        self.anchor: Operation | None = None
        self.location = location
        self.known: dict[Hashable, Any] = {}
        self.constants: dict[tuple[str, str], SSAValue] = {}

    def before(self, op: Operation, *, keep_known: bool = False) -> Builder:
        """Move to just before `op`, and take its location."""
        assert op.parent is not None
        self.block, self.anchor, self.location = op.parent, op, op.location
        if not keep_known:
            self.known = {}
        return self

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        """Append to a nested block, forgetting its values afterwards."""
        outer, size = (self.block, self.anchor), len(self.known)
        self.block, self.anchor = block, None
        self.open_blocks.append(block)
        yield block
        self.open_blocks.pop()
        self.block, self.anchor = outer
        while len(self.known) > size:
            self.known.popitem()

    def insert(self, op: Op) -> Op:
        if self.anchor is None:
            self.block.add_op(op)
        else:
            self.block.insert_op_before(op, self.anchor)
        return op

    def add(
        self,
        op: type[Op],
        operands: Sequence[SSAValue] = (),
        types: Sequence[Attribute] = (),
        blocks: Sequence[Block] = (),
        **properties: Any,
    ) -> Op:
        return self.insert(op.make(operands, types, blocks, self.location, **properties))

    def at_top(
        self, op: type[KernelOp], type_: Attribute, block: Block | None = None, **properties: Any
    ) -> SSAValue:
        """Define a value with no operands at the start of a block, by default the function's."""
        made = op.make((), (type_,), (), self.location, **properties)
        prepend(block or self.home, made)
        return made.results[0]

    def constant(self, number: Number, scalar: Scalar = I32) -> SSAValue:
        key = repr(number), scalar.dtype  # by repr, as 0.0 == -0.0 and nan != nan
        if (value := self.constants.get(key)) is None:
            number = rounded(number, scalar)
            exact = repr(number), scalar.dtype
            if (value := self.constants.get(exact)) is None:
                value = self.at_top(ops.ConstantOp, ir_type(scalar), value=number)
            self.constants[key] = self.constants[exact] = value
        return value

    def zero(self, scalar: Scalar) -> SSAValue:
        return self.constant(0, scalar)

    def index(self, operand: SSAValue | int) -> SSAValue:
        return self.constant(operand) if isinstance(operand, int) else operand

    def plus(self, x: Index, y: Index) -> Index:
        """The sum of two indices. Python's integers make no constants until they must."""
        if isinstance(x, int):
            x, y = y, x
        if isinstance(x, int):
            return x + cast(int, y)
        return x if isinstance(y, int) and y == 0 else self("add", x, y)

    def times(self, x: Index, y: Index) -> Index:
        """The product of two indices, in the manner of `plus`."""
        if isinstance(x, int):
            x, y = y, x
        if isinstance(x, int):
            return x * cast(int, y)
        if isinstance(y, int) and y in (0, 1):
            return x if y else 0
        return self("mul", x, y)

    def __call__(self, name: str, *operands: Operand, to: Scalar | None = None) -> SSAValue:
        """Apply a primitive. A Python number takes the type of the other operands, or is an int."""
        alike = operands[1:] if name == "select" else operands  # a condition has its own type
        typed = [x for x in alike if not isinstance(x, int | float)]
        scalar = type_of(typed[0]) if typed else to or I32
        args = [self.constant(x, scalar) if isinstance(x, int | float) else x for x in operands]
        primitive = PRIMITIVES[name]
        if primitive.commutes and constant_of(args[0]) is not None:
            args.reverse()
        result = to or primitive.result_type(scalar)
        key = (name, result.dtype, *args)
        if (value := self.known.get(key)) is None:
            value = simplified(self, primitive, args, result)
            if value is None:
                value = self.add(PRIMITIVE_OPS[name], args, (ir_type(result),)).results[0]
            self.known[key] = value
        return value

    def adopt(self, op: PrimitiveOp | ops.ConstantOp) -> SSAValue:
        """What building `op` where it stands would give: its own result, or a better value."""
        result = op.results[0]
        scalar = type_of(result)
        if isinstance(op, ops.ConstantOp):
            key = repr(op.value.data), scalar.dtype
            if op.parent is self.home:
                return self.constants.setdefault(key, result)
            return self.constant(op.value.data, scalar)
        row, args = op.PRIMITIVE, op.args
        if row.commutes and constant_of(args[0]) is not None:
            op.operands = args = args[::-1]
        signature = (row.name, scalar.dtype, *args)
        if (value := self.known.get(signature)) is None:
            value = simplified(self.before(op, keep_known=True), row, args, scalar)
            value = self.known[signature] = result if value is None else value
        return value

    def convert(self, value: SSAValue, scalar: Scalar) -> SSAValue:
        """C's conversion between any two number types."""
        if type_of(value).dtype == scalar.dtype:
            return value
        if scalar.kind == "b":
            return self("ne", value, 0)
        if type_of(value).kind == "b":
            return self("select", value, self.constant(1, scalar), self.zero(scalar))
        return self("convert", value, to=Scalar(scalar.dtype))

    def all(self, conditions: Sequence[SSAValue]) -> SSAValue:
        result = self.constant(True, BOOL)
        for condition in conditions:
            result = self("and", result, condition)
        return result

    def id(self, kind: IdKind, axis: int) -> SSAValue:
        key = ("id", kind, axis)
        if key not in self.known:
            self.known[key] = self.add(ops.IdOp, (), (ir_type(I32),), kind=kind, axis=axis).result
        value: SSAValue = self.known[key]
        return value

    def variable(self, scalar: Scalar, block: Block | None = None, name: str = "") -> SSAValue:
        variable = self.at_top(ops.VariableOp, variable_type(scalar), block)
        name_value(variable, name)
        return variable

    def get(self, variable: SSAValue) -> SSAValue:
        return self.add(ops.GetOp, (variable,), (ir_type(element_of(variable)),)).results[0]

    def set(self, variable: SSAValue, value: Operand) -> None:
        if not isinstance(value, SSAValue):
            value = self.constant(value, element_of(variable))
        self.add(ops.SetOp, (variable, value))

    def load(self, array: SSAValue, *indices: Index) -> SSAValue:
        types = (ir_type(element_of(array)),)
        return self.add(ops.LoadOp, (array, *map(self.index, indices)), types).results[0]

    def store(self, array: SSAValue, index: SSAValue | int, value: SSAValue) -> None:
        self.add(ops.StoreOp, (array, self.index(index), value))

    def branch(self, condition: SSAValue, then: Arm, otherwise: Arm = tuple) -> ops.IfOp:
        """An `if` whose arms the callbacks build, each returning what it yields."""
        blocks, location = [Block(), Block()], self.location
        for block, arm in zip(blocks, (then, otherwise), strict=True):
            with self.inside(block):
                values = arm() or ()
                self.location = location
                self.add(ops.YieldOp, values)
        return self.add(ops.IfOp, (condition,), [value.type for value in values], blocks)


def prepend(block: Block, op: Operation) -> None:
    if block.first_op is None:
        block.add_op(op)
    else:
        block.insert_op_before(op, block.first_op)


def name_after_slot(value: SSAValue, slot: Slot) -> None:
    name_value(value, slot.name.replace("[", "").replace("]", ""))


def name_value(value: SSAValue, name: str) -> None:
    """Give a value a name in printed IR, if it has none and MLIR can spell this one."""
    is_spellable = name.isascii() and SSAValue.is_valid_name(name)
    if value.name_hint is None and is_spellable and constant_of(value) is None:
        value.name_hint = SSAValue.extract_valid_name(name) or None
