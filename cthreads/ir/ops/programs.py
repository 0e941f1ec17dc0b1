"""The `program` dialect: what a whole function has that a kernel has not.

A `program.function` runs once, in order, and is written mostly in the `kernel` dialect. It adds
arrays of run-time shapes, loops that say whether their rounds are independent, and results. Once it
is scheduled, it runs on the host, and all its work on arrays is in the kernels that it launches.

A *handle* is an si32 that stands for a view of an array. Variables, branches and loops can hold
one, as they cannot hold an array. Nothing computes with it, and 0 stands for no array.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import IntAttr, StringAttr, UnitAttr
from xdsl.ir import SSAValue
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
from xdsl.traits import Pure, RecursiveMemoryEffect, SymbolTable

from cthreads import abi
from cthreads.ir.attributes import NumbersAttr
from cthreads.ir.effects import CONTROL, REPORTS, Allocates, Reads, Writes
from cthreads.ir.kinds import LimitAttr, LoopOrder, LoopOrderAttr
from cthreads.ir.ops.control import ForOp
from cthreads.ir.ops.cooperation import BarrierOp, GridBarrierOp, SubgroupOp
from cthreads.ir.ops.functions import EntryOp
from cthreads.ir.ops.inputs import IdOp
from cthreads.ir.ops.matrices import MatrixOp
from cthreads.ir.ops.memory import BufferOp, ClearOp, LabelledOp, SharedOp
from cthreads.ir.syntax import KernelOp, types_of
from cthreads.ir.types import (
    F64,
    INDEX,
    ArrayType,
    array_type,
    element_of,
    ir_type,
    is_number,
    shape_of,
)


class FunctionOp(EntryOp):
    """A whole function. It has parameters as a kernel does, and its body runs once.

    Once it holds a `program.launch`, it is *scheduled*, and touches no element of an array itself.
    """

    name = "program.function"

    def verify_rules(self) -> None:
        super().verify_rules()
        if self.parameters is None:
            raise self.malformed("needs its parameters")


@irdl_op_definition
class OrderedForOp(ForOp):
    """A `kernel.for` that says in what order its rounds may run. A `reason` is only for people.

    An interchangeable loop may go inside as many of the parallel loops in it as `depth` says.
    """

    name = "program.for"
    order = prop_def(LoopOrderAttr)
    depth = opt_prop_def(IntAttr)
    reason = opt_prop_def(StringAttr)
    # xDSL does not inherit the declarations of an operation that is itself defined.
    vectors = opt_prop_def(NumbersAttr)
    no_unroll = opt_prop_def(UnitAttr)
    exits_at_header = opt_prop_def(UnitAttr)
    may_be_cut = opt_prop_def(UnitAttr)
    start = operand_def(INDEX)
    stop = operand_def(INDEX)
    step = operand_def(INDEX)
    inputs = var_operand_def()
    outputs = var_result_def()
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    def verify_(self) -> None:
        """That of `ForOp` would also hold it to the declarations of `kernel.for`."""
        self.verify_rules()

    def verify_rules(self) -> None:
        ForOp.verify_rules(self)
        depth = self.depth.data if self.depth else 0
        if (self.order.data is LoopOrder.INTERCHANGEABLE) != (depth > 0):
            raise self.malformed("needs a depth if it is interchangeable, and only then")


LAUNCHED = StringAttr("the grid of a kernel")
"""The reason of a loop that is parallel only on the word of a kernel's author."""


def order_of(op: KernelOp) -> LoopOrder | None:
    """None for anything but a `program.for`."""
    return op.order.data if isinstance(op, OrderedForOp) else None


def stored_type(dtype: str, rank: int) -> ArrayType:
    """The type of an array of NumPy's numbers, laid out as an argument is."""
    element = abi.Scalar(dtype)
    held = abi.Scalar("uint8") if element.kind == "b" else element.part
    return array_type(held, BufferOp.shape_for(abi.Array(element, rank, 0), held))


class DeviceArrayOp(LabelledOp):
    """Defines an array that a function's host part holds, and that it passes to kernels."""

    dtype = prop_def(StringAttr)
    NAMED: ClassVar[tuple[str, ...]] = ("dtype",)

    @property
    def rank(self) -> int:
        return shape_of(self.result).count(None)

    def verify_type(self) -> None:
        dtype = self.dtype.data
        if dtype not in abi.DTYPE_NAMES or self.result.type != stored_type(dtype, self.rank):
            raise self.malformed(f"does not give an array of {dtype}")


@irdl_op_definition
class AllocateOp(DeviceArrayOp):
    """A new array in C order, undefined until it is written. No length is negative.

    `escapes` says that a `program.open` may give the same memory.
    """

    name = "program.allocate"
    escapes = opt_prop_def(UnitAttr)
    lengths = var_operand_def(INDEX)
    traits = traits_def(Allocates("result"))

    def verify_rules(self) -> None:
        self.verify_type()
        if types_of(self.args) != [INDEX] * self.rank:
            raise self.malformed("needs a length of si32 for each axis")


@irdl_op_definition
class ViewOp(KernelOp):
    """The handle of a view with `rank` axes.

    Its element `[i, j]` is element `origin + i * steps[0] + j * steps[1]` of the array, where the
    origin and each step have a number for each of the array's axes. With `flat`, the array is
    contiguous, and counts as a vector. With a `dtype`, it is of the numbers that start at `byte`
    in each element, such as the imaginary parts. Nothing may write through a `read_only` one.
    """

    name = "program.view"
    rank = prop_def(IntAttr)
    flat = opt_prop_def(UnitAttr)
    read_only = opt_prop_def(UnitAttr)
    dtype = opt_prop_def(StringAttr)
    byte = opt_prop_def(IntAttr)
    array = operand_def(ArrayType)
    numbers = var_operand_def(INDEX)
    """The origin, the lengths, and then each step."""
    result = result_def(INDEX)
    traits = traits_def(Pure())

    def verify_rules(self) -> None:
        axes, rank = 1 if self.flat else shape_of(self.array).count(None), self.rank.data
        if types_of(self.args[1:]) != [INDEX] * (axes + rank + rank * axes):
            raise self.malformed("needs an origin, lengths and steps, all of si32")
        if (self.dtype is None) != (self.byte is None):
            raise self.malformed("needs both a dtype and a byte, or neither")


@irdl_op_definition
class OpenOp(DeviceArrayOp):
    """The array that a handle stands for. It may overlap any array that escapes."""

    name = "program.open"
    handle = operand_def(INDEX)
    traits = traits_def(Pure())

    def verify_rules(self) -> None:
        self.verify_type()


@irdl_op_definition
class LibraryCallOp(KernelOp):
    """Calls a Python function that launches kernels: a `@Gpu` kernel's launch, or an algorithm.

    `call` is a template (see `abi.templates`), which the first operands fill: numbers and handles.
    The other operands are the arrays that the call may read and write. It only reads the last
    `read_only` of them. `lacks_rule` names it in the error, should it need a derivative.
    """

    name = "program.call"
    call = prop_def(StringAttr)
    read_only = opt_prop_def(IntAttr)
    lacks_rule = opt_prop_def(StringAttr)
    inputs = var_operand_def()
    traits = traits_def(Reads("arrays"), Writes("written"), Writes(CONTROL))

    @property
    def arrays(self) -> Sequence[SSAValue]:
        return [value for value in self.args if not is_number(value.type)]

    @property
    def written(self) -> Sequence[SSAValue]:
        return self.arrays[: -self.read_only.data] if self.read_only else self.arrays

    @property
    def numbers(self) -> Sequence[SSAValue]:
        return [value for value in self.args if is_number(value.type)]

    def verify_rules(self) -> None:
        if list(self.args) != [*self.numbers, *self.arrays]:
            raise self.malformed("takes its numbers and handles before its arrays")


@irdl_op_definition
class ResultOp(KernelOp):
    """Sets what the function returns: a template (see `abi.templates`) that the operands fill."""

    name = "program.result"
    template = prop_def(StringAttr)
    values = var_operand_def()
    traits = traits_def(Writes(REPORTS))

    def verify_rules(self) -> None:
        if not all(is_number(value.type) for value in self.args):
            raise self.malformed("takes numbers and handles")


@irdl_op_definition
class LaunchOp(KernelOp):
    """Starts a `kernel.entry` on a grid. It has an argument for each of that kernel's parameters.

    `work` estimates the rounds of loops that it runs, and `reason` names its schedule for people.
    `serial` says why a loop runs on one invocation. A call warns with it if most work was there.
    """

    name = "program.launch"
    callee = prop_def(StringAttr)
    reason = opt_prop_def(StringAttr)
    serial = opt_prop_def(StringAttr)
    x = operand_def(INDEX)
    y = operand_def(INDEX)
    z = operand_def(INDEX)
    work = operand_def(ir_type(F64))
    arguments = var_operand_def()
    traits = traits_def(Reads("arrays"), Writes("arrays"), Writes(CONTROL))

    @property
    def arrays(self) -> Sequence[SSAValue]:
        return [value for value in self.args if not is_number(value.type)]

    def verify_rules(self) -> None:
        callee = SymbolTable.lookup_symbol(self, self.callee)
        if type(callee) is not EntryOp or callee.parameters is None:
            raise self.malformed(f"names the unknown kernel {self.callee.data!r}")
        signature = callee.parameters.data.signature
        if len(self.arguments) != len(signature):
            raise self.malformed("needs an argument for each of the kernel's parameters")
        for argument, parameter in zip(self.arguments, signature, strict=True):
            if isinstance(parameter.type, abi.Scalar):
                fits = argument.type == ir_type(parameter.type)
            else:
                fits = isinstance(argument.type, ArrayType)
            if not fits:
                raise self.malformed(f"passes the wrong type for parameter {parameter.name!r}")


@irdl_op_definition
class FetchOp(KernelOp):
    """Waits for the device, and gives the host the first elements of a vector."""

    name = "program.fetch"
    array = operand_def(ArrayType)
    values = var_result_def()
    traits = traits_def(Reads("array"))

    def verify_rules(self) -> None:
        element = ir_type(element_of(self.array))
        if len(shape_of(self.array)) != 1 or any(t != element for t in self.result_types):
            raise self.malformed("needs a vector of the type that it gives")


@irdl_op_definition
class LimitOp(KernelOp):
    """The device's value of an `abi.Limit`, a size by which the host chooses between schedules."""

    name = "program.limit"
    limit = prop_def(LimitAttr)
    result = result_def(ir_type(F64))
    traits = traits_def(Pure())


@irdl_op_definition
class ReleaseOp(KernelOp):
    """The host is done with these arrays and handles. Memory is reused when no view is left."""

    name = "program.release"
    values = var_operand_def()
    traits = traits_def(Writes(CONTROL))

    def verify_rules(self) -> None:
        if not all(isinstance(t, ArrayType) or t == INDEX for t in types_of(self.args)):
            raise self.malformed("takes arrays and handles")


ONLY_IN_KERNELS = (IdOp, BarrierOp, GridBarrierOp, SharedOp, SubgroupOp, MatrixOp, ClearOp)
"""The operations that need a grid or a workgroup, which a whole function has not."""
