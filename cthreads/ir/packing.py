"""Packs IR into JSON, the form in which a schedule keeps its kernels until they are launched.

It is to the printed text what MLIR's bytecode is: quick to write and to read, and not for people.
Values are numbered in the order of their definitions. Each distinct attribute and location is
written once, in a table, and named by its number there.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from cthreads.ir.dialect import parse_attribute, shared_context
from cthreads.ir.locations import frames_of, locate
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ops_in
from cthreads.ir.types import ir_type, is_number, scalar_of

_Definition = tuple[int, str | None]
"""A value's type and its name."""
_Call = tuple[str, str, int, int]
"""A file, a function, a line and a column. A location is a chain of these, outermost first."""


class _PackedOp(NamedTuple):
    name: str
    operands: list[int]
    properties: dict[str, int]
    location: int
    blocks: list[tuple[list[_Definition], list[Any]]]
    """The arguments and the operations of each."""
    results: list[_Definition]


def pack(functions: Iterable[KernelOp]) -> str:
    """Kernels and functions, as JSON."""
    packer = _Packer()
    packed = [packer.op(function) for function in functions]
    return json.dumps([[*packer.attributes], [*packer.locations], packed], separators=(",", ":"))


def unpack(text: str) -> ModuleOp:
    """A new module, of the functions that `pack` was given."""
    attributes, locations, functions = json.loads(text)
    unpacker = _Unpacker(attributes, locations)
    return ModuleOp([unpacker.op(*function) for function in functions])


class _Packer:
    def __init__(self) -> None:
        self.attributes: dict[str, int] = {}
        self.locations: dict[tuple[_Call, ...], int] = {}
        self._values: dict[SSAValue, int] = {}
        self._numbers: dict[int, int] = {}
        """Those of the attributes and locations met so far, by id, as hashing one is slow."""

    def op(self, op: KernelOp) -> _PackedOp:
        return _PackedOp(
            op.name,
            [self._values[operand] for operand in op.args],
            {key: self._attribute(value) for key, value in sorted(op.properties.items())},
            self._location(op.location),
            [(self._define(block.args), [*map(self.op, ops_in(block))]) for block in op.blocks],
            self._define(op.results),
        )

    def _define(self, values: Sequence[SSAValue]) -> list[_Definition]:
        for value in values:
            self._values[value] = len(self._values)
        return [(self._attribute(value.type), value.name_hint) for value in values]

    def _attribute(self, attribute: Attribute) -> int:
        if id(attribute) not in self._numbers:
            number = self.attributes.setdefault(str(attribute), len(self.attributes))
            self._numbers[id(attribute)] = number
        return self._numbers[id(attribute)]

    def _location(self, location: LocationAttr) -> int:
        if id(location) not in self._numbers:
            calls = tuple((f.file, f.function, f.line, f.column) for f in frames_of(location))
            self._numbers[id(location)] = self.locations.setdefault(calls, len(self.locations))
        return self._numbers[id(location)]


class _Unpacker:
    def __init__(self, attributes: Iterable[str], locations: Iterable[list[_Call]]) -> None:
        self._attributes = [_attribute_of(text) for text in attributes]
        self._locations = [_location_of(tuple(map(tuple, calls))) for calls in locations]
        self._values: list[SSAValue] = []

    def op(
        self,
        name: str,
        operands: list[int],
        properties: dict[str, int],
        location: int,
        blocks: list[tuple[list[_Definition], list[Any]]],
        results: list[_Definition],
    ) -> Operation:
        kind = shared_context().get_op(name)
        op = kind.create(
            operands=[self._values[number] for number in operands],
            properties={key: self._attributes[number] for key, number in properties.items()},
            location=self._locations[location],
            regions=[Region(self._block(*block)) for block in blocks],
            result_types=self._types(results),
        )
        self._define(op.results, results)
        return op

    def _block(self, arguments: list[_Definition], body: list[Any]) -> Block:
        block = Block(arg_types=self._types(arguments))
        self._define(block.args, arguments)
        block.add_ops(self.op(*packed) for packed in body)
        return block

    def _types(self, definitions: list[_Definition]) -> list[Attribute]:
        return [self._attributes[number] for number, _ in definitions]

    def _define(self, values: Sequence[SSAValue], definitions: list[_Definition]) -> None:
        self._values += values
        for value, (_, name) in zip(values, definitions, strict=True):
            if name:
                value.name_hint = name


# A function's kernels have most of their attributes and locations in common.


@lru_cache(maxsize=1024)
def _attribute_of(text: str) -> Attribute:
    """A number's type is the very object that `ir_type` gives, which `type_of` finds fastest."""
    attribute = parse_attribute(text)
    return ir_type(scalar_of(attribute)) if is_number(attribute) else attribute


@lru_cache(maxsize=1024)
def _location_of(calls: tuple[_Call, ...]) -> LocationAttr | None:
    if not calls:
        return None
    return locate(*calls[-1], _location_of(calls[:-1]))
