"""Arithmetic: each row of `PRIMITIVES` becomes an operation `kernel.<name>`.

A row holds the type rule, the meaning (on NumPy arrays, for the interpreter and for folding),
the SPIR-V and the derivatives. Integers wrap. Operands have one type, apart from the condition of
`select`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import irdl_op_definition, result_def, traits_def, var_operand_def
from xdsl.traits import Commutative, ConditionallySpeculatable, NoMemoryEffect, OpTrait, Pure

from cthreads.abi import Scalar
from cthreads.ir.collectives import instruction_for
from cthreads.ir.formulas import RESULT, Partial, X, Y, sign
from cthreads.ir.ops import ConstantOp
from cthreads.ir.syntax import KernelOp, Result
from cthreads.ir.types import BOOL, Number, is_number, type_of


@dataclass(frozen=True)
class Primitive:
    """One arithmetic operation: its type rule, its meaning in NumPy and its SPIR-V instructions."""

    name: str
    arity: int
    meaning: Callable[..., Any]
    """Takes the operands and, where the result's type is "given", that dtype."""
    spirv: Mapping[str, str]
    """For each set of operand kinds (b, i, u, f), the instruction. `GLSL.` marks the extended
    set. An empty name leaves it to a pass, and `*` to a method of the emitter."""
    result: Literal["same", "bool", "given"] = "same"
    commutes: bool = False
    divides: bool = False
    """Undefined for a zero divisor, so never to be moved above the check that guards it."""
    overflows: Callable[..., Any] | None = None
    """Given signed operands and the wrapped result, where the true result did not fit."""
    sizes: tuple[int, ...] = (1, 2, 4, 8)
    partials: Sequence[Partial] | None = None
    """For floats, the derivative with respect to each operand. That of `select` is a `select`."""

    def instruction(self, operand: Scalar) -> str | None:
        """How to emit it for operands of this type, or None if it takes no such operands."""
        return instruction_for(self.spirv, operand.kind) if operand.size in self.sizes else None

    def result_type(self, operand: Scalar) -> Scalar:
        return BOOL if self.result == "bool" else operand


def _unsigned(x: Any) -> Any:
    return np.asarray(x).view(f"u{x.dtype.itemsize}")


def _as_unsigned(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *xs: np.asarray(function(*map(_unsigned, xs))).view(xs[0].dtype)


def _fma(a: Any, b: Any, c: Any) -> Any:
    """Multiply and add with two roundings: `Fma` need not fuse, so nothing may count on it."""
    return a * b + c


def _high_product(a: Any, b: Any) -> Any:
    return (a.astype(np.uint64) * b.astype(np.uint64) >> np.uint64(32)).astype(a.dtype)


def _word(shift: int) -> Callable[..., Any]:
    return lambda x, dtype: (_unsigned(x) >> np.uint64(shift)).astype(dtype)


def _from_words(low: Any, high: Any, dtype: Any) -> Any:
    return np.asarray(high.astype(np.uint64) << np.uint64(32) | low).view(dtype)


def _top_bit(x: Any) -> Any:
    return (np.frexp(_unsigned(x).astype(np.float64))[1] - 1).astype(x.dtype)


def _bit_reverse(x: Any) -> Any:
    return sum((x >> bit & 1) << (31 - bit) for bit in range(32))


def _product_overflows(a: Any, b: Any, result: Any) -> Any:
    exact = a.astype(np.float64) * b.astype(np.float64)
    return np.abs(exact - result) > 2.0 ** (8 * a.dtype.itemsize - 1)


def _is_least(a: Any, result: Any) -> Any:
    return (a < 0) & (result < 0)


def _native(name: str, meaning: Callable[..., Any], instruction: str, arity: int = 1) -> Primitive:
    """The driver's own approximation, whose accuracy and range Vulkan leaves loose."""
    return Primitive(name, arity, meaning, {"f": f"GLSL.{instruction}"}, sizes=(4,))


_P = Primitive
# fmt: off
_ROWS = (
    _P("add", 2, np.add, {"iu": "IAdd", "f": "FAdd"}, commutes=True, partials=(1, 1),
       overflows=lambda a, b, r: (a ^ r) & (b ^ r) < 0),
    _P("sub", 2, np.subtract, {"iu": "ISub", "f": "FSub"}, partials=(1, -1),
       overflows=lambda a, b, r: (a ^ b) & (a ^ r) < 0),
    _P("mul", 2, np.multiply, {"iu": "IMul", "f": "FMul"}, commutes=True, partials=(Y, X),
       overflows=_product_overflows),
    _P("neg", 1, np.negative, {"iu": "SNegate", "f": "FNegate"}, overflows=_is_least,
       partials=[-1]),
    _P("abs", 1, np.abs, {"i": "GLSL.SAbs", "f": "GLSL.FAbs"}, overflows=_is_least,
       partials=[sign(X)]),
    _P("fma", 3, _fma, {"f": "GLSL.Fma"}, partials=(Y, X, 1)),
    _P("div", 2, np.divide, {"f": ""}, partials=(1 / Y, -(X * (1 / Y)) * (1 / Y))),
    # The driver's own division, which may be a few ULP off, and is undefined for a huge divisor.
    _P("native_div", 2, np.divide, {"f": "FDiv"}, sizes=(4, 8)),
    _P("floordiv", 2, np.floor_divide, {"i": ""}, divides=True,
       overflows=lambda a, b, r: (b == -1) & _is_least(a, r)),
    _P("mod", 2, np.mod, {"i": ""}, divides=True),
    # These two read their operands as unsigned.
    _P("quot", 2, _as_unsigned(np.floor_divide), {"iu": "UDiv"}, divides=True),
    _P("rem", 2, _as_unsigned(np.mod), {"iu": "UMod"}, divides=True),
    _P("mulhi", 2, _high_product, {"u": "*"}, commutes=True, sizes=(4,)),
    _P("min", 2, np.minimum, {"i": "GLSL.SMin", "u": "GLSL.UMin"}, commutes=True),
    _P("max", 2, np.maximum, {"i": "GLSL.SMax", "u": "GLSL.UMax"}, commutes=True),

    _P("and", 2, np.bitwise_and, {"b": "LogicalAnd", "iu": "BitwiseAnd"}, commutes=True),
    _P("or", 2, np.bitwise_or, {"b": "LogicalOr", "iu": "BitwiseOr"}, commutes=True),
    _P("xor", 2, np.bitwise_xor, {"b": "LogicalNotEqual", "iu": "BitwiseXor"}, commutes=True),
    _P("not", 1, np.invert, {"b": "LogicalNot", "iu": "Not"}),
    # A shift by the width or more gives an undefined value.
    _P("shl", 2, np.left_shift, {"iu": "ShiftLeftLogical"}, overflows=lambda a, b, r: r >> b != a),
    _P("shr", 2, np.right_shift, {"i": "ShiftRightArithmetic", "u": "ShiftRightLogical"}),
    _P("popcount", 1, lambda x: np.bitwise_count(x).astype(x.dtype), {"u": "BitCount"}, sizes=(4,)),
    _P("top_bit", 1, _top_bit, {"u": "GLSL.FindUMsb"}, sizes=(4,)),
    _P("bit_reverse", 1, _bit_reverse, {"u": "BitReverse"}, sizes=(4,)),

    _P("eq", 2, np.equal, {"b": "LogicalEqual", "iu": "IEqual", "f": "FOrdEqual"}, "bool", True),
    _P("ne", 2, np.not_equal, {"b": "LogicalNotEqual", "iu": "INotEqual", "f": "FUnordNotEqual"},
       "bool", True),
    _P("lt", 2, np.less, {"i": "SLessThan", "u": "ULessThan", "f": "FOrdLessThan"}, "bool"),
    _P("le", 2, np.less_equal,
       {"i": "SLessThanEqual", "u": "ULessThanEqual", "f": "FOrdLessThanEqual"}, "bool"),
    _P("select", 3, np.where, {"biuf": "Select"}),

    # `wrap` gives a negative index its meaning; `below` is 0 <= index < length.
    _P("wrap", 2, lambda i, length: np.where(i < 0, i + length, i), {"i": ""}),
    _P("below", 2, lambda i, length: _unsigned(i) < _unsigned(length), {"i": "ULessThan"}, "bool"),

    # A float that does not fit an integer converts to an undefined value.
    _P("convert", 1, lambda x, dtype: x.astype(dtype), {"iuf": "*"}, "given", partials=[1]),
    _P("bitcast", 1, lambda x, dtype: np.asarray(x).view(dtype), {"iuf": "*"}, "given"),
    # A number's 64 bits as two uint32, since a device that has float64 may lack int64.
    _P("low_word", 1, _word(0), {"iuf": "*"}, "given", sizes=(8,)),
    _P("high_word", 1, _word(32), {"iuf": "*"}, "given", sizes=(8,)),
    _P("from_words", 2, _from_words, {"u": "*"}, "given", sizes=(4,)),
    # Its operand, by a way that neither a pass nor a driver can see through.
    _P("opaque", 1, lambda x: x, {"iuf": "*"}, sizes=(2, 4)),

    _P("sqrt", 1, np.sqrt, {"f": "GLSL.Sqrt"}, sizes=(4, 8), partials=[0.5 * (1 / RESULT)]),
    _P("rsqrt", 1, lambda x: 1 / np.sqrt(x), {"f": "GLSL.InverseSqrt"}, sizes=(4, 8)),
    _P("floor", 1, np.floor, {"f": "GLSL.Floor"}, partials=[0]),
    _P("ceil", 1, np.ceil, {"f": "GLSL.Ceil"}, partials=[0]),
    _P("trunc", 1, np.trunc, {"f": "GLSL.Trunc"}, partials=[0]),
    _P("rint", 1, np.rint, {"f": "GLSL.RoundEven"}, partials=[0]),
    _P("isnan", 1, np.isnan, {"f": "IsNan"}, "bool"),
    _P("isinf", 1, np.isinf, {"f": "IsInf"}, "bool"),

    _native("sin", np.sin, "Sin"),
    _native("cos", np.cos, "Cos"),
    _native("tan", np.tan, "Tan"),
    _native("exp", np.exp, "Exp"),
    _native("exp2", np.exp2, "Exp2"),
    _native("log", np.log, "Log"),
    _native("log2", np.log2, "Log2"),
    _native("pow", np.power, "Pow", 2),
)
# fmt: on
PRIMITIVES = {row.name: row for row in _ROWS}


@irdl_op_definition
class PrimitiveOp(KernelOp):
    """The base of the operations that `PRIMITIVES` defines."""

    name = "kernel.primitive"
    PRIMITIVE: ClassVar[Primitive]
    inputs = var_operand_def()
    result = result_def()

    @property
    def operand_type(self) -> Scalar:
        """The type of the operands, apart from the condition of `select`."""
        return type_of(self.args[-1])

    def verify_rules(self) -> None:
        row, operands = self.PRIMITIVE, self.args
        if len(operands) != row.arity or not all(
            is_number(v.type) for v in (*operands, *self.results)
        ):
            raise self.malformed(f"takes {row.arity} numbers")
        if row.name == "select":
            condition, *operands = operands
            if type_of(condition) != BOOL:
                raise self.malformed("needs an i1 condition")
        scalar, result = self.operand_type, type_of(self.results[0])
        if any(type_of(operand) != scalar for operand in operands):
            raise self.malformed("needs operands of one type")
        if row.instruction(scalar) is None:
            raise self.malformed(f"is not defined for {scalar}")
        if row.result == "given":
            is_possible = result != BOOL and (row.name != "bitcast" or result.size == scalar.size)
        else:
            is_possible = result == row.result_type(scalar)
        if not is_possible:
            raise self.malformed(f"cannot give {result} for {scalar}")


class SpeculatableByConstant(ConditionallySpeculatable):
    """An integer division may run before its check for zero only if it divides by a constant."""

    @classmethod
    def is_speculatable(cls, op: Operation) -> bool:
        _, divisor = op.operands
        return bool(constant_of(divisor))


def _operation_for(row: Primitive) -> type[PrimitiveOp]:
    traits: list[OpTrait] = (
        [NoMemoryEffect(), SpeculatableByConstant()] if row.divides else [Pure()]
    )
    if row.commutes:
        traits.append(Commutative())
    members = {"name": f"kernel.{row.name}", "PRIMITIVE": row, "traits": traits_def(*traits)}
    return type(f"{row.name.title()}Op", (PrimitiveOp,), members)


PRIMITIVE_OPS = {row.name: _operation_for(row) for row in _ROWS}


def definition(value: SSAValue) -> tuple[str, Sequence[SSAValue]]:
    """The primitive that made `value` and its operands, or ("", ()). Made for `match`."""
    if type(value) is Result and isinstance(value.op, PrimitiveOp):
        return value.op.PRIMITIVE.name, value.op.args
    return "", ()


def constant_of(value: SSAValue) -> Number | None:
    if type(value) is Result and isinstance(value.op, ConstantOp):
        return value.op.value.data
    return None
