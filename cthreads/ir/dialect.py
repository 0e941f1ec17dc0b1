"""The dialects as xDSL sees them, and reading and writing their text."""

from __future__ import annotations

from functools import cache
from io import StringIO
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import (
    Builtin,
    FileLineColLoc,
    IntAttr,
    ModuleOp,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.parser import Parser, ParserState
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

from cthreads.ir import ops
from cthreads.ir.attributes import NumberAttr, NumbersAttr
from cthreads.ir.kinds import KIND_ATTRS, LimitAttr, LoopOrderAttr, ModeAttr
from cthreads.ir.math_kinds import AccuracyAttr, MathKindAttr
from cthreads.ir.parameters import ParametersAttr
from cthreads.ir.preconditions import PreconditionAttr
from cthreads.ir.primitives import PRIMITIVE_OPS
from cthreads.ir.syntax import KernelOp
from cthreads.ir.types import ArrayType, VariableType

_OPS = [
    op
    for op in vars(ops).values()
    if isinstance(op, type) and issubclass(op, KernelOp) and "name" in vars(op)
]

Kernel = Dialect(
    "kernel",
    [*(op for op in _OPS if op.name.startswith("kernel.")), *PRIMITIVE_OPS.values()],
    [
        ArrayType,
        VariableType,
        NumberAttr,
        NumbersAttr,
        ParametersAttr,
        PreconditionAttr,
        *KIND_ATTRS,
        MathKindAttr,
        AccuracyAttr,
    ],
)
Program = Dialect(
    "program",
    [op for op in _OPS if op.name.startswith("program.")],
    [LimitAttr, LoopOrderAttr, ModeAttr],
)

_EARLIER_NAMES = {
    "kernel.repeat": ops.LoopConditionOp.name,
    "kernel.together": ops.AssertUniformOp.name,
}


class _Context(Context):
    """An xDSL context that also knows the names that earlier releases gave to operations."""

    def get_optional_op(self, name: str, **options: Any) -> type[Operation] | None:
        return super().get_optional_op(_EARLIER_NAMES.get(name, name), **options)


@cache
def shared_context() -> Context:
    """One context serves all parsing, which only looks names up in it."""
    context = _Context()
    context.load_dialect(Builtin)
    context.load_dialect(Kernel)
    context.load_dialect(Program)
    return context


class _Utf8Lexer(MLIRLexer):
    """A lexer that reads escapes in strings as UTF-8 text.

    xDSL prints text that is not ASCII with escapes, which its own lexer then takes for bytes.
    """

    def lex(self) -> MLIRToken:
        token = super().lex()
        if token.kind is not MLIRTokenKind.BYTES_LIT:
            return token
        try:
            StringLiteral.from_span(token.span).bytes_contents.decode()
        except UnicodeDecodeError:
            return token
        return MLIRToken(MLIRTokenKind.STRING_LIT, token.span)


class _LocatingParser(Parser):
    """Gives an operation that names no location its own place in the text, as MLIR does."""

    def parse_operation(self) -> Operation:
        start = self._current_token.span.get_location()
        op = super().parse_operation()
        if isinstance(op.location, UnknownLoc):
            line, column = IntAttr(start.line), IntAttr(start.col)
            op.location = FileLineColLoc(StringAttr(start.file), line, column)
        return op


def _parser(kind: type[Parser], text: str, name: str) -> Parser:
    parser = kind(shared_context(), text, name)
    parser._parser_state = ParserState(_Utf8Lexer(parser.lexer.input))
    return parser


def parse_module(text: str, name: str = "<ir>", *, locates: bool = False) -> ModuleOp:
    return _parser(_LocatingParser if locates else Parser, text, name).parse_module()


def parse_attribute(text: str) -> Attribute:
    return _parser(Parser, text, "<attribute>").parse_attribute()


def module_text(module: Operation, *, locations: bool = False) -> str:
    stream = StringIO()
    Printer(stream, print_debuginfo=locations).print_op(module)
    return stream.getvalue() + "\n"
