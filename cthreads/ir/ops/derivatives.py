"""The operations by which a whole function asks for a derivative. `differentiate` removes them.

The *shadow* of a number or an array is its tangent in forward mode, and its cotangent in reverse
mode. A *seed* is a shadow that is given.

    %call = program.begin_derivative(%x) "reverse"
    ...                                                   computes %y from %x
    program.end_derivative(%call, %y, %one)
    %dx = program.shadow(%x)
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import IntAttr, StringAttr, UnitAttr, i1
from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import NoMemoryEffect

from cthreads.ir.effects import CONTROL, Reads, Writes
from cthreads.ir.kinds import Mode, ModeAttr
from cthreads.ir.ops.programs import DeviceArrayOp
from cthreads.ir.syntax import KernelOp
from cthreads.ir.types import INDEX, ArrayType, is_number


class BoundaryOp(KernelOp):
    """One end of the code that is differentiated. No access to its arrays may move past it."""

    @property
    def arrays(self) -> Sequence[SSAValue]:
        return [value for value in self.args if not is_number(value.type)]


@irdl_op_definition
class BeginDerivativeOp(BoundaryOp):
    """Names the inputs of a derivative. In forward mode, a seed for each follows them.

    The code may write its inputs and its own arrays, but no others.
    """

    name = "program.begin_derivative"
    mode = prop_def(ModeAttr)
    values = var_operand_def()
    result = result_def(INDEX)
    traits = traits_def(Reads("arrays"), Writes("arrays"), Writes(CONTROL))

    def verify_rules(self) -> None:
        users = [use.operation for use in self.result.uses]
        if len(users) != 1 or not isinstance(users[0], EndDerivativeOp):
            raise self.malformed(f"needs one {EndDerivativeOp.name}")
        if users[0].parent is not self.parent:
            raise self.malformed("must be in the same block as its end")
        if len(self.values if self.mode.data is Mode.FORWARD else users[0].values) % 2:
            raise self.malformed("needs a seed for each value")


@irdl_op_definition
class EndDerivativeOp(BoundaryOp):
    """Names the outputs of a derivative. In reverse mode, a seed for each follows them."""

    name = "program.end_derivative"
    begin = operand_def(INDEX)
    values = var_operand_def()
    traits = traits_def(Reads("arrays"), Writes("arrays"), Writes(CONTROL))


@irdl_op_definition
class DisjointOp(KernelOp):
    """Two arguments of a derivative are copied apart, so `check-disjoint` must prove them so."""

    name = "program.disjoint"
    first = operand_def(ArrayType)
    second = operand_def(ArrayType)
    traits = traits_def(Writes(CONTROL))


@irdl_op_definition
class ShadowOp(KernelOp):
    """The shadow of a number: of an input or an output after the derivative's end, or in a rule."""

    name = "program.shadow"
    value = operand_def()
    result = result_def()
    traits = traits_def(Reads(CONTROL))


@irdl_op_definition
class ShadowArrayOp(DeviceArrayOp):
    """The same for an array. `escapes` is as for an allocation."""

    name = "program.shadow_array"
    escapes = opt_prop_def(UnitAttr)
    value = operand_def(ArrayType)
    traits = traits_def(Reads(CONTROL))


@irdl_op_definition
class DetachOp(KernelOp):
    """Its operand, as a new number that does not vary with it.

    That holds only for the derivative around it, or whose input it is, unless it is for `always`.
    """

    name = "program.detach"
    always = opt_prop_def(UnitAttr)
    value = operand_def()
    result = result_def()
    traits = traits_def(NoMemoryEffect())


@irdl_op_definition
class RuleOp(KernelOp):
    """The condition of a `kernel.if` that holds a *rule*: a derivative that is written out.

    It is false for the function itself, and true when the derivative passes this place. The first
    `inputs` of its operands decide the others. A rule reads the shadows of one kind, and adds to
    those of the other. With a `refusal`, there is no rule, and it is an error to need one.

    It counts as writing the arrays that it decides, so that no load of them is optimised away.
    """

    name = "program.rule"
    inputs = prop_def(IntAttr)
    refusal = opt_prop_def(StringAttr)
    values = var_operand_def()
    result = result_def(i1)
    traits = traits_def(Writes("target_arrays"), Writes(CONTROL))

    @property
    def target_arrays(self) -> Sequence[SSAValue]:
        return [value for value in self.targets if not is_number(value.type)]

    @property
    def sources(self) -> Sequence[SSAValue]:
        return self.args[: self.inputs.data]

    @property
    def targets(self) -> Sequence[SSAValue]:
        return self.args[self.inputs.data :]


@irdl_op_definition
class AddToShadowOp(KernelOp):
    """In a rule, adds a term to a number's shadow. An array's takes `kernel.atomic "add"`."""

    name = "program.add_to_shadow"
    value = operand_def()
    term = operand_def()
    traits = traits_def(Writes(CONTROL))


@irdl_op_definition
class ApartOp(KernelOp):
    """States that two indices differ. `differentiate` knows that, and `lower-updates` uses it."""

    name = "program.apart"
    first = operand_def(INDEX)
    second = operand_def(INDEX)
    traits = traits_def(Writes(CONTROL))
