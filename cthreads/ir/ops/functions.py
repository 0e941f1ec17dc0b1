"""Kernels, the functions that they call, and calls."""

from __future__ import annotations

from typing import ClassVar, cast

from xdsl.dialects.builtin import IntAttr, StringAttr, UnitAttr
from xdsl.irdl import (
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import (
    IsolatedFromAbove,
    NoMemoryEffect,
    RecursiveMemoryEffect,
    SymbolOpInterface,
    SymbolTable,
)

from cthreads.abi import SUBGROUP_SIZES, Array, Extent, Scalar
from cthreads.ir.attributes import NumbersAttr
from cthreads.ir.effects import CONTROL, Writes
from cthreads.ir.math_kinds import AccuracyAttr, MathKindAttr
from cthreads.ir.parameters import Parameters, ParametersAttr
from cthreads.ir.syntax import KernelOp, types_of


def _extent(numbers: NumbersAttr) -> Extent:
    return cast(Extent, numbers.data)


@irdl_op_definition
class EntryOp(KernelOp):
    """A kernel. Each invocation of the grid runs the body once.

    `block` is the workgroup that the author asked for, and `parameters` is what a launch passes.
    `lower-abi` leaves only the count of `arrays` among those.

    Once `widen` has set `workgroup` and `lanes`, ids refer to device invocations, each doing the
    work of `lanes` neighbours along x, by `rows` along y. `subgroups` is set for a device with
    unusual sizes of them.

    In an `unchecked` kernel, an index may be in range only because an earlier `raise` would
    have ended the invocation otherwise. With `has_status`, the last parameter is a vector of one
    uint32, which a fault sets to 1.
    """

    name = "kernel.entry"
    sym_name = prop_def(StringAttr)
    block = prop_def(NumbersAttr)
    parameters = opt_prop_def(ParametersAttr)
    arrays = opt_prop_def(IntAttr)
    workgroup = opt_prop_def(NumbersAttr)
    lanes = opt_prop_def(IntAttr)
    rows = opt_prop_def(IntAttr)
    subgroups = opt_prop_def(NumbersAttr)
    unchecked = opt_prop_def(UnitAttr)
    has_status = opt_prop_def(UnitAttr)
    body = region_def("single_block")
    traits = traits_def(
        IsolatedFromAbove(), SymbolOpInterface(), Writes(CONTROL), RecursiveMemoryEffect()
    )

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
        """How many of the author's ids one workgroup of the device covers."""
        x, y, z = self.workgroup_size
        lanes, rows = (count.data if count else 1 for count in (self.lanes, self.rows))
        return x * lanes, y * rows, z

    def verify_rules(self) -> None:
        for sizes in (self.block_size, self.workgroup_size):
            if len(sizes) != 3 or not all(isinstance(n, int) and n > 0 for n in sizes):
                raise self.malformed("needs three positive sizes for its block and its workgroup")
        if self.has_status and self.parameters:
            types = [parameter.type for parameter in self.parameters.data.signature]
            if types[-1:] != [Array(Scalar("uint32"), 1, 0)]:
                raise self.malformed("needs a vector of uint32 as its last parameter, the status")


def parameters_around(op: KernelOp) -> Parameters:
    """Those of the kernel that holds an operation. A function has none."""
    function = op.parent_op()
    while function is not None and not isinstance(function, EntryOp):
        function = function.parent_op()
    declared = function.parameters if function else None
    return declared.data if declared else Parameters(())


@irdl_op_definition
class FuncOp(KernelOp):
    """A function of numbers with no effects, compiled once however often it is called.

    One that a derivative may need says what it computes, as a `kernel.math` that calls it would.
    """

    name = "kernel.func"
    sym_name = prop_def(StringAttr)
    kind = opt_prop_def(MathKindAttr)
    accuracy = opt_prop_def(AccuracyAttr)
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface(), NoMemoryEffect())


@irdl_op_definition
class CallOp(KernelOp):
    """Calls a `kernel.func`. That may divide or loop, so a call is not speculatable."""

    name = "kernel.call"
    callee = prop_def(StringAttr)
    arguments = var_operand_def()
    outputs = var_result_def()
    traits = traits_def(NoMemoryEffect())

    def verify_rules(self) -> None:
        callee = SymbolTable.lookup_symbol(self, self.callee)
        if not isinstance(callee, FuncOp):
            raise self.malformed(f"names the unknown function {self.callee.data!r}")
        body = callee.body.block
        returned = body.last_op.operands if body.last_op else ()
        if (types_of(self.args), types_of(self.results)) != (
            types_of(body.args),
            types_of(returned),
        ):
            raise self.malformed("does not match the function's types")


@irdl_op_definition
class MathOp(CallOp):
    """A mathematical function, such as `exp`: a call that says what it computes.

    `kind` is its meaning, and `callee` only the code that `expand-math` will call for it. With
    `is_complex`, its numbers come as a real and an imaginary part, apart from tolerances.
    """

    name = "kernel.math"
    kind = prop_def(MathKindAttr)
    accuracy = prop_def(AccuracyAttr)
    is_complex = opt_prop_def(UnitAttr)
    callee = prop_def(StringAttr)
    arguments = var_operand_def()
    outputs = var_result_def()
    traits = traits_def(NoMemoryEffect())
    NAMED: ClassVar[tuple[str, ...]] = ("accuracy", "callee")

    def verify_(self) -> None:
        """That of `CallOp` would also hold it to the declarations of `kernel.call`."""
        self.verify_rules()

    def verify_rules(self) -> None:
        kind = self.kind.data
        if kind.arity is not None:
            count = kind.arity + (min(kind.arity, 2) if self.is_complex else 0)
            if len(self.args) != count:
                raise self.malformed(f'"{kind}" takes {count} operands')
        CallOp.verify_rules(self)
