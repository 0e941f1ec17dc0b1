"""The operations of the `kernel` dialect, apart from the arithmetic in `primitives`.

Control flow is structured, and every region is one block with one terminator. The front end
also emits variables and exits, which `promote-locals` and `lower-exits` remove.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, cast

from xdsl.dialects.builtin import IntAttr, StringAttr, i1
from xdsl.ir import Block, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import ConstantLike, IsolatedFromAbove, IsTerminator, Pure

from cthreads.abi import SUBGROUP_SIZES, Extent
from cthreads.ir.syntax import KernelOp
from cthreads.ir.types import I32, ArrayType, NumberAttr, NumbersAttr, VariableType, ir_type

_INDEX = ir_type(I32)


def _extent(numbers: NumbersAttr) -> Extent:
    return cast(Extent, numbers.data)


# Functions


@irdl_op_definition
class EntryOp(KernelOp):
    """A kernel. Each invocation of the grid runs the body once.

    `block` is the workgroup that the author asked for, and `arrays` counts the array parameters.
    Once `widen` has set `workgroup` and `lanes`, ids refer to device invocations, each doing the
    work of `lanes` neighbours along x. `subgroups` is set for a device with unusual sizes of them.
    """

    name = "kernel.entry"
    sym_name = prop_def(StringAttr)
    block = prop_def(NumbersAttr)
    arrays = opt_prop_def(IntAttr)
    workgroup = opt_prop_def(NumbersAttr)
    lanes = opt_prop_def(IntAttr)
    subgroups = opt_prop_def(NumbersAttr)
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove())

    @property
    def block_size(self) -> Extent:
        return _extent(self.block)

    @property
    def workgroup_size(self) -> Extent:
        return _extent(self.workgroup or self.block)

    @property
    def subgroup_sizes(self) -> tuple[int, int]:
        """The least and the greatest size of subgroup that the kernel may run with."""
        return cast("tuple[int, int]", self.subgroups.data) if self.subgroups else SUBGROUP_SIZES

    @property
    def span(self) -> Extent:
        x, y, z = self.workgroup_size
        return x * (self.lanes.data if self.lanes else 1), y, z


@irdl_op_definition
class FuncOp(KernelOp):
    """A function of numbers with no effects, compiled once however often it is called."""

    name = "kernel.func"
    sym_name = prop_def(StringAttr)
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove())


@irdl_op_definition
class CallOp(KernelOp):
    name = "kernel.call"
    callee = prop_def(StringAttr)
    arguments = var_operand_def()
    outputs = var_result_def()
    traits = traits_def(Pure())


# Inputs


@irdl_op_definition
class ConstantOp(KernelOp):
    name = "kernel.constant"
    value = prop_def(NumberAttr)
    result = result_def()
    traits = traits_def(Pure(), ConstantLike())


@irdl_op_definition
class ArgumentOp(KernelOp):
    """A number in the scalar buffer, by its slot's name and byte offset."""

    name = "kernel.argument"
    slot = prop_def(StringAttr)
    offset = prop_def(IntAttr)
    result = result_def()
    traits = traits_def(Pure())


SUBGROUP_IDS = ("subgroup_size", "subgroup_lane", "subgroup_index", "subgroup_count")
ID_KINDS = ("global", "local", "group", "grid", *SUBGROUP_IDS)


@irdl_op_definition
class IdOp(KernelOp):
    """The invocation's place in the grid or workgroup, its workgroup's, or the grid's extent."""

    name = "kernel.id"
    kind = prop_def(StringAttr)
    axis = prop_def(IntAttr)
    result = result_def(_INDEX)
    traits = traits_def(Pure())


@irdl_op_definition
class RequireOp(KernelOp):
    """A launch precondition: the host runs this code only when the condition holds."""

    name = "kernel.require"
    HAS_EFFECT: ClassVar[bool] = True
    condition = prop_def(StringAttr)


# Memory


class MemoryOp(KernelOp):
    """Defines an array, whose label is for people."""

    label = prop_def(StringAttr)
    result = result_def(ArrayType)


@irdl_op_definition
class BufferOp(MemoryOp):
    """An array argument. Buffers of one `group` may overlap; `access` holds `r` and `w`."""

    name = "kernel.buffer"
    access = prop_def(StringAttr)
    binding = prop_def(IntAttr)
    group = prop_def(IntAttr)


@irdl_op_definition
class SharedOp(MemoryOp):
    """An array of the workgroup, undefined until it is cleared or written."""

    name = "kernel.shared"
    size = prop_def(IntAttr)


@irdl_op_definition
class PrivateOp(MemoryOp):
    """An array of the invocation, undefined until it is cleared or written."""

    name = "kernel.private"
    size = prop_def(IntAttr)


@irdl_op_definition
class TableOp(MemoryOp):
    """A constant array."""

    name = "kernel.table"
    values = prop_def(NumbersAttr)


@irdl_op_definition
class LoadOp(KernelOp):
    """Reads one element or a vector of them. The index is in range and a multiple of that count."""

    name = "kernel.load"
    array = operand_def(ArrayType)
    index = operand_def(_INDEX)
    values = var_result_def()


@irdl_op_definition
class StoreOp(KernelOp):
    """Writes one element or a vector of them, at an index like a load's."""

    name = "kernel.store"
    HAS_EFFECT: ClassVar[bool] = True
    array = operand_def(ArrayType)
    index = operand_def(_INDEX)
    values = var_operand_def()


@irdl_op_definition
class AtomicOp(KernelOp):
    """Updates one element indivisibly, and gives its old value. See `collectives.ATOMICS`."""

    name = "kernel.atomic"
    HAS_EFFECT: ClassVar[bool] = True
    kind = prop_def(StringAttr)
    array = operand_def(ArrayType)
    index = operand_def(_INDEX)
    values = var_operand_def()
    outputs = var_result_def()


@irdl_op_definition
class SubgroupOp(KernelOp):
    """Combines the values of the lanes that are here together, so it must never change block.

    See `collectives.VOTES`. `is_full` says that every lane is known to be here.
    """

    name = "kernel.subgroup"
    kind = prop_def(StringAttr)
    is_full = opt_prop_def(IntAttr)
    values = var_operand_def()
    result = result_def()


@irdl_op_definition
class ClearOp(KernelOp):
    """Zeroes a private array, a fragment or, as the whole workgroup, a shared array."""

    name = "kernel.clear"
    HAS_EFFECT: ClassVar[bool] = True
    array = operand_def(ArrayType)


@irdl_op_definition
class BarrierOp(KernelOp):
    """Waits for the workgroup and orders its accesses.

    One that the compiler placed has a `reason`, and orders shared arrays only.
    """

    name = "kernel.barrier"
    HAS_EFFECT: ClassVar[bool] = True
    reason = opt_prop_def(StringAttr)


@irdl_op_definition
class VariableOp(KernelOp):
    """A fresh local that holds zero."""

    name = "kernel.variable"
    result = result_def(VariableType)


@irdl_op_definition
class GetOp(KernelOp):
    name = "kernel.get"
    variable = operand_def(VariableType)
    result = result_def()


@irdl_op_definition
class SetOp(KernelOp):
    name = "kernel.set"
    HAS_EFFECT: ClassVar[bool] = True
    variable = operand_def(VariableType)
    value = operand_def()


# Cooperative matrices


@irdl_op_definition
class FragmentOp(MemoryOp):
    """A small matrix that a subgroup holds between its lanes, undefined until it is set.

    The label is its part in a multiply-add: one of `FRAGMENT_PARTS`.
    """

    name = "kernel.fragment"
    shape = prop_def(NumbersAttr)


FRAGMENT_PARTS = ("left", "right", "sum")


class MatrixOp(KernelOp):
    """The whole workgroup runs it together."""

    HAS_EFFECT: ClassVar[bool] = True


@irdl_op_definition
class TogetherOp(MatrixOp):
    """Does nothing, but the whole workgroup must reach it with the same values."""

    name = "kernel.together"
    values = var_operand_def()


class FragmentAccessOp(MatrixOp):
    """Moves a fragment whose element (i, j) lies at `index + i * steps[0] + j * steps[1]`.

    The array is shared, one step is 1, and every line starts on a multiple of 16 bytes.
    """

    steps = prop_def(NumbersAttr)
    array = operand_def(ArrayType)
    index = operand_def(_INDEX)
    fragment = operand_def(ArrayType)


@irdl_op_definition
class FragmentLoadOp(FragmentAccessOp):
    name = "kernel.fragment_load"


@irdl_op_definition
class FragmentStoreOp(FragmentAccessOp):
    name = "kernel.fragment_store"


@irdl_op_definition
class FragmentMultiplyAddOp(MatrixOp):
    """`total += left @ right`"""

    name = "kernel.fragment_multiply_add"
    total = operand_def(ArrayType)
    left = operand_def(ArrayType)
    right = operand_def(ArrayType)


# Control flow


@irdl_op_definition
class YieldOp(KernelOp):
    """Ends a region that is not a loop's, with its results."""

    name = "kernel.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator())


@irdl_op_definition
class RepeatOp(KernelOp):
    """Ends a loop's body with the next carried values. The loop stops unless `condition`."""

    name = "kernel.repeat"
    condition = operand_def(i1)
    values = var_operand_def()
    traits = traits_def(IsTerminator())


@irdl_op_definition
class IfOp(KernelOp):
    name = "kernel.if"
    condition = operand_def(i1)
    outputs = var_result_def()
    then = region_def("single_block")
    otherwise = region_def("single_block")


class AnyLoopOp(KernelOp):
    """A loop. Its last operands, last block arguments and results are the carried values."""

    outputs = var_result_def()
    body = region_def("single_block")

    @property
    def initial(self) -> Sequence[SSAValue]:
        return self.args[len(self.args) - len(self.results) :]

    @property
    def carried(self) -> Sequence[SSAValue]:
        arguments = self.body.block.args
        return arguments[len(arguments) - len(self.results) :]

    @property
    def repeat(self) -> RepeatOp:
        return cast(RepeatOp, self.body.block.last_op)


@irdl_op_definition
class ForOp(AnyLoopOp):
    """Counts as Python's `range(start, stop, step)` does. The step is not zero."""

    name = "kernel.for"
    start = operand_def(_INDEX)
    stop = operand_def(_INDEX)
    step = operand_def(_INDEX)
    inputs = var_operand_def()


@irdl_op_definition
class LoopOp(AnyLoopOp):
    """Runs its body at least once. It may never end, so it is kept even if it does nothing."""

    name = "kernel.loop"
    HAS_EFFECT: ClassVar[bool] = True
    inputs = var_operand_def()


@irdl_op_definition
class ScopeOp(KernelOp):
    """The body of an inlined function: what a `return` inside it leaves."""

    name = "kernel.scope"
    body = region_def("single_block")


class ExitOp(KernelOp):
    HAS_EFFECT: ClassVar[bool] = True


@irdl_op_definition
class BreakOp(ExitOp):
    name = "kernel.break"


@irdl_op_definition
class ContinueOp(ExitOp):
    name = "kernel.continue"


@irdl_op_definition
class ReturnOp(ExitOp):
    """Leaves the nearest scope, or else the kernel."""

    name = "kernel.return"


@irdl_op_definition
class RetireOp(KernelOp):
    """The invocation has no further effects, but still attends barriers."""

    name = "kernel.retire"
    HAS_EFFECT: ClassVar[bool] = True


@irdl_op_definition
class HaltOp(KernelOp):
    """The invocation ends here. Where there are barriers, its whole workgroup must."""

    name = "kernel.halt"
    HAS_EFFECT: ClassVar[bool] = True


# Reports


class ReportOp(KernelOp):
    """Tells the host something: `template` is a `str.format` string over the values.

    `pairs` lists the values that, with the next one, make a complex number. `halves` lists the
    float32 values that stand for float16 ones, and so print with fewer digits.
    """

    HAS_EFFECT: ClassVar[bool] = True
    template = prop_def(StringAttr)
    pairs = opt_prop_def(NumbersAttr)
    halves = opt_prop_def(NumbersAttr)


@irdl_op_definition
class CheckOp(ReportOp):
    """Unless `condition`, the invocation faults with `error`; with no error it just stops."""

    name = "kernel.check"
    error = opt_prop_def(StringAttr)
    condition = operand_def(i1)
    values = var_operand_def()


@irdl_op_definition
class FaultOp(ReportOp):
    """Records a fault, to be reported when the invocation ends."""

    name = "kernel.fault"
    error = opt_prop_def(StringAttr)
    values = var_operand_def()


@irdl_op_definition
class PrintOp(ReportOp):
    name = "kernel.print"
    values = var_operand_def()


def terminator(block: Block) -> KernelOp:
    return cast(KernelOp, block.last_op)
