"""The types of the IR's values.

Numbers use the builtin types with their sign: `i1`, `si32`, `ui8`, `f32`. Complex numbers,
tuples, structs and views are taken apart by the front end and never reach the IR.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerType, Signedness, f16, f32, f64, i1
from xdsl.ir import Attribute, Data, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from cthreads.abi import Scalar

Number = bool | int | float

BOOL, I32, U32, I64, U64 = map(Scalar, ("bool", "int32", "uint32", "int64", "uint64"))
F16, F32, F64 = map(Scalar, ("float16", "float32", "float64"))

VECTOR_BYTES = 16
VECTOR_WIDTHS = (16, 8, 4, 2)
"""How many elements a load or a store may move at once. Past 4, they must fit those bytes."""

_TYPES: dict[str, Attribute] = {"bool": i1, "float16": f16, "float32": f32, "float64": f64}
for _bits in (8, 16, 32, 64):
    _TYPES[f"int{_bits}"] = IntegerType(_bits, Signedness.SIGNED)
    _TYPES[f"uint{_bits}"] = IntegerType(_bits, Signedness.UNSIGNED)
_SCALARS = {type_: Scalar(name) for name, type_ in _TYPES.items()}
# Hashing an attribute walks its parameters, which would dominate every pass.
_SCALARS_BY_ID = {id(type_): scalar for type_, scalar in _SCALARS.items()}

INDEX = _TYPES[I32.dtype]
"""The type of indices, ids and loop counters."""


def ir_type(scalar: Scalar) -> Attribute:
    return _TYPES[scalar.dtype]


def is_number(type_: Attribute) -> bool:
    return id(type_) in _SCALARS_BY_ID or type_ in _SCALARS


def scalar_of(type_: Attribute) -> Scalar:
    return _SCALARS_BY_ID.get(id(type_)) or _SCALARS[type_]


def type_of(value: SSAValue) -> Scalar:
    """The type of a value that is a number."""
    return scalar_of(value._type)


def is_integer(value: SSAValue) -> bool:
    return type(value._type) is IntegerType and type_of(value).kind != "b"


def shadow_type(scalar: Scalar) -> Scalar:
    """The type of a float's tangent or cotangent. Halves cannot be added atomically."""
    return F32 if scalar.dtype == F16.dtype else Scalar(scalar.dtype)


def unsigned(scalar: Scalar) -> Scalar:
    """The unsigned integer type of the same width."""
    return Scalar(f"uint{scalar.size * 8}")


def wrapped(value: int, scalar: Scalar) -> int:
    """`value` modulo the width of an integer type."""
    low, high = scalar.limits
    return (value - low) % (high - low + 1) + low


Shape = tuple[int | None, ...]
"""The length of each axis, or None for one that only a launch knows."""


@irdl_attr_definition
class ShapeAttr(Data[Shape]):
    """An array's shape. It is only ever a part of an `ArrayType`, which prints and parses it."""

    name = "kernel.shape"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Shape:
        parser.raise_error("a shape is written inside !kernel.array<...>")

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string("".join("?x" if n is None else f"{n}x" for n in self.data))


@irdl_attr_definition
class ArrayType(ParametrizedAttribute, TypeAttribute):
    """Memory of numbers: an argument, or a shared, private or constant array.

    With a shape, as in `!kernel.array<?x3xf32>`, an access has an index for each axis. Without one
    the array is *flat*, and has one index, which counts numbers from the start of its memory.
    """

    name = "kernel.array"
    element: Attribute
    shape: ShapeAttr

    def __init__(self, element: Attribute, shape: Shape = ()) -> None:
        super().__init__(element, ShapeAttr(shape))

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            lengths, element = parser.parse_ranked_shape()
        return element, ShapeAttr(tuple(None if n == DYNAMIC_INDEX else n for n in lengths))

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            self.shape.print_parameter(printer)
            printer.print_attribute(self.element)


@lru_cache(maxsize=256)
def array_type(element: Scalar, shape: Shape = ()) -> ArrayType:
    """The type of an array. Cached, because xDSL verifies each attribute that it makes."""
    return ArrayType(ir_type(element), shape)


def shape_of(array: SSAValue) -> Shape:
    """An array's shape, which is empty if the array is flat."""
    return array._type.shape.data  # type: ignore[attr-defined,no-any-return]


def set_type(value: SSAValue, type_: Attribute) -> None:
    """Change a value's type in place. xDSL's way makes a new value, and visits every use."""
    value._type = type_


@irdl_attr_definition
class VariableType(ParametrizedAttribute, TypeAttribute):
    """A local that has not been promoted to SSA yet."""

    name = "kernel.local"
    element: Attribute


@cache
def variable_type(element: Scalar) -> VariableType:
    return VariableType(ir_type(element))


def element_of(value: SSAValue) -> Scalar:
    """The type of what an array or a variable holds."""
    return scalar_of(cast(ArrayType, value.type).element)
