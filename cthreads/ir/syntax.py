"""The base of the `kernel` operations, and the one syntax that they all share.

    kernel.name(%operands) "strings" key=1 key=[1, 2] : result types (%arg: type) { region }

Every part is left out when empty. Required properties come first and stand bare, apart from
integers and lists; the others carry their name. A flag is only its name.
"""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import UNKNOWN_LOC, IntAttr, LocationAttr, StringAttr, UnitAttr
from xdsl.ir import Attribute, Block, OpResult, Region, SSAValue, SSAValues, Use
from xdsl.irdl import IRDLOperation, OptPropertyDef
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from cthreads.ir.attributes import KernelAttr, NumbersAttr


class _PlainChecks(ABCMeta):
    """A metaclass with the plain `isinstance`, as that of `ABCMeta` is slow enough to show.

    That is safe because no operation or result is a virtual subclass.
    """

    __instancecheck__ = type.__instancecheck__


class Result(OpResult[Attribute], metaclass=_PlainChecks):
    """The result of a `KernelOp`, which is hashed and compared without a call into Python."""

    __hash__, __eq__ = object.__hash__, object.__eq__


class KernelOp(IRDLOperation, metaclass=_PlainChecks):
    """The base of the dialect's operations."""

    __hash__, __eq__ = object.__hash__, object.__eq__

    NAMED: ClassVar[tuple[str, ...]] = ()
    """Required properties that are written with their name all the same."""

    @property
    def args(self) -> Sequence[SSAValue]:
        """All the operands, as a plain tuple, which is faster to read than `operands`."""
        return self._operands

    @property
    def blocks(self) -> list[Block]:
        return [region._first_block for region in self.regions]  # type: ignore[misc]

    def verify_(self) -> None:
        """Run the operation's own rules, once xDSL has checked its declarations."""
        self.verify_rules()

    def verify_rules(self) -> None:
        """Check what the declarations cannot say, and raise `self.malformed(...)` if it fails."""

    def malformed(self, problem: str) -> VerifyException:
        return VerifyException(f"{self.name} {problem}")

    @classmethod
    def create(
        cls,
        *,
        operands: Sequence[SSAValue] = (),
        result_types: Sequence[Attribute] = (),
        properties: Mapping[str, Attribute] = {},
        attributes: Mapping[str, Attribute] = {},
        location: LocationAttr | None = None,
        successors: Sequence[Block] = (),
        regions: Sequence[Region] = (),
    ) -> Self:
        """What xDSL's `create` does, but faster, as no property here has a default value."""
        op = cls.__new__(cls)
        op._operands = SSAValues(operands)
        uses: list[Use] = []
        for operand in op._operands:
            uses.append(use := Use(op, len(uses)))
            operand.add_use(use)
        op._operand_uses = tuple(uses)
        op.results = SSAValues([Result(type_, op, k) for k, type_ in enumerate(result_types)])
        op.properties, op.attributes = dict(properties), dict(attributes)
        op.location = UNKNOWN_LOC if location is None else location
        if successors:
            op.successors = successors
        for region in regions:
            op.add_region(region)
        return op

    @classmethod
    def make(
        cls,
        operands: Sequence[SSAValue] = (),
        result_types: Sequence[Attribute] = (),
        blocks: Sequence[Block] = (),
        location: LocationAttr | None = None,
        **properties: Any,
    ) -> Self:
        """Create the operation, with its properties given as plain Python values."""
        attributes = {}
        for key, value in properties.items():
            if value is not None:
                attributes[key] = _attribute(_properties(cls)[key][0], value)
        return cls.create(
            operands=operands,
            result_types=result_types,
            properties=attributes,
            regions=tuple(map(Region, blocks)),
            location=location,
        )

    def print(self, printer: Printer) -> None:
        if self.args:
            with printer.in_parens():
                printer.print_list(self.args, printer.print_operand)
        for key, (_, is_bare) in _properties(type(self)).items():
            value = self.properties.get(key)
            if isinstance(value, UnitAttr):
                printer.print_string(f" {key}")
            elif value is not None:
                printer.print_string(" " if is_bare else f" {key}=")
                _print_property(printer, value)
        if self.results:
            printer.print_string(" : ")
            printer.print_list(self.result_types, printer.print_attribute)
        for index, block in enumerate(self.blocks):
            if index and len(block.ops) == 1 and not self.results:
                break  # an empty `else`
            printer.print_string(" else " if index else " ")
            if block.args:
                with printer.in_parens():
                    printer.print_list(block.args, printer.print_block_argument)
                printer.print_string(" ")
            printer.print_region(self.regions[index], print_entry_block_args=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def in_parens(parse_one: Any) -> list[Any]:
            parens = parser.Delimiter.PAREN
            return parser.parse_optional_comma_separated_list(parens, parse_one) or []

        operands = in_parens(lambda: _parse_operand(parser))
        properties = {}
        for key, (kind, is_bare) in _properties(cls).items():
            if is_bare or parser.parse_optional_keyword(key):
                if not is_bare and kind is not UnitAttr:
                    parser.parse_punctuation("=")
                properties[key] = _parse_property(parser, kind)
        types = []
        if parser.parse_optional_punctuation(":"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        regions = []
        for index in range(len(cls.get_irdl_definition().regions)):
            if index and not parser.parse_optional_keyword("else"):
                regions.append(Region(Block([parser.ctx.get_op("kernel.yield").create()])))
            else:
                regions.append(parser.parse_region(in_parens(lambda: _parse_argument(parser))))
        return cls.create(
            operands=operands, result_types=types, properties=properties, regions=regions
        )


def types_of(values: Sequence[SSAValue]) -> list[Attribute]:
    return [value.type for value in values]


@cache
def _properties(op: type[KernelOp]) -> dict[str, tuple[Any, bool]]:
    """For each property: its attribute class, and whether it is written without its name."""
    table = {}
    for key, definition in op.get_irdl_definition().properties.items():
        (kind,) = definition.constr.get_bases() or set()
        is_required = not isinstance(definition, OptPropertyDef)
        table[key] = (
            kind,
            is_required and kind not in (IntAttr, NumbersAttr) and key not in op.NAMED,
        )
    inherited = {key for base in op.__mro__[1:] for key in vars(base)}
    return dict(sorted(table.items(), key=lambda item: (not item[1][1], item[0] not in inherited)))


def _attribute(kind: Any, value: Any) -> Attribute:
    if kind is UnitAttr:
        return UnitAttr()
    attribute: Attribute = kind(value) if kind in (StringAttr, IntAttr) else kind.of(value)
    return attribute


def _print_property(printer: Printer, value: Attribute) -> None:
    if isinstance(value, StringAttr):
        printer.print_string_literal(value.data)
    elif isinstance(value, IntAttr):
        printer.print_int(value.data)
    else:
        assert isinstance(value, KernelAttr)
        value.print_bare(printer)


def _parse_operand(parser: Parser) -> SSAValue:
    """An operand that is already defined, so that its type need not be written."""
    operand = parser.parse_unresolved_operand()
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error("this value is not defined before its use", operand.span)
    return values[operand.index]


def _parse_argument(parser: Parser) -> Parser.Argument:
    argument = parser.parse_argument()
    argument.location = parser.parse_optional_location()
    return argument


def _parse_property(parser: Parser, kind: type[Attribute]) -> Attribute:
    if kind is StringAttr:
        return StringAttr(parser.parse_str_literal())
    if kind is IntAttr:
        return IntAttr(parser.parse_integer())
    if kind is UnitAttr:
        return UnitAttr()
    assert issubclass(kind, KernelAttr)
    return kind(kind.parse_bare(parser))
